"""Compute the metrics of a field test from one record per encounter."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import get_args

import numpy as np

from cholewise_model.catalog import DISEASES
from cholewise_model.evaluation.adherence import compute_adherence
from cholewise_model.evaluation.drift import compute_drift
from cholewise_model.evaluation.formatting import TREND_LABELS, format_metric
from cholewise_model.evaluation.intervals import Floats
from cholewise_model.evaluation.performance import MAX_GROUPS, evaluate_diagnoses, label_age_bands
from cholewise_model.evaluation.safety import compute_safety
from cholewise_model.evaluation.trial import (
    OUTCOME_SOURCES,
    SERVED_STATUSES,
    Drift,
    EncounterRecord,
    FieldTest,
    Flow,
    Selection,
    Timing,
    format_model_label,
)

PRIMARY_DIAGNOSIS = "cholecystitis"
MAX_MONTHS = 36
_METHODS = {
    "decision": "the last computed before the first treatment decision or discharge",
    "imaging": "the last computed before any imaging result, treatment decision or discharge",
}


def evaluate_field_test(
    records: Sequence[EncounterRecord], selection: Selection, simulated_left_out: int = 0
) -> FieldTest:
    models = sorted({record.model for record in records if record.model}, key=format_model_label)
    modes = sorted({record.mode for record in records if record.mode})
    days = [record.started_at[:10] for record in records]
    groups = _label_subgroups(records, days)
    predicted_names = set[str]().union(*(record.probabilities for record in records))
    names = list(dict.fromkeys([PRIMARY_DIAGNOSIS, *sorted(predicted_names)]))
    outcomes = [record.outcomes for record in records]
    risks = _build_columns([record.probabilities for record in records], names)
    truth = _build_columns([outcome.diagnoses for outcome in outcomes], names)
    links = {"test": [record.test for record in records], "treatment": [record.treatment for record in records]}
    followed = {
        kind: np.array([link.agrees if link.standing in SERVED_STATUSES else np.nan for link in kind_links], float)
        for kind, kind_links in links.items()
    }
    flow = _count_flow(records)
    day_numbers, periods = np.array(days, "datetime64[D]").astype(float), groups.get("month") or groups.get("year", [])
    drift = compute_drift(day_numbers, periods, risks[PRIMARY_DIAGNOSIS], truth[PRIMARY_DIAGNOSIS], followed)
    pooling = _describe_pooling([*map(format_model_label, models)], modes, simulated_left_out)
    choices = {
        "test": [link for record in records for link in record.test_choices],
        "treatment": [link for record in records for link in record.treatment_choices],
    }
    adherence = {kind: compute_adherence(links[kind], outcomes, groups, choices[kind]) for kind in links}
    if mrcp_links := {index: record.mrcp for index, record in enumerate(records) if record.mrcp}:
        subgroups = {name: [labels[index] for index in mrcp_links] for name, labels in groups.items()}
        mrcp_choices = [link for link in choices["test"] if link.advised == "mri"]
        mrcp_outcomes = [outcomes[index] for index in mrcp_links]
        adherence["mrcp"] = compute_adherence([*mrcp_links.values()], mrcp_outcomes, subgroups, mrcp_choices)
    return FieldTest(
        design="silent_trial" if modes == ["silent"] else "field_test",
        method=f"Each enrolled encounter is scored by one index advice: {_METHODS[selection.index]}. "
        "Replayed and shadow advice is left out.",
        model=models[0] if len(models) == 1 else None,
        simulated=any(record.simulated for record in records),
        cases=len(records),
        statements=[*pooling, *_describe_missing_data(flow), *_describe_drift(drift)],
        diagnoses=evaluate_diagnoses(risks, truth, subgroups=groups, threshold=selection.threshold),
        selection=selection,
        time_zone=selection.time_zone or "UTC",
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        models=models,
        modes=modes,
        flow=flow,
        adherence=adherence,
        drift=drift,
        safety=compute_safety(records, selection.threshold),
    )


def _build_columns(rows: Sequence[Mapping[str, float]], names: list[str]) -> dict[str, Floats]:
    """Return an array for each of `names`, with NaN where a row lacks it. One pass over `rows` avoids cache misses."""
    values = chain.from_iterable(map(row.get, names, repeat(np.nan)) for row in rows)
    table = np.fromiter(values, float, len(rows) * len(names)).reshape(len(rows), len(names))
    return dict(zip(names, table.T.copy(), strict=True))


def _label_subgroups(records: Sequence[EncounterRecord], days: list[str]) -> dict[str, list[str]]:
    period, width = ("month", 7) if len({day[:7] for day in set(days)}) <= MAX_MONTHS else ("year", 4)
    labels = {model: format_model_label(model) for model in {record.model for record in records}}
    groups: dict[str, Sequence[str | None]] = {
        "age": label_age_bands(np.array([record.age for record in records], float)).tolist(),
        "sex": [record.sex for record in records],
        "site": [record.site for record in records],
        period: [day[:width] for day in days],
        "mode": [record.mode for record in records],
        "model_version": [labels[record.model] for record in records],
    }
    if any(record.timing == "retrospective" for record in records):
        groups["index_advice"] = [record.timing for record in records]
    if any(record.is_unblinded for record in records):
        groups["blinding"] = ["unblinded" if record.is_unblinded else "blinded" for record in records]
    return {dimension: _merge_rare_labels(labels) for dimension, labels in groups.items()}


def _merge_rare_labels(labels: Sequence[str | None]) -> list[str]:
    """Merge all but the most frequent `labels`, so that a high-cardinality field cannot exceed `MAX_GROUPS`."""
    frequent = {label: label or "unknown" for label, _ in Counter(labels).most_common(MAX_GROUPS - 1)}
    return [frequent.get(label, "all others") for label in labels]


def _count_flow(records: Sequence[EncounterRecord]) -> Flow:
    timing = Counter(record.timing for record in records)
    sources = Counter(record.outcomes.source for record in records)
    item_sources = Counter(chain.from_iterable(record.outcomes.sources.items() for record in records))
    stated_names = {name for name, _ in item_sources}
    return Flow(
        enrolled=len(records),
        advised=timing["prospective"] + timing["retrospective"],
        served=sum(record.served for record in records),
        decided=sum(bool(record.test.source or record.treatment.source) for record in records),
        adjudicated=len(records) - sources["feed"] - sources[None],
        provisional=sources["feed"],
        no_outcome=sources[None],
        timing={name: timing[name] for name in get_args(Timing)},
        outcome_sources={name: sources[name] for name in reversed(OUTCOME_SOURCES)},
        diagnosis_sources={
            name: {source: item_sources[name, source] for source in reversed(OUTCOME_SOURCES)}
            for name in DISEASES
            if name in stated_names
        },
        unblinded_encounter_ids=sorted(record.encounter_id for record in records if record.is_unblinded),
    )


def _describe_pooling(models: list[str], modes: list[str], simulated_left_out: int) -> Iterator[str]:
    if simulated_left_out:
        yield f"Simulated encounters are left out ({simulated_left_out:,}). Select them to evaluate them on their own."
    if len(models) > 1:
        yield (
            f"The overall figures pool {len(models)} model versions ({', '.join(models)}). "
            "Read them by subgroup, or select one model."
        )
    if len(modes) > 1:
        yield "The overall figures pool silent and live mode. Read them by subgroup, or select one mode."


def _describe_missing_data(flow: Flow) -> Iterator[str]:
    of_total = f"of {flow.enrolled:,}"
    if not flow.enrolled:
        yield "There is no enrolled encounter to evaluate."
    if count := flow.no_outcome:
        yield f"Encounters with no outcome: {count:,} {of_total}. They are left out of accuracy, not negative."
    if count := flow.provisional:
        yield f"Outcomes that rest on the feed's diagnosis codes alone, and are provisional: {count:,} {of_total}."
    if count := len(flow.unblinded_encounter_ids):
        yield (
            f"Encounters with an outcome whose author had read the advice: {count:,} of {flow.adjudicated:,} "
            "adjudicated. Unblinded outcomes may overstate accuracy."
        )
    if count := flow.timing["retrospective"]:
        yield (
            f"Index advice computed after the decision or discharge, from earlier evidence only: {count:,} {of_total}. "
            "It counts for accuracy, but could not have guided care."
        )
    if count := flow.timing["too_late"]:
        yield (
            f"Encounters with no index advice, because all their advice rests on later evidence: {count:,} {of_total}. "
            "They may be the sicker patients, which would bias accuracy."
        )


def _describe_drift(drift: Drift) -> Iterator[str]:
    for name, slope in drift.trends.items():
        if slope and slope.ci and slope.ci[0] * slope.ci[1] > 0:
            direction, change = "rose" if slope.value > 0 else "fell", format_metric(slope, ".2%")
            yield f"Possible drift: {TREND_LABELS[name].lower()} {direction}; the change in a month is {change}."
