"""Verifies the tables that are not sealed against the sealed records, and rebuilds them."""

from collections.abc import Iterator

from msgspec import Struct

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.ingest.observation_writer import ObservationWriter
from cholewise_services.usecases.access.sessions import MAX_LIFETIME
from cholewise_services.usecases.audit.expected_encounters import (
    Difference,
    EncounterComparer,
    SourceGroup,
    iter_batches,
)
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import bound_rows, derived_rows
from cholewise_store.transaction import Snapshot, Transaction
from cholewise_store.verification import verify_chain


class Rebuilt(Struct, frozen=True):
    encounter_ids: list[int]
    other_row_count: int  # sessions, nonces, clocks and inbox entries


def iter_differences(snapshot: Snapshot) -> Iterator[Difference]:
    """Yield each encounter whose row differs from the sealed records, which must have been verified."""
    comparer = EncounterComparer(snapshot)
    for batch in iter_batches(snapshot):
        yield from comparer.compare_groups(batch)
    yield from comparer.compare_unsourced()


def describe_difference(difference: Difference) -> str:
    """Return a description that names columns but no values, so that it can be logged."""
    subject = f"encounter {difference.encounter_id}"
    if difference.stored is None:
        return f"{subject} is missing from the encounters table"
    if difference.expected is None:
        return f"{subject} has no sealed record"
    return f"{subject} differs from its sealed records in {', '.join(difference.columns)}"


def list_violations(snapshot: Snapshot) -> list[bound_rows.Violation]:
    return bound_rows.list_violations(snapshot, MAX_LIFETIME)


@require_roles("admin")
def rebuild_tables(service: Service, actor: Actor) -> Rebuilt:
    """Rewrite the rows that differ from the sealed records, in one short transaction for each batch of patients."""
    with service.database.read() as snapshot:
        if broken := verify_chain(snapshot).broken:
            raise CholewiseError(f"Nothing was rebuilt, because {broken}. Restore a backup that verifies.")
        comparer, batches = EncounterComparer(snapshot), []
        for batch in iter_batches(snapshot):
            if ids := {difference.encounter_id for difference in comparer.compare_groups(batch)}:
                batches.append([group for group in batch if any(source.id in ids for source in group.sources)])
        has_unsourced, violations = bool(comparer.compare_unsourced()), list_violations(snapshot)
    service.record_audit_event(actor.name, "rebuild.started")
    differences = service.write(_rebuild_groups, actor, None) if has_unsourced else []
    repaired = [service.write(_rebuild_groups, actor, batch) for batch in batches]
    # Only now does every row have its own MRN. Messages that arrived meanwhile may have been filed by the wrong one.
    for batch_differences in repaired:
        mrns = {item.expected.mrn for item in batch_differences if item.expected}
        service.write(_reassign_observations, mrns)
        differences += batch_differences
    for violation in violations:
        service.write(violation.repair)
    detail = f"encounters: {len(differences)}, other rows: {len(violations)}"
    service.record_audit_event(actor.name, "rebuild.finished", detail=detail)
    return Rebuilt(sorted(difference.encounter_id for difference in differences), len(violations))


def _rebuild_groups(transaction: Transaction, actor: Actor, groups: list[SourceGroup] | None) -> list[Difference]:
    """Compare `groups` again under the write lock and repair them. If None, repair the rows that have no source."""
    transaction.lock_all_patients()
    comparer = EncounterComparer(transaction)
    differences = comparer.compare_unsourced() if groups is None else comparer.compare_groups(groups)
    for difference in differences:
        if groups and (row := difference.expected):
            row.generation, row.pending_since = row.generation + 1, None
            row.increment_revision(transaction.now)
        derived_rows.replace_encounter(transaction, difference.encounter_id, difference.expected)
        detail = describe_difference(difference)
        transaction.append_audit_event(actor.name, "encounter.rebuilt", difference.encounter_id, detail)
    return differences


def _reassign_observations(transaction: Transaction, mrns: set[str]) -> None:
    ObservationWriter(transaction).store_observations([], mrns)
