"""The release's data folder after kill -9, and its backup, opened by today's server."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.client import Client, append, event, read
from tests.commands import freshet
from tests.refusals import sql_error, wire_error
from tests.stream.registry import Registry
from tests.stream.topics import Topics
from tests.upgrade import peers, release
from tests.upgrade.release import in_order, rows_of
from tests.waiting import eventually
from tests.wire import Wire
from tools.warehouse import Warehouse


def test_every_row_is_there_and_writes_go_on(node):
    db = node.db
    node.check(db)
    node.write_more(db)
    node.finish_loads(db)
    node.check(db)
    node.crash()
    node.check(db)
    for name in node.tables:
        db.sql(f"ADMIN COMPACT TABLE {name}")
    node.check(db)
    node.server.stop()
    freshet("check", node.server.data)


def test_the_folder_passes_a_check_before_it_is_opened(stored_node):
    freshet("check", stored_node.folder / "data", status=0)


def test_lost_keys_are_rebuilt_from_the_snapshots_and_changelogs(stored_node):
    shutil.rmtree(stored_node.folder / "data" / "keys")
    db = stored_node.start().db
    stored_node.write_more(db)
    stored_node.check(db)


def test_merges_go_on_from_the_stored_rows(node):
    db = node.db
    for name in ("first_rows", "versions", "sums", "sequenced"):
        db.sql(f"INSERT INTO {name} VALUES (1, 'late', 6)")
    # This key was deleted with the sequence 6.
    db.sql("INSERT INTO sequenced VALUES (2, 'late', 5)")
    db.sql("INSERT INTO other.words VALUES ('ééx', 2)")
    node.tables["sums"] = [[1, "late", 24]]
    node.check(db)
    db.sql("INSERT INTO numbered (id, name) VALUES (3, 'c')")
    assert db.value("SELECT score FROM numbered WHERE id = 3") > 2


def test_rollups_and_stale_rowsets_still_answer(node):
    db, past = node.db, node.facts["past"]
    then = db.arrow(f"FROM sales AT (TIMESTAMP => TIMESTAMP '{past['time']}')")
    assert rows_of(then) == in_order(past["rows"])

    sums, best = Counter(), Counter()
    for _, name, score in node.tables["sales"]:
        sums[name] += score
        best[name] = max(best[name], score)
    query = "SELECT name, sum(score) FROM sales GROUP BY name"
    assert "rollup by_name" in db.sql(f"EXPLAIN {query}")[0][0]
    assert dict(db.sql(query)) == sums
    assert dict(db.sql("FROM best")) == best


async def test_a_client_reads_the_old_log_and_appends_to_it(node):
    count = len(node.tables["appended"])
    async with Client(node.server.address) as client:
        table = await client.table("appended")
        await append(table, [event(count)])
        assert await read(table, count + 1) == [event(n) for n in range(count + 1)]


def test_a_lease_keeps_its_snapshot_and_a_producer_its_offsets(stored_node):
    brisk = {"kv.snapshot.interval": "100ms", "kv.snapshot.num-retained": 1}
    node = stored_node.start(brisk | {"log.retention.check-interval": "100ms"})
    leased, path = node.facts["leased"], {"database": "fluss", "table": "leased"}
    with Wire(node.server.address) as wire:
        node.db.sql("INSERT INTO leased VALUES (6, 'new', 0)")
        eventually(lambda: wire.call("latest_snapshots", path=path).snapshots[0].log_offset == 7)
        snapshot = wire.call("snapshot_files", **leased)
        files = [Path(file.path.removeprefix("file:")) for file in snapshot.files]
        assert (snapshot.log_offset, [file.exists() for file in files]) == (3, [True] * 3)
        wire.call("drop_lease", lease="reader")
        eventually(lambda: not any(file.exists() for file in files))

        [table] = wire.call("get_producer", producer="job").tables
        assert (table.table_id, table.buckets[0].number) == (leased["table_id"], 5)


def test_the_changed_password_and_the_acl_hold(node):
    def log_in(login):
        with Wire(node.server.listeners["CLIENT"]) as wire:
            token = "\0" + login.replace(":", "\0")
            wire.call("authenticate", mechanism="PLAIN", token=token.encode())

    for _ in range(2):
        guest = Warehouse(node.server.http, login=release.GUEST)
        assert guest.value("SELECT count(*) FROM sales") == len(node.tables["sales"])
        with sql_error("403"):
            guest.sql("DELETE FROM sales")
        with sql_error("401"):
            Warehouse(node.server.http, login=release.FIRST_GUEST).sql("SELECT 1")
        log_in(release.GUEST)
        with wire_error(46):
            log_in(release.FIRST_GUEST)
        node.crash()


def test_the_load_job_is_remembered(node):
    [job] = node.db.records("SHOW LOAD")
    assert (job["Label"], job["State"]) == ("june", "FINISHED")
    assert node.db.try_load("imported", "1\ta\t1", label="june")["Status"] == "Label Already Exists"


def test_queries_between_tables_resume(node):
    db = node.db
    node.move_seats(db)
    db.sql("INSERT INTO clicks VALUES (10, 'n10', 100), (11, 'n11', 110)")
    even = [list(event(n).values()) for n in range(0, 12, 2)]
    node.await_rows(db, "even_clicks", even)
    assert db.value("SELECT count(*) FROM paused_clicks") == 3
    db.sql(f"RESTART QUERY {node.facts['queries']['paused_clicks']}")
    node.await_rows(db, "paused_clicks", even)


def test_tiering_goes_on(node, readers):
    node.write_more(node.db)
    for lake_format in ("paimon", "delta"):
        name = f"to_{lake_format}"
        node.db.sql(f"ALTER TABLE {name} TIER NOW")
        table = readers.read(lake_format, node.folder / lake_format, f"fluss.{name}")
        assert rows_of(table) == in_order(node.tables[name])


@pytest.mark.slow
def test_a_query_of_a_topic_resumes_with_the_stored_passwords(stored_node, broker):
    topics = Topics(broker.address)
    topics.create(peers.TOPIC, 1)
    with (
        Registry() as registry,
        peers.serving("registry", f"127.0.0.1:{registry.server_port}"),
        peers.serving("kafka", broker.addresses["LOGIN"]),
    ):
        peers.publish_visits(topics, registry, range(8))
        db = stored_node.start().db
        db.sql(f"RESTART QUERY {stored_node.facts['queries']['visits']}")
        stored_node.await_rows(db, "visits", peers.visits(range(8)))


@pytest.mark.slow
def test_the_pipeline_resumes_with_its_stored_password(stored_either):
    with peers.shop_source() as source:
        # The source is left as the pipeline had it. Each switch moves its log 16 MB ahead, and so
        # beyond the stored position.
        source.sql(
            "CREATE PUBLICATION freshet_changes_shop FOR TABLE shop.items",
            "CREATE PUBLICATION freshet_inserts_shop WITH (publish = 'insert, truncate')",
            "SELECT pg_create_logical_replication_slot('shop', 'pgoutput')",
            "INSERT INTO shop.items VALUES (1, 'spade'), (2, 'not to be read'), (3, 'hoe')",
            *["SELECT pg_switch_wal()", "SELECT pg_logical_emit_message(true, '', '')"] * 2,
            "UPDATE shop.items SET name = 'fork' WHERE id = 1",
            "INSERT INTO shop.items VALUES (4, 'axe')",
        )
        db = stored_either.start().db
        db.call("POST", "/v1/pipelines/shop/resume")
        rows = [[1, "fork"], [2, "rake"], [3, "hoe"], [4, "axe"]]
        stored_either.await_rows(db, "shop.items", rows)
        [pipeline] = json.loads(db.call("GET", "/v1/pipelines"))
        assert pipeline["state"] == "STREAMING"
