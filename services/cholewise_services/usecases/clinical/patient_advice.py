"""Serve advice that is addressed by record number or by advice id, as FHIR clients do."""

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.ingest import mrn_groups
from cholewise_services.usecases.clinical.advice import ServedAdvice, deliver_advice, get_current_advice
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.service import run_in_transaction
from cholewise_services.values import Page, build_page
from cholewise_store.repositories import advice_records, encounter_search
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot, Transaction

MAX_PATIENT_ENCOUNTERS = 10_000


def list_patient_encounters(snapshot: Snapshot, authority: str, mrn: str) -> list[Encounter]:
    """Return one patient's encounters, newest first. Raise if `mrn` matches several patients."""
    survivors = mrn_groups.list_survivors(snapshot, mrn, authority)
    matches = encounter_search.list_encounters(
        snapshot, None, MAX_PATIENT_ENCOUNTERS, False, None, mrn, authority, survivors
    )
    if len({(encounter.authority, encounter.mrn) for encounter in matches}) > 1:
        raise CholewiseError("The identifier matches several patients. Give the current record number.")
    return matches


@require_roles("clinician")
@run_in_transaction
def serve_patient_advice(
    transaction: Transaction, actor: Actor, authority: str, mrn: str, cursor: int | None, limit: int
) -> tuple[Page[ServedAdvice], int]:
    """Serve a page of the advice for the patient's enrolled encounters, and return it with their total count."""
    enrolled = [encounter for encounter in list_patient_encounters(transaction, authority, mrn) if encounter.enrolled]
    page = build_page([item for item in enrolled if limit and (cursor is None or item.id < cursor)], limit)
    if not page.items:
        transaction.append_audit_event(actor.name, "encounter.listed", enrolled[0].id if enrolled else None)
    return Page([deliver_advice(transaction, actor, item, "fhir") for item in page.items], page.next), len(enrolled)


@require_roles("clinician")
@run_in_transaction
def serve_if_current(transaction: Transaction, actor: Actor, advice_id: int) -> ServedAdvice | None:
    """Serve the advice `advice_id`, or return None if it is superseded or may not be shown."""
    records = advice_records.list_advice(transaction, advice_records.AdviceFilter(advice_id, None, advice_id), 0, 1)
    if not records:
        raise NotFoundError(f"There is no advice {advice_id}.")
    encounter = require_encounter(transaction, records[0].encounter_id)
    if get_current_advice(transaction, encounter).advice_id == advice_id:
        return deliver_advice(transaction, actor, encounter, "fhir")
    transaction.append_audit_event(actor.name, "encounter.read", encounter.id)
    return None
