"""A backup has no password or key of a store, a registry or a pipeline."""

import pytest

from tests.cdc.mirror import Mirror
from tests.commands import freshet
from tests.conftest import KAFKA_PASSWORD
from tests.refusals import sql_error
from tests.server.test_passwords import bytes_of
from tests.stream.registry import Registry
from tests.stream.topics import Query, Topics
from tests.waiting import eventually
from tools.databases import PASSWORD, Postgres
from tools.server import Server
from tools.warehouse import Warehouse


def back_up_and_restore(server, folder, secrets):
    """Returns the server of the restored folder, and what the restore has said."""
    freshet("backup", folder / "place", "--server", server.http)
    stored = bytes_of(folder / "place")
    assert [secret for secret in secrets if secret.encode() in stored] == []
    second = Server(folder / "second")
    return second, freshet("restore", folder / "place", second.data)


def test_a_pipeline_says_what_it_lacks_and_goes_on_once_it_has_it(tmp_path):
    with Postgres() as postgres:
        with Server(tmp_path / "first") as server:
            inline, by_variable = (Mirror(postgres, server, n, tmp_path) for n in ("one", "two"))
            files = {
                inline: {
                    "source": {"password": PASSWORD, "jdbc.properties.sesame": "ignored-secret"},
                    "sink": {"properties.client.security.sasl.password": "sink-secret"},
                },
                by_variable: {"transform": [{"projection": "id, MD5('${SECRET}') AS salted"}]},
            }
            for mirror, parts in files.items():
                mirror.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
                with mirror.write(**parts).open("a") as file:
                    file.write("# password: former-secret\n")
                mirror.command("submit", mirror.path)
                mirror.expect_same("SELECT id FROM t")
                mirror.until("STREAMING")
                # Its slot must not move on after the backup.
                mirror.stop()
            secrets = [PASSWORD, "ignored-secret", "sink-secret", "former-secret"]
            second, told = back_up_and_restore(server, tmp_path, secrets)

        line = next(i for i, text in enumerate(inline.path.open(), 1) if "password" in text)
        lacking = f"""pipeline "one" was restored without the source's 'password' (line {line}); """
        assert lacking + "run `freshet pipeline submit`" in told
        assert "and the transform's 'projection'" in told
        with second:
            for mirror in files:
                mirror.server, mirror.db = second, Warehouse(second.http, mirror.name)
                mirror.sql("INSERT INTO t VALUES (2)")
                mirror.resume()
                assert mirror.error() in told
                assert mirror.error() in freshet("status", "--server", second.http, status=1)
                mirror.command("submit", mirror.path)
                mirror.expect_same("SELECT id FROM t")
                assert len(mirror.changelog("t")) == 2


@pytest.mark.slow
def test_a_pipeline_without_secrets_goes_on_by_itself(tmp_path):
    text = """'é "$${x}" # \\ {[,]}' AS odd"""
    with Postgres() as postgres:
        postgres.sql("CREATE ROLE open LOGIN SUPERUSER REPLICATION")
        [[rules]] = postgres.sql("SHOW hba_file")
        with open(rules, "r+") as file:
            rest = file.read()
            file.seek(0)
            file.write("host all open 127.0.0.1/32 trust\n" + rest)
        postgres.sql("SELECT pg_reload_conf()")
        with Server(tmp_path / "first") as server:
            mirror = Mirror(postgres, server, "shop", tmp_path)
            mirror.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
            mirror.submit(
                {"username": "open", "password": None},
                transform=[{"projection": f"id, {text}"}],
                route=[{"sink-table": "shop.routed"}],
                parallelism=2,
            )
            mirror.expect("SELECT id FROM routed", [[1]])
            odd = mirror.db.value("SELECT odd FROM routed")
            mirror.stop()
            second, told = back_up_and_restore(server, tmp_path, [])
        assert "secrets" not in told.replace(str(tmp_path), "")
        with second:
            mirror.server, mirror.db = second, Warehouse(second.http, "shop")
            mirror.resume()
            mirror.sql("INSERT INTO t VALUES (2)")
            mirror.expect("FROM routed", [[1, odd], [2, odd]])


@pytest.mark.slow
def test_a_query_waits_for_the_secrets_of_its_store(tmp_path, broker, certificate):
    topics = Topics(broker.address)
    topics.write(topics.create("guarded", 1), {"id": 1})
    key = certificate.with_suffix(".key").read_text()
    secrets = {
        'STORE "login"': f"'kafka.sasl.password' = '{KAFKA_PASSWORD}'",
        'STORE "mutual"': f"'tls.client.key_file' = '{key}'",
        'SCHEMA_REGISTRY "schemas"': f"'confluent.password' = '{KAFKA_PASSWORD}'",
    }
    with Registry() as registry:
        options = [
            f"""'uris' = '{broker.addresses["LOGIN"]}', 'tls.disabled' = TRUE,
                'kafka.sasl.hash_function' = PLAIN, 'kafka.sasl.username' = 'ingest'""",
            f"""'uris' = '{broker.addresses["MUTUAL"]}', 'tls.ca_cert_file' = '{certificate}',
                'tls.client.cert_file' = '{certificate.read_text()}'""",
            f"'uris' = '{registry.url}', 'confluent.username' = 'reader'",
        ]
        with Server(tmp_path / "first") as server:
            db = Warehouse(server.http)
            for (peer, secret), rest in zip(secrets.items(), options, strict=True):
                db.sql(f"CREATE {peer} WITH ({rest}, {secret})")
            db.sql("CREATE STREAM guarded (id INT) WITH ('store' = login, 'value.format' = json)")
            query = Query(db, "CREATE STREAM t WITH ('store' = freshet) AS SELECT * FROM guarded")
            eventually(lambda: db.sql("FROM t") == [[1]])
            hidden = [KAFKA_PASSWORD, key.splitlines()[1]]
            second, told = back_up_and_restore(server, tmp_path, hidden)

        topics.write("guarded", {"id": 2})
        with second:
            db = query.db = Warehouse(second.http)
            eventually(lambda: "restored without" in (query.status()["error"] or ""))
            assert query.status()["error"] in told
            with sql_error("400", "tls.client.key_file"):
                db.sql("LIST ENTITIES IN STORE mutual")
            for peer, secret in secrets.items():
                assert f"run UPDATE {peer} WITH ({secret.split(' = ')[0]} = '...')" in told
                db.sql(f"UPDATE {peer} WITH ({secret})")
            assert db.sql("LIST ENTITIES IN STORE mutual")
            eventually(lambda: db.sql("FROM t ORDER BY id") == [[1], [2]])
