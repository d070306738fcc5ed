"""Each fixture is a fresh copy of what the release has stored.

`stored_node`, `stored_backup`, `stored_cluster` and `stored_lake` have not been started, so a test
can first change their files or settings. `node`, `cluster` and `lake` are running."""

import base64
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pyarrow.fs import copy_files

from tests.cluster.conftest import etcd  # noqa: F401
from tests.cluster.nodes import Cluster
from tests.commands import freshet
from tests.lake.readers import Readers, s3_options
from tests.upgrade import release
from tests.upgrade.release import Stored, rows_of
from tools import s3
from tools.server import Server
from tools.warehouse import Warehouse

_names = itertools.count()


class StoredServer(Stored):
    def __init__(self, name, folder, settings, stack):
        super().__init__(name, folder)
        self.settings, self._stack = settings, stack

    def start(self, settings=None):
        server = Server(self.folder, self.settings | (settings or {}))
        self.server = self._stack.enter_context(server)
        self.db = Warehouse(server.http, login=release.ADMIN)
        return self

    def crash(self):
        self.server.kill()
        self.server.start()


class StoredLake(StoredServer):
    """A lake table's name starts with its format, but `doubled` is in Delta."""

    def __init__(self, folder, stack, seaweed, readers):
        self._s3, files = seaweed
        self._readers = readers
        super().__init__("lake", folder, release.lake_settings(folder, self._s3), stack)
        warehouse = f"lake/{release.LAKE_FOLDER}"
        files.delete_dir_contents(warehouse, missing_dir_ok=True)
        copy_files(str(folder / "iceberg"), warehouse, destination_filesystem=files)

    def read(self, lake_format, table):
        """The lake table's rows, by its format's own reader."""
        warehouse = self.settings[f"datalake.{lake_format}.warehouse"]
        options = s3_options(lake_format, self._s3) if lake_format == "iceberg" else None
        return rows_of(self._readers.read(lake_format, warehouse, f"fluss.{table}", options))


class StoredCluster(Stored):
    def __init__(self, folder, stack, etcd):  # noqa: F811
        super().__init__("cluster", folder)
        name = f"release{next(_names)}"
        dump = json.loads((folder / "etcd.json").read_text())
        entries = [
            {"key": f"/freshet/{name}/".encode() + bytes.fromhex(key), "value": base64.b64decode(v)}
            for key, v in dump["keys"].items()
        ]
        # The values name revisions, so etcd is taken beyond the last that it had.
        for count, entry in enumerate(itertools.cycle(entries), 1):
            revision = int(release.etcd_call(etcd, "put", **entry)["header"]["revision"])
            if count >= len(entries) and revision >= dump["revision"]:
                break
        settings = release.LASTING | {"cluster.name": name}
        self.nodes = stack.enter_context(Cluster(folder, etcd, settings))

    def start(self, settings=None):
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.start, [self.nodes.new(settings) for _ in range(3)]))
        self.nodes.until(lambda state: state["health"] == "GREEN")
        self.db = self.nodes[0].db
        return self


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def stored_node(tmp_path, stack):
    """A node's folder after kill -9."""
    folder = tmp_path / "node"
    return StoredServer("node", folder, release.node_settings(folder), stack)


@pytest.fixture
def stored_backup(tmp_path, stack):
    """A backup of that node shortly before, in `place`, and a folder that is restored from it."""
    folder = tmp_path / "backup"
    stored = StoredServer("backup", folder, release.node_settings(folder), stack)
    freshet("restore", folder / "place", folder / "data")
    return stored


@pytest.fixture(params=["stored_node", "stored_backup"])
def stored_either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def node(stored_either):
    """The killed node, and then the restored one."""
    return stored_either.start()


@pytest.fixture
def stored_cluster(tmp_path, stack, etcd):  # noqa: F811
    """Three nodes' folders after kill -9, and their keys in etcd."""
    return StoredCluster(tmp_path / "cluster", stack, etcd)


@pytest.fixture
def cluster(stored_cluster):
    return stored_cluster.start()


@pytest.fixture(scope="package")
def seaweed(tmp_path_factory):
    with s3.seaweed(tmp_path_factory.mktemp("s3"), "lake") as service:
        yield service


@pytest.fixture(scope="package")
def readers():
    with Readers() as agent:
        yield agent


@pytest.fixture
def stored_lake(tmp_path, stack, seaweed, readers):
    """A server's folder after kill -9, and its warehouse of each format."""
    return StoredLake(tmp_path / "lake", stack, seaweed, readers)


@pytest.fixture
def lake(stored_lake):
    return stored_lake.start()
