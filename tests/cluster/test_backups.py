"""Backups of a whole cluster."""

import contextlib
import itertools

import pytest

from tests.background import Background
from tests.batches import kv_batch, log_batch
from tests.client import event
from tests.cluster.nodes import BRISK, Cluster
from tests.commands import freshet
from tests.product.test_backup import FILL, back_up, flip, restored
from tests.waiting import eventually
from tests.wire import Wire
from tools.warehouse import Warehouse

SPREAD = "'bucket.num' = '6', 'bucket.key' = 'id'"
MIN_IN_SYNC = "log.replica.min-in-sync-replicas-number"


def lines(ids, text):
    return "".join(f"{n}\t{text}\n" for n in ids)


def ids_of(db, table):
    return db.arrow(f"SELECT id FROM {table} ORDER BY id")["id"].to_pylist()


@pytest.fixture
def second(etcd, tmp_path):
    """Another cluster, which has no nodes yet."""
    with Cluster(tmp_path / f"{tmp_path.name}-second", etcd) as cluster:
        yield cluster


def test_it_is_restored_as_a_single_node_and_as_a_cluster_of_another_size(empty, second, tmp_path):
    cluster, place = empty.grow(3, BRISK), tmp_path / "backups"
    db = cluster[0].db
    db.sql(f"""CREATE TABLE log (id BIGINT, text STRING) WITH ({SPREAD}, 'table.log.ttl' = '1s');
        CREATE TABLE keyed (id BIGINT PRIMARY KEY, text STRING) WITH ({SPREAD},
            'table.log.ttl' = '1s');
        CREATE MATERIALIZED VIEW sizes AS SELECT id % 2 AS odd, count(*) FROM keyed GROUP BY odd;
        {FILL.format("log", 0, 1000)}; {FILL.format("keyed", 0, 1000)}""")
    # The keys are then only in the leaders' key stores.
    eventually(lambda: not any(list(n.data.glob("log/2/*/*00000.log")) for n in cluster.nodes))
    db.load("log", lines(range(1000, 1010), "once"), label="once")
    large = lines(range(1010, 5000), "x" * 200)
    prepared = db.load("log", large, two_phase_commit="true")["TxnId"]
    with Wire(cluster[0].address) as wire:
        wire.call("alter_settings", changes=[{"name": MIN_IN_SYNC, "value": "2", "kind": 0}])
    cluster[0].kill()
    cluster[1].db.sql("DELETE FROM keyed WHERE id >= 900")
    back_up(cluster[2], place)
    cluster[1].db.sql("DELETE FROM keyed")

    def check(db):
        assert db.try_load("log", "0\tagain", label="once")["Status"] == "Label Already Exists"
        assert ids_of(db, "log") == list(range(1010))
        db.decide("commit", txn_id=prepared)
        assert ids_of(db, "log") == list(range(5000))
        db.sql(f"{FILL.format('keyed', 800, 950)}")
        assert ids_of(db, "keyed") == list(range(950))
        assert db.sql("FROM sizes ORDER BY odd") == [[0, 475], [1, 475]]

    with restored(tmp_path / "alone", place) as alone:
        check(Warehouse(alone.http))

    founder = second.new(BRISK | {MIN_IN_SYNC: 2})
    assert "Nothing is damaged" in freshet("restore", place, founder.data)
    founder.start()
    second.grow(3, BRISK).command("rebalance")
    second.settle()
    # Replicas compare their logs by epochs, which must go on rising.
    before = max(each["epoch"] for each in cluster.state()["buckets"])
    assert min(each["epoch"] for each in second.buckets("log")) > before > 1
    founder.kill()
    check(second[3].db)


@pytest.mark.slow
def test_each_one_under_load_is_one_moment_of_all_nodes(empty, tmp_path):
    cluster = empty.grow(3, BRISK | {"log.segment.file-size": "16kb"})
    done = {"loads": 0, "turns": 0}
    cluster[0].db.sql(f"""CREATE TABLE loaded (id INT, load INT) WITH ({SPREAD});
        CREATE TABLE totals (load INT PRIMARY KEY, n BIGINT)
          WITH ('bucket.num' = '3', 'table.merge-engine' = 'aggregation', 'fields.n.agg' = 'sum');
        INSERT INTO totals SELECT load, 1 FROM loaded WITH ('starting.position' = 'earliest')""")
    tables = {f"t{n}": cluster.create(f"t{n}", key=["id"] if n % 2 else None) for n in range(6)}
    cluster.settle()
    leaders = [cluster.leader(name) for name in tables]
    assert len(set(leaders)) == 3

    def load():
        for node in itertools.cycle(cluster.nodes):
            if background.stop.is_set():
                return
            number = done["loads"]
            node.db.load("loaded", lines(range(number * 50, number * 50 + 50), number))
            done["loads"] += 1

    def take_turns():
        """Each write begins once the one before it, at another leader, is acknowledged."""
        with contextlib.ExitStack() as stack:
            wires = [stack.enter_context(Wire(leader.address)) for leader in leaders]
            while not background.stop.is_set():
                turn = done["turns"]
                wire, table = wires[turn % 6], tables[f"t{turn % 6}"]
                if turn % 2:
                    wire.put(table, kv_batch([event(turn)]))
                else:
                    wire.produce(table, log_batch([event(turn)]))
                done["turns"] += 1

    promised = [dict(done)]
    with Background() as background:
        background.start(load)
        background.start(take_turns)
        for node in cluster.nodes * 2:
            eventually(lambda: all(done[kind] > n + 10 for kind, n in promised[-1].items()))
            promised.append(dict(done))
            back_up(node, tmp_path / "backups")
    for node in cluster.nodes:
        eventually(lambda node=node: not any((node.data / "scratch").glob("backup*")))

    for number, least in enumerate(promised[1:], 1):
        with restored(tmp_path / f"copy{number}", tmp_path / "backups", "--backup", number) as copy:
            db = Warehouse(copy.http)
            loads = db.sql("SELECT load, count(*) FROM loaded GROUP BY load ORDER BY load")
            assert loads == [[n, 50] for n in range(max(len(loads), least["loads"]))]
            eventually(lambda db=db, loads=loads: db.sql("FROM totals ORDER BY load") == loads)
            turns = sorted(turn for name in tables for turn in ids_of(db, name))
            assert turns == list(range(max(len(turns), least["turns"])))


def test_damage_on_another_node_fails_it_and_writes_go_on(cluster, tmp_path):
    db = cluster.any.db
    db.sql(f"CREATE TABLE t (id INT, text STRING); {FILL.format('t', 0, 1000)}")
    leader = cluster.leader()
    [path] = leader.data.glob("log/[!0]*/0/*.log")
    flip(path)
    refusal = back_up(cluster.other_than(leader), tmp_path / "backups", status=1)
    assert f"no backup is taken of damaged data: on server {leader.id}" in refusal
    assert str(path) in refusal
    db.sql("CREATE TABLE other AS SELECT 1 AS id")
    assert ids_of(db, "other") == [1]
