"""The outbox of advice to send as HL7, and the state of its sender. Rows hold ids only, never patient data."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, structs
from sqlalchemy import bindparam, delete, exists, func, literal_column, select, update

from cholewise_store.schema import advice, audit, encounters, outbox, outbox_state
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

ADVICE_QUEUED, ADVICE_SENT = "advice.queued", "advice.sent"


class OutboxEntry(Struct, frozen=True):
    id: int  # the position of its audit event
    created_at: str
    encounter_id: int
    advice_id: int | None  # None withdraws the encounter's earlier advice
    is_first: bool
    sent_at: str | None = None


class OutboxState(Struct, frozen=True):
    advice_cursor: int  # all advice up to this id has been considered
    holder: str  # the process that may send, until `lease_until`
    lease_until: str


c, later = outbox.c, outbox.alias("later").c
_STATE = PreparedStatement(select(outbox_state))
_NEW_ADVICE = PreparedStatement(
    select(advice.c.id, advice.c.encounter_id)
    .where(advice.c.id > bindparam("after"))
    .order_by(advice.c.id)
    .limit(bindparam("limit"))
)
_IS_LATEST = ~exists().where(later.encounter_id == c.encounter_id, later.id > c.id)
_LATEST = PreparedStatement(select(outbox).where(in_list(c.encounter_id, "ids"), _IS_LATEST))
_UNSENT = PreparedStatement(
    select(outbox).where(c.sent_at.is_(None), c.id > bindparam("after")).order_by(c.id).limit(bindparam("limit"))
)
_ORPHANED = PreparedStatement(
    select(c.encounter_id)
    .join_from(outbox, encounters, encounters.c.id == c.encounter_id)
    .where(c.created_at > bindparam("since"), c.advice_id.is_not(None), _IS_LATEST)
    .where(~encounters.c.active | ~encounters.c.enrolled | encounters.c.parked.is_not(None))
)
_BACKLOG = PreparedStatement(select(func.count(literal_column("1")), func.min(c.created_at)).where(c.sent_at.is_(None)))


def find_state(snapshot: Snapshot) -> OutboxState | None:
    return next((OutboxState(*row) for row in snapshot.fetch(_STATE)), None)


def save_state(transaction: Transaction, state: OutboxState) -> None:
    transaction.execute(delete(outbox_state))
    transaction.insert(outbox_state, structs.astuple(state))
    transaction.flush()


def list_new_advice(snapshot: Snapshot, after: int, limit: int) -> list[tuple[int, int]]:
    """Return the id and encounter id of the first `limit` advice rows after the id `after`."""
    return snapshot.fetch(_NEW_ADVICE, after=after, limit=limit)


def list_orphaned_encounter_ids(snapshot: Snapshot, since: str) -> list[int]:
    """Return the encounters that have advice queued after `since`, but can no longer be advised."""
    return [encounter_id for (encounter_id,) in snapshot.fetch(_ORPHANED, since=since)]


def map_latest_entries(snapshot: Snapshot, encounter_ids: list[int]) -> dict[int, OutboxEntry]:
    entries = (OutboxEntry(*row) for row in snapshot.fetch(_LATEST, ids=encounter_ids))
    return {entry.encounter_id: entry for entry in entries}


def list_unsent(snapshot: Snapshot, after: int, limit: int) -> list[OutboxEntry]:
    return [OutboxEntry(*row) for row in snapshot.fetch(_UNSENT, after=after, limit=limit)]


def get_backlog(snapshot: Snapshot) -> tuple[int, str | None]:
    """Return the number of unsent entries, and when the oldest was queued."""
    count, oldest = snapshot.fetch(_BACKLOG)[0]
    return count, oldest


def append_entry(
    transaction: Transaction, actor: str, encounter_id: int, advice_id: int | None, is_first: bool
) -> None:
    detail = msgspec.json.encode([encounter_id, advice_id, is_first]).decode()
    position = transaction.append_audit_event(actor, ADVICE_QUEUED, encounter_id, detail)
    transaction.insert(outbox, (position, transaction.now, encounter_id, advice_id, is_first, None))


def mark_sent(transaction: Transaction, actor: str, entry_id: int) -> bool:
    """Record that the entry was acknowledged. Return False if that is already recorded."""
    statement = update(outbox).where(c.id == entry_id, c.sent_at.is_(None)).values(sent_at=transaction.now)
    if is_new := bool(transaction.execute(statement).rowcount):
        transaction.append_audit_event(actor, ADVICE_SENT, detail=str(entry_id))
    return is_new


def iter_differences(snapshot: Snapshot) -> Iterator[tuple[int, OutboxEntry | None]]:
    """Yield the id of each entry that differs from its audit events, with the entry that they describe, if any."""
    event, expected = audit.c, dict[int, OutboxEntry]()
    query = select(event.id, event.created_at, event.action, event.detail).order_by(event.id)
    for position, created_at, action, detail in snapshot.execute(
        query.where(event.action.in_((ADVICE_QUEUED, ADVICE_SENT)))
    ):
        if action == ADVICE_QUEUED:
            expected[position] = OutboxEntry(position, created_at, *msgspec.json.decode(detail))
        elif entry := expected.get(int(detail)):
            expected[entry.id] = structs.replace(entry, sent_at=created_at)
    for row in snapshot.execute(select(outbox)):
        if (entry := expected.pop(row.id, None)) != OutboxEntry(*row):
            yield row.id, entry
    yield from expected.items()


def replace_entry(transaction: Transaction, entry_id: int, entry: OutboxEntry | None) -> None:
    transaction.execute(delete(outbox).where(c.id == entry_id))
    if entry:
        transaction.insert(outbox, structs.astuple(entry))
