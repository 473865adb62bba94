"""The values that a signed checkpoint records or is compared with."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from cholewise_store.schema import audit, messages, revocations, tombstones
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot

_EVENT_HASHES = PreparedStatement(select(audit.c.id, audit.c.hash).where(in_list(audit.c.id, "positions")))


def map_event_hashes(snapshot: Snapshot, positions: list[int]) -> dict[int, str]:
    """Return the stored hash of the audit event at each of `positions`, omitting those that have no event."""
    return dict(snapshot.fetch(_EVENT_HASHES, positions=positions))


def find_first_event_hash(snapshot: Snapshot) -> str | None:
    return map_event_hashes(snapshot, [1]).get(1)


def find_event_timestamp(snapshot: Snapshot, position: int) -> str | None:
    return snapshot.execute(select(audit.c.created_at).where(audit.c.id == position)).scalar()


def list_purged_messages(snapshot: Snapshot, after_id: int, limit: int) -> list[tuple[Any, ...]]:
    """Return the tombstone's id and the audit event's hash of each message purged after position `after_id`."""
    query = select(tombstones.c.id, audit.c.hash).join_from(tombstones, audit, audit.c.id == tombstones.c.record_id)
    query = query.where(tombstones.c.id > after_id, audit.c.record_table == messages.name)
    return list(map(tuple, snapshot.execute(query.order_by(tombstones.c.id).limit(limit))))


def iter_message_event_hashes(snapshot: Snapshot) -> Iterator[tuple[Any, ...]]:
    """Stream the id and the audit event's hash of each stored message."""
    query = select(messages.c.id, audit.c.hash).join_from(messages, audit, audit.c.id == messages.c.id)
    with snapshot.execute(query.execution_options(yield_per=2000)) as rows:
        yield from map(tuple, rows)


def list_revoked_token_ids(snapshot: Snapshot) -> list[int]:
    return list(snapshot.execute(select(revocations.c.token_id).order_by(revocations.c.id)).scalars())
