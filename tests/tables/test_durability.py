"""The real binary, killed and starved. Lost writes are simulated in src/table/crash_test.cc."""

import concurrent.futures
import contextlib
import itertools
import os
import random
import shutil
import subprocess
import time
import urllib.error

import pytest

from tests.batches import key_of, kv_batch, log_batch, read_all, stored
from tests.client import Client, event, read
from tests.waiting import eventually
from tests.wire import Wire, WireError
from tools.server import Server

SMALL_FILES = {"log.segment.file-size": "64kb", "log.checkpoint.size": "256kb"}


class Writer:
    """Writes numbered batches, and after a lost connection repeats the one that had no reply."""

    def __init__(self, wire, keyed):
        self.table = wire.create(key=["id"] if keyed else [])
        self.keyed, self.id, self.acknowledged = keyed, wire.new_writer(), 0

    def rows(self, batch):
        return [event((batch * 7 + row) % 500, f"b{batch}") for row in range(20)]

    def write(self, wire):
        send, build = (wire.put, kv_batch) if self.keyed else (wire.produce, log_batch)
        send(self.table, build(self.rows(self.acknowledged), self.id, self.acknowledged))
        self.acknowledged += 1

    def write_until_cut_off(self, address):
        with contextlib.suppress(ConnectionError), Wire(address) as wire:
            while True:
                self.write(wire)

    def check(self, wire):
        written = [row for batch in range(self.acknowledged) for row in self.rows(batch)]
        assert [row for _, kind, row in read_all(wire, self.table) if kind != 2] == written
        if self.keyed:
            live = {key_of(row["id"]): stored(row) for row in written}
            assert wire.lookup(self.table, list(live)) == list(live.values())


@pytest.mark.parametrize("kills", [5, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("durability", ["sync", "os"])
def test_a_kill_under_load_loses_and_doubles_nothing(tmp_path, durability, kills):
    rng = random.Random(kills)
    with Server(tmp_path, SMALL_FILES | {"log.durability": durability}) as server:
        with Wire(server.address) as wire:
            writers = [Writer(wire, keyed) for keyed in [False, False, True, True]]
        for _ in range(kills):
            with concurrent.futures.ThreadPoolExecutor(len(writers)) as pool:
                running = [pool.submit(w.write_until_cut_off, server.address) for w in writers]
                time.sleep(rng.uniform(0.1, 0.4))
                server.kill()
            for writer in running:
                writer.result()
            server.start()
        with Wire(server.address) as wire:
            for writer in writers:
                assert writer.acknowledged > 0
                writer.write(wire)
                writer.check(wire)


async def test_the_official_writer_carries_on_across_a_kill(tmp_path):
    with Server(tmp_path) as server:
        async with Client(server.address) as client:
            table = await client.create()
            writer = table.new_append().create_writer()
            for number in range(3000):
                written = writer.append(event(number))
                if number % 500 == 0:
                    await written.wait()
                if number % 1000 == 700:
                    server.kill()
                    server.start()
                    # If pyfluss has bootstrapped anew meanwhile, it has forgotten the table.
                    await written.wait()
                    await client.table()
            await writer.flush()
            assert await read(table, 3000) == [event(number) for number in range(3000)]


def test_sigterm_under_load_ends_cleanly(tmp_path):
    with Server(tmp_path) as server:
        with Wire(server.address) as wire:
            writer = Writer(wire, keyed=True)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            running = pool.submit(writer.write_until_cut_off, server.address)
            eventually(lambda: writer.acknowledged > 10)
            server.stop()
        running.result()
        with Wire(server.start().address) as wire:
            assert server.metric("freshet_uncheckpointed_bytes") == 0
            writer.write(wire)
            writer.check(wire)


def test_a_second_server_on_the_same_folder_is_refused(shared, wire):
    second = Server(shared.data.parent).command()
    result = subprocess.run(second, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"{shared.data} is in use by another Freshet server" in result.stderr
    assert wire.produce(wire.create(), log_batch([event(1)])) == 0


def test_a_disk_past_its_limit_refuses_writes_serves_reads_and_recovers(tmp_path):
    disk, margin = shutil.disk_usage(tmp_path), 512 << 20
    limit = (disk.used + margin) / (disk.used + disk.free)
    settings = {"server.data-disk.write-limit-ratio": f"{limit:.9f}"}
    with Server(tmp_path, settings) as server, Wire(server.address) as wire:
        writers = [Writer(wire, keyed) for keyed in [False, True]]

        def accepts(writer):
            try:
                writer.write(wire)
            except WireError as error:
                assert error.code == 70
                return False
            return True

        assert all(map(accepts, writers))
        with (tmp_path / "ballast").open("w") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, 2 * margin)
        for writer in writers:
            eventually(lambda writer=writer: not accepts(writer))
            writer.check(wire)
        with pytest.raises(urllib.error.HTTPError, match="503"):
            server.get("/healthz")

        (tmp_path / "ballast").unlink()
        for writer in writers:
            eventually(lambda writer=writer: accepts(writer))
            writer.check(wire)
        assert server.get("/healthz").strip() == "ok"


def test_a_damaged_log_is_reported_and_the_other_tables_serve(tmp_path):
    with Server(tmp_path) as server:
        with Wire(server.address) as wire:
            damaged, sound = Writer(wire, keyed=False), Writer(wire, keyed=False)
            for writer in [damaged, sound] * 3:
                writer.write(wire)
        server.stop()
        (segment,) = server.data.glob(f"log/{damaged.table}/0/*.log")
        size = segment.stat().st_size - 10
        os.truncate(segment, size)

        with Wire(server.start().address) as wire:
            with pytest.raises(WireError, match=segment.name):
                wire.fetch(damaged.table, 0)
            sound.check(wire)
        assert segment.name in server.log
        assert segment.stat().st_size == size


@pytest.mark.release_only
def test_a_restart_reads_no_more_when_more_is_held(tmp_path):
    def bytes_read_by_restart():
        eventually(lambda: server.metric("freshet_uncheckpointed_bytes") == 0)
        server.kill()
        with Wire(server.start().address) as wire:
            wire.produce(log, log_batch([event(1)]))
            wire.put(keyed, kv_batch([event(1)]))
        time.sleep(1)  # Whatever reads in the background is then counted every time.
        with open(f"/proc/{server.process.pid}/io") as counters:
            return int(counters.readline().split()[1])

    # Rowsets and snapshots catch up after a restart, and their reads are not the restart's. No
    # snapshots are taken for a URL that is not a folder.
    idle = {"rowset.enabled": "false", "remote.data.dir": "nowhere://"}
    with Server(tmp_path, {"log.segment.file-size": "8mb", **idle}) as server:
        with Wire(server.address) as wire:
            log, keyed = wire.create(), wire.create(key=["id"])
        empty = bytes_read_by_restart()
        rng, keys = random.Random(1), itertools.count()
        with Wire(server.address) as wire:
            for _ in range(50):
                rows = [event(next(keys), rng.randbytes(500).hex()) for _ in range(1000)]
                wire.produce(log, log_batch(rows, compression=None))
                wire.put(keyed, kv_batch(rows))
        assert bytes_read_by_restart() < empty + (1 << 20)
