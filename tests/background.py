import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from traceback import format_exception
from typing import Self


class Background:
    """Work beside a test, told to stop at the end of the block. Its failures fail the test."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._pool = ThreadPoolExecutor(max_workers=1000)  # Nothing may wait for a thread.
        self._running: list[Future[object]] = []

    def start(self, work: Callable[..., object], *arguments: object) -> None:
        self._running.append(self._pool.submit(work, *arguments))

    def repeat(self, step: Callable[..., object], *arguments: object, pause: float = 0) -> None:
        def work() -> None:
            step(*arguments)
            while not self.stop.wait(pause):
                step(*arguments)

        self.start(work)

    def any_ended(self) -> bool:
        return any(each.done() for each in self._running)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        self.stop.set()
        self._pool.shutdown()
        for each in self._running:
            if failure is None:
                each.result()
            elif beside := each.exception():
                failure.add_note("In the background:\n" + "".join(format_exception(beside)))
