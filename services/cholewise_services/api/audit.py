"""Routes for outcomes, timelines and the audit log."""

from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.api.serialization import Cursor, Id, IdQuery, Limit, Text
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.audit import audit_log, outcomes, verification
from cholewise_services.values import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Page
from cholewise_store.repositories.audit_events import Entry, Event

router = JsonRouter(prefix="/v1", tags=["auditor"])
_WITHDRAWAL_EXAMPLE = {"reason": "Entered on the wrong patient"}
_OUTCOME_EXAMPLE = {"diagnoses": {"cholecystitis": "present"}, "complications": False, "source": "pathology"}


@router.define_route("POST /encounters/{id}/outcome", outcomes.record_outcome, status=201, example=_OUTCOME_EXAMPLE)
def record_outcome(caller: Authenticated, id: Id, body: Outcome) -> outcomes.Recorded:
    """Record the final diagnoses, complications and recurrence. Post again to amend them."""
    return caller.run_use_case(outcomes.record_outcome, id, body)


@router.define_route("GET /encounters/{id}/outcomes", outcomes.get_outcome_history)
def read_outcomes(caller: Authenticated, id: Id) -> outcomes.OutcomeHistory:
    """Return every outcome entry, and the value and source of each item that the field test counts."""
    return caller.run_use_case(outcomes.get_outcome_history, id)


@router.define_route(
    "POST /encounters/{id}/outcomes/{entry}/withdrawal", outcomes.withdraw_outcome, example=_WITHDRAWAL_EXAMPLE
)
def withdraw_outcome(caller: Authenticated, id: Id, entry: Id, body: outcomes.WithdrawalRequest) -> outcomes.Recorded:
    """Withdraw an outcome entry, such as one made on the wrong patient. It stays in the timeline."""
    return caller.run_use_case(outcomes.withdraw_outcome, id, entry, body)


@router.define_route("GET /encounters/{id}/timeline", audit_log.get_timeline)
def read_timeline(caller: Authenticated, id: Id, cursor: Cursor = None, limit: Limit = MAX_PAGE_SIZE) -> Page[Entry]:
    """Return the observations, advice, servings, decisions and outcomes, oldest first."""
    return caller.run_use_case(audit_log.get_timeline, id, cursor, limit)


@router.define_route("GET /audit", audit_log.list_events, operation_id="read_trail")
def list_audit_events(
    caller: Authenticated,
    encounter: IdQuery = None,
    actor: Text = None,
    action: Text = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> Page[Event]:
    """Return audit events, newest first."""
    return caller.run_use_case(
        audit_log.list_events, encounter_id=encounter, by=actor, action=action, cursor=cursor, limit=limit
    )


@router.define_route("POST /audit/verification", verification.verify_audit_log, operation_id="verify_trail")
def verify_audit_log(caller: Authenticated) -> verification.Verdict:
    """Verify the hash chain, stored records and signed checkpoints. `broken` is null if all are valid."""
    return caller.run_use_case(verification.verify_audit_log)
