"""LOAD LABEL jobs are listed and cancelled through any node, and outlive the one that runs them."""

import threading

import pytest

from tests.cluster.test_faults import killed, paused, stopped
from tests.lake.mock import Mock
from tests.load.test_load_label import ended, job
from tests.refusals import sql_error
from tests.waiting import eventually
from tools import s3

ROWS = 1000
FILE = "".join(f"{i}\n" for i in range(ROWS))


class HeldStore(Mock):
    """An S3 bucket with one file. It answers nothing until it is released."""

    def __init__(self):
        self.released = threading.Event()
        super().__init__(self.serve)

    def serve(self, request):
        self.released.wait(120)
        if "list-type" in request.path:
            file = f"<Contents><Key>in/a.csv</Key><Size>{len(FILE)}</Size></Contents>"
            return request.answer(200, f"<ListBucketResult>{file}</ListBucketResult>")
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return request.answer(206, FILE[first : last + 1])

    def load(self, label):
        return f"""LOAD LABEL {label} (DATA INFILE ('s3://lake/in/*.csv') INTO TABLE t) WITH S3 (
            'AWS_ENDPOINT' = 'http://{self.address}', 'use_path_style' = 'true',
            'AWS_ACCESS_KEY' = '{s3.ACCESS_KEY}', 'AWS_SECRET_KEY' = '{s3.SECRET_KEY}')"""


@pytest.fixture
def store():
    with HeldStore() as store:
        yield store
        store.released.set()


@pytest.fixture
def cluster(empty):
    cluster = empty.grow(3, {"default.replication.factor": 3, "cluster.lease": "2s"})
    cluster.any.db.sql("CREATE TABLE t (id INT)")
    cluster.settle()
    return cluster


def begin(cluster, store, label):
    """Returns the node that runs the load, once it waits for the store."""
    before = len(store.requests)
    cluster[0].db.sql(store.load(label))
    eventually(lambda: len(store.requests) > before)
    return cluster[job(cluster[0].db, label)["Server"]]


@pytest.mark.parametrize(
    "fault", [killed, *(pytest.param(each, marks=pytest.mark.slow) for each in (paused, stopped))]
)
def test_a_load_goes_on_at_another_node_and_is_committed_once(cluster, store, fault):
    runner = begin(cluster, store, "moved")
    db = cluster.other_than(runner).db
    with sql_error("409", "Label [moved] has already been used"):
        db.sql(store.load("moved"))
    refused = db.try_load("t", "1", label="moved")
    assert (refused["Status"], refused["ExistingJobStatus"]) == ("Label Already Exists", "RUNNING")
    # A node takes a while to stop its queries.
    for i in range(6):
        db.sql(f"CREATE STREAM copy{i} AS SELECT * FROM t")
    with fault(cluster, runner):
        store.released.set()
        done = ended(db, "moved")
    assert (done["State"], done["Progress"]) == ("FINISHED", "100% (1/1)")
    assert done["EtlInfo"].endswith(f"dpp.norm.ALL={ROWS}")
    assert done["Server"] != runner.id
    cluster.settle()
    for node in cluster.nodes:
        assert job(node.db, "moved") == done
        assert node.db.sql("SELECT count(*), count(DISTINCT id) FROM t") == [[ROWS, ROWS]]
    for node in cluster.nodes:
        node.kill()
        stored = [path.read_bytes() for path in node.data.rglob("*") if path.is_file()]
        assert not any(s3.SECRET_KEY.encode() in text for text in [*stored, node.log.encode()])


def test_a_load_is_cancelled_through_another_node_and_frees_its_label(cluster, store):
    runner = begin(cluster, store, "again")
    db = cluster.other_than(runner).db
    db.sql("CANCEL LOAD WHERE LABEL = 'again'")
    assert "USER_CANCEL" in job(runner.db, "again")["ErrorMsg"]
    store.released.set()
    runner.db.sql(store.load("again"))
    assert ended(db, "again")["State"] == "FINISHED"
    assert db.value("SELECT count(*) FROM t") == ROWS


@pytest.mark.slow
def test_waiting_loads_outlive_a_rolling_restart(cluster, store):
    db = cluster[0].db
    for i in range(20):
        db.sql(store.load(f"l{i}"))
    for node in cluster.nodes:
        node.stop()
        node.start()
        cluster.settle()
    store.released.set()
    outcomes = [ended(db, f"l{i}") for i in range(20)]
    # Only a load that was under way at each of the three stops has used up its runs.
    finished = sum(each["State"] == "FINISHED" for each in outcomes)
    assert finished >= 18
    assert db.value("SELECT count(*) FROM t") == finished * ROWS


@pytest.mark.slow
def test_loads_spread_and_end_once_no_node_has_their_keys(cluster, store):
    db = cluster[0].db
    for i in range(20):
        db.sql(store.load(f"l{i}"))
    assert len({each["Server"] for each in db.records("SHOW LOAD")}) > 1
    for node in cluster.nodes:
        node.kill()
    store.released.set()
    for node in cluster.nodes:
        node.start()
    cluster.settle()
    for i in range(20):
        assert "the server stopped" in ended(db, f"l{i}")["ErrorMsg"]
    assert db.value("SELECT count(*) FROM t") == 0
