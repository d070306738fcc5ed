"""One `freshet tier` works for all nodes, whichever of them it is given."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.cluster.test_faults import killed, paused
from tests.cluster.test_jobs import SPREAD, tiered_by
from tests.lake.model import Model
from tests.lake.rig import EAGER
from tests.waiting import eventually
from tools.ports import free_ports
from tools.server import BINARY, Server
from tools.warehouse import Warehouse


def left_to_workers(lake):
    return {
        "datalake.paimon.warehouse": lake,
        "lake.tiering.threads": 0,
        "lake.tiering.lease": "2s",
    }


@contextmanager
def worker(address, lake):
    flags = [f"--fluss.bootstrap.servers={address}", f"--datalake.paimon.warehouse={lake}"]
    with subprocess.Popen([BINARY, "tier", *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "freshet-tier is ready\n"
            yield
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def check_tiered(models, db):
    """Changes each table, and waits until the lake has the change."""
    for model in models:
        model.db = db
        model.change()

    def caught_up():
        return [each["lag"] for each in db.records("SHOW TIERING")] == [0] * len(models)

    eventually(caught_up)
    for model in models:
        model.tier()
        model.check_sql()


@pytest.mark.slow
@pytest.mark.parametrize("fault", [killed, paused])
def test_a_worker_follows_a_node_that_joins_and_outlives_the_one_it_was_given(
    empty, tmp_path, fault
):
    lake = tmp_path / "lake"
    cluster = empty.grow(3, SPREAD | left_to_workers(lake))
    models = []

    def give_each_node_a_table():
        cluster.await_members(len(cluster.nodes))
        while not all(tiered_by(node) for node in cluster.nodes):
            models.append(Model(cluster[1].db, "paimon", f"t{len(models)}", properties=EAGER))
        cluster.settle()

    give_each_node_a_table()
    with worker(cluster[0].address, lake):
        check_tiered(models, cluster[1].db)
        with fault(cluster, cluster[0]):
            eventually(lambda: cluster[1].metric("freshet_cluster_members") == 2)
            check_tiered(models, cluster[1].db)
        cluster.grow(1, SPREAD | left_to_workers(lake))
        give_each_node_a_table()
        check_tiered(models, cluster[1].db)


def test_a_worker_keeps_to_its_bootstrap_address_if_the_advertised_one_is_unreachable(tmp_path):
    lake = tmp_path / "lake"
    unreachable = {"advertised.listeners": f"FLUSS://127.0.0.1:{free_ports(1)[0]}"}
    with Server(tmp_path, left_to_workers(lake) | unreachable) as server:
        db = Warehouse(server.http)
        bound = server.settings["bind.listeners"].removeprefix("FLUSS://")
        with worker(bound, lake):
            check_tiered([Model(db, "paimon", properties=EAGER)], db)
