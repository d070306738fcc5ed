"""Runs PostgreSQL and MySQL on loopback, as sources of pipelines."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psycopg
import pymysql

from tools.ports import free_ports

USER = "mirror"
PASSWORD = "not: to be #shown"


def _program(name: str) -> Path:
    return Path(os.environ["FRESHET_DATABASES"]) / "bin" / name


class Session:
    """Outside BEGIN and COMMIT, each statement commits."""

    def __init__(self, connection: psycopg.Connection[Any] | pymysql.Connection) -> None:
        self._cursor = connection.cursor()

    def __call__(self, *statements: str) -> list[tuple[Any, ...]]:
        """The rows of the last."""
        for statement in statements:
            self._cursor.execute(statement)
        return list(self._cursor.fetchall()) if self._cursor.description else []


class Database(ABC):
    """After a restart it has the same port and data. USER may do anything."""

    kind: str
    errors: tuple[type[Exception], ...]

    def __init__(self, certificate: Path | None = None, options: Sequence[str] = ()) -> None:
        """The certificate's key is beside it. `options` are the server's own."""
        [self.port] = free_ports(1)
        # PostgreSQL's own user must be able to reach it.
        self.folder = Path(tempfile.mkdtemp(prefix=f"freshet-{self.kind}-"))
        self._options = list(options)
        self._tls = certificate is not None
        for suffix in (".crt", ".key") if certificate else ():
            assert certificate
            shutil.copy(certificate.with_suffix(suffix), self.folder / f"server{suffix}")
        self._process: subprocess.Popen[bytes]

    @abstractmethod
    def _initialize(self) -> None: ...
    @abstractmethod
    def _command(self) -> list[str | Path]: ...
    @abstractmethod
    def _connect(self, schema: str | None) -> psycopg.Connection[Any] | pymysql.Connection: ...
    @abstractmethod
    def _add_user(self) -> None: ...

    @contextmanager
    def session(self, schema: str | None = None) -> Iterator[Session]:
        """In MySQL a schema is a database."""
        connection = self._connect(schema)
        try:
            yield Session(connection)
        finally:
            with suppress(*self.errors):
                connection.close()

    def sql(self, *statements: str, schema: str | None = None) -> list[tuple[Any, ...]]:
        with self.session(schema) as session:
            return session(*statements)

    def start(self) -> Self:
        path = self.folder / "server.log"
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            # It refuses to start until all that a killed one has left has ended.
            with path.open("a") as log:
                command = [*self._command(), *self._options]
                self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)
            while self._process.poll() is None and time.monotonic() < deadline:
                with suppress(*self.errors):
                    self.sql("SELECT 1")
                    return self
                time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"{self.kind} did not start: {path.read_text()[-4000:]}")

    def kill(self) -> None:
        if self._process.poll() is None:
            pid = self._process.pid
            self._process.send_signal(signal.SIGSTOP)
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                with suppress(ProcessLookupError):
                    os.kill(int(child), signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def source(self, schema: str) -> dict[str, object]:
        """A pipeline's `source`, for all of a schema's tables."""
        login = {"username": USER, "password": PASSWORD}
        return {"type": self.kind, "hostname": "127.0.0.1", "port": self.port, **login} | {
            "tables": rf"{schema}.\.*"
        }

    def __getstate__(self) -> dict[str, object]:
        """Another process can connect, and no more."""
        return {"port": self.port, "folder": self.folder}

    def __enter__(self) -> Self:
        self._initialize()
        self.start()
        self._add_user()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)


class Postgres(Database):
    kind = "postgres"
    errors = (psycopg.OperationalError,)

    @staticmethod
    def _as_owner(name: str) -> list[str | Path]:
        """It refuses to run as root."""
        if os.getuid() != 0:
            return [_program(name)]
        owner = ["--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        return ["setpriv", *owner, _program(name)]

    def _initialize(self) -> None:
        for path in [self.folder, *self.folder.iterdir()]:
            path.chmod(0o700 if path.is_dir() else 0o600)
            if os.getuid() == 0:
                shutil.chown(path, "nobody")
        data = self.folder / "data"
        options = ["-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync", "-D", str(data)]
        subprocess.run([*self._as_owner("initdb"), *options], check=True, capture_output=True)
        (data / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )

    def _command(self) -> list[str | Path]:
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "wal_level": "logical",
            "max_replication_slots": 40,
            "max_wal_senders": 40,
            "timezone": "Asia/Kolkata",
            "datestyle": "German",
            "ssl": "on" if self._tls else "off",
            "ssl_cert_file": self.folder / "server.crt",
            "ssl_key_file": self.folder / "server.key",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [*self._as_owner("postgres"), "-D", self.folder / "data", *options]

    def _connect(self, schema: str | None) -> psycopg.Connection[Any]:
        return psycopg.connect(
            f"host=127.0.0.1 port={self.port} user=postgres sslmode=disable gssencmode=disable",
            options=f"-c search_path={schema or 'public'} -c datestyle=ISO -c timezone=UTC",
            autocommit=True,
            prepare_threshold=None,
        )

    def _add_user(self) -> None:
        self.sql(f"CREATE ROLE {USER} LOGIN SUPERUSER REPLICATION PASSWORD '{PASSWORD}'")

    def source(self, schema: str) -> dict[str, object]:
        return super().source(schema) | {"tables": rf"postgres.{schema}.\.*", "slot.name": schema}


class Mysql(Database):
    kind = "mysql"
    errors = (pymysql.OperationalError, pymysql.InterfaceError)

    def _basics(self) -> list[str | Path]:
        user = ["--user=root"] if os.getuid() == 0 else []
        return [_program("mysqld"), "--no-defaults", *user, f"--datadir={self.folder}/data"]

    def _initialize(self) -> None:
        subprocess.run([*self._basics(), "--initialize-insecure"], check=True, capture_output=True)

    def _command(self) -> list[str | Path]:
        settings = {
            "port": self.port,
            "bind-address": "127.0.0.1",
            "socket": self.folder / "socket",
            "mysqlx": "OFF",
            "server-id": 1,
            "log-bin": "binlog",
            "gtid-mode": "ON",
            "enforce-gtid-consistency": "ON",
            "default-time-zone": "+05:30",
        }
        if self._tls:
            settings |= {
                "ssl-cert": self.folder / "server.crt",
                "ssl-key": self.folder / "server.key",
            }
        return [*self._basics(), *(f"--{name}={value}" for name, value in settings.items())]

    def _connect(self, schema: str | None) -> pymysql.Connection:
        return pymysql.connect(
            unix_socket=str(self.folder / "socket"),
            user="root",
            database=schema,
            autocommit=True,
            ssl_disabled=True,
            init_command="SET time_zone = '+00:00', cte_max_recursion_depth = 100000000",
        )

    def _add_user(self) -> None:
        self.sql(f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'", f"GRANT ALL ON *.* TO {USER}")


def numbers(database: Database, first: int, last: int) -> str:
    """A table of them for FROM, whose column is n."""
    if database.kind == "postgres":
        return f"generate_series({first}, {last}) AS numbers (n)"
    rest = f"SELECT n + 1 FROM each_one WHERE n < {last}"
    return (
        f"(WITH RECURSIVE each_one (n) AS (SELECT {first} UNION ALL {rest}) TABLE each_one) AS ns"
    )
