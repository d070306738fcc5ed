"""The sources of the node's jobs. The fixtures' writer and the tests each make their own.

The jobs that read them are stored as stopped, so that a node which has been opened calls no address
until a test serves it."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from tests.proxy import Proxy
from tests.stream.registry import LOGIN
from tools.databases import Postgres
from tools.maven import locked

# A stored password is sent only to the stored address, so those cannot be chosen afresh.
HOST = "127.0.0.2"
PORTS = {"postgres": 9432, "kafka": 9433, "registry": 9434}
TOPIC = "release-visits"
VISIT = {
    "type": "record",
    "name": "visit",
    "fields": [{"name": "id", "type": "int"}, {"name": "page", "type": "string"}],
}


def visits(numbers):
    return [[n, f"/page/{n}"] for n in numbers]


def publish_visits(topics, registry, numbers):
    client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": LOGIN})
    encode = AvroSerializer(client, json.dumps(VISIT), conf={"subject.name.strategy.type": "TOPIC"})
    context = SerializationContext(TOPIC, "value")
    records = [encode({"id": n, "page": page}, context) for n, page in visits(numbers)]
    topics.write(TOPIC, *records)


@contextmanager
def serving(peer, target):
    """Passes the peer's stored address on to `target`. Only one test at a time has that address."""
    lock = locked(Path(os.environ["FRESHET_CACHE"]) / f"release-{peer}.lock")
    with lock, Proxy(HOST, PORTS[peer]) as proxy:
        proxy.target = target
        yield proxy.address


@contextmanager
def shop_source():
    """Gives a new PostgreSQL with the table shop.items, which therefore always has the same OID."""
    with Postgres() as database, serving("postgres", f"127.0.0.1:{database.port}"):
        database.sql(
            "CREATE SCHEMA shop", "CREATE TABLE shop.items (id INT PRIMARY KEY, name TEXT)"
        )
        yield database
