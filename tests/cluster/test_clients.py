"""The official clients, unchanged, while the cluster changes below them."""

import asyncio
import contextlib
import itertools

import pytest

from tests.agents import fails
from tests.background import Background
from tests.client import Client, append, event, lookup, read, upsert
from tests.cluster.nodes import THREE
from tests.waiting import eventually

COLUMNS = {"id": "INTEGER", "name": "STRING"}


@contextlib.contextmanager
def busy(agent):
    """Appends, upserts and looks up all the while. No call may fail."""
    rounds = itertools.count()

    def step():
        first = next(rounds) * 20
        rows = [[n, f"n{n}"] for n in range(first, first + 20)]
        agent.write("fluss.log", rows)
        agent.write("fluss.keyed", rows)
        assert agent.call("lookup", table="fluss.keyed", rows=[[first]]) == [[rows[0]]]

    with Background() as background:
        background.repeat(step)
        yield
    count = next(rounds) * 20
    for table in ("fluss.log", "fluss.keyed"):
        assert sorted(row[0] for row in agent.rows(table, count)) == list(range(count))


def make_tables(java, cluster):
    java.connect(cluster.bootstrap)
    java.create("fluss.log", COLUMNS, buckets=4, properties=THREE)
    java.create("fluss.keyed", COLUMNS, key=["id"], buckets=4, properties=THREE)
    for table in ("fluss.log", "fluss.keyed"):
        java.call("keep", table=table)
    return java


def await_writes(cluster):
    node = cluster.any
    before = node.metric("freshet_log_rows_total")
    eventually(lambda: node.metric("freshet_log_rows_total") > before + 100)


def restart_each(cluster):
    for node in cluster.nodes:
        await_writes(cluster)
        node.stop()
        await_writes(cluster)
        node.start()
        cluster.settle()


def kill_one(cluster):
    await_writes(cluster)
    cluster[0].kill()
    await_writes(cluster)


@pytest.mark.parametrize("change", [restart_each, kill_one])
@pytest.mark.slow_after_first
def test_java_sees_no_error(cluster, any_java, change):
    with busy(make_tables(any_java, cluster)):
        change(cluster)


@pytest.mark.parametrize("change", [restart_each, kill_one])
def test_the_native_client_sees_no_error(cluster, new_java, native, change):
    make_tables(new_java, cluster)
    with busy(native.connect(cluster.bootstrap)):
        change(cluster)


async def test_pyfluss_follows_a_failover(cluster):
    async with Client(cluster.bootstrap) as client:
        log = await client.create("log", bucket_count=3, properties=THREE)
        keyed = await client.create("keyed", key=["id"], bucket_count=3, properties=THREE)
        events = [event(n) for n in range(60)]
        await asyncio.gather(append(log, events[:30]), upsert(keyed, events[:30]))
        cluster[1].kill()
        await asyncio.gather(append(log, events[30:]), upsert(keyed, events[30:]))
        assert [await lookup(keyed, {"id": n}) for n in range(60)] == events
        assert sorted(await read(log, 60), key=lambda row: row["id"]) == events


def test_a_node_is_added_and_another_drained_under_load(cluster, new_java):
    def loads():
        return [(each["replicas"], each["leaders"]) for each in cluster.state()["servers"]]

    with busy(make_tables(new_java, cluster)):
        await_writes(cluster)
        cluster.grow(1)
        # The tables' eight buckets, the markers, and a commit log for each node.
        cluster.until(lambda state: len(state["buckets"]) == 13)
        assert "COMPLETED" in cluster.command("rebalance")
        cluster.settle()
        assert sorted(replicas for replicas, _ in loads()) == [9, 10, 10, 10]
        assert sorted(leaders for _, leaders in loads()) == [3, 3, 3, 4]
        assert "drain it first" in cluster.command("forget", 0, status=1)
        cluster.command("drain", 0)
        assert [replicas for replicas, _ in loads()] == [0, 13, 13, 13]
        eventually(lambda: not list(cluster[0].data.glob("log/*/*/*.log")))
        assert "cannot be emptied" in cluster.command("drain", 1, status=1)
        cluster[0].stop()
        cluster.command("forget", 0)
        assert [each["id"] for each in cluster.state()["servers"]] == [1, 2, 3]
        await_writes(cluster)


def test_flusss_own_calls_tag_rebalance_and_cancel(cluster, new_java):
    java = make_tables(new_java, cluster)
    java.write("fluss.log", [[n, "v"] for n in range(100)])
    assert java.listRebalanceProgress(None) is None
    with fails("ServerNotExistException"):
        java.addServerTag([9], "PERMANENT_OFFLINE")
    java.addServerTag([2], "TEMPORARY_OFFLINE")
    cluster.until(lambda state: state["servers"][2]["leaders"] == 0)
    with fails("ServerTagAlreadyExistException"):
        java.addServerTag([2], "PERMANENT_OFFLINE")
    with fails("ServerTagNotExistException"):
        java.removeServerTag([2], "PERMANENT_OFFLINE")
    java.removeServerTag([2], "TEMPORARY_OFFLINE")
    java.addServerTag([2], "PERMANENT_OFFLINE")
    with fails("RebalanceFailureException", "cannot be emptied"):
        java.rebalance(["REPLICA_DISTRIBUTION"])

    new = cluster.new().start()
    cluster.await_members(4)
    with new.inbound.frozen():
        stuck = java.rebalance(["REPLICA_DISTRIBUTION"])
        eventually(lambda: java.getClusterHealth()["status"] == "YELLOW")
        assert java.listRebalanceProgress(stuck)["rebalanceStatus"] == "REBALANCING"
        with fails("RebalanceFailureException", "still running"):
            java.rebalance(["LEADER_DISTRIBUTION"])
        java.cancelRebalance(stuck)
        eventually(lambda: all(len(each["replicas"]) == 3 for each in cluster.buckets("log")))
    assert java.listRebalanceProgress(None)["rebalanceStatus"] == "CANCELED"

    last = java.rebalance(["RACK_AWARE", "REPLICA_DISTRIBUTION", "LEADER_DISTRIBUTION"])
    eventually(lambda: java.listRebalanceProgress(last)["rebalanceStatus"] == "COMPLETED")
    assert len(java.listRebalanceProgress(last)["progressForBucketMap"]) >= 8
    with fails("NoRebalanceInProgressException"):
        java.listRebalanceProgress(stuck)
    assert cluster.state()["servers"][2]["replicas"] == 0
    assert len(java.rows("fluss.log", 100)) == 100
