"""Damage in rowsets gives an error and never a wrong answer, and is repaired."""

import random
import re
import shutil

import pytest

from tests.commands import freshet
from tests.damage import cut, flip, remove
from tests.refusals import sql_error
from tests.stream.topics import Query
from tests.tables.test_snapshots import BRISK
from tests.waiting import eventually
from tools.server import Server
from tools.warehouse import SqlError, Warehouse

ROWS = 4000
BRIEF = "'table.log.ttl' = '1ms'"
NO_HISTORY = "'table.history.ttl' = '0s'"
TOTAL = "SELECT count(*), sum(units)::BIGINT FROM t"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, BRISK | {"rowset.interval": "20ms"}) as server:
        yield server


@pytest.fixture
def own(server):
    return Warehouse(server.http)


def create(db, keyed=False, options=NO_HISTORY):
    """Returns the table's rows, as units by id."""
    db.sql(f"""CREATE TABLE t (id INT {"PRIMARY KEY" * keyed}, shop INT, units BIGINT, note STRING)
                 WITH ({options});
               INSERT INTO t SELECT range, range % 7, range * range, md5(range::TEXT)
                 FROM range({ROWS});
               ADMIN COMPACT TABLE t WHERE TYPE = due""")
    return {n: n * n for n in range(ROWS)}


def total(rows):
    return [[len(rows), sum(rows.values())]]


def live_files(server, db):
    ids = [row["rowset"] for row in db.records("SHOW ROWSETS t") if row["state"] == "live"]
    return [path for each in ids for path in sorted(server.data.glob(f"rowsets/*/{each}.*"))]


def rows_file(server, db):
    return next(path for path in live_files(server, db) if path.suffixes == [".parquet"])


def await_expiry(server):
    eventually(lambda: not list(server.data.glob("log/1/0/*.log")))


def answer_or_fault(db, query, expected, path, **session):
    """Whether it gave the answer. Its only other choice is the error that names the file."""
    try:
        found = db.sql(query, **session)
    except SqlError as error:
        found = str(error)
    if isinstance(found, str):
        assert re.match(f"500 STORAGE_FAULT: .*{path.name}", found), found
        return False
    assert found == expected, (query, path.name)
    return True


def try_seeded_damage(server, db, keyed, options, trials):
    rows = create(db, keyed, options)
    db.sql("ALTER TABLE t ADD ROLLUP by_shop (shop, units)")
    faults = 0
    for seed in range(trials):
        chance = random.Random(seed)
        if keyed:
            # This gives the newest rowset marks.
            db.sql(f"DELETE FROM t WHERE id = {seed}; UPDATE t SET units = 1 WHERE id = {seed + 1}")
            del rows[seed]
            rows[seed + 1] = 1
        db.sql("ADMIN COMPACT TABLE t WHERE TYPE = due")
        if options == BRIEF:
            await_expiry(server)
        least = chance.randrange(ROWS)
        by_shop = [[s, sum(u for n, u in rows.items() if n % 7 == s)] for s in range(7)]
        later = {n: units for n, units in rows.items() if n >= least}
        queries = [
            ("SELECT shop, sum(units)::BIGINT FROM t GROUP BY 1 ORDER BY 1", by_shop),
            (f"{TOTAL} WHERE id >= {least}", total(later)),
            (f"{TOTAL} WHERE note = md5(id::TEXT)", total(rows)),
        ]
        # Every kind of file has its turn.
        files = live_files(server, db)
        kinds = sorted({"".join(path.suffixes) for path in files})
        kind = kinds[seed % len(kinds)]
        path = chance.choice([path for path in files if "".join(path.suffixes) == kind])
        chance.choice([flip] * 4 + [cut, remove])(path, chance)
        if ".marks" in path.suffixes:
            # A server reads them once.
            server.stop()
            server.start()

        def all_answered(queries=queries, path=path):
            return all(answer_or_fault(db, *query, path) for query in queries)

        faults += not all_answered()
        eventually(all_answered)
        eventually(lambda: server.metric("freshet_damaged_rowsets") == 0)
        # No query need have read the damaged bytes, but a backup reads all.
        freshet("backup", server.data.parent / f"backup{seed}", "--server", server.http)
    assert faults >= trials // 3
    server.stop()
    assert "Nothing is damaged" in freshet("check", server.data)


CASES = pytest.mark.parametrize(
    ("keyed", "options"),
    [(False, NO_HISTORY), (True, NO_HISTORY), (True, BRIEF)],
    ids=["from_the_log", "from_the_changelog", "from_the_keys"],
)


@CASES
def test_each_query_is_right_or_refused_and_right_after_the_repair(server, own, keyed, options):
    try_seeded_damage(server, own, keyed, options, 6)


@pytest.mark.slow
@CASES
def test_the_same_for_many_seeds(server, own, keyed, options):
    try_seeded_damage(server, own, keyed, options, 60)


def test_a_companion_or_a_checksum_file_is_repaired_without_the_log(server, own):
    rows = create(own, options=BRIEF)
    own.sql("CREATE MATERIALIZED VIEW v AS SELECT shop, sum(units) AS units FROM t GROUP BY shop")
    await_expiry(server)
    summed = "SELECT sum(units)::BIGINT FROM v", [[sum(rows.values())]]
    for pattern, query in [(r"\w+\.\d+\.parquet", summed), (r"\w+\.parquet\.crc", None)]:
        own.sql("ADMIN COMPACT TABLE t")
        [path] = [each for each in live_files(server, own) if re.fullmatch(pattern, each.name)]
        flip(path, random.Random(1))
        asked = query or (f"{TOTAL} WHERE note = md5(id::TEXT)", total(rows))
        assert not answer_or_fault(own, *asked, path)
        eventually(lambda asked=asked, path=path: answer_or_fault(own, *asked, path))
    assert "is read through the rollup v" in str(own.sql(f"EXPLAIN {summed[0]}"))


def test_damage_that_nothing_can_repair_shows_until_the_file_is_put_back(server, own, tmp_path):
    def status(code):
        return freshet("status", "--server", server.http, status=code)

    rows = create(own, options=BRIEF)
    await_expiry(server)
    path = rows_file(server, own)
    sound = path.read_bytes()
    path.write_bytes(sound[:-2000] + bytes([sound[-2000] ^ 1]) + sound[-1999:])
    every_byte = f"{TOTAL} WHERE note = md5(id::TEXT)"
    assert not answer_or_fault(own, every_byte, None, path)
    for _ in range(2):
        eventually(lambda: "put the file back from a backup" in status(1))
        assert f"a rowset is damaged: {path}" in status(1)
        assert server.metric("freshet_damaged_rowsets") == 1
        for statement in (every_byte, "ADMIN COMPACT TABLE t"):
            with sql_error("500 STORAGE_FAULT", path.name, "drop its table or partition"):
                own.sql(statement)
        refusal = freshet("backup", tmp_path / "backups", "--server", server.http, status=1)
        assert f"no backup is taken of damaged data: {path}" in refusal
        server.stop()
        assert path.name in freshet("check", server.data, status=1)
        server.start()
        assert server.metric("freshet_damaged_rowsets") == 1

    # A stream query waits for the rows.
    own.sql("CREATE TABLE copy (id INT)")
    query = Query(own, "INSERT INTO copy SELECT id FROM t WITH ('starting.position' = 'earliest')")
    query.until(state="RETRYING")
    path.write_bytes(sound)
    assert own.sql(every_byte) == total(rows)
    eventually(lambda: server.metric("freshet_damaged_rowsets") == 0)
    query.until(written=ROWS)
    assert own.sql("SELECT count(*), count(DISTINCT id) FROM copy") == [[ROWS, ROWS]]

    path.unlink()
    assert not answer_or_fault(own, every_byte, None, path)
    own.sql("DROP TABLE t")
    eventually(lambda: server.metric("freshet_damaged_rowsets") == 0)


def test_the_past_is_read_from_the_log_in_place_of_a_damaged_stale_rowset(server, own):
    rows = create(own, True, "'table.history.ttl' = '1h'")
    path = rows_file(server, own)
    then = f"{TOTAL} AT (TIMESTAMP => '{own.value('SELECT now()::TEXT')}')"
    own.sql("DELETE FROM t WHERE id < 10; ADMIN COMPACT TABLE t")
    path.unlink()
    assert not answer_or_fault(own, then, None, path)
    eventually(lambda: answer_or_fault(own, then, total(rows), path))


@pytest.mark.parametrize("harm", [flip, pytest.param(remove, marks=pytest.mark.slow)])
def test_damage_in_a_logs_tail_is_a_storage_fault(tmp_path, harm):
    with Server(tmp_path, {"rowset.enabled": "false"}) as server:
        db = Warehouse(server.http)
        db.sql("CREATE TABLE t (id INT PRIMARY KEY, units INT); INSERT INTO t VALUES (1, 1)")
        [path] = server.data.glob("log/1/0/*.annex")
        harm(path, random.Random(0))
        # A removed file is read for as long as the server holds it open.
        eventually(lambda: harm is flip or server.metric("freshet_open_log_files") == 0)
        assert not answer_or_fault(db, TOTAL, [[1, 1]], path)
        server.kill()


def test_a_key_store_that_is_rebuilt_has_the_sequences_of_deletes(server, own):
    own.sql(f"""CREATE TABLE t (id INT PRIMARY KEY, version INT)
                  WITH ({BRIEF}, 'table.sequence.column' = 'version');
                INSERT INTO t VALUES (1, 5), (2, 5)""")
    own.load("t", "1\t9\n3\t9\n", merge_type="DELETE")
    await_expiry(server)
    server.stop()
    shutil.rmtree(server.data / "keys")
    server.start()
    own.sql("INSERT INTO t VALUES (1, 8), (2, 8), (3, 8), (4, 8)")
    assert own.sql("FROM t ORDER BY id") == [[2, 8], [4, 8]]
    own.sql("INSERT INTO t VALUES (1, 9)")
    assert own.sql("FROM t WHERE id = 1") == [[1, 9]]
