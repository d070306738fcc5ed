"""The sink of Doris's Flink connector."""

import pytest

from tests.agents import Flink
from tests.client import Client, append, event
from tests.waiting import eventually
from tools.java import DORIS_CONNECTOR, FLINK_VERSIONS
from tools.server import Server
from tools.warehouse import Warehouse

pytestmark = [pytest.mark.release_only, pytest.mark.timeout(600)]
COLUMNS = "id INT, name STRING, score BIGINT"


@pytest.fixture(scope="module")
def flink():
    with Flink(FLINK_VERSIONS[0], [DORIS_CONNECTOR]) as agent:
        yield agent


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


def declare_sink(flink, server, columns, options):
    options |= {"connector": "doris", "fenodes": server.http, "table.identifier": "fluss.copy"}
    options |= {"username": "root", "password": "", "sink.label-prefix": "job"}
    listed = ", ".join(f"'{name}' = '{value}'" for name, value in options.items())
    flink.sql(f"CREATE TEMPORARY TABLE sink ({columns}) WITH ({listed})")


async def test_two_phase_commit_gives_each_row_once_across_restarts(flink, server, tmp_path):
    db = Warehouse(server.http)
    db.sql(f"CREATE TABLE t ({COLUMNS}) WITH ('bucket.num' = '2'); CREATE TABLE copy ({COLUMNS})")
    folder = tmp_path / "checkpoints"
    checkpoints = {
        "execution.checkpointing.interval": "200ms",
        "execution.checkpointing.dir": folder.as_uri(),
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 100,
    }

    def start(settings):
        flink.connect(server.address, settings=checkpoints | settings)
        declare_sink(flink, server, COLUMNS, {"sink.enable-2pc": "true"})
        flink.call("start", sql="INSERT INTO sink SELECT * FROM t")

    async def write(first):
        async with Client(server.address) as client:
            await append(await client.table(), map(event, range(first, first + 1000)))

    def await_rows(count):
        eventually(lambda: db.value("SELECT count(DISTINCT id) FROM copy") == count, 120)

    start({})
    await write(0)
    await_rows(1000)
    await write(1000)
    flink.call("cancel")

    last = max(folder.glob("*/chk-*/_metadata"), key=lambda path: int(path.parent.name[4:]))
    start({"execution.state-recovery.path": last.parent.as_uri()})
    await_rows(2000)
    await write(2000)
    server.kill()
    server.start()
    await write(3000)
    await_rows(4000)
    flink.call("cancel")
    assert db.records("FROM copy ORDER BY id") == [event(n) for n in range(4000)]


@pytest.mark.parametrize(
    "options",
    [
        {"auto-redirect": "false", "sink.enable-2pc": "true"},
        {
            "sink.enable.batch-mode": "true",
            "sink.properties.format": "json",
            "sink.properties.read_json_by_line": "true",
            "sink.properties.compress_type": "gz",
        },
    ],
    ids=["two phases", "batches"],
)
def test_a_changelog_is_mirrored_with_its_deletes(flink, server, options):
    db, columns = Warehouse(server.http), f"{COLUMNS}, PRIMARY KEY (id) NOT ENFORCED"
    db.sql(f"CREATE TABLE t ({columns}); CREATE TABLE copy ({columns})")
    flink.connect(server.address, settings={"execution.checkpointing.interval": "200ms"})
    declare_sink(flink, server, columns, options)
    flink.call("start", sql="INSERT INTO sink SELECT * FROM t")
    for sql, rows in [
        ("INSERT INTO t VALUES (1, 'a', 1), (2, NULL, 2)", [[1, "a", 1], [2, None, 2]]),
        ("DELETE FROM t WHERE id = 1; UPDATE t SET score = 3", [[2, None, 3]]),
    ]:
        db.sql(sql)
        eventually(lambda rows=rows: db.sql("FROM copy ORDER BY id") == rows)
    flink.call("cancel")
