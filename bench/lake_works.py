"""Tiers tables, beside Arrow's own Parquet writer and beside Fluss's tiering job."""

import os
import statistics
import time
from collections import deque
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.load_works import COLUMNS, EVENTS
from bench.meter import LONGEST_WAIT_SECONDS, Meter, warm_free_memory
from bench.query_works import warehouse_of
from bench.sides import Fluss
from bench.works import Samples, Sizes
from tools.warehouse import Warehouse

FORMATS = ["paimon", "iceberg", "delta", "hudi"]
FRESH_TABLES = [*((name, "log") for name in FORMATS), ("paimon", "keyed"), ("iceberg", "keyed")]
FRESH_ROWS_A_SECOND = 100_000
FRESH_LOADS_A_SECOND = 20
FRESH_KEYS = 1_000_000


def _write_with_arrow(files: list[Path], into: Path) -> float:
    """The seconds that it takes to write those files' rows as they are written there, and sync."""
    seconds = 0.0
    for file in files:
        rows = pq.ParquetFile(file).read()
        started = time.monotonic()
        pq.write_table(
            rows,
            into,
            row_group_size=128 << 10,
            compression="zstd",
            compression_level=1,
            use_dictionary=[name for name in rows.column_names if name != "__offset"],
            dictionary_pagesize_limit=32 << 10,
            data_page_size=256 << 10,
            write_page_checksum=True,
        )
        with into.open("rb") as written:
            os.fsync(written.fileno())
        seconds += time.monotonic() - started
        into.unlink()
    return seconds


def _data_files(meter: Meter, lake_format: str, table: str) -> list[Path]:
    found = (meter.side.lake / lake_format).glob(f"fluss*/{table}/**/*.parquet")
    return [path for path in found if not path.name.startswith("changelog")]


def _count(files: list[Path]) -> int:
    return sum(pq.read_metadata(file).num_rows for file in files)


def lake_formats(meter: Meter, sizes: Sizes) -> Samples:
    db, folder = warehouse_of(meter)
    rows = sizes.loaded_rows
    for name in FORMATS:
        for number in range(sizes.load_rounds):
            table = f"{name}{number}"
            meter.load("append", table=table, rows=rows, after=meter.settle)
            tiering = f"'table.datalake.format' = '{name}', 'table.datalake.enabled' = 'true'"
            db.sql(f"ALTER TABLE {table} SET ({tiering})")
            warm_free_memory(rows * 100)
            started = time.monotonic()
            db.sql(f"ALTER TABLE {table} TIER NOW")
            yield f"tier to {name}", rows / (time.monotonic() - started)
            files = _data_files(meter, name, table)
            if _count(files) != rows:
                raise ValueError(f"the files of {table} do not have each row once")
            yield f"tier to {name}, Arrow", rows / _write_with_arrow(files, folder / "peer.parquet")
            db.sql(f"DROP TABLE {table}")


def lake_job(meter: Meter, sizes: Sizes) -> Samples:
    """The first table of each kind, a tenth of the size, warms the JVM."""
    if isinstance(meter.side, Fluss):
        meter.side.launch_tiering_job()
    for number, rows in enumerate([sizes.loaded_rows // 10, sizes.loaded_rows]):
        rows = max(rows, 40_000)
        log, keyed = f"tiered_log{number}", f"tiered_keys{number}"
        meter.load("append", table=log, rows=rows)
        # An update is two changes.
        meter.load("insert", table=keyed, rows=rows // 10)
        meter.load("upsert", table=keyed, rows=rows * 9 // 20, keys=rows // 10, round=1)
        meter.settle()
        for figure, table in {"tier a log": log, "tier changes": keyed}.items():
            figures = meter.rates("tier", rows, table=table)
            if number > 0:
                yield figure, figures["per_cpu_second"] * figures["records"] / rows
        if _count(_data_files(meter, "paimon", log)) < rows:
            raise ValueError(f"the files of {log} lack rows")
        for table in (log, keyed):
            meter.load("drop", table=table)


def lake_rounds(meter: Meter, sizes: Sizes) -> Samples:
    """Each round changes a tenth of a keyed table. A figure is the median of 21 rounds."""
    db, _ = warehouse_of(meter)
    for name in FORMATS:
        db.sql(
            f"""CREATE TABLE aged (id INT PRIMARY KEY, round INT) WITH (
                'table.datalake.format' = '{name}', 'table.datalake.enabled' = 'true');
                INSERT INTO aged SELECT range, 0 FROM range(10000)"""
        )
        times = []
        for number in range(sizes.lake_rounds):
            db.sql(f"INSERT INTO aged SELECT range, {number} FROM range({number % 10}, 10000, 10)")
            started = time.monotonic()
            db.sql("ALTER TABLE aged TIER NOW")
            times.append((time.monotonic() - started) * 1000)
        yield f"a late round, {name}", statistics.median(times[-21:])
        yield f"a late round, {name}, the tenth", statistics.median(times[:21])
        db.sql("DROP TABLE aged")


def _delays(db: Warehouse, bodies: list[bytes], seconds: int) -> list[float]:
    """From each load's reply until the server has heard that the lake has it.

    A load that has fallen behind the rate counts from half a second after it was due.
    """
    waiting: deque[tuple[float, int]] = deque()
    delays: list[float] = []
    started = time.monotonic()
    loads = seconds * FRESH_LOADS_A_SECOND
    for number in range(loads + LONGEST_WAIT_SECONDS * FRESH_LOADS_A_SECOND):
        due = started + number / FRESH_LOADS_A_SECOND
        time.sleep(max(due - time.monotonic(), 0))
        if number < loads:
            db.load("fresh", bodies[number % len(bodies)], format="arrow")
        acknowledged = min(time.monotonic(), due + 0.5)
        [status] = db.records("SHOW TIERING FOR fresh")
        if number < loads:
            waiting.append((acknowledged, status["offsets"] + status["lag"]))
        while waiting and waiting[0][1] <= status["offsets"]:
            delays.append(time.monotonic() - waiting.popleft()[0])
        if len(delays) == loads:
            return sorted(delays)
    raise TimeoutError(f"the lake has not caught up: {status}")


def lake_freshness(meter: Meter, sizes: Sizes) -> Samples:
    db, _ = warehouse_of(meter)
    step = FRESH_ROWS_A_SECOND // FRESH_LOADS_A_SECOND
    count = min(sizes.fresh_seconds * FRESH_ROWS_A_SECOND, 3 * FRESH_KEYS)
    events = db.arrow(
        f"SELECT * REPLACE ((hash(id) % {FRESH_KEYS})::BIGINT AS id) FROM ({EVENTS.format(count)})"
    )
    bodies = []
    for first in range(0, count, step):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, events.schema) as writer:
            writer.write_table(events.slice(first, step).combine_chunks())
        bodies.append(sink.getvalue().to_pybytes())
    for name, kind in FRESH_TABLES:
        db = Warehouse(db.address, f"{name}_{kind}")
        key = ", PRIMARY KEY (id)" if kind == "keyed" else ""
        db.sql(
            f"""CREATE DATABASE {db.database}; CREATE TABLE fresh ({COLUMNS}{key}) WITH (
                'bucket.num' = '4', 'table.datalake.format' = '{name}',
                'table.datalake.enabled' = 'true', 'table.datalake.freshness' = '1s')"""
        )
        warm_free_memory(sizes.fresh_seconds * FRESH_ROWS_A_SECOND * 700)
        delays = _delays(db, bodies, sizes.fresh_seconds)
        yield f"lake delay, p99, {name} {kind}", delays[len(delays) * 99 // 100]
        db.sql("DROP TABLE fresh")
        meter.settle()
