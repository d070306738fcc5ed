"""Gives Freshet and its peers the same work in turn, and prints a table of the figures."""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from bench import report, works
from bench.client_work import clients
from bench.cluster_works import clone, cluster_loads, replicated_keys, replicated_log
from bench.lake_works import FORMATS, lake_formats, lake_freshness, lake_job, lake_rounds
from bench.load_works import file_loads, small_loads
from bench.meter import Meter
from bench.neighbour_works import keyed_load
from bench.pipeline_works import pipelines
from bench.query_works import tpch
from bench.sides import Fluss, Freshet, FreshetCluster, Side
from bench.stream_works import rekey_table, rekey_topic, table_delay
from tools import server

COMPARED: list[works.Work] = [works.log, works.few_keys, works.many_keys, works.latency]
UNSYNCED = {"server.memory": "1gb", "log.durability": "os", "rowset.enabled": "false"}
SYNCED = UNSYNCED | {"log.durability": "sync", "max.bucket.num": "10000"}
# The last rows must not wait for their rowsets until after the side has been taken for quiet.
PROMPT = {"rowset.enabled": "true", "rowset.interval": "1s"}
FORGETFUL = PROMPT | dict.fromkeys(("log.retention.check-interval", "kv.snapshot.interval"), "1s")
FORGETFUL |= {"kv.snapshot.num-retained": "1"}


def with_lakes(folder: Path, settings: Mapping[str, object]) -> Side:
    lakes = {f"datalake.{name}.warehouse": folder / "lake" / name for name in FORMATS}
    return Freshet(folder, {**settings, **lakes})


SIDES: dict[str, tuple[Callable[[Path], Side], list[works.Work]]] = {
    "Fluss": (Fluss, COMPARED),
    "Freshet": (lambda folder: Freshet(folder, UNSYNCED), [*COMPARED, works.tenfold, clients]),
    "synced": (
        lambda folder: Freshet(folder, SYNCED),
        [works.log, works.latency, works.many_buckets],
    ),
    "rowsets": (
        lambda folder: Freshet(folder, UNSYNCED | PROMPT),
        [works.log, works.few_keys, works.many_keys],
    ),
    "warehouse": (
        lambda folder: Freshet(folder, PROMPT | {"server.memory": "4gb"}),
        [file_loads, small_loads, keyed_load, tpch],
    ),
    "tight": (lambda folder: Freshet(folder, PROMPT | {"server.memory": "512mb"}), [keyed_load]),
    "Flink": (lambda folder: Fluss(folder, tiering=True), [lake_job]),
    "lake": (
        lambda folder: with_lakes(folder, UNSYNCED | {"datalake.format": "paimon"}),
        [lake_job, lake_formats],
    ),
    "fresh": (
        lambda folder: with_lakes(folder, {"server.memory": "4gb"}),
        [lake_rounds, lake_freshness],
    ),
    "streams": (
        lambda folder: Freshet(folder, {"server.memory": "1gb", "rowset.enabled": "false"}),
        [rekey_topic, rekey_table, table_delay],
    ),
    "pipelines": (
        lambda folder: Freshet(folder, {"server.memory": "2gb", "rowset.enabled": "false"}),
        [pipelines],
    ),
    "three Fluss": (lambda folder: Fluss(folder, tablets=3), [replicated_log, replicated_keys]),
    "cluster": (lambda folder: FreshetCluster(folder, UNSYNCED), [replicated_log, replicated_keys]),
    "cluster loads": (
        lambda folder: FreshetCluster(folder, PROMPT | {"server.memory": "2gb"}),
        [cluster_loads],
    ),
    "clone": (lambda folder: FreshetCluster(folder, FORGETFUL), [clone]),
}
PEERS = {"Fluss", "Flink", "three Fluss"}


def parse_options() -> argparse.Namespace:
    names = sorted({work.__name__ for _, its_works in SIDES.values() for work in its_works})
    parser = argparse.ArgumentParser(prog="./x bench", description=__doc__)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--works", nargs="+", choices=names, default=names)
    parser.add_argument("--folder", type=Path, help="where to put the data; it needs 20 GB")
    parser.add_argument("--earlier", type=Path, help="another build's freshet, to compare with")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see it work")
    return parser.parse_args()


def measure(name: str, options: argparse.Namespace) -> dict[str, list[float]]:
    make_side, its_works = SIDES[name]
    sizes = works.QUICK if options.quick else works.Sizes()
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="freshet-bench-", dir=options.folder) as folder:
        side = make_side(Path(folder).resolve() / "server")
        meter = Meter(side, sizes.quiet_seconds)
        try:
            for work in [works.start, *(w for w in its_works if w.__name__ in options.works)]:
                for figure, value in work(meter, sizes):
                    print(f"{name}: {figure}: {value:,.3f}", file=sys.stderr)
                    samples[figure].append(value)
        except Exception as error:
            # The folder is about to go.
            for log in Path(folder).glob("**/server.log"):
                error.add_note(f"{log} ends with:\n{log.read_text(errors='replace')[-4000:]}")
            raise
        finally:
            side.stop()
    return samples


def main() -> None:
    options = parse_options()
    results, earlier, own = {}, {}, server.BINARY
    for name in options.sides:
        results[name] = measure(name, options)
        if options.earlier and name not in PEERS:
            server.BINARY = options.earlier.resolve()
            earlier[name] = measure(name, options)
            server.BINARY = own
    print(*report.table(results), sep="\n")
    if earlier:
        print("", *report.comparison(results, earlier), sep="\n")


main()
