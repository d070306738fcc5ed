"""The release's lake tables, tiered further by today's server and read by their own readers."""

import pytest

from tests.lake.model import ON, options
from tests.lake.readers import FORMATS, Spark
from tests.upgrade.release import in_order, rows_of
from tests.waiting import eventually


def check_lake(lake, name, rows):
    assert lake.read(name.partition("_")[0], name) == in_order(rows), name
    assert rows_of(lake.db.arrow(f"FROM {name}$lake")) == in_order(rows), name


@pytest.mark.slow
def test_every_row_is_there_and_tiering_goes_on(stored_lake):
    lake = stored_lake.start({"lake.tiering.threads": 0})
    tiered = lake.facts["tiered"]
    assert {name.partition("_")[0] for name in tiered} == set(FORMATS)
    lake.check(lake.db)
    for name, rows in tiered.items():
        check_lake(lake, name, rows)

    lake.write_more(lake.db)
    lake.server.kill()
    lake.start()
    for name in tiered:
        lake.db.sql(f"ALTER TABLE {name} TIER NOW")
        check_lake(lake, name, lake.tables[name])
    lake.check(lake.db)


@pytest.mark.slow
def test_a_partition_that_only_the_lake_has_takes_late_rows_and_can_be_dropped(lake):
    """Nothing that the release stored says whether it was dropped or expired, so it stays."""
    for lake_format in FORMATS:
        name = f"{lake_format}_dropped"
        every_id = f"SELECT list(id ORDER BY id) FROM {name}"
        lake.db.sql(f"INSERT INTO {name} (id, region) VALUES (6, 'us')")
        lake.db.sql(f"ALTER TABLE {name} TIER NOW")
        assert lake.db.value(every_id) == list(range(7))
        assert sorted(row[0] for row in lake.read(lake_format, name)) == list(range(7))
        lake.db.sql(f"ALTER TABLE {name} DROP PARTITION (region = 'us')")
        assert lake.db.value(every_id) == [0, 2, 4]
        lake.db.sql(f"ALTER TABLE {name} TIER NOW")
        assert sorted(row[0] for row in lake.read(lake_format, name)) == [0, 2, 4]


@pytest.mark.slow
@pytest.mark.release_only
@pytest.mark.timeout(900)
def test_spark_takes_the_releases_delta_tables_and_new_ones(stored_lake):
    """Each has a TIMESTAMP and a NOT NULL column."""
    warehouse = stored_lake.folder / "delta"
    with Spark("delta", warehouse) as spark:
        with pytest.raises(Exception, match="invariants"):
            spark.select("fluss.delta_released")
        db = stored_lake.start().db
        # No round has anything to do for this table.
        log = warehouse / "fluss" / "delta_released" / "_delta_log"
        eventually(lambda: any("invariants" in path.read_text() for path in log.glob("*.json")))
        assert sorted(spark.select("fluss.delta_released")["id"].to_pylist()) == list(range(10))

        tiered = options(ON | {"table.datalake.format": "delta"})
        db.sql(f"CREATE TABLE made (id INT PRIMARY KEY, moment TIMESTAMP(6)) WITH ({tiered})")
        db.sql(f"CREATE TABLE widened (id INT PRIMARY KEY) WITH ({tiered})")
        db.sql("ALTER TABLE widened ADD moment TIMESTAMP(6)")
        for name in ("made", "widened"):
            db.sql(
                f"INSERT INTO {name} VALUES (1, '2024-01-15 10:30'); ALTER TABLE {name} TIER NOW"
            )
            assert spark.select(f"fluss.{name}")["id"].to_pylist() == [1]
