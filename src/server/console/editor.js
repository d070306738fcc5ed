// Runs SQL, and shows the result as it comes.

import { cancel, stream } from "./api.js";
import { failure, grid, html, note, pause, section, show } from "./dom.js";

const MAX_ROWS = 1000;

// It outlasts a visit to another page. Statements may hold secrets, so they are stored nowhere.
let editor = null;

export function resetEditor() {
  editor?.abandon();
  editor = null;
}

// What a failure means for the statements that were sent. Only the server's own answer can tell.
function explain(error, stopping, streaming) {
  // A reply streams only if all before the last statement is done, and the last one just reads.
  if (streaming) return stopping ? note("Stopped") : failure(error);
  if (!error.code) return failure({ message: `${error.message} What it has done is not known.` });
  const number = Number(/^statement (\d+): /.exec(error.message)?.[1] ?? 1);
  const earlier = number > 1 ? note(`All before statement ${number} has taken effect.`) : [];
  if (!stopping || error.code !== "CANCELLED") return [failure(error), earlier];
  return [note(number > 1 ? `Stopped at statement ${number}` : "Stopped"), earlier];
}

// One request. Stopping it keeps the connection, because a write may commit all the same.
function execute(text, session, output) {
  const request = { id: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const connection = new AbortController();
  const started = performance.now();
  let [columns, more, stopping, ended] = [null, false, false, false];
  const rows = [];
  const render = (last) => show(output, [columns ? grid({ columns, rows }) : [], last]);
  const running = () => render(note(stopping ? "Stopping…" : "Running…"));

  async function read() {
    running();
    const timer = setInterval(running, 500);
    try {
      for await (const row of stream(text, connection.signal, session, request)) {
        if ((more = rows.length === MAX_ROWS)) break;
        if (columns) rows.push(row);
        else columns = row;
      }
      const count = `${more ? "The first " : ""}${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
      const time = `${columns ? count : "Done"} in ${Math.round(performance.now() - started)} ms`;
      render([note(time), stopping && !more ? note("Too late to stop: it has run to its end.") : []]);
    } catch (error) {
      render(explain(error, stopping, request.streaming));
    } finally {
      ended = true;
      clearInterval(timer);
    }
  }

  async function stop() {
    if (stopping || ended) return;
    stopping = true;
    running();
    while (!ended && !(await cancel(request.id))) await pause(200);
  }

  return { done: read(), stop, abandon: () => connection.abort() };
}

function newEditor() {
  const session = {};
  let request = null;
  const output = html("div", { class: "tall" }, note("The last statement's result is shown here."));

  // A selection can be scrolled out of sight, so what Run would execute is repeated beside it.
  const preview = html("pre", { role: "status", "aria-label": "Selection" });
  const showSelection = () => {
    // Browsers stop drawing a selection when the focus leaves, but keep it.
    if (document.activeElement !== text && text.selectionStart !== text.selectionEnd) {
      text.selectionStart = text.selectionEnd;
    }
    preview.textContent = text.value.slice(text.selectionStart, text.selectionEnd);
    start.textContent = preview.textContent ? "Run selection" : "Run";
  };

  const run = async () => {
    if (start.disabled) return;
    showSelection();
    [start.disabled, stop.disabled] = [true, false];
    request = execute(preview.textContent || text.value, session, output);
    await request.done;
    [start.disabled, stop.disabled] = [false, true];
  };
  // A quick statement is done before the second click of a double click, or a held key's repeat.
  const click = (event) => event.detail > 1 || run();
  const ignoreRepeat = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  const keydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!event.repeat) run();
  };
  // The text keeps the focus, and so its selection stays in sight.
  const mousedown = (event) => event.preventDefault();
  const start = html("button", { class: "primary", click, mousedown, keydown: ignoreRepeat }, "Run");
  const stop = html("button", { disabled: "", click: () => request.stop(), mousedown }, "Stop");
  const looks = { "aria-label": "Statements", placeholder: "SHOW TABLES", spellcheck: "false" };
  const text = html("textarea", { ...looks, keydown, input: showSelection, blur: showSelection });
  const hint = note("Ctrl+Enter runs the selection, or else all of it.");
  const content = [
    html("h1", {}, "SQL"),
    html("div", {}, text, html("div", { class: "controls" }, start, stop, hint), preview),
    section("Result", output),
  ];

  function open(signal) {
    document.addEventListener("selectionchange", showSelection, { signal });
    signal.addEventListener("abort", () => request?.stop());
    showSelection();
    queueMicrotask(() => text.focus());
    return content;
  }

  return { open, abandon: () => request?.abandon() };
}

export function editorPage(signal) {
  editor ??= newEditor();
  return editor.open(signal);
}
