"""The release knew an earlier schema by its number of columns. Each is now stored whole."""

import json

from tests.wire import Wire


def test_every_schema_is_whole_and_a_later_column_joins_them(node):
    node.db.sql("ALTER TABLE parted_keyed ADD COLUMN later INT")
    node.tables["parted_keyed"] = [[*row, None] for row in node.tables["parted_keyed"]]
    node.crash()
    node.check(node.db)
    node.db.sql("ADMIN COMPACT TABLE parted_keyed")
    node.check(node.db)

    columns = [(0, "id"), (1, "region"), (2, "day"), (3, "note"), (4, "later")]
    path = {"database": "fluss", "table": "parted_keyed"}
    with Wire(node.server.address) as wire:
        for schema_id, count in {1: 3, 2: 4, 3: 5}.items():
            schema = json.loads(
                wire.call("table_schema", path=path, schema_id=schema_id).schema_json
            )
            assert [(each["id"], each["name"]) for each in schema["columns"]] == columns[:count]
            assert schema["highest_field_id"] == count - 1
