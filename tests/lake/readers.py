"""The lake formats' own readers, in Python and through Spark."""

import os
from pathlib import Path

import pyarrow as pa

from tests.agents import Agent
from tools import maven, s3

FORMATS = ["paimon", "iceberg", "delta", "hudi"]
SPARK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
}
SPARK_FORMATS = {
    "iceberg": (
        ["org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0"],
        {
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",  # noqa: E501
        },
    ),
    "delta": (
        ["io.delta:delta-spark_2.12:3.3.3", "io.delta:delta-storage:3.3.3"],
        {
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": "1",
        },
    ),
    "hudi": (
        ["org.apache.hudi:hudi-spark3.5-bundle_2.12:1.2.0"],
        {
            "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
            "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        },
    ),
}


def s3_options(lake_format, address):
    """For the Python reader of a format."""
    endpoint, key, secret = f"http://{address}", s3.ACCESS_KEY, s3.SECRET_KEY
    if lake_format == "paimon":
        names = ["fs.s3.endpoint", "fs.s3.accessKeyId", "fs.s3.accessKeySecret", "fs.s3.region"]
        extra = {"fs.s3.path.style.access": "true"}
    elif lake_format == "iceberg":
        names = ["s3.endpoint", "s3.access-key-id", "s3.secret-access-key", "s3.region"]
        extra = {}
    else:
        names = ["aws_endpoint", "aws_access_key_id", "aws_secret_access_key", "aws_region"]
        extra = {"aws_allow_http": "true"}
    return dict(zip(names, [endpoint, key, secret, "us-east-1"], strict=True)) | extra


class Readers(Agent):
    def __init__(self):
        python = Path(os.environ["FRESHET_CACHE"]) / "readers" / "bin" / "python"
        settings = ["TZ=UTC", "SPARK_LOCAL_IP=127.0.0.1", "AWS_EC2_METADATA_DISABLED=true"]
        agent = Path(__file__).with_name("reader_agent.py")
        super().__init__(["env", *settings, f"PYSPARK_PYTHON={python}", python, "-P", agent])

    def table(self, call, **arguments):
        path = Path(self.call(call, **arguments))
        try:
            return pa.ipc.open_stream(path.read_bytes()).read_all()
        finally:
            path.unlink()

    def read(self, lake_format, warehouse, table, options=None):
        return self.table(lake_format, warehouse=str(warehouse), table=table, options=options or {})


class Spark(Readers):
    """With one format's Java library, as their extensions do not get on."""

    def __init__(self, lake_format, warehouse, settings=None):
        super().__init__()
        artifacts, own = SPARK_FORMATS[lake_format]
        own = own | {"spark.driver.extraClassPath": f"{maven.jars([], bare=artifacts)}/*"}
        own["spark.sql.warehouse.dir"] = f"{warehouse}-spark"
        if lake_format == "iceberg":
            own["spark.sql.catalog.lake"] = "org.apache.iceberg.spark.SparkCatalog"
            own["spark.sql.catalog.lake.type"] = "hadoop"
            own["spark.sql.catalog.lake.cache-enabled"] = "false"
            own["spark.sql.catalog.lake.warehouse"] = str(warehouse)
        self.call("start_spark", settings=SPARK | own | (settings or {}))
        self._format, self._warehouse = lake_format, warehouse

    def name(self, table):
        folder = f"{self._warehouse}/{table.replace('.', '/')}"
        if self._format == "hudi":
            view = f"CREATE OR REPLACE TEMPORARY VIEW rows USING hudi OPTIONS (path '{folder}')"
            self.sql(view)
        return {"iceberg": f"lake.{table}", "delta": f"delta.`{folder}`", "hudi": "rows"}[
            self._format
        ]

    def sql(self, sql):
        self.call("spark", sql=sql)

    def select(self, table, where="true"):
        return self.table("spark", sql=f"SELECT * FROM {self.name(table)} WHERE {where}")
