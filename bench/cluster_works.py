"""Three replicas of every bucket: their cost, their failover, and how one catches up."""

import json
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

from bench.load_works import COLUMNS, EVENTS, curl
from bench.meter import Meter, process_cpu_seconds, warm_free_memory
from bench.sides import FreshetCluster
from bench.works import Samples, Sizes
from tools.warehouse import Warehouse

BUCKETS = 6
# Each request has a batch for every bucket.
STEP = BUCKETS * 1000


def whole(rows: int) -> int:
    return -(-rows // STEP) * STEP


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the cluster has not got there in five minutes")
        time.sleep(0.1)


def state_of(side: FreshetCluster) -> dict[str, Any]:
    state: dict[str, Any] = json.loads(
        Warehouse(side.nodes[0].server.http).call("GET", "/v1/cluster")
    )
    return state


def is_settled(side: FreshetCluster) -> bool:
    state = state_of(side)
    return (
        state["health"] == "GREEN"
        and all(each["leader"] == each["replicas"][0] for each in state["buckets"])
        and all(each["state"] == "DONE" for each in state["clones"])
    )


def replicated_log(meter: Meter, sizes: Sizes) -> Samples:
    for number in range(sizes.rounds + 1):
        table = f"log{number}"
        figures = meter.rates("append", whole(sizes.appended_rows), table=table, buckets=BUCKETS)
        meter.load("drop", after=meter.settle, table=table)
        if number > 0:
            yield "append, three replicas", figures["per_cpu_second"]


def replicated_keys(meter: Meter, sizes: Sizes) -> Samples:
    table = {"table": "many", "buckets": BUCKETS}
    keys, side = whole(sizes.many_keys), meter.side
    meter.load("insert", table="many", buckets=BUCKETS, rows=keys)
    meter.settle()
    for number in range(sizes.rounds + 1):
        figures = meter.rates(
            "upsert", whole(sizes.keyed_rows), keys=keys, round=number + 1, **table
        )
        if number > 0:
            yield "upsert, three replicas", figures["per_cpu_second"]
    if not isinstance(side, FreshetCluster):
        return
    victim = side.nodes[-1].server
    for what, end in {"a stop": victim.stop, "kill -9": victim.kill}.items():
        waits = []
        for _ in range(sizes.rounds):
            ending = threading.Timer(0.2, end)
            figures = meter.load(
                "probe", ending.start, ending.join, table="many", buckets=BUCKETS, rows=400
            )
            waits.append(figures["longest_wait"])
            victim.start()
            until(lambda: is_settled(side))
        yield f"writes resume after {what}", max(waits)


def _loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def cluster_loads(meter: Meter, sizes: Sizes) -> Samples:
    """Each node in turn takes the file."""
    side, rows = meter.side, sizes.keyed_load_rows
    assert isinstance(side, FreshetCluster)
    doors = [Warehouse(node.server.http) for node in side.nodes]
    pids = [node.server.process.pid for node in side.nodes]
    file = side.lake.parent / "events.csv"
    duckdb.execute(f"COPY ({EVENTS.format(rows)}) TO '{file}'")
    for kind, key in {"log": "", "keyed": ", PRIMARY KEY (id)"}.items():
        for db in doors:
            db.sql(f"CREATE TABLE events ({COLUMNS}{key}) WITH ('bucket.num' = '{BUCKETS}')")
            until(lambda: is_settled(side))
            meter.settle()
            warm_free_memory(rows * 500)
            before, sent = [*map(process_cpu_seconds, pids)], _loopback_bytes()
            curl(db, file, "csv_with_names")
            meter.settle()
            between = _loopback_bytes() - sent - file.stat().st_size
            spent = [process_cpu_seconds(pid) - was for pid, was in zip(pids, before, strict=True)]
            if db.value("SELECT count(*) FROM events") != rows:
                raise ValueError(f"the {kind} table does not have each row once")
            db.sql("DROP TABLE events")
            yield f"{kind} load on three nodes", rows / sum(spent)
            yield f"{kind} load between nodes", between / rows
            yield f"{kind} load's busiest node", 100 * max(spent) / sum(spent)
    file.unlink()


def _clone(side: FreshetCluster, kind: str, rows: int) -> float:
    db, absent = Warehouse(side.nodes[0].server.http), side.nodes[-1].server
    key = "PRIMARY KEY" if kind == "keyed" else ""
    db.sql(f"CREATE TABLE {kind} (id BIGINT {key}, text STRING) WITH ('table.log.ttl' = '1s')")

    def write(step: int) -> None:
        values = f"i, md5(i || '{step}') || md5('{step}' || i) FROM range(0, {rows}, {step}) r(i)"
        db.sql(f"INSERT INTO {kind} SELECT {values}")
        running = [node.server for node in side.nodes if node.server.process.poll() is None]
        until(lambda: not any(list(each.data.glob("log/[!0]*/*/*.log")) for each in running))
        db.sql(f"ADMIN COMPACT TABLE {kind}")

    write(1)
    absent.stop()
    write(100)
    absent.start()
    until(lambda: is_settled(side))
    [own] = [each for each in state_of(side)["clones"] if each["table"] == f"fluss.{kind}"]
    live = [each for each in db.records(f"SHOW ROWSETS {kind}") if each["state"] == "live"]
    db.sql(f"DROP TABLE {kind}")
    return float(100 * own["bytes"] / sum(each["bytes"] for each in live))


def clone(meter: Meter, sizes: Sizes) -> Samples:
    assert isinstance(meter.side, FreshetCluster)
    meter.load("drop", table="first")
    for kind in ("log", "keyed"):
        yield f"clone of a {kind} table that missed 1%", _clone(meter.side, kind, sizes.keyed_rows)
