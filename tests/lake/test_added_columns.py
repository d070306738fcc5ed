"""The time between the lake's getting a column and the table's getting it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.lake.model import Model
from tests.lake.rig import EAGER, ON_DEMAND
from tests.refusals import sql_error
from tests.waiting import eventually

# Longer than the scheduler keeps quiet about a job that keeps meeting a conflict.
PATIENCE = 1


@contextmanager
def half_added(rig, model):
    """Keeps the lake's answer from ADD COLUMN, and yields that statement's future."""
    stored, go = rig.hold_commit(stored=True)
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(model.add_column)
        try:
            assert stored.wait(60)
            yield adding
        finally:
            go.set()
    rig.gate.open()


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


def test_after_a_kill_meanwhile_the_lake_is_read_and_the_remedy_is_named(rig):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, keyed=True, properties=ON_DEMAND)
    model.run(1)
    with half_added(rig, model) as adding:
        rig.server.kill()
    assert adding.exception()
    rig.server.start()
    model.check_sql()
    model.change()
    with sql_error("has a column 'score'", "add it"):
        model.tier()
    eventually(lambda: model.status()["error"])
    model.add_column()
    assert model.status()["error"] is None
    model.run(1)
    rig.check(model)
