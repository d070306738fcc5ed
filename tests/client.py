"""Shorthand over pyfluss, the official client."""

import contextlib
import time

import fluss
import pyarrow as pa
import pytest

EVENTS = pa.schema([("id", pa.int32()), ("name", pa.string()), ("score", pa.int64())])


def event(number, name=None):
    return {"id": number, "name": name or f"n{number}", "score": number * 10}


@contextlib.contextmanager
def refused(code, text=""):
    with pytest.raises(fluss.FlussError) as caught:
        yield
    assert caught.value.error_code == code, caught.value.message
    assert text in caught.value.message


async def poll(scanner, count):
    """Returns exactly `count` records."""
    records = []
    deadline = time.monotonic() + 60
    while len(records) < count and time.monotonic() < deadline:
        records.extend(await scanner.poll(200))
    assert len(records) == count
    return records


class Client:
    def __init__(self, address, database="fluss", **config):
        self.database = database
        self._config = fluss.Config({"bootstrap.servers": address, "writer.batch-timeout-ms": "5"})
        for name, value in config.items():
            setattr(self._config, name, value)

    async def __aenter__(self):
        self.connection = await fluss.FlussConnection.create(self._config)
        self.admin = self.connection.get_admin()
        await self.admin.create_database(self.database, None, True)
        return self

    async def __aexit__(self, *_):
        await self.connection.close()

    def path(self, name="t"):
        return fluss.TablePath(self.database, name)

    async def create(self, name="t", schema=EVENTS, key=None, auto_increment=None, **options):
        columns = fluss.Schema(schema, primary_keys=key, auto_increment_column=auto_increment)
        await self.admin.create_table(self.path(name), fluss.TableDescriptor(columns, **options))
        return await self.table(name)

    async def table(self, name="t"):
        return await self.connection.get_table(self.path(name))

    async def offset(self, spec, name="t"):
        return (await self.admin.list_offsets(self.path(name), [0], spec))[0]

    async def partitions(self, name="t"):
        infos = await self.admin.list_partition_infos(self.path(name))
        return {info.partition_name: info.partition_id for info in infos}


async def append(table, rows):
    writer = table.new_append().create_writer()
    for row in rows:
        writer.append(row)
    await writer.flush()


async def upsert(table, rows):
    writer = table.new_upsert().create_writer()
    for row in rows:
        writer.upsert(row)
    await writer.flush()


async def lookup(table, key):
    return await table.new_lookup().create_lookuper().lookup(key)


async def subscribe(table, scan=None, offset=fluss.EARLIEST_OFFSET):
    scanner = await (scan or table.new_scan()).create_log_scanner()
    scanner.subscribe_buckets(dict.fromkeys(range(table.get_table_info().num_buckets), offset))
    return scanner


async def read(table, count, scan=None):
    return [record.row for record in await poll(await subscribe(table, scan), count)]


async def changes(table, count):
    records = await poll(await subscribe(table), count)
    return [(record.change_type.short_string(), record.row) for record in records]
