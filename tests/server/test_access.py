"""ACLs and cluster settings."""

import pytest

from tests.agents import fails
from tests.batches import kv_batch, log_batch
from tests.client import event
from tests.wire import CALLS, Wire, WireError, fetch_fields, frame, message, write_fields
from tools.server import Server

COLUMNS = {"id": "INTEGER", "name": "STRING", "score": "BIGINT"}
CREDENTIALS = "security.sasl.plain.credentials"
GUARDED = {
    "bind.listeners": "CLIENT://127.0.0.1:0,FLUSS://127.0.0.1:0",
    "security.protocol.map": "CLIENT:sasl",
    CREDENTIALS: "admin:admin-secret,guest:guest-secret",
    "authorizer.enabled": "true",
    "super.users": "User:admin",
}
UNAUTHORIZED = 48


def acl(kind, resource, operation, user="guest", host="*"):
    principal = [user, "*" if user == "*" else "User"]
    return [[kind, resource], [principal, host, operation, "ALLOW"]]


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, GUARDED) as server:
        yield server


def test_grants_open_just_what_they_name_and_outlive_a_crash(any_java, server):
    def login(user):
        return any_java.connect(server.address, user)

    table = login("admin").create("fluss.t", COLUMNS, key=["id"])
    any_java.create("fluss.other", COLUMNS)
    any_java.createAcls(
        [acl("TABLE", table, "WRITE"), acl("TABLE", table, "READ", host="10.0.0.1")]
    )
    server.kill()
    server.start()

    assert login("guest").listTables("fluss") == ["t"]
    any_java.write(table, [[1, "a", 2]])
    for refused in (
        lambda: any_java.find(table, 1),
        lambda: any_java.getTableInfo("fluss.other"),
        lambda: any_java.dropTable(table, False),
        lambda: any_java.createAcls([acl("TABLE", table, "READ")]),
    ):
        with fails("AuthorizationException", "guest"):
            refused()

    login("admin").createAcls([acl("DATABASE", "fluss", "READ", "*", "127.0.0.1")])
    assert login("guest").find(table, 1) == [[1, "a", 2]]
    of_tables = [["TABLE", None], "ANY"]
    assert len(login("admin").listAcls("ANY")) == 3
    assert len(any_java.dropAcls([of_tables])) == 2
    assert any_java.listAcls(of_tables) == []
    with fails("AuthorizationException"):
        login("guest").write(table, [[1, "b", 3]])


def test_every_call_refuses_or_hides_from_a_user_with_no_grants(server):
    with Wire(server.listeners["FLUSS"]) as admin, Wire(server.address) as guest:
        table = admin.create("hidden", key=["id"])
        admin.put(table, kv_batch([event(1), event(2)]))
        start = {"table_id": table, "bucket_id": 0}
        cursor = admin.call("scan", start=start, sequence=0, page_bytes=1).cursor
        held = [{"table_id": table, "buckets": [{"bucket_id": 0, "number": 0}]}]
        admin.call("register_producer", producer="p", tables=held)
        guest.call("authenticate", mechanism="PLAIN", token=b"\0guest\0guest-secret")

        path = {"path": {"database": "fluss", "table": "hidden"}}
        missing = {"ignore_if_missing": True}
        keys = {"table_id": table, "buckets": [{"bucket_id": 0, "keys": [b"\1"]}]}
        grant = {"resource_type": 2, "operation": 2, "permission": 2, "host": "*"}
        grant |= {"resource_name": "fluss-cluster", "principal_name": "*", "principal_type": "*"}
        refused = [
            (1001, "CreateDatabaseRequest", {"database": "d", "ignore_if_exists": True}),
            (1002, "DropDatabaseRequest", {"database": "d", "cascade": True, **missing}),
            (1005, "CreateTableRequest", {"table_json": b"", "ignore_if_exists": True, **path}),
            (1006, "DropTableRequest", path | missing),
            *((key, "TableRequest", path) for key in (1007, 1009, 1011, 1023, 1032)),
            (1014, "ProduceLogRequest", write_fields(table, log_batch([event(1)]))),
            (1015, "FetchLogRequest", fetch_fields(table, 0) | {"follower_id": 1}),
            (1016, "PutKvRequest", write_fields(table, kv_batch([event(1)]))),
            *((key, "LookupRequest", keys) for key in (1017, 1034)),
            (1017, "LookupRequest", keys | {"insert_if_missing": True}),
            (
                1021,
                "ListOffsetsRequest",
                {"follower_id": -1, "offset_type": 0, "table_id": table, "bucket_ids": [0]},
            ),
            (1024, "SnapshotFilesRequest", start | {"snapshot_id": 0}),
            (1026, "InitWriterRequest", {"tables": [path["path"]]}),
            (1033, "LimitScanRequest", start | {"limit": 1}),
            (1035, "DatabaseRequest", {"database": "fluss"}),
            *((key, "DropPartitionRequest", path | missing | {"spec": {}}) for key in (1036, 1037)),
            (1039, "AclList", {"acls": [grant]}),
            (1044, "AlterTableRequest", path | missing),
            *((key, "Empty", {}) for key in (1045, 1046, 1062)),
            *((key, "ServerTagRequest", {"tag": 1}) for key in (1047, 1048)),
            *((key, "Empty", {}) for key in (1049, 1050, 1051)),
            (1053, "ProducerRequest", {"producer": "q", "tables": held}),
            (1055, "ProducerRequest", {"producer": "p"}),
            (1056, "AcquireLeaseRequest", {"lease": "l", "duration_ms": 1, "tables": held}),
            (1057, "ReleaseLeaseRequest", {"lease": "l", "buckets": [start]}),
            (1059, "TableStatsRequest", {"table_id": table, "buckets": [{"bucket_id": 0}]}),
            (1060, "AlterDatabaseRequest", {"database": "fluss", **missing}),
            (1061, "ScanKvRequest", {"start": start, "sequence": 0, "page_bytes": 1}),
            (1061, "ScanKvRequest", {"cursor": cursor, "sequence": 1, "page_bytes": 1}),
            *((key, "OwnerRequest", {"table_id": table}) for key in (1063, 1064)),
        ]
        anything = {"acls": [{"resource_type": 1, "operation": 1, "permission": 1}]}
        hidden = [
            (1003, "Empty", {}),
            (1004, "DatabaseRequest", {"database": "d"}),
            (1008, "DatabaseRequest", {"database": "fluss"}),
            (1010, "TableRequest", path),
            (1012, "MetadataRequest", {"tables": [path["path"]]}),
            *((key, "AclList", anything) for key in (1040, 1041)),
            (1054, "ProducerRequest", {"producer": "p"}),
        ]

        def answer(wire, key, name, fields):
            wire.send(frame(key, message(name)(**fields).SerializeToString()))
            try:
                return wire.receive()
            except WireError as error:
                assert error.code == UNAUTHORIZED, (key, error)
                return str(error).encode()

        for call in refused:
            assert b"user guest has no" in answer(guest, *call), call
        answer(admin, *refused[0])
        answer(admin, 1039, "AclList", {"acls": [grant | {"principal_name": "nobody"}]})
        for call in hidden:
            assert answer(guest, *call) != answer(admin, *call), call

        # Dropping a lease needs one to drop. The others give nothing away.
        open_to_all = {CALLS["api_versions"][0], CALLS["authenticate"][0], 1025, 1042, 1058}
        served = guest.call("api_versions", client_name="", client_version="").apis
        assert {api.key for api in served} == {call[0] for call in refused + hidden} | open_to_all


def test_acls_apply_on_a_servers_only_listener(tmp_path):
    refusal = pytest.raises(WireError, match="ANONYMOUS has no CREATE")
    with (
        Server(tmp_path, {"authorizer.enabled": "true"}) as server,
        Wire(server.address) as wire,
        refusal,
    ):
        wire.create()


def test_without_an_authorizer_there_are_no_acls(java):
    with fails("SecurityDisabled"):
        java.listAcls("ANY")


@pytest.mark.slow_after_first
def test_settings_change_at_once_outlive_a_crash_and_hide_secrets(any_java, server):
    def described():
        entries = any_java.connect(server.address, "admin").describeClusterConfigs()
        return {entry["key"]: (entry["value"], entry["source"]) for entry in entries}

    assert "secret" not in str(described())
    interval = "kv.snapshot.interval"
    any_java.alterClusterConfigs(
        [
            [interval, "1h", "SET"],
            [CREDENTIALS, "carol:carol-secret", "APPEND"],
            [CREDENTIALS, "guest:guest-secret", "SUBTRACT"],
        ]
    )
    for bad in (["data.dir", "/", "SET"], [interval, "soon", "SET"], [interval, "1s", "APPEND"]):
        with fails(bad[0]):
            any_java.alterClusterConfigs([[interval, "2h", "SET"], bad])
    for _ in range(2):
        assert any_java.connect(server.address, "carol").listDatabases() == []
        with Wire(server.address) as wire, pytest.raises(WireError, match="invalid username"):
            wire.call("authenticate", mechanism="PLAIN", token=b"\0guest\0guest-secret")
        assert described()[interval] == ("1h", "DYNAMIC_SERVER_CONFIG")
        assert "secret" not in str(described()) + server.log
        server.kill()
        server.start()
    described()
    any_java.alterClusterConfigs([[interval, None, "DELETE"]])
    assert interval not in described()


def test_health_counts_buckets(java1, tmp_path):
    with Server(tmp_path) as server:
        java1.connect(server.address).create("fluss.t", COLUMNS, buckets=3)
        health = java1.getClusterHealth()
        assert (health["status"], health["activeLeaderReplicas"]) == ("GREEN", 3)
