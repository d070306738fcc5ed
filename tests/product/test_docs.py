"""The manual's examples run, and its tables name what the server has."""

import os
import re
import shlex
import subprocess

import pytest

from bench import chart
from tests.agents import Native, fails
from tests.client import Client
from tests.commands import freshet
from tools.server import BINARY, ROOT, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def table_rows(page, heading):
    """The first two cells of each row in a section whose first cell is code."""
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([^`]+)` \| (.*?) \|", section, re.MULTILINE))


def literals(rows):
    return {name: cell.strip("`") for name, cell in rows.items() if re.fullmatch("`[^`]+`", cell)}


def run_script(script, server, folder):
    environment = {"FRESHET_SERVER": server.http, "no_proxy": "*"}
    environment["PATH"] = f"{BINARY.parent}:{os.environ['PATH']}"
    command = ["bash", "-ec", script.replace("localhost:8030", server.http)]
    return subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)


@pytest.mark.release_only
def test_the_readme_starts_a_server_and_its_example_prints_what_it_shows(tmp_path):
    [_, start, _], [example], _ = (
        [line.split("#")[0].split() for line in block.splitlines()]
        for block in blocks("README.md", "sh")
    )
    server = Server(tmp_path)
    settings = server.command()[2:]
    server.command = lambda: [ROOT / start[0], *start[1:], *settings]
    with server:
        for _ in range(2):
            output = subprocess.check_output([*example, server.address], cwd=ROOT, text=True)
            assert output == blocks("README.md", "text")[0]
        output = run_script(blocks("README.md", "sh")[-1], server, ROOT)
        assert output.endswith(blocks("README.md", "text")[-1])


@pytest.mark.parametrize("page", ["docs/sql.md", "docs/loads.md"])
def test_the_examples_of_a_page_print_what_it_shows(page, tmp_path):
    examples = re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    output = ""
    with Server(tmp_path) as server:
        for language, text in examples:
            if language == "text":
                assert text in re.sub(" +\n", "\n", output)
            elif "WITH S3" not in text:  # The tests of LOAD LABEL run that one.
                script = text if language == "sh" else f"freshet sql -c {shlex.quote(text)}"
                output = run_script(script, server, tmp_path)
                assert '"Fail"' not in output
    assert output


async def test_the_example_settings_need_a_login_and_tls_on_one_listener(tmp_path, certificate):
    [yaml] = blocks("docs/security.md", "yaml")
    yaml = yaml.replace("/etc/freshet/server", str(certificate.with_suffix("")))
    (tmp_path / "server.yaml").write_text(re.sub(r":912\d", ":0", yaml))
    server = Server(tmp_path)
    del server.settings["bind.listeners"]
    command = [*server.command(), "--config", tmp_path / "server.yaml"]
    server.command = lambda: command
    with server:
        where = ["--server", f"https://{server.http}", "--ca-file", certificate]
        freshet("sql", *where, "-uingest", "--password=change-me", "-c", "CREATE TABLE t (n INT)")
        async with Client(server.listeners["LOCAL"]) as client:
            assert await client.admin.list_tables("fluss") == ["t"]
        with Native() as native, fails("error 46", "authentic"):
            native.connect(server.listeners["CLIENT"], tls=True, ca_file=str(certificate))
            native.write("fluss.t", [[1]])


def test_the_settings_page_has_what_the_server_lists():
    assert (ROOT / "docs/settings.md").read_text().endswith("\n\n" + freshet("settings"))


async def test_every_listed_table_property_is_taken(client):
    properties = literals(table_rows("docs/tables.md", "Table properties"))
    table = await client.create(key=["id"], properties=properties)
    stored = table.get_table_info().get_properties()
    assert properties
    assert {name: stored[name].lower() for name in properties} == properties


def test_the_chart_shows_the_figures_of_its_page():
    bars = chart.bars_of(chart.PAGE.read_text())
    assert chart.PICTURE.read_text() == chart.draw(bars)
    [start] = [bar for bar in bars if bar.label == "start (Fluss)"]
    assert (start.target, len(bars) > 30) == (5, True)


def test_every_metric_is_listed(shared):
    served = re.findall(r"^# TYPE (\S+)", shared.get("/metrics"), re.MULTILINE)
    assert set(table_rows("docs/monitoring.md", "Metrics")) == set(served)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
