"""Every type, through each of the server's encoders: what pyfluss writes it must read back."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.client import Client, append, changes, lookup, read, upsert
from tools.server import Server

MOMENT = dt.datetime(2024, 1, 15, 10, 30, 45, 123456)
EARLY = dt.datetime(1969, 7, 20, 20, 17, 40)
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string())), ("at", pa.timestamp("us"))])
# Name: type, a usual value, an extreme one.
COLUMNS = {
    "boolean": (pa.bool_(), True, False),
    "tinyint": (pa.int8(), 127, -128),
    "smallint": (pa.int16(), 300, -(2**15)),
    "int": (pa.int32(), 2**31 - 1, -(2**31)),
    "bigint": (pa.int64(), 2**63 - 1, -(2**63)),
    "float": (pa.float32(), 1.5, float("-inf")),
    "double": (pa.float64(), 0.1, 5e-324),
    "string": (pa.string(), "naïve 日本" * 30, ""),
    "bytes": (pa.binary(), b"\0\xff", b""),
    "binary": (pa.binary(3), b"abc", b"\0\0\0"),
    "decimal": (pa.decimal128(10, 2), Decimal("12.34"), Decimal("-99999999.99")),
    "wide": (pa.decimal128(38, 4), Decimal("128.0000"), Decimal("-" + "9" * 24 + ".9999")),
    "date": (pa.date32(), dt.date(2024, 2, 29), dt.date(1, 1, 1)),
    "time_s": (pa.time32("s"), dt.time(10, 30, 45), dt.time(0)),
    "time_ms": (pa.time32("ms"), dt.time(23, 59, 59, 999000), dt.time(0)),
    "time_us": (pa.time64("us"), dt.time(1, 2, 3, 4000), dt.time(0)),
    "timestamp_s": (pa.timestamp("s"), MOMENT.replace(microsecond=0), dt.datetime(1960, 1, 1)),
    "timestamp_ms": (
        pa.timestamp("ms"),
        MOMENT.replace(microsecond=123000),
        dt.datetime(1970, 1, 1),
    ),
    "timestamp_us": (pa.timestamp("us"), MOMENT, EARLY),
    "timestamp_ns": (pa.timestamp("ns"), MOMENT, EARLY),
    "instant": (pa.timestamp("us", "UTC"), MOMENT.replace(tzinfo=dt.UTC), None),
    "numbers": (pa.list_(pa.int32()), [1, None, -3] * 20, []),
    "texts": (pa.list_(pa.string()), ["short", "longer than seven", None, ""], [None]),
    "decimals": (pa.list_(pa.decimal128(38, 4)), [Decimal("-1.5000"), None], []),
    "moments": (pa.list_(pa.timestamp("us")), [MOMENT, None], []),
    "matrix": (pa.list_(pa.list_(pa.int64())), [[1], None, [], [2, None]], [[]]),
    "map": (pa.map_(pa.string(), pa.float64()), [("a", 1.0), ("b", None)], []),
    "row": (POINT, {"x": 1, "tags": ["a"], "at": MOMENT}, dict.fromkeys(["x", "tags", "at"])),
    "rows": (pa.list_(POINT), [{"x": 2, "tags": [], "at": None}, None], []),
}
SCHEMA = pa.schema([("id", pa.int32())] + [(name, c[0]) for name, c in COLUMNS.items()])
ROWS = [
    {"id": 0} | {name: column[1] for name, column in COLUMNS.items()},
    {"id": 1} | {name: column[2] for name, column in COLUMNS.items()},
    {"id": 2} | dict.fromkeys(COLUMNS),
]


async def test_a_log_keeps_and_projects_every_type(client):
    table = await client.create(schema=SCHEMA)
    await append(table, ROWS)
    assert await read(table, 3) == ROWS
    for name in COLUMNS:
        scan = table.new_scan().project_by_name([name])
        assert await read(table, 3, scan) == [{name: row[name]} for row in ROWS]


@pytest.mark.parametrize("codec", ["zstd", "lz4_frame", "none"])
async def test_a_changelog_and_a_lookup_keep_every_type(client, codec):
    properties = {"table.log.arrow.compression.type": codec}
    table = await client.create(schema=SCHEMA, key=["id"], properties=properties)
    await upsert(table, ROWS)
    assert await changes(table, 3) == [("+I", row) for row in ROWS]
    assert [await lookup(table, {"id": row["id"]}) for row in ROWS] == ROWS


async def test_a_partial_update_keeps_every_other_type(client):
    table = await client.create(schema=SCHEMA, key=["id"])
    await upsert(table, ROWS)
    writer = table.new_upsert().partial_update_by_name(["id", "int"]).create_writer()
    for row in ROWS:
        await writer.upsert({"id": row["id"], "int": 5}).wait()
        assert await lookup(table, {"id": row["id"]}) == row | {"int": 5}


async def test_rows_replayed_from_the_changelog_keep_every_type(tmp_path):
    with Server(tmp_path) as server:
        async with Client(server.address) as client:
            await upsert(await client.create(schema=SCHEMA, key=["id"]), ROWS)
            server.kill()
        async with Client(server.start().address) as client:
            table = await client.table()
            assert [await lookup(table, {"id": row["id"]}) for row in ROWS] == ROWS
