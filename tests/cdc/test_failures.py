"""Pipelines that must not run."""

import pytest

from tests.stream.test_crashes import CRASH, POISON, crash_twice


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("'aggregation', 'fields.n.agg' = 'sum'", "the function sum of column 'n'"),
        ("'first_row'", "its first_row merge engine"),
    ],
)
def test_a_table_that_cannot_retract_is_not_written(new_mirror, postgres, options, cause):
    m = new_mirror(postgres)
    m.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 5)")
    m.db.sql(f"CREATE DATABASE {m.name}")
    m.db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH ('table.merge-engine' = {options})")
    m.command("submit", m.write())
    assert cause in m.error()
    assert m.db.sql("FROM t") == []


@pytest.mark.slow
def test_a_pipeline_that_crashes_the_server_twice_has_failed(new_mirror, postgres):
    m = new_mirror(postgres, {})
    m.sql("CREATE TABLE t (id INT PRIMARY KEY, j TEXT)")
    m.submit(transform=[{"projection": f"id, {CRASH} AS found"}])
    crash_twice(m.server, lambda: m.sql(f"INSERT INTO t SELECT 1, {POISON}"))
    assert "it has crashed a server 2 times" in m.error()
    m.submit(transform=[{"projection": "id, j = '1' AS found"}])
    m.expect("FROM t", [(1, False)])
