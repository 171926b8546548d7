// Draws a chart when its section is opened, so that a page of many runs comes up at once.
"use strict";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  // Named one by one: the default set has a button that uploads the chart.
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};
const logScale = document.querySelector("#log");

function draw(element) {
  const { traces, layout } = JSON.parse(element.nextElementSibling.textContent);
  const style = getComputedStyle(document.body);
  const [ink, soft, rule, card] = ["ink", "soft", "rule", "card"].map((name) => style.getPropertyValue(`--${name}`));
  const axis = (name) => ({
    gridcolor: rule,
    zerolinecolor: soft,
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 4,
    minorloglabels: "complete",
    // 200k for large numbers, but no 200µ for small ones.
    exponentformat: traces.some((trace) => trace[name].some((value) => Math.abs(value) >= 1000)) ? "SI" : "e",
    title: { standoff: 6 },
  });
  const shared = {
    font: { family: style.fontFamily, size: 11, color: soft },
    paper_bgcolor: card,
    plot_bgcolor: card,
    margin: { l: 40, r: 8, t: 24, b: 36 }, // the toolbar stands in the top one
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: card, font: { color: ink } },
    xaxis: axis("x"),
    yaxis: axis("y"),
  };
  const hidden = [...document.querySelectorAll("#runs input:not(:checked)")].map((box) => Number(box.value));
  for (const trace of traces) trace.visible = !hidden.includes(trace.meta);
  if (logScale?.checked && element.closest("#curves")) layout.yaxis = { type: "log" };
  Plotly.react(element, traces, { ...layout, template: { layout: shared } }, CONFIG);
}

function drawWithin(root) {
  for (const element of root.querySelectorAll(".chart")) {
    if (!element.closest("details:not([open])")) draw(element);
  }
}

drawWithin(document);
document.addEventListener("change", () => drawWithin(document));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawWithin(document));
for (const section of document.querySelectorAll(".run")) {
  section.addEventListener("toggle", () => section.querySelector(".js-plotly-plot") || drawWithin(section));
}
for (const link of document.querySelectorAll("#runs a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
