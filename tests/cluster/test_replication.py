import shutil
import signal
from collections import Counter

from tests.batches import key_of, kv_batch, log_batch, read_all, read_log, stored
from tests.client import event
from tests.cluster.nodes import THREE
from tests.refusals import wire_error
from tests.waiting import eventually
from tests.wire import RETRIED, Wire, WireError, request, write_fields

NOT_LEADER, TOO_FEW_REPLICAS = 12, 29


def at_leader(cluster, call):
    """Tries each node until one takes it, as a client would."""
    outcome = []

    def taken():
        for node in cluster.nodes:
            try:
                with Wire(node.address) as wire:
                    outcome.append(call(wire))
            except WireError as error:
                assert error.code in RETRIED, error
            except ConnectionError:
                pass
            else:
                return True

    eventually(taken)
    return outcome[0]


def append(cluster, table, *numbers, **options):
    batch = log_batch([event(number) for number in numbers], **options)
    return at_leader(cluster, lambda wire: wire.produce(table, batch))


def ids(cluster, table):
    return [row["id"] for *_, row in at_leader(cluster, lambda wire: read_all(wire, table))]


def followers(cluster):
    leader = cluster.leader()
    return [node for node in cluster.nodes if node is not leader]


def test_buckets_spread_over_nodes_and_racks(empty):
    for rack in "aabb":
        empty.grow(1, {"tablet-server.rack": rack, "default.replication.factor": 2})
    empty.create(buckets=8, properties={})
    placed = empty.buckets()
    assert Counter(n for each in placed for n in each["replicas"]) == dict.fromkeys(range(4), 4)
    assert Counter(each["leader"] for each in placed) == dict.fromkeys(range(4), 2)
    assert all(sum(n < 2 for n in each["replicas"]) == 1 for each in empty.buckets())
    with Wire(empty[3].address) as wire:
        servers = wire.call("metadata").tablet_servers
        assert sorted((f"{each.host}:{each.port}", each.rack) for each in servers) == sorted(
            (node.address, node.settings["tablet-server.rack"]) for node in empty.nodes
        )
        with wire_error(17, "5 replicas need as many servers, but there are 4"):
            wire.create(properties={"table.replication.factor": "5"})


def test_a_write_waits_for_the_followers_unless_the_leaders_word_is_enough(cluster):
    table = cluster.create()
    with Wire(cluster.leader().address) as wire:
        with followers(cluster)[0].inbound.frozen():
            wire.send(request("produce", 1, **write_fields(table, log_batch([event(1)]))))
            assert wire.produce(table, log_batch([event(2)]), acks=1) == 1
            assert wire.offset(table) == 0
        assert wire.receive("produce").buckets[0].offset == 0
        eventually(lambda: wire.offset(table) == 2)
    for node in followers(cluster):
        assert len(list(read_log(node.stored_log(table)))) == 2
        with Wire(node.address) as wire, wire_error(NOT_LEADER):
            wire.fetch(table, 0)


def test_writes_need_the_minimum_of_replicas_in_sync(empty):
    cluster = empty.grow(3, {"log.replica.min-in-sync-replicas-number": 3})
    table = cluster.create()
    leader, [first, _] = cluster.leader(), followers(cluster)
    append(cluster, table, 1)
    first.stop()
    with Wire(leader.address) as wire:
        with wire_error(TOO_FEW_REPLICAS, "2 in-sync", "min-in-sync-replicas-number"):
            wire.produce(table, log_batch([event(2)]))
        wire.produce(table, log_batch([event(3)]), acks=1)
    first.start()
    append(cluster, table, 4)
    assert ids(cluster, table) == [1, 3, 4]


def test_a_follower_that_lags_leaves_the_in_sync_set_and_returns(empty):
    cluster = empty.grow(3, {"log.replica.max-lag-time": "1s"})
    table = cluster.create()
    slow = followers(cluster)[0]
    with slow.inbound.frozen():
        append(cluster, table, 1)
        cluster.until(lambda state: slow.id not in state["buckets"][-1]["in_sync"])
        assert "Bucket 0 of fluss.t has" in cluster.command("status")
        assert cluster.any.metric("freshet_cluster_lagging_replicas") >= 1
    cluster.settle()
    assert slow.stored_log(table) == cluster.leader().stored_log(table)


def test_a_diverged_leader_is_cut_and_a_retry_is_not_doubled(cluster):
    table = cluster.create()
    old, [first, second] = cluster.leader(), followers(cluster)
    with Wire(old.address) as wire:
        writer = wire.new_writer()
        append(cluster, table, 1, writer=writer, sequence=0)
        with first.inbound.frozen(), second.inbound.frozen():
            wire.produce(table, log_batch([event(666)]), acks=1)
            old.kill()
            first.inbound.cut()
            second.inbound.cut()
    assert append(cluster, table, 1, writer=writer, sequence=0) == 0
    assert append(cluster, table, 2, writer=writer, sequence=1) == 1
    assert [row["id"] for *_, row in read_log(old.stored_log(table))] == [1, 666]
    old.start()
    cluster.settle()
    assert cluster.leader() is old
    assert ids(cluster, table) == [1, 2]
    assert len({node.stored_log(table) for node in cluster.nodes}) == 1


def test_a_leader_that_wakes_deposed_serves_nothing(cluster):
    table = cluster.create(key=["id"])
    old = cluster.leader()
    others = followers(cluster)
    with Wire(old.address) as wire, old.to_etcd.frozen(), old.inbound.frozen():
        wire.put(table, kv_batch([event(1, "old")]))
        old.process.send_signal(signal.SIGSTOP)
        cluster.nodes.remove(old)
        try:
            at_leader(cluster, lambda new: new.put(table, kv_batch([event(1, "new")])))
        finally:
            cluster.nodes.insert(old.id, old)
            old.process.send_signal(signal.SIGCONT)
        with wire_error(NOT_LEADER):
            wire.lookup(table, [key_of(1)])
        with wire_error(NOT_LEADER):
            wire.put(table, kv_batch([event(1, "late")]), acks=1)
    others[0].stop()
    assert at_leader(cluster, lambda at: at.lookup(table, [key_of(1)])) == [stored(event(1, "new"))]


def test_a_damaged_replica_is_made_anew(cluster):
    table = cluster.create(key=["id"])
    at_leader(cluster, lambda wire: wire.put(table, kv_batch([event(1), event(2)])))
    node = cluster.leader()
    node.stop()
    next((node.data / "log" / str(table) / "0").glob("*.log")).write_bytes(b"rot")
    node.start()
    cluster.settle()
    assert "copied anew" in node.log
    assert node.get("/healthz") == "ok\n"
    assert at_leader(cluster, lambda wire: wire.lookup(table, [key_of(2)])) == [stored(event(2))]


def test_a_follower_behind_the_retention_starts_where_the_leader_does(empty):
    cluster = empty.grow(3, {"log.retention.check-interval": "100ms"})
    table = cluster.create(properties=THREE | {"table.log.ttl": "1s"})
    absent = cluster.leader()
    with Wire(absent.address) as wire:
        writer = wire.new_writer()
    append(cluster, table, 1, writer=writer, sequence=0)
    absent.stop()
    append(cluster, table, 2, writer=writer, sequence=1)
    eventually(lambda: at_leader(cluster, lambda wire: wire.offset(table, 0)) == 2)
    absent.start()
    cluster.settle()
    assert append(cluster, table, 3, writer=writer, sequence=2) == 2


def test_a_stale_replica_leads_only_once_its_loss_is_accepted(cluster):
    table = cluster.create()
    cluster.settle()
    last, [stale, other] = cluster.leader(), followers(cluster)
    append(cluster, table, 1)
    stale.stop()
    append(cluster, table, 2)
    for node in (other, last):
        node.stop()
        shutil.rmtree(node.data)
    for node in (stale, other, last):
        node.start()
    assert "RED" in cluster.command("status")
    assert "has no leader" in cluster.command("status")
    cluster.command("accept-loss")
    cluster.settle()
    assert ids(cluster, table) == [1]
