"""A tiered table beside a model of its rows."""

import datetime as dt
import random

import pyarrow as pa

COLUMNS = pa.schema(
    [("day", pa.date32()), ("region", pa.string()), ("id", pa.int32()), ("name", pa.string())]
)
SCORE = pa.field("score", pa.int64())
DAYS = [dt.date(2024, 2, 29), dt.date(1969, 12, 31)]
NAMES = ["ash", "björk", "日本", "", "x" * 100, None]
# Only TIER NOW starts a round.
ON = {"table.datalake.enabled": "true", "table.datalake.freshness": "1d"}


def options(properties):
    return ", ".join(f"'{name}' = '{value}'" for name, value in properties.items())


def rows_of(table, schema):
    """In an order of their own, and in the schema's types. A missing column is null."""
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return sorted(pa.table(columns, schema=schema).to_pylist(), key=repr)


def literal(value):
    return "NULL" if value is None else f"'{value}'"


class Model:
    def __init__(
        self,
        db,
        lake_format,
        name="t",
        keyed=False,
        partitioned=False,
        seed=0,
        properties=None,
        by="day, region",
    ):
        self.db, self.format, self.name, self.keyed = db, lake_format, name, keyed
        self.path = f"{db.database}.{name}"
        self.schema = COLUMNS
        self._random = random.Random(seed)
        self._rows = {}
        self._count = 0
        self._places = [(day, region) for day in DAYS for region in ("eu", "us")][
            : 3 if partitioned else 1
        ]
        self._key = ["day", "region", "id"] if partitioned else ["id"]
        properties = (
            ON | {"table.datalake.format": lake_format, "bucket.num": 2} | (properties or {})
        )
        key = f", PRIMARY KEY ({', '.join(self._key)})" if keyed else ""
        partitions = f"PARTITIONED BY ({by})" if partitioned else ""
        db.sql(
            f"CREATE TABLE {name} (day DATE, region STRING, id INT, name STRING{key})"
            f" {partitions} WITH ({options(properties)})"
        )

    def change(self, count=20, keys=40, deletes=True):
        """Inserts, and in a keyed table also updates and deletes."""
        rows = {}
        for _ in range(count):
            self._count += 1
            day, region = self._random.choice(self._places)
            number = self._random.randrange(-keys // 2, keys // 2) if self.keyed else self._count
            row = {"day": day, "region": region, "id": number, "name": self._random.choice(NAMES)}
            if "score" in self.schema.names:
                row["score"] = self._count
            rows[day, region, number] = row
        values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows.values())
        self.db.sql(f"INSERT INTO {self.name} ({', '.join(row)}) VALUES {values}")
        self._rows |= rows
        if self.keyed and deletes and self._random.random() < 0.7:
            rest = self._random.randrange(7)
            self.db.sql(f"DELETE FROM {self.name} WHERE abs(id) % 7 = {rest}")
            self._rows = {key: row for key, row in self._rows.items() if abs(key[2]) % 7 != rest}

    def add_column(self):
        self.db.sql(f"ALTER TABLE {self.name} ADD score BIGINT")
        self.schema = self.schema.append(SCORE)

    def tier(self):
        self.db.sql(f"ALTER TABLE {self.name} TIER NOW")

    def run(self, rounds, **sizes):
        for _ in range(rounds):
            for _ in range(self._random.randint(1, 2)):
                self.change(**sizes)
            self.tier()

    def status(self):
        [status] = self.db.records(f"SHOW TIERING FOR {self.name}")
        return status

    def rows(self):
        return rows_of(pa.Table.from_pylist(list(self._rows.values()), self.schema), self.schema)

    def check(self, table):
        assert rows_of(table, self.schema) == self.rows()

    def check_sql(self):
        """Freshet's own reading of the table, and of the lake alone."""
        self.check(self.db.arrow(f"FROM {self.name}"))
        self.check(self.db.arrow(f"FROM {self.name}$lake"))
