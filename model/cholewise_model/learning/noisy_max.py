"""Fit a noisy-MAX node to counts without expanding it into a table."""

import numpy as np

from cholewise_model.inference.engine import Floats


def fit_causes(counts: Floats, active: Floats, start: Floats, prior: Floats | float, steps: int) -> Floats:
    """Run `steps` of EM over the latent state that each cause produces, and return the parameters.

    `counts` is [combination, state]; `active` is [combination, cause], 1 where the cause is present; `start`, the
    pseudo-counts `prior` and the result are [cause, state]. A leak is an always active cause. Zeros in `start`
    remain.
    """
    present = active[:, :, None]
    others = ~np.eye(len(start), dtype=bool)[None, :, :, None]
    causes = start
    for _ in range(steps):
        at_most = np.where(present, causes.cumsum(axis=1), 1.0)
        rest_at_most = np.where(others, at_most[:, None], 1.0).prod(axis=2)
        probability = np.diff(at_most.prod(axis=1), axis=1, prepend=0)
        weight = np.divide(counts, probability, out=np.zeros_like(probability), where=probability > 0)[:, None]
        # A cause produced state k if k was observed and no other cause exceeded it, or if another cause exceeded k.
        by_rest = weight * np.diff(rest_at_most, axis=2, prepend=0)
        above = by_rest[:, :, ::-1].cumsum(axis=2)[:, :, ::-1] - by_rest
        expected = causes * (present * (weight * rest_at_most + above)).sum(axis=0).clip(0) + prior
        causes = expected / expected.sum(axis=1, keepdims=True)
    return causes
