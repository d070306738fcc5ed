"""The fault test and the simulation, built with one line of the server changed for the worse."""

import json
import re
import subprocess

import pytest

from tests.cluster import test_faults as faults
from tests.cluster.test_simulation import simulate
from tools import server
from tools.server import BUILD, ROOT

BUGS = {
    "a commit waits for no follower": (
        "cluster/peer/leader_state.cc",
        ("if (follower.counts) replicated =", "if (false) replicated ="),
        faults.killed_ahead,
        "lost",
    ),
    "a leader outlives its lease": (
        "cluster/membership.cc",
        ("settings.cluster_lease * 9 / 10", "settings.cluster_lease * 100"),
        faults.isolated,
        "stale",
    ),
    "a follower is never cut": (
        "log/lineage.cc",
        ("if (agreed < committed ||", "if (own.end() >= leader.start) return own.end(); if ("),
        faults.killed_ahead,
        "diverged|lost",
    ),
    "a part is applied again": (
        "transaction/participant.cc",
        ("found->second->held = batch.annotation().part;", "found->second->held = -1;"),
        faults.all_killed,
        "doubled",
    ),
}

SIMULATED_BUGS = {
    "a new leader takes upserts before it knows of an UPDATE": (
        "table/bucket_replica.cc",
        ("lacks_fences = state_.keyed &&", "lacks_fences = false &&"),
        "overwritten",
    ),
    "a record is committed that an earlier leader has prepared": (
        "transaction/commit_log.cc",
        ("TRY(CheckEpochs(record));", ""),
        "torn|lost|overwritten|doubled|stale",
    ),
    "a bucket writes transactions as they come": (
        "transaction/intents.cc",
        ("return FindPredecessor(queue.intents, *intent);", "return nullptr;"),
        "reordered|torn",
    ),
    "a cut waits for no transaction": (
        "transaction/intents.cc",
        ("one.state != kLocking && one.order <= order", "false"),
        "torn",
    ),
    "an expected marker is not compared": (
        "transaction/participant.cc",
        ("expected : request.expected())", "expected : request.expected() | std::views::take(0))"),
        "doubled",
    ),
    "a staged file is not synced": (
        "transaction/part_file.cc",
        ("TRY(file_->Sync());", ""),
        "lost|torn",
    ),
    "a leader outlives its lease": (*BUGS["a leader outlives its lease"][:2], "stale|lost"),
    "a part is applied again": (*BUGS["a part is applied again"][:2], "doubled"),
}


def build_with(folder, source, change, program="freshet"):
    """Compiles the one unit again, and links it ahead of the library that has the sound one."""
    path = ROOT / "src" / source
    assert path.read_text().count(change[0]) == 1
    changed, overlay = folder / path.name, folder / "overlay.json"
    changed.write_text(path.read_text().replace(*change))
    roots = [{"type": "file", "name": str(path), "external-contents": str(changed)}]
    overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": roots}))
    [unit] = [
        unit
        for unit in json.loads((BUILD / "compile_commands.json").read_text())
        if "/Unity/" in unit["file"] and str(path) in (BUILD / unit["file"]).read_text()
    ]
    steps = subprocess.check_output(["ninja", "-t", "commands", program], cwd=BUILD, text=True)
    for command in (
        f"{unit['command']} -w -ivfsoverlay {overlay} -o {folder}/bug.o",
        steps.splitlines()[-1].replace(
            f"-o bin/{program}", f"{folder}/bug.o -o {folder}/{program}"
        ),
    ):
        subprocess.run(command, shell=True, cwd=BUILD, check=True)
    return folder / program


@pytest.mark.slow
@pytest.mark.release_only
@pytest.mark.timeout(600)
@pytest.mark.parametrize("bug", BUGS)
def test_the_fault_test_catches(tmp_path, monkeypatch, bug):
    source, change, fault, verdict = BUGS[bug]
    monkeypatch.setattr(server, "BINARY", build_with(tmp_path, source, change))
    monkeypatch.setattr(faults, "STALL_SECONDS", 20)
    with pytest.raises(AssertionError, match=verdict):
        faults.run(tmp_path, 1, lambda _: [(fault, 6)] * 2)


@pytest.mark.slow
@pytest.mark.release_only
@pytest.mark.timeout(900)
@pytest.mark.parametrize("bug", SIMULATED_BUGS)
def test_the_simulation_catches(tmp_path, bug):
    source, change, verdict = SIMULATED_BUGS[bug]
    program = build_with(tmp_path, source, change, "simulate")
    outcome = simulate(program, FRESHET_TEST_SEEDS=1000)
    print(outcome.stderr)
    assert re.search(rf"^({verdict}): ", outcome.stderr, re.MULTILINE)
    seed = re.search(r"FRESHET_TEST_SEED=(\d+)", outcome.stderr)[1]
    reason = simulate(program, FRESHET_TEST_SEED=seed).stderr.splitlines()[-2]
    assert reason in outcome.stderr.splitlines()
