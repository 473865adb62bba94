"""Streams the rows that decide whether a patient can be purged. Each function reads the rows after `after_id`."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, case, select

from cholewise_model.evidence.observations import Enrollment
from cholewise_store import schema
from cholewise_store.compressed_values import decompress_message
from cholewise_store.repositories.encounter_search import has_visit_or_account
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.repositories.inbox import is_unfiled
from cholewise_store.transaction import Snapshot


class ObservationLink(Struct):
    created_at: str
    message_id: int | None
    encounter_id: int | None
    mrn: str
    body: str | None  # None unless the observation is an enrollment
    address: str  # valid only with `body`


class IdentityChangeLink(Struct):
    created_at: str
    message_id: int
    old_mrn: str
    new_mrn: str


class EncounterLink(Struct):
    created_at: str
    encounter_id: int


class RawMessage(Struct):
    created_at: str
    id: int
    received_at: str
    site_sha256: str
    raw: bytes
    is_unfiled: bool


def iter_encounters(snapshot: Snapshot, after_id: int) -> Iterator[Encounter]:
    return _iter_rows(snapshot, schema.encounters, Encounter, after_id)


def iter_observations(snapshot: Snapshot, after_id: int) -> Iterator[ObservationLink]:
    """Yield every observation, including replaced and withdrawn ones, which link a message to earlier encounters."""
    table = schema.observations
    is_enrollment = table.c.kind == Enrollment.__struct_config__.tag
    overrides = {name: case((is_enrollment, table.c[name])) for name in ("body", "address")}
    return _iter_rows(snapshot, table, ObservationLink, after_id, **overrides)


def iter_identity_changes(snapshot: Snapshot, after_id: int) -> Iterator[IdentityChangeLink]:
    return _iter_rows(snapshot, schema.identity_changes, IdentityChangeLink, after_id)


def iter_encounter_links(snapshot: Snapshot, table_name: str, after_id: int) -> Iterator[EncounterLink]:
    return _iter_rows(snapshot, schema.SEALED_TABLES[table_name], EncounterLink, after_id)


def iter_messages(snapshot: Snapshot, after_id: int) -> Iterator[RawMessage]:
    for row in _iter_rows(snapshot, schema.messages, RawMessage, after_id, is_unfiled=is_unfiled(schema.messages.c.id)):
        row.raw = decompress_message(row.raw)
        yield row


def list_mrns_by_visit_or_account(snapshot: Snapshot, number: str) -> list[str]:
    return list(snapshot.execute(select(schema.encounters.c.mrn).where(has_visit_or_account(number))).scalars())


def list_rejection_ids(snapshot: Snapshot, before: str) -> list[int]:
    """Return the ids of the problems that record a frame rejected earlier than `before`."""
    columns = schema.problems.c
    query = select(columns.id).where(columns.message_id.is_(None), columns.created_at < before)
    return list(snapshot.execute(query).scalars())


def _iter_rows[T: Struct](
    snapshot: Snapshot, table: Table, row_type: type[T], after_id: int, **overrides: ColumnElement[Any]
) -> Iterator[T]:
    """Yield a `row_type` per row. Each field is read from `overrides`, or else from the column with its name."""
    columns = [overrides[name] if name in overrides else table.c[name] for name in row_type.__struct_fields__]
    query = select(*columns).where(table.c.id > after_id)
    with snapshot.execute(query.execution_options(yield_per=50 if "raw" in table.c else 2000)) as rows:
        yield from (row_type(*row) for row in rows)
