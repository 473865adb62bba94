"""Applies the patient merges that reassign no observation, at a cost that is independent of earlier merges."""

from copy import copy

from cholewise_services.ingest import mrn_groups
from cholewise_services.ingest.encounter_state import (
    STATE_VERSION,
    Demographics,
    EncounterState,
    decode_state,
    merge_latest,
    rank_survivor_demographics,
)
from cholewise_services.ingest.identity import is_patient_merge
from cholewise_services.ingest.observation_writer import ACTOR
from cholewise_services.terminology.mapped_message import IdentityChange
from cholewise_store.repositories import encounters, identities, observations
from cholewise_store.transaction import Transaction


def apply_simple_merge(transaction: Transaction, change: IdentityChange) -> bool:
    """Apply `change`, which is not yet stored, if one of its MRNs is unused. Return whether it was applied."""
    old_mrn, new_mrn = change.old.mrn, change.new.mrn
    if not is_patient_merge(change) or old_mrn == new_mrn:
        return False
    if identities.list_changes_from(transaction, {old_mrn, new_mrn}):
        return False
    incoming = identities.list_changes_into(transaction, old_mrn)
    rows = encounters.list_by_mrns(transaction, [old_mrn])
    demographics = rank_survivor_demographics(change)
    if not (rows or incoming or observations.find_unanchored_mrns(transaction, [old_mrn])):
        rows = encounters.list_by_mrns(transaction, [new_mrn]) if demographics else []  # only these can change
    elif (
        encounters.list_by_mrns(transaction, [new_mrn])
        or identities.list_changes_into(transaction, new_mrn)
        or observations.find_unanchored_mrns(transaction, [new_mrn])
        or any(mrn_groups.decode_change(row[4]).sent_at > change.sent_at for row in incoming)
    ):
        return False
    states = [(row, decode_state(row.profile)) for row in rows if row.active]
    if not all(_can_renumber(visit, change, demographics) for _, state in states for visit in state.list_visits()):
        return False
    for row, state in states:
        for visit in state.list_visits():
            visit.authority, visit.mrn = change.new.authority, new_mrn
            visit.latest = merge_latest(visit.latest, demographics)
        updated = copy(row)
        state.update_encounter(updated)
        updated.increment_revision(transaction.now)
        if row.mrn != new_mrn:
            transaction.append_audit_event(ACTOR, "encounter.renumbered", row.id)
        encounters.save_changes(transaction, [(row, updated)])
    return True


def _can_renumber(state: EncounterState, change: IdentityChange, demographics: Demographics) -> bool:
    """Return whether every observation of `state` keeps its assignment under the survivor's `demographics`."""
    patient = change.old if state.mrn == change.old.mrn else change.new
    if state.version < STATE_VERSION or state.has_quarantined or state.authority != patient.authority:
        return False
    known_values = {"survivor_birth_date": state.birth_dates, "survivor_sex": state.sexes}
    return all(
        demographics[name][1] in ([state.get_latest(name)] if name in state.latest else registered)
        for name, registered in known_values.items()
        if name in demographics
    )
