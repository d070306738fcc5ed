"""Builds and runs small Java programs against Fluss's clients."""

import hashlib
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools import maven

FLUSS_VERSION = "0.9.1-incubating"  # The newest whose server and connectors are published.
CLIENT_VERSIONS = ["1.0.0", FLUSS_VERSION]
FLINK_VERSIONS = ["1.20.3", "2.2.0"]
DORIS_CONNECTOR = "org.apache.doris:flink-doris-connector-1.20:25.0.0"
TIERING_JOB = f"org.apache.fluss:fluss-flink-tiering:{FLUSS_VERSION}"
_LAKE = [
    f"org.apache.fluss:fluss-lake-paimon:{FLUSS_VERSION}",
    "org.apache.flink:flink-shaded-hadoop-2-uber:2.8.3-10.0",
]
PAIMON_PLUGIN = [*_LAKE, "org.apache.paimon:paimon-bundle:1.3.1"]
PAIMON_FOR_FLINK = [*_LAKE, "org.apache.paimon:paimon-flink-1.20:1.3.1"]
FLINK_PARTS = [
    "clients",
    "streaming-java",
    "table-api-java-bridge",
    "table-planner-loader",
    "table-runtime",
    "connector-base",
    "connector-files",
]
JAVA = ["java", "--add-opens=java.base/java.nio=ALL-UNNAMED"]


def server_jars() -> Path:
    return maven.jars([f"org.apache.fluss:fluss-server:{FLUSS_VERSION}", *maven.LOG4J])


def client_jars(version: str) -> Path:
    bitmaps = "org.roaringbitmap:RoaringBitmap:1.3.0"
    return maven.jars([f"org.apache.fluss:fluss-client:{version}", *maven.LOG4J, bitmaps])


def flink_jars(version: str, more: Sequence[str] = (), bare: Sequence[str] = ()) -> Path:
    connector = f"org.apache.fluss:fluss-flink-{version.rpartition('.')[0]}:{FLUSS_VERSION}"
    flink = [f"org.apache.flink:flink-{part}:{version}" for part in FLINK_PARTS]
    return maven.jars([connector, *more, *flink, *maven.LOG4J], bare)


def command(sources: Sequence[Path], jars: Path, options: Sequence[str] = ()) -> list[str]:
    """Compiles the sources if they have changed. The first is the main class."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    classes = jars / f"classes-{digest[:16]}"
    checks = ["-proc:none", "-Xlint:all,-classfile,-path,-try,-auxiliaryclass", "-Werror"]
    with maven.locked(jars / "classes.lock"):
        if not classes.exists():
            partial = tempfile.mkdtemp(dir=jars)
            javac = ["javac", *checks, "-cp", f"{jars}/*", "-d", partial]
            subprocess.run([*javac, *sources], check=True)
            Path(partial).rename(classes)
    return [*JAVA, *options, "-cp", f"{classes}:{jars}/*", sources[0].stem]
