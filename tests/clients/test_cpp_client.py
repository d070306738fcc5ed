"""The C++ client: its own suite, faults on the way to the server, and its installation."""

import os
import re
import subprocess

import pytest

from tests.agents import fails
from tests.product.test_docs import blocks
from tests.proxy import Proxy
from tests.waiting import eventually
from tests.wire import Wire
from tools.server import BUILD, ROOT, Server

TABLE = "fluss.t"
ROWS = [[n, f"row {n}", n] for n in range(20_000)]


def test_its_suite_passes(either, shared):
    chosen = "*" if either == shared.address else "-*.Freshet*"
    done = subprocess.run(
        [BUILD / "bin" / "client_test", f"--gtest_filter={chosen}"],
        env=os.environ | {"BOOTSTRAP_SERVERS": either},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"PASSED  \] (\d+)", done.stdout)[1]) > 15


@pytest.fixture
def proxied(tmp_path):
    with (
        Proxy() as proxy,
        Server(tmp_path, {"advertised.listeners": f"FLUSS://{proxy.address}"}) as server,
    ):
        proxy.target = server.address
        yield proxy, server


@pytest.mark.parametrize("key", [[], ["id"]])
@pytest.mark.parametrize("fault", ["cut", "silence", "restart"])
def test_rows_are_stored_once_and_in_order_when_replies_are_lost(native, proxied, key, fault):
    proxy, server = proxied
    with Wire(server.address) as wire:
        table = wire.create("t", key=key)
        patience = 1000 if fault == "silence" else 30_000
        native.connect(proxy.address, batch_bytes=5000, request_ms=patience).write(TABLE, ROWS[:1])
        assert native.rows(TABLE, 1) == ROWS[:1]
        proxy.mute = True
        native.send("write", table=TABLE, rows=ROWS[1:])
        eventually(lambda: wire.offset(table) > 1)
    if fault == "restart":
        server.kill()
        server.start()
    if fault == "silence":
        eventually(lambda: server.metric('freshet_requests_total{api="api_versions"}') > 3)
    proxy.mute = False
    if fault != "silence":
        proxy.cut()
    native.receive()
    # The scanner from before the fault goes on where it was.
    assert [record[4] for record in native.call("poll", count=len(ROWS) - 1)] == ROWS[1:]
    with Wire(server.address) as wire:
        assert wire.offset(table) == len(ROWS)


def test_every_call_ends_when_the_server_is_silent_and_works_again_later(native, proxied):
    proxy, server = proxied
    with Wire(server.address) as wire:
        wire.create("t", key=["id"])
    limits = {"request_ms": 500, "operation_ms": 2000, "buffer_bytes": 20_000, "buffer_ms": 100}
    native.connect(proxy.address, **limits).write(TABLE, ROWS[:1])
    native.rows(TABLE, 1)
    proxy.mute = True
    with fails("error 25", "may have been stored"):
        native.write(TABLE, ROWS[1:2])
    with fails("error 25", "buffer has stayed full"):
        native.write(TABLE, ROWS)
    with fails("error 25"):
        native.find(TABLE, 0)
    with fails("error 25", "bucket 0"):
        native.call("poll", count=1)
    with fails("error 25"):
        native.rows("fluss.other", 1)
    proxy.mute = False
    native.write(TABLE, [[-1, "later", 0]])
    assert native.find(TABLE, -1) == [[-1, "later", 0]]


def test_a_snapshot_that_a_restart_cuts_short_is_an_error(native, tmp_path):
    with Server(tmp_path) as server, Wire(server.address) as wire:
        wire.create("t", key=["id"])
        native.connect(server.address, fetch_bytes=1000).write(TABLE, ROWS)
        assert len(native.call("scan", table=TABLE, count=1, snapshot=True)) < len(ROWS)
        server.kill()
        server.start()
        with fails("must be read again"):
            native.call("poll", count=len(ROWS))
        assert sorted(native.rows(TABLE, len(ROWS), snapshot=True)) == ROWS


def test_a_server_that_is_away_or_is_not_one_fails_at_once(native, tmp_path):
    with Server(tmp_path) as server, fails("error 1", "connection"):
        native.connect(server.http)
    with fails("error 1", "cannot connect"):
        native.connect(server.address)


@pytest.mark.release_only
def test_the_manuals_program_builds_with_the_system_compiler_and_runs(shared, tmp_path):
    [script] = blocks("docs/cpp-client.md", "sh")
    install, build = script.split("\n", 1)
    places = {"PREFIX": str(tmp_path / "prefix"), "OUT": str(tmp_path / "out")}
    subprocess.run(["sh", "-ec", install], cwd=ROOT, env=os.environ | places, check=True)
    # Nothing of the checkout or the toolchain is in reach.
    subprocess.run(["cp", "-r", ROOT / "examples", tmp_path], check=True)
    bare = {"PATH": "/usr/bin:/bin", "CXXFLAGS": "-Wall -Wextra -Wpedantic -Werror"} | places
    subprocess.run(["sh", "-ec", build], cwd=tmp_path, env=bare, check=True)

    for program in ("partitions", "plain"):
        path = tmp_path / "out" / program
        output = subprocess.check_output([path, shared.address], env={}, text=True)
        assert [output] == blocks("docs/partitions.md", "text")
        loaded = subprocess.check_output(["/usr/bin/ldd", path], env=bare, text=True)
        assert not re.search(f"rocksdb|protobuf|arrow|{ROOT}|{os.environ['CONDA_PREFIX']}", loaded)

    source = [line.strip() for line in (ROOT / "examples/partitions/partitions.cc").open()]
    quoted = "".join(blocks("docs/partitions.md", "cpp")).splitlines()
    assert [line for line in quoted if line.strip() not in source] == []
