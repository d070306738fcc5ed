"""Labels and two-phase commit."""

import http.client
import json
from contextlib import closing, contextmanager

import pytest

from tests.background import Background
from tests.refusals import load_error
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import Warehouse

TABLE = "CREATE TABLE t (n INT) WITH ('bucket.num' = '3')"
TWO_PHASES = {"two_phase_commit": "true"}


def state(db, label):
    return json.loads(db.call("GET", f"/api/{db.database}/get_load_state?label={label}"))["data"]


@contextmanager
def open_load(db, label):
    """A load of the row 1, whose body has not ended."""
    with closing(http.client.HTTPConnection(db.address)) as connection:
        connection.putrequest("PUT", f"/api/{db.database}/t/_stream_load")
        connection.putheader("label", label)
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders(b"2\r\n1\n\r\n")
        eventually(lambda: state(db, label) == "PREPARE")
        yield connection


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        Warehouse(server.http).sql(TABLE)
        yield server


def test_the_state_is_found_under_the_name_that_the_load_had(db):
    db.sql(TABLE)
    shouted = Warehouse(db.address, db.database.upper())
    shouted.load("t", "1", label="a")
    assert state(shouted, "a") == "VISIBLE"


def test_a_label_is_applied_once_and_that_of_a_failed_load_is_free(db):
    db.sql(TABLE)
    with load_error("Fail"):
        db.load("t", "one", label="a")
    first = db.load("t", "1", label="a")
    again = db.try_load("t", "2", label="a")
    assert (again["Status"], again["ExistingJobStatus"]) == ("Label Already Exists", "FINISHED")
    assert again["Message"] == f"Label [a] has already been used, relate to txn [{first['TxnId']}]"
    assert db.sql("FROM t") == [[1]]


def test_an_open_load_holds_its_label_but_not_its_table(db):
    db.sql(TABLE)
    with open_load(db, "slow") as slow:
        assert db.try_load("t", "2", label="slow")["ExistingJobStatus"] == "RUNNING"
        db.load("t", "3")
        assert db.sql("FROM t") == [[3]]
        slow.send(b"0\r\n\r\n")
        assert json.load(slow.getresponse())["Status"] == "Success"
    with open_load(db, "cut"):
        pass
    eventually(lambda: state(db, "cut") == "UNKNOWN")
    assert db.sql("FROM t ORDER BY n") == [[1], [3]]


def test_small_loads_share_syncs_and_are_applied_once_across_kills(server):
    db = Warehouse(server.http)

    def send(client):
        number = client
        while not background.stop.is_set():
            try:
                reply = db.try_load("t", str(number), label=number, group_commit="sync_mode")
            except (OSError, http.client.HTTPException, json.JSONDecodeError):
                background.stop.wait(0.01)
                continue
            assert reply["Status"] == "Success" or reply["ExistingJobStatus"] == "FINISHED"
            acknowledged.append(number)
            number += 16

    acknowledged = []
    with Background() as background:
        for client in range(16):
            background.start(send, client)
        for goal in (300, 600, 900, 1500):
            if goal > 300:
                server.kill()
                server.start()
            eventually(lambda goal=goal: len(acknowledged) > goal)
    assert db.value("SELECT list(n ORDER BY n) FROM t") == sorted(acknowledged)
    # Alone, a load would take one sync for its commit record and one for its rows.
    assert server.metric("freshet_log_syncs_total") < 2 * server.metric("freshet_log_rows_total")


def test_a_prepared_load_waits_for_its_decision_across_a_crash(server):
    db = Warehouse(server.http)
    large = "".join(f"{n * 7919 % 1000003}\n" for n in range(300_000))
    kept = db.load("t", large, label="kept", **TWO_PHASES)["TxnId"]
    dropped = db.load("t", "-1", label="dropped", **TWO_PHASES)["TxnId"]
    server.kill()
    server.start()
    assert db.sql("FROM t") == []
    again = db.try_load("t", "", label="kept", **TWO_PHASES)
    assert (again["TwoPhaseCommit"], again["ExistingJobStatus"]) == ("true", "PRECOMMITTED")

    assert db.decide("commit", txn_id=kept) == {
        "status": "Success",
        "msg": f"transaction [{kept}] commit successfully.",
    }
    assert db.decide("abort", label="dropped")["status"] == "Success"
    server.kill()
    server.start()
    assert db.sql("SELECT count(*), min(n) FROM t") == [[300_000, 0]]
    for operation, number, message in [
        ("commit", kept, "is already visible, not pre-committed."),
        ("abort", kept, "is already visible"),
        ("commit", dropped, "is already aborted"),
        ("abort", dropped, "is already aborted"),
        ("abort", 987654321, "not found"),
    ]:
        reply = db.decide(operation, txn_id=number)
        assert reply["status"] == "Fail"
        assert reply["msg"].startswith(f"transaction [{number}] {message}")
    db.load("t", "-1", label="dropped")
    assert list(server.data.glob("staged/*")) == []


def test_labels_and_undecided_loads_expire(tmp_path):
    with Server(tmp_path, {"load.label.retention": "500ms"}) as server:
        db = Warehouse(server.http)
        db.sql(TABLE)
        db.load("t", "1", label="done")
        waiting = db.load("t", "2", label="waiting", **TWO_PHASES)["TxnId"]
        eventually(lambda: state(db, "done") == state(db, "waiting") == "UNKNOWN")
        assert "not found" in db.decide("commit", txn_id=waiting)["msg"]
        assert db.sql("FROM t") == [[1]]
