"""Every way in and out at once, in 1 GiB, with kills. FRESHET_SOAK_SECONDS says for how long."""

import contextlib
import functools
import json
import os
import random
import time

import pyarrow.compute as pc
import pytest

from tests.agents import Native
from tests.background import Background
from tests.cdc.mirror import Mirror
from tests.commands import freshet
from tests.lake.conftest import bytes_of, local_lakes
from tests.lake.readers import Readers
from tests.soak.ways import ACCOUNTS, Ways
from tests.stream.topics import Topics, create_store
from tests.waiting import eventually
from tests.wire import Wire
from tools.databases import Mysql, Postgres, numbers
from tools.kafka import Broker
from tools.server import Server, memory_of
from tools.warehouse import Warehouse

pytestmark = pytest.mark.release_only
MEMORY = 1 << 30
# All that is kept for a time is kept briefly, so that it can level off within the run.
SETTINGS = {
    "server.memory": MEMORY,
    "kv.snapshot.interval": "20s",
    "lake.snapshot.retention": "2min",
    "load.label.retention": "3min",
    "log.flush.offset.checkpoint-interval": "10s",
    "log.retention.check-interval": "5s",
    "log.segment.file-size": "4mb",
    "rowset.base-compaction.interval": "1min",
}
BRIEF = "'table.log.ttl' = '1min', 'bucket.num' = '4'"
LAKES = {"events": "delta", "by_id": "hudi", "totals": "paimon", "state": "iceberg"}


def define(db):
    def tiered(table):
        lake = f"'table.datalake.format' = '{LAKES[table]}', 'table.datalake.freshness' = '20s'"
        return f"{BRIEF}, 'table.datalake.enabled' = 'true', {lake}"

    earliest = "WITH ('starting.position' = 'earliest')"
    db.sql(f"""
        CREATE TABLE events (way STRING, id BIGINT, text STRING) WITH ({tiered("events")});
        CREATE TABLE by_id (way STRING, id BIGINT) WITH ({tiered("by_id")}, 'bucket.key' = 'id');
        CREATE TABLE state (id INT PRIMARY KEY, version INT, text STRING) WITH ({tiered("state")});
        CREATE TABLE totals (way STRING, slot BIGINT, n BIGINT, ids BIGINT, PRIMARY KEY (way, slot))
          WITH ({tiered("totals")}, 'table.merge-engine' = 'aggregation',
                'fields.n.agg' = 'sum', 'fields.ids.agg' = 'sum');
        ALTER TABLE totals ADD ROLLUP by_way (way, n, ids);
        CREATE STREAM incoming (way VARCHAR, id BIGINT, text VARCHAR)
          WITH ('store' = 'events', 'topic' = 'incoming', 'value.format' = 'json');
        INSERT INTO events SELECT * FROM incoming;
        INSERT INTO by_id SELECT way, id FROM events {earliest};
        INSERT INTO totals SELECT way, id % 5000, 1, id FROM by_id {earliest};
        CREATE STREAM outgoing WITH ('store' = 'events', 'topic.partitions' = 2)
          AS SELECT way, id FROM events WHERE id % 50 = 0 PARTITION BY id""")


def measure(server):
    pid = server.process.pid
    files = (path for path in server.data.rglob("*.*") if "scratch" not in path.parts)
    return {
        "memory": memory_of(pid),
        "files": len(os.listdir(f"/proc/{pid}/fd")),
        "disk": bytes_of(files),
    }


def disturb(server, seconds, calm, failed):
    """Kills it at random, but for the last `calm` seconds, of which it returns samples."""
    generator, start = random.Random(1), time.monotonic()
    longest = min(seconds / 6, 120)
    samples, kills, next_kill = {}, 0, generator.uniform(0, longest)
    while (now := time.monotonic() - start) < seconds and not failed():
        assert memory_of(server.process.pid, "VmHWM") < MEMORY
        with contextlib.suppress(FileNotFoundError):
            samples[now] = measure(server)
            if len(samples) % 60 == 0:
                print(f"{now:.0f} s, {kills} kills: {samples[now]}")
        if next_kill < now < seconds - calm:
            server.kill()
            server.start()
            kills, next_kill = kills + 1, now + generator.uniform(0, longest)
        time.sleep(generator.uniform(0.5, 1.5))
    return [each for at, each in samples.items() if at > seconds - calm], kills


def sums_of(table, count="id", total="id", how="count"):
    grouped = table.group_by("way").aggregate([(count, how), (total, "sum")])
    return {way: (n, ids) for way, n, ids in zip(*grouped.to_pydict().values(), strict=True)}


def verify(ways, mirrors, events):
    db = ways.db
    expected = {way: (count, count * (count - 1) // 2) for way, count in ways.sent.items()}
    totals = "SELECT way, sum(n), sum(ids) FROM totals GROUP BY way"
    with contextlib.suppress(AssertionError):
        eventually(lambda: {way: (n, ids) for way, n, ids in db.sql(totals)} == expected)
    assert {way: (n, ids) for way, n, ids in db.sql(totals)} == expected
    for table in ("events", "by_id"):
        assert sums_of(db.arrow(f"SELECT way, id FROM {table}")) == expected
    assert dict(db.sql("SELECT id, version FROM state")) == ways.versions
    ways.subscribe(events)
    assert {way: (n, ways.subscribed_sums[way]) for way, n in ways.subscribed.items()} == expected
    for mirror in mirrors:
        mirror.expect_same()
    sampled = sorted((way, n) for way, count in ways.sent.items() for n in range(0, count, 50))
    assert (
        sorted(tuple(each.values()) for each in ways.topics.values("outgoing", len(sampled)))
        == sampled
    )

    with Readers() as readers:

        def lake(table):
            db.sql(f"ALTER TABLE {table} TIER NOW")
            return readers.read(LAKES[table], ways.folder / LAKES[table], f"fluss.{table}")

        assert sums_of(lake("events")) == sums_of(lake("by_id")) == expected
        assert sums_of(lake("totals"), "n", "ids", "sum") == expected
        state = lake("state")
        assert (len(state), pc.sum(state["version"]).as_py()) == (
            len(ways.versions),
            sum(ways.versions.values()),
        )
    problems = json.loads(ways.server.get("/v1/status"))["problems"]
    assert [each for each in problems if "disk" not in each["what"]] == []


def soak(folder, seconds, calm):
    (folder / "files").mkdir()
    settings = SETTINGS | local_lakes(folder) | {"load.local.roots": folder / "files"}
    with contextlib.ExitStack() as stack:
        topics = Topics(stack.enter_context(Broker(folder / "kafka")).address)
        databases = [stack.enter_context(kind()) for kind in (Postgres, Mysql)]
        server = stack.enter_context(Server(folder / "server", settings))
        db = Warehouse(server.http, patience=120)
        topics.create("incoming")
        create_store(db, topics.address)
        define(db)
        mirrors = [Mirror(each, server, f"from_{each.kind}", folder) for each in databases]
        for mirror in mirrors:
            fill = f"INSERT INTO t SELECT n, 0 FROM {numbers(mirror.database, 1, ACCOUNTS)}"
            mirror.sql("CREATE TABLE t (id INT PRIMARY KEY, balance INT)", fill)
            mirror.submit(sink={"properties.table.log.ttl": "1min"})
        with Wire(server.address) as wire:
            events = wire.call("table_info", path={"database": "fluss", "table": "events"}).table_id

        ways = Ways(server, db, topics, folder)
        appender, upserter = (
            stack.enter_context(Native()).connect(server.address) for _ in range(2)
        )
        steps = [
            (functools.partial(ways.append, appender), 0.25),
            (functools.partial(ways.upsert, upserter), 1),
            *(
                (step, 1)
                for step in (ways.stream_load, ways.two_phase_load, ways.insert, ways.kafka)
            ),
            (ways.load_label, 2),
            *((functools.partial(ways.transfer, mirror), 1) for mirror in mirrors),
            (functools.partial(ways.subscribe, events), 1),
            (ways.query, min(seconds / 10, 20)),
            (ways.back_up, min(seconds / 4, 120)),
        ]

        with Background() as background:
            for step, pause in steps:
                background.repeat(step, pause=pause)
            eventually(lambda: ways.acknowledged["append"] and ways.versions)
            samples, kills = disturb(server, seconds, calm, background.any_ended)
        verify(ways, mirrors, events)
        freshet("backup", folder / "backups", "--server", server.http)
    assert kills >= 2
    assert "Nothing is damaged" in freshet("check", server.data)
    assert "Nothing is damaged" in freshet("restore", folder / "backups", folder / "restored")
    print(f"{kills} kills; rows by way: {dict(ways.sent)}; upserts: {sum(ways.versions.values())}")
    return samples


@pytest.mark.timeout(600)
def test_nothing_is_lost_or_doubled(tmp_path):
    soak(tmp_path, 20, calm=6)


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_memory_files_and_disk_level_off(tmp_path):
    # A restart would hide a leak, and after one the key store's blocks take 20 minutes to fill.
    samples = soak(tmp_path, float(os.environ.get("FRESHET_SOAK_SECONDS", 2400)), calm=1800)
    sixth = len(samples) // 6
    for name in ("memory", "files", "disk"):
        peaks = [max(each[name] for each in samples[i * sixth : (i + 1) * sixth]) for i in range(6)]
        print(name, peaks)
        assert peaks[-1] < 1.15 * max(peaks[:-2]), name
