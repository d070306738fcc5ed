"""Of two names that differ in letter case, the exact one wins."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.load.test_stream_load import COMMAS, columnar
from tests.refusals import load_error, sql_error
from tests.waiting import eventually

FORMS = {
    "json": json.dumps,
    "parquet": lambda row: columnar(pa.Table.from_pylist([row]), pq.ParquetWriter),
    "arrow": lambda row: columnar(pa.Table.from_pylist([row]), pa.ipc.new_stream),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_exact_name_wins_in_any_order(db, form):
    db.sql("CREATE TABLE t (e STRING)")
    for row in ({"e": "trade", "E": 1}, {"E": 1, "e": "trade"}, {"E": "trade"}):
        db.load("t", FORMS[form](row), format=form)
    assert db.sql("FROM t") == [["trade"]] * 3


@pytest.mark.parametrize("form", FORMS)
def test_two_names_of_which_neither_is_exact_are_refused(db, form):
    db.sql("CREATE TABLE t (id INT)")
    with load_error('"id"', "none is exact"):
        db.load("t", FORMS[form]({"ID": 1, "Id": 2}), format=form)


@pytest.mark.parametrize("form", FORMS)
def test_the_fields_of_a_row_are_matched_in_the_same_way(db, form):
    db.sql("CREATE TABLE t (r ROW<e STRING, `E` INT, price DOUBLE>)")
    db.load("t", FORMS[form]({"r": {"E": 1, "e": "trade", "Price": 0.5}}), format=form)
    assert list(db.value("FROM t").values()) == ["trade", 1, 0.5]
    db.sql("ADMIN COMPACT TABLE t")
    assert list(db.value("FROM t").values()) == ["trade", 1, 0.5]


def test_a_field_of_a_row_is_not_overwritten_by_another_letter_case(db):
    db.sql("CREATE TABLE t (r ROW<e STRING>)")
    with load_error('no field "E"'):
        db.load("t", '{"r": {"e": "trade", "E": 1}}', format="json")


def test_a_header_and_expressions_take_the_exact_name(db):
    db.sql("CREATE TABLE t (e STRING, n INT)")
    with load_error('the header has "E"'):
        db.load("t", "E,n,e\n1,2,trade", format="csv_with_names", **COMMAS)
    db.load("t", "trade,1\nquote,5", columns="e, E, n = E + 1", where="E < 5", **COMMAS)
    assert db.sql("FROM t") == [["trade", 2]]


@pytest.mark.parametrize("form", [*FORMS, "csv"])
def test_a_new_table_gets_both_columns(run, db, tmp_path, form):
    content = FORMS[form]({"e": "trade", "E": 1}) if form in FORMS else "e,E\ntrade,1\n"
    (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
    run("load", "t", "file", "--create")
    assert [row[:2] for row in db.sql("DESCRIBE t")] == [["e", "STRING"], ["E", "BIGINT"]]
    assert db.sql('SELECT e, "E" FROM t WHERE t.E = 1') == [["trade", 1]]
    run("load", "t", "-", given=run("sql", "--format=jsonl", "-c", "FROM t"))
    assert db.sql("FROM t") == [["trade", 1]] * 2


def test_a_query_never_takes_one_of_the_two_for_another_column(run, db):
    run("load", "t", "-", "--create", "--key=id", given="id,e,E\n1,trade,7\n2,quote,8\n")
    db.sql('CREATE TABLE u ("E" BIGINT); INSERT INTO u VALUES (7)')
    with sql_error('"E" is ambiguous', "the table's name"):
        db.sql('DELETE FROM t WHERE "E" IN (SELECT "E" FROM u)')
    with sql_error('"E" is ambiguous'):
        db.sql('SELECT -id AS "E" FROM t ORDER BY "E"')
    assert db.sql('SELECT "E" FROM (FROM t) ORDER BY 1') == [[7], [8]]
    assert db.value('DELETE FROM t WHERE t."E" IN (SELECT u."E" FROM u)') == 1
    db.sql('CREATE CHANGELOG copy AS SELECT id, e AS kind, "E" AS number FROM t WHERE "E" > 7')
    eventually(lambda: db.sql("FROM copy") == [[2, "quote", 8]])
