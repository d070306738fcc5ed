"""Runs TPC-H's queries 1, 3 and 6 on Freshet's tables, and on Parquet in stand-alone DuckDB."""

import math
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import duckdb

from bench.meter import Meter
from bench.sides import Freshet
from bench.works import Samples, Sizes
from tools.server import BINARY
from tools.warehouse import Warehouse

Rows = Sequence[Sequence[object]]

REVENUE = "l_extendedprice * (1 - l_discount)"
QUERIES = {
    "Q1": f"""
        SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum({REVENUE}),
          sum({REVENUE} * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice), avg(l_discount),
          count(*)
        FROM lineitem WHERE l_shipdate <= DATE '1998-09-02' GROUP BY 1, 2 ORDER BY 1, 2""",
    "Q3": f"""
        SELECT l_orderkey, sum({REVENUE}) AS revenue, o_orderdate, o_shippriority
        FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON l_orderkey = o_orderkey
        WHERE c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15'
          AND l_shipdate > DATE '1995-03-15'
        GROUP BY 1, 3, 4 ORDER BY revenue DESC, o_orderdate LIMIT 10""",
    "Q6": """
        SELECT sum(l_extendedprice * l_discount) FROM lineitem
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
          AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
}
# Each table's key, and the column that an update adds one to.
TABLES = {
    "lineitem": ("l_orderkey,l_linenumber", "l_quantity"),
    "orders": ("o_orderkey", "o_shippriority"),
    "customer": ("c_custkey", "c_acctbal"),
}


def warehouse_of(meter: Meter) -> tuple[Warehouse, Path]:
    """The side's HTTP port, and a folder for files."""
    assert isinstance(meter.side, Freshet)
    return Warehouse(meter.side.server.http), meter.side.server.data.parent


def _same(ours: object, theirs: object) -> bool:
    if isinstance(ours, float):
        return math.isclose(ours, float(str(theirs)), rel_tol=1e-12)
    return str(ours) == str(theirs)


def _compare(figure: str, peer: str, runs: Sequence[Callable[[], Rows]], sizes: Sizes) -> Samples:
    """Times two ways to one answer, in turn."""
    for _ in range(sizes.query_rounds):
        answers = []
        for name, run in zip([figure, f"{figure}, {peer}"], runs, strict=True):
            started = time.monotonic()
            answers.append([value for row in run() for value in row])
            yield name, (time.monotonic() - started) * 1000
        if not answers[0] or not all(_same(*pair) for pair in zip(*answers, strict=True)):
            raise ValueError(f"{figure}: the answers differ: {answers}")


def compare_rollup(figure: str, db: Warehouse, query: str, sizes: Sizes) -> Samples:
    runs = [partial(db.sql, query, use_rollups=use) for use in (True, False)]
    yield from _compare(figure, "no rollup", runs, sizes)


def _compare_tpch(kind: str, db: Warehouse, folder: Path, sizes: Sizes) -> Samples:
    with duckdb.connect() as peer:
        for table in TABLES:
            peer.execute(f"CREATE VIEW {table} AS FROM '{folder}/{table}.parquet'")

        def ask_peer(query: str) -> Rows:
            return peer.execute(query).fetchall()

        for name, query in QUERIES.items():
            runs = (partial(db.sql, query), partial(ask_peer, query))
            yield from _compare(f"TPC-H {name}, {kind}", "DuckDB", runs, sizes)


def tpch(meter: Meter, sizes: Sizes) -> Samples:
    db, folder = warehouse_of(meter)
    options = [f"--scale-factor={sizes.tpch_scale}", f"--tables={','.join(TABLES)}"]
    subprocess.run(["tpchgen-cli", "parquet", *options, f"--output-dir={folder}"], check=True)

    def load(table: str, *key: str) -> None:
        db.sql(f"DROP TABLE IF EXISTS {table}")
        command = [str(BINARY), "load", "--server", db.address, table, f"{folder}/{table}.parquet"]
        subprocess.run([*command, "--create", *key], check=True, capture_output=True)

    for table in TABLES:
        load(table)
    meter.settle()
    yield from _compare_tpch("log tables", db, folder, sizes)

    for table, (key, _) in TABLES.items():
        load(table, "--key", key)
    meter.settle()
    for table, (key, column) in TABLES.items():
        tenth, file = f"hash({key}) % 10 = 0", folder / f"{table}.parquet"
        db.sql(f"UPDATE {table} SET {column} = {column} + 1 WHERE {tenth}")
        changed = f"cast_to_type({column} + ({tenth})::INT, {column}) AS {column}"
        duckdb.execute(f"COPY (SELECT * REPLACE ({changed}) FROM '{file}') TO '{file}'")
    meter.settle()
    yield from _compare_tpch("keyed tables", db, folder, sizes)

    db.sql("ALTER TABLE lineitem ADD ROLLUP r (l_shipmode, l_returnflag, l_quantity)")
    db.sql("ADMIN COMPACT TABLE lineitem")
    query = (
        "SELECT l_shipmode, l_returnflag, sum(l_quantity) FROM lineitem GROUP BY ALL ORDER BY ALL"
    )
    yield from compare_rollup("rollup, keyed table", db, query, sizes)
