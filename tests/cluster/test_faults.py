"""Seeded faults under load. FRESHET_FAULT_SECONDS and FRESHET_FAULT_SEED choose another run."""

import contextlib
import copy
import operator
import os
import random
import shutil
import signal
import time

import pytest

from tests.batches import read_log
from tests.cluster.history import BUCKETS, Bucket, History, Loads, new_rows, working
from tests.cluster.nodes import BRISK, Cluster
from tests.waiting import eventually
from tests.wire import Wire, WireError
from tools.etcd import Etcd

STALL_SECONDS = 60
SETTINGS = BRISK | {
    "kv.snapshot.interval": "500ms",
    "log.retention.check-interval": "500ms",
    "log.flush.offset.checkpoint-interval": "1s",
    "rowset.interval": "500ms",
    "cluster.lease": "2s",
    "log.replica.max-lag-time": "2s",
    "log.segment.file-size": "64kb",
    "log.checkpoint.size": "256kb",
}


@contextlib.contextmanager
def killed(cluster, node):
    node.kill()
    yield
    node.start()


@contextlib.contextmanager
def stopped(cluster, node):
    node.stop()
    yield
    node.start()


@contextlib.contextmanager
def wiped(cluster, node):
    # Until a wiped disk has been refilled, each write has one copy less.
    cluster.until(lambda state: state["health"] == "GREEN")
    with killed(cluster, node):
        shutil.rmtree(node.data)
        yield


@contextlib.contextmanager
def paused(cluster, node):
    node.process.send_signal(signal.SIGSTOP)
    yield
    node.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def unreachable(cluster, node):
    with node.inbound.frozen():
        yield


@contextlib.contextmanager
def without_etcd(cluster, node):
    with node.to_etcd.frozen():
        yield


@contextlib.contextmanager
def isolated(cluster, node):
    with unreachable(cluster, node), without_etcd(cluster, node):
        yield


@contextlib.contextmanager
def deaf_to_etcd(cluster, node):
    """What it asks for is done, but it is not told."""
    node.to_etcd.mute = True
    yield
    node.to_etcd.cut()
    node.to_etcd.mute = False


@contextlib.contextmanager
def killed_ahead(cluster, node):
    """It dies with writes that the others have not been sent."""
    others = [other.inbound for other in cluster.nodes if other is not node]
    with others[0].frozen(), others[1].frozen():
        time.sleep(0.3)
        node.kill()
        for proxy in others:
            proxy.cut()
    yield
    node.start()


@contextlib.contextmanager
def all_killed(cluster, _):
    for node in cluster.nodes:
        node.kill()
    yield
    for node in cluster.nodes:
        node.start()


@contextlib.contextmanager
def etcd_killed(cluster, _):
    cluster.etcd.kill()
    yield
    cluster.etcd.start()


FAULTS = [
    killed_ahead,
    isolated,
    wiped,
    paused,
    etcd_killed,
    deaf_to_etcd,
    unreachable,
    without_etcd,
    killed,
    stopped,
    all_killed,
]


def await_writes(buckets, loads):
    def counts():
        writes = [sum(bucket.history.acknowledged.values()) // 4 for bucket in buckets]
        return [*writes, *loads.acknowledged.values()]

    before = counts()
    try:
        eventually(lambda: all(map(operator.gt, counts(), before)), STALL_SECONDS)
    except AssertionError:
        # A writer whose rows have been lost is refused from then on.
        cluster = loads.cluster
        print(before, counts(), loads.last, cluster.command("status"), sep="\n")
        for bucket in buckets:
            history = copy.deepcopy(bucket.history)
            leader = cluster.leader("keyed" if bucket.keyed else "log", bucket.index)
            log = new_rows(read_log(leader.stored_log(bucket.table, bucket.index)))
            assert list(history.violations(log))[:5] == []
        raise


def scores_at(node, bucket):
    with Wire(node.address) as wire, contextlib.suppress(WireError):
        return bucket.scores(wire)


def check(cluster, buckets, loads):
    """Compares the replicas' files, and has each node lead in turn to show its rows."""
    # A replica that has diverged may never be in sync again, which its log explains.
    with contextlib.suppress(AssertionError):
        cluster.settle()
    assert loads.faults[:5] == []
    scores = {}
    for bucket in buckets:

        def logs(bucket=bucket):
            return {node.stored_log(bucket.table, bucket.index) for node in cluster.nodes}

        with contextlib.suppress(AssertionError):
            eventually(lambda: len(logs()) == 1, 20)
        *others, longest = sorted(logs(), key=len)
        assert all(map(longest.startswith, others)), "diverged: the replicas' logs differ"
        assert not others, "a replica stays behind"
        log = new_rows(read_log(longest))
        assert list(bucket.history.violations(log))[:5] == []
        last = {key: score for _, key, score in log}
        if bucket.keyed:
            assert bucket.history.lookups
            scores[bucket] = [last[key] for key in bucket.keys]
    cluster.settle()
    for node in cluster.nodes:
        with cluster.tagged(*(each.id for each in cluster.nodes if each is not node)):
            cluster.until(lambda state, n=node.id: {b["leader"] for b in state["buckets"]} == {n})
            for bucket, expected in scores.items():
                eventually(lambda at=(node, bucket), wanted=expected: scores_at(*at) == wanted)
            assert list(loads.violations(node.db)) == []


def run(folder, seed, faults):
    """`faults` gives, for the generator, each fault with how long it lasts."""
    generator = random.Random(seed)
    with Etcd(folder / "etcd") as etcd, Cluster(folder, etcd, SETTINGS) as cluster:
        cluster.grow(3)
        tables = {False: cluster.create("log", buckets=BUCKETS)}
        tables[True] = cluster.create("keyed", key=["id"], buckets=BUCKETS)
        buckets = [
            Bucket(cluster, tables[keyed], i, keyed) for keyed in tables for i in range(BUCKETS)
        ]
        loads = Loads(cluster)
        cluster.settle()
        with working(buckets, loads):
            await_writes(buckets, loads)
            for fault, seconds in faults(generator):
                node = generator.choice(cluster.nodes)
                print(f"{time.strftime('%X')} {fault.__name__} {node.id} for {seconds:.1f} s")
                with fault(cluster, node):
                    time.sleep(seconds)
                assert loads.faults[:5] == []
                if generator.random() < 0.6:
                    await_writes(buckets, loads)
            await_writes(buckets, loads)
        check(cluster, buckets, loads)
        print(sum(sum(each.history.acknowledged.values()) for each in buckets), "writes")
        print(sum(loads.acknowledged.values()), "loads")


def test_nothing_acknowledged_is_lost_or_stale(tmp_path):
    run(tmp_path, 1, lambda _: [(fault, 3.2) for fault in FAULTS[:5]])


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_the_same_under_random_faults(tmp_path):
    def faults(generator):
        end = time.monotonic() + float(os.environ.get("FRESHET_FAULT_SECONDS", 300))
        while time.monotonic() < end:
            yield generator.choice(FAULTS), generator.uniform(0, 5)

    run(tmp_path, int(os.environ.get("FRESHET_FAULT_SEED", 2)), faults)


@pytest.mark.parametrize(
    ("scores", "history", "verdict"),
    [
        ([1, 2, 3], History({7: 2}, lookups=[(7, 2, 3)], fetched=[(1, 7, 2)]), []),
        ([1, 3], History({7: 3}), ["lost"]),
        ([1, 2, 2], History({7: 2}), ["doubled"]),
        ([2, 1], History({7: 2}), ["reordered"]),
        ([1, 2], History({7: 2}, lookups=[(7, 2, 1)]), ["stale"]),
        ([1], History({7: 1}, fetched=[(1, 7, 2)]), ["lost"]),
        ([1], History({7: 1}, offsets=[(5, 7, 1)]), ["lost"]),
    ],
)
def test_the_checker_finds_each_kind_of_violation(scores, history, verdict):
    log = [(offset, 7, score) for offset, score in enumerate(scores)]
    assert [text.partition(":")[0] for text in history.violations(log)] == verdict
