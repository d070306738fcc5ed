"""A store or a catalog whose replies are too large, or lead elsewhere."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lake.mock import Mock
from tests.lake.model import Model
from tests.lake.slow import slow_lake
from tests.load.test_load_label import ended
from tests.refusals import sql_error
from tests.waiting import eventually
from tests.wire import Wire
from tools.server import Server, memory_of
from tools.warehouse import Warehouse


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        Warehouse(server.http).sql("CREATE TABLE t (text STRING)")
        yield server


def load(server, store, mock, name="a.csv"):
    """Returns the error of a load from the mock."""
    db = Warehouse(server.http)
    how = {"s3": "S3 ('AWS_ENDPOINT'", "hdfs": "HDFS ('webhdfs.url'"}[store]
    db.sql(
        f"LOAD LABEL l (DATA INFILE('{store}://b/f/{name}') INTO TABLE t)"
        f" WITH {how} = 'http://{mock.address}')"
    )
    return ended(db, "l")["ErrorMsg"]


def flood(request, status=200):
    """Sends 300 MB, without saying so first."""
    request.send_response_only(status)
    request.end_headers()
    for _ in range(300):
        request.wfile.write(b"x" * (1 << 20))


def lists(request, name="a.csv", size=2):
    """Answers a listing of either store with one file."""
    if "list-type" in request.path:
        item = f"<Contents><Key>f/{name}</Key><Size>{size}</Size></Contents>"
        return request.answer(200, f"<ListBucketResult>{item}</ListBucketResult>")
    file = {"pathSuffix": name, "type": "FILE", "length": size, "modificationTime": 0}
    listing = {"FileStatuses": {"FileStatus": [file]}}
    if "LISTSTATUS_BATCH" in request.path:
        listing = {"DirectoryListing": {"partialListing": listing, "remainingEntries": 0}}
    return "LISTSTATUS" in request.path and request.answer(200, json.dumps(listing))


@pytest.mark.release_only
@pytest.mark.parametrize("store", ["s3", "hdfs"])
@pytest.mark.parametrize(
    ("handle", "cause"),
    [
        pytest.param(flood, "limit of 2097152 bytes", id="listing"),
        pytest.param(lambda r: lists(r) or flood(r), "limit of 2 bytes", id="file"),
        pytest.param(lambda r: flood(r, 400), "400", id="error"),
        pytest.param(lambda r: r.answer(200, "<a>" * 90_000), "", id="deep XML"),
        pytest.param(lambda r: r.answer(200, "[" * 2_000_000), "", id="deep JSON"),
    ],
)
def test_a_load_holds_little_of_a_large_reply(server, store, handle, cause):
    before = memory_of(server.process.pid, "VmHWM")
    with Mock(handle) as mock:
        assert cause in load(server, store, mock)
    assert memory_of(server.process.pid, "VmHWM") - before < 40 << 20


def test_a_listing_without_an_end_is_refused(server):
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
    page = f"<ListBucketResult>{more}<Name>{'x' * 1_000_000}</Name></ListBucketResult>"
    with Mock(lambda request: request.answer(200, page)) as mock:
        assert "the listing of s3://b/f is larger than the limit" in load(server, "s3", mock)


def test_a_parquet_footer_has_a_limit(server):
    def serve(request):
        if not lists(request, "a.parquet", 1 << 30):
            first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            end = struct.pack("<I", 100 << 20) + b"PAR1"
            request.answer(206, end.rjust(last - first + 1, b"\0"))

    with Mock(serve) as mock:
        assert "the limit is 16777216" in load(server, "s3", mock, "a.parquet")


@pytest.mark.parametrize(
    ("store", "target"),
    [
        ("s3", "/b/f/a.csv"),
        ("hdfs", "/private"),
        ("hdfs", "/webhdfs/v1/%2e%2e/%2e%2e/private"),
        ("hdfs", "?/webhdfs/v1/"),
    ],
)
def test_a_redirect_does_not_take_a_load_elsewhere(server, store, target):
    with Mock(lambda request: request.answer(200, "x\n")) as elsewhere:
        location = {"Location": f"http://{elsewhere.address}{target}"}
        with Mock(lambda request: lists(request) or request.answer(307, "", location)) as mock:
            assert load(server, store, mock)
        assert elsewhere.requests == []


def test_a_catalog_that_hangs_holds_up_no_other_clients_writer(tmp_path):
    def create_tiered():
        with Wire(server.address) as wire:
            wire.create(properties={"table.datalake.enabled": "true"})

    with (
        ThreadPoolExecutor(20) as pool,
        slow_lake() as (settings, asked),
        Server(tmp_path, settings) as server,
    ):
        creations = [pool.submit(create_tiered) for _ in range(20)]
        eventually(asked)
        with Wire(server.address) as wire:
            assert wire.new_writer() != wire.new_writer()
        assert not any(creation.done() for creation in creations)
        server.kill()


def test_a_rest_catalogs_reply_has_a_limit(tmp_path):
    with Mock(flood) as mock:
        settings = {
            "datalake.iceberg.type": "rest",
            "datalake.iceberg.uri": f"http://{mock.address}",
        }
        with Server(tmp_path, settings) as server, sql_error("limit of 67108864 bytes"):
            Model(Warehouse(server.http), "iceberg")
