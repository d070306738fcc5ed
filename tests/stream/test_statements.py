"""Stores, entities, relations and queries, PRINT and SHOW SKEW."""

import itertools
import json
import shlex
from collections import Counter

import pytest
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.conftest import KAFKA_PASSWORD as PASSWORD
from tests.product.test_docs import blocks, run_script
from tests.stream.topics import Query, create_store
from tests.waiting import eventually
from tools.ports import free_ports
from tools.server import Server
from tools.warehouse import SqlError, Warehouse


def refused(db, statement, error):
    with pytest.raises(SqlError, match=error) as failure:
        db.sql(statement)
    assert PASSWORD not in str(failure.value)


def login(function, password=PASSWORD):
    return f"""'kafka.sasl.hash_function' = {function}, 'kafka.sasl.username' = 'ingest',
               'kafka.sasl.password' = '{password}'"""


def test_logins_and_tls(db, stream_server, broker, topics, certificate, n):
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        info = ScramCredentialInfo(mechanism, 4096)
        change = UserScramCredentialUpsertion("ingest", info, PASSWORD.encode())
        topics.admin.alter_user_scram_credentials([change])["ingest"].result()
    topics.write(topics.create(n, 1), {"id": 1})
    secure, plain, mutual = (
        f"'uris' = '{broker.addresses[name]}'" for name in ("SECURE", "LOGIN", "MUTUAL")
    )
    trust = f"'tls.ca_cert_file' = '{certificate}'"
    key = certificate.with_suffix(".key").read_text()
    own = f"'tls.client.cert_file' = '@{certificate}', 'tls.client.key_file' = '{key}'"
    ways = [
        f"{secure}, {trust}, {login('PLAIN')}",
        f"{secure}, 'tls.ca_cert_file' = '{certificate.read_text()}', {login('SHA512')}",
        f"{plain}, 'tls.disabled' = TRUE, {login('SHA256')}",
        f"{mutual}, {trust}, {own}",
    ]
    for i, options in enumerate(ways):
        db.sql(
            f"""CREATE STORE s{i} WITH ('type' = KAFKA, {options}); USE STORE s{i};
                CREATE STREAM in{i} (id INT) WITH ('topic' = '{n}', 'value.format' = 'json');
                CREATE STREAM {n}_{i} AS SELECT * FROM in{i} PARTITION BY id"""
        )
        assert topics.values(f"{n}_{i}", 1) == [{"id": 1}]
        shown = str(db.sql(f"DESCRIBE STORE s{i}") + db.sql("LIST STORES")) + stream_server.log
        assert PASSWORD not in shown
        assert key.splitlines()[1] not in shown

    for options, error in {
        f"{secure}, {trust}, {login('PLAIN', PASSWORD + 'x')}": "Authentication failed",
        f"{secure}, {login('PLAIN')}": "certificate",
        f"{secure}, 'tls.ca_cert_file' = '/no/such.pem'": "ssl.ca.location",
        f"{plain}, 'kafka.sasl.password' = '{PASSWORD}'": "hash_function",
        f"{plain}, 'plugin.library.paths' = 'x'": "unknown",
        f"{plain}, 'type' = KINESIS": "'type'",
        f"'uris' = 'ingest:{PASSWORD}@127.0.0.1:1'": "no login",
    }.items():
        refused(db, f"CREATE STORE bad WITH ({options})", f"^400.*{error}")
    refused(db, f"UPDATE STORE s0 WITH ({plain})", "give 'kafka.sasl.password' again")
    db.sql("UPDATE STORE s0 WITH ('kafka.sasl.hash_function' = SHA256)")
    assert ["kafka.sasl.hash_function", "SHA256"] in db.sql("DESCRIBE STORE s0")


def test_a_store_or_a_registry_that_does_not_answer_is_not_made(db, registry):
    [port] = free_ports(1)
    with pytest.raises(SqlError, match=r"^400.*Connection refused"):
        create_store(db, f"127.0.0.1:{port}", "nowhere")
    refused(db, f"CREATE SCHEMA_REGISTRY r WITH ('uris' = '{registry.url}')", "answered 401")
    refused(db, "DESCRIBE STORE nowhere", "^404")
    refused(db, "DROP SCHEMA_REGISTRY schemas", "used by store events")
    assert PASSWORD not in str(db.sql("DESCRIBE SCHEMA_REGISTRY schemas"))


def test_entities(db, topics, n):
    name = f"{n}.web-clicks"
    options = "'kafka.partitions' = 4, 'kafka.replicas' = 1, 'kafka.topic.retention.ms' = 99000"
    db.sql(f"CREATE ENTITY {name.upper()} IN STORE events WITH ({options})")
    topics.write(name, (b"\xff\0", {"key": "k"}))
    assert [name, 4, 1] in db.sql("LIST ENTITIES IN STORE events")
    described = db.sql(f'DESCRIBE ENTITY "{name}"', store="events")
    assert described == [[name, "events", 4, 1, 1, "retention.ms=99000"]]
    assert db.sql(f"PRINT TOPIC {name} IN STORE events WITH ('from_beginning')") == [
        ["k", "0xff00"]
    ]
    refused(db, f"CREATE ENTITY {name} IN STORE events", "^409")
    refused(db, 'CREATE ENTITY "a b" IN STORE events', "not a topic's name")
    refused(db, f"CREATE ENTITY {n} IN STORE events WITH ('kafka.replicas' = 3)", "^400.*eplicat")
    db.sql(f"DROP ENTITY {name} IN STORE events; DROP ENTITY IF EXISTS {name} IN STORE events")
    assert name not in topics.admin.list_topics().topics


def test_the_life_of_a_query(db, topics, declare, n):
    declare("id INT")
    statement = f"CREATE STREAM {n}_out AS SELECT * FROM s PARTITION BY id"
    query = Query(db, statement)
    topics.write(n, {"id": 1})
    status = query.until(state="RUNNING", lag=0, written=1)
    assert (status["query"], status["error"]) == (statement, None)
    assert db.sql("LIST STREAMS") == [
        [f"{n}_out", "stream", "events", f"{n}_out", "json", "json", "id"],
        ["s", "stream", "events", n, "json", "json", ""],
    ]
    assert db.sql(f"DESCRIBE {n}_out") == [["id", "INT", "YES", "PARTITION BY", ""]]
    for drop in ("STREAM s", f"RELATION {n}_out", f"ENTITY {n}", f"QUERY {query.id}"):
        refused(db, f"DROP {drop}", "^409.*TERMINATE QUERY")
    refused(db, "DROP STORE events", "used by stream")
    refused(db, "CREATE TABLE s (id INT)", "name of a stream")
    refused(db, statement, "exists already")
    refused(db, "DELETE FROM s", "s")
    refused(db, "INSERT INTO s SELECT * FROM s", "what it reads")

    db.sql(f"TERMINATE QUERY {query.id}")
    assert db.sql("INSERT INTO s VALUES (2)") == [[1]]
    assert query.status()["state"] == "TERMINATED"
    db.sql(f"RESTART QUERY {query.id.upper()}")
    assert topics.values(f"{n}_out", 2) == [{"id": 1}, {"id": 2}]
    db.sql(f"TERMINATE QUERY '{query.id}'; INSERT INTO s VALUES (3)")
    resume = f"QUERY WITH ('resume.from.query.id' = '{query.id}')"
    other = Query(db, f"INSERT INTO {n}_out SELECT -id FROM s PARTITION BY id {resume}")
    assert topics.values(f"{n}_out", 3)[2] == {"id": -3}
    db.sql(f"TERMINATE QUERY {other.id}; DROP STREAM {n}_out; DROP STREAM IF EXISTS {n}_out")
    assert topics.partitions(f"{n}_out") == 1
    refused(db, f"RESTART QUERY {other.id}", "has been dropped")


def test_a_changelog_and_its_store_are_listed_described_and_dropped(db, broker, n):
    create_store(db, broker.address, n)
    there = f"WITH ('store' = '{n}', 'value.format' = 'json')"
    db.sql(f"CREATE CHANGELOG {n} (id INT, PRIMARY KEY (id)) {there}")
    assert [n, "KAFKA", broker.address] in db.sql("LIST STORES")
    assert db.sql("LIST CHANGELOGS") == [[n, "changelog", n, n, "json", "json", "id"]]
    assert db.sql("LIST STREAMS") == []
    assert db.sql(f"DESCRIBE CHANGELOG {n}") == [["id", "INT", "YES", "PRIMARY", ""]]
    db.sql(f"DROP CHANGELOG {n}; DROP STORE {n}")
    assert db.sql("LIST RELATIONS") == []
    refused(db, f"DESCRIBE STORE {n}", "^404")


def test_inserts_between_a_topic_and_a_table_show_their_rate_and_lag(db, topics, declare, n):
    declare("id INT")
    db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    db.sql(f"CREATE STREAM {n}_out (id INT) WITH ('store' = 'events', 'value.format' = 'json')")
    inward = Query(db, "INSERT INTO t SELECT * FROM s")
    outward = Query(db, f"INSERT INTO {n}_out SELECT * FROM t")
    ids = itertools.count()

    def has_a_rate():
        topics.write(n, *({"id": next(ids)} for _ in range(100)))
        return inward.status()["rate"] > 0

    eventually(has_a_rate)
    count = next(ids)
    assert topics.values(f"{n}_out", count) == [{"id": i} for i in range(count)]
    db.sql(f"TERMINATE QUERY {outward.id}; INSERT INTO t VALUES (-1), (-2)")
    assert (outward.status()["lag"], outward.status()["rate"]) == (2, 0)


def test_a_stream_takes_only_its_own_table_with_it(tables):
    db = tables
    db.sql("CREATE TABLE store (id INT); CREATE STREAM store; CREATE STREAM Own (id INT)")
    assert db.sql("DESCRIBE store") == db.sql("DESCRIBE STREAM OWN")
    refused(db, "CREATE CHANGELOG c WITH ('topic' = 'store')", "PRIMARY KEY")
    refused(db, "CREATE STREAM c (x INT) WITH ('topic' = 'store')", "other columns")
    db.sql("DROP STREAM store; DROP STREAM own")
    assert db.sql("SHOW TABLES") == [["store"]]


def test_print_follows_from_the_end(db, topics, declare, n):
    declare("id INT")
    topics.write(n, {"id": 1})
    path = f"/v1/sql?database={db.database}"
    with db.open("POST", path, "PRINT ENTITY s LIMIT 2", {"Accept": "text/csv"}) as reply:
        topics.write(n, (b"new", {"key": "k"}), (None, {"key": "k"}), b"more")
        assert reply.read() == b"key,value\nk,new\nk,\n"


@pytest.mark.parametrize("store", ["events", "freshet"])
def test_skew_is_shown_and_predicted(db, topics, n, store):
    there = f"'store' = '{store}', 'value.format' = 'json', 'topic.partitions' = 4"
    db.sql(f"CREATE STREAM {n} (id INT, uid VARCHAR) WITH ({there})")
    rows = "SELECT i, CASE WHEN i % 2 = 0 THEN 'hot' ELSE 'u' || i % 41 END FROM range(1000) r(i)"
    db.sql(f"INSERT INTO {n} {rows}")
    predicted = db.sql(f"SHOW SKEW FROM {n} PARTITION BY uid")
    assert [row[0] for row in db.sql("LIST STREAMS")] == [n]
    Query(db, f"CREATE STREAM {n}_out AS SELECT * FROM {n} PARTITION BY uid").until(written=1000)
    eventually(lambda: db.sql(f"SHOW SKEW FROM {n}_out") == predicted)
    assert predicted[4][2:] == ['{"uid":"hot"}', 500, "50.0%", "█" * 20]
    assert len(predicted) == 14
    if store == "events":
        counts = Counter(record.partition() for record in topics.read(f"{n}_out"))
        assert {row[1]: row[3] for row in predicted[:4]} == counts
    assert db.sql(f"SHOW SKEW FROM {n}")[4] == ["no key", None, None, 1000, "100.0%", "█" * 40]
    options = "WITH ('sample.records' = 100, 'topic.partitions' = 2)"
    sampled = db.records(f"SHOW SKEW FROM {n} PARTITION BY id {options}")
    assert 950 < sum(row["records"] for row in sampled if row["kind"] == "partition") < 1050


def test_stores_and_streams_need_their_grants(tmp_path, broker, n):
    settings = {
        "authorizer.enabled": "true",
        "super.users": "User:admin",
        "security.protocol.map": "FLUSS:SASL",
        "security.sasl.plain.credentials": "admin:admin-secret,guest:guest-secret",
    }
    with Server(tmp_path, settings) as server:
        admin, guest = (Warehouse(server.http, login=f"{u}:{u}-secret") for u in ("admin", "guest"))
        create_store(admin, broker.address)
        admin.sql(f"CREATE STREAM {n} (id INT) WITH ('store' = events, 'value.format' = json)")
        query = Query(admin, f"CREATE STREAM t WITH ('store' = freshet) AS SELECT * FROM {n}")
        for statement in [
            "CREATE STORE x WITH ('uris' = '127.0.0.1:1')",
            "DESCRIBE STORE events",
            "DROP STORE events",
            "LIST ENTITIES",
            f"PRINT ENTITY {n} IN STORE events",
            f"DROP ENTITY {n}",
            f"FROM {n}",
            f"SHOW SKEW FROM {n}",
            f"INSERT INTO {n} VALUES (1)",
            f"INSERT INTO t SELECT * FROM {n}",
            "CREATE STREAM x (id INT)",
            f"DROP STREAM {n}",
        ]:
            refused(guest, statement, "^403")
        refused(guest, f"TERMINATE QUERY {query.id}", "^404")
        assert guest.sql("LIST QUERIES") == guest.sql("LIST RELATIONS") == []


def test_the_manual(tmp_path, broker, topics, registry):
    topics.write(topics.create("pageviews", 2), json.dumps({"ts": 1, "uid": "u1", "pid": "A"}))
    outputs = iter(blocks("docs/streams.md", "text"))
    with Server(tmp_path) as server:
        for example in blocks("docs/streams.md", "sql"):
            sql = example.replace("localhost:9092", broker.address)
            sql = sql.replace("http://localhost:8081", registry.url).replace("change-me", PASSWORD)
            output = run_script(f"freshet sql -c {shlex.quote(sql)}", server, tmp_path)
            if "PRINT" in sql or "SKEW" in sql:
                lines = "".join(line.rstrip() + "\n" for line in output.splitlines())
                assert next(outputs) in lines
    assert next(outputs, None) is None
