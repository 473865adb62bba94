"""Trends over time in predicted risk, calibration and adherence."""

from collections.abc import Mapping, Sequence

import numpy as np
from statsmodels.regression.linear_model import OLS

from cholewise_model.evaluation.adherence import build_rate
from cholewise_model.evaluation.intervals import Floats, estimate_normal
from cholewise_model.evaluation.results import Estimate
from cholewise_model.evaluation.trial import Drift, Period

DAYS_IN_MONTH = 365.25 / 12
MIN_CASES, MIN_MONTHS = 50, 2  # for a trend to be estimated


def compute_drift(
    days: Floats, periods: Sequence[str], risks: Floats, truth: Floats, followed: Mapping[str, Floats]
) -> Drift:
    """Return the trends. `risks` and `truth` are for cholecystitis; `followed` is 1 or 0 by kind. NaN is unknown."""
    labels, indices = np.unique(np.asarray(periods, dtype=str), return_inverse=True)
    scored = ~np.isnan(risks + truth)
    sizes = np.bincount(indices, minlength=len(labels)).tolist()
    sums = (np.bincount(indices[scored], values[scored], len(labels)).tolist() for values in (scored, risks, truth))
    rows = [
        Period(label, size, expected / n if n else None, build_rate(int(observed), int(n)))
        for label, size, n, expected, observed in zip(labels.tolist(), sizes, *sums, strict=True)
    ]
    series = {"predicted_risk": risks, "calibration_gap": truth - risks}
    series |= {f"{kind}_adherence": values for kind, values in followed.items()}
    return Drift(rows, {name: estimate_trend(days / DAYS_IN_MONTH, values) for name, values in series.items()})


def estimate_trend(months: Floats, values: Floats) -> Estimate | None:
    """Return the least-squares slope with a sandwich interval, since binary `values` are heteroscedastic."""
    known = ~np.isnan(values)
    months, values = months[known], values[known]
    if len(values) < MIN_CASES or np.ptp(months) < MIN_MONTHS:
        return None
    if not np.ptp(values):
        return Estimate(0.0)
    design = np.column_stack([np.ones_like(months), months - months.mean()])
    fit = OLS(values, design, hasconst=True).fit(cov_type="HC1")
    return estimate_normal(fit.params[1], fit.cov_params()[1, 1])
