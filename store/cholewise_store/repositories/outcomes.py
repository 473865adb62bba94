"""Adjudicated outcomes, and the encounters that they belong to."""

from itertools import starmap

from msgspec import Struct, json
from sqlalchemy import exists, func, literal_column, select, text, union_all

from cholewise_store import schema
from cholewise_store.repositories.encounters import Encounter, list_by_ids, map_survivors
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction


class Withdrawal(Struct, frozen=True, gc=False):
    id: int
    at: str
    actor: str
    reason: str


class OutcomeRow(Struct, gc=False):
    id: int
    encounter_id: int  # of the survivor, after a merge
    original_encounter_id: int
    created_at: str
    actor: str
    body: str
    withdrawal: Withdrawal | None = None


class _WithdrawalBody(Struct, frozen=True):
    withdraws: int  # the id of an entry of the same encounter
    reason: str


class EncounterIdentifiers(Struct, frozen=True, gc=False):
    encounter_id: int  # of the survivor, after a merge
    authority: str
    mrn: str
    profile: str  # holds the visit and account numbers


_WITHDRAWAL_PREFIX = '{"withdraws":'
_ACTIONS_THAT_SHOW_ADVICE = ("timeline.read", "comparison.listed")  # besides the deliveries
e, o, a, s, audit = (
    table.c for table in (schema.encounters, schema.outcomes, schema.advice, schema.servings, schema.audit)
)
# `IS NOT false` matches no index, so a page scans the primary key and stops early instead of sorting every row.
IS_ENROLLED = e.enrolled.is_not(False)
_OUTCOMES = PreparedStatement(
    select(o.id, o.encounter_id, o.created_at, o.actor, o.body).where(in_list(o.encounter_id, "ids"))
)
_ADVICE_READS = PreparedStatement(
    union_all(
        select(s.id, s.encounter_id, s.actor).where(in_list(s.encounter_id, "ids"), s.status == "ready"),
        select(audit.id, audit.encounter_id, audit.actor).where(
            audit.encounter_id.is_not(None),
            in_list(audit.encounter_id, "ids"),
            audit.action.in_([literal_column(f"'{action}'") for action in _ACTIONS_THAT_SHOW_ADVICE]),
            exists().where(a.encounter_id == audit.encounter_id, a.id < audit.id),
        ),
    )
)
_IDENTIFIERS = PreparedStatement(
    select(func.coalesce(e.merged_into, e.id), e.authority, e.mrn, e.profile).where(
        in_list(e.mrn, "mrns"), e.active | e.merged_into.is_not(None)
    )
)


def append_outcome(transaction: Transaction, actor: str, encounter_id: int, body: str) -> int:
    row = {"encounter_id": encounter_id, "actor": actor, "body": body}
    return transaction.append(schema.outcomes, actor, "outcome.recorded", **row)


def append_withdrawal(transaction: Transaction, actor: str, entry: OutcomeRow, reason: str) -> int:
    body = json.encode(_WithdrawalBody(entry.id, reason)).decode()
    row = {"encounter_id": entry.original_encounter_id, "actor": actor, "body": body}
    return transaction.append(schema.outcomes, actor, "outcome.withdrawn", **row)


def list_all_entries(snapshot: Snapshot, encounter_ids: list[int]) -> list[OutcomeRow]:
    """Return the entries of `encounter_ids` and of the encounters merged into them, oldest first."""
    survivors, entries = map_survivors(snapshot, encounter_ids), dict[int, OutcomeRow]()
    for row_id, owner_id, created_at, actor, body in sorted(
        snapshot.fetch(_OUTCOMES, ids=[*encounter_ids, *survivors])
    ):
        if body.startswith(_WITHDRAWAL_PREFIX):
            withdrawal = json.decode(body, type=_WithdrawalBody)
            entries[withdrawal.withdraws].withdrawal = Withdrawal(row_id, created_at, actor, withdrawal.reason)
        else:
            entries[row_id] = OutcomeRow(row_id, survivors.get(owner_id, owner_id), owner_id, created_at, actor, body)
    return list(entries.values())


def list_outcomes(snapshot: Snapshot, encounter_ids: list[int]) -> list[OutcomeRow]:
    """Return the entries of `list_all_entries` that have not been withdrawn."""
    return [row for row in list_all_entries(snapshot, encounter_ids) if not row.withdrawal]


def map_first_advice_reads(snapshot: Snapshot, encounter_ids: list[int]) -> dict[tuple[int, str], int]:
    """Return the position at which each actor was first shown advice, by (encounter id, actor)."""
    survivors = map_survivors(snapshot, encounter_ids)
    rows = sorted(snapshot.fetch(_ADVICE_READS, ids=[*encounter_ids, *survivors]), reverse=True)
    return {(survivors.get(owner_id, owner_id), actor): position for position, owner_id, actor in rows}


def list_encounter_identifiers(snapshot: Snapshot, mrns: list[str]) -> list[EncounterIdentifiers]:
    """Return the identifiers of the active and the merged encounters of `mrns`."""
    return list(starmap(EncounterIdentifiers, snapshot.fetch(_IDENTIFIERS, mrns=mrns)))


def list_awaiting_outcome(snapshot: Snapshot, before_id: int | None, limit: int) -> list[Encounter]:
    """Return enrolled encounters with no current outcome of their own or from a merged encounter, newest first."""
    merged = schema.encounters.alias("merged").c
    inherited = select(merged.merged_into).where(
        merged.merged_into.is_not(None), exists().where(o.encounter_id == merged.id)
    )
    query = select(schema.encounters).where(
        IS_ENROLLED, ~exists().where(o.encounter_id == e.id), e.id.not_in(inherited)
    )
    query = query.where(e.id < before_id) if before_id else query
    awaiting = list(starmap(Encounter, snapshot.execute(query.order_by(e.id.desc()).limit(limit))))
    awaiting += (row for row in _list_fully_withdrawn(snapshot) if not before_id or row.id < before_id)
    return sorted(awaiting, key=lambda row: -row.id)[:limit]


def _list_fully_withdrawn(snapshot: Snapshot) -> list[Encounter]:
    """Return the enrolled encounters whose every entry has been withdrawn."""
    owner_ids = select(o.encounter_id).where(text(schema.OUTCOME_WITHDRAWAL))
    ids = set(snapshot.execute(select(func.coalesce(e.merged_into, e.id)).where(e.id.in_(owner_ids))).scalars())
    ids -= {row.encounter_id for row in list_outcomes(snapshot, list(ids))}
    return [encounter for encounter in list_by_ids(snapshot, list(ids)) if encounter.enrolled]
