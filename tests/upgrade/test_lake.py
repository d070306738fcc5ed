"""The release's lake tables, tiered further by today's server and read by their own readers."""

import pytest

from tests.lake.readers import FORMATS
from tests.upgrade.release import in_order, rows_of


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
