"""A write that its table's merges would refuse stores nothing, and spends no label."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.refusals import sql_error

SUMS = """CREATE TABLE sums (id INT PRIMARY KEY, total DECIMAL(10, 2)) WITH (
    'bucket.num' = '4', 'table.merge-engine' = 'aggregation', 'fields.total.agg' = 'sum')"""


def check_overflows(db, other, rows):
    db.sql(f"{SUMS}; INSERT INTO sums VALUES (1, 90000000)")
    good = "".join(f"{n}\t1\n" for n in range(2, rows + 1))
    # The second overflows only with its own first row.
    for bad in [good + "1\t45000000\n", f"0\t60000000\n{good}0\t60000000\n"]:
        refusal = other.try_load("sums", bad, label="again")
        assert refusal["Status"] == "Fail"
        assert "column 'total': the sum does not fit DECIMAL(10, 2)" in refusal["Message"]
    with sql_error("the sum does not fit"):
        other.sql("INSERT INTO sums SELECT range, 45000000 FROM range(1000)")
    assert db.sql("FROM sums") == [[1, 90_000_000]]

    assert other.try_load("sums", good + "0\t60000000\n", label="again")["Status"] == "Success"
    assert db.sql("SELECT count(*), sum(total) FROM sums") == [[rows + 1, 150_000_000 + rows - 1]]


def check_auto_increments(db, other):
    # The first two buckets to take a row leave the others no values.
    db.sql(
        f"""CREATE TABLE ids (name INT PRIMARY KEY, id INT) WITH ('bucket.num' = '4',
            'auto-increment.fields' = 'id', 'table.auto-increment.cache-size' = '{2**30}')"""
    )
    db.sql("INSERT INTO ids VALUES (1)")
    with sql_error("'id' has run out of INT values"):
        other.sql("INSERT INTO ids FROM range(1000)")
    other.sql("INSERT INTO ids VALUES (1)")
    assert db.sql("FROM ids") == [[1, 1]]


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_a_sum_that_would_overflow(db, rows):
    check_overflows(db, db, rows)


def test_an_auto_increment_column_that_would_run_out(db):
    check_auto_increments(db, db)


def test_one_that_is_refused_fails_none_that_came_with_it(db):
    def load(number):
        rows = f"0\t1\n{number + 2}\t1\n" + ("" if number % 5 else "1\t45000000\n")
        return db.try_load("sums", rows, label=f"load{number}")["Status"]

    db.sql(f"{SUMS}; INSERT INTO sums VALUES (1, 90000000)")
    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(load, range(300)))
    assert outcomes == ["Success" if number % 5 else "Fail" for number in range(300)]
    others = [[number + 2, 1] for number in range(300) if number % 5]
    assert db.sql("FROM sums ORDER BY id") == [[0, 240], [1, 90_000_000], *others]
