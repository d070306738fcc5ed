"""The deterministic simulation of src/simulation."""

import os
import re
import subprocess

import pytest

from tools.server import BUILD

pytestmark = pytest.mark.release_only


def simulate(program=BUILD / "bin" / "simulate", **variables):
    own = {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        [program], env=os.environ | own, capture_output=True, text=True, check=False
    )


def runs_of(output):
    return dict(re.findall(r"seed (\d+): (.*)", output))


@pytest.mark.timeout(1800)
def test_every_seed_passes():
    outcome = simulate()
    assert outcome.returncode == 0, outcome.stderr
    counts = re.findall(r"(\d+) of (\d+) writes acknowledged", outcome.stdout)
    acknowledged, tried = (sum(map(int, column)) for column in zip(*counts, strict=True))
    assert tried > acknowledged > tried / 2 > 50 * len(counts)


def test_a_seed_replays_alone_and_at_other_addresses(monkeypatch):
    monkeypatch.delenv("FRESHET_TEST_SEED", raising=False)
    together = runs_of(simulate(FRESHET_TEST_SEEDS=8).stdout)
    assert len(set(together.values())) == 8
    for seed, run in together.items():
        assert runs_of(simulate(FRESHET_TEST_SEED=seed).stdout) == {seed: run}
    # Without its cache, malloc gives other addresses.
    moved = simulate(FRESHET_TEST_SEEDS=8, GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
    assert runs_of(moved.stdout) == together
