"""Estimates with their 95% intervals."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from cholewise_model.evaluation.results import Estimate

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Z = float(ndtri(0.975))


def estimate_normal(value: float, variance: float, low: float = -math.inf, high: float = math.inf) -> Estimate:
    """Return `value` with its Wald interval clipped to [`low`, `high`]. A zero or infinite `variance` gives none."""
    if not 0 < variance < math.inf:
        return Estimate(float(value))
    margin = Z * math.sqrt(variance)
    return Estimate(float(value), (float(max(value - margin, low)), float(min(value + margin, high))))


def estimate_mean(values: Floats, low: float = -math.inf, high: float = math.inf) -> Estimate:
    variance = values.var(ddof=1) / len(values) if np.ptp(values) else 0.0
    return estimate_normal(values.mean(), variance, low, high)


def estimate_wilson(count: int, n: int) -> Estimate:
    low, high = proportion_confint(count, n, method="wilson")
    value = float(count / n)
    return Estimate(value, (min(float(low), value), max(float(high), value)))


def estimate_proportion(count: int, n: int) -> Estimate | None:
    return estimate_wilson(count, n) if n else None


def estimate_kappa(table: ArrayLike) -> Estimate | None:
    """Return Cohen's kappa for a square `table` of counts, or None if chance agreement is 1."""
    counts = np.asarray(table, dtype=float)
    if counts.sum(axis=0) @ counts.sum(axis=1) == counts.sum() ** 2:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        result = cohens_kappa(counts)
    # A constant rater gives a variance of zero plus rounding error.
    return estimate_normal(result.kappa, round(result.var_kappa, 14), -1, 1)
