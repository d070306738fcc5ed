import itertools
import os

import pytest

from bench.meter import Meter
from bench.sides import Fluss
from tests.agents import Java, Native
from tests.client import Client
from tests.wire import Wire
from tools.java import CLIENT_VERSIONS
from tools.server import Server
from tools.warehouse import Warehouse

_names = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_configure(config):
    # Linux shares the cores between sessions first. In one session, another worker's JVMs would
    # starve a server's threads of low priority.
    if hasattr(config, "workerinput"):
        os.setsid()


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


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
