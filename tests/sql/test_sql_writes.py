"""Statements that define tables and change rows, as the official clients then see them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client import changes, event, lookup, read, upsert
from tests.refusals import sql_error
from tests.tables.test_types import ROWS, SCHEMA

KEYED = "CREATE TABLE t (id INT, name STRING, score BIGINT, PRIMARY KEY (id) NOT ENFORCED)"


async def test_a_table_is_made_as_flink_spells_it(db, peer):
    db.sql("""
        CREATE TABLE IF NOT EXISTS `t` (
          region STRING, id BIGINT COMMENT 'it''s the id', price DECIMAL(10, 2) NOT NULL,
          at TIMESTAMP_LTZ(3), tags MAP<STRING, ARRAY<INT>>, place ROW<`x y` DOUBLE>,
          PRIMARY KEY (region, id) NOT ENFORCED
        ) COMMENT 'orders' PARTITIONED BY (region)
        WITH ('bucket.num' = '4', 'table.log.ttl' = '1d', 'owner' = 'sales')""")
    info = (await peer.table()).get_table_info()
    assert info.num_buckets == 4
    assert info.get_primary_keys() == ["region", "id"]
    assert info.get_partition_keys() == ["region"]
    assert info.get_properties()["table.log.ttl"] == "1d"
    assert info.get_custom_properties() == {"owner": "sales"}
    assert db.sql("DESCRIBE t")[:3] == [
        ["region", "STRING", "NO", "PRIMARY, PARTITION", ""],
        ["id", "BIGINT", "NO", "PRIMARY, BUCKET", "it's the id"],
        ["price", "DECIMAL(10, 2)", "NO", "", ""],
    ]

    statement = db.value("SHOW CREATE TABLE t")
    db.sql("DROP TABLE t; DROP TABLE IF EXISTS t")
    assert db.sql("SHOW TABLES") == []
    db.sql(statement)
    assert db.value("SHOW CREATE TABLE t") == statement


async def test_partitions_are_made_on_write_and_dropped_with_their_rows(db, peer):
    db.sql("CREATE TABLE t (day DATE, region STRING, n INT) PARTITIONED BY (day, region)")
    db.sql("INSERT INTO t VALUES ('2024-01-15', 'US', 1), ('2024-01-15', 'EU', 2)")
    assert set(await peer.partitions()) == {"2024-01-15$US", "2024-01-15$EU"}
    db.sql("ALTER TABLE t DROP PARTITION (day = '2024-01-15', region = 'US')")
    assert db.sql("SHOW PARTITIONS t") == [["day=2024-01-15/region=EU"]]
    assert db.sql("FROM t") == [["2024-01-15", "EU", 2]]
    with sql_error("400", "region", "a/b"):
        db.sql("INSERT INTO t VALUES ('2024-01-16', 'US', 3), ('2024-01-16', 'a/b', 4)")
    assert len(await peer.partitions()) == 1


async def test_changes_reach_lookups_and_subscribers(db, peer):
    db.sql(KEYED)
    assert db.value("INSERT INTO t SELECT range, 'n' || range, range * 10 FROM range(3)") == 3
    assert db.value("UPDATE t SET score = score + 1 WHERE name = 'n1'") == 1
    assert db.value("DELETE FROM t WHERE score > 15") == 1
    db.sql("INSERT INTO t (id, name) VALUES (0, 'renamed')")

    table, updated = await peer.table(), event(1) | {"score": 11}
    assert await changes(table, 8) == [
        *(("+I", event(n)) for n in range(3)),
        ("-U", event(1)),
        ("+U", updated),
        ("-D", event(2)),
        ("-U", event(0)),
        ("+U", event(0, "renamed")),
    ]
    assert [await lookup(table, {"id": n}) for n in (1, 2)] == [updated, None]


def test_sql_puts_a_key_where_the_java_client_looks_for_it(db, java1):
    db.sql("CREATE TABLE t (id INT, name STRING, PRIMARY KEY (id, name)) WITH ('bucket.num' = '7')")
    db.sql("INSERT INTO t SELECT range * 37, 'é' || range FROM range(30)")
    keys = [[n * 37, f"é{n}"] for n in range(30)]
    assert java1.call("lookup", table=f"{db.database}.t", rows=keys) == [[key] for key in keys]


def test_the_java_clients_read_and_project_small_and_large_inserts(db, java):
    db.sql("CREATE TABLE t (id INT, name STRING)")
    for span in ("0, 5", "5, 5000"):
        db.sql(f"INSERT INTO t SELECT range, 'n' || range FROM range({span})")
    table = f"{db.database}.t"
    assert java.rows(table, 5000) == [[n, f"n{n}"] for n in range(5000)]
    assert java.rows(table, 5000, columns=["name"]) == [[f"n{n}"] for n in range(5000)]


@pytest.mark.parametrize("key", [None, ["id"]])
async def test_the_official_client_reads_every_type_that_sql_writes(db, peer, key):
    await upsert(await peer.create("source", SCHEMA, ["id"]), ROWS)
    table = await peer.create(schema=SCHEMA, key=key)
    db.sql("INSERT INTO t SELECT * FROM source ORDER BY id")
    assert await read(table, 3) == ROWS


async def test_updates_lose_neither_each_other_nor_a_client_s_writes(db, peer):
    db.sql(f"{KEYED}; INSERT INTO t VALUES (1, 'first', 0)")
    writer = (
        (await peer.table()).new_upsert().partial_update_by_name(["id", "name"]).create_writer()
    )
    with ThreadPoolExecutor(4) as pool:
        updates = [pool.submit(db.value, "UPDATE t SET score = score + 1") for _ in range(40)]
        for number in range(10):
            await writer.upsert({"id": 1, "name": f"n{number}"}).wait()
    done = [update for update in updates if not update.exception()]
    assert all("CONFLICT" in str(update.exception()) for update in set(updates) - set(done))
    assert done
    assert db.sql("FROM t") == [[1, "n9", len(done)]]


def test_a_query_sees_all_or_none_of_a_transaction(db):
    db.sql(f"{KEYED} WITH ('bucket.num' = '8'); INSERT INTO t SELECT range, '', 0 FROM range(500)")
    with ThreadPoolExecutor(1) as pool:
        writes = [
            pool.submit(db.sql, f"INSERT INTO t SELECT range, '', {n} FROM range(500)")
            for n in range(30)
        ]
        while not writes[-1].done():
            assert db.sql("SELECT count(*), count(DISTINCT score) FROM t") == [[500, 1]]
    assert [write.result() for write in writes] == [[[500]]] * 30
