"""Whoever may not describe a table or a job is never told its name."""

import shutil

import pytest

from tests.refusals import sql_error
from tests.server.test_access import GUARDED
from tests.wire import Wire, WireError, frame, message
from tools.server import Server
from tools.warehouse import SqlError, Warehouse

CLUSTER, TABLE = 2, 4


def let_guest_describe(server, kind, name):
    grant = {"resource_type": kind, "resource_name": name, "operation": 8, "permission": 2}
    grant |= {"principal_name": "guest", "principal_type": "User", "host": "*"}
    with Wire(server.listeners["FLUSS"]) as wire:
        wire.send(frame(1039, message("AclList")(acls=[grant]).SerializeToString()))
        wire.receive()


def users(server):
    return (Warehouse(server.http, login=f"{user}:{user}-secret") for user in ("admin", "guest"))


def test_metrics_and_the_reason_for_ill_health_take_describe_on_the_cluster(tmp_path):
    def health(db):
        with db.open("GET", "/healthz") as reply:
            assert reply.status == 503
            return reply.read()

    with Server(tmp_path, GUARDED | {"datalake.delta.warehouse": tmp_path / "lake"}) as server:
        admin, guest = users(server)
        nobody = Warehouse(server.http)
        admin.sql("""CREATE TABLE payroll (n INT); INSERT INTO payroll VALUES (1);
                     CREATE TABLE tiered (n INT) WITH ('table.datalake.enabled' = 'true')""")
        server.stop()
        shutil.rmtree(server.data / "journal")
        next(server.data.glob("log/1/0/*.log")).unlink()
        server.start()

        with sql_error("401 UNAUTHENTICATED"):
            nobody.call("GET", "/metrics")
        with sql_error("403 FORBIDDEN"):
            guest.call("GET", "/metrics")
        assert health(nobody) == health(guest) == b"not healthy; `freshet status` says why\n"
        let_guest_describe(server, CLUSTER, "fluss-cluster")
        assert b"fluss.tiered" in guest.call("GET", "/metrics")
        assert b"fluss.payroll" in health(guest)


def test_a_refusal_does_not_tell_what_an_id_or_a_view_stands_for(tmp_path):
    with Server(tmp_path, GUARDED) as server, Wire(server.address) as wire:
        admin, guest = users(server)
        admin.sql("""CREATE TABLE payroll (n INT);
                     CREATE MATERIALIZED VIEW totals AS SELECT sum(n) FROM payroll;
                     CREATE STREAM copied AS SELECT * FROM payroll""")
        waiting = admin.load("payroll", "1", two_phase_commit="true")["TxnId"]
        wire.call("authenticate", mechanism="PLAIN", token=b"\0guest\0guest-secret")

        told = [guest.decide("commit", txn_id=waiting)["msg"]]
        with pytest.raises(WireError) as refusal:
            wire.fetch(1, 0)
        told.append(str(refusal.value))
        for sql in ("FROM totals", "DROP MATERIALIZED VIEW totals", "FROM PAYROLL"):
            with pytest.raises(SqlError) as refusal:
                guest.sql(sql)
            told.append(str(refusal.value))
        assert [text for text in told if "payroll" in text or "guest has no" not in text] == []

        let_guest_describe(server, TABLE, "fluss.copied")
        [query] = guest.records("LIST QUERIES")
        assert (query["sink"], "payroll" in str(query)) == ("fluss.copied", False)
        let_guest_describe(server, TABLE, "fluss.payroll")
        assert guest.records("LIST QUERIES")[0]["source"] == "fluss.payroll"
        with pytest.raises(WireError, match=r"no READ permission on table fluss\.payroll"):
            wire.fetch(1, 0)
