"""Streams that are tables, with no Kafka at all."""

import math
import random

import pytest

from tests.lake.conftest import local_lakes
from tests.stream.topics import Query
from tests.waiting import eventually
from tools.server import Server, memory_of
from tools.warehouse import SqlError, Warehouse

FOLLOW = "WITH ('starting.position' = 'earliest')"


def same(db, first, second):
    return sorted(db.sql(first), key=str) == sorted(db.sql(second), key=str)


def test_partition_by_gives_the_buckets_that_the_java_client_would(tables, java1):
    db = tables
    db.sql("CREATE STREAM s (ts BIGINT, uid VARCHAR) WITH ('value.format' = 'json')")
    db.sql("INSERT INTO s SELECT i, nullif('ü' || i % 20, 'ü0') FROM range(200) r(i)")
    query = Query(
        db, "CREATE STREAM k WITH ('topic.partitions' = 4) AS SELECT * FROM s PARTITION BY uid"
    )
    query.until(written=200, lag=0)
    assert same(db, "FROM k", "FROM s")
    assert ["uid", "STRING", "YES", "BUCKET", ""] in db.sql("DESCRIBE k")
    db.sql(
        """CREATE TABLE twin (ts BIGINT, uid STRING)
           WITH ('bucket.num' = '4', 'bucket.key' = 'uid')"""
    )
    java1.write(f"{db.database}.twin", db.sql("FROM s WHERE uid IS NOT NULL"))
    ours, theirs = (
        [
            (bucket, row)
            for _, bucket, _, _, row in java1.scan(f"{db.database}.{t}", count)
            if row[1]
        ]
        for t, count in [("k", 200), ("twin", 190)]
    )
    assert ours == theirs


def test_an_expression_becomes_a_column_and_a_key_is_inherited(tables):
    db = tables
    db.sql("CREATE STREAM s (uid VARCHAR) WITH ('topic' = 'raw', 'topic.partitions' = 3)")
    db.sql("INSERT INTO s VALUES ('A')")
    Query(db, "CREATE STREAM k AS SELECT * FROM s PARTITION BY lower(uid)")
    Query(db, "CREATE STREAM copy AS SELECT key_0 AS k FROM k").until(written=1)
    assert db.sql("SELECT s.uid FROM s") == db.sql("FROM raw") == [["A"]]
    assert db.sql("PRINT ENTITY copy WITH ('from_beginning') LIMIT 1") == [['{"k":"a"}'] * 2]
    assert db.sql("LIST ENTITIES") == [["copy", 3, 1], ["k", 3, 1], ["raw", 3, 1]]


def test_an_insert_between_plain_tables_is_continuous_only_if_asked(tables):
    db = tables
    db.sql("CREATE TABLE a (id INT); CREATE TABLE b (note STRING, id BIGINT)")
    db.sql("INSERT INTO a VALUES (1)")
    assert db.sql("INSERT INTO b (id) SELECT id FROM a") == [[1]]
    query = Query(db, "INSERT INTO b (id) SELECT id FROM a WITH ('starting.position' = 'latest')")
    db.sql("ALTER TABLE a ADD COLUMN x INT; ALTER TABLE b ADD COLUMN y INT")
    db.sql("INSERT INTO a VALUES (2, 5)")
    query.until(read=1)
    assert db.sql("FROM b ORDER BY id") == [[None, 1, None], [None, 2, None]]
    db.sql("DROP TABLE b")
    assert f"the table of {db.database}.b has been dropped" in query.error()


def test_a_large_batch_with_text_that_an_indexed_row_would_cut_is_refused(tables):
    db = tables
    columns = "id INT NOT NULL, r ROW<code CHAR(3)>"
    db.sql(f"CREATE TABLE a ({columns}) WITH ('bucket.num' = '1')")
    db.sql(f"CREATE TABLE b ({columns}, PRIMARY KEY (id)) WITH ('table.kv.format' = 'indexed')")
    db.sql("INSERT INTO a SELECT i, {code: if(i < 900, 'aaa', 'éaa')} FROM range(1000) r(i)")
    query = Query(db, f"INSERT INTO b SELECT * FROM a {FOLLOW}")
    assert "n bytes for a CHAR(n)" in query.error()
    assert db.sql("SELECT count(*), max(r.code) FROM b") == [[900, "aaa"]]


@pytest.mark.parametrize(
    "options", ["", "'table.changelog.image' = 'wal'", "'table.kv.format' = 'indexed'"]
)
def test_a_changelog_keeps_a_filtered_copy_current(tables, options):
    db = tables
    columns = "id INT, v INT, side STRING, r ROW<a INT>, PRIMARY KEY (id, side)"
    db.sql(f"CREATE TABLE t ({columns}) PARTITIONED BY (side) WITH ({options})")
    queries = [Query(db, "CREATE CHANGELOG c AS SELECT * FROM t WHERE v % 3 > 0")]
    rekeyed = "SELECT id || side || v AS k, r FROM t"
    queries.append(Query(db, f"CREATE CHANGELOG d AS {rekeyed} PARTITION BY k"))
    generator = random.Random(7)
    for _ in range(12):
        seed, size = generator.randrange(1000), generator.choice([1, 50, 5000])
        db.sql(
            f"""INSERT INTO t SELECT i % 3000, hash(i, {seed}) % 7, 's' || i % 2, {{a: i}}
                FROM range({size}) r(i); DELETE FROM t WHERE hash(id, {seed}) % 5 = 0"""
        )
    for query in queries:
        query.until(lag=0)
    assert same(db, "FROM c", "FROM t WHERE v % 3 > 0")
    assert same(db, "FROM d", rekeyed)


def test_a_stream_upserts_into_a_keyed_table_and_stops_at_a_bad_row(tables, shared):
    db = tables
    db.sql("CREATE STREAM s (id INT, v STRING); CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.sql("INSERT INTO s VALUES (1, '1'), (1, '2'), (1, '3'), (2, 'x'), (NULL, '4'), (3, '5')")
    for statement, error in {
        "INSERT INTO t (v) SELECT v FROM s": "'id' is in the key",
        "INSERT INTO t SELECT id FROM s": "2 columns .* but the query has 1",
        "INSERT INTO t SELECT * FROM s PARTITION BY v": "cannot change the key",
    }.items():
        with pytest.raises(SqlError, match=error):
            db.sql(statement)
    query = Query(db, "INSERT INTO t SELECT * FROM s")
    assert f"table {db.database}.s, bucket 0, offset 3: column 'v'" in query.error()
    assert db.sql("FROM t") == [[1, 3]]
    db.sql(f"RESTART QUERY {query.id} WITH ('source.deserialization.error.handling' = IGNORE)")
    assert "column 'id' is null" in query.until(read=6, written=4, skipped=2)["error"]
    assert db.sql("FROM t ORDER BY id") == [[1, 3], [3, 5]]
    labels = f'query="{query.id}",sink="{db.database}.t"'
    assert shared.metric(f'freshet_stream_records_total{{{labels},what="skipped"}}') == 2
    assert shared.metric(f"freshet_stream_lag_records{{{labels}}}") == 0


def test_the_last_error_outlives_a_restart_of_the_server_but_not_of_the_query(tmp_path):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql("CREATE STREAM s (v STRING); CREATE TABLE t (v INT); INSERT INTO s VALUES ('x')")
        skipping = "WITH ('source.deserialization.error.handling' = IGNORE)"
        query = Query(db, f"INSERT INTO t SELECT * FROM s {skipping}")
        query.until(skipped=1)
        eventually(lambda: query.status()["error"])
        before = query.status()
        server.stop()
        server.start()
        query.until(state="RUNNING", error=before["error"], failed=before["failed"])
        db.sql(f"RESTART QUERY {query.id}")
        server.stop()
        server.start()
        assert query.status()["error"] is None


SHORT_LOG = {
    "log.retention.check-interval": "100ms",
    "log.segment.file-size": "1mb",
    "rowset.interval": "100ms",
    "kv.snapshot.interval": "100ms",
    "kv.snapshot.num-retained": 1,
}
FILL = "INSERT INTO t SELECT i % 30000, md5(i::TEXT) FROM range({}, {}) r(i)"


def first_segment(server):
    starts = [int(path.stem) for path in server.data.glob("log/1/0/*.log")]
    return min(starts, default=math.inf)


@pytest.mark.parametrize(
    ("kind", "key", "options"),
    [
        ("STREAM", "", ""),
        ("CHANGELOG", "PRIMARY KEY", ""),
        ("STREAM", "", ", 'table.datalake.format' = 'iceberg', 'table.datalake.enabled' = 'true'"),
    ],
)
def test_the_earliest_rows_are_found_after_the_log_has_expired(tmp_path, kind, key, options):
    with Server(tmp_path, SHORT_LOG | local_lakes(tmp_path)) as server:
        db = Warehouse(server.http)
        db.sql(f"CREATE TABLE t (id INT {key}, v STRING) WITH ('table.log.ttl' = '1ms'{options})")
        for first in range(0, 200_000, 20_000):
            db.sql(FILL.format(first, first + 20_000))
        db.sql("ALTER TABLE t TIER NOW" if options else "SELECT 1")
        eventually(lambda: first_segment(server) > 100_000)
        db.sql(FILL.format(0, 10))
        Query(db, f"CREATE {kind} c AS SELECT * FROM t").until(lag=0)
        summary = "SELECT count(*), sum(hash(id, v))::TEXT FROM"
        assert db.sql(f"{summary} c") == db.sql(f"{summary} t")


def test_changes_follow_from_the_rows_that_stand_for_an_expired_changelog(tmp_path):
    with Server(tmp_path, SHORT_LOG) as server:
        db = Warehouse(server.http)
        db.sql(
            """CREATE TABLE t (id INT PRIMARY KEY, v STRING) WITH ('table.log.ttl' = '1ms');
               CREATE TABLE counts (k INT PRIMARY KEY, n BIGINT)
               WITH ('table.merge-engine' = 'aggregation', 'fields.n.agg' = 'sum')"""
        )
        for first in range(0, 200_000, 20_000):
            db.sql(FILL.format(first, first + 20_000))
        eventually(lambda: first_segment(server) > 100_000)
        db.sql("DELETE FROM t WHERE id < 10")
        signs = "SELECT 1, if(__change IN ('-U', '-D'), -1, 1) FROM t"
        Query(db, f"INSERT INTO counts {signs} {FOLLOW}").until(lag=0)
        assert db.sql("SELECT n FROM counts") == [[29_990]]


def test_large_batches_are_copied_by_columns_unless_one_has_a_bad_row(tables):
    db = tables
    db.sql(
        """CREATE TABLE a (id INT, r ROW<x INT, y ARRAY<STRING>>, v STRING);
           CREATE TABLE b (v STRING NOT NULL, r ROW<x INT, y ARRAY<STRING>>, id INT)"""
    )
    rows = "SELECT i, {x: i, y: [i::TEXT, NULL]}, nullif(i, 1500)::TEXT FROM range"
    for bounds in ("0, 3", "3, 1000", "1000, 2000", "2000, 3000"):
        db.sql(f"INSERT INTO a {rows}({bounds}) r(i)")
    query = Query(db, f"INSERT INTO b SELECT v, r, id FROM a {FOLLOW}")
    assert "offset 1500: column 'v'" in query.error()
    assert db.sql("SELECT id FROM b") == [[i] for i in range(1500)]
    db.sql(f"RESTART QUERY {query.id} WITH ('source.deserialization.error.handling' = IGNORE)")
    query.until(read=3000, written=2999, skipped=1)
    assert same(db, "FROM b", "SELECT v, r, id FROM a WHERE id <> 1500")


@pytest.mark.slow
@pytest.mark.release_only
def test_as_many_queries_as_may_run_take_turns_to_catch_up(tmp_path):
    rows = 200_000
    with Server(tmp_path, {"server.memory": "256mb", "rowset.enabled": "false"}) as server:
        db = Warehouse(server.http)
        db.sql(f"CREATE TABLE t AS SELECT i, repeat(md5(i::TEXT), 8) AS v FROM range({rows}) r(i)")
        # The peak is then that of the queries alone.
        server.stop()
        server.start()
        copy = "CREATE STREAM c{} AS SELECT * FROM t PARTITION BY i"
        queries = [Query(db, copy.format(number)) for number in range(32)]
        for query in queries:
            query.until(written=rows)
        assert memory_of(server.process.pid, "VmHWM") < 300 << 20


def test_a_log_waits_for_a_query_unless_it_is_terminated(tmp_path):
    with Server(tmp_path, SHORT_LOG) as server:
        db = Warehouse(server.http)
        brief = "WITH ('table.log.ttl' = '1ms', 'table.rows.keep' = 'false')"
        db.sql(f"CREATE TABLE t (id INT, v STRING) {brief}; CREATE TABLE c (v INT)")
        query = Query(db, f"INSERT INTO c SELECT v FROM t {FOLLOW}")
        db.sql("INSERT INTO t VALUES (0, '1'), (0, 'x')")
        query.error()
        for first in range(0, 100_000, 20_000):
            db.sql(FILL.format(first, first + 20_000))
        server.stop()
        server.start()
        checkpoints = server.metric("freshet_checkpoints_total")
        db.sql(FILL.format(0, 1))
        eventually(lambda: server.metric("freshet_checkpoints_total") > checkpoints)
        assert first_segment(server) == 0
        db.sql(f"TERMINATE QUERY {query.id}")
        eventually(lambda: first_segment(server) > 0)
        db.sql(f"RESTART QUERY {query.id}")
        assert "offsets 1 to" in query.error()


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("SELECT count(*) FROM s", "an aggregate.*rollup.*Flink"),
        ("SELECT id FROM s GROUP BY id", "GROUP BY.*rollup"),
        ("SELECT * FROM s JOIN s b USING (id)", "a join.*Flink"),
        ("SELECT * FROM s a, s b", "a join"),
        ("SELECT DISTINCT id FROM s", "DISTINCT"),
        ("SELECT id, lag(id) OVER () FROM s", "window function"),
        ("SELECT * FROM s WHERE id IN (SELECT 1)", "subquery"),
        ("SELECT * FROM TUMBLE(s, SIZE 1 SECOND)", "a window"),
        ("SELECT * FROM s LIMIT 1", "LIMIT"),
        ("SELECT idd FROM s", "idd"),
        ("SELECT id, id FROM s", "two columns named 'id'"),
        ("SELECT * FROM s PARTITION BY nothing", "nothing"),
        ("SELECT * FROM s WHERE id", "true or false"),
        ("SELECT rowkey() FROM s", "key.type"),
        ("SELECT * FROM missing", "does not exist"),
        ("SELECT * FROM s WITH ('starting.postion' = 'x')", "nearest is 'starting.position'"),
        ("SELECT * FROM s WITH ('starting.position' = 'x')", "earliest"),
        (
            "SELECT * FROM s WITH ('source.deserialization.error.handling' = IGNORE_AND_LOG)",
            "topic",
        ),
    ],
)
def test_a_query_that_is_refused_leaves_nothing(tables, statement, error):
    tables.sql("CREATE STREAM s (id INT)")
    with pytest.raises(SqlError, match=f"(?s)^40.*{error}"):
        tables.sql(f"CREATE STREAM out AS {statement}")
    assert tables.sql("SHOW TABLES") == [["s"]]
    assert tables.sql("LIST QUERIES") == []
