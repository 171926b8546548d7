// What the reader can do. A section's checkboxes and its form hold all that was chosen.

const RELOAD_AFTER = 10_000; // milliseconds without a key or a pointer
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A chart is drawn when it comes near the screen, so that a page of many runs comes up at once.
const stale = new IntersectionObserver(
  (changes) => changes.filter((change) => change.isIntersecting).forEach((change) => refresh(change.target)),
  { rootMargin: "100px" },
);

function refresh(chart) {
  const section = chart.closest("section");
  const isNew = !chart.data;
  stale.unobserve(chart);
  draw(chart, viewOf(section));
  if (!isNew || !chart.closest(".curves")) return;
  chart.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) zoom(section, ...chart.layout.xaxis.range);
    else if (change["xaxis.autorange"]) zoom(section);
  });
}

function redraw(root, selector = ".chart") {
  for (const chart of all(selector, root)) stale.observe(chart);
}

function viewOf(section) {
  const hidden = new Set(all(".runs input:not(:checked)", section).map((box) => Number(box.value)));
  const form = section.querySelector(".controls")?.elements;
  if (!form) return { hidden };
  const { value, text, dataset } = form.axis.selectedOptions[0];
  const [from, to] = [form.from, form.to].map((input) => (input.value === "" ? null : Number(input.value)));
  return { hidden, from, to, isLog: form.log.checked, axis: { key: value, name: text, size: Number(dataset.size ?? 1) } };
}

function zoom(section, from, to) {
  const form = section.querySelector(".controls").elements;
  const digits = Math.min(Math.max(3 - Math.floor(Math.log10(to - from)), 0), 12);
  [form.from.value, form.to.value] = [from, to].map((end) => (end === undefined ? "" : Number(end.toFixed(digits))));
  redraw(section, ".curves .chart");
}

function keep(section, isKept) {
  const boxes = new Map(all(".runs input", section).map((box) => [box.value, box]));
  for (const box of boxes.values()) box.checked = isKept(box);
  for (const key of all(".legend button", section)) key.setAttribute("aria-pressed", boxes.get(key.value).checked);
  redraw(section, ".chart:not(.run .chart)");
}

// A word with = must match a whole value, so that lr=0.1 does not keep lr=0.15.
function hasWords(box, words) {
  const text = `${box.name} ${box.dataset.words} `.toLowerCase();
  return words.toLowerCase().split(/\s+/).every((word) => text.includes(/=./.test(word) ? `${word} ` : word));
}

const KEPT = { all: () => true, none: () => false, best: (box) => ["1", "2", "3"].includes(box.dataset.rank) };
// How far each key moves the two ends of the zoom, as a share of its width.
const MOVES = { "+": [0.25, -0.25], "=": [0.25, -0.25], "-": [-0.5, 0.5], ArrowLeft: [-0.2, -0.2], ArrowRight: [0.2, 0.2] };

for (const section of all("section")) {
  section.addEventListener("submit", (event) => event.preventDefault());
  section.addEventListener("input", ({ target }) => {
    if (target.closest(".runs")) keep(section, (box) => box.checked);
    else if (target.name === "words") keep(section, (box) => hasWords(box, target.value));
    else if (target.name === "axis") zoom(section);
    else redraw(section, ".curves .chart");
  });
  section.addEventListener("click", ({ target, shiftKey }) => {
    const key = target.closest(".legend button");
    if (key) keep(section, (box) => (box.value === key.value ? shiftKey || !box.checked : box.checked && !shiftKey));
    else if (target.matches("[data-keep]")) {
      target.form.elements.words.value = "";
      keep(section, KEPT[target.dataset.keep]);
    } else if (target.matches("button[name=whole]")) zoom(section);
    else if (target.matches(".runs a")) document.querySelector(target.hash).open = true;
    else if (target.matches(".copy")) {
      const code = target.closest("tr").querySelector("code");
      getSelection().selectAllChildren(code);
      navigator.clipboard?.writeText(code.textContent);
    }
  });
  section.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (!target.matches(".curves .chart") || !target.layout || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "0") zoom(section);
    if (!MOVES[key]) return;
    event.preventDefault();
    const view = viewOf(section);
    const [from, to] = [view.from ?? target.layout.xaxis.range[0], view.to ?? target.layout.xaxis.range[1]];
    zoom(section, from + MOVES[key][0] * (to - from), to + MOVES[key][1] * (to - from));
  });
}

// plotly would take a finger's drag for a zoom, and the page could not be scrolled.
addEventListener("touchstart", (event) => event.target.closest(".chart") && event.stopPropagation(), true);
addEventListener("beforeprint", () => all(".chart:not(details:not([open]) .chart)").forEach(refresh));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw(document));

// Under --watch the page reloads itself. Ranks change meanwhile, so what was chosen is carried over by name.
function choices() {
  const runs = all(".runs input").map((box) => [`draw ${box.name}`, box, "checked"]);
  const opened = all(".run").map((run) => [`open ${run.dataset.name}`, run, "open"]);
  const more = all(".more").map((charts, place) => [`more ${place}`, charts, "open"]);
  const fields = all(".controls").flatMap((form, place) =>
    all("input, select", form).map((it) => [`${place} ${it.name}`, it, it.type === "checkbox" ? "checked" : "value"]),
  );
  return [...runs, ...opened, ...more, ...fields];
}

function reload() {
  history.replaceState(Object.fromEntries(choices().map(([name, element, key]) => [name, element[key]])), "");
  location.reload();
}

if (history.state) {
  for (const [name, element, key] of choices()) element[key] = history.state[name] ?? element[key];
  for (const section of all("section")) keep(section, (box) => box.checked);
  history.replaceState(null, "");
}
if (document.querySelector("#live")) {
  let timer;
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(() => document.querySelector("#live").checked && reload(), RELOAD_AFTER);
  };
  for (const name of ["pointerdown", "pointermove", "keydown", "scroll", "input"]) addEventListener(name, wait, true);
  wait();
}
redraw(document);
