"""Runs in the readers' own Python. Calls are lines of JSON, and rows are Arrow files."""

import json
import os
import sqlite3  # noqa: F401 - pypaimon needs it, and it needs a newer libstdc++ than pyarrow loads.
import sys
import tempfile
import traceback

import pyarrow as pa
import pyarrow.parquet as pq

SPARK = {}


def paimon(warehouse, table, options):
    from pypaimon import CatalogFactory

    catalog = CatalogFactory.create({"warehouse": warehouse, **options})
    builder = catalog.get_table(table).new_read_builder()
    return builder.new_read().to_arrow(builder.new_scan().plan().splits())


def iceberg(warehouse, table, options):
    from pyiceberg.catalog import load_catalog
    from pyiceberg.table import StaticTable

    if "uri" in options:
        return load_catalog("lake", **options).load_table(table).scan().to_arrow()
    folder = f"{warehouse}/{table.replace('.', '/')}"
    return StaticTable.from_metadata(options.get("metadata", folder), options).scan().to_arrow()


def iceberg_rows(folder, snapshot):
    from pyiceberg.table import StaticTable

    return len(StaticTable.from_metadata(folder).scan(snapshot_id=snapshot).to_arrow())


def delta(warehouse, table, options):
    from deltalake import DeltaTable

    folder = f"{warehouse}/{table.replace('.', '/')}"
    return DeltaTable(folder, storage_options=options).to_pyarrow_table()


def hudi(warehouse, table, options):
    from hudi import HudiTableBuilder

    folder = f"{warehouse}/{table.replace('.', '/')}"
    batches = HudiTableBuilder.from_base_uri(folder).with_options(options).build().read()
    parts = [pa.Table.from_batches([batch]) for batch in batches]
    return pa.concat_tables(parts, promote_options="default") if parts else pa.table({})


def optimize_delta(folder):
    from deltalake import DeltaTable

    table = DeltaTable(folder)
    table.optimize.z_order(["name"])
    table.create_checkpoint()
    table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)


def hive_table(uri, database, table):
    from hive_metastore.ttypes import GetTableRequest
    from pyiceberg.catalog.hive import _HiveClient

    with _HiveClient(uri) as client:
        found = client.get_table_req(GetTableRequest(database, table)).table
    columns = {column.name: column.type for column in found.sd.cols}
    return {"location": found.sd.location, "parameters": found.parameters, "columns": columns}


def hive_locks(uri, database, table, agent=None):
    """Counts them, after it has taken one in the agent's name if there is one."""
    from hive_metastore.ttypes import (
        LockComponent,
        LockLevel,
        LockRequest,
        LockType,
        ShowLocksRequest,
    )
    from pyiceberg.catalog.hive import _HiveClient

    with _HiveClient(uri) as client:
        if agent:
            part = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, database, table)
            client.lock(LockRequest([part], user=agent, hostname=agent, agentInfo=agent))
        return len(client.show_locks(ShowLocksRequest(database, table)).locks)


def start_spark(settings):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]")
    for name, value in settings.items():
        builder = builder.config(name, value)
    SPARK["session"] = builder.getOrCreate()
    SPARK["session"].sparkContext.setLogLevel("ERROR")


def spark(sql):
    frame = SPARK["session"].sql(sql)
    if not sql.startswith("SELECT"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        frame.write.parquet(f"{folder}/rows")
        return pq.read_table(f"{folder}/rows")


def main():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        arguments = json.loads(line)
        try:
            result = globals()[arguments.pop("call")](**arguments)
            if isinstance(result, pa.Table):
                with tempfile.NamedTemporaryFile(delete=False) as file:
                    with pa.ipc.new_stream(file, result.schema) as writer:
                        writer.write_table(result)
                    result = file.name
            reply = {"result": result}
        except Exception:
            reply = {"error": traceback.format_exc(limit=-2)[:3000]}
        print(json.dumps(reply), file=replies, flush=True)
    if SPARK:
        SPARK["session"].stop()
    os._exit(0)


main()
