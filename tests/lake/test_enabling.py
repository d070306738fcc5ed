"""Turning tiering on and off, and what is said when it cannot be."""

import shutil
import subprocess

import pytest

from tests.client import Client, refused, upsert
from tests.lake.conftest import BRISK, bytes_of, local_lakes
from tests.lake.model import ON, Model, options
from tests.lake.rig import s3_lake
from tests.refusals import sql_error
from tests.waiting import eventually
from tools import s3
from tools.server import Server
from tools.warehouse import Warehouse


def test_a_warehouse_alone_is_enough_and_rows_arrive_by_themselves(tmp_path, readers, lake_format):
    with Server(tmp_path, {f"datalake.{lake_format}.warehouse": tmp_path / "lake"}) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE off (id INT); INSERT INTO off VALUES (1)")
        db.sql(f"CREATE TABLE t (id INT) WITH ({options(ON | {'table.datalake.freshness': '1s'})})")
        for count in (1, 2):
            db.sql("INSERT INTO t VALUES (7)")
            eventually(lambda: server.metric('freshet_tiering_lag_rows{table="fluss.t"}') == 0)
            assert (
                readers.read(lake_format, tmp_path / "lake", "fluss.t")["id"].to_pylist()
                == [7] * count
            )
        [status] = db.records("SHOW TIERING")
        assert (status["table"], status["format"], status["lag"]) == ("t", lake_format, 0)
        assert status["snapshot"] is not None
        with sql_error("table.datalake.enabled"):
            db.sql("ALTER TABLE off TIER NOW")
        assert not list(tmp_path.glob("lake/*/off"))


@pytest.mark.parametrize("keyed", [False, True])
def test_rows_from_before_tiering_and_from_while_it_was_off(tmp_path, readers, lake_format, keyed):
    settings = (
        local_lakes(tmp_path)
        | BRISK
        | {"kv.snapshot.interval": "200ms", "kv.snapshot.num-retained": 1}
    )
    with Server(tmp_path, settings) as server:
        db = Warehouse(server.http)
        off = {"table.datalake.enabled": "false", "table.log.ttl": "300ms"}
        model = Model(db, lake_format, keyed=keyed, properties=off)
        for _ in range(2):
            model.change()
            model.change()
            logs = set(server.data.glob("log/[1-9]*/*/*.log"))
            eventually(lambda logs=logs: bytes_of(logs) == 0)
            model.change()
            db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'true')")
            model.tier()
            model.check(readers.read(lake_format, tmp_path / lake_format, "fluss.t"))
            db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'false')")
            model.check_sql()


def test_a_table_made_without_a_lake_can_be_tiered_to_any(db, readers, lakes, lake_format):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY) WITH ('bucket.num' = '4')")
    assert "datalake" not in db.value("SHOW CREATE TABLE t")
    db.sql("INSERT INTO t FROM range(300)")
    db.sql(f"ALTER TABLE t SET ({options(ON | {'table.datalake.format': lake_format})})")
    db.sql("ALTER TABLE t TIER NOW")
    rows = readers.read(lake_format, lakes / lake_format, f"{db.database}.t")
    assert sorted(rows["id"].to_pylist()) == list(range(300))


def test_a_hash_that_does_not_suit_is_named_with_its_remedy(db):
    db.sql("""CREATE TABLE old (id INT PRIMARY KEY)
              WITH ('bucket.num' = '4', 'table.datalake.format' = 'iceberg')""")
    db.sql("INSERT INTO old VALUES (1)")
    with sql_error("iceberg's hash", "paimon", "INSERT INTO"):
        db.sql(f"ALTER TABLE old SET ({options(ON | {'table.datalake.format': 'paimon'})})")
    db.sql(f"ALTER TABLE old SET ({options(ON | {'table.datalake.format': 'iceberg'})})")
    db.sql("ALTER TABLE old TIER NOW")
    assert db.sql("SELECT id FROM old$lake") == [[1]]
    with sql_error("tiered to iceberg", "table.datalake.id"):
        db.sql("ALTER TABLE old SET ('table.datalake.format' = 'delta')")


async def test_clients_are_told_only_of_a_lake_that_they_can_read(
    lake_server, db, lakes, lake_format
):
    async with Client(lake_server.address, db.database) as client:
        table = await client.create(
            key=["id"], properties=ON | {"table.datalake.format": lake_format}
        )
        with refused(53):
            await client.admin.get_latest_lake_snapshot(client.path())
        await upsert(table, [{"id": 1, "name": "a", "score": 1}] * 2)
        db.sql("ALTER TABLE t TIER NOW")
        shown = {
            k: v for k, v in table.get_table_info().get_properties().items() if "datalake" in k
        }
        if lake_format in ("delta", "hudi"):
            assert sorted(shown) == ["table.datalake.format", "table.datalake.freshness"]
            assert shown["table.datalake.format"] == "paimon"  # It only chooses the hash.
            with refused(53):
                await client.admin.get_latest_lake_snapshot(client.path())
            return
        assert shown["table.datalake.format"] == lake_format
        assert shown[f"table.datalake.{lake_format}.warehouse"] == str(lakes / lake_format)
        snapshot = await client.admin.get_latest_lake_snapshot(client.path())
        assert snapshot.snapshot_id == db.records("SHOW TIERING FOR t")[0]["snapshot"]
        assert list(snapshot.table_buckets_offset.values()) == [3]


def test_a_dropped_table_leaves_its_lake_table_and_a_new_one_does_not_join_it(
    db, read, lakes, lake_format
):
    Model(db, lake_format)
    db.sql("DROP TABLE t")
    model = Model(db, lake_format)
    model.run(1)
    db.sql("DROP TABLE t")
    with sql_error("409", "already has rows", "another name"):
        Model(db, lake_format)
    model.check(read(model))
    shutil.rmtree(next((lakes / lake_format).glob(f"{db.database}*")) / "t")
    model = Model(db, lake_format, keyed=True)
    model.run(2)
    model.check(read(model))


def test_a_lake_table_that_has_gone_is_reported(db, read, lakes, lake_format):
    model = Model(db, lake_format, keyed=True)
    model.run(1)
    db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'false')")
    folder = next((lakes / lake_format).glob(f"{db.database}*")) / "t"
    db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'true')")
    folder.rename(folder.with_name("elsewhere"))
    model.change()
    with sql_error("is missing", "table.datalake.id"):
        model.tier()
    assert model.status()["state"] == "failing"
    db.sql("ALTER TABLE t RESET ('table.datalake.id')")
    model.tier()
    model.check(read(model))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"datalake.format": "paimon"}, "datalake.paimon.warehouse"),
        ({"datalake.format": "orc"}, "datalake.format"),
        ({"datalake.delta.warehouse": "ftp://host/lake"}, "datalake.delta.warehouse"),
        (
            {"datalake.hudi.warehouse": "/lake", "datalake.hudi.metastore": "hive"},
            "datalake.hudi.uri",
        ),
        (
            {"datalake.paimon.warehouse": "/lake", "datalake.paimon.metastore": "rest"},
            "filesystem or hive",
        ),
    ],
)
def test_settings_that_cannot_work_stop_the_start(tmp_path, settings, cause):
    ended = subprocess.run(
        Server(tmp_path, settings).command(), capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1
    assert cause in ended.stderr


async def test_a_wrong_warehouse_or_key_is_named_and_no_secret_is_shown(tmp_path, seaweed):
    (tmp_path / "file").touch()
    settings = {"datalake.delta.warehouse": tmp_path / "file" / "lake"}
    settings |= s3_lake("paimon", seaweed[0], "keys") | s3_lake("hudi", seaweed[0], "keys")
    settings["datalake.hudi.s3.secret-key"] = "a-wrong-secret"
    with Server(tmp_path, settings) as server:
        db = Warehouse(server.http)
        with sql_error("datalake.delta.warehouse", "file/lake"):
            Model(db, "delta")
        with sql_error("datalake.hudi.warehouse", "secret key"):
            Model(db, "hudi")
        with sql_error("datalake.iceberg.warehouse"):
            Model(db, "iceberg")
        assert db.sql("SHOW TABLES") == []
        Model(db, "paimon")
        async with Client(server.address) as client:
            shown = str((await client.table()).get_table_info().get_properties())
        assert seaweed[0] in shown
        eventually(lambda: "datalake.hudi.warehouse" in server.log)
        for text in (shown, server.log, str(db.sql("SHOW CREATE TABLE t"))):
            assert s3.SECRET_KEY not in text
            assert "a-wrong-secret" not in text
