"""What freshet sql writes, freshet load and other programs read back."""

import csv
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.load.test_stream_load import columnar
from tests.tables.test_types import ROWS, SCHEMA

FORMULAS = ["+49 30 1234", "=1+1", '=HYPERLINK("a","b")', "@a", "-a", "\t=1", "\r=1", "=a;b"]
APOSTROPHES = ["'tis", "'", "'=1+1", "'=a,b", "'+49;30", "''=1", "'\u2060=1", "'\u2060a,b"]
OTHERS = ["", " ", "\t", " a", "a ", "\\N", "null", '"', '"a"', "a\r\nb", "\r\r\r", "a|b", "a\0b"]
TEXTS = [*FORMULAS, *APOSTROPHES, *OTHERS, "-5", "日本", None]


@pytest.fixture
def export(command, tmp_path):
    def export(sql, form="csv"):
        path = tmp_path / f"out.{form}"
        path.write_bytes(subprocess.check_output(command("sql", "--format", form, "-c", sql)))
        return path

    return export


def fill(db, table, rows):
    db.load(table, columnar(rows, pa.ipc.new_stream), format="arrow")


@pytest.mark.parametrize("columns", ["text", "n, text", "text, text AS other"])
@pytest.mark.parametrize("create", [False, True])
def test_every_text_comes_back_from_csv(run, db, export, columns, create):
    db.sql("CREATE TABLE t (n BIGINT, text STRING)")
    fill(db, "t", pa.table({"n": [*range(len(TEXTS)), None], "text": [*TEXTS, None]}))
    query = f"SELECT {columns} FROM t"
    if not create:
        db.sql(f"CREATE TABLE copy AS {query} LIMIT 0")
    run("load", "copy", export(query), "--create")
    assert db.sql("FROM copy ORDER BY ALL") == db.sql(f"{query} ORDER BY ALL")


def test_no_field_starts_as_a_formula_does(db, export):
    db.sql("CREATE TABLE t (`=name` STRING)")
    fill(db, "t", pa.table({"=name": FORMULAS}))
    with export("FROM t").open(newline="") as file:
        assert [text[0] for [text] in csv.reader(file)] == ["'"] * (len(FORMULAS) + 1)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
def test_the_apostrophes_of_another_program_stay(run, db, tmp_path, quoting):
    rows = [[n, text] for n, text in enumerate(["'tis", "'+49 30", "'=1+1", "'=a,b"])]
    with (tmp_path / "file").open("w", newline="") as file:
        csv.writer(file, quoting=quoting, lineterminator="\n").writerows([["n", "text"], *rows])
    run("load", "t", "file", "--create")
    assert db.sql("FROM t ORDER BY n") == rows


def test_empty_text_stays_where_null_is_spelled_out_or_not_allowed(run, db):
    db.sql("CREATE TABLE t (n INT, a STRING, b STRING NOT NULL)")
    run("load", "t", "-", given="1,,\n")
    run("load", "t", "-", given="2,,\n3,\\N,x\n")
    assert db.sql("FROM t ORDER BY n") == [[1, None, ""], [2, "", ""], [3, None, "x"]]


@pytest.fixture
async def every_type(db, peer):
    for name in ("t", "copy"):
        await peer.create(name, schema=SCHEMA)
    fill(db, "t", pa.Table.from_pylist(ROWS, SCHEMA))
    return db


@pytest.mark.parametrize("form", ["csv", "parquet"])
async def test_every_type_comes_back(run, every_type, export, form):
    run("load", "copy", export("FROM t", form))
    assert every_type.arrow("FROM copy ORDER BY id").to_pylist() == ROWS


def test_odd_values_come_back_from_csv(run, db, export):
    db.sql(r"""CREATE TABLE t AS SELECT 'nan'::DOUBLE AS nan, DATE '0044-03-15 (BC)' AS ides,
                 TIMESTAMP '10000-01-01 10:00:00' AS late, '=\x5Cx41\x27'::BLOB AS bytes,
                 ['\xFF'::BLOB] AS blobs, ['a, b', 'null', NULL, '"'] AS texts,
                 map {1: 'inf'::FLOAT} AS map;
               CREATE TABLE copy AS FROM t LIMIT 0""")
    run("load", "copy", export("FROM t"))
    assert db.sql("FROM copy") == db.sql("FROM t")


async def test_pyarrow_and_duckdb_read_the_parquet(every_type, export):
    path = export("SELECT 1; FROM t ORDER BY id", "parquet")
    assert pq.read_table(path).to_pylist() == ROWS
    with duckdb.connect() as duck:
        assert duck.read_parquet(str(path)).to_arrow_table().to_pylist() == ROWS


def test_parquet_of_no_rows_and_of_several_row_groups(export):
    empty = pq.read_table(export("SELECT 1 AS n, 2 AS n LIMIT 0", "parquet"))
    assert (empty.column_names, empty.num_rows) == (["n", "n_1"], 0)
    large = pq.ParquetFile(export("FROM range(3000000) AS numbers(n)", "parquet"))
    assert large.num_row_groups > 1
    assert large.read().column("n") == pa.chunked_array([pa.arange(0, 3_000_000)])


def test_text_of_many_lines_comes_back_from_csv(run, db, export):
    trace = "Exception\n\tat a\n\tat b\n\tat c"
    run("load", "t", export(f"SELECT 1 AS id, '{trace}' AS trace"), "--create")
    assert db.sql("FROM t") == [[1, trace]]


def test_bytes_come_back_and_postgresqls_spelling_of_them_is_left_as_it_is(run, db, export):
    db.sql("CREATE TABLE t (id INT, data BYTES)")
    run("load", "t", export("SELECT 1 AS id, unhex('013032') AS data"))
    run("load", "t", "-", given="id,data\n2,\\x0102\n3,\\xdeadbeef\n")
    stored = db.arrow("SELECT data FROM t ORDER BY id")["data"].to_pylist()
    assert stored == [b"\x0102", b"\\x0102", b"\\xdeadbeef"]
