"""Queries for the interface analyst: raw messages, parked encounters and traffic."""

from msgspec import Struct
from sqlalchemy import func, select

from cholewise_store.compressed_values import decompress_message, get_message_size
from cholewise_store.schema import encounters, messages, senders, unmapped_codes
from cholewise_store.transaction import Snapshot

m = messages.c


class Unmapped(Struct, frozen=True):
    sender: str
    system: str
    code: str
    name: str
    count: int
    last_at: str


class Parked(Struct, frozen=True):
    encounter_id: int
    why: str


class SenderTraffic(Struct, frozen=True):
    sender: str
    messages: int
    last_at: str
    usual_gap_seconds: float  # see `traffic.increment_message_counts`


def find_raw_message(snapshot: Snapshot, message_id: int) -> bytes | None:
    stored = snapshot.execute(select(m.raw).where(m.id == message_id)).scalar()
    return stored and decompress_message(stored)


def list_small_messages(snapshot: Snapshot, ids: list[int], max_bytes: int) -> list[tuple[int, str, bytes]]:
    query = select(m.id, m.received_at, m.raw).where(m.id.in_(ids), func.length(m.raw) <= max_bytes)
    rows = (row for row in snapshot.execute(query) if get_message_size(row.raw) <= max_bytes)
    return [(message_id, received_at, decompress_message(raw)) for message_id, received_at, raw in rows]


def find_last_seen(snapshot: Snapshot, unmapped_code: str) -> str | None:
    c = unmapped_codes.c
    return snapshot.execute(select(func.max(c.last_at)).where(func.upper(c.code) == unmapped_code.upper())).scalar()


def list_dead_lettered(snapshot: Snapshot, limit: int) -> list[Parked]:
    query = select(encounters.c.id, encounters.c.parked).where(encounters.c.parked.is_not(None))
    return [Parked(*row) for row in snapshot.execute(query.order_by(encounters.c.id.desc()).limit(limit))]


def list_unmapped_codes(snapshot: Snapshot, limit: int) -> list[Unmapped]:
    query = select(unmapped_codes).order_by(unmapped_codes.c["count"].desc(), unmapped_codes.c.code).limit(limit)
    return [Unmapped(*row) for row in snapshot.execute(query)]


def list_notable_senders(snapshot: Snapshot, limit: int) -> list[SenderTraffic]:
    """Return the `limit` busiest, the `limit` most recently heard and the `limit` longest silent, busiest first.

    A flood of invented names therefore displaces neither a sender that is active nor one that stopped before it.
    """
    s = senders.c
    orders = (s.messages.desc(), s.last_at.desc(), s.last_at)
    query = select(*s[SenderTraffic.__struct_fields__])
    rows = {row for order in orders for row in snapshot.execute(query.order_by(order, s.sender).limit(limit))}
    return sorted((SenderTraffic(*row) for row in rows), key=lambda sender: (-sender.messages, sender.sender))


def count_messages(snapshot: Snapshot) -> int:
    return int(snapshot.execute(select(func.sum(senders.c.messages))).scalar() or 0)
