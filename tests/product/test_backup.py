"""freshet backup, restore and check."""

import itertools
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.background import Background
from tests.batches import compacted, kv_batch, kv_record, log_batch, seal_kv
from tests.client import event
from tests.cluster.nodes import BRISK, Cluster
from tests.commands import freshet
from tests.lake.gate import Gate
from tests.product.test_docs import blocks, run_script
from tests.refusals import sql_error
from tests.server.test_access import GUARDED
from tests.waiting import eventually
from tests.wire import Wire
from tools import s3
from tools.etcd import Etcd
from tools.server import Server
from tools.warehouse import Warehouse

FILL = "INSERT INTO {} SELECT range, md5(range::STRING) FROM range({}, {})"


def back_up(server, place, *more, **options):
    return freshet("backup", place, "--server", server.http, *more, **options)


def restored(folder, place, *more, settings=None):
    server = Server(folder, settings)
    assert "Nothing is damaged" in freshet("restore", place, server.data, *more)
    return server


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip(path):
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    path.write_bytes(damaged)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "first") as server:
        Warehouse(server.http).sql(f"""CREATE TABLE log (id BIGINT, text STRING);
            CREATE TABLE keyed (id BIGINT PRIMARY KEY, text STRING);
            CREATE MATERIALIZED VIEW sizes AS SELECT id % 7, count(*) FROM keyed GROUP BY id % 7;
            {FILL.format("log", 0, 100_000)}; {FILL.format("keyed", 0, 100_000)};
            ADMIN COMPACT TABLE log; ADMIN COMPACT TABLE keyed""")
        yield server


@pytest.mark.parametrize("durability", ["sync", "os"])
@pytest.mark.slow
def test_each_backup_under_load_has_all_that_was_acknowledged_and_whole_transactions(
    tmp_path, durability
):
    churn = BRISK | {"log.segment.file-size": "16kb", "log.durability": durability}
    done = {"loads": 0, "appends": 0, "upserts": 0}

    def work(kind, step):
        with Wire(server.address) as wire:
            while not background.stop.is_set():
                step(wire, done[kind])
                done[kind] += 1

    def load(_, number):
        rows = "".join(f"{number * 500 + i}\t{number}\n" for i in range(500))
        db.load("loaded", rows, label=f"load{number}")

    with Server(tmp_path / "first", churn) as server, Wire(server.address) as wire:
        db = Warehouse(server.http)
        db.sql("""CREATE TABLE loaded (id INT, load INT)
                    WITH ('bucket.num' = '4', 'bucket.key' = 'id', 'table.log.ttl' = '1s');
                  CREATE TABLE totals (load INT PRIMARY KEY, n BIGINT)
                    WITH ('table.merge-engine' = 'aggregation', 'fields.n.agg' = 'sum');
                  INSERT INTO totals SELECT load, 1 FROM loaded
                    WITH ('starting.position' = 'earliest')""")
        log = wire.create("appended")
        keyed = wire.create("upserted", key=["id"], properties={"table.log.ttl": "1s"})
        steps = {
            "loads": load,
            "appends": lambda wire, n: wire.produce(log, log_batch([event(n)])),
            "upserts": lambda wire, n: wire.put(keyed, kv_batch([event(n)])),
        }
        promised = [dict(done)]
        with Background() as background:
            for kind, step in steps.items():
                background.start(work, kind, step)
            for _ in range(5):
                eventually(lambda: all(done[kind] > n + 20 for kind, n in promised[-1].items()))
                promised.append(dict(done))
                back_up(server, tmp_path / "backups")
        eventually(lambda: not any((server.data / "scratch").glob("backup*")))

    for number, least in enumerate(promised[1:], 1):
        with restored(tmp_path / f"copy{number}", tmp_path / "backups", "--backup", number) as copy:
            db = Warehouse(copy.http)
            loads = db.sql("SELECT load, count(*) FROM loaded GROUP BY load ORDER BY load")
            assert loads == [[n, 500] for n in range(max(len(loads), least["loads"]))]
            assert db.try_load("loaded", "", label=f"load{len(loads) - 1}")["Status"] != "Success"
            db.load("loaded", "", label=f"load{len(loads)}")
            eventually(lambda db=db, loads=loads: db.sql("FROM totals ORDER BY load") == loads)
            for table, kind in (("appended", "appends"), ("upserted", "upserts")):
                ids = db.arrow(f"SELECT id FROM {table} ORDER BY id")["id"].to_pylist()
                assert ids == list(range(max(len(ids), least[kind])))


def test_a_later_backup_copies_what_is_new_and_old_ones_can_go(server, tmp_path):
    def size():
        return sum(map(len, files_of(place).values()))

    db, place = Warehouse(server.http), tmp_path / "backups"
    server.stop()
    server.start()
    back_up(server, place)
    whole = size()
    db.sql(FILL.format("log", 100_000, 100_100))
    assert "Backup 2" in back_up(server, place)
    assert size() - whole < whole / 100
    assert all(path.stat().st_mode & 0o077 == 0 for path in place.rglob("*"))

    db.sql("DROP TABLE keyed")
    eventually(lambda: not list(server.data.glob("log/2/*")))
    (place / "pieces" / ".freshet-1.tmp").touch()
    (place / "pieces" / "notes.tmp").touch()
    back_up(server, place, "--keep", 1)
    assert [path.name for path in place.rglob("*.tmp")] == ["notes.tmp"]
    assert re.findall(r"Backup (\d)", freshet("backup", "--list", place)) == ["3"]
    assert size() < whole
    assert "no backup 1" in freshet("restore", place, tmp_path / "none", "--backup=1", status=1)
    with restored(tmp_path / "copy", place) as copy:
        assert Warehouse(copy.http).value("SELECT count(DISTINCT text) FROM log") == 100_100


@pytest.mark.release_only
def test_backups_in_s3(server, tmp_path):
    with s3.seaweed(tmp_path, "vault") as (address, files):
        store = [f"-Ds3.endpoint=http://{address}", f"-Ds3.access-key={s3.ACCESS_KEY}"]
        wrong = back_up(server, "s3://vault/freshet", *store, "-Ds3.secret-key=hunter2", status=1)
        assert "secret key" in wrong
        assert "hunter2" not in wrong
        keys = {"AWS_ACCESS_KEY_ID": s3.ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": s3.SECRET_KEY}
        example = blocks("docs/backups.md", "sh")[1].replace("localhost:9000", address)
        run_script(f"{' '.join(map('='.join, keys.items()))} {example}", server, tmp_path)
        Warehouse(server.http).sql("DELETE FROM keyed WHERE id >= 10")
        store.append(f"-Ds3.secret-key={s3.SECRET_KEY}")
        back_up(server, "s3://vault/freshet", *store, "--keep=1")
        with files.open_input_stream("vault/freshet/backups/00000002.jsonl") as manifest:
            assert json.loads(manifest.read().splitlines()[0])["version"] == 1
        for stored in (True, False):
            with Gate(address) as gate:
                gate.stumble(stored)
                back_up(
                    server, "s3://vault/freshet", f"-Ds3.endpoint=http://{gate.address}", *store[1:]
                )
                assert gate.stumbles.total() == 2
        with restored(tmp_path / "copy", "s3://vault/freshet", *store) as copy:
            assert Warehouse(copy.http).value("SELECT count(*) FROM keyed") == 10


def test_an_open_two_phase_load_and_rollups_come_back(server, tmp_path):
    rows = "".join(f"{-n}\t{os.urandom(50).hex()}\n" for n in range(1, 20_001))
    Warehouse(server.http).load("keyed", rows, label="late", two_phase_commit="true")
    back_up(server, tmp_path / "backups")
    with restored(tmp_path / "copy", tmp_path / "backups") as copy:
        db = Warehouse(copy.http)
        assert db.decide("commit", label="late")["status"] == "Success"
        assert sum(count for _, count in db.sql("FROM sizes")) == 120_000


def test_a_copy_issues_no_id_that_clients_of_the_original_may_have(server, tmp_path):
    def ids(at):
        with Wire(at.address) as wire:
            return wire.create("late"), wire.new_writer()

    back_up(server, tmp_path / "backups")
    issued = [ids(server)]
    for name in ("one", "two"):
        with restored(tmp_path / name, tmp_path / "backups") as copy:
            issued.append(ids(copy))
            assert Warehouse(copy.http).value("SELECT count(*) FROM late") == 0
    assert [len(set(kind)) for kind in zip(*issued, strict=True)] == [3, 3]


def test_a_column_that_is_added_during_a_backup_is_in_its_catalog_or_in_no_log(tmp_path):
    def alter():
        eventually(lambda: list(server.data.glob("scratch/backup-*/log")))
        db.sql("ALTER TABLE zebra ADD more INT")
        wire.put(table, seal_kv(kv_record(b"k", compacted(event(1)) + b"\1"), 1, schema_id=2))

    with Server(tmp_path / "first") as server, Wire(server.address) as wire:
        db = Warehouse(server.http)
        db.sql("""CREATE TABLE wide (id INT PRIMARY KEY) WITH ('bucket.num' = '2000');
                  INSERT INTO wide FROM range(20000)""")
        table = wire.create("zebra", key=["id"])
        wire.put(table, kv_batch([event(2)]))
        with ThreadPoolExecutor() as pool:
            altering = pool.submit(alter)
            back_up(server, tmp_path / "backups")
            altering.result()
    with restored(tmp_path / "copy", tmp_path / "backups") as copy:
        assert Warehouse(copy.http).sql("FROM zebra ORDER BY id") in (
            [[2, "n2", 20]],
            [[2, "n2", 20, None]],
            [[1, "n1", 10, 1], [2, "n2", 20, None]],
        )


def test_a_copy_leaves_the_originals_snapshots_alone(tmp_path):
    settings = BRISK | {"remote.data.dir": tmp_path / "shared"}
    with Server(tmp_path / "first", settings) as server:
        Warehouse(server.http).sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
        eventually(lambda: list(tmp_path.glob("shared/*/*/CURRENT")))
        back_up(server, tmp_path / "backups")
    with restored(tmp_path / "copy", tmp_path / "backups", settings=settings):
        eventually(
            lambda: len({path.parts[-3] for path in tmp_path.glob("shared/*/*/CURRENT")}) == 2
        )


def test_tiering_goes_on_only_if_the_lake_is_no_newer_than_the_backup(tmp_path):
    settings = {"datalake.iceberg.warehouse": tmp_path / "lake"}
    add = "INSERT INTO {0} VALUES ({1}); ALTER TABLE {0} TIER NOW"
    with Server(tmp_path / "first", settings) as server:
        db = Warehouse(server.http)
        for table in ("behind", "ahead"):
            db.sql(f"CREATE TABLE {table} (n INT) WITH ('table.datalake.enabled' = 'true')")
            db.sql(add.format(table, 1))
        back_up(server, tmp_path / "backups")
        db.sql(add.format("ahead", 2))
    with restored(tmp_path / "copy", tmp_path / "backups", settings=settings) as copy:
        db = Warehouse(copy.http)
        for n in (3, 4):
            db.sql(add.format("behind", n))
            with sql_error("tiered since the backup"):
                db.sql(add.format("ahead", n))
            copy.kill()
            copy.start()
        assert db.sql("SELECT n FROM behind$lake ORDER BY n") == [[1], [3], [4]]
        shutil.move(tmp_path / "lake/fluss/ahead", tmp_path / "aside")
        db.sql("ALTER TABLE ahead RESET ('table.datalake.id'); ALTER TABLE ahead TIER NOW")
        assert db.sql("SELECT n FROM ahead$lake ORDER BY n") == [[1], [3], [4]]


def test_a_damaged_backup_restores_nothing_and_a_lost_piece_is_sent_again(server, tmp_path):
    place, target = tmp_path / "backups", tmp_path / "target"
    assert "has no backups" in freshet("restore", place, target, status=1)
    back_up(server, place)
    assert "not empty" in freshet("restore", place, server.data, status=1)
    piece = max(place.glob("pieces/*/*"), key=lambda path: path.stat().st_size)
    flip(piece)
    assert f"{piece} is damaged" in freshet("restore", place, target, status=1)
    assert list(target.iterdir()) == []
    piece.unlink()
    back_up(server, place)
    flip(place / "backups" / "00000002.jsonl")
    assert "00000002.jsonl is damaged" in freshet("restore", place, target, status=1)
    back_up(server, place)
    freshet("restore", place, target)
    assert not (target / "lock").exists()
    assert all(path.stat().st_mode & 0o077 == 0 for path in target.rglob("*"))


def test_no_server_opens_a_restore_that_broke_off(server, tmp_path):
    back_up(server, tmp_path / "backups")
    copy = Server(tmp_path / "copy")
    (copy.data / "log" / "99").mkdir(parents=True)
    (copy.data / ".freshet-restoring").touch()
    with pytest.raises(RuntimeError, match="not complete"):
        copy.start()
    with restored(tmp_path / "copy", tmp_path / "backups") as copy:
        assert Warehouse(copy.http).value("SELECT count(*) FROM log") == 100_000


def test_a_backup_needs_all_rights_on_the_cluster(tmp_path):
    with Server(tmp_path, GUARDED) as server:
        place = tmp_path / "backups"
        assert "password" in back_up(server, place, status=1)
        assert "guest" in back_up(server, place, "-uguest", "--password=guest-secret", status=1)
        assert not place.exists()
        back_up(server, place, "-uadmin", "--password=admin-secret")


def test_check_changes_nothing_and_reads_the_journal_of_a_killed_server(server):
    assert "stop it first" in freshet("check", server.data, status=1)
    assert "not a Freshet data folder" in freshet("check", server.data.parent, status=1)
    server.stop()
    [log] = server.data.glob("log/1/0/*.log")
    size = log.stat().st_size
    server.start()
    Warehouse(server.http).sql("INSERT INTO log VALUES (-1, 'last')")
    server.kill()
    sound = freshet("check", server.data)
    assert "100000 stored keys and 2 rowsets" in sound
    # As after a power cut, only the journal has the last write.
    os.truncate(log, size)
    before = files_of(server.data)
    assert freshet("check", server.data) == sound
    assert files_of(server.data) == before


def test_check_names_each_file_that_is_damaged_cut_or_missing(server):
    server.stop()
    patterns = ["log/[12]/0/*.log", "log/2/0/*.annex", "rowsets/*/*", "keys/*.sst"]
    victims = [path for pattern in patterns for path in server.data.glob(pattern)]
    assert len(victims) >= 7
    harms = [flip, lambda path: os.truncate(path, path.stat().st_size - 9), os.unlink]
    for path, harm in itertools.product(victims, harms):
        sound = path.read_bytes()
        harm(path)
        assert path.stem.lstrip("0") in freshet("check", server.data, status=1), (path, harm)
        path.write_bytes(sound)
    flip(max(server.data.glob("meta/*.log"), key=lambda path: path.stat().st_size))
    assert "the catalog" in freshet("check", server.data, status=1)


@pytest.mark.parametrize("files", ["log/1/0/*.log", "log/2/0/*.annex", "keys/*.sst", "staged/*"])
def test_damage_is_not_copied_into_a_backup(server, tmp_path, files):
    rows = "".join(f"{-n}\t{os.urandom(50).hex()}\n" for n in range(1, 20_001))
    Warehouse(server.http).load("keyed", rows, label="late", two_phase_commit="true")
    eventually(lambda: server.metric("freshet_uncheckpointed_bytes") == 0)
    path, place = max(server.data.glob(files), key=lambda p: p.stat().st_size), tmp_path / "backups"
    sound = path.read_bytes()
    flip(path)
    assert re.search(f"of damaged data: .*{path}", back_up(server, place, status=1))
    path.write_bytes(sound)
    assert "Backup 1" in back_up(server, place)


def test_a_clusters_node_is_checked(tmp_path):
    with Etcd(tmp_path / "etcd") as etcd, Cluster(tmp_path, etcd) as cluster:
        [node] = cluster.grow(1).nodes
        node.db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, s STRING); {FILL.format('t', 0, 1000)}")
    assert "1000 stored keys" in freshet("check", node.data)
    flip(next(node.data.glob("log/[!0]*/0/*.log")))
    assert ".log" in freshet("check", node.data, status=1)


def test_the_manuals_commands(server, tmp_path):
    script, _ = blocks("docs/backups.md", "sh")
    assert run_script(script, server, tmp_path).count("Nothing is damaged") == 2
