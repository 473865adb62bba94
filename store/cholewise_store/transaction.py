"""Read snapshots and audited write transactions. Only repositories call the methods that take tables or statements."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any

from sqlalchemy import Connection, CursorResult, Executable, Table, bindparam, inspect, literal_column, make_url, select

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_store import chain, locks
from cholewise_store.schema import audit
from cholewise_store.statements import PreparedStatement, get_column_names

MIN_COPY_ROWS = 4  # PostgreSQL's COPY takes two round trips, but less time per row than INSERT
CHAIN_HEAD = PreparedStatement(select(audit.c.id, audit.c.hash).order_by(audit.c.id.desc()).limit(literal_column("1")))
EMPTY_HEAD = 0, chain.GENESIS_HASH
_OPENED, _IDS_SKIPPED = "encounter.opened", "encounter_ids.skipped"
_OFFSET_EPOCH, _MAX_EVENTS_PER_SECOND = "2025-01-01T00:00:00.000000Z", 100_000
_ID_OFFSET = PreparedStatement(
    select(audit.c.encounter_id - audit.c.id)
    .where(audit.c.encounter_id > bindparam("position"), (audit.c.action == _OPENED) | (audit.c.action == _IDS_SKIPPED))
    .order_by(audit.c.encounter_id.desc())
    .limit(literal_column("1"))
)


class Snapshot:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.dialect = connection.dialect
        self._cursor: Any = connection.connection.cursor()

    def execute(self, statement: Executable) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement)

    def fetch(self, statement: PreparedStatement, **parameters: object) -> list[tuple[Any, ...]]:
        sql, (bound,) = statement.bind_parameters(self.dialect, [parameters])
        rows: list[tuple[Any, ...]] = self._cursor.execute(sql, bound).fetchall()
        return rows

    def list_table_names(self) -> list[str]:
        return inspect(self.connection).get_table_names()

    def get_chain_head(self) -> tuple[int, str]:
        """Return the position and hash of the last stored audit event."""
        rows = self.fetch(CHAIN_HEAD)
        return (rows[0][0], rows[0][1]) if rows else EMPTY_HEAD


class Transaction(Snapshot):
    """A write transaction. It holds the write lock, so ids increase in commit order.

    Rows are buffered, and invisible to queries, until `flush`.
    """

    def __init__(self, connection: Connection, now: str) -> None:
        """Wrap `connection`, which holds the write lock."""
        super().__init__(connection)
        self.now = now
        self._has_all_patients_lock = self.dialect.name == "sqlite"
        self._head: tuple[int, str] | None = None  # the position and hash of the last event before `_events`
        self._events: list[tuple[object, ...]] = []  # the columns from `actor` to `record_digest`
        self._rows: defaultdict[Table, list[Sequence[object]]] = defaultdict(list)
        self._statements: list[tuple[str, Sequence[object]]] = []  # SQL and its rows of parameters

    def execute(self, statement: Executable) -> CursorResult[*tuple[Any, ...]]:
        self._send_statements()
        return super().execute(statement)

    def fetch(self, statement: PreparedStatement, **parameters: object) -> list[tuple[Any, ...]]:
        self._send_statements()
        return super().fetch(statement, **parameters)

    @property
    def position(self) -> int:
        """The position of the last audit event, stored or buffered."""
        return (self._head or self._load_head())[0] + len(self._events)

    def lock_patients(self, mrns: Iterable[str]) -> None:
        """Exclude transactions that file any of `mrns`. Call this before modifying their encounters or observations."""
        self.lock_all_patients()

    def lock_all_patients(self) -> None:
        """Exclude every transaction that files. Raise `LockEscalationError` if one is open, since it must go first."""
        if not self._has_all_patients_lock:
            if not self._cursor.execute(locks.TRY_LOCK_ALL_PATIENTS_SQL).fetchone()[0]:
                raise locks.LockEscalationError
            self._has_all_patients_lock = True

    def expect_events(self, count: int) -> None:
        """Add `count` to the number of audit events that this transaction will append. See `ScopedTransaction`."""

    def append_audit_event(
        self, actor: str, action: str, encounter_id: int | None = None, detail: str | None = None
    ) -> int:
        """Append an audit event and return its position. `detail` must contain no patient data."""
        position = self.position + 1
        self._events.append((actor, action, encounter_id, detail, None, None))
        return position

    def allocate_encounter_id(self, actor: str) -> int:
        """Append an `encounter.opened` event and return the new id: its position, plus an offset after a restore."""
        encounter_id = self.position + 1 + self._id_offset
        self.append_audit_event(actor, _OPENED, encounter_id)
        return encounter_id

    def skip_encounter_ids(self, actor: str) -> None:
        """Raise the offset above every id that a lost continuation of this audit log can have allocated by now."""
        offset = int(compute_elapsed_seconds(_OFFSET_EPOCH, self.now)) * _MAX_EVENTS_PER_SECOND
        self._id_offset = max(offset, self._id_offset)
        self.append_audit_event(actor, _IDS_SKIPPED, self.position + 1 + self._id_offset)

    @cached_property
    def _id_offset(self) -> int:
        return next((int(offset) for (offset,) in self.fetch(_ID_OFFSET, position=self.position)), 0)

    def append(self, table: Table, actor: str, action: str, /, **columns: object) -> int:
        """Call `append_values` with `columns` in table order. Omitted columns are NULL."""
        values = [columns.pop(name, None) for name in get_column_names(table)[2:]]
        if columns:
            raise TypeError(f"{table.name} has no column {next(iter(columns))}")
        return self.append_values(table, actor, action, values)

    def append_values(
        self,
        table: Table,
        actor: str,
        action: str,
        values: Sequence[object],
        detail: str | None = None,
        created_at: str = "",
    ) -> int:
        """Append a row and its audit event to a sealed `table`, and return its id. `values` follow `created_at`."""
        position = self.position + 1
        row = (position, created_at or self.now, *values)
        self._rows[table].append(row)
        index = _get_encounter_column_index(table)
        encounter_id = row[index] if index else None
        self._events.append((actor, action, encounter_id, detail, str(table.name), chain.hash_row(row)))
        return position

    def insert(self, table: Table, row: Sequence[object]) -> None:
        """Buffer a complete `row` for a `table` that is not sealed."""
        self._rows[table].append(row)

    def execute_many(self, statement: PreparedStatement, rows: list[dict[str, Any]]) -> None:
        """Run `statement`. On PostgreSQL it is sent with the next query or flush, to share a round trip."""
        if rows:
            self._statements.append(statement.bind_parameters(self.dialect, rows))
            if self.dialect.name == "sqlite":
                self._send_statements()

    def execute_under_write_lock(self, statement: PreparedStatement, rows: list[dict[str, Any]]) -> None:
        """Like `execute_many`, for rows that no sender or patient lock covers. It may be deferred until the commit."""
        self.execute_many(statement, rows)

    def flush(self, *, is_last: bool = False) -> None:
        """Write the buffered rows. If `is_last`, PostgreSQL may receive the COMMIT in the same round trip."""
        tables, self._rows = self._rows, defaultdict(list)
        is_postgresql = self.dialect.name == "postgresql"
        copied = {table: rows for table, rows in tables.items() if is_postgresql and len(rows) >= MIN_COPY_ROWS}
        self._statements += [
            (_build_insert(table, self.dialect.name), rows) for table, rows in tables.items() if table not in copied
        ]
        if is_last and is_postgresql and self._statements and not copied:
            self._statements.append(("COMMIT", [()]))
        self._send_statements()
        for table, rows in copied.items():
            self._copy_rows(table, rows)

    def flush_all(self, *, is_last: bool = False) -> None:
        """Flush the rows, and append the audit events to the chain."""
        if self._events:
            position, last_hash = self._head or self._load_head()
            rows = self._rows[audit]
            for fields in self._events:
                position += 1
                event = (position, self.now, *fields)
                last_hash = chain.hash_event(last_hash, event)
                rows.append((*event, last_hash))
            self._head, self._events = (position, last_hash), []
        self.flush(is_last=is_last)

    def _load_head(self) -> tuple[int, str]:
        self._head = self.get_chain_head()
        return self._head

    def _send_statements(self) -> None:
        statements, self._statements = self._statements, []
        is_pipelined = len(statements) > 1 and self.dialect.name == "postgresql"
        with self._cursor.connection.pipeline() if is_pipelined else nullcontext():
            for sql, rows in statements:
                if len(rows) == 1:  # psycopg's `executemany` would open a pipeline
                    self._cursor.execute(sql, rows[0])
                else:
                    self._cursor.executemany(sql, rows)

    def _copy_rows(self, table: Table, rows: list[Sequence[object]]) -> None:
        # Binary format, because PostgreSQL logs the current line of an interrupted text COPY.
        with self._cursor.copy(f"COPY {_format_target(table)} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(_get_postgresql_types(table))
            for row in rows:
                copy.write_row(row)


@cache
def _get_encounter_column_index(table: Table) -> int:
    names = get_column_names(table)
    return names.index("encounter_id") if "encounter_id" in names else 0


@cache
def _format_target(table: Table) -> str:
    return table.name + " (" + ", ".join(f'"{name}"' for name in get_column_names(table)) + ")"


@cache
def _build_insert(table: Table, dialect: str) -> str:
    placeholders = ["?" if dialect == "sqlite" else "%s"] * len(table.columns)
    return f"INSERT INTO {_format_target(table)} VALUES ({', '.join(placeholders)})"


@cache
def _get_postgresql_types(table: Table) -> tuple[str, ...]:
    return tuple(column.type.compile(make_url("postgresql://").get_dialect()()).lower() for column in table.columns)
