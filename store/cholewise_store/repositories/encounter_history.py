"""Bulk reads of the encounter histories that a field test evaluates.

A *position* is the id of an audit event. It orders all stored rows independently of any clock.
"""

from collections.abc import Sequence
from itertools import starmap

import msgspec
from msgspec import Raw, Struct
from sqlalchemy import func, literal_column, select, text

from cholewise_model.evidence.observations import Diagnosis, Order, Procedure, Visit
from cholewise_model.recommendation import ModelId, ScoreResult, WarningCode
from cholewise_store import schema
from cholewise_store.compressed_values import decompress_text
from cholewise_store.repositories.encounters import map_survivors
from cholewise_store.repositories.observations import is_current_row
from cholewise_store.repositories.outcomes import IS_ENROLLED, OutcomeRow, list_outcomes
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot


class AdviceRow(Struct, frozen=True, gc=False):
    id: int
    encounter_id: int
    created_at: str
    configuration_id: int
    replayed: int
    imaged: int
    status: str
    test: str | None
    treatment: str | None


class WarningKey(Struct, frozen=True, gc=False):
    code: WarningCode


class ScoreValue(Struct, frozen=True, gc=False):
    result: ScoreResult


class AdviceBody(Struct, frozen=True, gc=False):
    probabilities: dict[str, float] = {}
    evidence: Raw = Raw(b"{}")
    warnings: tuple[WarningKey, ...] = ()
    scores: dict[str, ScoreValue] = {}


class DeliveryRow(Struct, frozen=True, gc=False):
    id: int
    encounter_id: int
    created_at: str
    advice_id: int
    card: str | None


class DecisionRow(Struct, frozen=True, gc=False):
    id: int
    encounter_id: int
    decided_at: str
    kind: str
    choice: str | None
    advice_id: int | None
    advised: str | None
    reason_code: str | None
    reason: str | None


class LazyResult(Struct, frozen=True, gc=False, tag_field="kind", tag="result"):
    """A `Result` whose findings remain JSON, since decoding them is most of the cost."""

    observed_at: str
    key: str
    order: str = ""
    status: str = "final"
    issued_at: str = ""
    findings: Raw = Raw()
    study: str | None = None

    def shows_gallbladder(self) -> bool:
        names = msgspec.json.decode(self.findings) if self.study and self.findings else {}
        return bool(names) and "gallbladder_absent" not in names


class EncounterHistory(Struct, gc=False):
    """The rows of an encounter and of those merged into it. Each list is sorted by position."""

    id: int
    created_at: str
    authority: str
    mrn: str
    age: int | None
    sex: str | None
    started_at: str
    ended_at: str | None
    expires_at: str | None
    advice: list[AdviceRow] = []
    servings: list[DeliveryRow] = []
    decisions: list[DecisionRow] = []
    outcomes: list[OutcomeRow] = []
    results: list[tuple[int, str, LazyResult]] = []  # position and time of arrival, and the result
    other_observations: list[tuple[int, Order | Procedure | Diagnosis | Visit]] = []  # position of arrival first
    bedside_entries: list[tuple[int, str]] = []  # position and time


e, a, s, d, o = (
    table.c for table in (schema.encounters, schema.advice, schema.servings, schema.decisions, schema.observations)
)

_ENCOUNTERS = PreparedStatement(
    select(e.id, e.created_at, e.authority, e.mrn, e.age, e.sex, e.started_at, e.ended_at, e.expires_at).where(
        in_list(e.id, "ids"), IS_ENROLLED
    )
)
_ADVICE = PreparedStatement(
    select(a.id, a.encounter_id, a.created_at, a.configuration_id)
    .add_columns(a.replayed, a.imaged, a.status, a.next_step, a.treatment)
    .where(in_list(a.encounter_id, "ids"), a.shadow == 0)
)
_ADVICE_BODIES = PreparedStatement(select(a.id, a.body).where(in_list(a.id, "ids")))
_SERVINGS = PreparedStatement(
    select(s.id, s.encounter_id, s.created_at, s.advice_id, s.card).where(
        in_list(s.encounter_id, "ids"), s.status == "ready"
    )
)
_DECISIONS = PreparedStatement(select(*d[DecisionRow.__struct_fields__]).where(in_list(d.encounter_id, "ids")))
# The position is the message's, since reassignment gives an observation a new id. `+ 0` disables a slower index.
_OBSERVATIONS = PreparedStatement(
    select(o.message_id, o.id, o.encounter_id, o.created_at, o.body).where(
        in_list(o.encounter_id, "ids"),
        (o.message_id + 0).is_not(None),
        o.held.is_(None),
        o.kind != literal_column("'enrollment'"),
        is_current_row(schema.observations),
    )
)
_BEDSIDE_ENTRIES = PreparedStatement(
    select(func.min(o.id), o.encounter_id, o.created_at)
    .where(in_list(o.encounter_id, "ids"), text(schema.BEDSIDE_ENTRY))
    .group_by(o.encounter_id, o.created_at)
)
_later = schema.encounters.alias("later").c
_LATER_VISITS = PreparedStatement(
    select(e.id, _later.id, _later.started_at, _later.profile).where(
        in_list(e.id, "ids"),
        _later.mrn == e.mrn,
        _later.authority == e.authority,
        _later.started_at > e.started_at,
        _later.active,
    )
)
_decode_observation = msgspec.json.Decoder(LazyResult | Order | Procedure | Diagnosis | Visit).decode
_decode_advice_body = msgspec.json.Decoder(AdviceBody).decode


def list_histories(snapshot: Snapshot, encounter_ids: Sequence[int]) -> list[EncounterHistory]:
    """Return the histories of the enrolled encounters among `encounter_ids`, newest first."""
    rows = sorted(snapshot.fetch(_ENCOUNTERS, ids=list(encounter_ids)), reverse=True)
    histories = list(starmap(EncounterHistory, rows))
    by_id = {history.id: history for history in histories}
    for position, _, encounter_id, stored_at, body in sorted(snapshot.fetch(_OBSERVATIONS, ids=list(by_id))):
        if isinstance(observation := _decode_observation(decompress_text(body)), LazyResult):
            by_id[encounter_id].results.append((position, stored_at, observation))
        elif not isinstance(observation, Visit) or _is_admission_or_discharge(observation):
            by_id[encounter_id].other_observations.append((position, observation))
    for outcome in list_outcomes(snapshot, list(by_id)):
        by_id[outcome.encounter_id].outcomes.append(outcome)
    # A merge reassigns observations, but all other rows keep the id of the merged encounter.
    by_id |= {merged_id: by_id[survivor_id] for merged_id, survivor_id in map_survivors(snapshot, list(by_id)).items()}
    ids = list(by_id)
    for position, encounter_id, stored_at in sorted(snapshot.fetch(_BEDSIDE_ENTRIES, ids=ids)):
        by_id[encounter_id].bedside_entries.append((position, stored_at))
    for advice in starmap(AdviceRow, sorted(snapshot.fetch(_ADVICE, ids=ids))):
        by_id[advice.encounter_id].advice.append(advice)
    for serving in starmap(DeliveryRow, sorted(snapshot.fetch(_SERVINGS, ids=ids))):
        by_id[serving.encounter_id].servings.append(serving)
    for decision in starmap(DecisionRow, sorted(snapshot.fetch(_DECISIONS, ids=ids))):
        by_id[decision.encounter_id].decisions.append(decision)
    return histories


def map_advice_bodies(snapshot: Snapshot, advice_ids: list[int]) -> dict[int, AdviceBody]:
    rows = snapshot.fetch(_ADVICE_BODIES, ids=advice_ids)
    return {advice_id: _decode_advice_body(decompress_text(body)) for advice_id, body in rows}


def list_later_visits(snapshot: Snapshot, encounter_ids: list[int]) -> list[tuple[int, int, str, str]]:
    """Return (encounter id, later id, its start, its profile) for each later encounter of the same patient."""
    return snapshot.fetch(_LATER_VISITS, ids=encounter_ids)


def get_latest_admission(snapshot: Snapshot, now: str) -> str:
    """Return the latest admission time up to `now`, which shows how far the feed has got."""
    return snapshot.execute(select(func.max(e.started_at)).where(e.started_at <= now)).scalar() or now


def map_configurations(snapshot: Snapshot) -> dict[int, tuple[ModelId, str]]:
    """Return the active model and the mode of every configuration, by its id."""
    c, m = schema.configurations.c, schema.models.c
    query = select(c.id, c.mode, m.name, m.version, m.sha256).where(c.model_id == m.id).order_by(c.id)
    return {key: (ModelId(*model), mode) for key, mode, *model in snapshot.execute(query)}


def map_authorities(snapshot: Snapshot, start: str | None, end: str | None, site: str | None) -> dict[int, str]:
    """Return the authority of each enrolled encounter admitted in [`start`, `end`] at `site`, by id, oldest first."""
    conditions = [e.started_at >= start] if start else []
    conditions += [e.started_at <= end] if end else []
    conditions += [func.upper(e.authority) == func.upper(site)] if site else []
    return dict(snapshot.execute(select(e.id, e.authority).where(IS_ENROLLED, *conditions).order_by(e.id)).all())


def list_enrolled_ids(snapshot: Snapshot, before_id: int | None, limit: int) -> list[int]:
    query = select(e.id).where(IS_ENROLLED, *([e.id < before_id] if before_id else []))
    return list(snapshot.execute(query.order_by(e.id.desc()).limit(limit)).scalars())


def list_served_ids(snapshot: Snapshot, before_id: int | None, limit: int) -> list[int]:
    """Return the newest encounters that were served advice, or that may have inherited a serving through a merge."""
    ids: set[int] = set()
    for column, condition in ((s.encounter_id, s.status == "ready"), (e.merged_into, e.merged_into.is_not(None))):
        query = select(column).where(condition, *([column < before_id] if before_id else [])).distinct()
        ids.update(snapshot.execute(query.order_by(column.desc()).limit(limit)).scalars())
    return sorted(ids, reverse=True)[:limit]


def _is_admission_or_discharge(visit: Visit) -> bool:
    return visit.discharged_at is not None or visit.event in ("A01", "A06")
