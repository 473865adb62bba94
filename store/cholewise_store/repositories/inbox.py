"""The queue of messages that are stored and acknowledged, but not yet filed."""

from msgspec import Struct
from sqlalchemy import ColumnElement, bindparam, delete, exists, func, select, update

from cholewise_store.compressed_values import decompress_message
from cholewise_store.schema import inbox, messages
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction


class UnfiledMessage(Struct, frozen=True, gc=False):
    id: int
    received_at: str
    actor: str
    is_live: bool
    raw: bytes


MESSAGES_DEQUEUED = "messages.dequeued"
c = inbox.c
_QUEUE = PreparedStatement(
    select(c.message_id, c.attempts, c.isolated, c.received_at).order_by(c.message_id).limit(bindparam("limit"))
)
_BY_IDS = PreparedStatement(
    select(c.message_id, c.received_at, c.actor, c.live, messages.c.raw)
    .join_from(inbox, messages)
    .where(in_list(c.message_id, "ids"))
)
_DELETE = PreparedStatement(delete(inbox).where(in_list(c.message_id, "ids")).returning(c.message_id))
_ADD_ATTEMPTS = PreparedStatement(
    update(inbox)
    .where(in_list(c.message_id, "ids"))
    .values(attempts=c.attempts + bindparam("increment"))
    .returning(c.attempts)
)
_BACKLOG = PreparedStatement(select(func.count(), func.min(c.received_at)))
_FIRST_ID = PreparedStatement(select(func.min(c.message_id)))
_LAST_ID = PreparedStatement(select(func.max(c.message_id)))


def is_unfiled(message_id: ColumnElement[int]) -> ColumnElement[bool]:
    return exists().where(c.message_id == message_id)


def enqueue_message(
    transaction: Transaction, message_id: int, received_at: str, actor: str, is_live: bool, is_isolated: bool
) -> None:
    transaction.insert(inbox, (message_id, received_at, actor, is_live, is_isolated, 0))


def list_queue(snapshot: Snapshot, limit: int) -> list[tuple[int, int, bool, str]]:
    """Return (message id, attempts, isolated, received_at) of the `limit` oldest entries."""
    return snapshot.fetch(_QUEUE, limit=limit)


def list_by_ids(snapshot: Snapshot, ids: list[int]) -> list[UnfiledMessage]:
    """Return those of `ids` that are unfiled, in order of receipt."""
    return [
        UnfiledMessage(message_id, received_at, actor, is_live, decompress_message(stored))
        for message_id, received_at, actor, is_live, stored in sorted(snapshot.fetch(_BY_IDS, ids=ids))
    ]


def dequeue_messages(transaction: Transaction, ids: list[int]) -> set[int]:
    """Delete `ids` from the queue, and return those that no other transaction had deleted."""
    transaction.lock_patients(())
    return {row[0] for row in transaction.fetch(_DELETE, ids=ids)}


def record_dequeued(transaction: Transaction, actor: str, ids: set[int]) -> None:
    """Audit that `ids` left the queue, so that verification detects a deleted entry."""
    transaction.append_audit_event(actor, MESSAGES_DEQUEUED, detail=" ".join(map(str, sorted(ids))))


def add_attempts(transaction: Transaction, ids: list[int], increment: int) -> int:
    """Add `increment` to the attempt counts of `ids`, and return the highest count."""
    transaction.lock_all_patients()
    return max((row[0] for row in transaction.fetch(_ADD_ATTEMPTS, ids=ids, increment=increment)), default=0)


def get_backlog(snapshot: Snapshot) -> tuple[int, str | None]:
    """Return the number of unfiled messages and the earliest time of receipt among them."""
    count, received_at = snapshot.fetch(_BACKLOG)[0]
    return count, received_at


def get_last_id(snapshot: Snapshot) -> int:
    """Return the id of the newest unfiled message, or 0 if there is none."""
    return snapshot.fetch(_LAST_ID)[0][0] or 0


def has_unfiled(snapshot: Snapshot, max_id: int) -> bool:
    first_id = snapshot.fetch(_FIRST_ID)[0][0]
    return first_id is not None and first_id <= max_id
