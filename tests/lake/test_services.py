"""HDFS, Hive's metastore and Iceberg's REST catalog."""

import getpass
import json
import urllib.request

import pytest

from tests.lake import services
from tests.lake.gate import Gate
from tests.lake.model import Model
from tests.lake.readers import FORMATS, Spark, s3_options
from tests.lake.rig import s3_lake
from tests.load.test_load_label import ended
from tests.refusals import sql_error
from tools.ports import free_ports
from tools.server import Server
from tools.warehouse import Warehouse

pytestmark = pytest.mark.timeout(600)
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def exercise(server, lake_format, rounds=5):
    db = Warehouse(server.http, f"for_{lake_format}")
    db.sql(f"CREATE DATABASE {db.database}")
    model = Model(db, lake_format, keyed=True, partitioned=True)
    model.run(rounds)
    model.add_column()
    model.run(rounds)
    model.check_sql()
    assert model.status()["error"] is None
    return model


def download(web, path, into):
    def call(operation, below=""):
        return OPENER.open(f"{web}/webhdfs/v1{path}{below}?op={operation}").read()

    into.mkdir(parents=True)
    for entry in json.loads(call("LISTSTATUS"))["FileStatuses"]["FileStatus"]:
        name = entry["pathSuffix"]
        if entry["type"] == "DIRECTORY":
            download(web, f"{path}/{name}", into / name)
        else:
            (into / name).write_bytes(call("OPEN", f"/{name}"))


@pytest.mark.release_only
@pytest.mark.parametrize("formats", [["hudi"], pytest.param(FORMATS, marks=pytest.mark.slow)])
def test_warehouses_and_loads_on_hdfs(tmp_path, readers, formats):
    with services.hdfs(tmp_path) as (root, web):
        own = {"webhdfs.url": web, "hadoop.username": getpass.getuser()}
        settings = {
            f"datalake.{name}.{key}": value
            for name in FORMATS
            for key, value in (own | {"warehouse": f"{root}/{name}"}).items()
        }
        with Server(tmp_path, settings) as server:
            models = {name: exercise(server, name, 1) for name in formats}
            db = Warehouse(server.http)
            db.sql("CREATE TABLE copy (id INT, name STRING)")
            source = Model(db, "iceberg", "source")
            source.run(2)
            given = ", ".join(f'"{key}" = "{value}"' for key, value in own.items())
            pattern = f"{root}/iceberg/fluss/source/data/*.parquet"
            files = f"DATA INFILE('{pattern}') INTO TABLE copy (id, name)"
            for label, how in {"direct": "HDFS", "brokered": "BROKER 'any'"}.items():
                db.sql(f"LOAD LABEL {label} ({files}) WITH {how} ({given})")
                assert ended(db, label)["ErrorMsg"] is None
            assert db.sql("FROM copy ORDER BY id") == db.sql(
                "SELECT id, name FROM source, range(2) ORDER BY id"
            )

        for name, model in models.items():
            if name != "iceberg":
                download(web, f"/{name}", tmp_path / name)
                model.check(readers.read(name, tmp_path / name, model.path))
                continue
            # Its metadata has whole paths, which Spark follows by HDFS's own protocol.
            with Spark(name, f"{root}/{name}", {"spark.sql.warehouse.dir": str(tmp_path)}) as spark:
                model.check(spark.select(model.path))

        stranger = settings | {"datalake.delta.hadoop.username": "stranger"}
        with Server(tmp_path / "other", stranger) as server, sql_error("hadoop.username"):
            Model(Warehouse(server.http), "delta")


@pytest.mark.slow
@pytest.mark.release_only
def test_tiering_finds_the_active_name_node(tmp_path):
    def settings(*urls):
        own = {"webhdfs.url": ",".join(urls), "hadoop.username": getpass.getuser()}
        own["warehouse"] = "hdfs://pair/lake"
        return {f"datalake.delta.{name}": value for name, value in own.items()}

    with services.hdfs_pair(tmp_path) as (urls, fail_over):
        with Server(tmp_path / "one", settings(urls[0])) as server, sql_error("is a standby"):
            Model(Warehouse(server.http), "delta")
        down = f"http://127.0.0.1:{free_ports(1)[0]}"
        with Server(tmp_path / "all", settings(down, *urls)) as server:
            model = exercise(server, "delta", 1)
            fail_over()
            model.run(1)
            model.check_sql()


@pytest.mark.release_only
@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.slow_after_first
def test_hive_has_each_formats_table(tmp_path, readers, version):
    with services.hive(tmp_path, version) as uri:
        settings = {
            f"datalake.{name}.{key}": value
            for name in FORMATS
            for key, value in {
                "warehouse": tmp_path / name,
                "metastore": "hive",
                "uri": uri,
            }.items()
        }
        with Server(tmp_path, settings) as server:
            for name in FORMATS:
                model = exercise(server, name, 2 if name == "iceberg" else 1)
                entry = readers.call("hive_table", uri=uri, database=model.db.database, table="t")
                assert list(entry["columns"].items())[3:6] == [
                    ("name", "string"),
                    ("score", "bigint"),
                    ("__bucket", "int"),
                ]
                assert str(tmp_path / name / model.db.database) in entry["location"]
                if name != "iceberg":
                    model.check(readers.read(name, tmp_path / name, model.path))
                    continue
                # pyiceberg's own calls are not all in Hive 4.
                options = (
                    {"type": "hive", "uri": uri}
                    if version == 3
                    else {"metadata": entry["parameters"]["metadata_location"]}
                )
                model.check(readers.read(name, "", model.path, options))


@pytest.mark.release_only
def test_the_rest_catalog(tmp_path, readers):
    def wants_a_token(request):
        """The servlet gives tokens, but asks for none."""
        token = request.headers.get("Authorization", "")
        if "oauth" in request.path or token.endswith(":sub=tierer"):
            return False
        request.send_error(401)
        return True

    with services.rest_catalog(tmp_path) as uri, Gate(uri.removeprefix("http://")) as gate:
        gate.before = wants_a_token
        settings = {
            "datalake.iceberg.type": "rest",
            "datalake.iceberg.uri": f"http://{gate.address}",
            "datalake.iceberg.credential": "tierer:not-to-be-shown",
            "lake.snapshot.retention": "500ms",
        }
        with Server(tmp_path, settings) as server:
            model = exercise(server, "iceberg")
            model.check(readers.read("iceberg", "", model.path, {"type": "rest", "uri": uri}))

            def lets_the_token_expire(request):
                if "oauth" in request.path:
                    gate.before = forbids_namespaces
                return "oauth" not in request.path and request.refuse(419)

            def forbids_namespaces(request):
                creates = request.command == "POST" and request.path.endswith("/namespaces")
                return request.refuse(403) if creates else wants_a_token(request)

            gate.before = lets_the_token_expire
            model.run(1)
            second = Model(model.db, "iceberg", "second")
            second.run(1)
            second.check(readers.read("iceberg", "", second.path, {"type": "rest", "uri": uri}))
            assert "tiering table" not in server.log
        settings["datalake.iceberg.credential"] = "stranger:not-to-be-shown"
        with Server(tmp_path / "other", settings) as server, sql_error("401", "credential"):
            Model(Warehouse(server.http), "iceberg")
        assert "not-to-be-shown" not in server.log


@pytest.mark.slow
@pytest.mark.release_only
def test_the_hive_lock_of_a_dead_worker_is_broken(tmp_path, readers):
    with services.hive(tmp_path, 3) as uri:
        settings = {"warehouse": tmp_path / "lake", "metastore": "hive", "uri": uri}
        with Server(tmp_path, {f"datalake.iceberg.{k}": v for k, v in settings.items()}) as server:
            model = exercise(server, "iceberg", 1)
            table = {"uri": uri, "database": model.db.database, "table": "t"}
            assert readers.call("hive_locks", agent="freshet", **table) == 1
            model.run(1)
            assert readers.call("hive_locks", **table) == 0
            model.check(readers.read("iceberg", "", model.path, {"type": "hive", "uri": uri}))


@pytest.mark.parametrize("catalog", ["hive", "rest"])
def test_a_catalog_that_does_not_answer_is_named(tmp_path, catalog):
    uri = f"{'thrift' if catalog == 'hive' else 'http'}://127.0.0.1:{free_ports(1)[0]}"
    settings = {"warehouse": tmp_path / "lake", "metastore": catalog, "uri": uri}
    settings = {f"datalake.iceberg.{name}": value for name, value in settings.items()}
    with Server(tmp_path, settings) as server, sql_error("datalake.iceberg", uri):
        Model(Warehouse(server.http), "iceberg")


def test_oss_through_its_s3_endpoint(tmp_path, seaweed, readers):
    spelled = ["warehouse", "fs.oss.endpoint", "fs.oss.accessKeyId", "fs.oss.accessKeySecret"]
    values = s3_lake("paimon", seaweed[0], "oss").values()
    settings = {
        f"datalake.paimon.{name}": value.replace("s3://", "oss://")
        for name, value in zip(spelled, values, strict=True)
    }
    with Server(tmp_path, settings) as server:
        model = exercise(server, "paimon", 2)
    model.check(
        readers.read("paimon", "s3://lake/oss", model.path, s3_options("paimon", seaweed[0]))
    )
