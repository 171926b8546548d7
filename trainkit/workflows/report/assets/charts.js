// Draws one chart. A `view` is what the reader has chosen for its section: {hidden, axis, from, to, isLog}.

const SHOWN = "<b>%{y:.5~g}</b><extra></extra>";

function draw(element, view) {
  const chart = JSON.parse(element.nextElementSibling.textContent);
  const hasCurves = chart.curves.length > 0;
  const { traces, layout } = hasCurves ? overlaid(chart.curves, view) : chart;
  for (const trace of traces) trace.visible = !view.hidden.has(trace.meta);
  Plotly.react(element, traces, { ...layout, uirevision: !hasCurves, template: { layout: style(traces) } }, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    doubleClick: hasCurves ? "autosize" : "reset",
    // Named one by one: the default set has a button that uploads the chart.
    modeBarButtons: [["zoom2d", "pan2d", hasCurves ? "autoScale2d" : "resetScale2d", "toImage"]],
  });
}

// A trace is costly, so all the lines that look alike are one, as are the bands of one colour, and the stars.
function overlaid(all, view) {
  const curves = all.filter((curve) => !view.hidden.has(curve.run));
  const along = (places) => places[view.axis.key].map((x) => (x === null ? null : x / view.axis.size));
  const place = `${view.axis.name} %{x:,.6~r}`;
  const bands = new Map();
  for (const { places, spread, colour } of curves.filter((curve) => curve.spread)) {
    if (!bands.has(colour)) bands.set(colour, band(colour));
    const x = along(places);
    const known = [...x.keys()].filter((index) => spread[0][index] !== null);
    const back = [...known].reverse();
    bands.get(colour).x.push(...[...known, ...back].map((index) => x[index]), null);
    bands.get(colour).y.push(...known.map((index) => spread[0][index]), ...back.map((index) => spread[1][index]), null);
  }
  const lines = new Map();
  for (const { places, values, name, colour, dash, isFaint } of curves) {
    const mode = values.length <= (isFaint || curves.length > 20 ? 1 : 30) ? "lines+markers" : "lines";
    const look = {
      mode,
      line: { color: colour, dash, width: isFaint ? 1.2 : 1.8 },
      opacity: isFaint ? 0.6 : 1,
      marker: { size: 4 },
      hovertemplate: `%{text}<br>${place}: ${SHOWN}`,
    };
    const key = JSON.stringify(look);
    if (!lines.has(key)) lines.set(key, { ...look, x: [], y: [], text: [] });
    lines.get(key).x.push(...along(places), null);
    lines.get(key).y.push(...values, null);
    lines.get(key).text.push(...values.map(() => name), "");
  }
  const starred = curves.filter((curve) => curve.best);
  const stars = {
    x: starred.map(({ best }) => along(best.places)[0]),
    y: starred.map(({ best }) => best.value),
    text: starred.map(({ name }) => name),
    mode: "markers",
    marker: { symbol: "star", size: 11, color: starred.map(({ colour }) => colour) },
    hovertemplate: `%{text}<br>best, ${place}: ${SHOWN}`,
  };
  const traces = [...bands.values(), ...lines.values(), stars];
  return { traces, layout: zoomed(traces, view) };
}

function band(colour) {
  const line = { width: 0.6, color: `${colour}55` };
  return { x: [], y: [], mode: "lines", fill: "toself", fillcolor: `${colour}22`, line, hoverinfo: "skip" };
}

// The vertical axis fits what lies within the zoom.
function zoomed(traces, { axis, from, to, isLog }) {
  const xaxis = { title: { text: axis.name }, rangemode: "tozero" };
  const yaxis = { type: isLog ? "log" : "linear", fixedrange: true };
  if (from === null && to === null) return { xaxis, yaxis };
  let [low, high, last] = [Infinity, -Infinity, 0];
  for (const { x, y } of traces) {
    y.forEach((value, index) => {
      last = Math.max(last, x[index]);
      if (value === null || (isLog && value <= 0) || x[index] < (from ?? 0) || x[index] > (to ?? Infinity)) return;
      const height = isLog ? Math.log10(value) : value;
      [low, high] = [Math.min(low, height), Math.max(high, height)];
    });
  }
  xaxis.range = [from ?? 0, to ?? Math.max(last, from)];
  if (low < high) yaxis.range = [low - (high - low) / 15, high + (high - low) / 15];
  return { xaxis, yaxis };
}

function style(traces) {
  const body = getComputedStyle(document.body);
  const [ink, soft, rule, card] = ["ink", "soft", "rule", "card"].map((name) => body.getPropertyValue(`--${name}`));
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
  return {
    font: { family: body.fontFamily, size: 11, color: soft },
    paper_bgcolor: card,
    plot_bgcolor: card,
    margin: { l: 40, r: 8, t: 24, b: 36 }, // the toolbar stands in the top one
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: card, font: { color: ink } },
    xaxis: axis("x"),
    yaxis: axis("y"),
  };
}
