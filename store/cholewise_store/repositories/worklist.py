"""The open, enrolled encounters. Every query reads only the index `encounters_worklist`, then one page of rows."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select

from cholewise_store.repositories import encounters
from cholewise_store.repositories.encounters import IS_OPEN, Encounter, c
from cholewise_store.transaction import Snapshot

SortOrder = Literal["urgency", "newest", "oldest", "name", "location"]

_MAX_UNIT_SCAN_ROWS = 10_000
_NEWEST = c.started_at.desc(), c.id.desc()
_ORDERS: dict[SortOrder, tuple[ColumnElement[Any], ...]] = {
    "urgency": (c.ended_at.desc(), c.priority.desc(), *_NEWEST),  # PostgreSQL needs `ended_at` to use the index order
    "newest": _NEWEST,
    "oldest": (c.started_at, c.id),
    "name": (c.search_text, c.id),
    "location": (c.location.nulls_last(), c.id),
}


def list_page(
    snapshot: Snapshot, order: SortOrder, priority: int | None, unit: str | None, offset: int, limit: int
) -> list[Encounter]:
    conditions = _build_conditions(unit) + ([] if priority is None else [c.priority == priority])
    query = select(c.id).where(*conditions).order_by(*_ORDERS[order]).offset(offset).limit(limit)
    ids = list(snapshot.execute(query).scalars())
    by_id = {encounter.id: encounter for encounter in encounters.list_by_ids(snapshot, ids)}
    return [by_id[encounter_id] for encounter_id in ids]


def count_by_priority(snapshot: Snapshot, unit: str | None) -> dict[int, int]:
    """Count with one index range for each priority, which is several times faster than grouping."""
    conditions, priorities = _build_conditions(unit), encounters.PRIORITIES.values()
    counts = [select(func.count()).where(*conditions, c.priority == value).scalar_subquery() for value in priorities]
    return dict(zip(priorities, snapshot.execute(select(*counts)).one(), strict=True))


def list_units(snapshot: Snapshot) -> list[str]:
    """Return the point of care (PV1-3.1), the first word of the location, of the most urgent encounters."""
    most_urgent = select(c.location).where(*IS_OPEN).order_by(*_ORDERS["urgency"]).limit(_MAX_UNIT_SCAN_ROWS).subquery()
    locations = snapshot.execute(select(most_urgent.c.location).distinct()).scalars()
    return sorted({location.partition(" ")[0] for location in locations if location})


def _build_conditions(unit: str | None) -> list[ColumnElement[bool]]:
    in_unit = [func.substr(c.location, 1, len(unit) + 1).in_([unit, f"{unit} "])] if unit else []
    return [*IS_OPEN, *in_unit]
