"""The benchmark runs against real Fluss, and its checks of the rows pass on both sides."""

import socket
import subprocess
import sys

import pytest

from bench.meter import Meter
from bench.report import ROWS
from bench.sides import Fluss, Freshet
from tools.server import BINARY, ROOT

pytestmark = pytest.mark.release_only


@pytest.mark.timeout(1500)
@pytest.mark.slow
def test_every_figure_is_measured(tmp_path):
    command = [sys.executable, "-m", "bench", "--quick", f"--folder={tmp_path}"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    rows = [[cell.strip() for cell in line.split("|")] for line in done.stdout.splitlines()[2:]]
    assert len(rows) == len(ROWS)
    assert all(float(row[3]) > 0 for row in rows)
    assert sum("(Fluss)" in row[4] for row in rows) == 12
    assert sum("(three Fluss)" in row[4] for row in rows) == 2
    assert sum("(DuckDB)" in row[4] for row in rows) == 9


@pytest.mark.slow
def test_an_earlier_build_gets_the_same_work(tmp_path):
    earlier = tmp_path / "earlier"
    earlier.write_text(f'#!/bin/sh\ntouch "{tmp_path}/started"\nexec "{BINARY}" "$@"\n')
    earlier.chmod(0o755)
    options = ["--quick", f"--folder={tmp_path}", "--sides=tight", f"--earlier={earlier}"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench", *options], cwd=ROOT, text=True
    )
    compared = [line.split("|") for line in printed.split("\n\n")[1].splitlines()[2:]]
    assert len(compared) == 3
    for *_, own, other, ratio, _ in compared:
        assert float(ratio) == pytest.approx(float(own) / float(other), rel=0.02)
    assert (tmp_path / "started").exists()


def test_a_missing_row_fails_the_load(tmp_path, capfd):
    meter = Meter(Freshet(tmp_path, {}), quiet_seconds=1)
    try:
        meter.load("first-write", meter.side.launch, table="first")
        meter.load("insert", table="keyed", rows=100)
        with pytest.raises(subprocess.CalledProcessError):
            meter.load("lookup", table="keyed", rows=1000, keys=200)
    finally:
        meter.side.stop()
    assert "has no row" in capfd.readouterr().err


def test_zookeeper_serves_before_a_fluss_server_can_reach_it(tmp_path):
    side = Fluss(tmp_path / "server")
    try:
        side.launch()
        with socket.create_connection(("127.0.0.1", side.zookeeper.port), timeout=30) as connection:
            connection.sendall(b"srvr")
            assert b"Mode: standalone" in connection.makefile("rb").read()
    finally:
        side.stop()
