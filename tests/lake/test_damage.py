"""Tiering puts no damaged rows into the lake, and leaves none out."""

import pytest

from tests.batches import arrow_message, log_batch, seal
from tests.client import event
from tests.lake.conftest import local_lakes
from tests.refusals import sql_error
from tests.sql import test_damage
from tests.tables.test_snapshots import BRISK
from tests.waiting import eventually
from tests.wire import Wire
from tools.server import Server
from tools.warehouse import Warehouse

TIER = """ALTER TABLE t SET ('table.datalake.enabled' = 'true', 'table.datalake.format' = 'delta');
          ALTER TABLE t TIER NOW"""


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, local_lakes(tmp_path) | BRISK) as server:
        yield server


def test_a_damaged_rowset_is_tiered_only_once_it_is_sound(server, tmp_path, readers):
    db = Warehouse(server.http)
    rows = test_damage.create(db, options=test_damage.BRIEF)
    test_damage.await_expiry(server)
    path = test_damage.rows_file(server, db)
    sound = path.read_bytes()
    path.write_bytes(sound[:-100] + bytes([sound[-100] ^ 1]) + sound[-99:])
    with sql_error(path.name, "checksum"):
        db.sql(TIER)
    path.write_bytes(sound)
    eventually(lambda: server.metric("freshet_damaged_rowsets") == 0)
    db.sql("ALTER TABLE t TIER NOW")
    tiered = readers.read("delta", tmp_path / "delta", "fluss.t")
    assert dict(zip(*tiered.select(["id", "units"]).to_pydict().values(), strict=True)) == rows


def test_a_batch_that_cannot_be_decoded_stops_tiering_unless_it_is_to_be_skipped(
    server, tmp_path, readers
):
    db = Warehouse(server.http)
    with Wire(server.address) as wire:
        table = wire.create("t")
        broken = arrow_message([event(2)]).replace(b"n2", b"\xff\xff")
        for batch in (log_batch([event(1)]), seal(broken, 1), log_batch([event(3)])):
            wire.produce(table, batch)
    with sql_error("offsets 1 to 1", "cannot be decoded"):
        db.sql(TIER)
    db.sql("ALTER TABLE t SET ('table.log.skip-undecodable' = 'true'); ALTER TABLE t TIER NOW")
    assert sorted(readers.read("delta", tmp_path / "delta", "fluss.t")["id"].to_pylist()) == [1, 3]
