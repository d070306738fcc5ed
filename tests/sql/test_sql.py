"""Queries over HTTP: what they see, how results are spelled, and what stops them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from tests.client import append, event, upsert
from tests.refusals import sql_error
from tests.tables.test_types import COLUMNS, ROWS, SCHEMA
from tests.waiting import eventually
from tools.server import Server, memory_of
from tools.warehouse import Warehouse

ENDLESS = "SELECT count(*) FROM range(1000000000000000) WHERE hash(range) = 1"


def typed(db, table):
    """The rows of a table of every type, as Python's values."""
    return db.arrow(f"SELECT * FROM {table} ORDER BY id").to_pylist()


@pytest.mark.parametrize("key", [None, ["id"]])
@pytest.mark.parametrize("log_format", ["arrow", "compacted"])
async def test_every_type_reads_the_same_from_the_log_and_from_rowsets(db, peer, key, log_format):
    table = await peer.create(schema=SCHEMA, key=key)
    await (upsert if key else append)(table, ROWS)
    db.sql("CREATE TABLE copy WITH ('table.log.format' = '" + log_format + "') AS SELECT * FROM t")
    for _ in range(2):
        assert typed(db, "t") == typed(db, "copy") == ROWS
        for name in COLUMNS:
            column = db.arrow(f'SELECT "{name}" FROM t ORDER BY id').to_pylist()
            assert column == [{name: row[name]} for row in ROWS]
        db.sql("ADMIN COMPACT TABLE t; ADMIN COMPACT TABLE copy")

    await (upsert if key else append)(table, [row | {"id": row["id"] + 3} for row in ROWS])
    db.sql("ADMIN COMPACT TABLE t")
    assert [row | {"id": row["id"] % 3} for row in typed(db, "t")] == ROWS * 2


async def test_a_query_sees_every_acknowledged_row_of_a_partitioned_keyed_table(db, peer):
    db.sql(
        "CREATE TABLE t (id INT, name STRING, score BIGINT, PRIMARY KEY (id, name))"
        " PARTITIONED BY (name) WITH ('bucket.num' = '3')"
    )
    db.sql("ALTER TABLE t ADD PARTITION (name = 'a'); ALTER TABLE t ADD PARTITION (name = 'b')")
    table, model = await peer.table(), {}
    for step in range(12):
        rows = [event(n * step % 23, "ab"[n % 2]) | {"score": step} for n in range(10)]
        await upsert(table, rows)
        model |= {(row["id"], row["name"]): step for row in rows}
        if step % 4 == 1:
            db.sql("ADMIN COMPACT TABLE t WHERE TYPE = due")
        assert db.sql("FROM t ORDER BY ALL") == sorted([*key, n] for key, n in model.items())
        assert db.value("SELECT count(*) FROM t") == len(model)
        assert db.value("SELECT count(*) FROM t WHERE name = 'b'") == sum("b" in k for k in model)


def test_each_format_of_a_result(db):
    sql = """SELECT * FROM (VALUES (1, 'a,"b"', [0.5::DOUBLE]), (NULL, '=1+1', NULL), (-3, '', []))
             t(n, text, list)"""
    assert json.loads(db.result(sql)) == {
        "columns": [
            {"name": "n", "type": "INTEGER"},
            {"name": "text", "type": "VARCHAR"},
            {"name": "list", "type": "DOUBLE[]"},
        ],
        "rows": [[1, 'a,"b"', [0.5]], [None, "=1+1", None], [-3, "", []]],
    }
    assert db.result(sql, "text/csv") == b'n,text,list\n1,"a,""b""",[0.5]\n,"\'=1+1",\n-3,"",[]\n'
    assert b",=1+1," in db.result(sql, "text/csv", guard_formulas=False)
    assert db.arrow(sql).column("n") == pa.chunked_array([[1, None, -3]], pa.int32())
    assert db.sql("SELECT 'nan'::DOUBLE, 0.5::DECIMAL(1, 1), {'a': map {1: true}}") == [
        ["nan", 0.5, {"a": {"1": True}}]
    ]
    assert "\x1b" not in db.result("SELECT chr(27) || '[2J'", "text/plain").decode()


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("", ["400 INVALID", "no statement"]),
        ("FROM order_lines", ["404 NOT_FOUND", "the nearest is 'orders'"]),
        ("CREATE DATABASE fluss", ["409 ALREADY_EXISTS", "fluss"]),
        ("CREATE MATERIALIZED VIEW v AS FROM orders", ["400 UNSUPPORTED"]),
        (b"SELECT '\xff'", ["400 INVALID", "UTF-8"]),
        ("SELECT " + "(" * 100_000 + "1" + ")" * 100_000, ["400 INVALID"]),
        ("SELECT " + "1+" * 100_000 + "1", ["400 INVALID", "depth"]),
        ("SELECT '" + "x" * (5 << 20) + "'", ["413 TOO_LARGE", "limit"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_has_a_status_and_names_its_cause(db, sql, error):
    db.sql("CREATE TABLE orders (total INT)")
    with sql_error(*error):
        db.sql(sql)


def test_sql_reads_and_writes_no_files(db, tmp_path):
    path = tmp_path / "private.csv"
    path.write_text("word\nhidden\n")
    for sql in (
        f"FROM '{path}'",
        f"FROM read_csv('{path}')",
        f"SELECT (SELECT content FROM read_text('{path}'))",
        f"FROM query('FROM read_csv(''{path}'')')",
        f"COPY (SELECT 1) TO '{tmp_path}/written.csv'",
        f"ATTACH '{tmp_path}/written.db'",
        "PRAGMA version",
        "FROM freshet_rowsets('0')",
    ):
        with sql_error("4"):
            db.sql(sql)
    assert list(tmp_path.iterdir()) == [path]


def test_a_query_ends_by_its_time_limit_by_kill_and_when_its_reader_leaves(db):
    def running():
        return [row["id"] for row in db.records("SHOW QUERIES") if db.database in row["statement"]]

    marked = f"{ENDLESS} AND '{db.database}' IS NOT NULL"
    with sql_error("TIMED_OUT", "200 ms"):
        db.sql(marked, timeout="200ms")

    with ThreadPoolExecutor() as pool:
        query = pool.submit(db.sql, marked)
        eventually(running)
        db.sql(f"KILL QUERY {running()[0]}")
        with sql_error("CANCELLED", "KILL QUERY"):
            query.result()

    with db.open("POST", "/v1/sql", f"SELECT '{db.database}' FROM range(1000000000000)") as reply:
        assert reply.read(100_000).count(db.database.encode()) > 1000
        assert running()
    eventually(lambda: not running())


def test_a_failure_after_the_first_rows_is_not_taken_for_the_end(db):
    sql = "SELECT CASE WHEN range < 3000000 THEN range ELSE error('late') END FROM range(4000000)"
    with pytest.raises(Exception, match="IncompleteRead"):
        db.sql(sql)


@pytest.mark.release_only
@pytest.mark.slow
def test_queries_stay_within_the_memory_budget(tmp_path):
    with Server(tmp_path, {"server.memory": "384mb"}) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t AS SELECT range AS n, md5(range::TEXT) AS text FROM range(6000000)")
        assert db.value("SELECT count(*) FROM (SELECT DISTINCT text FROM t)") == 6_000_000
        with db.open("POST", "/v1/sql", "FROM t ORDER BY text", {"Accept": "text/csv"}) as reply:
            assert sum(piece.count(b"\n") for piece in iter(lambda: reply.read(1 << 20), b"")) > 6e6
        for sql in (
            "SELECT len(list(text || text || text)) FROM t",
            "SELECT len(range(200000000))",
            "SELECT sum(len(repeat(text, 20000))) FROM t",
        ):
            with sql_error("413 TOO_LARGE", "server.memory"):
                db.sql(sql)
        assert db.value("SELECT count(DISTINCT n) FROM t") == 6_000_000
        assert memory_of(server.process.pid, "VmHWM") < 384 << 20


def test_a_stop_does_not_wait_for_a_query(tmp_path):
    with Server(tmp_path) as server, ThreadPoolExecutor() as pool:
        db = Warehouse(server.http)
        query = pool.submit(db.sql, ENDLESS)
        eventually(lambda: db.sql("SHOW QUERIES"))
        server.stop()
        with sql_error("503 BUSY", "stopping"):
            query.result()
