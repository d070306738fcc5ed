"""Replicas that are behind their leaders' logs, and files that are damaged."""

import shutil
import time

import pytest

from tests.batches import key_of
from tests.cluster.nodes import BRISK, MARKERS
from tests.cluster.test_replication import at_leader
from tests.sql.test_damage import answer_or_fault
from tests.stream.topics import Query
from tests.waiting import eventually

ROWS = 100_000
TEXT = "md5(i::STRING) || md5('{}' || i)"
DIGEST = "SELECT count(*), sum(hash(id, text))::STRING FROM t"


def create(cluster, keyed, rows=ROWS, more=""):
    options = f"'table.replication.factor' = '3', 'table.log.ttl' = '1s'{more}"
    key = "PRIMARY KEY" if keyed else ""
    cluster.any.db.sql(f"CREATE TABLE t (id INT {key}, text STRING) WITH ({options})")
    write(cluster, range(rows))
    cluster.settle()
    expire(cluster)


def write(cluster, ids, salt=""):
    source = f"range({ids.start}, {ids.stop}, {ids.step}) r(i)"
    cluster.any.db.sql(f"INSERT INTO t SELECT i, {TEXT.format(salt)} FROM {source}")


def expire(cluster):
    """Waits until only rowsets and keys have the rows."""
    running = [node for node in cluster.nodes if node.running]
    eventually(lambda: not any(list(node.data.glob("log/1/0/*.log")) for node in running))


def rejoin(cluster, node):
    """Returns its clone, once it has shown that it has all of the rows."""
    digest = cluster.any.db.sql(DIGEST)
    node.start()
    cluster.settle()
    cluster.until(lambda state: all(each["state"] == "DONE" for each in state["clones"]))
    with cluster.tagged(*(other.id for other in cluster.nodes if other is not node)):
        eventually(lambda: cluster.leader() is node)
        assert node.db.sql(DIGEST) == digest
    [clone] = [each for each in cluster.clones() if each["server"] == node.id]
    return clone


def table_bytes(cluster):
    return sum(r["bytes"] for r in cluster.any.db.records("SHOW ROWSETS t") if r["state"] == "live")


@pytest.mark.parametrize("keyed", [False, True])
def test_a_replica_that_missed_a_hundredth_copies_little_by_way_of_stale_rowsets(empty, keyed):
    cluster = empty.grow(3, BRISK)
    create(cluster, keyed, more=", 'table.history.ttl' = '1s'")
    absent, db = cluster[2], cluster[0].db
    absent.stop()
    write(cluster, range(0, ROWS, 250), "changed")
    write(cluster, range(ROWS, ROWS + 400))
    if keyed:
        db.sql("DELETE FROM t WHERE id % 500 = 1")
    expire(cluster)
    db.sql("ADMIN COMPACT TABLE t")
    assert [each["state"] for each in db.records("SHOW ROWSETS t")].count("live") == 1
    eventually(
        lambda: [each["start_offset"] for each in db.records("SHOW ROWSETS t")].count(0) == 1
    )
    clone = rejoin(cluster, absent)
    assert clone["kind"] == "incremental"
    assert 0 < clone["bytes"] < table_bytes(cluster) * 0.05
    assert f"on server 2: incremental clone, DONE, {clone['bytes']} bytes" in cluster.command(
        "status"
    )
    eventually(lambda: len(db.records("SHOW ROWSETS t")) < 4)
    if keyed:
        keys = [key_of(key) for key in (0, 1, 2, ROWS)]
        with cluster.tagged(0, 1):
            eventually(lambda: cluster.leader() is absent)
            own = at_leader(cluster, lambda wire: wire.lookup(1, keys))
        with cluster.tagged(2):
            eventually(lambda: cluster.leader() is not absent)
            assert at_leader(cluster, lambda wire: wire.lookup(1, keys)) == own
        assert [bool(value) for value in own] == [True, False, True, True]


@pytest.mark.parametrize("keyed", [False, True])
def test_it_takes_a_full_copy_once_the_path_is_gone(empty, keyed):
    cluster = empty.grow(3, BRISK | {"cluster.clone.stale-rowset.ttl": "1ms"})
    create(cluster, keyed, 5000, ", 'table.history.ttl' = '1s'")
    cluster[2].stop()
    write(cluster, range(0, 6000, 7), "changed")
    expire(cluster)
    cluster[0].db.sql("ADMIN COMPACT TABLE t")
    eventually(lambda: len(cluster[0].db.records("SHOW ROWSETS t")) == 1)
    assert rejoin(cluster, cluster[2])["kind"] == "full"


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.slow_after_first
def test_a_clone_is_throttled_and_resumes_after_a_crash(empty, keyed):
    cluster = empty.grow(3, BRISK | {"cluster.clone.bytes-per-sec": "2mb"})
    create(cluster, keyed, ROWS // 2 if keyed else ROWS)
    cluster.any.db.sql("ADMIN COMPACT TABLE t")
    node, size = cluster[2], table_bytes(cluster)
    node.stop()
    shutil.rmtree(node.data)
    began = time.monotonic()
    node.start()
    eventually(lambda: any(c["server"] == 2 and c["bytes"] > size * 0.7 for c in cluster.clones()))
    assert time.monotonic() - began > size * 0.7 / (2 << 20) - 0.5
    assert 2 not in cluster.buckets()[0]["in_sync"]
    node.kill()
    keys = ROWS // 2 * (82 + len(key_of(0))) if keyed else 0
    assert rejoin(cluster, node)["bytes"] < size * 0.4 + keys
    eventually(lambda: not (node.data / "clone").exists())


def test_a_key_store_that_is_lost_is_cloned(empty):
    cluster = empty.grow(3, BRISK)
    create(cluster, True, 1000)
    digest = cluster.any.db.sql(DIGEST)
    node = cluster.leader()
    node.kill()
    for folder in ("keys", "snapshots"):
        shutil.rmtree(node.data / folder)
    node.start()
    eventually(lambda: [each["state"] for each in cluster.clones()] == ["DONE"])
    cluster.settle()
    assert cluster.leader() is node
    node.db.sql("UPDATE t SET text = text")
    assert node.db.sql(DIGEST) == digest


def test_markers_and_tombstones_are_cloned(empty):
    cluster = empty.grow(3, BRISK | {"load.label.retention": "1s", "default.replication.factor": 3})
    db, node = cluster[0].db, cluster[2]
    options = "'table.log.ttl' = '1s', 'function_column.sequence_col' = 'v'"
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, text STRING, v INT) WITH ({options})")
    db.sql("CREATE TABLE s (id INT); CREATE TABLE k (id INT); INSERT INTO s VALUES (1)")
    query = Query(db, "INSERT INTO k SELECT id FROM s WITH ('starting.position' = 'earliest')")
    query.until(written=1)
    db.load("t", "1\ta\t9\n", merge_type="DELETE")
    node.stop()
    shutil.rmtree(node.data)
    expire(cluster)
    eventually(lambda: not list(cluster.folder.glob("node*/data/log/0/1/*.log")))
    rejoin(cluster, node)
    assert [each["kind"] for each in cluster.clones(MARKERS) if each["server"] == 2] == ["full"]
    cluster[0].stop()
    with cluster.tagged(1):
        cluster.until(lambda state: {each["leader"] for each in state["buckets"]} == {2})
        node.db.sql("INSERT INTO t VALUES (1, 'late', 7), (2, 'new', 7); INSERT INTO s VALUES (2)")
        assert node.db.sql("SELECT id FROM t") == [[2]]
        eventually(lambda: node.db.sql("FROM k ORDER BY id") == [[1], [2]])


@pytest.mark.parametrize("files", ["rowsets/1/*.parquet", "log/1/0/*.log"])
@pytest.mark.parametrize("leading", [False, True])
def test_a_damaged_file_is_repaired_from_a_replica(empty, files, leading):
    cluster = empty.grow(3, BRISK | {"cluster.scrub.interval": "1s"})
    if files.startswith("rowsets"):
        # While a node has the log, it repairs a rowset by itself.
        create(cluster, False, 5000)
    else:
        cluster.any.db.sql(
            "CREATE TABLE t (id INT, text STRING) WITH ('table.replication.factor' = '3')"
        )
        write(cluster, range(5000))
        cluster.settle()
    digest = cluster.any.db.sql(DIGEST)
    node = cluster.leader() if leading else cluster.other_than(cluster.leader())
    # A rowset that is still being written would cover the damage.
    eventually(
        lambda: any(p.read_bytes()[4:].endswith(b"PAR1") for p in node.data.rglob("*.parquet"))
    )
    with next(node.data.glob(files)).open("r+b") as file:
        file.seek(30_000)
        file.write(b"rot" * 10)
    eventually(lambda: [c["kind"] for c in cluster.clones() if c["server"] == node.id] == ["full"])
    cluster.settle()
    assert "has found damage" in node.log
    assert b"rot" * 10 not in node.stored_log(1)
    with cluster.tagged(*(other.id for other in cluster.nodes if other is not node)):
        eventually(lambda: cluster.leader() is node)
        assert node.db.sql(DIGEST) == digest


@pytest.mark.parametrize("keyed", [False, True])
def test_damage_that_another_nodes_query_reads_is_refused_and_repaired(empty, keyed):
    cluster = empty.grow(3, BRISK)
    create(cluster, keyed, 5000)
    digest, node = cluster.any.db.sql(DIGEST), cluster.leader()
    [path] = node.data.glob("rowsets/1/*.parquet")
    with path.open("r+b") as file:
        file.seek(30_000)
        file.write(b"rot")
    db = cluster.other_than(node).db
    assert not answer_or_fault(db, DIGEST, digest, path)
    eventually(lambda: answer_or_fault(db, DIGEST, digest, path))
    eventually(lambda: not path.exists() and node.metric("freshet_damaged_rowsets") == 0)
    cluster.settle()
    # A keyed table's rowset is made again from the node's own keys.
    assert [clone["server"] for clone in cluster.clones()] == ([] if keyed else [node.id])
    with cluster.tagged(*(other.id for other in cluster.nodes if other is not node)):
        eventually(lambda: cluster.leader() is node)
        assert db.sql(DIGEST) == digest


def test_a_snapshot_is_read_and_leased_through_any_node(empty, new_java):
    cluster = empty.grow(3, BRISK)
    create(cluster, True, 1000)
    java, bucket = new_java.connect(cluster.bootstrap), [1, 0]
    [[_, first]] = java.getLatestKvSnapshots("fluss.t")["snapshotIds"]
    lease = {"name": "l", "millis": 60_000, "method": "acquireSnapshots"}
    assert java.call("lease", **lease, arguments=[[[bucket, first]]])["unavailableSnapshots"] == []
    write(cluster, range(1000, 2000))
    cluster.leader().stop()
    java.connect(cluster.bootstrap)
    eventually(lambda: java.getLatestKvSnapshots("fluss.t")["logOffsets"] == [[0, 2000]])
    assert len(java.call("batch", table="fluss.t", snapshot=first)) == 1000
    assert at_leader(cluster, lambda wire: wire.offset(1, 0)) == 1000
