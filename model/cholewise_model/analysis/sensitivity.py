"""Sensitivity of one patient's advice to the model and policy parameters."""

import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from cholewise_model.advisor import Advisor
from cholewise_model.analysis import uncertainty
from cholewise_model.analysis.variants import VariantEngine
from cholewise_model.catalog import Step, Treatment
from cholewise_model.catalog.entries import BINARY
from cholewise_model.catalog.roles import TARGET_DISEASE
from cholewise_model.decision.diagram import Diagram
from cholewise_model.decision.tree import Branch
from cholewise_model.errors import InvalidFileError
from cholewise_model.evidence.case import Case
from cholewise_model.formatting import format_cause, format_value
from cholewise_model.inference.engine import Floats, Posterior, multiply_vector
from cholewise_model.learning.node_rows import get_rows, index_table_rows
from cholewise_model.recommendation import Recommendation

DRAW_COUNT = 1000
MAX_PARAMETERS = 4000
_BATCH_SIZE = 250  # draws per batch, which bounds memory for a large model
_MIN_SWING_WIDTH = 1e-9
_MIN_PROBABILITY = 0.01  # of a set of diseases, for its utilities to be varied in a network with a cause node
METHOD = (
    "Each range holds 95% of the results when all the model's parameters are drawn at random, independently, with odds "
    "within a factor of {0.printed:g} of a printed figure, {0.from_a_study:g} of one taken from a study and "
    "{0.other:g} of any other. The factors are assumed and the network's structure is taken as right, so this is not a "
    "confidence interval."
)


class Span(Struct, frozen=True):
    low: float
    high: float


class Extreme(Struct, frozen=True):
    """The result with one parameter at a bound of its range and all others unchanged."""

    value: float
    cholecystitis: float
    next_step: Step
    treatment: Treatment
    probability: float  # of the analysis's `diagnosis`


class Swing(Struct, frozen=True):
    name: str  # the parameter's path in the model or the policy
    label: str
    origin: str
    value: float
    low: Extreme
    high: Extreme
    flips: bool  # either bound changes the next step or the treatment


class Sensitivity(Struct, frozen=True):
    ranges: dict[str, Span]
    next_steps: dict[Step, float]  # the fraction of draws that gives each action, in descending order
    treatments: dict[Treatment, float]
    parameters: tuple[Swing, ...]  # those that change the probability of `diagnosis`, largest change first
    tipping: tuple[Swing, ...]  # those that change only an action, such as utilities
    method: str
    draws: int
    seed: int
    diagnosis: str  # the leading cause; cholecystitis in a network without a cause node
    diagnosis_range: Span


class Analysis(Recommendation, frozen=True, omit_defaults=True):
    """A recommendation with, when it is `ready`, its sensitivity and its decision tree."""

    sensitivity: Sensitivity | None = None
    tree: Branch | None = None


def analyze(advisor: Advisor, case: Case, seed: int = 0) -> Analysis:
    """Return the advice for `case` with its sensitivity and decision tree. The result is deterministic in `seed`."""
    advice = structs.asdict(advisor.recommend(case))
    if advice["status"] != "ready":
        return Analysis(**advice)
    sensitivity = _SensitivityAnalyzer(advisor, case).compute_sensitivity(seed)
    return Analysis(**advice, sensitivity=sensitivity, tree=advisor.tree(case))


class _SensitivityAnalyzer:
    def __init__(self, advisor: Advisor, case: Case) -> None:
        self._advisor, self._engine, self._network = advisor, advisor.engine, advisor.engine.network
        if sum(get_rows(node)[:, 1:].size for node in self._network.nodes.values()) > MAX_PARAMETERS:
            raise InvalidFileError(f"A sensitivity analysis takes a model of up to {MAX_PARAMETERS:,} parameters.")
        self._variants = VariantEngine(self._engine, advisor.get_network_evidence(case))
        self._select_actions = advisor.build_action_selector(case)
        (self._posterior,) = self._variants.compute_posteriors({})
        self._baseline_actions = self._select_actions(self._posterior, advisor.diagram)
        options = advisor.solve(case).examinations
        if self._network.cause:  # each variant needs a new diagram, so vary only the best permitted examination
            options = tuple(option for option in options if not option.barred_by)[:1]
        self._candidate_tests = tuple(option.test for option in options)
        self._diagnosis, self._indicator = TARGET_DISEASE, self._engine.likelihood[TARGET_DISEASE][1]
        if cause := self._network.cause:
            index = int(multiply_vector(self._engine.likelihood[cause], self._posterior.joint).argmax())
            self._diagnosis = self._network.nodes[cause].states[index]
            self._indicator = self._engine.likelihood[cause][index]
        self._events = np.vstack([self._engine.present, self._indicator])

    def compute_sensitivity(self, seed: int) -> Sensitivity:
        rng, diagram = np.random.default_rng(seed), self._advisor.diagram
        probabilities, actions = [], []
        for _ in range(DRAW_COUNT // _BATCH_SIZE):
            # Draw unobserved nodes too, so that adding a finding does not shift the random stream.
            rows = {
                name: uncertainty.sample_parameters(self._network, name, _BATCH_SIZE, rng)
                for name in self._engine.names
            }
            posteriors = self._variants.compute_posteriors({name: rows[name] for name in self._variants.names})
            probabilities.append(np.array([posterior.joint for posterior in posteriors]) @ self._events.T)
            actions += [self._select_actions(posterior, diagram) for posterior in posteriors]
        *bounds, diagnosis_bounds = np.quantile(
            np.concatenate(probabilities).clip(0, 1), [0.025, 0.975], axis=0
        ).T.tolist()

        swings = [*self._vary_network_parameters(), *self._vary_policy_parameters()]
        influential = [swing for swing in swings if _compute_swing_width(swing) > _MIN_SWING_WIDTH]
        return Sensitivity(
            ranges={name: Span(*pair) for name, pair in zip(self._engine.diseases, bounds, strict=True)},
            next_steps={step: n / DRAW_COUNT for step, n in Counter(step for step, _ in actions).most_common()},
            treatments={action: n / DRAW_COUNT for action, n in Counter(action for _, action in actions).most_common()},
            parameters=tuple(sorted(influential, key=_compute_swing_width, reverse=True)),
            tipping=tuple(swing for swing in swings if swing.flips and _compute_swing_width(swing) <= _MIN_SWING_WIDTH),
            method=METHOD.format(uncertainty.load_factors()),
            draws=DRAW_COUNT,
            seed=seed,
            diagnosis=self._diagnosis,
            diagnosis_range=Span(*diagnosis_bounds),
        )

    def _vary_network_parameters(self) -> Iterator[Swing]:
        for name, node in self._network.nodes.items():
            if name in self._variants.names or node.examination in self._candidate_tests:
                for group in uncertainty.list_row_groups(self._network, name):
                    yield from self._vary_row_group(name, group)

    def _vary_row_group(self, name: str, group: uncertainty.RowGroup) -> Iterator[Swing]:
        node = self._network.nodes[name]
        rows = get_rows(node)
        weights = np.eye(len(rows))[group.indices[0]]  # of each row in the reported value
        if node.kind == "cause" and node.table:
            weights = np.bincount(index_table_rows(self._engine, name), self._engine.prior, len(rows)).astype(float)
        # In a binary node, varying the first state duplicates varying the second.
        for index, state in list(enumerate(node.states))[len(node.states) == 2 :]:
            if 0 < (value := float(weights @ rows[:, index])) < 1:
                factors = np.ones((2, *rows.shape))
                factors[:, group.indices, index] = [[1 / group.factors[index]], [group.factors[index]]]
                variants = uncertainty.scale_rows(rows, factors)
                low, high = self._evaluate_bounds(name, variants, (variants[:, :, index] @ weights).tolist())
                state_label = format_cause(state) if node.kind == "cause" else format_value(node, state)
                label = f"{node.label}{'' if node.states == BINARY else f': {state_label}'}, {group.condition}"
                yield self._build_swing(f"{name}[{group.key}].{state}", label, group.origins[index], value, low, high)

    def _evaluate_bounds(self, name: str, variants: Floats, values: list[float]) -> Iterator[Extreme]:
        affects_posterior = name in self._variants.names
        posteriors = self._variants.compute_posteriors({name: variants}) if affects_posterior else [self._posterior] * 2
        for rows, value, posterior in zip(variants, values, posteriors, strict=True):
            diagram = self._advisor.diagram
            if self._network.nodes[name].examination in self._candidate_tests:  # its accuracy affects its utility
                network = uncertainty.replace_parameters(self._network, name, rows)
                diagram = Diagram(self._engine.replace_table(network, name), self._advisor.policy)
            yield self._build_extreme(value, posterior, diagram)

    def _list_likely_patients(self) -> list[frozenset[str]]:
        """Return the sets of diseases whose utilities are worth varying."""
        probabilities = Counter[frozenset[str]]()
        for flags, probability in zip(self._engine.present.T.tolist(), self._posterior.joint.tolist(), strict=True):
            probabilities[frozenset(itertools.compress(self._engine.diseases, flags))] += probability
        minimum = _MIN_PROBABILITY if self._network.cause else 0
        return [diseases for diseases, probability in probabilities.items() if probability >= minimum]

    def _vary_policy_parameters(self) -> Iterator[Swing]:
        policy, treatments = self._advisor.policy, self._advisor.diagram.treatments
        patients = self._list_likely_patients()
        for parameter in uncertainty.list_policy_parameters(policy, treatments, self._candidate_tests, patients):
            extremes = []
            for factor in (1 / parameter.factor, parameter.factor):
                diagram = Diagram(self._engine, uncertainty.scale_policy_parameter(policy, parameter, factor))
                extremes.append(self._build_extreme(parameter.value * factor, self._posterior, diagram))
            yield self._build_swing(parameter.name, parameter.label, parameter.origin, parameter.value, *extremes)

    def _build_extreme(self, value: float, posterior: Posterior, diagram: Diagram) -> Extreme:
        cholecystitis = self._engine.marginalize_diseases(posterior.joint)[TARGET_DISEASE]
        probability = min(float(self._indicator @ posterior.joint), 1.0)
        return Extreme(value, cholecystitis, *self._select_actions(posterior, diagram), probability)

    def _build_swing(self, name: str, label: str, origin: str, value: float, low: Extreme, high: Extreme) -> Swing:
        flips = any((extreme.next_step, extreme.treatment) != self._baseline_actions for extreme in (low, high))
        return Swing(name, label, origin, value, low, high, flips)


def _compute_swing_width(swing: Swing) -> float:
    return abs(swing.high.probability - swing.low.probability)
