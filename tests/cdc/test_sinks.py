"""Partitioning strategies with each sink, and the records that Kafka gets."""

import json
import re
import subprocess

import pytest

from tests.agents import QUICK_START
from tests.cdc.test_commands import read_until
from tests.stream.topics import Topics
from tools import debezium, kafka
from tools.databases import numbers
from tools.server import ROOT

STRATEGIES = ["SINK_DEFINED", "PRIMARY_KEY", "TABLE_ID", "ROUND_ROBIN", "COLUMNS"]
ROWS = 600


@pytest.fixture
def topics(broker):
    return Topics(broker.address)


def kafka_sink(topics, **more):
    return {"type": "kafka", "properties.bootstrap.servers": topics.address, **more}


def choose(strategy, spelling="partitioning__strategy"):
    columns = {"partitioning__columns": "g"} if strategy == "COLUMNS" else {}
    return {spelling: strategy, "parallelism": 4, **columns}


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("sink", ["fluss", "kafka", "values"])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.slow_after_first
def test_a_strategy_spreads_the_changes_and_keeps_its_order(pg, request, strategy, sink, batch):
    """The table t has no key and k has one. Each row's n is greater than any before."""
    tables = {"t": ""} if strategy == "ROUND_ROBIN" else {"t": "", "k": "PRIMARY KEY"}
    options = {"type": sink}
    if sink == "kafka":
        options = kafka_sink(topics := request.getfixturevalue("topics"))
    elif sink == "fluss":
        options["bucket.num"] = f"{pg.name}.t:4;{pg.name}.k:4"
    for table, key in tables.items():
        pg.sql(f"CREATE TABLE {table} (id INT {key}, g INT, n INT)")

    def fill():
        for table in tables:
            pg.sql(f"INSERT INTO {table} SELECT n, n % 12, n FROM {numbers(pg.database, 1, ROWS)}")
        if "k" in tables and not batch:
            pg.sql(*(f"UPDATE k SET g = (g + 1) % 12, n = n + {ROWS}" for _ in range(2)))

    expected = {"t": ROWS, "k": ROWS if batch else 3 * ROWS}
    if batch:
        fill()
        output = pg.run_batch(sink=options, **choose(strategy, "sink__partitioning__strategy"))
    else:
        with pg.launch("run", pg.write(sink=options, **choose(strategy))) as run:
            read_until(run.stderr, "STREAMING")
            fill()
            lines = sum(expected[table] + 1 for table in tables) if sink == "values" else 0
            output = "".join(run.stdout.readline() for _ in range(lines))
            pg.wait(lambda: all(sum(pg.spread(table)) == expected[table] for table in tables))
            run.terminate()

    for table in tables:
        spread = pg.spread(table)
        assert sum(spread) == expected[table]
        whole = strategy == "TABLE_ID" or (table == "t" and strategy in STRATEGIES[:2])
        if whole:
            assert max(spread) == expected[table]
        elif strategy == "ROUND_ROBIN":
            assert spread == [ROWS // 4] * 4
        elif strategy == "COLUMNS":
            assert max(spread) < expected[table]
            assert all(count % (ROWS // 12) == 0 for count in spread)
        else:
            assert min(spread) > expected[table] / 8

        if sink == "fluss":
            rows = [row for row in pg.changelog(table) if row.get("__change") != "-U"]
            pg.expect_same(f"SELECT * FROM {table}")
        elif sink == "kafka":
            rows = [
                value["after"] for value in topics.values(f"{pg.name}.{table}", expected[table])
            ]
        else:
            pattern = (
                rf"(\d)> DataChangeEvent{{tableId={pg.name}.{table}, .*after=\[(\d+), (\d+), (\d+)"
            )
            fields = ("writer", "id", "g", "n")
            rows = [
                dict(zip(fields, map(int, found), strict=True))
                for found in re.findall(pattern, output)
            ]
            assert spread == [sum(row["writer"] == i + 1 for row in rows) for i in range(4)]
            if strategy == "COLUMNS":
                assert len({(row["g"], row["writer"]) for row in rows}) == 12
        assert len(rows) == expected[table]
        # In a table, only a bucket has an order.
        ordered = whole and (sink != "fluss" or table == "t")
        last = {}
        for row in rows:
            group = 0 if ordered and (batch or table == "t") else row["id"]
            assert row["n"] > last.get(group, 0)
            last[group] = row["n"]


def test_table_id_keeps_the_order_of_changed_keys_whatever_the_operation(m, topics):
    m.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    m.submit(sink=kafka_sink(topics), **choose("table_id"))
    m.sql("INSERT INTO t VALUES (0)", *["UPDATE t SET id = id + 1"] * 50, "DELETE FROM t")
    values = topics.values(f"{m.name}.t", 102)
    events = [(value["op"], (value["after"] or value["before"])["id"]) for value in values]
    assert events == [(op, key) for key in range(51) for op in "cd"]
    m.wait(lambda: max(m.spread()) == 102)


def test_a_strategy_that_cannot_work_is_refused(pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    assert "ROUND_ROBIN would break the order" in pg.refusal(**choose("ROUND_ROBIN"))
    assert 'has no column "g"' in pg.refusal(**choose("COLUMNS"))
    assert "partitioning.columns" in pg.refusal(partitioning__strategy="COLUMNS")
    assert "says otherwise" in pg.refusal(
        **choose("TABLE_ID"), sink__partitioning__strategy="PRIMARY_KEY"
    )


def changes_of_an_item(m, sink):
    m.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(4, 2), d DATE)",
        "INSERT INTO t VALUES (7, 1.5, '2024-02-29')",
    )
    m.full_rows("t")
    m.submit(sink=sink)
    m.sql("UPDATE t SET n = 2", "DELETE FROM t")
    return {"id": 7, "n": 1.5, "d": "2024-02-29"}, {"id": 7, "n": 2, "d": "2024-02-29"}


def test_debezium_json(m, topics):
    old, new = changes_of_an_item(m, kafka_sink(topics))
    source = {"source": {"db": m.name, "table": "t"}}
    records = topics.expect(f"{m.name}.t", 3)
    assert [json.loads(record.value()) for record in records] == [
        {"before": None, "after": old, "op": "c"} | source,
        {"before": old, "after": new, "op": "u"} | source,
        {"before": new, "after": None, "op": "d"} | source,
    ]
    assert {record.key() for record in records} == {b'{"TableId":"%s.t","id":7}' % m.name.encode()}


def test_canal_json_with_a_csv_key_headers_and_a_mapped_topic(my, topics):
    sink = {
        "value.format": "canal-json",
        "key.format": "csv",
        "sink.tableId-to-topic.mapping": rf"other.\.*:no;{my.name}.\.*:of_{my.name}",
        "sink.add-tableId-to-header-enabled": True,
        "sink.custom-header": "a:1,b:2",
    }
    old, new = changes_of_an_item(my, kafka_sink(topics, **sink))
    rest = {"database": my.name, "table": "t", "pkNames": ["id"]}
    records = topics.expect(f"of_{my.name}", 3)
    assert [json.loads(record.value()) for record in records] == [
        {"old": None, "data": [old], "type": "INSERT"} | rest,
        {"old": [old], "data": [new], "type": "UPDATE"} | rest,
        {"old": None, "data": [new], "type": "DELETE"} | rest,
    ]
    assert records[0].key() == f"{my.name}.t,7".encode()
    headers = {"a": "1", "b": "2", "namespace": "", "schemaName": my.name, "tableName": "t"}
    assert {name: value.decode() for name, value in records[0].headers()} == headers


def test_kafka_connect_reads_records_with_their_schema(pg, topics):
    changes_of_an_item(pg, kafka_sink(topics, **{"debezium-json.include-schema.enabled": True}))
    values = b"\n".join(record.value() for record in topics.expect(f"{pg.name}.t", 3))
    command = kafka.program(
        ROOT / "tests" / "java" / "ConnectCheck.java", QUICK_START, debezium.jars()
    )
    lines = subprocess.check_output(command, input=values).decode().splitlines()
    old, new = (f"Struct{{id=7,n={n},d=2024-02-29}}" for n in ("1.50", "2.00"))
    assert lines == [
        f"Struct{{{each}}}"
        for each in (f"after={old}", f"before={old},after={new}", f"before={new}")
    ]


@pytest.mark.parametrize("strategy", ["all-to-zero", "hash-by-key"])
def test_records_go_to_partition_zero_or_where_java_sends_their_key(pg, topics, strategy):
    topics.create(pg.name, 3)
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t SELECT generate_series(1, 60)")
    options = {"partition.strategy": strategy, "sink.delivery-guarantee": "at-least-once"}
    pg.run_batch(sink=kafka_sink(topics, topic=pg.name, **options))
    if strategy == "all-to-zero":
        assert {record.partition() for record in topics.expect(pg.name, 60)} == {0}
    else:
        records = topics.read_by_java(pg.name, topics.create(f"twin_{pg.name}", 3))
        assert len(records) == 60
        assert all(ours == theirs for ours, _, _, theirs in records)


def test_kafka_with_a_login_and_tls(pg, topics, broker, certificate):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    sink = {
        "type": "kafka",
        "properties.bootstrap.servers": broker.addresses["SECURE"],
        "properties.security.protocol": "SASL_SSL",
        "properties.sasl.mechanism": "PLAIN",
        "properties.sasl.jaas.config": f'{module} required username="ingest" '
        'password = "not-to-be-shown";',
        "properties.ssl.truststore.type": "PEM",
        "properties.ssl.truststore.location": str(certificate),
    }
    assert "not-to-be-shown" not in pg.run_batch(sink=sink)
    topics.expect(f"{pg.name}.t", 1)


def test_kafka_gets_each_change_at_least_once_across_a_crash(new_mirror, postgres, topics):
    pg = new_mirror(postgres, {})
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY, body TEXT)")
    pg.submit(sink=kafka_sink(topics))
    for start in range(0, 3000, 1000):
        pg.sql(*(f"INSERT INTO t VALUES ({i})" for i in range(start, start + 1000)))
        pg.server.kill()
        pg.server.start()
    pg.sql("TRUNCATE t")
    pg.wait(lambda: "TRUNCATE" in pg.notices())

    def keys():
        return [json.loads(record.key())["id"] for record in topics.read(f"{pg.name}.t")]

    pg.wait(lambda: list(dict.fromkeys(keys())) == list(range(3000)))
