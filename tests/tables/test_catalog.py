import asyncio
import json

import fluss
import pyarrow as pa
import pytest

from tests.batches import log_batch
from tests.client import EVENTS, Client, event, refused
from tests.refusals import wire_error
from tests.wire import Wire, checked, table_json
from tools.server import Server

PLACES = pa.schema([("dt", pa.string()), ("region", pa.string()), ("id", pa.int32())])


async def test_a_database_keeps_its_description_and_goes_with_its_tables(client):
    admin = client.admin
    await admin.create_database("shop", fluss.DatabaseDescriptor("Orders", {"team": "a"}))
    described = (await admin.get_database_info("shop")).get_database_descriptor()
    assert (described.comment, described.get_custom_properties()) == ("Orders", {"team": "a"})
    assert {"fluss", "shop"} <= set(await admin.list_databases())
    with refused(6, "shop"):
        await admin.create_database("shop")

    path = fluss.TablePath("shop", "orders")
    await admin.create_table(path, fluss.TableDescriptor(fluss.Schema(EVENTS)))
    with refused(5, "shop"):
        await admin.drop_database("shop", cascade=False)
    await admin.drop_database("shop", cascade=True)
    assert not await admin.database_exists("shop")
    assert not await admin.table_exists(path)
    with refused(4, "shop"):
        await admin.list_tables("shop")
    await admin.drop_database("shop", ignore_if_not_exists=True)


async def test_a_table_is_described_as_it_was_made(client):
    table = await client.create(
        key=["id", "name"],
        bucket_keys=["id"],
        bucket_count=3,
        comment="Scores",
        properties={"table.log.ttl": "2 h"},
        custom_properties={"owner": "games"},
    )
    info = table.get_table_info()
    assert (info.num_buckets, info.comment, info.schema_id) == (3, "Scores", 1)
    assert (info.get_primary_keys(), info.get_bucket_keys()) == (["id", "name"], ["id"])
    assert info.get_properties()["table.log.ttl"] == "2 h"
    assert info.get_custom_properties() == {"owner": "games"}
    assert await client.admin.list_tables(client.database) == ["t"]
    with refused(8, "t"):
        await client.create()
    with refused(53):
        await client.admin.get_latest_lake_snapshot(client.path())

    await client.admin.drop_table(client.path())
    with refused(7):
        await client.admin.get_table_info(client.path())
    assert (await client.create()).get_table_info().table_id != info.table_id


@pytest.mark.parametrize(
    ("change", "code", "text"),
    [
        ({"bucket_count": 5000}, 49, "max.bucket.num"),
        ({"bucket_count": 0}, 15, "bucket_count"),
        ({"partition_key": ["nothing"]}, 15, "nothing"),
        ({"bucket_key": ["name"]}, 15, "not in the primary key"),
        ({"partition_key": ["id"]}, 15, "outside the partition key"),
        ({"properties": {"table.log.tll": "1d"}}, 39, "did you mean 'table.log.ttl'"),
        ({"properties": {"table.log.ttl": "soon"}}, 39, "soon"),
        ({"properties": {"table.replication.factor": "3"}}, 17, "3 replicas"),
        ({"properties": {"table.datalake.enabled": "true"}}, 40, "datalake.format"),
        ({"schema": {"version": 1, "columns": []}}, 15, "at least one"),
        ({"schema": 7}, 15, "/schema"),
    ],
)
def test_an_invalid_table_is_refused_with_the_code_of_fluss(wire, change, code, text):
    with wire_error(code, text):
        wire.create("invalid", json.dumps(table_json(key=["id"]) | change).encode())
    with wire_error(7):
        wire.call("table_info", path={"database": "fluss", "table": "invalid"})


@pytest.mark.parametrize("name", ["a b", "../up", "__system", "é", "x" * 201])
def test_an_invalid_name_is_refused(wire, name):
    with wire_error(15):
        wire.create(name)


async def test_partitions_are_listed_by_a_partial_spec(client):
    await client.create(schema=PLACES, partition_keys=["dt", "region"])
    admin, path = client.admin, client.path()
    for dt, region in [("d1", "US"), ("d1", "EU"), ("d2", "US")]:
        await admin.create_partition(path, {"region": region, "dt": dt})

    async def names(spec):
        return sorted(info.partition_name for info in await admin.list_partition_infos(path, spec))

    assert await names(None) == ["d1$EU", "d1$US", "d2$US"]
    assert await names({"region": "US"}) == ["d1$US", "d2$US"]
    assert await names({"dt": "d1", "region": "EU"}) == ["d1$EU"]
    with refused(42):
        await admin.create_partition(path, {"dt": "d1", "region": "US"})
    with refused(43):
        await admin.create_partition(path, {"dt": "d1"})
    with refused(43):
        await admin.create_partition(path, {"dt": "d$1", "region": "US"})

    await admin.drop_partition(path, {"dt": "d1", "region": "US"})
    assert await names({"dt": "d1"}) == ["d1$EU"]
    with refused(36):
        await admin.drop_partition(path, {"dt": "d1", "region": "US"})
    await client.create("plain")
    with refused(37):
        await admin.create_partition(client.path("plain"), {"dt": "d1"})


async def test_a_partition_can_be_written_as_soon_as_it_is_listed(shared, wire):
    table = wire.create("racing", partition_key=["name"])
    path = {"database": "fluss", "table": "racing"}

    def create_all():
        with Wire(shared.address) as other:
            for number in range(50):
                spec = {"values": [{"key": "name", "value": f"n{number}"}]}
                other.call("create_partition", path=path, spec=spec, ignore_if_exists=False)

    creating = asyncio.get_running_loop().run_in_executor(None, create_all)
    written = set()
    while len(written) < 50:
        for partition in wire.call("list_partitions", path=path).partitions:
            if partition.partition_id not in written:
                part = {"partition_id": partition.partition_id, "bucket_id": 0}
                buckets = [part | {"records": log_batch([event(1)])}]
                reply = wire.call("produce", acks=1, table_id=table, timeout_ms=1, buckets=buckets)
                assert checked(reply.buckets[0]).offset == 0
                written.add(partition.partition_id)
    await creating


async def test_the_number_of_partitions_is_limited(tmp_path):
    with Server(tmp_path, {"max.partition.num": 1}) as server:
        async with Client(server.address) as client:
            await client.create(partition_keys=["name"])
            await client.admin.create_partition(client.path(), {"name": "a"})
            with refused(45, "max.partition.num"):
                await client.admin.create_partition(client.path(), {"name": "b"})
