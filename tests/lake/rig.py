"""A server and its workers on S3, with a gate that a test can put between them and the store."""

import itertools
import subprocess
import threading
from contextlib import contextmanager

from pyarrow.fs import FileSelector

from tests.lake.gate import Gate
from tests.lake.readers import s3_options
from tools import s3
from tools.server import BINARY, Server
from tools.warehouse import Warehouse

_folders = itertools.count()
# A round starts by itself, and no compaction comes between it and the gate.
EAGER = {"table.datalake.freshness": "100ms", "table.datalake.auto-compaction": "false"}
ON_DEMAND = EAGER | {"table.datalake.freshness": "1h"}


def s3_lake(lake_format, address, folder):
    settings = {
        "warehouse": f"s3://lake/{folder}",
        "s3.endpoint": f"http://{address}",
        "s3.access-key": s3.ACCESS_KEY,
        "s3.secret-key": s3.SECRET_KEY,
    }
    return {f"datalake.{lake_format}.{name}": value for name, value in settings.items()}


class Rig:
    """A server whose tables only the test's workers tier."""

    def __init__(self, stack, tmp_path, seaweed, readers, lake_format):
        self.stack, self.readers, self.format = stack, readers, lake_format
        self.address, self.files = seaweed
        self.folder = f"once{next(_folders)}"
        self.gate = stack.enter_context(Gate(self.address))
        self._server = tmp_path

    def start(self, **settings):
        own = {"lake.tiering.threads": 0, "lake.tiering.lease": "500ms"}
        lake = s3_lake(self.format, self.address, self.folder)
        self.server = self.stack.enter_context(Server(self._server, lake | own | settings))
        self.db = Warehouse(self.server.http)
        return self

    def start_behind_gate(self):
        """This server tiers its tables itself."""
        lake = s3_lake(self.format, self.gate.address, self.folder)
        self.start(**lake, **{"lake.tiering.threads": 1})

    @contextmanager
    def worker(self, address=None, status=0):
        lake = s3_lake(self.format, address or self.address, self.folder)
        flags = [part for name, value in lake.items() for part in (f"--{name}", value)]
        flags += [
            "--datalake.format",
            self.format,
            "-Dpipeline.name=mine",
            "-Dparallelism.default=2",
        ]
        command = [BINARY, "tier", "--fluss.bootstrap.servers", self.server.address, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout.readline() == "mine is ready\n"
                yield process
                process.terminate()
                assert process.wait(60) == status
            finally:
                process.kill()

    def read(self, path):
        options = s3_options(self.format, self.address)
        return self.readers.read(self.format, f"s3://lake/{self.folder}", path, options)

    def check(self, model):
        model.check(self.read(model.path))
        model.check_sql()

    def names(self):
        found = self.files.get_file_info(FileSelector(f"lake/{self.folder}", recursive=True))
        return {each.path for each in found if each.is_file}

    def hold_commit(self, stored=False, lost=False):
        """Returns the events that say that a commit waits at the gate, and that let it pass.

        It waits before or after it is stored. If it is `lost`, it then goes no further."""
        waiting, go = threading.Event(), threading.Event()

        def hold(request):
            if request.commits and not waiting.is_set():
                waiting.set()
                go.wait(120)
                return lost
            return False

        setattr(self.gate, "after" if stored else "before", hold)
        return waiting, go
