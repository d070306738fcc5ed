"""The release stored pyfluss's keys in other buckets than those of SQL."""

import asyncio

from tests.client import Client, upsert
from tests.clients.test_misrouted_keys import find_all
from tests.upgrade.release import rows_of

# Only pyfluss had written these, so their delete found no row in their own buckets, and left no
# trace.
DELETED_IN_VAIN = range(951, 1001)


def last_writes(history):
    """The value of each key that has a row."""
    values = {}
    for step in history:
        for key in range(step["first"], step["last"] + 1):
            values[key] = step.get("v")
    return {key: value for key, value in values.items() if value is not None}


def resolved(fault):
    assert len(fault["shown"]) > len({key for key, _ in fault["shown"]})
    kept = {key: value for key, value in fault["shown"] if key in DELETED_IN_VAIN}
    return sorted(map(list, (last_writes(fault["history"]) | kept).items()))


async def check_pyfluss_shares_the_rows(address, db, name, rows):
    async with Client(address) as client:
        table = await client.table(name)
        found = await find_all(table, range(1, 1001))
        assert [[row["k"], row["v"]] for row in found if row] == rows
        await upsert(table, [{"k": key, "v": 8} for key in range(1, 1001)])
    assert db.sql(f"FROM {name} ORDER BY k") == [[key, 8] for key in range(1, 1001)]
    assert db.value(f"DELETE FROM {name}") == 1000
    assert db.sql(f"FROM {name}") == []


def test_each_key_is_left_its_newest_write(node):
    rows = resolved(node.faulty["doubled"])
    assert node.db.sql("FROM doubled ORDER BY k") == rows
    node.crash()
    assert node.db.sql("FROM doubled ORDER BY k") == rows
    assert node.server.log.count("table fluss.doubled had rows for") == 1
    assert "upgrade" not in node.db.value("SHOW CREATE TABLE doubled")
    asyncio.run(check_pyfluss_shares_the_rows(node.server.address, node.db, "doubled", rows))


def test_writes_that_the_changelog_has_lost_are_older_than_those_that_it_has(stored_node):
    fault = stored_node.start().faulty["doubled_expired"]
    rows = stored_node.db.sql("FROM doubled_expired ORDER BY k")
    assert [key for key, _ in rows] == sorted({key for key, _ in fault["shown"]})
    assert all(row in fault["shown"] for row in rows)
    late = last_writes(step for step in fault["history"] if step.get("late"))
    assert {key: value for key, value in rows if key in late} == late


def test_a_cluster_resolves_its_keys(cluster):
    for name in ("doubled", "doubled_three"):
        rows = resolved(cluster.faulty[name])
        assert cluster.db.sql(f"FROM {name} ORDER BY k") == rows
        asyncio.run(check_pyfluss_shares_the_rows(cluster.nodes.bootstrap, cluster.db, name, rows))


def test_the_lake_follows(lake):
    rows = resolved(lake.faulty["doubled"])
    lake.db.sql("ALTER TABLE doubled TIER NOW")
    assert sorted(lake.read("delta", "doubled")) == sorted(rows_of(lake.db.arrow("FROM doubled")))
    assert lake.db.sql("SELECT k, v FROM doubled$lake ORDER BY k") == rows
