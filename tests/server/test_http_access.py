"""The HTTP port has the users and ACLs of the RPC port, and takes no orders from web pages."""

import json

import pytest

from tests.refusals import load_error, sql_error
from tests.server.test_access import GUARDED, acl
from tools.server import Server
from tools.warehouse import Warehouse


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, GUARDED) as server:
        yield server


def login(server, user):
    return Warehouse(server.http, login=f"{user}:{user}-secret")


def test_a_login_is_needed(server):
    for db in (Warehouse(server.http), Warehouse(server.http, login="admin:guess")):
        with sql_error("401 UNAUTHENTICATED"):
            db.sql("SELECT 1")
        with sql_error("401 UNAUTHENTICATED"):
            db.load("t", "1")
    assert server.get("/healthz") == "ok\n"


def test_grants_open_just_what_they_name(server, new_java):
    admin, guest = login(server, "admin"), login(server, "guest")
    admin.sql("""CREATE TABLE mine (n INT); CREATE TABLE hidden (n INT PRIMARY KEY, m INT);
                 CREATE MATERIALIZED VIEW totals AS SELECT sum(n) FROM hidden""")
    waiting = admin.load("hidden", "1\t1", two_phase_commit="true")["TxnId"]
    grants = new_java.connect(server.address, "admin")
    grants.createAcls([acl("TABLE", "fluss.mine", "WRITE")])

    guest.load("mine", "1")
    assert guest.sql("INSERT INTO mine VALUES (2); SHOW TABLES") == [["mine"]]
    with sql_error("403 FORBIDDEN"):
        guest.sql("FROM mine")
    grants.createAcls([acl("TABLE", "fluss.mine", "READ")])
    assert guest.value("SELECT sum(n) FROM mine") == 3

    for sql in (
        "FROM hidden",
        "FROM HIDDEN",
        "FROM totals",
        "FROM mine WHERE EXISTS (FROM hidden)",
        "FROM mine ORDER BY (SELECT max(n) FROM hidden)",
        "WITH hidden AS (FROM hidden) FROM hidden",
        "FROM mine AT (TIMESTAMP => (SELECT now() FROM hidden))",
        "EXPLAIN FROM hidden",
        "INSERT INTO mine SELECT n FROM hidden",
        "INSERT INTO hidden VALUES (1, 1)",
        "UPDATE hidden SET m = 1",
        "DELETE FROM hidden",
        "DESCRIBE hidden",
        "SHOW ROWSETS FROM hidden",
        "TAIL hidden LIMIT 0",
        "LOAD LABEL a (DATA INFILE ('/x') INTO TABLE hidden)",
        "CREATE TABLE more (n INT)",
        "CREATE DATABASE more",
        "ALTER TABLE mine ADD m INT",
        "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM mine",
        "ADMIN COMPACT TABLE mine",
        "DROP TABLE mine",
        "DROP DATABASE fluss CASCADE",
    ):
        with sql_error("403 FORBIDDEN", "guest"):
            guest.sql(sql)
    with load_error("Fail", "guest"):
        guest.load("hidden", "1\t1")
    assert "guest" in guest.decide("commit", txn_id=waiting)["msg"]
    assert json.loads(guest.call("GET", "/api/fluss/hidden/_schema"))["code"] == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://rebound.test:8030", "Host": "rebound.test:8030"},
    ],
)
def test_a_page_from_another_origin_is_refused(db, headers):
    create = f"CREATE TABLE {db.database}.t (n INT)"
    with sql_error("403 FORBIDDEN", "another origin"):
        db.call("POST", "/v1/sql", create, headers)
    db.call("POST", "/v1/sql", create, {"Origin": f"http://{db.address}"})
    with sql_error("403 FORBIDDEN", "another origin"):
        db.load("t", "1", **headers)
    with sql_error("405"):
        db.call("GET", "/v1/sql")
