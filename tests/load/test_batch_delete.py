"""Loads that delete, order and partly update the rows of keyed tables."""

import pytest

from tests.client import changes, event, lookup
from tests.refusals import load_error
from tools.server import Server
from tools.warehouse import Warehouse

SIGN = "__DORIS_DELETE_SIGN__"
TABLE = "CREATE TABLE t (id INT PRIMARY KEY, name STRING, score BIGINT)"


@pytest.fixture
def t(db):
    db.sql(f"{TABLE}; ALTER TABLE t ADD ROLLUP r (name, score)")
    db.load("t", "1\tn1\t10\n2\tn2\t20")
    db.sql("ADMIN COMPACT TABLE t")
    return db


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ("1\tany\t0\n7\tany\t0", {"merge_type": "DELETE"}),
        ("1", {"merge_type": "DELETE", "columns": "id"}),
        ("1\tx\t0\tD", {"merge_type": "MERGE", "delete": "op='D'", "columns": "id,name,score,op"}),
        ("1\tx\t0\t1", {"hidden_columns": SIGN}),
        ("1\t1", {"columns": f"`id`,{SIGN}"}),
        (f'{{"id": "1", "{SIGN}": "1"}}', {"format": "json"}),
    ],
)
async def test_a_deleted_row_vanishes_everywhere(t, peer, body, headers):
    t.load("t", body, **headers)
    for _ in range(2):
        assert t.records("FROM t") == [event(2)]
        assert t.sql("SELECT name, sum(score) FROM t GROUP BY name") == [["n2", 20]]
        t.sql("ADMIN COMPACT TABLE t WHERE TYPE = due")
    table = await peer.table()
    assert await lookup(table, {"id": 1}) is None
    assert (await changes(table, 3))[2] == ("-D", event(1))


def test_a_merge_applies_its_rows_in_order(t):
    rows = "1\ta\t0\t1\n1\tback\t1\t0\n3\tnew\t3\t0\n3\tnew\t3\t1\n2\tb\t2\t0"
    t.load("t", rows, merge_type="MERGE", columns="id, name, score, gone", delete="gone = 1")
    assert t.sql("FROM t ORDER BY id") == [[1, "back", 1], [2, "b", 2]]


def test_hidden_columns_show_deletes_until_base_compaction(db):
    db.sql(f"""{TABLE}; ALTER TABLE t ENABLE FEATURE "BATCH_DELETE";
               INSERT INTO t SELECT range, 'a', 0 FROM range(20); ADMIN COMPACT TABLE t""")
    db.load("t", "1", merge_type="DELETE", columns="id")
    sql = f"SET show_hidden_columns = true; SELECT id, {SIGN} FROM t WHERE id < 2 ORDER BY id"
    assert db.sql(sql) == [[0, 0], [1, 1]]
    db.sql("ADMIN COMPACT TABLE t WHERE TYPE = cumulative")
    assert db.sql(sql) == [[0, 0], [1, 1]]
    db.sql("ADMIN COMPACT TABLE t")
    assert db.sql(sql) == [[0, 0]]


def test_the_larger_sequence_wins_over_late_rows_and_late_deletes(tmp_path):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        db.sql(f"{TABLE} WITH ('function_column.sequence_col' = 'score')")
        db.load("t", "1\tnew\t5\n1\told\t4\n2\tkept\t5\n3\tgone\t5")
        db.load("t", "2\t\t4\n3\t\t6\n4\t\t6", merge_type="DELETE")
        for restart in (server.kill, server.stop):
            db.sql("ADMIN COMPACT TABLE t")
            restart()
            server.start()
            db.load("t", "3\tlate\t5\n4\tlate\t5")
            assert db.sql("SELECT name FROM t ORDER BY id") == [["new"], ["kept"]]
        db.load("t", "3\tback\t6")
        assert db.value("SELECT name FROM t WHERE id = 3") == "back"
        with load_error("need to specify the sequence column"):
            db.load("t", "1\tx", columns="id, name")


def test_a_hidden_sequence_column_takes_any_field(db):
    db.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, v STRING)"
        " WITH ('function_column.sequence_type' = 'DATE')"
    )
    headers = {"columns": "id, v, day", "function_column.sequence_col": "day"}
    db.load("t", "1\tnew\t2024-02-01\n1\told\t2024-01-01", **headers)
    assert db.sql("FROM t") == [[1, "new"]]
    assert db.sql("FROM t", show_hidden_columns=True) == [[1, "new", "2024-02-01", 0]]


def test_partial_columns_keep_the_others(t):
    partial = {"partial_columns": "true", "columns": "id, score"}
    with load_error("partial_update_new_key_behavior"):
        t.load("t", "1\t11\n3\t33", **partial, partial_update_new_key_behavior="ERROR")
    t.load("t", "1\t11\n3\t33", **partial)
    assert t.sql("FROM t ORDER BY id") == [[1, "n1", 11], [2, "n2", 20], [3, None, 33]]

    rows = f'{{"id": 1, "name": null}}\n{{"id": 2, "score": 0}}\n{{"id": 3, "{SIGN}": 1}}'
    t.load("t", rows, format="json", unique_key_update_mode="UPDATE_FLEXIBLE_COLUMNS")
    assert t.sql("FROM t ORDER BY id") == [[1, None, 11], [2, "n2", 0]]
