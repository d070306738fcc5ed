"""A rollup's answer is the table's answer."""

import json
import random

import pytest

from tests.waiting import eventually

COLUMNS = "id INT, region STRING, shop INT, day DATE, units INT, price DECIMAL(8, 2), note STRING"
GROUPS = ["region", "shop", "day", "month(day)", "upper(region)", "shop % 2", "note"]
MEASURES = [
    *(f"{call}({of})" for call in ("sum", "min", "max", "count") for of in ("units", "price")),
    *("count(*)", "sum(units * price)", "max(note)", "avg(units)", "count(DISTINCT shop)"),
    *("sum(units) + count(*)", "min(day)"),
]
CONDITIONS = [
    "region = 'eu'",
    "shop IS NULL",
    "shop < 3",
    "day > '2024-02-01'",
    "units > 2",
    "false",
]
ROLLUPS = """
    ALTER TABLE t ADD ROLLUP by_region (region, units, price), by_day (shop, region, day, units);
    CREATE MATERIALIZED VIEW sales AS SELECT shop, month(day) AS month, sum(units * price) AS total,
      max(note) FROM t GROUP BY shop, month;
    CREATE MATERIALIZED VIEW large AS SELECT region, min(price) FROM t WHERE units > 2 GROUP BY 1"""


def rollup_of(db, sql):
    first = db.sql(f"EXPLAIN {sql}")[0][0]
    return first.rpartition(" ")[2] if "through the rollup" in first else None


def random_row(draw):
    def or_null(text):
        return "NULL" if draw.random() < 0.1 else text

    values = [
        draw.randrange(60),
        draw.choice(["'eu'", "'us'", "'asia'"]),
        or_null(draw.randrange(5)),
        or_null(f"'2024-0{draw.randint(1, 3)}-0{draw.randint(1, 2)}'"),
        or_null(draw.randint(-3, 9)),
        or_null(draw.randint(-999, 9999) / 100),
        or_null(f"'n{draw.randrange(9)}'"),
    ]
    return f"({', '.join(map(str, values))})"


def random_change(draw, keyed):
    insert = f"INSERT INTO t VALUES {', '.join(random_row(draw) for _ in range(25))}"
    if not keyed or draw.random() < 0.4:
        return insert
    change = draw.choice(["DELETE FROM t", "UPDATE t SET units = units - 1, shop = 4 - shop"])
    return f"{change} WHERE id % 7 = {draw.randrange(7)}"


def random_query(draw):
    groups = draw.sample(GROUPS, draw.choice([0, 1, 1, 1, 2]))
    items = groups + draw.sample(MEASURES, draw.choice([1, 1, 2]))
    where = f"WHERE {draw.choice(CONDITIONS)}" if draw.random() < 0.5 else ""
    grouping = (
        draw.choice(["{}", "{}", "ROLLUP ({})"]).format(", ".join(groups)) if groups else "()"
    )
    having = "HAVING count(*) > 2" if draw.random() < 0.2 else ""
    return f"SELECT {', '.join(items)} FROM t {where} GROUP BY {grouping} {having} ORDER BY ALL"


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 16))]
)
def test_random_queries_have_the_same_answer_with_and_without_rollups(db, seed):
    draw, keyed = random.Random(seed), seed % 2
    key = ", PRIMARY KEY (id, region)" if keyed else ""
    partitions = "PARTITIONED BY (region)" if seed % 4 > 1 else ""
    db.sql(f"CREATE TABLE t ({COLUMNS}{key}) {partitions} WITH ('bucket.num' = '2')")
    db.sql(f"{random_change(draw, False)}; ADMIN COMPACT TABLE t; {ROLLUPS}")
    used = set()
    for _ in range(8):
        db.sql(random_change(draw, keyed))
        if kind := draw.choice([None, "due", "due", "cumulative", "base"]):
            db.sql(f"ADMIN COMPACT TABLE t WHERE TYPE = {kind}")
        for sql in (random_query(draw) for _ in range(20)):
            if rollup := rollup_of(db, sql):
                used.add(rollup)
                assert json.loads(db.result(sql)) == json.loads(db.result(sql, use_rollups=0)), sql
    assert len(used) >= 3


def test_a_rollup_builds_by_itself_and_is_read_in_place_of_the_rows(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, region STRING, units INT)")
    db.sql("INSERT INTO t SELECT range, 'r' || range % 3, range FROM range(999)")
    db.sql("ADMIN COMPACT TABLE t; ALTER TABLE t ADD ROLLUP r (region, units)")
    eventually(lambda: db.records("SHOW ALTER TABLE ROLLUP")[0]["state"] == "FINISHED")
    assert db.records("DESC t ALL")[0]["rows"] == 3

    sql = "SELECT region, min(units) FROM t GROUP BY region ORDER BY region"
    assert rollup_of(db, sql) == "r"
    assert "rollup r" in str(db.sql(f"EXPLAIN {sql}")[1:])
    assert rollup_of(db, "SELECT region, units FROM t") is None
    db.sql("DELETE FROM t WHERE id = 0; UPDATE t SET region = 'r9' WHERE id = 1")
    assert db.sql(sql) == [["r0", 3], ["r1", 4], ["r2", 2], ["r9", 1]]
    db.sql("ALTER TABLE t DROP ROLLUP r")
    assert rollup_of(db, sql) is None
