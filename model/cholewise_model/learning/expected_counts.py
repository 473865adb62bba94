"""The expectation step of EM: how often each row of each node is expected to occur in incomplete cases."""

import numpy as np

from cholewise_model.inference.engine import UNKNOWN, Engine, Floats, States
from cholewise_model.inference.network import Network

_CHUNK_CELLS = 1 << 17
_MIN_PROBABILITY = 1e-300  # replaces zero under a logarithm and as a divisor


class CasePatterns:
    """The distinct cases of a state matrix, each as the set of its observations.

    An observation is a node and the states that it can be in. `censored` has the shape of `states`: 0, or a bit for
    each state that a censored number spans.
    """

    def __init__(self, network: Network, states: States, censored: States | None = None) -> None:
        masks = np.where(states == UNKNOWN, 0 if censored is None else censored, 1 << states.clip(0).astype(np.int32))
        patterns, self.case_counts = np.unique(masks, axis=0, return_counts=True)
        self.state_sets: dict[str, Floats] = {}  # by node, as [observation, state]
        self.slices: dict[str, slice] = {}  # each node's columns in `indicators`
        columns, start = [], 0
        for (name, node), column in zip(network.nodes.items(), patterns.T, strict=True):
            distinct = np.unique(column[column > 0])
            self.state_sets[name] = (distinct[:, None] >> np.arange(len(node.states)) & 1).astype(float)
            self.slices[name] = slice(start, start := start + len(distinct))
            columns.append(column[:, None] == distinct)
        self.indicators = np.hstack(columns)  # [pattern, observation]


def compute_expected_counts(engine: Engine, patterns: CasePatterns) -> dict[str, Floats]:
    """Return each node's expected case counts as [joint state, state]. Unobserved leaves are marginalized out.

    The child of an intermediate node has a row for each state of that node instead.
    """
    joint_count = len(engine.joint_states)
    rows = np.vstack([sets @ engine.rows[name] for name, sets in patterns.state_sets.items()]).clip(_MIN_PROBABILITY)
    observation_counts, joint_counts, intermediate_counts = _accumulate_posteriors(engine, patterns, rows)
    observation_counts /= rows
    counts = {}
    for name, sets in patterns.state_sets.items():
        if name in engine.core:
            counts[name] = (engine.likelihood[name] * joint_counts).T
        elif name in engine.intermediate_slices:
            counts[name] = intermediate_counts[engine.intermediate_slices[name]].T
        else:
            by_column = ((sets.T @ observation_counts[patterns.slices[name]]) * engine.rows[name]).T
            parent = engine.network.get_intermediate(name)
            counts[name] = (
                by_column[joint_count:][engine.intermediate_slices[parent]] if parent else by_column[:joint_count]
            )
    return counts


def _accumulate_posteriors(engine: Engine, patterns: CasePatterns, rows: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the posterior summed over cases: by [observation, column], joint state, and [intermediate, joint state].

    `rows` holds the likelihood of each observation as [observation, column].
    """
    joint_count, logs = len(engine.joint_states), np.log(rows)
    filled = np.repeat(engine.intermediate_masks, [len(sets) for sets in patterns.state_sets.values()], axis=0)
    observation_counts, joint_counts = np.zeros_like(rows), np.zeros(joint_count)
    intermediate_counts = np.zeros_like(engine.mixing)
    chunk_size = _CHUNK_CELLS // joint_count
    for start in range(0, len(patterns.indicators), chunk_size):
        indicators = patterns.indicators[start : start + chunk_size].astype(float)
        posterior = np.exp((indicators @ logs).clip(np.log(_MIN_PROBABILITY)))
        joint, messages = posterior[:, :joint_count], posterior[:, joint_count:]  # views, updated in place
        joint[joint < 2 * _MIN_PROBABILITY] = 0
        joint *= engine.prior
        likelihoods = [messages[:, states] @ engine.mixing[states] for states in engine.intermediate_slices.values()]
        for likelihood in likelihoods:
            joint *= likelihood
        joint /= joint.sum(axis=1, keepdims=True).clip(_MIN_PROBABILITY)
        joint *= patterns.case_counts[start : start + chunk_size, None]
        # A case without evidence on an intermediate node would only add its current row, which slows convergence.
        messages *= indicators @ filled > 0
        for states, likelihood in zip(engine.intermediate_slices.values(), likelihoods, strict=True):
            ratio = joint / likelihood.clip(_MIN_PROBABILITY)
            intermediate_counts[states] += engine.mixing[states] * (messages[:, states].T @ ratio)
            messages[:, states] *= ratio @ engine.mixing[states].T
        observation_counts += indicators.T @ posterior
        joint_counts += joint.sum(axis=0)
    return observation_counts, joint_counts, intermediate_counts
