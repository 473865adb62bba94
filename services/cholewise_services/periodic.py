"""Periodic background tasks."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def run_periodically(
    name: str, interval_seconds: float, task: Callable[[threading.Event], None], join_seconds: float | None = None
) -> Iterator[None]:
    """Call `task` on a thread every `interval_seconds`. It receives the stop event and must not raise.

    On exit, wait for a running call for at most `join_seconds`.
    """
    stop = threading.Event()

    def run_loop() -> None:
        while not stop.wait(interval_seconds):
            task(stop)

    thread = threading.Thread(target=run_loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(join_seconds)
