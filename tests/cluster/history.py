"""Bare clients that note all that they are told, and the checker of what they have noted.

Each writer has one key, and counts its score up from 1, a batch for each. So its rows in a log must
be exactly 1, 2, 3 and so on, and a lookup's score says how recent it is.
"""

import contextlib
import http.client
import itertools
import json
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.background import Background
from tests.batches import ids_in, key_of, kv_batch, log_batch, read_log
from tests.wire import RETRIED, Wire, WireError, checked
from tools.warehouse import SqlError, Warehouse

UPDATE_BEFORE = 2
BUCKETS = 3
PATIENCE = 2
# A server that is starting or stopping does not answer in JSON.
UNAVAILABLE = (OSError, http.client.HTTPException, json.JSONDecodeError, SqlError)


@dataclass
class History:
    """Of one bucket."""

    acknowledged: dict = field(default_factory=lambda: defaultdict(int))  # The last, by key.
    offsets: list = field(default_factory=list)  # Of appends: offset, key, score.
    shown: dict = field(default_factory=lambda: defaultdict(int))  # The most, by key.
    lookups: list = field(default_factory=list)  # Key, the least that it may have, what it had.
    fetched: list = field(default_factory=list)  # Offset, key, score.

    def violations(self, log):
        """`log` is the bucket's at the end, as the offset, key and score of each new row."""
        scores = defaultdict(list)
        for _, key, score in log:
            scores[key].append(score)
        for key, found in scores.items():
            if len(set(found)) < len(found):
                yield f"doubled: a row of key {key}"
            if found != sorted(found):
                yield f"reordered: the rows of key {key}"
        for key, last in self.acknowledged.items():
            if missing := set(range(1, last + 1)) - set(scores[key]):
                yield f"lost: {len(missing)} rows of key {key}, from {min(missing)}"
        for what, rows in {"acknowledged": self.offsets, "fetched": self.fetched}.items():
            if moved := set(rows) - set(log):
                yield f"lost: {min(moved)} was {what}, and is not there"
        for key, least, found in self.lookups:
            if found < least:
                yield f"stale: key {key} had {found} after {least}"


def new_rows(records):
    return [(at, row["id"], row["score"]) for at, kind, row in records if kind != UPDATE_BEFORE]


def score_of(value):
    """Of a stored row whose key is below 128, and whose name is empty."""
    return sum((byte & 127) << 7 * i for i, byte in enumerate(value[5:]))


class Bucket:
    """Clients of one bucket."""

    def __init__(self, cluster, table, index, keyed):
        self.cluster, self.table, self.index, self.keyed = cluster, table, index, keyed
        self.keys = ids_in(index, BUCKETS, 2)
        self.history = History()

    def _attempts(self, step, addresses, stop):
        """Calls `step` with a connection until stopped. A failure leads to the next address."""
        for address in addresses:
            if stop.is_set():
                return
            try:
                with Wire(address) as wire:
                    wire.socket.settimeout(PATIENCE)
                    while not stop.is_set():
                        step(wire)
            except WireError as error:
                assert error.code in RETRIED, error
            except OSError:
                pass
            time.sleep(0.03)

    def _everywhere(self):
        while True:
            yield from [node.address for node in self.cluster.nodes if node.listeners]

    def write(self, key, writer, stop):
        def step(wire):
            score = self.history.acknowledged[key] + 1
            rows = [{"id": key, "name": "", "score": score}]
            if self.keyed:
                wire.put(self.table, {self.index: kv_batch(rows, writer, score - 1)})
            else:
                offset = wire.produce(self.table, {self.index: log_batch(rows, writer, score - 1)})
                self.history.offsets.append((offset, key, score))
            self.history.acknowledged[key] = score
            time.sleep(0.03)

        self._attempts(step, self._everywhere(), stop)

    def read(self, node, stop):
        """It asks only that node, which is where a deposed leader would show."""
        history, keys, seen = self.history, self.keys, [0]

        def look_up(wire):
            least = [max(history.acknowledged[key], history.shown[key]) for key in keys]
            for key, before, found in zip(keys, least, self.scores(wire), strict=True):
                history.lookups.append((key, before, found))
                history.shown[key] = max(history.shown[key], found)
            time.sleep(0.08)

        def fetch(wire):
            reply = wire.fetch(self.table, seen[0], wait_ms=100, bucket=self.index)
            if rows := new_rows(read_log(reply.records)):
                history.fetched += rows
                seen[0] = rows[-1][0] + 1
            time.sleep(0.08)

        self._attempts(look_up if self.keyed else fetch, iter(lambda: node.address, None), stop)

    def scores(self, wire):
        part = {"bucket_id": self.index, "keys": [key_of(key) for key in self.keys]}
        reply = wire.call("lookup", table_id=self.table, buckets=[part])
        return [score_of(entry.value) for entry in checked(reply.buckets[0]).values]


class Loads:
    """Labelled loads that span the buckets of a log table and of a keyed one, through any node.

    Load n of a loader has ROWS rows in the first, and then sets its ROWS keys in the second to n.
    """

    ROWS = 12
    LOADERS = (0, 1, 2)

    def __init__(self, cluster):
        self.cluster, self.faults, self.last = cluster, [], {}
        self.acknowledged = {(t, who): 0 for t in ("loaded", "latest") for who in self.LOADERS}
        # A node that is away for long falls behind their logs, and is cloned.
        options = "'bucket.num' = '3', 'table.replication.factor' = '3', 'table.log.ttl' = '1s'"
        for table, key in (("loaded", ""), ("latest", ", PRIMARY KEY (who, i)")):
            columns = f"who INT, n INT, i INT, pad STRING{key}"
            cluster.any.db.sql(f"CREATE TABLE {table} ({columns}) WITH ({options})")

    def _try(self, db, table, who, n):
        """Returns whether it is known to be in. The last loader has two phases."""
        pad = "x" * (30_000 if n % 20 == 0 else 1)
        body = "".join(f"{who}\t{n}\t{i}\t{pad}\n" for i in range(self.ROWS))
        label, two_phase = f"{table}-{who}-{n}", who == self.LOADERS[-1]
        reply = db.try_load(table, body, label=label, two_phase_commit=two_phase)
        self.last[who] = [reply["Message"]]
        if two_phase:
            decision = db.decide("commit", label=label)
            self.last[who].append(decision["msg"])
            return decision["status"] == "Success" or "already visible" in decision["msg"]
        return reply["Status"] == "Success" or reply.get("ExistingJobStatus") == "FINISHED"

    def write(self, who, stop):
        nodes = itertools.cycle(self.cluster.nodes[who:] + self.cluster.nodes[:who])
        for n, table in ((n, t) for n in itertools.count(1) for t in ("loaded", "latest")):
            while self.acknowledged[table, who] < n:
                if stop.wait(0.15):
                    return
                with contextlib.suppress(*UNAVAILABLE):
                    if self._try(Warehouse(next(nodes).http, patience=PATIENCE), table, who, n):
                        self.acknowledged[table, who] = n

    def violations(self, db):
        before = dict(self.acknowledged)
        query = "SELECT '{0}', who, min(n), max(n), count(*), count(DISTINCT (n, i)) FROM {0}"
        rows = db.sql(
            " UNION ALL ".join(f"{query} GROUP BY who".format(t) for t in ("loaded", "latest"))
        )
        found = {(table, who): rest for table, who, *rest in rows}
        for (table, who), least in before.items():
            first, last, count, distinct = found.get((table, who), (0, 0, 0, 0))
            wanted = self.ROWS * (last if table == "loaded" else min(last, 1))
            if count > distinct:
                yield f"doubled: {count - distinct} rows of loader {who} in {table}"
            if distinct != wanted or (table == "latest" and first != last):
                yield f"torn: loader {who} has {distinct} rows in {table}, of {first} to {last}"
            if last < least:
                yield f"lost: loader {who} has load {last} in {table}, after {least}"

    def read(self, node, stop):
        while not stop.wait(1.5):
            with contextlib.suppress(*UNAVAILABLE):
                found = list(self.violations(Warehouse(node.http, patience=PATIENCE)))
                self.faults += [f"{text}, at {time.strftime('%X')}" for text in found]


@contextlib.contextmanager
def working(buckets, loads):
    """Runs a writer for each key of each bucket, the loaders, and readers for each node."""
    with Background() as background:
        start, stop = background.start, background.stop
        for bucket in buckets:
            with Wire(bucket.cluster.any.address) as wire:
                for key in bucket.keys:
                    start(bucket.write, key, wire.new_writer(), stop)
            for node in bucket.cluster.nodes:
                start(bucket.read, node, stop)
        for who, node in zip(loads.LOADERS, loads.cluster.nodes, strict=True):
            start(loads.write, who, stop)
            start(loads.read, node, stop)
        yield
