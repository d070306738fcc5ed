"""freshet sql, load and tail."""

import gzip
import json
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commands import Terminal
from tests.waiting import eventually

CLEAN = 'id,name,price,day\n1,Ash,1234.5,2024-01-31\n2,"Birch, Silver",0.25,2024-02-01\n'
ROWS = [[1, "Ash", 1234.5, "2024-01-31"], [2, "Birch, Silver", 0.25, "2024-02-01"]]
OBJECTS = [dict(zip(["id", "name", "price", "day"], row, strict=True)) for row in ROWS]


def test_sql_from_arguments_files_and_pipes(run, tmp_path):
    (tmp_path / "script.sql").write_text(
        "\ufeff-- A table; and rows.\r\nCREATE TABLE t (name STRING, n INT);\r\n"
        "INSERT INTO t VALUES ('日本;', 100), (NULL, 2);\r\n"
    )
    run("sql", "-f", "script.sql")
    assert (
        run("sql", "-c", "FROM t")
        == "name  |   n\n------+----\n日本; | 100\nNULL  |   2\n(2 rows)\n"
    )
    assert run("sql", "--format", "csv", given="FROM t") == "name,n\n日本;,100\n,2\n"
    assert json.loads(run("sql", "--format=json", "-c", "FROM t"))["rows"] == [
        ["日本;", 100],
        [None, 2],
    ]
    assert "line 2: table" in run("sql", given="SELECT 1;\nFROM missing;\nDROP TABLE t", status=1)
    late = "SELECT if(range < 2000000, 1, error('late')) FROM range(3000000)"
    assert "late" in run("sql", "--format=csv", "-c", late, status=1)


def test_the_shell_keeps_its_session_and_history_and_cancels(command, db, tmp_path):
    with Terminal(command("sql"), HOME=str(tmp_path), TERM="xterm") as shell:
        shell.exchange("", "freshet> ")
        shell.exchange("SELECT 6 *\n", "-> ")
        assert "42" in shell.exchange("7;\n", "freshet> ")
        shell.exchange("SET timeout = '1h';\n", "freshet> ")
        assert "3600000ms" in shell.exchange("SHOW VARIABLES;\n", "freshet> ")
        shell.exchange(f"SELECT max(range) AS {db.database} FROM range(1000000000000000);\n", "\n")
        eventually(lambda: db.database in str(db.sql("SHOW QUERIES")))
        shell.process.send_signal(signal.SIGINT)
        shell.exchange("", "freshet> ")
        eventually(lambda: db.database not in str(db.sql("SHOW QUERIES")))
        shell.exchange("SELECT 5 + 6 AS answer;\n", "freshet> ")
        shell.exchange("SELECT 'a password';\n", "freshet> ")
        shell.exchange("exit\n", "\n")
        assert shell.process.wait() == 0
    with Terminal(command("sql"), HOME=str(tmp_path), TERM="xterm") as shell:
        shell.exchange("", "freshet> ")
        assert "11" in shell.exchange("\x1b[A\n", "(1 row)")


SPACED = CLEAN.replace(", ", "_").replace(",", ", ").replace("_", ", ")
FILES = {
    "clean": CLEAN,
    "from Excel": "\ufeffsep=,\r\n" + CLEAN.replace("\n", "\r\n,,,\r\n"),
    "German": "ID;Name;Price;Day\n1;Ash;1.234,5;31.01.2024\n2;Birch, Silver;0,25;01.02.2024\n",
    "American": 'id\tname\tprice\tday\n1\tAsh\t"1,234.50"\t1/31/2024\n'
    "2\tBirch, Silver\t.25\t2/1/2024",
    "with spaces": SPACED,
    "with spaces, but not before a quote": SPACED.replace(', "', ',"'),
    "with a title": "Trees sold\nJanuary, February\n\n" + CLEAN,
    "from an old Mac": CLEAN.replace("\n", "\r"),
    "compressed": gzip.compress(CLEAN.encode()),
    "JSON lines": "\n".join(map(json.dumps, OBJECTS)),
    "a JSON array": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_is_recognized_for_a_new_table_and_for_one_that_exists(run, db, tmp_path, form):
    content = FILES[form]
    (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
    assert run("load", "new", "file", "--create") == f"file: 2 rows loaded into {db.database}.new\n"
    assert [row[1] for row in db.sql("DESCRIBE new")] == ["BIGINT", "STRING", "DOUBLE", "DATE"]
    db.sql("CREATE TABLE old (day DATE, id INT, name STRING, price DECIMAL(8, 2), more INT)")
    run("load", "old", "file")
    assert db.sql("FROM new") == db.sql("SELECT id, name, price, day FROM old") == ROWS


def test_a_keyed_table_from_parquet_and_a_pipe(run, db, tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "tags": [["a"], []]}), tmp_path / "first.parquet")
    run("load", "t", "first.parquet", "-", "--create", "--key", "ID", given='2,"[""b""]"\n')
    assert db.sql("FROM t ORDER BY id") == [[1, ["a"]], [2, ["b"]]]


def test_codes_keep_their_zeros_and_a_late_row_widens_its_column(run, db, tmp_path):
    (tmp_path / "file").write_text("zip,n\n" + "01234,1\n" * 300_000 + "99999,1.5\n")
    run("load", "t", "file", "--create")
    assert db.sql("SELECT min(zip), max(n) FROM t") == [["01234", 1.5]]


@pytest.mark.parametrize(
    ("content", "cause", "remedy", "value"),
    [
        ("n,value\n1,01/02/2024\n", "--date-order", "--date-order=mdy", "2024-01-02"),
        ("n;value\n1;1.234\n", "--decimal-separator", "--decimal-separator=,", 1234),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_remedy(run, db, content, cause, remedy, value):
    assert cause in run("load", "t", "-", "--create", given=content, status=1)
    assert db.sql("SHOW TABLES") == []
    run("load", "t", "-", "--create", remedy, given=content)
    assert db.value("SELECT value FROM t") == value


def test_a_total_and_a_stray_text_are_remarked_on(command):
    content = "name,n\na,1\nb,n/a\nc,2\nTotal,3\n"
    arguments = command("load", "t", "-", "--create")
    done = subprocess.run(arguments, input=content, capture_output=True, text=True, check=True)
    assert "looks like a total" in done.stderr
    assert 'column 2 is text because of "n/a" on line 3' in done.stderr


def test_what_cannot_be_loaded_says_why(run, db, tmp_path):
    assert "--create" in run("load", "t", "-", given=CLEAN, status=1)
    db.sql("CREATE TABLE t (id INT, name STRING)")
    (tmp_path / "wide").write_text("id,name\n1,a\n", encoding="utf-16")
    assert "UTF-8" in run("load", "t", "wide", status=1)
    assert "no such file" in run("load", "t", "-", "missing", given="1,a", status=1)
    assert "line 3: column 'id'" in run("load", "t", "-", given="id,name\n1,a\nx,b", status=1)
    assert '"price"' in run("load", "t", "-", given=CLEAN, status=1)
    assert db.sql("FROM t") == []


def test_progress_shows_on_a_terminal(command, tmp_path):
    (tmp_path / "file").write_text(CLEAN)
    with Terminal(command("load", "t", tmp_path / "file", "--create")) as terminal:
        assert "100% of" in terminal.exchange("", "2 rows loaded")


def test_tail_follows_changes_into_new_partitions(command, run, db):
    db.sql("CREATE TABLE t (p STRING, id INT, n INT, PRIMARY KEY (p, id)) PARTITIONED BY (p)")
    db.sql("INSERT INTO t VALUES ('a', 1, 1)")
    assert run("tail", "t", "--from-beginning", "-n1", "--format=csv").endswith("\n+I,a,1,1\n")
    arguments = command("tail", "t", "--from-beginning", "--format=json")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as tail:
        try:
            for sql, expected in [
                ("SELECT 1", ["+I", "a", 1, 1]),
                ("INSERT INTO t VALUES ('b', 2, 2)", ["+I", "b", 2, 2]),
                ("DELETE FROM t WHERE id = 1", ["-D", "a", 1, 1]),
            ]:
                db.sql(sql)
                assert list(json.loads(tail.stdout.readline()).values()) == expected
        finally:
            tail.send_signal(signal.SIGINT)
    assert tail.returncode == 0
