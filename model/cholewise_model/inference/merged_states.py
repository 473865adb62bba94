"""Merging of joint states that no later calculation can tell apart."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholewise_model.inference.engine import Engine, Floats, Posterior, normalize_joint


def group_columns(table: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the group of each column of `table`, where equal columns share one, and each group's first column."""
    group_by_column: dict[bytes, int] = {}
    columns = np.ascontiguousarray(table.T).view(f"V{len(table) * table.itemsize}").ravel().tolist()  # as bytes
    groups = np.array([group_by_column.setdefault(column, len(group_by_column)) for column in columns])
    return groups, np.unique(groups, return_index=True)[1]


class MergedPosterior(Posterior, frozen=True):
    full_joint: Floats  # `joint` before merging
    message: Floats  # P(findings of the intermediate nodes | joint state), before merging


class MergedStates:
    """The joint states of an engine with age and sex summed out: 56 instead of 336 in `biliary`.

    `engine` serves predictions from a merged posterior. It cannot take evidence.
    """

    def __init__(self, engine: Engine) -> None:
        names = [name for name, node in engine.network.nodes.items() if node.kind != "demographic"]
        self.full_engine = engine
        self._groups, self._samples = group_columns(np.vstack([engine.likelihood[name] for name in names]))
        columns = np.concatenate([self._samples, len(engine.prior) + np.arange(len(engine.mixing))])
        self.engine = merged = copy(engine)
        merged.joint_states, merged.prior = engine.joint_states[self._samples], self.sum_groups(engine.prior)
        merged.likelihood = {name: self.select_columns(engine.likelihood[name]) for name in names}
        merged.rows = {name: engine.rows[name].take(columns, axis=1) for name in names}
        merged.mixing, merged.present = self.select_columns(engine.mixing), self.select_columns(engine.present)

    def sum_groups(self, probabilities: Floats) -> Floats:
        """Return the sum of `probabilities`, one for each joint state, over each merged state."""
        sums: Any = np.bincount(self._groups, probabilities)
        return sums  # type: ignore[no-any-return]

    def select_columns(self, rows: Floats) -> Floats:
        """Return `rows` as [row, merged state]. They are [row, joint state], and do not depend on age or sex."""
        return rows.take(self._samples, axis=1)

    def merge_posterior(self, posterior: Posterior) -> Posterior:
        return Posterior(self.sum_groups(posterior.joint), self.select_columns(posterior.conditional))

    def expand_posterior(self, posterior: MergedPosterior) -> Posterior:
        return Posterior(posterior.full_joint, posterior.conditional.take(self._groups, axis=1))

    def combine_factors(self, factors: Floats) -> MergedPosterior:
        """Return the result of `Engine.combine_factors`, summing the intermediate nodes out once for each group."""
        product = np.multiply.reduce(factors, axis=0)
        conditional, message = self.engine.sum_out_intermediates(product[len(self._groups) :])
        message = message.take(self._groups)
        joint = normalize_joint(product[: len(self._groups)] * message)
        return MergedPosterior(self.sum_groups(joint), conditional, joint, message)
