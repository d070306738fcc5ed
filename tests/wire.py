"""A bare client of Fluss's protocol, for what the official one cannot be made to send."""

import functools
import itertools
import json
import socket
import struct
import subprocess
import tempfile

from google.protobuf import descriptor_pb2, message_factory

from tools.server import ROOT

# Name: API key, request, response.
CALLS = {
    "api_versions": (1000, "ApiVersionsRequest", "ApiVersionsResponse"),
    "create_table": (1005, "CreateTableRequest", "Empty"),
    "drop_table": (1006, "DropTableRequest", "Empty"),
    "table_info": (1007, "TableRequest", "GetTableInfoResponse"),
    "list_partitions": (1009, "ListPartitionsRequest", "ListPartitionsResponse"),
    "table_schema": (1011, "GetTableSchemaRequest", "GetTableSchemaResponse"),
    "metadata": (1012, "MetadataRequest", "MetadataResponse"),
    "produce": (1014, "ProduceLogRequest", "WriteResponse"),
    "fetch": (1015, "FetchLogRequest", "FetchLogResponse"),
    "put": (1016, "PutKvRequest", "WriteResponse"),
    "lookup": (1017, "LookupRequest", "LookupResponse"),
    "offsets": (1021, "ListOffsetsRequest", "ListOffsetsResponse"),
    "latest_snapshots": (1023, "LatestSnapshotsRequest", "SnapshotsResponse"),
    "snapshot_files": (1024, "SnapshotFilesRequest", "SnapshotFilesResponse"),
    "init_writer": (1026, "InitWriterRequest", "InitWriterResponse"),
    "create_partition": (1036, "CreatePartitionRequest", "Empty"),
    "authenticate": (1038, "AuthenticateRequest", "AuthenticateResponse"),
    "create_acls": (1039, "AclList", "AclResults"),
    "alter_settings": (1046, "AlterSettingsRequest", "Empty"),
    "add_tag": (1047, "ServerTagRequest", "Empty"),
    "remove_tag": (1048, "ServerTagRequest", "Empty"),
    "register_producer": (1053, "ProducerRequest", "RegisterProducerResponse"),
    "get_producer": (1054, "ProducerRequest", "ProducerResponse"),
    "acquire_lease": (1056, "AcquireLeaseRequest", "AcquireLeaseResponse"),
    "drop_lease": (1058, "ReleaseLeaseRequest", "Empty"),
    "scan": (1061, "ScanKvRequest", "ScanKvResponse"),
}
# The codes that some official writer retries.
RETRIED = {1, 3, 9, 10, 11, 12, 14, 21, 25, 26, 28, 29, 44, 70, 72, 73}
COLUMNS = {"id": "INTEGER", "name": "STRING", "score": "BIGINT"}

_tables = itertools.count()


@functools.cache
def _messages():
    with tempfile.NamedTemporaryFile() as out:
        folder = ROOT / "src" / "wire"
        subprocess.run(["protoc", f"-o{out.name}", "fluss.proto"], cwd=folder, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return message_factory.GetMessages(files)


def message(name):
    return _messages()[f"freshet.pb.{name}"]


def frame(key, body=b"", version=0, request_id=0):
    return struct.pack(">ihhi", len(body) + 8, key, version, request_id) + body


def request(call, request_id=0, **fields):
    key, name, _ = CALLS[call]
    return frame(key, message(name)(**fields).SerializeToString(), request_id=request_id)


def write_fields(table, records, **fields):
    """`records` is one batch for bucket 0, or a dictionary of them by bucket."""
    batches = records if isinstance(records, dict) else {0: records}
    buckets = [{"bucket_id": bucket, "records": batch} for bucket, batch in batches.items()]
    return {"acks": -1, "table_id": table, "timeout_ms": 30_000, "buckets": buckets, **fields}


def fetch_fields(table, offset, wait_ms=0, max_bytes=1 << 20, bucket=0, columns=None):
    part = {"bucket_id": bucket, "offset": offset, "max_bytes": max_bytes}
    project = {"project": columns is not None, "columns": columns or []}
    return {
        "follower_id": -1,
        "max_bytes": max_bytes,
        "max_wait_ms": wait_ms,
        "min_bytes": 1,
        "tables": [{"table_id": table, "buckets": [part], **project}],
    }


def table_json(key=(), buckets=1, partition_key=(), properties=None):
    columns = [{"name": name, "data_type": {"type": kind}} for name, kind in COLUMNS.items()]
    return {
        "version": 1,
        "schema": {"version": 1, "columns": columns, **({"primary_key": key} if key else {})},
        "partition_key": partition_key,
        "bucket_key": [],
        "bucket_count": buckets,
        "properties": properties or {},
        "custom_properties": {},
    }


class WireError(Exception):
    def __init__(self, code, text):
        super().__init__(f"error {code}: {text}")
        self.code = code


def checked(part):
    if part.HasField("error_code"):
        raise WireError(part.error_code, part.error_message)
    return part


class Wire:
    def __init__(self, address, connected=None):
        host, _, port = address.rpartition(":")
        self.socket = connected or socket.create_connection((host, int(port)), timeout=60)
        self._input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def _read(self, size):
        data = self._input.read(size)
        if len(data) < size:
            raise ConnectionResetError("the server closed the connection")
        return data

    def receive(self, call=None):
        """Returns the next reply, and keeps its id in `last_id`."""
        length, failed, self.last_id = struct.unpack(">iBi", self._read(9))
        body = self._read(length - 5)
        if failed:
            checked(message("ErrorResponse").FromString(body))
        return message(CALLS[call][2]).FromString(body) if call else body

    def call(self, call, **fields):
        self.send(request(call, **fields))
        return self.receive(call)

    def create(self, name=None, descriptor=None, **options):
        """Makes a table in the default database and returns its id."""
        path = {"database": "fluss", "table": name or f"raw{next(_tables)}"}
        text = descriptor or json.dumps(table_json(**options)).encode()
        self.call("create_table", path=path, table_json=text, ignore_if_exists=False)
        return self.call("table_info", path=path).table_id

    def new_writer(self):
        return self.call("init_writer").writer_id

    def produce(self, table, records, **fields):
        reply = self.call("produce", **write_fields(table, records, **fields))
        return [checked(bucket).offset for bucket in reply.buckets][-1]

    def put(self, table, records, **fields):
        reply = self.call("put", **write_fields(table, records, **fields))
        return [checked(bucket).offset for bucket in reply.buckets][-1]

    def fetch(self, table, offset, **options):
        reply = self.call("fetch", **fetch_fields(table, offset, **options))
        return checked(reply.tables[0].buckets[0])

    def lookup(self, table, keys):
        reply = self.call("lookup", table_id=table, buckets=[{"bucket_id": 0, "keys": keys}])
        return [entry.value or None for entry in checked(reply.buckets[0]).values]

    def offset(self, table, kind=1, bucket=0):
        """`kind` is 0 for the earliest and 1 for the latest."""
        fields = {"follower_id": -1, "offset_type": kind, "table_id": table, "bucket_ids": [bucket]}
        return checked(self.call("offsets", **fields).buckets[0]).offset
