"""Each format, read by its own readers."""

import time

import pyarrow as pa
import pytest

from tests.background import Background
from tests.client import Client, append, upsert
from tests.lake.model import ON, Model, options, rows_of
from tests.lake.readers import Spark
from tests.refusals import sql_error
from tests.tables.test_types import COLUMNS, ROWS

CANNOT = {
    "paimon": [],
    "iceberg": ["timestamp_ns"],
    "delta": ["timestamp_ns", "time_s", "time_ms", "time_us"],
    "hudi": ["timestamp_ns"],
}


async def tier_types(server, db, lake_format, name, key=None, without=()):
    """Writes every type that the format holds with the official client, and gives what it wrote."""
    names = [each for each in COLUMNS if each not in [*CANNOT[lake_format], *without]]
    schema = pa.schema([("id", pa.int32())] + [(each, COLUMNS[each][0]) for each in names])
    rows = [{each: row[each] for each in schema.names} for row in ROWS]
    properties = ON | {"table.datalake.format": lake_format}
    async with Client(server.address, db.database) as client:
        table = await client.create(name, schema, key, properties=properties, bucket_count=2)
        # Enough rounds for a compaction, which reads the files back.
        for turn in range(9):
            again = [row | {"id": row["id"] + 3 * turn} for row in ROWS]
            await (upsert if key else append)(
                table, [{n: r[n] for n in schema.names} for r in again]
            )
            db.sql(f"ALTER TABLE {name} TIER NOW")
    every = [row | {"id": row["id"] + 3 * turn} for turn in range(9) for row in rows]
    return schema, rows_of(pa.Table.from_pylist(every, schema), schema)


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("rounds", [12, pytest.param(150, marks=pytest.mark.slow)])
def test_a_seeded_run_equals_the_model(db, read, lake_format, keyed, partitioned, rounds):
    model = Model(db, lake_format, keyed=keyed, partitioned=partitioned, seed=rounds)
    model.run(2)
    model.check(read(model))
    model.run(rounds // 2)
    model.add_column()
    model.check(read(model))
    model.run(rounds // 2)
    model.check(read(model))
    model.check_sql()
    assert model.status()["error"] is None


def test_a_column_is_added_while_a_round_commits(db, read, lake_format):
    model = Model(db, lake_format)
    for turn in range(40):
        model.change()
        with Background() as background:
            background.start(model.tier)
            time.sleep(turn % 20 / 2000)
            db.sql(f"ALTER TABLE t ADD late{turn} INT")
        model.schema = model.schema.append(pa.field(f"late{turn}", pa.int32()))
    model.change()
    model.tier()
    table = read(model)
    assert "late39" in table.column_names
    model.check(table)


@pytest.mark.parametrize("key", [None, ["id"]])
async def test_every_type_that_a_format_holds(lake_server, db, readers, lakes, lake_format, key):
    schema, rows = await tier_types(lake_server, db, lake_format, "t", key)
    table = readers.read(lake_format, lakes / lake_format, f"{db.database}.t")
    if lake_format == "iceberg":
        # pyiceberg gives a null list of structs as an empty one. Spark does not.
        rows = [row | {"rows": row["rows"] or []} for row in rows]
    assert rows_of(table, schema) == rows
    own = "SELECT * EXCLUDE (__bucket, __offset, __timestamp) FROM t$lake ORDER BY id"
    assert db.sql(own) == db.sql("FROM t ORDER BY id")


@pytest.mark.parametrize(
    ("lake_format", "column", "cause"),
    [
        ("iceberg", "odd TIMESTAMP(9)", "precision of 6"),
        ("delta", "odd ARRAY<TIME>", "no TIME"),
        ("delta", '"odd one" INT', "blanks"),
        ("hudi", "odd MAP<INT, INT>", "text for keys"),
        ("hudi", '"odd-one" INT', "letters, digits"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_by_name(db, lake_format, column, cause):
    tiered = options(ON | {"table.datalake.format": lake_format})
    with sql_error("column 'odd", lake_format, cause):
        db.sql(f"CREATE TABLE t (id INT, {column}) WITH ({tiered})")
    db.sql(f"CREATE TABLE t (id INT, {column})")
    with sql_error("column 'odd", cause):
        db.sql(f"ALTER TABLE t SET ({tiered})")
    db.sql(f"CREATE TABLE u (id INT) WITH ({tiered})")
    with sql_error("column 'odd", cause):
        db.sql(f"ALTER TABLE u ADD {column}")
    assert [
        row["table"] for row in db.records("SHOW TIERING") if row["database"] == db.database
    ] == ["u"]


def test_partitions_of_each_type_and_of_an_odd_name(db, readers, lakes, lake_format):
    name = "ok" if lake_format == "hudi" else "größe"
    columns = f'n INT, "{name}" BOOLEAN, tiny TINYINT, big BIGINT'
    tiered = options(ON | {"table.datalake.format": lake_format})
    db.sql(f'CREATE TABLE t ({columns}) PARTITIONED BY ("{name}", tiny, big) WITH ({tiered})')
    db.sql("INSERT INTO t VALUES (1, true, -3, 1099511627776), (2, false, 4, -1)")
    db.sql("ALTER TABLE t TIER NOW")
    table = readers.read(lake_format, lakes / lake_format, f"{db.database}.t")
    own = db.arrow("FROM t")
    assert rows_of(table, own.schema) == rows_of(own, own.schema)
    assert db.sql("SELECT n FROM t$lake WHERE tiny < 0") == [[1]]


@pytest.mark.release_only
@pytest.mark.timeout(900)
@pytest.mark.parametrize("lake_format", ["iceberg", "delta", "hudi"])
@pytest.mark.slow_after_first
async def test_spark_reads(lake_server, db, lakes, lake_format):
    keyed = Model(db, lake_format, "keyed", keyed=True, partitioned=True)
    keyed.run(10)
    keyed.add_column()
    keyed.run(12)
    # Spark has no TIME.
    times = ["time_s", "time_ms", "time_us"]
    schema, rows = await tier_types(lake_server, db, lake_format, "types", without=times)
    with Spark(lake_format, lakes / lake_format) as spark:
        keyed.check(spark.select(keyed.path))
        some = spark.select(keyed.path, "day = DATE '1969-12-31' AND id > 3 AND name = 'ash'")
        wanted = [
            r for r in keyed.rows() if r["day"].year == 1969 and r["id"] > 3 and r["name"] == "ash"
        ]
        assert rows_of(some, keyed.schema) == wanted != []
        assert rows_of(spark.select(f"{db.database}.types"), schema) == rows


@pytest.mark.slow
@pytest.mark.release_only
@pytest.mark.timeout(900)
@pytest.mark.parametrize("lake_format", ["iceberg", "delta", "hudi"])
def test_sparks_compaction_does_no_harm(db, lakes, read, lake_format):
    off = {"table.datalake.auto-compaction": "false"}
    model = Model(db, lake_format, keyed=True, partitioned=True, properties=off)
    model.run(4)
    with Spark(lake_format, lakes / lake_format) as spark:
        for statement in {
            "iceberg": [
                f"CALL lake.system.rewrite_data_files(table => '{model.path}',"
                " options => map('rewrite-all', 'true'))",
                f"CALL lake.system.rewrite_manifests('{model.path}')",
                f"CALL lake.system.expire_snapshots('{model.path}', TIMESTAMP '2999-01-01', 1)",
            ],
            "delta": [f"OPTIMIZE {spark.name(model.path)} ZORDER BY (name)"],
            "hudi": [
                "SET hoodie.datasource.write.partitionpath.field=day,region",
                "SET hoodie.datasource.write.hive_style_partitioning=true",
                "SET hoodie.datasource.write.recordkey.field=day,region,id",
                f"CALL run_clustering(path => '{lakes}/hudi/{db.database}/t', options => '"
                "hoodie.write.auto.upgrade=false,hoodie.write.table.version=6,"
                "hoodie.metadata.enable=false,hoodie.embed.timeline.server=false')",
            ],
        }[lake_format]:
            spark.sql(statement)
        db.sql("ALTER TABLE t RESET ('table.datalake.auto-compaction')")
        model.run(10)
        model.check(spark.select(model.path))
    model.check(read(model))
    model.check_sql()
