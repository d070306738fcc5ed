"""The examples of docs/lake.md."""

import shlex
import subprocess

from tests.product.test_docs import blocks
from tools.server import BINARY, Server
from tools.warehouse import Warehouse


def test_the_settings_the_statements_and_the_worker(tmp_path):
    def example(language):
        [text] = blocks("docs/lake.md", language)
        return text.replace("/srv/lake", str(tmp_path / "lake")).replace("\\\n", "")

    settings = dict(line.split(": ") for line in example("yaml").splitlines())
    with Server(tmp_path, settings | {"lake.tiering.threads": 0}) as server:
        _, *arguments = shlex.split(example("sh").replace("127.0.0.1:9123", server.address))
        with subprocess.Popen([BINARY, *arguments]) as worker:
            try:
                assert Warehouse(server.http).sql(example("sql")) == [[1, 9.5, 0]]
            finally:
                worker.terminate()
        assert worker.returncode == 0
