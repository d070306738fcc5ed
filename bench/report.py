"""Turns each side's samples into a Markdown table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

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
    Row("append by the clock", "million rows a second"),
    Row("append by the clock", "million rows a second", "0.7 or more", "synced", "Freshet"),
    Row("delay, p99", "ms", "", "synced", "Freshet"),
    Row("create a wide table", "s", "", "synced"),
    Row("syncs a request", "syncs", "1", "synced"),
    Row("peak memory, tenfold keys", "MB", "1024 or less"),
    *(
        Row(f"client {work}", RATE, "2 or more", against="Java")
        for work in ("append", "upsert", "scan")
    ),
]


def _best(row: Row, samples: list[float]) -> float:
    return max(samples) / 1e6 if row.unit.startswith("million") else min(samples)


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def table(results: Results) -> Iterator[str]:
    yield "| Figure | Unit | Freshet | Peer | Ratio | Target |"
    yield "|---|---|---|---|---|---|"
    for row in ROWS:
        ours, theirs = (results.get(side, {}).get(row.figure) for side in (row.side, row.against))
        if row.against == "Java":
            theirs = results.get(row.side, {}).get(f"{row.figure}, Java")
        if not ours:
            continue
        name = row.figure if row.side == "Freshet" else f"{row.figure}, {row.side}"
        cells = [name, row.unit, _number(_best(row, ours)), "", "", row.target]
        if theirs:
            peer = "unsynced" if row.against == "Freshet" else row.against
            cells[3] = f"{_number(_best(row, theirs))} ({peer})"
            cells[4] = _number(_best(row, ours) / _best(row, theirs))
        yield f"| {' | '.join(cells)} |"
