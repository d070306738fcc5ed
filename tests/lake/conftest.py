import itertools
from contextlib import ExitStack, suppress

import pytest

from tests.lake.readers import FORMATS, Readers
from tests.lake.rig import Rig
from tools import s3
from tools.server import Server
from tools.warehouse import Warehouse

_names = itertools.count()
# What is past goes at once.
BRISK = {"log.retention.check-interval": "200ms", "rowset.interval": "200ms"}


def local_lakes(folder):
    return {f"datalake.{name}.warehouse": folder / name for name in FORMATS}


def bytes_of(paths):
    """Of those that the server has not removed."""
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@pytest.fixture(params=FORMATS)
def lake_format(request):
    return request.param


@pytest.fixture(scope="package")
def readers():
    with Readers() as agent:
        yield agent


@pytest.fixture(scope="package")
def lakes(tmp_path_factory):
    """The folder of the warehouses of `lake_server`, each under its format's name."""
    return tmp_path_factory.mktemp("lakes")


@pytest.fixture(scope="package")
def lake_server(tmp_path_factory, lakes):
    with Server(tmp_path_factory.mktemp("tiering"), local_lakes(lakes) | BRISK) as server:
        yield server


@pytest.fixture
def db(lake_server):
    warehouse = Warehouse(lake_server.http, f"db{next(_names)}")
    warehouse.sql(f"CREATE DATABASE {warehouse.database}")
    return warehouse


@pytest.fixture
def read(readers, lakes):
    """A model's lake table, by its format's Python reader."""
    return lambda model: readers.read(model.format, lakes / model.format, model.path)


@pytest.fixture(scope="package")
def seaweed(tmp_path_factory):
    with s3.seaweed(tmp_path_factory.mktemp("s3"), "lake") as service:
        yield service


@pytest.fixture
def rig(tmp_path, seaweed, readers, lake_format):
    with ExitStack() as stack:
        yield Rig(stack, tmp_path, seaweed, readers, lake_format)
