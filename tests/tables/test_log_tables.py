import asyncio
import time

import fluss
import pyarrow as pa
import pytest

from tests.batches import log_batch, read_all, read_log
from tests.client import EVENTS, append, event, poll, read, refused, subscribe
from tests.refusals import wire_error
from tests.waiting import eventually
from tests.wire import Wire, fetch_fields, request
from tools.server import Server


async def test_rows_come_back_once_and_in_order_in_each_bucket(client):
    table = await client.create(bucket_count=3, bucket_keys=["id"])
    rows = [event(number) for number in range(5000)]
    await append(table, rows)

    scanner, buckets = await subscribe(table), {0: [], 1: [], 2: []}
    while sum(map(len, buckets.values())) < len(rows):
        for bucket, records in (await scanner.poll(200)).items():
            buckets[bucket.bucket_id].extend(records)
    for records in buckets.values():
        assert [record.offset for record in records] == list(range(len(records)))
        assert [record.row["id"] for record in records] == sorted(r.row["id"] for r in records)
    assert sorted((r.row for b in buckets.values() for r in b), key=lambda r: r["id"]) == rows


async def test_rows_go_to_the_partitions_of_their_values(client):
    table = await client.create(partition_keys=["name", "score"])
    for name, score in [("a", "10"), ("b", "20")]:
        await client.admin.create_partition(client.path(), {"name": name, "score": score})
    await append(table, [event(1, "a"), event(2, "b"), event(1, "a")])

    scanner = await table.new_scan().create_log_scanner()
    scanner.subscribe_partition((await client.partitions())["a$10"], 0, 0)
    assert [record.row for record in await poll(scanner, 2)] == [event(1, "a")] * 2
    latest = fluss.OffsetSpec.latest()
    assert await client.admin.list_partition_offsets(client.path(), "b$20", [0], latest) == {0: 1}


async def test_offsets_are_found_by_position_and_by_time(client):
    table = await client.create()
    for number in range(3):
        await append(table, [event(number)])
        await asyncio.sleep(0.01)
    times = [record.timestamp for record in await poll(await subscribe(table), 3)]

    assert await client.offset(fluss.OffsetSpec.earliest()) == 0
    assert await client.offset(fluss.OffsetSpec.latest()) == 3
    for when, offset in [(0, 0), (times[1], 1), (times[1] + 1, 2), (times[2] + 1, 3)]:
        assert await client.offset(fluss.OffsetSpec.timestamp(when)) == offset
    with refused(38):
        await client.offset(fluss.OffsetSpec.timestamp(times[2] + 3_600_000))


async def test_a_subscriber_can_start_inside_a_batch(client):
    table = await client.create()
    writer = table.new_append().create_writer()
    await writer.write_arrow_batch(pa.RecordBatch.from_pylist([event(1), event(2)], EVENTS)).wait()
    assert [record.row for record in await poll(await subscribe(table, offset=1), 1)] == [event(2)]


@pytest.mark.parametrize("codec", ["zstd", "lz4_frame", "none"])
async def test_a_projection_returns_the_chosen_columns(client, codec):
    table = await client.create(properties={"table.log.arrow.compression.type": codec})
    await append(table, [event(number) for number in range(100)])
    rows = await read(table, 100, table.new_scan().project_by_name(["score", "id"]))
    assert rows == [{"score": number * 10, "id": number} for number in range(100)]


def test_a_projection_sends_fewer_bytes_and_checks_its_columns(wire):
    table = wire.create()
    wire.produce(table, log_batch([event(number) for number in range(1000)]))
    projected = wire.fetch(table, 0, columns=[1]).records
    assert len(projected) < len(wire.fetch(table, 0).records) * 0.6
    rows = [row for *_, row in read_log(projected, pa.schema([EVENTS.field("name")]))]
    assert rows == [{"name": f"n{number}"} for number in range(1000)]
    for columns in [[], [3], [-1], [1, 0], [0, 0]]:
        with wire_error(34):
            wire.fetch(table, 0, columns=columns)


@pytest.mark.parametrize(
    ("predicate", "batches"),
    [
        (fluss.col("id") > 25, [2, 3]),
        ((fluss.col("id") < 5) | (fluss.col("score") >= 390), [0, 3]),
        ((fluss.col("id") >= 10) & (fluss.col("name") == "n15"), [1]),
        (fluss.col("id").is_in([3, 21]), [0, 2]),
    ],
)
async def test_a_filter_skips_the_batches_that_cannot_match(client, predicate, batches):
    table = await client.create(properties={"table.statistics.columns": "*"})
    writer = table.new_append().create_writer()
    for first in range(0, 40, 10):
        rows = [event(number) for number in range(first, first + 10)]
        await writer.write_arrow_batch(pa.RecordBatch.from_pylist(rows, EVENTS)).wait()
    scanner = await subscribe(table, table.new_scan().filter(predicate))
    records = await poll(scanner, 10 * len(batches))
    assert sorted({record.row["id"] // 10 for record in records}) == batches
    assert not await scanner.poll(100)


async def test_a_limit_scan_gives_the_last_rows(client):
    table = await client.create()
    for first in range(0, 30, 10):
        await append(table, [event(number) for number in range(first, first + 10)])
    bucket = fluss.TableBucket(table.get_table_info().table_id, 0)
    found = await table.new_scan().limit(12).create_bucket_batch_scanner(bucket).to_arrow()
    assert found["id"].to_pylist() == list(range(18, 30))


def test_a_repeated_batch_is_stored_once_and_a_gap_is_refused(wire):
    table, writer = wire.create(), wire.new_writer()
    batches = [log_batch([event(number)] * 2, writer, number) for number in range(4)]
    assert [wire.produce(table, batches[n]) for n in [0, 1, 0, 1]] == [0, 2, 0, 2]
    with wire_error(31):
        wire.produce(table, batches[3])
    assert [row["id"] for *_, row in read_all(wire, table)] == [0, 0, 1, 1]


def test_a_waiting_fetch_holds_up_nothing_and_is_woken_by_a_commit(wire):
    table = wire.create()
    wire.socket.settimeout(30)
    wire.send(request("fetch", request_id=1, **fetch_fields(table, 0, wait_ms=60_000)))
    assert wire.offset(table) == 0
    with Wire(":".join(map(str, wire.socket.getpeername()))) as other:
        other.produce(table, log_batch([event(7)]))
    part = wire.receive("fetch").tables[0].buckets[0]
    assert (wire.last_id, list(read_log(part.records))) == (1, [(0, 0, event(7))])


def test_a_fetch_at_the_end_is_empty_and_beyond_it_an_error(wire):
    table = wire.create()
    part = wire.fetch(table, 0, wait_ms=20)
    assert part.HasField("records")
    assert (part.records, part.high_watermark) == (b"", 0)
    with wire_error(19):
        wire.fetch(table, 1)


def test_a_batch_larger_than_the_fetch_limit_still_arrives(wire):
    table = wire.create()
    wire.produce(table, log_batch([event(1, "x" * 3_000_000)], compression=None))
    assert len(list(read_log(wire.fetch(table, 0, max_bytes=100).records))) == 1


def test_rows_expire_with_their_files_and_offsets_go_on(tmp_path):
    settings = {"log.retention.check-interval": "100ms", "log.segment.file-size": "1kb"}
    with Server(tmp_path, settings) as server:
        with Wire(server.address) as wire:
            brief, kept = wire.create(properties={"table.log.ttl": "1s"}), wire.create()
            started = time.time()
            for number in range(20):
                wire.produce(brief, log_batch([event(number)]))
                wire.produce(kept, log_batch([event(number)]))
            eventually(lambda: wire.offset(brief, 0) == 20)
            assert time.time() - started >= 1
            with wire_error(19):
                wire.fetch(brief, 0)
            eventually(lambda: len(list(server.data.glob(f"log/{brief}/0/*.log"))) <= 1)
        server.kill()
        with Wire(server.start().address) as wire:
            assert wire.produce(brief, log_batch([event(20)])) == 20
            assert len(read_all(wire, kept)) == 20


def test_a_dropped_table_leaves_no_files(shared, wire):
    table = wire.create("dropped")
    wire.produce(table, log_batch([event(1)]))
    assert (shared.data / "log" / str(table)).exists()
    wire.call("drop_table", path={"database": "fluss", "table": "dropped"}, ignore_if_missing=False)
    with wire_error(7):
        wire.produce(table, log_batch([event(1)]))
    eventually(lambda: not (shared.data / "log" / str(table)).exists())
