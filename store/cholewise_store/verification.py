"""Verifies the audit chain, and every sealed row against it, in one pass and bounded memory."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec import Struct
from sqlalchemy import Select, Table, select, type_coerce
from sqlalchemy.types import NullType

from cholewise_store import chain
from cholewise_store.schema import SEALED_TABLES, audit, messages, tombstones
from cholewise_store.transaction import Snapshot


class VerificationResult(Struct, frozen=True):
    events: int  # the number of valid events
    hash: str  # the hash of the last valid event
    broken: str | None = None  # a description of the first invalid record


def verify_chain(
    snapshot: Snapshot,
    checkpoints: Mapping[int, str] | None = None,
    progress: Callable[[int], None] = lambda events: None,
) -> VerificationResult:
    """Verify the audit log. `checkpoints` maps positions to trusted hashes, to detect truncation or rewriting."""
    checkpoints = checkpoints or {}
    sealed = {
        name: _PeekableCursor(snapshot, _select_untyped_rows(table), 16 if table is messages else 500)
        for name, table in SEALED_TABLES.items()
    }
    purged = _PeekableCursor(snapshot, select(tombstones.c.record_id).order_by(tombstones.c.record_id), 500)
    events = _PeekableCursor(snapshot, _select_untyped_rows(audit), 2000)
    position, previous_hash = 0, chain.GENESIS_HASH
    try:
        while event := events.pop_row():
            error = _check_event(event, position + 1, previous_hash, checkpoints) or _check_record(
                event, sealed, purged
            )
            if error:
                return VerificationResult(position, previous_hash, error)
            position, previous_hash = position + 1, event[-1]
            if position % 2000 == 0:
                progress(position)
        for name, rows in sealed.items():
            if rows.next_row:
                return VerificationResult(position, previous_hash, _describe_unaudited_row(name, rows.next_row[0]))
    finally:
        for cursor in (events, purged, *sealed.values()):
            cursor.close()
    if (max_position := max(checkpoints, default=0)) > position:
        return VerificationResult(
            position, previous_hash, f"audit event {position + 1} is missing: a checkpoint saw {max_position} events"
        )
    return VerificationResult(position, previous_hash)


class _PeekableCursor:
    def __init__(self, snapshot: Snapshot, query: Select[*tuple[Any, ...]], page_size: int) -> None:
        result = snapshot.execute(query.execution_options(yield_per=page_size))
        self.close = result.close
        self._rows: Iterator[tuple[Any, ...]] = map(tuple, result)
        self.next_row = next(self._rows, None)

    def pop_row(self) -> tuple[Any, ...] | None:
        row, self.next_row = self.next_row, next(self._rows, None)
        return row


def _select_untyped_rows(table: Table) -> Select[*tuple[Any, ...]]:
    # Untyped, so that a value of the wrong type is reported as altered instead of raising a conversion error.
    return select(*(type_coerce(column, NullType()) for column in table.columns)).order_by(table.c.id)


def _check_event(
    event: tuple[Any, ...], position: int, previous_hash: str, checkpoints: Mapping[int, str]
) -> str | None:
    if event[0] != position:
        return f"audit event {position} is missing"
    if chain.hash_event(previous_hash, event[:-1]) != event[-1]:
        return f"audit event {position} was altered"
    if checkpoints.get(position, event[-1]) != event[-1]:
        return f"audit event {position} differs from its checkpoint: the chain was rewritten at or before it"
    return None


def _check_record(event: tuple[Any, ...], sealed: dict[str, _PeekableCursor], purged: _PeekableCursor) -> str | None:
    position, *_, name, digest, _ = event
    if name is None:
        return None
    if name not in sealed:
        return f"audit event {position} names an unknown table"
    rows = sealed[name]
    if rows.next_row and rows.next_row[0] < position:
        return _describe_unaudited_row(name, rows.next_row[0])
    if rows.next_row and rows.next_row[0] == position:
        return None if chain.hash_row(rows.pop_row() or ()) == digest else f"{name} row {position} was altered"
    while purged.next_row and purged.next_row[0] < position:
        purged.pop_row()
    return None if purged.next_row == (position,) else f"{name} row {position} is missing"


def _describe_unaudited_row(name: str, row_id: int) -> str:
    return f"{name} row {row_id} has no audit event"
