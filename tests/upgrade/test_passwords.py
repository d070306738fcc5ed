"""The passwords that the release has stored become verifiers, and leave the files."""

import base64

import pytest

from tests.commands import freshet
from tests.conftest import KAFKA_PASSWORD
from tests.server.test_passwords import bytes_of, logs_in
from tests.upgrade import release
from tools.databases import PASSWORD

LOGINS = [release.ADMIN, release.GUEST]


def test_logins_leave_the_data_folder_and_all_secrets_leave_the_next_backup(stored_either):
    meta = stored_either.folder / "data" / "meta"
    password = release.GUEST.split(":")[1].encode()
    assert password in bytes_of(meta)
    before = {path.name for path in meta.iterdir() if path.suffix in (".sst", ".log")}
    server = stored_either.start().server
    assert password not in bytes_of(meta)
    # RocksDB compresses its files, which could hide a password from that search.
    assert before & {path.name for path in meta.iterdir()} == set()
    stored_either.crash()
    assert [logs_in(server, login) for login in LOGINS] == [True, True]
    assert not logs_in(server, release.FIRST_GUEST)

    place = stored_either.folder / "new-place"
    freshet("backup", place, "--server", server.http, "-uadmin", "--password=admin-secret")
    secrets = [KAFKA_PASSWORD, PASSWORD, *(login.split(":")[1] for login in LOGINS)]
    assert [secret for secret in secrets if secret.encode() in bytes_of(place)] == []


@pytest.mark.slow
def test_logins_in_etcd_become_verifiers(stored_cluster, etcd):
    def sized(text):
        return bytes([len(text)]) + text.encode()

    key = f"/freshet/{stored_cluster.nodes.settings['cluster.name']}/shared/settings".encode()
    # The fixture's nodes have no logins. This is the release's format of a changed list.
    stored = b"\1\0\0\0" + sized("security.sasl.plain.credentials") + sized(release.GUEST + ",")
    release.etcd_call(etcd, "put", key=key, value=stored)
    node = stored_cluster.nodes.new().start()
    [entry] = release.etcd_call(etcd, "range", key=key)["kvs"]
    value = base64.b64decode(entry["value"])
    assert (b"guest:SCRAM-SHA-256$" in value, release.GUEST.encode() in value) == (True, False)
    assert logs_in(node, release.GUEST)
    copy = bytes_of(node.data / "etcd")
    assert (b"guest:SCRAM-SHA-256$" in copy, release.GUEST.encode() in copy) == (True, False)
