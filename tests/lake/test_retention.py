"""What a lake table's own properties, tags and branches ask to be kept."""

import json
import time

import pyarrow.parquet as pq
import pytest

from tests.lake.conftest import local_lakes
from tests.lake.model import Model
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

pytestmark = pytest.mark.slow
HOUR = 3_600_000
NO_COMPACTION = {"table.datalake.auto-compaction": "false"}


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, local_lakes(tmp_path) | {"lake.snapshot.retention": "100ms"}) as server:
        yield server


@pytest.fixture
def db(server):
    return Warehouse(server.http)


def await_sweeps(folder):
    """Waits until what is garbage now would have been noted, and then removed."""
    for _ in range(3):
        start = time.time_ns()
        eventually(
            lambda t=start: any(p.stat().st_mtime_ns > t for p in folder.rglob("garbage.json"))
        )


def newest_metadata(folder):
    number = max(int(path.name[1:].split(".")[0]) for path in folder.glob("metadata/v*.json"))
    return number, json.loads((folder / f"metadata/v{number}.metadata.json").read_text())


def commit_metadata(folder, change):
    """As another engine would. The server must not be running."""
    number, metadata = newest_metadata(folder)
    change(metadata)
    (folder / f"metadata/v{number + 1}.metadata.json").write_text(json.dumps(metadata))


def test_iceberg_without_gc_keeps_the_files_that_a_tag_elsewhere_needs(
    server, db, readers, tmp_path
):
    def forget_history(metadata):
        """Nessie shows one snapshot, and keeps the others under its own tags."""
        metadata["snapshots"] = metadata["snapshots"][-1:]
        metadata["snapshot-log"] = metadata["snapshot-log"][-1:]

    folder = tmp_path / "iceberg/fluss/t"
    model = Model(db, "iceberg", keyed=True, properties={"iceberg.gc.enabled": "false"})
    model.run(1)
    tagged = {"metadata": f"{folder}/metadata/v{newest_metadata(folder)[0]}.metadata.json"}
    before = readers.read("iceberg", "", model.path, tagged)
    model.run(12)
    server.stop()
    assert len(newest_metadata(folder)[1]["snapshots"]) >= 13
    commit_metadata(folder, forget_history)
    server.start()
    await_sweeps(folder)
    assert readers.read("iceberg", "", model.path, tagged) == before


@pytest.mark.parametrize(
    ("retention", "kept"),
    [
        ({"min-snapshots-to-keep": 3, "max-snapshot-age-ms": 1}, 3),
        ({"max-snapshot-age-ms": HOUR}, 4),
        ({}, 4),
        ({"type": "tag"}, 1),
    ],
)
def test_an_iceberg_branch_has_its_own_retention(server, db, readers, tmp_path, retention, kept):
    def snapshots():
        return [each["snapshot-id"] for each in newest_metadata(folder)[1]["snapshots"]]

    folder = tmp_path / "iceberg/fluss/t"
    lasting = NO_COMPACTION | {"table.datalake.auto-expire-snapshot": "false"}
    model = Model(db, "iceberg", keyed=True, properties=lasting)
    model.run(4)
    server.stop()
    history = snapshots()
    branch = {"type": "branch", "snapshot-id": history[-1]} | retention
    commit_metadata(folder, lambda metadata: metadata["refs"].update(audit=branch))
    server.start()
    model.run(4)
    passing = snapshots()[4]
    db.sql("ALTER TABLE t RESET ('table.datalake.auto-expire-snapshot')")
    eventually(lambda: passing not in snapshots())
    await_sweeps(folder)
    assert [each for each in snapshots() if each in history] == history[-kept:]
    rows = readers.call("iceberg_rows", folder=str(folder), snapshot=history[-kept])
    assert rows > 0


@pytest.mark.parametrize(
    ("lake_format", "name", "value", "pattern"),
    [
        ("iceberg", "history.expire.min-snapshots-to-keep", 50, "snap-*.avro"),
        ("iceberg", "history.expire.max-snapshot-age-ms", HOUR, "snap-*.avro"),
        ("paimon", "snapshot.num-retained.min", 50, "snapshot-*"),
        ("paimon", "snapshot.time-retained", "1 h", "snapshot-*"),
        ("delta", "delta.logRetentionDuration", "interval 2 weeks", "0*.json"),
        ("delta", "delta.deletedFileRetentionDuration", "interval 1 day", "0*.json"),
    ],
)
def test_a_tables_own_retention_is_kept(db, tmp_path, lake_format, name, value, pattern):
    model = Model(db, lake_format, properties=NO_COMPACTION | {f"{lake_format}.{name}": value})
    model.run(6)
    await_sweeps(tmp_path / lake_format)
    assert len(list((tmp_path / lake_format).rglob(pattern))) >= 6


def test_deltas_transaction_identifiers_say_when_they_were_written(db, tmp_path):
    start = time.time() * 1000 - 1
    Model(db, "delta", properties={"table.datalake.auto-expire-snapshot": "false"}).run(20, count=1)
    log = tmp_path / "delta/fluss/t/_delta_log"
    commits = [
        json.loads(line) for path in log.glob("*.json") for line in path.read_text().splitlines()
    ]
    checkpoint = pq.read_table(next(log.glob("*.checkpoint.parquet"))).to_pylist()
    for actions in (commits, checkpoint):
        times = [action["txn"]["lastUpdated"] for action in actions if action.get("txn")]
        assert start <= min(times) <= max(times) <= time.time() * 1000


def test_delta_identifiers_that_another_engine_lets_expire_double_no_row(
    server, db, readers, tmp_path
):
    expiring = {"delta.delta.setTransactionRetentionDuration": "interval 1 seconds"}
    lasting = NO_COMPACTION | {"table.datalake.auto-expire-snapshot": "false"}
    model = Model(db, "delta", properties=expiring | lasting)
    model.run(2)
    server.stop()
    for path in (tmp_path / "delta/fluss/t/_delta_log").glob("*.json"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if "txn" not in json.loads(line)))
    server.start()
    model.run(1)
    model.check(readers.read("delta", tmp_path / "delta", model.path))
