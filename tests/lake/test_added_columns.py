"""The time between a table's getting a column and its lake table's getting it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.lake.model import SCORE, Model
from tests.lake.rig import EAGER, ON_DEMAND

# Longer than the scheduler keeps quiet about a job that keeps meeting a conflict.
PATIENCE = 1


@contextmanager
def half_added(rig, model, stored=True):
    """Holds the lake's commit of ADD COLUMN, or its answer, and yields that statement's future."""
    waiting, go = rig.hold_commit(stored, lost=not stored)
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(model.add_column)
        try:
            assert waiting.wait(60)
            yield adding
        finally:
            go.set()
    rig.gate.open()


@pytest.mark.slow_after_first
def test_queries_and_tiering_do_not_fail_meanwhile(rig):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, keyed=True, properties=EAGER)
    model.run(1)
    with half_added(rig, model) as adding:
        model.check_sql()
        model.change()
        time.sleep(PATIENCE)
        assert model.status()["error"] is None
    adding.result()
    model.run(1)
    assert model.status()["error"] is None
    assert "tiering table" not in rig.server.log
    rig.check(model)


@pytest.mark.parametrize("stored", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_kill_meanwhile_needs_no_help(rig, stored):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, keyed=True, properties=ON_DEMAND)
    model.run(1)
    with half_added(rig, model, stored) as adding:
        rig.server.kill()
    assert adding.exception()
    rig.server.start()
    model.schema = model.schema.append(SCORE)
    model.check_sql()
    model.run(2)
    assert model.status()["error"] is None
    assert "score" in rig.read(model.path).column_names
    rig.check(model)


def test_a_column_is_added_while_the_store_is_down(rig):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, keyed=True, properties=ON_DEMAND)
    model.run(1)
    rig.gate.before = lambda request: request.refuse(400)
    model.add_column()
    rig.gate.open()
    model.check_sql()
    model.run(1)
    rig.check(model)


def test_the_lake_is_read_after_a_column_is_added_with_tiering_off(db, lake_format):
    model = Model(db, lake_format)
    model.run(1)
    db.sql("ALTER TABLE t SET ('table.datalake.enabled' = 'false')")
    model.add_column()
    model.check_sql()
