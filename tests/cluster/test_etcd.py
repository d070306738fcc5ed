"""An etcd that is restored from a snapshot, and one that is full."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest

from tests.cluster.nodes import Cluster
from tests.cluster.test_membership import cannot_start
from tests.cluster.test_replication import append, followers, ids
from tests.commands import freshet
from tests.refusals import sql_error
from tests.waiting import eventually
from tests.wire import Wire
from tools.etcd import Etcd

SETTINGS = {"cluster.lease": "2s", "default.replication.factor": 3}
LIST_KEYS = ("get", "/", "--prefix", "--keys-only")
RESTORED = "etcd has been restored from a snapshot"


@pytest.fixture
def cluster(tmp_path):
    """It has an etcd of its own."""
    etcd = Etcd(tmp_path / "etcd", options={"quota-backend-bytes": 4 << 20})
    with etcd, Cluster(tmp_path, etcd, SETTINGS) as cluster:
        cluster.grow(3).settle()
        yield cluster


def revision(etcd):
    status = json.loads(etcd.control("endpoint", "status", "--write-out=json"))
    return status[0]["Status"]["header"]["revision"]


def start_together(nodes):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: node.start(), nodes))


def health_of(node):
    try:
        return node.get("/healthz")
    except HTTPError as error:
        with error:
            return error.read().decode()


def test_running_nodes_stop_at_a_restore_and_a_restart_brings_every_change_back(cluster):
    db = cluster[0].db
    db.sql("CREATE TABLE old (id INT); CREATE TABLE dropped (id INT); INSERT INTO old VALUES (1)")
    snapshot = cluster.etcd.save()
    db.sql("DROP TABLE dropped; ALTER TABLE old ADD COLUMN n INT; INSERT INTO old VALUES (2, 2)")
    db.sql("CREATE TABLE new (id INT PRIMARY KEY); INSERT INTO new VALUES (3)")
    cluster.etcd.restore(snapshot)
    for node in cluster.nodes:
        eventually(lambda node=node: RESTORED in health_of(node))
    with sql_error("503", RESTORED, "restart all nodes"):
        db.sql("CREATE TABLE refused (id INT)")
    assert RESTORED in freshet("status", "--server", cluster[1].http, status=1)
    assert cluster[1].metric("freshet_cluster_has_lease") == 0

    for node in cluster.nodes:
        node.stop()
    start_together(cluster.nodes)
    db.sql("CREATE TABLE newer (id INT); INSERT INTO newer VALUES (4); INSERT INTO new VALUES (5)")
    assert db.sql("SHOW TABLES") == [["new"], ["newer"], ["old"]]
    assert db.sql("FROM old ORDER BY id") == [[1, None], [2, 2]]
    assert db.sql("FROM new ORDER BY id") == [[3], [5]]
    assert db.sql("FROM newer") == [[4]]
    cluster.settle()


@pytest.mark.slow
@pytest.mark.parametrize("running", [False, True])
def test_no_stale_replica_is_elected_though_the_revision_has_passed_the_old_one(cluster, running):
    table = cluster.create()
    append(cluster, table, 1)
    snapshot = cluster.etcd.save()
    stale, others = cluster.leader(), followers(cluster)
    stale.stop()
    append(cluster, table, 2)
    with Wire(others[0].address) as wire:
        writer = wire.new_writer()
    epoch, before = cluster.buckets()[0]["epoch"], revision(cluster.etcd)
    for node in [] if running else others:
        node.kill()
    with others[0].to_etcd.frozen(), others[1].to_etcd.frozen():
        cluster.etcd.restore(snapshot)
        while revision(cluster.etcd) <= before:
            cluster.etcd.control("put", "/another/program", "")
    for node in others if running else []:
        eventually(lambda node=node: RESTORED in health_of(node))
        node.stop()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(stale.start)
        eventually(lambda: "restarted too" in stale.log or first.done())
        start_together(others)
        first.result()
    assert ids(cluster, table) == [1, 2]
    assert cluster.buckets()[0]["epoch"] > epoch
    with Wire(stale.address) as wire:
        assert wire.new_writer() > writer
    append(cluster, table, 3)
    cluster.settle()
    eventually(lambda: len({node.stored_log(table) for node in cluster.nodes}) == 1)


@pytest.mark.slow
def test_a_snapshot_that_lacks_nothing_needs_no_restart(cluster):
    table = cluster.create()
    append(cluster, table, 1)
    cluster.settle()
    cluster.etcd.restore(cluster.etcd.save())
    append(cluster, table, 2)
    cluster.create("later")
    assert ids(cluster, table) == [1, 2]


@pytest.mark.slow
def test_the_same_snapshot_is_restored_twice_and_a_disk_is_lost_with_it(cluster):
    snapshot, db = cluster.etcd.save(), cluster[0].db
    # They take several changes of etcd to put back.
    for name in "abc":
        db.sql(f"CREATE TABLE {name} (id INT) WITH ('note' = '{'x' * 300_000}')")
    for number in range(2):
        db.sql(f"CREATE TABLE t{number} (id INT); INSERT INTO t{number} VALUES ({number})")
        for node in cluster.nodes:
            node.kill()
        shutil.rmtree(cluster[number].data)
        cluster.etcd.restore(snapshot)
        with ThreadPoolExecutor() as pool:
            first = pool.submit(cluster[2].start)
            eventually(lambda: "/offer/2" in cluster.etcd.control(*LIST_KEYS))
            start_together(cluster.nodes[:2])
            first.result()
        cluster.settle()
    assert db.sql("FROM t0 UNION ALL FROM t1 ORDER BY id") == [[0], [1]]
    assert len(db.sql("SHOW TABLES")) == 5


@pytest.mark.slow
def test_a_folder_that_has_gone_another_way_since_the_snapshot_is_refused(cluster):
    astray, others = cluster[2], cluster.nodes[:2]
    astray.stop()
    snapshot = cluster.etcd.save()
    cluster[0].db.sql("CREATE TABLE kept (id INT); INSERT INTO kept VALUES (1)")
    for node in others:
        node.kill()
    cluster.etcd.restore(snapshot)
    # It cannot know better, and gives another table the same id.
    astray.start()
    astray.db.sql("CREATE TABLE other (s STRING) WITH ('table.replication.factor' = '1')")
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(start_together, others)
        eventually(lambda: RESTORED in health_of(astray))
        astray.stop()
        cannot_start(astray, "may not fit the catalog")
        starting.result()
    shutil.rmtree(astray.data)
    astray.start()
    cluster.settle()
    assert astray.db.sql("SHOW TABLES") == [["kept"]]
    assert astray.db.sql("FROM kept") == [[1]]


@pytest.mark.slow
def test_a_full_etcd_shows_and_all_goes_on_once_it_has_room(cluster):
    etcd, table = cluster.etcd, cluster.create()
    leader, [witness, _] = cluster.leader(), followers(cluster)
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        for _ in range(1000):
            etcd.control("put", "/another/program", "x" * 100_000)
    assert "space exceeded" in refusal.value.output
    eventually(lambda: "NOSPACE" in cluster.command("status"), 20)
    assert cluster.state()["health"] == "YELLOW"
    eventually(lambda: witness.metric("freshet_cluster_etcd_full") == 1)
    assert "alarm disarm" in freshet("status", "--server", witness.http, status=1)
    with sql_error("507", "etcd is full"):
        witness.db.sql("CREATE TABLE later (id INT)")
    append(cluster, table, 1)

    leader.kill()
    cluster.until(lambda state: state["health"] == "RED")
    assert "etcd is full" in cluster.command("status")
    etcd.control("compact", "--physical", str(revision(etcd)))
    etcd.control("defrag")
    etcd.control("alarm", "disarm")
    append(cluster, table, 2)
    witness.db.sql("CREATE TABLE later (id INT)")
    leader.start()
    cluster.settle()
    assert ids(cluster, table) == [1, 2]
    eventually(lambda: witness.metric("freshet_cluster_etcd_full") == 0)
    assert "NOSPACE" not in witness.get("/v1/status")
