"""The two servers under test, each as a group of processes on loopback ports."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from tools import maven
from tools.java import FLUSS_VERSION, JAVA
from tools.server import Server, free_ports


class Side(ABC):
    """A server whose port is known before it starts."""

    port: int

    def __init__(self) -> None:
        self.pids: list[int] = []

    @abstractmethod
    def launch(self) -> None:
        """Starts the processes, and does not wait for them to be ready."""

    @abstractmethod
    def stop(self) -> None: ...


class Freshet(Side):
    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        super().__init__()
        self.port, http = free_ports(2)
        listeners = {
            "bind.listeners": f"FLUSS://127.0.0.1:{self.port}",
            "http.listener": f"127.0.0.1:{http}",
        }
        self.server = Server(folder, {**listeners, **settings})
        self.server.http = listeners["http.listener"]

    def launch(self) -> None:
        self.server.launch()
        self.pids = [self.server.process.pid]

    def stop(self) -> None:
        if self.pids:
            self.server.stop()


class Fluss(Side):
    """ZooKeeper, a coordinator and one tablet server, with their default settings."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir(parents=True)
        self.port, tablet_port, zookeeper_port = free_ports(3)
        self._folder = folder
        self._processes: list[subprocess.Popen[bytes]] = []
        zookeeper = {
            "dataDir": folder / "zookeeper",
            "clientPort": zookeeper_port,
            "clientPortAddress": "127.0.0.1",
            "admin.enableServer": "false",
        }
        server = {
            "zookeeper.address": f"127.0.0.1:{zookeeper_port}",
            "data.dir": folder / "data",
            "remote.data.dir": folder / "remote",
            "bind.listeners": f"FLUSS://127.0.0.1:{self.port}",
            "tablet-server.id": 0,
        }
        for name, settings in {"zookeeper.properties": zookeeper, "server.yaml": server}.items():
            (folder / name).write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
        jars = maven.jars([f"org.apache.fluss:fluss-server:{FLUSS_VERSION}", *maven.LOG4J])
        java = [*JAVA, "-cp", f"{jars}/*"]
        shaded = "org.apache.fluss.shaded.zookeeper3"
        self._commands = [
            [
                *java,
                f"{shaded}.org.apache.zookeeper.server.quorum.QuorumPeerMain",
                "zookeeper.properties",
            ],
            [*java, "org.apache.fluss.server.coordinator.CoordinatorServer", "--configDir", "."],
            [
                *java,
                "-XX:+UseG1GC",
                "org.apache.fluss.server.tablet.TabletServer",
                "--configDir",
                ".",
                f"-Dbind.listeners=FLUSS://127.0.0.1:{tablet_port}",
            ],
        ]

    def launch(self) -> None:
        with (self._folder / "server.log").open("a") as log:
            for command in self._commands:
                process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
                self._processes.append(process)
                self.pids.append(process.pid)

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
