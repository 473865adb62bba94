"""The ROC curve and its area, after DeLong, DeLong and Clarke-Pearson (1988), in n log n time."""

import math

import numpy as np
from scipy.special import ndtr
from sklearn.metrics import roc_curve

from cholewise_model.evaluation.intervals import Flags, Floats, estimate_normal
from cholewise_model.evaluation.results import Estimate, Roc

ROC_POINTS = 100


def _compute_fraction_below(values: Floats, others: Floats) -> Floats:
    ranked = np.sort(others)
    return (ranked.searchsorted(values, "left") + ranked.searchsorted(values, "right")) / (2 * len(ranked))


def _compute_placements(scores: Floats, events: Flags) -> tuple[Floats, Floats]:
    """Return, for each case, the fraction of the other class that it ranks correctly against. Ties count half."""
    positives, negatives = scores[events], scores[~events]
    return _compute_fraction_below(positives, negatives), 1 - _compute_fraction_below(negatives, positives)


def _summarize_placements(positives: Floats, negatives: Floats) -> tuple[float, float]:
    if min(len(positives), len(negatives)) < 2:
        return float(positives.mean()), math.inf
    variance = positives.var(ddof=1) / len(positives) + negatives.var(ddof=1) / len(negatives)
    return float(positives.mean()), float(variance)


def compute_delong(scores: Floats, events: Flags) -> tuple[float, float]:
    """Return the AUC and its variance. `events` must contain both classes."""
    return _summarize_placements(*_compute_placements(scores, events))


def estimate_auc(scores: Floats, events: Flags) -> Estimate:
    area, variance = compute_delong(scores, events)
    if area not in (0, 1):
        return estimate_normal(area, variance, 0, 1)
    # DeLong's interval has no width here. The cases hold this many independent pairs of an event and a non-event,
    # all ranked the same way, which gives an exact binomial bound.
    bound = 0.025 ** (1 / int(min(events.sum(), (~events).sum())))
    return Estimate(area, (bound, 1.0) if area else (0.0, 1 - bound))


def compare_paired_auc(scores: Floats, others: Floats, events: Flags) -> tuple[Estimate, float | None, float | None]:
    """Return the AUC of `scores` minus that of `others` on the same cases, with Z and the two-sided p-value."""
    positives, negatives = _compute_placements(scores, events)
    other_positives, other_negatives = _compute_placements(others, events)
    difference, variance = _summarize_placements(positives - other_positives, negatives - other_negatives)
    if not 1e-24 < variance < math.inf:
        return Estimate(difference), None, None
    z = difference / math.sqrt(variance)
    return estimate_normal(difference, variance, -1, 1), z, float(2 * ndtr(-abs(z)))


def compute_roc_curve(scores: Floats, events: Flags) -> Roc:
    """Return the ROC curve, downsampled evenly along its length but retaining both ends of each long step."""
    false, true, _ = roc_curve(events, scores)
    segment = np.floor((false + true) * ROC_POINTS / 2)
    retained = (np.diff(segment, prepend=-1) > 0) | (np.diff(false + true, append=3) > 2 / ROC_POINTS)
    return Roc(false[retained].round(4).tolist(), true[retained].round(4).tolist())
