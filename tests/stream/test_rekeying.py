"""From topic to topic."""

import json
import struct
from collections import defaultdict

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from tests.stream.topics import Query
from tests.waiting import eventually
from tools.warehouse import SqlError

VIEWS = "ts BIGINT, uid VARCHAR, pid VARCHAR"


def views(count, first=0):
    return [{"ts": i, "uid": f"ü{i % 17}", "pid": f"p{i % 3}"} for i in range(first, first + count)]


def test_records_go_where_the_java_producer_sends_their_keys(db, topics, declare, n):
    declare(VIEWS, partitions=5)
    headers = [("trace", b"a"), ("none", None), ("trace", b"")]
    rows = views(300)
    extras = [{"partition": i % 5, "timestamp": 1000 + i, "headers": headers} for i in range(300)]
    topics.write(n, *zip(rows, extras, strict=True))
    query = Query(db, f"CREATE STREAM {n}_keyed AS SELECT * FROM s PARTITION BY uid")
    records = topics.expect(f"{n}_keyed", 300)
    assert topics.partitions(f"{n}_keyed") == 5
    order = defaultdict(list)
    for record in records:
        row = json.loads(record.value())
        assert row == rows[row["ts"]]
        assert record.key().decode() == f'{{"uid":"{row["uid"]}"}}'
        assert (record.timestamp()[1], record.headers()) == (1000 + row["ts"], headers)
        order[row["ts"] % 5, record.partition()].append(row["ts"])
    assert all(times == sorted(times) for times in order.values())
    seen = topics.read_by_java(f"{n}_keyed", topics.create(f"{n}_twin", 5))
    assert seen == [(r.partition(), r.key(), r.value(), r.partition()) for r in records]
    assert query.until(lag=0, read=300)["written"] == 300


@pytest.mark.parametrize(
    ("options", "key", "expected"),
    [
        ("", "uid, pid", b'{"uid":"U","pid":"p"}'),
        ("", "lower(uid)", b'{"key_0":"u"}'),
        ("", "ts % 4 AS shard, s.pid", b'{"shard":3,"pid":"p"}'),
        ("", "NULL", None),
        (", 'key.format' = 'primitive'", "uid", b"U"),
        (", 'key.format' = 'PRIMITIVE'", "ts", struct.pack(">q", 7)),
        (", 'key.format' = 'primitive'", "ts::INT", struct.pack(">i", 7)),
        (", 'key.type' = 'DOUBLE'", "ts", struct.pack(">d", 7)),
    ],
)
def test_keys(db, topics, declare, n, options, key, expected):
    declare(VIEWS)
    topics.write(n, ({"ts": 7, "uid": "U", "pid": "p"}, {"key": "old"}))
    into = f"WITH ('topic' = '{n}.out', 'topic.partitions' = 2{options})"
    Query(db, f"CREATE STREAM out {into} AS SELECT * FROM s PARTITION BY {key}")
    assert topics.pairs(f"{n}.out", 1) == [(expected, b'{"ts":7,"uid":"U","pid":"p"}')]
    assert topics.partitions(f"{n}.out") == 2


def test_projections_and_conditions_keep_the_key_and_tombstones(db, topics, declare, n):
    declare("id INT, who STRUCT<name VARCHAR, age INT>", "'key.type' = 'VARCHAR'")
    topics.write(
        n,
        ({"id": 1, "who": {"name": "ash", "age": 30}}, {"key": "k1", "timestamp": 5}),
        ({"id": 2, "who": {"name": "elm", "age": 3}}, {"key": "k2"}),
        (None, {"key": "k1"}),
        ({"id": 3, "who": {"name": "oak", "age": 40}}, {"key": "", "timestamp": 6}),
    )
    Query(
        db,
        f"""CREATE STREAM {n}_out AS SELECT * EXCLUDE (who), upper(who->name) AS Loud, len(loud),
                rowkey() AS k, rowtime AS t, rowmeta()->"offset" AS at
            FROM s AS x WHERE x.who.age > 18 AND id IS DISTINCT FROM 9""",
    )
    assert topics.pairs(f"{n}_out", 3) == [
        (b"k1", b'{"id":1,"loud":"ASH","column_2":3,"k":"k1","t":5,"at":0}'),
        (b"k1", None),
        (b"", b'{"id":3,"loud":"OAK","column_2":3,"k":"","t":6,"at":3}'),
    ]


def test_null_keys_and_tombstones_stop_nothing(db, topics, declare, n):
    declare(VIEWS)
    topics.write(n, {"ts": 1}, (None, {"key": "gone"}), None, {"ts": 2, "uid": "u"})
    query = Query(db, f"CREATE STREAM {n}_out AS SELECT * FROM s PARTITION BY uid")
    keys = [key for key, _ in topics.pairs(f"{n}_out", 2)]
    assert keys == [None, b'{"uid":"u"}']
    assert query.until(read=4)["skipped"] == 2


def test_a_null_key_is_a_bad_record_for_a_compacted_topic(db, topics, declare, n):
    declare(VIEWS)
    topics.write(n, {"ts": 1, "uid": "u"}, {"ts": 2})
    into = "WITH ('kafka.topic.cleanup.policy' = 'compact')"
    query = Query(db, f"CREATE STREAM {n}_out {into} AS SELECT * FROM s PARTITION BY uid")
    assert "offset 1: it has no key, which a compacted topic needs" in query.error()
    topics.expect(f"{n}_out", 1)


def test_a_query_follows_new_records_and_new_partitions(db, topics, declare, n):
    declare(VIEWS)
    topics.write(n, *views(3))
    db.sql(f"CREATE STREAM {n}_late ({VIEWS}) WITH ('store' = 'events', 'value.format' = 'json')")
    Query(db, f"INSERT INTO {n}_late SELECT * FROM s WITH ('starting.position' = 'latest')")
    topics.write(n, *views(2, first=3))
    topics.expect(f"{n}_late", 2)
    topics.admin.create_partitions([NewPartitions(n, 2)])[n].result()
    eventually(lambda: len(topics.producer.list_topics(n).topics[n].partitions) == 2)
    topics.write(n, (views(1, first=5)[0], {"partition": 1}))
    assert topics.values(f"{n}_late", 3) == views(3, first=3)


def test_only_committed_records_are_read(db, topics, declare, n):
    declare(VIEWS)
    producer = Producer(topics.settings | {"transactional.id": n})
    producer.init_transactions()
    for ts, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(n, json.dumps({"ts": ts}))
        producer.flush()
        end()
    query = Query(db, f"CREATE STREAM {n}_out AS SELECT ts FROM s")
    assert topics.values(f"{n}_out", 2) == [{"ts": 0}, {"ts": 2}]
    query.until(lag=0)
    assert db.sql("SELECT ts FROM s") == [[0], [2]]


def test_a_column_can_give_the_time_and_now_moves_on(db, topics, declare, n):
    declare(VIEWS, "'timestamp' = 'TS'")
    Query(db, f"CREATE STREAM {n}_out AS SELECT epoch_ms(now()) AS at FROM s")
    for count in (1, 2):
        topics.write(n, {"ts": 1234 * count})
        records = topics.expect(f"{n}_out", count)
    assert [record.timestamp()[1] for record in records] == [1234, 2468]
    first, second = (json.loads(record.value())["at"] for record in records)
    assert first < second


def test_a_changelog_keeps_deletes_and_leaves_a_filter_as_one(db, topics, declare, n):
    declare("id INT, v INT, PRIMARY KEY (id)", kind="CHANGELOG")
    changes = [(1, 1), (2, 2), (3, 3), (1, 50), (2, None)]
    topics.write(n, *((v and {"id": i, "v": v}, {"key": f'{{"id": {i}}}'}) for i, v in changes))
    topics.write(n, (None, {"key": "3"}), ({"v": 4}, {"key": "4"}))
    assert db.sql("SELECT * FROM s ORDER BY id") == [[1, 50], [4, 4]]
    Query(db, f"CREATE CHANGELOG {n}_out AS SELECT * FROM s WHERE v < 10")
    assert topics.pairs(f"{n}_out", 7)[2:5] == [
        (b'{"id": 3}', b'{"id":3,"v":3}'),
        (b'{"id": 1}', None),
        (b'{"id": 2}', None),
    ]
    assert db.sql(f"FROM {n}_out") == [[4, 4]]
    query = Query(db, "CREATE CHANGELOG t WITH ('store' = 'freshet') AS SELECT * FROM s")
    # A delete that cannot be read would leave its row behind, unless its key's bytes are passed on.
    topics.write(n, (None, {"key": "no number"}))
    assert topics.pairs(f"{n}_out", 8)[-1] == (b"no number", None)
    assert "offset 7: cannot read its key" in query.error()
    with pytest.raises(SqlError, match="offset 7: cannot read its key"):
        db.sql("FROM s")
    db.sql(f"RESTART QUERY {query.id} WITH ('source.deserialization.error.handling' = IGNORE)")
    query.until(read=8, skipped=1)
    assert db.sql("SELECT * FROM t ORDER BY id") == [[1, 50], [4, 4]]


def test_a_keyed_table_feeds_topics(db, topics, n):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, v STRING); INSERT INTO t VALUES (1, 'a')")
    db.sql("UPDATE t SET v = 'b'; DELETE FROM t")
    there = "WITH ('store' = 'events') AS SELECT"
    Query(db, f"CREATE CHANGELOG {n}_rows {there} * FROM t")
    Query(db, f"CREATE CHANGELOG {n}_by_v {there} * FROM t PARTITION BY v")
    Query(db, f"CREATE STREAM {n}_changes {there} __change AS op, v FROM t")
    a, b = b'{"id":1,"v":"a"}', b'{"id":1,"v":"b"}'
    assert topics.pairs(f"{n}_rows", 3) == [(b'{"id":1}', value) for value in (a, b, None)]
    by_v = [(b'{"v":"a"}', a), (b'{"v":"a"}', None), (b'{"v":"b"}', b), (b'{"v":"b"}', None)]
    assert topics.pairs(f"{n}_by_v", 4) == by_v
    changes = [row["op"] + row["v"] for row in topics.values(f"{n}_changes", 4)]
    assert changes == ["+Ia", "-Ua", "+Ub", "-Db"]
