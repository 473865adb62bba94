import itertools

import numpy as np
import pytest

from cholewise_model.errors import CholewiseError
from cholewise_model.inference.engine import UNKNOWN, compile_network
from cholewise_model.inference.network import load_network, parse_network
from cholewise_model.learning.noisy_max import fit_causes
from cholewise_model.learning.parameters import describe_fit, learn_from_table, learn_parameters
from cholewise_model.tabular.case_table import read_cases

NETWORK = load_network()
SHIFTED = NETWORK.changed(
    {
        "gallstones": {"table": [[0.85, 0.15], [0.8, 0.2], [0.7, 0.3], [0.55, 0.45]]},
        "cholecystitis": {"table": [[0.98, 0.02], [0.6, 0.4]]},
        "appendicitis": {"table": [[0.8, 0.2]]},
        "unknown_cause": {"table": [[0.5, 0.5]]},
        "vomiting": {"noisy_max": [[0.8, 0.2], [0.2, 0.8], [0.5, 0.5], [0.1, 0.9], [0.9, 0.1]]},
    }
)


@pytest.fixture(scope="module")
def learned_network():
    states = compile_network(SHIFTED).sample(20_000, 1)
    states[np.random.default_rng(2).random(states.shape) < 0.4] = UNKNOWN
    return learn_parameters(NETWORK, states, "simulated cases").network


def test_shifted_priors_are_recovered_with_40_percent_of_cells_missing(learned_network):
    truth = compile_network(SHIFTED).probabilities({})
    assert compile_network(learned_network).probabilities({}) == pytest.approx(truth, abs=0.02)
    assert np.array(learned_network.nodes["vomiting"].noisy_max) == pytest.approx(
        np.array(SHIFTED.nodes["vomiting"].noisy_max), abs=0.05
    )


def test_held_out_likelihood_approaches_the_true_model(learned_network):
    held_out = compile_network(SHIFTED).sample(10_000, 3)
    old, new, best = (
        compile_network(network).log_likelihood(held_out).mean() for network in (NETWORK, learned_network, SHIFTED)
    )
    assert new > old + 0.95 * (best - old)


def test_learning_preserves_node_forms_and_records_origins(learned_network):
    assert learned_network.version.startswith("2-")
    assert parse_network(learned_network.text).nodes == learned_network.nodes
    for name, node in NETWORK.nodes.items():
        new = learned_network.nodes[name]
        assert (len(new.table), len(new.noisy_max), len(new.leak)) == (
            len(node.table),
            len(node.noisy_max),
            len(node.leak),
        )
        assert new.origin.startswith("learned from 20,000 simulated cases")
        assert new.origin.endswith(node.origin)
    assert learned_network.nodes["wbc"].leak[2:] == (0, 0)


def test_complete_counts_give_the_dirichlet_mean_and_change_no_other_node():
    table = read_cases(b"appendicitis\n" + b"yes\n" * 30 + b"no\n" * 50, NETWORK)
    nodes = learn_from_table(NETWORK, table, prior_cases=20).network.nodes
    assert nodes["appendicitis"].table[0][1] == pytest.approx((30 + 20 * 0.0754) / 100, abs=1e-4)
    assert [name for name, node in nodes.items() if node != NETWORK.nodes[name]] == ["appendicitis"]


def test_a_diagnosis_recorded_mostly_after_a_positive_scan_is_not_overestimated():
    engine = compile_network(SHIFTED)
    states = engine.sample(3000, 4)
    stones, scan = engine.names.index("gallstones"), engine.names.index("us_gallstones")
    states[(states[:, scan] == 0) & (np.arange(3000) % 5 > 0), stones] = UNKNOWN
    truth = engine.probabilities({})["gallstones"]
    assert states[states[:, stones] >= 0, stones].mean() > truth + 0.15
    assert compile_network(learn_parameters(NETWORK, states).network).probabilities({})["gallstones"] == pytest.approx(
        truth, abs=0.03
    )


def test_a_noisy_max_step_equals_enumerating_what_each_cause_produced():
    rng = np.random.default_rng(5)
    causes, counts = rng.dirichlet(np.ones(4), 3), rng.random((4, 4))
    active = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]], dtype=float)
    expected = np.zeros((3, 4))
    for row, observed in zip(active, counts, strict=True):
        present = np.flatnonzero(row)
        probabilities = {
            produced: causes[present, produced].prod() for produced in itertools.product(range(4), repeat=len(present))
        }
        for produced, probability in probabilities.items():
            same = sum(p for other, p in probabilities.items() if max(other) == max(produced))
            expected[present, produced] += observed[max(produced)] * probability / same
    assert fit_causes(counts, active, causes, 0.0, 1) == pytest.approx(expected / expected.sum(1, keepdims=True))


def test_impossible_case_is_excluded_and_reported_by_row():
    header = "vomiting,cholecystitis,appendicitis,gastroenteritis,small_bowel_obstruction,unknown_cause"
    table = read_cases(f"{header}\n1,1,0,0,0,0\n\n1,0,0,0,0,0\n".encode(), NETWORK)
    fit = learn_from_table(NETWORK, table)
    assert fit.used == 1
    assert "row 4" in describe_fit(fit, table)[0]


def test_column_with_only_present_and_empty_cells_is_rejected():
    with pytest.raises(CholewiseError, match="vomiting is present in 30 cases and never absent"):
        learn_from_table(NETWORK, read_cases(b"age,vomiting\n" + b"41,yes\n52,\n" * 30, NETWORK))
