"""A client that cancels its SQL is told what has really happened."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.commands import Terminal
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.server import BINARY, Server
from tools.warehouse import Warehouse

ENDLESS = "DELETE FROM t WHERE id < (SELECT max(range) FROM range(1000000000000000))"


def test_a_request_is_cancelled_by_its_id_and_only_by_its_user(tmp_path):
    def run():
        script = f"SET timeout = '1h'; INSERT INTO t VALUES (1); {ENDLESS}; DROP TABLE t"
        with ann.open("POST", "/v1/sql", script, {"Freshet-Request-Id": "a-1"}) as reply:
            return reply.headers["Freshet-Session"], reply.read()

    settings = {"security.sasl.plain.credentials": "ann:secret,bob:secret"}
    with ThreadPoolExecutor() as pool, Server(tmp_path, settings) as server:
        ann, bob = (Warehouse(server.http, login=f"{user}:secret") for user in ("ann", "bob"))
        ann.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        running = pool.submit(run)
        eventually(lambda: "DELETE" in str(ann.sql("SHOW QUERIES")))
        with sql_error("404"):
            bob.call("DELETE", "/v1/sql/a-1")
        ann.call("DELETE", "/v1/sql/a-1")
        session, error = running.result()
        assert "timeout=3600000ms" in session
        assert b'"CANCELLED","message":"statement 3: the statement was cancelled"' in error
        assert ann.sql("FROM t") == [[1]]
        with sql_error("404"):
            ann.call("DELETE", "/v1/sql/a-1")


def test_the_shell_tells_what_ctrl_c_has_done_and_keeps_its_session(tmp_path):
    def interrupt():
        shell.process.send_signal(signal.SIGINT)

    with Server(tmp_path) as server:
        db = Warehouse(server.http, "other")
        db.sql("CREATE DATABASE other; CREATE TABLE t (id INT PRIMARY KEY)")
        command = [BINARY, "sql", "--server", server.http]
        with Terminal(command, HOME=str(tmp_path), TERM="xterm") as shell:
            shell.exchange("", "freshet> ")
            shell.exchange("USE other; FROM missing;\n", "does not exist")
            shell.exchange("", "freshet> ")
            shell.exchange(f"INSERT INTO t VALUES (1); {ENDLESS}; DROP TABLE t;\n", "\n")
            eventually(lambda: "DELETE" in str(db.sql("SHOW QUERIES")))
            interrupt()
            assert "the statement was cancelled" in shell.exchange("", "freshet> ")
            assert db.sql("FROM t") == [[1]]

            # The request waits in the socket of a paused server, so either outcome is possible.
            server.process.send_signal(signal.SIGSTOP)
            try:
                shell.exchange("DROP TABLE t;\n", "\n")
                eventually(lambda: has_unread_request(server))
                interrupt()
            finally:
                server.process.send_signal(signal.SIGCONT)
            told = shell.exchange("", "freshet> ")
            kept = db.sql("SHOW TABLES") == [["t"]]
            assert ("was cancelled" if kept else "has run to its end") in told


def test_ctrl_c_cancels_a_command_and_says_so(tmp_path):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
        command = [BINARY, "sql", "--server", server.http, "-c", ENDLESS, "-c", "DROP TABLE t"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            eventually(lambda: "DELETE" in str(db.sql("SHOW QUERIES")))
            process.send_signal(signal.SIGINT)
            assert "the statement was cancelled" in process.communicate()[1]
        assert process.returncode == 1
        assert db.sql("FROM t") == [[1]]


def has_unread_request(server):
    port = f":{int(server.http.rpartition(':')[2]):04X}"
    with open("/proc/net/tcp") as sockets:
        rows = [line.split() for line in sockets]
    return any(row[1].endswith(port) and not row[4].endswith(":00000000") for row in rows)
