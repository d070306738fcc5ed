"""The archive, away from the toolchain; and builds from a clone."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.cdc.mirror import Mirror
from tests.commands import Terminal
from tests.product.test_docs import blocks
from tools.databases import Mysql
from tools.server import ROOT, Server
from tools.warehouse import Warehouse

pytestmark = pytest.mark.release_only
BARE = {"PATH": "/usr/bin:/bin"}
NOT_ROOT = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (os.getuid() == 0)


@pytest.fixture(scope="module")
def home():
    """A folder of that user's, with the package unpacked as `freshet`."""
    with tempfile.TemporaryDirectory(prefix="a home ") as name:
        home = Path(name)
        archive = subprocess.check_output(
            [ROOT / "x", "package", "out"], cwd=home, text=True
        ).strip()
        if NOT_ROOT:
            shutil.chown(home, "nobody")
        unpack = "mkdir freshet && tar -xf - -C freshet --strip-components 1 -z"
        with (home / archive).open("rb") as packed:
            subprocess.run(
                [*NOT_ROOT, "sh", "-c", unpack], stdin=packed, cwd=home, env=BARE, check=True
            )
        yield home


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree, in a path with spaces."""
    folder = tmp_path / "my projects" / "fresh et"
    ignored = shutil.ignore_patterns(
        ".git", *re.findall(r"[^/\n]+", (ROOT / ".gitignore").read_text())
    )
    shutil.copytree(ROOT, folder, ignore=ignored)
    who = "-c user.name=test -c user.email=test@localhost"
    script = f"git init -qb main && git add . && git {who} commit -qm all"
    subprocess.run(script, shell=True, cwd=folder, check=True)
    return folder


def run(home, script):
    return subprocess.check_output([*NOT_ROOT, "sh", "-ec", script], cwd=home, env=BARE, text=True)


def test_the_demo_runs_with_only_the_package_and_glibc(home):
    assert "20000 | 300000" in run(home, "ln -s freshet/bin/freshet link && ./link demo")
    loaded = re.findall(r"=> (.+) \(0x", run(home, "ldd freshet/libexec/freshet/bin/freshet"))
    outside = {Path(path).name.split(".")[0] for path in loaded if not path.startswith(str(home))}
    assert outside <= {"libc", "libdl", "libm", "libpthread", "libresolv", "librt"}
    assert len(loaded) > 30


def test_each_library_has_its_licence(home):
    folder = home / "freshet/share/licenses"
    listed = re.findall(r"^(\S+) \S+: .", (folder / "README").read_text(), re.MULTILINE)
    assert {"libarrow", "libduckdb", "openssl", "rocksdb", "libboost-headers"} <= set(listed)
    assert [name for name in listed if not any((folder / name).iterdir())] == []


def test_the_sdk_builds_a_program(home, shared):
    flags = "-Ifreshet/include -Lfreshet/lib -Wl,-rpath,'$ORIGIN/freshet/lib' -lfreshet_client"
    build = f"g++ -std=c++17 -o program freshet/examples/partitions/partitions.cc {flags}"
    assert [run(home, f"{build} && ./program {shared.address}")] == blocks(
        "docs/partitions.md", "text"
    )


def test_the_units_command_serves_and_finds_mysqls_plugins(home, tmp_path):
    unit = (home / "freshet/packaging/freshet.service").read_text()
    command = [
        word.replace("/opt/", f"{home}/").replace("/etc/freshet", f"{home}/freshet/packaging")
        for word in shlex.split(re.search("ExecStart=(.*)", unit)[1])
    ]
    server = Server(tmp_path, {"data.dir": home / "data"})
    settings = server.command()[2:]
    server.command = lambda: [
        *NOT_ROOT,
        "env",
        "-i",
        "-C",
        home,
        "PATH=/usr/bin:/bin",
        *command,
        *settings,
    ]
    with server, Mysql() as mysql:
        mirror = Mirror(mysql, server, "shop", tmp_path)
        mirror.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
        mirror.submit()
        mirror.expect_same()
        assert (
            os.environ["CONDA_PREFIX"] not in Path(f"/proc/{server.process.pid}/maps").read_text()
        )


@pytest.mark.parametrize(
    ("shell", "set_up"),
    [
        (["bash", "--norc"], ". freshet/share/bash-completion/completions/freshet"),
        (
            ["zsh", "-f"],
            "fpath+=($PWD/freshet/share/zsh/site-functions); autoload compinit; compinit -u -D",
        ),
    ],
)
def test_a_shell_completes_commands_options_and_files(home, shell, set_up):
    (home / "shop.yaml").touch()
    with Terminal(shell, cwd=home, TERM="xterm", HISTFILE="") as terminal:
        terminal.exchange(f'{set_up}; freshet() {{ echo "<$*>"; }}; freshet ready\n', "<ready>")
        shown = terminal.exchange("freshet pip\tsub\t--ser\tx sho\t\n", "yaml>")
    assert "<pipeline submit --server x shop.yaml>" in shown


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_fetchcontent_builds_the_client_alone(clone, shared):
    project = clone.with_name("my app")
    project.mkdir()
    [text] = blocks("docs/cpp-client.md", "cmake")
    (project / "CMakeLists.txt").write_text(text)
    shutil.copy(ROOT / "examples/partitions/partitions.cc", project / "main.cc")
    settings = [
        f"-DFRESHET_URL=file://{clone}",
        f"-DCMAKE_PREFIX_PATH={os.environ['CONDA_PREFIX']}",
    ]
    compilers = {"CC": "x86_64-conda-linux-gnu-gcc", "CXX": "x86_64-conda-linux-gnu-g++"}
    configure = ["cmake", "-B", "out", "-G", "Ninja", *settings]
    subprocess.run(configure, cwd=project, env=os.environ | compilers, check=True)
    subprocess.run(["cmake", "--build", "out"], cwd=project, check=True)
    output = subprocess.check_output([project / "out" / "app", shared.address], text=True)
    assert [output] == blocks("docs/partitions.md", "text")
    assert not re.search("(?i)rocksdb|duckdb|gtest", (project / "out/CMakeCache.txt").read_text())


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_x_run_in_a_fresh_clone(clone, tmp_path):
    server = Server(tmp_path)
    settings = server.command()[2:]
    server.command = lambda: [clone / "x", "run", *settings]
    with server:
        assert Warehouse(server.http).value("SELECT 7") == 7
