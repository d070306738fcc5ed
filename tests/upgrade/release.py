"""What the release has stored: its archives, their servers' settings, and their expected rows."""

import base64
import datetime as dt
import json
import tarfile
from decimal import Decimal
from pathlib import Path

from tests.lake.conftest import local_lakes
from tests.lake.rig import s3_lake
from tests.waiting import eventually
from tools.warehouse import Warehouse

FIXTURES = Path(__file__).with_name("fixtures")
# The fixtures are opened long after they were written, and nothing in them may have expired.
CENTURY = dt.timedelta(days=36_500)
LASTING = dict.fromkeys(["load.label.retention", "lake.snapshot.retention"], f"{CENTURY.days}d")
ADMIN = "admin:admin-secret"
FIRST_GUEST = "guest:first-secret"
GUEST = "guest:changed-at-run-time"
LAKE_FOLDER = "release"


def node_settings(folder):
    """The first listener has no login. With two warehouses, neither is new tables' default."""
    return LASTING | {
        "bind.listeners": "FLUSS://127.0.0.1:0,CLIENT://127.0.0.1:0",
        "security.protocol.map": "CLIENT:sasl",
        "security.sasl.plain.credentials": f"{ADMIN},{FIRST_GUEST}",
        "authorizer.enabled": "true",
        "super.users": "User:admin",
        "datalake.paimon.warehouse": folder / "paimon",
        "datalake.delta.warehouse": folder / "delta",
    }


def lake_settings(folder, s3_address):
    """Iceberg's files name each other by absolute paths, so its warehouse is on S3."""
    return LASTING | local_lakes(folder) | s3_lake("iceberg", s3_address, LAKE_FOLDER)


def etcd_call(etcd, method, **fields):
    """Calls etcd's JSON gateway, whose keys and values are base64."""
    body = json.dumps({name: base64.b64encode(value).decode() for name, value in fields.items()})
    return json.loads(Warehouse(etcd.address).call("POST", f"/v3/kv/{method}", body))


def plain(value):
    """A value as JSON has it, in one form for all readers. An instant is its time in UTC."""
    match value:
        case list() | tuple():
            return [plain(each) for each in value]
        case dict():
            return {name: plain(each) for name, each in value.items()}
        case bytes():
            return value.hex()
        case dt.datetime() if value.tzinfo:
            return plain(value.astimezone(dt.UTC).replace(tzinfo=None))
        case dt.date() | dt.time() | Decimal():
            return str(value)
    return value


def in_order(rows):
    return sorted(plain(list(rows)), key=repr)


def rows_of(table):
    """An Arrow table's rows, without the columns that a lake adds."""
    names = [name for name in table.column_names if not name.startswith("__")]
    return in_order(list(row.values()) for row in table.select(names).to_pylist())


class Stored:
    """One archive, unpacked into `folder`.

    `tables` has the right rows of each table, which the writer worked out without Freshet. `keyed`
    names those on which writing a row again changes nothing, and `logs` those to which it adds one.
    `faulty` has the tables that the release left wrong, with the rows that it showed in `shown`.
    `facts` has all else that the writer noted."""

    def __init__(self, name, folder):
        self.folder = folder
        with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        self.facts = json.loads((folder / "expected.json").read_text())
        self.tables, self.keyed, self.logs, self.faulty = (
            self.facts.pop(part) for part in ("tables", "keyed", "logs", "faulty")
        )

    def check(self, db):
        for name, rows in self.tables.items():
            assert rows_of(db.arrow(f"FROM {name}")) == in_order(rows), name

    def write_more(self, db):
        """Writes each row again, and deletes one key of each keyed table."""
        for name in self.keyed + self.logs:
            db.sql(f"INSERT INTO {name} SELECT * FROM {name}")
        for name in self.logs:
            self.tables[name] *= 2
        for name in self.keyed:
            key = self.tables[name].pop()[0]
            assert db.value(f"DELETE FROM {name} WHERE id = {key}") == 1, name

    def await_rows(self, db, name, rows):
        """Waits for a job to leave these rows in a table."""
        self.tables[name] = rows
        eventually(lambda: rows_of(db.arrow(f"FROM {name}")) == in_order(rows))

    def finish_loads(self, db):
        """Repeats the load that was done, and decides those that are open."""
        assert (
            db.try_load("loaded", "77\tagain\t0", label="done")["Status"] == "Label Already Exists"
        )
        for label, decision in {"open": "commit", "unwanted": "abort", "large": "commit"}.items():
            assert db.decide(decision, label=label)["status"] == "Success"
        self.tables["bulk"] = self.facts["large_load"]
        rows = {row[0]: row for row in self.tables["loaded"] + self.facts["open_load"]}
        self.tables["loaded"] = list(rows.values())

    def move_seats(self, db):
        """Changes the source of the query that re-keys it, and waits for the sink."""
        db.sql("UPDATE seats SET seat = 7 WHERE id = 1; INSERT INTO seats VALUES (3, 3)")
        db.sql("DELETE FROM seats WHERE id = 2")
        self.tables["seats"] = [[1, 7], [3, 3]]
        self.await_rows(db, "by_seat", self.tables["seats"])
