"""Compares Freshet's C++ client with Fluss's Java client, against one server."""

import random
import subprocess
import tempfile
from pathlib import Path

from bench.meter import Meter
from bench.works import Samples, Sizes
from tools import java
from tools.server import BUILD

DISTINCT_EVENTS = 100_000


def _event(draw: random.Random) -> str:
    shelf = draw.choice(["garden", "kitchen", "books", "outdoors", "music"])
    fields = [
        draw.randrange(1_000_000),
        draw.randrange(50_000) / 100,
        draw.randrange(10),
        draw.choice(["view", "click", "search", "purchase", "share"]),
        draw.choice(["US", "DE", "IN", "BR", "JP", "FR", "NG", "GB"]),
        draw.choice(["android", "iphone", "desktop", "tablet"]),
        f"/shop/{shelf}/products/{draw.randrange(100_000)}",
        draw.randbytes(8).hex(),
    ]
    return " ".join(map(str, fields)) + "\n"


def clients(meter: Meter, sizes: Sizes) -> Samples:
    source = Path(__file__).parent / "clients" / "JavaClient.java"
    programs = {
        "": [str(BUILD / "bin" / "client_bench")],
        ", Java": java.command([source], java.client_jars(java.CLIENT_VERSIONS[0])),
    }
    draw = random.Random(0)
    sums = set()
    with tempfile.NamedTemporaryFile("w") as events:
        events.writelines(_event(draw) for _ in range(DISTINCT_EVENTS))
        events.flush()
        server = f"127.0.0.1:{meter.side.port}"
        arguments = [server, events.name, str(sizes.client_rows), str(sizes.rounds + 1)]
        for suffix, program in programs.items():
            lines = subprocess.check_output([*program, *arguments], text=True).splitlines()
            # Each round has four lines, and the first round warms up.
            for work, value in (line.split() for line in lines[4:]):
                if work == "sum":
                    sums.add(value)
                else:
                    yield f"client {work}{suffix}", float(value)
    if len(sums) != 1:
        raise ValueError(f"the clients did not read back the same rows: {sums}")
