"""Decide which advice goes to the hospital's record, and record its delivery.

The advice table is sealed and its ids rise in commit order, so a cursor over it misses nothing, and workers need no
outbound setting. Each entry and the cursor's advance are one transaction.
"""

from datetime import timedelta

from msgspec import structs

from cholewise_model.catalog import FINDINGS
from cholewise_model.clock import add_duration, compute_elapsed_seconds
from cholewise_model.recommendation import Recommendation
from cholewise_services.hl7.advice_message import build_advice_message
from cholewise_services.usecases.clinical.advice import decode_recommendation
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import advice_records, configuration, deliveries, encounters, outbox
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.repositories.outbox import OutboxEntry, OutboxState
from cholewise_store.transaction import Snapshot, Transaction

ACTOR = "outbound"
BATCH_SIZE = 500
LEASE = timedelta(seconds=10)
WITHDRAWAL_PERIOD = timedelta(days=30)  # advice older than this is not withdrawn when its encounter is unenrolled


def start_outbox(transaction: Transaction) -> None:
    """Create the sender's state if there is none. Advice stored before the first start is never sent."""
    if not outbox.find_state(transaction):
        outbox.save_state(transaction, OutboxState(transaction.position, "", ""))


def queue_changed_advice(service: Service, *, find_withdrawals: bool) -> bool:
    """Queue the advice that has changed since the cursor. Return whether there may be more."""
    with service.database.read() as snapshot:
        if not (state := outbox.find_state(snapshot)):
            return False
        new_advice = outbox.list_new_advice(snapshot, state.advice_cursor, BATCH_SIZE)
        ids = {encounter_id for _, encounter_id in new_advice}
        if find_withdrawals:
            since = add_duration(service.database.clock(), -WITHDRAWAL_PERIOD)
            ids.update(outbox.list_orphaned_encounter_ids(snapshot, since))
        if not ids:
            return False
        active = configuration.get_active_configuration(snapshot)
        rows = [] if active.mode == "silent" else encounters.list_by_ids(snapshot, sorted(ids))
        latest = outbox.map_latest_entries(snapshot, sorted(ids))
        # Outdated advice may rest on a retracted result, so the cursor waits for its encounter.
        pending_ids = {row.id for row in rows if row.pending_since or (row.needs_requeue(active.id) and not row.parked)}
        changed = [
            row for row in rows if row.id not in pending_ids and _needs_message(snapshot, row, latest.get(row.id))
        ]
    last_id = new_advice[-1][0] if new_advice else state.advice_cursor
    cursor = next((advice_id - 1 for advice_id, encounter_id in new_advice if encounter_id in pending_ids), last_id)

    def append_entries(transaction: Transaction) -> None:
        current = outbox.find_state(transaction)
        changed_ids = [row.id for row in changed]
        is_stale = any(
            latest.get(id) != entry for id, entry in outbox.map_latest_entries(transaction, changed_ids).items()
        )
        if current and current.advice_cursor == state.advice_cursor and not is_stale:  # else another process did it
            for row in changed:
                outbox.append_entry(transaction, ACTOR, row.id, _get_advice_id(row), row.id not in latest)
            outbox.save_state(transaction, structs.replace(current, advice_cursor=cursor))

    if changed or cursor > state.advice_cursor:
        service.write(append_entries)
    return len(new_advice) == BATCH_SIZE and cursor > state.advice_cursor


def _get_advice_id(encounter: Encounter) -> int | None:
    return encounter.advice_id if encounter.active and encounter.enrolled and not encounter.parked else None


def _load_advice(snapshot: Snapshot, encounter_id: int, advice_id: int | None) -> Recommendation | None:
    body = advice_records.find_active_body(snapshot, encounter_id, advice_id) if advice_id else None
    return decode_recommendation(body) if body else None


def _needs_message(snapshot: Snapshot, encounter: Encounter, last_entry: OutboxEntry | None) -> bool:
    advice_id = _get_advice_id(encounter)
    if last_entry and last_entry.advice_id == advice_id:
        return False
    advice = _load_advice(snapshot, encounter.id, advice_id)
    previous = _load_advice(snapshot, encounter.id, last_entry.advice_id) if last_entry else None
    if not previous:
        return not encounter.ended_at and bool(advice and (advice.status == "ready" or advice.warnings))
    return not advice or _summarize_actions(advice) != _summarize_actions(previous) or _has_retraction(previous, advice)


def _summarize_actions(advice: Recommendation) -> object:
    step, treatment = advice.next_step, advice.treatment
    prompts = {warning.code for warning in advice.warnings or ()}, {prompt.action for prompt in advice.care or ()}
    return advice.urgency, step and step.action, treatment and treatment.action, prompts


def _has_retraction(previous: Recommendation, advice: Recommendation) -> bool:
    """Return whether a finding of `previous` was retracted or corrected, rather than superseded or expired."""
    evidence = advice.evidence or {}
    newest = max((item.observed_at for item in evidence.values()), default="")
    for name, old in (previous.evidence or {}).items():
        new, window_hours = evidence.get(name), FINDINGS[name].window_hours if name in FINDINGS else None
        if not old.observed_at or (new and (new.value == old.value or new.observed_at > old.observed_at)):
            continue
        if not (window_hours and newest and compute_elapsed_seconds(old.observed_at, newest) > window_hours * 3600):
            return True
    return False


def renew_lease(transaction: Transaction, holder: str, duration: timedelta = LEASE) -> None:
    """Make `holder` the only sender for `duration`, unless another process's lease is running."""
    state = outbox.find_state(transaction)
    if state and (state.holder == holder or not _is_running(state, transaction.now)):
        lease_until = add_duration(transaction.now, duration)
        outbox.save_state(transaction, structs.replace(state, holder=holder, lease_until=lease_until))


def needs_lease(snapshot: Snapshot, holder: str, now: str) -> bool:
    """Return whether `holder` has entries to send and should take or renew the lease."""
    state = outbox.find_state(snapshot)
    if not state or not outbox.list_unsent(snapshot, 0, 1):
        return False
    return state.lease_until < add_duration(now, LEASE / 2) if state.holder == holder else not _is_running(state, now)


def may_send(snapshot: Snapshot, holder: str, now: str) -> bool:
    state = outbox.find_state(snapshot)
    is_live = configuration.get_active_configuration(snapshot).mode != "silent"
    return is_live and state is not None and state.holder == holder and _is_running(state, now)


def _is_running(state: OutboxState, now: str) -> bool:
    return now < state.lease_until <= add_duration(now, 2 * LEASE)  # a later end means that a clock stepped back


def render_entry(snapshot: Snapshot, entry: OutboxEntry) -> tuple[bytes, str] | None:
    """Return the message for `entry` and its advice's status, or None if its encounter has been purged.

    The patient's identifiers are the current ones, because a queued MRN could since have been given to someone else.
    """
    encounter = encounters.resolve_encounter(snapshot, entry.encounter_id)
    advice = _load_advice(snapshot, entry.encounter_id, entry.advice_id)
    if not encounter or (entry.advice_id and not advice):
        return None
    encounter = structs.replace(encounter, id=entry.encounter_id)
    message = build_advice_message(f"CW{entry.id}", entry.created_at, encounter, advice, is_first=entry.is_first)
    return message, advice.status if advice else "withheld"


def record_delivery(transaction: Transaction, entry: OutboxEntry, status: str | None) -> None:
    """Record that `entry` was acknowledged or, if `status` is None, that there was nothing to send."""
    if outbox.mark_sent(transaction, ACTOR, entry.id) and status:
        key = deliveries.DeliveryKey(entry.encounter_id, entry.advice_id, status)
        deliveries.append_delivery(transaction, ACTOR, key, "hl7")
