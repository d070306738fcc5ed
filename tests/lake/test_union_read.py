"""Flink, with Fluss's connector and Paimon's own library."""

import pytest

from tests.agents import Flink
from tests.lake.model import ON, Model, options
from tests.tables.test_flink import OLDER, stream
from tools.java import PAIMON_FOR_FLINK
from tools.server import Server
from tools.warehouse import Warehouse

pytestmark = [pytest.mark.release_only, pytest.mark.timeout(900)]
SHOWN = "CAST(`day` AS STRING), region, id, name"


@pytest.fixture(scope="module")
def agent():
    with Flink(OLDER, bare=PAIMON_FOR_FLINK) as agent:
        yield agent


@pytest.fixture
def server(tmp_path):
    settings = {"datalake.format": "paimon", "datalake.paimon.metastore": "filesystem"}
    with Server(tmp_path, settings | {"datalake.paimon.warehouse": tmp_path / "lake"}) as server:
        yield server


def shown(model):
    return sorted(([str(r["day"]), r["region"], r["id"], r["name"]] for r in model.rows()), key=str)


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.slow_after_first
def test_batch_and_streaming_reads_join_the_lake_and_the_log(agent, server, keyed):
    model = Model(Warehouse(server.http), "paimon", keyed=keyed, partitioned=True, by="region")
    model.run(5)
    model.add_column()
    model.run(5)
    tiered = shown(model)
    model.change()
    flink = agent.connect(server.address, "batch")
    assert sorted(flink.sql(f"SELECT {SHOWN} FROM t"), key=str) == shown(model) != tiered
    assert sorted(flink.sql(f"SELECT {SHOWN} FROM t$lake"), key=str) == tiered

    offsets = model.status()["lag"]
    rows = []
    for change, *row in stream(
        agent.connect(server.address), f"SELECT {SHOWN} FROM t", len(tiered) + offsets
    ):
        rows.append((change.startswith("+"), row))
    left = [row for added, row in rows if added]
    for row in (row for added, row in rows if not added):
        left.remove(row)
    assert sorted(left, key=str) == shown(model)


def test_paimons_library_reads_each_type_and_its_compaction_does_no_harm(
    agent, server, readers, tmp_path
):
    db = Warehouse(server.http)
    values = {
        "DECIMAL(5, 2)": "-1.25",
        "DECIMAL(15, 2)": "1234567890.12",
        "DECIMAL(30, 3)": "-123456789012345678901234.500",
        "TIMESTAMP(0)": "1969-07-20 20:17:40",
        "TIMESTAMP(3)": "2024-01-15 10:30:45.123",
        "TIMESTAMP(6)": "2024-01-15 10:30:45.123456",
        "TIMESTAMP(9)": "2024-01-15 10:30:45.123456789",
        "TIMESTAMP_LTZ(3)": "2024-01-15 10:30:45.123",
        "TIME": "10:30:45",
        "TINYINT": "-5",
        "STRING": "naïve 日本",
        "ARRAY<INT>": "[1, NULL]",
        "MAP<STRING, INT>": "{a=1}",
    }
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(values))
    db.sql(
        f"CREATE TABLE types (id INT PRIMARY KEY, {columns}, r ROW<x INT, y STRING>)"
        f" WITH ({options(ON)})"
    )
    given = ", ".join(f"'{value}'" for value in values.values())
    db.sql(f"INSERT INTO types VALUES (1, {given}, {{x: 1, y: 'z'}}); ALTER TABLE types TIER NOW")
    models = [
        Model(
            db,
            "paimon",
            name,
            keyed=name == "keyed",
            properties={"table.datalake.auto-compaction": "false"},
        )
        for name in ("keyed", "plain")
    ]
    for model in models:
        model.run(6)

    flink = agent.connect(
        server.address, "batch", {"table.local-time-zone": "UTC", "table.dml-sync": "true"}
    )
    flink.sql(f"CREATE CATALOG p WITH ('type' = 'paimon', 'warehouse' = '{tmp_path}/lake')")
    flink.sql("USE CATALOG p")
    texts = ", ".join(f"CAST(c{i} AS STRING)" for i in range(len(values)))
    [row] = flink.sql(
        f"SELECT {texts}, r.y FROM fluss.types"
        " WHERE id = 1 AND c4 > TIMESTAMP '2024-01-15 10:30:45'"
    )
    assert [text.removesuffix(".000") if text.startswith("10:") else text for text in row] == [
        *values.values(),
        "z",
    ]
    for model in models:
        # It also expires every snapshot that Freshet has made.
        only_one = "snapshot.num-retained.min=1,snapshot.num-retained.max=1"
        flink.sql(
            f"CALL sys.compact(`table` => '{model.path}',"
            f" options => 'sink.parallelism=1,{only_one}')"
        )
        assert len(list(tmp_path.glob(f"lake/fluss.db/{model.name}/snapshot/snapshot-*"))) == 1
        db.sql(f"ALTER TABLE {model.name} RESET ('table.datalake.auto-compaction')")
        model.run(10)
        assert sorted(flink.sql(f"SELECT {SHOWN} FROM {model.path}"), key=str) == shown(model)
        model.check(readers.read("paimon", tmp_path / "lake", model.path))
        model.check_sql()
