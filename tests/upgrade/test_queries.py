"""Stream queries over what the release stored, and those that it left wrong."""

import pytest

from tests.stream.topics import Query


def test_a_sink_regains_the_row_that_a_swap_took(node):
    assert len(node.faulty["swapped_by_seat"]["shown"]) == 1
    node.await_rows(node.db, "swapped_by_seat", [[1, 2], [2, 1]])


@pytest.mark.parametrize("key", ["k", "-k AS negated"])
def test_a_row_that_moved_to_its_keys_bucket_stays_in_a_sink(node, key):
    db = node.db
    Query(db, f"CREATE CHANGELOG copy AS SELECT * FROM doubled PARTITION BY {key}").until(lag=0)
    assert db.sql("SELECT k, v FROM copy ORDER BY k") == db.sql("FROM doubled ORDER BY k")
