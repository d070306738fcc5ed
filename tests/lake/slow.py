"""A lake whose catalog takes requests and does not answer them."""

import threading
from contextlib import contextmanager

from tests.lake.mock import Mock


@contextmanager
def slow_lake():
    """Gives a server's settings for it, and a function that counts the requests that wait."""
    released = threading.Event()
    with Mock(lambda request: released.wait() and request.refuse(400)) as catalog:
        settings = {
            "datalake.format": "iceberg",
            "datalake.iceberg.type": "rest",
            "datalake.iceberg.uri": f"http://{catalog.address}",
            "datalake.iceberg.warehouse": "warehouse",
        }
        try:
            yield settings, lambda: len(catalog.requests)
        finally:
            released.set()
