"""The servers under test, each as a group of processes on loopback ports."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from tools import maven
from tools.etcd import Etcd
from tools.java import FLINK_VERSIONS, JAVA, PAIMON_PLUGIN, TIERING_JOB, flink_jars, server_jars
from tools.java import command as java_command
from tools.ports import free_ports
from tools.server import Server
from tools.zookeeper import ZooKeeper


class Side(ABC):
    """A server whose port is known before it starts."""

    port: int

    def __init__(self, folder: Path) -> None:
        self.pids: list[int] = []
        self.lake = folder / "lake"  # It has a warehouse for each format that is tiered to.

    @abstractmethod
    def launch(self) -> None:
        """Starts the processes, and waits only for the store of their metadata, if any."""

    @abstractmethod
    def stop(self) -> None: ...


class Freshet(Side):
    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        super().__init__(folder)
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


class FreshetCluster(Side):
    """etcd and three nodes, each with a replica of every bucket."""

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        super().__init__(folder)
        self.etcd = Etcd(folder / "etcd")
        shared = {"cluster.etcd.endpoints": self.etcd.url, "default.replication.factor": 3}
        self.nodes = [
            Freshet(folder / f"node{i}", {**shared, **settings, "tablet-server.id": i})
            for i in range(3)
        ]
        self.port = self.nodes[0].port

    def launch(self) -> None:
        self.pids = [self.etcd.start().process.pid]
        for node in self.nodes:
            node.launch()
            self.pids += node.pids

    def stop(self) -> None:
        if self.pids:
            for node in self.nodes:
                node.server.kill()
            self.etcd.kill()


class Fluss(Side):
    """ZooKeeper, a coordinator and tablet servers, with their default settings.

    Each tablet server has a replica of every bucket. With `tiering`, they have a Paimon lake.
    """

    def __init__(self, folder: Path, tiering: bool = False, tablets: int = 1) -> None:
        super().__init__(folder)
        self.zookeeper = ZooKeeper(folder / "zookeeper")
        self.port, *tablet_ports = free_ports(1 + tablets)
        self._folder = folder
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lake_settings = {
            "datalake.format": "paimon",
            "datalake.paimon.warehouse": self.lake / "paimon",
        }
        settings = {
            "zookeeper.address": f"127.0.0.1:{self.zookeeper.port}",
            "remote.data.dir": folder / "remote",
            "bind.listeners": f"FLUSS://127.0.0.1:{self.port}",
            "default.replication.factor": tablets,
        }
        if tiering:
            settings |= self._lake_settings
            (folder / "plugins").mkdir()
            (folder / "plugins" / "paimon").symlink_to(maven.jars([], PAIMON_PLUGIN))
        (folder / "server.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
        java = [*JAVA, "-cp", f"{server_jars()}/*"]
        self._commands = [
            [*java, "org.apache.fluss.server.coordinator.CoordinatorServer", "--configDir", "."]
        ]
        self._commands += [
            [
                *java,
                "-XX:+UseG1GC",
                "org.apache.fluss.server.tablet.TabletServer",
                "--configDir",
                ".",
                f"-Dbind.listeners=FLUSS://127.0.0.1:{port}",
                f"-Dtablet-server.id={number}",
                f"-Ddata.dir={folder / f'data{number}'}",
            ]
            for number, port in enumerate(tablet_ports)
        ]

    def launch(self) -> None:
        self._adopt(self.zookeeper.start().process)
        for command in self._commands:
            self._run(command)

    def launch_tiering_job(self) -> None:
        """The servers must be up: a job that cannot reach them fails, and is not run again."""
        job = Path(__file__).parent / "clients" / "TieringJob.java"
        flags = self._lake_settings | {
            "fluss.bootstrap.servers": f"127.0.0.1:{self.port}",
            "fluss.tiering.poll.table.interval": "1s",
        }
        arguments = [part for name, value in flags.items() for part in (f"--{name}", str(value))]
        jars = flink_jars(FLINK_VERSIONS[0], bare=[*PAIMON_PLUGIN, TIERING_JOB])
        self._run([*java_command([job], jars), *arguments])

    def _run(self, command: list[str]) -> None:
        environment = os.environ | {"FLUSS_PLUGINS_DIR": str(self._folder / "plugins")}
        with (self._folder / "server.log").open("a") as log:
            self._adopt(
                subprocess.Popen(command, cwd=self._folder, env=environment, stdout=log, stderr=log)
            )

    def _adopt(self, process: subprocess.Popen[bytes]) -> None:
        self._processes.append(process)
        self.pids.append(process.pid)

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
