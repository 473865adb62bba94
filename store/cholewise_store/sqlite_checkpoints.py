"""Copies SQLite's write-ahead log into the database file, in place of SQLite's automatic checkpoints.

An automatic checkpoint delays the commit that runs it, and cannot empty the log while another process writes. Before
SQLite 3.51.3, one that coincides with a commit can also lose data: https://sqlite.org/wal.html#walresetbug.
"""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from cholewise_model.errors import CholewiseError

MAX_LOG_BYTES = 16 * 2**20  # SQLite truncates the log to this size when it reuses it, so a larger file is due
HAS_WAL_RESET_FIX = sqlite3.sqlite_version_info >= (3, 51, 3)
READER_TIMEOUT_SECONDS = 0.004  # with the write lock held
POLL_SECONDS = 0.002
PAUSE_SECONDS = 0.1  # between checkpoints, since a long read prevents each of them


def wait_for_checkpoint(connection: sqlite3.Connection, timeout_seconds: float) -> bool:
    """Return whether the whole log was copied, which a reader of an older state prevents. Hold the write lock."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        is_busy, frame_count, copied_count = _run_checkpoint(connection)
        if (is_complete := not is_busy and frame_count == copied_count) or time.monotonic() >= deadline:
            return is_complete
        time.sleep(POLL_SECONDS)


def _run_checkpoint(connection: sqlite3.Connection) -> tuple[int, int, int]:
    result: tuple[int, int, int] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()[0]
    return result


class Checkpointer:
    def __init__(self, file: Path, acquire_write_lock: Callable[[], AbstractContextManager[object]]) -> None:
        self._file, self._log_file, self._acquire_write_lock = file, Path(f"{file.resolve()}-wal"), acquire_write_lock
        self._running = threading.Lock()

    def start_if_due(self) -> None:
        """Start a checkpoint in a thread, if the log is over `MAX_LOG_BYTES` and none is running."""
        with suppress(FileNotFoundError):
            if self._log_file.stat().st_size > MAX_LOG_BYTES and self._running.acquire(blocking=False):
                threading.Thread(target=self._run, name="sqlite-checkpoint", daemon=True).start()

    def join(self) -> None:
        with self._running:
            pass

    def _run(self) -> None:
        try:
            with suppress(sqlite3.OperationalError, CholewiseError):  # the next commit retries
                self._copy_log()
            time.sleep(PAUSE_SECONDS)
        finally:
            self._running.release()

    def _copy_log(self) -> None:
        with closing(sqlite3.connect(f"{self._file.absolute().as_uri()}?mode=rw", uri=True)) as connection:
            connection.execute("PRAGMA synchronous=FULL")
            # The second pass copies what was committed during the first, which leaves little to copy under the lock.
            if HAS_WAL_RESET_FIX and any(_run_checkpoint(connection)[0] for _ in range(2)):
                return  # another process is running a checkpoint
            with self._acquire_write_lock():
                wait_for_checkpoint(connection, READER_TIMEOUT_SECONDS)
