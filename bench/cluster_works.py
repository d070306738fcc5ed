"""Three replicas of every bucket: their cost, their failover, and how one catches up."""

import json
import threading
import time
from collections.abc import Callable
from typing import Any

from bench.meter import Meter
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
