import itertools
import subprocess

import pytest

from tests.agents import QUICK_START
from tests.stream.registry import LOGIN, Registry
from tests.stream.topics import Topics, create_store
from tools.kafka import Broker
from tools.server import Server
from tools.warehouse import Warehouse

_names = itertools.count()
PASSWORD = "not-to-be-shown"


@pytest.fixture(scope="package")
def certificate(tmp_path_factory):
    """Of 127.0.0.1, signed by itself. Its key is beside it."""
    path = tmp_path_factory.mktemp("tls") / "broker.crt"
    subject = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
    subprocess.run(request, check=True, capture_output=True)
    path.with_suffix(".pem").write_text(path.with_suffix(".key").read_text() + path.read_text())
    return path


@pytest.fixture(scope="package")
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
            "plain": module.format("plain.Plain", f'user_ingest="{PASSWORD}"'),
            "scram-sha-256": module.format("scram.Scram", ""),
            "scram-sha-512": module.format("scram.Scram", ""),
        }.items():
            settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = jaas
    listeners = {"SECURE": "SASL_SSL", "LOGIN": "SASL_PLAINTEXT", "MUTUAL": "SSL"}
    with Broker(tmp_path_factory.mktemp("kafka"), listeners, settings, QUICK_START) as broker:
        yield broker


@pytest.fixture
def topics(broker):
    return Topics(broker.address)


@pytest.fixture(scope="package")
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="package")
def stream_server(tmp_path_factory, broker, registry):
    with Server(tmp_path_factory.mktemp("streams")) as server:
        db = Warehouse(server.http)
        user, password = LOGIN.split(":")
        db.sql(
            f"""CREATE SCHEMA_REGISTRY schemas WITH ('type' = CONFLUENT, 'uris' = '{registry.url}',
                'confluent.username' = '{user}', 'confluent.password' = '{password}')"""
        )
        create_store(db, broker.address, more=", 'schema_registry.name' = schemas")
        yield server


@pytest.fixture
def n():
    """A start for the names of a test's topics."""
    return f"n{next(_names)}"


def _own_database(server, name):
    warehouse = Warehouse(server.http, name)
    warehouse.sql(f"CREATE DATABASE {name}")
    yield warehouse
    for query in warehouse.records("LIST QUERIES"):
        warehouse.sql(f"TERMINATE QUERY {query['id']}; DROP QUERY {query['id']}")


@pytest.fixture
def db(stream_server, n):
    yield from _own_database(stream_server, f"of_{n}")


@pytest.fixture
def declare(db, topics, n):
    """Makes the topic `n`, and declares the relation `s` over it."""

    def declare(columns, more="", kind="STREAM", value_format="json", partitions=1):
        topics.create(n, partitions)
        db.sql(
            f"""CREATE {kind} s ({columns}) WITH ('store' = 'events', 'topic' = '{n}',
                'value.format' = '{value_format}'{", " + more if more else ""})"""
        )

    return declare


@pytest.fixture
def tables(shared, n):
    """A database on a server that has no store."""
    yield from _own_database(shared, f"streams_{n}")
