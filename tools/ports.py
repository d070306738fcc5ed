"""Hands out loopback ports that stay free while their server is down.

A port that the system picks does not: it may go to the next listener on port 0, or to the near end
of any connection. Linux takes those from 32768 up, so these are all below.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack

BLOCKS = range(10_000, 32_700, 100)


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def _own_ports() -> Iterator[int]:
    """A process owns a block by holding an abstract socket's name, which goes when it ends."""
    with ExitStack() as claims:
        for first in BLOCKS:
            claim = claims.enter_context(socket.socket(socket.AF_UNIX))
            try:
                claim.bind(f"\0freshet-ports-{first}")
            except OSError:
                claim.close()
            else:
                yield from filter(_is_free, range(first, first + BLOCKS.step))
    raise RuntimeError(f"all ports from {BLOCKS.start} to {BLOCKS.stop} have been handed out")


_ports = _own_ports()
_taking = threading.Lock()


def free_ports(count: int) -> list[int]:
    with _taking:
        return [next(_ports) for _ in range(count)]
