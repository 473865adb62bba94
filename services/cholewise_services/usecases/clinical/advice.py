"""Serve stored and what-if advice. Silent mode is enforced here, for every channel."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, structs

from cholewise_model.advisor import Advisor
from cholewise_model.changes import changes
from cholewise_model.recommendation import Recommendation
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.read_barrier import is_filing_pending
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_store.repositories import advice_records, configuration, deliveries
from cholewise_store.repositories.configuration import Configuration
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot, Transaction

Channel = Literal["api", "console", "worklist", "cds_hooks", "fhir", "hl7"]
SILENT = Recommendation("withheld", "Cholewise is in a silent trial: advice is recorded but not shown.")
NOT_ENROLLED = Recommendation("not_enrolled", "The encounter is not enrolled as acute abdominal pain.")
PENDING = Recommendation("pending", "Newer evidence is being assessed.")
DEAD_LETTERED = Recommendation("pending", "Newer evidence could not be assessed. Tell the service's administrator.")

decode_recommendation = msgspec.json.Decoder(Recommendation).decode


class ServedAdvice(Struct, frozen=True):
    encounter: Encounter
    recommendation: Recommendation
    advice_id: int | None = None
    computed_at: str | None = None

    @property
    def delivery_key(self) -> deliveries.DeliveryKey:
        return deliveries.DeliveryKey(self.encounter.id, self.advice_id, self.recommendation.status)


class WhatIf(Struct, frozen=True, forbid_unknown_fields=True):
    findings: dict[str, Any]
    policy: Annotated[dict[str, Any], Meta(description="This patient's utilities, as in a policy file.")] = {}


def get_placeholder(encounter: Encounter, active: Configuration) -> Recommendation | None:
    """Return the response that replaces the stored advice, or None if the advice may be shown."""
    if not encounter.enrolled:
        return NOT_ENROLLED
    if active.mode == "silent":
        return SILENT
    if encounter.revision > encounter.advised_revision:  # it may depend on a retracted result
        return DEAD_LETTERED if encounter.parked else PENDING
    return PENDING if encounter.needs_requeue(active.id) else None


def list_placeholders(snapshot: Snapshot, encounters: list[Encounter]) -> list[Recommendation | None]:
    """Return `get_placeholder` for each of `encounters`, or `PENDING` while the request awaits an unfiled message."""
    active = configuration.get_active_configuration(snapshot)
    if active.mode != "silent" and is_filing_pending(snapshot):  # an unfiled message may also enroll an encounter
        return [PENDING] * len(encounters)
    return [get_placeholder(encounter, active) for encounter in encounters]


def get_current_advice(snapshot: Snapshot, encounter: Encounter) -> ServedAdvice:
    """Return what a clinician may see now. A caller that shows it must append a delivery in the same transaction."""
    if placeholder := list_placeholders(snapshot, [encounter])[0]:
        return ServedAdvice(encounter, placeholder)
    latest, *earlier = advice_records.list_latest_two(snapshot, encounter.id)
    recommendation = decode_recommendation(latest.body)
    if recommendation.status == "ready" or recommendation.urgency:
        changed = changes(decode_recommendation(earlier[0].body), recommendation) if earlier else []
        recommendation = structs.replace(recommendation, changes=tuple(changed))
    return ServedAdvice(encounter, recommendation, latest.id, latest.created_at)


@require_roles("clinician")
@run_in_transaction
def serve_advice(transaction: Transaction, actor: Actor, encounter_id: int, channel: Channel) -> ServedAdvice:
    return deliver_advice(transaction, actor, require_encounter(transaction, encounter_id), channel)


@require_roles("clinician")
def serve_unless_pending(service: Service, actor: Actor, encounter_id: int, channel: Channel) -> ServedAdvice | None:
    """Serve the advice, or return None while it is pending, without taking the write lock for that case."""

    def is_pending(snapshot: Snapshot) -> bool:
        return bool(require_encounter(snapshot, encounter_id).pending_since) or is_filing_pending(snapshot)

    def deliver_if_current(transaction: Transaction) -> ServedAdvice | None:
        encounter = require_encounter(transaction, encounter_id)
        is_current = not (encounter.pending_since or is_filing_pending(transaction))
        return deliver_advice(transaction, actor, encounter, channel) if is_current else None

    return None if service.read(is_pending) else service.write(deliver_if_current)


def deliver_advice(transaction: Transaction, actor: Actor, encounter: Encounter, channel: Channel) -> ServedAdvice:
    served = get_current_advice(transaction, encounter)
    deliveries.append_delivery(transaction, actor.name, served.delivery_key, channel)
    return served


@require_roles("clinician")
def assess_what_if(service: Service, actor: Actor, what_if: WhatIf) -> Recommendation:
    """Return advice for hypothetical findings. The audit event records none of them."""
    advisor = build_what_if_advisor(service, what_if)
    recommendation = advisor.recommend(advisor.case(what_if.findings))
    service.record_audit_event(actor.name, "what_if.assessed")
    return SILENT if is_silent_mode(service) else recommendation


def build_what_if_advisor(service: Service, what_if: WhatIf) -> Advisor:
    advisor = service.read(service.get_advisor)
    return Advisor(advisor.network, advisor.policy.adjusted(what_if.policy)) if what_if.policy else advisor


def is_silent_mode(service: Service) -> bool:
    return service.read(configuration.get_active_configuration).mode == "silent"
