"""A large load into a keyed table, and how long small requests take beside it."""

import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from bench.load_works import COLUMNS, EVENTS, curl
from bench.meter import Meter, cpu_seconds, warm_free_memory
from bench.query_works import warehouse_of
from bench.sides import Freshet
from bench.works import Samples, Sizes
from tools.server import BUILD
from tools.warehouse import Warehouse

KEYED = f"CREATE TABLE events ({COLUMNS}, PRIMARY KEY (id)) WITH ('bucket.num' = '4')"
PACE_MS = 5


def _beside_a_load(db: Warehouse, port: int, file: Path) -> tuple[list[float], list[float]]:
    """The milliseconds of lookups and of INSERTs. Each counts from when it was due, so that a stall
    counts for every request that it holds up."""
    insert = "INSERT INTO elsewhere VALUES (1)"
    db.sql(insert)
    command = [str(BUILD / "bin" / "prober"), f"127.0.0.1:{port}", str(PACE_MS)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as prober,
        ThreadPoolExecutor(1) as pool,
    ):
        assert prober.stdout
        prober.stdout.readline()
        load = pool.submit(curl, db, file, "csv_with_names")
        inserts: list[float] = []
        due = time.monotonic()
        while not load.done():
            time.sleep(max(due - time.monotonic(), 0))
            db.sql(insert)
            inserts.append(1000 * (time.monotonic() - due))
            due += PACE_MS / 1000
        load.result()
        lookups = [float(line) for line in prober.communicate()[0].split()]
    if prober.returncode != 0:
        raise subprocess.CalledProcessError(prober.returncode, command)
    return lookups, inserts


def keyed_load(meter: Meter, sizes: Sizes) -> Samples:
    assert isinstance(meter.side, Freshet)
    memory = meter.side.server.settings["server.memory"]
    db, folder = warehouse_of(meter)
    file = folder / "keyed.csv"
    duckdb.execute(f"COPY ({EVENTS.format(sizes.keyed_load_rows)}) TO '{file}'")
    db.sql("CREATE TABLE elsewhere (n INT)")

    def begin() -> None:
        db.sql(f"{KEYED}; INSERT INTO events (id) VALUES (-1)")
        warm_free_memory(sizes.keyed_load_rows * 500)

    def end() -> None:
        if db.value("SELECT count(*) FROM events") != sizes.keyed_load_rows + 1:
            raise ValueError("the keyed table does not have each row once")
        db.sql("DROP TABLE events")
        meter.settle()

    lookups: list[float] = []
    inserts: list[float] = []
    for _ in range(sizes.load_rounds):
        begin()
        spent = cpu_seconds(meter.side)
        curl(db, file, "csv_with_names")
        meter.settle()
        yield f"keyed load, {memory}", sizes.keyed_load_rows / (cpu_seconds(meter.side) - spent)
        end()

        begin()
        looked_up, inserted = _beside_a_load(db, meter.side.port, file)
        lookups += looked_up
        inserts += inserted
        end()
    for name, delays in {"lookup": lookups, "INSERT": inserts}.items():
        p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1]
        yield f"{name} beside it, p99, {memory}", p99
    db.sql("DROP TABLE elsewhere")
    file.unlink()
