"""Founding, joining, the shared catalog, and who may speak as a node."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.batches import key_of, kv_batch, log_batch, stored
from tests.client import Client, event
from tests.cluster.nodes import BRISK, THREE, Cluster
from tests.cluster.test_replication import append, at_leader, ids
from tests.product.test_docs import blocks, run_script
from tests.refusals import wire_error
from tests.stream.topics import Query
from tests.waiting import eventually
from tests.wire import Wire, WireError, fetch_fields, frame
from tools.etcd import Etcd
from tools.server import Server
from tools.warehouse import SqlError, Warehouse

PEER_CALL = 20002


def cannot_start(server, text):
    with pytest.raises(RuntimeError, match=text):
        server.start()


def test_a_single_nodes_data_becomes_the_first_node(empty, new_java):
    first = empty.new()
    with Server(first.data.parent) as alone, Wire(alone.address) as wire:
        table = wire.create("t", key=["id"], properties={"table.replication.factor": "1"})
        wire.put(table, kv_batch([event(1)]))
        Warehouse(alone.http).sql("INSERT INTO t VALUES (2, 'n2', 20)")
        alone.kill()
    first.start()
    empty.grow(2)
    change = {"set": ["table.replication.factor", "3"]}
    new_java.connect(empty.bootstrap).alterTable("fluss.t", [change], False)
    empty.until(lambda state: all(len(each["in_sync"]) == 3 for each in state["buckets"]))
    first.stop()
    found = at_leader(empty, lambda wire: wire.lookup(table, [key_of(1), key_of(2)]))
    assert found == [stored(event(1)), stored(event(2))]
    cannot_start(Server(first.data.parent), "belongs to a cluster")


def test_its_labels_rollups_queries_and_old_rows_come_with_it(empty):
    first = empty.new(BRISK)
    with Server(first.data.parent, BRISK) as alone:
        db = Warehouse(alone.http)
        db.sql("CREATE TABLE t (id INT) WITH ('table.log.ttl' = '1s'); CREATE TABLE copy (id INT)")
        db.sql("CREATE MATERIALIZED VIEW ids AS SELECT id, count(*) FROM t GROUP BY id")
        query = Query(
            db, "INSERT INTO copy SELECT id FROM t WITH ('starting.position' = 'earliest')"
        )
        db.load("t", "1", label="once")
        query.until(written=1)
        prepared = db.load("t", "2", two_phase_commit="true")["TxnId"]
        eventually(lambda: not list(alone.data.glob("log/1/0/*00000.log")))
    first.start()
    empty.grow(2, BRISK)
    empty.until(lambda state: all(len(each["in_sync"]) == 3 for each in state["buckets"]))
    first.stop()
    db = empty[2].db
    db.decide("commit", txn_id=prepared)
    assert db.try_load("t", "1", label="once")["Status"] == "Label Already Exists"
    db.load("t", "3")
    assert db.sql("FROM ids ORDER BY id") == [[1, 1], [2, 1], [3, 1]]
    eventually(lambda: db.sql("FROM copy ORDER BY id") == [[1], [2], [3]])


def test_a_folder_joins_only_its_own_cluster_under_its_own_id(empty):
    first = empty.new().start()
    late = empty.new()
    with Server(late.data.parent) as alone, Wire(alone.address) as wire:
        wire.create("own")
    cannot_start(late, "has tables of its own")
    with Server(late.data.parent) as alone:
        assert Warehouse(alone.http).sql("SHOW TABLES") == [["own"]]
    cannot_start(empty.new({"tablet-server.id": 0, "cluster.lease": "2s"}), "id 0 is in use")
    first.stop()
    for name, value, text in [
        ("tablet-server.id", 5, "is the data of server 0"),
        ("cluster.name", "another", "a cluster that this etcd does not have"),
    ]:
        cannot_start(Server(first.data.parent, first.settings | {name: value}), text)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"tablet-server.id": None}, "needs a tablet-server.id"),
        ({"bind.listeners": "PEER://0.0.0.0:0", "advertised.listeners": None}, "advertised"),
        ({"cluster.etcd.endpoints": "https://127.0.0.1:1,127.0.0.1:2"}, "all endpoints"),
        ({"cluster.etcd.ssl.ca-file": "ca.pem"}, "https://"),
        ({"cluster.etcd.endpoints": "etcd.invalid:2379"}, "write https://etcd.invalid:2379"),
        ({"cluster.lease": "1s"}, "2 seconds to 5 minutes"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(empty, settings, text):
    node = empty.new(settings)
    node.settings = {name: value for name, value in node.settings.items() if value is not None}
    cannot_start(node, text)


def test_a_newer_cluster_is_refused_by_its_version(empty):
    key = f"/freshet/{empty.folder.name}/cluster"
    empty.etcd.control("put", key, json.dumps({"version": 3}))
    cannot_start(empty.new(), "format version 3")


@pytest.mark.slow
def test_the_version_is_raised_only_once_no_earlier_node_runs(empty):
    earlier = empty.new().start()
    key = f"/freshet/{empty.folder.name}/cluster"
    founding = json.loads(empty.etcd.control("get", key, "--print-value-only"))
    empty.etcd.control("put", key, json.dumps(founding | {"version": 1}))
    later = empty.new()
    cannot_start(later, "server 0 runs an earlier version of Freshet; stop all nodes")
    earlier.stop()
    later.start()
    assert json.loads(empty.etcd.control("get", key, "--print-value-only")) == founding


async def test_any_node_changes_the_catalog_and_all_see_it_at_once(cluster):
    def create(node):
        with Wire(node.address) as wire:
            writers = [wire.new_writer() for _ in range(3)]
            own = wire.create(f"of{node.id}")
            try:
                return writers, own, wire.create("contested")
            except WireError as error:
                return writers, own, -error.code

    with ThreadPoolExecutor() as pool:
        writers, own, contested = zip(*pool.map(create, cluster.nodes), strict=True)
    assert len({writer for some in writers for writer in some}) == 9
    assert len(set(own)) == 3
    assert sorted(contested)[:2] == [-8, -8]
    async with Client(cluster[0].address, "shop") as one, Client(cluster[2].address) as other:
        await one.create(partition_keys=["name"], bucket_count=100, properties=THREE)
        assert await other.admin.list_tables("shop") == ["t"]
        for name in "abc":
            await other.admin.create_partition(one.path(), {"name": name})
        assert sorted(await one.partitions()) == ["a", "b", "c"]
        assert cluster.state()["health"] == "GREEN"
        await other.admin.drop_database("shop", False, True)
        assert not await one.admin.database_exists("shop")
    cluster.until(lambda state: state["servers"][0]["replicas"] == 8)


def test_a_node_catches_up_after_etcd_has_compacted_what_it_missed(cluster):
    dropped = cluster.create("dropped")
    append(cluster, dropped, 1)
    absent = cluster[2]
    with absent.to_etcd.frozen(), Wire(cluster[0].address) as wire:
        cluster.until(lambda state: state["servers"][2]["state"] == "DOWN")
        wire.call("drop_table", path={"database": "fluss", "table": "dropped"}, ignore_if_missing=0)
        table = cluster.create("t")
        status = json.loads(cluster.etcd.control("endpoint", "status", "--write-out=json"))
        cluster.etcd.control("compact", str(status[0]["Status"]["header"]["revision"]))
        absent.to_etcd.cut()
    append(cluster, table, 2)
    cluster.settle()
    assert absent.stored_log(table)
    eventually(lambda: not absent.stored_log(dropped))


def test_the_cluster_outlives_the_member_of_etcd_that_it_uses(tmp_path):
    members = [Etcd(tmp_path / f"etcd{i}") for i in range(3)]
    endpoints = {"cluster.etcd.endpoints": ",".join(member.url for member in members)}
    try:
        for member in members:
            member.members = members
            member.launch()
        with Cluster(tmp_path, members[0], endpoints) as cluster:
            table = cluster.grow(3).create()
            members[0].kill()
            append(cluster, table, 1)
            cluster.leader().kill()
            append(cluster, table, 2)
            assert ids(cluster, table) == [1, 2]
    finally:
        for member in members:
            member.kill()


def test_a_client_cannot_pose_as_a_node(cluster):
    table = cluster.create()
    leader = cluster.leader()
    with Wire(leader.address) as wire, cluster[(leader.id + 1) % 3].inbound.frozen():
        wire.produce(table, log_batch([event(1)]), acks=1)
        fields = fetch_fields(table, 0) | {"follower_id": (leader.id + 1) % 3}
        assert not wire.call("fetch", **fields).tables[0].buckets[0].records
        assert wire.offset(table) == 0
    with Wire(leader.address) as wire:
        wire.send(frame(PEER_CALL))
        assert wire.socket.recv(1)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with pytest.raises(OSError):
            context.wrap_socket(wire.socket)


def test_a_node_with_another_secret_is_sent_nothing(empty):
    first = empty.new().start()
    key = f"/freshet/{empty.folder.name}/cluster"
    founding = json.loads(empty.etcd.control("get", key, "--print-value-only"))
    empty.etcd.control("put", key, json.dumps(founding | {"secret": "another"}))
    stranger = empty.new().start()
    table = empty.create(properties={"table.replication.factor": "2"})
    at_leader(empty, lambda wire: wire.produce(table, log_batch([event(1)]), acks=1))
    eventually(lambda: "the cluster's secret" in empty.leader().log)
    assert not empty.other_than(empty.leader()).stored_log(table)
    assert founding["secret"] not in first.log + json.dumps(empty.state())
    stranger.kill()
    first.kill()


@pytest.mark.parametrize("encrypted", [False, True])
def test_tls_hides_the_rows_between_nodes_unless_both_turn_it_off(tmp_path, certificate, encrypted):
    off = {"cluster.ssl.enabled": False}
    files = {"ca": certificate, "cert": certificate, "key": certificate.with_suffix(".key")}
    settings = {f"cluster.etcd.ssl.{name}-file": path for name, path in files.items()}
    with Etcd(tmp_path / "etcd", certificate) as etcd, Cluster(tmp_path, etcd, settings) as cluster:
        follower = cluster.grow(2, off).new({} if encrypted else off)
        follower.inbound.seen = bytearray()
        follower.start()
        table = cluster.create()
        batch = log_batch([event(1, "a telltale" * 50_000)], compression=None)
        at_leader(cluster, lambda wire: wire.produce(table, batch))
        assert b"a telltale" in follower.stored_log(table)
        assert (b"a telltale" in follower.inbound.seen) != encrypted


def test_a_single_node_says_that_it_is_no_cluster(shared):
    with pytest.raises(SqlError, match=r"^400.*this is a single node"):
        Warehouse(shared.http).call("GET", "/v1/cluster")
    with Wire(shared.address) as wire, wire_error(2, "single node"):
        wire.call("add_tag", servers=[0], tag=1)


def test_the_manuals_example_runs(empty):
    [yaml] = blocks("docs/cluster.md", "yaml")
    given = dict(line.split(": ") for line in yaml.splitlines())
    own = ("cluster.etcd.endpoints", "tablet-server.id", "bind.listeners")
    empty.grow(4, {name: value for name, value in given.items() if name not in own})
    empty.create(buckets=4, properties={})
    [script] = blocks("docs/cluster.md", "sh")
    assert "9 buckets" in run_script(script, empty.any, empty.folder)
    assert [each["replicas"] for each in empty.state()["servers"]] == [9, 9, 9, 0]
