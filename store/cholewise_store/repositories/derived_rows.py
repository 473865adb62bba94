"""Queries that compare the `encounters` table with the sealed rows, and statements that repair it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import structs
from sqlalchemy import Table, delete, exists, func, or_, select, text, update

from cholewise_store.compressed_values import decompress_text
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.schema import (
    IS_MARKER_EVENT_SQL,
    SEALED_TABLES,
    advice,
    audit,
    encounters,
    identity_changes,
    observations,
)
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

_PAGE_SIZE = 2000
o, e = observations.c, encounters.c


class EncounterSource(NamedTuple):
    """An encounter id that an observation names, with the `created_at` and `mrn` of the first such observation."""

    id: int
    created_at: str
    mrn: str
    observation_count: int
    last_observation_id: int


class LatestAdvice(NamedTuple):
    encounter_id: int
    id: int
    revision: int
    configuration_id: int
    inputs: str
    body: str


class StateEvent(NamedTuple):
    encounter_id: int
    id: int
    created_at: str
    action: str
    detail: str | None


_LATEST_ADVICE = PreparedStatement(
    select(*advice.c[LatestAdvice._fields]).where(
        advice.c.id.in_(
            select(func.max(advice.c.id))
            .where(in_list(advice.c.encounter_id, "ids"), advice.c.shadow == 0)
            .group_by(advice.c.encounter_id)
            .correlate(None)
        )
    )
)
_STATE_EVENTS = PreparedStatement(
    select(*audit.c[StateEvent._fields]).where(
        audit.c.encounter_id.is_not(None), in_list(audit.c.encounter_id, "ids"), in_list(audit.c.action, "actions")
    )
)


def iter_sources(snapshot: Snapshot) -> Iterator[EncounterSource]:
    """Stream the source of every encounter, sorted by MRN without leading zeros. It reads only sealed rows."""
    aggregates = func.min(o.id).label("first_id"), func.count().label("size"), func.max(o.id).label("last_id")
    totals = select(o.encounter_id, *aggregates).where(o.encounter_id.is_not(None)).group_by(o.encounter_id).subquery()
    query = select(totals.c.encounter_id, o.created_at, o.mrn, totals.c.size, totals.c.last_id)
    query = query.where(o.id == totals.c.first_id).order_by(func.ltrim(o.mrn, "0"), o.id)
    with snapshot.execute(query.execution_options(yield_per=_PAGE_SIZE)) as rows:
        yield from map(EncounterSource._make, rows)


def iter_mrn_links(snapshot: Snapshot) -> Iterator[tuple[Any, ...]]:
    """Stream the (old MRN, new MRN) of every identity change, including withdrawn ones."""
    query = select(identity_changes.c.old_mrn, identity_changes.c.new_mrn)
    with snapshot.execute(query.execution_options(yield_per=_PAGE_SIZE)) as rows:
        yield from map(tuple, rows)


def list_unsourced_ids(snapshot: Snapshot) -> list[int]:
    """Return the ids of the encounters that no observation names."""
    return list(snapshot.execute(select(e.id).where(~exists().where(o.encounter_id == e.id))).scalars())


def is_referenced(snapshot: Snapshot, encounter_id: int) -> bool:
    """Return whether a sealed row has `encounter_id` as a foreign key."""
    tables: list[Table] = [table for table in SEALED_TABLES.values() if "encounter_id" in table.c]
    conditions = (exists().where(table.c.encounter_id == encounter_id) for table in tables)
    return bool(snapshot.execute(select(or_(*conditions))).scalar_one())


def map_latest_advice(snapshot: Snapshot, encounter_ids: list[int]) -> dict[int, LatestAdvice]:
    rows = snapshot.fetch(_LATEST_ADVICE, ids=encounter_ids)
    return {row[0]: LatestAdvice._make((*row[:-2], *map(decompress_text, row[-2:]))) for row in rows}


def list_state_events(snapshot: Snapshot, encounter_ids: list[int], actions: list[str]) -> list[StateEvent]:
    """Return the audit events of `encounter_ids` that have one of `actions`, oldest first for each encounter."""
    return sorted(map(StateEvent._make, snapshot.fetch(_STATE_EVENTS, ids=encounter_ids, actions=actions)))


def has_advice(snapshot: Snapshot) -> bool:
    return snapshot.execute(select(advice.c.id).limit(1)).first() is not None


def has_event(snapshot: Snapshot, action: str) -> bool:
    """Return whether an audit event has `action`, which must be one of those in `IS_MARKER_EVENT_SQL`."""
    assert f"'{action}'" in IS_MARKER_EVENT_SQL
    # SQLite uses a partial index only if the query repeats its condition.
    query = select(audit.c.id).where(text(IS_MARKER_EVENT_SQL), audit.c.action == action).limit(1)
    return snapshot.execute(query).first() is not None


def find_encounter_id(snapshot: Snapshot, position: int) -> int | None:
    """Return the encounter of the audit event at `position` or, if it seals a message, of that message."""
    by_event = select(audit.c.encounter_id).where(audit.c.id == position)
    by_message = select(func.max(o.encounter_id)).where(o.message_id == position)
    encounter_id = snapshot.execute(by_event).scalar() or snapshot.execute(by_message).scalar()
    return encounter_id if isinstance(encounter_id, int) else None


def replace_encounter(transaction: Transaction, encounter_id: int, encounter: Encounter | None) -> None:
    """Overwrite or insert the row with `encounter_id`, or delete it if `encounter` is None."""
    if encounter is None:
        transaction.execute(delete(encounters).where(e.id == encounter_id))
    elif not transaction.execute(
        update(encounters).where(e.id == encounter_id).values(structs.asdict(encounter))
    ).rowcount:
        transaction.execute(encounters.insert().values(structs.asdict(encounter)))
