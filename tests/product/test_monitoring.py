"""freshet status, and the metrics and alerts as Prometheus reads them."""

import contextlib
import json
import re
import shutil
import subprocess

import pytest

from tests.commands import freshet
from tests.product.test_docs import blocks
from tests.waiting import eventually
from tools.ports import free_ports
from tools.server import ROOT, Server
from tools.warehouse import Warehouse

ALERTS = ROOT / "packaging" / "alerts.yml"


def break_jobs(server, lake, login=""):
    db = Warehouse(server.http, login=login)
    db.sql("""CREATE TABLE t (text STRING)
                WITH ('table.datalake.enabled' = 'true', 'table.datalake.freshness' = '1s');
              CREATE STREAM numbers AS SELECT text::INT AS n FROM t""")
    shutil.rmtree(lake)
    lake.touch()
    db.load("t", "seven")
    eventually(lambda: len(json.loads(db.call("GET", "/v1/status"))["problems"]) == 2)


def test_status_says_what_is_unhealthy_and_why(tmp_path):
    with Server(tmp_path, {"datalake.delta.warehouse": tmp_path / "lake"}) as server:
        assert "is healthy" in freshet("status", "--server", server.http)
        break_jobs(server, tmp_path / "lake")
        lines = freshet("status", "--server", server.http, status=1).splitlines()
        shown = blocks("docs/monitoring.md", "text")[0].splitlines()
        assert [line[:5] for line in lines[:-1]] == [line[:5] for line in shown]
        assert lines[:2] == shown[:2]
        assert str(tmp_path / "lake") in lines[3]
        assert re.search("into fluss.numbers is ERRORED: .*seven", lines[4])

        server.stop()
        assert "no server answers" in freshet("status", "--server", server.http, status=1)
        next(server.data.glob("log/1/0/*.log")).unlink()
        server.settings["server.data-disk.write-limit-ratio"] = 0.000001
        server.start()
        told = freshet("status", "--server", server.http, status=1)
        assert "writes are refused" in told
        assert "bucket 0 of table fluss.t is offline" in told
        assert server.metric("freshet_taking_writes") == 0
        assert server.metric("freshet_damaged_buckets") == 1


@pytest.mark.parametrize(
    "remedy", ["DROP TABLE t", "ALTER TABLE t SET ('table.auto-partition.enabled' = 'false')"]
)
def test_a_failure_of_work_for_a_table_ends_with_that_work(tmp_path, remedy):
    settings = {"max.partition.num": 2, "auto-partition.check.interval": "100ms"}
    with Server(tmp_path, settings) as server:
        db = Warehouse(server.http)
        db.sql("""CREATE TABLE t (day STRING, n INT) PARTITIONED BY (day) WITH (
            'table.auto-partition.enabled' = 'true', 'table.auto-partition.num-precreate' = '3')""")
        eventually(lambda: server.metric("freshet_background_failures") == 1)
        db.sql(remedy)
        eventually(lambda: server.metric("freshet_background_failures") == 0)


@pytest.mark.release_only
def test_prometheus_scrapes_it_and_fires_just_the_alerts_that_apply(tmp_path):
    def raised():
        with contextlib.suppress(OSError, ValueError):
            alerts = json.loads(prometheus.call("GET", "/api/v1/alerts"))["data"]["alerts"]
            # That one depends on the disk that the test has.
            return {each["labels"]["alertname"] for each in alerts} - {"FreshetDiskFillsUp"}

    listed = (ROOT / "docs/monitoring.md").read_text()
    used = re.findall(r"freshet_\w+", ALERTS.read_text())
    assert [name for name in used if f"`{name}`" not in listed] == []
    login = "monitor:change-me"
    own = {"datalake.delta.warehouse": tmp_path / "lake", "security.sasl.plain.credentials": login}
    with Server(tmp_path, own) as server:
        break_jobs(server, tmp_path / "lake", login)
        metrics = Warehouse(server.http, login=login).call("GET", "/metrics")
        assert b"\nfreshet_load_rows_total 1\n" in metrics
        [scraping] = blocks("docs/monitoring.md", "yaml")
        (tmp_path / "prometheus.yml").write_text(
            "global: {scrape_interval: 500ms, evaluation_interval: 500ms}\n"
            f"rule_files: [{ALERTS}]\n" + scraping.replace("127.0.0.1:8030", server.http)
        )
        prometheus = Warehouse(f"127.0.0.1:{free_ports(1)[0]}")
        command = [
            "prometheus",
            f"--web.listen-address={prometheus.address}",
            "--storage.tsdb.path=tsdb",
        ]
        with subprocess.Popen(command, cwd=tmp_path) as process:
            try:
                eventually(lambda: raised() == {"FreshetQueryFails", "FreshetTieringFails"})
                server.stop()
                eventually(lambda: raised() == {"FreshetDown"})
            finally:
                process.kill()
