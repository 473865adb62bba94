"""Finds stored messages. Time, sender and content have no index, which would make every message cost more to store."""

from collections.abc import Generator
from datetime import timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import CompoundSelect, bindparam, literal_column, select, text, union

from cholewise_model.clock import add_duration
from cholewise_store.compressed_values import decompress_message
from cholewise_store.repositories.encounter_search import has_visit_or_account
from cholewise_store.repositories.messages import get_latest_id
from cholewise_store.schema import (
    UNANCHORED,
    encounters,
    identity_changes,
    message_mrns,
    message_visits,
    messages,
    observations,
    senders,
)
from cholewise_store.statements import PreparedStatement
from cholewise_store.transaction import Snapshot

MAX_TIME_DISORDER = timedelta(minutes=10)  # by which a message's time may precede that of one with a lower id
m, o = messages.c, observations.c
_NEXT_TIME = PreparedStatement(
    select(m.received_at).where(m.id >= bindparam("start")).order_by(m.id).limit(literal_column("1"))
)


class MessageHeader(Struct, frozen=True):
    id: int
    received_at: str
    sender: str
    control_id: str
    kind: str
    site_sha256: str


class Criteria(Struct, frozen=True):
    """A message must satisfy every field that is not None."""

    message_id: int | None = None
    control_id: str | None = None
    visit: str | None = None
    mrns: list[str] | None = None
    senders: list[str] | None = None
    since: str | None = None
    until: str | None = None  # inclusive

    @property
    def is_indexed(self) -> bool:
        return bool(self.message_id or self.control_id or self.visit or self.mrns)


def list_sender_times(snapshot: Snapshot) -> dict[str, str]:
    """Return the time of each sender's last message."""
    return {row.sender: row.last_at for row in snapshot.execute(select(senders.c.sender, senders.c.last_at))}


def find_id_range(snapshot: Snapshot, since: str | None, until: str | None) -> range:
    """Return a range that holds the id of every message received from `since` to `until`."""
    end = get_latest_id(snapshot) + 1

    def find_first_id(timestamp: str, margin: timedelta) -> int:
        bound, low, high = add_duration(timestamp, margin), 0, end
        while low < high:
            middle = (low + high) // 2
            is_earlier = snapshot.fetch(_NEXT_TIME, start=middle) < [(bound,)]
            low, high = (middle + 1, high) if is_earlier else (low, middle)
        return low

    start = find_first_id(since, -MAX_TIME_DISORDER) if since else 0
    return range(start, find_first_id(until, MAX_TIME_DISORDER) if until else end)


def limit_id_range(snapshot: Snapshot, id_range: range, message_count: int) -> range:
    """Return the end of `id_range` that holds `message_count` messages."""
    query = select(m.id).where(m.id >= id_range.start, m.id < id_range.stop).order_by(m.id.desc())
    excluded_id = snapshot.execute(query.offset(message_count).limit(1)).scalar()
    return id_range if excluded_id is None else range(excluded_id + 1, id_range.stop)


def iter_messages(
    snapshot: Snapshot, criteria: Criteria, id_range: range, *, with_raw: bool
) -> Generator[tuple[MessageHeader, bytes]]:
    """Yield the matching messages in `id_range`, newest first. The bytes are empty unless `with_raw`."""
    query = select(*m[MessageHeader.__struct_fields__], *([m.raw] if with_raw else []))
    conditions = [m.id >= id_range.start, m.id < id_range.stop]
    conditions += [m.id == criteria.message_id] if criteria.message_id else []
    conditions += [m.control_id == criteria.control_id] if criteria.control_id else []
    conditions += [m.id.in_(_select_by_visit(criteria.visit))] if criteria.visit else []
    conditions += [m.id.in_(_select_by_mrns(criteria.mrns))] if criteria.mrns else []
    conditions += [m.sender.in_(criteria.senders)] if criteria.senders is not None else []
    conditions += [m.received_at >= criteria.since] if criteria.since else []
    conditions += [m.received_at <= criteria.until] if criteria.until else []
    with snapshot.execute(query.where(*conditions).order_by(m.id.desc()).execution_options(yield_per=64)) as rows:
        for row in rows:
            yield MessageHeader(*row[:6]), decompress_message(row[6]) if with_raw else b""


def _select_by_visit(number: str) -> CompoundSelect[*tuple[Any, ...]]:
    encounter_ids = select(encounters.c.id).where(has_visit_or_account(number))
    return union(
        select(message_visits.c.message_id).where(message_visits.c.visit == number),
        select(o.message_id).where(o.encounter_id.in_(encounter_ids)),
    )


def _select_by_mrns(mrns: list[str]) -> CompoundSelect[*tuple[Any, ...]]:
    changes = identity_changes.c
    return union(
        select(o.message_id).where(o.encounter_id.in_(select(encounters.c.id).where(encounters.c.mrn.in_(mrns)))),
        select(o.message_id).where(text(UNANCHORED), o.mrn.in_(mrns)),
        select(message_mrns.c.message_id).where(message_mrns.c.mrn.in_(mrns)),
        *(select(changes.message_id).where(column.in_(mrns)) for column in (changes.old_mrn, changes.new_mrn)),
    )
