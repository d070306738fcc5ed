"""Flink SQL, with Fluss's own connector."""

import pytest

from tests.agents import Flink
from tests.cluster.nodes import Cluster
from tests.product.test_docs import blocks
from tests.tables.test_snapshots import BRISK
from tests.waiting import eventually
from tools.etcd import Etcd
from tools.java import FLINK_VERSIONS
from tools.server import Server
from tools.warehouse import Warehouse

pytestmark = [pytest.mark.release_only, pytest.mark.timeout(600)]

OLDER, NEWER = FLINK_VERSIONS
KEYED = "(id INT, name STRING, PRIMARY KEY (id) NOT ENFORCED)"


@pytest.fixture(scope="module", params=[OLDER, pytest.param(NEWER, marks=pytest.mark.slow)])
def agent(request):
    with Flink(request.param) as agent:
        yield agent


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, BRISK) as server:
        yield server


@pytest.fixture
def flink(agent, server):
    return agent.connect(server.address)


def stream(flink, sql, count):
    flink.call("start", sql=sql)
    rows = flink.call("take", count=count)
    flink.call("cancel")
    return sorted(rows, key=str)


def test_the_catalog_inserts_reads_and_joins(flink, server):
    flink.sql("CREATE DATABASE shop")
    flink.sql("USE shop")
    flink.sql(f"CREATE TABLE users {KEYED} WITH ('bucket.num' = '3')")
    flink.sql(
        "CREATE TABLE orders (region STRING, who INT, t AS PROCTIME()) PARTITIONED BY (region)"
    )
    flink.sql("INSERT INTO users VALUES (1, 'ash'), (2, 'birch'), (3, 'cedar')")
    flink.sql("INSERT INTO orders VALUES ('eu', 1), ('us', 2), ('us', 9)")
    assert sorted(flink.sql("SHOW PARTITIONS orders")) == [["region=eu"], ["region=us"]]
    join = "SELECT region, name FROM orders LEFT JOIN users FOR SYSTEM_TIME AS OF t ON who = id"
    assert stream(flink, join, 3) == [
        ["+I", "eu", "ash"],
        ["+I", "us", "birch"],
        ["+I", "us", None],
    ]

    flink.connect(server.address, "batch")
    flink.sql("ALTER TABLE shop.users ADD age INT")
    flink.sql("UPDATE shop.users SET age = 7 WHERE id = 2")
    flink.sql("DELETE FROM shop.users WHERE id = 3")
    assert flink.sql("SELECT * FROM shop.users WHERE id = 2") == [[2, "birch", 7]]
    assert flink.sql("SELECT COUNT(*) FROM shop.users") == [[2]]
    assert sorted(flink.sql("SELECT id FROM shop.users LIMIT 5")) == [[1], [2]]


def test_a_whole_keyed_table_is_read_after_its_early_changelog_has_expired(flink, server, native):
    flink.sql(f"CREATE TABLE t {KEYED} WITH ('table.log.ttl' = '1s', 'bucket.num' = '2')")
    native.connect(server.address).write("fluss.t", [[n, "old"] for n in range(100)])
    eventually(lambda: not list(server.data.glob("log/*/*/*00000.log")))
    flink.call("start", sql="SELECT * FROM t")
    assert sorted(flink.call("take", count=100)) == [["+I", n, "old"] for n in range(100)]
    native.write("fluss.t", [[5, "new"]])
    assert flink.call("take", count=2) == [["-U", 5, "old"], ["+U", 5, "new"]]
    flink.call("cancel")


@pytest.mark.slow
def test_a_sum_is_exact_after_a_restart_from_a_checkpoint(flink, server, native, tmp_path):
    flink.sql("CREATE TABLE events (id INT, n INT)")
    flink.sql(
        "CREATE TABLE totals (id INT, n INT, PRIMARY KEY (id) NOT ENFORCED)"
        " WITH ('table.merge-engine' = 'aggregation', 'fields.n.agg' = 'sum')"
    )
    native.connect(server.address).write("fluss.events", [[1, 1], [1, 2]])
    folder = tmp_path / "checkpoints"

    def run(total, settings):
        flink.connect(server.address, settings=settings)
        flink.call("start", sql="INSERT INTO totals SELECT * FROM events")
        eventually(lambda: native.find("fluss.totals", 1) == [[1, total]])

    def checkpoints():
        return {int(path.parent.name[4:]): path.parent for path in folder.glob("*/chk-*/_metadata")}

    run(
        3,
        {
            "execution.checkpointing.interval": "200ms",
            "execution.checkpointing.dir": folder.as_uri(),
            "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        },
    )
    before = max(checkpoints(), default=0)
    eventually(lambda: max(checkpoints(), default=0) > before + 1)
    flink.call("cancel")

    # This run takes no checkpoint, so the next must undo what it has added.
    restore = {"execution.state-recovery.path": max(checkpoints().items())[1].as_uri()}
    for row, total in [([1, 10], 13), ([1, 100], 113)]:
        native.write("fluss.events", [row])
        run(
            total,
            restore
            | {"execution.checkpointing.interval": "1h", "execution.checkpointing.min-pause": "1h"},
        )
        flink.call("cancel")
        assert native.find("fluss.totals", 1) == [[1, total]]


@pytest.mark.slow
def test_it_reads_and_writes_three_nodes_through_a_failover(agent, native, tmp_path):
    settings = BRISK | {"default.replication.factor": 3, "default.bucket.number": 3}
    with Etcd(tmp_path / "etcd") as etcd, Cluster(tmp_path, etcd, settings) as cluster:
        flink = agent.connect(cluster.grow(3).bootstrap)
        flink.sql(f"CREATE TABLE t {KEYED} WITH ('table.log.ttl' = '1s')")
        flink.sql(f"CREATE TABLE counts {KEYED}")
        native.connect(cluster.bootstrap).write("fluss.t", [[n, "old"] for n in range(100)])
        eventually(lambda: not list(tmp_path.glob("node*/data/log/1/*/*00000.log")))

        def counted(each):
            counts = [[n, str(each)] for n in range(10)]
            eventually(lambda: cluster.any.db.sql("FROM counts ORDER BY id") == counts)

        grouped = "SELECT id % 10, CAST(COUNT(*) AS STRING) FROM t GROUP BY id % 10"
        flink.call("start", sql=f"INSERT INTO counts {grouped}")
        counted(10)
        cluster[1].kill()
        native.write("fluss.t", [[n, "new"] for n in range(200)])
        counted(20)
        flink.call("cancel")


def test_the_manuals_way_to_move_a_table_from_fluss(flink, server, real_fluss):
    for name, address in {"fluss": real_fluss, "freshet": server.address}.items():
        options = f"'type' = 'fluss', 'bootstrap.servers' = '{address}'"
        flink.sql(f"CREATE CATALOG {name} WITH ({options})")
    # The versions of Flink share one Fluss.
    flink.sql("DROP TABLE IF EXISTS fluss.fluss.users")
    flink.sql(f"CREATE TABLE fluss.fluss.users {KEYED} WITH ('bucket.num' = '2')")
    flink.sql("INSERT INTO fluss.fluss.users VALUES (1, 'ash'), (2, 'birch')")
    [example] = blocks("docs/moving.md", "sql")
    make, copy, _ = example.split(";")
    flink.sql(make)
    flink.call("start", sql=copy)
    db = Warehouse(server.http)
    eventually(lambda: db.sql("FROM users ORDER BY id") == [[1, "ash"], [2, "birch"]])
    flink.sql("INSERT INTO fluss.fluss.users VALUES (2, 'beech')")
    eventually(lambda: db.sql("FROM users ORDER BY id") == [[1, "ash"], [2, "beech"]])
    flink.call("cancel")
