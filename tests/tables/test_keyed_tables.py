import random

import fluss
import pyarrow as pa
import pytest

from tests.batches import key_of, kv_batch, read_all, stored
from tests.client import Client, changes, event, lookup, poll, refused, subscribe, upsert
from tests.refusals import wire_error
from tools.server import Server


async def test_the_changelog_has_both_images(client):
    table = await client.create(key=["id"])
    writer = table.new_upsert().create_writer()
    writer.upsert(event(1, "old"))
    writer.upsert(event(1, "new"))
    await writer.delete({"id": 1}).wait()
    await writer.delete({"id": 2}).wait()
    await writer.upsert(event(1, "again")).wait()
    assert await changes(table, 5) == [
        ("+I", event(1, "old")),
        ("-U", event(1, "old")),
        ("+U", event(1, "new")),
        ("-D", event(1, "new")),
        ("+I", event(1, "again")),
    ]


async def test_the_wal_image_leaves_out_old_rows(client):
    table = await client.create(key=["id"], properties={"table.changelog.image": "wal"})
    await upsert(table, [event(1, "old"), event(1, "new")])
    assert await changes(table, 2) == [("+U", event(1, "old")), ("+U", event(1, "new"))]


async def test_a_write_can_be_read_as_soon_as_it_is_acknowledged(client):
    table = await client.create(key=["id"], bucket_count=2)
    writer, reader = table.new_upsert().create_writer(), table.new_lookup().create_lookuper()
    for number in range(10):
        await writer.upsert(event(number % 3, f"v{number}")).wait()
        assert await reader.lookup({"id": number % 3}) == event(number % 3, f"v{number}")
    await writer.delete({"id": 0}).wait()
    assert await reader.lookup({"id": 0}) is None


async def test_a_partial_update_changes_only_its_columns(client):
    table = await client.create(key=["id"])
    names = table.new_upsert().partial_update_by_name(["id", "name"]).create_writer()
    scores = table.new_upsert().partial_update_by_name(["id", "score"]).create_writer()
    steps = [
        (lambda: names.upsert({"id": 1, "name": "a"}), {"id": 1, "name": "a", "score": None}),
        (lambda: scores.upsert({"id": 1, "score": 5}), {"id": 1, "name": "a", "score": 5}),
        (lambda: names.delete({"id": 1}), {"id": 1, "name": None, "score": 5}),
        (lambda: scores.delete({"id": 1}), None),
    ]
    for write, row in steps:
        await write().wait()
        assert await lookup(table, {"id": 1}) == row
    assert [kind for kind, _ in await changes(table, 6)] == ["+I", "-U", "+U", "-U", "+U", "-D"]


@pytest.mark.parametrize("columns", [[1], [0, 3], [0, -1]])
def test_target_columns_must_exist_and_cover_the_key(wire, columns):
    with wire_error(35):
        wire.put(wire.create(key=["id"]), kv_batch([event(1)]), target_columns=columns)


async def test_deletes_can_be_ignored_or_refused(client):
    ignoring = await client.create("a", key=["id"], properties={"table.delete.behavior": "ignore"})
    refusing = await client.create("b", key=["id"], properties={"table.delete.behavior": "disable"})
    for table in [ignoring, refusing]:
        await upsert(table, [event(1)])
    await ignoring.new_upsert().create_writer().delete({"id": 1}).wait()
    with refused(57):
        await refusing.new_upsert().create_writer().delete({"id": 1}).wait()
    for table in [ignoring, refusing]:
        assert await lookup(table, {"id": 1}) == event(1)


async def test_partitions_keep_equal_keys_apart(shared, client):
    table = await client.create(key=["name", "id"], partition_keys=["name"], bucket_count=2)
    for name in "ab":
        await client.admin.create_partition(client.path(), {"name": name})
    await upsert(table, [event(1, "a"), event(1, "b") | {"score": 7}])
    assert await lookup(table, {"name": "a", "id": 1}) == event(1, "a")
    assert (await lookup(table, {"name": "b", "id": 1}))["score"] == 7

    await client.admin.drop_partition(client.path(), {"name": "b"})
    await client.admin.create_partition(client.path(), {"name": "b"})
    # pyfluss keeps the old partition's id, and would retry any retriable code for ever.
    with pytest.raises(fluss.FlussError, match="code=36"):
        await lookup(table, {"name": "b", "id": 1})
    async with Client(shared.address, client.database) as fresh:
        assert await lookup(await fresh.table(), {"name": "b", "id": 1}) is None


async def test_a_prefix_lookup_and_a_limit_scan_see_live_rows(client):
    table = await client.create(key=["id", "name"], bucket_keys=["id"])
    await upsert(table, [event(number, name) for number in [1, 2] for name in "cab"])
    await table.new_upsert().create_writer().delete({"id": 1, "name": "b"}).wait()
    reader = table.new_lookup().lookup_by(["id"]).create_lookuper()
    assert await reader.lookup({"id": 1}) == [event(1, "a"), event(1, "c")]
    assert await reader.lookup({"id": 3}) == []

    bucket = fluss.TableBucket(table.get_table_info().table_id, 0)
    first = await table.new_scan().limit(3).create_bucket_batch_scanner(bucket).to_arrow()
    assert first.to_pylist() == [event(1, "a"), event(1, "c"), event(2, "a")]


async def test_auto_increment_never_repeats_a_value(tmp_path):
    schema = pa.schema([("name", pa.string()), ("uid", pa.int64())])

    async def ids_of(table, names):
        writer = table.new_upsert().partial_update_by_name(["name"]).create_writer()
        for name in names:
            await writer.upsert({"name": name}).wait()
        return [(await lookup(table, {"name": name}))["uid"] for name in names]

    with Server(tmp_path) as server:
        async with Client(server.address) as client:
            table = await client.create(schema=schema, key=["name"], auto_increment="uid")
            assert await ids_of(table, "aba") == [1, 2, 1]
        server.kill()
        async with Client(server.start().address) as client:
            old, new = await ids_of(await client.table(), "bc")
            assert old == 2 < new


def test_a_repeated_batch_leaves_no_trace(wire):
    table, writer = wire.create(key=["id"]), wire.new_writer()
    first, second = kv_batch([event(1, "a")], writer, 0), kv_batch([event(1, "b")], writer, 1)
    assert [wire.put(table, batch) for batch in [first, second, first]] == [1, 3, 1]
    assert wire.lookup(table, [key_of(1), key_of(2)]) == [stored(event(1, "b")), None]
    assert len(read_all(wire, table)) == 3


async def test_the_changelog_rebuilds_the_table_after_restarts(tmp_path):
    rng, model = random.Random(3), {}
    with Server(tmp_path, {"log.checkpoint.size": "16kb"}) as server:
        async with Client(server.address) as client:
            await client.create(key=["id"])
        for stop in [server.kill, server.stop, server.kill]:
            async with Client(server.address) as client:
                writer = (await client.table()).new_upsert().create_writer()
                for step in range(3000):
                    key = rng.randrange(200)
                    if step == 2999 or rng.random() < 0.8:
                        model[key] = event(key, f"v{step}")
                        writer.upsert(model[key])
                    else:
                        model.pop(key, None)
                        writer.delete({"id": key})
                await writer.flush()
            stop()
            server.start()

        async with Client(server.address) as client:
            table, rebuilt = await client.table(), {}
            scanner, end = await subscribe(table), await client.offset(fluss.OffsetSpec.latest())
            for record in await poll(scanner, end):
                if record.change_type.short_string() in ("-U", "-D"):
                    assert rebuilt.pop(record.row["id"]) == record.row
                else:
                    assert record.row["id"] not in rebuilt
                    rebuilt[record.row["id"]] = record.row
            assert rebuilt == model
            bucket = fluss.TableBucket(table.get_table_info().table_id, 0)
            live = await table.new_scan().limit(999).create_bucket_batch_scanner(bucket).to_arrow()
            assert {row["id"]: row for row in live.to_pylist()} == model
