"""Handle CDS Hooks calls and record feedback on cards."""

from datetime import datetime
from typing import Any, Literal

from cholewise_model.catalog import EXAMINATIONS
from cholewise_model.errors import CholewiseError
from cholewise_model.guidelines.features import PregnancyStatus, get_pregnancy_status
from cholewise_model.guidelines.readings import Readings
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.cds_hooks import identifiers, requests
from cholewise_services.cds_hooks.cards import CardBuilder, ConsoleUrls
from cholewise_services.cds_hooks.matching import NoMatch, match_encounter
from cholewise_services.cds_hooks.orders import OrderFactory
from cholewise_services.cds_hooks.responses import Card
from cholewise_services.errors import NotFoundError
from cholewise_services.fhir import terms
from cholewise_services.fhir.advice_text import needs_attention
from cholewise_services.usecases.clinical import advice, choices
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import decisions, deliveries, encounters
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Snapshot, Transaction

NoCardReason = NoMatch | Literal["not_enrolled", "withheld", "pending", "nothing_to_say", "overridden"]


@require_roles("clinician")
def handle_hook_call(
    service: Service, actor: Actor, call: requests.HookCall, urls: ConsoleUrls, *, can_wait: bool = False
) -> list[Card] | NoCardReason:
    """Return cards or the reason for none. With `can_wait`, `pending` is not audited, because the caller retries."""
    patient, visit = call.validate_prefetch()
    visit_named = bool(call.context.encounter_id)
    if patient is None:
        return "no_patient"
    with service.database.read() as snapshot:
        site, context = service.intake.get_active_site(snapshot), call.context
        drafts = []
        if isinstance(context, requests.SigningContext):
            drafts = requests.parse_draft_orders(context, patient.id, site)
            if not any(draft.selected for draft in drafts):
                return "nothing_to_say"
        # The EHR calls for every opened chart. Most are not enrolled, and need no write.
        match = match_encounter(snapshot, site, patient, visit, service.database.clock(), visit_named=visit_named)
        if not isinstance(match, Encounter):
            return match
        if not match.enrolled:
            return "not_enrolled"
        if can_wait and advice.get_current_advice(snapshot, match).recommendation is advice.PENDING:
            return "pending"
    orders = OrderFactory(patient.id, visit.id if visit else None, site.orders)

    def deliver_cards(transaction: Transaction) -> list[Card] | NoCardReason:
        # Matched again under the lock, since a visit may have been moved to another patient in between.
        encounter = match_encounter(transaction, site, patient, visit, transaction.now, visit_named=visit_named)
        if not isinstance(encounter, Encounter):
            return encounter
        served = advice.get_current_advice(transaction, encounter)
        current = served.recommendation
        cards: list[Card] | NoCardReason
        if current.status == "ready" or needs_attention(current):  # advice withheld from a child can have warnings
            pregnancy = _get_pregnancy_status(service, transaction, served)
            candidates = CardBuilder(encounter, current, pregnancy, orders, drafts, urls).build_cards()
            cards = _omit_overridden(transaction, served, candidates) if candidates else "nothing_to_say"
        else:
            cards = current.status
        if isinstance(cards, str):
            transaction.append_audit_event(actor.name, "card.withheld", encounter.id, cards)
            return cards
        for card in cards:
            deliveries.append_delivery(transaction, actor.name, served.delivery_key, "cds_hooks", card.uuid)
        return cards

    return service.write(deliver_cards)


def _get_pregnancy_status(service: Service, snapshot: Snapshot, served: advice.ServedAdvice) -> PregnancyStatus:
    if (evidence := served.recommendation.evidence) is None:  # withheld advice does not say
        return PregnancyStatus(pregnant=False, possible=False)
    return get_pregnancy_status(Readings(evidence), service.get_advisor(snapshot).policy.parameters.cutoffs)


def _omit_overridden(
    snapshot: Snapshot, served: advice.ServedAdvice, cards: list[Card]
) -> list[Card] | Literal["overridden"]:
    overridden = decisions.get_overridden_cards(snapshot, encounters.list_merged_ids(snapshot, served.encounter.id))
    last_overridden = {identifiers.get_card_topic(card_uuid): body for card_uuid, body in overridden.items()}
    current_key = identifiers.get_dismissal_key(served.recommendation)

    def is_dismissed(card: Card) -> bool:
        body = last_overridden.get(identifiers.get_card_topic(card.uuid))
        return body is not None and identifiers.get_dismissal_key(advice.decode_recommendation(body)) == current_key

    return [card for card in cards if not is_dismissed(card)] or "overridden"


@require_roles("clinician")
def record_feedback(service: Service, actor: Actor, feedback: tuple[requests.CardFeedback, ...]) -> None:
    """Record every valid item of `feedback`, then raise for the first invalid one."""

    def store_feedback(transaction: Transaction) -> list[CholewiseError | None]:
        return [_record_card_feedback(transaction, actor, item) for item in feedback]

    for index, error in enumerate(service.write(store_feedback)):
        if error:
            suffix = " Every usable item was recorded." * (len(feedback) > 1)
            raise type(error)(f"feedback[{index}]: {error}{suffix}")


def make_delegated_actor(ehr: Actor, user_id: str) -> Actor:
    return Actor(f"{ehr.name}: {user_id}", ehr.roles)


def _record_card_feedback(transaction: Transaction, actor: Actor, item: requests.CardFeedback) -> CholewiseError | None:
    card = item.card.lower()
    if not (delivery := deliveries.find_by_card(transaction, card)):
        return NotFoundError("No card has that uuid.")
    kind = identifiers.get_decision_kind(identifiers.get_card_topic(card), delivery.test)
    accepted = {suggestion.id.lower() for suggestion in item.accepted_suggestions}
    possible = {
        identifiers.derive_suggestion_uuid(card, index) for index in (None, *range(identifiers.MAX_SUGGESTIONS))
    }
    if item.outcome == "overridden":
        override = item.override_reason or item.override_reasons or requests.OverrideReason()
        action, fields = None, _map_override_reason(override)
    elif not accepted or not accepted <= possible:
        return CholewiseError("acceptedSuggestions must hold only uuids of the card's suggestions.")
    elif identifiers.derive_suggestion_uuid(card) in accepted:
        test = delivery.test if delivery.test in EXAMINATIONS else "no_further_imaging"
        action = test if kind == "test" else delivery.treatment
        fields = {kind: action}
    else:
        return None  # the accepted suggestions choose neither the test nor the treatment
    if not decisions.has_card_choice(transaction, card, action):
        # Clamp the client's timestamp between the card's delivery and now.
        earliest, latest = datetime.fromisoformat(delivery.created_at), datetime.fromisoformat(transaction.now)
        choice = choices.Choice(**fields, decided_at=min(max(item.outcome_timestamp, earliest), latest))
        # Feedback names no user, so attribute an EHR's feedback to the user who received the card.
        is_delegated = delivery.actor.startswith(make_delegated_actor(actor, "").name)
        decider = Actor(delivery.actor, actor.roles) if is_delegated else actor
        encounter = require_encounter(transaction, delivery.encounter_id)
        choices.append_decision(transaction, decider, encounter.id, kind, choice, delivery, card)
        transaction.flush()  # so that a repeat later in the same request sees it
    return None


def _map_override_reason(override: requests.OverrideReason) -> dict[str, Any]:
    """Return the `Choice` fields for `override`. A client-defined reason code is stored as text."""
    coding = override.reason
    if coding.code in terms.OVERRIDE_REASONS and coding.system in ("", terms.REASON_SYSTEM):
        return {"reason_code": coding.code, "reason": override.user_comment}
    label = coding.display or coding.code or override.extension.display
    return {"reason": ": ".join(filter(None, (label, override.user_comment)))}
