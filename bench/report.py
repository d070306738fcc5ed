"""Turns each side's samples into a Markdown table."""

import math
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bench.lake_works import FORMATS, FRESH_TABLES
from bench.pipeline_works import SOURCES

# The samples of each figure, by side.
Results = Mapping[str, Mapping[str, list[float]]]


@dataclass(frozen=True)
class Row:
    figure: str
    unit: str
    target: str = ""
    side: str = "Freshet"
    against: str = "Fluss"


RATE = "million rows a CPU-second"
CLOCK = "million rows a second"
# What the side "Freshet" is to the sides that differ from it in one setting.
WITHOUT = {"synced": "unsynced", "rowsets": "no rowsets"}
ROWS = [
    Row("append", RATE, "1.5 or more"),
    Row("fetch", RATE, "2 or more"),
    Row("fetch of 2 columns", RATE, "3 or more"),
    Row("upsert, few keys", RATE, "5 or more"),
    Row("upsert, many keys", RATE, "3 or more"),
    Row("lookup", RATE, "3 or more"),
    Row("delay, median", "ms"),
    Row("delay, p99", "ms", "1 or less"),
    Row("start", "s", "0.2 or less"),
    Row("idle memory", "MB", "0.25 or less"),
    Row("peak memory", "MB"),
    Row("append by the clock", CLOCK),
    Row("append by the clock", CLOCK, "0.7 or more", "synced", "Freshet"),
    Row("delay, p99", "ms", "", "synced", "Freshet"),
    Row("create a wide table", "s", "", "synced"),
    Row("syncs a request", "syncs", "1", "synced"),
    Row("peak memory, tenfold keys", "MB", "1024 or less"),
    *(
        Row(f"client {work}", RATE, "2 or more", against="Java")
        for work in ("append", "upsert", "scan")
    ),
    *(
        row
        for work, keys in [("append", ""), ("upsert", ", few keys"), ("upsert", ", many keys")]
        for row in (
            Row(f"{work} by the clock{keys}", CLOCK, "0.8 or more", "rowsets", "Freshet"),
            Row(f"{work}{keys}", RATE, "", "rowsets", "Freshet"),
        )
    ),
    *(
        Row(f"load {name}", CLOCK, "1 or more", "warehouse", "DuckDB")
        for name in ("CSV", "JSON", "Parquet")
    ),
    Row("small loads", "loads a CPU-second", "2000 or more", "warehouse"),
    Row("small loads by the clock", "loads a second", "", "warehouse"),
    Row("syncs a small load", "syncs", "", "warehouse"),
    *(
        row
        for side, memory in {"warehouse": "4gb", "tight": "512mb"}.items()
        for row in (
            Row(f"keyed load, {memory}", RATE, "", side),
            Row(f"lookup beside it, p99, {memory}", "ms", "under 10", side),
            Row(f"INSERT beside it, p99, {memory}", "ms", "under 10", side),
        )
    ),
    *(
        Row(f"TPC-H {query}, {kind} tables", "ms", target, "warehouse", "DuckDB")
        for kind, target in {"log": "1.2 or less", "keyed": "1.5 or less"}.items()
        for query in ("Q1", "Q3", "Q6")
    ),
    *(
        Row(f"rollup, {kind} table", "ms", "0.05 or less", "warehouse", "no rollup")
        for kind in ("log", "keyed")
    ),
    *(Row(f"tier to {name}", CLOCK, "0.7 or more", "lake", "Arrow") for name in FORMATS),
    *(Row(f"tier {what}", RATE, "3 or more", "lake", "Flink") for what in ("a log", "changes")),
    *(
        Row(f"lake delay, p99, {name} {kind}", "s", "under 2", "fresh")
        for name, kind in FRESH_TABLES
    ),
    *(Row(f"a late round, {name}", "ms", "about 1", "fresh", "the tenth") for name in FORMATS),
    Row("re-key a topic", RATE, "3 or more", "streams", "Kafka Streams"),
    Row("memory to re-key", "MB", "0.25 or less", "streams", "Kafka Streams"),
    Row("re-key a table", RATE, "1 or more", "streams"),
    Row("table to table, p99", "ms", "under 20", "streams"),
    *(
        row
        for name in SOURCES
        for row in (
            Row(f"snapshot of {name}", RATE, "5 or more", "pipelines", "Debezium"),
            Row(f"changes of {name}", RATE, "5 or more", "pipelines", "Debezium"),
            Row(f"commit in {name} to lookup, p99", "ms", "under 50", "pipelines"),
            Row(f"commits in {name} meanwhile", "transactions a second", "1,000", "pipelines"),
        )
    ),
    Row("append, three replicas", RATE, "1.5 or more", "cluster", "three Fluss"),
    Row("upsert, three replicas", RATE, "2 or more", "cluster", "three Fluss"),
    *(
        row
        for kind in ("log", "keyed")
        for row in (
            Row(f"{kind} load on three nodes", RATE, "", "cluster loads"),
            Row(f"{kind} load between nodes", "bytes a row", "", "cluster loads"),
            Row(f"{kind} load's busiest node", "% of the CPU", "under 45", "cluster loads"),
        )
    ),
    Row("writes resume after a stop", "s", "under 1", "cluster"),
    Row("writes resume after kill -9", "s", "under 5", "cluster"),
    *(
        Row(f"clone of a {kind} table that missed 1%", "% of its bytes", "under 5", "clone")
        for kind in ("log", "keyed")
    ),
]


def _best(row: Row, samples: list[float]) -> float:
    best = max(samples) if row.unit.endswith("second") else min(samples)
    return best / 1e6 if row.unit.startswith("million") else best


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _name(row: Row) -> str:
    return row.figure if row.side not in WITHOUT else f"{row.figure}, {row.side}"


def comparison(results: Results, earlier: Results) -> Iterator[str]:
    """Two builds of Freshet, each by the mean of all its rounds."""
    yield "| Figure | Unit | This build | Earlier | Ratio |"
    yield "|---|---|---|---|---|"
    for row in ROWS:
        both = [each.get(row.side, {}).get(row.figure) for each in (results, earlier)]
        means = [_best(row, [statistics.fmean(samples)]) for samples in both if samples]
        if len(means) == 2:
            numbers = map(_number, [*means, means[0] / means[1] if means[1] else math.nan])
            yield f"| {' | '.join([_name(row), row.unit, *numbers])} |"


def table(results: Results) -> Iterator[str]:
    yield "| Figure | Unit | Freshet | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|---|"
    for row in ROWS:
        ours, theirs = (results.get(side, {}).get(row.figure) for side in (row.side, row.against))
        # A peer that is no side was measured beside ours.
        theirs = theirs or results.get(row.side, {}).get(f"{row.figure}, {row.against}")
        if not ours:
            continue
        cells = [_name(row), row.unit, _number(_best(row, ours)), "", "", row.target]
        if theirs:
            peer = WITHOUT.get(row.side, row.against)
            cells[3] = f"{_number(_best(row, theirs))} ({peer})"
            cells[4] = _number(_best(row, ours) / _best(row, theirs))
        yield f"| {' | '.join(cells)} |"
