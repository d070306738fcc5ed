"""Partitions of tiered tables that are dropped, that expire, and that get late rows."""

import datetime as dt
import random
import time

import fluss
import pytest

from tests.client import Client, append, lookup, poll, upsert
from tests.lake.conftest import bytes_of
from tests.lake.model import ON, options
from tests.lake.rig import ON_DEMAND
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

YEARLY = {
    "table.auto-partition.time-unit": "year",
    "table.auto-partition.num-precreate": 0,
    "table.auto-partition.num-retention": 1,
}
FROZEN = {"table.datalake.freeze-expired": "true"}
NOW = str(dt.date.today().year + 1)
keyed_or_not = pytest.mark.parametrize("keyed", [False, True])


def create(db, lake_format, keyed=False, properties=None):
    key = ", PRIMARY KEY (year, id)" if keyed else ""
    own = {"table.datalake.format": lake_format, "bucket.num": 2, "bucket.key": "id"}
    db.sql(
        f"CREATE TABLE t (year STRING, id INT, v INT{key}) PARTITIONED BY (year)"
        f" WITH ({options(ON | YEARLY | own | (properties or {}))})"
    )


def insert(db, year, *ids, v=0):
    db.sql("INSERT INTO t VALUES " + ", ".join(f"('{year}', {n}, {v})" for n in ids))


def tier(db):
    db.sql("ALTER TABLE t TIER NOW")


def expire(db):
    """Tiers the table, and has its automatic partitions checked at once."""
    tier(db)
    db.sql("ALTER TABLE t SET ('table.auto-partition.enabled' = 'true')")


def drop(db, year):
    db.sql(f"ALTER TABLE t DROP PARTITION (year = '{year}')")


def partitions(db):
    return sorted(str(row[0])[-4:] for row in db.sql("SHOW PARTITIONS t"))


def ids(db, table="t"):
    return [number for [number] in db.sql(f"SELECT id FROM {table} ORDER BY id")]


@pytest.fixture
def check(db, readers, lakes, lake_format):
    """Compares SQL before and after a round, and then the format's own reader."""

    def compare(*wanted):
        assert ids(db) == list(wanted)
        tier(db)
        assert ids(db) == ids(db, "t$lake") == list(wanted)
        found = readers.read(lake_format, lakes / lake_format, f"{db.database}.t")
        assert sorted(row["id"] for row in found.to_pylist()) == list(wanted)

    return compare


@keyed_or_not
async def test_a_dropped_partition_is_gone_and_stays_gone(
    lake_server, db, lake_format, keyed, check
):
    create(db, lake_format, keyed)
    insert(db, 2001, 1, 2)
    insert(db, 2002, 3)
    insert(db, 2003, 4)
    tier(db)
    drop(db, 2001)
    assert ids(db, "t$lake") == [3, 4]
    check(3, 4)
    insert(db, 2001, 5)
    check(3, 4, 5)

    async with Client(lake_server.address, db.database) as client:
        await client.admin.drop_partition(client.path(), {"year": "2002"})
    insert(db, 2002, 6)
    check(4, 5, 6)
    for year in (2001, 2002, 2003):
        drop(db, year)
    check()
    with sql_error("'2001'", "does not exist"):
        drop(db, 2001)


def test_a_drop_leaves_the_lake_without_waiting_for_the_next_round(db, readers, lakes):
    create(db, "delta")
    insert(db, 2001, 1)
    insert(db, 2002, 2)
    tier(db)
    drop(db, 2001)
    path = f"{db.database}.t"
    eventually(lambda: readers.read("delta", lakes / "delta", path)["id"].to_pylist() == [2])


@pytest.mark.slow
@pytest.mark.parametrize("lake_format", ["paimon"])
async def test_a_connector_gets_no_snapshot_that_has_a_dropped_partition(rig):
    db = rig.start().db
    create(db, rig.format)
    insert(db, 2001, 1)
    with rig.worker():
        tier(db)
    drop(db, 2001)
    async with Client(rig.server.address) as client:
        with pytest.raises(fluss.FlussError, match="yet to remove the dropped partition"):
            await client.admin.get_latest_lake_snapshot(client.path())
        with rig.worker():
            tier(db)
        snapshot = await client.admin.get_latest_lake_snapshot(client.path())
    assert snapshot.table_buckets_offset == {}


@pytest.mark.slow
@keyed_or_not
def test_a_drop_outlives_a_kill_and_the_round_that_it_overtook(rig, keyed):
    db = rig.start().db
    create(db, rig.format, keyed, ON_DEMAND | {"table.datalake.freshness": "100ms"})
    insert(db, 2001, 1)
    insert(db, 2002, 2)
    waiting, go = rig.hold_commit()
    with rig.worker(rig.gate.address):
        assert waiting.wait(60)
        drop(db, 2001)
        insert(db, 2001, 3)
        rig.gate.before = lambda request: request.commits and request.refuse(403)
        go.set()
        eventually(lambda: ids(db, "t$lake") == [2])
    rig.server.kill()
    rig.server.start()
    assert sorted(rig.read("fluss.t")["id"].to_pylist()) == [1, 2]
    assert (ids(db), ids(db, "t$lake")) == ([2, 3], [2])
    with rig.worker():
        tier(db)
    assert sorted(rig.read("fluss.t")["id"].to_pylist()) == ids(db) == [2, 3]


async def test_late_rows_add_to_an_expired_partition(lake_server, db, lake_format, check):
    create(db, lake_format)
    insert(db, 2001, 1, 2, 3, 4)
    insert(db, NOW, 9)
    expire(db)
    assert partitions(db) == [NOW]
    check(1, 2, 3, 4, 9)
    insert(db, 2001, 5, 6)
    check(1, 2, 3, 4, 5, 6, 9)
    expire(db)
    assert partitions(db) == [NOW]
    async with Client(lake_server.address, db.database) as client:
        await client.admin.create_partition(client.path(), {"year": "2001"}, False)
        await append(await client.table(), [{"year": "2001", "id": 7, "v": 0}])
    check(1, 2, 3, 4, 5, 6, 7, 9)
    assert db.value("SELECT count(DISTINCT (year, __bucket, __offset)) FROM t$lake") == 8

    expire(db)
    drop(db, 2001)
    check(9)
    insert(db, 2001, 8)
    check(8, 9)
    with sql_error("'soon'", "time format"):
        insert(db, "soon", 0)


async def test_released_late_rows_are_read_once_after_a_kill(tmp_path, lake_format):
    settings = {f"datalake.{lake_format}.warehouse": tmp_path / "lake"}
    settings |= {"log.retention.check-interval": "200ms", "rowset.interval": "200ms"}
    with Server(tmp_path, settings) as server:
        db = Warehouse(server.http)
        create(db, lake_format, properties={"bucket.num": 1, "table.log.ttl": "300ms"})
        insert(db, 2001, 1, 2, 3)
        expire(db)
        server.kill()
        server.start()
        insert(db, 2001, 4, 5)
        # The next start must not find it expired again.
        db.sql("ALTER TABLE t SET ('table.auto-partition.enabled' = 'false')")
        tier(db)
        eventually(lambda: bytes_of(server.data.glob("log/[1-9]*/*/*.log")) == 0)
        insert(db, 2001, 6)
        server.kill()
        server.start()
        assert ids(db) == [1, 2, 3, 4, 5, 6]
        async with Client(server.address) as client:
            scanner = await (await client.table()).new_scan().create_log_scanner()
            [partition] = (await client.partitions()).values()
            scanner.subscribe_partition(partition, 0, fluss.EARLIEST_OFFSET)
            found = [(record.offset, record.row["id"]) for record in await poll(scanner, 3)]
        assert found == [(0, 4), (1, 5), (2, 6)]


@pytest.mark.slow
def test_no_late_row_is_lost_to_the_expiry_that_it_meets(tmp_path):
    settings = {"datalake.delta.warehouse": tmp_path / "lake"}
    with Server(tmp_path, settings | {"auto-partition.check.interval": "10ms"}) as server:
        db = Warehouse(server.http)
        create(db, "delta", properties={"table.auto-partition.enabled": "true"})
        pauses = random.Random(1)
        for number in range(60):
            insert(db, 2001, number)
            tier(db)
            time.sleep(pauses.choice([0.02, 0.02, 0.4]) * pauses.random())
        assert ids(db) == list(range(60))


async def test_a_keyed_partition_takes_late_changes(lake_server, db, lake_format, check):
    create(db, lake_format, keyed=True)
    insert(db, 2001, 1, 2, 3, v=10)
    expire(db)
    insert(db, 2001, 1, 4, v=20)
    assert db.value("DELETE FROM t WHERE id = 2") == 1
    assert db.value("UPDATE t SET v = v + 1 WHERE id = 3") == 1
    check(1, 3, 4)
    assert db.sql("SELECT v FROM t$lake ORDER BY id") == [[20], [11], [20]]
    async with Client(lake_server.address, db.database) as client:
        table = await client.table()
        await upsert(table, [{"year": "2001", "id": 5, "v": 30}])
        assert (await lookup(table, {"year": "2001", "id": 5}))["v"] == 30
    check(1, 3, 4, 5)


def test_expired_keyed_partitions_leave_room_for_new_ones(tmp_path):
    settings = {"datalake.delta.warehouse": tmp_path / "lake", "max.partition.num": 2}
    with Server(tmp_path, settings) as server:
        db = Warehouse(server.http)
        create(db, "delta", keyed=True, properties={"table.auto-partition.enabled": "true"})
        for year in (2001, 2002, 2003, 3001, 3002):
            insert(db, year, year)
        with sql_error("max.partition.num"):
            insert(db, 3003, 0)


def test_a_frozen_partition_is_read_and_refuses_changes(db, lake_format, check):
    create(db, lake_format, keyed=True, properties=FROZEN)
    insert(db, 2001, 1, 2)
    insert(db, NOW, 8, 9)
    expire(db)
    assert partitions(db) == [NOW]
    db.sql("ALTER TABLE t SET ('table.auto-partition.enabled' = 'false')")
    for change in (
        "INSERT INTO t VALUES ('2001', 1, 5)",
        "DELETE FROM t WHERE id IN (1, 9)",
        "UPDATE t SET v = 5",
    ):
        with sql_error("'2001'", "read-only", "drop the partition"):
            db.sql(change)
    assert db.value("DELETE FROM t WHERE id = 8") == 1
    check(1, 2, 9)

    db.sql("CREATE TABLE copy AS FROM t WHERE year = '2001'")
    drop(db, 2001)
    db.sql("ALTER TABLE t RESET ('table.datalake.freeze-expired'); INSERT INTO t FROM copy")
    assert db.value("DELETE FROM t WHERE id = 1") == 1
    check(2, 9)


def test_a_drop_while_tiering_is_off_holds_at_once_and_reaches_the_lake_later(
    db, check, lake_format
):
    create(db, lake_format)
    insert(db, 2001, 1)
    insert(db, 2002, 2)
    expire(db)
    db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'false')")
    drop(db, 2001)
    assert ids(db) == ids(db, "t$lake") == [2]
    db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'true')")
    check(2)


def test_a_stream_query_leaves_out_an_expired_partition_only_when_told_to(db):
    create(db, "iceberg")
    insert(db, 2001, 1)
    insert(db, NOW, 2)
    expire(db)
    eventually(lambda: partitions(db) == [NOW])
    copy = "CREATE STREAM copy AS SELECT * FROM t"
    with sql_error("partition '2001'", "has expired", "IGNORE"):
        db.sql(copy)
    db.sql(f"{copy} WITH ('source.data.loss.handling' = 'IGNORE')")
    eventually(lambda: ids(db, "copy") == [2])


def test_with_tiering_off_kept_partitions_take_changes_and_new_columns_must_fit(db):
    create(db, "iceberg", keyed=True)
    insert(db, 2001, 1, 2)
    expire(db)
    db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'false')")
    assert db.value("DELETE FROM t WHERE id = 1") == 1
    with sql_error("'at' cannot be tiered to iceberg"):
        db.sql('ALTER TABLE t ADD COLUMN "at" TIMESTAMP(9)')
    assert ids(db) == [2]
