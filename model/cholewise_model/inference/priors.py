"""Adjustment of a network to a site's disease prevalences."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter

import numpy as np

from cholewise_model.errors import InvalidFileError
from cholewise_model.inference.engine import Engine, Floats, compile_network, compute_conditional, expand_table
from cholewise_model.inference.network import Network

_MAX_ROUNDS = 8
_FITTING_ITERATIONS = 200
_INCOMPATIBLE = "The priors of {} cannot hold together in a model with one primary cause for each patient."


def apply_priors(network: Network, prevalences: Mapping[str, float]) -> Network:
    """Return a copy of `network` in which each disease in `prevalences` has that marginal probability.

    The odds in all rows of a disease's table are multiplied by one factor, which preserves odds ratios. Parents are
    adjusted first, so that a later adjustment cannot change an earlier prevalence. A disease that follows from the
    primary cause is adjusted through the odds of that cause.
    """
    for name, prevalence in prevalences.items():
        if name not in network.diseases:
            raise InvalidFileError(f"A prior is set for {name[:64]!r}; the diseases are {', '.join(network.diseases)}.")
        if not 1e-6 <= prevalence <= 1 - 1e-6:
            raise InvalidFileError(f"The prior of {name} must be above 0 and below 1.")
    causes = _find_defining_causes(network, prevalences)
    if not causes:
        return _scale_disease_odds(network, prevalences)
    others = {name: prevalence for name, prevalence in prevalences.items() if name not in causes}
    adjusted = network
    for _ in range(_MAX_ROUNDS):  # gallstones and the causes change each other's prevalence slightly
        adjusted = _scale_disease_odds(_scale_cause_odds(adjusted, causes, prevalences), others)
        marginals = Engine(adjusted).marginals
        if all(abs(marginals[name][1] - prevalence) < 1e-6 for name, prevalence in prevalences.items()):
            break
    else:
        raise InvalidFileError(_INCOMPATIBLE.format(", ".join(prevalences)))
    changed = [name for name, node in network.nodes.items() if node != adjusted.nodes[name]]
    origins = {name: {"origin": f"{network.nodes[name].origin}, moved to the policy's priors"} for name in changed}
    return adjusted.changed(origins)


def _find_defining_causes(network: Network, names: Iterable[str]) -> dict[str, Floats]:
    """Return, for each disease in `names` that some primary causes imply, an indicator of those causes."""
    if not network.cause:
        return {}
    engine = compile_network(network)
    cause_rows = engine.likelihood[network.cause]
    indicators = {name: 1.0 * (cause_rows @ engine.likelihood[name][0] == 0) for name in names}
    return {name: indicator for name, indicator in indicators.items() if indicator.any()}


def _scale_cause_odds(network: Network, causes: Mapping[str, Floats], prevalences: Mapping[str, float]) -> Network:
    """Return `network` with its table of causes fitted to `prevalences` by iterative proportional fitting."""
    engine, name = Engine(network), str(network.cause)
    node, table = network.nodes[name], expand_table(network, name)
    parents = engine.joint_states[:, [engine.core.index(parent) for parent in node.parents]]
    rows = compute_conditional(node, parents, [len(network.nodes[parent].states) for parent in node.parents])
    states, weights = engine.joint_states[:, engine.core.index(name)], np.ones(len(node.states))
    for _ in range(_FITTING_ITERATIONS):
        for disease, indicator in causes.items():
            prior = engine.prior * weights[states] / np.einsum("ws,s->w", rows, weights)
            current, target = np.add.reduce(prior * engine.likelihood[disease][1]), prevalences[disease]
            weights = weights * np.where(indicator, target * (1 - current) / (current * (1 - target)), 1)
            weights = (weights / weights.max()).clip(1e-12)
    table = table * weights
    return network.changed({name: {"table": table / table.sum(axis=1, keepdims=True)}})


def _scale_disease_odds(network: Network, prevalences: Mapping[str, float]) -> Network:
    for name in TopologicalSorter({key: node.parents for key, node in network.nodes.items()}).static_order():
        if name in prevalences:
            odds = expand_table(network, name) * [1, _solve_odds_factor(network, name, prevalences[name])]
            origin = f"{network.nodes[name].origin}, moved to a prevalence of {prevalences[name]:g}"
            table = odds / odds.sum(axis=1, keepdims=True)
            network = network.changed({name: {"table": table, "noisy_max": (), "leak": (), "origin": origin}})
    return network


def _solve_odds_factor(network: Network, name: str, target: float) -> float:
    engine, node = Engine(network), network.nodes[name]
    parents = engine.joint_states[:, [engine.core.index(parent) for parent in node.parents]]
    absent, present = compute_conditional(node, parents, [len(network.nodes[p].states) for p in node.parents]).T
    low, high = 1e-15, 1e15
    for _ in range(64):  # bisection, as the prevalence rises with the factor
        factor = (low * high) ** 0.5
        prevalence = np.add.reduce(engine.prior * present * factor / (present * factor + absent))
        low, high = (factor, high) if prevalence < target else (low, factor)
    if abs(prevalence - target) > 1e-9:
        raise InvalidFileError(f"The model's table for {name} cannot be moved to a prevalence of {target:g}.")
    return float(factor)
