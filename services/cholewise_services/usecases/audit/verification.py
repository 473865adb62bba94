"""Verify the audit log's hash chain and its signed checkpoints, and the tables derived from sealed records."""

import re
import threading
from collections.abc import Callable
from itertools import islice

from msgspec import Struct

from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.checkpoints.storage import CheckpointSet
from cholewise_services.errors import ConflictError
from cholewise_services.usecases.audit import derived_tables
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import audit_events, derived_rows, encounters
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot
from cholewise_store.verification import VerificationResult, verify_chain

MAX_NAMED_ENCOUNTERS = 20
_BROKEN_RECORD = re.compile(r"(?:\w+ row|audit event) (\d+) (?:was altered|is missing$)")
_verification_lock = threading.Lock()  # verification reads the whole database, so concurrent runs would slow the feed


class AffectedPatient(Struct, frozen=True):
    encounter_id: int
    authority: str
    mrn: str
    visit: str | None

    def __str__(self) -> str:
        visit = f", visit {self.visit}" if self.visit else ""
        return f"Encounter {self.encounter_id} belongs to MRN {self.mrn} ({self.authority}){visit}."


class Verdict(VerificationResult, frozen=True):
    covered: int = 0  # number of events that a trusted checkpoint attests
    notes: tuple[str, ...] = ()  # remarks that apply even if the log is valid
    patients: tuple[AffectedPatient, ...] = ()  # whose records are broken; the only field with patient data


def verify_snapshot(
    snapshot: Snapshot,
    checkpoint_set: CheckpointSet,
    progress: Callable[[int], None] = lambda events: None,
    *,
    up_to: int | None = None,
) -> Verdict:
    """Verify `snapshot`, ignoring checkpoints after position `up_to`, which a backup is not expected to reach."""
    applicable = [checkpoint for checkpoint in checkpoint_set.applicable if checkpoint.has_valid_signature()]
    applicable = [checkpoint for checkpoint in applicable if up_to is None or checkpoint.position <= up_to]
    chain = verify_chain(snapshot, {checkpoint.position: checkpoint.hash for checkpoint in applicable}, progress)
    broken = chain.broken or checkpoint_set.find_mismatch(snapshot, up_to)
    affected = _find_encounters(snapshot, chain.broken) if chain.broken else []
    if not broken:
        broken, affected = _verify_derived_tables(snapshot)
    trusted = [checkpoint for checkpoint in applicable if checkpoint.key in checkpoint_set.trusted_keys]
    trusted = [checkpoint for checkpoint in trusted if checkpoint.position <= chain.events]
    covered = trusted[-1].position if trusted else 0
    notes = []
    if not broken:
        notes.append(_describe_coverage(chain.events, covered, trusted[-1].at if trusted else ""))
    if key_count := len({checkpoint.key for checkpoint in applicable} - checkpoint_set.trusted_keys):
        notes.append(
            f"Checkpoints signed by {key_count} other key(s) vouch for nothing until --public-keys names them."
        )
    if file_count := checkpoint_set.unreadable_file_count:
        notes.append(f"{file_count} file(s) in the checkpoint directory could not be read as checkpoints.")
    for restart in checkpoint_set.restarts:
        notes.append(f"Checkpoints began anew at event {restart.position:,}, {restart.at[:19]}Z: {restart.note}.")
    if purged_count := audit_events.count_purged_records(snapshot):
        notes.append(f"Purged records: {purged_count:,}. The trail's `record.purged` events say by whom.")
    patients = tuple(AffectedPatient(row.id, row.authority, row.mrn, row.visit) for row in affected)
    return Verdict(chain.events, chain.hash, broken, covered, tuple(notes), patients)


def _find_encounters(snapshot: Snapshot, broken: str) -> list[Encounter]:
    """Return the encounter of the record that the description `broken` names, if it has one."""
    match = _BROKEN_RECORD.match(broken)
    encounter_id = match and derived_rows.find_encounter_id(snapshot, int(match[1]))
    encounter_rows = encounters.list_by_ids(snapshot, [encounter_id]) if encounter_id else []
    return [row for row in encounter_rows if isinstance(row.mrn, str)]


def _verify_derived_tables(snapshot: Snapshot) -> tuple[str | None, list[Encounter]]:
    """Return a description of the first difference from the sealed records, and the expected rows of encounters."""
    remedy = "`cholewise audit rebuild` repairs this"
    differences = derived_tables.iter_differences(snapshot)
    if named := list(islice(differences, MAX_NAMED_ENCOUNTERS)):
        others = ", ".join(str(difference.encounter_id) for difference in named[1:])
        others += f" and {count:,} more" if (count := sum(1 for _ in differences)) else ""
        description = derived_tables.describe_difference(named[0]) + (f" (also differing: {others})" if others else "")
        return f"{description}; {remedy}", [item.expected for item in named if item.expected]
    violations = derived_tables.list_violations(snapshot)
    return f"{violations[0].description}; {remedy}" if violations else None, []


def _describe_coverage(event_count: int, covered: int, signed_at: str) -> str:
    if not covered:
        return "No trusted checkpoint covers it, so a cut tail or a rewritten chain could go unnoticed."
    extent = f"{covered:,} events; none covers the last {event_count - covered:,}"
    return f"A checkpoint signed at {signed_at[:19]}Z covers {'all of it' if covered == event_count else extent}."


@require_roles("auditor")
def verify_audit_log(service: Service, actor: Actor) -> Verdict:
    if not _verification_lock.acquire(blocking=False):
        raise ConflictError("The trail is being verified already. Try again when that has finished.")
    try:
        with service.checkpoints.open_snapshot() as (snapshot, checkpoint_set):
            result = verify_snapshot(snapshot, checkpoint_set)
    finally:
        _verification_lock.release()
    service.record_audit_event(actor.name, "audit.verified", detail=result.broken or f"whole: {result.events} events")
    for patient in result.patients:
        service.record_audit_event(actor.name, "encounter.listed", patient.encounter_id)
    return result
