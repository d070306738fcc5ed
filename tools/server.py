"""Runs the Freshet binary on loopback ports of its own, for tests and benchmarks."""

import os
import re
import signal
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tools.ports import free_ports

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FRESHET_BUILD", ROOT / "build"))
BINARY = BUILD / "bin" / "freshet"


class Server:
    """One server and its folder. After a restart it has the same ports."""

    def __init__(
        self, folder: Path, settings: Mapping[str, object] | None = None, prefix: Sequence[str] = ()
    ) -> None:
        """`prefix` is a command that ends by executing its arguments."""
        folder.mkdir(parents=True, exist_ok=True)
        self.data = folder / "data"
        self.settings: dict[str, object] = {
            "data.dir": self.data,
            "bind.listeners": "FLUSS://127.0.0.1:0",
            "http.listener": "127.0.0.1:0",
            "server.memory": "512mb",
            **(settings or {}),
        }
        for name in ("bind.listeners", "http.listener"):
            given = str(self.settings[name])
            self.settings[name] = re.sub(r":0\b", lambda _: f":{free_ports(1)[0]}", given)
        self.listeners: dict[str, str] = {}
        self.http = ""
        self.process: subprocess.Popen[str]
        self._prefix = prefix
        self._log = folder / "server.log"

    def command(self) -> list[str]:
        settings = [f"-D{name}={value}" for name, value in self.settings.items()]
        return [*self._prefix, str(BINARY), "server", *settings]

    def launch(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=subprocess.PIPE, stderr=log, text=True
            )

    def start(self) -> Self:
        self.launch()
        assert self.process.stdout
        with self.process.stdout as output:
            for line in output:
                if found := re.match(r"Listening on (\w+)://(\S+)", line):
                    self.listeners[found[1]] = found[2]
                elif line.startswith("Freshet is ready"):
                    break
            else:
                raise RuntimeError(f"the server ended with {self.process.wait()}: {self.log}")
        self.http = self.listeners.pop("http", "") or self.listeners.pop("https")
        return self

    def stop(self) -> None:
        """Fails unless the server ends cleanly, which a sanitizer's report also prevents."""
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.process.wait(timeout=60)
        finally:
            self.kill()
        if status != 0:
            raise RuntimeError(f"the server ended with {status}: {self.log}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.stop()

    @property
    def address(self) -> str:
        return next(iter(self.listeners.values()))

    @property
    def log(self) -> str:
        return self._log.read_text()

    def get(self, path: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.http}{path}", timeout=30) as reply:
            body: bytes = reply.read()
        return body.decode()

    def metric(self, name: str) -> float:
        """`name` includes the labels, as /metrics spells them."""
        lines = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return next(float(value) for found, _, value in lines if found == name)


def memory_of(pid: int, field: str = "VmRSS") -> int:
    """A figure of /proc/PID/status, in bytes. VmHWM is the peak of VmRSS."""
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024
