"""What a cluster keeps with no setting and no table property."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.batches import kv_batch, log_batch
from tests.client import event
from tests.cluster.nodes import COMMITS
from tests.cluster.test_replication import TOO_FEW_REPLICAS, append, at_leader, followers, ids
from tests.commands import freshet
from tests.refusals import sql_error, wire_error
from tests.stream.topics import Query
from tests.waiting import eventually
from tests.wire import Wire

ONE = {"table.replication.factor": "1"}


def replica_counts(cluster):
    """Of each table's buckets, the internal ones too."""
    return {(each["table"], len(each["in_sync"])) for each in cluster.state()["buckets"]}


def until_each_has(cluster, count, but=None):
    def counts():
        return {number for table, number in replica_counts(cluster) if table != but}

    eventually(lambda: counts() == {count})
    cluster.settle()


def test_three_nodes_lose_one_disk_and_no_row(cluster):
    db = cluster[0].db
    db.sql("CREATE TABLE log (id INT) WITH ('bucket.num' = '6')")
    db.sql("CREATE TABLE keyed (id INT PRIMARY KEY) WITH ('bucket.num' = '6')")
    db.sql("INSERT INTO keyed FROM range(6000)")
    db.load("log", "".join(f"{i}\n" for i in range(6000)), label="once")
    cluster[0].kill()
    shutil.rmtree(cluster[0].data)

    def check(node):
        for table in ("log", "keyed"):
            assert node.db.sql(f"SELECT count(*), sum(id) FROM {table}") == [[6000, 17_997_000]]
        assert node.db.try_load("log", "1", label="once")["Status"] == "Label Already Exists"

    check(cluster[1])
    assert cluster.state()["health"] == "YELLOW"
    cluster[0].start()
    cluster.settle()
    check(cluster[0])


@pytest.mark.slow
def test_a_table_gains_replicas_as_nodes_join_and_is_written_meanwhile(empty):
    table = empty.grow(1).create(properties={})
    empty.create("chosen", properties=ONE)
    append(empty, table, 1)
    assert empty.state()["health"] == "GREEN"
    second = empty.new()
    with second.inbound.frozen():
        second.start()
        assert empty.state()["health"] == "YELLOW"
        empty.until(lambda _: empty.buckets()[0]["replicas"] == [0, 1])
        with Wire(empty[0].address) as wire:
            wire.produce(table, log_batch([event(2)]))
    until_each_has(empty, 2, but="fluss.chosen")
    until_each_has(empty.grow(2), 3, but="fluss.chosen")
    assert empty.buckets("chosen")[0]["replicas"] == [0]
    with Wire(empty[3].address) as wire:
        shown = wire.call("table_info", path={"database": "fluss", "table": "t"}).table_json
    assert json.loads(shown)["properties"]["table.replication.factor"] == "3"
    empty[0].kill()
    assert ids(empty, table) == [1, 2]


@pytest.mark.slow
def test_no_path_writes_without_a_majority(cluster):
    db = cluster[0].db
    db.sql("CREATE TABLE s (id INT); CREATE TABLE copy (id INT)")
    log, keyed = cluster.create(properties={}), cluster.create("k", key=["id"], properties={})
    Query(db, "INSERT INTO copy SELECT id FROM s WITH ('starting.position' = 'earliest')")
    cluster.settle()
    cluster[1].stop()
    db.sql("INSERT INTO s VALUES (1)")
    eventually(lambda: db.sql("FROM copy") == [[1]])
    cluster[2].stop()
    with Wire(cluster[0].address) as wire:
        for acks in (-1, 1, 0):
            with wire_error(TOO_FEW_REPLICAS, "1 in-sync", "needs 2, which is a majority"):
                wire.produce(log, log_batch([event(1)]), acks=acks)
            with wire_error(TOO_FEW_REPLICAS):
                wire.put(keyed, kv_batch([event(1)]), acks=acks)
    assert "is RED" in cluster.command("status")
    assert "A write needs 2" in cluster.command("status")
    # Those of the four tables, the markers, and a commit log for each node.
    assert "8 buckets take no writes" in freshet("status", "--server", cluster[0].http, status=1)
    assert cluster[0].metric("freshet_cluster_unwritable_buckets") == 8
    with ThreadPoolExecutor() as pool:
        insert = pool.submit(db.sql, "INSERT INTO s VALUES (2)")
        load = pool.submit(db.try_load, "s", "3")
        with sql_error("503", "a majority"):
            insert.result()
        assert "a majority" in load.result()["Message"]
    assert db.sql("FROM s") == [[1]]
    cluster[1].start()
    db.sql("INSERT INTO s VALUES (4)")
    eventually(lambda: db.sql("FROM copy ORDER BY id") == [[1], [4]])


@pytest.mark.slow
def test_a_drain_leaves_one_replica_on_each_node_and_a_tag_alone_removes_none(cluster):
    table = cluster.create(properties={})
    append(cluster, table, 1)
    with Wire(cluster[0].address) as wire:
        wire.call("add_tag", servers=[0], tag=0)
    cluster.until(lambda state: state["servers"][0]["leaders"] == 0)
    append(cluster, table, 2)
    assert {count for _, count in replica_counts(cluster)} == {3}
    cluster.command("drain", 0)
    until_each_has(cluster, 2)
    # With one of two gone, a drain is the operator's word that one copy will do.
    cluster[1].kill()
    cluster.until(lambda state: state["health"] == "RED")
    cluster.command("drain", 1)
    append(cluster, table, 3)
    cluster.command("restore", 0)
    until_each_has(cluster, 2)
    assert ids(cluster, table) == [1, 2, 3]


@pytest.mark.slow
def test_the_replica_that_was_in_sync_last_is_the_one_to_accept(cluster):
    table = cluster.create(properties={})
    cluster.settle()
    last = cluster.leader()
    order = cluster.buckets()[0]["replicas"]
    stale, whole = sorted(followers(cluster), key=lambda node: order.index(node.id))
    stale.stop()
    append(cluster, table, 1)
    whole.stop()
    last.stop()
    shutil.rmtree(last.data)
    for node in (stale, whole, last):
        node.start()
    cluster.command("accept-loss")
    assert at_leader(cluster, lambda wire: wire.offset(table)) == 1


@pytest.mark.slow
def test_the_servers_factor_changes_no_table_that_exists(empty):
    empty.grow(2).create(properties={})
    node = empty.new({"default.replication.factor": 1}).start()
    node.db.sql("ALTER TABLE t ADD COLUMN more INT; CREATE TABLE later (id INT)")
    until_each_has(empty, 3, but="fluss.later")
    assert ("fluss.later", 1) in replica_counts(empty)


def test_other_users_cannot_read_a_nodes_copy_of_etcd(empty):
    assert (empty.grow(1)[0].data / "etcd").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_two_servers_that_are_gone_for_good_can_be_drained(cluster):
    table = cluster.create(properties={})
    append(cluster, table, 1)
    cluster[1].stop()
    cluster[2].stop()
    cluster[0].db.call("POST", "/v1/cluster/servers/1/drain")
    cluster.command("drain", 2)
    append(cluster, table, 2)
    assert ids(cluster, table) == [1, 2]


@pytest.mark.slow
def test_a_load_that_loses_its_majority_is_not_reported_as_committed(empty):
    cluster = empty.grow(2)
    cluster.any.db.sql("CREATE TABLE t (id INT)")
    until_each_has(cluster, 2)
    survivor = cluster.leader(COMMITS)
    cluster.other_than(survivor).kill()
    assert survivor.db.try_load("t", "1")["Status"] == "Fail"
