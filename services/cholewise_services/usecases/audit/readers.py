"""List the actors who accessed a patient's record, from the audit log."""

from msgspec import Struct

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.ingest import mrn_groups
from cholewise_services.usecases.clinical.encounters import (
    EncounterSummary,
    audit_reads,
    require_encounter,
    summarize_encounter,
)
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import audit_events, encounters, identities
from cholewise_store.transaction import Snapshot

# A denylist, so that a new kind of read is reported by default.
_SYSTEM_ACTIONS = (
    "advice.computed",
    "observation.refiled",
    "encounter.rebuilt",
    *(
        f"encounter.{event}"
        for event in ("opened", "merged", "reopened", "emptied", "renumbered", "expired", "parked", "purged")
    ),
)


class Reader(Struct, frozen=True):
    actor: str
    first_at: str
    last_at: str
    actions: dict[str, int]  # count per action; includes writes, because a writer also sees the record


class Readers(Struct, frozen=True):
    encounter_ids: list[int]  # including merged encounters
    items: list[Reader]  # the most recent first


class PatientRecord(Struct, frozen=True):
    encounter: EncounterSummary  # the one that was asked for
    visits: list[EncounterSummary]  # enrolled or not, newest first
    retired_mrns: list[str]  # merged into this patient
    readers: list[Reader]


@require_roles("auditor")
def get_patient_record(service: Service, actor: Actor, encounter_id: int) -> PatientRecord:
    """Return every visit of the patient of `encounter_id`, and who has read any of them. It contains no advice."""
    with service.database.read() as snapshot:
        encounter = require_encounter(snapshot, encounter_id)
        authority, mrn = encounter.authority, encounter.mrn
        matches = [row for row in encounters.list_by_mrns(snapshot, [mrn]) if row.authority == authority]
        ids = {encounter.id, *(row.id for row in matches)}
        readers = _aggregate_readers(snapshot, sorted(ids.union(encounters.map_survivors(snapshot, list(ids)))))
        old_mrns = {change[2] for change in identities.list_connected_changes(snapshot, {mrn})} - {mrn}
        retired_mrns = [old for old in old_mrns if (authority, mrn) in mrn_groups.list_survivors(snapshot, old, None)]
    visits = sorted((row for row in matches if row.active), key=lambda row: (row.started_at, row.id), reverse=True)
    audit_reads(service, actor, "readers.listed", [encounter.id, *(visit.id for visit in visits)])
    summaries = [summarize_encounter(visit) for visit in visits]
    return PatientRecord(summarize_encounter(encounter), summaries, sorted(retired_mrns), readers)


@require_roles("auditor")
def list_readers(
    service: Service,
    actor: Actor,
    *,
    mrn: str | None = None,
    authority: str | None = None,
    encounter_id: int | None = None,
) -> Readers:
    """Return the readers of `encounter_id`, or of all encounters of `mrn`. The query is itself audited."""
    if bool(mrn) == bool(encounter_id):
        raise CholewiseError("Give either a medical record number or an encounter.")
    with service.database.read() as snapshot:
        authority = authority and service.intake.site.resolve_authority(authority)
        requested_ids = [encounter_id] if encounter_id else _find_patient_encounter_ids(snapshot, mrn or "", authority)
        survivor_ids = {require_encounter(snapshot, requested_id).id for requested_id in requested_ids}
        merged_ids = [encounters.list_merged_ids(snapshot, survivor_id) for survivor_id in survivor_ids]
        encounter_ids = sorted(set(requested_ids).union(*merged_ids))
        readers = _aggregate_readers(snapshot, encounter_ids)
    audit_reads(service, actor, "readers.listed", sorted(survivor_ids))
    return Readers(encounter_ids, readers)


def _find_patient_encounter_ids(snapshot: Snapshot, mrn: str, authority: str | None) -> list[int]:
    """Return the encounter ids of `mrn`, following merges from a retired MRN to its successor."""
    changes = identities.list_connected_changes(snapshot, {mrn})
    successors = {old_mrn: new_mrn for _, _, old_mrn, new_mrn, _ in changes if old_mrn != new_mrn}
    current_mrn: str | None = mrn
    while current_mrn:
        matches = encounters.list_by_mrns(snapshot, [current_mrn])
        matches = [encounter for encounter in matches if not authority or encounter.authority == authority]
        if len(authorities := sorted({encounter.authority for encounter in matches})) > 1:
            raise CholewiseError(f"Several patients have that number. Give the authority: {', '.join(authorities)}.")
        if any(encounter.active for encounter in matches) or (matches and current_mrn not in successors):
            return [encounter.id for encounter in matches]
        current_mrn = successors.pop(current_mrn, None)
    raise NotFoundError("No patient has that medical record number.")


def _aggregate_readers(snapshot: Snapshot, encounter_ids: list[int]) -> list[Reader]:
    readers: dict[str, Reader] = {}
    for row in audit_events.count_actions(snapshot, encounter_ids, _SYSTEM_ACTIONS):
        reader = readers.get(row.actor, Reader(row.actor, row.first_at, row.last_at, {}))
        first_at, last_at = min(reader.first_at, row.first_at), max(reader.last_at, row.last_at)
        readers[row.actor] = Reader(row.actor, first_at, last_at, reader.actions | {row.action: row.count})
    return sorted(readers.values(), key=lambda reader: reader.last_at, reverse=True)
