"""Rowsets, their compaction, and reading the past."""

import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from tests.batches import arrow_message, log_batch, seal
from tests.client import Client, append, event, read
from tests.commands import freshet
from tests.refusals import sql_error
from tests.tables.test_snapshots import BRISK
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

EAGER = {"rowset.interval": "20ms"}
KEYED = "CREATE TABLE t (id INT PRIMARY KEY, name STRING, score BIGINT)"


def rowsets(db, state="live"):
    return [row for row in db.records("SHOW ROWSETS FROM t") if row["state"] == state]


def versions(db, state="live"):
    return [(row["start_offset"], row["end_offset"]) for row in rowsets(db, state)]


def files(server):
    return {path.stem: path for path in server.data.glob("rowsets/*/*.parquet")}


def now(db):
    """A time that is after all that has been written, and before all that will be."""
    time.sleep(0.01)
    moment = db.value("SELECT now()::TEXT")
    time.sleep(0.01)
    return moment


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, EAGER) as server:
        yield server


@pytest.fixture
def own(server):
    return Warehouse(server.http)


def test_a_log_becomes_parquet_that_another_reader_opens(server, own):
    own.sql("CREATE TABLE t (id BIGINT, few STRING, many STRING)")
    own.sql("INSERT INTO t SELECT range, 'v' || range % 5, md5(range::TEXT) FROM range(30000)")
    eventually(lambda: versions(own) == [(0, 30000)])

    file = pq.ParquetFile(files(server)[rowsets(own)[0]["rowset"]])
    assert file.read().column("id").to_pylist() == list(range(30000))
    group = file.metadata.row_group(0)
    columns = {group.column(i).path_in_schema: group.column(i) for i in range(group.num_columns)}
    assert (columns["id"].statistics.min, columns["id"].statistics.max) == (0, 29999)
    assert all("RLE_DICTIONARY" in columns[name].encodings for name in ("few", "many"))
    # Five values take three bits each. The rest did not fit their dictionary, and are there whole.
    assert columns["few"].total_uncompressed_size < 30000 // 2
    dictionary = columns["many"].data_page_offset - columns["many"].dictionary_page_offset
    assert dictionary < columns["many"].total_compressed_size / 3
    eventually(lambda: server.metric("freshet_rowset_lag_rows") == 0)


def test_compactions_leave_stale_paths_and_base_drops_deleted_rows(db, shared):
    db.sql(f"{KEYED}; INSERT INTO t SELECT 99 - range, 'private', 0 FROM range(100)")
    for sql in ("SELECT 1", "DELETE FROM t WHERE id = 5", "UPDATE t SET score = 1 WHERE id = 6"):
        db.sql(f"{sql}; ADMIN COMPACT TABLE t WHERE TYPE = due")
    assert versions(db) == [(0, 100), (100, 101), (101, 103)]

    db.sql("ADMIN COMPACT TABLE t WHERE TYPE = cumulative")
    assert versions(db) == [(0, 100), (100, 103)]
    assert versions(db, "stale") == [(100, 101), (101, 103)]
    assert [rowsets(db)[1][count] for count in ("rows", "deletes", "supersedes")] == [2, 1, 2]

    db.sql("ADMIN COMPACT TABLE t")
    [base] = rowsets(db)
    stored = pq.read_table(files(shared)[base["rowset"]])
    assert stored.column("id").to_pylist() == [n for n in range(100) if n != 5]
    assert db.sql("SELECT count(*), sum(score) FROM t") == [[99, 1]]

    stale = {row["rowset"] for row in rowsets(db, "stale")}
    assert len(stale) == 4
    db.sql("ALTER TABLE t SET ('table.history.ttl' = '0s')")
    eventually(lambda: not stale & set(files(shared)))
    db.sql("DROP TABLE t")
    eventually(lambda: base["rowset"] not in files(shared))


def test_tiny_loads_are_never_refused_and_their_rowsets_stay_few(own):
    own.sql("CREATE TABLE t (n INT)")
    for number in range(1200):
        own.load("t", str(number))
        if number % 20 == 0:
            own.sql("ADMIN COMPACT TABLE t WHERE TYPE = due")
    assert len(rowsets(own, "stale")) > 50
    assert len(rowsets(own)) < 20
    assert own.sql("FROM t") == [[n] for n in range(1200)]


def test_queries_succeed_while_compactions_remove_what_they_read(server, own):
    own.sql(f"{KEYED} WITH ('table.history.ttl' = '0s', 'bucket.num' = '2')")
    own.sql("INSERT INTO t SELECT range, repeat('x', 400), 0 FROM range(60000)")
    own.sql("ADMIN COMPACT TABLE t")
    first = set(files(server))

    def churn():
        for step in range(1, 9):
            own.sql(f"UPDATE t SET score = {step} WHERE id < 100; ADMIN COMPACT TABLE t")

    with own.open("POST", "/v1/sql", "FROM t", {"Accept": "text/csv"}) as slow:
        slow.readline()
        with ThreadPoolExecutor() as pool:
            churning = pool.submit(churn)
            while not churning.done():
                sql = "SELECT count(*), count(DISTINCT score) FILTER (id < 100) FROM t"
                assert own.sql(sql) == [[60000, 1]]
            churning.result()
        assert not first & {row["rowset"] for row in own.records("SHOW ROWSETS FROM t")}
        assert first <= set(files(server))
        assert slow.read().count(b",0\n") == 60000
    eventually(lambda: len(files(server)) == 2)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_the_past_is_read_within_the_history_after_a_restart_too(server, own, key):
    before = now(own)
    own.sql(f"CREATE TABLE t (id INT {key}, step INT)")
    states = {now(own): []}
    for step in range(8):
        own.sql(f"INSERT INTO t VALUES ({step % 3}, {step}), ({step + 10}, {step})")
        if key and step == 4:
            own.sql("DELETE FROM t WHERE id >= 10")
        if step % 3 == 2:
            own.sql("ADMIN COMPACT TABLE t")
        states[now(own)] = own.sql("FROM t ORDER BY ALL")
    for _ in range(2):
        for moment, rows in states.items():
            assert own.sql(f"FROM t AT (TIMESTAMP => '{moment}') ORDER BY ALL") == rows
        server.kill()
        server.start()

    with sql_error("400", "the oldest time that can be read is 20"):
        own.sql(f"FROM t AT (TIMESTAMP => '{before}')")
    with sql_error("400", "future"):
        own.sql("FROM t AT (TIMESTAMP => now() + INTERVAL 1 HOUR)")
    own.sql("ALTER TABLE t SET ('table.history.ttl' = '1ms')")
    with sql_error("400", "the oldest time", "table.history.ttl"):
        own.sql(f"FROM t AT (TIMESTAMP => '{max(states)}')")


async def test_rows_outlive_their_log_only_in_tables_that_keep_them(tmp_path):
    with Server(tmp_path, BRISK | EAGER) as server:
        db = Warehouse(server.http)
        brief = {"table.log.ttl": "1s"}
        db.sql(
            "CREATE TABLE kept (id INT, name STRING, score BIGINT) WITH ('table.log.ttl' = '1s')"
        )
        db.sql("CREATE TABLE t (id INT, name STRING, score BIGINT)")
        db.sql(KEYED.replace(" t ", " keyed ") + " WITH ('table.log.ttl' = '1s')")
        rows = [event(n) for n in range(50)]
        async with Client(server.address) as client:
            await append(await client.create("brief", properties=brief), rows)
            await append(await client.table(), rows)
            db.sql("INSERT INTO kept FROM t; INSERT INTO keyed FROM t; ADMIN COMPACT TABLE t")
            eventually(lambda: len(list(server.data.glob("log/[1-9]*/*/*00000.log"))) == 1)
            assert await read(await client.table(), 50) == rows
        for _ in range(2):
            assert db.records("FROM kept") == db.records("FROM keyed ORDER BY id") == rows
            assert db.sql("FROM brief") == []
            server.stop()
            server.start()


def test_without_rowsets_sql_reads_the_log_and_the_key_index(tmp_path):
    with Server(tmp_path, BRISK | {"rowset.enabled": "false"}) as server:
        db = Warehouse(server.http)
        db.sql(f"{KEYED} WITH ('table.log.ttl' = '1s')")
        db.sql("INSERT INTO t SELECT range, 'a', 1 FROM range(50); DELETE FROM t WHERE id < 10")
        assert db.value("SELECT sum(score) FROM t") == 40
        eventually(lambda: not list(server.data.glob("log/[1-9]*/*/*00000.log")))
        db.sql("UPDATE t SET score = 2 WHERE id = 20")
        assert db.value("SELECT sum(score) FROM t") == 41
        assert db.sql("SHOW ROWSETS FROM t") == []

        server.stop()
        server.settings |= EAGER | {"rowset.enabled": "true"}
        server.start()
        eventually(lambda: rowsets(db))
        db.sql("DELETE FROM t WHERE id = 30; ADMIN COMPACT TABLE t")
        assert db.sql("SELECT count(*), sum(score) FROM t") == [[39, 40]]


def test_a_batch_that_cannot_be_decoded_fails_queries_unless_it_is_to_be_skipped(
    shared, wire, name
):
    db = Warehouse(shared.http)
    table = wire.create(name.removeprefix("fluss."))
    broken = arrow_message([event(2)]).replace(b"n2", b"\xff\xff")
    for batch in (log_batch([event(1)]), seal(broken, 1), log_batch([event(3)])):
        wire.produce(table, batch)
    # It is in the log's tail at first, and then within a rowset.
    for _ in range(2):
        with sql_error("500", "offsets 1 to 1", "cannot be decoded", "skip-undecodable"):
            db.sql(f"FROM {name}")
        tail = ("tail", name, "--from-beginning", "--limit", 2, "--server", shared.http)
        assert "cannot be decoded" in freshet(*tail, status=1)
        db.sql(f"ALTER TABLE {name} SET ('table.log.skip-undecodable' = 'true')")
        assert db.records(f"FROM {name}") == [event(1), event(3)]
        db.sql(f"ALTER TABLE {name} RESET ('table.log.skip-undecodable')")
        db.sql(f"ADMIN COMPACT TABLE {name}")
    assert db.records(f"SHOW ROWSETS FROM {name}")[0]["set_aside"] == "1-2"
