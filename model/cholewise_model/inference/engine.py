"""Exact inference, with every finding compiled to a row of likelihoods.

A row has a column for each joint state of the core nodes, then one for each state of each intermediate node. A finding
fills the columns of its parents and has 1 in the others. The posterior is the product of the prior and the observed
rows, with each intermediate node summed out.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cholewise_model.errors import InvalidFindingError
from cholewise_model.evidence.findings import resolve_finding
from cholewise_model.evidence.values import Evidence, get_belief
from cholewise_model.inference.bands import list_possible_states
from cholewise_model.inference.network import Network, Node, list_joint_states

Floats = NDArray[np.float64]
States = NDArray[np.integer[Any]]
"""A row for each case and a column for each of `Engine.names`, holding a state's index or UNKNOWN."""

UNKNOWN = -1
_LOG_ZERO = -700.0  # finite, so that a matrix product can multiply it by 0, and short of `exp`'s slow underflow
_ZERO = np.exp(np.array([_LOG_ZERO]))[0]
_CHUNK_CELLS = 1 << 17  # keeps a batch's working set in the processor's cache


def compute_noisy_max(strengths: Floats, causes: States, leak: tuple[float, ...] = ()) -> Floats:
    """Return the noisy-MAX table (equation A9): the finding takes the highest state that a present cause produces."""
    cumulative = np.where(causes[:, :, None] == 1, strengths.cumsum(axis=1), 1.0).prod(axis=1)
    table: Floats = np.diff(cumulative * np.cumsum(leak or [1.0]), axis=1, prepend=0).clip(0)
    return table


def compute_conditional(node: Node, parent_states: States, parent_sizes: Iterable[int]) -> Floats:
    """Return the distribution of `node` for each row of `parent_states`."""
    if node.table:
        row = np.zeros(len(parent_states), np.intp)
        for column, size in zip(parent_states.T, parent_sizes, strict=True):
            row = row * size + column
        table = np.array(node.table)[row]
    else:
        table = compute_noisy_max(np.array(node.noisy_max), parent_states, node.leak)
    normalized: Floats = table / table.sum(axis=1, keepdims=True)
    return normalized


def expand_table(network: Network, name: str) -> Floats:
    """Return the full conditional table of the node `name`, with the last parent varying fastest."""
    sizes = [len(network.nodes[parent].states) for parent in network.nodes[name].parents]
    return compute_conditional(network.nodes[name], enumerate_states(sizes), sizes)


def enumerate_states(sizes: Iterable[int]) -> States:
    return np.array(list(itertools.product(*map(range, sizes))), np.intp)


def multiply_vector(rows: Floats, weights: Floats) -> Floats:
    """Return `rows @ weights` without BLAS, whose rounding depends on the processor: advice must recompute exactly."""
    product: Floats = np.einsum("kw,w->k", rows, weights)
    return product


class ObservedStates(Struct, frozen=True, gc=False):
    """All that inference reads from a case, in network order. Cases with equal ones have equal posteriors."""

    names: tuple[str, ...]
    states: tuple[str | None, ...]  # None if no state is more likely than not
    uncertain: tuple[tuple[int, tuple[float, ...]], ...]  # an index in `names`, and the likelihood of each state


class Posterior(Struct, frozen=True, gc=False):
    joint: Floats  # P(joint state | findings)
    conditional: Floats  # P(intermediate state | joint state, findings), as [intermediate state, joint state]


def normalize_joint(joint: Floats) -> Floats:
    """Scale `joint` in place to a sum of 1. Raise InvalidFindingError if its sum is zero."""
    total = np.add.reduce(joint)
    if not total > 0:
        raise InvalidFindingError("These findings cannot hold together: the model gives them no probability.")
    joint /= total
    return joint


class Engine:
    """A compiled network. `compile_network` caches one for each network."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.names = tuple(network.nodes)
        self.diseases = network.diseases
        self.core = network.core
        self.joint_states: States = np.array(list_joint_states(network), np.intp)
        self.intermediate_slices: dict[str, slice] = {}  # each node's states among all intermediate states
        state_count = 0
        for name in network.intermediates:
            self.intermediate_slices[name] = slice(state_count, state_count := state_count + self._count_states(name))
        self._intermediate_indices = np.array(  # the node of each intermediate state
            [i for i, name in enumerate(network.intermediates) for _ in network.nodes[name].states], np.intp
        )
        self.node_indices = {name: index for index, name in enumerate(self.names)}
        self.intermediate_masks = np.zeros((len(self.names), state_count), bool)  # the columns that each node fills
        for name, index in self.node_indices.items():
            self.intermediate_masks[index, self.intermediate_slices.get(network.get_intermediate(name) or name, [])] = 1
        self.message_names = frozenset(itertools.compress(self.names, self.intermediate_masks.any(axis=1)))
        self.prior: Floats = np.ones(len(self.joint_states))
        self.likelihood: dict[str, Floats] = dict.fromkeys(self.names, self.prior)  # as [state, joint state]
        self.rows: dict[str, Floats] = dict(self.likelihood)  # as [state, column]
        for name in sorted(self.names, key=lambda name: bool(network.get_intermediate(name))):
            self._compile_node(name, state_count)
        self._stack_rows()

    def replace_table(self, network: Network, name: str) -> Engine:
        """Return the engine of `network`, which differs from this one's only in the probabilities of node `name`."""
        if name in self.core or name in self.intermediate_slices:
            return Engine(network)
        engine = copy(self)
        engine.network, engine.likelihood, engine.rows = network, dict(self.likelihood), dict(self.rows)
        engine._compile_node(name, len(self.mixing))
        engine._stack_rows()
        return engine

    def _stack_rows(self) -> None:
        network = self.network
        self.mixing: Floats = np.vstack(  # P(intermediate state | joint state)
            [np.empty((0, len(self.prior))), *(self.likelihood[name] for name in network.intermediates)]
        )
        self.marginals = {name: multiply_vector(rows, self.prior) for name, rows in self.likelihood.items()}
        self.present: Floats = np.array([self.likelihood[name][1] for name in self.diseases])  # [disease, joint state]
        self._present_and_absent = np.vstack([self.present, 1 - self.present])
        self._rows = np.vstack([*self.rows.values(), np.concatenate([self.prior, np.ones(len(self.mixing))])])
        self._sizes = np.array([self._count_states(name) for name in self.names])
        self._starts = np.cumsum(self._sizes) - self._sizes
        keys = [(name, state) for name, node in network.nodes.items() for state in node.states]
        self._row_indices: dict[tuple[str, str | None], int] = {key: index for index, key in enumerate(keys)}
        self._priors = {
            name: list(zip(network.nodes[name].states, marginal.tolist(), strict=True))
            for name, marginal in self.marginals.items()
        }
        self._logs = np.log(self._rows, out=np.full_like(self._rows, _LOG_ZERO), where=self._rows > 0)

    def _count_states(self, name: str) -> int:
        return len(self.network.nodes[name].states)

    def _compile_node(self, name: str, intermediate_state_count: int) -> None:
        node, joint_count = self.network.nodes[name], len(self.joint_states)
        rows = self.rows[name] = np.ones((len(node.states), joint_count + intermediate_state_count))
        if parent := self.network.get_intermediate(name):
            table = expand_table(self.network, name)
            rows[:, joint_count:][:, self.intermediate_slices[parent]] = table.T
            self.likelihood[name] = np.einsum("ks,kw->sw", table, self.likelihood[parent], order="C")
            return
        parent_states = self.joint_states[:, [self.core.index(parent) for parent in node.parents]]
        table = compute_conditional(node, parent_states, map(self._count_states, node.parents))
        if name in self.core:
            indicator = np.eye(len(node.states))[self.joint_states[:, self.core.index(name)]]
            self.prior = self.prior * (table * indicator).sum(axis=1)
            table = indicator
        self.likelihood[name] = np.ascontiguousarray(table.T)
        if name in self.intermediate_slices:
            rows[:, joint_count:][:, self.intermediate_slices[name]] = np.eye(len(node.states))
        else:
            rows[:, :joint_count] = table.T

    # One case

    def select_states(self, evidence: Mapping[str, Evidence]) -> ObservedStates:
        """Return the findings in `evidence` that change the posterior."""
        states: dict[str, str | None] = {}
        uncertain: list[tuple[int, tuple[float, ...]]] = []
        for name in filter(evidence.__contains__, self.names):
            item = evidence[name]
            if belief := get_belief(item):
                uncertain.append((len(states), tuple(self._compute_belief_weights(name, belief))))
            elif item.state is None:
                if not (possible := list_possible_states(self.network.nodes[name], item)):
                    continue
                uncertain.append((len(states), tuple(possible)))
            states[name] = item.state
        return ObservedStates(tuple(states), tuple(states.values()), tuple(uncertain))

    def build_factors(self, observed: ObservedStates) -> Floats:
        """Return the likelihood row of each of `observed.names`, followed by the prior."""
        indices = [self._row_indices.get(key, 0) for key in zip(observed.names, observed.states, strict=True)]
        indices.append(-1)
        factors = self._rows.take(indices, axis=0)
        for index, weights in observed.uncertain:
            factors[index] = self._weigh_states(observed.names[index], weights)
        return factors

    def _compute_belief_weights(self, name: str, belief: Mapping[str, float]) -> list[float]:
        """Return each state's probability in `belief` over its prior.

        Unstated states share the remaining probability in proportion to their priors.
        """
        priors = self._priors[name]
        unstated_prior = sum([prior for state, prior in priors if state not in belief])
        unstated_weight = max(0.0, 1 - sum(belief.values())) / unstated_prior if unstated_prior else 0.0
        return [belief[state] / prior if state in belief and prior else unstated_weight for state, prior in priors]

    def _weigh_states(self, name: str, weights: tuple[float, ...]) -> Floats:
        """Return the row of a finding whose states have the likelihoods `weights`.

        The columns that the finding does not fill hold the sum of `weights`, a constant that normalization removes.
        """
        row: Floats = np.einsum("sw,s->w", self.rows[name], np.array(weights, float))
        return row

    def combine_factors(self, factors: Floats) -> Posterior:
        """Return the posterior for the rows `factors`. Raise InvalidFindingError if their probability is zero."""
        product: Floats = np.multiply.reduce(factors, axis=0)
        conditional, message = self.sum_out_intermediates(product[len(self.prior) :])
        return Posterior(normalize_joint(product[: len(self.prior)] * message), conditional)

    def sum_out_intermediates(self, likelihood: Floats) -> tuple[Floats, Floats]:
        """Return `Posterior.conditional`, and P(findings of the intermediate nodes | joint state).

        `likelihood` is the probability of those findings in each intermediate state.
        """
        if not self.intermediate_slices:
            return self.mixing, np.ones(len(self.prior))
        conditional = self.mixing * likelihood[:, None]
        sums = np.empty((len(self.intermediate_slices), len(self.prior)))
        for states, row in zip(self.intermediate_slices.values(), sums, strict=True):
            np.add.reduce(conditional[states], out=row)
        conditional /= np.maximum(sums, _ZERO).take(self._intermediate_indices, axis=0)
        return conditional, np.multiply.reduce(sums)

    def compute_posterior(self, findings: Mapping[str, object]) -> Posterior:
        """Return the posterior given user-supplied `findings`."""
        evidence = {name: resolve_finding(self.network, name, value) for name, value in findings.items()}
        return self.combine_factors(self.build_factors(self.select_states(evidence)))

    def marginalize_diseases(self, joint: Floats) -> dict[str, float]:
        # Normalize by present plus absent, so that rounding cannot give a probability above 1.
        sums, count = multiply_vector(self._present_and_absent, joint).tolist(), len(self.diseases)
        return {name: sums[i] / (sums[i] + sums[i + count]) for i, name in enumerate(self.diseases)}

    def marginalize_node(self, posterior: Posterior, name: str) -> dict[str, float]:
        """Return the posterior of each state of `name`, a core or intermediate node."""
        states = self.intermediate_slices.get(name)
        sums = multiply_vector(posterior.conditional[states] if states else self.likelihood[name], posterior.joint)
        return dict(zip(self.network.nodes[name].states, (sums / np.add.reduce(sums)).tolist(), strict=True))

    def probabilities(self, findings: Mapping[str, object]) -> dict[str, float]:
        """Return each disease's probability given `findings`. No rule applies, so children are not excluded."""
        return self.marginalize_diseases(self.compute_posterior(findings).joint)

    # Arrays of cases

    def encode(self, cases: Iterable[Mapping[str, object]]) -> States:
        """Return the state matrix of `cases`. Raise InvalidFindingError for an uncertain finding."""
        columns, rows = self.node_indices, []
        for findings in cases:
            row = [UNKNOWN] * len(columns)
            for name, value in findings.items():
                item = resolve_finding(self.network, name, value)
                if name in columns and get_belief(item):
                    raise InvalidFindingError(f"A state matrix cannot hold an uncertain {name}; use `probabilities`.")
                if name in columns and item.state:
                    row[columns[name]] = self.network.nodes[name].states.index(item.state)
            rows.append(row)
        return np.array(rows, np.int8).reshape(-1, len(columns))

    def decode(self, states: States) -> list[dict[str, str]]:
        nodes = self.network.nodes.items()
        return [
            {n: node.states[i] for (n, node), i in zip(nodes, row, strict=True) if i >= 0} for row in states.tolist()
        ]

    def iter_joint_probabilities(self, states: States) -> Iterator[Floats]:
        """Yield P(findings, joint state) as [case, joint state], in chunks of cases."""
        states = np.asarray(states)
        if states.ndim != 2 or states.shape[1] != len(self.names) or states.dtype.kind != "i":
            raise InvalidFindingError(f"A state matrix holds integers, in {len(self.names)} columns.")
        if ((states < UNKNOWN) | (states >= self._sizes)).any():
            raise InvalidFindingError("A state matrix holds each node's state index, or -1 for unknown.")
        node_of_row = np.repeat(np.arange(len(self.names)), self._sizes)
        state_of_row = (np.arange(len(node_of_row)) - self._starts[node_of_row]).astype(states.dtype)
        chunk_size = _CHUNK_CELLS // len(self.joint_states)
        for start in range(0, max(len(states), 1), chunk_size):
            logs = (states[start : start + chunk_size, node_of_row] == state_of_row) @ self._logs[:-1]
            logs += self._logs[-1]
            joint = np.exp(logs.clip(_LOG_ZERO, 0.0, out=logs), out=logs)
            joint -= _ZERO
            joint, messages = joint[:, : len(self.prior)], joint[:, len(self.prior) :]
            for rows in self.intermediate_slices.values():
                joint *= messages[:, rows] @ self.mixing[rows]
            yield joint

    def iter_posteriors(self, states: States) -> Iterator[Posterior]:
        """Yield the posterior of each row of `states`; NaN for an impossible case."""
        for row in states:
            try:
                yield self.combine_factors(self._rows.take([*(self._starts + row)[row != UNKNOWN], -1], axis=0))
            except InvalidFindingError:
                yield Posterior(self.prior * np.nan, self.mixing)

    def compute_expectations(self, states: States, rows: Floats) -> Floats:
        """Return the posterior mean of each of `rows` as [case, row]; NaN for an impossible case."""
        columns = np.vstack([rows, np.ones(len(self.joint_states))]).T
        sums = np.concatenate([joint @ columns for joint in self.iter_joint_probabilities(states)])
        with np.errstate(invalid="ignore"):
            means: Floats = sums[:, :-1] / sums[:, -1:]
        return means

    def posteriors(self, states: States) -> Floats:
        """Return each disease's probability as [case, disease]; NaN for an impossible case."""
        return self.compute_expectations(states, self.present).clip(0, 1)

    def log_likelihood(self, states: States) -> Floats:
        """Return the log probability of the known cells in each row of `states`."""
        totals = [joint.sum(axis=1) for joint in self.iter_joint_probabilities(states)]
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(np.concatenate(totals))
        return logs

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> States:
        """Return a state matrix of `count` complete simulated cases, diseases included."""
        rng = np.random.default_rng(seed)
        joint_indices = rng.choice(len(self.joint_states), size=count, p=self.prior / self.prior.sum())
        states = np.empty((count, len(self.names)), np.int8)
        for name in sorted(self.names, key=lambda name: bool(self.network.get_intermediate(name))):
            rows, indices = self.likelihood[name], joint_indices
            if parent := self.network.get_intermediate(name):
                rows, indices = expand_table(self.network, name).T, states[:, self.node_indices[parent]].astype(np.intp)
            states[:, self.node_indices[name]] = (rng.random(count) >= rows.cumsum(axis=0)[:-1, indices]).sum(axis=0)
        return states


@lru_cache(maxsize=16)
def compile_network(network: Network) -> Engine:
    return Engine(network)
