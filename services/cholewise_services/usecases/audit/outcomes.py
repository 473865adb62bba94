"""Record, list and withdraw an encounter's outcomes. An amendment or a withdrawal appends a new row."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.trial import Outcomes
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.fieldtest.outcomes import (
    decode_outcome,
    find_unblinded_ids,
    get_stated_items,
    list_outranked_items,
    merge_outcomes,
)
from cholewise_services.fieldtest.timeline import EncounterTimeline
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.clinical.encounters import EncounterSummary, require_encounter, summarize_encounter
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_services.values import Note
from cholewise_store.repositories import encounter_history, outcomes
from cholewise_store.repositories.outcomes import Withdrawal
from cholewise_store.transaction import Transaction


class Recorded(Struct, frozen=True):
    id: Annotated[int, Meta(description="Also the position of its event in the audit trail.")]
    outranked: Annotated[list[str], Meta(description="Items with no effect: a stronger source contradicts them.")] = []


class WithdrawalRequest(Struct, frozen=True, forbid_unknown_fields=True):
    reason: Note = ""


class OutcomeEntry(Struct, frozen=True):
    id: int
    at: str
    actor: str
    outcome: Outcome
    outranked: list[str]
    unblinded: bool  # its author had been shown the advice
    withdrawal: Withdrawal | None


class OutcomeHistory(Struct, frozen=True):
    encounter: EncounterSummary
    current: Outcomes  # as the field test counts them
    entries: list[OutcomeEntry]  # newest first
    has_read_advice: bool  # the caller has, so a new entry would be unblinded


def append_outcome(transaction: Transaction, actor: Actor, encounter_id: int, outcome: Outcome) -> int:
    body = msgspec.json.encode(outcome, order="deterministic").decode()
    return outcomes.append_outcome(transaction, actor.name, encounter_id, body)


@require_roles("auditor")
@run_in_transaction
def record_outcome(
    transaction: Transaction,
    actor: Actor,
    encounter_id: int,
    outcome: Outcome,
    expected_patient_hash: str | None = None,
) -> Recorded:
    """Store `outcome`, unless it repeats the encounter's latest entry by the same actor."""
    encounter = require_encounter(transaction, encounter_id, expected_patient_hash)
    if not get_stated_items(outcome):
        raise CholewiseError("Give a diagnosis, or whether there were complications or a recurrence.")
    rows = outcomes.list_outcomes(transaction, [encounter.id])
    entries = [decode_outcome(row.body) for row in rows]
    is_retry = bool(rows) and (rows[-1].actor, entries[-1]) == (actor.name, outcome)
    entry_id = rows[-1].id if is_retry else append_outcome(transaction, actor, encounter.id, outcome)
    return Recorded(entry_id, list_outranked_items(outcome, entries))


@require_roles("auditor")
@run_in_transaction
def withdraw_outcome(
    transaction: Transaction, actor: Actor, encounter_id: int, entry_id: int, request: WithdrawalRequest
) -> Recorded:
    """Make entry `entry_id` count for nothing. Withdrawing it again returns the first withdrawal."""
    encounter = require_encounter(transaction, encounter_id)
    if not (reason := request.reason.strip()):
        raise CholewiseError("Give the reason for withdrawing this entry.")
    for row in outcomes.list_all_entries(transaction, [encounter.id]):
        if row.id == entry_id:
            withdrawal = row.withdrawal
            return Recorded(
                withdrawal.id if withdrawal else outcomes.append_withdrawal(transaction, actor.name, row, reason)
            )
    raise NotFoundError(f"Encounter {encounter_id} has no outcome entry {entry_id}.")


@require_roles("auditor")
def get_outcome_history(service: Service, actor: Actor, encounter_id: int) -> OutcomeHistory:
    """Return every entry and their combined effect. It contains no advice, to blind the adjudicator."""
    with service.database.read() as snapshot:
        encounter = require_encounter(snapshot, encounter_id)
        rows = outcomes.list_all_entries(snapshot, [encounter.id])
        unblinded_ids = find_unblinded_ids(snapshot, rows)
        has_read_advice = (encounter.id, actor.name) in outcomes.map_first_advice_reads(snapshot, [encounter.id])
        histories = encounter_history.list_histories(snapshot, [encounter.id])
    service.record_audit_event(actor.name, "encounter.read", encounter.id)
    current = [decode_outcome(row.body) for row in rows if not row.withdrawal]
    entries = []
    for row in reversed(rows):
        outcome = decode_outcome(row.body)
        outranked = [] if row.withdrawal else list_outranked_items(outcome, current)
        entries.append(
            OutcomeEntry(row.id, row.created_at, row.actor, outcome, outranked, row.id in unblinded_ids, row.withdrawal)
        )
    coded = EncounterTimeline(histories[0]).diagnosis if histories else None
    return OutcomeHistory(summarize_encounter(encounter), merge_outcomes(current, coded), entries, has_read_advice)
