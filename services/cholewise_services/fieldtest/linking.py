"""Derive an encounter's index advice, adherence and outcomes from its history, without I/O."""

from itertools import takewhile

from msgspec import Struct

from cholewise_model.evaluation.trial import SERVED_STATUSES, IndexRule, Link, Outcomes, Timing
from cholewise_services.fieldtest.choices import link_without_choice, list_choices, summarize_choices
from cholewise_services.fieldtest.outcomes import decode_outcome, merge_outcomes
from cholewise_services.fieldtest.timeline import Cutoff, EncounterTimeline
from cholewise_store.repositories.encounter_history import AdviceRow, EncounterHistory


class LinkedEncounter(Struct, frozen=True, gc=False):
    history: EncounterHistory
    timeline: EncounterTimeline
    end: Cutoff  # of the first treatment or the discharge
    index: AdviceRow | None
    timing: Timing
    served: bool
    test_choices: list[Link]
    treatment_choices: list[Link]
    test: Link  # this and `treatment` summarize the choices
    treatment: Link
    outcomes: Outcomes


def link_encounter(
    history: EncounterHistory, rule: IndexRule = "decision", *, adjudicated_only: bool = False
) -> LinkedEncounter:
    timeline = EncounterTimeline(history)
    end = index_end = timeline.compute_cutoff(timeline.end_events)
    if adjudication := timeline.find_adjudication():  # later evidence could reflect the outcome; choices still count
        index_end = timeline.compute_cutoff([*timeline.end_events, adjudication])
    index, timing = _select_index_advice(timeline, index_end, rule)
    tests, treatments = list_choices(timeline, "test"), list_choices(timeline, "treatment")
    test = summarize_choices(tests) or link_without_choice("test", timeline, end)
    treatment = summarize_choices(treatments) or link_without_choice("treatment", timeline, end)
    served = (
        test.standing in SERVED_STATUSES
        or treatment.standing in SERVED_STATUSES
        or bool(timeline.find_served_advice(end))
    )
    entries = (decode_outcome(row.body) for row in history.outcomes)
    outcomes = merge_outcomes(entries, None if adjudicated_only else timeline.diagnosis)
    return LinkedEncounter(history, timeline, end, index, timing, served, tests, treatments, test, treatment, outcomes)


def _select_index_advice(timeline: EncounterTimeline, end: Cutoff, rule: IndexRule) -> tuple[AdviceRow | None, Timing]:
    if not (advice := timeline.advice):
        return None, "not_computed"
    if rule == "imaging":
        advice = list(takewhile(lambda row: not row.imaged, advice))
    index, in_time = timeline.find_last_advice(advice, end)
    if index is None:
        return None, "too_late"
    if in_time and (lagging := timeline.find_lagging_advice(advice, index, end)) is not index:
        index, in_time = lagging, False
    if index.status != "ready":
        return None, "out_of_scope"
    return index, "prospective" if in_time else "retrospective"
