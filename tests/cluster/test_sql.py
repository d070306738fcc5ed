"""SQL and loads through any node, on buckets that others lead."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.nodes import COMMITS, MARKERS
from tests.load.test_load_label import ended, job
from tests.load.test_refusals import check_auto_increments, check_overflows
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.warehouse import SqlError

ALONE = "WITH ('table.replication.factor' = '1')"


def spread(factor):
    return f"WITH ('bucket.num' = '6', 'table.replication.factor' = '{factor}')"


def lines(ids, text="v"):
    return "".join(f"{i}\t{text}\n" for i in ids)


def test_each_node_reads_what_any_has_written(cluster):
    dbs = itertools.cycle(node.db for node in cluster.nodes)
    columns = "p INT, id INT, n INT, PRIMARY KEY (p, id)"
    next(dbs).sql(f"CREATE TABLE t ({columns}) PARTITIONED BY (p) {spread(1)}")
    next(dbs).sql("CREATE MATERIALIZED VIEW sums AS SELECT p, sum(n) FROM t GROUP BY p")
    generator, rows, past = random.Random(1), {}, []
    for step in range(14):
        new = {(i % 3, i): step for i in generator.sample(range(300), 40)}
        next(dbs).sql(f"INSERT INTO t VALUES {', '.join(str((*k, n)) for k, n in new.items())}")
        next(dbs).sql(f"UPDATE t SET n = n + 100 WHERE id % 5 = {step % 5}")
        next(dbs).sql(f"DELETE FROM t WHERE id % 14 = {step}")
        rows = {
            key: n + 100 * (key[1] % 5 == step % 5)
            for key, n in (rows | new).items()
            if key[1] % 14 != step
        }
        if step % 4 == 3:
            next(dbs).sql("ADMIN COMPACT TABLE t")
        past.append((next(dbs).value("SELECT now()"), sorted([*k, n] for k, n in rows.items())))
        assert next(dbs).sql("FROM t ORDER BY ALL") == past[-1][1]
    for db in itertools.islice(dbs, 3):
        sums = "SELECT p, sum(n) FROM t GROUP BY p ORDER BY p"
        assert "rollup sums" in str(db.sql(f"EXPLAIN {sums}"))
        assert db.sql(sums) == [[p, sum(n for k, n in rows.items() if k[0] == p)] for p in range(3)]
        assert db.sql(f"FROM t AT (TIMESTAMP => '{past[5][0]}') ORDER BY ALL") == past[5][1]
        assert len({(r["partition"], r["bucket"]) for r in db.records("SHOW ROWSETS t")}) == 18
        assert len(db.records("TAIL t FROM BEGINNING LIMIT 500")) == 500


def test_only_the_columns_and_rowsets_that_a_query_needs_cross_the_network(cluster):
    cluster.any.db.sql("CREATE TABLE t (id BIGINT, text STRING)")
    leader = cluster.leader()
    for first in (0, 50_000):
        rows = f"SELECT i, md5(i::STRING) FROM range({first}, {first + 50_000}) r(i)"
        leader.db.sql(f"INSERT INTO t {rows}; ADMIN COMPACT TABLE t WHERE TYPE = 'due'")

    def sent(query, answer):
        leader.inbound.seen = bytearray()
        assert cluster.other_than(leader).db.value(query) == answer
        return len(leader.inbound.seen)

    everything = sent("SELECT sum(length(text)) FROM t", 3_200_000)
    assert sent("SELECT sum(id % 2) FROM t", 50_000) < everything * 0.3
    assert sent("SELECT sum(length(text)) FROM t WHERE id < 10", 320) < everything * 0.6


def test_updates_through_several_nodes_lose_nothing(cluster):
    cluster.any.db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, n INT) {spread(2)}")
    cluster.any.db.sql("INSERT INTO t SELECT i, 0 FROM range(12) r(i)")

    def work(node):
        done = 0
        for _ in range(15):
            try:
                done += node.db.value("UPDATE t SET n = n + 1") // 12
            except Exception as error:
                assert "keep changing" in str(error)
            assert node.db.value("SELECT count(DISTINCT n) FROM t") == 1
        return done

    with ThreadPoolExecutor() as pool:
        total = sum(pool.map(work, cluster.nodes))
    assert total > 15
    assert cluster.any.db.sql("SELECT DISTINCT n FROM t") == [[total]]


def test_a_write_that_a_merge_would_refuse_stores_nothing(cluster):
    check_overflows(cluster[0].db, cluster[1].db, 100_000)
    check_auto_increments(cluster[1].db, cluster[2].db)


def test_of_definitions_with_one_name_that_reach_the_nodes_together_one_is_made(cluster):
    together = threading.Barrier(3)
    for node in cluster.nodes:
        node.db.sql(f"CREATE TABLE of{node.id} (n INT) AS SELECT {node.id}")

    def succeeds(node, statement):
        together.wait()
        try:
            node.db.sql(statement.format(node.id))
        except SqlError as error:
            assert error.args[0].startswith("409")
            return False
        return True

    with ThreadPoolExecutor() as pool:
        for turn in range(5):
            for name, statement in {
                f"s{turn}": f"CREATE STREAM s{turn} (n INT) WITH ('topic' = 'of{{}}')",
                f"t{turn}": f"CREATE TABLE t{turn} AS FROM of{{}}",
            }.items():
                made = list(pool.map(succeeds, cluster.nodes, [statement] * 3))
                assert made.count(True) == 1
                assert cluster.any.db.sql(f"FROM {name}") == [[made.index(True)]]
            # Each of these makes a table for its stream.
            statement = f"CREATE STREAM own{turn} (n{{}} INT)"
            made = list(pool.map(succeeds, cluster.nodes, [statement] * 3))
            assert made.count(True) == 1
            assert cluster.any.db.sql(f"SELECT n{made.index(True)} FROM own{turn}") == []


def test_a_label_is_applied_once_though_two_nodes_are_given_it_together(cluster):
    cluster.any.db.sql(f"CREATE TABLE t (id INT, text STRING) {spread(2)}")
    both_begun = threading.Barrier(2)

    def load(node):
        def body():
            yield lines(range(100)).encode()
            state = "/api/fluss/get_load_state?label=same"
            eventually(lambda: json.loads(node.db.call("GET", state))["data"] == "PREPARE")
            both_begun.wait()

        return node.db.try_load("t", body(), label="same")

    with ThreadPoolExecutor() as pool:
        refused, taken = sorted(pool.map(load, cluster.nodes[:2]), key=lambda r: r["Status"])
    assert (taken["Status"], refused["Status"]) == ("Success", "Label Already Exists")
    assert str(taken["TxnId"]) in refused["Message"]
    assert cluster[2].db.value("SELECT count(*) FROM t") == 100


@pytest.mark.parametrize("dying", [COMMITS, MARKERS])
def test_labels_and_open_two_phase_loads_survive_a_failover(cluster, dying):
    cluster.any.db.sql(f"CREATE TABLE t (id INT, text STRING) {spread(3)}")
    cluster.settle()
    node = cluster.leader(dying)
    node.db.load("t", lines([-1]), label="plain")
    large = lines(range(100_000), "x" * 100)
    node.db.load("t", large, label="kept", two_phase_commit="true")
    node.db.load("t", large, label="dropped", two_phase_commit="true")
    node.kill()
    one, other = (each.db for each in cluster.nodes if each is not node)
    assert one.value("SELECT count(*) FROM t") == 1
    assert one.try_load("t", "", label="plain")["ExistingJobStatus"] == "FINISHED"
    assert one.try_load("t", "", label="kept")["ExistingJobStatus"] == "PRECOMMITTED"
    with ThreadPoolExecutor() as pool:
        decisions = list(pool.map(lambda db: db.decide("commit", label="kept"), (one, other)))
    assert sorted(each["status"] == "Success" for each in decisions) == [False, True]
    assert "already visible" in str(decisions)
    assert other.decide("abort", label="dropped")["status"] == "Success"
    other.load("t", lines([-2]), label="dropped")
    assert one.sql("SELECT count(*), count(DISTINCT id) FROM t") == [[100_002, 100_002]]


def test_no_statement_fails_while_the_other_nodes_restart(cluster):
    cluster.any.db.sql(f"CREATE TABLE t (id INT, text STRING) {spread(3)}")
    count = 0
    for node in cluster.nodes:
        cluster.settle()
        db = cluster.other_than(node).db
        with ThreadPoolExecutor() as pool:
            restart = pool.submit(lambda node=node: (node.stop(), node.start(), cluster.settle()))
            while not restart.done():
                db.load("t", lines(range(count, count + 50)), label=f"at{count}")
                count += 50
                assert db.sql("SELECT count(*), max(id) + 1 FROM t") == [[count, count]]
            restart.result()


def test_a_bucket_without_a_leader_holds_up_only_its_own_table(cluster):
    cluster.any.db.sql(f"CREATE TABLE t (id INT) {ALONE}; CREATE TABLE safe (id INT) {spread(3)}")
    cluster.settle()
    node = cluster.leader()
    db = cluster.other_than(node).db
    node.stop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(db.sql, "INSERT INTO t VALUES (1)")
        db.load("safe", "1", label="l")
        assert db.sql("FROM safe") == [[1]]
        assert not waiting.done()
        node.start()
        assert waiting.result() == [[1]]


def test_too_few_replicas_stop_a_tables_writes_but_not_its_reads(cluster):
    cluster.any.db.sql(f"CREATE TABLE t (id INT) {spread(2)}")
    cluster.settle()
    node = cluster.leader(COMMITS)
    db = cluster.other_than(node).db
    db.sql("INSERT INTO t FROM range(60)")
    db.load("t", "".join(f"{i}\n" for i in range(60)), label="l", two_phase_commit="true")
    # The next leader cannot know yet that these are applied.
    for _ in range(12):
        db.sql("INSERT INTO t VALUES (1)")
    node.kill()
    assert db.value("SELECT count(*) FROM t") == 72
    node.start()
    assert db.decide("commit", label="l")["status"] == "Success"
    assert db.value("SELECT count(*) FROM t") == 132


@pytest.mark.slow
def test_it_is_named_once_patience_ends(cluster):
    cluster.any.db.sql(f"CREATE TABLE t (id INT) {ALONE}")
    cluster.settle()
    cluster.leader().stop()
    with sql_error("503", "bucket 0 of table fluss.t has no leader"):
        cluster.any.db.sql("FROM t")


def test_a_load_of_a_nodes_own_files_ends_with_that_node(empty, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "a.csv").write_text(lines(range(10)))
    cluster = empty.grow(3, {"load.local.roots": inbox})
    cluster.any.db.sql(f"CREATE TABLE t (id INT, text STRING) {ALONE}")
    cluster.settle()
    holder = cluster.leader()
    runner = cluster.other_than(holder)
    db = cluster.other_than(holder, runner).db
    load = f"LOAD LABEL {{}} (DATA INFILE ('{inbox}/a.csv') INTO TABLE t)"
    runner.db.sql(load.format("first"))
    assert ended(db, "first")["State"] == "FINISHED"
    holder.stop()
    runner.db.sql(load.format("second"))
    eventually(lambda: job(db, "second")["State"] == "LOADING")
    runner.kill()
    # The others can only rule out a commit once they are a majority.
    holder.start()
    assert "the server stopped" in ended(db, "second")["ErrorMsg"]
    assert db.value("SELECT count(*) FROM t") == 10
