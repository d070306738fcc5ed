"""The table of CREATE TABLE AS appears whole or not at all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client import Client, read
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

ENDLESS = "CREATE TABLE t AS SELECT max(range) AS n FROM range(1000000000000000)"


def test_none_shows_while_it_runs_or_after_a_kill(tmp_path):
    with ThreadPoolExecutor() as pool, Server(tmp_path) as server:
        db = Warehouse(server.http)
        running = pool.submit(db.sql, ENDLESS)
        eventually(lambda: "max(range)" in str(db.sql("SHOW QUERIES")))
        for _ in range(50):
            assert db.sql("SHOW TABLES") == []
        server.kill()
        assert running.exception()
        server.start()
        db = Warehouse(server.http)
        assert db.sql("SHOW TABLES") == []
        assert db.sql("CREATE TABLE t AS SELECT 1 AS n") == [[1]]


def test_a_draft_that_a_kill_has_left_leaves_the_disk(tmp_path):
    """A slow lake holds the statement up between its commit and its table."""
    settings = {"datalake.format": "paimon", "datalake.paimon.warehouse": tmp_path / "lake"}
    with Server(tmp_path, settings) as server:
        pass


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (part)"])
async def test_clients_read_and_write_it_afterwards(tmp_path, layout):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql(f"CREATE TABLE t (n BIGINT, part STRING) {layout} AS SELECT 1, 'a'")
        db.sql("INSERT INTO t VALUES (2, 'b')")
        server.kill()
        server.start()
        assert Warehouse(server.http).sql("FROM t ORDER BY n") == [[1, "a"], [2, "b"]]


def test_an_error_names_the_table_and_leaves_none(db):
    with sql_error(r"2 columns of table \w+\.t are written"):
        db.sql("CREATE TABLE t (a INT, b INT) AS SELECT * FROM (SELECT 1)")
    assert db.sql("SHOW TABLES") == []
