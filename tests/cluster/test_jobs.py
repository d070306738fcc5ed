"""Tiering, stream queries and pipelines spread over the nodes, and move when one fails."""

import itertools
import json
import random
from contextlib import suppress

import pytest

from tests.cdc.mirror import Mirror
from tests.cluster.nodes import BRISK
from tests.cluster.test_faults import killed, paused
from tests.lake.conftest import local_lakes
from tests.lake.model import Model
from tests.lake.readers import FORMATS, Readers
from tests.stream.model import SELECT, Seats, check_sink
from tests.stream.test_crashes import CRASH, POISON, crashed
from tests.stream.topics import Query, Topics, create_store
from tests.waiting import eventually
from tools.databases import Postgres, numbers
from tools.warehouse import SqlError, Warehouse

SPREAD = {"default.replication.factor": 3, "default.bucket.number": 3, "cluster.lease": "2s"}


def tiered_by(node):
    lines = node.get("/metrics").splitlines()
    return {line.split('"')[1] for line in lines if line.startswith("freshet_tiering_lag_rows")}


@pytest.mark.slow
def test_each_table_is_tiered_by_one_node_and_by_another_when_that_fails(empty, tmp_path):
    cluster = empty.grow(3, SPREAD | BRISK | local_lakes(tmp_path))
    brief = {"table.log.ttl": "1s"}
    models = [
        Model(cluster[i % 3].db, lake, f"t{i}", keyed, partitioned=keyed, properties=brief)
        for i, (lake, keyed) in enumerate(itertools.product(FORMATS, (False, True)))
    ]
    owned = [tiered_by(node) for node in cluster.nodes]
    assert sorted(itertools.chain(*owned)) == [model.path for model in models]
    assert sum(map(bool, owned)) > 1
    for model in models:
        model.run(1)
    busiest = sorted(cluster.nodes, key=lambda node: -len(owned[node.id]))
    for fault, node in zip((killed, paused), busiest, strict=False):
        cluster.settle()
        for model in models:
            model.db = cluster.other_than(node).db
            model.change()
        with fault(cluster, node):
            for model in models:
                model.run(1)
    cluster.settle()
    with Readers() as readers:
        for i, model in enumerate(models):
            model.db = cluster[i % 3].db
            model.run(1)
            assert model.status()["lag"] == 0
            model.check_sql()
            model.check(readers.read(model.format, tmp_path / model.format, model.path))


@pytest.mark.parametrize("fault", [killed, paused])
def test_a_stream_query_moves_and_writes_each_row_once(empty, fault):
    cluster = empty.grow(3, SPREAD | BRISK)
    db = cluster[0].db
    db.sql("CREATE TABLE s (id INT) WITH ('table.log.ttl' = '1s', 'table.rows.keep' = 'false')")
    queries = []
    while len(queries) < 3 or len({query.status()["server"] for query in queries}) < 2:
        db.sql(f"CREATE TABLE k{len(queries)} (id INT)")
        follow = "WITH ('starting.position' = 'earliest')"
        queries.append(Query(db, f"INSERT INTO k{len(queries)} SELECT id FROM s {follow}"))
    cluster.settle()
    owner = cluster[queries[0].status()["server"]]
    db = cluster.other_than(owner).db
    for query in queries:
        query.db = db
    batches = (f"INSERT INTO s FROM range({i}, {i + 2000})" for i in itertools.count(0, 2000))
    db.sql(next(batches))
    db.sql(next(batches))
    with fault(cluster, owner):
        db.sql(next(batches))
        assert queries[0].until(written=6000)["server"] != owner.id
    db.sql(next(batches))
    cluster.settle()
    queries[0].until(server=owner.id)
    for i, query in enumerate(queries):
        query.until(written=8000, lag=0, state="RUNNING")
        assert db.sql(f"SELECT count(*), count(DISTINCT id) FROM k{i}") == [[8000, 8000]]
    db.sql(f"TERMINATE QUERY {queries[0].id}; {next(batches)}")
    queries[1].until(written=10_000)
    queries[0].until(state="TERMINATED", written=8000)


def test_an_owner_that_wakes_behind_the_log_takes_that_for_no_loss(empty):
    cluster = empty.grow(3, SPREAD | BRISK)
    db = cluster[0].db
    db.sql("CREATE TABLE s (id INT) WITH ('table.log.ttl' = '1s', 'table.rows.keep' = 'false')")
    db.sql("CREATE TABLE k (id INT)")
    query = Query(db, "INSERT INTO k SELECT id FROM s WITH ('starting.position' = 'earliest')")
    cluster.settle()
    db.sql("INSERT INTO s FROM range(30000)")
    owner = cluster[query.until(written=30_000)["server"]]
    db = query.db = cluster.other_than(owner).db
    with paused(cluster, owner):
        db.sql("INSERT INTO s FROM range(30000, 60000)")
        query.until(written=60_000)
        eventually(lambda: db.value("SELECT count(*) FROM s") == 0)
    cluster.settle()
    query.until(server=owner.id, state="RUNNING")
    db.sql("INSERT INTO s VALUES (60000)")
    query.until(written=60_001)
    assert "has failed" not in owner.log
    assert db.sql("SELECT count(*), count(DISTINCT id) FROM k") == [[60_001, 60_001]]


def test_an_owner_that_was_cut_off_with_a_commit_in_hand_is_fenced(empty):
    cluster = empty.grow(3, SPREAD)
    db = cluster[0].db
    db.sql("CREATE TABLE s (id INT); CREATE TABLE k (id INT)")
    query = Query(db, "INSERT INTO k SELECT id FROM s WITH ('starting.position' = 'earliest')")
    cluster.settle()
    total = 0
    for _ in range(6):
        # A tag moves the query at once, while its old owner is still well.
        owner = query.until(state="RUNNING")["server"]
        db.sql(f"INSERT INTO s FROM range({total}, {total + 300_000})")
        total += 300_000
        with cluster.tagged(owner):
            query.until(written=total)
    assert db.sql("SELECT count(*), count(DISTINCT id) FROM k") == [[total, total]]


def test_a_query_between_topics_moves_and_writes_each_record_once(empty, broker):
    cluster, topics = empty.grow(3, SPREAD), Topics(broker.address)
    topics.create("clustered")
    create_store(cluster[0].db, broker.address)
    declared = "'store' = 'events', 'topic' = 'clustered', 'value.format' = 'json'"
    cluster[1].db.sql(f"CREATE STREAM s (id INT) WITH ({declared})")
    copy = "CREATE STREAM k WITH ('topic' = 'clustered-copy') AS SELECT * FROM s"
    query = Query(cluster[2].db, f"{copy} WITH ('starting.position' = 'earliest') PARTITION BY id")
    cluster.settle()
    owner = cluster[query.status()["server"]]
    query.db = cluster.other_than(owner).db
    records = [json.dumps({"id": i}) for i in range(300)]
    topics.write("clustered", *records[:100])
    query.until(written=100)
    topics.write("clustered", *records[100:200])
    with paused(cluster, owner):
        query.until(written=200)
    topics.write("clustered", *records[200:])
    query.until(written=300, server=owner.id, state="RUNNING")
    assert sorted(each["id"] for each in topics.values("clustered-copy", 300)) == list(range(300))


@pytest.mark.slow
@pytest.mark.parametrize("store", ["freshet", "events"])
def test_the_state_of_a_new_key_moves_with_its_query(empty, broker, store):
    cluster = empty.grow(3, SPREAD | BRISK)
    db = cluster[0].db
    create_store(db, broker.address)
    db.sql("CREATE TABLE s (id INT PRIMARY KEY, seat STRING, v INT)")
    query = Query(db, f"CREATE CHANGELOG seats WITH ('store' = '{store}') AS {SELECT.format('s')}")
    seats = Seats(random.Random(1))

    def change(db):
        for _ in range(3):
            seats.write(db, "s", seats.change())

    query.until(state="RUNNING")
    for fault, node in zip((killed, paused, killed), cluster.nodes, strict=True):
        cluster.settle()
        db = query.db = cluster.other_than(node).db
        change(db)
        with fault(cluster, node):
            change(db)
            query.until(lag=0)
            check_sink(db.records("FROM seats"), seats)
    cluster.settle()
    db.sql(f"TERMINATE QUERY {query.id}; DROP QUERY {query.id}")
    cluster.until(lambda state: not any("__state" in each["table"] for each in state["buckets"]))


@pytest.mark.slow
def test_a_query_that_has_crashed_two_nodes_is_run_by_none(empty):
    cluster = empty.grow(3, SPREAD)
    cluster[0].db.sql("CREATE STREAM s (j STRING)")
    query = Query(cluster[0].db, f"CREATE STREAM out AS SELECT {CRASH} FROM s")
    cluster.settle()
    with suppress(OSError, SqlError):
        cluster[0].db.sql(f"INSERT INTO s SELECT {POISON}")
    crashes = 0

    def has_failed():
        nonlocal crashes
        for node in cluster.nodes:
            if not node.running:
                assert crashed(node)
                crashes += 1
                with suppress(RuntimeError):
                    node.start()
        with suppress(OSError, SqlError):
            return query.status()["state"] == "ERRORED" and all(n.running for n in cluster.nodes)

    eventually(has_failed, 120)
    # It may reach another node before the first is back to tell of its crash.
    assert 2 <= crashes <= 4
    owner = cluster[query.status()["server"]]
    query.db = cluster.other_than(owner).db
    cluster.settle()
    with killed(cluster, owner):
        eventually(lambda: query.status()["server"] != owner.id)
        assert "has crashed a server" in query.error()


def test_a_pipeline_is_managed_through_any_node_and_moves(empty, certificate, tmp_path):
    cluster = empty.grow(3, SPREAD)
    with Postgres(certificate) as postgres:
        m = Mirror(postgres, cluster[0], "moving", tmp_path)

        def through(node):
            m.server, m.db = node, Warehouse(node.http, m.name)

        def change():
            m.sql(f"INSERT INTO entries SELECT n FROM {numbers(postgres, 1, 5000)}")
            m.sql("UPDATE t SET n = n + 1")

        m.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE entries (n INT)")
        m.sql(f"INSERT INTO t SELECT n, 0 FROM {numbers(postgres, 1, 3000)}")
        owner = cluster[m.submit(schema__change__behavior="evolve")["server"]]
        cluster.settle()
        through(cluster.other_than(owner))
        m.db.sql("DROP TABLE entries")
        change()
        m.wait(lambda: "copied anew" in m.notices())
        m.expect_same("SELECT * FROM t", "SELECT count(*) FROM entries")
        with killed(cluster, owner):
            change()
            m.expect_same("SELECT * FROM t", "SELECT count(*) FROM entries")
            assert m.status()["server"] != owner.id
            assert "copied anew" in m.notices()
        m.sql("TRUNCATE t", "INSERT INTO t VALUES (1, 1)")
        change()
        m.wait(lambda: m.status()["server"] == owner.id)
        m.expect_same("SELECT * FROM t", "SELECT count(*) FROM entries")
        m.stop()
        for node in cluster.nodes:
            through(node)
            assert m.status()["state"] == "STOPPED"
        change()
        through(cluster.other_than(owner))
        m.resume()
        m.expect_same("SELECT * FROM t", "SELECT count(*) FROM entries")
        assert "is running" in m.refusal()
        m.command("drop", m.name)
        eventually(lambda: json.loads(owner.db.call("GET", "/v1/pipelines")) == [])
        assert m.sql("SELECT slot_name FROM pg_replication_slots") == []
