"""TLS on the HTTP and RPC ports, as curl, Python and the native client speak it."""

import json
import os
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.agents import fails
from tests.batches import log_batch, read_all
from tests.client import event
from tests.cluster.nodes import Cluster
from tests.commands import freshet
from tests.waiting import eventually
from tests.wire import Wire, WireError
from tools.etcd import Etcd
from tools.server import BINARY, Server


def tls(certificate, listeners="FLUSS"):
    return {
        "security.ssl.cert-file": certificate,
        "security.ssl.key-file": certificate.with_suffix(".key"),
        "security.ssl.enabled.listeners": listeners,
    }


def connect(address, certificate):
    host, _, port = address.rpartition(":")
    context = ssl.create_default_context(cafile=certificate)
    plain = socket.create_connection((host, int(port)), timeout=60)
    return context.wrap_socket(plain, server_hostname=host, suppress_ragged_eofs=False)


@pytest.fixture
def server(tmp_path, certificate):
    more = {"http.ssl.enabled": True, "datalake.delta.warehouse": tmp_path / "lake"}
    with Server(tmp_path, tls(certificate) | more | {"lake.tiering.threads": 0}) as server:
        yield server


@pytest.fixture
def sql(server, certificate):
    where = ["--server", f"https://{server.http}", "--ca-file", certificate]
    return lambda text: freshet("sql", *where, "--format=csv", "-c", text).split()[1:]


def test_large_loads_and_results_pass_through_https(server, certificate, sql, tmp_path):
    def curl(path, *arguments):
        command = ["curl", "-sS", "--noproxy", "*", "--cacert", certificate, *arguments]
        return subprocess.check_output([*command, f"https://{server.http}{path}"], text=True)

    sql("CREATE TABLE t (n BIGINT)")
    (tmp_path / "rows").write_text("".join(f"{n}\n" for n in range(1_000_000)))
    assert '"Success"' in curl("/api/fluss/t/_stream_load", "-T", tmp_path / "rows")
    assert sum(map(int, sql("FROM t"))) == sum(range(1_000_000))
    # The reply to this one comes long before the end of its body.
    assert "does not exist" in curl("/api/fluss/none/_stream_load", "-T", tmp_path / "rows")
    refused = json.loads(curl("/api/fluss/t/_stream_load", "-X", "PUT", "-d", "many"))
    assert "many" in curl(refused["ErrorURL"].removeprefix(f"https://{server.http}"))


def test_a_reply_ends_with_tlss_goodbye_and_nothing_stays_open(server, certificate):
    def sockets():
        folder = f"/proc/{server.process.pid}/fd"
        return sum(path.is_socket() for path in Path(folder).iterdir())

    before = sockets()
    with connect(server.http, certificate) as client, client.makefile("rb") as reply:
        client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert reply.read().endswith(b"\r\n\r\nok\n")
    for _ in range(20):
        connect(server.address, certificate).close()
    # The HTTP port keeps its last until the next comes.
    eventually(lambda: sockets() in (before, before + 1))


def test_flusss_protocol_passes_through_it(server, certificate):
    rows = [event(n, os.urandom(500).hex()) for n in range(3000)]
    with Wire(server.address, connect(server.address, certificate)) as wire:
        table = wire.create()
        wire.produce(table, log_batch(rows))
        assert [row for _, _, row in read_all(wire, table)] == rows


def test_the_native_client_checks_the_certificate(
    server, certificate, new_certificate, native, sql
):
    sql("CREATE TABLE t (id INT PRIMARY KEY, text STRING)")
    rows = [[n, os.urandom(1000).hex()] for n in range(3000)]
    native.connect(server.address, tls=True, ca_file=str(certificate)).write("fluss.t", rows)
    assert native.rows("fluss.t", len(rows)) == rows
    for authorities in ("", str(new_certificate())):
        with fails("error 46", "certificate is not trusted"):
            native.connect(server.address, tls=True, ca_file=authorities)
    with fails("error 46", "hostname mismatch"):
        by_name = server.address.replace("127.0.0.1", "localhost")
        native.connect(by_name, tls=True, ca_file=str(certificate))


def test_a_tiering_worker_speaks_it(server, certificate, sql, tmp_path):
    sql("CREATE TABLE t (n INT) WITH ('table.datalake.enabled' = 'true'); INSERT INTO t VALUES (7)")
    flags = [
        f"--fluss.bootstrap.servers={server.address}",
        f"--datalake.delta.warehouse={tmp_path}/lake",
    ]
    assert "needs TLS" in freshet("tier", *flags, status=1)
    trusting = [BINARY, "tier", *flags, f"--fluss.client.security.ssl.ca-file={certificate}"]
    with subprocess.Popen(trusting) as worker:
        try:
            sql("ALTER TABLE t TIER NOW")
        finally:
            worker.terminate()
    assert sql("SELECT n FROM t$lake") == ["7"]


def test_a_client_without_tls_or_trust_is_told(server):
    with Wire(server.address) as wire, pytest.raises(WireError, match=r"46.*needs TLS"):
        wire.new_writer()
    assert "https://" in freshet("status", "--server", server.http, status=1)
    assert "--ca-file" in freshet("status", "--server", f"https://{server.http}", status=1)


def test_a_renewed_certificate_is_used_without_a_restart(tmp_path, certificate, new_certificate):
    def install(source, suffix):
        shutil.copyfile(source.with_suffix(suffix), own.with_suffix(suffix))

    own, renewed = tmp_path / "own.crt", new_certificate()
    install(certificate, ".crt")
    install(certificate, ".key")
    with Server(tmp_path, tls(own)) as server:
        install(renewed, ".crt")
        connect(server.address, certificate).close()
        assert "keeping the last certificate" in server.log
        install(renewed, ".key")
        connect(server.address, renewed).close()


def test_settings_that_cannot_work_stop_the_start(tmp_path, certificate, new_certificate):
    for settings, text in [
        ({"http.ssl.enabled": True}, "needs security.ssl.cert-file"),
        ({"security.ssl.cert-file": certificate}, "no port would use"),
        (tls(certificate, "OTHER"), "no listener named 'OTHER'"),
        (tls(tmp_path / "none.crt"), "cannot read a certificate"),
        (
            tls(certificate) | {"security.ssl.key-file": new_certificate().with_suffix(".key")},
            "not the key",
        ),
        ({"http.listener": "0.0.0.0:0"}, "security.allow-unauthenticated"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            Server(tmp_path, settings).start()


def test_nodes_replicate_through_a_listener_with_tls(tmp_path, certificate):
    settings = tls(certificate, "PEER") | {"cluster.ssl.enabled": True}
    with Etcd(tmp_path / "etcd") as etcd, Cluster(tmp_path, etcd, settings) as cluster:
        cluster.grow(2)[0].db.sql("CREATE TABLE t (n INT) WITH ('table.replication.factor' = '2')")
        cluster.settle()
        cluster[1].db.sql("INSERT INTO t VALUES (1)")
        assert cluster[0].db.sql("FROM t") == [[1]]
