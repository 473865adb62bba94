"""Record clinicians' decisions. An amendment appends a new row."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct, structs

from cholewise_model.catalog import Examination, Treatment
from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.fieldtest.vocabulary import DecisionKind, follows_advice
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.service import run_in_transaction
from cholewise_services.values import Note, Timestamp, validate_timestamp
from cholewise_store.repositories import decisions, deliveries, encounters
from cholewise_store.repositories.deliveries import Delivery
from cholewise_store.transaction import Snapshot, Transaction

if TYPE_CHECKING:  # a type checker cannot read the catalog
    Test = str
else:
    Test = Literal[Examination, "no_further_imaging"]
_UNADVISED_RETRY_WINDOW = timedelta(minutes=10)
ReasonCode = Literal[
    "clinical_judgment",
    "other_diagnosis",
    "wrong_or_missing_data",
    "contraindication",
    "not_available",
    "patient_preference",
    "specialist_advice",
    "other",
]


class Choice(Struct, frozen=True, forbid_unknown_fields=True):
    """The chosen test, treatment or both. Overriding the advice last served requires `reason` or `reason_code`."""

    test: Test | None = None
    treatment: Treatment | None = None
    reason_code: ReasonCode | None = None
    reason: Note = ""
    decided_at: Timestamp | None = None


class Decision(Struct, frozen=True):
    id: int
    kind: DecisionKind
    choice: str | None
    advice_id: int | None
    advised: str | None
    followed: bool | None  # null when no advice had been served


class RecordedDecision(decisions.DecisionRecord, frozen=True):
    @property
    def followed(self) -> bool:
        return bool(self.advised and follows_advice(self.choice, self.advised))


def find_last_delivery(snapshot: Snapshot, encounter_id: int, before: str) -> Delivery | None:
    return deliveries.find_latest(snapshot, encounters.list_merged_ids(snapshot, encounter_id), before)


def map_current_decisions(snapshot: Snapshot, encounter_ids: list[int]) -> dict[int, list[RecordedDecision]]:
    """Return, by encounter id, each clinician's latest decision of each kind, newest first."""
    survivor_ids = {key: key for key in encounter_ids} | encounters.map_survivors(snapshot, encounter_ids)
    latest: dict[int, dict[tuple[str, str], RecordedDecision]] = {key: {} for key in encounter_ids}
    for record in decisions.list_decisions(snapshot, list(survivor_ids)):
        by_author = latest[survivor_ids[record.encounter_id]]
        by_author.setdefault((record.actor, record.kind), RecordedDecision(*structs.astuple(record)))
    return {key: list(by_author.values()) for key, by_author in latest.items()}


def append_decision(
    transaction: Transaction,
    actor: Actor,
    encounter_id: int,
    kind: DecisionKind,
    choice: Choice,
    delivery: Delivery | None,
    card: str | None = None,
) -> Decision:
    """Store the decision, unless it repeats the actor's latest of this `kind`, and return it."""
    action, advised = getattr(choice, kind), getattr(delivery, kind, None)
    advice_id, reason = delivery.advice_id if delivery else None, choice.reason.strip() or None
    reason_code = choice.reason_code or (reason and "other")
    decided_at = validate_timestamp(choice.decided_at, transaction.now, "decided_at")
    record = decisions.DecisionRecord(
        encounter_id, advice_id, kind, action, advised, reason_code, reason, decided_at, actor.name, card
    )
    followed = follows_advice(action, advised) if advised else None
    decision_id = _find_original_id(transaction, record, has_stated_time=choice.decided_at is not None)
    return Decision(
        decision_id or decisions.append_decision(transaction, record), kind, action, advice_id, advised, followed
    )


def _find_original_id(snapshot: Snapshot, record: decisions.DecisionRecord, *, has_stated_time: bool) -> int | None:
    """Return the id of the decision that `record` retries. With no advice to tell them apart, it must be recent."""
    if not (latest := decisions.find_latest(snapshot, record.encounter_id, record.actor, record.kind)):
        return None
    original_id, original = latest
    if has_stated_time or structs.replace(record, decided_at=original.decided_at) != original:
        return original_id if record == original else None
    elapsed = datetime.fromisoformat(record.decided_at) - datetime.fromisoformat(original.decided_at)
    return original_id if record.advice_id or elapsed <= _UNADVISED_RETRY_WINDOW else None


@require_roles("clinician")
@run_in_transaction
def record_decisions(transaction: Transaction, actor: Actor, encounter_id: int, choice: Choice) -> list[Decision]:
    kinds = [kind for kind in get_args(DecisionKind) if getattr(choice, kind)]
    if not kinds:
        raise CholewiseError("Give the test or the treatment that was chosen.")
    encounter = require_encounter(transaction, encounter_id)
    decided_at = validate_timestamp(choice.decided_at, transaction.now, "decided_at")
    delivery = find_last_delivery(transaction, encounter.id, decided_at)
    recorded = [append_decision(transaction, actor, encounter.id, kind, choice, delivery) for kind in kinds]
    for decision in recorded:
        if decision.followed is False and not (choice.reason_code or choice.reason.strip()):
            raise CholewiseError(
                f"The {decision.kind} advised was {decision.advised}. Give a reason for departing from it."
            )
    return recorded
