"""What S3 asks of a client, and where a server's own keys come from."""

import base64
import datetime as dt
import hashlib
import json
import re
import socket
import subprocess

import pytest

from tests.lake.gate import Gate
from tests.lake.mock import Mock
from tests.lake.model import Model
from tests.lake.readers import s3_options
from tests.lake.rig import ON_DEMAND, s3_lake
from tests.load.test_load_label import ended
from tests.refusals import sql_error
from tests.waiting import eventually
from tools import s3
from tools.server import Server
from tools.warehouse import Warehouse


@pytest.mark.parametrize("lake_format", ["hudi"])
@pytest.mark.parametrize("body", ["", " \n ", "<Error><Code>InternalError</Code></Error>"])
def test_a_copy_without_a_result_keeps_its_source(rig, body):
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, properties=ON_DEMAND)
    model.change()
    rig.gate.before = lambda r: "x-amz-copy-source" in r.headers and r.answer(200, body)
    with sql_error("S3", "staged"):
        model.tier()
    rig.gate.open()
    model.tier()
    rig.check(model)


def test_every_upload_has_the_checksum_that_object_lock_needs(rig):
    def object_lock(request):
        if request.command != "PUT" or "x-amz-copy-source" in request.headers:
            return False
        wanted = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        refusal = "<Error><Code>InvalidRequest</Code></Error>"
        return request.headers["Content-MD5"] != wanted and request.answer(400, refusal)

    rig.gate.before = object_lock
    rig.start_behind_gate()
    model = Model(rig.db, rig.format, keyed=True)
    model.run(2)
    rig.check(model)


@pytest.mark.slow
def test_a_lake_in_a_bucket_with_object_lock(tmp_path, readers, lake_format):
    def call(method, path, *options):
        command = ["curl", "-sSi", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += [f"-u{s3.ACCESS_KEY}:{s3.SECRET_KEY}", f"-X{method}", *options]
        return subprocess.check_output([*command, f"http://{address}/lake{path}"], text=True)

    rule = "<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>"
    lock = f"<ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>{rule}</Rule>"
    versioning = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    with s3.seaweed(tmp_path, "lake") as (address, _):
        call("PUT", "?versioning=", f"-d{versioning}")
        call("PUT", "?object-lock=", f"-d<ObjectLockConfiguration>{lock}</ObjectLockConfiguration>")
        reply = call("PUT", "/kept", "-dtext", "-HContent-Type: text/plain")
        [version] = re.findall(r"X-Amz-Version-Id: (\S+)", reply)
        assert "AccessDenied" in call("DELETE", f"/kept?versionId={version}")

        with Server(tmp_path / "server", s3_lake(lake_format, address, "locked")) as server:
            model = Model(Warehouse(server.http), lake_format, keyed=True)
            model.run(2)
            options = s3_options(lake_format, address)
            model.check(readers.read(lake_format, "s3://lake/locked", model.path, options))
            model.check_sql()


def test_an_endpoint_without_a_scheme_is_never_plain_http(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as store:
        address = f"127.0.0.1:{store.getsockname()[1]}"
        settings = s3_lake("delta", address, "plain") | {"datalake.delta.s3.endpoint": address}
        with Server(tmp_path, settings) as server:
            with store.accept()[0] as connection:
                assert connection.recv(2) == b"\x16\x03", "this is no TLS handshake"
            store.close()
            eventually(lambda: "write http:// before it" in server.log)


class Roles(Mock):
    """The metadata services of an instance and of a pod. Their keys expire within seconds."""

    def __init__(self):
        super().__init__(self.serve)
        self.token = "first-token"

    def serve(self, request):
        if request.path == "/latest/api/token":
            return request.answer(200, "session")
        if request.path.rstrip("/").endswith("security-credentials"):
            return request.answer(200, "tiering")
        if not request.path.endswith(("/tiering", "/pod")):
            return request.answer(404)
        expiry = dt.datetime.now(dt.UTC) + dt.timedelta(seconds=2)
        keys = {"AccessKeyId": "ROLE", "SecretAccessKey": s3.SECRET_KEY, "Token": self.token}
        lasting = {"Code": "Success", "Expiration": f"{expiry:%FT%TZ}"}
        return request.answer(200, json.dumps(keys | lasting))

    def environment(self, role):
        instance = f"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://{self.address}"
        if role == "instance":
            return ["env", instance, "AWS_EC2_METADATA_DISABLED=false"]
        return ["env", instance, f"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://{self.address}/pod"]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["instance", "pod"])
def test_a_roles_keys_are_used_and_renewed_but_never_for_a_load(tmp_path, role):
    def knows_the_role(request):
        signed = "Credential=ROLE/" in request.headers.get("Authorization", "")
        if signed and request.headers["x-amz-security-token"] == roles.token:
            # The store behind the gate has no roles, and takes anyone.
            del request.headers["Authorization"], request.headers["x-amz-security-token"]
            return False
        return request.answer(403, "<Error><Code>AccessDenied</Code></Error>")

    with (
        Roles() as roles,
        s3.seaweed(tmp_path, "lake", anonymous=True) as (address, _),
        Gate(address) as gate,
    ):
        gate.before = knows_the_role
        settings = s3_lake("delta", gate.address, "roles")
        settings = {name: value for name, value in settings.items() if "key" not in name}
        with Server(tmp_path / "server", settings, roles.environment(role)) as server:
            db = Warehouse(server.http)
            model = Model(db, "delta", properties=ON_DEMAND)
            model.run(1)
            roles.token = "second-token"
            model.run(1)
            model.check_sql()

            db.sql(
                "LOAD LABEL taken (DATA INFILE('s3://lake/ready') INTO TABLE t)"
                f" WITH S3 ('AWS_ENDPOINT' = 'http://{gate.address}')"
            )
            assert "403" in ended(db, "taken")["ErrorMsg"]
        [headers] = [
            headers for _, path, headers in gate.requests if path.endswith("=&delimiter=%2F")
        ]
        assert "Authorization" not in headers
        assert "-token" not in server.log
        assert s3.SECRET_KEY not in server.log
