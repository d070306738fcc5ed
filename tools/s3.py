"""Runs SeaweedFS on loopback, as an S3 service with one user."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow.fs import S3FileSystem

from tools.ports import free_ports

ACCESS_KEY = "freshet"
SECRET_KEY = "not-to-be-shown"
PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


@contextmanager
def seaweed(
    folder: Path, bucket: str, anonymous: bool = False
) -> Iterator[tuple[str, S3FileSystem]]:
    """Gives its address and a client, once the bucket takes files.

    With `anonymous`, requests that are not signed may do all that the user may."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    anyone = [{"name": "anonymous", "actions": user["actions"]}] if anonymous else []
    (folder / "users.json").write_text(json.dumps({"identities": [user, *anyone]}))
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    address = f"127.0.0.1:{ports['s3.port']}"
    files = S3FileSystem(
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        region="us-east-1",
        endpoint_override=f"http://{address}",
        allow_bucket_creation=True,
    )
    with (folder / "weed.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 90
        while True:
            try:
                files.create_dir(bucket)
                with files.open_output_stream(f"{bucket}/ready") as stream:
                    stream.write(b"yes")
                break
            except OSError:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
        yield address, files
    finally:
        process.kill()
        process.wait()
