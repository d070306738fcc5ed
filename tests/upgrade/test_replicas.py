"""The release's tables of one replica, which it gave to every table by default."""

import shutil

import pytest

from tests.cluster.test_defaults import replica_counts, until_each_has


@pytest.mark.slow
def test_they_gain_replicas_and_then_outlive_a_disk(cluster):
    until_each_has(cluster.nodes, 3)
    lost = cluster.nodes.leader("log_one")
    lost.kill()
    shutil.rmtree(lost.data)
    cluster.check(cluster.nodes.any.db)
    lost.start()
    until_each_has(cluster.nodes, 3)

    # One replica that is chosen after the upgrade stays through a restart.
    cluster.db.sql("CREATE TABLE chosen (id INT) WITH ('table.replication.factor' = '1')")
    lost.stop()
    lost.start()
    until_each_has(cluster.nodes, 3, but="fluss.chosen")
    assert len(cluster.nodes.buckets("chosen")[0]["replicas"]) == 1


@pytest.mark.slow
def test_they_keep_one_if_the_operator_has_set_that(stored_cluster):
    nodes = stored_cluster.start({"default.replication.factor": 1}).nodes
    assert {("fluss.log_one", 1), ("fluss.log_three", 3)} <= replica_counts(nodes)


def test_a_single_nodes_are_free_to_gain_them_in_a_cluster(node):
    definition = node.db.value("SHOW CREATE TABLE sales")
    assert "table.log.ttl" in definition
    assert "table.replication.factor" not in definition
