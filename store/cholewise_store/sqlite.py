"""SQLite connections, configured for durable commits, and the write lock of the write-ahead log."""

import os
import re
import signal
import sqlite3
from contextlib import suppress
from pathlib import Path

import structlog
from sqlalchemy import URL, Connection, Engine, create_engine, event

from cholewise_store.sqlite_checkpoints import MAX_LOG_BYTES
from cholewise_store.timeouts import Timeouts

log = structlog.get_logger()
WRITE_LOCK_OFFSET = 120  # the byte of the `-shm` file that a writer locks: https://sqlite.org/walformat.html
BUSY_TIMEOUT_MS = 1  # with a longer one, SQLite polls less often and misses the pauses of the other writer


class SqliteBackend:
    def __init__(self, url: URL, timeouts: Timeouts) -> None:
        self._url, self._timeouts = url, timeouts
        self._index_file = Path(f"{Path(url.database or '').resolve()}-shm")

    def create_engine(self, *, writable: bool) -> Engine:
        engine = create_engine(
            self._url,
            hide_parameters=True,
            connect_args={"isolation_level": None, "timeout": self._timeouts.lock_seconds},
            pool_size=4,
            max_overflow=60,
            pool_timeout=self._timeouts.lock_seconds,
        )

        @event.listens_for(engine, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            if writable:
                connection.executescript(
                    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;"
                    "PRAGMA recursive_triggers=ON; PRAGMA secure_delete=ON; PRAGMA cache_size=-8000;"
                    f"PRAGMA wal_autocheckpoint=0; PRAGMA journal_size_limit={MAX_LOG_BYTES};"
                    f"PRAGMA busy_timeout={BUSY_TIMEOUT_MS}"
                )
            else:
                connection.execute("PRAGMA query_only=ON")

        return engine

    def begin_read(self, connection: Connection) -> None:
        connection.connection.cursor().execute("BEGIN")

    def try_begin_write(self, connection: Connection, waited_seconds: float, lock_sql: str, is_scoped: bool) -> bool:
        """Wait briefly for the write lock. If that fails, kill its holder if it is stopped, and return False.

        `lock_sql` and `is_scoped` are ignored, since there is one lock. Only a process's exit releases its file locks.
        SQLite then rolls its transaction back.
        """
        try:
            connection.connection.cursor().execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        else:
            return True
        if waited_seconds > self._timeouts.frozen_writer_seconds and (pid := self._find_holder_pid()):
            with suppress(OSError):  # it has exited, or belongs to another user
                if _read_process_status(pid, "State").startswith("T"):
                    holder = _describe_process(pid)
                    os.kill(pid, signal.SIGKILL)
                    log.error("write_lock.revoked", holder=holder)
        return False

    def find_lock_holder(self, connection: Connection) -> str | None:
        with suppress(OSError):
            if pid := self._find_holder_pid():
                return _describe_process(pid)
        return None

    def _find_holder_pid(self) -> int | None:
        """Read the holder from Linux's /proc. Opening and closing the file would release this process's own locks."""
        with suppress(OSError):
            pattern = rf"^\d+: POSIX +ADVISORY +WRITE +(\d+) \w+:\w+:{self._index_file.stat().st_ino} (\d+) (\d+)$"
            for pid, start, end in re.findall(pattern, Path("/proc/locks").read_text(), re.MULTILINE):
                descriptors = Path("/proc", pid, "fd").iterdir()  # an inode number is unique only within a device
                is_same_file = any(os.path.realpath(link) == str(self._index_file) for link in descriptors)
                if is_same_file and int(start) <= WRITE_LOCK_OFFSET <= int(end):
                    return int(pid)
        return None


def _read_process_status(pid: int, field: str) -> str:
    return Path(f"/proc/{pid}/status").read_text().partition(f"{field}:\t")[2].partition("\n")[0]


def _describe_process(pid: int) -> str:
    """Return the name, pid and state of a process. Its arguments are omitted, since they can identify a patient."""
    return f"{_read_process_status(pid, 'Name')} pid {pid}, in state {_read_process_status(pid, 'State')}"
