"""Random transactions, while the server and then the database are killed."""

import random
import time
from contextlib import suppress

import pytest

from tests.background import Background
from tests.cdc.test_sinks import STRATEGIES, choose
from tests.cdc.test_traps import large
from tools.databases import numbers
from tools.warehouse import SqlError

ACCOUNTS = 3000


def transaction(generator, own, keyed):
    """It leaves the sum of all n at 0, and as many entries of each sign."""

    amount = generator.randrange(1, 9)
    statements = [f"INSERT INTO entries VALUES ({amount % 3}, {sign * amount})" for sign in (1, -1)]
    if keyed:
        a, b = (generator.randrange(ACCOUNTS // 20) * 20 + own for _ in range(2))
        statements += [
            f"UPDATE accounts SET n = n + {amount}, g = g + 1 WHERE home = {a}",
            f"UPDATE accounts SET n = n - {amount} WHERE home = {b}",
            generator.choice(
                [
                    f"UPDATE accounts SET id = -id - 1 WHERE home = {a}",
                    f"UPDATE accounts SET body = '{large(amount)}' WHERE home = {b}",
                    f"INSERT INTO accounts SELECT {ACCOUNTS + a}, NULL, 0, 0, NULL "
                    "WHERE NOT EXISTS "
                    f"(SELECT 1 FROM (SELECT id FROM accounts WHERE id = {ACCOUNTS + a}) AS there)",
                    f"DELETE FROM accounts WHERE id = {ACCOUNTS + b}",
                ]
            ),
        ]
    generator.shuffle(statements)
    return ["BEGIN", *statements, "ROLLBACK" if generator.random() < 0.1 else "COMMIT"]


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(i, marks=pytest.mark.slow) for i in range(1, 4))]
)
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.slow_after_first
def test_each_table_ends_equal_to_its_source(new_mirror, database, strategy, seed):
    m = new_mirror(database, {})
    keyed = strategy != "ROUND_ROBIN"
    m.sql(
        "CREATE TABLE entries (g INT, n INT)",
        f"INSERT INTO entries SELECT n % 3, 0 FROM {numbers(database, 1, 20_000)}",
    )
    if keyed:
        m.sql(
            "CREATE TABLE accounts (id INT PRIMARY KEY, home INT UNIQUE, g INT, n INT, body TEXT)"
        )
        m.sql(
            "INSERT INTO accounts SELECT n, n, n, 0, NULL "
            f"FROM {numbers(database, 0, ACCOUNTS - 1)}"
        )
    tables = ["entries", "accounts"][: 1 + keyed]
    sums = []

    def write(own):
        generator = random.Random(seed * 10 + own)
        while not background.stop.wait(0.05):
            with suppress(*database.errors), m.session() as session:
                while not background.stop.is_set():
                    session(*transaction(generator, own, keyed))

    def watch():
        query = "SELECT " + ", ".join(f"(SELECT sum(n)::INT FROM {table})" for table in tables)
        with suppress(OSError, SqlError, ValueError):
            sums.append(m.db.sql(query)[0])

    generator = random.Random(seed)
    with Background() as background:
        for own in range(2):
            background.start(write, own)
        sink = {"bucket.num": ";".join(f"{m.name}.{table}:3" for table in tables)}
        m.command(
            "submit",
            m.write({"scan.incremental.snapshot.chunk.size": 10}, sink, **choose(strategy)),
        )
        for _ in range(3):
            m.wait(lambda: m.status()["state"] != "STARTING")
            time.sleep(generator.uniform(0, 0.15))
            m.server.kill()
            m.server.start()
        m.until("STREAMING")
        background.repeat(watch, pause=0.02)
        for victim in (m.server, m.server, database, m.server):
            time.sleep(generator.uniform(0.1, 0.5))
            victim.kill()
            victim.start()
            m.until("STREAMING")
    m.expect_same(*(f"SELECT * FROM {table}" for table in tables))
    assert m.sql("SELECT count(*) > 20050 FROM entries") == [(True,)]
    assert sums
    assert all(each == [0] * len(tables) for each in sums)


def test_the_source_hears_of_no_position_that_is_not_committed(new_mirror, postgres):
    pg = new_mirror(postgres, {})
    pg.sql("CREATE TABLE t (n INT)")
    pg.submit()
    slot = f"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '{pg.name}'"
    for n in range(20):
        [(lsn,)] = pg.sql(f"INSERT INTO t VALUES ({n}) RETURNING pg_current_wal_insert_lsn()")
        while pg.sql(f"SELECT ({slot}) > '{lsn}'") != [(True,)]:
            pass
        assert len(pg.rows("FROM t")) == n + 1
