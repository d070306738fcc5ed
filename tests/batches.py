"""Fluss's batches, written and read with PyArrow and none of the server's code."""

import itertools
import struct

import google_crc32c
import pyarrow as pa

from tests.client import EVENTS

LOG_HEADER_SIZE = 48


def arrow_message(rows, schema=EVENTS, compression="zstd"):
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, schema, options=options) as writer:
        writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
    messages = list(pa.ipc.MessageReader.open_stream(sink.getvalue()))
    return messages[1].serialize().to_pybytes()


def seal(payload, count, writer=-1, sequence=-1, schema_id=1, attributes=1, delta=None):
    """A log batch with the right length and CRC around any payload."""
    delta = max(count - 1, 0) if delta is None else delta
    body = struct.pack("<hBiqii", schema_id, attributes, delta, writer, sequence, count) + payload
    return struct.pack("<qiBqI", 0, len(body) + 13, 0, 0, google_crc32c.value(body)) + body


def log_batch(rows, writer=-1, sequence=-1, compression="zstd"):
    return seal(arrow_message(rows, compression=compression), len(rows), writer, sequence)


def read_log(records, schema=EVENTS):
    """Yields the offset, change type and row of each record."""
    records = memoryview(records)
    while records:
        base, length = struct.unpack_from("<qi", records)
        batch, records = bytes(records[: length + 12]), records[length + 12 :]
        append_only, count = batch[27] & 1, struct.unpack_from("<i", batch, 44)[0]
        payload = batch[LOG_HEADER_SIZE:]
        kinds = bytes(count) if append_only else payload[:count]
        if count:
            message = pa.ipc.read_message(payload if append_only else payload[count:])
            decoded = pa.ipc.read_record_batch(message, schema)
            decoded.validate(full=True)
            yield from zip(range(base, base + count), kinds, decoded.to_pylist(), strict=True)


def read_all(wire, table, bucket=0):
    """Every record of a bucket that has no empty batch at its end."""
    records, offset, end = [], wire.offset(table, 0, bucket), wire.offset(table, 1, bucket)
    while offset < end:
        records.extend(read_log(wire.fetch(table, offset, bucket=bucket).records))
        offset = records[-1][0] + 1
    return records


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def compacted(row):
    name = row["name"].encode()
    return b"\0" + varint(row["id"]) + varint(len(name)) + name + varint(row["score"])


def stored(row):
    """A row as a lookup returns it."""
    return b"\1\0" + compacted(row)


def kv_record(key, row=b""):
    record = varint(len(key)) + key + row
    return struct.pack("<i", len(record)) + record


def seal_kv(records, count, writer=-1, sequence=-1, schema_id=1):
    body = struct.pack("<hBqii", schema_id, 0, writer, sequence, count) + records
    return struct.pack("<iBI", len(body) + 5, 0, google_crc32c.value(body)) + body


def key_of(number):
    """An INT key as Paimon encodes it, which is how a new table has it."""
    return struct.pack("<qi4x", 0, number)


def bucket_of(number, buckets):
    """By Paimon's hash, which is Murmur3 with the seed 42."""

    def turn(word, bits):
        return (word << bits | word >> 32 - bits) & 0xFFFFFFFF

    state = 42
    for (word,) in struct.iter_unpack("<I", key_of(number)):
        state ^= turn(word * 0xCC9E2D51 & 0xFFFFFFFF, 15) * 0x1B873593 & 0xFFFFFFFF
        state = turn(state, 13) * 5 + 0xE6546B64 & 0xFFFFFFFF
    state ^= 16
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor & 0xFFFFFFFF
    return min(state, 2**32 - state) % buckets


def ids_in(bucket, buckets, count):
    """The first positive INT keys that belong there."""
    own = (number for number in itertools.count(1) if bucket_of(number, buckets) == bucket)
    return list(itertools.islice(own, count))


def kv_batch(rows, writer=-1, sequence=-1):
    records = b"".join(kv_record(key_of(row["id"]), compacted(row)) for row in rows)
    return seal_kv(records, len(rows), writer, sequence)
