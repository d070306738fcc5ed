"""Snapshots, leases and producers' offsets, through Fluss's Java client."""

import shutil

import pytest

from tests.agents import fails
from tests.waiting import eventually
from tools.server import Server

COLUMNS = {"id": "INTEGER", "name": "STRING"}
BRISK = {
    "kv.snapshot.interval": "100ms",
    "kv.snapshot.num-retained": 1,
    "log.retention.check-interval": "100ms",
    "log.flush.offset.checkpoint-interval": "100ms",
}


def snapshot_at(java, table, offset):
    """Waits for bucket 0's snapshot of the log up to there, and returns its id."""
    eventually(lambda: java.getLatestKvSnapshots(table)["logOffsets"] == [[0, offset]])
    return java.getLatestKvSnapshots(table)["snapshotIds"][0][1]


def folders(root):
    return sorted(path.name for path in root.glob("kv-*/*"))


def test_the_java_client_opens_a_snapshot_and_a_lease_keeps_it(any_java, tmp_path):
    remote = tmp_path / "remote files"
    with Server(tmp_path, BRISK | {"remote.data.dir": f"file://{remote}"}) as server:
        java = any_java.connect(server.address)
        table = java.create("fluss.t", COLUMNS, key=["id"])
        bucket = [java.getTableInfo(table)["tableId"], 0]

        def lease(method, *arguments):
            return java.call("lease", name="l", millis=60_000, method=method, arguments=arguments)

        rows = [[n, f"row {n}"] for n in range(20_000)]
        java.write(table, rows)
        first = snapshot_at(java, table, 20_000)
        assert lease("acquireSnapshots", [[bucket, first]]) == {"unavailableSnapshots": []}
        lease("renew")
        server.kill()

        java.connect(server.start().address).write(table, rows, delete=True)
        second = snapshot_at(java, table, 40_000)
        assert sorted(java.call("batch", table=table, snapshot=first)) == rows
        assert java.call("batch", table=table, snapshot=second) == []

        lease("releaseSnapshots", [bucket])
        eventually(lambda: len(folders(remote)) == 1)
        with fails("KvSnapshotNotExist"):
            java.getKvSnapshotMetadata(bucket, first)
        assert lease("acquireSnapshots", [[bucket, first]])["unavailableSnapshots"]
        lease("dropLease")
        java.dropTable(table, False)
        eventually(lambda: not folders(remote))


@pytest.mark.parametrize("lost", ["keys", "snapshots"])
@pytest.mark.slow_after_first
def test_rows_outlive_their_changelog_and_either_store(java1, tmp_path, lost):
    with Server(tmp_path, BRISK) as server:
        java1.connect(server.address)
        table = java1.create("fluss.t", COLUMNS, key=["id"], properties={"table.log.ttl": "1ms"})
        java1.write(table, [[1, "a"], [2, "b"]])
        eventually(lambda: not list(server.data.glob("log/*/0/*00000.log")))
        server.stop()
        shutil.rmtree(server.data / lost)

        java1.connect(server.start().address).write(table, [[2, "c"]])
        assert java1.call("batch", table=table) == [[1, "a"], [2, "c"]]
        eventually(lambda: folders(server.data / "snapshots"))
        latest = snapshot_at(java1, table, 4)
        assert java1.call("batch", table=table, snapshot=latest) == [[1, "a"], [2, "c"]]
        table_id = java1.getTableInfo(table)["tableId"]
        assert str(latest) in str(java1.listKvSnapshots(table_id, None))
        assert java1.listRemoteLogManifests(table_id, None) == []


def test_producer_offsets_are_set_once_and_outlive_a_crash(any_java, tmp_path):
    with Server(tmp_path) as server:
        java = any_java.connect(server.address)
        table = java.getTableInfo(java.create("fluss.t", COLUMNS, key=["id"]))["tableId"]
        assert java.registerProducerOffsets("job", [[[table, 0], 5]]) == "CREATED"
        assert java.registerProducerOffsets("job", [[[table, 0], 9]]) == "ALREADY_EXISTS"
        server.kill()
        java.connect(server.start().address)
        [[found, [[bucket, offset]]]] = java.getProducerOffsets("job")["tableOffsets"]
        assert (found, bucket["bucket"], offset) == (table, 0, 5)
        java.deleteProducerOffsets("job")
        assert java.getProducerOffsets("job") is None
        with fails("InvalidProducerId"):
            java.getProducerOffsets("a/b")
