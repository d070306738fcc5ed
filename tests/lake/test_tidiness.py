"""What a lake table comes to after many rounds."""

import itertools
import json
import random

import pytest

from tests.lake.conftest import local_lakes
from tests.lake.model import ON, Model, options
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.server import Server, memory_of
from tools.warehouse import Warehouse


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(
    "rounds", [60, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
@pytest.mark.slow_after_first
def test_files_and_snapshots_stay_few(tmp_path, readers, lake_format, keyed, rounds):
    with Server(tmp_path, local_lakes(tmp_path) | {"lake.snapshot.retention": "500ms"}) as server:
        model = Model(Warehouse(server.http), lake_format, keyed=keyed)
        model.run(1)
        folder = tmp_path / lake_format
        [some, *_] = folder.rglob("*.parquet")
        foreign = some.with_name("of-an-unfinished-job.parquet")
        if lake_format != "hudi":
            foreign.write_bytes(b"")
        model.run(rounds, keys=400)

        def count(pattern):
            return sum(path.is_file() for path in folder.rglob(pattern))

        eventually(lambda: count("*.parquet") <= 45 and count("*") <= 100)
        model.check(readers.read(lake_format, folder, "fluss.t"))
        assert foreign.exists() == (lake_format != "hudi")
        # A worker that starts now has only what is left to go by.
        server.kill()
        server.start()
        model.run(2, keys=400)
        model.check_sql()
        assert "tiering table" not in server.log


@pytest.mark.slow
@pytest.mark.release_only
@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_round_far_larger_than_memory_stays_within_it(tmp_path, lake_format, key):
    with Server(tmp_path, local_lakes(tmp_path) | {"server.memory": "256mb"}) as server:
        db = Warehouse(server.http)
        chosen = options(ON | {"table.datalake.format": lake_format})
        db.sql(f"CREATE TABLE t (id INT {key}, text STRING) WITH ({chosen})")
        generator = random.Random(1)
        for step in (1, 10):
            for ids in itertools.batched(range(0, 100_000, step), 5000):
                db.load("t", "".join(f"{i}\t{generator.randbytes(1500).hex()}\n" for i in ids))
            db.sql("ALTER TABLE t TIER NOW")
        assert memory_of(server.process.pid, "VmHWM") < 256 << 20
        assert db.value("SELECT count(id) FROM t$lake") == (100_000 if key else 110_000)


def test_a_hudi_file_outside_its_partitions_stops_the_tiering(tmp_path):
    with Server(tmp_path, local_lakes(tmp_path)) as server:
        model = Model(Warehouse(server.http), "hudi", partitioned=True)
        model.run(1)
        stat = {"path": "stray-0_0-0-0_1.parquet", "numWrites": 1, "fileSizeInBytes": 1}
        commit = tmp_path / "hudi/fluss/t/.hoodie/29990101000000000.replacecommit"
        commit.write_text(json.dumps({"partitionToWriteStats": {"": [stat]}}))
        with sql_error("stray-0", "outside the table's partitions"):
            model.run(1)
        commit.unlink()
        model.tier()
        model.check_sql()
