"""PostgreSQL connections with a client-side timeout on every call, and the advisory write lock.

Settings and locks last for one transaction, so connections also work through a transaction pooler such as PgBouncer.
"""

import math
import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import psycopg
import structlog
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, Engine, create_engine, event

from cholewise_store.locks import SENDER_LOCK_KEYS, WRITE_LOCK_KEY
from cholewise_store.timeouts import Timeouts

log = structlog.get_logger()

_DESCRIPTION = "format('%s (PostgreSQL backend %s, role %s)', application_name, pid, usename)"
_FROM_LOCK_HOLDERS = f"""
    FROM pg_stat_activity WHERE datname = current_database() AND pid IN (
        SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1
        AND (classid::bigint << 32 | objid::bigint) BETWEEN {WRITE_LOCK_KEY} AND {SENDER_LOCK_KEYS[-1]}
    )
"""
_IDENTIFY_SQL = "SELECT pg_backend_pid(), now()::text"
_FROM_TRANSACTION = "FROM pg_stat_activity WHERE pid = %s AND xact_start = %s::timestamptz"
# `state` is no use here: a backend that waits for its client inside a COPY or a pipeline is `active`, so neither
# idle_in_transaction_session_timeout nor statement_timeout ends it.
_IS_WAITING_FOR_CLIENT = "wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '{:f} s'"


class _TimedConnection(psycopg.Connection[Any]):
    """Closes itself if the server is silent, unless a second connection shows that it is executing the statement."""

    timeouts: Timeouts
    open_another: Callable[[], _TimedConnection]
    transaction_id: tuple[int, str] | None = None  # the backend's pid and the transaction's start time
    _has_timed_out = False

    def wait[T](self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        """Run one network operation. Every call of the driver passes through this method."""
        if not self._has_timed_out:
            with suppress(TimeoutError):
                result = super().wait(self._enforce_timeouts(gen), *arguments, **options)
                if self.pgconn.transaction_status == TransactionStatus.IDLE:
                    self.transaction_id = None
                return result
            self._has_timed_out = True
            self.close()
        raise psycopg.OperationalError("the server did not answer before the timeout")

    def terminate_frozen_backends(self, from_clause: str) -> None:
        """Disconnect the backends that `from_clause` selects if their clients have stopped sending or receiving."""
        is_frozen = _IS_WAITING_FOR_CLIENT.format(self.timeouts.frozen_writer_seconds)
        sql = f"SELECT {_DESCRIPTION}, pg_terminate_backend(pid) {from_clause} AND {is_frozen}"
        with suppress(psycopg.errors.InsufficientPrivilege):  # the backend has another role
            for holder, _ in self.execute(sql):
                log.error("write_lock.revoked", holder=holder)

    def _enforce_timeouts[T](self, operation: PQGen[T]) -> PQGen[T]:
        started_at = responsive_at = time.monotonic()
        try:
            awaited_events = next(operation)
            while True:
                ready_events = yield awaited_events  # none, if the driver's polling interval has passed
                if ready_events:
                    responsive_at = time.monotonic()
                elif time.monotonic() - responsive_at > self.timeouts.response_seconds:
                    is_overdue = time.monotonic() - started_at > self.timeouts.statement_seconds
                    if not self._confirm_progress(is_overdue):
                        raise TimeoutError
                    responsive_at = time.monotonic()
                awaited_events = operation.send(ready_events)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]

    def _confirm_progress(self, is_overdue: bool) -> bool:
        """Return whether to keep waiting. If not, end the transaction, since a proxy may keep its connection open."""
        if not self.transaction_id:
            return False
        is_stalled = _IS_WAITING_FOR_CLIENT.format(self.timeouts.response_seconds / 2)
        with suppress(psycopg.Error), closing(self.open_another()) as probe:
            row = probe.execute(f"SELECT {is_stalled} {_FROM_TRANSACTION}", self.transaction_id).fetchone()
            if row and not row[0] and not is_overdue:
                probe.terminate_frozen_backends(
                    f"FROM pg_stat_activity WHERE pid = ANY(pg_blocking_pids({self.transaction_id[0]}))"
                )
                return True
            probe.execute(f"SELECT pg_terminate_backend(pid) {_FROM_TRANSACTION}", self.transaction_id)
        return False


def _open_connection(parameters: dict[str, Any], timeouts: Timeouts) -> _TimedConnection:
    defaults: dict[str, Any] = {
        "application_name": f"cholewise pid {os.getpid()} on {socket.gethostname()}",
        "connect_timeout": math.ceil(timeouts.response_seconds),
    }
    connection = _TimedConnection.connect(**defaults | parameters, autocommit=True)  # BEGIN is sent explicitly
    connection.timeouts, connection.open_another = timeouts, partial(_open_connection, parameters, timeouts)
    # A pooler reports a pid of its own. Its next transaction may run on a backend that lacks a prepared statement.
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    return connection


class PostgresqlBackend:
    def __init__(self, url: URL, timeouts: Timeouts) -> None:
        self._url, self._timeouts = url, timeouts
        self._lock_timeout_sql = self._build_setting("lock_timeout", round(timeouts.lock_seconds * 1000))
        # A plan cached while a table is small would otherwise scan it for every message as it grows.
        planner = self._build_setting("jit", "off") + self._build_setting("enable_seqscan", "off")
        # A reader must not see later commits; a writer must see what was committed while it waited for the lock.
        self._begin_read_sql = (
            f"BEGIN ISOLATION LEVEL REPEATABLE READ; {planner}{self._lock_timeout_sql}{_IDENTIFY_SQL}"
        )
        self._begin_write_sql = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {planner}"
            + self._build_setting("plan_cache_mode", "force_generic_plan")
            + self._build_setting("idle_in_transaction_session_timeout", round(timeouts.frozen_writer_seconds * 1000))
            + f"SET LOCAL lock_timeout = {math.ceil(timeouts.response_seconds * 500)}; "  # before the client's timeout
        )

    def create_engine(self, *, writable: bool) -> Engine:
        engine = create_engine(
            self._url,
            hide_parameters=True,
            pool_size=2 if writable else 5,
            max_overflow=15,
            pool_timeout=self._timeouts.lock_seconds,
        )

        @event.listens_for(engine, "do_connect")
        def connect(_dialect: object, _record: object, _arguments: object, parameters: dict[str, Any]) -> Any:
            return _open_connection(parameters, self._timeouts)

        return engine

    def begin_read(self, connection: Connection) -> None:
        _begin_transaction(connection, self._begin_read_sql)

    def try_begin_write(self, connection: Connection, waited_seconds: float, lock_sql: str, is_scoped: bool) -> bool:
        """Wait briefly for `lock_sql`. If that fails, disconnect every frozen holder of a lock, and return False."""
        timeout_sql = "" if is_scoped else self._lock_timeout_sql
        with suppress(psycopg.errors.LockNotAvailable):
            _begin_transaction(connection, f"{self._begin_write_sql}{lock_sql}; {timeout_sql}{_IDENTIFY_SQL}")
            return True
        driver = _get_driver_connection(connection)
        driver.rollback()
        driver.terminate_frozen_backends(_FROM_LOCK_HOLDERS)
        return False

    def find_lock_holder(self, connection: Connection) -> str | None:
        sql = f"SELECT {_DESCRIPTION} {_FROM_LOCK_HOLDERS} ORDER BY wait_event_type = 'Lock' IS TRUE, state_change"
        rows = _get_driver_connection(connection).execute(sql)
        return next((holder for (holder,) in rows), None)

    def _build_setting(self, name: str, value: object) -> str:
        """Return the SQL that sets `name` for one transaction: to `value`, unless the URL's `options` set it."""
        is_in_url = re.search(rf"(-c\s*|--){name.replace('_', '[-_]')}=", str(self._url.query.get("options")), re.I)
        return f"SET LOCAL {name} = {'DEFAULT' if is_in_url else value}; "


def _get_driver_connection(connection: Connection) -> _TimedConnection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, _TimedConnection)
    return driver


def _begin_transaction(connection: Connection, sql: str) -> None:
    driver = _get_driver_connection(connection)
    driver.transaction_id = driver.execute(sql, prepare=False).set_result(-1).fetchone()
