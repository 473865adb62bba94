"""PostgreSQL transactions that run concurrently, and exclude each other only to append to the audit chain."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from cholewise_model.clock import Clock
from cholewise_store import locks
from cholewise_store.locks import LockEscalationError, LockScope
from cholewise_store.statements import PreparedStatement
from cholewise_store.transaction import CHAIN_HEAD, EMPTY_HEAD, MIN_COPY_ROWS, Transaction

MIN_RESERVED_EVENTS = MIN_COPY_ROWS  # fewer rows share one round trip with their audit events and the COMMIT
_RESERVE = PreparedStatement(select(func.reserve_audit_positions(bindparam("count"))))


class ScopedTransaction(Transaction):
    """A transaction that starts with only the locks of a `LockScope`.

    A sealed row's id is its audit position. So the first append reserves as many positions as `expect_events` has
    announced, and the rows are inserted with no exclusive lock. `flush_all` then waits for the previous reservation's
    commit, and chains the events. Ids therefore still increase in commit order, with no gaps. If the count was wrong or
    the predecessor aborted, the transaction restarts with the write lock.

    If few or no events were announced, the first append takes the write lock instead.
    """

    def __init__(self, connection: Connection, clock: Clock, scope: LockScope) -> None:
        super().__init__(connection, clock())
        self._clock, self._scope = clock, scope
        self._expected_count = 0
        self._reserved: range | None = None  # from the predecessor's last position
        self._deferred_statements: list[tuple[PreparedStatement, list[dict[str, Any]]]] = []

    @property
    def position(self) -> int:
        if not (self._head or self._reserved):
            self._acquire_positions()
        return self._reserved.start + len(self._events) if self._reserved else super().position

    def lock_patients(self, mrns: Iterable[str]) -> None:
        if not self._scope.covers_patients(mrns):
            self.lock_all_patients()

    def lock_all_patients(self) -> None:
        raise LockEscalationError

    def expect_events(self, count: int) -> None:
        self._expected_count += count

    def execute_under_write_lock(self, statement: PreparedStatement, rows: list[dict[str, Any]]) -> None:
        if rows:
            self._deferred_statements.append((statement, rows))

    def flush(self, *, is_last: bool = False) -> None:
        if self._reserved and len(self._events) > len(self._reserved):  # the excess ids may be the successor's
            raise LockEscalationError
        super().flush(is_last=is_last)

    def flush_all(self, *, is_last: bool = False) -> None:
        if self._reserved:
            self._wait_for_predecessor(self._reserved)
        elif self._deferred_statements and not self._head:
            self._load_head()
        for statement, rows in self._deferred_statements:
            self.execute_many(statement, rows)
        self._reserved, self._deferred_statements = None, []
        super().flush_all(is_last=is_last)

    def _acquire_positions(self) -> None:
        if self._expected_count < MIN_RESERVED_EVENTS:
            self._load_head()
        else:
            ((start,),) = self.fetch(_RESERVE, count=self._expected_count)
            self._reserved, self.now = range(start, start + self._expected_count), self._clock()

    def _wait_for_predecessor(self, reserved: range) -> None:
        if len(self._events) < len(reserved):
            raise LockEscalationError
        self.flush()
        # Deferred foreign keys would otherwise be checked by the commit, while the successor waits.
        lock_sql = f"SET CONSTRAINTS ALL IMMEDIATE; {locks.build_predecessor_lock_sql(reserved.start)}"
        if self._load_head(lock_sql)[0] != reserved.start:
            raise LockEscalationError

    def _load_head(self, lock_sql: str = locks.LOCK_CHAIN_SQL) -> tuple[int, str]:
        head_sql, _ = CHAIN_HEAD.bind_parameters(self.dialect, [])
        self._cursor.execute(f"{lock_sql}; {head_sql}", prepare=False)  # in one round trip
        self.now = self._clock()
        self._head = self._cursor.set_result(-1).fetchone() or EMPTY_HEAD
        return self._head
