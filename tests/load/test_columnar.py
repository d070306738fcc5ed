"""Parquet and Arrow as older and other programs write them."""

import datetime as dt
import io
import struct

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.load.test_stream_load import columnar
from tests.refusals import load_error

FAR = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1), dt.datetime(1969, 12, 31, 1, 2, 3, 4), None]
FAR_TEXTS = ["9999-12-31 00:00:00", "0001-01-01 00:00:00", "1969-12-31 01:02:03.000004", None]
FINE = pa.array([1_700_000_000_123_456_789, -1, 0, None], pa.timestamp("ns"))
FINE_TEXTS = [
    "2023-11-14 22:13:20.123456789",
    "1969-12-31 23:59:59.999999999",
    "1970-01-01 00:00:00",
    None,
]


def parquet(columns, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, store_schema=False, **options)
    return sink.getvalue()


def int96(columns, **options):
    return parquet(columns, use_deprecated_int96_timestamps=True, **options)


def column(db, sql):
    return [value for [value] in db.sql(sql)]


@pytest.mark.parametrize("dictionary", [True, False])
def test_int96_keeps_distant_years_and_nanoseconds(run, db, tmp_path, dictionary):
    columns = {"far": FAR, "fine": FINE, "nested": [[{"at": time}] for time in FAR]}
    (tmp_path / "file").write_bytes(int96(columns, use_dictionary=dictionary))
    run("load", "t", "file", "--create")
    assert [row[1] for row in db.sql("DESCRIBE t")][:2] == ["TIMESTAMP(6)", "TIMESTAMP(9)"]
    assert column(db, "SELECT far FROM t") == FAR_TEXTS
    assert column(db, "SELECT fine FROM t") == FINE_TEXTS
    assert column(db, "SELECT nested[1].at FROM t") == FAR_TEXTS


def test_int96_goes_into_each_type_that_holds_it(db):
    db.sql("CREATE TABLE t (day DATE, instant TIMESTAMP_LTZ(3)); CREATE TABLE ns (at TIMESTAMP(9))")
    db.load("t", int96({"day": FAR[:1], "instant": FAR[:1]}), format="parquet")
    assert db.sql("FROM t") == [["9999-12-31", "9999-12-31 00:00:00+00"]]
    with load_error("row 1", "1678 to 2261"):
        db.load("ns", int96({"at": FAR}), format="parquet")


def test_int96_with_nanoseconds_in_a_distant_year(db):
    plain = {"use_dictionary": False, "compression": "none"}
    body = int96({"at": [dt.datetime(9999, 12, 31, 23, 59, 59, 999999)]}, **plain)
    body = body.replace(struct.pack("<q", 86399999999000), struct.pack("<q", 86399999999999))
    db.sql("CREATE TABLE t (at TIMESTAMP(6)); CREATE TABLE texts (at STRING)")
    for table, nines in {"t": 6, "texts": 9}.items():
        db.load(table, body, format="parquet")
        assert db.value(f"FROM {table}") == "9999-12-31 23:59:59." + "9" * nines


def test_a_time_before_1970_is_cut_as_its_text_is(db):
    db.sql("CREATE TABLE t (at TIMESTAMP(3))")
    db.load("t", parquet({"at": FINE[:2]}), format="parquet")
    assert column(db, "FROM t") == ["2023-11-14 22:13:20.123", "1969-12-31 23:59:59.999"]


def test_the_time_zone_applies_to_timestamps(db):
    db.sql("CREATE TABLE t (instant TIMESTAMP_LTZ, clock TIMESTAMP, day DATE)")
    naive, zoned = dt.datetime(2024, 7, 1, 23), dt.datetime(2024, 7, 1, 23, tzinfo=dt.UTC)
    headers = {"format": "parquet", "timezone": "Europe/Paris"}
    db.load("t", parquet({"instant": [naive], "clock": [zoned], "day": [zoned]}), **headers)
    db.load("t", int96({"instant": [naive], "clock": [naive], "day": [naive]}), **headers)
    assert db.sql("FROM t ORDER BY instant") == [
        ["2024-07-01 21:00:00+00", "2024-07-02 01:00:00", "2024-07-02"],
        ["2024-07-01 23:00:00+00", "2024-07-02 01:00:00", "2024-07-02"],
    ]


def test_an_integer_that_a_double_would_round_is_refused(db):
    db.sql("CREATE TABLE t (n DOUBLE)")
    with load_error("9007199254740993"):
        db.load("t", parquet({"n": [2**53 + 1]}), format="parquet")
    db.load("t", parquet({"n": [2**53]}), format="parquet")
    assert db.value("FROM t") == 2**53


def with_optional_keys(maps):
    """As older Trino wrote them. A list of pairs has the same pages, so only the footer changes."""
    pair = pa.struct([("key", pa.string()), ("value", pa.int32())])
    body = parquet({"m": pa.array(maps, pa.list_(pa.field("element", pair, nullable=False)))})
    start = len(body) - 8 - int.from_bytes(body[-8:-4], "little")
    footer = body[start:-8]
    for old, new in {
        b"\x19\x6c": b"\x19\x5c",  # The schema has five elements in place of six.
        b"\x15\x06\x4c\x3c": b"\x15\x02\x4c\x2c",  # LIST becomes MAP.
        b"\x04list\x15\x02\x00\x35\x00\x18\x07element": b"\x03map",  # Two groups become one.
    }.items():
        assert old in footer
        footer = footer.replace(old, new, 1)
    return body[:start] + footer + struct.pack("<i", len(footer)) + b"PAR1"


def test_a_map_with_an_optional_key(run, db, tmp_path):
    (tmp_path / "file").write_bytes(with_optional_keys([[("a", 1), ("b", None)], None, []]))
    expected = [{"a": 1, "b": None}, None, {}]
    assert duckdb.read_parquet(str(tmp_path / "file")).fetchall() == [(m,) for m in expected]
    run("load", "t", "file", "--create")
    assert column(db, "FROM t") == expected
    with load_error("column 'm' has a null key"):
        db.load("t", with_optional_keys([[(None, 1)]]), format="parquet")


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_a_file_beyond_a_limit_is_not_called_damaged(db, form):
    db.sql("CREATE TABLE t (text STRING)")
    writer = pq.ParquetWriter if form == "parquet" else pa.ipc.new_stream
    reply = db.try_load("t", columnar(pa.table({"text": ["x" * (70 << 20)]}), writer), format=form)
    assert "limit" in reply["Message"]
    assert "server.memory" in reply["Message"]
    assert "damaged" not in reply["Message"]
