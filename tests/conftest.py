import itertools
import os
import subprocess

import pytest

from bench.meter import Meter
from bench.sides import Fluss
from tests.agents import QUICK_START, Java, Native
from tests.client import Client
from tests.wire import Wire
from tools.java import CLIENT_VERSIONS
from tools.kafka import Broker
from tools.server import Server
from tools.warehouse import Warehouse

_names = itertools.count()
KAFKA_PASSWORD = "not-to-be-shown"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    # No program of a test may find the developer's own AWS keys, or ask a real metadata service.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.environ["AWS_CONFIG_FILE"] = os.devnull
    # Linux shares the cores between sessions first. In one session, another worker's JVMs would
    # starve a server's threads of low priority.
    if hasattr(config, "workerinput"):
        os.setsid()


def pytest_collection_modifyitems(config, items):
    if config.getoption("--slow"):
        return
    quick, sampled = [], set()
    for item in items:
        if item.get_closest_marker("slow") or item.function in sampled:
            continue
        quick.append(item)
        if item.get_closest_marker("slow_after_first"):
            sampled.add(item.function)
    items[:] = quick


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A server for the tests that neither restart nor configure one."""
    with Server(tmp_path_factory.mktemp("shared")) as server:
        yield server


@pytest.fixture(scope="session")
def real_fluss(tmp_path_factory):
    side = Fluss(tmp_path_factory.mktemp("fluss") / "server")
    try:
        Meter(side, quiet_seconds=1).load("first-write", side.launch, table="first")
        yield f"127.0.0.1:{side.port}"
    finally:
        side.stop()


@pytest.fixture(params=["freshet", pytest.param("fluss", marks=pytest.mark.release_only)])
def either(request, shared):
    """The address of Freshet, and then of real Fluss."""
    return shared.address if request.param == "freshet" else request.getfixturevalue("real_fluss")


@pytest.fixture
async def client(shared):
    """The official client, with a database of its own."""
    async with Client(shared.address, f"db{next(_names)}") as client:
        yield client


@pytest.fixture
def db(shared):
    """SQL and loads, in a database of their own."""
    warehouse = Warehouse(shared.http, f"db{next(_names)}")
    warehouse.sql(f"CREATE DATABASE {warehouse.database}")
    return warehouse


@pytest.fixture
async def peer(shared, db):
    """The official client, in the database of `db`."""
    async with Client(shared.address, db.database) as client:
        yield client


@pytest.fixture
def wire(shared):
    with Wire(shared.address) as wire:
        yield wire


@pytest.fixture
def name():
    """For a table that no other test has."""
    return f"fluss.table{next(_names)}"


@pytest.fixture(scope="session", params=CLIENT_VERSIONS)
def any_java(request):
    with Java(request.param) as agent:
        yield agent


@pytest.fixture(scope="session")
def new_java():
    with Java(CLIENT_VERSIONS[0]) as agent:
        yield agent


@pytest.fixture
def java(any_java, shared):
    """Each version of the Java client in turn."""
    return any_java.connect(shared.address)


@pytest.fixture
def java1(new_java, shared):
    """The Java client for what only 1.0 has, or what does not depend on the version."""
    return new_java.connect(shared.address)


@pytest.fixture
def native():
    with Native() as agent:
        yield agent


@pytest.fixture(scope="session")
def new_certificate(tmp_path_factory):
    """Makes one of 127.0.0.1, signed by itself. Its key is beside it."""

    def make():
        path = tmp_path_factory.mktemp("tls") / "broker.crt"
        subject = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-out", path, "-keyout", path.with_suffix(".key")]
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
        subprocess.run(request, check=True, capture_output=True)
        path.with_suffix(".pem").write_text(path.with_suffix(".key").read_text() + path.read_text())
        return path

    return make


@pytest.fixture(scope="session")
def certificate(new_certificate):
    return new_certificate()


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificate):
    module = "org.apache.kafka.common.security.{}LoginModule required {};"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificate.with_suffix(".pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    }
    for listener in ("secure", "login"):
        for mechanism, jaas in {
            "plain": module.format("plain.Plain", f'user_ingest="{KAFKA_PASSWORD}"'),
            "scram-sha-256": module.format("scram.Scram", ""),
            "scram-sha-512": module.format("scram.Scram", ""),
        }.items():
            settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = jaas
    listeners = {"SECURE": "SASL_SSL", "LOGIN": "SASL_PLAINTEXT", "MUTUAL": "SSL"}
    with Broker(tmp_path_factory.mktemp("kafka"), listeners, settings, QUICK_START) as broker:
        yield broker
