// The server's health, and the throughput and lag of its work over time.

import { get } from "./api.js";
import { html, keep, panel, section, shortNumber, showBytes, svg } from "./dom.js";

// For each kind of work: its title, and the units of its throughput and its lag.
const KINDS = {
  writes: ["All writes", "rows/s", "rows not in rowsets"],
  loads: ["Loads", "rows/s", "s for the oldest running"],
  sql: ["SQL", "statements/s", "s for the oldest running"],
  stream: ["Query into", "records/s", "records behind"],
  tiering: ["Tiering", "rows/s", "rows behind"],
  pipeline: ["Pipeline", "rows/s", "s behind"],
};
const [WIDTH, LEFT, TOP, BOTTOM] = [480, 42, 6, 52];
const FEWEST_POINTS = 30;

function chart(kind, values, unit, stepSeconds) {
  const points = Math.max(values.length, FEWEST_POINTS);
  const most = Math.max(1, ...values);
  const x = (i) => WIDTH - 2 - ((values.length - 1 - i) * (WIDTH - 2 - LEFT)) / (points - 1);
  const y = (value) => BOTTOM - (value / most) * (BOTTOM - TOP);
  const steps = values.map((value, i) =>
    value === null ? "" : `${(values[i - 1] ?? null) === null ? "M" : "L"}${x(i)} ${y(value)}h0`,
  );
  const seconds = points * stepSeconds;
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const now = values.at(-1) ?? null;
  return html(
    "div",
    { class: `chart ${kind}` },
    html("strong", {}, now === null ? "–" : shortNumber(now)),
    ` ${unit}`,
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${BOTTOM + 16}`, role: "img", "aria-label": `${unit} over time` },
      [TOP, BOTTOM].map((top) => svg("path", { class: "axis", d: `M${LEFT} ${top}H${WIDTH}` })),
      label(LEFT - 6, TOP + 4, "end", shortNumber(most)),
      label(LEFT - 6, BOTTOM + 3, "end", "0"),
      label(LEFT, BOTTOM + 13, "start", `${shortNumber(Math.round(seconds / 6) / 10)} min ago`),
      label(WIDTH, BOTTOM + 13, "end", "now"),
      svg("path", { class: "line", d: steps.join("") }),
    ),
  );
}

async function activity(signal) {
  const { step_seconds: step, series } = await get("v1/activity", signal);
  return Object.entries(KINDS).map(([kind, [title, rateUnit, lagUnit]]) =>
    series
      .filter((each) => each.kind === kind)
      .map(({ name, rate, lag }) =>
        section(`${title} ${name}`.trim(), chart("rate", rate, rateUnit, step), chart("lag", lag, lagUnit, step)),
      ),
  );
}

async function health(signal) {
  const status = await get("v1/status", signal);
  const facts = [
    `Freshet ${status.version}`,
    `tables: ${status.tables}, tiered: ${status.tiered_tables}`,
    `stream queries: ${status.stream_queries}`,
    `pipelines: ${status.pipelines}`,
    `${showBytes(status.disk_free_bytes)} of disk free`,
  ];
  return [
    status.healthy ? html("p", { class: "good" }, "Healthy") : [],
    status.problems.map(({ what, why }) => html("p", { class: "bad" }, html("strong", {}, what), `: ${why}`)),
    html("p", { class: "faint" }, facts.join(" · ")),
  ];
}

export const overviewPage = (signal) => [
  html("h1", {}, "Overview"),
  panel("Health", signal, () => health(signal), 5),
  keep(html("div", { class: "columns" }), signal, () => activity(signal), 2),
];
