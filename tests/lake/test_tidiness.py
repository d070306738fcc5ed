"""What a lake table comes to after many rounds."""

import pytest

from tests.lake.conftest import local_lakes
from tests.lake.model import Model
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(
    "rounds", [60, pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(900)])]
)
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
