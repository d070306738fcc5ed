"""A key has one row, whichever bucket a client sends it to."""

import asyncio
import datetime as dt

import pyarrow as pa
import pytest

from tests.agents import fails
from tests.batches import bucket_of, key_of, kv_batch, kv_record, seal_kv, stored
from tests.client import append, event, poll, refused, subscribe, upsert
from tests.refusals import wire_error
from tests.wire import Wire, checked, write_fields
from tools.server import Server
from tools.warehouse import Warehouse

# Lance's tables have Fluss's own hash, which pyfluss 1.0.0 gets wrong for most keys from 128 on.
OWN_HASH = {"table.datalake.format": "lance"}
HASHES = pytest.mark.parametrize("hash_option", ["", ", 'table.datalake.format' = 'lance'"])
KEYS = range(1, 1001)


async def find_all(table, keys, by=None, **more):
    """A lookuper takes one key at a time, so each key has its own."""
    lookup = table.new_lookup().lookup_by(by) if by else table.new_lookup()
    return await asyncio.gather(*(lookup.create_lookuper().lookup({"k": k, **more}) for k in keys))


async def delete(writer, rows):
    for row in rows:
        writer.delete(row)
    await writer.flush()


async def check_sql_and_pyfluss_share_rows(db, peer, hash_option):
    db.sql(f"CREATE TABLE t (k INT PRIMARY KEY, v INT) WITH ('bucket.num' = '4' {hash_option})")
    db.sql("INSERT INTO t SELECT range, 0 FROM range(1, 1001)")
    table = await peer.table()
    assert await find_all(table, [*KEYS, 5000]) == [*({"k": k, "v": 0} for k in KEYS), None]
    await upsert(table, [{"k": k, "v": v} for v in (1, 2) for k in KEYS])
    assert db.sql("FROM t ORDER BY k") == [[k, 2] for k in KEYS]
    await delete(table.new_upsert().create_writer(), [{"k": k} for k in KEYS[500:]])
    assert db.sql("FROM t ORDER BY k") == [[k, 2] for k in KEYS[:500]]
    db.sql("DELETE FROM t")
    assert db.value("SELECT count(*) FROM t") == 0
    assert await find_all(table, KEYS) == [None] * len(KEYS)


@HASHES
async def test_sql_and_pyfluss_share_their_rows(db, peer, hash_option):
    await check_sql_and_pyfluss_share_rows(db, peer, hash_option)


async def check_partial_updates_and_prefixes(db, peer, hash_option):
    db.sql(f"""CREATE TABLE t (p STRING, k INT, n INT, a INT, b INT, PRIMARY KEY (p, k, n))
        PARTITIONED BY (p) WITH ('bucket.num' = '4', 'bucket.key' = 'k' {hash_option})""")
    db.sql("INSERT INTO t SELECT 'eu', range // 2, range % 2, 1, 1 FROM range(400, 480)")
    keys = range(200, 240)
    table = await peer.table()
    writer = table.new_upsert().partial_update_by_name(["p", "k", "n", "a"]).create_writer()
    for k in keys:
        writer.upsert({"p": "eu", "k": k, "n": 0, "a": 2})
    await delete(writer, [{"p": "eu", "k": k, "n": 1} for k in keys])
    rows = [
        {"p": "eu", "k": k, "n": n, "a": a, "b": 1} for k in keys for n, a in ((0, 2), (1, None))
    ]
    assert db.records("FROM t ORDER BY k, n") == rows
    assert await find_all(table, keys, p="eu", n=0) == rows[::2]
    found = await find_all(table, keys, by=["p", "k"], p="eu")
    assert [row for some in found for row in some] == rows


@HASHES
async def test_partial_updates_and_prefixes_find_the_rows_of_sql(db, peer, hash_option):
    await check_partial_updates_and_prefixes(db, peer, hash_option)


async def test_a_logs_bucket_key_puts_all_writers_rows_together(db, peer):
    db.sql("CREATE TABLE t (k INT, v INT) WITH ('bucket.num' = '4', 'bucket.key' = 'k')")
    db.sql("INSERT INTO t SELECT range, 0 FROM range(200, 260)")
    table = await peer.table()
    await append(table, [{"k": k, "v": 1} for k in range(200, 260)])
    order = {}
    for record in await poll(await subscribe(table), 120):
        order.setdefault(record.row["k"], []).append(record.row["v"])
    assert order == {k: [0, 1] for k in range(200, 260)}


SUMS = """CREATE TABLE sums (id INT PRIMARY KEY, name STRING, score BIGINT) WITH (
    'bucket.num' = '3', 'table.merge-engine' = 'aggregation', 'fields.score.agg' = 'sum')"""
ROWS = [event(number) for number in range(1, 30)]


def table_id(wire, name):
    return wire.call("table_info", path={"database": "fluss", "table": name}).table_id


def check_sums(db, times):
    expected = [row | {"score": row["score"] * times} for row in ROWS]
    assert db.records("FROM sums ORDER BY id") == expected


def test_a_batch_that_is_sent_again_is_stored_once_across_a_kill(tmp_path):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql(SUMS)
        with Wire(server.address) as wire:
            table, writer = table_id(wire, "sums"), wire.new_writer()
            for sequence in (0, 0, 1, 0, 1):
                wire.put(table, kv_batch(ROWS, writer, sequence))
            with wire_error(31):
                wire.put(table, kv_batch(ROWS, writer, 3))
        server.kill()
        with Wire(server.start().address) as wire:
            wire.put(table, kv_batch(ROWS, writer, 1))
            check_sums(db, 2)
            # Batches that need no forwarding go on with the same sequence.
            own = [row for row in ROWS if bucket_of(row["id"], 3) == 0]
            wire.put(table, kv_batch(own, writer, 2))
            wire.put(table, kv_batch([row for row in ROWS if row not in own], writer, 3))
        check_sums(db, 3)


def test_a_bad_row_refuses_its_whole_batch_and_no_other(wire):
    table = wire.create(key=["id"], buckets=3)
    first = kv_batch(ROWS[:10])[28:]
    bad = seal_kv(first + kv_record(key_of(11), b"\0\x0b\1\xff\0"), 11)
    reply = wire.call("put", **write_fields(table, {0: bad, 1: kv_batch(ROWS[20:])}))
    with wire_error(-1, "column 'name'", "UTF-8"):
        checked(reply.buckets[0])
    checked(reply.buckets[1])
    found = wire.lookup(table, [key_of(row["id"]) for row in ROWS])
    assert found == [None] * 20 + [stored(row) for row in ROWS[20:]]


def test_a_lookup_inserts_its_missing_keys_into_their_own_buckets(shared, wire, name):
    table = wire.create(name.split(".")[1], key=["id"], buckets=3)
    wire.put(table, kv_batch(ROWS[:5]))
    part = {"bucket_id": 0, "keys": [key_of(number) for number in range(1, 11)]}
    reply = wire.call("lookup", table_id=table, buckets=[part], insert_if_missing=True)
    assert all(entry.value for entry in checked(reply.buckets[0]).values)
    inserted = [{"id": number, "name": None, "score": None} for number in range(6, 11)]
    assert Warehouse(shared.http).records(f"FROM {name} ORDER BY id") == ROWS[:5] + inserted
    counts = [sum(bucket_of(n, 3) == bucket for n in range(1, 11)) for bucket in range(3)]
    assert [wire.offset(table, bucket=bucket) for bucket in range(3)] == counts


async def test_a_short_binary_key_is_the_key_that_sql_shows(db, peer):
    db.sql("CREATE TABLE t (k BINARY(3) PRIMARY KEY, v INT) WITH ('bucket.num' = '4')")
    db.sql("INSERT INTO t VALUES ('a'::BLOB, 1)")
    db.load("t", "a\t2")
    assert db.arrow("FROM t").to_pylist() == [{"k": b"a\0\0", "v": 2}]
    assert [row["v"] for row in await find_all(await peer.table(), [b"a\0\0"])] == [2]
    db.sql("DELETE FROM t")
    assert db.sql("FROM t") == []


async def test_a_key_that_is_finer_than_its_type_is_refused(client, java1, name):
    java1.create(name, {"k": {"type": "TIMESTAMP_WITHOUT_TIME_ZONE", "precision": 6}}, key=["k"])
    java1.write(name, [[[5, 1000]]])
    with fails("the key column 'k'", "more digits", r"TIMESTAMP\(6\)"):
        java1.write(name, [[[5, 1001]]])

    table = await client.create(schema=pa.schema([("k", pa.timestamp("s"))]), key=["k"])
    await upsert(table, [{"k": dt.datetime(2026, 1, 1)}])
    finer = {"k": dt.datetime(2026, 1, 1, microsecond=5000)}
    with refused(-1, "more digits"):
        await table.new_upsert().create_writer().upsert(finer).wait()


def test_a_float_has_one_partition(java1, name):
    java1.create(name, {"k": "FLOAT", "n": "INTEGER"}, key=["k", "n"], partition_key=["k"])
    java1.write(name, [[1.5, 0]])
    with fails("1_07374182E9", "not how a FLOAT"):
        java1.createPartition(name, [[["k", "1_07374182E9"]]], False)
