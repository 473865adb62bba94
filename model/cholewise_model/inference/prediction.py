"""What the network predicts with one finding more or one finding less."""

from collections.abc import Iterable, Sequence

import numpy as np

from cholewise_model.inference.engine import Engine, Floats, Posterior
from cholewise_model.inference.merged_states import MergedPosterior, MergedStates

_EPSILON = 1e-70  # replaces zero, so that a finding can be divided out of a product


class Predictor:
    """Predicts the unrecorded findings among `names`. `slices` gives each finding's rows in a prediction."""

    def __init__(self, engine: Engine, names: Iterable[str]) -> None:
        joint_count, start = len(engine.joint_states), 0
        direct_rows, message_rows = [np.empty((0, joint_count))], [np.empty((0, len(engine.mixing)))]
        self.slices: dict[str, slice] = {}
        for name in sorted(names, key=lambda name: bool(engine.network.get_intermediate(name))):
            rows = engine.rows[name]
            self.slices[name] = slice(start, start := start + len(rows))
            if parent := engine.network.get_intermediate(name):
                states = engine.intermediate_slices[parent]
                message_rows.append(np.zeros((len(rows), len(engine.mixing))))
                message_rows[-1][:, states] = rows[:, joint_count:][:, states]
            else:
                direct_rows.append(rows[:, :joint_count])
        self._direct_rows, self._message_rows = np.vstack(direct_rows), np.vstack(message_rows)

    def predict_states(self, posterior: Posterior, events: Floats) -> Floats:
        """Return P(state of a finding, event | recorded findings) as [state row, event].

        `events` is [event, joint state]: an indicator of a disease, or any weight such as a loss.
        """
        weights = events * posterior.joint
        direct: Floats = np.einsum("sw,ew->se", self._direct_rows, weights)
        if not len(self._message_rows):
            return direct
        intermediate = np.einsum("kw,ew->ek", posterior.conditional, weights)
        return np.concatenate([direct, np.einsum("sk,ek->se", self._message_rows, intermediate)])


def compute_without_each(
    merged: MergedStates, names: Sequence[str], factors: Floats, events: Floats, posterior: MergedPosterior
) -> Floats:
    """Return the unnormalized probability of `events` with each of `names` left out, as [finding, event].

    `factors` holds the rows of `names` and gave `posterior`. `events` is [event, joint state], and does not depend on
    age or sex. The last row of the result leaves nothing out.
    """
    engine, joint_count = merged.full_engine, len(posterior.full_joint)
    direct = [index for index, name in enumerate(names) if name not in engine.message_names]
    direct.append(len(names))  # the prior
    rows, messages = factors[direct, :joint_count], factors[:, joint_count:]
    rows += _EPSILON
    if np.count_nonzero(messages) < messages.size:
        posterior = merged.combine_factors(factors + _EPSILON)
        joint = posterior.full_joint
    else:
        joint = np.multiply.reduce(rows) * posterior.message
        joint /= np.add.reduce(joint)
    rows[-1] = 1.0
    masses: Floats = np.einsum("nw,ew->ne", np.divide(joint, rows, out=rows), events)
    if len(direct) == len(factors):
        return masses
    mask = engine.intermediate_masks.take([*map(engine.node_indices.__getitem__, names), 0], axis=0)
    weights = merged.select_columns(events) * merged.sum_groups(joint)
    intermediate = np.einsum("kw,ew->ek", posterior.conditional, weights)
    all_masses: Floats = np.einsum("nk,ek->ne", mask / (messages + _EPSILON), intermediate)
    all_masses[direct] = masses
    return all_masses
