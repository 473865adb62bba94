"""Append-only observation history. Reassigning or withdrawing a row appends another row that replaces it."""

import msgspec
from sqlalchemy import ColumnElement, Table, bindparam, exists, func, select, text

from cholewise_model.evidence.observations import Observation
from cholewise_store.compressed_values import OBSERVATION_PREFIX, compress_json, decompress_text
from cholewise_store.schema import UNANCHORED, observations
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Observation).decode


def encode_column(value: msgspec.Struct) -> str:
    """Return the stored form of an observation or of its patient identifiers."""
    return compress_json(_encode(value), OBSERVATION_PREFIX)


def decode_observation(body: str) -> Observation:
    return _decode(decompress_text(body))


def is_current_row(table: Table) -> ColumnElement[bool]:
    """Return the SQL condition for rows of `table` that have a body and that no later row replaces."""
    later = table.alias("later")
    return table.c.body.is_not(None) & ~exists().where(later.c.replaces == table.c.id)


c = observations.c
_EVIDENCE = select(c.encounter_id, c.id, c.held, c.body).where(is_current_row(observations))
_EVIDENCE_BY_ENCOUNTERS = PreparedStatement(_EVIDENCE.where(in_list(c.encounter_id, "ids")))
_EVIDENCE_AFTER = PreparedStatement(
    _EVIDENCE.where(c.encounter_id == bindparam("encounter"), c.id > bindparam("after"))
)
_UNANCHORED_MRNS = PreparedStatement(select(c.mrn).where(text(UNANCHORED), in_list(c.mrn, "mrns")))
_CURRENT = select(c.id, c.message_id, c.encounter_id, c.held, c.site_sha256, c.address, c.body).where(
    is_current_row(observations)
)
_BY_ENCOUNTER_IDS = PreparedStatement(_CURRENT.where(in_list(c.encounter_id, "ids")))
_UNASSIGNED_BY_MRNS = PreparedStatement(
    _CURRENT.where(text(UNANCHORED), in_list(c.mrn, "mrns"), (c.encounter_id + 0).is_(None))
)
_BY_MESSAGE_IDS = PreparedStatement(_CURRENT.where(in_list(c.message_id, "ids")))

EvidenceRow = tuple[int, int, str | None, str]
"""(encounter_id, id, quarantine reason, body). A plain tuple, because one is read for every observation."""
ObservationRow = tuple[int, int | None, int | None, str | None, str | None, str, str]
"""(id, message_id, encounter_id, quarantine reason, site_sha256, patient identifiers, body)."""


def list_evidence(snapshot: Snapshot, encounter_ids: list[int]) -> list[EvidenceRow]:
    return snapshot.fetch(_EVIDENCE_BY_ENCOUNTERS, ids=encounter_ids)


def list_evidence_after(snapshot: Snapshot, encounter_id: int, after_id: int) -> list[EvidenceRow]:
    return snapshot.fetch(_EVIDENCE_AFTER, encounter=encounter_id, after=after_id)


def list_entered(snapshot: Snapshot, encounter_id: int) -> list[Observation]:
    """Return the observations that clinicians entered for the encounter."""
    query = select(c.body).where(c.encounter_id == encounter_id, c.message_id.is_(None), is_current_row(observations))
    return [decode_observation(body) for body in snapshot.execute(query.order_by(c.id)).scalars()]


def get_latest_storage_time(snapshot: Snapshot, encounter_id: int) -> str:
    return snapshot.execute(select(func.max(c.created_at)).where(c.encounter_id == encounter_id)).scalar() or ""


def find_unanchored_mrns(snapshot: Snapshot, mrns: list[str]) -> set[str]:
    return {mrn for (mrn,) in snapshot.fetch(_UNANCHORED_MRNS, mrns=mrns)}


def list_by_patients(snapshot: Snapshot, mrns: list[str], encounter_ids: list[int]) -> list[ObservationRow]:
    return snapshot.fetch(_BY_ENCOUNTER_IDS, ids=encounter_ids) + snapshot.fetch(_UNASSIGNED_BY_MRNS, mrns=mrns)


def list_by_message_ids(snapshot: Snapshot, message_ids: list[int]) -> list[ObservationRow]:
    return snapshot.fetch(_BY_MESSAGE_IDS, ids=message_ids)


def append_observation(
    transaction: Transaction,
    actor: str,
    action: str,
    *,
    message_id: int | None,
    encounter_id: int | None,
    quarantine_reason: str | None,
    replaces: int | None,
    mrn: str,
    visit: str | None,
    site_sha256: str | None,
    kind: str,
    identifiers: str,
    body: str | None,
    received_at: str = "",
) -> int:
    """Append a row and return its id. A `body` of None withdraws the row whose id is `replaces`.

    `received_at`, if given, is the row's `created_at`, so that a delay in filing does not date the evidence later.
    """
    values = message_id, encounter_id, quarantine_reason, replaces, mrn, visit, site_sha256, kind, identifiers, body
    return transaction.append_values(observations, actor, action, values, created_at=received_at)
