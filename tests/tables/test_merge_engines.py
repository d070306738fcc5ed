"""The merge engines, through Fluss's Java client. Real Fluss must give the same answers."""

import random

import pytest

from tests.agents import fails

MONEY = {"type": "DECIMAL", "precision": 10, "scale": 2}
WIDE = {"type": "DECIMAL", "precision": 38, "scale": 18}
MOMENT = {"type": "TIMESTAMP_WITHOUT_TIME_ZONE", "precision": 6}
AGGREGATION = {"table.merge-engine": "aggregation"}
# A type and a function; the values that are written; what is left.
AGGREGATES = [
    ("TINYINT", "sum", [100, None, 100], -56),
    ("BIGINT", "sum", [None, 2**62, -5], 2**62 - 5),
    ("FLOAT", "sum", [0.5, 0.25, 1.0], 1.75),
    (MONEY, "sum", ["1.10", "-3.25", None], "-2.15"),
    ("INTEGER", "product", [-3, 7, None], -21),
    ("DOUBLE", "product", [1.5, 4.0, -2.0], -12.0),
    (MONEY, "product", ["-0.15", "0.10", None], "-0.02"),
    (WIDE, "product", ["5000000000", "-2.5", None], "-12500000000." + "0" * 18),
    ("STRING", "max", ["b", "é", "z"], "é"),
    ("DOUBLE", "max", [-2.0, -1.0, -3.0], -1.0),
    (MOMENT, "min", [[5, 2000], [5, 1000], [6, 0]], [5, 1000]),
    (WIDE, "min", ["1", "-300", None], "-300." + "0" * 18),
    ("STRING", "first_value", ["a", None, "b"], "a"),
    ("STRING", "first_value_ignore_nulls", [None, "a", "b"], "a"),
    ("STRING", "last_value", ["a", "b", None], None),
    ("STRING", "last_value_ignore_nulls", ["a", "b", None], "b"),
    ("STRING", None, ["a", "b", None], "b"),
    ("STRING", "listagg", ["a", None, "b"], "a,b"),
    ("STRING", {"type": "string_agg", "parameters": {"delimiter": "; "}}, ["a", "", "b"], "a; ; b"),
    ("BOOLEAN", "bool_and", [True, False, True], False),
    ("BOOLEAN", "bool_or", [False, True, None], True),
]


@pytest.fixture
def peer(any_java, either):
    return any_java.connect(either)


def test_each_aggregation_function(peer, name):
    columns = {f"c{i}": case[:2] for i, case in enumerate(AGGREGATES)}
    peer.create(name, {"id": "INTEGER"} | columns, key=["id"], properties=AGGREGATION)
    peer.write(name, [[1, *(case[2][n] for case in AGGREGATES)] for n in range(3)])
    assert peer.find(name, 1) == [[1, *(case[3] for case in AGGREGATES)]]


@pytest.mark.parametrize("bits", [32, 64])
def test_bitmaps_are_united(peer, name, bits):
    draw = random.Random(bits)
    sets = [
        [],
        [draw.getrandbits(bits - 1) for _ in range(2000)],
        [n << 16 for n in range(30)] + [n << 24 for n in range(10)],
        list(range(70_000)),
        draw.sample(range(60_000, 200_000), 20_000),
        [1 << 20, (1 << 20) + 5, 2**31 - 1],
    ]
    columns = {"id": "INTEGER", "seen": ("BYTES", f"rbm{bits}")}
    peer.create(name, columns, key=["id"], properties=AGGREGATION)
    peer.write(name, [[1, peer.call("bitmap", numbers=each, bits=bits)] for each in sets])
    [[_, united]] = peer.find(name, 1)
    assert peer.call("members", hex=united, bits=bits) == sorted(set().union(*sets))


def test_first_row_keeps_the_first_and_ignores_deletes(peer, name):
    properties = {"table.merge-engine": "first_row"}
    peer.create(name, {"id": "INTEGER", "v": "STRING"}, key=["id"], properties=properties)
    peer.write(name, [[1, "a"], [1, "b"]])
    peer.write(name, [[1]], delete=True)
    peer.write(name, [[2, "c"]])
    assert peer.changes(name, 2) == [("+I", [1, "a"]), ("+I", [2, "c"])]


def test_versioned_takes_a_version_that_is_no_lower(peer, name):
    properties = {"table.merge-engine": "versioned", "table.merge-engine.versioned.ver-column": "n"}
    columns = {"id": "INTEGER", "n": "BIGINT", "v": "STRING"}
    peer.create(name, columns, key=["id"], properties=properties)
    rows = [[1, None, "a"], [1, -5, "b"], [1, -6, "c"], [1, None, "d"], [1, -5, "e"]]
    peer.write(name, rows)
    kept = [row for change, row in peer.changes(name, 5) if change != "-U"]
    assert kept == [rows[0], rows[1], rows[4]]


def test_aggregation_with_partial_updates_overwrites_and_deletes(peer, name):
    columns = {"id": "INTEGER", "a": ("INTEGER", "sum"), "b": ("INTEGER", "sum")}
    properties = AGGREGATION | {"table.delete.behavior": "allow"}
    peer.create(name, columns, key=["id"], properties=properties)
    steps = [
        ([1, 1, 1], {}, [[1, 1, 1]]),
        ([1, 5, 9], {"columns": ["id", "a"]}, [[1, 6, 1]]),
        ([1, 2, 2], {"overwrite": True}, [[1, 2, 2]]),
        ([1], {"columns": ["id", "a"], "delete": True}, [[1, None, 2]]),
        ([1], {"delete": True}, []),
    ]
    for row, options, expected in steps:
        peer.write(name, [row], **options)
        assert peer.find(name, 1) == expected


@pytest.mark.parametrize(
    ("column", "first", "second", "why"),
    [
        ((MONEY, "sum"), "99999999.99", "0.01", "does not fit"),
        (("BYTES", "rbm32"), None, "ff", "not a 32-bit"),
        (("BYTES", "rbm64"), "00", "01ffffff", "not a Roaring64Bitmap"),
    ],
)
def test_a_value_that_cannot_be_aggregated_is_refused(java1, name, column, first, second, why):
    java1.create(name, {"id": "INTEGER", "v": column}, key=["id"], properties=AGGREGATION)
    java1.write(name, [[1, first]])
    with fails("column 'v'", why):
        java1.write(name, [[1, second]])
    assert java1.find(name, 1) == [[1, first]]


def test_an_added_column_aggregates(java1, name):
    java1.create(name, {"id": "INTEGER", "v": "STRING"}, key=["id"], properties=AGGREGATION)
    java1.write(name, [[1, "a"]])
    added = ["n", {"type": "INTEGER"}, None, {"last": []}, {"SUM": []}]
    java1.alterTable(name, [{"addColumn": added}], False)
    java1.write(name, [[1, None, 2], [1, None, 3]])
    assert java1.find(name, 1) == [[1, "a", 5]]


@pytest.mark.parametrize(
    ("column", "properties"),
    [
        (("STRING", "sum"), AGGREGATION),
        (("INTEGER", "sum"), {}),
        ("INTEGER", AGGREGATION | {"table.changelog.image": "wal"}),
        ("INTEGER", {"table.merge-engine": "versioned"}),
        ("INTEGER", {"table.merge-engine": "first_row", "table.delete.behavior": "allow"}),
    ],
)
def test_an_impossible_engine_is_refused(java1, name, column, properties):
    with fails("InvalidConfigException"):
        java1.create(name, {"id": "INTEGER", "v": column}, key=["id"], properties=properties)
