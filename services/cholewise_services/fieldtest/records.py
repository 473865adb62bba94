"""Read one field test record per enrolled encounter, in batches."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, tzinfo
from itertools import batched
from zoneinfo import ZoneInfo

from msgspec import Raw, Struct, structs

from cholewise_model.clock import format_timestamp, get_current_timestamp
from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.safety_results import SafetyFacts
from cholewise_model.evaluation.trial import EncounterRecord, Selection, format_model_label
from cholewise_model.recommendation import ModelId
from cholewise_services.fieldtest.choices import summarize_choices
from cholewise_services.fieldtest.linking import LinkedEncounter, link_encounter
from cholewise_services.fieldtest.outcomes import find_unblinded_ids
from cholewise_services.fieldtest.safety import list_safety_facts
from cholewise_services.terminology.site_file import validate_zone
from cholewise_store.repositories import encounter_history
from cholewise_store.repositories.encounter_history import AdviceBody
from cholewise_store.transaction import Snapshot

SIMULATED_AUTHORITY = "SIMULATED"  # the authority of every encounter that `cholewise simulate` creates
BATCH_SIZE = 250  # encounters per query
_MIN_DAY, _MAX_DAY = date(1000, 1, 1), date(9000, 1, 1)  # far enough from the limits of `datetime` to change zones
ProgressCallback = Callable[[int, int], None]
"""Called with the number of encounters read and the total number."""


class Scope(Struct, frozen=True):
    """A selection resolved to encounter ids."""

    selection: Selection
    ids: list[int]  # oldest first; not yet filtered by mode and model, which depend on the index advice
    simulated_left_out: int


def validate_selection(snapshot: Snapshot, selection: Selection) -> None:
    """Raise `CholewiseError` if an option of `selection` is invalid, or its model was never active."""
    if not 0 < selection.threshold < 1:
        raise CholewiseError("The threshold is a probability between 0 and 1, such as 0.3.")
    if selection.since and selection.until and selection.since > selection.until:
        raise CholewiseError(f"The period starts on {selection.since}, after its end on {selection.until}.")
    if selection.time_zone:
        validate_zone(selection.time_zone)
    models = dict.fromkeys(model for model, _ in encounter_history.map_configurations(snapshot).values())
    if selection.model and not any(_matches_model(model, selection.model) for model in models):
        labels = ", ".join(map(format_model_label, models))
        raise CholewiseError(f"No such model has given advice here. Choose from {labels}.")


def resolve_scope(snapshot: Snapshot, selection: Selection) -> Scope:
    """Return the real or the simulated encounters of `selection`, never both. The default is real, if any exist."""
    zone = _get_zone(selection)
    start, end = _convert_day(selection.since, time.min, zone), _convert_day(selection.until, time.max, zone)
    authorities = encounter_history.map_authorities(snapshot, start, end, selection.site)
    real_ids, simulated_ids = list[int](), list[int]()
    for encounter_id, authority in authorities.items():
        (simulated_ids if authority == SIMULATED_AUTHORITY else real_ids).append(encounter_id)
    simulated = bool(simulated_ids and not real_ids) if selection.simulated is None else selection.simulated
    resolved = structs.replace(selection, simulated=simulated)
    return Scope(resolved, simulated_ids, 0) if simulated else Scope(resolved, real_ids, len(simulated_ids))


def read_record_batches(
    snapshot: Snapshot, scope: Scope, progress: ProgressCallback | None = None
) -> Iterator[list[tuple[EncounterRecord, str, Raw]]]:
    """Yield batches of the records in `scope`, each with its MRN and the JSON evidence of its index advice.

    Each batch is newest first. The oldest batch comes first, since a disk reads ahead only in that direction.
    """
    selection, configurations = scope.selection, encounter_history.map_configurations(snapshot)
    zone, feed_time = _get_zone(selection), encounter_history.get_latest_admission(snapshot, get_current_timestamp())
    read_count = 0
    for ids in batched(scope.ids, BATCH_SIZE, strict=False):
        encounters = [
            link_encounter(history, selection.index, adjudicated_only=selection.adjudicated_only)
            for history in encounter_history.list_histories(snapshot, ids)
        ]
        advice_ids = {encounter.index.id for encounter in encounters if encounter.index}
        advice_ids.update(serving.advice_id for encounter in encounters for serving in encounter.history.servings)
        bodies, batch = encounter_history.map_advice_bodies(snapshot, list(advice_ids)), []
        facts = list_safety_facts(snapshot, encounters, bodies, feed_time, adjudicated_only=selection.adjudicated_only)
        unblinded_ids = find_unblinded_ids(snapshot, [row for item in encounters for row in item.history.outcomes])
        for encounter, safety in zip(encounters, facts, strict=True):
            body = bodies[encounter.index.id] if encounter.index else AdviceBody()
            record = _build_record(encounter, body.probabilities, configurations, zone, unblinded_ids, safety)
            if selection.mode in (None, record.mode) and _matches_model(record.model, selection.model):
                batch.append((record, encounter.history.mrn, body.evidence))
        yield batch
        read_count += len(ids)
        if progress:
            progress(read_count, len(scope.ids))


def _build_record(
    encounter: LinkedEncounter,
    probabilities: dict[str, float],
    configurations: dict[int, tuple[ModelId, str]],
    zone: tzinfo,
    unblinded_ids: set[int],
    safety: SafetyFacts,
) -> EncounterRecord:
    history, index = encounter.history, encounter.index
    advice = index or next(iter(history.advice), None)
    model, mode = configurations[advice.configuration_id] if advice else (None, None)
    return EncounterRecord(
        history.id,
        history.authority,
        history.authority == SIMULATED_AUTHORITY,
        _convert_to_zone(history.started_at, zone),
        history.age,
        history.sex,
        model,
        mode,
        encounter.timing,
        index.id if index else None,
        probabilities,
        encounter.served,
        encounter.test,
        encounter.treatment,
        encounter.outcomes,
        summarize_choices([link for link in encounter.test_choices if link.advised == "mri"]),
        tuple(encounter.test_choices),
        tuple(encounter.treatment_choices),
        any(row.id in unblinded_ids for row in history.outcomes),
        safety,
    )


def _get_zone(selection: Selection) -> tzinfo:
    return ZoneInfo(selection.time_zone) if selection.time_zone else UTC


def _convert_day(day: date | None, time_of_day: time, zone: tzinfo) -> str | None:
    """Return the UTC timestamp of `time_of_day` on `day` in `zone`."""
    return format_timestamp(datetime.combine(min(max(day, _MIN_DAY), _MAX_DAY), time_of_day, zone)) if day else None


def _convert_to_zone(timestamp: str, zone: tzinfo) -> str:
    parsed = datetime.fromisoformat(timestamp)
    return parsed.astimezone(zone).isoformat() if zone is not UTC and _MIN_DAY < parsed.date() < _MAX_DAY else timestamp


def _matches_model(model: ModelId | None, requested: str | None) -> bool:
    return not requested or (model is not None and requested in (model.name, format_model_label(model)))
