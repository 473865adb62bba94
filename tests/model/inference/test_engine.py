import math

import msgspec
import numpy as np
import pytest

from cholewise_model import InvalidFindingError, compile_network, load_network
from cholewise_model.inference.network import Node, build_network
from cholewise_model.ranking import MEASURES, Ranking
from tests.model.oracles import PAPER, REFERENCE, PyAgrumOracle

NETWORK = load_network()
ENGINE = compile_network(NETWORK)
RANKING = Ranking(ENGINE)


def sample_partial_cases(engine, count, seed):
    states = engine.sample(count, seed)
    states[np.random.default_rng(seed).random(states.shape) < 0.4] = -1
    states[:, [engine.names.index(disease) for disease in engine.diseases]] = -1
    return states


def rank_at_pretest(pretest, disease):
    """Return the ranking's rows for `disease`, by examination, at the probability `pretest`."""
    return {row.test: row for row in RANKING.assess({disease: {"present": pretest}})[1] if row.disease == disease}


def test_reference_cases_match_stored_values():
    assert len(REFERENCE) == 125
    for case in REFERENCE:
        probabilities, rows = RANKING.assess(case["findings"])
        assert probabilities == pytest.approx(case["probabilities"], abs=1e-9)
        assert list(msgspec.to_builtins(rows)) == [pytest.approx(row, abs=1e-9) for row in case["informativeness"]]


def test_paper_case_matches_published_probabilities():
    def round_probabilities(stage, decimal_places):
        return [round(p, decimal_places) for p in ENGINE.probabilities(PAPER[stage]).values()]

    assert round_probabilities("none", 3)[:5] == [0.128, 0.029, 0.075, 0.119, 0.047]
    assert round_probabilities("laboratory", 2)[1:5] == [0.08, 0.12, 0.01, 0.09]
    assert [round_probabilities("imaging", 2)[i] for i in (0, 1, 2, 4)] == [0.89, 0.81, 0.03, 0.03]


def test_examination_ranking_matches_paper():
    scan = rank_at_pretest(0.18, "gallstones")["ultrasound"]
    assert (round(scan.if_positive, 2), round(scan.if_negative, 2)) == (0.53, 0.01)
    pretests = [0.01, 0.1, 0.3, 0.5, 0.541, 0.543, 0.7, 0.99]
    for pretest in pretests:
        stones, inflamed = rank_at_pretest(pretest, "gallstones"), rank_at_pretest(pretest, "cholecystitis")
        assert (stones["ct"].informativeness > stones["ultrasound"].informativeness) == (pretest < 0.542)
        assert stones["ct"].expected_informativeness > stones["ultrasound"].expected_informativeness
        assert inflamed["hida"].informativeness > inflamed["ultrasound"].informativeness
        assert inflamed["hida"].expected_informativeness > inflamed["ultrasound"].expected_informativeness
    assert max(pretests, key=lambda p: rank_at_pretest(p, "gallstones")["ct"].expected_informativeness) == 0.5
    assert math.prod(len(n.states) for n in NETWORK.nodes.values() if n.kind not in ("disease", "imaging")) == 49_152


def test_random_cases_with_uncertain_findings_equal_pyagrum():
    oracle, rng = PyAgrumOracle(NETWORK), np.random.default_rng(1)
    for findings in ENGINE.decode(sample_partial_cases(ENGINE, 200, 1)):
        for name in rng.choice(ENGINE.names, 2):
            findings[str(name)] = {NETWORK.nodes[name].states[1]: float(rng.random())}
        assert ENGINE.probabilities(findings) == pytest.approx(
            oracle.compute_posteriors(oracle.convert_evidence(findings)), abs=1e-12
        )


def test_random_cases_equal_pgmpy():
    from pgmpy.inference import VariableElimination

    from cholewise_model.pgmpy_form import to_pgmpy

    model = to_pgmpy(NETWORK)
    assert model.check_model()
    solver = VariableElimination(model)
    for findings in ENGINE.decode(sample_partial_cases(ENGINE, 25, 2)):
        marginals = solver.query(list(ENGINE.diseases), findings, joint=False, show_progress=False)
        expected = {name: factor.get_value(**{name: "present"}) for name, factor in marginals.items()}
        assert ENGINE.probabilities(findings) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_networks_of_any_shape_equal_pyagrum(seed):
    rng, nodes = np.random.default_rng(seed), {}
    for i in range(8):
        parents = tuple(name for name in nodes if rng.random() < 0.3)
        states = ("absent", "present") if i % 2 else ("low", "middle", "high")
        rows = rng.dirichlet(np.ones(len(states)), math.prod(len(nodes[parent].states) for parent in parents))
        kind = "disease" if i % 2 else "bedside"
        nodes[f"n{i}"] = Node(label="N", kind=kind, states=states, parents=parents, origin="test", table=rows.tolist())
    network = build_network("random", "1", dict(reversed(nodes.items())))
    engine, oracle = compile_network(network), PyAgrumOracle(network)
    states = sample_partial_cases(engine, 10, seed)
    for findings, batched in zip(engine.decode(states), engine.posteriors(states), strict=True):
        expected = oracle.compute_posteriors(oracle.convert_evidence(findings))
        assert engine.probabilities(findings) == pytest.approx(expected, abs=1e-12)
        assert batched == pytest.approx(list(expected.values()), abs=1e-12)


def test_arrays_agree_with_single_cases():
    states = sample_partial_cases(ENGINE, 1200, 3)
    cases, (posteriors, measures) = ENGINE.decode(states), RANKING.assess_many(states)
    assert (ENGINE.encode(cases) == states).all()
    for i in range(0, len(cases), 7):
        probabilities, rows = RANKING.assess(cases[i])
        assert posteriors[i] == pytest.approx(list(probabilities.values()), abs=1e-12)
        assert np.isfinite(measures["p_positive"][i]).sum() == len(rows)
        for row in rows:
            column = RANKING.pairs.index((row.test, row.disease))
            assert [measures[m][i, column] for m in MEASURES] == pytest.approx([getattr(row, m) for m in MEASURES])


def test_samples_match_marginals_and_are_deterministic():
    states = ENGINE.sample(100_000, seed=4)
    for name, column in zip(ENGINE.names, states.T, strict=True):
        assert np.bincount(column) / len(column) == pytest.approx(ENGINE.marginals[name], abs=0.006)
    cholecystitis_rows = states[states[:, ENGINE.names.index("cholecystitis")] == 1]
    assert cholecystitis_rows[:, ENGINE.names.index("hida")].mean() == pytest.approx(0.923, abs=0.02)
    assert (ENGINE.sample(50, seed=4) == ENGINE.sample(50, seed=4)).all()


def test_log_likelihood_uses_only_known_cells():
    logs = ENGINE.log_likelihood(ENGINE.encode([{}, {"age": 41, "sex": "male", "gallstones": "present"}]))
    assert np.exp(logs) == pytest.approx([1, 0.6 * 0.4 * 0.13])


def test_equivocal_is_no_evidence_and_probable_is_seventy_percent():
    assert ENGINE.probabilities({"hida": "equivocal", "wbc": "unsure"}) == ENGINE.probabilities({})
    assert ENGINE.probabilities({"hida": "probable"}) == ENGINE.probabilities({"hida": {"present": 0.7}})
    present, absent, probable = (ENGINE.compute_posterior({"hida": v}).joint for v in ("present", "absent", "probable"))
    assert probable == pytest.approx(0.7 * present + 0.3 * absent)


def test_impossible_findings_raise_for_one_case_and_give_nan_in_a_batch():
    impossible = dict.fromkeys(ENGINE.diseases, "absent") | {"vomiting": "present"}
    with pytest.raises(InvalidFindingError, match="cannot hold together"):
        ENGINE.probabilities(impossible)
    assert np.isnan(ENGINE.posteriors(ENGINE.encode([impossible, {}]))).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    "states", [np.full((1, 25), 2), np.full((1, 25), -2), np.zeros((1, 24), int), np.zeros((1, 25))]
)
def test_malformed_state_matrix_is_rejected(states):
    with pytest.raises(InvalidFindingError, match="state matrix"):
        ENGINE.posteriors(states)


def test_empty_batch_returns_no_rows():
    assert ENGINE.posteriors(ENGINE.encode([])).shape == (0, 6)
