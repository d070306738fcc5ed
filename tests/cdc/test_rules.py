"""Routes, transforms, and the options of the sink fluss."""

import time
from datetime import date, datetime

import pytest

from tests.lake.conftest import local_lakes


def test_routes_rename_copy_and_merge_tables(m):
    m.sql(
        "CREATE TABLE s_1 (id INT PRIMARY KEY, v INT)",
        "CREATE TABLE s_2 (id BIGINT PRIMARY KEY, w VARCHAR(9), v DECIMAL(4, 1))",
        "CREATE TABLE t (id INT PRIMARY KEY)",
        "INSERT INTO s_1 VALUES (1, 1)",
        "INSERT INTO s_2 VALUES (2, 'w', 2.5)",
    )
    shards = rf"{m.name}.s_(\d)"
    routes = [
        {"source-table": shards, "sink-table": f"{m.name}.merged"},
        {"source-table": shards, "sink-table": f"{m.name}.shard$1"},
        {"sink-table": f"ods_{m.name}.raw_<>", "replace-symbol": "<>"},
    ]
    m.submit(route=routes, schema__change__behavior="try_evolve")
    m.sql("INSERT INTO t VALUES (7)", "UPDATE s_1 SET v = 3", "TRUNCATE TABLE s_2")
    m.expect("FROM shard2", [])
    m.expect("SELECT id, v::TEXT, w FROM merged", [(1, "3.0", None), (2, "2.5", "w")])
    m.expect("FROM shard1", [(1, 3)])
    m.expect(f"FROM ods_{m.name}.raw_t", [(7,)])
    assert "has the rows of other tables too" in m.notices()


def test_only_the_first_route_and_the_first_transform_apply(pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    pg.submit(
        {"table-id.include-database": True},
        route=[
            {"source-table": f"postgres.{pg.name}.t", "sink-table": f"{pg.name}.{to}"}
            for to in "ab"
        ],
        transform=[{"projection": f"id, {n} AS n, __namespace_name__ AS space"} for n in (1, 2)],
        **{"route-mode": "FIRST_MATCH"},
    )
    assert pg.rows("FROM a") == [(1, 1, "postgres")]
    assert len(pg.db.sql("SHOW TABLES")) == 1


def test_projections_have_the_pseudo_columns(m):
    m.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, city VARCHAR(9))",
        "INSERT INTO t VALUES (1, 'oslo'), (2, 'rome')",
    )
    projection = r"""\*, UPPER(city) AS city, __schema_name__ || '.' || __table_name__ origin,
                     __data_event_type__ AS op, op_ts"""
    before = time.time() * 1000 - 1000
    m.submit({"metadata.list": "op_ts"}, transform=[{"projection": projection}])
    m.sql("UPDATE t SET city = 'bern' WHERE id = 2", "INSERT INTO t VALUES (3, NULL)")
    origin = f"{m.name}.t"
    m.expect(
        f"SELECT * REPLACE (sign(op_ts) + (op_ts > {before})::INT AS op_ts) FROM t",
        [(1, "OSLO", origin, "+I", 0), (2, "BERN", origin, "+U", 2), (3, None, origin, "+I", 2)],
    )


def test_soft_deletes_keep_the_row(m):
    m.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 10), (2, 20)")
    rule = {
        "projection": r"\*, __data_event_type__ AS op",
        "converter-after-transform": "SOFT_DELETE",
    }
    m.submit(transform=[rule])
    m.sql(
        "BEGIN",
        "INSERT INTO t VALUES (3, 30)",
        "DELETE FROM t WHERE id <> 2",
        "UPDATE t SET id = 4",
        "COMMIT",
    )
    m.expect("FROM t", [(1, 10, "-D"), (2, 20, "-D"), (3, 30, "-D"), (4, 20, "+I")])


FUNCTIONS = [
    ("n / 2", 3),
    ("n / 2.0e0", 3.5),
    ("`s` LIKE 'o.b'", True),
    ("s NOT LIKE '^o'", True),
    ("s LIKE 'foo%'", True),
    ("REGEXP_REPLACE(s, '(o)|ar', '$1$1')", "foooob"),
    ("REGEXP_EXTRACT(s, 'x(.)', 1)", None),
    ("LOCATE('b', s) + CHAR_LENGTH(SUBSTRING(s FROM 2 FOR 3))", 7),
    ("IF(STARTSWITH(s, 'f') AND n BETWEEN 1 AND 7, 'yes', 'no')", "yes"),
    ("CAST(n AS STRING) || TO_BASE64('é')", "7w6k="),
    ("CHAR_LENGTH(UUID())", 36),
    ("DATE_FORMAT(at, 'yyyy-MM-dd''T''HH:mm:ss.SSS')", "2024-02-29T23:30:00.000"),
    ("DAYOFWEEK(at)", 5),
    ("TIMESTAMPADD(MINUTE, n * 10, at)", datetime(2024, 3, 1, 0, 40)),
    ("TIMESTAMPDIFF(DAY, TO_TIMESTAMP('2024-02-01 00:00:00'), at)", 28),
    ("DATE_ADD(TO_DATE('02.01.2024', 'dd.MM.yyyy'), n)", date(2024, 1, 9)),
    ("FROM_UNIXTIME(n)", "1970-01-01 09:00:07"),
    ("UNIX_TIMESTAMP('1970-01-01 09:01:00')", 60),
    ("YEAR(LOCALTIMESTAMP) > 2020 AND CURRENT_DATE > DATE '2020-01-01'", True),
]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
def test_flink_cdcs_functions(pg, zone):
    pg.sql(
        "CREATE TABLE t (n INT, s TEXT, at TIMESTAMP)",
        "INSERT INTO t VALUES (7, 'foobar', '2024-02-29 23:30')",
    )
    projection = ", ".join(f"{sql} AS c{i}" for i, (sql, _) in enumerate(FUNCTIONS))
    rule = {"projection": projection.replace(" at", " `at`").replace("(at", "(`at`")}
    pg.run_batch(transform=[rule], **{"local-time-zone": zone})
    assert pg.rows("FROM t") == [tuple(value for _, value in FUNCTIONS)]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"projection": "v"}, 'leaves out "id" of the primary key'),
        ({"projection": "id, v + 1"}, "needs AS and a name"),
        ({"projection": "id, sum(v) AS s"}, "projection"),
        ({"projection": "id, (SELECT 1) AS s"}, "projection"),
        ({"filter": "v"}, "not one condition"),
        ({"primary-keys": "w"}, 'no plain column "w"'),
    ],
)
def test_a_bad_transform_is_refused(pg, rule, words):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    assert words in pg.refusal(transform=[rule])
    assert pg.status() is None


def test_an_expression_that_fails_for_a_row_stops_the_pipeline(pg):
    pg.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    pg.submit(
        transform=[{"projection": "id AS renamed, CAST(v AS INT) AS n", "filter": "v <> 'no'"}]
    )
    pg.sql("INSERT INTO t VALUES (1, '1'), (2, 'no')", "INSERT INTO t VALUES (3, 'x')")
    assert "fails at CAST" in pg.error()
    assert pg.rows("FROM t") == [(1, 1)]


def test_tables_get_the_sinks_options_and_reach_the_lake(new_mirror, postgres, tmp_path):
    pg = new_mirror(postgres, local_lakes(tmp_path) | {"datalake.format": "iceberg"})
    pg.sql("CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b))", "INSERT INTO t VALUES (1, 2)")
    sink = {
        "bucket.key": f"{pg.name}.other:x;{pg.name}.t:a",
        "bucket.num": f"{pg.name}.t:3",
        "properties.table.datalake.enabled": True,
        "properties.table.datalake.freshness": "1s",
    }
    pg.submit(sink=sink, transform=[{"table-options": "comment=mirrored,table.log.ttl=9d"}])
    statement = pg.db.value("SHOW CREATE TABLE t")
    for part in ("'bucket.key' = 'a'", "'bucket.num' = '3'", "'9d'", "COMMENT 'mirrored'"):
        assert part in statement
    pg.sql("INSERT INTO t VALUES (3, 4)")
    pg.expect("SELECT a, b FROM t$lake", [(1, 2), (3, 4)])


def test_names_stay_names(m):
    quote = '"' if m.postgres else "`"
    table, column = (f"{quote}{name}{quote}" for name in ("a b'; --", f"x{quote * 2}); \\"))
    m.sql(f"CREATE TABLE {table} ({column} VARCHAR(9) PRIMARY KEY)")
    slash = "\\" if m.postgres else "\\\\"
    m.sql(f"INSERT INTO {table} VALUES ('it''s'), ('{slash}'), ('{slash}''')")
    m.command("submit", m.write())
    assert "only ASCII letters" in m.error()
    route = [{"source-table": rf"{m.name}.a\.*", "sink-table": f"{m.name}.t"}]
    m.submit({"scan.incremental.snapshot.chunk.size": 1}, route=route)
    m.sql(f"INSERT INTO {table} VALUES ('z')")
    m.expect("FROM t", [("it's",), ("\\",), ("\\'",), ("z",)])
