import time


def eventually(condition, seconds=60):
    """Waits for background work. The limit is far above what the work takes."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
