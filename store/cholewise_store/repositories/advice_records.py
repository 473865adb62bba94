"""Computed and stored advice."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs
from sqlalchemy import ColumnElement, bindparam, func, literal_column, select

from cholewise_store.compressed_values import decompress_text
from cholewise_store.schema import advice
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction


class SerializedRecommendation(Struct, frozen=True, array_like=True):
    status: str
    next_step: str | None
    treatment: str | None
    body: str  # compressed, as is `ComputedAdvice.inputs`
    urgency: str | None = None


class ComputedAdvice(Struct, frozen=True, array_like=True):
    """Advice for one revision of an encounter that has not been stored yet."""

    encounter_id: int
    mrn: str
    revision: int
    failure: str | None = None
    configuration_id: int = 0
    replayed: bool = False
    imaged: bool = False
    inputs: str = ""
    digest: str = ""
    recommendations: tuple[SerializedRecommendation, ...] = ()  # active model, then shadow; empty for same inputs


class AdviceRecord(Struct, frozen=True):
    id: int
    encounter_id: int
    configuration_id: int
    shadow: int
    status: str
    next_step: str | None
    treatment: str | None
    inputs: str
    body: str


class AdviceBody(Struct, frozen=True):
    id: int
    created_at: str
    body: str


class AdviceFilter(Struct, frozen=True):
    max_id: int
    encounter_ids: list[int] | None = None
    advice_id: int | None = None


class ShadowedAdvice(Struct, frozen=True):
    """The active model's actions, with the shadow model's advice on the same inputs."""

    id: int
    configuration_id: int
    next_step: str
    treatment: str
    shadow_next_step: str
    shadow_treatment: str
    shadow_body: str


c, shadow = advice.c, advice.alias("shadow_advice").c
_RECORDS = select(*c[AdviceRecord.__struct_fields__])
_BODIES = select(c.id, c.created_at, c.body).where(c.shadow == 0).order_by(c.revision.desc())
_LATEST_TWO = PreparedStatement(_BODIES.where(c.encounter_id == bindparam("encounter")).limit(literal_column("2")))
_BODY_BY_ID = PreparedStatement(_BODIES.where(c.encounter_id == bindparam("encounter"), c.id == bindparam("id")))
_BODIES_BY_IDS = PreparedStatement(_BODIES.where(in_list(c.id, "ids")))
_SHADOWED = PreparedStatement(
    select(c.id, c.configuration_id, c.next_step, c.treatment, shadow.next_step, shadow.treatment, shadow.body)
    .where(in_list(c.id, "ids"), shadow.shadow == 1, shadow.status == "ready")
    .where(*(shadow[name] == c[name] for name in ("encounter_id", "revision", "configuration_id")))
)


def append_advice(transaction: Transaction, actor: str, computed: ComputedAdvice) -> int:
    """Append one row for each of `computed.recommendations`, and return the id of the active model's row."""
    key = computed.encounter_id, computed.revision, computed.configuration_id
    flags = int(computed.replayed), int(computed.imaged)
    row_ids = []
    for is_shadow, result in enumerate(computed.recommendations):
        values = *key, is_shadow, *flags, *structs.astuple(result)[:3], computed.inputs, result.body
        row_ids.append(transaction.append_values(advice, actor, "advice.computed", values))
    return row_ids[0]


def get_advice(snapshot: Snapshot, advice_id: int) -> AdviceRecord:
    return _decode_record(snapshot.execute(_RECORDS.where(c.id == advice_id)).one())


def find_active_body(snapshot: Snapshot, encounter_id: int, advice_id: int) -> str | None:
    """Return the body of `advice_id` if it is the active model's advice for `encounter_id`."""
    rows = snapshot.fetch(_BODY_BY_ID, encounter=encounter_id, id=advice_id)
    return _decode_body(rows[0]).body if rows else None


def list_bodies(snapshot: Snapshot, advice_ids: list[int]) -> list[AdviceBody]:
    return [_decode_body(row) for row in snapshot.fetch(_BODIES_BY_IDS, ids=advice_ids)]


def list_latest_two(snapshot: Snapshot, encounter_id: int) -> list[AdviceBody]:
    return [_decode_body(row) for row in snapshot.fetch(_LATEST_TWO, encounter=encounter_id)]


def list_ready(snapshot: Snapshot, encounter_id: int, max_id: int, limit: int) -> list[AdviceBody]:
    """Return the active model's advice with status `ready` up to `max_id`, newest first."""
    query = _BODIES.where(c.encounter_id == encounter_id, c.id <= max_id, c.status == "ready").limit(limit)
    return [_decode_body(row) for row in snapshot.execute(query)]


def list_shadowed(snapshot: Snapshot, advice_ids: list[int]) -> list[ShadowedAdvice]:
    rows = snapshot.fetch(_SHADOWED, ids=advice_ids)
    return [structs.replace(ShadowedAdvice(*row), shadow_body=decompress_text(row[-1])) for row in rows]


def list_advice(snapshot: Snapshot, advice_filter: AdviceFilter, after_id: int, limit: int) -> list[AdviceRecord]:
    query = _RECORDS.where(*_build_conditions(advice_filter), c.id > after_id).order_by(c.id).limit(limit)
    return [_decode_record(row) for row in snapshot.execute(query)]


def count_advice(snapshot: Snapshot, advice_filter: AdviceFilter) -> int:
    return int(snapshot.execute(select(func.count(c.id)).where(*_build_conditions(advice_filter))).scalar_one())


def _decode_body(row: Sequence[Any]) -> AdviceBody:
    return AdviceBody(row[0], row[1], decompress_text(row[2]))


def _decode_record(row: Sequence[Any]) -> AdviceRecord:
    return structs.replace(AdviceRecord(*row), inputs=decompress_text(row[-2]), body=decompress_text(row[-1]))


def _build_conditions(advice_filter: AdviceFilter) -> list[ColumnElement[bool]]:
    conditions = [c.id <= advice_filter.max_id]
    conditions += [c.encounter_id.in_(advice_filter.encounter_ids)] if advice_filter.encounter_ids else []
    return conditions + ([c.id == advice_filter.advice_id] if advice_filter.advice_id else [])
