import subprocess

import pytest

from tools.server import BINARY


@pytest.fixture
def command(db):
    return lambda verb, *rest: [BINARY, verb, "--server", db.address, "-d", db.database, *rest]


@pytest.fixture
def run(command, tmp_path):
    """A command in the test's folder. Gives its output, or its errors if it is to fail."""

    def run(*arguments, status=0, given=""):
        done = subprocess.run(
            command(*arguments), cwd=tmp_path, input=given, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run
