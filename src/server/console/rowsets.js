// Each bucket's version graph: offsets are its points, and rowsets the edges between them.

import { records } from "./api.js";
import { html, keep, note, section, shortNumber, showBytes, svg } from "./dom.js";

const BUCKETS_ON_PAGE = 4;
const [WIDTH, LEFT, RIGHT, AXIS, ARC, LABEL_WIDTH] = [1000, 90, 24, 36, 30, 50];

const endsOf = (rowset) => [Number(rowset.start_offset), Number(rowset.end_offset)];

function graph(name, rowsets) {
  const offsets = [...new Set(rowsets.flatMap(endsOf))].sort((a, b) => a - b);
  // They are evenly spaced, as a base rowset would otherwise leave no room for the others.
  const step = (WIDTH - LEFT - RIGHT) / Math.max(offsets.length - 1, 1);
  const places = new Map(offsets.map((offset, i) => [offset, LEFT + i * step]));
  const edges = rowsets.map((each) => {
    const [from, to] = endsOf(each).map((end) => places.get(end));
    const rise = 2 * ARC * (0.35 + 0.65 * Math.sqrt((to - from) / WIDTH));
    const way = each.state === "live" ? `H${to}` : `Q${(from + to) / 2} ${AXIS - rise} ${to} ${AXIS}`;
    const facts = `${each.rows} rows, ${each.deletes} deletes, ${showBytes(Number(each.bytes))}`;
    const title = svg("title", {}, `${each.start_offset}–${each.end_offset}, ${each.state}: ${facts}`);
    return svg("path", { class: each.state, d: `M${from} ${AXIS}${way}` }, title);
  });
  const labelled = Math.ceil(LABEL_WIDTH / step);
  const live = rowsets.filter((each) => each.state === "live");
  const joints = new Set(live.flatMap(endsOf));
  const points = [...places].map(([offset, x], i) => [
    joints.has(offset) ? svg("circle", { cx: x, cy: AXIS, r: Math.min(5, step / 2) }) : [],
    (offsets.length - 1 - i) % labelled === 0
      ? svg("text", { x, y: AXIS + 17, "text-anchor": "middle" }, shortNumber(offset))
      : [],
  ]);
  const size = { class: "graph", viewBox: `0 0 ${WIDTH} ${AXIS + 21}`, role: "img", "aria-label": name };
  return svg("svg", size, svg("text", { x: 0, y: AXIS + 4 }, `bucket ${rowsets[0].bucket}`), edges, points);
}

export function rowsetGraphs(table, signal) {
  let [buckets, first] = [[], 0];
  const output = html("div");
  const render = () => {
    if (buckets.length === 0) return [note("There are none yet.")];
    if (first >= buckets.length) first = 0;
    const shown = buckets.slice(first, first + BUCKETS_ON_PAGE);
    const graphs = shown.flatMap(([name, rowsets], i) => {
      const partition = rowsets[0].partition;
      const starts = partition && partition !== shown[i - 1]?.[1][0].partition;
      return [...(starts ? [note(partition)] : []), graph(name, rowsets)];
    });
    const turn = (text, by) => {
      const click = () => ((first += by), output.replaceChildren(...render()));
      return first + by >= 0 && first + by < buckets.length ? html("button", { click }, text) : [];
    };
    const legend = note("Queries read the solid path. Dashed rowsets are stale: compacted, and kept for history.");
    const turns = [turn("Previous buckets", -BUCKETS_ON_PAGE), turn("Next buckets", BUCKETS_ON_PAGE)];
    return [...graphs, html("div", { class: "controls" }, turns, legend)];
  };
  const load = async () => {
    const all = await records(`SHOW ROWSETS FROM ${table}`, signal);
    buckets = [...Map.groupBy(all, (each) => `${each.partition ?? ""} bucket ${each.bucket}`.trim())];
    return render();
  };
  return section("Rowset versions", keep(output, signal, load, 5));
}
