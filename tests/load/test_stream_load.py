"""Doris's stream load: formats, mappings and bad rows."""

import bz2
import gzip
import io
import json
import subprocess
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydoris.doris_client import DorisClient

from tests.client import event, read
from tests.refusals import load_error
from tests.tables.test_types import ROWS, SCHEMA
from tools.server import Server, memory_of
from tools.warehouse import Warehouse

TABLE = "CREATE TABLE t (id INT NOT NULL, name STRING, score BIGINT)"
EXPECTED = [[1, 'a "b", c', 10], [2, None, None]]
CSV = b'1,"a ""b"", c",10\n2,\\N,\n'
OBJECTS = [{"id": 1, "name": 'a "b", c', "score": 10}, {"id": 2, "name": None, "score": None}]
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)
COMMAS = {"column_separator": ","}


def columnar(table, writer):
    sink = io.BytesIO()
    with writer(sink, table.schema) as open_writer:
        open_writer.write_table(table)
    return sink.getvalue()


@pytest.fixture
def t(db):
    db.sql(TABLE)
    return db


async def test_curl_loads_a_file_that_a_subscriber_and_a_query_then_read(t, peer, tmp_path):
    (tmp_path / "rows.csv").write_text("".join(f"{n},n{n},{n * 10}\n" for n in range(5000)))
    command = ["curl", "-sS", "--noproxy", "*", "--location-trusted", "-u", "root:"]
    for header in ("Expect: 100-continue", "label: day1", "column_separator: ,"):
        command += ["-H", header]
    url = f"http://{t.address}/api/{t.database}/t/_stream_load"
    reply = json.loads(subprocess.check_output([*command, "-T", tmp_path / "rows.csv", url]))

    assert " ".join(reply) == (
        "TxnId Label Comment TwoPhaseCommit Status Message NumberTotalRows NumberLoadedRows"
        " NumberFilteredRows NumberUnselectedRows LoadBytes LoadTimeMs BeginTxnTimeMs"
        " StreamLoadPutTimeMs ReadDataTimeMs WriteDataTimeMs ReceiveDataTimeMs"
        " CommitAndPublishTimeMs"
    )
    size = (tmp_path / "rows.csv").stat().st_size
    assert list(reply.values())[1:11] == [
        "day1",
        "",
        "false",
        "Success",
        "OK",
        5000,
        5000,
        0,
        0,
        size,
    ]
    assert t.value("SELECT count(*) FROM t") == 5000
    assert await read(await peer.table(), 5000) == [event(n) for n in range(5000)]


def test_pydoris(t, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    client = DorisClient(*t.address.split(":"), "root", "")
    assert client.write(t.database, "t", "1,a,10\n2,b,20")
    assert client.write(t.database, "t", (f"{n},c,30\n".encode() for n in (3, 4)))
    assert not client.write(t.database, "t", "five,e,50")
    client.options.set_json_format().set_auto_uuid_label()
    assert client.write(t.database, "t", '{"id": 6}\n{"id": 7}')
    assert not client.write(t.database, "t", '{"id": 8}')
    assert t.value("SELECT list(id ORDER BY id) FROM t") == [1, 2, 3, 4, 6, 7]


FORMS = {
    "tabs": ('1\ta "b", c\t10\n2\t\\N\t\\N', {}),
    "commas": (CSV, COMMAS),
    "as Windows saves": (b"\xef\xbb\xbf" + CSV.replace(b"\n", b"\r\n\r\n,,\r\n"), COMMAS),
    "a header": (b"ID,Name,score\n" + CSV, COMMAS | {"format": "csv_with_names"}),
    "another order": (
        'score;id;name\n10;1;"a ""b"", c"\n;2;\\N',
        {"format": "csv_with_names", "column_separator": ";"},
    ),
    "types": (b"a,b,c\nint,text,int\n" + CSV, COMMAS | {"format": "csv_with_names_and_types"}),
    "a title": (b"Report\n\n" + CSV, COMMAS | {"skip_lines": 2}),
    "odd marks": (
        "1\x01\x02'a \"b\", c'\x01\x0210|2\x01\x02\\N\x01\x02|",
        {"column_separator": "\\x01\\x02", "line_delimiter": "|", "enclose": "'"},
    ),
    "escapes": ('1,"a \\"b\\", c",10\n2,\\N,', COMMAS | {"enclose": '"', "escape": "\\"}),
    "gz": (gzip.compress(CSV[:9]) + gzip.compress(CSV[9:]), COMMAS | {"compress_type": "gz"}),
    "bz2": (bz2.compress(CSV), COMMAS | {"compress_type": "bz2"}),
    "deflate": (zlib.compress(CSV), COMMAS | {"compress_type": "deflate"}),
    "lz4": (pa.compress(CSV, "lz4", asbytes=True), COMMAS | {"compress_type": "lz4"}),
    "zstd": (pa.compress(CSV, "zstd", asbytes=True), COMMAS | {"Content-Encoding": "zstd"}),
    "lines": (LINES, {"format": "json", "read_json_by_line": "true"}),
    "an array": (json.dumps(OBJECTS, indent=2), {"format": "json", "strip_outer_array": "true"}),
    "a root": (json.dumps({"a": {"b": OBJECTS}}), {"format": "json", "json_root": "$.a.b"}),
    "paths": (
        json.dumps([{"k": ["1"], "v": OBJECTS[0]}, {"k": [2]}]),
        {"format": "json", "jsonpaths": '["$.k[0]", "$.v.name", "$.v.score"]'},
    ),
    "parquet": (columnar(pa.Table.from_pylist(OBJECTS), pq.ParquetWriter), {"format": "parquet"}),
    "arrow": (columnar(pa.Table.from_pylist(OBJECTS), pa.ipc.new_stream), {"format": "arrow"}),
    "an arrow file": (
        columnar(pa.Table.from_pylist(OBJECTS), pa.ipc.new_file),
        {"format": "arrow"},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_file_gives_the_same_rows(t, form):
    body, headers = FORMS[form]
    assert t.load("t", body, **headers)["NumberLoadedRows"] == 2
    assert t.sql("FROM t") == EXPECTED


@pytest.mark.parametrize("form", ["gz", "zstd", "bz2", "an array", "parquet", "arrow"])
def test_a_file_that_is_cut_short_loads_nothing(t, form):
    body, headers = FORMS[form]
    with load_error("Fail"):
        t.load("t", body[:-12], **headers)
    assert t.sql("FROM t") == []


@pytest.mark.parametrize("key", [None, ["id"]])
@pytest.mark.parametrize("writer", [pq.ParquetWriter, pa.ipc.new_stream])
async def test_every_type_is_loaded(db, peer, key, writer):
    table = await peer.create(schema=SCHEMA, key=key)
    body = columnar(pa.Table.from_pylist(ROWS, SCHEMA), writer)
    db.load("t", body, format="parquet" if writer is pq.ParquetWriter else "arrow")
    assert await read(table, 3) == ROWS


async def test_columns_that_need_no_conversion_are_still_checked(db, peer):
    flat = pa.schema(f for f in SCHEMA if not (f.type.num_fields or pa.types.is_time(f.type)))
    table = await peer.create(schema=flat.append(pa.field("absent", pa.list_(pa.int8()))))
    rows = pa.Table.from_pylist(ROWS, flat)
    db.load("t", columnar(rows, pq.ParquetWriter), format="parquet")
    assert await read(table, 3) == [row | {"absent": None} for row in rows.to_pylist()]

    db.sql(TABLE.replace(" t ", " strict "))
    names = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    body = columnar(pa.table({"id": [1, 2, None], "name": names}), pq.ParquetWriter)
    with load_error("2 of 3", "row 2", "UTF-8"):
        db.load("strict", body, format="parquet")


def test_text_becomes_each_type(db):
    db.sql("""CREATE TABLE t (ok BOOLEAN, price DECIMAL(20, 2), day DATE, clock TIME,
              at TIMESTAMP(3), instant TIMESTAMP_LTZ, tags MAP<STRING, ARRAY<INT>>)""")
    fields = ["TRUE", "1,234.50", "31 Jan 2024", "1:02:03 PM", "2024-01-31T10:00:00.5Z"]
    db.load("t", "\t".join([*fields, "2024-07-01 12:00", '{"a": [1]}']), timezone="Europe/Paris")
    assert db.sql("FROM t") == [
        [
            True,
            1234.5,
            "2024-01-31",
            "13:02:03",
            "2024-01-31 11:00:00.5",
            "2024-07-01 10:00:00+00",
            {"a": [1]},
        ]
    ]


def test_columns_with_expressions_and_where(t):
    reply = t.load(
        "t",
        "x,1,2,86400\ny,2,3,0\nz,3,40,0\n",
        **COMMAS,
        columns="word, `id`, n, s, score = n * 100 + id,"
        " name = concat(word, from_unixtime(s, '%d'))",
        where='score < 1000 AND word != "y"',
    )
    assert (reply["NumberLoadedRows"], reply["NumberUnselectedRows"]) == (1, 2)
    assert t.sql("FROM t") == [[1, "x02", 201]]


BAD = '1,"two\nlines",1\n\n2,b,many\n3,c\n\\N,d,4\n5,e,99999999999999999999\n6,f,6\n'


def test_bad_rows_fail_the_load_and_are_listed_with_line_column_and_cause(t):
    reply = t.try_load("t", BAD, **COMMAS, max_filter_ratio=0.5)
    assert reply["Status"] == "Fail"
    assert "too many filtered rows" in reply["Message"]
    assert [reply[f"Number{kind}Rows"] for kind in ("Total", "Loaded", "Filtered")] == [6, 0, 4]
    assert t.sql("FROM t") == []

    listed = t.call("GET", reply["ErrorURL"].removeprefix(f"http://{t.address}")).decode()
    causes = [
        """line 4: column 'score': "many" is not a valid BIGINT""",
        "line 5: actual column number in csv file is less",
        "line 6: column 'id'",
        """line 7: column 'score': "99999999999999999999" does not fit""",
    ]
    assert [line[: len(c)] for line, c in zip(listed.splitlines(), causes, strict=True)] == causes


def test_bad_rows_can_be_let_go_and_bad_values_become_null(t):
    t.load("t", BAD, **COMMAS, max_filter_ratio=0.7)
    assert t.sql("FROM t") == [[1, "two\nlines", 1], [6, "f", 6]]
    t.load("t", BAD, **COMMAS, max_filter_ratio=0.4, strict_mode="false")
    assert t.sql("SELECT id FROM t WHERE score IS NULL") == [[2], [5]]


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (CSV, {}, 'column_separator may have to be ","'),
        ("id,name,score\n1,a,1", COMMAS, "csv_with_names"),
        ("id,nom\n1,a", COMMAS | {"format": "csv_with_names"}, '"nom"'),
        ('1,"open,1\n2,b,2', COMMAS, "never closed"),
        (b"1,caf\xe9,1", COMMAS, "UTF-8"),
        ("1,a,1.5", COMMAS, "does not fit BIGINT"),
        ('{"id": 1}\n{"id": }', {"format": "json"}, "line 2"),
        ('{"other": 1}', {"format": "json"}, "none of its keys"),
        (CSV, {"format": "orc"}, "format"),
        (CSV, COMMAS | {"compress_type": "lzo"}, "lzo"),
        (CSV, COMMAS | {"columns": "id, name, x, score = y"}, '"y"'),
        (CSV, COMMAS | {"columns": "name, score, x"}, "'id'"),
        (CSV, COMMAS | {"where": "id IN (FROM read_csv('x'))"}, "cannot have a query"),
        (CSV, COMMAS | {"max_filter_ratio": "5"}, "from 0 to 1"),
        (CSV, COMMAS | {"two_phase_commit": "ture"}, "true or false"),
        (CSV, COMMAS | {"merge_type": "DELETE"}, "primary key"),
        (CSV, COMMAS | {"label": "a b"}, "Label format error"),
    ],
)
def test_a_refusal_names_its_cause(t, body, headers, cause):
    with load_error("Fail", cause):
        t.load("t", body, **headers)
    assert t.sql("FROM t") == []


def test_a_large_body_for_a_missing_table_still_gets_its_reply(db):
    with load_error("Fail", "does not exist"):
        db.load("missing", b"1\n" * 5_000_000)


async def test_partitions_are_made_for_the_rows_or_restricted_by_the_header(db, peer):
    db.sql("CREATE TABLE t (region STRING, n INT) PARTITIONED BY (region)")
    with load_error("'us'"):
        db.load("t", "eu\t1\nus\t2", partitions="eu")
    assert await peer.partitions() == {}
    db.load("t", "eu\t1\nus\t2")
    assert set(await peer.partitions()) == {"eu", "us"}


@pytest.mark.release_only
@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
@pytest.mark.slow
def test_a_load_far_larger_than_memory_is_all_or_nothing(tmp_path, key):
    def body(end):
        for block in range(400):
            yield "".join(f"{block}{n:03}\t{n:01000}\n" for n in range(1000)).encode()
        yield end

    with Server(tmp_path, {"server.memory": "256mb"}) as server:
        db = Warehouse(server.http)
        db.sql(f"CREATE TABLE t (id INT {key}, text STRING) WITH ('bucket.num' = '3')")
        with load_error("line 400001"):
            db.load("t", body(b"last\t"))
        assert db.value("SELECT count(*) FROM t") == 0
        assert list(server.data.glob("staged/*")) == []
        db.load("t", body(b"-1\t"))
        assert db.value("SELECT count(*) FROM t") == 400_001
        with load_error("longer than the limit"):
            db.load("t", b"x" * (20 << 20))
        assert memory_of(server.process.pid, "VmHWM") < 256 << 20
