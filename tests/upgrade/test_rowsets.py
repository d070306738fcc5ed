"""The release's rowsets get checksums at the first start, unless they are damaged."""

import pyarrow.parquet as pq

from tests.commands import freshet
from tests.refusals import sql_error
from tests.waiting import eventually


def damaged_rowsets(node):
    return node.db.call("GET", "/v1/status").count(b"a rowset is damaged")


def flip_in_a_page(path):
    """Returns the bytes that it had."""
    column = pq.ParquetFile(path).metadata.row_group(0).column(2)
    start = column.dictionary_page_offset or column.data_page_offset
    sound = path.read_bytes()
    damaged = bytearray(sound)
    damaged[start + column.total_compressed_size - 1] ^= 1
    path.write_bytes(damaged)
    return sound


def test_every_rowset_gets_checksums_and_its_rollups_again(stored_node):
    rowsets = stored_node.folder / "data" / "rowsets"
    before = {path: path.read_bytes() for path in rowsets.glob("*/*") if len(path.suffixes) == 1}
    node = stored_node.start()
    for path in filter(lambda path: path.exists(), before):
        assert path.read_bytes() == before[path]
        assert path.with_name(f"{path.name}.crc").exists()
    eventually(lambda: {row["state"] for row in node.db.records("SHOW ROLLUPS")} == {"FINISHED"})
    node.check(node.db)
    assert damaged_rowsets(node) == 0
    assert "is repaired" not in node.server.log


def test_damage_from_before_the_upgrade_gets_no_checksums(stored_node):
    data = stored_node.folder / "data"
    paths = [path for path in data.glob("rowsets/*/*.parquet") if len(path.suffixes) == 1]
    sound = {path: flip_in_a_page(path) for path in paths if pq.read_metadata(path).num_rows}
    assert "is damaged" in freshet("check", data, status=1)
    node = stored_node.start()

    # Only one table has rows that neither a log nor the keys have.
    lost = node.db.records("SHOW ROWSETS expired_log")
    eventually(lambda: damaged_rowsets(node) <= len(lost))
    with sql_error("500 STORAGE_FAULT", ".parquet"):
        node.db.sql("FROM expired_log")
    for row in lost:
        [path] = data.glob(f"rowsets/*/{row['rowset']}.parquet")
        path.write_bytes(sound[path])
    eventually(lambda: damaged_rowsets(node) == 0)
    node.check(node.db)
