// Runs SQL, and shows the result as it comes.

import { stream } from "./api.js";
import { failure, grid, html, note, section, show } from "./dom.js";

const MAX_ROWS = 1000;

// They outlast a visit to another page. Statements may hold secrets, so they are stored nowhere.
let [draft, session] = ["", {}];

export function resetEditor() {
  [draft, session] = ["", {}];
}

async function execute(text, signal, output) {
  const started = performance.now();
  let [columns, more] = [null, false];
  const rows = [];
  const render = (last) => show(output, [columns ? grid({ columns, rows }) : [], last]);
  const running = () => render(note("Running…"));
  running();
  const timer = setInterval(running, 500);
  try {
    for await (const row of stream(text, signal, session)) {
      if ((more = rows.length === MAX_ROWS)) break;
      if (columns) rows.push(row);
      else columns = row;
    }
    const count = `${more ? "The first " : ""}${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    render(note(`${columns ? count : "Done"} in ${Math.round(performance.now() - started)} ms`));
  } catch (error) {
    render(signal.aborted ? note("Stopped") : failure(error));
  } finally {
    clearInterval(timer);
  }
}

export function editorPage(signal) {
  let running = new AbortController();
  const output = html("div", { class: "tall" }, note("The last statement's result is shown here."));
  const run = async () => {
    if (start.disabled) return;
    running = new AbortController();
    const selected = text.value.slice(text.selectionStart, text.selectionEnd);
    [start.disabled, stop.disabled] = [true, false];
    await execute(selected || text.value, AbortSignal.any([signal, running.signal]), output);
    [start.disabled, stop.disabled] = [false, true];
  };
  const start = html("button", { class: "primary", click: run }, "Run");
  const stop = html("button", { disabled: "", click: () => running.abort() }, "Stop");
  const keydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run();
  const input = () => (draft = text.value);
  const looks = { "aria-label": "Statements", placeholder: "SHOW TABLES", spellcheck: "false" };
  const text = html("textarea", { ...looks, keydown, input }, draft);
  queueMicrotask(() => text.focus());
  const hint = note("Ctrl+Enter runs the selection, or else all of it.");
  return [
    html("h1", {}, "SQL"),
    html("div", {}, text, html("div", { class: "controls" }, start, stop, hint)),
    section("Result", output),
  ];
}
