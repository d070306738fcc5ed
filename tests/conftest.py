import itertools

import pytest

from tests.client import Client
from tests.wire import Wire
from tools.server import Server

_names = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A server for the tests that neither restart nor configure one."""
    with Server(tmp_path_factory.mktemp("shared")) as server:
        yield server


@pytest.fixture
async def client(shared):
    """The official client, with a database of its own."""
    async with Client(shared.address, f"db{next(_names)}") as client:
        yield client


@pytest.fixture
def wire(shared):
    with Wire(shared.address) as wire:
        yield wire
