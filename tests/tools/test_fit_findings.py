import numpy as np
import pytest

from cholewise_model import compile_network, load_network, parse_network
from tests.model.oracles import PAPER
from tools.fit_findings import TARGETS, FitProblem, compute_excess, rewrite_model_text

NETWORK = load_network()


def test_worked_case_residuals_match_the_engine():
    engine = compile_network(NETWORK)
    expected = [
        w * compute_excess(engine.probabilities(PAPER[stage])[name], low, high) for stage, name, low, high, w in TARGETS
    ]
    three_bands = {"wbc": np.add.reduceat(engine.likelihood["wbc"], [0, 2, 3])}
    assert FitProblem(NETWORK).compute_case_residuals(engine.likelihood | three_bands) == pytest.approx(
        expected, abs=1e-12
    )


def test_rewriting_the_model_changes_only_the_fitted_rows():
    stored = {name: np.array(node.noisy_max) for name, node in NETWORK.nodes.items() if node.noisy_max}
    assert rewrite_model_text(NETWORK, stored) == NETWORK.text
    changed = parse_network(rewrite_model_text(NETWORK, {"guarding": np.full((5, 2), 0.5)}))
    assert changed.nodes == NETWORK.changed({"guarding": {"noisy_max": [[0.5, 0.5]] * 5}}).nodes
