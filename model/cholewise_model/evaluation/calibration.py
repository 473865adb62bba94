"""Calibration of predicted risks against observed outcomes."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from statsmodels.discrete.discrete_model import Logit

from cholewise_model.evaluation.intervals import Flags, Floats, estimate_normal, estimate_proportion, estimate_wilson
from cholewise_model.evaluation.results import Calibration, Estimate, RiskBand

# Unequal bands, since nearly all deciles of a rare disease would be close to zero.
BAND_EDGES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MIN_RISK = 1e-9


def clip_risks(risks: Floats) -> Floats:
    """Clip `risks` away from 0 and 1, so that their logarithms are finite."""
    return risks.clip(MIN_RISK, 1 - MIN_RISK)


def compute_calibration(risks: Floats, events: Flags) -> Calibration:
    count, n = int(events.sum()), len(events)
    intercept = slope = None
    if 0 < count < n:
        log_odds = logit(clip_risks(risks))
        intercept, slope = _fit_intercept(log_odds, count), _fit_slope(log_odds, events)
    return Calibration(estimate_proportion(count, n), float(risks.mean()), intercept, slope)


def _fit_intercept(log_odds: Floats, count: int) -> Estimate:
    # The maximum-likelihood shift makes the risks sum to `count`. Bracket it, since Newton's method can diverge.
    centre = logit(count / len(log_odds))
    bracket = centre - log_odds.max() - 1, centre - log_odds.min() + 1
    odds_against = np.exp(-log_odds)
    shift = brentq(lambda by: np.log((1 / (1 + odds_against * np.exp(-by))).sum() / count), *bracket, xtol=1e-9)
    shifted = expit(log_odds + shift)
    return estimate_normal(shift, 1 / (shifted * (1 - shifted)).sum())


def _fit_slope(log_odds: Floats, events: Flags) -> Estimate | None:
    positives, negatives = log_odds[events], log_odds[~events]
    if min(positives.max() - negatives.min(), negatives.max() - positives.min()) < 1e-9:
        return None  # the classes do not overlap, so the likelihood has no maximum
    spread = log_odds.std()
    design = np.array([np.ones_like(log_odds), (log_odds - log_odds.mean()) / spread]).T
    with np.errstate(over="ignore", divide="ignore"):
        fit = Logit(events, design, check_rank=False, hasconst=True).fit(
            # The default callback looks for separation at every step, at the cost of the step itself.
            disp=False,
            callback=lambda _: None,
            warn_convergence=False,
            tol=1e-4,
        )
    if not fit.mle_retvals["converged"]:
        return None
    return estimate_normal(fit.params[1] / spread, fit.normalized_cov_params[1, 1] / spread**2)


def compute_risk_bands(risks: Floats, events: Flags) -> list[RiskBand]:
    band = np.digitize(risks, BAND_EDGES)
    sums = zip(np.bincount(band).tolist(), np.bincount(band, risks), np.bincount(band, events), strict=True)
    return [RiskBand(n, float(expected / n), estimate_wilson(int(observed), n)) for n, expected, observed in sums if n]
