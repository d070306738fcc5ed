"""JSON, primitive and Avro, against Confluent's serializers, and what becomes of bad records."""

import datetime as dt
import json
import struct
import time
from decimal import Decimal

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.stream.registry import LOGIN
from tests.stream.topics import Query
from tests.waiting import eventually
from tools.warehouse import SqlError

HANDLING = "source.deserialization.error.handling"
SET = AlterConfigOpType.SET
ALL_TYPES = """b BOOLEAN, t TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, s VARCHAR, y BYTES,
    m DECIMAL(30, 4), day DATE, at TIME(3), ts TIMESTAMP(6), tz TIMESTAMP_LTZ(3),
    a ARRAY<INT>, p MAP<VARCHAR, DOUBLE>, r STRUCT<x VARCHAR, z ARRAY<STRUCT<w BYTES>>>"""
AS_JSON = (
    '{"b":true,"t":-128,"i":7,"l":-9223372036854775808,"f":0.5,"d":1e+300,"s":"é\\"\\n😀",'
    '"y":"AP8=","m":-12345678901234567890123456.7891,"day":"1969-12-31","at":"23:59:59.5",'
    '"ts":"1969-12-31 23:59:59.000001","tz":"2024-01-31 10:00:00Z","a":[1,null],"p":{"k":2.0},'
    '"r":{"x":null,"z":[{"w":""}]}}'
).encode()
AS_PYTHON = json.loads(AS_JSON) | {
    "y": b"\0\xff",
    "m": Decimal("-12345678901234567890123456.7891"),
    "day": dt.date(1969, 12, 31),
    "at": dt.time(23, 59, 59, 500_000),
    "ts": dt.datetime(1969, 12, 31, 23, 59, 59, 1),
    "tz": dt.datetime(2024, 1, 31, 10, tzinfo=dt.UTC),
    "r": {"x": None, "z": [{"w": b""}]},
}


@pytest.fixture
def avro(registry):
    client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": LOGIN})
    # The stand-in knows subjects by their topics' names alone.
    naming = {"subject.name.strategy.type": "TOPIC"}

    class Avro:
        def write(self, topic, schema, value, side="value"):
            serializer = AvroSerializer(client, json.dumps(schema), conf=naming)
            return serializer(value, SerializationContext(topic, side))

        def read(self, topic, data, side="value", reader=None):
            deserializer = AvroDeserializer(client, reader and json.dumps(reader), conf=naming)
            return deserializer(data, SerializationContext(topic, side))

    return Avro()


def record(name, **fields):
    """Each field is a type, or a pair of a type and other attributes."""
    pairs = {
        field: kind if isinstance(kind, tuple) else (kind, {}) for field, kind in fields.items()
    }
    members = [{"name": field, "type": kind} | more for field, (kind, more) in pairs.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": members}


def test_every_type_goes_through_json_avro_and_a_table(db, topics, declare, avro, n):
    declare(ALL_TYPES)
    nulls = dict.fromkeys(AS_PYTHON)
    topics.write(n, AS_JSON, b"{}")
    Query(db, f"CREATE STREAM {n}_avro WITH ('value.format' = 'avro') AS SELECT * FROM s")
    Query(db, f"CREATE STREAM t WITH ('store' = 'freshet') AS SELECT * FROM {n}_avro")
    Query(db, f"CREATE STREAM {n}_back WITH ('store' = 'events') AS SELECT * FROM t")
    values = [value for _, value in topics.pairs(f"{n}_avro", 2)]
    assert [avro.read(f"{n}_avro", value) for value in values] == [AS_PYTHON, nulls]
    [(_, full), (_, empty)] = topics.pairs(f"{n}_back", 2)
    assert (full, json.loads(empty)) == (AS_JSON, nulls)
    assert db.sql(f"FROM {n}_avro") == db.sql("FROM t") == db.sql("FROM s")


@pytest.mark.parametrize(
    "spelling",
    [
        b' {\n "AT" : "2024-01-31T11:00:00+01:00", "UserId" : "7", "more" : [{"a": 1}] }\r\n',
        b'{"userid": 7.0, "at": 1706695200000}',
        b'{"userid": 7, "USERID": 8, "\\u0061t": "2024-01-31 10:00:00"}',
        b'{"USERID": "no number", "userid": 7, "At": [1], "at": "2024-01-31 10:00:00"}',
        b'\0\0\0\0\x01{"userid": 7, "at": "31 Jan 2024 10:00"}',
    ],
)
def test_json_as_producers_spell_it(db, topics, declare, n, spelling):
    declare("userId INT, at TIMESTAMP")
    topics.write(n, spelling)
    assert db.records("FROM s") == [{"userid": 7, "at": "2024-01-31 10:00:00"}]


def test_primitive_values(db, topics, declare, n):
    declare("v BIGINT", value_format="primitive")
    topics.write(n, struct.pack(">q", -5), b"123")
    query = Query(db, f"CREATE STREAM {n}_out AS SELECT v / 2 AS half FROM s PARTITION BY v::TEXT")
    assert topics.pairs(f"{n}_out", 1) == [(b"-5", struct.pack(">d", -2.5))]
    assert "offset 1: cannot read its value: it has 3 bytes" in query.error()
    assert db.sql(f"PRINT {n}_out FROM BEGINNING LIMIT 1") == [["-5", "-2.5"]]


def test_avro_of_other_producers_and_of_several_versions(db, topics, avro, n):
    colour = {"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}
    price = {"type": "fixed", "name": "P", "size": 9, "logicalType": "decimal", "precision": 9}
    at = {"type": "long", "logicalType": "timestamp-millis"}
    chain = record("Link", next=["null", "Link"], tags={"type": "map", "values": "shop.Colour"})
    old = record("Order", id="int", colour=colour, chain=chain, price=price | {"scale": 2})
    new = record("Order", colour="string", id="long", at=at, any=["null", "int", "string"])
    link = {"next": {"next": None, "tags": {"a": "RED"}}, "tags": {}}
    topics.write(
        topics.create(n, 1),
        avro.write(n, old, {"id": 1, "colour": "BLUE", "chain": link, "price": Decimal("-1.50")}),
        avro.write(n, new, {"id": 2, "colour": "teal", "at": 1500, "any": 4}),
    )
    there = f"WITH ('store' = 'events', 'topic' = '{n}', 'value.format' = 'AVRO')"
    db.sql(f"CREATE STREAM s (id SMALLINT, colour VARCHAR, price DOUBLE, at BIGINT) {there}")
    assert db.sql("FROM s") == [[1, "BLUE", -1.5, None], [2, "teal", None, 1500]]
    db.sql(f"CREATE STREAM derived {there}")
    latest = {"colour": "teal", "id": 2, "at": "1970-01-01 00:00:01.5+00", "any": "4"}
    assert db.records("FROM derived WHERE id = 2") == [latest]


def test_avro_defaults_and_aliases_give_what_confluents_reader_gives(db, topics, avro, n):
    def default(kind, value):
        return kind, {"default": value}

    old = record("Order", id="int", cost="long", to=record("Place", town="string"))
    size = record("Size", w=default("int", 2), h="int")
    new = record(
        "Order",
        id="int",
        price=("long", {"aliases": ["cost"]}),
        to=record("Place", city=("string", {"aliases": ["town"]}), land=default("string", "DE")),
        currency=default(["string", "null"], "€"),
        note=default(["null", "string"], None),
        rate=default("double", 1),
        paid=default("boolean", True),
        state=default({"type": "enum", "name": "State", "symbols": ["OLD", "NEW"]}, "NEW"),
        tags=default({"type": "array", "items": "long"}, [1, -2]),
        size=default(size, {"w": 2, "h": 3}),
    )
    first = avro.write(n, old, {"id": 1, "cost": 5, "to": {"town": "Ulm"}})
    topics.write(topics.create(n, 1), first)
    there = f"WITH ('store' = 'events', 'topic' = '{n}', 'value.format' = 'avro')"
    db.sql(f"CREATE STREAM before {there}")
    expected = avro.read(n, first, reader=new)
    second = expected | {"id": 2, "price": 7, "currency": None, "to": {"city": "Pau", "land": "FR"}}
    topics.write(n, avro.write(n, new, second))
    db.sql(f"CREATE STREAM after {there}")
    assert db.arrow("FROM after").to_pylist() == [expected, second]
    assert expected["price"] == 5
    # A stream from before the renames goes on with its own names.
    assert db.sql('SELECT cost, "to".town FROM before') == [[5, "Ulm"], [7, "Pau"]]


def test_a_field_that_the_latest_avro_schema_dropped_keeps_its_default(
    db, topics, declare, avro, n
):
    declare("id INT, y BYTES, m DECIMAL(4, 2)", value_format="avro")
    cents = {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}
    old = record("R", id="int", y=("bytes", {"default": "\0ÿ"}), m=(cents, {"default": "\0ÿ"}))
    avro.write(n, old, {"id": 1, "y": b"", "m": Decimal(0)})
    topics.write(n, avro.write(n, record("R", id="int"), {"id": 2}))
    assert db.arrow("FROM s").to_pylist() == [{"id": 2, "y": b"\0\xff", "m": Decimal("2.55")}]


def test_avro_is_written_with_defaults_aliases_and_exact_names(db, topics, declare, avro, n):
    declare("e VARCHAR, cost INT", value_format="avro")
    schema = record(
        "Trade",
        E=("long", {"default": 9}),
        e="string",
        price=("int", {"aliases": ["cost"]}),
        unit=(["string", "null"], {"default": "kg"}),
    )
    theirs = avro.write(n, schema, {"e": "trade", "price": 3})
    db.sql("INSERT INTO s VALUES ('trade', 3)")
    assert topics.pairs(n, 1) == [(None, theirs)]
    assert db.sql("FROM s") == [["trade", 3]]


def test_a_schema_that_the_registry_lacked_is_asked_for_again(
    db, topics, declare, avro, registry, n
):
    declare("id INT", f"'{HANDLING}' = IGNORE", value_format="avro")
    query = Query(db, "CREATE STREAM t WITH ('store' = 'freshet') AS SELECT * FROM s")
    first, second = (avro.write(n, record("Late", id="int"), {"id": i}) for i in (1, 2))
    registry.unknown.add(int.from_bytes(first[1:5]))
    topics.write(n, first)
    assert "has no schema" in query.until(skipped=1)["error"]
    registry.unknown.clear()
    topics.write(n, second)
    query.until(read=2)
    assert db.sql("FROM t") == [[2]]


def test_an_avro_key_has_the_bytes_that_its_subjects_schema_gives(db, topics, declare, avro, n):
    declare("id INT, uid VARCHAR")
    theirs = avro.write(f"{n}_out", record("Key", uid="string"), {"uid": "u"}, "key")
    topics.write(n, {"id": 1, "uid": "u"})
    into = "WITH ('value.format' = 'avro')"
    Query(db, f"CREATE STREAM {n}_out {into} AS SELECT * FROM s PARTITION BY uid")
    [(key, _)] = topics.pairs(f"{n}_out", 1)
    assert key == theirs
    printed = db.sql(f"PRINT ENTITY {n}_out WITH ('from_beginning') LIMIT 1")
    assert printed == [['{"uid":"u"}', '{"id":1,"uid":"u"}']]


def test_a_registry_that_is_down_skips_nothing(db, topics, declare, avro, registry, n):
    declare("id INT", f"'{HANDLING}' = IGNORE", value_format="avro")
    query = Query(db, "CREATE STREAM t WITH ('store' = 'freshet') AS SELECT * FROM s")
    good = avro.write(n, record("R", id="int"), {"id": 1})
    registry.down = True
    try:
        topics.write(n, good, b"\0\0\1\0\0", good[:-1], good + b"\0", b"{}")
        assert "schema registry schemas answered 503" in query.until(state="RETRYING")["error"]
    finally:
        registry.down = False
    query.until(state="RUNNING", read=5, skipped=4)
    assert db.sql("FROM t") == [[1]]


BAD = {
    b'{"id": 1': "not valid JSON",
    b"": "not valid JSON",
    b"[1]": "not a JSON object",
    b'{"id": 1} x': "not valid JSON",
    b'{"id": "\xff"}': "not valid JSON",
    b'{"id": 3000000000}': "column 'id': \"3000000000\" does not fit INT",
    b'{"id": 1.5}': "column 'id'",
    b'{"ID": 1, "Id": 2}': "none is exact",
    b'{"id": null}': "column 'id'",
    b'{"id": 1, "y": "a b"}': "not base64",
    b'{"id": 1, "at": 1706695200}': "no likely count of milliseconds",
    b'{"id": 1, "at": "01/02/2024"}': "day or the month first",
    b'{"id": 0}': "column 'q'",
}


@pytest.mark.parametrize("store", ["events", "freshet"])
def test_bad_records_stop_a_query_or_go_to_the_error_topic(db, topics, declare, n, store):
    declare("id INT NOT NULL, y BYTES, at TIMESTAMP")
    topics.write(n, {"id": 1}, *((bad, {"key": "k"}) for bad in BAD), {"id": 2})
    select = "SELECT id, CAST(CASE id WHEN 0 THEN 'zero' ELSE '1' END AS INT) AS q FROM s"
    query = Query(db, f"CREATE STREAM {n}_out WITH ('store' = '{store}') AS {select}")
    place = f"topic {n}, partition 0, offset 1: cannot read its value: it is not valid JSON"
    assert place in query.error()
    assert db.sql(f"SELECT id FROM {n}_out") == [[1]]
    with pytest.raises(SqlError, match=place):
        db.sql("FROM s")

    log = f"'{HANDLING}' = 'IGNORE_AND_LOG', 'source.deserialization.error.log.topic' = '{n}_bad'"
    db.sql(f"RESTART QUERY {query.id} WITH ({log})")
    query.until(state="RUNNING", written=2, skipped=len(BAD))
    assert db.sql(f"SELECT id FROM {n}_out") == [[1], [2]]
    logged = topics.expect(f"{n}_bad", len(BAD))
    for offset, (entry, (bad, cause)) in enumerate(zip(logged, BAD.items(), strict=True), 1):
        headers = {name: value.decode() for name, value in entry.headers()}
        assert (entry.key(), entry.value()) == (b"k", bad)
        assert cause in headers.pop("freshet.error.cause")
        assert list(headers.values()) == [str(offset), "0", n]


def test_a_record_that_grows_too_large_is_named(db, topics, declare, n):
    declare("size INT")
    topics.write(n, {"size": 900_000}, {"size": 1_100_000})
    query = Query(db, f"CREATE STREAM {n}_out AS SELECT repeat('x', size) AS x FROM s")
    assert f"offset 1: it would have 1100105 bytes, but topic {n}_out takes" in query.error()
    topics.expect(f"{n}_out", 1)


def test_a_record_whose_time_the_topic_refuses_is_a_bad_record(db, topics, declare, n):
    declare("id INT, at BIGINT", "'timestamp' = 'at'")
    now, day = int(time.time() * 1000), 86_400_000
    times = [now, now + day, now - 2 * day, now - day // 2]
    topics.write(n, *({"id": i, "at": at} for i, at in enumerate(times)))
    # By default the broker refuses what is more than an hour ahead.
    into = f"WITH ('kafka.topic.message.timestamp.before.max.ms' = {day})"
    query = Query(db, f"CREATE STREAM {n}_out {into} AS SELECT id FROM s")
    assert "offset 1: its time is" in query.error()
    assert "message.timestamp.after.max.ms of 3600000" in query.error()
    assert topics.values(f"{n}_out", 1) == [{"id": 0}]
    log = f"'{HANDLING}' = 'IGNORE_AND_LOG', 'source.deserialization.error.log.topic' = '{n}_bad'"
    db.sql(f"RESTART QUERY {query.id} WITH ({log})")
    query.until(state="RUNNING", read=4, skipped=2)
    assert topics.values(f"{n}_out", 2) == [{"id": 0}, {"id": 3}]
    assert [each["id"] for each in topics.values(f"{n}_bad", 2)] == [1, 2]

    # The broker is the first to know of a limit that changes under a query.
    tighter = ConfigEntry("message.timestamp.before.max.ms", "3600000", incremental_operation=SET)
    resource = ConfigResource("topic", f"{n}_out", incremental_configs=[tighter])
    topics.admin.incremental_alter_configs([resource])[resource].result()
    described = topics.admin.describe_configs
    eventually(
        lambda: described([resource])[resource].result()[tighter.name].value == tighter.value
    )
    topics.write(n, *[{"id": 4, "at": now - day // 2}] * 2, {"id": 5, "at": now})
    status = query.until(state="RUNNING", read=7, skipped=4)
    assert "message.timestamp.before.max.ms of 3600000" in status["error"]
    assert topics.values(f"{n}_out", 3) == [{"id": 0}, {"id": 3}, {"id": 5}]


def test_records_that_expire_unread_stop_a_query(db, topics, declare, n):
    declare("id INT")
    topics.write(n, {"id": 0})
    query = Query(db, "CREATE STREAM t WITH ('store' = 'freshet') AS SELECT * FROM s")
    query.until(read=1)
    db.sql(f"TERMINATE QUERY {query.id}")
    topics.write(n, {"id": 1}, {"id": 2})
    [deleted] = topics.admin.delete_records([TopicPartition(n, 0, 2)]).values()
    deleted.result()
    db.sql(f"RESTART QUERY {query.id}")
    assert "no longer has offset 1" in query.error()
    db.sql(f"RESTART QUERY {query.id} WITH ('source.data.loss.handling' = 'IGNORE')")
    query.until(read=2)
    assert db.sql("FROM t") == [[0], [2]]
