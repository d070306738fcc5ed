import re
import signal
import subprocess

import pytest

from tests.commands import Terminal, freshet
from tests.lake.readers import Readers
from tests.product.test_docs import blocks
from tests.waiting import eventually
from tools.server import BINARY, ROOT, Server
from tools.warehouse import Warehouse


@pytest.mark.release_only
def test_it_leaves_a_lake_that_iceberg_reads_and_prints_a_script(tmp_path):
    (tmp_path / "freshet-demo").write_text("mine")
    command = blocks("README.md", "sh")[0].split("#")[0].split()
    script = subprocess.check_output([ROOT / command[0], *command[1:]], cwd=tmp_path, text=True)
    assert "through the rollup by_country" in script
    assert "freshet-demo-2/lake" in script
    assert (tmp_path / "freshet-demo").read_text() == "mine"
    with Readers() as readers:
        rows = readers.read("iceberg", tmp_path / "freshet-demo-2" / "lake", "fluss.visitors")
    assert (len(rows), sum(rows["views"].to_pylist())) == (20_000, 300_000)
    before, after = (
        max(map(float, re.findall(r"partition \|.* ([\d.]+)%", part)))
        for part in script.split("SHOW SKEW")[1:]
    )
    assert before > 80
    assert after < 27

    with Server(tmp_path, {"datalake.iceberg.warehouse": tmp_path / "again"}) as server:
        freshet("sql", "--server", server.http, input=script)
        db = Warehouse(server.http)
        eventually(lambda: db.value("SELECT sum(views) FROM visitors") == 300_000)


def test_on_a_terminal_it_serves_and_loads_until_ctrl_c(tmp_path):
    with Terminal([BINARY, "demo"], cwd=tmp_path) as terminal:
        shown = terminal.exchange("", "bootstrap.servers=")
        db = Warehouse(re.search(r"console: http://(\S+)", shown)[1])
        assert b"<title>Freshet</title>" in db.call("GET", "/")
        eventually(lambda: db.value("SELECT sum(views) FROM visitors") > 302_000)
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait(60) == 0
    assert "Nothing is damaged" in freshet("check", tmp_path / "freshet-demo" / "data")
