"""Suggest arcs to add or remove, for expert review. The model is never modified."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BIC

from cholewise_model.inference.engine import (
    UNKNOWN,
    Engine,
    Floats,
    States,
    compile_network,
    compute_conditional,
    expand_table,
)
from cholewise_model.inference.network import Network, Node
from cholewise_model.learning.noisy_max import fit_causes

MIN_GAIN = 3.0  # a Bayes factor of 20
MIN_DETECTABLE_GAIN = 15.0
MIN_RECORDED_CASES = 30  # cases that record both ends, for an arc to be reconsidered
MAX_PARENTS = 7
TIERS = {"demographic": 0, "cause": 1, "disease": 2, "intermediate": 3, "bedside": 4, "lab": 4, "imaging": 4}
"""No new arc may point to a lower tier."""


class Suggestion(Struct, frozen=True):
    change: Literal["add", "remove"]
    parent: str
    child: str
    gain: float  # in BIC, on the scale of a log Bayes factor
    recorded: int  # cases that record both ends


class _NoisyMaxBic(BIC):  # type: ignore[misc]
    """The higher of pgmpy's BIC and the BIC of a noisy-MAX.

    A full table for five causes is penalized for 32 rows, so the search would prune real causes.
    """

    def __init__(self, complete: States, nodes: Mapping[str, Node]) -> None:
        data = pd.DataFrame(complete, columns=list(nodes)).astype("category")
        super().__init__(data, state_names={name: list(range(len(node.states))) for name, node in nodes.items()})
        self.nodes = nodes
        self.codes = {name: data[name].to_numpy(np.intp) for name in data.columns}

    def structure_prior_ratio(self, operation: str) -> float:
        # Removing an arc can gain no more than its small penalty, so any gain is enough.
        return MIN_GAIN if operation == "-" else 0.0

    def compute_arc_gain(self, parent: str, child: str, parents: Iterable[str]) -> float:
        """Return the score of `child` with the arc from `parent`, minus its score without it."""
        others = sorted(set(parents) - {parent})
        return float(self.local_score(child, (*others, parent)) - self.local_score(child, tuple(others)))

    def _local_score(self, variable: str, parents: tuple[str, ...]) -> float:
        as_table: float = super()._local_score(variable, parents)
        node = self.nodes[variable]
        if not node.noisy_max or not parents or any(len(self.nodes[parent].states) > 2 for parent in parents):
            return as_table
        size, causes = len(node.states), len(parents)
        cell = sum(self.codes[parent] << bit for bit, parent in enumerate(parents)) * size + self.codes[variable]
        counts = np.bincount(cell, minlength=size << causes).reshape(-1, size)
        present = np.arange(len(counts))[:, None] >> np.arange(causes) & 1
        active = np.column_stack([present, np.ones(len(counts))])
        # Starting from the smoothed fitted rows makes EM converge in few steps.
        known = dict(zip(node.parents, node.noisy_max, strict=True))
        no_effect = (1.0,) + (0.0,) * (size - 1)
        start = np.array([*(known.get(parent, no_effect) for parent in parents), node.leak or no_effect])
        start = start * 0.98 + 0.02 / size
        *rows, leak = map(tuple, fit_causes(counts.astype(float), active, start, 1e-3, steps=100).tolist())
        fitted = Node(label="", kind=node.kind, states=node.states, origin="", noisy_max=tuple(rows), leak=leak)
        likelihood = (counts * np.log(compute_conditional(fitted, present, [2] * causes).clip(1e-300))).sum()
        return max(as_table, float(likelihood - 0.5 * math.log(len(cell)) * (causes + 1) * (size - 1)))


def suggest_arcs(network: Network, fitted: Network, states: States, seed: int = 0) -> list[Suggestion]:
    """Hill-climb from the arcs of `network`. `fitted` is `network` after learning from `states`.

    Missing cells are imputed from the model, which can mask a new arc but cannot create a spurious one.
    """
    engine, nodes = compile_network(fitted), fitted.nodes
    states = states[np.isfinite(engine.log_likelihood(states))]
    known = (states != UNKNOWN).astype(float)
    pair_counts = pd.DataFrame(known.T @ known, index=list(nodes), columns=list(nodes)).astype(int).to_dict()
    arcs = {(parent, name) for name, node in nodes.items() for parent in node.parents}
    mutable_arcs = {
        (parent, child)
        for parent in nodes
        for child in nodes
        if TIERS[nodes[parent].kind] <= TIERS[nodes[child].kind]
        and (child, parent) not in arcs
        and pair_counts[parent][child] >= MIN_RECORDED_CASES
    }
    # A small sample cannot detect a weak arc, so one is removable only if an equal sample of the model detects it.
    expected = _NoisyMaxBic(compile_network(network).sample(len(states), seed), network.nodes)
    mutable_arcs -= {
        (parent, child)
        for parent, child in arcs & mutable_arcs
        if expected.compute_arc_gain(parent, child, nodes[child].parents) < MIN_DETECTABLE_GAIN
    }
    score = _NoisyMaxBic(_impute_missing_cells(engine, states, seed), nodes)
    start = DAG()
    start.add_nodes_from(nodes)
    start.add_edges_from(sorted(arcs))
    search = HillClimbSearch(
        scoring_method=score,
        start_dag=start,
        max_indegree=MAX_PARENTS,
        expert_knowledge=ExpertKnowledge(
            required_edges=sorted(arcs - mutable_arcs),
            forbidden_edges=sorted({(a, b) for a in nodes for b in nodes} - mutable_arcs - arcs),
        ),
        return_type="dag",
        epsilon=MIN_GAIN,
        max_iter=100,
        show_progress=False,
    )
    graph = search.fit(score.data).causal_graph_
    suggestions = []
    for parent, child in arcs ^ set(graph.edges):
        gain, recorded = score.compute_arc_gain(parent, child, graph.predecessors(child)), pair_counts[parent][child]
        if (parent, child) in arcs:
            suggestions.append(Suggestion("remove", parent, child, -gain, recorded))
        else:
            suggestions.append(Suggestion("add", parent, child, gain, recorded))
    return sorted(suggestions, key=lambda arc: (arc.change, -arc.gain, arc.parent, arc.child))


def _impute_missing_cells(engine: Engine, states: States, seed: int) -> States:
    """Return `states` with each missing cell sampled from its posterior."""
    rng = np.random.default_rng(seed)
    joint_indices = np.concatenate([_sample_rows(joint, rng) for joint in engine.iter_joint_probabilities(states)])
    network, complete = engine.network, states.copy()
    for name in sorted(engine.names, key=lambda name: bool(network.get_intermediate(name))):
        if parent := network.get_intermediate(name):
            weights = expand_table(network, name)[complete[:, engine.node_indices[parent]]]
        else:
            weights = engine.likelihood[name].T[joint_indices]
        for child in engine.names if name in engine.intermediate_slices else ():
            if network.get_intermediate(child) == name:
                observed = states[:, engine.node_indices[child], None]
                weights *= np.where(observed == UNKNOWN, 1, expand_table(network, child).T[observed[:, 0]])
        column = complete[:, engine.node_indices[name]]
        np.copyto(column, _sample_rows(weights, rng), "unsafe", where=column == UNKNOWN)
    return complete


def _sample_rows(weights: Floats, rng: np.random.Generator) -> States:
    """Return a column index for each row of `weights`, drawn in proportion to them."""
    cumulative = weights.cumsum(axis=1)
    indices: States = (cumulative < rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1)
    return indices
