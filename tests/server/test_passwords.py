"""Logins' passwords are kept only as SCRAM verifiers."""

import base64
import hashlib
import hmac
import re
import select
import subprocess

import pytest

from tests.cluster.nodes import Cluster
from tests.commands import freshet
from tests.product.test_docs import blocks
from tests.refusals import sql_error, wire_error
from tests.server.test_access import CREDENTIALS, GUARDED
from tests.wire import Wire, frame, message, request
from tools.databases import Postgres
from tools.etcd import Etcd
from tools.server import Server
from tools.warehouse import Warehouse

SET, APPEND, SUBTRACT = 0, 2, 3
VERIFIER = rb"(\w+):(SCRAM-SHA-256\$(\d+):([\w+/=]+)\$[\w+/=]{44}:[\w+/=]{44})"


def change_logins(address, kind, value):
    change = {"name": CREDENTIALS, "value": value, "kind": kind}
    with Wire(address) as wire:
        wire.send(
            frame(1046, message("AlterSettingsRequest")(changes=[change]).SerializeToString())
        )
        wire.receive()


def verifier_of(password, salt, iterations):
    """As RFC 5802 defines it."""
    salted = hashlib.pbkdf2_hmac("sha256", password, salt, iterations)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = map(base64.b64encode, (salt, hashlib.sha256(client).digest(), server))
    return b"SCRAM-SHA-256$%d:%s$%s:%s" % (iterations, *parts)


def bytes_of(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def expect_only_verifiers(stored):
    assert b"-secret" not in stored
    found = re.findall(VERIFIER, stored)
    assert {b"guest", b"carol"} <= {user for user, *_ in found}
    for user, verifier, iterations, salt in found:
        password = re.search(b"admin|guest|carol", user)[0] + b"-secret"
        assert verifier == verifier_of(password, base64.b64decode(salt), int(iterations))
    assert len({salt for *_, salt in found}) == 3


def logs_in(server, login):
    with Warehouse(server.http, login=login).open("POST", "/v1/sql", "SHOW VARIABLES") as reply:
        return reply.status == 200


def test_a_list_that_has_been_emptied_takes_the_change_that_an_upgrade_makes(tmp_path):
    with Server(tmp_path) as server:
        change_logins(server.address, SET, ",")
        change_logins(server.address, APPEND, "")
        assert Warehouse(server.http).value("SELECT 1") == 1


def test_the_data_folder_and_backups_have_only_verifiers(tmp_path):
    with Server(tmp_path / "first", GUARDED) as server:
        change_logins(server.listeners["FLUSS"], APPEND, "carol:carol-secret")
        where = ["--server", server.http, "-uadmin", "--password=admin-secret"]
        freshet("backup", tmp_path / "place", *where)
        expect_only_verifiers(bytes_of(server.data))
        assert (server.data / "meta").stat().st_mode & 0o077 == 0
    expect_only_verifiers(bytes_of(tmp_path / "place"))
    second = Server(tmp_path / "second", GUARDED)
    freshet("restore", tmp_path / "place", second.data)
    with second:
        assert logs_in(second, "carol:carol-secret")


@pytest.mark.slow
def test_etcd_has_only_verifiers(tmp_path):
    settings = {CREDENTIALS: GUARDED[CREDENTIALS]}
    with Etcd(tmp_path / "etcd") as etcd, Cluster(tmp_path, etcd, settings) as cluster:
        change_logins(cluster.grow(2)[0].address, APPEND, "carol:carol-secret")
        assert logs_in(cluster[1], "carol:carol-secret")
        expect_only_verifiers(bytes_of(tmp_path / "etcd"))


def test_a_remembered_login_ends_with_its_password(tmp_path):
    jaas = {"security.sasl.plain.jaas.config": 'Module required user_admin="admin-secret";'}
    with Server(tmp_path, GUARDED | jaas) as server, Wire(server.address) as wire:
        assert logs_in(server, "guest:guest-secret")
        for wrong in ("guest:guest-secret\0", "guest:admin-secret", "guest:", "nobody:"):
            assert not logs_in(server, wrong)
        change_logins(server.listeners["FLUSS"], APPEND, "guest:guest-secret")
        with pytest.raises(Exception, match="two different passwords"):
            change_logins(server.listeners["FLUSS"], APPEND, "guest:another")
        change_logins(server.listeners["FLUSS"], SET, "guest:another,carol:carol-secret")
        assert not logs_in(server, "guest:guest-secret")
        with wire_error(46):
            wire.call("authenticate", mechanism="PLAIN", token=b"\0guest\0guest-secret")
        assert logs_in(server, "guest:another")
        change_logins(server.listeners["FLUSS"], SUBTRACT, "guest:another")
        assert not logs_in(server, "guest:another")
        assert logs_in(server, "admin:admin-secret")


def test_hashing_holds_up_nobody_and_is_not_repeated(tmp_path):
    """Guesses at a costly verifier are queued, and all else is answered before they are done."""
    costly = verifier_of(b"right", b"salt", 1_000_000).decode()
    settings = {CREDENTIALS: f"ann:{costly}", "netty.server.num-network-threads": 1}
    with (
        Server(tmp_path, settings | {"security.protocol.map": "FLUSS:sasl"}) as server,
        Wire(server.address) as guesser,
    ):
        assert logs_in(server, "ann:right")
        guess = request("authenticate", mechanism="PLAIN", token=b"\0ann\0wrong")
        guesser.send(guess * 50)
        for _ in range(50):
            assert logs_in(server, "ann:right")
            with Wire(server.address) as wire:
                wire.call("authenticate", mechanism="PLAIN", token=b"\0ann\0right")
                assert wire.new_writer() >= 0
        answered = select.select([guesser.socket], [], [], 0)[0] and guesser.socket.recv(1 << 20)
        assert (answered or b"").count(b"invalid username") < 25


def test_the_manuals_verifier_and_postgresqls_stand_for_their_passwords(tmp_path):
    [script] = blocks("docs/security.md", "python")
    made = subprocess.check_output(["python", "-c", script], input="sesame\n", text=True).strip()
    with Postgres() as postgres:
        [[theirs]] = postgres.sql(
            "SET password_encryption = 'scram-sha-256'",
            "CREATE ROLE bob PASSWORD 'pässword'",
            "SELECT rolpassword FROM pg_authid WHERE rolname = 'bob'",
        )
    with Server(tmp_path, {CREDENTIALS: f"ann:{made},bob:{theirs}"}) as server:
        assert logs_in(server, "ann:sesame")
        assert logs_in(server, "bob:pässword")
        with sql_error("401"):
            Warehouse(server.http, login=f"bob:{theirs}").sql("SELECT 1")
