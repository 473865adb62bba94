"""Encounter search by exact number, and by part of a name or number."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import ColumnElement, func, or_, select, true

from cholewise_store.repositories.encounters import Encounter, list_by_ids
from cholewise_store.schema import encounters, message_visits, observations
from cholewise_store.transaction import Snapshot

c = encounters.c


def has_visit_or_account(number: str) -> ColumnElement[bool]:
    """Match `number` against both columns, because laboratories and coders often know only the account.

    The columns hold the numbers of an episode's current visit. Its other visits are found through their messages.
    """
    other = encounters.alias("other").c
    by_message = select(other.id).where(
        message_visits.c.visit == number,
        observations.c.message_id == message_visits.c.message_id,
        other.id == observations.c.encounter_id,
        other.profile.contains('"later_visits"', autoescape=True),
        other.profile.contains(msgspec.json.encode(number).decode(), autoescape=True),
    )
    by_column = [select(other.id).where(column == number) for column in (other.visit, other.account)]
    return c.id.in_(by_message.union(*by_column))


def list_encounters(
    snapshot: Snapshot,
    cursor: int | None,
    limit: int,
    open_only: bool,
    visit: str | None = None,
    mrn: str | None = None,
    authority: str | None = None,
    survivors: Sequence[tuple[str, str]] = (),
) -> list[Encounter]:
    """Return matching encounters, newest first. Without `visit` or `mrn`, return only enrolled ones.

    `survivors` holds the (authority, MRN) of each patient that `mrn` was merged into.
    """
    conditions = [has_visit_or_account(visit)] if visit else []
    conditions += [c.active if visit or mrn else c.enrolled]
    has_authority = c.authority == authority if authority is not None else true()
    patients = [(c.authority == issuer) & (c.mrn == number) for issuer, number in survivors]
    conditions += [or_(has_authority & (c.mrn == mrn), *patients) if mrn else has_authority]
    conditions += [c.ended_at.is_(None)] if open_only else []
    conditions += [c.id < cursor] if cursor else []
    query = select(encounters).where(*conditions).order_by(c.id.desc()).limit(limit)
    return [Encounter(*row) for row in snapshot.execute(query)]


def list_containing(snapshot: Snapshot, words: list[str], limit: int) -> list[Encounter]:
    """Return the latest encounters whose `search_text` contains each of the normalized `words`."""
    find_position = func.instr if snapshot.dialect.name == "sqlite" else func.strpos  # faster than LIKE
    conditions = [find_position(c.search_text, word) > 0 for word in words]
    query = select(c.id).where(*conditions, c.active).order_by(c.started_at.desc(), c.id.desc()).limit(limit)
    return list_by_ids(snapshot, list(snapshot.execute(query).scalars()))
