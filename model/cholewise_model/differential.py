"""The differential diagnosis: the probability that each cause is the primary one."""

import numpy as np

from cholewise_model.catalog.roles import DISEASE_ROLES
from cholewise_model.inference.engine import Engine, Floats, Posterior, multiply_vector
from cholewise_model.recommendation import CauseProbability

_SCALE = 10_000  # probabilities have four decimal places
_NO_DISEASE = "nonspecific"


class Differential:
    """`rows` gives each cause's share of each joint state.

    In a network without a cause node, the diseases of a joint state share it equally.
    """

    def __init__(self, engine: Engine) -> None:
        network = engine.network
        if network.cause:
            self.causes, self.rows = network.nodes[network.cause].states, engine.likelihood[network.cause]
            return
        diseases = [name for name in engine.diseases if name not in DISEASE_ROLES["no_diagnosis"]]
        present = np.array([engine.likelihood[name][1] for name in diseases])
        shares: Floats = np.vstack([present, ~present.any(axis=0)])
        self.causes, self.rows = (*diseases, _NO_DISEASE), shares / shares.sum(axis=0)

    def rank_causes(self, posterior: Posterior) -> tuple[CauseProbability, ...]:
        """Return every cause, most probable first. The rounded probabilities sum to 1."""
        probabilities = multiply_vector(self.rows, posterior.joint).tolist()
        ranked = sorted(zip(probabilities, self.causes, strict=True), reverse=True)
        counts = [int(probability * _SCALE) for probability, _ in ranked]
        # Largest remainders round up, which keeps the order and each error under 1 / _SCALE.
        by_remainder = sorted(range(len(ranked)), key=lambda index: counts[index] - ranked[index][0] * _SCALE)
        for index in by_remainder[: _SCALE - sum(counts)]:
            counts[index] += 1
        return tuple(
            [CauseProbability(cause, count / _SCALE) for (_, cause), count in zip(ranked, counts, strict=True)]
        )
