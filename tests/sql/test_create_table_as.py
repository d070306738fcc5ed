"""The table of CREATE TABLE AS appears whole or not at all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client import append, read
from tests.lake.slow import slow_lake
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

TIERED = "CREATE TABLE t WITH ('table.datalake.enabled' = 'true') AS FROM range(1000)"


def test_a_kill_before_its_end_leaves_no_table_and_no_files(tmp_path):
    def has_rows_on_disk():
        return any(folder.name != "0" for folder in (server.data / "log").iterdir())

    # The lake is asked after the rows are committed, and before the table gets its name.
    with (
        ThreadPoolExecutor() as pool,
        slow_lake() as (settings, asked),
        Server(tmp_path, settings) as server,
    ):
        running = pool.submit(Warehouse(server.http).sql, TIERED)
        eventually(asked)
        assert has_rows_on_disk()
        assert Warehouse(server.http).sql("SHOW TABLES") == []
        server.kill()
        assert running.exception()
        server.start()
        eventually(lambda: not has_rows_on_disk())
        assert Warehouse(server.http).sql("CREATE TABLE t AS SELECT 1 AS n") == [[1]]


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (part)"])
def test_it_survives_a_kill_after_its_end(tmp_path, layout):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql(f"CREATE TABLE t (n BIGINT, part STRING) {layout} AS SELECT 1, 'a'")
        db.sql("INSERT INTO t VALUES (2, 'b')")
        server.kill()
        server.start()
        assert Warehouse(server.http).sql("FROM t ORDER BY n") == [[1, "a"], [2, "b"]]


async def test_clients_read_and_write_it(db, peer):
    db.sql("CREATE TABLE t WITH ('bucket.num' = '1') AS SELECT 1 AS n")
    table = await peer.table()
    await append(table, [{"n": 2}])
    assert await read(table, 2) == [{"n": 1}, {"n": 2}]


def test_an_error_names_the_table_and_leaves_none(db):
    with sql_error(f"2 columns of table {db.database}.t are written"):
        db.sql("CREATE TABLE t (a INT, b INT) AS SELECT 1")
    assert db.sql("SHOW TABLES") == []
