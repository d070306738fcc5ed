import pytest

from tests.cluster.nodes import Cluster
from tools.etcd import Etcd


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    """For the tests that do not stop it. Each has a cluster name of its own."""
    with Etcd(tmp_path_factory.mktemp("etcd")) as etcd:
        yield etcd


@pytest.fixture
def empty(etcd, tmp_path):
    with Cluster(tmp_path, etcd) as cluster:
        yield cluster


@pytest.fixture
def cluster(empty):
    return empty.grow(3)
