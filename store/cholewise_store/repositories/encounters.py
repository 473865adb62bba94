"""Encounters, and the work queue of those whose advice is out of date."""

from functools import cache
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs
from sqlalchemy import ColumnElement, bindparam, func, literal_column, select, text, update

from cholewise_store.schema import EXPIRING, encounters
from cholewise_store.search_text import normalize_search_text
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

REQUEUE_BATCH_SIZE = 2000  # encounters in one transaction, during which senders wait
PRIORITIES: dict[str | None, int] = {"immediate": 3, "urgent": 2, None: 1, "routine": 0}
"""`Encounter.priority` by urgency. An encounter with no urgency yet ranks above those known to be routine."""


class Encounter(Struct):
    """A row of `encounters`, with the fields in column order."""

    id: int
    created_at: str
    authority: str = ""
    mrn: str = ""
    visit: str | None = None
    account: str | None = None
    active: bool = True
    merged_into: int | None = None
    profile: str = ""
    name: str = ""
    sex: str | None = None
    birth_date: str | None = None
    age: int | None = None
    location: str | None = None
    started_at: str = ""
    ended_at: str | None = None
    enrolled: bool = False
    removal_noted: bool = False
    revision: int = 0
    generation: int = 0
    replayed: bool = False
    pending_since: str | None = None
    attempts: int = 0
    parked: str | None = None
    advised_revision: int = 0
    advice_id: int | None = None
    advised_digest: str | None = None
    expires_at: str | None = None
    priority: int = PRIORITIES[None]
    search_text: str = ""

    def increment_revision(self, now: str, *, replayed: bool = False) -> None:
        """Record a change, and add the encounter to the work queue if it is enrolled."""
        self.revision += 1
        self.replayed = replayed
        self.pending_since = (self.pending_since or now) if self.enrolled else None
        self.attempts, self.parked = 0, None

    def needs_requeue(self, configuration_id: int) -> bool:
        """Return whether this is an open encounter whose advice predates the active `configuration_id`."""
        return self.enrolled and not self.ended_at and not _is_current(self.advised_digest or "", configuration_id)

    def is_later_visit_than(self, other: Encounter) -> bool:
        """Return whether this is another visit of the same patient that started no earlier than `other`."""
        same_patient = (self.authority, self.mrn) == (other.authority, other.mrn)
        return same_patient and self.id != other.id and self.started_at >= other.started_at


c = encounters.c
IS_OPEN = c.enrolled, c.ended_at.is_(None)
_BY_ID = PreparedStatement(select(encounters).where(in_list(c.id, "ids")))
_BY_MRN = PreparedStatement(select(encounters).where(in_list(c.mrn, "mrns")))
_WITH_REMOVAL = PreparedStatement(select(encounters).where(in_list(c.mrn, "mrns"), c.removal_noted, c.active))
_EXPIRED = PreparedStatement(select(encounters).where(text(EXPIRING), c.expires_at <= bindparam("feed_time")))
_PENDING = PreparedStatement(
    select(c.id, c.advised_revision, c.attempts, c.pending_since)
    .where(c.pending_since.is_not(None))
    .order_by(c.pending_since)
    .limit(bindparam("limit"))
)
_MERGED = PreparedStatement(
    select(c.id, c.merged_into).where(in_list(c.merged_into, "ids"), c.merged_into.is_not(None))
)
_BACKLOG = PreparedStatement(select(func.count(), func.min(c.pending_since)).where(c.pending_since.is_not(None)))
_DEAD_LETTERED_COUNT = PreparedStatement(select(func.count(literal_column("1"))).where(c.parked.is_not(None)))
_PROGRESS_COLUMNS = ("pending_since", "attempts", "parked", "advised_revision", "advice_id", "advised_digest")
_VOLATILE_COLUMNS = ("profile", "revision", "replayed", "pending_since", "attempts", "parked")
_STABLE_COLUMNS = tuple(
    name for name in Encounter.__struct_fields__[2:] if name not in (*_PROGRESS_COLUMNS, *_VOLATILE_COLUMNS, "priority")
)
_get_stable_values = attrgetter(*_STABLE_COLUMNS)


def list_by_ids(snapshot: Snapshot, ids: list[int]) -> list[Encounter]:
    return [Encounter(*row) for row in snapshot.fetch(_BY_ID, ids=ids)]


def list_by_mrns(snapshot: Snapshot, mrns: list[str]) -> list[Encounter]:
    """Return the encounters with any of `mrns`, under any authority, including inactive ones."""
    return [Encounter(*row) for row in snapshot.fetch(_BY_MRN, mrns=mrns)]


def list_expired(snapshot: Snapshot, feed_time: str) -> list[Encounter]:
    """Return the open encounters whose `expires_at` is not after `feed_time`."""
    return [Encounter(*row) for row in snapshot.fetch(_EXPIRED, feed_time=feed_time)]


def list_with_gallbladder_removal(snapshot: Snapshot, mrns: list[str]) -> list[Encounter]:
    return [Encounter(*row) for row in snapshot.fetch(_WITH_REMOVAL, mrns=mrns)]


def resolve_encounter(snapshot: Snapshot, encounter_id: int) -> Encounter | None:
    """Return the encounter with `encounter_id`, or its survivor if it was merged."""
    for encounter in list_by_ids(snapshot, [encounter_id]):
        if encounter.merged_into:
            return resolve_encounter(snapshot, encounter.merged_into)
        return encounter
    return None


def map_survivors(snapshot: Snapshot, survivor_ids: list[int]) -> dict[int, int]:
    """Return the survivor's id for each encounter that was merged into one of `survivor_ids`."""
    return dict(snapshot.fetch(_MERGED, ids=survivor_ids))


def list_merged_ids(snapshot: Snapshot, encounter_id: int) -> list[int]:
    """Return `encounter_id` and the ids merged into it, which earlier advice and decisions still reference."""
    return [encounter_id, *map_survivors(snapshot, [encounter_id])]


def insert_encounter(transaction: Transaction, encounter: Encounter) -> None:
    _update_search_text(encounter)
    transaction.insert(encounters, structs.astuple(encounter))


def save_changes(transaction: Transaction, changes: list[tuple[Encounter, Encounter]]) -> None:
    """Update rows from (old, new) pairs, omitting unchanged stable columns so that SQLite skips their indexes."""
    transaction.lock_patients(old.mrn for old, _ in changes)
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for old, new in changes:
        is_stable = _get_stable_values(old) == _get_stable_values(new)
        if not is_stable:
            _update_search_text(new)
        columns = _VOLATILE_COLUMNS if is_stable else _VOLATILE_COLUMNS + _STABLE_COLUMNS
        groups.setdefault(columns, []).append(structs.asdict(new))
    for columns, rows in groups.items():
        transaction.execute_many(_prepare_update(columns), rows)


def save_progress(transaction: Transaction, advised: list[Encounter], *, with_priority: bool = False) -> None:
    """Save the columns of the work queue. `priority` is optional, because it is indexed and seldom changes."""
    transaction.lock_patients(encounter.mrn for encounter in advised)
    statement = _prepare_update((*_PROGRESS_COLUMNS, "priority") if with_priority else _PROGRESS_COLUMNS)
    transaction.execute_many(statement, [structs.asdict(encounter) for encounter in advised])


def _update_search_text(encounter: Encounter) -> None:
    encounter.search_text = normalize_search_text(encounter.name, encounter.mrn, encounter.visit, encounter.account)


@cache
def _prepare_update(names: tuple[str, ...]) -> PreparedStatement:
    values: dict[str, Any] = {name: bindparam(name) for name in names}
    return PreparedStatement(update(encounters).where(c.id == bindparam("id")).values(values))


def requeue_open(transaction: Transaction) -> None:
    """Queue the most urgent batch of open encounters, and the dead-lettered. `requeue_outdated` does the rest."""
    batch = select(c.id).where(*IS_OPEN).order_by(c.priority.desc()).limit(REQUEUE_BATCH_SIZE)
    _requeue_matching(transaction, c.id.in_(batch.correlate(None)))
    requeue_dead_lettered(transaction)


def list_outdated_ids(snapshot: Snapshot, configuration_id: int) -> list[int]:
    """Return the open encounters that are not queued although their advice predates `configuration_id`."""
    query = select(c.id).where(*_build_outdated_conditions(configuration_id))
    return list(snapshot.execute(query.order_by(c.priority.desc())).scalars())


def requeue_outdated(transaction: Transaction, configuration_id: int, ids: list[int]) -> None:
    """Queue those of `ids` that `list_outdated_ids` would still return."""
    _requeue_matching(transaction, c.id.in_(ids), *_build_outdated_conditions(configuration_id))


def _build_outdated_conditions(configuration_id: int) -> tuple[ColumnElement[bool], ...]:
    is_current = _is_current(func.coalesce(c.advised_digest, ""), configuration_id)
    return *IS_OPEN, c.pending_since.is_(None), c.parked.is_(None), ~is_current


def _is_current(advised_digest: str | ColumnElement[str], configuration_id: int) -> Any:
    """Return whether the advice is from `configuration_id`: a bool for a value, and a SQL condition for a column."""
    return advised_digest.startswith(f"{configuration_id}:")


def requeue_dead_lettered(transaction: Transaction) -> None:
    _requeue_matching(transaction, c.parked.is_not(None))


def _requeue_matching(transaction: Transaction, *conditions: ColumnElement[bool]) -> None:
    transaction.lock_all_patients()
    pending_since = func.coalesce(c.pending_since, transaction.now)
    statement = update(encounters).values(revision=c.revision + 1, pending_since=pending_since, attempts=0, parked=None)
    transaction.execute(statement.where(*conditions))


def list_pending(snapshot: Snapshot, limit: int) -> list[tuple[int, int, int, str]]:
    """Return (id, advised_revision, attempts, pending_since) of the `limit` oldest entries in the work queue."""
    return snapshot.fetch(_PENDING, limit=limit)


def get_backlog(snapshot: Snapshot) -> tuple[int, str | None, int]:
    """Return the pending count, the oldest `pending_since`, and the dead-lettered count."""
    pending_count, oldest_since = snapshot.fetch(_BACKLOG)[0]
    return pending_count, oldest_since, snapshot.fetch(_DEAD_LETTERED_COUNT)[0][0]
