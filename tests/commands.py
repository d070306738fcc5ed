"""Runs the binary's commands as a script or a person would."""

import os
import pty
import subprocess

from tools.server import BINARY


def freshet(*arguments, status=0, **options):
    """All that it prints."""
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


class Terminal:
    def __init__(self, command, cwd=None, **environment):
        self._side, theirs = pty.openpty()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen(command, cwd=cwd, env=os.environ | environment, **streams)
        os.close(theirs)

    def exchange(self, typed, awaited):
        os.write(self._side, typed.encode())
        shown = b""
        while awaited.encode() not in shown:
            shown += os.read(self._side, 1)
        return shown.decode()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._side)
