"""Runs one Kafka broker on loopback, and Java programs against it."""

import base64
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tools import java, maven
from tools.ports import free_ports

VERSION = "4.4.0"


def jars() -> Path:
    kafka = [f"org.apache.kafka:{name}:{VERSION}" for name in ("kafka_2.13", "kafka-streams")]
    return maven.jars([*kafka, "org.slf4j:slf4j-simple:1.7.36"])


def program(source: Path, options: Sequence[str] = (), libraries: Path | None = None) -> list[str]:
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return java.command([source], libraries or jars(), [quiet, *options])


class Broker:
    """After a restart it has the same ports and data."""

    def __init__(
        self,
        folder: Path,
        listeners: Mapping[str, str] | None = None,
        settings: Mapping[str, object] | None = None,
        options: Sequence[str] = (),
    ) -> None:
        """`listeners` gives the protocols of others than the plain one. `options` are the JVM's."""
        protocols = {"PLAIN": "PLAINTEXT", **(listeners or {}), "CONTROLLER": "PLAINTEXT"}
        ports = zip(protocols, free_ports(len(protocols)), strict=True)
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports}
        self.address = self.addresses["PLAIN"]
        bound = [f"{name}://{address}" for name, address in self.addresses.items()]
        configuration = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAIN",
            "listeners": ",".join(bound),
            "advertised.listeners": ",".join(bound[:-1]),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.enable": "false",
            "log.retention.ms": -1,  # Tests give records old times.
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            **(settings or {}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / "broker.properties"
        self._file.write_text("".join(f"{k}={v}\n" for k, v in configuration.items()))
        self._log = folder / "broker.log"
        self._java = ["java", "-Xmx768m", *options, "-cp", f"{jars()}/*"]
        self._process: subprocess.Popen[bytes]

    def start(self) -> Self:
        with self._log.open("w") as log:
            command = [*self._java, "kafka.Kafka", str(self._file)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in self._log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the broker did not start: {self._log.read_text()[-4000:]}")
            time.sleep(0.1)
        return self

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> Self:
        cluster = base64.urlsafe_b64encode(b"f" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(self._file)]
        subprocess.run([*self._java, *tool], check=True, capture_output=True)
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
