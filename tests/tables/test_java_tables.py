"""Formats, alterations and partitions, through Fluss's Java client."""

import datetime as dt
import zoneinfo

import pytest

from tests.agents import descriptor, fails
from tests.waiting import eventually
from tools.java import FLUSS_VERSION
from tools.server import Server

COLUMNS = {"id": "INTEGER", "name": "STRING"}
TAGS = {"type": "ARRAY", "element_type": {"type": "STRING"}}
POINT = {"type": "ROW", "fields": [{"name": "x", "field_type": TAGS, "field_id": 0}]}
KEYED_FORMATS = [
    ("compacted", "arrow"),
    ("compacted", "compacted"),
    ("indexed", "arrow"),
    ("indexed", "indexed"),
]


def add_column(name, kind, nullable=True, position="last"):
    kind = ({"type": kind} if isinstance(kind, str) else kind) | {"nullable": nullable}
    return {"addColumn": [name, kind, "added", {position: []}]}


def reads_old_schemas(java, log):
    """The 0.9.1 client fails on a compacted log's other schemas, whichever server it reads."""
    return java.version != FLUSS_VERSION or log != "compacted"


def partition_names(java, table):
    return sorted(
        "$".join(info["partitionSpec"]["partitionValues"])
        for info in java.listPartitionInfos(table)
    )


@pytest.mark.parametrize("log", ["arrow", "indexed", "compacted"])
def test_a_log_takes_old_and_new_rows_after_a_column_is_added(java, native, shared, name, log):
    java.create(name, COLUMNS, properties={"table.log.format": log})
    java.write(name, [[1, "a"]])
    java.call("hold", table=name)
    java.alterTable(name, [add_column("score", "BIGINT")], False)
    java.write(name, [[2, "b", 20]])
    java.write("held", [[3, "c"]])

    expected = [[1, "a", None], [2, "b", 20], [3, "c", None]]
    assert native.connect(shared.address).rows(name, 3) == expected
    if reads_old_schemas(java, log):
        assert java.rows(name, 3) == expected
        assert java.rows("held", 3) == [row[:2] for row in expected]
    assert [java.getTableSchema(name, n)["schema"]["highestFieldId"] for n in (1, 2)] == [1, 2]
    assert java.getTableStats(name) == {"rowCount": 3}


@pytest.mark.parametrize("codec", ["zstd", "lz4_frame", "none"])
def test_a_projection_gives_nulls_for_columns_newer_than_a_batch(java, native, shared, name, codec):
    java.create(name, COLUMNS, properties={"table.log.arrow.compression.type": codec})
    java.write(name, [[n, "old"] for n in range(100)])
    java.alterTable(name, [add_column("point", POINT), add_column("score", "BIGINT")], False)
    java.write(name, [[100, "new", [["t"]], 7]])
    for client in (java, native.connect(shared.address)):
        rows = client.rows(name, 101, columns=["name", "point", "score"])
        assert rows == [["old", None, None]] * 100 + [["new", [["t"]], 7]]
        assert client.rows(name, 101, columns=["score"]) == [[None]] * 100 + [[7]]


@pytest.mark.parametrize(("kv", "log"), KEYED_FORMATS)
@pytest.mark.slow_after_first
def test_keyed_rows_of_every_schema_outlive_a_crash(any_java, native, tmp_path, kv, log):
    formats = {"table.kv.format": kv, "table.log.format": log}
    with Server(tmp_path) as server:
        java = any_java.connect(server.address)
        table = java.create("fluss.t", COLUMNS, key=["id"], properties=formats)
        java.write(table, [[1, "a"], [2, "b"], [3, "c"]])
        java.alterTable(table, [add_column("score", "BIGINT")], False)
        java.write(table, [[1, None, 10]], columns=["id", "score"])
        java.write(table, [[2]], delete=True)
        server.kill()
        java.connect(server.start().address)
        found = [java.find(table, n) for n in (1, 2, 3)]
        assert found == [[[1, "a", 10]], [], [[3, "c", None]]]
        changes = [("-U", [1, "a", None]), ("+U", [1, "a", 10]), ("-D", [2, "b", None])]
        reader = java if reads_old_schemas(java, log) else native.connect(server.address)
        assert reader.changes(table, 6)[3:] == changes
        assert java.getTableStats(table) == {"rowCount": 2}


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ([add_column("name", "STRING")], "already has"),
        ([add_column("x", "STRING", nullable=False)], "must be nullable"),
        ([add_column("x", "STRING", position="first")], "at the end|ColumnPosition"),
        ([{"dropColumn": ["name"]}], "not dropped"),
        ([{"renameColumn": ["name", "x"]}], "renamed"),
        ([{"set": ["table.log.format", "indexed"]}], "cannot be altered"),
        ([{"set": ["table.log.ttl", "soon"]}], "duration"),
        ([add_column("x", "STRING"), add_column("__offset", "STRING")], "reserved"),
        ([add_column("x", "STRING"), {"set": ["a", "b"]}], "not both"),
    ],
)
def test_a_refused_alteration_changes_nothing(java1, name, changes, why):
    before = java1.getTableInfo(java1.create(name, COLUMNS))
    with fails(why):
        java1.alterTable(name, changes, False)
    assert java1.getTableInfo(name) == before


def test_an_altered_ttl_takes_effect(java1, tmp_path):
    with Server(tmp_path, {"log.retention.check-interval": "100ms"}) as server:
        table = java1.connect(server.address).create("fluss.t", COLUMNS)
        java1.write(table, [[1, "a"]])
        java1.alterTable(table, [{"set": ["table.log.ttl", "1ms"]}, {"set": ["a", "b"]}], False)
        eventually(lambda: java1.getTableStats(table) == {"rowCount": 0})
        assert java1.getTableInfo(table)["customProperties"] == {"a": "b"}
        java1.alterTable(table, [{"reset": ["a"]}], False)
        assert java1.getTableInfo(table)["customProperties"] == {}
        java1.alterTable("fluss.none", [{"reset": ["a"]}], True)


def test_a_database_is_altered(java1):
    java1.createDatabase("altered", {"version": 1, "custom_properties": {"a": "1"}}, False)
    changes = [{"reset": ["a"]}, {"set": ["b", "2"]}, {"updateComment": ["hello"]}]
    java1.alterDatabase("altered", changes, False)
    described = java1.getDatabaseInfo("altered")["databaseDescriptor"]
    assert described == {"comment": "hello", "customProperties": [["b", "2"]]}
    with fails("DatabaseNotExist"):
        java1.alterDatabase("none", changes, False)


def test_a_lookup_inserts_what_is_missing(java, name):
    columns = {"day": "DATE", "word": "STRING", "id": "BIGINT"}
    java.create(
        name, columns, key=["day", "word"], partition_key=["day"], auto_increment_column=["id"]
    )
    java.createPartition(name, [[["day", "1970-01-03"]]], False)
    keys = [[2, "ash"], [2, "birch"], [2, "ash"]]
    expected = [[[2, "ash", 1]], [[2, "birch", 2]], [[2, "ash", 1]]]
    assert java.call("lookup", table=name, rows=keys, insert=True) == expected
    assert java.changes(name, 2) == [("+I", [2, "ash", 1]), ("+I", [2, "birch", 2])]


@pytest.mark.parametrize("lake", ["paimon", "iceberg"])
@pytest.mark.parametrize(("kind", "key"), [("INTEGER", -5), ("STRING", "longer than a slot")])
def test_a_lookup_inserts_a_key_in_a_lakes_format(java1, name, lake, kind, key):
    properties = {"table.datalake.format": lake}
    java1.create(name, {"k": kind, "v": "STRING"}, key=["k"], buckets=3, properties=properties)
    assert java1.find(name, key, insert=True) == [[key, None]]


def test_a_scan_at_the_server_and_a_limit_give_the_live_rows(java1, name):
    java1.create(name, COLUMNS, key=["id"])
    rows = [[n, "x" * 3000] for n in range(3000)]
    java1.write(name, rows)
    java1.write(name, rows[:10], delete=True)
    assert sorted(java1.call("batch", table=name)) == rows[10:]
    assert len(java1.call("batch", table=name, limit=5)) == 5


def test_partitions_are_made_ahead_and_dropped_when_old(java, name):
    zone = "Pacific/Kiritimati"
    java.create(
        name,
        {"year": "STRING"},
        partition_key=["year"],
        properties={
            "table.auto-partition.enabled": "true",
            "table.auto-partition.time-unit": "YEAR",
            "table.auto-partition.time-zone": zone,
        },
    )
    year = dt.datetime.now(zoneinfo.ZoneInfo(zone)).year
    java.write(name, [[str(year - 3)]])
    assert partition_names(java, name) == [str(year - 3), str(year), str(year + 1)]
    for value, why in [(str(year - 8), "expired"), ("soon", "time format")]:
        with fails("InvalidPartition", why):
            java.createPartition(name, [[["year", value]]], False)
    java.alterTable(name, [{"set": ["table.auto-partition.num-retention", "2"]}], False)
    assert partition_names(java, name) == [str(year), str(year + 1)]


def test_automatic_partitions_need_a_time_column(java1, name):
    properties = {"table.auto-partition.enabled": "true"}
    with fails("table.auto-partition.key"):
        described = descriptor(COLUMNS, partition_key=["id", "name"], properties=properties)
        java1.createTable(name, described, False)
