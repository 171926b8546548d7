"use strict";
// Whatever comes from the user or the model goes into the page as text, never as HTML.

const MOST_BARS = 10;
const byId = id => document.getElementById(id);
const isObject = value => value !== null && typeof value === "object" && !Array.isArray(value);
const shortNumber = value => String(+value.toPrecision(Math.abs(value) < 1e6 ? 6 : 12));
const readers = new Map();  // by input's name: its control, and how to get its value
let info, messages = [], writing = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, body, signal) {
  const key = byId("key").value.trim(), headers = key ? {Authorization: `Bearer ${key}`} : {};
  const posted = body === undefined ? {} : {method: "POST", body};
  const response = await fetch(path, {headers: {...headers, "Content-Type": "application/json"}, signal, ...posted});
  if (response.ok) return response;
  const {error} = await response.json().catch(() => ({error: {message: `${response.status} ${response.statusText}`}}));
  throw Object.assign(new Error(error.message), {column: error.column, status: response.status});
}

function reporting(action) {
  return async event => {
    event?.preventDefault();
    byId("error").textContent = "";
    for (const {control} of readers.values()) control.removeAttribute("aria-invalid");
    try {
      await action();
    } catch (error) {
      byId("error").textContent = error.message;
      const control = readers.get(error.column)?.control;
      control?.setAttribute("aria-invalid", "true");
      control?.focus();
    }
  };
}

// The form

function field(input, index) {
  const isWide = !["number", "date", "category"].includes(input.kind);
  const isText = isWide && input.kind !== "image";
  const control = isText ? element("textarea", {rows: 3}) : element("input", {autocomplete: "off"});
  const label = element("label", {className: isWide ? "wide" : ""}, input.name, control);
  let read = () => control.value;
  if (input.kind === "number") {
    if (input.range) control.placeholder = `${input.range.map(shortNumber).join(" to ")} ${input.unit ?? ""}`;
    // As a text, 1.234 could also be a thousand.
    read = () => /^-?\d+\.\d+$/.test(control.value.trim()) ? Number(control.value) : control.value;
  } else if (input.kind === "category") {
    const options = (input.categories ?? []).map(value => element("option", {value}));
    document.body.append(element("datalist", {id: `known-${index}`}, ...options));
    control.setAttribute("list", `known-${index}`);
    control.placeholder = (input.categories ?? []).slice(0, 3).join(", ");
  } else if (input.kind === "image") {
    const preview = label.appendChild(element("img", {alt: "", hidden: true}));
    read = () => control.files.length ? dataUrl(control.files[0]) : null;
    Object.assign(control, {type: "file", accept: "image/*"});
    control.onchange = async () => Object.assign(preview, {src: await read() ?? "", hidden: !control.files.length});
  } else {
    const hints = {date: "2024-01-31", tokens: "With a space after each token", json: '{"inputs": [0.5, 2]}'};
    control.placeholder = hints[input.kind] ?? "";
  }
  control.onkeydown = event => {
    if (isText && event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("form").requestSubmit();
  };
  readers.set(input.name, {control, read});
  return label;
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    Object.assign(reader, {onload: () => resolve(reader.result), onerror: () => reject(reader.error)});
    reader.readAsDataURL(file);
  });
}

async function predict() {
  byId("result").replaceChildren();
  const entries = await Promise.all([...readers].map(async ([name, {read}]) => [name, await read()]));
  const body = info.inputs.length ? JSON.stringify(Object.fromEntries(entries)) : entries[0][1];
  const response = await call(`predict?probabilities=${info.probabilities !== false}`, body).catch(error => {
    if (info.probabilities === null && error.status === 422) return call("predict", body);
    throw error;
  });
  const answer = await response.json();
  const json = JSON.stringify(answer, (_, value) => value?.startsWith?.("data:image") ? "..." : value, 2);
  const details = element("details", {}, element("summary", {}, "JSON"), element("pre", {}, json));
  byId("result").replaceChildren(...[answer].flat().flatMap(shownResult), details);
  byId("result").scrollIntoView({block: "nearest"});
}

// The result

function shownResult(result) {
  const {prediction, probabilities} = result;
  if (Array.isArray(prediction) && Array.isArray(result.spans)) return [element("h2", {}, "Prediction"), tagged(result)];
  if (!isObject(prediction)) return shownValue("Prediction", prediction, probabilities);
  return Object.entries(prediction).flatMap(([column, value]) => shownValue(column, value, probabilities?.[column]));
}

function shownValue(title, value, probabilities) {
  const text = Array.isArray(value) ? value.map(textOf).join(", ") || "(none)" : textOf(value);
  const isLabel = typeof value === "number" || probabilities;
  const shown = [element("h2", {}, title), element("p", {className: isLabel ? "value" : "text"}, text)];
  return isObject(probabilities) ? [...shown, bars(probabilities)] : shown;
}

function textOf(value) {
  return typeof value === "string" ? value : typeof value === "number" ? shortNumber(value) : JSON.stringify(value);
}

function bars(probabilities) {
  const likeliest = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, MOST_BARS);
  return element("div", {className: "bars"}, ...likeliest.flatMap(([label, share]) => {
    const filled = element("i", {});
    filled.style.width = `${100 * share}%`;
    const percent = element("small", {}, `${(100 * share).toFixed(1)}%`);
    return [element("span", {}, label), element("span", {className: "bar"}, filled), percent];
  }));
}

// Entities are marked in the text. Tags that form no spans, such as parts of speech, are marked token by token.
function tagged(result) {
  const name = info.inputs[0]?.name, given = String(result[`input_${name}`] ?? result[name] ?? "");
  const tokens = Array.isArray(result.tokens) ? result.tokens : given.split(/\s+/).filter(Boolean);
  const tags = result.prediction.map((type, start) => ({type, start, end: start + 1})).filter(tag => tag.type !== "O");
  const spans = result.spans.length ? result.spans : tags;
  const hasOffsets = spans.every(span => "start_char" in span);
  const units = hasOffsets ? Array.from(given) : tokens.flatMap(token => [token, " "]);  // offsets count code points
  const shown = element("p", {className: "text"});
  let done = 0;
  for (const span of spans) {
    const [start, end] = hasOffsets ? [span.start_char, span.end_char] : [2 * span.start, 2 * span.end - 1];
    const mark = element("mark", {}, units.slice(start, end).join(""), element("small", {}, span.type));
    mark.style.setProperty("--hue", [...span.type].reduce((sum, one) => (sum * 31 + one.codePointAt(0) * 47) % 360, 0));
    shown.append(units.slice(done, start).join(""), mark);
    done = end;
  }
  shown.append(units.slice(done).join(""));
  return shown;
}

// The chat

async function say() {
  if (writing) return;
  const asked = {role: "user", content: byId("message").value}, dialogue = messages;
  const turns = [element("p", {className: "turn user"}, asked.content), element("p", {className: "turn assistant"})];
  byId("turns").append(...turns);
  byId("message").value = "";
  setWriting(new AbortController());
  try {
    const body = JSON.stringify({messages: [...dialogue, asked], stream: true});
    for await (const chunk of events(await call("v1/chat/completions", body, writing.signal))) {
      if (chunk.error) throw new Error(chunk.error.message);
      turns[1].append(chunk.choices[0].delta.content ?? "");
      byId("say").scrollIntoView({block: "nearest"});
    }
  } catch (error) {
    if (error.name !== "AbortError") {
      for (const turn of turns) turn.remove();
      byId("message").value ||= asked.content;
      throw error;
    }
  } finally {
    setWriting(null);
  }
  dialogue.push(asked, {role: "assistant", content: turns[1].textContent});
}

function setWriting(controller) {
  writing = controller;
  byId("send").hidden = Boolean(writing);
  byId("stop").hidden = !writing;
  byId("turns").setAttribute("aria-busy", Boolean(writing));
  byId("message").focus();
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) if (block !== "data: [DONE]") yield JSON.parse(block.slice("data: ".length));
  }
}

// The start

async function start() {
  try {
    info = await (await call("info")).json();
  } catch (error) {
    if (error.status !== 401) throw error;
    byId("login").hidden = false;
    byId("key").focus();
    if (byId("key").value) throw new Error("That is not the server's key.");
    return;
  }
  const scores = Object.entries(info.scores ?? {}).map(([name, value]) => `${name} ${+value?.toPrecision(4)}`);
  document.title = byId("name").textContent = info.name;
  byId("about").textContent = info.task + (scores.length ? `. On dev: ${scores.join(", ")}` : "");
  byId("login").hidden = true;
  const inputs = info.inputs.length ? info.inputs : [{name: "A row, in JSON", kind: "json"}];
  if (!info.chat) byId("fields").replaceChildren(...inputs.map(field));
  const shown = byId(info.chat ? "chat" : "form");
  shown.hidden = false;
  shown.querySelector("input, textarea").focus();
}

byId("login").onsubmit = reporting(start);
byId("form").onsubmit = reporting(predict);
byId("say").onsubmit = reporting(say);
byId("stop").onclick = () => writing?.abort();
byId("clear").onclick = reporting(() => {
  writing?.abort();
  messages = [];
  byId("turns").replaceChildren();
  byId("message").focus();
});
byId("message").onkeydown = event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("say").requestSubmit();
};
reporting(start)();
