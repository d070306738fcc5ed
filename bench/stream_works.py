"""Re-keys a topic beside Kafka Streams, and a table into another."""

import subprocess
import time
from functools import partial
from pathlib import Path

from bench.meter import Meter, cpu_seconds, megabytes, process_cpu_seconds, warm_free_memory
from bench.query_works import warehouse_of
from bench.works import Samples, Sizes
from tools import kafka
from tools.server import memory_of
from tools.warehouse import Warehouse

PARTITIONS = 4
VIEWS = "ts BIGINT, uid VARCHAR, pid VARCHAR"


def _run_query(db: Warehouse, statement: str, rows: int) -> None:
    [[query, _]] = db.sql(statement)
    while (status := db.records(f"DESCRIBE QUERY {query}")[0])["written"] < rows:
        if status["state"] == "ERRORED":
            raise RuntimeError(status["error"])
        time.sleep(0.2)
    db.sql(f"TERMINATE QUERY {query}")


def rekey_topic(meter: Meter, sizes: Sizes) -> Samples:
    """A first topic, of a fifth of the size, warms the JVM."""
    db, folder = warehouse_of(meter)
    rows = sizes.loaded_rows
    java = kafka.program(Path(__file__).parent / "clients" / "Rekeying.java")
    with kafka.Broker(folder / "kafka", settings={"num.partitions": PARTITIONS}) as broker:
        db.sql(
            f"""CREATE STORE events WITH ('uris' = '{broker.address}', 'tls.disabled' = TRUE);
                CREATE STREAM views ({VIEWS}) WITH ('store' = 'events', 'value.format' = 'json');
                CREATE ENTITY warm; CREATE ENTITY warm_streams; CREATE ENTITY views_streams"""
        )
        topics = [broker.address, "warm", str(rows // 5), "views", str(rows)]
        subprocess.run([*java, "fill", *topics], check=True)

        with subprocess.Popen(
            [*java, "rekey", *topics], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as peer:
            assert peer.stdin and peer.stdout
            readings = []
            while peer.stdout.readline():
                readings.append((process_cpu_seconds(peer.pid), memory_of(peer.pid, "VmHWM")))
                peer.stdin.write(b"\n")
                peer.stdin.flush()
        [(before, _), (after, peak)] = readings
        yield "re-key a topic, Kafka Streams", rows / (after - before)
        yield "memory to re-key, Kafka Streams", peak / 2**20

        before = cpu_seconds(meter.side)
        _run_query(db, "CREATE STREAM views_keyed AS SELECT * FROM views PARTITION BY uid", rows)
        yield "re-key a topic", rows / (cpu_seconds(meter.side) - before)
        yield "memory to re-key", megabytes(meter.side, "VmHWM")

        outputs = ["views_streams", str(rows), "views_keyed", str(rows)]
        theirs, ours = subprocess.check_output([*java, "sum", broker.address, *outputs]).split()
        if ours != theirs:
            raise ValueError("the two sides have written different records")


def rekey_table(meter: Meter, sizes: Sizes) -> Samples:
    db, _ = warehouse_of(meter)
    rows = sizes.loaded_rows
    meter.load("append", table="events", rows=rows, after=meter.settle)
    summary = "SELECT count(*), sum(hash(COLUMNS(*)))::TEXT FROM"
    for _ in range(sizes.load_rounds):
        warm_free_memory(rows * 100)
        before = cpu_seconds(meter.side)
        _run_query(db, "CREATE STREAM keyed AS SELECT * FROM events PARTITION BY user_id", rows)
        meter.settle()
        yield "re-key a table", rows / (cpu_seconds(meter.side) - before)
        if db.sql(f"{summary} keyed") != db.sql(f"{summary} events"):
            raise ValueError("the re-keyed table has other rows")
        db.sql("DROP STREAM keyed")


def table_delay(meter: Meter, sizes: Sizes) -> Samples:
    """With one bucket, so that the copy has the rows at the same offsets."""
    db, _ = warehouse_of(meter)
    for number in range(sizes.load_rounds):
        table, copy = f"timed{number}", f"copy{number}"
        follow = f"INSERT INTO {copy} SELECT * FROM {table} WITH ('starting.position' = 'earliest')"
        options = {"table": table, "copy": copy, "buckets": 1, "rows": sizes.timed_rows}
        figures = meter.load("latency", partial(db.sql, follow), meter.settle, **options)
        yield "table to table, p99", figures["p99_ms"]
