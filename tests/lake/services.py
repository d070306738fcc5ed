"""Hadoop, Hive's metastore and Iceberg's REST catalog, each in a JVM on loopback."""

import subprocess
from contextlib import contextmanager

from tests.agents import QUICK_START
from tests.waiting import eventually
from tools import java, maven
from tools.ports import free_ports
from tools.server import ROOT

HADOOP = [
    f"org.apache.hadoop:hadoop-client-{part}:3.5.0" for part in ("api", "runtime", "minicluster")
]
HADOOP += ["commons-logging:commons-logging:1.2"]
HIVE = {
    3: [
        "org.apache.hive:hive-standalone-metastore:3.1.3",
        "commons-collections:commons-collections:3.2.2",
    ],
    4: ["org.apache.hive:hive-standalone-metastore-server:4.0.1"],
}
REST = [
    "org.apache.iceberg:iceberg-core:1.12.0",
    "org.apache.iceberg:iceberg-core:1.12.0:tests",
    "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.15",
    "org.xerial:sqlite-jdbc:3.50.3.0",
]


@contextmanager
def _service(name, artifacts, folder, ports, properties=None):
    options = [*QUICK_START, *(f"-D{key}={value}" for key, value in (properties or {}).items())]
    command = java.command(
        [ROOT / "tests" / "java" / f"{name}.java"], maven.jars(artifacts), options
    )
    log = folder / "service.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *map(str, ports)], cwd=folder, stdout=output, stderr=output
        )
    try:
        eventually(
            lambda: process.poll() is not None or "ready" in log.read_text().splitlines(), 170
        )
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def hdfs(folder):
    """Gives the file system's URI, and WebHDFS's."""
    rpc, http = free_ports(2)
    with _service("HdfsService", HADOOP, folder, [rpc, http]):
        yield f"hdfs://localhost:{rpc}", f"http://127.0.0.1:{http}"


@contextmanager
def hdfs_pair(folder):
    """Gives the WebHDFS URIs of a standby and an active name node, and a call that swaps them."""

    def fail_over():
        (folder / "failover").touch()
        eventually(lambda: not (folder / "failover").exists())

    ports = free_ports(4)
    with _service("HdfsPairService", HADOOP, folder, ports):
        yield [f"http://127.0.0.1:{port}" for port in ports[1::2]], fail_over


@contextmanager
def hive(folder, version):
    [port] = free_ports(1)
    package = "org.apache.hadoop.hive.metastore"
    properties = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:hive;create=true",
        "metastore.warehouse.dir": folder / "warehouse",
        "datanucleus.schema.autoCreateAll": "true",
        "metastore.schema.verification": "false",
        "metastore.expression.proxy": f"{package}.DefaultPartitionExpressionProxy",
        "metastore.task.threads.always": f"{package}.events.EventCleanerTask",
        "metastore.thrift.bind.host": "127.0.0.1",
        "metastore.hmshandler.retry.interval": "20ms",
    }
    artifacts = [*HIVE[version], *HADOOP, "commons-cli:commons-cli:1.5.0"]
    with _service(f"Hive{version}Service", artifacts, folder, [port], properties):
        yield f"thrift://127.0.0.1:{port}"


@contextmanager
def rest_catalog(folder):
    [port] = free_ports(1)
    with _service("RestService", [*REST, *HADOOP], folder, [port]):
        yield f"http://127.0.0.1:{port}"
