import msgspec
import numpy as np
import pytest

from cholewise_model import Advisor, load_network, load_policy
from cholewise_model.analysis.cohort import enumerate_presentations, simulate
from cholewise_model.inference.network import build_network

FULL = load_network()
RETAINED_NODES = {"temperature", "wbc", "similar_prior_symptoms"}
NODES = {name: node for name, node in FULL.nodes.items() if node.kind != "bedside" or name in RETAINED_NODES}
NETWORK = build_network("small", "1", NODES)  # 96 presentations


class CachingAdvisor(Advisor):
    """Computes the advice for each case once, since the tests visit the same few thousand cases."""

    def __init__(self, network):
        super().__init__(network)
        self._advice_by_case = {}

    def recommend(self, case):
        if (key := msgspec.json.encode(case, order="sorted")) not in self._advice_by_case:
            self._advice_by_case[key] = super().recommend(case)
        return self._advice_by_case[key]


ADVISOR = CachingAdvisor(NETWORK)


@pytest.fixture(scope="module")
def exact_strategies():
    return {strategy.name: strategy for strategy in simulate(ADVISOR).strategies}


def test_exact_metrics_match_a_monte_carlo_simulation(exact_strategies):
    """Sample each patient's diseases and results, and reveal only the results that the strategy orders."""
    engine, policy, count = ADVISOR.engine, ADVISOR.policy, 400_000
    states = engine.sample(count, seed=3)
    keys = np.ravel_multi_index(states.T, [len(node.states) for node in NODES.values()])  # quicker to sort than rows
    _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    advice_cache = {}

    def get_advice(known):
        key = tuple(sorted(known.items()))
        return advice_cache.get(key) or advice_cache.setdefault(key, ADVISOR.recommend(ADVISOR.case(known)))

    def simulate_patient(strategy, truth):
        known = {name: state for name, state in truth.items() if NODES[name].kind not in ("disease", "imaging")}
        tests = []
        while True:
            advice = get_advice(known)
            first = {"Ultrasound for all": "ultrasound", "No imaging": None}.get(strategy, "top")
            if strategy == "Cholewise":
                test, treatment = advice.next_step.action, advice.treatment.action
            else:
                test = None if tests else advice.informativeness[0].test if first == "top" else first
                treatment = advice.treatment.options[0].action
            if test not in ("ultrasound", "ct", "hida"):
                break
            tests.append(test)
            known |= {name: truth[name] for name, node in NODES.items() if node.examination == test}
        sick, treated = truth["cholecystitis"] == "present", treatment != "observe"
        dose = sum(policy.parameters.examinations[test].dose_msv.value for test in tests)
        utility = -policy.compute_loss(treatment, ["cholecystitis"] * sick) - sum(map(policy.compute_cost, tests))
        return utility, len(tests), dose, sick and not treated, treated and not sick

    patients = engine.decode(states[first_indices])
    for name in ("Cholewise", "Ultrasound for all", "The paper's top-ranked test", "No imaging"):
        results = np.array([simulate_patient(name, truth) for truth in patients], float)
        mean = np.average(results, axis=0, weights=counts)
        error = np.sqrt(np.average((results - mean) ** 2, axis=0, weights=counts) / count)
        exact = exact_strategies[name]
        metrics = exact.utility, exact.examinations, exact.dose_msv, exact.untreated, exact.needless
        assert (abs(mean - metrics) <= 4 * error + 1e-9).all(), name


def test_optimal_strategy_attains_the_expected_utility_of_the_diagram(exact_strategies):
    states = enumerate_presentations(ADVISOR.engine)
    utilities = [ADVISOR.solve(ADVISOR.case(findings)).utility for findings in ADVISOR.engine.decode(states)]
    best = exact_strategies["Cholewise, by utility alone"].utility
    assert best == pytest.approx(np.exp(ADVISOR.engine.log_likelihood(states)) @ utilities, abs=1e-12)
    assert best >= max(exact_strategies[name].utility for name in ("Cholewise", "Ultrasound for all"))


def test_sampled_cohort_is_deterministic_and_approximates_exact_metrics(exact_strategies):
    sampled = simulate(ADVISOR, 50_000, seed=1)
    assert simulate(Advisor(NETWORK), 100, seed=1) == simulate(ADVISOR, 100, seed=1) != simulate(ADVISOR, 100, seed=2)
    assert sampled.notice.startswith("Simulated")
    for strategy in sampled.strategies:
        assert strategy.utility == pytest.approx(exact_strategies[strategy.name].utility, rel=0.03)


def test_strategies_use_only_available_examinations():
    policy = load_policy().adjusted({"examinations": {test: {"available": False} for test in ("ct", "hida")}})
    assert {strategy.dose_msv for strategy in simulate(Advisor(NETWORK, policy)).strategies} == {0}
