"""Writes, subscribes and looks up with pyfluss. Usage: quickstart.py [HOST:PORT]"""

import asyncio
import sys

import fluss
import pyarrow as pa

ORDERS = pa.schema([("region", pa.string()), ("id", pa.int64()), ("status", pa.string())])


async def main(address: str) -> None:
    connection = await fluss.FlussConnection.create(fluss.Config({"bootstrap.servers": address}))
    admin = connection.get_admin()

    path = fluss.TablePath("fluss", "quickstart_orders")
    schema = fluss.Schema(ORDERS, primary_keys=["region", "id"])
    await admin.drop_table(path, ignore_if_not_exists=True)
    await admin.create_table(path, fluss.TableDescriptor(schema, partition_keys=["region"]))
    await admin.create_partition(path, {"region": "eu"})
    table = await connection.get_table(path)

    writer = table.new_upsert().create_writer()
    writer.upsert({"region": "eu", "id": 1, "status": "placed"})
    writer.upsert({"region": "eu", "id": 1, "status": "shipped"})
    await writer.flush()

    row = await table.new_lookup().create_lookuper().lookup({"region": "eu", "id": 1})
    print("lookup:", row)

    [partition] = await admin.list_partition_infos(path)
    scanner = await table.new_scan().create_log_scanner()
    scanner.subscribe_partition(partition.partition_id, 0, fluss.EARLIEST_OFFSET)
    seen = 0
    while seen < 3:
        for record in await scanner.poll(1000):
            print("change:", record.change_type.short_string(), record.row)
            seen += 1
    await connection.close()
    # pyfluss aborts if Python exits while its own thread is still returning from that call.
    await asyncio.sleep(0.2)


asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9123"))
