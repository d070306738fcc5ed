"""Settings, listeners, logins and the HTTP port."""

import subprocess
import urllib.error

import fluss
import pytest

from tests.batches import log_batch
from tests.client import Client, append, event, read
from tests.refusals import wire_error
from tests.wire import Wire, WireError
from tools.server import Server
from tools.warehouse import Warehouse

TWO_LISTENERS = {
    "bind.listeners": "FLUSS://127.0.0.1:0,CLIENT://127.0.0.1:0",
    "security.protocol.map": "CLIENT:sasl",
    "security.sasl.plain.credentials": "reader:top-secret",
}


def login(password):
    names = {"security_protocol": "sasl", "security_sasl_username": "reader"}
    return names | {"security_sasl_password": password}


def start_with_file(tmp_path, text, settings=None):
    (tmp_path / "server.yaml").write_text(text)
    prefix = ["sh", "-c", 'exec "$@" --config "$0"', str(tmp_path / "server.yaml")]
    return Server(tmp_path, settings, prefix)


async def test_each_listener_has_its_own_protocol_and_address(tmp_path):
    with Server(tmp_path, TWO_LISTENERS) as server:
        secured = server.listeners["CLIENT"]
        async with Client(secured, **login("top-secret")) as client:
            nodes = await client.admin.get_server_nodes()
            assert [f"{node.host}:{node.port}" for node in nodes] == [secured] * 2
            await append(await client.create(), [event(1)])
        async with Client(server.listeners["FLUSS"]) as client:
            assert await read(await client.table(), 1) == [event(1)]

        for address, password in [(secured, "top-secreT"), (server.address, "top-secret")]:
            with pytest.raises(fluss.FlussError, match="Authentication failed"):
                await Client(address, **login(password)).__aenter__()
        metrics = Warehouse(server.http, login="reader:top-secret").call("GET", "/metrics")
        assert "top-secre" not in server.log + metrics.decode()


def test_nothing_is_served_before_a_login(tmp_path):
    with Server(tmp_path, TWO_LISTENERS) as server, Wire(server.listeners["CLIENT"]) as wire:
        for token in [b"", b"\0reader\0", b"\0nobody\0top-secret", b"other\0reader\0top-secret"]:
            with wire_error(46):
                wire.call("authenticate", mechanism="PLAIN", token=token)
            with wire_error(46):
                wire.call("metadata")
        wire.call("authenticate", mechanism="plain", token=b"\0reader\0top-secret")
        assert wire.call("metadata").tablet_servers


def test_metadata_gives_the_advertised_address(tmp_path):
    settings = {"advertised.listeners": "FLUSS://freshet.test:19123", "tablet-server.id": 4}
    with Server(tmp_path, settings) as server, Wire(server.address) as wire:
        (node,) = wire.call("metadata").tablet_servers
        assert (node.id, node.host, node.port) == (4, "freshet.test", 19123)


async def test_the_command_line_overrides_the_file_and_jvm_settings_get_a_notice(tmp_path):
    text = "zookeeper.address: localhost:2181\ndefault.bucket.number: 2\ntablet-server.id: 5\n"
    with start_with_file(tmp_path, text, {"tablet-server.id": 6}) as server:
        async with Client(server.address) as client:
            assert (await client.create()).get_table_info().num_buckets == 2
            assert {node.id for node in await client.admin.get_server_nodes()} == {6}
        assert "ignoring 'zookeeper.address'" in server.log


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("log.durabilty: os", "did you mean 'log.durability'"),
        ("log.durability: never", "expected sync or os"),
        ("log.durability=os", "line 1: expected 'name: value'"),
        ("max.bucket.num: 1\nmax.bucket.num: 2", "line 2: 'max.bucket.num' is set twice"),
        ("security.protocol.map: FLUSS:sasl", "names no user"),
        ("security.sasl.plain.credentials: top-secret", "security.sasl.plain.credentials"),
        ("security.sasl.plain.credentials: 'reader:top-secret", "not valid YAML"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_stored(tmp_path, text, complaint):
    server = start_with_file(tmp_path, text)
    result = subprocess.run(server.command(), capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "top-secret" not in result.stderr
    assert not server.data.exists()


def test_a_port_in_use_is_named(shared, tmp_path):
    command = Server(tmp_path, {"bind.listeners": f"FLUSS://{shared.address}"}).command()
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert shared.address in result.stderr


def test_health_and_metrics(shared, wire):
    assert shared.get("/healthz").strip() == "ok"
    names = [
        "freshet_log_rows_total",
        'freshet_requests_total{api="produce_log"}',
        'freshet_request_errors_total{api="produce_log"}',
    ]
    before, table = [shared.metric(name) for name in names], wire.create()
    wire.produce(table, log_batch([event(1)] * 3))
    with pytest.raises(WireError):
        wire.produce(table, b"")
    assert [shared.metric(n) - old for n, old in zip(names, before, strict=True)] == [3, 2, 1]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        shared.get("/nothing")
