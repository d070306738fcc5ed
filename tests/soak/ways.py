"""Each way into and out of a server, as a step that is repeated while the server is being killed.

The ways into `events` number their rows from 0, so a count and a sum show a lost or doubled one.
"""

import contextlib
import http.client
import itertools
import os
import random
import time
from collections import Counter

import pyarrow as pa

from tests.batches import read_log
from tests.commands import freshet
from tests.wire import Wire
from tools.warehouse import SqlError

BATCH = 250
KEYS = 200_000
ACCOUNTS = 1000
EVENTS = pa.schema([("way", pa.string()), ("id", pa.int64()), ("text", pa.string())])
AWAY = (OSError, http.client.HTTPException)


def persist(attempt):
    """Repeats it until the server has been there for all of it."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return attempt()
        except (*AWAY, ValueError):
            # A server that is starting answers with text, which is not an error's JSON.
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class Ways:
    def __init__(self, server, db, topics, folder):
        self.server, self.db, self.topics, self.folder = server, db, topics, folder
        self.sent = Counter()
        self.acknowledged = Counter()
        self.versions = {}
        self.offsets = Counter()
        self.subscribed = Counter()
        self.subscribed_sums = Counter()
        self.random = random.Random(1)

    @contextlib.contextmanager
    def batch(self, way):
        first = self.sent[way]
        self.sent[way] += BATCH
        yield [[way, number, os.urandom(12).hex()] for number in range(first, first + BATCH)]
        self.acknowledged[way] = self.sent[way]

    def append(self, client):
        with self.batch("append") as rows:
            client.write("fluss.events", rows)

    def upsert(self, client):
        keys = self.random.sample(range(KEYS), 8 * BATCH)
        rows = [[key, self.versions.get(key, 0) + 1, os.urandom(60).hex()] for key in keys]
        client.write("fluss.state", rows)
        self.versions.update((key, version) for key, version, _ in rows)
        assert client.find("fluss.state", keys[0]) == rows[:1]

    def _load(self, rows, **headers):
        body = "".join("\t".join(map(str, row)) + "\n" for row in rows)
        label = f"{rows[0][0]}-{rows[0][1]}"
        reply = persist(lambda: self.db.try_load("events", body, label=label, **headers))
        assert reply["Status"] == "Success" or reply["ExistingJobStatus"] != "RUNNING", reply
        return label

    def stream_load(self):
        with self.batch("load") as rows:
            self._load(rows)

    def two_phase_load(self):
        with self.batch("two-phase") as rows:
            label = self._load(rows, two_phase_commit="true")
            reply = persist(lambda: self.db.decide("commit", label=label))
            assert reply["status"] == "Success" or "already visible" in reply["msg"], reply

    def load_label(self):
        def submit():
            try:
                self.db.sql(f"LOAD LABEL {label} (DATA INFILE('{path}') INTO TABLE events)")
            except SqlError as error:
                assert "already been used" in str(error)
            return b"VISIBLE" in self.db.call("GET", f"/api/fluss/get_load_state?label={label}")

        with self.batch("job") as rows:
            label, path = f"job{rows[0][1]}", self.folder / "files" / "rows.csv"
            path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
            while not persist(submit):
                time.sleep(0.1)

    def insert(self):
        def attempt():
            # A statement has no label, so only its rows tell whether it was applied.
            if next(tries) == 0 or not self.db.value(f"SELECT count(*) FROM events WHERE {own}"):
                self.db.sql(f"INSERT INTO events VALUES {values}")

        with self.batch("insert") as rows:
            tries, own = itertools.count(), f"way = 'insert' AND id >= {rows[0][1]}"
            values = ", ".join(str(tuple(row)) for row in rows)
            persist(attempt)

    def kafka(self):
        with self.batch("kafka") as rows:
            self.topics.write(
                "incoming", *(dict(zip(EVENTS.names, row, strict=True)) for row in rows)
            )

    def transfer(self, mirror):
        with mirror.session() as session:
            for _ in range(10):
                payer, payee = self.random.sample(range(1, ACCOUNTS + 1), 2)
                change = "UPDATE t SET balance = balance + {} WHERE id = {}"
                session("BEGIN", change.format(-7, payer), change.format(7, payee), "COMMIT")
        assert persist(lambda: mirror.db.sql("SELECT count(*), sum(balance) FROM t")) == [
            [ACCOUNTS, 0]
        ]

    def subscribe(self, table):
        with contextlib.suppress(*AWAY), Wire(self.server.address) as wire:
            for bucket in range(4):
                while records := list(
                    read_log(wire.fetch(table, self.offsets[bucket], bucket=bucket).records, EVENTS)
                ):
                    for offset, _, row in records:
                        assert offset <= self.offsets[bucket]
                        if offset == self.offsets[bucket]:
                            self.offsets[bucket] += 1
                            self.subscribed[row["way"]] += 1
                            self.subscribed_sums[row["way"]] += row["id"]

    def query(self):
        least = self.acknowledged.copy()
        del least["kafka"]
        found = dict(persist(lambda: self.db.sql("SELECT way, count(*) FROM events GROUP BY way")))
        for way, count in least.items():
            assert count <= found[way] <= self.sent[way], way
            assert found[way] % BATCH == 0 or way == "append", way
        for way, count in persist(
            lambda: self.db.sql("SELECT way, sum(n) FROM totals GROUP BY way")
        ):
            assert count <= self.sent[way], way

    def back_up(self):
        try:
            freshet("backup", self.folder / "backups", "--server", self.server.http, "--keep=2")
        except AssertionError as error:
            if not any(text in str(error) for text in ("no server", "request to", "starting")):
                raise
