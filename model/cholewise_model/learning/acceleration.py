"""Squared extrapolation (SQUAREM), which reaches the fixed point of EM in fewer steps."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cholewise_model.inference.engine import Floats

Rows = dict[str, Floats]
"""Each node's probabilities as [row, state]."""

_STEP_LIMIT_FACTOR = 4.0


class FixedPoint(NamedTuple):
    rows: Rows
    step_count: int
    converged: bool


def find_fixed_point(step: Callable[[Rows], Rows], start: Rows, tolerance: float, max_steps: int) -> FixedPoint:
    """Apply `step` from `start` until it changes no probability by more than `tolerance`, or `max_steps` times.

    After each two steps, the next one starts from their extrapolation. The result is always an output of `step`.
    """
    history, updated, step_limit = [start], start, 1.0
    for step_count in range(1, max_steps + 1):
        updated = step(history[-1])
        if all(abs(rows - history[-1][name]).max() <= tolerance for name, rows in updated.items()):
            return FixedPoint(updated, step_count, True)
        history.append(updated)
        if len(history) == 3:
            extrapolated, step_limit = _extrapolate_rows(history, step_limit)
            history.append(extrapolated)
        elif len(history) > 3:  # this step has stabilized the extrapolation
            history = [updated]
    return FixedPoint(updated, max_steps, False)


def _extrapolate_rows(history: list[Rows], step_limit: float) -> tuple[Rows, float]:
    """Return the extrapolation of three successive iterates, and the limit of the next step length.

    A length of 1 gives the last iterate. Zeros remain zero, and no probability falls below half of its last value.
    """
    first, second, third = history
    slopes = {name: second[name] - rows for name, rows in first.items()}
    curvatures = {name: third[name] - second[name] - slope for name, slope in slopes.items()}
    slope_norm, curvature_norm = (math.hypot(*map(np.linalg.norm, item.values())) for item in (slopes, curvatures))
    length = step_limit if slope_norm >= step_limit * curvature_norm else max(1.0, slope_norm / curvature_norm)
    extrapolated = {}
    for name, rows in first.items():
        weights = np.maximum(rows + 2 * length * slopes[name] + length**2 * curvatures[name], third[name] / 2)
        extrapolated[name] = weights / weights.sum(axis=1, keepdims=True)
    return extrapolated, step_limit * _STEP_LIMIT_FACTOR if length == step_limit else step_limit
