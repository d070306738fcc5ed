"""An option of Doris or its forks that changes what is stored is honoured or refused."""

import gzip

import pytest

from tests.load.test_stream_load import COMMAS
from tests.refusals import load_error


@pytest.fixture
def t(db):
    db.sql("""CREATE TABLE t (id INT PRIMARY KEY, name STRING, n INT);
              INSERT INTO t VALUES (1, 'old', 1)""")
    return db


OLD = [1, "old", 1]
JSON = {"format": "json"}
HONOURED = {
    "row_delimiter": ("1,a,2;2,b,3", {"row_delimiter": ";"}, [[1, "a", 2], [2, "b", 3]]),
    "skip_header": ("0,title,0\n1,a,2", {"skip_header": 1}, [[1, "a", 2]]),
    "trim_space": ('1, a ,2\n2, " b " ,3', {"trim_space": "true"}, [[1, "a", 2], [2, " b ", 3]]),
    "partial_update": (
        "1,5",
        {"partial_update": "true", "partial_update_mode": "column", "columns": "id, n"},
        [[1, "old", 5]],
    ),
    "compression": (gzip.compress(b"1,a,2"), {"compression": "GZIP"}, [[1, "a", 2]]),
    "time_zone": (
        "1,0",
        {"time_zone": "+08:00", "columns": "id, n, name = from_unixtime(n, '%H')"},
        [[1, "08", 0]],
    ),
    "empty_field_as_null": (
        '1,,2\n2,"",3',
        {"empty_field_as_null": "true"},
        [[1, None, 2], [2, "", 3]],
    ),
    "escape outside quotes": (
        "1,a\\,b\\\\c\\\nd,\\N\r\n2,\\\\N,3",
        {"escape": "\\"},
        [[1, "a,b\\c\nd", None], [2, "\\N", 3]],
    ),
    "encoding": ("1,café,2".encode("utf-16"), {"encoding": "UTF-16"}, [[1, "café", 2]]),
    "__op in the input": ("1,,,1\n2,b,3,upsert", {"columns": "id, name, n, __op"}, [[2, "b", 3]]),
    "__op in a header": ("id,name,__op\n1,a,delete", {"format": "csv_with_names"}, []),
    "__op for all rows": ("1", {"columns": "id, __op = 'delete'"}, []),
    "__op in JSON": ('{"id": 1, "__op": 1}\n{"id": 2, "_op": 1}', JSON, [[2, None, None]]),
    "those that only tune": (
        "2,b,3",
        {"negative": "false", "load_dop": 4, "group_commit": "async_mode", "cloud_cluster": "c"},
        [OLD, [2, "b", 3]],
    ),
}


@pytest.mark.parametrize("option", HONOURED)
def test_an_option_is_honoured(t, option):
    body, headers, expected = HONOURED[option]
    t.load("t", body, **COMMAS | headers)
    assert t.sql("FROM t ORDER BY id") == expected


@pytest.mark.parametrize(
    "headers",
    [
        {"negative": "true"},
        {"temporary_partitions": "p1"},
        {"merge_condition": "n"},
        {"envelope": "debezium"},
        {"sql": "INSERT INTO t SELECT c1, c2, -c3 FROM http_stream()"},
        {"file.column_separator": ";"},
        {"copy.use_delete_sign": "true"},
        {"partial_update_mode": "other"},
        {"skip_header": 1, "skip_lines": 2},
        {"skip_lines": 1, "format": "csv_with_names"},
        {"encoding": "klingon"},
        {"encoding": "latin1", "format": "arrow"},
    ],
    ids="-".join,
)
def test_an_option_is_refused_by_its_name(t, headers):
    with load_error("Fail", next(iter(headers))):
        t.load("t", "1,a,2\n2,b,3\n3,c,4", **COMMAS | headers)
    assert t.sql("FROM t") == [OLD]


def test_merge_condition_may_name_the_sequence_column(db):
    db.sql("""CREATE TABLE t (id INT PRIMARY KEY, n INT)
              PROPERTIES ('function_column.sequence_col' = 'n')""")
    db.load("t", "1\t5\n1\t4", merge_condition="n")
    assert db.sql("FROM t") == [[1, 5]]
