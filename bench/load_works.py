"""Loads files into Freshet and into stand-alone DuckDB, and asks a rollup about them."""

import json
import selectors
import socket
import subprocess
import time
from pathlib import Path

import duckdb

from bench.meter import Meter, cpu_seconds, warm_free_memory
from bench.query_works import compare_rollup, warehouse_of
from bench.sides import Freshet
from bench.works import Samples, Sizes
from tools.warehouse import Warehouse

COLUMNS = """id BIGINT, moment TIMESTAMP, who BIGINT, amount DOUBLE, quantity INT, action STRING,
             country STRING, device STRING, page STRING, visit STRING"""
EVENTS = """
    SELECT range AS id, TIMESTAMP '2024-01-01' + to_milliseconds(range) AS moment,
      (hash(range, 1) % 1000000)::BIGINT AS who, hash(range, 2) % 50000 / 100 AS amount,
      (hash(range, 3) % 10)::INT AS quantity,
      ['view', 'click', 'search', 'purchase', 'share'][(1 + hash(range, 4) % 5)::INT] AS action,
      ['US', 'DE', 'IN', 'BR', 'JP', 'FR', 'NG', 'GB'][(1 + hash(range, 5) % 8)::INT] AS country,
      ['android', 'iphone', 'desktop', 'tablet'][(1 + hash(range, 6) % 4)::INT] AS device,
      '/shop/products/' || hash(range, 7) % 100000 AS page, left(md5(range::TEXT), 16) AS visit
    FROM range({})"""
TABLE = f"CREATE TABLE events ({COLUMNS}) WITH ('bucket.num' = '4')"
DIGEST = "SELECT count(*), bit_xor(hash(*COLUMNS(*)))::TEXT FROM events"
FORMATS = {"CSV": "csv_with_names", "JSON": "json", "Parquet": "parquet"}
SMALL_LOAD_BYTES = 10_000
CLIENTS = 32


def curl(db: Warehouse, file: Path, load_format: str) -> None:
    headers = ["-H", f"format: {load_format}", "-H", "column_separator: ,"]
    url = f"http://{db.address}/api/{db.database}/events/_stream_load"
    reply = subprocess.check_output(["curl", "-sS", "--noproxy", "*", *headers, "-T", file, url])
    if json.loads(reply)["Status"] != "Success":
        raise RuntimeError(reply)


def file_loads(meter: Meter, sizes: Sizes) -> Samples:
    db, folder = warehouse_of(meter)
    for name, load_format in FORMATS.items():
        file, stored = folder / f"events.{name.lower()}", folder / "events.duckdb"
        duckdb.execute(f"COPY ({EVENTS.format(sizes.loaded_rows)}) TO '{file}'")
        for _ in range(sizes.load_rounds):
            with duckdb.connect(stored) as peer:
                peer.execute(f"CREATE TABLE events ({COLUMNS})")
                warm_free_memory(sizes.loaded_rows * 200)
                started = time.monotonic()
                peer.execute(f"COPY events FROM '{file}'")
                yield f"load {name}, DuckDB", sizes.loaded_rows / (time.monotonic() - started)
                expected = [list(row) for row in peer.execute(DIGEST).fetchall()]
            stored.unlink()

            db.sql(f"DROP TABLE IF EXISTS events; {TABLE}")
            warm_free_memory(sizes.loaded_rows * 200)
            started = time.monotonic()
            curl(db, file, load_format)
            yield f"load {name}", sizes.loaded_rows / (time.monotonic() - started)
            meter.settle()
            if db.sql(DIGEST) != expected:
                raise ValueError(f"the rows of {file.name} differ from DuckDB's")
        file.unlink()

    db.sql(
        "ALTER TABLE events ADD ROLLUP r (country, action, quantity); ADMIN COMPACT TABLE events"
    )
    query = "SELECT country, action, count(*), sum(quantity) FROM events GROUP BY ALL ORDER BY ALL"
    yield from compare_rollup("rollup, log table", db, query, sizes)
    db.sql("DROP TABLE events")


def _send_small_loads(db: Warehouse, body: bytes, labels: range) -> None:
    """Keeps one load in flight on each connection, at little cost to the cores that it shares."""
    host, _, port = db.address.rpartition(":")
    head = f"PUT /api/{db.database}/events/_stream_load HTTP/1.1\r\nHost: {db.address}\r\n"
    head += f"column_separator: ,\r\nContent-Length: {len(body)}\r\nlabel: %d\r\n\r\n"
    waiting = list(labels)
    with selectors.DefaultSelector() as selector:

        def send(client: socket.socket) -> None:
            if waiting:
                client.sendall(head.encode() % waiting.pop() + body)
            else:
                selector.unregister(client)
                client.close()

        for _ in range(CLIENTS):
            client = socket.create_connection((host, int(port)))
            selector.register(client, selectors.EVENT_READ, client)
            send(client)
        while selector.get_map():
            for key, _ in selector.select():
                reply = key.data.recv(4096)
                if b'"Success"' not in reply or not reply.endswith(b"}\n"):
                    raise RuntimeError(reply)
                send(key.data)


def small_loads(meter: Meter, sizes: Sizes) -> Samples:
    assert isinstance(meter.side, Freshet)
    server = meter.side.server
    db = Warehouse(server.http)
    db.sql(TABLE)
    text = db.result(EVENTS.format(1000), "text/csv").partition(b"\n")[2]
    body = text[: text.index(b"\n", SMALL_LOAD_BYTES) + 1]
    count = sizes.small_loads
    for number in range(sizes.load_rounds):
        syncs = server.metric("freshet_log_syncs_total")
        started, spent = time.monotonic(), cpu_seconds(meter.side)
        _send_small_loads(db, body, range(number * count, (number + 1) * count))
        yield "small loads by the clock", count / (time.monotonic() - started)
        yield "syncs a small load", (server.metric("freshet_log_syncs_total") - syncs) / count
        meter.settle()
        yield "small loads", count / (cpu_seconds(meter.side) - spent)
    if db.value("SELECT count(*) FROM events") != sizes.load_rounds * count * body.count(b"\n"):
        raise ValueError("the small loads were not each applied once")
    db.sql("DROP TABLE events")
