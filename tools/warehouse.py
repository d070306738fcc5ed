"""Sends SQL and stream loads to a server's HTTP port, for tests and benchmarks."""

import base64
import http.client
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import IO, Any
from urllib.parse import urlencode

import pyarrow as pa

Body = str | bytes | IO[bytes] | Iterable[bytes]


class SqlError(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        error = json.loads(body)["error"]
        super().__init__(f"{status} {error['code']}: {error['message']}")


class Warehouse:
    """Each call has a connection of its own, so threads may share it."""

    def __init__(
        self, address: str, database: str = "fluss", login: str = "", patience: float | None = None
    ) -> None:
        self.address = address
        self.database = database
        self.patience = patience
        self.headers = {}
        if login:
            self.headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()

    @contextmanager
    def open(
        self, method: str, path: str, body: Body = b"", headers: Mapping[str, object] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        fields = self.headers | {name: str(value) for name, value in (headers or {}).items()}
        with closing(
            http.client.HTTPConnection(self.address, timeout=self.patience, blocksize=1 << 20)
        ) as connection:
            connection.request(
                method, path, body.encode() if isinstance(body, str) else body, fields
            )
            with connection.getresponse() as reply:
                yield reply

    def call(
        self, method: str, path: str, body: Body = b"", headers: Mapping[str, object] | None = None
    ) -> bytes:
        with self.open(method, path, body, headers) as reply:
            if reply.status != 200:
                raise SqlError(reply.status, reply.read())
            return reply.read()

    def result(self, sql: str, accept: str = "application/json", **session: object) -> bytes:
        query = urlencode({"database": self.database, **session})
        return self.call("POST", f"/v1/sql?{query}", sql, {"Accept": accept})

    def sql(self, sql: str, **session: object) -> list[list[Any]]:
        rows: list[list[Any]] = json.loads(self.result(sql, "application/json", **session))["rows"]
        return rows

    def value(self, sql: str, **session: object) -> object:
        [[value]] = self.sql(sql, **session)
        return value

    def records(self, sql: str, **session: object) -> list[dict[str, Any]]:
        lines = self.result(sql, "application/x-ndjson", **session).splitlines()
        return [json.loads(line) for line in lines]

    def arrow(self, sql: str) -> pa.Table:
        return pa.ipc.open_stream(
            self.result(sql, "application/vnd.apache.arrow.stream")
        ).read_all()

    def try_load(self, table: str, body: Body, **headers: object) -> dict[str, Any]:
        path = f"/api/{self.database}/{table}/_stream_load"
        reply: dict[str, Any] = json.loads(self.call("PUT", path, body, headers))
        return reply

    def load(self, table: str, body: Body, **headers: object) -> dict[str, Any]:
        reply = self.try_load(table, body, **headers)
        if reply["Status"] != "Success":
            raise RuntimeError(f"{reply['Status']}: {reply['Message']}")
        return reply

    def decide(self, operation: str, **headers: object) -> dict[str, str]:
        """The second phase of a load."""
        path = f"/api/{self.database}/_stream_load_2pc"
        fields = {"txn_operation": operation, **headers}
        reply: dict[str, str] = json.loads(self.call("PUT", path, b"", fields))
        return reply
