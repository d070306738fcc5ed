"""Runs the load generator against a side, and counts what the side spends on it."""

import ctypes
import itertools
import mmap
import subprocess
import time
from collections.abc import Callable

from bench.sides import Side
from tools.server import BUILD, memory_of

Figures = dict[str, float]

# A side is quiet while it uses less than this share of one core for each of its processes.
QUIET_SHARE = 0.03
LONGEST_WAIT_SECONDS = 180
# A generous guess at the page cache that a work fills.
WRITTEN_BYTES_A_ROW = {"append": 100, "upsert": 1000, "tier": 100}


def process_cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(f"process {pid} has ended")
    return time.clock_gettime(clock.value)


def cpu_seconds(side: Side) -> float:
    return sum(map(process_cpu_seconds, side.pids))


def megabytes(side: Side, field: str = "VmRSS") -> float:
    return sum(memory_of(pid, field) for pid in side.pids) / 2**20


def warm_free_memory(size: int) -> None:
    """Touches memory and frees it. In a virtual machine the first touch of a page can cost more
    than the work that fills it, and which round pays for that would be chance."""
    mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


class Meter:
    def __init__(self, side: Side, quiet_seconds: int) -> None:
        self.side = side
        self._quiet_seconds = quiet_seconds

    def load(
        self,
        work: str,
        before: Callable[[], object] = lambda: None,
        after: Callable[[], object] = lambda: None,
        **options: object,
    ) -> Figures:
        """Calls `before` and `after` on either side of the work's measured part."""
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        command = [str(BUILD / "bin" / "loadgen"), work, f"--port={self.side.port}", *flags]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdin and process.stdout
            for hook in (before, after):
                if process.stdout.readline():
                    hook()
                    print(file=process.stdin, flush=True)
            lines = [line.split() for line in process.stdout]
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        return {name: float(value) for name, value in lines}

    def settle(self) -> float:
        """Waits until the side has done the work that it put off. Returns its idle CPU share."""
        readings, limit = [cpu_seconds(self.side)], QUIET_SHARE * len(self.side.pids)
        for _ in range(LONGEST_WAIT_SECONDS):
            time.sleep(1)
            readings.append(cpu_seconds(self.side))
            recent = readings[-self._quiet_seconds - 1 :]
            shares = [later - earlier for earlier, later in itertools.pairwise(recent)]
            if len(shares) == self._quiet_seconds and max(shares) < limit:
                return min(shares)
        raise TimeoutError(f"the server is still busy after {LONGEST_WAIT_SECONDS} s")

    def rates(self, work: str, rows: int, **options: object) -> Figures:
        """Adds rows a second, and rows a CPU-second with the work that the side put off."""
        spent: list[float] = []

        def before() -> None:
            warm_free_memory(rows * WRITTEN_BYTES_A_ROW.get(work, 1))
            spent.append(-cpu_seconds(self.side))

        def after() -> None:
            started = time.monotonic()
            idle_share = self.settle()
            # What the side would have used anyway while we waited is not the work's.
            spent.append(cpu_seconds(self.side) - idle_share * (time.monotonic() - started))

        figures = self.load(work, before, after, rows=rows, **options)
        figures["per_second"] = rows / figures["seconds"]
        figures["per_cpu_second"] = rows / sum(spent)
        return figures
