"""Classification at a threshold, and net benefit (Vickers and Elkin, 2006)."""

from collections.abc import Iterable

import numpy as np

from cholewise_model.evaluation.intervals import Flags, Floats, estimate_kappa, estimate_normal, estimate_proportion
from cholewise_model.evaluation.results import Classification, DecisionPoint, Estimate

THRESHOLDS = tuple(percent / 100 for percent in (*range(1, 20), *range(20, 81, 2)))


def _count_positives(risks: Floats, events: Flags, threshold: float) -> tuple[int, int]:
    predicted = risks >= threshold
    true_positives = int(np.count_nonzero(predicted & events))
    return true_positives, int(np.count_nonzero(predicted)) - true_positives


def _estimate_net_benefit(true_positives: int, false_positives: int, n: int, threshold: float) -> Estimate:
    """Estimate the mean of a score: 1 for a true positive, minus the odds of `threshold` for a false one, else 0."""
    odds = threshold / (1 - threshold)
    benefit = (true_positives - false_positives * odds) / n
    return estimate_normal(benefit, ((true_positives + false_positives * odds**2) / n - benefit**2) / n, high=1)


def compute_classification(risks: Floats, events: Flags, threshold: float) -> Classification:
    n, count = len(events), int(events.sum())
    tp, fp = _count_positives(risks, events, threshold)
    fn, tn = count - tp, n - count - fp
    return Classification(
        threshold,
        tp,
        fp,
        fn,
        tn,
        accuracy=estimate_proportion(tp + tn, n),
        precision=estimate_proportion(tp, tp + fp),
        recall=estimate_proportion(tp, tp + fn),
        specificity=estimate_proportion(tn, tn + fp),
        npv=estimate_proportion(tn, tn + fn),
        kappa=estimate_kappa([[tp, fp], [fn, tn]]),
        net_benefit=_estimate_net_benefit(tp, fp, n, threshold),
    )


def compute_decision_curve(
    risks: Floats, events: Flags, thresholds: Iterable[float] = THRESHOLDS
) -> list[DecisionPoint]:
    n, count = len(events), int(events.sum())
    points = []
    for threshold in thresholds:
        benefit = _estimate_net_benefit(*_count_positives(risks, events, threshold), n, threshold)
        points.append(DecisionPoint(threshold, benefit, _estimate_net_benefit(count, n - count, n, threshold).value))
    return points
