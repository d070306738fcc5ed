"""Other clients, each in a process that takes calls as lines of JSON.

A row is a list. Bytes are hex, a decimal is text, a date is days, a time is milliseconds, a
timestamp is [milliseconds, nanoseconds], and a map is a list of pairs. A scanned record is
[partition, bucket, offset, change, row].
"""

import functools
import json
import subprocess

import pytest

from tools import java
from tools.server import BUILD, ROOT

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class AgentError(Exception):
    pass


def fails(*texts):
    return pytest.raises(AgentError, match="(?s)" + ".*".join(texts))


class Agent:
    def __init__(self, command):
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            self._process.communicate(timeout=30)
        finally:
            self._process.kill()
        assert failure or self._process.returncode == 0

    def send(self, call, **arguments):
        print(json.dumps({"call": call, **arguments}), file=self._process.stdin, flush=True)

    def receive(self):
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise AgentError(reply["error"])
        return reply["result"]

    def call(self, call, **arguments):
        self.send(call, **arguments)
        return self.receive()

    def write(self, table, rows, **options):
        self.call("write", table=table, rows=rows, **options)

    def find(self, table, *key, **options):
        """The rows that one key has."""
        return self.call("lookup", table=table, rows=[key], **options)[0]

    def scan(self, table, count, **options):
        records = self.call("scan", table=table, count=count, **options)
        assert len(records) == count
        return sorted(records, key=lambda record: record[:3])

    def rows(self, table, count, **options):
        return [record[4] for record in self.scan(table, count, **options)]

    def changes(self, table, count, **options):
        return [(record[3], record[4]) for record in self.scan(table, count, **options)]


def _java(names, jars):
    sources = [ROOT / "tests" / "java" / f"{name}.java" for name in [*names, "Agent"]]
    return java.command(sources, jars, QUICK_START)


class Native(Agent):
    """Freshet's C++ client."""

    def __init__(self):
        super().__init__([BUILD / "bin" / "client_agent"])

    def connect(self, address, **settings):
        self.call("connect", address=address, **settings)
        return self


class Java(Agent):
    """Fluss's Java client. A method in camel case is one of its Admin."""

    def __init__(self, version):
        super().__init__(_java(["ClientAgent", "Calls", "Values"], java.client_jars(version)))
        self.version = version

    def connect(self, address, user=None):
        settings = {"bootstrap.servers": address, "client.lookup.batch-timeout": "1ms"}
        if user:
            settings["client.security.protocol"] = "sasl"
            settings["client.security.sasl.mechanism"] = "plain"
            settings["client.security.sasl.username"] = user
            settings["client.security.sasl.password"] = f"{user}-secret"
        self.call("connect", settings=settings)
        return self

    def __getattr__(self, method):
        return functools.partial(self._admin, method)

    def _admin(self, method, *arguments):
        return self.call("admin", method=method, arguments=arguments)

    def create(self, table, columns, **options):
        self.createTable(table, descriptor(columns, **options), False)
        return table


class Flink(Agent):
    def __init__(self, version, connectors=(), bare=()):
        super().__init__(_java(["FlinkAgent"], java.flink_jars(version, connectors, bare)))

    def connect(self, address, mode="streaming", settings=None):
        hosts = ["rest.address", "rest.bind-address", "jobmanager.rpc.address"]
        hosts += ["jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"]
        local = dict.fromkeys(hosts, "127.0.0.1") | {"rest.bind-port": 0, "parallelism.default": 2}
        self.call("connect", settings=local | {"execution.runtime-mode": mode} | (settings or {}))
        self.sql(f"CREATE CATALOG c WITH ('type' = 'fluss', 'bootstrap.servers' = '{address}')")
        self.sql("USE CATALOG c")
        return self

    def sql(self, sql):
        return [row[1:] for row in self.call("execute", sql=sql)]


def data_type(spec):
    return {"type": spec} if isinstance(spec, str) else spec


def descriptor(columns, key=(), buckets=1, partition_key=(), properties=None, **schema):
    """`columns` gives each name a type, or a type and an aggregation function."""
    described = []
    for name, spec in columns.items():
        kind, function = spec if isinstance(spec, tuple) else (spec, None)
        described.append({"name": name, "data_type": data_type(kind)})
        if function:
            described[-1]["agg_function"] = data_type(function)
    if key:
        schema["primary_key"] = key
    return {
        "version": 1,
        "schema": {"version": 1, "columns": described, **schema},
        "partition_key": partition_key,
        "bucket_key": [],
        "bucket_count": buckets,
        "properties": properties or {},
        "custom_properties": {},
    }
