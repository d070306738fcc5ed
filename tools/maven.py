"""Fetches JVM programs with Maven, into the cache outside the checkout."""

import fcntl
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

LOG4J = [
    f"org.apache.logging.log4j:log4j-{part}:2.25.4"
    for part in ("api", "core", "slf4j-impl", "1.2-api")
]
# Fluss's jars hold all that they need, and Hive is given another Hadoop than its own.
EXCLUDED = {"org.apache.fluss": "*", "org.apache.hive": "org.apache.hadoop"}


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps tests that run side by side from making the same thing at once."""
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _dependency(coordinates: str) -> str:
    group, artifact, version, *classifier = coordinates.split(":")
    more = "".join(f"<classifier>{each}</classifier>" for each in classifier)
    if group in EXCLUDED:
        excluded = f"<groupId>{EXCLUDED[group]}</groupId><artifactId>*</artifactId>"
        more += f"<exclusions><exclusion>{excluded}</exclusion></exclusions>"
    return (
        f"<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{version}</version>{more}</dependency>"
    )


def _trust_options(folder: Path) -> list[str]:
    """Java ignores SSL_CERT_FILE, which names the authorities to trust behind a proxy."""
    bundle = os.environ.get("SSL_CERT_FILE")
    if not bundle:
        return []
    store = folder / "trust.p12"
    convert = ["openssl", "pkcs12", "-export", "-nokeys", "-jdktrust", "anyExtendedKeyUsage"]
    subprocess.run([*convert, "-in", bundle, "-out", store, "-passout", "pass:public"], check=True)
    return [f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=public"]


def jars(artifacts: Iterable[str], bare: Sequence[str] = ()) -> Path:
    """A folder with the jars of these `group:artifact:version` and of what they depend on.

    Of those in `bare`, it has the jar alone.
    """
    pom = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>freshet</groupId>"
        "<artifactId>peer</artifactId><version>0</version>"
        f"<dependencies>{''.join(map(_dependency, artifacts))}</dependencies></project>"
    )
    cache = Path(os.environ["FRESHET_CACHE"])
    folder = cache / "jars" / hashlib.sha256("".join([pom, *bare]).encode()).hexdigest()[:16]
    if folder.exists():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with locked(cache / "maven.lock"), tempfile.TemporaryDirectory(dir=cache) as name:
        if folder.exists():
            return folder
        work = Path(name)
        (work / "pom.xml").write_text(pom)
        options = [f"-Dmaven.repo.local={cache}/maven", *_trust_options(work)]
        command = ["mvn", "--batch-mode", "--quiet", *options, "-DoutputDirectory=jars"]
        # Later versions of the plugin want a jar's parent POM, which not all have published.
        goals = [
            ["org.apache.maven.plugins:maven-dependency-plugin:2.8:copy", f"-Dartifact={each}"]
            for each in bare
        ]
        if "<dependency>" in pom:
            goals.append(["dependency:copy-dependencies", "-DincludeScope=runtime"])
        quick = os.environ | {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
        for goal in goals:
            subprocess.run([*command, *goal], cwd=work, env=quick, check=True)
        (work / "jars").rename(folder)
    return folder
