"""Verifies and repairs the mutable tables that are bound to audit events: sessions, nonces, clocks, queues."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import delete, select

from cholewise_model.clock import add_duration
from cholewise_store.repositories import credentials, facility_clocks, outbox
from cholewise_store.repositories.credentials import NONCE_USED, SESSION_ENDED, SESSION_STARTED, Session
from cholewise_store.repositories.inbox import MESSAGES_DEQUEUED
from cholewise_store.repositories.messages import LIVE, MESSAGE_STORED
from cholewise_store.schema import audit, inbox, messages, sessions, used_jwts
from cholewise_store.schema import facility_clocks as clocks_table
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

_MIN_PRUNED_NONCE_COUNT = 1000
_RECEIPT_TIMES = PreparedStatement(select(messages.c.id, messages.c.received_at).where(in_list(messages.c.id, "ids")))


class Violation(NamedTuple):
    description: str  # holds no patient data
    repair: Callable[[Transaction], object]


def list_violations(snapshot: Snapshot, max_session_lifetime: timedelta) -> list[Violation]:
    """Compare the tables with their audit events, in one pass over the audit log."""
    rows = [Session(*row) for row in snapshot.execute(select(sessions))]
    by_digest = {row.compute_digest(): row for row in rows}
    # The events of release 0.1.0 have no digest.
    by_token = {(row.created_at, f"token {row.token_id}"): row for row in rows if row.actor is None}
    started: set[Session] = set()
    nonces: dict[str, str] = {}  # `expires_at` by hash
    periods: dict[str, dict[str, Any]] = {}  # by facility and application
    latest_time, nonce_limit = "", _MIN_PRUNED_NONCE_COUNT
    unfiled: dict[int, tuple[str, bool]] = {}  # (actor, live) by message id
    for position, created_at, actor, action, detail in _iter_events(snapshot):
        if action == MESSAGE_STORED:
            unfiled[position] = actor, detail == LIVE
        elif action == MESSAGES_DEQUEUED:
            for message_id in detail.split():
                unfiled.pop(int(message_id), None)
        elif action == NONCE_USED:
            sha256, nonces[sha256] = detail.split()
            latest_time = max(latest_time, created_at)  # each insert deletes the nonces that have expired
            if len(nonces) > nonce_limit:
                nonces = {key: expiry for key, expiry in nonces.items() if expiry >= latest_time}
                nonce_limit = 2 * len(nonces) + _MIN_PRUNED_NONCE_COUNT
        elif action == facility_clocks.PERIODS_SAVED:
            facility, application, saved = msgspec.json.decode(detail)
            periods.setdefault(facility, {})[application] = saved
        elif row := by_digest.get(detail.rpartition(" ")[2]) or by_token.get((created_at, detail)):
            (started.add if action == SESSION_STARTED else started.discard)(row)
    live_nonces = {key: expiry for key, expiry in nonces.items() if expiry >= latest_time}
    return [
        *_check_sessions(rows, started, max_session_lifetime),
        *_check_nonces(snapshot, live_nonces),
        *_check_clocks(snapshot, periods),
        *_check_inbox(snapshot, unfiled),
        *_check_outbox(snapshot),
    ]


def _iter_events(snapshot: Snapshot) -> Iterator[tuple[Any, ...]]:
    c = audit.c
    actions = (
        SESSION_STARTED,
        SESSION_ENDED,
        NONCE_USED,
        facility_clocks.PERIODS_SAVED,
        MESSAGE_STORED,
        MESSAGES_DEQUEUED,
    )
    query = select(c.id, c.created_at, c.actor, c.action, c.detail)
    query = query.where(c.action.in_(actions), c.detail.is_not(None)).order_by(c.id)
    with snapshot.execute(query.execution_options(yield_per=2000)) as rows:
        yield from map(tuple, rows)


def _check_sessions(rows: list[Session], started: set[Session], max_lifetime: timedelta) -> Iterator[Violation]:
    for row in rows:
        repair = partial(credentials.delete_session, sha256=row.sha256)
        if row not in started:
            yield Violation("a console session differs from its audit event, or has none", repair)
        elif str(row.expires_at) > add_duration(row.created_at, max_lifetime):
            yield Violation("a console session expires after its maximum lifetime", repair)


def _check_nonces(snapshot: Snapshot, expected: dict[str, str]) -> Iterator[Violation]:
    def restore_nonce(transaction: Transaction, sha256: str) -> None:
        transaction.execute(delete(used_jwts).where(used_jwts.c.sha256 == sha256))
        transaction.insert(used_jwts, (sha256, expected[sha256]))

    stored = {row.sha256: row.expires_at for row in snapshot.execute(select(used_jwts))}
    for sha256, expires_at in expected.items():
        if stored.get(sha256) != expires_at:
            yield Violation("the record of a used JWT is missing or altered", partial(restore_nonce, sha256=sha256))


def _check_clocks(snapshot: Snapshot, expected: dict[str, dict[str, Any]]) -> Iterator[Violation]:
    def restore_clocks(transaction: Transaction, facility: str) -> None:
        transaction.lock_all_patients()
        transaction.execute(delete(clocks_table).where(clocks_table.c.facility == facility))
        clocks = {application: {"periods": periods} for application, periods in expected.get(facility, {}).items()}
        facility_clocks.save_body(transaction, facility, msgspec.json.encode(clocks).decode())

    stored = {row.facility: row.body for row in snapshot.execute(select(clocks_table))}
    for facility in stored | expected:
        try:
            is_valid = facility_clocks.extract_periods(stored.get(facility, "{}")) == expected.get(facility, {})
        except msgspec.DecodeError:
            is_valid = False
        if not is_valid:
            description = "the time zones inferred for a facility differ from their audit events"
            yield Violation(description, partial(restore_clocks, facility=facility))


def _check_inbox(snapshot: Snapshot, unfiled: dict[int, tuple[str, bool]]) -> Iterator[Violation]:
    def restore_entry(transaction: Transaction, message_id: int) -> None:
        transaction.lock_all_patients()
        is_deleted = transaction.execute(delete(inbox).where(inbox.c.message_id == message_id)).rowcount
        # An entry that has left the queue since the snapshot was filed.
        if message_id in expected and (is_deleted or message_id not in stored):
            transaction.insert(inbox, (message_id, *expected[message_id], True, 0))

    # A purge removes a message together with its entry.
    expected = {id: (time, *unfiled[id]) for id, time in snapshot.fetch(_RECEIPT_TIMES, ids=list(unfiled))}
    stored = {row.message_id: (row.received_at, row.actor, row.live) for row in snapshot.execute(select(inbox))}
    for message_id in expected | stored:
        if stored.get(message_id) != expected.get(message_id):
            description = f"the filing queue's entry for message {message_id} differs from its audit events"
            yield Violation(description, partial(restore_entry, message_id=message_id))


def _check_outbox(snapshot: Snapshot) -> Iterator[Violation]:
    for entry_id, entry in outbox.iter_differences(snapshot):
        repair = partial(outbox.replace_entry, entry_id=entry_id, entry=entry)
        yield Violation(f"the outbox's entry {entry_id} differs from its audit events", repair)
