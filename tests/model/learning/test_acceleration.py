import numpy as np
import pytest

from cholewise_model.learning.acceleration import find_fixed_point

START = {"node": np.array([[0.5, 0.5, 0.0]])}


def estimate_with_missing_cases(rows):
    """One EM step for 9 cases in the first state, 1 in the second and 990 unrecorded; 99% of the error remains."""
    return {"node": (np.array([9, 1, 0]) + 990 * rows["node"]) / 1000}


def test_slow_iteration_reaches_its_fixed_point_and_keeps_zeros():
    result = find_fixed_point(estimate_with_missing_cases, START, 1e-9, 30)  # plain EM needs 1,500 steps
    assert result.converged
    assert result.rows["node"][0] == pytest.approx([0.9, 0.1, 0], abs=1e-6)
    assert result.rows["node"][0, 2] == 0


def test_step_limit_returns_the_last_step():
    result = find_fixed_point(estimate_with_missing_cases, START, 1e-9, 2)
    assert (result.step_count, result.converged) == (2, False)
    assert (result.rows["node"] == estimate_with_missing_cases(estimate_with_missing_cases(START))["node"]).all()
