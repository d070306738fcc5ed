"""LOAD LABEL, from S3 and from local folders."""

import gzip
import socket

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.product.test_docs import blocks
from tests.refusals import sql_error
from tests.waiting import eventually
from tools import s3
from tools.server import Server
from tools.warehouse import Warehouse


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def server(tmp_path, inbox):
    with Server(tmp_path, {"load.local.roots": inbox}) as server:
        yield server


@pytest.fixture
def db(server):
    db = Warehouse(server.http)
    db.sql("CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(8, 2), region STRING)")
    return db


def job(db, label):
    return db.records(f"SHOW LOAD WHERE LABEL = '{label}'")[-1]


def ended(db, label):
    eventually(lambda: job(db, label)["LoadFinishTime"])
    return job(db, label)


def test_parquet_and_csv_from_s3(server, db, tmp_path_factory):
    with s3.seaweed(tmp_path_factory.mktemp("s3"), "lake") as (address, files):
        for region, ids in {"eu": [0, 1], "us": [2]}.items():
            table = pa.table({"cents": [150] * len(ids), "id": ids})
            pq.write_table(table, f"lake/orders/region={region}/part.parquet", filesystem=files)
        with files.open_output_stream("lake/more.csv.gz") as stream:
            stream.write(b"3,9.99,asia\n")
        [example] = blocks("docs/loads.md", "sql")
        example = example.replace("localhost:9000", address)
        load = example.replace("change-me", s3.SECRET_KEY)
        db.sql(example)
        refused = ended(db, "june")
        db.sql(load)
        done = ended(db, "june")

    assert refused["State"] == "CANCELLED"
    assert "s3://lake/orders" in refused["ErrorMsg"]
    assert (done["State"], done["Progress"]) == ("FINISHED", "100% (3/3)")
    assert done["EtlInfo"] == "unselected.rows=1; dpp.abnorm.ALL=0; dpp.norm.ALL=3"
    assert db.sql("FROM orders ORDER BY id") == [[1, 1.5, "eu"], [2, 1.5, "us"], [3, 9.99, "asia"]]
    with sql_error("409", "Label [june] has already been used"):
        db.sql(load)
    server.stop()
    stored = [path.read_bytes() for path in server.data.rglob("*") if path.is_file()]
    for text in [*stored, server.log.encode(), str([refused, done]).encode()]:
        assert s3.SECRET_KEY.encode() not in text
        assert b"change-me" not in text


def test_the_files_of_several_tables_commit_together(server, db, inbox):
    db.sql("CREATE TABLE notes (text STRING); INSERT INTO orders VALUES (9, 0, 'old')")
    (inbox / "notes.csv.gz").write_bytes(gzip.compress(b"hello\n"))
    (inbox / "a.csv").write_text("1,1.00,eu,no\n9,,,yes\n")
    (inbox / "b.csv").write_text("2,two,us,no\n")
    load = f"""LOAD LABEL both (
        DATA INFILE('{inbox}/notes.csv.gz') INTO TABLE notes,
        MERGE DATA INFILE('file://{inbox}/*.csv') INTO TABLE orders COLUMNS TERMINATED BY ','
          (id, total, region, gone) DELETE ON gone = 'yes')"""
    db.sql(load)
    failed = ended(db, "both")
    assert "ETL_QUALITY_UNSATISFIED" in failed["ErrorMsg"]
    assert "b.csv, line 1: column 'total'" in server.get(failed["URL"].split(server.http)[1])
    assert db.sql("FROM notes") == []

    (inbox / "b.csv").write_text("2,2,us,no\n")
    db.sql(load)
    ended(db, "both")
    server.kill()
    server.start()
    assert [row["State"] for row in db.records("SHOW LOAD")] == ["CANCELLED", "FINISHED"]
    assert db.sql("SELECT id, text FROM orders, notes ORDER BY id") == [[1, "hello"], [2, "hello"]]


@pytest.mark.parametrize(
    "setting", ["'max_filter_ratio' = '1'", "'partial_update_new_key_behavior' = 'ERROR'"]
)
def test_a_property_of_the_whole_load_is_refused_for_one_clause(db, inbox, setting):
    with sql_error("is for the whole load"):
        db.sql(f"LOAD LABEL a (DATA INFILE('{inbox}/a') INTO TABLE orders PROPERTIES ({setting}))")


def test_path_columns_are_decoded_and_a_clause_keeps_its_own_properties(db, inbox):
    for n, region in enumerate(["New%20York", "__HIVE_DEFAULT_PARTITION__"]):
        (inbox / f"region={region}").mkdir()
        (inbox / f"region={region}/a.csv").write_text(f"Título\n{n}\t1\n", encoding="utf-16")
    db.sql(f"""LOAD LABEL a (DATA INFILE('{inbox}/*/a.csv') INTO TABLE orders
                 COLUMNS FROM PATH AS (region) PROPERTIES ('skip_lines' = '1'))
               PROPERTIES ('skip_lines' = '2', 'encoding' = 'UTF-16')""")
    assert ended(db, "a")["ErrorMsg"] is None
    assert db.sql("FROM orders ORDER BY id") == [[0, 1, "New York"], [1, 1, None]]


def test_only_files_below_the_roots_are_read(db, inbox, tmp_path):
    (tmp_path / "private.csv").write_text("1\t1\tx\n")
    (inbox / "link.csv").symlink_to(tmp_path / "private.csv")
    for path in (tmp_path / "private.csv", inbox / "../private.csv", inbox / "link.csv"):
        with sql_error("403", "load.local.roots"):
            db.sql(f"LOAD LABEL a (DATA INFILE('{path}') INTO TABLE orders)")
    for pattern, cause in {"*.csv": "load.local.roots", "*.tsv": "no file matches"}.items():
        db.sql(f"LOAD LABEL a (DATA INFILE('{inbox}/{pattern}') INTO TABLE orders)")
        assert cause in ended(db, "a")["ErrorMsg"]
    assert db.sql("FROM orders") == []


def test_a_job_is_cancelled_by_its_user_and_by_a_crash(server, db):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = f"""WITH S3 ("AWS_ENDPOINT" = "127.0.0.1:{silent.getsockname()[1]}",
                    "AWS_ACCESS_KEY" = "a", "AWS_SECRET_KEY" = "b")"""
        for label in ("first", "second"):
            db.sql(f"LOAD LABEL {label} (DATA INFILE('s3://b/a.csv') INTO TABLE orders) {store}")
        eventually(lambda: job(db, "first")["State"] == "LOADING")
        db.sql('CANCEL LOAD FROM fluss WHERE LABEL = "first"')
        assert "USER_CANCEL" in job(db, "first")["ErrorMsg"]
        with sql_error("no uncompleted job"):
            db.sql("CANCEL LOAD WHERE LABEL = 'first'")
        server.kill()
    server.start()
    assert "the server stopped" in job(db, "second")["ErrorMsg"]
    for label in ("first", "second"):
        db.load("orders", "1\t1\teu", label=label)
