"""Runs the ZooKeeper in Fluss's server jar on a loopback port, for tests and benchmarks."""

import socket
import subprocess
import time
from pathlib import Path
from typing import Self

from tools.java import JAVA, server_jars
from tools.ports import free_ports

MAIN = "org.apache.fluss.shaded.zookeeper3.org.apache.zookeeper.server.quorum.QuorumPeerMain"


class ZooKeeper:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (self.port,) = free_ports(1)
        settings = {
            "dataDir": folder / "data",
            "clientPort": self.port,
            "clientPortAddress": "127.0.0.1",
            "admin.enableServer": "false",
        }
        file = folder / "zookeeper.properties"
        file.write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
        self.process: subprocess.Popen[bytes]
        self._command = [*JAVA, "-cp", f"{server_jars()}/*", MAIN, str(file)]
        self._log = folder / "zookeeper.log"

    def start(self) -> Self:
        """Returns once it serves. It neither answers nor closes a connection that comes just after
        it has bound its port, and a Fluss server with such a connection shuts itself down."""
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while not self._serves():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"ZooKeeper did not start: {self._log.read_text()[-4000:]}")
            time.sleep(0.02)
        return self

    def _serves(self) -> bool:
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=0.2) as connection:
                connection.sendall(b"srvr")
                return connection.recv(100).startswith(b"Zookeeper version")
        except OSError:
            return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
