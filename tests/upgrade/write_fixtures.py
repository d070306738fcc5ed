"""Writes the archives in fixtures/ with the release, which is commit 6fac8ae.

    FRESHET_BUILD=A_BUILD_OF_THAT_COMMIT python -m tests.upgrade.write_fixtures [PART]...

The parts are `node`, which also writes the backup, `cluster` and `lake`. Run it in the environment
of `./x test`. Nothing needs it to be run again, unless the fixtures are to hold something more.
"""

import asyncio
import base64
import datetime as dt
import json
import os
import shutil
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

from pyarrow.fs import copy_files

from tests.client import Client, append, event
from tests.cluster.nodes import BRISK, Cluster
from tests.commands import freshet
from tests.conftest import KAFKA_PASSWORD
from tests.lake.model import ON, options
from tests.lake.readers import FORMATS
from tests.stream.registry import LOGIN, Registry
from tests.stream.topics import Query, Topics, create_store
from tests.upgrade import peers, release
from tests.upgrade.release import CENTURY, FIXTURES, plain, rows_of
from tests.waiting import eventually
from tests.wire import Wire
from tools import s3
from tools.databases import PASSWORD
from tools.etcd import Etcd
from tools.kafka import Broker
from tools.server import Server
from tools.warehouse import Warehouse

KEPT = {"table.log.ttl": "0"}
EXPIRING = {"table.log.ttl": "1ms"}

# With these, what is written stays in the log and the journal.
IDLE = dict.fromkeys(BRISK.keys() - {"kv.snapshot.num-retained"}, "1d")
EVENTS = "id INT, name STRING, score BIGINT"
EVERY_TYPE = {
    "id INT": 0,
    "b BOOLEAN": True,
    "t TINYINT": -128,
    "s SMALLINT": 32_767,
    "l BIGINT": -(2**63),
    "f FLOAT": 0.5,
    "d DOUBLE": 1e300,
    "c CHAR(3)": "abc",
    "text STRING": "björk 日本",
    "y BYTES": b"\0\xff",
    "small DECIMAL(6, 2)": Decimal("-12.50"),
    "large DECIMAL(30, 4)": Decimal("12345678901234567890123456.7891"),
    "day DATE": dt.date(1969, 12, 31),
    "clock TIME(3)": dt.time(23, 59, 59, 500_000),
    "moment TIMESTAMP(6)": dt.datetime(1969, 12, 31, 23, 59, 59, 1),
    "instant TIMESTAMP_LTZ(3)": dt.datetime(2024, 1, 31, 10, tzinfo=dt.UTC),
    "list ARRAY<INT>": [1, None],
    "pairs MAP<STRING, INT>": (("k", 2),),
    "place ROW<x INT, y STRING>": {"x": None, "y": "z"},
}
STORAGE_FORMATS = {
    "zstd": {},
    "lz4": {"table.log.arrow.compression.type": "lz4_frame"},
    "plain": {"table.log.arrow.compression.type": "none"},
    "indexed": {"table.log.format": "indexed"},
    "compacted": {"table.log.format": "compacted"},
}
KEYED_FORMATS = {
    "arrow": {},
    "compacted": {"table.log.format": "compacted"},
    "indexed": {"table.kv.format": "indexed"},
    "wal": {"table.changelog.image": "wal"},
}
PIPELINE = f"""
source:
  type: postgres
  hostname: {peers.HOST}
  port: {peers.PORTS["postgres"]}
  username: mirror
  password: ${{SHOP_PASSWORD}}
  slot.name: shop
  tables: postgres.shop.items
sink:
  type: fluss
  properties.table.log.ttl: 0
"""


def literal(value):
    match value:
        case None:
            return "NULL"
        case bool() | int() | float():
            return str(value)
        case bytes():
            return f"from_hex('{value.hex()}')"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"MAP {literal(dict(value))}"
        case dict():
            return "{" + ", ".join(f"'{k}': {literal(v)}" for k, v in value.items()) + "}"
    return f"'{value}'"


def events(numbers, name=None):
    return [list(event(n, name).values()) for n in numbers]


def as_csv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


class Tables:
    """Changes a server's tables, and works out what rows they must then have.

    A table's first column is `id`, and no two rows of a keyed table have the same."""

    def __init__(self, server, login=""):
        self.server = server
        self.db = Warehouse(server.http, login=login)
        self.rows, self.keyed, self.logs, self.faulty, self.facts = {}, [], [], {}, {}

    def create(self, name, columns=EVENTS, key=None, by=None, properties=None, buckets=1):
        key_clause = f", PRIMARY KEY ({key})" if key else ""
        partitions = f"PARTITIONED BY ({by})" if by else ""
        properties = KEPT | {"bucket.num": buckets} | (properties or {})
        self.db.sql(
            f"CREATE TABLE {name} ({columns}{key_clause}) {partitions} WITH ({options(properties)})"
        )
        self.rows[name] = []
        (self.keyed if key else self.logs).append(name)

    def expect(self, name, rows):
        """For a table whose rows follow from other rules than those of note()."""
        self._leave_alone(name)
        self.rows[name] = rows

    def note_fault(self, name, **facts):
        self._leave_alone(name)
        self.rows.pop(name, None)
        self.faulty[name] = facts

    def _leave_alone(self, name):
        self.keyed = [each for each in self.keyed if each != name]
        self.logs = [each for each in self.logs if each != name]

    def note(self, name, rows):
        if name in self.keyed:
            self._forget(name, [row[0] for row in rows])
        self.rows[name] = self.rows[name] + rows

    def _forget(self, name, ids):
        self.rows[name] = [row for row in self.rows[name] if row[0] not in ids]

    def insert(self, name, rows):
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        self.db.sql(f"INSERT INTO {name} VALUES {values}")
        self.note(name, rows)

    def delete(self, name, *ids):
        self.db.sql(f"DELETE FROM {name} WHERE id IN ({', '.join(map(str, ids))})")
        self._forget(name, ids)

    def add_column(self, name, column):
        self.db.sql(f"ALTER TABLE {name} ADD {column}")
        self.rows[name] = [[*row, None] for row in self.rows[name]]

    def compact(self, name, kind="base"):
        self.db.sql(f"ADMIN COMPACT TABLE {name} WHERE TYPE = {kind}")

    def tier(self, name):
        self.db.sql(f"ALTER TABLE {name} TIER NOW")
        self.facts.setdefault("tiered", {})[name] = self.rows[name]

    def id_of(self, name):
        with Wire(self.server.address) as wire:
            return wire.call("table_info", path={"database": "fluss", "table": name}).table_id

    def await_expiry(self, name):
        """Waits until no bucket has the first segment of its log."""
        folder = self.server.data / "log" / str(self.id_of(name))
        eventually(lambda: not list(folder.glob(f"*/{0:020}.log")))

    def save(self, folder):
        """Fails unless the release shows the rows that are expected of it."""
        for name, rows in self.rows.items():
            shown = rows_of(self.db.arrow(f"FROM {name}"))
            assert shown == release.in_order(rows), (name, shown)
        for name, facts in self.faulty.items():
            facts["shown"] = rows_of(self.db.arrow(f"FROM {name}"))
        parts = {"tables": self.rows, "keyed": self.keyed, "logs": self.logs, "faulty": self.faulty}
        (folder / "expected.json").write_text(json.dumps(plain(parts | self.facts)))


def pack(name, folder, *parts):
    def anonymous(member):
        if Path(member.name).name.startswith("LOG"):  # RocksDB's log of events.
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(FIXTURES / f"{name}.tar.xz", "w:xz", preset=9) as archive:
        for part in ("expected.json", *parts):
            archive.add(folder / part, part, filter=anonymous)


def restart(server, settings):
    server.stop()
    server.settings |= settings
    server.start()


# Keys that two clients have put into different buckets.


def create_doubled(tables, name, properties=None):
    tables.create(name, "k INT, v INT", key="k", buckets=4, properties=properties)
    tables.note_fault(name, history=[])
    write_doubled(tables, name, late=False)


def write_doubled(tables, name, late):
    """Takes the early or the late steps of doubled.json, each at a later time than the last."""

    async def by_pyfluss(step):
        async with Client(tables.server.address) as client:
            writer = (await client.table(name)).new_upsert().create_writer()
            for key in range(step["first"], step["last"] + 1):
                if step["action"] == "upsert":
                    writer.upsert({"k": key, "v": step["v"]})
                else:
                    writer.delete({"k": key})
            await writer.flush()

    for step in json.loads((FIXTURES / "doubled.json").read_text()):
        if step.get("late", False) != late:
            continue
        keys = f"{step['first']}, {step['last'] + 1}"
        if step["writer"] == "pyfluss":
            asyncio.run(by_pyfluss(step))
        elif step["writer"] == "load":  # The release's DELETE fails on a key that is doubled.
            body = as_csv([key] for key in range(step["first"], step["last"] + 1))
            tables.db.load(name, body, merge_type="DELETE", columns="k")
        elif step["action"] == "upsert":
            tables.db.sql(f"INSERT INTO {name} SELECT range, {step['v']} FROM range({keys})")
        else:
            tables.db.sql(f"DELETE FROM {name} WHERE k IN (FROM range({keys}))")
        tables.faulty[name]["history"].append(step)
        time.sleep(0.3)


# One node.


def typed_rows(first):
    return [
        [first, *list(EVERY_TYPE.values())[1:]],
        [first + 1] + [None] * (len(EVERY_TYPE) - 1),
    ]


def write_formats(tables):
    columns = ", ".join(EVERY_TYPE)
    for name, properties in STORAGE_FORMATS.items():
        tables.create(f"log_{name}", columns, properties=properties)
    for name, properties in KEYED_FORMATS.items():
        tables.create(f"keyed_{name}", columns, key="id", properties=properties)
    for name in list(tables.rows):
        tables.insert(name, typed_rows(1) + typed_rows(3))


def write_partitions_and_columns(tables):
    columns = "id INT, region STRING, day DATE"
    days = [dt.date(2024, 2, 29), dt.date(1969, 12, 31)]
    for name, key in {"parted_log": None, "parted_keyed": "id, region, day"}.items():
        tables.create(name, columns, key, by="region, day", buckets=2)
        tables.insert(name, [[n, ["eu", "us", "gone"][n % 3], days[n % 3 % 2]] for n in range(30)])
        tables.db.sql(f"ALTER TABLE {name} DROP PARTITION (region = 'gone', day = '{days[0]}')")
        tables.rows[name] = [row for row in tables.rows[name] if row[1] != "gone"]
        tables.compact(name)
        tables.add_column(name, "note STRING")
        tables.insert(name, [[100, "eu", days[1], "added"]])
    tables.db.sql("CREATE DATABASE other; ALTER DATABASE other SET ('owner' = 'sales')")
    tables.create("other.words", "id STRING, n INT", key="id", buckets=3)
    tables.insert("other.words", [["é" * n + "x", n] for n in range(12)])
    tables.expect("other.words", tables.rows["other.words"])


def write_merges(tables):
    engine = "table.merge-engine"
    for name, properties, row in [
        ("first_rows", {engine: "first_row"}, [1, "a", 5]),
        ("versions", {engine: "versioned", f"{engine}.versioned.ver-column": "score"}, [1, "b", 7]),
        ("sums", {engine: "aggregation", "fields.score.agg": "sum"}, [1, "c", 18]),
        ("sequenced", {"table.sequence.column": "score"}, [1, "b", 7]),
    ]:
        tables.create(name, key="id", properties=properties)
        for written in ([1, "a", 5], [1, "b", 7], [1, "c", 6]):
            tables.insert(name, [written])
        tables.expect(name, [row])
    tables.db.load("sequenced", "2\tgone\t5")
    tables.db.load("sequenced", "2\t\t6", merge_type="DELETE")
    tables.compact("sequenced")

    tables.create("numbered", key="id", properties={"auto-increment.fields": "score"})
    tables.db.sql("INSERT INTO numbered (id, name) VALUES (1, 'a'), (2, 'b')")
    tables.expect("numbered", [[1, "a", 1], [2, "b", 2]])


def write_rowsets(tables):
    """Leaves stale rowsets, and a live one that replaces and deletes rows of another."""
    db = tables.db
    tables.create("sales", key="id", properties={"table.history.ttl": f"{CENTURY.days}d"})
    tables.insert("sales", events(range(50), "ash") + events(range(50, 100), "elm"))
    db.sql("ALTER TABLE sales ADD ROLLUP by_name (name, score)")
    db.sql("CREATE MATERIALIZED VIEW best AS SELECT name, max(score) FROM sales GROUP BY name")
    tables.compact("sales")
    time.sleep(0.1)
    tables.facts["past"] = {"time": dt.datetime.now(dt.UTC), "rows": tables.rows["sales"]}
    time.sleep(0.1)
    for number, kind in [(1, "due"), (3, "base"), (5, "due")]:
        tables.insert("sales", events([number], "oak"))
        tables.delete("sales", number + 1)
        tables.compact("sales", kind)
    assert {row["state"] for row in db.records("SHOW ROWSETS FROM sales")} == {"live", "stale"}
    assert list(tables.server.data.glob("rowsets/*/*.marks"))

    for name, key in {"expired_log": None, "expired_keyed": "id"}.items():
        tables.create(name, key=key, properties=EXPIRING)
        tables.insert(name, events(range(20)))
        tables.await_expiry(name)


def write_ledger(tables):
    """Leases a snapshot that a later one replaces, and registers a producer's offsets."""
    tables.create("leased", key="id")
    table = tables.id_of("leased")
    with Wire(tables.server.address) as wire:

        def snapshot_of(rows):
            def latest():
                path = {"database": "fluss", "table": "leased"}
                return wire.call("latest_snapshots", path=path).snapshots[0]

            tables.insert("leased", rows)
            eventually(lambda: latest().log_offset == len(tables.rows["leased"]))
            return latest().snapshot_id

        def held(number):
            return [{"table_id": table, "buckets": [{"bucket_id": 0, "number": number}]}]

        first, century = snapshot_of(events(range(3))), CENTURY // dt.timedelta(milliseconds=1)
        wire.call("acquire_lease", lease="reader", duration_ms=century, tables=held(first))
        snapshot_of(events(range(3, 6)))
        wire.call("register_producer", producer="job", tables=held(5), ttl_ms=century)
    tables.facts["leased"] = {"table_id": table, "bucket_id": 0, "snapshot_id": first}


def write_access(tables):
    """Lets the guest read `sales`, and changes the guest's password."""
    read_table = {"resource_type": 4, "operation": 3, "permission": 2, "host": "*"}
    who = {"resource_name": "fluss.sales", "principal_name": "guest", "principal_type": "User"}
    name, subtract, add = "security.sasl.plain.credentials", 3, 2
    with Wire(tables.server.address) as wire:
        wire.call("create_acls", acls=[read_table | who])
        for kind, login in [(subtract, release.FIRST_GUEST), (add, release.GUEST)]:
            change = {"name": name, "value": login, "kind": kind}
            wire.call("alter_settings", changes=[change])


def write_loads(tables, properties=None):
    """Leaves the label `done`, and the two-phase loads `open`, `unwanted` and `large`."""
    tables.create("loaded", key="id", buckets=2, properties=properties)
    body = as_csv([*events(range(5)), ["rejected"]])
    tables.db.load("loaded", body, label="done", max_filter_ratio=0.5)
    tables.note("loaded", events(range(5)))
    tables.facts["open_load"] = events(range(3, 9), "open")
    for label, rows in {"open": tables.facts["open_load"], "unwanted": events([99])}.items():
        tables.db.load("loaded", as_csv(rows), label=label, two_phase_commit="true")
    tables.expect("loaded", tables.rows["loaded"])

    # This one is too large for a record of its own, so its parts are staged apart.
    tables.create("bulk", properties=STORAGE_FORMATS["plain"] | (properties or {}))
    tables.facts["large_load"] = events(range(400), "x" * 1000)
    tables.db.load(
        "bulk", as_csv(tables.facts["large_load"]), label="large", two_phase_commit="true"
    )
    tables.expect("bulk", [])


def write_load_job(tables, inbox):
    (inbox / "june.csv").write_text(as_csv(events(range(4))))
    tables.create("imported")
    tables.db.sql(f"LOAD LABEL june (DATA INFILE('{inbox}/june.csv') INTO TABLE imported)")
    eventually(lambda: tables.db.records("SHOW LOAD")[0]["State"] == "FINISHED")
    tables.note("imported", events(range(4)))


def follow(tables, name, statement):
    query = Query(tables.db, statement)
    tables.facts.setdefault("queries", {})[name] = query.id
    return query


def write_rekeying(tables, source, sink):
    tables.create(source, "id INT, seat INT", key="id")
    tables.insert(source, [[1, 1], [2, 2]])
    select = f"SELECT * FROM {source} PARTITION BY seat"
    query = follow(tables, sink, f"CREATE CHANGELOG {sink} WITH ({options(KEPT)}) AS {select}")
    query.until(lag=0, read=2)
    for name in (source, sink):
        tables.expect(name, [[1, 1], [2, 2]])
    return query


def write_table_queries(tables):
    db = tables.db
    write_rekeying(tables, "seats", "by_seat")

    # The release loses one of the sink's two rows.
    query = write_rekeying(tables, "swapped_seats", "swapped_by_seat")
    db.sql("UPDATE swapped_seats SET seat = 3 - seat")
    query.until(lag=0)
    tables.expect("swapped_seats", [[1, 2], [2, 1]])
    tables.note_fault("swapped_by_seat")

    # The release adds an updated row to the sum again.
    tables.create("amounts", key="id")
    summed = {"table.merge-engine": "aggregation", "fields.score.agg": "sum"}
    tables.create("totals", "name STRING, score BIGINT", key="name", properties=summed)
    tables.insert("amounts", events([1, 2], "ash"))
    select = "SELECT name, score FROM amounts WITH ('starting.position' = 'earliest')"
    query = follow(tables, "totals", f"INSERT INTO totals {select}")
    query.until(lag=0, read=2)
    tables.insert("amounts", [[1, "ash", 15]])
    query.until(lag=0)
    tables.expect("amounts", tables.rows["amounts"])
    tables.note_fault("totals")

    tables.create("clicks")
    tables.insert("clicks", events(range(6)))
    queries = {}
    for sink in ("even_clicks", "paused_clicks"):
        select = "SELECT * FROM clicks WHERE id % 2 = 0"
        queries[sink] = follow(
            tables, sink, f"CREATE STREAM {sink} WITH ({options(KEPT)}) AS {select}"
        )
        queries[sink].until(lag=0, read=6)
    db.sql(f"TERMINATE QUERY {queries['paused_clicks'].id}")
    tables.insert("clicks", events(range(6, 10)))
    queries["even_clicks"].until(lag=0, read=10)
    for name, numbers in [("clicks", range(10)), ("even_clicks", range(0, 10, 2))]:
        tables.expect(name, events(numbers))
    tables.expect("paused_clicks", events(range(0, 6, 2)))


def write_topic_query(tables, stack, folder):
    jaas = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ingest="{KAFKA_PASSWORD}";'  # noqa: E501
    login = {"sasl.enabled.mechanisms": "PLAIN", "listener.name.login.plain.sasl.jaas.config": jaas}
    broker = stack.enter_context(Broker(folder / "kafka", {"LOGIN": "SASL_PLAINTEXT"}, login))
    registry = stack.enter_context(Registry())
    topics = Topics(broker.address)
    topics.create(peers.TOPIC, 1)
    peers.publish_visits(topics, registry, range(5))

    user, password = LOGIN.split(":")
    address = stack.enter_context(peers.serving("registry", f"127.0.0.1:{registry.server_port}"))
    tables.db.sql(
        f"""CREATE SCHEMA_REGISTRY schemas WITH ('type' = CONFLUENT, 'uris' = 'http://{address}',
            'confluent.username' = '{user}', 'confluent.password' = '{password}')"""
    )
    more = f""", 'schema_registry.name' = schemas, 'kafka.sasl.hash_function' = PLAIN,
        'kafka.sasl.username' = 'ingest', 'kafka.sasl.password' = '{KAFKA_PASSWORD}'"""
    address = stack.enter_context(peers.serving("kafka", broker.addresses["LOGIN"]))
    create_store(tables.db, address, more=more)
    tables.db.sql(
        f"""CREATE STREAM visit_topic (id INT, page VARCHAR)
            WITH ('store' = 'events', 'topic' = '{peers.TOPIC}', 'value.format' = 'avro')"""
    )
    sink = f"CREATE STREAM visits WITH ('store' = 'freshet', {options(KEPT)})"
    query = follow(tables, "visits", f"{sink} AS SELECT * FROM visit_topic")
    query.until(lag=0, read=5)
    tables.db.sql(f"TERMINATE QUERY {query.id}")
    tables.expect("visits", peers.visits(range(5)))


def write_pipeline(tables, source, folder):
    # A test's slot must start before the stored position, so the position is moved well ahead.
    source.sql("INSERT INTO shop.items VALUES (1, 'spade'), (2, 'rake')", "SELECT pg_switch_wal()")
    (folder / "shop.yaml").write_text(PIPELINE)
    user, password = release.ADMIN.split(":")
    variables = {"SHOP_PASSWORD": PASSWORD, "FRESHET_USER": user, "FRESHET_PASSWORD": password}
    command = ["pipeline", "submit", folder / "shop.yaml", "--server", tables.server.http]
    freshet(*command, env=os.environ | variables)

    def state():
        return json.loads(tables.db.call("GET", "/v1/pipelines"))[0]["state"]

    eventually(lambda: state() == "STREAMING")
    source.sql("INSERT INTO shop.items VALUES (3, 'hoe')")
    eventually(lambda: tables.db.value("SELECT count(*) FROM shop.items") == 3)
    tables.db.call("POST", "/v1/pipelines/shop/stop")
    tables.expect("shop.items", [[1, "spade"], [2, "rake"], [3, "hoe"]])


async def append_by_pyfluss(tables, numbers):
    async with Client(tables.server.address) as client:
        await append(await client.table("appended"), map(event, numbers))
    tables.note("appended", events(numbers))


def write_backup(tables, folder):
    backup = folder / "backup"
    backup.mkdir()
    user, password = release.ADMIN.split(":")
    login = {"FRESHET_USER": user, "FRESHET_PASSWORD": password}
    freshet("backup", backup / "place", "--server", tables.server.http, env=os.environ | login)
    for lake in ("paimon", "delta"):
        shutil.copytree(folder / lake, backup / lake)
    tables.save(backup)
    pack("backup", backup, "place", "paimon", "delta")


def write_node(folder, stack):
    inbox = folder / "inbox"
    inbox.mkdir()
    source = stack.enter_context(peers.shop_source())
    settings = release.node_settings(folder) | BRISK | {"load.local.roots": inbox}
    server = stack.enter_context(Server(folder, settings))
    tables = Tables(server, release.ADMIN)

    write_formats(tables)
    typed = list(tables.rows)
    tables.create("appended")
    asyncio.run(append_by_pyfluss(tables, range(10)))
    for write in (write_partitions_and_columns, write_merges, write_rowsets, write_ledger):
        write(tables)
    create_doubled(tables, "doubled")
    create_doubled(tables, "doubled_expired", EXPIRING)
    tables.await_expiry("doubled_expired")
    for name, key in {"paimon": "id", "delta": None}.items():
        tables.create(f"to_{name}", key=key, properties=ON | {"table.datalake.format": name})
        tables.insert(f"to_{name}", events(range(5)))
        tables.tier(f"to_{name}")

    restart(server, IDLE)
    write_access(tables)
    write_loads(tables)
    write_load_job(tables, inbox)
    write_table_queries(tables)
    write_topic_query(tables, stack, folder)
    write_pipeline(tables, source, folder)
    for name in typed:
        tables.insert(name, typed_rows(5))
    write_backup(tables, folder)

    # No checkpoint has what follows.
    for name in typed:
        tables.insert(name, typed_rows(4))
        if name in tables.keyed:
            tables.delete(name, 2)
    asyncio.run(append_by_pyfluss(tables, range(10, 15)))
    tables.insert("to_delta", events([5]))
    for name in ("doubled", "doubled_expired"):
        write_doubled(tables, name, late=True)
    tables.save(folder)
    server.kill()
    for part in ("journal", "staged", "snapshots", "load-errors"):
        assert list((server.data / part).iterdir()), part
    pack("node", folder, "data", "paimon", "delta")


# A cluster.


def write_cluster(folder, stack):
    etcd = stack.enter_context(Etcd(folder / "etcd"))
    cluster = stack.enter_context(Cluster(folder, etcd, release.LASTING)).grow(3)
    tables = Tables(cluster[0])
    three = {"table.replication.factor": 3}
    for suffix, properties in {"one": {}, "three": three}.items():
        for name, key in {f"log_{suffix}": None, f"keyed_{suffix}": "id"}.items():
            tables.create(name, key=key, buckets=3, properties=properties)
            tables.insert(name, events(range(60)))
            tables.compact(name)
            tables.insert(name, events(range(55, 70), "later"))
        tables.delete(f"keyed_{suffix}", 7, 8, 9)
    tables.create("parted", key="id, name", by="name", buckets=2, properties=three)
    tables.insert("parted", events(range(10), "ash") + events(range(10, 20), "elm"))
    tables.db.sql("ALTER TABLE keyed_three ADD ROLLUP by_name (name, score)")
    write_loads(tables, three)
    write_rekeying(tables, "seats", "by_seat")
    for name, properties in {"doubled": {}, "doubled_three": three}.items():
        create_doubled(tables, name, properties)
        tables.compact(name, "due")
        write_doubled(tables, name, late=True)
    cluster.settle()
    tables.save(folder)
    for node in cluster.nodes:
        node.kill()

    prefix = f"/freshet/{folder.name}/".encode()
    found = release.etcd_call(etcd, "range", key=prefix, range_end=prefix + b"\xff")
    # The keys under a lease would have gone with it.
    keys = {
        base64.b64decode(entry["key"]).removeprefix(prefix).hex(): entry.get("value", "")
        for entry in found["kvs"]
        if "lease" not in entry
    }
    dump = {"revision": int(found["header"]["revision"]), "keys": keys}
    (folder / "etcd.json").write_text(json.dumps(dump))
    pack("cluster", folder, "etcd.json", *(f"node{node.id}/data" for node in cluster.nodes))


# A lake of each format.


def lake_rows(numbers, name="n", added=False):
    start = dt.datetime(1969, 12, 31, 23, 59, 59, 123_456)
    return [
        [n, ["eu", "us"][n % 2], start + dt.timedelta(days=n), f"{name}{n}" if n % 5 else None]
        + [n * 10] * added
        for n in numbers
    ]


def write_lake_tables(tables, lake_format):
    columns = "id INT NOT NULL, region STRING, moment TIMESTAMP(6), name STRING"
    tiered = ON | {"table.datalake.format": lake_format}
    for kind, key, by in [("log", None, "region"), ("keyed", "id", None)]:
        name = f"{lake_format}_{kind}"
        tables.create(name, columns, key, by, tiered, buckets=2)
        tables.insert(name, lake_rows(range(20)))
        tables.tier(name)
        tables.add_column(name, "score BIGINT")
        tables.insert(name, lake_rows(range(15, 25), "again", added=True))
        if key:
            tables.delete(name, 3, 16)
        tables.tier(name)
        tables.insert(name, lake_rows(range(24, 28), "untiered", added=True))

    # Only the lake has these rows.
    name = f"{lake_format}_released"
    tables.create(name, columns, properties=tiered | EXPIRING)
    tables.insert(name, lake_rows(range(10)))
    tables.tier(name)
    tables.await_expiry(name)

    # The release goes on showing the rows of the partition 'us'.
    name = f"{lake_format}_dropped"
    tables.create(name, columns, by="region", properties=tiered)
    tables.insert(name, lake_rows(range(6)))
    tables.db.sql(f"ALTER TABLE {name} TIER NOW; ALTER TABLE {name} DROP PARTITION (region = 'us')")
    tables.note_fault(name, kept=lake_rows(range(0, 6, 2)))


def write_lake(folder, stack):
    (folder / "s3").mkdir()
    address, files = stack.enter_context(s3.seaweed(folder / "s3", "lake"))
    server = stack.enter_context(Server(folder, release.lake_settings(folder, address) | BRISK))
    tables = Tables(server)
    for lake_format in FORMATS:
        write_lake_tables(tables, lake_format)
    create_doubled(tables, "doubled", ON | {"table.datalake.format": "delta"})
    tables.db.sql("ALTER TABLE doubled TIER NOW")
    write_doubled(tables, "doubled", late=True)
    tables.save(folder)
    server.kill()
    (folder / "iceberg").mkdir()
    copy_files(f"lake/{release.LAKE_FOLDER}", str(folder / "iceberg"), source_filesystem=files)
    pack("lake", folder, "data", *FORMATS)


def main():
    writers = {"node": write_node, "cluster": write_cluster, "lake": write_lake}
    for part in sys.argv[1:] or writers:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            writers[part](Path(folder), stack)


if __name__ == "__main__":
    main()
