"""Compare imaging strategies on a simulated cohort, assuming that the model and the utilities are correct.

Presentations are sampled or enumerated. Diseases are marginalized exactly, and so are test results, unless the
network has intermediate nodes: an examination then has too many results, and each patient's are sampled.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from cholewise_model.advisor import Advisor
from cholewise_model.catalog import Examination, Treatment
from cholewise_model.catalog.roles import DISEASE_ROLES, TARGET_DISEASE
from cholewise_model.errors import InvalidFileError
from cholewise_model.evidence.case import Case, Finding, Value
from cholewise_model.evidence.values import format_censored
from cholewise_model.inference.engine import UNKNOWN, Engine, Floats, States
from cholewise_model.inference.network import Node

MAX_PRESENTATIONS = 500_000
NOTICE = "Simulated from the model itself, so it shows what the policy does, not that the model is right."
_PRESENTATION_KINDS = ("demographic", "bedside", "lab")
ActionSelector = Callable[[Case], Examination | Treatment]


class Strategy(Struct, frozen=True):
    """A strategy's mean results per patient."""

    name: str
    utility: float  # minus the QALYs lost, examinations included
    examinations: float
    dose_msv: float
    untreated: float  # has cholecystitis or duct disease, and is observed
    needless: float  # has no disease that the policy treats, and is treated


class Cohort(Struct, frozen=True):
    notice: str
    patients: int | None  # None when every presentation is weighted by its probability
    seed: int | None
    presentations: int
    strategies: tuple[Strategy, ...]


def _get_presentation_mask(engine: Engine) -> list[bool]:
    return [node.kind in _PRESENTATION_KINDS for node in engine.network.nodes.values()]


def enumerate_presentations(engine: Engine) -> States:
    """Return every combination of age, sex, symptoms, signs and laboratory results, as a state matrix."""
    mask = _get_presentation_mask(engine)
    sizes = [len(node.states) for node, included in zip(engine.network.nodes.values(), mask, strict=True) if included]
    if np.prod(sizes, dtype=float) > MAX_PRESENTATIONS:
        raise InvalidFileError(
            f"The model has more than the limit of {MAX_PRESENTATIONS:,} presentations. Sample them."
        )
    combined = np.indices(sizes, np.int8).reshape(len(sizes), -1).T
    states = np.full((len(combined), len(mask)), UNKNOWN, np.int8)
    states[:, mask] = combined
    return states


def simulate(
    advisor: Advisor, patients: int | None = None, seed: int = 0, progress: Callable[[float], None] = lambda _: None
) -> Cohort:
    """Evaluate each strategy on a sample of `patients`, or exactly if None. `progress` receives the fraction done."""
    is_sampled = patients is not None and advisor.network.intermediates
    follow_patients = _follow_sampled_results if is_sampled else _follow_all_results
    presentation_count, totals = follow_patients(advisor, patients, seed, progress)
    strategies = tuple(Strategy(name, *total.tolist()) for name, total in totals.items())
    return Cohort(NOTICE, patients, None if patients is None else seed, presentation_count, strategies)


def _list_adaptive_strategies(advisor: Advisor) -> dict[str, ActionSelector]:
    def select_by_advice(case: Case) -> Examination | Treatment:
        step, treatment = advisor.choose_actions(case)
        return step if step in advisor.policy.parameters.examinations else treatment

    def select_by_utility(case: Case) -> Examination | Treatment:
        solution = advisor.solve(case)
        return solution.test or (solution.treatments[0].action if case.done else "observe")

    return {"Cholewise": select_by_advice, "Cholewise, by utility alone": select_by_utility}


def _list_single_test_strategies(advisor: Advisor, states: States) -> dict[str, list[Examination | None]]:
    """Return the examination, if any, that each comparator orders for each presentation in `states`."""
    tests, strategies = advisor.diagram.tests, dict[str, list[Examination | None]]()
    if "ultrasound" in tests:
        strategies["Ultrasound for all"] = ["ultrasound"] * len(states)
    if tests:
        ranked = np.array([test for test, _ in advisor.ranking.pairs])
        expected = advisor.ranking.compute_measures(states)["expected_informativeness"]
        top = ranked[np.where(np.isin(ranked, tests), expected, -1).argmax(axis=1)]
        strategies["The paper's top-ranked test"] = top.tolist()
    return strategies | {"No imaging": [None] * len(states)}


def _follow_all_results(
    advisor: Advisor, patients: int | None, seed: int, progress: Callable[[float], None]
) -> tuple[int, dict[str, Floats]]:
    """Return the number of presentations and each strategy's metrics, summed over every sequence of results."""
    engine, evaluator = advisor.engine, _StrategyEvaluator(advisor)
    if patients is None:
        states = enumerate_presentations(engine)
        weights = np.exp(engine.log_likelihood(states))
    else:
        sample = np.where(_get_presentation_mask(engine), engine.sample(patients, seed), UNKNOWN)
        states, counts = np.unique(sample, axis=0, return_counts=True)
        weights = counts / patients
    states, weights = states[weights > 0], weights[weights > 0]
    posteriors = map(advisor.diagram.marginalize_posterior, engine.iter_posteriors(states))
    mass = np.array(list(posteriors)) * weights[:, None]  # P(presentation, hidden state)
    selectors = _list_adaptive_strategies(advisor)
    totals = {name: np.zeros(5) for name in selectors}
    for i, findings in enumerate(engine.decode(states)):
        case = Case({name: Finding(state) for name, state in findings.items()})
        for name, select_action in selectors.items():
            totals[name] += evaluator.evaluate_strategy(select_action, case, mass[i])
        progress((i + 1) / len(states))
    for name, tests in _list_single_test_strategies(advisor, states).items():
        groups = {test: mass[[other == test for other in tests]] for test in dict.fromkeys(tests)}
        totals[name] = np.sum([evaluator.evaluate_single_test(*group) for group in groups.items()], axis=0)
    return len(states), totals


def _follow_sampled_results(
    advisor: Advisor, patients: int | None, seed: int, progress: Callable[[float], None]
) -> tuple[int, dict[str, Floats]]:
    """Return the number of presentations and each strategy's mean metrics, revealing each patient's own results."""
    engine, evaluator = advisor.engine, _StrategyEvaluator(advisor)
    sample = engine.sample(patients or 0, seed)
    states = np.where(_get_presentation_mask(engine), sample, UNKNOWN)
    selectors, comparators = _list_adaptive_strategies(advisor), _list_single_test_strategies(advisor, states)
    totals = {name: np.zeros(5) for name in (*selectors, *comparators)}
    for i in range(len(sample)):
        (truth,) = engine.decode(sample[i : i + 1])
        for name, select_action in selectors.items():
            case = reveal_findings(engine, truth, ())
            while (action := select_action(case)) in advisor.policy.parameters.examinations:
                case = reveal_findings(engine, truth, (*case.done, action))
            totals[name] += evaluator.evaluate_case(case, action)
        for name, tests in comparators.items():
            totals[name] += evaluator.evaluate_case(reveal_findings(engine, truth, tuple(filter(None, [tests[i]]))))
        progress((i + 1) / len(sample))
    return len(np.unique(states, axis=0)), {name: total / len(sample) for name, total in totals.items()}


def reveal_findings(engine: Engine, truth: dict[str, str], done: tuple[Examination, ...]) -> Case:
    """Return what is known of the patient `truth` after the examinations `done`.

    An imaging finding that belongs to no one examination comes with the first.
    """
    findings = {
        name: Finding(_convert_band(node, truth[name]))
        for name, node in engine.network.nodes.items()
        if node.kind in _PRESENTATION_KINDS or (node.kind == "imaging" and done and node.examination in (*done, None))
    }
    return Case(findings, done)


def _convert_band(node: Node, state: str) -> Value:
    """Return a number in the band `state`, censored in an outer band, since the published criteria read numbers."""
    if not node.measure or node.kind == "demographic":
        return state
    edges, index = node.measure.edges, node.states.index(state)
    below, above = ("<", ">=") if node.measure.edge_belongs == "above" else ("<=", ">")
    if index in (0, len(edges)):
        return format_censored(above, edges[-1]) if index else format_censored(below, edges[0])
    return (edges[index - 1] + edges[index]) / 2


class _StrategyEvaluator:
    """Sums the five metrics of a `Strategy` over `mass`, the probability of each hidden state."""

    def __init__(self, advisor: Advisor) -> None:
        policy, self._diagram, self._engine = advisor.policy, advisor.diagram, advisor.engine
        patients = self._diagram.diseases
        sick = [not diseases.isdisjoint((TARGET_DISEASE, *DISEASE_ROLES["duct"])) for diseases in patients]
        treatable = [policy.find_condition("observe", diseases).startswith("with_") for diseases in patients]
        self._increments: dict[str, Floats] = {}
        for test, burden in policy.parameters.examinations.items():
            self._increments[test] = np.array(
                [[-policy.compute_cost(test), 1, burden.dose_msv.value, 0, 0]] * len(sick)
            )
        for action in policy.parameters.treatments:
            observed = action == "observe"
            self._increments[action] = np.array(
                [
                    [-policy.compute_loss(action, diseases), 0, 0, ill and observed, not (indicated or observed)]
                    for diseases, ill, indicated in zip(patients, sick, treatable, strict=True)
                ]
            )

    def evaluate_strategy(self, select_action: ActionSelector, case: Case, mass: Floats) -> Floats:
        """Return the metrics of following `select_action` from `case`, recursing over each test result."""
        action = select_action(case)
        total: Floats = mass @ self._increments[action]
        if action in self._diagram.policy.parameters.treatments:
            return total
        results = [(outcome.findings, outcome.likelihood) for outcome in self._diagram.outcomes.get(action, ())]
        # MRI has no node in the network, so it adds a cost but no evidence.
        for findings, likelihood in results or [({}, np.ones(1))]:
            if (joint_mass := mass * likelihood).any():
                known = case.findings | {name: Finding(state) for name, state in findings.items()}
                total = total + self.evaluate_strategy(select_action, Case(known, (*case.done, action)), joint_mass)
        return total

    def evaluate_best_treatment(self, mass: Floats) -> Floats:
        """Return the metrics of giving each row of `mass` the treatment with the highest expected utility."""
        options = np.stack([mass @ self._increments[action] for action in self._diagram.treatments], axis=1)
        total: Floats = options[np.arange(len(mass)), options[:, :, 0].argmax(axis=1)].sum(axis=0)
        return total

    def evaluate_single_test(self, test: Examination | None, mass: Floats) -> Floats:
        if test is None:
            return self.evaluate_best_treatment(mass)
        joint_mass = np.concatenate([mass * outcome.likelihood for outcome in self._diagram.outcomes[test]])
        total: Floats = mass.sum(axis=0) @ self._increments[test] + self.evaluate_best_treatment(joint_mass)
        return total

    def evaluate_case(self, case: Case, treatment: Treatment | None = None) -> Floats:
        """Return the expected metrics of the examinations of `case`, and of `treatment` or else the best one."""
        posterior = self._engine.compute_posterior({name: finding.value for name, finding in case.findings.items()})
        mass = self._diagram.marginalize_posterior(posterior)
        total = mass @ self._increments[treatment] if treatment else self.evaluate_best_treatment(mass[None])
        return sum((self._increments[test][0] for test in case.done), total)
