"""Each direction through kills of the server and of the broker."""

import json
import os
import random
import shutil
import signal
import time
from collections import defaultdict

import pytest

from tests.agents import QUICK_START
from tests.stream.topics import Query, Topics, create_store
from tests.waiting import eventually
from tools.kafka import Broker
from tools.server import Server
from tools.warehouse import Warehouse

COLUMNS = "id INT, part INT, uid VARCHAR"
SINKS = {
    f"{source}_to_{sink}": (source, store)
    for source in ("topic", "tbl")
    for sink, store in [("topic", "events"), ("tbl", "freshet")]
}


@pytest.mark.parametrize(
    "kills", [12, pytest.param(80, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
def test_no_record_is_lost_or_doubled(tmp_path, kills):
    generator = random.Random(int(os.environ.get("FRESHET_TEST_SEED", 1)))
    with Broker(tmp_path / "kafka", options=QUICK_START) as broker, Server(tmp_path) as server:
        db, topics = Warehouse(server.http), Topics(broker.address)
        create_store(db, broker.address)
        three = "'value.format' = 'json', 'topic.partitions' = 3"
        db.sql(f"CREATE STREAM topic ({COLUMNS}) WITH ('store' = 'events', {three})")
        db.sql(f"CREATE TABLE tbl ({COLUMNS}) WITH ('bucket.num' = '3', 'bucket.key' = 'part')")
        select = "SELECT * FROM {} PARTITION BY uid"
        queries = [
            Query(db, f"CREATE STREAM {sink} WITH ('store' = {store}) AS {select.format(source)}")
            for sink, (source, store) in SINKS.items()
        ]
        count = 0

        def write(size):
            nonlocal count
            rows = [
                {"id": i, "part": i % 3, "uid": f"u{i % 11}"} for i in range(count, count + size)
            ]
            count += size
            topics.write("topic", *((row, {"partition": row["part"]}) for row in rows))
            db.load("tbl", "\n".join(map(json.dumps, rows)), format="json")

        for kill in range(kills):
            write(10)
            # The next kill should find them at work, not starting.
            if kill % 3 != 2:
                for query in queries:
                    query.until(state="RUNNING", read=count)
            write(generator.choice([100, 5000]))
            time.sleep(generator.random() * 0.16)
            if kill % 12 == 4:
                broker.kill()
                broker.start()
            else:
                server.kill()
                server.start()
        for query in queries:
            query.until(state="RUNNING", read=count, written=count, lag=0)

        for sink, (_, store) in SINKS.items():
            rows = db.records(f"FROM {sink}")
            if store == "events":
                rows = topics.values(sink, count)
                assert [json.loads(value) for _, _, value, _ in topics.read_by_java(sink)] == rows
            assert sorted(row["id"] for row in rows) == list(range(count)), sink
            order = defaultdict(list)
            for row in rows:
                order[row["part"], row["uid"]].append(row["id"])
            assert all(ids == sorted(ids) for ids in order.values()), sink


def test_a_copy_of_the_server_is_fenced_and_writes_nothing_again(tmp_path, broker, topics, n):
    with Server(tmp_path / "first") as first:
        db = Warehouse(first.http)
        create_store(db, broker.address)
        db.sql(f"CREATE STREAM {n} (id INT) WITH ('store' = 'events', 'value.format' = 'json')")
        query = Query(db, f"CREATE STREAM {n}_out AS SELECT * FROM {n}")
        first.process.send_signal(signal.SIGSTOP)
        shutil.copytree(first.data, tmp_path / "second" / "data")
        first.process.send_signal(signal.SIGCONT)
        topics.write(n, {"id": 1})
        query.until(written=1)
    with Server(tmp_path / "second") as second:
        db.address = second.http
        assert "older copy" in query.error()
    topics.expect(f"{n}_out", 1)


@pytest.mark.slow
def test_a_transaction_that_kafka_has_forgotten_is_not_repeated(tmp_path, broker, topics, n):
    with Server(tmp_path) as server:
        db = Warehouse(server.http)
        create_store(db, broker.address)
        db.sql("CREATE TABLE t (id INT)")
        query = Query(db, f"CREATE STREAM {n} WITH ('store' = 'events') AS SELECT * FROM t")
        group = f"freshet-{query.id}"
        count, status = 0, {"state": "RUNNING"}
        # The kill must come before the server has noted that Kafka committed.
        while status["state"] == "RUNNING":
            count += 1
            db.sql(f"INSERT INTO t VALUES ({count})")
            query.until(written=count)
            server.kill()
            # That is what the end of the broker's offsets.retention.minutes does.
            topics.admin.delete_consumer_groups([group])[group].result()
            server.start()
            eventually(lambda: query.status()["error"] or group in topics.groups())
            status = query.status()
        assert f"RESTART QUERY ... WITH ('kafka.transaction.last' = {count})" in status["error"]
        db.sql(f"RESTART QUERY {query.id} WITH ('kafka.transaction.last' = {count})")
        db.sql("INSERT INTO t VALUES (0)")
        query.until(state="RUNNING", written=count + 1)
    topics.expect(n, count + 1)
