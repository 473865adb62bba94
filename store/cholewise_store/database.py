"""SQLite and PostgreSQL connections, configured for durable commits and serialized writers."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import URL, Connection, Engine, exc, make_url

from cholewise_model.clock import Clock, get_current_timestamp
from cholewise_model.errors import CholewiseError
from cholewise_store import locks
from cholewise_store.locks import LockScope
from cholewise_store.scoped_transaction import ScopedTransaction
from cholewise_store.sqlite import SqliteBackend
from cholewise_store.sqlite_checkpoints import Checkpointer
from cholewise_store.timeouts import Timeouts
from cholewise_store.transaction import Snapshot, Transaction

if TYPE_CHECKING:
    from cholewise_store.postgresql import PostgresqlBackend

MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS = 0.1, 3600


class StoreUnavailableError(CholewiseError):
    """The database is down, silent, full or locked. No commit was confirmed, and the caller may retry."""


class Database:
    def __init__(self, location: str | Path, clock: Clock = get_current_timestamp) -> None:
        """Prepare connections to `location`, a database URL or the path of an SQLite file."""
        self.location = location
        url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else _parse_url(location)
        self.url, self.timeouts = url.difference_update_query(["timeout"]), _parse_timeouts(url)
        self.backend = self.url.get_backend_name()
        self.clock = clock
        self.file = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self._adapter = _create_backend(self.url, self.timeouts)
        self._read_engine = self._adapter.create_engine(writable=False)
        self._write_engine = self._adapter.create_engine(writable=True)
        self._checkpointer = Checkpointer(self.file, self.acquire_write_lock) if self.file else None
        driver = self._read_engine.dialect.loaded_dbapi
        self.outage_errors: tuple[type[Exception], ...] = (
            *(exc.OperationalError, exc.InterfaceError, exc.TimeoutError),
            *(driver.OperationalError, driver.InterfaceError),
        )
        """The errors that an outage raises inside a transaction. Outside it, they become `StoreUnavailableError`."""

    @property
    def server_url(self) -> str:
        """The normalized PostgreSQL URL, without credentials."""
        url = self.url
        host, port = url.host or url.query.get("host", ""), url.port or url.query.get("port", 5432)
        return f"postgresql://{str(host).lower()}:{port}/{url.database or url.username}"

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        with self._connect(self._read_engine, self._adapter.begin_read) as connection:
            yield Snapshot(connection)

    @contextmanager
    def acquire_write_lock(
        self, lock_sql: str = locks.LOCK_CHAIN_SQL, *, is_scoped: bool = False
    ) -> Iterator[Connection]:
        """Yield a connection in a transaction that holds the write lock or, on PostgreSQL, those of `lock_sql`.

        If `is_scoped`, later lock waits time out early, so that a frozen client's backend leaves the lock's queue.
        """
        begin = partial(self._begin_write, lock_sql=lock_sql, is_scoped=is_scoped)
        with self._connect(self._write_engine, begin) as connection:
            yield connection
        if self._checkpointer:
            self._checkpointer.start_if_due()

    def find_lock_holder(self) -> str | None:
        """Describe the process that holds the write lock, if there is one and it can be identified."""
        with self._connect(self._read_engine, self._adapter.begin_read) as connection:
            return self._adapter.find_lock_holder(connection)

    def write[T](self, job: Callable[[Transaction], T], scope: LockScope | None = None) -> T:
        """Run `job` in its own transaction and return its result. Use `Writer` for group commit.

        On PostgreSQL, `job` starts with the locks of `scope` if it is given, and otherwise with the write lock. If it
        needs more, it is rolled back and runs again with the locks of `LockScope.build_escalated_sql`.
        """
        with suppress(locks.LockEscalationError):
            if self.file or scope is None:
                with self.acquire_write_lock() as connection:
                    return _run_job(job, Transaction(connection, self.clock()))
            with (
                self.acquire_write_lock(scope.build_sql(), is_scoped=True) as connection,
                locks.escalate_on_lock_timeout(),
            ):
                return _run_job(job, ScopedTransaction(connection, self.clock, scope))
        with self.acquire_write_lock((scope or LockScope()).build_escalated_sql()) as connection:
            return _run_job(job, Transaction(connection, self.clock()))

    def close(self) -> None:
        if self._checkpointer:
            self._checkpointer.join()
        self._read_engine.dispose()
        self._write_engine.dispose()

    def _begin_write(self, connection: Connection, lock_sql: str, is_scoped: bool) -> None:
        started_at, waited_seconds = time.monotonic(), 0.0
        while not self._adapter.try_begin_write(connection, waited_seconds, lock_sql, is_scoped):
            if (waited_seconds := time.monotonic() - started_at) > self.timeouts.lock_seconds:
                holder = self._adapter.find_lock_holder(connection) or "another process"
                raise StoreUnavailableError(f"The database is unavailable: it is locked by {holder}.")

    @contextmanager
    def _connect(self, engine: Engine, begin: Callable[[Connection], None]) -> Iterator[Connection]:
        """Yield a connection after `begin`, and commit. `begin` also tests a pooled connection, which saves a ping."""
        try:
            try:
                connection, transaction = _begin_transaction(engine, begin)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                connection, transaction = _begin_transaction(engine, begin)  # the pool now opens new connections
            with transaction:
                yield connection
        except self.outage_errors as error:
            # These errors name only the server or the condition. Other classes can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreUnavailableError(f"The database is unavailable: {cause}") from None


def _create_backend(url: URL, timeouts: Timeouts) -> SqliteBackend | PostgresqlBackend:
    if url.drivername == "sqlite":
        return SqliteBackend(url, timeouts)
    from cholewise_store.postgresql import PostgresqlBackend  # its driver adds to each process's start-up and memory

    return PostgresqlBackend(url, timeouts)


def _begin_transaction(engine: Engine, begin: Callable[[Connection], None]) -> tuple[Connection, ExitStack]:
    with ExitStack() as transaction:
        connection = transaction.enter_context(engine.begin())
        begin(connection)
        return connection, transaction.pop_all()


def _run_job[T](job: Callable[[Transaction], T], transaction: Transaction) -> T:
    result = job(transaction)
    transaction.flush_all(is_last=True)
    return result


def _parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except exc.ArgumentError, ValueError:
        raise CholewiseError("The database URL should look like postgresql://user:password@host/name.") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise CholewiseError("The database must be PostgreSQL or an SQLite file.")


def _parse_timeouts(url: URL) -> Timeouts:
    if "timeout" not in url.query:
        return Timeouts()
    with suppress(ValueError):
        if MIN_TIMEOUT_SECONDS <= (seconds := float(str(url.query["timeout"]))) <= MAX_TIMEOUT_SECONDS:
            return Timeouts(seconds)
    raise CholewiseError(f"The database URL's timeout must be {MIN_TIMEOUT_SECONDS} to {MAX_TIMEOUT_SECONDS} seconds.")
