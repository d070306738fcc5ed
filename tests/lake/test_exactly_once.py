"""Workers that die, sleep and lose replies, on S3."""

import itertools
import signal
import subprocess
import threading

import pytest

from tests.lake.model import ON, Model, options
from tests.lake.rig import EAGER, ON_DEMAND, s3_lake
from tests.refusals import sql_error
from tests.waiting import eventually
from tools.server import BINARY


def settle(model):
    eventually(lambda: model.status()["lag"] == 0)


@pytest.mark.parametrize("keyed", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow_after_first
def test_a_kill_after_each_write_of_a_round(rig, keyed):
    model = Model(rig.start().db, rig.format, keyed=keyed, properties=EAGER)
    with rig.worker():
        model.run(1)
    for step in itertools.count():
        writes = itertools.count()
        with rig.worker(rig.gate.address, status=-9) as worker:

            def kill(request, step=step, worker=worker, writes=writes):
                if (
                    request.command != "GET"
                    and "garbage" not in request.path
                    and next(writes) == step
                ):
                    worker.kill()
                    return True

            rig.gate.after = kill
            # One transaction, so one round.
            model.change(deletes=False)
            eventually(lambda worker=worker: worker.poll() or model.status()["lag"] == 0)
            survived = worker.poll() is None
            worker.kill()
        rig.gate.open()
        with rig.worker():
            settle(model)
            model.run(1)
        model.check_sql()
        if survived:
            break
    # The least is a file and a commit, and a keyed round has a file for each bucket.
    assert step >= (3 if keyed else 2)
    rig.check(model)


@pytest.mark.parametrize("retention", ["30min", "200ms"])
@pytest.mark.slow_after_first
def test_a_worker_that_wakes_after_another_took_over_adds_nothing(rig, retention):
    """With the short retention, the snapshot whose place it wanted has expired meanwhile."""
    model = Model(
        rig.start(**{"lake.snapshot.retention": retention}).db, rig.format, properties=EAGER
    )
    with rig.worker(rig.gate.address) as sleeper:
        model.run(1)
        waiting, go = rig.hold_commit()
        model.change()
        assert waiting.wait(60)
        sleeper.send_signal(signal.SIGSTOP)
        before = rig.names()
        with rig.worker():
            model.run(3 if retention == "30min" else 22)
            if retention != "30min":
                # Its files are of a failed round.
                eventually(lambda: len(before - rig.names()) >= 2)
        answered = threading.Event()
        rig.gate.after = lambda request: request.commits and answered.set()
        go.set()
        assert answered.wait(60)
        sleeper.send_signal(signal.SIGCONT)
        model.run(2)
    rig.check(model)


@pytest.mark.parametrize("answers", [True, False])
def test_a_commit_whose_reply_is_lost(rig, answers):
    """Either the worker can ask what happened, or only the next round can."""
    model = Model(rig.start().db, rig.format, properties=EAGER)
    with rig.worker(rig.gate.address):
        lost = threading.Event()

        def lose(request):
            if request.commits and not lost.is_set():
                lost.set()
                return True

        rig.gate.after = lose
        rig.gate.before = lambda _: lost.is_set() and not answers
        model.change()
        assert lost.wait(60)
        if not answers:
            eventually(lambda: model.status()["error"])
            rig.gate.open()
        settle(model)
        model.run(1)
    rig.check(model)


@pytest.mark.parametrize("stored", [True, False])
def test_a_passing_error_of_a_conditional_write_fails_nothing(rig, stored):
    rig.gate.stumble(stored)
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, properties=ON_DEMAND)
    model.run(2)
    assert len(rig.gate.stumbles) >= 3
    rig.check(model)


def test_a_commit_that_meets_its_own_first_attempt_is_not_taken_for_refused(rig):
    """S3 answers 409 while another write of that name is under way."""
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, properties=ON_DEMAND)
    attempts, go, landed = itertools.count(), threading.Event(), threading.Event()

    def delay(request):
        if request.commits:
            if next(attempts):
                return request.refuse(409)
            request.refuse(500)
            go.wait(120)

    rig.gate.before = delay
    rig.gate.after = lambda request: request.commits and landed.set()
    model.change()
    with sql_error("S3 answered 409"):
        model.tier()
    go.set()
    assert landed.wait(60)
    rig.gate.open()
    model.run(1)
    rig.check(model)


def test_a_table_is_dropped_and_made_again_in_the_middle_of_a_round(rig):
    db = rig.start().db
    old = Model(db, rig.format, properties=EAGER)
    with rig.worker(rig.gate.address):
        waiting, go = rig.hold_commit()
        old.change()
        assert waiting.wait(60)
        db.sql("DROP TABLE t")
        new = Model(db, rig.format, properties=EAGER, seed=1)
        answered = threading.Event()
        rig.gate.after = lambda request: request.commits and answered.set()
        go.set()
        assert answered.wait(60)
        new.run(2)
    rig.check(new)


def test_writes_go_on_while_the_store_is_down_and_the_server_is_killed(rig):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, keyed=True, partitioned=True, properties=EAGER)
    model.run(1)
    rig.gate.before = lambda _: True
    for _ in range(3):
        model.change()
    with sql_error("no reply from", rig.gate.address):
        model.tier()
    status = model.status()
    assert (status["state"], status["lag"] > 0) == ("failing", True)
    assert rig.server.metric('freshet_tiering_failing{table="fluss.t"}') == 1
    model.check(rig.db.arrow("FROM t"))

    killed = threading.Event()

    def kill(request):
        if request.commits:
            rig.server.process.kill()
            killed.set()

    rig.gate.open()
    rig.gate.after = kill
    assert killed.wait(60)
    rig.gate.open()
    rig.server.kill()
    rig.server.start()
    model.run(1)
    rig.check(model)
    eventually(lambda: model.status()["error"] is None)


@pytest.mark.slow_after_first
def test_the_last_error_stands_after_a_restart_until_a_round_succeeds(rig):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, properties=EAGER)
    rig.gate.before = lambda request: request.refuse(403)
    model.change()
    eventually(lambda: model.status()["error"])
    rig.server.stop()
    released = threading.Event()
    rig.gate.before = lambda _: not released.wait(60)
    rig.server.start()
    assert "403" in model.status()["error"]
    released.set()
    eventually(lambda: model.status()["error"] is None)
    rig.check(model)


@pytest.mark.parametrize("lake_format", ["paimon"])
def test_a_worker_needs_a_login_and_the_clusters_rights(rig):
    rig.start(
        **{
            "security.protocol.map": "FLUSS:SASL",
            "security.sasl.plain.credentials": "root:root-secret,guest:guest-secret",
            "authorizer.enabled": "true",
            "super.users": "User:root",
        }
    )
    command = [BINARY, "tier", f"--fluss.bootstrap.servers={rig.server.address}"]
    command += [
        f"--{name}={value}" for name, value in s3_lake("paimon", rig.address, rig.folder).items()
    ]
    for user, cause in [("", "authentication"), ("root", "invalid username"), ("guest", "guest")]:
        login = [
            f"--fluss.client.security.sasl.username={user}",
            "--fluss.client.security.sasl.password=guest-secret",
        ]
        ended = subprocess.run([*command, *login], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 1
        assert cause in ended.stderr
        assert "guest-secret" not in ended.stderr


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
@pytest.mark.slow_after_first
def test_large_buckets_that_are_written_side_by_side_arrive_once(rig, key):
    db, rows = rig.start(**{"lake.tiering.lease": "1min"}).db, 330_000
    chosen = options(ON | ON_DEMAND | {"table.datalake.format": rig.format, "bucket.num": 3})
    db.sql(f"CREATE TABLE t (id INT {key}, round INT) DISTRIBUTED BY HASH(id) WITH ({chosen})")
    files = itertools.count()
    rig.gate.before = lambda request: (
        request.command == "PUT"
        and int(request.headers["Content-Length"]) > 50_000
        and next(files) == 1
        and request.refuse(403)
    )
    with rig.worker(rig.gate.address):
        db.sql(f"INSERT INTO t SELECT range, 1 FROM range({rows})")
        with sql_error("403"):
            db.sql("ALTER TABLE t TIER NOW")
        db.sql("ALTER TABLE t TIER NOW")
        db.sql(f"INSERT INTO t SELECT range, 2 FROM range({rows})")
        db.sql("ALTER TABLE t TIER NOW")
    found = rig.read("fluss.t").sort_by([("round", "ascending"), ("id", "ascending")])
    rounds = [2] if key else [1, 2]
    assert found["id"].to_pylist() == list(range(rows)) * len(rounds)
    assert found["round"].to_pylist() == [number for number in rounds for _ in range(rows)]
