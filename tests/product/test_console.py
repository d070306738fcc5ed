"""The console, in headless Chromium. FRESHET_SCREENSHOTS names a folder for pictures of it."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cdc.mirror import Mirror
from tests.cluster.nodes import Cluster
from tests.commands import Terminal
from tests.server.test_access import GUARDED, acl
from tests.waiting import eventually
from tools.databases import Postgres
from tools.etcd import Etcd
from tools.server import BINARY, Server
from tools.warehouse import Warehouse

# Playwright's own keep it from updating, syncing and reporting. These leave it no other way out.
OFFLINE = [
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = '<img src=x onerror="document.title=1"></td>'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "the console's tests need chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser):
    """The test fails if a script does, or if the page asks another origin for anything."""
    page = browser.new_page(viewport={"width": 1280, "height": 860})
    faults, origins = [], set()
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert (faults, len(origins)) == ([], 1)


def panel(page, title):
    return page.get_by_role("region", name=title)


def photograph(page, name):
    if folder := os.environ.get("FRESHET_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def run_sql(page, text):
    page.get_by_label("Statements").fill(text)
    page.get_by_label("Statements").press("Control+Enter")
    return panel(page, "Result")


def expect_throughput(page, title):
    """Its line leaves the axis somewhere."""
    line = panel(page, title).locator(".rate .line")
    eventually(lambda: len(set(re.findall(r" ([\d.]+)h0", line.get_attribute("d")))) > 1)


def test_the_demos_work_and_tables(page, tmp_path):
    with Terminal([BINARY, "demo"], cwd=tmp_path) as terminal:
        address = re.search(r"console: http://(\S+)", terminal.exchange("", "bootstrap"))[1]
        page.goto(f"http://{address}/")
        # The pictures want some history.
        page.wait_for_timeout(70_000 if "FRESHET_SCREENSHOTS" in os.environ else 0)
        expect(panel(page, "Health")).to_contain_text("stream queries: 2")
        for title in ("Loads", "SQL", "Query into fluss.visitors", "Tiering fluss.visitors"):
            expect_throughput(page, title)
        photograph(page, "overview")

        Warehouse(address).sql("ADMIN COMPACT TABLE pageviews")
        page.wait_for_timeout(12_000 if "FRESHET_SCREENSHOTS" in os.environ else 0)
        page.get_by_role("link", name="pageviews").click()
        expect(panel(page, "Schema")).to_contain_text("TIMESTAMP(3)")
        expect(panel(page, "Live tail")).to_contain_text("news")
        expect(panel(page, "Bucket skew").locator(".bar.hot")).to_have_count(1)
        widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()[:4]]
        assert widths[0] > 8 * max(widths[1:]) > 0
        expect(page.locator(".graph")).to_have_count(4)
        expect(page.locator(".graph .stale")).not_to_have_count(0)
        photograph(page, "table")


def test_a_tables_text_stays_text(page, tmp_path):
    with Server(tmp_path, {"rowset.interval": "100ms"}) as server:
        db = Warehouse(server.http)
        column = '"' + MARKUP.replace('"', '""') + '"'
        db.sql(f"""CREATE TABLE "a-b" (day STRING, {column} STRING COMMENT '{MARKUP}', n BIGINT)
                   PARTITIONED BY (day) WITH ('bucket.key' = 'n')""")
        for _ in range(2):
            db.sql(
                f"""INSERT INTO "a-b" VALUES ('mon', '{MARKUP}', 1); ADMIN COMPACT TABLE "a-b" """
            )
        page.goto(f"http://{server.http}/#/tables/fluss/a-b")
        expect(panel(page, "Partitions")).to_contain_text("day=mon")
        for title in ("Schema", "Definition"):
            expect(panel(page, title)).to_contain_text(MARKUP)
        expect(page.locator(".graph .live title")).to_have_text(re.compile("0.2, live: 2 rows"))
        expect(page.locator(".graph .stale")).to_have_count(2)

        def tailed():
            db.sql(f"""INSERT INTO "a-b" VALUES ('mon', '{MARKUP}', 9007199254740993)""")
            return panel(page, "Live tail").get_by_role("cell", name="9007199254740993").count()

        eventually(tailed)
        expect(panel(page, "Live tail").get_by_role("cell", name=MARKUP).first).to_be_visible()
        page.goto(f"http://{server.http}/#/tables/fluss/{MARKUP.replace('/', '')}")
        expect(panel(page, "Schema").get_by_role("alert")).to_contain_text("<img")
        assert page.locator("main img").count() == 0
        assert page.title() == "Freshet"


def test_the_editor(page, shared, db):
    page.goto(f"http://{shared.http}/#/sql")
    expect(run_sql(page, f"USE {db.database}; CREATE TABLE t (n INT)")).to_contain_text("Done")
    result = run_sql(page, """SELECT 'a,"b"' || chr(10) || 'é' AS "1", NULL, '', '=1', -0.10""")
    expect(result).to_contain_text("1 row in")
    assert result.get_by_role("cell").all_text_contents() == ['a,"b"\né', "NULL", "", "=1", "-0.10"]
    expect(run_sql(page, "FROM t")).to_contain_text("0 rows")
    expect(run_sql(page, "FROM missing").get_by_role("alert")).to_contain_text("missing")
    expect(run_sql(page, "FROM range(10000000000)")).to_contain_text("The first 1000 rows")

    def tails():
        return [each for each in db.records("SHOW QUERIES") if each["statement"] == "TAIL"]

    run_sql(page, "TAIL t")
    eventually(tails)
    page.get_by_role("button", name="Stop").click()
    expect(result).to_contain_text("Stopped")
    eventually(lambda: not tails())


@pytest.fixture
def editor(page, shared, db):
    """The editor's result, in a database with three rows in `t`."""
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    page.goto(f"http://{shared.http}/#/sql")
    result = run_sql(page, f"USE {db.database}")
    expect(result).to_contain_text("Done")
    return result


def button(page, name):
    return page.get_by_role("button", name=name)


def test_stop_shows_what_the_server_did(page, db, editor):
    def count():
        return db.value("SELECT count(*) FROM t")

    endless = "DELETE FROM t WHERE id < (SELECT max(range) FROM range(1000000000000000))"
    for stop in (button(page, "Stop"), page.get_by_role("link", name="Overview")):
        run_sql(page, f"INSERT INTO t VALUES ({count() + 1}); {endless}; DROP TABLE t")
        eventually(lambda: endless in str(db.sql("SHOW QUERIES")))
        stop.click()
        page.get_by_role("link", name="SQL").click()
        expect(editor).to_contain_text("Stopped at statement 2")
        expect(editor).to_contain_text("All before statement 2 has taken effect")
    assert count() == 5


def test_stop_does_not_claim_to_have_undone_a_commit(page, db, editor):
    def delete_and_hold_the_reply(condition):
        run_sql(page, f"DELETE FROM t WHERE {condition}")
        eventually(lambda: page.wait_for_timeout(10) or held)
        button(page, "Stop").click()
        return held.pop()

    def hold(route):
        deletes = route.request.post_data.startswith("DELETE")
        held.append((route, route.fetch())) if deletes else route.continue_()

    held = []
    page.route(re.compile(r"v1/sql\?"), hold)
    route, reply = delete_and_hold_the_reply("id = 1")
    route.fulfill(response=reply)
    expect(editor).to_contain_text("Too late to stop")
    route, _ = delete_and_hold_the_reply("id = 2")
    route.abort()
    expect(editor.get_by_role("alert")).to_contain_text("What it has done is not known")
    assert db.sql("FROM t") == [[3]]


def test_run_executes_only_a_selection_that_is_shown(page, db, editor):
    text = page.get_by_label("Statements")

    def select_first_line(statement):
        text.fill(statement)
        text.press("Control+Home")
        text.press("Shift+End")

    select_first_line("DELETE FROM t\nWHERE id = 1")
    page.get_by_role("heading", name="Result").click()
    button(page, "Run").click()
    expect(editor).to_contain_text("1 row in")
    assert db.sql("FROM t ORDER BY id") == [[2], [3]]

    select_first_line("SELECT 6 * 7" + "\n" * 100 + "FROM missing")
    text.evaluate("text => text.scrollTop = text.scrollHeight")
    expect(page.get_by_role("status", name="Selection")).to_have_text("SELECT 6 * 7")
    button(page, "Run selection").click()
    expect(editor.get_by_role("cell", name="42")).to_be_visible()


def test_a_double_click_or_a_held_key_runs_once(page, db, editor):
    def settle():
        expect(editor).to_contain_text("1 row in")
        expect(button(page, "Run")).to_be_enabled()

    db.sql("CREATE TABLE log (n INT)")
    page.get_by_label("Statements").fill("INSERT INTO log VALUES (1)")
    # The statement is done before the second click comes.
    button(page, "Run").hover()
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        settle()
    assert db.value("SELECT count(*) FROM log") == 1

    page.get_by_label("Statements").focus()
    page.keyboard.down("Control")
    for _ in range(3):
        page.keyboard.down("Enter")
        settle()
    assert db.value("SELECT count(*) FROM log") == 2


def test_a_failed_script_keeps_its_use_and_set(page, db, editor):
    other = f"{db.database}_other"
    run_sql(page, f"CREATE DATABASE {other}; USE {other}; SET timeout = '7min'; FROM missing")
    expect(editor.get_by_role("alert")).to_contain_text("statement 4")
    run_sql(page, "SHOW VARIABLES")
    expect(editor).to_contain_text("rows in")
    assert {other, "420000ms"} <= set(editor.get_by_role("cell").all_text_contents())


@pytest.mark.release_only
def test_logins_and_acls(page, tmp_path, new_java):
    def log_in(user, password):
        page.get_by_label("User").fill(user)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()

    with Server(tmp_path, GUARDED | {"datalake.delta.warehouse": tmp_path / "lake"}) as server:
        admin = Warehouse(server.http, login="admin:admin-secret")
        for table in ("mine", "hidden"):
            admin.sql(f"CREATE TABLE {table} (n INT) WITH ('table.datalake.enabled' = 'true')")
        grant = acl("TABLE", "fluss.mine", "DESCRIBE")
        new_java.connect(server.address, "admin").createAcls([grant])

        page.goto(f"http://{server.http}/")
        log_in("guest", "guess")
        expect(page.get_by_role("alert")).to_contain_text("invalid username or password")
        log_in("admin", "admin-secret")
        expect(panel(page, "Tiering fluss.hidden")).to_be_visible()
        page.get_by_role("button", name="Log out").click()

        log_in("guest", "guest-secret")
        expect(panel(page, "Tiering fluss.mine")).to_be_visible()
        expect(panel(page, "Health").get_by_role("alert")).to_be_visible()
        page.get_by_role("link", name="mine").click()
        expect(panel(page, "Schema")).to_contain_text("INT")
        expect(panel(page, "Live tail").get_by_role("alert")).to_contain_text("guest")
        page.get_by_role("link", name="Overview").click()
        expect(panel(page, "Tiering fluss.mine")).to_be_visible()
        assert "hidden" not in page.content()


def test_a_pipelines_throughput(page, tmp_path):
    with Postgres() as postgres, Server(tmp_path) as server:
        mirror = Mirror(postgres, server, "shop", tmp_path)
        mirror.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        mirror.submit()
        page.goto(f"http://{server.http}/")
        expect(panel(page, "Pipeline shop").locator(".rate strong")).to_have_text("0")
        mirror.sql("INSERT INTO t SELECT generate_series(1, 1000)")
        expect_throughput(page, "Pipeline shop")


def test_nodes_and_replicas(page, tmp_path):
    with Etcd(tmp_path / "etcd") as etcd, Cluster(tmp_path, etcd) as cluster:
        cluster.grow(3).create(buckets=3)
        page.goto(f"http://{cluster[0].http}/#/nodes")
        expect(panel(page, "Servers")).to_contain_text("is GREEN")
        expect(panel(page, "Replicas").get_by_role("cell", name="fluss.t")).to_have_count(3)
        cluster[2].stop()
        expect(panel(page, "Servers").get_by_role("row", name="2 DOWN")).to_be_visible()
        expect(panel(page, "Replicas").locator("tbody td:last-child").first).to_have_text("2")
        page.get_by_role("link", name="Overview").click()
        expect(panel(page, "Health")).to_contain_text("server 2 is down")
