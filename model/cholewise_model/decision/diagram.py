"""Solution of the influence diagram by backward induction over sets of examination results.

Each set's expected loss is weighted by the set's probability, which makes it linear in the posterior. Solving a case
therefore takes a product for each group of equal losses, and one sum and minimum for each examination ahead.
"""

import itertools
import math
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cholewise_model.catalog import Examination, Treatment
from cholewise_model.catalog.roles import ACTION_ROLES, TARGET_DISEASE, get_finding_role
from cholewise_model.decision.policy import Policy
from cholewise_model.decision.results import UNVALUED_ROLES, ExaminationResult, HiddenStates, list_results
from cholewise_model.inference.engine import Engine, Floats, Posterior, multiply_vector
from cholewise_model.inference.merged_states import MergedStates, group_columns
from cholewise_model.recommendation import ExaminationValue, PossibleResult, Prognosis, round_metric

MAX_RESULT_SETS = 100  # with more, the look-ahead stops after BOUNDED_DEPTH examinations
BOUNDED_DEPTH = 2
_MIN_GAIN = 1e-12  # a smaller gain is rounding error


class Stage(Struct, frozen=True, gc=False):
    """The state that constrains the remaining decisions."""

    remaining: tuple[Examination, ...]
    may_treat: bool  # true once imaging is abnormal, and after any result in the look-ahead
    stones_seen: bool
    duct_disease_seen: bool = False
    has_gallbladder: bool = True

    def get_barring_rule(self, test: Examination) -> str | None:
        """Return the name of the guideline rule that forbids `test` at this stage, or None."""
        if test != "ultrasound" and "ultrasound" in self.remaining and not self.duct_disease_seen:
            return "ultrasound_first"
        return "stones_already_seen" if test == "ct" and self.stones_seen else None

    def permits_treatment(self, treatment: Treatment) -> bool:
        if treatment in ACTION_ROLES["duct"]:
            return self.duct_disease_seen
        return treatment == "observe" or (self.may_treat and self.has_gallbladder)

    def apply_result(self, test: Examination, shows_stones: bool, shows_duct_disease: bool) -> Stage:
        remaining = tuple(other for other in self.remaining if other != test)
        stones, duct = self.stones_seen or shows_stones, self.duct_disease_seen or shows_duct_disease
        return Stage(remaining, True, stones, duct, self.has_gallbladder)


class Solution(NamedTuple):
    utility: float  # of the best permitted strategy, in QALYs
    test: Examination | None  # the first examination of that strategy
    examinations: tuple[ExaminationValue, ...]
    treatments: tuple[Prognosis, ...]


class _Plan(NamedTuple):
    """A compiled stage. Result sets are indexed from the largest to single results; the last index is padding."""

    likelihoods: Floats  # [block, hidden, set], for the hidden states of each of `Diagram._blocks`
    losses: Floats  # [condition, treatment, set], with the examinations' costs
    layers: list[tuple[slice, NDArray[np.intp]]]  # the sets that each choice leads to, as [outcome, choice, set]
    first: list[tuple[Examination, slice, list[str], str | None]]  # each examination's outcomes among the last layer
    last: slice
    results: Floats  # [(the result, the result with the target disease), outcome, hidden]


class _Layout(NamedTuple):
    """The part of a `_Plan` that depends on no probability or utility, so variants of a model share it."""

    result_indices: NDArray[np.intp]  # [result of the set, set] among all outcomes of the remaining tests, or -1
    tests: list[tuple[Examination, ...]]  # of each set
    treatment_indices: NDArray[np.intp]  # [treatment, set]; that of `observe` where the treatment is forbidden
    layers: list[tuple[slice, NDArray[np.intp]]]


class Diagram:
    """The influence diagram of a network and a policy. Arrays are indexed by hidden state first."""

    def __init__(self, engine: Engine, policy: Policy) -> None:
        self.policy, self.merged_states = policy, MergedStates(engine)
        engine = self.merged_states.engine
        imaging = {
            name: node.examination
            for name, node in engine.network.nodes.items()
            if node.examination and get_finding_role(name) not in UNVALUED_ROLES
        }
        self.tests = tuple(
            t for t in policy.parameters.examinations if policy.is_available(t) and t in imaging.values()
        )
        sees_duct = "duct_stone" in map(get_finding_role, imaging)
        self.treatments = tuple(
            name
            for name in policy.parameters.treatments
            if policy.is_available(name) and (sees_duct or name not in ACTION_ROLES["duct"])
        )

        patients = [frozenset(itertools.compress(engine.diseases, flags)) for flags in engine.present.T.tolist()]
        prognoses = {diseases: self._list_prognoses(diseases) for diseases in set(patients)}
        by_joint_state = np.array([prognoses[diseases] for diseases in patients])
        target_row = engine.likelihood[TARGET_DISEASE][1]
        attributes = np.vstack([target_row, by_joint_state.reshape(len(patients), -1).T])
        self.hidden_states = hidden = HiddenStates(engine, list(imaging), attributes)
        self.diseases = [patients[index] for index in hidden.joint_indices]  # of one patient in each hidden state
        self.has_target: Floats = target_row[hidden.joint_indices]
        self.losses: Floats = by_joint_state[hidden.joint_indices, :, 0]  # [hidden, treatment]
        self._prognoses = np.ascontiguousarray(attributes[1:, hidden.joint_indices])
        self.outcomes = {
            test: list_results(engine, hidden, [name for name in imaging if imaging[name] == test])
            for test in self.tests
        }
        interventions = [name for name in self.treatments if name != "observe" and name not in ACTION_ROLES["duct"]]
        self.target_treatment = min(interventions, key=lambda name: policy.compute_loss(name, (TARGET_DISEASE,)))
        self.threshold = self._compute_threshold(interventions)
        groups, samples = group_columns(self.losses.T)  # a condition is the hidden states with equal losses
        sizes = np.bincount(groups)
        block_size = math.gcd(*sizes.tolist())  # equal blocks within each condition, so one product covers them all
        self._blocks = np.argsort(groups, kind="stable").reshape(-1, block_size)
        self._block_starts = (np.cumsum(sizes) - sizes) // block_size  # each condition's first block
        self._condition_losses = self.losses[samples]
        self._plans: dict[Stage, _Plan] = {}

    def _list_prognoses(self, diseases: frozenset[str]) -> list[tuple[float, float, float]]:
        """Return the loss, complications and recurrence of each treatment in a patient with `diseases`."""
        outcomes = [self.policy.get_outcome(name, diseases) for name in self.treatments]
        return [
            (self.policy.compute_outcome_loss(outcome), outcome.complications.value, outcome.recurrence.value)
            for outcome in outcomes
        ]

    def _compute_threshold(self, interventions: list[Treatment]) -> float | None:
        """Return the lowest probability of the target disease at which an intervention beats observation, or None."""
        loss, target, crossings = self.policy.compute_loss, (TARGET_DISEASE,), []
        for treatment in interventions:
            harm, gain = loss(treatment, ()) - loss("observe", ()), loss("observe", target) - loss(treatment, target)
            if harm < 0 or gain > 0:
                crossings.append(harm / (harm + gain) if harm >= 0 else 0.0)
        return min(crossings, default=None)

    def marginalize_posterior(self, posterior: Posterior) -> Floats:
        """Return the probability of each hidden state, given a `posterior` over the unmerged joint states."""
        return self.hidden_states.marginalize_posterior(self.merged_states.merge_posterior(posterior))

    def get_depth(self, stage: Stage) -> int:
        """Return the number of examinations that the look-ahead from `stage` covers."""
        set_count = math.prod(1 + len(self.outcomes[test]) for test in stage.remaining)
        return len(stage.remaining) if set_count <= MAX_RESULT_SETS else min(BOUNDED_DEPTH, len(stage.remaining))

    def solve(self, hidden: Floats, stage: Stage) -> Solution:
        """Return the solution at `stage`, given the probabilities `hidden` of the hidden states."""
        means = iter(multiply_vector(self._prognoses, hidden).tolist())
        rows = [
            (loss, name != "observe", Prognosis(name, round_metric(loss), round_metric(risk), round_metric(recurrence)))
            for name, loss, risk, recurrence in zip(self.treatments, means, means, means, strict=True)
            if stage.has_gallbladder or name not in ACTION_ROLES["gallbladder"]
        ]
        rows.sort(key=itemgetter(0, 1))  # observation ranks first in a tie
        treatments = tuple([row[2] for row in rows])
        stop_loss = next(row[0] for row in rows if stage.permits_treatment(row[2].action))
        if not stage.remaining:
            return Solution(-stop_loss, None, (), treatments)

        plan = self._plans.get(stage) or self._plans.setdefault(stage, self._compile_plan(stage))
        masses = np.einsum("bhs,bh->bs", plan.likelihoods, hidden.take(self._blocks))
        masses = np.add.reduceat(masses, self._block_starts)
        losses = np.minimum.reduce(np.einsum("cts,cs->ts", plan.losses, masses))
        for sets, choices in plan.layers:
            losses[sets] = np.minimum.reduce(np.add.reduce(losses[choices]))
        first_losses = losses[plan.last].tolist()
        results = np.einsum("koh,h->ko", plan.results, hidden)
        results[1] /= np.maximum(results[0], 1e-300)
        probabilities, posteriors = (np.rint(results * 1e4) / 1e4).tolist()

        best, choice, options = stop_loss, None, []
        for loss, test, span, labels, rule in sorted([(math.fsum(first_losses[row[1]]), *row) for row in plan.first]):
            if rule is None and loss < best - _MIN_GAIN:
                best, choice = loss, test
            possible = map(PossibleResult, labels, probabilities[span], posteriors[span], strict=True)
            net_value = math.floor((stop_loss - loss) * 1e6 + 0.5) / 1e6
            options.append(ExaminationValue(test, net_value, () if rule else tuple(possible), rule))
        return Solution(-best, choice, tuple(options), treatments)

    def _compile_plan(self, start: Stage) -> _Plan:
        first, outcomes, signs = [], list[ExaminationResult](), []
        for test in start.remaining:
            labels = [outcome.label for outcome in self.outcomes[test]]
            span = slice(len(outcomes), len(outcomes) + len(labels))
            first.append((test, span, labels, start.get_barring_rule(test)))
            outcomes += self.outcomes[test]
            signs += [(test, outcome.shows_stones, outcome.shows_duct_disease) for outcome in self.outcomes[test]]
        layout = _build_layout(start, self.get_depth(start), tuple(signs), self.treatments)
        set_count, singles = len(layout.tests), np.array([outcome.likelihood for outcome in outcomes])

        likelihoods = np.zeros((len(self.losses), set_count + 1))
        likelihoods[:, :-1] = np.vstack([singles, np.ones(len(self.losses))])[layout.result_indices].prod(axis=0).T
        cost_by_test = {test: self.policy.compute_cost(test) for test in start.remaining}
        costs = [math.fsum(map(cost_by_test.__getitem__, tests)) for tests in layout.tests]
        losses = np.zeros((*self._condition_losses.shape, set_count + 1))
        losses[:, :, :-1] = self._condition_losses[:, layout.treatment_indices] + costs

        results = np.stack([singles, singles * self.has_target])
        last = slice(set_count - len(outcomes), set_count)
        return _Plan(likelihoods[self._blocks], losses, layout.layers, first, last, results)


@lru_cache(maxsize=512)
def _build_layout(
    start: Stage, depth: int, outcomes: tuple[tuple[Examination, bool, bool], ...], treatments: tuple[Treatment, ...]
) -> _Layout:
    """Enumerate the result sets up to `depth`. Each of `outcomes` holds the arguments of `Stage.apply_result`."""
    # A result set holds each examination done and the index of its outcome; their order does not matter.
    Results = frozenset[tuple[Examination, int]]
    stages: dict[Results, Stage] = {frozenset(): start}
    choices: dict[Results, list[list[Results]]] = {}
    levels: list[list[Results]] = [[frozenset()]]
    for _ in range(depth):
        level: dict[Results, Stage] = {}
        for result_set in levels[-1]:
            stage = stages[result_set]
            # Barred examinations are valued as a first step too, so that the advice can say what they would add.
            for test in (t for t in stage.remaining if not result_set or not stage.get_barring_rule(t)):
                successors = {
                    result_set | {(test, i)}: stage.apply_result(*o) for i, o in enumerate(outcomes) if o[0] == test
                }
                choices.setdefault(result_set, []).append(list(successors))
                level |= successors
        stages |= level
        levels.append(list(level))
    index_by_set = {result_set: i for i, result_set in enumerate(itertools.chain(*reversed(levels[1:])))}

    result_indices = np.full((depth, len(index_by_set)), -1)
    treatment_indices = np.empty((len(treatments), len(index_by_set)), np.intp)
    for result_set, i in index_by_set.items():
        result_indices[: len(result_set), i] = [index for _, index in sorted(result_set)]
        # A forbidden treatment takes the loss of observing, so it never lowers the minimum.
        permitted = [name if stages[result_set].permits_treatment(name) else "observe" for name in treatments]
        treatment_indices[:, i] = list(map(treatments.index, permitted))

    layers = []
    for sets in reversed(levels[1:]):
        if any(result_set in choices for result_set in sets):
            options = [[[node], *choices.get(node, [])] for node in sets]  # stopping is the first choice
            width = max(len(option) for set_options in options for option in set_options)
            table = np.full((width, max(map(len, options)), len(sets)), len(index_by_set))
            for column, set_options in enumerate(options):
                for row, option in zip(range(table.shape[1]), itertools.cycle(set_options)):
                    table[: len(option), row, column] = [index_by_set[result_set] for result_set in option]
            layers.append((slice(index_by_set[sets[0]], index_by_set[sets[-1]] + 1), table))
    tests = [tuple(test for test, _ in result_set) for result_set in index_by_set]
    return _Layout(result_indices, tests, treatment_indices, layers)
