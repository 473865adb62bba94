"""Raw messages as they were received."""

import sys
from typing import Any

from sqlalchemy import Select, exists, func, select

from cholewise_store.compressed_values import decompress_message
from cholewise_store.repositories.inbox import is_unfiled
from cholewise_store.schema import message_visits, messages, problems
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

c = messages.c
MAX_SEARCHED_IDS = 1_000_000  # `sender` has no index, so a search by it covers only this range of audit positions
type RawRow = tuple[int, str, bytes]  # (id, received_at, raw)
_RAW = select(c.id, c.received_at, c.raw)
_FINGERPRINTS = PreparedStatement(select(c.fingerprint).where(in_list(c.fingerprint, "fingerprints")))
MESSAGE_STORED, LIVE = "message.stored", "live"


def append_message(
    transaction: Transaction,
    actor: str,
    *,
    received_at: str,
    sender: str,
    control_id: str,
    kind: str,
    fingerprint: str,
    site_sha256: str,
    compressed: bytes,
    is_live: bool,
) -> int:
    values = received_at, sender, control_id, kind, None, fingerprint, site_sha256, compressed
    return transaction.append_values(messages, actor, MESSAGE_STORED, values, LIVE if is_live else "batch")


def find_stored_fingerprints(snapshot: Snapshot, fingerprints: list[str]) -> set[str]:
    return {row[0] for row in snapshot.fetch(_FINGERPRINTS, fingerprints=fingerprints)}


def insert_visit(transaction: Transaction, message_id: int, number: str) -> None:
    transaction.insert(message_visits, (message_id, number))


def list_filed_ids(snapshot: Snapshot, ids: list[int]) -> list[int]:
    return list(snapshot.execute(select(c.id).where(c.id.in_(ids), ~is_unfiled(c.id)).order_by(c.id)).scalars())


def get_latest_id(snapshot: Snapshot) -> int:
    return snapshot.execute(select(func.max(c.id))).scalar() or 0


def list_raw_messages(snapshot: Snapshot, after_id: int, last_id: int, limit: int, max_bytes: int) -> list[RawRow]:
    """Return rows in id order, stopping at `limit` rows or once they exceed `max_bytes`."""
    return _fetch_rows(snapshot, _RAW.where(c.id > after_id, c.id <= last_id).order_by(c.id).limit(limit), max_bytes)


def list_by_ids(snapshot: Snapshot, ids: list[int]) -> list[RawRow]:
    return _fetch_rows(snapshot, _RAW.where(c.id.in_(ids)).order_by(c.id), sys.maxsize)


def list_latest_by_facility(snapshot: Snapshot, facility: str, limit: int, max_bytes: int) -> list[RawRow]:
    """Return the latest filed messages from any application of `facility`, newest first, except parked ones."""
    is_recent = c.id > get_latest_id(snapshot) - MAX_SEARCHED_IDS
    p = problems.c  # a parked message may crash whatever maps it
    is_parked = exists().where(p.message_id == c.id, p.code == "parked", p.resolved_at.is_(None))
    query = _RAW.where(is_recent, ~is_unfiled(c.id), ~is_parked, c.sender.endswith(f"@{facility}", autoescape=True))
    return _fetch_rows(snapshot, query.order_by(c.id.desc()).limit(limit), max_bytes)


def list_adjacent_messages(
    snapshot: Snapshot, sender: str, message_id: int, limit: int, max_bytes: int
) -> list[RawRow]:
    """Return up to `limit` messages of `sender` before `message_id`, and as many after it."""
    query = _RAW.where(c.sender == sender).limit(limit)
    earlier = query.where(c.id.between(message_id - MAX_SEARCHED_IDS, message_id - 1)).order_by(c.id.desc())
    later = query.where(c.id.between(message_id + 1, message_id + MAX_SEARCHED_IDS)).order_by(c.id)
    return _fetch_rows(snapshot, earlier, max_bytes) + _fetch_rows(snapshot, later, max_bytes)


def _fetch_rows(snapshot: Snapshot, query: Select[*tuple[Any, ...]], max_bytes: int) -> list[RawRow]:
    rows = []
    with snapshot.execute(query.execution_options(yield_per=10)) as result:
        for message_id, received_at, stored in result:
            rows.append((message_id, received_at, raw := decompress_message(stored)))
            if (max_bytes := max_bytes - len(raw)) < 0:
                break
    return rows
