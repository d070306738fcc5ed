"""Topics as confluent-kafka and Kafka's Java client see them, and queries as SQL shows them."""

import json
import subprocess
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.agents import QUICK_START
from tests.waiting import eventually
from tools import kafka
from tools.server import ROOT


def as_bytes(value):
    return json.dumps(value).encode() if isinstance(value, dict) else value


class Topics:
    def __init__(self, address):
        self.address = address
        self.settings = {"bootstrap.servers": address, "enable.metrics.push": False, "log_level": 0}
        self.admin = AdminClient(self.settings)
        self.producer = Producer(self.settings | {"enable.idempotence": True})

    def create(self, topic, partitions=3, **settings):
        self.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
        eventually(lambda: self.partitions(topic) == partitions)
        return topic

    def partitions(self, topic):
        return len(self.admin.list_topics(topic, timeout=30).topics[topic].partitions)

    def groups(self):
        return [each.group_id for each in self.admin.list_consumer_groups().result().valid]

    def write(self, topic, *records):
        """Each is a value, or a pair of a value and other arguments of produce()."""
        failures = []
        for record in records:
            value, more = record if isinstance(record, tuple) else (record, {})
            self.producer.produce(
                topic, as_bytes(value), on_delivery=lambda error, _: failures.append(error), **more
            )
        assert self.producer.flush(60) == 0
        assert not any(failures)

    def read(self, topic):
        """All that is committed, partition by partition."""
        settings = {"group.id": "none", "enable.auto.commit": False, "enable.partition.eof": True}
        quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        left = self.partitions(topic)
        records = []
        with closing(Consumer(self.settings | settings | quick)) as consumer:
            consumer.assign([TopicPartition(topic, i, OFFSET_BEGINNING) for i in range(left)])
            ended = set()
            while len(ended) < left:
                record = consumer.poll(60)
                if record.error():
                    assert record.error().code() == KafkaError._PARTITION_EOF
                    ended.add(record.partition())
                else:
                    records.append(record)
        return sorted(records, key=lambda record: (record.partition(), record.offset()))

    def expect(self, topic, count):
        eventually(lambda: len(self.read(topic)) >= count)
        records = self.read(topic)
        assert len(records) == count
        return records

    def pairs(self, topic, count):
        return [(record.key(), record.value()) for record in self.expect(topic, count)]

    def values(self, topic, count):
        return [json.loads(record.value()) for record in self.expect(topic, count)]

    def read_by_java(self, topic, *twin):
        """Each record's partition, key and value, and its key's partition in the twin."""
        command = kafka.program(ROOT / "tests" / "java" / "KafkaCheck.java", QUICK_START)
        lines = subprocess.check_output([*command, self.address, topic, *twin], text=True)
        records = [
            (int(ours), *(None if each == "-" else bytes.fromhex(each) for each in both), int(own))
            for ours, *both, own in (line.split(" ") for line in lines.splitlines())
        ]
        return sorted(records, key=lambda record: record[0])


def create_store(db, address, name="events", more=""):
    db.sql(
        f"CREATE STORE {name} WITH ('type' = KAFKA, 'uris' = '{address}', "
        f"'tls.disabled' = TRUE{more})"
    )


class Query:
    def __init__(self, db, statement):
        self.db = db
        [[self.id, _]] = db.sql(statement)

    def status(self):
        [status] = self.db.records(f"DESCRIBE QUERY {self.id}")
        return status

    def until(self, **wanted):
        def holds():
            status = self.status()
            assert status["state"] != "ERRORED" or wanted.get("state") == "ERRORED", status
            return wanted.items() <= status.items()

        eventually(holds)
        return self.status()

    def error(self):
        return self.until(state="ERRORED")["error"]
