"""The fault test, against servers that are built with one line changed for the worse."""

import json
import subprocess

import pytest

from tests.cluster import test_faults as faults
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
        "cluster/transactions/delivery_service.cc",
        ("if (has(piece)) continue;", ""),
        faults.all_killed,
        "doubled",
    ),
}


def build_with(folder, source, change):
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
    steps = subprocess.check_output(["ninja", "-t", "commands", "freshet"], cwd=BUILD, text=True)
    for command in (
        f"{unit['command']} -w -ivfsoverlay {overlay} -o {folder}/bug.o",
        steps.splitlines()[-1].replace("-o bin/freshet", f"{folder}/bug.o -o {folder}/freshet"),
    ):
        subprocess.run(command, shell=True, cwd=BUILD, check=True)
    return folder / "freshet"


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
