"""Rows that only the lake still has."""

import datetime as dt
import time

import fluss
import pytest

from tests.client import Client, poll, subscribe
from tests.lake.conftest import BRISK, bytes_of, local_lakes
from tests.lake.model import ON, Model, options
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

SHORT = {"table.log.ttl": "300ms"}


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, local_lakes(tmp_path) | BRISK) as server:
        yield server


@pytest.fixture
def db(server):
    return Warehouse(server.http)


def release(server):
    def local():
        return [*server.data.glob("log/[1-9]*/*/*.log"), *server.data.glob("rowsets/*/*")]

    eventually(lambda: bytes_of(local()) == 0)


async def records(server, count, offset=fluss.EARLIEST_OFFSET, columns=None):
    async with Client(server.address) as client:
        table = await client.table()
        scan = table.new_scan().project_by_name(columns) if columns else None
        found = await poll(await subscribe(table, scan, offset), count)
    return [(record.offset, record.timestamp, record.row) for record in found]


def test_nothing_goes_before_it_is_tiered_and_sql_reads_across(server, db, lake_format):
    model = Model(db, lake_format, partitioned=True, properties=SHORT)
    db.sql("CREATE MATERIALIZED VIEW r AS SELECT region, count(*) FROM t GROUP BY region")
    db.sql(f"CREATE TABLE witness (id INT) WITH ({options(SHORT | {'table.rows.keep': 'false'})})")
    model.change()
    db.sql("INSERT INTO witness VALUES (1)")
    eventually(lambda: db.sql("FROM witness") == [])
    assert len(db.sql("TAIL t FROM BEGINNING LIMIT 20")) == 20
    assert db.sql("FROM t$lake") == []

    model.run(9)
    release(server)
    model.add_column()
    model.change()
    for restart in (False, True):
        if restart:
            server.kill()
            server.start()
        model.check(db.arrow("FROM t"))
        counts = db.sql("SELECT region, count(*) FROM t GROUP BY region")
        assert dict(counts)["us"] == sum(row["region"] == "us" for row in model.rows())
        assert db.value("SELECT count(*) FROM t WHERE day < '2000-01-01'") == sum(
            row["day"].year < 2000 for row in model.rows()
        )


@pytest.mark.parametrize(
    "log_format", ["arrow", pytest.param("indexed", marks=pytest.mark.release_only)]
)
async def test_a_subscriber_gets_released_rows_as_they_were(
    server, db, lake_format, log_format, new_java
):
    properties = SHORT | {"bucket.num": 1, "table.log.format": log_format}
    model = Model(db, lake_format, properties=properties)
    for _ in range(10):
        model.change()
    if log_format == "indexed":
        java = new_java.connect(server.address)
        before = java.scan("fluss.t", 200)
        model.tier()
        release(server)
        assert java.scan("fluss.t", 200) == before
        return
    before = await records(server, 200)
    model.tier()
    release(server)
    model.change()
    after = await records(server, 220)
    assert after[:200] == before
    assert [offset for offset, _, _ in after] == list(range(220))
    assert await records(server, 187, 33, ["id"]) == [
        (o, t, {"id": r["id"]}) for o, t, r in after[33:]
    ]
    async with Client(server.address) as client:
        assert await client.offset(fluss.OffsetSpec.earliest()) == 0
        moment = before[100][1]
        first = next(offset for offset, written, _ in before if written >= moment)
        assert await client.offset(fluss.OffsetSpec.timestamp(moment)) == first


async def test_offsets_hold_after_another_engine_has_shuffled_the_files(
    server, db, readers, tmp_path
):
    own = {"table.datalake.format": "delta", "bucket.num": 2, "bucket.key": "id"}
    db.sql(f"CREATE TABLE t (id BIGINT, name STRING) WITH ({options(ON | SHORT | own)})")
    db.sql(
        "INSERT INTO t SELECT range, md5(range::STRING) FROM range(300000); ALTER TABLE t TIER NOW"
    )
    wanted = db.sql("SELECT id FROM t$lake WHERE __bucket = 1 ORDER BY __offset")
    release(server)
    readers.call("optimize_delta", folder=str(tmp_path / "delta" / "fluss" / "t"))
    async with Client(server.address) as client:
        scanner = await (await client.table()).new_scan().create_log_scanner()
        scanner.subscribe(1, 0)
        found = await poll(scanner, len(wanted))
    assert [(record.offset, [record.row["id"]]) for record in found] == list(enumerate(wanted))
    db.sql("INSERT INTO t VALUES (-1, 'late'); ALTER TABLE t TIER NOW")
    assert db.sql("SELECT count(*), count(DISTINCT id) FROM t") == [[300001, 300001]]


def test_an_automatic_partition_expires_only_once_it_is_tiered(tmp_path):
    settings = {
        "datalake.paimon.warehouse": tmp_path / "lake",
        "auto-partition.check.interval": "100ms",
    }
    with Server(tmp_path, settings) as server:
        db = Warehouse(server.http)
        properties = ON | {
            "table.auto-partition.time-unit": "year",
            "table.auto-partition.num-precreate": 0,
            "table.auto-partition.num-retention": 1,
        }
        db.sql(
            f"CREATE TABLE t (year STRING, id INT) PARTITIONED BY (year)"
            f" WITH ({options(properties)})"
        )
        db.sql("INSERT INTO t VALUES ('2001', 1); ALTER TABLE t ADD PARTITION (year = '2002')")
        db.sql("ALTER TABLE t SET ('table.auto-partition.enabled' = 'true')")
        assert [str(row[0])[-4:] for row in db.sql("SHOW PARTITIONS t")] == ["2001"]
        db.sql("ALTER TABLE t TIER NOW")
        eventually(lambda: db.sql("SHOW PARTITIONS t") == [])
        assert db.sql("FROM t") == [["2001", 1]]


def test_the_past_is_read_from_released_rows(server, db):
    model = Model(db, "iceberg", properties=SHORT | {"table.history.ttl": "1h"})
    model.change()
    time.sleep(0.01)
    then, rows = dt.datetime.now(dt.UTC), model.rows()
    time.sleep(0.01)
    model.run(1)
    release(server)
    assert db.value(f"SELECT count(*) FROM t AT (TIMESTAMP => '{then}')") == len(rows)
