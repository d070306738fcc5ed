import os
import random

import pytest

from bench.meter import Meter, megabytes
from bench.sides import Freshet
from tests.batches import bucket_of, key_of, kv_batch, log_batch, stored
from tests.client import event
from tests.waiting import eventually
from tests.wire import Wire
from tools.server import Server, memory_of
from tools.warehouse import Warehouse


@pytest.mark.slow
def test_a_request_to_100_of_10000_buckets_pays_for_one_sync(tmp_path):
    with Server(tmp_path, {"max.bucket.num": 10_000}) as server, Wire(server.address) as wire:
        threads = len(os.listdir(f"/proc/{server.process.pid}/task"))
        table = wire.create(buckets=10_000)
        syncs = server.metric("freshet_log_syncs_total")
        wire.produce(table, dict.fromkeys(range(0, 10_000, 100), log_batch([event(1)])))
        assert server.metric("freshet_log_syncs_total") == syncs + 1
        assert len(os.listdir(f"/proc/{server.process.pid}/task")) <= threads + 2
        eventually(lambda: server.metric("freshet_open_log_files") == 0)


def test_more_buckets_than_open_files_can_be_written(tmp_path):
    limit = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    with Server(tmp_path, prefix=limit) as server:
        with Wire(server.address) as wire:
            table = wire.create(key=["id"], buckets=1000)
            ids = {bucket_of(number, 1000): number for number in range(20_000)}
            wire.put(table, {bucket: kv_batch([event(ids[bucket])]) for bucket in range(1000)})
        server.kill()
        with Wire(server.start().address) as wire:
            assert {wire.offset(table, bucket=bucket) for bucket in range(1000)} == {1}


@pytest.mark.release_only
@pytest.mark.slow
def test_a_keyed_table_far_larger_than_memory_stays_within_it(tmp_path):
    def row(key):
        return event(key, random.Random(key).randbytes(2000).hex())

    with Server(tmp_path, {"server.memory": "256mb"}) as server, Wire(server.address) as wire:
        table = wire.create(key=["id"])
        for first in range(0, 100_000, 250):
            wire.put(table, kv_batch([row(key) for key in range(first, first + 250)]))
        for first in range(10):
            keys = range(first, 100_000, 100)
            assert wire.lookup(table, [key_of(k) for k in keys]) == [stored(row(k)) for k in keys]
        db = Warehouse(server.http)
        [[name]] = db.sql("SHOW TABLES")
        sql = f"ADMIN COMPACT TABLE {name}; SELECT sum(len(name)) FROM {name}"
        assert db.value(sql) == 400_000_000
        assert memory_of(server.process.pid, "VmHWM") < 256 << 20


@pytest.mark.release_only
@pytest.mark.slow
def test_the_memory_of_a_dropped_table_serves_the_next(tmp_path):
    settings = {"server.memory": "512mb", "log.durability": "os", "rowset.enabled": "false"}
    side = Freshet(tmp_path, settings | {"netty.server.num-network-threads": 4})
    # Each load is a connection, and so gets the next thread.
    load, keys = Meter(side, 1).load, 2_200_000
    try:
        load("first-write", side.launch, table="first")
        load("insert", table="a", rows=keys)
        for number in range(3):
            load("upsert", table="a", rows=700_000, keys=keys, round=number + 1)
        load("drop", table="a")
        for number in range(2):
            load("insert", table="b", rows=keys, keys=number * keys, round=number)
        assert megabytes(side, "VmHWM") < 512
    finally:
        side.stop()


@pytest.mark.release_only
@pytest.mark.slow
def test_gaps_between_rows_in_use_count_against_the_budget(tmp_path):
    def write(keys, size):
        for first in range(0, len(keys), 250):
            wire.put(table, kv_batch([event(key, "x" * size) for key in keys[first : first + 250]]))

    settings = {"server.memory": "512mb", "rowset.enabled": "false"}
    with Server(tmp_path, settings) as server, Wire(server.address) as wire:
        table, in_use = wire.create(key=["id"]), range(0, 60_000, 8)
        write(range(60_000), 4000)
        for first in range(60_000, 210_000, 15_000):
            found = wire.lookup(table, [key_of(key) for key in in_use])
            write(range(first, first + 15_000), 3000)
        assert found == [stored(event(key, "x" * 4000)) for key in in_use]
        assert memory_of(server.process.pid, "VmRSS") < 512 << 20
