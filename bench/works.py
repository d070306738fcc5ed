"""What the benchmark asks of a side. Each work yields named figures, one for each round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.meter import Meter, megabytes
from bench.sides import Freshet

Samples = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Sizes:
    rounds: int = 4  # Besides the one that warms up.
    quiet_seconds: int = 3
    appended_rows: int = 20_000_000
    fetch_passes: int = 4
    few_keys: int = 100_000
    many_keys: int = 5_000_000
    keyed_rows: int = 1_000_000
    timed_rows: int = 10_000
    many_buckets: int = 10_000
    client_rows: int = 3_000_000
    load_rounds: int = 2
    loaded_rows: int = 10_000_000
    small_loads: int = 20_000
    query_rounds: int = 7
    tpch_scale: float = 1
    fresh_seconds: int = 60
    lake_rounds: int = 1010
    mirrored_rows: int = 3_000_000
    keyed_load_rows: int = 3_000_000


QUICK = Sizes(
    rounds=1,
    quiet_seconds=1,
    appended_rows=400_000,
    fetch_passes=2,
    few_keys=4_000,
    many_keys=20_000,
    keyed_rows=20_000,
    timed_rows=500,
    many_buckets=200,
    client_rows=50_000,
    load_rounds=1,
    loaded_rows=48_000,
    small_loads=200,
    query_rounds=1,
    tpch_scale=0.01,
    fresh_seconds=1,
    lake_rounds=3,
    mirrored_rows=15_000,
    keyed_load_rows=48_000,
)


def start(meter: Meter, _: Sizes) -> Samples:
    yield "start", meter.load("first-write", meter.side.launch, table="first")["seconds"]
    meter.settle()
    yield "idle memory", megabytes(meter.side)


def log(meter: Meter, sizes: Sizes) -> Samples:
    fetched = sizes.appended_rows * sizes.fetch_passes
    for number in range(sizes.rounds + 1):
        table = f"log{number}"
        append = meter.rates("append", sizes.appended_rows, table=table)
        fetch = meter.rates("fetch", fetched, table=table)
        project = meter.rates("fetch", fetched, table=table, project=True)
        meter.load("drop", after=meter.settle, table=table)
        if number > 0:
            yield "append", append["per_cpu_second"]
            yield "append by the clock", append["per_second"]
            yield "fetch", fetch["per_cpu_second"]
            yield "fetch of 2 columns", project["per_cpu_second"]


def _upserts(meter: Meter, sizes: Sizes, table: str, keys: int) -> Samples:
    meter.load("insert", table=table, rows=keys)
    for number in range(sizes.rounds + 1):
        figures = meter.rates("upsert", sizes.keyed_rows, table=table, keys=keys, round=number + 1)
        if number > 0:
            yield f"upsert, {table} keys", figures["per_cpu_second"]
            yield f"upsert by the clock, {table} keys", figures["per_second"]


def few_keys(meter: Meter, sizes: Sizes) -> Samples:
    yield from _upserts(meter, sizes, "few", sizes.few_keys)
    meter.load("drop", after=meter.settle, table="few")


def many_keys(meter: Meter, sizes: Sizes) -> Samples:
    yield from _upserts(meter, sizes, "many", sizes.many_keys)
    for number in range(sizes.rounds + 1):
        figures = meter.rates(
            "lookup", sizes.keyed_rows, table="many", keys=sizes.many_keys, round=number
        )
        if number > 0:
            yield "lookup", figures["per_cpu_second"]
    yield "peak memory", megabytes(meter.side, "VmHWM")
    meter.load("drop", after=meter.settle, table="many")


def latency(meter: Meter, sizes: Sizes) -> Samples:
    # Fluss does not wake a waiting fetch, so its subscribers have to poll.
    wait = 500 if isinstance(meter.side, Freshet) else 1
    for number in range(sizes.rounds + 1):
        figures = meter.load(
            "latency", table=f"timed{number}", rows=sizes.timed_rows, max_wait_ms=wait
        )
        if number > 0:
            yield "delay, median", figures["p50_ms"]
            yield "delay, p99", figures["p99_ms"]


def many_buckets(meter: Meter, sizes: Sizes) -> Samples:
    assert isinstance(meter.side, Freshet)
    server = meter.side.server
    buckets = sizes.many_buckets
    yield "create a wide table", meter.load("create", table="wide", buckets=buckets)["seconds"]
    syncs = server.metric("freshet_log_syncs_total")
    requests = meter.load("scatter", table="wide", buckets=buckets, rows=20_000)["requests"]
    yield "syncs a request", (server.metric("freshet_log_syncs_total") - syncs) / requests


def tenfold(meter: Meter, sizes: Sizes) -> Samples:
    step = sizes.many_keys
    for number in range(10):
        meter.load("insert", table="tenfold", rows=step, keys=number * step, round=number)
    for work in ("upsert", "lookup"):
        meter.load(work, table="tenfold", rows=sizes.keyed_rows, keys=10 * step, round=10)
    meter.settle()
    yield "peak memory, tenfold keys", megabytes(meter.side, "VmHWM")


Work = Callable[[Meter, Sizes], Samples]
