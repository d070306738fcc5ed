"""A job that crashes the server comes up as failed, and others go on."""

import json
import signal
import struct
from contextlib import suppress

import pytest

from tests.lake.conftest import local_lakes
from tests.stream.topics import Query
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

# DuckDB overflows its stack on JSON that nests so deeply.
CRASH = "json_contains(j, '1')"
POISON = "repeat('[', 200000) || repeat(']', 200000)"


def crashed(server):
    return server.process.wait(timeout=60) not in (0, -signal.SIGKILL)


def crash_twice(server, cause):
    """The server may end before it has answered `cause`, or before it says that it is ready."""
    with suppress(OSError):
        cause()
    assert crashed(server)
    with suppress(RuntimeError):
        server.start()
    assert crashed(server)
    server.start()


def problems(server):
    return json.dumps(json.loads(server.get("/v1/status"))["problems"])


def test_a_query_that_crashes_the_server_twice_is_errored(tmp_path):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql("CREATE STREAM s (j STRING)")
        guilty = Query(db, f"CREATE STREAM out AS SELECT {CRASH} FROM s")
        innocent = Query(db, "CREATE STREAM sizes AS SELECT len(j) FROM s")
        crash_twice(server, lambda: db.sql(f"INSERT INTO s SELECT {POISON}"))
        reason = "it has crashed a server 2 times, last server 0 with signal"
        assert reason in guilty.error()
        assert reason in problems(server)
        db.sql("INSERT INTO s VALUES ('[]')")
        innocent.until(state="RUNNING", written=2)
        server.stop()
        server.start()
        assert reason in guilty.error()
        crash_twice(server, lambda: db.sql(f"RESTART QUERY {guilty.id}"))
        assert reason in guilty.error()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGABRT])
def test_signals_from_outside_fail_no_query(tmp_path, ending):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql("CREATE STREAM s (id INT)")
        query = Query(db, "CREATE STREAM out AS SELECT * FROM s")
        for _ in range(3):
            db.sql("INSERT INTO s FROM range(5000)")
            server.process.send_signal(ending)
            assert server.process.wait() != 0
            server.start()
        query.until(state="RUNNING", written=15_000)


def test_a_rollup_that_crashes_the_server_twice_is_left_unbuilt(tmp_path):
    with Server(tmp_path, {"rowset.interval": "100ms"}) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t (k INT, j STRING)")
        db.sql(f"CREATE MATERIALIZED VIEW v AS SELECT k, count(*) FROM t WHERE {CRASH} GROUP BY k")
        crash_twice(server, lambda: db.sql(f"INSERT INTO t SELECT 1, {POISON}"))
        eventually(lambda: "a rollup of fluss.t: it has crashed a server" in problems(server))
        db.sql("ADMIN COMPACT TABLE t")
        assert db.sql("SELECT k, count(*) FROM t GROUP BY k") == [[1, 1]]
        db.sql("DROP MATERIALIZED VIEW v")
        eventually(lambda: "rollup" not in problems(server))


@pytest.mark.parametrize(
    ("job", "remedy"),
    [("tiering/1", "ALTER TABLE t TIER NOW"), ("rowsets/1", "ADMIN COMPACT TABLE t")],
)
def test_only_crashes_in_a_row_stop_a_tables_background_work(tmp_path, job, remedy):
    """No input is known to crash these, so the test leaves the note that a crash would."""

    def restart(crash_time=None):
        server.kill()
        if crash_time:
            note = struct.pack("<Iiq240s", 1, signal.SIGSEGV, crash_time, job.encode())
            (server.data / "crash").write_bytes(note)
        server.start()

    with Server(tmp_path, local_lakes(tmp_path)) as server:
        db = Warehouse(server.http)
        tiered = "'table.datalake.format' = 'iceberg', 'table.datalake.enabled' = 'true'"
        db.sql(f"CREATE TABLE t (id INT PRIMARY KEY) WITH ({tiered}); INSERT INTO t VALUES (1)")
        for crash_time in (1, None, 2, 3):
            restart(crash_time)
        eventually(lambda: "has crashed a server 2 times" in problems(server))
        db.sql(remedy)
        eventually(lambda: "crashed" not in problems(server))
