#!/usr/bin/env bash
# Freshet's one entry script. It installs what is missing, outside the checkout, and then does the job.
set -euo pipefail

usage() {
  cat <<'USAGE'
Usage: ./x COMMAND

  demo                   Build, and take page views through all of Freshet
  run [-Dname=value]...  Build and serve, with the data in ./freshet-data
  build [PRESET]         Build release (the default, in build/), asan, tsan or fuzz
  install PREFIX         Build the C++ client, and install it there
  package [FOLDER]       Make the archive of the server and the client, in ./dist
  test                   Run the quick suite
  test [PRESET] AREA...  Run all tests of some folders of tests/, with release, asan or tsan
  test --full            Run all tests with each of those, many more seeds, and the fuzzers
  lint [--fix]           Run clang-format, clang-tidy, ruff and mypy
  bench [OPTION]...      Measure Freshet against its peers; see ./x bench --help
  fuzz [SECONDS]         Run each fuzzer for that long (60 by default)
  python [ARGUMENT]...   Run the Python that has pyfluss installed

The toolchain and the compiler's cache live in $FRESHET_CACHE, by default ~/.cache/freshet.
USAGE
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${FRESHET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/freshet}
prefix=$cache/env

say() { echo "x: $*" >&2; }

# Prints the program that installs conda-forge packages.
installer() {
  local name
  for name in micromamba mamba conda "$cache/micromamba"; do
    command -v "$name" && return
  done
  say "fetching micromamba"
  local platform=linux-64
  curl --fail --silent --show-error --location --output "$cache/micromamba.part" \
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" ||
    return
  chmod +x "$cache/micromamba.part"
  mv "$cache/micromamba.part" "$cache/micromamba"
  echo "$cache/micromamba"
}

# The environment keeps a copy of each file that it was made from.
is_current() { cmp -s "$root/$1" "$prefix/${1##*/}"; }

# pip_with FILE COMMAND [OPTION]...
pip_with() {
  "$prefix/bin/python" -m pip "${@:2}" --quiet --disable-pip-version-check \
    --requirement "$root/$1" >&2
}

fetch_duckdb_headers() {
  local folder=$prefix/include/duckdb-source
  rm -rf "$folder"
  pip_with cmake/duckdb-headers.txt download --no-deps --require-hashes --dest "$folder"
  tar --extract --file "$folder"/duckdb-*.tar.gz --directory "$folder" --strip-components 5 \
    --wildcards '*/external/duckdb/src/include'
  rm "$folder"/duckdb-*.tar.gz
}

set_up() {
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    say "Freshet builds on Linux x86_64, not on $(uname -sm)"
    exit 1
  fi
  mkdir -p "$cache"
  exec {lock}>"$cache/lock"
  flock "$lock"
  if ! is_current environment.yml; then
    say "installing the toolchain and libraries in $prefix"
    local program
    program=$(installer)
    rm -rf "$prefix"
    "$program" env create --yes --prefix "$prefix" --file "$root/environment.yml" >/dev/null
    cp "$root/environment.yml" "$prefix/"
  fi
  if ! is_current requirements.txt; then
    say "installing the Python packages"
    pip_with requirements.txt install --root-user-action=ignore
    cp "$root/requirements.txt" "$prefix/"
  fi
  if ! is_current tests/requirements-bare.txt; then
    pip_with tests/requirements-bare.txt install --root-user-action=ignore --no-deps
    cp "$root/tests/requirements-bare.txt" "$prefix/"
  fi
  if ! is_current cmake/duckdb-headers.txt; then
    say "fetching DuckDB's headers"
    fetch_duckdb_headers
    cp "$root/cmake/duckdb-headers.txt" "$prefix/"
  fi
  exec {lock}>&-
  export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH CCACHE_DIR=$cache/ccache FRESHET_CACHE=$cache
  # The libraries are not instrumented, so protobuf leaves its containers' annotations stale.
  export ASAN_OPTIONS=detect_container_overflow=0
  export TSAN_OPTIONS="halt_on_error=1 suppressions=$root/cmake/tsan.supp"
}

# The lake formats' readers have a Python of their own, which only the tests need.
set_up_readers() {
  local folder=$cache/readers wanted=$root/tests/lake/requirements.txt
  cmp -s "$wanted" "$folder/requirements.txt" && [[ -x $folder/bin/python ]] && return
  say "installing the lake formats' readers in $folder"
  python -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --requirement "$wanted" >&2
  cp "$wanted" "$folder/"
}

# PostgreSQL and MySQL need other versions of some libraries, so they have a folder of their own.
set_up_databases() {
  local folder=$cache/databases wanted=$root/tests/cdc/environment.yml program
  # PostgreSQL refuses to run as root, and no other user can reach root's home.
  [[ $(id -u) == 0 ]] && folder=/var/cache/freshet/databases
  export FRESHET_DATABASES=$folder
  cmp -s "$wanted" "$folder/environment.yml" && return
  say "installing PostgreSQL and MySQL in $folder"
  program=$(installer)
  rm -rf "$folder"
  "$program" env create --yes --prefix "$folder" --file "$wanted" >/dev/null
  cp "$wanted" "$folder/"
}

# conda-forge has no Chromium, so the console's tests use the system's.
set_up_browser() {
  command -v chromium >/dev/null && return
  if [[ $(id -u) != 0 ]] || ! command -v apt-get >/dev/null; then
    say "the console's tests will fail until chromium is installed"
    return
  fi
  say "installing Chromium"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
}

tree_of() { if [[ $1 == release ]]; then echo "$root/build"; else echo "$root/build-$1"; fi; }

# build PRESET [TARGET]...
build() {
  local preset=$1 tree
  shift
  tree=$(tree_of "$preset")
  if ! grep -qsxF "CMAKE_PREFIX_PATH:UNINITIALIZED=$prefix" "$tree/CMakeCache.txt" ||
    [[ ! -f $tree/build.ninja ]]; then
    cmake -S "$root" --preset "$preset" --fresh --log-level=WARNING >&2
  fi
  ninja -C "$tree" "$@" >&2
}

# check PRESET [PYTEST ARGUMENT]...: the unit tests, then the tests that drive the binary.
check() {
  local preset=$1
  shift
  [[ $preset == release ]] || set -- -m "not release_only" "$@"
  build "$preset"
  ctest --test-dir "$(tree_of "$preset")" --output-on-failure --no-tests=error --parallel "$(nproc)"
  FRESHET_BUILD=$(tree_of "$preset") python -m pytest --numprocesses 2 --dist loadfile \
    --no-loadscope-reorder "$@"
}

# An area is a folder of tests/ that has tests.
areas() { find "$root/tests" -mindepth 2 -name 'test_*.py' -printf '%P\n' | cut -d/ -f1 | sort -u; }

# require_areas AREA...
require_areas() {
  local area
  for area in "$@"; do
    grep -qxF -- "$area" <<<"$(areas)" && continue
    say "there is no area '$area'; the areas are $(areas | paste -sd' ')"
    exit 2
  done
}

fuzz() {
  build fuzz fuzzers
  local fuzzer corpus
  for fuzzer in "$root"/build-fuzz/bin/*_fuzzer; do
    corpus=$root/build-fuzz/corpus/${fuzzer##*/}
    mkdir -p "$corpus"
    "$root/build-fuzz/bin/write_seeds" "${fuzzer##*/}" "$corpus"
    "$fuzzer" -max_total_time="$1" -timeout=10 -malloc_limit_mb=512 -verbosity=0 \
      -print_final_stats=1 -artifact_prefix="$root/build-fuzz/" "$corpus"
  done
}

command=${1:-help}
shift || true
case $command in
  demo)
    set_up
    build release freshet
    exec "$root/build/bin/freshet" demo "$@"
    ;;
  run)
    set_up
    build release freshet
    say "next, in another terminal: ./x python examples/quickstart.py"
    exec "$root/build/bin/freshet" server "$@"
    ;;
  build)
    set_up
    build "${1:-release}"
    ;;
  install)
    [[ $# == 1 ]] || { usage >&2 && exit 2; }
    set_up
    build release freshet_client
    cmake --install "$root/build" --prefix "$1"
    ;;
  package)
    set_up
    build release freshet freshet_client
    FRESHET_BUILD=$root/build PYTHONPATH=$root python -P -m tools.package "$@"
    ;;
  test)
    preset=release
    [[ ${1:-} =~ ^(release|asan|tsan)$ ]] && preset=$1 && shift
    [[ $* == --full ]] || require_areas "$@"
    set_up
    set_up_readers
    set_up_databases
    set_up_browser
    cd "$root"
    if [[ $* == --full ]]; then
      FRESHET_TEST_SEEDS=1000 check release --slow
      check asan
      check tsan
      fuzz 60
    elif (($#)); then
      check "$preset" --slow "${@/#/tests/}"
    else
      check "$preset"
    fi
    ;;
  lint)
    set_up
    build release freshet_wire precompiled
    cd "$root"
    python -m tools.lint "$@"
    ;;
  bench)
    set_up
    set_up_databases
    build release freshet loadgen client_bench prober watcher
    cd "$root"
    python -m bench "$@"
    ;;
  fuzz)
    set_up
    fuzz "${1:-60}"
    ;;
  python)
    set_up
    exec python "$@"
    ;;
  help | -h | --help) usage ;;
  *)
    usage >&2
    exit 2
    ;;
esac
