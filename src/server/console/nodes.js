// A cluster's servers, and where each bucket has its replicas.

import { get } from "./api.js";
import { grid, html, keep, note, section } from "./dom.js";

const MAX_BUCKETS = 1000;

const listing = (columns, entries) =>
  grid({ columns, rows: entries.map((entry) => columns.map((name) => entry[name] ?? "")) });

async function nodes(signal) {
  const status = await get("v1/status", signal);
  if (status.cluster === null) {
    const own = { id: status.server, state: "UP", address: location.host };
    const alone = note("This is a single node, so each bucket has one replica.");
    return section("Servers", listing(Object.keys(own), [own]), alone);
  }
  const { name, health, coordinator, servers, buckets, clones } = await get("v1/cluster", signal);
  const missing = (each) => (each.leader === null ? 1e6 : each.replicas.length - each.in_sync.length);
  const shown = buckets
    .toSorted((a, b) => missing(b) - missing(a))
    .slice(0, MAX_BUCKETS)
    .map((each) => ({
      ...each,
      leader: each.leader ?? "none",
      out_of_sync: each.replicas.filter((id) => !each.in_sync.includes(id)),
    }));
  const place = ["table", "partition", "bucket"];
  return [
    section(
      "Servers",
      html("p", { class: health === "GREEN" ? "good" : "bad" }, `Cluster ${name} is ${health}`),
      listing(["id", "state", "address", "rack", "replicas", "in_sync", "leaders", "tag"], servers),
      note(`Server ${coordinator} coordinates.`),
    ),
    section(
      "Replicas",
      listing([...place, "leader", "epoch", "replicas", "out_of_sync"], shown),
      note(`${shown.length} of ${buckets.length} buckets, the ailing ones first.`),
    ),
    clones.length === 0
      ? []
      : section("Clones", listing([...place, "server", "kind", "state", "bytes", "error"], clones.slice(0, MAX_BUCKETS))),
  ];
}

export const nodesPage = (signal) => [
  html("h1", {}, "Nodes"),
  keep(html("div", { class: "stack tall" }), signal, () => nodes(signal), 3),
];
