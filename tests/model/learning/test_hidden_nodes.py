"""Learning on the `biliary` network, whose cause and intermediate nodes are hidden."""

import numpy as np
import pytest

from cholewise_model import compile_network, load_network
from cholewise_model.inference.engine import UNKNOWN
from cholewise_model.learning.expected_counts import CasePatterns, compute_expected_counts
from cholewise_model.learning.node_rows import index_table_rows
from cholewise_model.learning.parameters import learn_from_table, learn_parameters
from cholewise_model.tabular.case_table import read_cases
from tests.model.oracles import build_bayes_net, gum

NETWORK = load_network("biliary")
ENGINE = compile_network(NETWORK)
HIDDEN = [ENGINE.node_indices[name] for name in ("cause", *NETWORK.intermediates)]


def sample_incomplete_cases(network, count, missing_share):
    states = compile_network(network).sample(count, 1)
    states[np.random.default_rng(2).random(states.shape) < missing_share] = UNKNOWN
    states[:, HIDDEN] = UNKNOWN
    return states


def test_expected_counts_equal_the_sum_of_pyagrums_family_posteriors():
    states = sample_incomplete_cases(NETWORK, 6, 0.6)
    states[:, ENGINE.node_indices["alt"]], states[:, ENGINE.node_indices["ruq_pain"]] = UNKNOWN, 1
    censored = np.zeros_like(states)
    censored[:, ENGINE.node_indices["alt"]] = 0b11100
    counts = compute_expected_counts(ENGINE, CasePatterns(NETWORK, states, censored))
    net = build_bayes_net(NETWORK)
    for name in ("cause", "choledocholithiasis", "liver_pattern", "alt", "ruq_pain"):
        family, expected = [*NETWORK.nodes[name].parents, name], 0
        for findings in ENGINE.decode(states):
            inference = gum.LazyPropagation(net)
            inference.setEvidence(findings | {"alt": [0, 0, 1, 1, 1]})
            expected += np.array(inference.jointPosterior(set(family)).reorganize(family[::-1]).tolist())
        expected, actual = expected.reshape(-1, expected.shape[-1]), counts[name]
        if not NETWORK.get_intermediate(name):
            actual = np.eye(len(expected))[:, index_table_rows(ENGINE, name)] @ actual
        assert actual == pytest.approx(expected, abs=1e-9), name


def test_learning_recovers_shifted_hidden_parameters_and_keeps_zeros_and_ones():
    causes = np.array(NETWORK.nodes["cause"].table)
    causes[:, NETWORK.nodes["cause"].states.index("cholecystitis")] *= 4
    truth = NETWORK.changed(
        {
            "cause": {"table": causes / causes.sum(axis=1, keepdims=True)},
            "us_thick_wall": {"table": [[0.85, 0.15], [0.34, 0.66], [0.4, 0.6]]},
        }
    )
    fit = learn_parameters(NETWORK, sample_incomplete_cases(truth, 1500, 0.3))
    prevalences = [compile_network(network).probabilities({})["cholecystitis"] for network in (fit.network, truth)]
    assert prevalences[0] == pytest.approx(prevalences[1], abs=0.03)
    assert np.array(fit.network.nodes["us_thick_wall"].table)[[0, 2], 1] == pytest.approx([0.15, 0.6], abs=0.1)
    assert fit.log_likelihood_after > fit.log_likelihood_before
    for name, node in NETWORK.nodes.items():
        before, after = np.array(node.table), np.array(fit.network.nodes[name].table)
        assert ((before == 0) == (after == 0)).all(), name
        assert fit.network.nodes[name].kind == node.kind
    assert fit.network.nodes["hepatitis"] == NETWORK.nodes["hepatitis"]
    assert not fit.network.nodes["us_thick_wall"].origins


def test_keep_priors_changes_only_the_likelihoods():
    table = read_cases(b"diagnosis,age,vomiting\n" + b"hepatitis,30,yes\n" * 30 + b"hepatitis,30,no\n" * 10, NETWORK)
    nodes = learn_from_table(NETWORK, table, keep_priors=True).network.nodes
    assert [name for name, node in nodes.items() if node != NETWORK.nodes[name]] == ["vomiting"]
    row = nodes["vomiting"].table[NETWORK.nodes["cause"].states.index("hepatitis")]
    assert row[1] == pytest.approx((30 + 20 * 0.45) / 60, abs=1e-4)


def test_censored_numbers_are_learned_from():
    table = read_cases(b"diagnosis,symptom_hours\n" + b"biliary_colic,>6\n" * 20, NETWORK)
    learned = learn_from_table(NETWORK, table).network.nodes["symptom_hours"]
    row = learned.table[NETWORK.nodes["cause"].states.index("biliary_colic")]
    assert row == pytest.approx([0.31, 0.69 * 22 / 38, 0.69 * 16 / 38], abs=1e-3)
