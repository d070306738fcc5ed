"""Every node knows which partitions of a tiered table were dropped, and which have expired."""

import pytest

from tests.cluster.nodes import BRISK
from tests.cluster.test_faults import killed
from tests.cluster.test_jobs import SPREAD, tiered_by
from tests.lake.conftest import local_lakes
from tests.lake.test_partitions import NOW, create, drop, expire, ids, insert, partitions, tier
from tests.waiting import eventually


@pytest.mark.slow
def test_drops_and_late_rows_through_any_node(empty, tmp_path):
    cluster = empty.grow(3, SPREAD | BRISK | local_lakes(tmp_path))
    first, second, third = (node.db for node in cluster.nodes)
    create(first, "iceberg")
    insert(first, 2001, 1, 2)
    insert(first, 2002, 3)
    insert(first, NOW, 4)
    expire(second)
    eventually(lambda: partitions(third) == [NOW])
    insert(third, 2001, 5)
    drop(second, 2002)
    drop(third, NOW)
    insert(first, NOW, 6)
    for db in (first, second, third):
        assert ids(db) == [1, 2, 5, 6]

    cluster.settle()
    [owner] = [node for node in cluster.nodes if tiered_by(node)]
    with killed(cluster, owner):
        db = cluster.other_than(owner).db
        tier(db)
        assert ids(db) == ids(db, "t$lake") == [1, 2, 5, 6]
