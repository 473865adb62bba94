"""Groups a patient's visits into episodes of care, such as an emergency visit and the admission that follows it."""

from collections.abc import Iterable

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_services.ingest.encounter_state import EncounterState, to_hour

MAX_HOURS_AFTER_DISCHARGE = 6
MAX_HOURS_AFTER_LAST_MESSAGE = 24  # of an emergency visit that has no discharge
MAX_BACKDATED_HOURS = 24  # PV1-44 of an admission may be the day, or the time, of the arrival

Episode = list[EncounterState]


def group_episodes(states: Iterable[EncounterState]) -> list[Episode]:
    """Partition `states` into episodes, each in order of time."""
    by_patient: dict[tuple[str, str], list[EncounterState]] = {}
    for state in states:
        by_patient.setdefault((state.authority, state.mrn), []).append(state)
    return [
        episode for visits in by_patient.values() for episode in (_link_visits(visits) if len(visits) > 1 else [visits])
    ]


def find_covering_visits(states: list[EncounterState], timestamp: str) -> list[EncounterState]:
    """Return one visit from each episode of `states` that covers `timestamp`, including the gaps between its visits."""
    matches = []
    for episode in group_episodes(states):
        current = next((state for state in reversed(episode) if state.get_interval()), episode[0])
        if current.covers_timestamp(timestamp):
            matches.append(current)
        elif episode[0].get_start() <= timestamp <= current.get_start() and current is not episode[0]:
            matches.append(episode[0])
    return matches


def _link_visits(visits: list[EncounterState]) -> list[Episode]:
    episodes: list[Episode] = []
    by_number: dict[str, Episode] = {}
    last_emergency: tuple[EncounterState, Episode] | None = None
    for state in sorted(visits, key=_get_sort_key):
        episode = next((by_number[number] for number in state.prior_numbers if number in by_number), None)
        if not episode and last_emergency and _continues_visit(state, last_emergency[0]):
            episode = last_emergency[1]
        if not episode:
            episodes.append(episode := [])
        episode.append(state)
        by_number.update(dict.fromkeys(filter(None, (state.visit, *state.accounts)), episode))
        if ("emergency" in state.classes or state.is_unnumbered) and state.get_interval():
            last_emergency = state, episode
    return episodes


def _get_arrival_time(state: EncounterState) -> str:
    """Return when the patient came under this visit. PV1-44 of an admission may be the start of the episode."""
    is_direct = "emergency" not in state.classes or state.prior_numbers
    return (is_direct and state.earliest.get("ward")) or state.get_start()


def _get_sort_key(state: EncounterState) -> tuple[object, ...]:
    return _get_arrival_time(state), bool(state.prior_numbers), _is_admission(state), not state.is_unnumbered, state.key


def _is_admission(state: EncounterState) -> bool:
    return "ward" in state.latest or state.get_latest("class") == "inpatient"


def _continues_visit(state: EncounterState, earlier: EncounterState) -> bool:
    """Return whether `state` continues `earlier`, which is an emergency visit or has no number."""
    if earlier.has_birth_date_conflict(state.get_latest("birth_date")):
        return False
    arrived_at = _get_arrival_time(state)
    if earlier.is_unnumbered and state.classes != ["outpatient"] and earlier.covers_timestamp(arrived_at):
        return True
    if not _is_admission(state) or "emergency" not in earlier.classes:
        return False
    if compute_elapsed_seconds(state.get_start(), earlier.get_start()) > MAX_BACKDATED_HOURS * 3600:
        return False
    if (interval := earlier.get_interval()) and interval[1]:
        return compute_elapsed_seconds(interval[1], arrived_at) <= MAX_HOURS_AFTER_DISCHARGE * 3600
    if state.get_latest("ward") == "A06":
        return earlier.covers_timestamp(arrived_at)
    hour = to_hour(arrived_at)
    runs = [(to_hour(earlier.get_start()),) * 2, *earlier.active_hours]
    return any(first <= hour <= last + MAX_HOURS_AFTER_LAST_MESSAGE for first, last in runs)
