"""Runs etcd on loopback ports, for tests and benchmarks."""

import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tools.ports import free_ports


class Etcd:
    """One member. With `certificate`, clients need TLS and that same certificate."""

    def __init__(
        self,
        folder: Path,
        certificate: Path | None = None,
        options: Mapping[str, object] | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        client, peer = free_ports(2)
        self.name = folder.name
        self.address = f"127.0.0.1:{client}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.peer_url = f"http://127.0.0.1:{peer}"
        self.members: Sequence[Etcd] = [self]
        self.process: subprocess.Popen[bytes]
        self._folder = folder
        self._certificate = certificate
        self._options = options or {}

    def _identity(self) -> dict[str, object]:
        return {
            "name": self.name,
            "data-dir": self._folder / "data",
            "initial-advertise-peer-urls": self.peer_url,
            "initial-cluster": ",".join(f"{one.name}={one.peer_url}" for one in self.members),
        }

    def launch(self) -> None:
        options: dict[str, object] = {
            **self._identity(),
            **self._options,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self.peer_url,
        }
        if self._certificate:
            options["cert-file"] = options["trusted-ca-file"] = self._certificate
            options["key-file"] = self._certificate.with_suffix(".key")
            options["client-cert-auth"] = "true"
        command = ["etcd", *(f"--{name}={value}" for name, value in options.items())]
        with (self._folder / "etcd.log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def start(self) -> Self:
        self.launch()
        deadline = time.monotonic() + 60
        while True:
            try:
                self.control("endpoint", "health")
            except subprocess.CalledProcessError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise
            else:
                return self

    def control(self, *arguments: str) -> str:
        """Runs etcdctl."""
        command = ["etcdctl", f"--endpoints={self.url}", *arguments]
        if path := self._certificate:
            command += [f"--cacert={path}", f"--cert={path}", f"--key={path.with_suffix('.key')}"]
        return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)

    def save(self) -> Path:
        """Takes a snapshot."""
        snapshot = self._folder / "snapshot.db"
        self.control("snapshot", "save", str(snapshot))
        return snapshot

    def restore(self, snapshot: Path) -> None:
        """Starts again with nothing but the snapshot."""
        self.kill()
        shutil.rmtree(self._folder / "data")
        options = (f"--{name}={value}" for name, value in self._identity().items())
        self.control("snapshot", "restore", str(snapshot), *options)
        self.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
