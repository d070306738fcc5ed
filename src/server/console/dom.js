// Builds the page. Text only ever becomes text nodes and attributes' values.

const MAX_CELL_LENGTH = 2000;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (text) => html("p", { class: "faint" }, text);
export const failure = (error) => html("p", { class: "bad", role: "alert" }, error.message);

export const shortNumber = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
}).format;

export function showBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

export function grid({ columns, rows }) {
  const numeric = columns.map(
    (_, i) => rows.length > 0 && rows.every((row) => row[i] === null || /^-?[\d.]+$/.test(row[i])),
  );
  const cell = (tag) => (value, i) => {
    const text = String(value ?? "NULL");
    const kind = `${numeric[i] ? "number" : ""} ${value === null ? "faint" : ""}`;
    const shown = text.length > MAX_CELL_LENGTH ? `${text.slice(0, MAX_CELL_LENGTH)}…` : text;
    return html(tag, { class: kind }, shown);
  };
  const head = html("thead", {}, html("tr", {}, columns.map(cell("th"))));
  const body = html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell("td")))));
  return html("div", { class: "scroll" }, html("table", {}, head, body));
}

// Each entry has a label, a share of the whole, a count, and perhaps `hot`.
export function bars(entries) {
  const largest = entries.reduce((most, entry) => Math.max(most, entry.share), 1e-9);
  const lines = entries.map(({ label, share, count, hot }) => {
    const bar = html("div", { class: hot ? "bar hot" : "bar" });
    bar.style.width = `${(100 * share) / largest}%`;
    return [
      html("span", { title: label }, label),
      html("div", {}, bar),
      html("span", { class: "number" }, `${(100 * share).toFixed(1)}%`),
      html("span", { class: "number faint" }, shortNumber(count)),
    ];
  });
  return html("div", { class: "scroll" }, html("div", { class: "bars" }, lines));
}

// Replaces the children, and leaves the scrolling of those like them as it was.
export function show(element, content) {
  const scrollers = () => [...element.querySelectorAll(".scroll")];
  const places = scrollers().map((each) => [each.scrollLeft, each.scrollTop]);
  element.replaceChildren(...[content].flat(Infinity));
  scrollers().forEach((each, i) => each.scrollTo(...(places[i] ?? [0, 0])));
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// Shows what `load` gives, or why it fails: once, or again after each pause until `signal` aborts.
export function keep(element, signal, load, seconds) {
  (async () => {
    do {
      if (document.hidden && element.hasChildNodes()) continue;
      const content = await load().catch(failure);
      if (!signal.aborted) show(element, content);
    } while (seconds && (await pause(1000 * seconds), !signal.aborted));
  })();
  return element;
}

export const section = (title, ...content) =>
  html("section", { "aria-label": title }, html("h2", {}, title), content);

export const panel = (title, signal, load, seconds) =>
  section(title, keep(html("div"), signal, load, seconds));
