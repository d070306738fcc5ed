"""Who may make the server call which address with LOAD LABEL. Every address is the test's own."""

import http.server
import threading

import pytest

from tests.load.test_load_label import ended
from tests.refusals import sql_error
from tests.server.test_access import GUARDED, acl
from tools.server import Server
from tools.warehouse import Warehouse


class Store(http.server.ThreadingHTTPServer):
    """Refuses every request, and keeps its headers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.headers)
            self.send_error(403)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def listed():
    with Store() as store:
        yield store


@pytest.fixture
def other():
    with Store() as store:
        yield store


def s3(endpoint, path="s3://lake/a.csv"):
    return f"""LOAD LABEL a (DATA INFILE('{path}') INTO TABLE t)
               WITH S3 ('AWS_ENDPOINT' = '{endpoint}')"""


def hdfs(settings, how="HDFS"):
    return f"""LOAD LABEL a (DATA INFILE('hdfs:///a.csv') INTO TABLE t)
               WITH {how} ({settings})"""


def test_only_listed_endpoints_are_called_without_a_right_on_the_cluster(
    tmp_path, new_java, listed, other
):
    settings = GUARDED | {"load.remote.endpoints": f"http://{listed.address}"}
    own_keys = ["env", "AWS_ACCESS_KEY_ID=servers-own", "AWS_SECRET_ACCESS_KEY=servers-own"]
    with Server(tmp_path, settings, [*own_keys, "AWS_EC2_METADATA_DISABLED=true"]) as server:
        Warehouse(server.http, login="admin:admin-secret").sql("CREATE TABLE t (n INT)")
        grants = new_java.connect(server.address, "admin")
        grants.createAcls([acl("TABLE", "fluss.t", "WRITE")])
        guest = Warehouse(server.http, login="guest:guest-secret")

        for load in (
            s3(f"http://{other.address}"),
            s3(f"https://{listed.address}"),
            s3(f"http://{listed.address}@{other.address}"),
            hdfs(f"'webhdfs.url' = '{other.address}'"),
            hdfs(f"'webhdfs.url' = '{listed.address},{other.address}'"),
            hdfs(f"'webhdfs.url' = '{other.address}'", "BROKER 'any'"),
        ):
            with sql_error("403 FORBIDDEN", "ALTER on the cluster", "load.remote.endpoints"):
                guest.sql(load)
        with sql_error("the names of a bucket"):
            guest.sql(s3(listed.address, f"s3://{other.address}#/a.csv"))

        for load in (
            s3(listed.address),
            hdfs(f"'webhdfs.url' = '{listed.address}'"),
        ):
            listed.requests.clear()
            guest.sql(load)
            assert "403" in ended(guest, "a")["ErrorMsg"]
            assert {request["Host"] for request in listed.requests} == {listed.address}
            assert not any("servers-own" in str(request) for request in listed.requests)
        assert other.requests == []

        grants.createAcls([acl("CLUSTER", "fluss-cluster", "ALTER")])
        guest.sql(s3(f"http://{other.address}"))
        assert "403" in ended(guest, "a")["ErrorMsg"]
        assert not any("servers-own" in str(request) for request in other.requests)
