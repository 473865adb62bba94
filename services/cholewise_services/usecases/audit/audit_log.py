"""Encounter timelines and audit event search."""

from typing import Any, get_args

import msgspec

from cholewise_model.evaluation.trial import SERVED_STATUSES, Link
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.fieldtest.choices import compare_events
from cholewise_services.fieldtest.outcomes import find_unblinded_ids
from cholewise_services.fieldtest.timeline import EncounterTimeline
from cholewise_services.fieldtest.vocabulary import DecisionKind, follows_advice
from cholewise_services.usecases.clinical.advice import decode_recommendation
from cholewise_services.usecases.clinical.encounters import require_encounter
from cholewise_services.usecases.clinical.patient_advice import list_patient_encounters
from cholewise_services.usecases.service import Service
from cholewise_services.values import DEFAULT_PAGE_SIZE, Page, build_page
from cholewise_store.repositories import audit_events, encounter_history, encounters, outcomes
from cholewise_store.repositories.audit_events import Entry, Event
from cholewise_store.transaction import Snapshot

MAX_SCANNED_EVENTS = 200_000


def _map_feed_choices(snapshot: Snapshot, encounter_id: int) -> dict[tuple[int, str | None], Link]:
    """Return the choices seen in the feed, by message id and action."""
    return {
        (event.position, event.choice): link
        for timeline in map(EncounterTimeline, encounter_history.list_histories(snapshot, [encounter_id]))
        for kind in get_args(DecisionKind)
        for event, link in compare_events(timeline, kind)
        if not event.decision
    }


def _mark_feed_choice(detail: dict[str, Any], choices: dict[tuple[int, str | None], Link]) -> None:
    """Add the fields of a decision to the observation `detail` if it is one of `choices`, and remove that choice."""
    action = detail.get("study") or detail.get("treatment") or ""
    key = detail["message_id"], "cholecystectomy" if action.endswith("cholecystectomy") else action
    if not detail["held"] and (link := choices.pop(key, None)) and link.standing in SERVED_STATUSES:
        detail |= {"advice_id": link.advice_id, "advised": link.advised, "followed": link.agrees}


def _decode_entry(entry: Entry) -> Entry:
    """Return `entry` with its stored body decoded and its derived fields added to `detail`."""
    detail = dict(entry.detail)
    body = detail.pop("body", None)
    match entry.kind:
        case "observation" | "outcome":
            detail |= msgspec.json.decode(body) if body else {"withdrawn": True}
        case "advice":
            recommendation = decode_recommendation(body)
            detail |= {name: bool(detail[name]) for name in ("shadow", "replayed")}
            detail |= {name: getattr(recommendation, name) for name in ("reason", "model", "probabilities")}
            detail["warnings"] = [warning.code for warning in recommendation.warnings or ()]
        case "decision":
            detail["followed"] = follows_advice(detail["choice"], detail["advised"]) if detail["advised"] else None
    return msgspec.structs.replace(entry, detail=detail)


@require_roles("auditor")
def get_timeline(
    service: Service, actor: Actor, encounter_id: int, cursor: int | None = None, limit: int = DEFAULT_PAGE_SIZE
) -> Page[Entry]:
    """Return entries oldest first, including those of encounters merged into `encounter_id`."""
    with service.database.read() as snapshot:
        encounter_ids = encounters.list_merged_ids(snapshot, require_encounter(snapshot, encounter_id).id)
        stored = audit_events.list_timeline(snapshot, encounter_ids, cursor or 0, limit + 1)
        feed_choices = _map_feed_choices(snapshot, encounter_ids[0])
        unblinded_ids = find_unblinded_ids(snapshot, outcomes.list_all_entries(snapshot, encounter_ids[:1]))
    service.record_audit_event(actor.name, "timeline.read", encounter_ids[0])
    entries = [_decode_entry(entry) for entry in stored[: limit + 1]]
    for entry in entries:
        if entry.kind == "observation":
            _mark_feed_choice(entry.detail, feed_choices)
        elif entry.id in unblinded_ids:
            entry.detail["unblinded"] = True
    return build_page(entries, limit)


@require_roles("auditor")
def list_events(
    service: Service,
    actor: Actor,
    *,
    encounter_id: int | None = None,
    patient: tuple[str, str] | None = None,
    by: str | None = None,
    action: str | None = None,
    period: tuple[str | None, str | None] = (None, None),
    cursor: int | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
    max_scanned: int | None = None,
) -> Page[Event]:
    """Return events, newest first. `patient` is an assigning authority and an MRN.

    Filtering only on `by`, `action` or `period` scans at most `max_scanned` or `MAX_SCANNED_EVENTS` per page.
    """
    with service.database.read() as snapshot:
        encounter_ids = encounters.list_merged_ids(snapshot, encounter_id) if encounter_id else []
        if patient:
            patient_ids = [encounter.id for encounter in list_patient_encounters(snapshot, *patient)]
            patient_ids += encounters.map_survivors(snapshot, patient_ids)
            encounter_ids = [item for item in patient_ids if not encounter_id or item in encounter_ids]
        end_id = cursor or snapshot.get_chain_head()[0] + 1
        is_indexed = encounter_id or patient
        # Actor, action and time have no index, because it would slow the ingestion of every message.
        scan_count = max_scanned or MAX_SCANNED_EVENTS
        start_id = max(0, end_id - scan_count) if (by or action or any(period)) and not is_indexed else 0
        actions = [action] if action else []
        id_range = range(0) if patient and not encounter_ids else range(start_id, end_id)
        events = audit_events.list_events(snapshot, id_range, encounter_ids, by, actions, limit + 1, period)
    service.record_audit_event(actor.name, "audit.read")
    page = build_page(events, limit)
    return Page(page.items, page.next or (str(start_id) if start_id > 1 else None))
