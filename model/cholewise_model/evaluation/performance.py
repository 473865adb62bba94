"""Compute the statistics of each diagnosis from arrays with one entry per case."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from msgspec.structs import asdict
from numpy.typing import ArrayLike, NDArray

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation import intervals
from cholewise_model.evaluation.calibration import clip_risks, compute_calibration, compute_risk_bands
from cholewise_model.evaluation.decisions import compute_classification, compute_decision_curve
from cholewise_model.evaluation.discrimination import compare_paired_auc, compute_roc_curve, estimate_auc
from cholewise_model.evaluation.intervals import Flags, Floats
from cholewise_model.evaluation.results import Comparison, Curves, DiagnosisResult, Estimate, Performance

DEFAULT_THRESHOLD = 0.5
MIN_EVENTS = 100  # the conventional minimum of events, and of non-events, for a validation
MAX_GROUPS = 240  # in one dimension: twenty years of months
AGE_EDGES, AGE_BANDS = (18, 38, 65), ("0–17", "18–37", "38–64", "65 and over")

Groups = dict[str, dict[str, NDArray[np.intp]]]


def evaluate_diagnoses(
    probabilities: Mapping[str, ArrayLike],
    outcomes: Mapping[str, ArrayLike],
    *,
    subgroups: Mapping[str, ArrayLike] | None = None,
    against: Mapping[str, ArrayLike] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
) -> dict[str, DiagnosisResult]:
    """Evaluate each diagnosis in `probabilities` against `outcomes`.

    An outcome is 1, 0, or NaN or None if unknown; a probability is NaN or None if the case was not scored. Such
    cases are counted and left out. `subgroups` gives each dimension's label for each case (None or "" if it has
    none), and `against` another model's probabilities for the same cases.
    """
    if not 0 < threshold < 1:
        raise CholewiseError(f"the threshold is a probability between 0 and 1, such as 0.3, not {threshold:g}")
    groups = {dimension: _group_indices(dimension, labels) for dimension, labels in (subgroups or {}).items()}
    results = {}
    for name, values in probabilities.items():
        risks = np.asarray(values, dtype=float)
        truth = np.asarray(outcomes[name], dtype=float) if name in outcomes else np.full(len(risks), np.nan)
        others = np.asarray(against[name], dtype=float) if against and name in against else None
        results[name] = _evaluate_diagnosis(risks, truth, others, groups, threshold)
    return results


def label_age_bands(years: ArrayLike) -> NDArray[np.str_]:
    """Return the age band of each of `years`. One band edge matches the network's age states."""
    ages = np.asarray(years, dtype=float)
    return np.where(np.isnan(ages), "", np.array(AGE_BANDS)[np.digitize(ages, AGE_EDGES)])


def _group_indices(dimension: str, labels: ArrayLike) -> dict[str, NDArray[np.intp]]:
    series = pd.Series(np.asarray(labels, dtype=object)).fillna("").replace("", "unknown").astype(str)
    groups = series.groupby(series).indices
    if len(groups) > MAX_GROUPS:
        raise CholewiseError(f"{dimension} has {len(groups):,} values, and the limit for subgroups is {MAX_GROUPS}")
    return {str(label): np.asarray(rows) for label, rows in groups.items()}


def _evaluate_diagnosis(
    risks: Floats, truth: Floats, others: Floats | None, groups: Groups, threshold: float
) -> DiagnosisResult:
    overall = compute_performance(risks, truth, threshold)
    if not overall.n:
        return DiagnosisResult(**asdict(overall))
    curves = None
    if overall.auc is not None:
        scored = _select_scored_cases(risks, truth)
        curves = Curves(compute_roc_curve(*scored), compute_risk_bands(*scored), compute_decision_curve(*scored))

    def evaluate_subgroup(rows: NDArray[np.intp]) -> Performance:
        return overall if len(rows) == len(risks) else compute_performance(risks[rows], truth[rows], threshold)

    return DiagnosisResult(
        **asdict(overall),
        curves=curves,
        comparison=None if others is None else compare_models(risks, others, truth),
        subgroups={
            dimension: {label: evaluate_subgroup(rows) for label, rows in members.items()}
            for dimension, members in groups.items()
        },
    )


def _select_scored_cases(risks: Floats, truth: Floats) -> tuple[Floats, Flags]:
    known = ~np.isnan(risks + truth)
    risks, truth = risks[known], truth[known]
    if ((truth != 0) & (truth != 1)).any() or (abs(risks - 0.5) > 0.5 + 1e-9).any():
        raise ValueError("outcomes are 0 or 1, and probabilities lie between 0 and 1")

    order = risks.argsort()  # ranking sorted input is several times faster
    # Rounding removes summation-order error, so cases with the same findings remain tied.
    return risks[order].round(13), truth[order] == 1


def compute_performance(risks: Floats, truth: Floats, threshold: float = DEFAULT_THRESHOLD) -> Performance:
    """Return the metrics of one group of cases, without curves."""
    cases, missing = len(truth), int(np.isnan(truth).sum())
    risks, events = _select_scored_cases(risks, truth)
    n, count = len(events), int(events.sum())
    unscored = cases - missing - n
    if not n:
        reason = "No case with an outcome has a probability" if unscored else "No outcome is known"
        statement = f"{reason}, so nothing can be measured."
        return Performance(n=0, events=0, missing_outcomes=missing, unscored=unscored, statements=[statement])
    area = estimate_auc(risks, events) if 0 < count < n else None
    brier = intervals.estimate_mean((risks - events) ** 2, 0, 1)
    fit = compute_calibration(risks, events)
    return Performance(
        n=n,
        events=count,
        missing_outcomes=missing,
        unscored=unscored,
        statements=_describe_limitations(risks, count, area.value if area else None, fit.slope is not None),
        auc=area.value if area else None,
        auc_ci=area.ci if area else None,
        brier=brier.value,
        brier_ci=brier.ci,
        log_likelihood_ratio=_estimate_log_ratio(risks, np.full(n, count / n), events) if area else None,
        classification=compute_classification(risks, events, threshold),
        calibration=fit,
    )


def compare_models(risks: Floats, others: Floats, truth: Floats) -> Comparison | None:
    """Return paired statistics of `risks` against `others`, or None if no case has both and an outcome."""
    complete = ~np.isnan(risks + others + truth)
    if not complete.any():
        return None
    risks, others, events = risks[complete].round(13), others[complete].round(13), truth[complete] == 1
    has_both_classes = events.any() and not events.all()
    difference, z, p_value = compare_paired_auc(risks, others, events) if has_both_classes else (None, None, None)
    return Comparison(
        n=len(events),
        other_auc=estimate_auc(others, events) if has_both_classes else None,
        auc_difference=difference,
        z=z,
        p_value=p_value,
        brier_difference=intervals.estimate_mean((risks - events) ** 2 - (others - events) ** 2, -1, 1),
        log_likelihood_ratio=_estimate_log_ratio(risks, others, events),
    )


def _estimate_log_ratio(risks: Floats, others: Floats, events: Flags) -> Estimate:
    risks, others = clip_risks(risks), clip_risks(others)
    log_ratios = np.log(np.where(events, risks / others, (1 - risks) / (1 - others)))
    return intervals.estimate_mean(log_ratios * len(events))


def _describe_limitations(risks: Floats, count: int, area: float | None, has_slope: bool) -> list[str]:
    n = len(risks)
    if area is None:
        subject = "Every case with an outcome has" if count else "There are no events: no case with an outcome has"
        return [f"{subject} this diagnosis, so discrimination and the calibration line cannot be measured."]
    statements = []
    if count < MIN_EVENTS:
        statements.append(
            f"Too few events for firm conclusions: {count}, where {MIN_EVENTS} are needed. "
            f"At this rate that takes about {round(MIN_EVENTS * n / count):,} cases with an outcome."
        )
    if n - count < MIN_EVENTS:
        statements.append(f"Too few cases without the diagnosis: {n - count}, where {MIN_EVENTS} are needed.")
    if not np.ptp(risks):
        statements.append("Every case has the same probability, so nothing is ranked and there is no slope.")
    elif area in (0, 1):
        statements.append(
            "The probabilities separate the outcomes perfectly, so there is no calibration slope and the AUC's "
            "interval is an exact binomial bound. Check that no finding was recorded from the diagnosis."
        )
    elif not has_slope:
        statements.append("Cases with and without the diagnosis overlap too little to give a calibration slope.")
    return statements
