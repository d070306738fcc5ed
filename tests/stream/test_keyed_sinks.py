"""A keyed sink follows a source that updates and deletes rows, or the query is refused."""

import json
import os
import random
import tarfile
import time
from pathlib import Path

import pytest

from tests.commands import freshet
from tests.stream.model import SELECT, Seats, check_sink
from tests.stream.test_tables import FOLLOW, SHORT_LOG, first_segment
from tests.stream.topics import Query, create_store
from tests.waiting import eventually
from tests.wire import Wire
from tools.server import Server, memory_of
from tools.warehouse import SqlError, Warehouse

HANDLING = "source.deserialization.error.handling"
WAL = "'table.changelog.image' = 'wal'"


@pytest.mark.parametrize("options", ["", WAL])
def test_rows_that_swap_or_share_a_key(tables, options):
    db = tables
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, seat INT) WITH ({options})")
    db.sql("INSERT INTO t VALUES (1, 1), (2, 2)")
    query = Query(db, "CREATE CHANGELOG c AS SELECT * FROM t WHERE id < 9 PARTITION BY seat")
    for change, rows in {
        "UPDATE t SET seat = 3 - seat": [[2, 1], [1, 2]],
        "INSERT INTO t VALUES (3, 1); INSERT INTO t VALUES (4, 1)": [[4, 1], [1, 2]],
        "DELETE FROM t WHERE id = 3": [[4, 1], [1, 2]],
        "DELETE FROM t WHERE id = 4": [[2, 1], [1, 2]],
        "UPDATE t SET seat = 5 WHERE id = 2": [[1, 2], [2, 5]],
        "DELETE FROM t": [],
    }.items():
        db.sql(change)
        query.until(lag=0)
        assert db.sql("FROM c ORDER BY seat") == rows, change


@pytest.mark.parametrize(
    ("rounds", "kills"), [(4, False), pytest.param(30, True, marks=pytest.mark.slow)]
)
def test_every_kind_of_sink_follows_every_kind_of_source(
    tmp_path, broker, topics, n, rounds, kills
):
    generator = random.Random(int(os.environ.get("FRESHET_TEST_SEED", 1)))
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        create_store(db, broker.address)
        columns = "(id INT, seat STRING, v INT, PRIMARY KEY (id))"
        db.sql(f"CREATE TABLE full_ {columns} WITH ('bucket.num' = '4')")
        db.sql(f"CREATE TABLE wal {columns} WITH ('bucket.num' = '3', {WAL})")
        there = "'store' = 'events', 'value.format' = 'json', 'topic.partitions' = 3"
        db.sql(f"CREATE CHANGELOG {n} {columns} WITH ({there})")
        queries = {
            f"{n}_{source}_{store}": Query(
                db,
                f"CREATE CHANGELOG {n}_{source}_{store} WITH ('store' = '{store}') "
                f"AS {SELECT.format(source)}",
            )
            for source in ("full_", "wal", n)
            for store in ("freshet", "events")
        }
        seats, records = Seats(generator), 0
        for _ in range(rounds):
            for _ in range(3):
                changes = seats.change()
                for table in ("full_", "wal"):
                    seats.write(db, table, changes)
                topics.write(n, *((row, {"key": f'{{"id":{i}}}'}) for i, row in changes.items()))
                records += len(changes)
            if kills:
                time.sleep(generator.random() * 0.25)
                server.kill()
                server.start()
            for sink, query in queries.items():
                query.until(**{"read": records} if f"{n}_{n}_" in sink else {"lag": 0})
                check_sink(db.records(f"FROM {sink}"), seats)
        # Kafka's own client sees the same in a topic.
        latest = {each.key(): each.value() for each in topics.read(f"{n}_wal_events")}
        check_sink([json.loads(value) for value in latest.values() if value], seats)


def test_a_null_key_is_a_bad_record_that_still_frees_the_old_key(tables):
    db = tables
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, seat INT); INSERT INTO t VALUES (1, 1), (2, 2)")
    query = Query(db, "CREATE CHANGELOG c AS SELECT * FROM t PARTITION BY seat")
    db.sql("UPDATE t SET seat = NULL WHERE id = 1")
    assert "column 'seat' is null, but is in the sink's key" in query.error()
    db.sql(f"RESTART QUERY {query.id} WITH ('{HANDLING}' = IGNORE)")
    query.until(lag=0, skipped=1)
    assert db.sql("FROM c") == [[2, 2]]


@pytest.mark.parametrize(
    "select",
    ["id, v::INT AS v FROM t", "* FROM t WHERE v::INT > 0", "* FROM t WHERE random() < 0.5"],
)
def test_a_delete_gets_through_whatever_its_old_image_gives(tables, select):
    db = tables
    db.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, v STRING); INSERT INTO t SELECT *, 1 FROM range(99)"
    )
    query = Query(db, f"CREATE CHANGELOG c WITH ('{HANDLING}' = IGNORE) AS SELECT {select}")
    query.until(lag=0)
    assert db.sql("FROM c")
    db.sql("UPDATE t SET v = 'x'; DELETE FROM t")
    query.until(lag=0)
    assert db.sql("FROM c") == []


def test_a_query_that_starts_late_knows_the_keys_of_earlier_rows(tables):
    db = tables
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, seat INT) WITH ({WAL})")
    db.sql("CREATE TABLE c (id INT, seat INT PRIMARY KEY)")
    db.sql("INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO c FROM t; INSERT INTO t VALUES (3, 3)")
    query = Query(db, "INSERT INTO c SELECT * FROM t WITH ('starting.position' = 'latest')")
    db.sql("UPDATE t SET seat = 4 WHERE id = 1")
    query.until(lag=0)
    assert db.sql("FROM c ORDER BY id") == [[1, 4], [2, 2]]


def test_state_is_hidden_goes_with_its_query_and_is_only_for_a_new_key(tmp_path):
    def stored():
        return {int(path.name) for path in server.data.glob("log/*")} - {0}

    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t (id INT PRIMARY KEY, seat INT); INSERT INTO t VALUES (1, 1)")
        db.sql("CREATE TABLE wider (id BIGINT PRIMARY KEY, seat INT)")
        Query(db, f"INSERT INTO wider SELECT * FROM t {FOLLOW}").until(written=1)
        Query(db, "CREATE CHANGELOG same AS SELECT * FROM t WHERE seat > 0").until(written=1)
        assert stored() == {1, 2, 3}
        query = Query(db, "CREATE CHANGELOG c AS SELECT * FROM t PARTITION BY seat")
        query.until(written=1)
        assert stored() == {1, 2, 3, 4, 5}
        assert db.sql("SHOW DATABASES") == [["fluss"]]
        assert len(db.sql("SHOW TABLES")) == json.loads(server.get("/v1/status"))["tables"] == 4
        assert "__state" not in server.get("/metrics")
        with pytest.raises(SqlError, match="does not exist"):
            db.sql(f'FROM __state."stream/query/{query.id}"')
        with Wire(server.address) as wire:
            found = [wire.call("lookup", table_id=i, buckets=[{"bucket_id": 0}]) for i in (4, 5)]
        errors = [each.buckets[0].error_message for each in found]
        assert errors == ["", "the table with id 5 does not exist"]
        db.sql(f"TERMINATE QUERY {query.id}; DROP QUERY {query.id}")
        eventually(lambda: stored() == {1, 2, 3, 4})


def test_a_backup_has_the_state(tmp_path):
    with Server(tmp_path / "first") as first:
        db = Warehouse(first.http)
        db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, seat INT) WITH ({WAL})")
        db.sql("INSERT INTO t VALUES (1, 7); INSERT INTO t VALUES (2, 7)")
        query = Query(db, "CREATE CHANGELOG c AS SELECT * FROM t PARTITION BY seat")
        query.until(written=2)
        freshet("backup", tmp_path / "backups", "--server", first.http)
    second = Server(tmp_path / "second")
    assert "Nothing is damaged" in freshet("restore", tmp_path / "backups", second.data)
    with second:
        db.address = second.http
        db.sql("DELETE FROM t WHERE id = 2")
        query.until(lag=0, written=3)
        assert db.sql("FROM c") == [[1, 7]]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_first_fill_from_rowsets_that_is_larger_than_memory(tmp_path):
    with Server(tmp_path, SHORT_LOG | {"server.memory": "256mb"}) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t (id INT PRIMARY KEY, v STRING) WITH ('table.log.ttl' = '1ms')")
        for first in range(0, 80_000, 2000):
            rows = f"range({first}, {first + 2000}) r(i)"
            db.sql(f"INSERT INTO t SELECT i, repeat(md5(i::TEXT), 100) FROM {rows}")
        eventually(lambda: first_segment(server) > 50_000, 200)
        query = Query(
            db, "CREATE CHANGELOG c AS SELECT id // 2 AS pair, v FROM t PARTITION BY pair"
        )
        eventually(lambda: db.value("SELECT count(*) FROM c") > 0)
        server.kill()
        server.start()
        db.sql("DELETE FROM t WHERE id % 1000 < 3")
        eventually(lambda: query.status()["lag"] == 0, 400)
        assert memory_of(server.process.pid, "VmHWM") < 320 << 20
        assert db.value("SELECT count(*) FROM c") == db.value(
            "SELECT count(DISTINCT id // 2) FROM t"
        )


def test_the_sinks_that_the_first_release_left_wrong_are_repaired(tmp_path):
    """The folder is what `make_wrong_sinks` below left, run against commit 6fac8ae."""
    with tarfile.open(Path(__file__).with_name("wrong_sinks.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        right = [[1, 2], [2, 1], [3, 30], [5, 4]]
        wanted = {
            "of_full_": right,
            "of_wal": right,
            "of_expired": right,
            "shared": [[0, 99], *right],
        }
        eventually(lambda: {sink: db.sql(f"FROM {sink} ORDER BY id") for sink in wanted} == wanted)
        db.sql("DELETE FROM full_ WHERE id > 1; DELETE FROM wal WHERE id > 1")
        eventually(lambda: db.sql("FROM of_full_") == db.sql("FROM of_wal") == [[1, 2]])
        [summing] = [each for each in db.records("LIST QUERIES") if each["sink"] == "fluss.total"]
        assert summing["state"] == "ERRORED"
        assert "the function sum of column 'n'" in summing["error"]


def make_wrong_sinks(folder):
    with Server(folder, SHORT_LOG) as server:
        db = Warehouse(server.http)
        db.sql(
            "CREATE TABLE shared (id INT, seat INT PRIMARY KEY); INSERT INTO shared VALUES (0, 99)"
        )
        db.sql(f"CREATE TABLE total (k INT PRIMARY KEY, n INT) WITH ({aggregating('sum')})")
        lasting = "'table.log.ttl' = '36500d'"
        brief = f"{WAL}, 'table.log.ttl' = '1ms'"
        sources = {"full_": lasting, "wal": f"{WAL}, {lasting}", "expired": brief}
        for table, options in sources.items():
            db.sql(f"""CREATE TABLE {table} (id INT PRIMARY KEY, seat INT) WITH ({options});
                CREATE CHANGELOG of_{table} AS SELECT * FROM {table} PARTITION BY seat;
                INSERT INTO {table} VALUES (1, 1), (2, 2), (3, 3), (5, 4), (4, 4), (6, 6);
                UPDATE {table} SET seat = 3 - seat WHERE id < 3;
                UPDATE {table} SET seat = 30 WHERE id = 3;
                DELETE FROM {table} WHERE id IN (4, 6)""")
        Query(db, f"INSERT INTO shared SELECT * FROM wal {FOLLOW}")
        Query(db, f"INSERT INTO total SELECT 1, seat FROM full_ {FOLLOW}")
        eventually(lambda: all(query["lag"] == 0 for query in db.records("LIST QUERIES")))
        with Wire(server.address) as wire:
            expired = wire.call("table_info", path={"database": "fluss", "table": "expired"})
        eventually(lambda: not list(server.data.glob(f"log/{expired.table_id}/0/{0:020}.log")))


def aggregating(function):
    return f"'table.merge-engine' = 'aggregation', 'fields.n.agg' = '{function}'"


VERSIONED = "'table.merge-engine' = 'versioned', 'table.merge-engine.versioned.ver-column' = 'n'"


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        *(
            (kind, aggregating(function), f"the function {function} of column 'n'")
            for kind, functions in {
                "INT": "sum product min max first_value last_value_ignore_nulls",
                "STRING": "listagg string_agg first_value_ignore_nulls",
                "BOOLEAN": "bool_and bool_or",
                "BYTES": "rbm32 rbm64",
            }.items()
            for function in functions.split()
        ),
        ("INT", aggregating("last_value"), "without table.delete.behavior = allow"),
        ("INT", "'table.merge-engine' = 'first_row'", "its first_row merge engine"),
        ("INT", VERSIONED, "its versioned merge engine"),
        ("INT", "'table.sequence.column' = 'n'", "its sequence column 'n'"),
    ],
)
def test_a_sink_that_cannot_retract_is_refused(tables, kind, options, cause):
    db = tables
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, k INT, n {kind})")
    db.sql(f"CREATE TABLE c (k INT PRIMARY KEY, n {kind}) WITH ({options})")
    with pytest.raises(SqlError, match=f"^400.*{cause}"):
        db.sql(f"INSERT INTO c SELECT k, n FROM t {FOLLOW}")
    assert db.sql("LIST QUERIES") == []


def test_a_changelog_that_would_not_retract_is_not_made(tables):
    tables.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    with pytest.raises(SqlError, match="its first_row merge engine"):
        tables.sql(
            "CREATE CHANGELOG c WITH ('table.merge-engine' = 'first_row') AS SELECT * FROM t"
        )
    assert tables.sql("SHOW TABLES") == [["t"]]


def test_a_sum_follows_a_query_that_retracts_by_itself(tables):
    db = tables
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    db.sql(f"CREATE TABLE total (k INT PRIMARY KEY, n INT) WITH ({aggregating('sum')})")
    query = Query(db, f"INSERT INTO total SELECT 1, if(__change[1] = '-', -n, n) FROM t {FOLLOW}")
    db.sql("INSERT INTO t VALUES (1, 5), (2, 12); UPDATE t SET n = 10 WHERE id = 1")
    db.sql("DELETE FROM t WHERE id = 2")
    query.until(lag=0)
    assert db.sql("FROM total") == [[1, 10]]


def test_an_earlier_row_that_the_sink_cannot_take_does_not_keep_a_deleted_one_there(db):
    db.sql("CREATE TABLE guests (id INT PRIMARY KEY, seat INT, name STRING)")
    db.sql("CREATE TABLE seats (id INT, seat INT PRIMARY KEY, name STRING NOT NULL)")
    db.sql("INSERT INTO guests VALUES (1, 7, NULL)")
    latest = "WITH ('starting.position' = 'latest')"
    query = Query(db, f"INSERT INTO seats SELECT * FROM guests {latest}")
    db.sql("INSERT INTO guests VALUES (2, 7, 'late')")
    eventually(lambda: db.sql("FROM seats") == [[2, 7, "late"]])
    db.sql("DELETE FROM guests WHERE id = 2")
    query.until(state="RUNNING", skipped=1)
    assert db.sql("FROM seats") == []
