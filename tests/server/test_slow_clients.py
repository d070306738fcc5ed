"""Connections that send nothing, or a byte at a time, keep nobody else out."""

import contextlib
import resource
import socket
import ssl

import pytest

from tests.cluster.nodes import Cluster
from tests.product.test_tls import connect, tls
from tests.refusals import sql_error
from tests.waiting import eventually
from tests.wire import Wire, frame, request
from tools.etcd import Etcd
from tools.server import Server
from tools.warehouse import SqlError, Warehouse

LOGIN = {"security.protocol.map": "FLUSS:sasl", "security.sasl.plain.credentials": "ann:secret"}
# Without a limit on strangers, a few hundred of them then leave the server no file descriptor.
FEW_FILES = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def crowd():
    """Opens connections that each send `start`, and then nothing until the test is over."""

    def gather(address, count, start=b"", wrap=lambda plain: plain):
        host, _, port = address.rpartition(":")
        clients = []
        for _ in range(count):
            plain = socket.create_connection((host, int(port)), timeout=20)
            clients.append(stack.enter_context(wrap(plain)))
            clients[-1].sendall(start)
        return clients

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        yield gather


def log_in(wire):
    wire.socket.settimeout(5)
    wire.call("authenticate", mechanism="PLAIN", token=b"\0ann\0secret")
    return wire


@pytest.mark.parametrize("start", [b"", b"GET /hea", HEALTH], ids=["nothing", "head", "request"])
def test_strangers_do_not_fill_the_http_port(tmp_path, crowd, start):
    with Server(tmp_path, LOGIN) as server:
        db = Warehouse(server.http, login="ann:secret")
        db.sql("CREATE TABLE t (n INT)")
        with db.open("POST", "/v1/sql", "TAIL t LIMIT 1", {"Accept": "text/csv"}) as tail:
            crowd(server.http, 1100, start)
            assert server.get("/healthz") == "ok\n"
            db.sql("INSERT INTO t VALUES (7)")
            assert tail.read().split() == [b"n", b"7"]


@pytest.mark.parametrize("length", [0, 1000], ids=["idle", "body"])
def test_slow_clients_that_need_no_login_make_room(tmp_path, crowd, length):
    def served():
        with contextlib.suppress(SqlError):
            return Warehouse(server.http).value("SELECT 1") == 1

    with Server(tmp_path) as server:
        head = f"POST /v1/sql HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"
        crowd(server.http, 1100, head.encode() + b"S" * bool(length))
        assert server.get("/healthz") == "ok\n"
        eventually(served)


@pytest.mark.slow
def test_a_port_full_of_work_refuses_more_but_answers_monitors(tmp_path, crowd):
    with Server(tmp_path, {"server.memory": "4gb"}) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t (n INT)")
        tail = b"POST /v1/sql HTTP/1.1\r\nHost: x\r\nContent-Length: 6\r\n\r\nTAIL t"
        for client in crowd(server.http, 1024, tail):
            assert client.recv(12) == b"HTTP/1.1 200"
        with sql_error("503 BUSY", "1024"):
            db.sql("SELECT 1")
        assert server.get("/healthz") == "ok\n"
        assert server.metric("freshet_taking_writes") == 1


@pytest.mark.parametrize(
    "start",
    [b"", b"\0\0", request("api_versions", client_name="", client_version="")],
    ids=["nothing", "head", "request"],
)
def test_strangers_do_not_fill_a_fluss_listener(tmp_path, crowd, start):
    with Server(tmp_path, LOGIN, FEW_FILES) as server, Wire(server.address) as early:
        log_in(early)
        crowd(server.address, 400, start)
        with Wire(server.address) as late:
            assert log_in(late).create() != early.create()
        assert server.get("/healthz") == "ok\n"


@pytest.mark.parametrize("stage", ["nothing", "hello", "handshake"])
def test_strangers_do_not_fill_a_port_with_tls(tmp_path, crowd, certificate, stage):
    context = ssl.create_default_context(cafile=certificate)
    how = {
        "nothing": {},
        "hello": {"start": b"\x16\x03"},
        "handshake": {
            "wrap": lambda plain: context.wrap_socket(plain, server_hostname="127.0.0.1")
        },
    }[stage]
    settings = LOGIN | tls(certificate) | {"http.ssl.enabled": "true"}
    with Server(tmp_path, settings, FEW_FILES) as server:
        first, *_ = crowd(server.http, 150, **how)
        crowd(server.address, 150, **how)
        # It has been evicted, and has not waited for the handshake's time limit.
        first.settimeout(5)
        with contextlib.suppress(ConnectionResetError, ssl.SSLEOFError):
            assert first.recv(1) == b""
        with connect(server.http, certificate) as client:
            client.sendall(HEALTH)
            assert client.recv(12) == b"HTTP/1.1 200"
        with Wire(server.address, connect(server.address, certificate)) as wire:
            assert log_in(wire).create()


@pytest.mark.slow
def test_strangers_do_not_keep_a_node_from_its_peers(tmp_path, crowd):
    greeting = frame(20002)
    with Etcd(tmp_path / "etcd") as etcd, Cluster(tmp_path, etcd) as cluster:
        address = cluster.grow(1)[0].listeners["PEER"]
        # Each is asked for its proof. A node that is refused would not be.
        for _ in range(100):
            [client] = crowd(address, 1, greeting)
            assert client.recv(1) == b"F"
        cluster.grow(1)[1].db.sql("CREATE TABLE t (n INT) WITH ('bucket.num' = '2')")
        assert cluster[1].db.value("INSERT INTO t FROM range(100); SELECT count(*) FROM t") == 100
