"""Fetches JVM programs with Maven, into the cache outside the checkout."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

LOG4J = [
    f"org.apache.logging.log4j:log4j-{part}:2.25.4"
    for part in ("api", "core", "slf4j-impl", "1.2-api")
]
NO_DEPENDENCIES = (
    "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
)


def _dependency(coordinates: str) -> str:
    group, artifact, version = coordinates.split(":")
    # Fluss's jars hold all that they need.
    exclusions = NO_DEPENDENCIES if group == "org.apache.fluss" else ""
    return (
        f"<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{version}</version>{exclusions}</dependency>"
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


def jars(artifacts: Iterable[str]) -> Path:
    """A folder with the jars of these `group:artifact:version` and of what they depend on."""
    pom = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>freshet</groupId>"
        "<artifactId>peer</artifactId><version>0</version>"
        f"<dependencies>{''.join(map(_dependency, artifacts))}</dependencies></project>"
    )
    cache = Path(os.environ["FRESHET_CACHE"])
    folder = cache / "jars" / hashlib.sha256(pom.encode()).hexdigest()[:16]
    if folder.exists():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        work = Path(name)
        (work / "pom.xml").write_text(pom)
        options = [f"-Dmaven.repo.local={cache}/maven", *_trust_options(work)]
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", *options, *copy], cwd=work, check=True)
        (work / "jars").rename(folder)
    return folder
