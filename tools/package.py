"""Makes the relocatable archive. `./x package` calls it once the release tree is built."""

import argparse
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tools.server import BINARY, BUILD, ROOT

ENVIRONMENT = Path(os.environ["CONDA_PREFIX"]).resolve()
# What the libraries open by name, so that no list of dependencies has it.
OPENED = [
    "lib/mariadb/plugin/caching_sha2_password.so",
    "lib/mariadb/plugin/sha256_password.so",
    "lib/mariadb/plugin/zstd.so",
    "share/zoneinfo/leapseconds",
    "share/zoneinfo/tzdata.zi",
]
# Packages that are compiled into the programs, and load no library of their own.
COMPILED_IN = ["cli11", "flatbuffers", "libboost-headers", "nlohmann_json"]


def libraries_of(program: Path) -> dict[str, Path]:
    """Those from the environment that it loads, by the names that it asks for."""
    listed = subprocess.check_output(["ldd", program], text=True)
    found = re.findall(r"^\s*(\S+) => (.+) \(0x", listed, re.MULTILINE)
    paths = {name: Path(path).resolve() for name, path in found}
    return {name: path for name, path in paths.items() if path.is_relative_to(ENVIRONMENT)}


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def add_licences(files: Iterable[Path], folder: Path) -> None:
    wanted = {str(path.relative_to(ENVIRONMENT)) for path in files}
    lines = ["The package has parts of these, from conda-forge. Each has a folder of licences.", ""]
    for path in sorted(ENVIRONMENT.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if package["name"] not in COMPILED_IN and wanted.isdisjoint(package["files"]):
            continue
        wanted.difference_update(package["files"])
        lines.append(f"{package['name']} {package['version']}: {package['license']}")
        info = Path(package["extracted_package_dir"]) / "info"
        if not info.is_dir():
            raise SystemExit(
                f"{info} has the licences, and is gone; remove {ENVIRONMENT} to mend it"
            )
        if (info / "licenses").is_dir():
            shutil.copytree(info / "licenses", folder / package["name"])
        else:
            copy(info / "about.json", folder / package["name"] / "about.json")
    if wanted:
        raise SystemExit(f"no package has, and so nothing licenses, {sorted(wanted)}")
    (folder / "README").write_text("\n".join(lines) + "\n")


def assemble(top: Path) -> None:
    for component in ([], ["--component", "server"]):
        command = ["cmake", "--install", str(BUILD), "--prefix", str(top), *component]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    own = top / "libexec" / "freshet"
    loaded = libraries_of(BINARY).items()
    taken = {path.with_name(name).relative_to(ENVIRONMENT): path for name, path in loaded}
    taken |= {Path(name): ENVIRONMENT / name for name in OPENED}
    for place, path in taken.items():
        copy(path, own / place)
    # The C++ runtime comes with its debugging information.
    subprocess.run(["strip", "--strip-debug", *own.glob("lib/lib[sg][tc][dc]*.so*")], check=True)
    add_licences(taken.values(), top / "share" / "licenses")

    copy(ROOT / "packaging" / "freshet", top / "bin" / "freshet")
    copy(ROOT / "README.md", top / "README.md")
    copy(ROOT / "LICENSE", top / "LICENSE")
    for name in ("docs", "examples", "packaging"):
        shutil.copytree(
            ROOT / name, top / name, ignore=shutil.ignore_patterns("__pycache__", "freshet")
        )
    scripts = {"bash": "bash-completion/completions/freshet", "zsh": "zsh/site-functions/_freshet"}
    for shell, name in scripts.items():
        (top / "share" / name).parent.mkdir(parents=True)
        (top / "share" / name).write_bytes(subprocess.check_output([BINARY, "completions", shell]))


def for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(mode=mode, uid=0, gid=0, uname="root", gname="root", deep=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./x package")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="to put it in")
    folder = parser.parse_args().folder
    version = subprocess.check_output([BINARY, "--version"], text=True).strip()
    name = f"freshet-{version}-linux-x86_64"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        assemble(Path(scratch, name).resolve())
        with tarfile.open(Path(scratch, "archive"), "w:gz", compresslevel=4) as archive:
            archive.add(Path(scratch, name), name, filter=for_anyone)
        print(Path(scratch, "archive").replace(folder / f"{name}.tar.gz"))


if __name__ == "__main__":
    main()
