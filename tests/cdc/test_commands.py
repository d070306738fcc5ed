"""The command line, the file, and the life of a pipeline."""

import re
import signal

import pytest

from tests.cdc.mirror import Mirror
from tests.client import Client
from tests.product.test_docs import blocks, run_script
from tests.waiting import eventually
from tools.databases import PASSWORD, USER, Mysql, Postgres, numbers
from tools.ports import free_ports

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))"


def slots(pg):
    return pg.sql(f"SELECT slot_name FROM pg_replication_slots WHERE slot_name = '{pg.name}'")


def read_until(stream, text):
    lines = [stream.readline()]
    while text not in lines[-1]:
        assert lines[-1], lines
        lines.append(stream.readline())
    return "".join(lines)


async def test_a_pipeline_is_stopped_resumed_and_resumes_with_the_server(new_mirror, database):
    m = new_mirror(database, {})
    m.sql(TABLE, "INSERT INTO t VALUES (1, 'ash'), (2, 'birch')")
    status = m.submit()
    assert status["snapshot"][0] | {"estimated_rows": 2} == {
        "table": f"{m.name}.t",
        "rows": 2,
        "estimated_rows": 2,
        "done": True,
    }
    m.sql("UPDATE t SET v = 'cedar' WHERE id = 1", "DELETE FROM t WHERE id = 2")
    m.expect_same()
    assert re.search(rf"{m.name} +STREAMING +{database.kind} +fluss +4 ", m.command("list"))
    assert m.server.metric(f'freshet_pipeline_changes_total{{pipeline="{m.name}"}}') == 4
    async with Client(m.server.address, m.name) as client:
        table = await client.table("t")
        lookuper = table.new_lookup().create_lookuper()
        assert await lookuper.lookup({"id": 1}) == {"id": 1, "v": "cedar"}
    assert "is running" in m.refusal()

    m.stop()
    m.sql("INSERT INTO t VALUES (3, 'elm')")
    m.server.stop()
    m.server.start()
    assert m.status()["state"] == "STOPPED"
    assert m.rows("SELECT id FROM t") == [(1,)]
    m.resume()
    m.expect_same()
    m.server.stop()
    m.sql("INSERT INTO t VALUES (4, 'fir')")
    m.server.start()
    m.expect_same()
    assert f'did you mean "{m.name}"' in m.command("stop", m.name + "x", status=1)


def test_errors_and_notices_outlive_a_restart(new_mirror, postgres):
    m = new_mirror(postgres, {})
    m.sql(TABLE, "CREATE TABLE entries (n INT)")
    m.submit(schema__change__behavior="exception")
    m.sql("ALTER TABLE t ADD c INT", "INSERT INTO t VALUES (1, 'ash', 1)")
    error, notices = m.error(), m.notices()
    assert "only its inserts are followed" in notices
    m.stop()
    m.server.stop()
    m.server.start()
    assert (m.status()["state"], m.status()["error"], m.notices()) == ("STOPPED", error, notices)
    assert m.submit()["error"] is None


def test_run_finds_the_server_by_the_file_and_goes_on_where_it_was(m):
    m.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    file = m.write(sink={"bootstrap.servers": m.server.address}, name=m.name)
    for number, end in enumerate([signal.SIGINT, signal.SIGKILL, signal.SIGTERM]):
        with m.launch("run", file, server=False) as run:
            read_until(run.stderr, "STREAMING")
            m.sql(f"INSERT INTO t VALUES ({number})")
            m.expect_same()
            run.send_signal(end)
            assert run.wait() == (-end if end == signal.SIGKILL else 0)
        m.until("STOPPED")
        m.sql("INSERT INTO t VALUES (9)")
    m.write(sink={"bootstrap.servers": f"127.0.0.1:{free_ports(1)[0]}"})
    assert "start `freshet server`" in m.command("run", file, server=False, status=1)


def test_values_prints_without_a_server_and_leaves_nothing(m):
    m.sql(TABLE, "INSERT INTO t VALUES (1, 'two\nlines')")
    m.full_rows("t")
    with m.launch("run", m.write(sink={"type": "values"}), server=False) as run:
        output = read_until(run.stdout, "INSERT")
        m.sql("UPDATE t SET v = NULL", "DELETE FROM t")
        output += read_until(run.stdout, "DELETE")
        run.send_signal(signal.SIGINT)
        assert run.wait() == 0
    start = f"DataChangeEvent{{tableId={m.name}.t, "
    assert output.splitlines() == [
        f"CreateTableEvent{{tableId={m.name}.t, "
        "schema=columns={`id` INT,`v` STRING}, primaryKeys=id}",
        start + r'before=[], after=[1, "two\nlines"], op=INSERT, meta=()}',
        start + r'before=[1, "two\nlines"], after=[1, null], op=UPDATE, meta=()}',
        start + "before=[1, null], after=[], op=DELETE, meta=()}",
    ]
    assert not (m.postgres and slots(m))


def test_drop_removes_the_slot_and_the_publications_but_not_the_rows(pg):
    pg.sql(TABLE, "INSERT INTO t VALUES (1, 'ash')")
    pg.submit()
    assert slots(pg)
    assert "has the slot" in pg.refusal(name="another")
    pg.command("drop", pg.name)
    assert not slots(pg)
    assert not pg.sql(f"SELECT pubname FROM pg_publication WHERE pubname LIKE '%_{pg.name}'")
    assert pg.status() is None
    assert pg.rows("FROM t") == [(1, "ash")]


def test_drop_needs_force_while_the_source_is_away(new_mirror):
    with Postgres() as database:
        pg = new_mirror(database)
        pg.sql(TABLE)
        pg.submit()
    assert "PostgreSQL" in pg.until("RETRYING")["error"]
    assert "--force" in pg.command("drop", pg.name, status=1)
    pg.command("drop", pg.name, "--force")
    assert pg.status() is None


def test_patterns_choose_the_tables_and_new_ones_are_found(m):
    for name in ("order_1", "order_22", "order_x", "order_3", "other"):
        m.sql(f"CREATE TABLE {name} (id INT PRIMARY KEY)", f"INSERT INTO {name} VALUES (1)")
    start = f"postgres.{m.name}" if m.postgres else m.name
    patterns = {"tables": rf"{start}.ORDER_\d{{1,2}}, {start}.late\.*"}
    m.submit(
        patterns | {"tables.exclude": f"{start}.order_3"}, schema__change__behavior="exception"
    )
    m.sql("ALTER TABLE other ADD COLUMN v INT", "TRUNCATE TABLE order_3", "DROP TABLE order_x")
    m.sql("CREATE TABLE late (n INT)", "INSERT INTO late VALUES (1), (1)")
    m.sql("INSERT INTO other VALUES (2, 2)", "ALTER TABLE other RENAME TO later")
    m.expect_same("SELECT * FROM late", "SELECT * FROM later")
    m.sql("INSERT INTO late VALUES (2)", "DELETE FROM later WHERE id = 1")
    m.expect_same("SELECT * FROM late", "SELECT * FROM later")
    assert [name for name, *_ in m.db.sql("SHOW TABLES")] == [
        "late",
        "later",
        "order_1",
        "order_22",
    ]


@pytest.mark.parametrize("changed", [False, True])
def test_a_table_that_is_dropped_from_the_sink_is_copied_anew(m, changed):
    m.sql(TABLE, "INSERT INTO t VALUES (1, 'ash')")
    m.submit()
    if changed:
        m.sql("UPDATE t SET v = 'elm'")
        m.expect_same()
    m.db.sql("DROP TABLE t")
    m.sql("INSERT INTO t VALUES (2, 'birch')")
    m.expect_same()
    assert "copied anew" in m.notices()


def test_latest_offset_copies_nothing(m):
    m.sql(TABLE, "INSERT INTO t VALUES (1, 'ash')")
    m.submit({"scan.startup.mode": "latest-offset"})
    m.sql("INSERT INTO t VALUES (2, 'birch')")
    m.expect("FROM t", [(2, "birch")])


def test_snapshot_mode_ends_and_needs_no_slot(m):
    m.sql(TABLE, f"INSERT INTO t SELECT n, 'v' FROM {numbers(m.database, 1, 500)}")
    file = m.write({"scan.startup.mode": "snapshot", "slot.name": None})
    assert "FINISHED" in m.command("run", file)
    m.expect_same()
    m.sql("UPDATE t SET v = 'again'")
    m.command("run", file)
    m.expect_same()
    assert not (m.postgres and slots(m))


def test_committed_offset_takes_over_a_slot_and_its_publication(pg):
    pg.sql(TABLE, "INSERT INTO t VALUES (1, 'ash')", f"CREATE PUBLICATION {pg.name} FOR TABLE t")
    source = {"scan.startup.mode": "committed-offset", "debezium.publication.name": pg.name}
    assert "there is no slot" in pg.refusal(source)
    pg.sql(f"SELECT pg_create_logical_replication_slot('{pg.name}', 'pgoutput')")
    pg.sql("INSERT INTO t VALUES (2, 'birch')")
    pg.submit(source)
    pg.expect("FROM t", [(2, "birch")])
    pg.command("drop", pg.name)
    assert pg.sql(f"SELECT 1 FROM pg_publication WHERE pubname = '{pg.name}'")


@pytest.mark.parametrize("start", ["earliest", "gtids", "file", "time"])
def test_mysql_starts_within_its_log(my, start):
    my.sql(TABLE, "INSERT INTO t VALUES (1, 'ash')", "SELECT sleep(0.01)")
    [(file, position, _, _, gtids)] = my.sql("SHOW BINARY LOG STATUS")
    [(millis,)] = my.sql("SELECT round(unix_timestamp(now(3)) * 1000)")
    my.sql(
        "INSERT INTO t VALUES (2, 'birch')", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (3, 'elm')"
    )
    specific = "scan.startup.specific-offset"
    mode, more = {
        "earliest": ("earliest-offset", {}),
        "gtids": ("specific-offset", {f"{specific}.gtid-set": gtids}),
        "file": ("specific-offset", {f"{specific}.file": file, f"{specific}.pos": position}),
        "time": ("timestamp", {"scan.startup.timestamp-millis": int(millis)}),
    }[start]
    my.submit({"scan.startup.mode": mode, "server-id": "5400-5404"} | more)
    my.expect("SELECT id FROM t", [(1,), (2,), (3,)][0 if start == "earliest" else 1 :])


def test_tls_is_used_and_verified(m, certificate, new_certificate):
    m.sql(TABLE, "INSERT INTO t VALUES (1, 'ash')")
    if m.postgres:
        mode, authority = {"jdbc.properties.sslmode": "verify-full"}, "jdbc.properties.sslrootcert"
        ciphers = f"""SELECT DISTINCT ssl::int FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                      WHERE usename = '{USER}'"""
    else:
        mode, authority = {"jdbc.properties.sslMode": "VERIFY_IDENTITY"}, "jdbc.properties.sslCa"
        ciphers = f"""SELECT DISTINCT connection_type = 'SSL/TLS' FROM performance_schema.threads
                      WHERE processlist_user = '{USER}' AND processlist_command <> 'Killed'"""
    refusal = m.refusal(mode | {authority: str(new_certificate())})
    assert "certificate" in refusal
    m.submit(mode | {authority: str(certificate)})
    m.sql("INSERT INTO t VALUES (2, 'birch')")
    m.expect_same()
    eventually(lambda: m.sql(ciphers) == [(1,)])
    m.stop()
    m.submit({"jdbc.properties.sslmode": "disable" if m.postgres else "disabled"})
    eventually(lambda: (0,) in m.sql(ciphers))


def test_a_wrong_password_is_told_and_not_shown(m):
    m.sql(TABLE)
    refusal = m.refusal({"password": "hunter2"})
    assert re.search("password authentication failed|Access denied", refusal)
    assert "hunter2" not in refusal


def mends_of(output):
    """The statements under the errors."""
    lines = re.findall(r"^error: .*\n  (.*)", output, re.MULTILINE)
    return [each for line in lines for each in line.split("--")[0].split(";") if each.strip()]


def test_postgres_is_ready_once_the_statements_of_check_have_run(shared, tmp_path):
    with Postgres(options=[]) as database:
        database.sql("ALTER SYSTEM SET wal_level = replica")
        command = database._command()
        database._command = lambda: [part for part in command if "wal_level" not in str(part)]
        database.kill()
        database.start()
        pg = Mirror(database, shared, "checked", tmp_path)
        pg.sql(
            f"ALTER ROLE {USER} NOSUPERUSER NOREPLICATION",
            TABLE,
            "CREATE UNLOGGED TABLE quick (n INT)",
            "ALTER TABLE t REPLICA IDENTITY NOTHING",
        )
        output = pg.command("check", pg.write(), status=1, server=False)
        for problem in ("wal_level", "replicate", "publication", "may not read", "does not own"):
            assert problem in output
        assert "warning: checked.quick has no key" in output
        pg.sql(*mends_of(output))
        database.kill()
        database.start()
        assert "The source is ready" in pg.command("check", pg.path, server=False)
        pg.submit()
        pg.sql("INSERT INTO t VALUES (1, 'ash')")
        pg.expect_same()
        pg.command("drop", pg.name)


def test_mysql_is_ready_once_the_statements_of_check_have_run(shared, tmp_path):
    with Mysql(options=["--gtid-mode=OFF", "--binlog-row-image=MINIMAL"]) as database:
        my = Mirror(database, shared, "checked_my", tmp_path)
        my.sql(f"REVOKE ALL ON *.* FROM {USER}", TABLE, f"GRANT INSERT ON t TO {USER}")
        my.sql("SET GLOBAL binlog_row_value_options = 'PARTIAL_JSON'")
        my.sql("SET GLOBAL binlog_format = 'MIXED'")
        output = my.command("check", my.write(), status=1, server=False)
        for problem in ("gtid_mode", "row_image", "binlog_format", "SLAVE", "CLIENT", "not read"):
            assert problem in output
        assert "binlog_row_value_options" in output
        my.sql(*mends_of(output))
        assert "The source is ready" in my.command("check", my.path, server=False)
        my.submit()
        my.sql("INSERT INTO t VALUES (1, 'ash')")
        my.expect_same()
        my.command("drop", my.name)


@pytest.mark.parametrize("option", ["--binlog-do-db=other", "--binlog-ignore-db=hidden"])
def test_a_table_that_the_binlog_leaves_out_is_refused(shared, tmp_path, option):
    with Mysql(options=[option]) as database:
        my = Mirror(database, shared, "hidden", tmp_path)
        my.sql(TABLE)
        assert "the binlog leaves out hidden.t" in my.refusal()
        my.db.sql("DROP DATABASE IF EXISTS hidden CASCADE")


def test_faults_of_the_file_are_named_with_their_line(pg):
    pg.sql(TABLE)
    assert re.search(
        r"line 9: unknown key .tables.exlude.; did you mean 'tables.exclude'",
        pg.refusal({"tables.exlude": "a.b"}),
    )
    assert "line 6: the environment variable UNSET_ONE is not set" in pg.refusal(
        {"password": "${UNSET_ONE}"}
    )
    assert "SINK_DEFINED, PRIMARY_KEY, TABLE_ID, ROUND_ROBIN, COLUMNS" in pg.refusal(
        partitioning__strategy="HASH"
    )
    assert "no table that this user can see matches" in pg.refusal({"tables": "postgres.none.t"})
    assert re.search(
        r"line 13: projection: .*nothing", pg.refusal(transform=[{"projection": "nothing"}])
    )
    file = pg.write({"chunk-meta.group.size": 9}, **{"schema-operator__rpc-timeout": "1h"})
    output = pg.command("submit", file)
    assert 'notice: line 9: "chunk-meta.group.size" is ignored' in output
    assert '"schema-operator.rpc-timeout" is ignored' in output
    assert PASSWORD not in pg.command("list", "--json")


def test_only_who_may_alter_the_cluster_manages_pipelines(new_mirror, postgres):
    settings = {
        "security.sasl.plain.credentials": "admin:a,guest:g",
        "authorizer.enabled": "true",
        "super.users": "User:admin",
    }
    pg = new_mirror(postgres, settings)
    pg.sql(TABLE)
    file = pg.write()
    assert "needs a user name" in pg.command("list", status=1)
    for arguments in (["list"], ["submit", file], ["stop", "x"], ["resume", "x"], ["drop", "x"]):
        assert "guest" in pg.command(*arguments, "-u", "guest", "--password", "g", status=1)
    pg.command("submit", file, "-u", "admin", "--password", "a")
    pg.command("drop", pg.name, "-u", "admin", "--password", "a")
    pg.status = lambda: None


def test_the_manuals_example_runs(pg, tmp_path, monkeypatch):
    page = "docs/pipelines.md"
    pg.database.sql(*blocks(page, "sql")[0].split(";\n")[:-1])
    yaml = blocks(page, "yaml")[0].replace("5432", str(pg.database.port))
    yaml = yaml.replace("localhost:9123", pg.server.address).replace("localhost", "127.0.0.1")
    (tmp_path / "shop.yaml").write_text(yaml)
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    start, query, end = blocks(page, "sh")
    run_script(start, pg.server, tmp_path)
    eventually(lambda: "STREAMING" in pg.command("list"))
    assert run_script(query, pg.server, tmp_path) == blocks(page, "text")[0]
    run_script(end, pg.server, tmp_path)
    assert "shop" not in pg.command("list")
