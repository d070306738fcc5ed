"""Each bad request gets an error or a closed connection, stores nothing and disturbs no one."""

import contextlib
import select
import struct

import pyarrow as pa
import pytest

from tests.batches import (
    arrow_message,
    compacted,
    kv_batch,
    kv_record,
    log_batch,
    seal,
    seal_kv,
    varint,
)
from tests.client import EVENTS, event
from tests.refusals import wire_error
from tests.waiting import eventually
from tests.wire import RETRIED, Wire, WireError, fetch_fields, frame, request, write_fields
from tools.server import Server, memory_of

ROWS = [event(number) for number in range(10)]
ARROW = arrow_message(ROWS)
PLAIN = arrow_message(ROWS, compression=None)
ROW = compacted(event(1))
GOOD = kv_record(b"\2", compacted(event(2)))


def flip_last(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def other_schema(*types):
    schema = pa.schema(list(zip("abcd", types, strict=False)))
    return arrow_message([dict.fromkeys(schema.names)] * 10, schema, compression=None)


def with_body_length(message, change):
    """Also changes every buffer's position or length that has the same value."""
    length = pa.ipc.read_message(message).body.size
    return message.replace(struct.pack("<q", length), struct.pack("<q", length + change))


BAD_LOG_BATCHES = {
    "no bytes": b"",
    "half a header": log_batch(ROWS)[:30],
    "shorter than it says": log_batch(ROWS)[:-1],
    "bytes after it": log_batch(ROWS) + b"xx",
    "an unknown magic": log_batch(ROWS)[:12] + b"\x09" + log_batch(ROWS)[13:],
    "noise": seal(bytes(range(256)), 10),
    "no Arrow bytes": seal(b"", 10),
    "metadata cut short": seal(ARROW[:40], 10),
    "metadata beyond the batch": seal(ARROW[:4] + struct.pack("<i", 1 << 30) + ARROW[8:], 10),
    "body cut short": seal(ARROW[:-16], 10),
    "body beyond the batch": seal(with_body_length(ARROW, 4096), 10),
    "buffers beyond the body": seal(with_body_length(PLAIN, -16)[:-16], 10),
    "more rows than Arrow has": seal(ARROW, 11),
    "fewer rows than Arrow has": seal(ARROW, 9),
    "a negative count": seal(ARROW, -10),
    "offsets that disagree with the count": seal(ARROW, 10, delta=500),
    "change types left out": seal(ARROW, 10, attributes=0),
    "fewer columns": seal(other_schema(pa.int32(), pa.string()), 10),
    "more columns": seal(other_schema(*EVENTS.types, pa.int8()), 10),
    "a narrower column": seal(other_schema(pa.int32(), pa.string(), pa.int8()), 10),
    "a schema message": seal(EVENTS.serialize().to_pybytes(), 10),
    "an unknown schema": seal(ARROW, 10, schema_id=2),
    "a good batch, then a bad one": log_batch(ROWS) + seal(ARROW, 11),
}
BAD_KV_BATCHES = {
    "no bytes": b"",
    "half a header": kv_batch(ROWS)[:20],
    "shorter than it says": kv_batch(ROWS)[:-1],
    "more records than it has": seal_kv(GOOD, 2),
    "fewer records than it has": seal_kv(GOOD + GOOD, 1),
    "a negative count": seal_kv(GOOD, -1),
    "a record beyond the batch": seal_kv(GOOD + struct.pack("<i", 1000) + b"\1\1", 2),
    "a key beyond the record": seal_kv(GOOD + struct.pack("<i", 2) + b"\x7f\1", 2),
    "a row cut short": seal_kv(GOOD + kv_record(b"\1", ROW[:-1]), 2),
    "bytes after the row": seal_kv(GOOD + kv_record(b"\1", ROW + b"\0"), 2),
    "text beyond the row": seal_kv(GOOD + kv_record(b"\1", b"\0\1" + varint(1 << 30) + b"a"), 2),
    "an endless number": seal_kv(GOOD + kv_record(b"\1", b"\0" + b"\xff" * 30), 2),
    "a null key column": seal_kv(GOOD + kv_record(b"\1", b"\1\1a\1"), 2),
    "an unknown schema": seal_kv(GOOD, 1, schema_id=2),
}


@pytest.mark.parametrize("fault", BAD_LOG_BATCHES)
def test_a_malformed_log_batch_is_refused_for_good(wire, fault):
    table = wire.create()
    with pytest.raises(WireError) as caught:
        wire.produce(table, BAD_LOG_BATCHES[fault])
    assert caught.value.code not in RETRIED
    assert wire.produce(table, log_batch(ROWS)) == 0


@pytest.mark.parametrize("fault", BAD_KV_BATCHES)
def test_a_malformed_kv_batch_is_refused_for_good(wire, fault):
    table = wire.create(key=["id"])
    with pytest.raises(WireError) as caught:
        wire.put(table, BAD_KV_BATCHES[fault])
    assert caught.value.code not in RETRIED
    assert wire.lookup(table, [b"\2"]) == [None]
    assert wire.put(table, seal_kv(GOOD, 1)) == 1


def test_a_wrong_crc_is_refused_on_both_kinds_of_batch(wire):
    log, keyed = wire.create(), wire.create(key=["id"])
    with wire_error(14, "CRC"):
        wire.produce(log, flip_last(log_batch(ROWS)))
    with wire_error(14, "CRC"):
        wire.put(keyed, flip_last(kv_batch(ROWS)))
    assert wire.offset(log) == wire.offset(keyed) == 0


def test_a_bad_batch_does_not_fail_the_others_of_its_request(wire):
    table = wire.create(buckets=2)
    reply = wire.call("produce", **write_fields(table, {0: b"x", 1: log_batch(ROWS), 2: b""}))
    assert [bucket.error_code for bucket in reply.buckets] == [-1, 0, -1]
    assert [wire.offset(table, bucket=bucket) for bucket in (0, 1)] == [0, 10]


def test_a_write_of_the_wrong_kind_is_refused(wire):
    with pytest.raises(WireError, match="takes upserts"):
        wire.produce(wire.create(key=["id"]), log_batch(ROWS))
    with wire_error(20):
        wire.put(wire.create(), kv_batch(ROWS))
    with wire_error(18):
        wire.produce(wire.create(), log_batch(ROWS), acks=2)


@pytest.mark.parametrize(("key", "version"), [(999, 0), (1013, 0), (-1, 0), (1012, 9), (1012, -1)])
def test_an_unknown_key_or_version_is_answered(wire, key, version):
    wire.send(frame(key, version=version, request_id=77))
    with wire_error(2):
        wire.receive()
    assert wire.last_id == 77
    assert wire.call("metadata").tablet_servers


def test_every_advertised_call_answers_a_malformed_body(wire):
    for api in wire.call("api_versions", client_name="t", client_version="1").apis:
        wire.send(frame(api.key, b"\x0a\x7fshort", api.max_version, request_id=api.key))
        with wire_error(-1):
            wire.receive()
        assert wire.last_id == api.key


@pytest.mark.parametrize("length", [-1, 0, 7])
def test_an_impossible_length_closes_the_connection(wire, length):
    wire.send(struct.pack(">i", length) + bytes(8))
    with pytest.raises(ConnectionResetError):
        wire.receive()


def test_a_frame_cut_short_stores_nothing(shared, wire):
    table = wire.create()
    whole = request("produce", **write_fields(table, log_batch(ROWS)))
    for size in [1, 11, 12, len(whole) - 1]:
        with Wire(shared.address) as cut:
            cut.send(whole[:size])
            assert wire.offset(table) == 0
    for byte in whole:
        wire.send(bytes([byte]))
    assert wire.receive("produce").buckets[0].offset == 0


def test_an_oversized_frame_is_refused_before_it_has_arrived(wire):
    size = 70 << 20
    wire.send(struct.pack(">ihhi", size + 8, 1014, 0, 5))
    with wire_error(13, "max-request-size"):
        wire.receive()
    wire.send(bytes(size))
    assert wire.call("metadata").tablet_servers


def test_a_deeply_nested_schema_is_refused(wire):
    nested = '{"type":"ARRAY","element_type":' * 50_000 + '{"type":"INTEGER"}' + "}" * 50_000
    text = f'{{"version":1,"schema":{{"columns":[{{"name":"a","data_type":{nested}}}]}}}}'
    with wire_error(15, "nest"):
        wire.create(descriptor=text.encode())


def test_an_idle_connection_is_closed(tmp_path):
    with Server(tmp_path, {"netty.connection.max-idle-time": "200ms"}) as server:
        with Wire(server.address) as wire, pytest.raises(ConnectionResetError):
            wire.receive()
        eventually(lambda: server.metric("freshet_connections") == 0)


@pytest.mark.release_only
def test_clients_that_stop_reading_hold_bounded_memory(tmp_path):
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path, {"server.memory": "256mb"}))
        wire = stack.enter_context(Wire(server.address))
        table = wire.create()
        wire.produce(table, log_batch([event(1, "x" * 1_000_000)], compression=None))
        # A projection is built in memory, so each of these asks for 2 GB.
        fetches = request("fetch", **fetch_fields(table, 0, columns=[1])) * 2000
        stuck = [stack.enter_context(Wire(server.address)) for _ in range(20)]
        for client in stuck:
            client.socket.send(fetches)
        for client in stuck:
            assert select.select([client.socket], [], [], 100)[0]
        assert wire.produce(table, log_batch(ROWS)) == 1
        assert wire.fetch(table, 1).records
        assert memory_of(server.process.pid, "VmHWM") < 256 << 20


@pytest.mark.release_only
def test_clients_that_stop_sending_hold_bounded_memory(tmp_path):
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path, {"server.memory": "256mb"}))
        for _ in range(20):
            client = stack.enter_context(Wire(server.address))
            client.socket.settimeout(0.1)
            with contextlib.suppress(TimeoutError):
                client.send(frame(1014, bytes(30 << 20))[:-1])
        wire = stack.enter_context(Wire(server.address))
        assert wire.produce(wire.create(), log_batch(ROWS)) == 0
        assert memory_of(server.process.pid, "VmHWM") < 256 << 20
