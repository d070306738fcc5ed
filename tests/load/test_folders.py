"""freshet load of folders and of several files, and of text in other encodings."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SALES = pa.table(
    {
        "id": [1, 2, 3],
        "dt": [dt.date(2026, 1, 1), dt.date(2026, 1, 2), dt.date(2026, 1, 2)],
        "shop": ["a/b = 'c' 100%", None, "São Paulo"],
    }
)
SOLD = [
    [1, "2026-01-01", "a/b = 'c' 100%"],
    [2, "2026-01-02", None],
    [3, "2026-01-02", "São Paulo"],
]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), folder / name)
        else:
            (folder / name).write_text(content)


def types(db):
    return {row[0]: row[1] for row in db.sql("DESCRIBE t")}


def test_a_folder_gives_the_columns_that_its_paths_name(run, db, tmp_path):
    pq.write_to_dataset(SALES, tmp_path / "sales", partition_cols=["dt", "shop"])
    write(tmp_path / "sales", {"_SUCCESS": "", ".part.crc": "x", "_temporary/0/part": "junk"})
    run("load", "t", "sales", "--create")
    assert types(db) == {"id": "BIGINT", "dt": "DATE", "shop": "STRING"}
    assert db.sql("FROM t ORDER BY id") == SOLD


@pytest.mark.parametrize(
    "content", [{"id": [1], "n": [2]}, "id,n\n1,2\n", "1,2\n", '{"id": 1, "n": 2}'], ids=str
)
def test_one_file_gives_them_to_a_table_that_exists(run, db, tmp_path, content):
    db.sql("CREATE TABLE t (id INT, dt STRING, n INT) PARTITIONED BY (dt)")
    write(tmp_path, {"run=7/dt=2026-01-01/part-0": content})
    run("load", "t", "run=7/dt=2026-01-01/part-0")
    assert db.sql("FROM t") == [[1, "2026-01-01", 2]]


def test_a_column_that_the_file_has_keeps_its_values(run, db, tmp_path):
    write(tmp_path, {"in/hour=10/a.csv": "hour,n\n10:15,1\n"})
    run("load", "t", "in", "--create")
    assert db.sql("FROM t") == [["10:15", 1]]


def test_a_new_table_takes_its_types_from_all_text_files(run, db, tmp_path):
    files = {"in/a.csv": "n,code,late\n1,7,\n", "in/b.csv": "code,n,late,more\n007,0.5,3,x\n"}
    write(tmp_path, files)
    run("load", "t", "in", "--create")
    assert types(db) == {"n": "DOUBLE", "code": "STRING", "late": "BIGINT", "more": "STRING"}
    assert db.sql("FROM t ORDER BY n") == [[0.5, "007", 3, "x"], [1, "7", None, None]]


def test_a_new_table_takes_its_types_from_all_parquet_files(run, db, tmp_path):
    first = {"n": pa.array([1], pa.int8()), "x": [1], "price": [Decimal("100.5")], "tags": [[]]}
    second = {"n": [2**40], "x": [0.5], "price": [Decimal("0.25")], "tags": [[3]], "new": [True]}
    write(tmp_path, {"a": first, "b": second, "c": {"n": [True]}})
    assert "BIGINT in one file and BOOLEAN" in run("load", "t", "b", "c", "--create", status=1)
    run("load", "t", "a", "b", "--create")
    assert db.sql("FROM t ORDER BY n") == [[1, 1, 100.5, [], None], [2**40, 0.5, 0.25, [3], True]]


def test_a_label_loads_only_the_new_files_of_a_folder(run, db, tmp_path):
    write(tmp_path, {"in/b.csv": "n\n2\n", "in/c.csv": "n\n3\n"})
    run("load", "t", "in", "--create", "--label", "daily")
    write(tmp_path, {"in/a.csv": "n\n1\n"})
    run("load", "t", "in", "--label", "daily")
    assert db.sql("FROM t ORDER BY n") == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("other", "cause"),
    [("in/_delta_log/0.json", "lake table"), ("in/notes.txt", "another format")],
)
def test_a_folder_that_is_not_one_set_of_rows_is_refused(run, db, tmp_path, other, cause):
    write(tmp_path, {"in/a.parquet": {"n": [1]}, other: "words\n"})
    assert cause in run("load", "t", "in", "--create", status=1)
    assert db.sql("SHOW TABLES") == []


@pytest.mark.parametrize(
    ("encoding", "word"), [("windows-1252", "café €"), ("UTF-16", "日本 🌲"), ("SHIFT_JIS", "ソ表")]
)
@pytest.mark.parametrize("form", ["csv", "json"])
def test_text_in_another_encoding_needs_the_option(run, db, tmp_path, encoding, word, form):
    # Some characters lie across the blocks in which the text is converted.
    rows = [{"n": n, "word": word * 20} for n in range(1500)]
    if form == "json":
        text = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    else:
        text = "n,word\n" + "".join(f"{row['n']},{row['word']}\n" for row in rows)
    (tmp_path / "file").write_text(text, encoding=encoding)
    assert "give --encoding" in run("load", "t", "file", "--create", status=1)
    run("load", "t", "file", "--create", "--encoding", encoding)
    assert db.sql("SELECT word, count(*) FROM t GROUP BY word") == [[word * 20, 1500]]


@pytest.mark.parametrize("content", [b"name\n\xff\xff\n", b"name\n\x83"])
def test_text_that_is_not_in_the_given_encoding_is_refused(run, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    refusal = run("load", "t", "file", "--create", "--encoding=SHIFT_JIS", status=1)
    assert "not SHIFT_JIS at byte 6" in refusal


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_one_file_settles_the_numbers_dates_and_nulls_of_the_others(run, db, tmp_path, separator):
    rows = {"a.csv": ["2.500", "02/01/2026", ""], "b.csv": ["1.234,50", "13/01/2026", "\\N"]}
    header = separator.join(["amount", "day", "note"])
    write(tmp_path / "in", {name: f"{header}\n{separator.join(rows[name])}\n" for name in rows})
    run("load", "t", "in", "--create")
    assert db.sql("FROM t ORDER BY day") == [[2500, "2026-01-02", ""], [1234.5, "2026-01-13", None]]
