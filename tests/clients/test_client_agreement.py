"""The C++, Java and Python clients put each key in the same place, and read each other's values."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.agents import data_type
from tests.client import Client, append, poll, subscribe, upsert
from tests.clients.test_misrouted_keys import OWN_HASH
from tests.tables.test_java_tables import KEYED_FORMATS
from tests.tables.test_types import ROWS, SCHEMA

EPOCH = dt.datetime(1970, 1, 1)
MOMENT = "TIMESTAMP_WITHOUT_TIME_ZONE"
TEXTS = ["a", "ab", "abc", "Zq_-", "seven77", "eight888", "much-longer-than-a-slot"]
# A type, and keys of it as the agents spell them.
KEYS = {
    "boolean": ("BOOLEAN", [True, False]),
    "tinyint": ("TINYINT", [0, 1, -1, 127, -128]),
    "smallint": ("SMALLINT", [0, 300, -1, -(2**15)]),
    "int": ("INTEGER", [0, 1, -1, 200, 2**31 - 1, -(2**31)]),
    "bigint": ("BIGINT", [0, -1, 2**40, -(2**63)]),
    "float": ("FLOAT", [0.0, 1.5, -100.0, 0.25]),
    "double": ("DOUBLE", [0.1, -2.5, 0.001, 1234567.0]),
    "char": ({"type": "CHAR", "length": 3}, ["abc", "x"]),
    "string": ("STRING", TEXTS),
    "binary": ({"type": "BINARY", "length": 3}, ["00ff80", "616263"]),
    "bytes": ("BYTES", ["ff", "80fe", "00112233445566778899"]),
    "decimal": ({"type": "DECIMAL", "precision": 10, "scale": 2}, ["0.00", "1.28", "-99999.99"]),
    "wide": ({"type": "DECIMAL", "precision": 28, "scale": 2}, ["1.28", "-" + "9" * 25 + ".99"]),
    "date": ("DATE", [0, -1, 19_782]),
    "time": ({"type": "TIME_WITHOUT_TIME_ZONE", "precision": 3}, [0, 37_845_007]),
    "millis": ({"type": MOMENT, "precision": 3}, [[1_705_314_645_120, 0], [86_400_000, 0]]),
    "micros": ({"type": MOMENT, "precision": 6}, [[1_705_314_645_123, 456_000], [5, 0]]),
    "instant": ({"type": "TIMESTAMP_WITH_LOCAL_TIME_ZONE", "precision": 6}, [[1_000, 1_000]]),
}
# pyfluss 1.0.0 and the Java client disagree on Fluss's own hash if a byte after a key's last whole
# four is above 127. A key that ends in this has none, so real Fluss too gives it one row.
TAIL = "tail"
NOT_IN_ICEBERG = {"boolean", "tinyint", "smallint", "instant"}


def to_python(kind, value):
    name = data_type(kind)["type"]
    if name.startswith("TIMESTAMP"):
        moment = EPOCH + dt.timedelta(milliseconds=value[0], microseconds=value[1] // 1000)
        return moment if name == MOMENT else moment.replace(tzinfo=dt.UTC)
    converters = {
        "BINARY": bytes.fromhex,
        "BYTES": bytes.fromhex,
        "DECIMAL": Decimal,
        "DATE": lambda days: EPOCH.date() + dt.timedelta(days),
        "TIME_WITHOUT_TIME_ZONE": lambda ms: (EPOCH + dt.timedelta(milliseconds=ms)).time(),
    }
    return converters.get(name, lambda same: same)(value)


def to_json(kind, value):
    """What the agents make of a Python value."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return [to_json(field.type, value[field.name]) for field in kind]
    if pa.types.is_map(kind):
        return [[to_json(kind.key_type, k), to_json(kind.item_type, v)] for k, v in value]
    if isinstance(value, list):
        return [to_json(kind.value_type, each) for each in value]
    if isinstance(value, dt.datetime):
        millis, rest = divmod(value.replace(tzinfo=None) - EPOCH, dt.timedelta(milliseconds=1))
        return [millis, rest.microseconds * 1000]
    if isinstance(value, dt.date):
        return (value - EPOCH.date()).days
    if isinstance(value, dt.time):
        return to_json(kind, dt.datetime.combine(EPOCH, value))[0]
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, Decimal) else value


async def write_with_all(address, java, native, table, kind, keys):
    """Each client writes each key once. Returns the changelog."""
    native.connect(address).write(table, [[key, TAIL, "c++"] for key in keys])
    java.write(table, [[key, TAIL, "java"] for key in keys])
    async with Client(address) as python:
        rows = [{"k": to_python(kind, key), "n": TAIL, "by": "python"} for key in keys]
        await upsert(await python.table(table.split(".")[1]), rows)
    return native.scan(table, 5 * len(keys))


def check_each_key_has_one_row(records, keys):
    story = [("+I", "c++"), ("-U", "c++"), ("+U", "java"), ("-U", "java"), ("+U", "python")]
    for key in keys:
        assert [(change, row[2]) for *_, change, row in records if row[0] == key] == story


@pytest.mark.parametrize("case", KEYS)
@pytest.mark.slow_after_first
async def test_keys_land_in_the_same_buckets(new_java, native, either, name, case):
    kind, keys = KEYS[case]
    java = new_java.connect(either)
    java.create(name, {"k": kind, "n": "STRING", "by": "STRING"}, key=["k", "n"], buckets=5)
    check_each_key_has_one_row(await write_with_all(either, java, native, name, kind, keys), keys)
    assert [native.find(name, key, TAIL) for key in keys] == [[[k, TAIL, "python"]] for k in keys]


@pytest.mark.parametrize("case", KEYS)
def test_keys_with_any_last_bytes_land_where_javas_do(java1, native, shared, name, case):
    kind, keys = KEYS[case]
    rows = [[key, n] for key in keys for n in range(-128, 128, 32)]
    columns = {"k": kind, "n": "TINYINT"}
    java1.create(name, columns, key=["k", "n"], buckets=7, properties=OWN_HASH)
    java1.write(name, rows)
    found = native.connect(shared.address).call("lookup", table=name, rows=rows)
    assert found == [[row] for row in rows]


@pytest.mark.parametrize(
    ("lake", "case"),
    [(lake, case) for lake in (None, "paimon", "lance") for case in KEYS]
    + [("iceberg", case) for case in KEYS if case not in NOT_IN_ICEBERG],
)
async def test_a_key_has_one_row_whatever_the_tables_hash(java1, native, shared, name, lake, case):
    kind, keys = KEYS[case]
    columns = {"k": kind, "n": "STRING", "by": "STRING"}
    properties = {"table.datalake.format": lake} if lake else {}
    java1.create(name, columns, key=["k"], buckets=5, properties=properties)
    records = await write_with_all(shared.address, java1, native, name, kind, keys)
    check_each_key_has_one_row(records, keys)


@pytest.mark.parametrize("case", [case for case in KEYS if case not in ("decimal", "wide")])
def test_values_name_the_same_partitions(java1, native, shared, name, case):
    kind, keys = KEYS[case]
    keys = keys + {"double": [1e7, -1.5e-10], "float": [1e10], "micros": [[-1, 0]]}.get(case, [])
    java1.create(name, {"k": kind, "n": "INTEGER"}, key=["k", "n"], partition_key=["k"])
    native.connect(shared.address).write(name, [[key, 0] for key in keys])
    for n, insert in [(0, {}), (1, {"insert": True})]:
        rows = [[key, n] for key in keys]
        assert all(java1.call("lookup", table=name, rows=rows, **insert))
        assert native.call("lookup", table=name, rows=rows) == [[row] for row in rows]


# JSON has no infinity.
PYTHON_ROWS = [row | {"float": -0.5} if row["float"] else row for row in ROWS]
JSON_ROWS = [to_json(pa.struct(SCHEMA), row) for row in PYTHON_ROWS]


@pytest.mark.parametrize("key", [None, ["id"]])
async def test_every_type_reads_back_equal_whoever_wrote_it(any_java, native, either, name, key):
    agents = [any_java.connect(either), native.connect(either)]
    async with Client(either) as python:
        table = await python.create(name.split(".")[1], SCHEMA, key=key)
        for number, agent in enumerate(agents):
            agent.write(name, [[row[0] + 3 * number, *row[1:]] for row in JSON_ROWS])
        await (upsert if key else append)(table, [r | {"id": r["id"] + 6} for r in PYTHON_ROWS])
        records = await poll(await subscribe(table), 9)
    assert [r.row | {"id": r.row["id"] % 3} for r in records] == PYTHON_ROWS * 3
    expected = [[n, *row[1:]] for n, row in enumerate(JSON_ROWS * 3)]
    for agent in agents:
        assert agent.rows(name, 9) == expected
        assert not key or [agent.find(name, n)[0] for n in range(9)] == expected


@pytest.mark.parametrize(
    ("kv", "log"), [*KEYED_FORMATS[1:], (None, "indexed"), (None, "compacted")]
)
async def test_every_type_agrees_in_the_row_formats(java1, native, shared, name, kv, log):
    properties = {"table.log.format": log} | ({"table.kv.format": kv} if kv else {})
    async with Client(shared.address) as python:
        await python.create(name.split(".")[1], SCHEMA, key=kv and ["id"], properties=properties)
    expected = [[n, *row[1:]] for n, row in enumerate(JSON_ROWS * 2)]
    # Java's reader of indexed rows takes a BINARY's last zeros for padding.
    expected = [["000001" if value == "000000" else value for value in row] for row in expected]
    java1.write(name, expected[:3])
    native.connect(shared.address).write(name, expected[3:])
    for agent in (java1, native):
        assert agent.rows(name, 6) == expected
        assert not kv or [agent.find(name, n)[0] for n in range(6)] == expected
