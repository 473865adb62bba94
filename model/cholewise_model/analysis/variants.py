"""One patient's exact posterior under many variants of a model's parameters at once."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from cholewise_model.evidence.values import Evidence, get_belief
from cholewise_model.inference.bands import list_possible_states
from cholewise_model.inference.engine import Engine, Floats, Posterior
from cholewise_model.learning.node_rows import get_rows, index_table_rows


class VariantEngine:
    """`names` are the nodes whose parameters the posterior depends on. Arrays are indexed by variant first."""

    def __init__(self, engine: Engine, evidence: Mapping[str, Evidence]) -> None:
        self._engine, self._evidence, network = engine, evidence, engine.network
        self._observed = engine.select_states(evidence).names
        self.names = [name for name in engine.names if name in (*engine.core, *network.intermediates, *self._observed)]
        self._base_tables = {name: self._expand_table(name, get_rows(network.nodes[name])[None]) for name in self.names}
        self._parents = {name: network.get_intermediate(name) for name in self.names}
        self._row_indices = {name: index_table_rows(engine, name) for name in self.names if not self._parents[name]}

    def _get_state_indices(self, name: str) -> Any:
        return self._engine.joint_states[:, self._engine.core.index(name)]

    def _expand_table(self, name: str, rows: Floats) -> Floats:
        """Return the full tables as [variant, parent combination, state], expanding a noisy-MAX."""
        node = self._engine.network.nodes[name]
        if node.table:
            return rows
        cumulative = rows.cumsum(axis=2)
        at_most = cumulative[:, -1:] if node.leak else np.ones_like(cumulative[:, :1])
        for cause in reversed(range(len(node.parents))):
            at_most = np.concatenate([at_most, at_most * cumulative[:, cause, None]], axis=1)
        table: Floats = np.diff(at_most, axis=2, prepend=0).clip(0)
        return table

    def compute_posteriors(self, changed: Mapping[str, Floats]) -> list[Posterior]:
        """Return the posterior of each variant. `changed` maps node names to [variant, row, state]."""
        engine = self._engine
        tables = self._base_tables | {name: self._expand_table(name, rows) for name, rows in changed.items()}
        factors = [tables[name][:, self._row_indices[name], self._get_state_indices(name)] for name in engine.core]
        joint = prior = reduce(np.multiply, factors)
        mixing = {name: tables[name][:, self._row_indices[name]] for name in engine.intermediate_slices}
        messages = {name: np.ones((1, table.shape[2])) for name, table in mixing.items()}
        for name in self._observed:
            size = len(engine.network.nodes[name].states)
            if parent := self._parents[name]:
                parent_prior = (prior[:, None] @ mixing[parent])[:, 0]
                messages[parent] = messages[parent] * self._compute_likelihood(name, tables[name], parent_prior)
            elif name in mixing:
                parent_prior = (prior[:, None] @ mixing[name])[:, 0]
                messages[name] = messages[name] * self._compute_likelihood(name, np.eye(size)[None], parent_prior)
            elif name in engine.core:
                joint = joint * self._compute_likelihood(name, np.eye(size)[None, self._get_state_indices(name)], prior)
            else:
                joint = joint * self._compute_likelihood(name, tables[name][:, self._row_indices[name]], prior)
        conditional = np.empty((max(map(len, tables.values())), *engine.mixing.shape))
        for name, states in engine.intermediate_slices.items():
            weighted = mixing[name].transpose(0, 2, 1) * messages[name][:, :, None]
            likelihood = weighted.sum(axis=1)
            joint = joint * likelihood
            conditional[:, states] = weighted / likelihood[:, None].clip(1e-300)
        return list(map(Posterior, joint / joint.sum(axis=1, keepdims=True), conditional, strict=True))

    def _compute_likelihood(self, name: str, table: Floats, prior: Floats) -> Floats:
        """Return the likelihood of the evidence on `name` for each row of `table`, whose probabilities are `prior`."""
        node, item = self._engine.network.nodes[name], self._evidence[name]
        if belief := get_belief(item):
            return _weight_soft_evidence(table, prior, [belief.get(state, np.nan) for state in node.states])
        likelihood: Floats = table @ np.array(list_possible_states(node, item), float)
        return likelihood


def _weight_soft_evidence(likelihood: Floats, prior: Floats, belief: list[float]) -> Floats:
    """Weight `likelihood` by `belief` divided by the finding's marginal in each variant, as `Engine` does."""
    marginal = (prior[:, None, :] @ likelihood)[:, 0]
    unstated = np.isnan(belief)
    stated = np.where(unstated, max(0.0, 1 - np.nansum(belief)), belief)
    divisor = np.where(unstated, marginal[:, unstated].sum(axis=1, keepdims=True), marginal)
    weights = np.divide(stated, divisor, out=np.zeros_like(divisor), where=divisor > 0)
    weighted: Floats = (likelihood @ weights[:, :, None])[:, :, 0]
    return weighted
