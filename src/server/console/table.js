// One table: its schema, partitions, skew, rowsets and newest rows.

import { query, quoteName, records, stream } from "./api.js";
import { bars, failure, grid, html, note, panel, pause, section, show } from "./dom.js";
import { rowsetGraphs } from "./rowsets.js";

const SHOWN_ROWS = 50;
const TAIL_ROWS_A_SECOND = 500;
const MAX_BARS = 500;
// A bucket is hot with that many times its even share.
const HOT_FACTOR = 2;

async function skew(table, signal) {
  const all = await records(`SHOW SKEW FROM ${table} WITH ('sample.records' = 20000)`, signal);
  const entry = (each, label) => ({ label, share: parseFloat(each.share) / 100, count: Number(each.records) });
  const buckets = all
    .filter((each) => each.kind === "partition")
    .map((each) => entry(each, `${each.key ?? ""} bucket ${each.partition}`.trim()));
  for (const each of buckets) each.hot = each.share * buckets.length > HOT_FACTOR;
  if (buckets.length > MAX_BARS) buckets.sort((a, b) => b.count - a.count);
  const keys = all.filter((each) => each.kind === "key").slice(0, 3);
  return [
    bars(buckets.slice(0, MAX_BARS)),
    buckets.length > MAX_BARS ? note(`The fullest ${MAX_BARS} of ${buckets.length}.`) : [],
    keys.length > 0 ? [note("The hottest keys"), bars(keys.map((each) => entry(each, each.key)))] : [],
  ];
}

function tail(table, signal) {
  const output = html("div", {}, note("Waiting for new rows."));
  let [columns, rows, changed, paused] = [[], [], false, false];
  const timer = setInterval(() => {
    if (!changed || paused) return;
    changed = false;
    show(output, grid({ columns, rows }));
  }, 250);
  signal.addEventListener("abort", () => clearInterval(timer));
  const follow = async () => {
    let names = null;
    for await (const row of stream(`TAIL ${table} LIMIT ${TAIL_ROWS_A_SECOND}`, signal)) {
      if (names === null) {
        names = row;
        continue;
      }
      const earlier = names.length === columns.length ? rows.slice(0, SHOWN_ROWS - 1) : [];
      [columns, rows, changed] = [names, [row, ...earlier], true];
    }
  };
  (async () => {
    while (!signal.aborted) {
      const second = pause(1000);
      await follow().catch((error) => (show(output, failure(error)), pause(5000)));
      await second;
    }
  })();
  const click = ({ target }) => (target.textContent = (paused = !paused) ? "Resume" : "Pause");
  const hint = note(`The newest first. Above ${TAIL_ROWS_A_SECOND} a second, it skips some.`);
  return section("Live tail", output, html("div", { class: "controls" }, html("button", { click }, "Pause"), hint));
}

async function partitions(table, signal) {
  const columns = await records(`DESCRIBE ${table}`, signal);
  if (!columns.some((each) => each.key?.includes("PARTITION"))) return note("It is not partitioned.");
  return grid(await query(`SHOW PARTITIONS ${table}`, signal));
}

export function tablePage(signal, database = "", name = "") {
  const table = `${quoteName(database)}.${quoteName(name)}`;
  const listing = (statement) => async () => grid(await query(statement, signal));
  const definition = async () => html("pre", {}, (await query(`SHOW CREATE TABLE ${table}`, signal)).rows[0]);
  const columns = (...panels) => html("div", { class: "columns" }, panels);
  return [
    html("h1", {}, `${database}.${name}`),
    columns(
      panel("Schema", signal, listing(`SHOW COLUMNS FROM ${table}`), 30),
      panel("Bucket skew", signal, () => skew(table, signal), 10),
    ),
    rowsetGraphs(table, signal),
    tail(table, signal),
    columns(panel("Partitions", signal, () => partitions(table, signal), 30), panel("Definition", signal, definition)),
  ];
}
