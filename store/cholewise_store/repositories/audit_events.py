"""Queries on the audit log, and on the sealed rows that make up an encounter's timeline."""

from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Table, exists, func, select

from cholewise_store.compressed_values import decompress_text
from cholewise_store.schema import advice, audit, decisions, observations, outcomes, servings, tombstones
from cholewise_store.transaction import Snapshot

EntryKind = Literal["observation", "advice", "serving", "decision", "outcome"]
_TIMELINE_COLUMNS: dict[EntryKind, tuple[Table, str]] = {
    "observation": (observations, "message_id held replaces body"),
    "advice": (advice, "revision configuration_id status next_step treatment shadow replayed body"),
    "serving": (servings, "advice_id status channel actor"),
    "decision": (decisions, "kind choice advice_id advised reason_code reason decided_at actor"),
    "outcome": (outcomes, "actor body"),
}
c = audit.c


class Entry(Struct, frozen=True):
    id: int  # also the id of its audit event
    at: str
    kind: EntryKind
    detail: dict[str, Any]


class Event(Struct, frozen=True):
    id: int
    at: str
    actor: str
    action: str
    encounter_id: int | None
    detail: str | None
    record_table: str | None
    record_digest: str | None
    hash: str


class ActionCount(Struct, frozen=True):
    actor: str
    action: str
    count: int
    first_at: str
    last_at: str


def list_timeline(snapshot: Snapshot, encounter_ids: list[int], after_id: int, limit: int) -> list[Entry]:
    """Return up to `limit` entries of each kind, sorted by id. `detail` holds the stored columns."""
    entries = []
    for kind, (table, column_names) in _TIMELINE_COLUMNS.items():
        query = select(table).where(table.c.encounter_id.in_(encounter_ids), table.c.id > after_id)
        for row in snapshot.execute(query.order_by(table.c.id).limit(limit)).mappings():
            detail = {key: row[key] for key in column_names.split()}
            detail |= {"body": decompress_text(row["body"])} if detail.get("body") else {}
            entries.append(Entry(row["id"], row["created_at"], kind, detail))
    return sorted(entries, key=lambda entry: entry.id)


def list_events(
    snapshot: Snapshot,
    id_range: range,
    encounter_ids: list[int],
    actor: str | None,
    actions: list[str],
    limit: int,
    period: tuple[str | None, str | None] = (None, None),
) -> list[Event]:
    """Return the matching events in `id_range`, newest first. An empty filter matches every event.

    `period` is an inclusive start time and an exclusive end time.
    """
    query = select(audit).where(c.id >= id_range.start, c.id < id_range.stop)
    query = query.where(c.created_at >= period[0]) if period[0] else query
    query = query.where(c.created_at < period[1]) if period[1] else query
    query = query.where(c.actor == actor) if actor else query
    query = query.where(c.action.in_(actions)) if actions else query
    query = query.where(c.encounter_id.in_(encounter_ids)) if encounter_ids else query
    return [Event(*row) for row in snapshot.execute(query.order_by(c.id.desc()).limit(limit))]


def count_actions(snapshot: Snapshot, encounter_ids: list[int], excluded_actions: Collection[str]) -> list[ActionCount]:
    """Count the events of `encounter_ids` by actor and action, excluding observations that came from the feed."""
    is_bedside_entry = exists().where(observations.c.id == c.id, observations.c.message_id.is_(None))
    query = (
        select(c.actor, c.action, func.count(), func.min(c.created_at), func.max(c.created_at))
        .where(c.encounter_id.is_not(None), c.encounter_id.in_(encounter_ids), c.action.not_in(excluded_actions))
        .where(c.record_table.is_distinct_from(observations.name) | is_bedside_entry)
    )
    return [ActionCount(*row) for row in snapshot.execute(query.group_by(c.actor, c.action).order_by(c.action))]


def count_purged_records(snapshot: Snapshot) -> int:
    return int(snapshot.execute(select(func.count()).select_from(tombstones)).scalar_one())
