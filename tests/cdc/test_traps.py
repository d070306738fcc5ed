"""What goes wrong with other mirrors of these databases."""

import random

import pytest

from tests.background import Background
from tests.waiting import eventually
from tools.databases import numbers
from tools.server import memory_of

CHUNK = "scan.incremental.snapshot.chunk.size"


def large(seed):
    """PostgreSQL can neither compress it nor keep it in its row."""
    return random.Random(seed).randbytes(8000).hex()


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_untouched_toast_value_survives(pg, identity):
    pg.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, body TEXT NOT NULL)",
        f"ALTER TABLE t REPLICA IDENTITY {identity}",
        f"INSERT INTO t VALUES (1, 0, '{large(1)}'), (2, 0, '{large(2)}')",
    )
    pg.submit(parallelism=3, partitioning__strategy="PRIMARY_KEY")
    pg.sql("UPDATE t SET n = 1")
    pg.expect_same()
    # By the time these are read, the source has other values, and then no rows.
    pg.stop()
    pg.sql(
        "UPDATE t SET n = 2",
        "UPDATE t SET id = 10 WHERE id = 1",
        "UPDATE t SET id = 11 WHERE id = 10",
    )
    pg.sql(
        "BEGIN",
        f"INSERT INTO t VALUES (3, 0, '{large(3)}')",
        "UPDATE t SET id = 4 WHERE id = 3",
        "COMMIT",
    )
    pg.sql("UPDATE t SET body = 'small' WHERE id = 2", "DELETE FROM t")
    pg.resume()
    pg.expect("FROM t", [])
    changes = pg.changelog("t")
    bodies = {(row["id"], row["body"]) for row in changes}
    origins = {1: 1, 10: 1, 11: 1, 2: 2, 3: 3, 4: 3}
    assert bodies == {(key, large(seed)) for key, seed in origins.items()} | {(2, "small")}


def test_a_toast_value_that_the_sink_lacks_is_read_from_the_source(pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY, shown BOOL, body TEXT)")
    pg.sql(f"INSERT INTO t VALUES (1, false, '{large(1)}')")
    pg.submit(transform=[{"projection": "id, body, char_length(body) AS size", "filter": "shown"}])
    pg.sql("UPDATE t SET shown = true")
    pg.expect("FROM t", [(1, large(1), 16_000)])


@pytest.mark.parametrize(("kind", "key"), [("BIT(9)", "B'101010101'"), ("INTERVAL", "'1 day'")])
def test_a_toast_value_under_an_odd_key_is_marked_as_unavailable(pg, kind, key):
    pg.sql(f"CREATE TABLE t (id {kind} PRIMARY KEY, shown BOOL, body TEXT)")
    pg.sql(f"INSERT INTO t VALUES ({key}, false, '{large(1)}')")
    pg.submit(transform=[{"filter": "shown"}])
    pg.sql("UPDATE t SET shown = true")
    pg.expect("SELECT body FROM t", [("__debezium_unavailable_value",)])


def test_a_changed_key_leaves_no_old_row(m):
    m.sql("CREATE TABLE t (a INT, b VARCHAR(9), v INT, PRIMARY KEY (b, a))")
    m.sql(f"INSERT INTO t SELECT n, 'x', n FROM {numbers(m.database, 1, 300)}")
    m.submit(sink={"bucket.num": f"{m.name}.t:4"}, parallelism=4)
    m.sql("UPDATE t SET a = a + 1000 WHERE v % 2 = 0", "UPDATE t SET b = 'X' WHERE v % 3 = 0")
    m.sql("DELETE FROM t WHERE v % 5 = 0", "UPDATE t SET v = -v")
    m.expect_same()


@pytest.mark.parametrize("paused", [False, True])
def test_a_changed_partition_column_leaves_no_old_row(m, paused):
    m.sql("CREATE TABLE t (id INT PRIMARY KEY, region VARCHAR(9), v INT)")
    m.sql("INSERT INTO t VALUES (1, 'eu', 0), (2, 'eu', 0), (3, 'us', 0)")
    m.submit(
        transform=[{"partition-keys": "region"}],
        parallelism=3,
        partitioning__strategy="PRIMARY_KEY",
    )
    if paused:
        m.stop()
    for region in ("us", "asia", "eu", "mars"):
        m.sql(f"UPDATE t SET region = '{region}' WHERE id = 1", "UPDATE t SET v = v + 1")
    m.sql("INSERT INTO t VALUES (4, 'moon', 0)", "DELETE FROM t WHERE id IN (2, 4)")
    m.sql("UPDATE t SET id = 5, region = 'eu' WHERE id = 3")
    m.resume()
    m.expect_same()
    assert len(m.db.sql("SHOW PARTITIONS t")) == 5


def test_other_primary_keys_leave_no_old_row(m):
    m.sql("CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9))", "INSERT INTO t VALUES (1, 'a')")
    rule = [{"primary-keys": "mail"}]
    if m.postgres:
        assert f'ALTER TABLE "{m.name}"."t" REPLICA IDENTITY FULL;' in m.refusal(transform=rule)
    m.full_rows("t")
    m.submit(transform=rule)
    m.sql("UPDATE t SET mail = 'b'", "UPDATE t SET id = 2")
    m.expect_same()


def test_a_row_that_stops_matching_a_filter_leaves(m):
    m.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT)",
        "INSERT INTO t VALUES (1, 5), (2, 0), (3, 5), (4, 5)",
    )
    m.submit(transform=[{"filter": "v > 0"}])
    m.expect("SELECT id FROM t", [(1,), (3,), (4,)])
    m.sql(
        "UPDATE t SET v = 5 - v WHERE id < 3",
        "UPDATE t SET v = NULL WHERE id = 3",
        "DELETE FROM t WHERE id = 4",
    )
    m.expect("FROM t", [(2, 5)])


def test_a_table_without_a_key_stays_writable_in_postgres(pg):
    pg.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    pg.submit()
    assert "only its inserts are followed" in pg.notices()
    pg.sql("UPDATE t SET n = 2", "DELETE FROM t", "INSERT INTO t VALUES (3)")
    pg.expect("FROM t", [(1,), (3,)])


def test_a_log_tells_that_it_cannot_delete(m):
    m.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    m.full_rows("t")
    m.submit()
    m.sql("UPDATE t SET n = 2", "DELETE FROM t", "INSERT INTO t VALUES (3)")
    m.expect("FROM t", [(1,), (2,), (3,)])
    assert "a DELETE does nothing" in m.notices()


def test_a_partitioned_table_and_one_with_a_unique_index_as_identity(pg):
    pg.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT) PARTITION BY HASH (id)",
        *(
            f"CREATE TABLE p{i} PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER {i})"
            for i in (0, 1)
        ),
        "CREATE TABLE u (gone INT, v INT, code TEXT NOT NULL UNIQUE)",
        "ALTER TABLE u REPLICA IDENTITY USING INDEX u_code_key, DROP COLUMN gone",
        "INSERT INTO t SELECT n, n FROM generate_series(1, 50) n",
        "INSERT INTO u VALUES (1, 'a'), (2, 'b')",
    )
    pg.submit({CHUNK: 7})
    pg.sql(
        "UPDATE t SET id = id + 100",
        "UPDATE u SET code = 'c' WHERE v = 1",
        "DELETE FROM u WHERE v = 2",
    )
    pg.expect_same("SELECT * FROM t", "SELECT * FROM u")
    assert len(pg.db.sql("SHOW TABLES")) == 2


def test_keys_that_ignore_case_chunk_correctly_across_a_crash(new_mirror, database):
    m = new_mirror(database, {})
    if m.postgres:
        m.sql(
            "CREATE COLLATION loose "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    collation = "loose" if m.postgres else "utf8mb4_0900_ai_ci"
    m.sql(f"CREATE TABLE t (k VARCHAR(40) COLLATE {collation} PRIMARY KEY, n INT, v INT)")
    name = "concat(substring('aBcDéF_Zz', 1 + n % 9, 1), substring('xY', 1 + n % 2, 1), n)"
    m.sql(f"INSERT INTO t SELECT {name}, n, 0 FROM {numbers(database, 1, 6000)}")
    m.command("submit", m.write({CHUNK: 5}, parallelism=3))
    m.wait(lambda: sum(each["rows"] for each in m.status()["snapshot"]) > 1500)
    assert m.status()["state"] == "SNAPSHOT"
    m.server.kill()
    m.sql("UPDATE t SET v = 1 WHERE n % 10 = 0", "UPDATE t SET v = 2 WHERE n % 20 = 0")
    m.sql("DELETE FROM t WHERE n % 10 = 1", "UPDATE t SET k = concat('m', k) WHERE n % 10 = 2")
    m.sql("UPDATE t SET k = upper(k), v = 3 WHERE n % 10 = 3")
    m.server.start()
    m.until("STREAMING")
    m.expect_same()
    # It went on from where it was, and no change came to a row that had it already.
    assert sum(m.spread()) < 6500
    seen = {}
    for row in m.changelog("t"):
        if row["__change"] in ("+I", "+U"):
            assert row["v"] > seen.get(row["k"], -1)
            seen[row["k"]] = row["v"]


def test_a_quiet_table_does_not_pin_wal(pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    pg.submit()
    pg.sql(f"CREATE DATABASE busy_{pg.name}")
    pg.database.sql(f"CREATE TABLE noise_{pg.name} AS SELECT * FROM generate_series(1, 100000)")
    [(now,)] = pg.sql("SELECT pg_current_wal_lsn()")
    passed = (
        f"SELECT restart_lsn >= '{now}' FROM pg_replication_slots WHERE slot_name = '{pg.name}'"
    )
    eventually(lambda: pg.sql("CHECKPOINT", passed) == [(True,)])


def test_an_idle_pipeline_moves_past_binlogs_that_are_then_purged(my):
    my.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    my.submit()
    my.database.sql(f"CREATE DATABASE other_{my.name}", "FLUSH BINARY LOGS")
    [(file, _, _, _, gtids)] = my.sql("SHOW BINARY LOG STATUS")
    my.wait(lambda: my.status()["position"] == gtids)
    my.stop()
    my.sql(f"PURGE BINARY LOGS TO '{file}'", "INSERT INTO t VALUES (1)")
    my.resume()
    my.expect_same()


def test_a_purged_binlog_stops_the_pipeline(my):
    my.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    my.submit()
    my.stop()
    my.sql("INSERT INTO t VALUES (1)", "FLUSH BINARY LOGS")
    [(file, *_)] = my.sql("SHOW BINARY LOG STATUS")
    eventually(lambda: len(my.sql(f"PURGE BINARY LOGS TO '{file}'", "SHOW BINARY LOGS")) == 1)
    my.resume()
    assert "the binlog has been purged" in my.error()


@pytest.mark.parametrize("loss", ["is gone", "made again", "invalidated", "no longer has"])
def test_a_lost_slot_stops_the_pipeline(pg, loss):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    pg.submit()
    pg.stop()
    slot = f"FROM pg_replication_slots WHERE slot_name = '{pg.name}'"
    eventually(lambda: pg.sql(f"SELECT active {slot}") == [(False,)])
    pg.sql("INSERT INTO t VALUES (1)")
    if loss == "invalidated":
        pg.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()")
        churn = ["CREATE TEMP TABLE x ()", "SELECT pg_switch_wal()", "CHECKPOINT"]
        eventually(lambda: pg.sql(*churn, f"SELECT wal_status {slot}") == [("lost",)])
        pg.sql("ALTER SYSTEM RESET max_slot_wal_keep_size", "SELECT pg_reload_conf()")
    elif loss == "no longer has":
        pg.sql(f"DROP PUBLICATION freshet_changes_{pg.name}")
    else:
        pg.sql(f"SELECT pg_drop_replication_slot('{pg.name}')")
    if loss == "made again":
        pg.sql(f"SELECT pg_create_logical_replication_slot('{pg.name}', 'pgoutput')")
    pg.resume()
    assert loss in pg.error()
    assert "drop the pipeline" in pg.error()


@pytest.mark.release_only
@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_transaction_larger_than_memory_passes_whole(new_mirror, database):
    m = new_mirror(database, {"server.memory": "256mb", "rowset.enabled": "false"})
    m.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    m.submit()
    m.sql(
        "INSERT INTO t SELECT n, repeat(lpad(concat(n), 32, 'x'), 30) "
        f"FROM {numbers(database, 1, 400_000)}"
    )
    eventually(lambda: sum(m.spread()) > 0, 300)
    assert m.spread() == [400_000]
    assert memory_of(m.server.process.pid, "VmHWM") < 256 << 20
    m.expect("SELECT count(*), max(length(v)) FROM t", [(400_000, 960)])


@pytest.mark.parametrize("behavior", ["evolve", "try_evolve", "lenient", "ignore", "exception"])
def test_truncate_is_never_ignored_in_silence(m, behavior):
    m.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, region VARCHAR(9))",
        "INSERT INTO t VALUES (1, 'eu'), (2, 'us')",
    )
    m.submit(transform=[{"partition-keys": "region"}], schema__change__behavior=behavior)
    m.stop()
    m.sql("INSERT INTO t VALUES (3, 'new')", "TRUNCATE TABLE t")
    m.sql(
        "BEGIN",
        "INSERT INTO t VALUES (5, 'eu')",
        "TRUNCATE TABLE t",
        "INSERT INTO t VALUES (2, 'us'), (6, 'us')",
        "COMMIT",
    )
    m.resume()
    if behavior == "exception":
        assert "TRUNCATE" in m.error()
    elif "evolve" in behavior:
        m.expect_same()
    else:
        m.expect("SELECT id FROM t", [(1,), (2,), (3,), (5,), (6,)])
        assert f"{m.name}.t has been emptied by TRUNCATE" in m.notices()
        assert "TRUNCATE" in m.command("list")
        assert "TRUNCATE" in m.server.log


def test_compressed_xa_and_cascading_transactions(my):
    my.sql(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        """CREATE TABLE t (id INT PRIMARY KEY, v TEXT, p INT, KEY ((id + 1)),
           FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)""",
        "INSERT INTO parent VALUES (1)",
    )
    my.submit()
    rows = f"SELECT n, repeat('x', 500), nullif(n % 2, 0) FROM {numbers(my.database, 1, 3000)}"
    my.sql("SET binlog_transaction_compression = ON", f"INSERT INTO t {rows}", "DELETE FROM parent")
    my.expect_same()
    for name, key in [("kept", -1), ("lost", -2), ("quick", -3)]:
        end = f"XA COMMIT '{name}' ONE PHASE" if name == "quick" else f"XA PREPARE '{name}'"
        my.sql(f"XA START '{name}'", f"INSERT INTO t (id) VALUES ({key})", f"XA END '{name}'", end)
    my.expect("SELECT id FROM t WHERE id < 0", [(-3,)])
    my.stop()
    my.sql("XA ROLLBACK 'lost'", "XA COMMIT 'kept'")
    my.resume()
    my.expect("SELECT id FROM t WHERE id < 0", [(-1,), (-3,)])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("binlog_row_image = MINIMAL", "only a part of a row"),
        ("binlog_format = STATEMENT", "as a statement"),
    ],
)
def test_a_session_that_logs_less_than_rows_stops_the_pipeline(my, setting, words):
    my.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1)")
    my.submit()
    my.sql(f"SET {setting}", "UPDATE t SET v = 2")
    assert words in my.error()


@pytest.mark.parametrize("metadata", ["MINIMAL", "FULL"])
def test_the_binlogs_row_metadata_does_not_matter(my, metadata):
    my.sql("CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, e ENUM('a', 'b'), s TEXT CHARSET latin1)")
    my.submit()
    my.sql(
        f"SET GLOBAL binlog_row_metadata = '{metadata}'",
        "INSERT INTO t VALUES (4294967295, 'b', 'köln')",
        "SET GLOBAL binlog_row_metadata = DEFAULT",
    )
    my.expect("FROM t", [(4294967295, "b", "köln")])


def test_readers_that_share_a_server_id_lose_nothing(my, new_mirror):
    both = [my, new_mirror(my.database, {})]
    for each in both:
        each.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        each.submit({"server-id": "5555"})
    for each in both:
        each.sql("INSERT INTO t VALUES (1)")
    for each in both:
        each.expect("FROM t", [(1,)])


@pytest.mark.parametrize("keyed", [True, False])
def test_a_snapshot_under_constant_writes_has_no_gap_or_repeat(new_mirror, database, keyed):
    m = new_mirror(database, {})
    m.sql(f"CREATE TABLE t (id INT {'PRIMARY KEY' if keyed else ''}, v INT)")
    m.sql(f"INSERT INTO t SELECT n, 0 FROM {numbers(database, 1, 4)}")
    source = {CHUNK: 50}
    if not m.postgres and keyed:
        # It may not lock anything.
        source["username"] = f"reader_{m.name}"
        m.sql(
            f"CREATE USER reader_{m.name} IDENTIFIED BY ''",
            f"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader_{m.name}",
        )
        source["password"] = ""

    def write(own):
        with m.session() as session:
            for step in range(1, 10**6):
                update = [f"UPDATE t SET v = {step} WHERE id = {own}"] if keyed else []
                session(f"INSERT INTO t VALUES ({step * 10 + own}, 0)", *update)
                if background.stop.is_set():
                    return

    with Background() as background:
        for own in range(1, 5):
            background.start(write, own)
        eventually(lambda: m.sql("SELECT count(*) > 200 FROM t") == [(True,)])
        m.submit(source, parallelism=4)
    m.expect_same()
    last = {}
    for row in m.changelog("t") if keyed else []:
        if row["__change"] != "-U":
            assert row["v"] == last.get(row["id"], row["v"] - 1) + 1
            last[row["id"]] = row["v"]
