"""A field test's safety figures: missed disease, return visits, delays, alerts, and published criteria."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.special import bdtr

from cholewise_model.evaluation.adherence import build_rate, compute_rate
from cholewise_model.evaluation.safety_results import (
    CRITERIA_DISEASES,
    RETURN_WINDOW_HOURS,
    Accuracy,
    AlertBurden,
    AlertCount,
    Alerts,
    CriteriaComparison,
    Duration,
    LowRiskAdvice,
    ReturnVisits,
    Safety,
    SafetyFacts,
)
from cholewise_model.evaluation.trial import EncounterRecord

BILIARY_DISEASES = ("cholecystitis", "choledocholithiasis", "cholangitis", "biliary_colic")
_TOKYO_CUTOFFS = (["suspected", "definite"], ["definite"])
_POSITIVE_RESULTS = {
    "tokyo_cholecystitis": _TOKYO_CUTOFFS,
    "tokyo_cholangitis": _TOKYO_CUTOFFS,
    "asge_duct_stone": (["intermediate", "high"], ["high"]),
}
_Call = tuple[bool, str, bool]  # the outcome, the criteria's result and the model's call


def compute_safety(records: Sequence[EncounterRecord], threshold: float) -> Safety:
    facts = [record.safety for record in records]
    calls = {score: Counter(_iter_calls(records, score, threshold)) for score in _POSITIVE_RESULTS}
    return Safety(
        _review_low_risk_advice([record for record in records if record.safety.is_low_risk]),
        {name: _count_returns(facts, hours) for name, hours in RETURN_WINDOW_HOURS.items()},
        {
            "imaging": _summarize_minutes(fact.imaging_minutes for fact in facts),
            "treatment_decision": _summarize_minutes(fact.decision_minutes for fact in facts),
            "procedure": _summarize_minutes(fact.procedure_minutes for fact in facts),
        },
        Alerts(
            _count_warnings([fact.served_warnings for fact in facts]),
            _count_warnings([fact.index_warnings for fact in facts]),
            _build_alert_count(sum(fact.card_count for fact in facts), len(facts)),
        ),
        [
            _compare_criteria(calls[score], score, positive_results)
            for score, cutoffs in _POSITIVE_RESULTS.items()
            for positive_results in cutoffs
        ],
    )


def _list_biliary_diseases(diagnoses: Mapping[str, bool]) -> list[str]:
    """Return the biliary diseases that are present. Gallstones alone may be incidental, so they are not one."""
    has_gallstone_pancreatitis = bool(diagnoses.get("pancreatitis") and diagnoses.get("gallstones"))
    present = [name for name in BILIARY_DISEASES if diagnoses.get(name)]
    return present + ["gallstone_pancreatitis"] * has_gallstone_pancreatitis


def _review_low_risk_advice(records: Sequence[EncounterRecord]) -> LowRiskAdvice:
    diseases: Counter[str] = Counter()
    is_diseased: list[bool | None] = []
    encounter_ids, found_on_return = [], 0
    for record in records:
        diagnoses = record.outcomes.diagnoses
        at_visit = _list_biliary_diseases(diagnoses)
        on_return = [name for later in record.safety.return_diagnoses for name in _list_biliary_diseases(later)]
        if at_visit or on_return:
            diseases.update(list(dict.fromkeys(at_visit + on_return)))
            encounter_ids.append(record.encounter_id)
            found_on_return += not at_visit
            is_diseased.append(True)
        else:
            is_diseased.append(None if diagnoses.keys().isdisjoint(BILIARY_DISEASES) else False)
    rate = compute_rate(is_diseased)
    return LowRiskAdvice(
        len(records), len(records) - rate.n, rate, found_on_return, dict(diseases.most_common()), sorted(encounter_ids)
    )


def _count_returns(facts: Sequence[SafetyFacts], window_hours: int) -> ReturnVisits:
    returned, after_low_risk, incomplete = [], [], 0
    for fact in facts:
        if fact.follow_up_hours is not None:
            has_returned = fact.return_hours is not None and fact.return_hours <= window_hours
            returned.append(has_returned)
            after_low_risk.append(has_returned if fact.is_low_risk else None)
            incomplete += not has_returned and fact.follow_up_hours < window_hours
    return ReturnVisits(compute_rate(returned), compute_rate(after_low_risk), incomplete)


def _summarize_minutes(values: Iterable[float | None]) -> Duration:
    known = [value for value in values if value is not None]
    return Duration(len(known), *(np.percentile(known, [25, 50, 75, 90]).tolist() if known else ()))


def _build_alert_count(count: int, encounter_count: int) -> AlertCount:
    return AlertCount(count, 100 * count / encounter_count if encounter_count else None)


def _count_warnings(codes: Sequence[tuple[str, ...]]) -> AlertBurden:
    counts = Counter(code for encounter_codes in codes for code in encounter_codes)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return AlertBurden(
        _build_alert_count(counts.total(), len(codes)),
        compute_rate(map(bool, codes)),
        {code: _build_alert_count(count, len(codes)) for code, count in ranked},
    )


def _iter_calls(records: Sequence[EncounterRecord], score: str, threshold: float) -> Iterator[_Call]:
    disease = CRITERIA_DISEASES[score]
    for record in records:
        truth, risk = record.outcomes.diagnoses.get(disease), record.probabilities.get(disease)
        if truth is not None and risk is not None:
            yield truth, record.safety.scores.get(score, "undetermined"), risk >= threshold


def _compare_criteria(calls: Counter[_Call], score: str, positive_results: list[str]) -> CriteriaComparison:
    undetermined: Counter[bool] = Counter()  # by outcome
    by_criteria, by_model = Counter[tuple[bool, bool]](), Counter[tuple[bool, bool]]()  # by outcome and call
    only_model = only_criteria = 0
    for (truth, result, model), count in calls.items():
        if result == "undetermined":
            undetermined[truth] += count
            continue
        criteria = result in positive_results
        by_criteria[truth, criteria] += count
        by_model[truth, model] += count
        only_model += count * (model == truth != criteria)
        only_criteria += count * (criteria == truth != model)
    discordant = only_model + only_criteria
    return CriteriaComparison(
        score,
        positive_results,
        CRITERIA_DISEASES[score],
        by_model.total(),
        undetermined.total(),
        undetermined[True],
        _compute_accuracy(by_criteria),
        _compute_accuracy(by_model),
        only_model,
        only_criteria,
        min(1.0, 2 * float(bdtr(min(only_model, only_criteria), discordant, 0.5))) if discordant else None,
    )


def _compute_accuracy(counts: Counter[tuple[bool, bool]]) -> Accuracy:
    """Return the sensitivity and specificity from `counts` by outcome and call."""
    return Accuracy(
        build_rate(counts[True, True], counts[True, True] + counts[True, False]),
        build_rate(counts[False, False], counts[False, False] + counts[False, True]),
    )
