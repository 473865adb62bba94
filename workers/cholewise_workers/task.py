"""The advice task, which both the Celery worker and the embedded runner call.

It is idempotent and safe to run concurrently, because only advice for a newer revision is stored.
"""

from collections.abc import Callable

import structlog

from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.locks import LockScope
from cholewise_store.repositories import encounters
from cholewise_store.repositories.advice_records import ComputedAdvice, append_advice
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Transaction

log = structlog.get_logger()
ACTOR = "worker"
MAX_ATTEMPTS = 5


def run_advice_task(
    ids: list[int], retry: bool, compute: Callable[[list[int]], list[ComputedAdvice]], database: Database
) -> None:
    if retry:
        # Count before computing, which may crash this process. First attempts are not counted, to save a commit.
        database.write(lambda transaction: _count_attempt(transaction, ids))
    try:
        if results := compute(ids):
            scope = LockScope(patient_mrns=[advice.mrn for advice in results])
            database.write(lambda transaction: _store_batch(transaction, results), scope)
    except StoreUnavailableError:
        if retry:  # an outage is not a failed attempt; a nearly full disk can store the count but not the advice
            database.write(lambda transaction: _count_attempt(transaction, ids, -1))
        raise


def _count_attempt(transaction: Transaction, ids: list[int], increment: int = 1) -> None:
    transaction.lock_all_patients()
    pending = [encounter for encounter in encounters.list_by_ids(transaction, ids) if encounter.pending_since]
    for encounter in pending:
        encounter.attempts = max(0, encounter.attempts + increment)
        if encounter.attempts > MAX_ATTEMPTS and len(ids) == 1:
            reason = f"{MAX_ATTEMPTS} attempts to assess it ended without an answer"
            _dead_letter_encounter(transaction, encounter, reason)
    encounters.save_progress(transaction, pending)


def _store_batch(transaction: Transaction, results: list[ComputedAdvice]) -> None:
    by_id = {advice.encounter_id: advice for advice in results}
    rows = encounters.list_by_ids(transaction, list(by_id))
    transaction.lock_patients(row.mrn for row in rows)  # a merge may have changed an MRN since the computation
    transaction.expect_events(sum(len(by_id[row.id].recommendations) for row in rows if _is_new(row, by_id[row.id])))
    priorities = {row.id: row.priority for row in rows}
    changed = [row for row in rows if _apply_advice(transaction, row, by_id[row.id])]
    encounters.save_progress(transaction, [row for row in changed if row.priority == priorities[row.id]])
    reranked = [row for row in changed if row.priority != priorities[row.id]]
    encounters.save_progress(transaction, reranked, with_priority=True)


def _is_new(encounter: Encounter, advice: ComputedAdvice) -> bool:
    return advice.revision > encounter.advised_revision and advice.digest != encounter.advised_digest


def _apply_advice(transaction: Transaction, encounter: Encounter, advice: ComputedAdvice) -> bool:
    """Store `advice` unless it is stale, and return whether `encounter` must be saved."""
    if advice.revision <= encounter.advised_revision:
        return False
    if advice.failure:
        if advice.revision == encounter.revision:
            _dead_letter_encounter(transaction, encounter, advice.failure)
        return True
    if _is_new(encounter, advice):
        if not advice.recommendations:  # the inputs were unchanged, but another worker has since stored other advice
            return False
        encounter.advice_id = append_advice(transaction, ACTOR, advice)
        encounter.priority = encounters.PRIORITIES[advice.recommendations[0].urgency]
    encounter.advised_revision, encounter.advised_digest, encounter.attempts = advice.revision, advice.digest, 0
    if encounter.pending_since:
        encounter.pending_since = transaction.now if encounter.revision > advice.revision else None
    if encounter.revision == advice.revision:
        encounter.parked = None
    return True


def _dead_letter_encounter(transaction: Transaction, encounter: Encounter, reason: str) -> None:
    encounter.pending_since, encounter.parked = None, reason
    transaction.append_audit_event(ACTOR, "encounter.parked", encounter.id, reason)
    log.error("encounter.parked", encounter_id=encounter.id, why=reason)
