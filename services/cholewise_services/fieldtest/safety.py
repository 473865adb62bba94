"""Derive the facts about one encounter that the safety figures count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from msgspec import Struct

from cholewise_model.clock import MAX_TIMESTAMP, add_duration, compute_elapsed_seconds
from cholewise_model.evaluation.safety_results import CRITERIA_DISEASES, RETURN_WINDOW_HOURS, SafetyFacts
from cholewise_services.fieldtest.linking import LinkedEncounter, link_encounter
from cholewise_services.ingest.encounter_state import EXPIRY_HOURS, decode_state
from cholewise_store.repositories import encounter_history
from cholewise_store.repositories.encounter_history import AdviceBody, EncounterHistory
from cholewise_store.transaction import Snapshot

_LOW_RISK_ACTIONS = "no_further_imaging", "observe"
_MAX_RETURN_HOURS = max(RETURN_WINDOW_HOURS.values())


class _Return(Struct, frozen=True, gc=False, order=True):
    hours: float  # since the departure
    encounter_id: int


def list_safety_facts(
    snapshot: Snapshot,
    encounters: Sequence[LinkedEncounter],
    bodies: Mapping[int, AdviceBody],
    feed_time: str,
    *,
    adjudicated_only: bool,
) -> list[SafetyFacts]:
    """Return the facts of each of `encounters`. `bodies` has their index and served advice, by id."""
    departures = {encounter.history.id: _get_departure_time(encounter.history) for encounter in encounters}
    returns = _map_returns(snapshot, departures)
    low_risk_ids = {encounter.history.id for encounter in encounters if _had_low_risk_advice(encounter)}
    return_ids = {visit.encounter_id for key in low_risk_ids for visit in returns[key]}
    return_diagnoses = {
        history.id: link_encounter(history, adjudicated_only=adjudicated_only).outcomes.diagnoses
        for history in (encounter_history.list_histories(snapshot, list(return_ids)) if return_ids else ())
    }
    facts = []
    for encounter in encounters:
        history, timeline = encounter.history, encounter.timeline
        departure, visits = departures[history.id], returns[history.id]
        index_body = bodies[encounter.index.id] if encounter.index else AdviceBody()
        served_codes = {alert.code for serving in history.servings for alert in bodies[serving.advice_id].warnings}
        decision_times = (event.at for event in timeline.treatments if event.decision and event.choice)
        end_time = history.ended_at or MAX_TIMESTAMP  # a procedure dated later has the time of its message
        facts.append(
            SafetyFacts(
                is_low_risk=history.id in low_risk_ids,
                follow_up_hours=_count_hours(departure, feed_time)
                if departure and (history.ended_at or visits)
                else None,
                return_hours=min(visits).hours if visits else None,
                return_diagnoses=tuple(filter(None, (return_diagnoses.get(visit.encounter_id) for visit in visits))),
                imaging_minutes=_count_minutes(history, timeline.list_imaging_times()),
                decision_minutes=_count_minutes(history, list(decision_times) if timeline.clocks_agree else []),
                procedure_minutes=_count_minutes(history, [at for at in timeline.procedure_times if at < end_time]),
                served_warnings=tuple(served_codes),
                index_warnings=tuple({alert.code for alert in index_body.warnings}),
                card_count=sum(serving.card is not None for serving in history.servings),
                scores={name: score.result for name, score in index_body.scores.items() if name in CRITERIA_DISEASES},
            )
        )
    return facts


def _had_low_risk_advice(encounter: LinkedEncounter) -> bool:
    """Return whether the index advice, or any advice served in time, was to stop imaging and not to treat."""
    history = encounter.history
    ids = {serving.advice_id for serving in history.servings if encounter.end.is_after(serving)}
    return any(
        (row.test, row.treatment) == _LOW_RISK_ACTIONS and (row.id in ids or row is encounter.index)
        for row in history.advice
    )


def _get_departure_time(history: EncounterHistory) -> str | None:
    """Return the discharge time or, for an emergency visit that has none, the hour of its last message."""
    if history.ended_at and history.ended_at != history.expires_at:
        return max(history.ended_at, history.started_at)
    if history.expires_at:
        return max(add_duration(history.expires_at, -timedelta(hours=EXPIRY_HOURS)), history.started_at)
    return None


def _map_returns(snapshot: Snapshot, departures: Mapping[int, str | None]) -> defaultdict[int, list[_Return]]:
    """Return each encounter's later visits within the longest window, other than outpatient and cancelled ones."""
    returns = defaultdict(list)
    for key, later_id, started_at, profile in encounter_history.list_later_visits(snapshot, list(departures)):
        departure = departures[key]
        if departure and 0 <= (hours := _count_hours(departure, started_at)) <= _MAX_RETURN_HOURS:
            visits = decode_state(profile).list_visits()
            if any(visit.classes != ["outpatient"] and visit.get_interval() for visit in visits):
                returns[key].append(_Return(hours, later_id))
    return returns


def _count_hours(earlier: str, later: str) -> float:
    return compute_elapsed_seconds(earlier, later) / 3600


def _count_minutes(history: EncounterHistory, timestamps: list[str]) -> float | None:
    """Return the minutes from arrival to the first of `timestamps` that is not before it."""
    first = min((timestamp for timestamp in timestamps if timestamp >= history.started_at), default=None)
    return None if first is None else compute_elapsed_seconds(history.started_at, first) / 60
