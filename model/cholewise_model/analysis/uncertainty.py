"""Uncertainty ranges of model and policy parameters."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from operator import getitem
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from cholewise_model import yaml_io
from cholewise_model.catalog import DISEASES
from cholewise_model.decision.policy import Policy
from cholewise_model.formatting import ACTION_LABELS, format_cause, format_finding, format_list, lowercase_label
from cholewise_model.inference.conditions import find_condition
from cholewise_model.inference.engine import Floats, enumerate_states
from cholewise_model.inference.network import Network
from cholewise_model.learning.node_rows import get_rows, replace_rows

_Z = 1.959964  # an uncertainty factor bounds a 95% interval


class UncertaintyFactors(Struct, frozen=True, forbid_unknown_fields=True):
    printed: float
    from_a_study: float
    other: float
    sourced_amount: float
    assumed_amount: float


@cache
def load_factors() -> UncertaintyFactors:
    text = yaml_io.read_text(yaml_io.DATA_DIRECTORY / "uncertainty.yaml")
    fields = yaml_io.parse_mapping(text, "uncertainty file")
    return yaml_io.convert_value(fields, UncertaintyFactors, "The uncertainty file")


class RowGroup(NamedTuple):
    """Rows of a node that vary together: a table row, equal rows of one origin, a cause's effect or the leak."""

    key: str
    condition: str
    indices: list[int]
    origins: list[str]  # of each state's probability
    factors: list[float]


def list_row_groups(network: Network, name: str) -> list[RowGroup]:
    """Return the groups that partition the rows of the node `name`."""
    node, factors = network.nodes[name], load_factors()
    if node.kind == "cause" and node.table:  # each cause is more or less frequent in all patients alike
        origins = [node.origins.get(state, node.origin) for state in node.states]
        state_factors = [_get_factor(origin) if node.origins else factors.other for origin in origins]
        return [RowGroup("all", "before any finding", list(range(len(node.table))), origins, state_factors)]
    groups: dict[object, RowGroup] = {}
    rows = _describe_table_rows(network, name) if node.table else _describe_noisy_max_rows(network, name)
    for index, ((key, condition, origin, factor), row) in enumerate(zip(rows, get_rows(node), strict=True)):
        group = RowGroup(key, condition, [], [origin] * len(row), [factor] * len(row))
        groups.setdefault((key, *row), group).indices.append(index)
    return list(groups.values())


def _get_factor(source: str) -> float:
    """Return the uncertainty factor of a `source` in a node's `origins`."""
    return load_factors().other if source.startswith(("assumed", "estimated")) else load_factors().from_a_study


def _describe_table_rows(network: Network, name: str) -> Iterator[tuple[str, str, str, float]]:
    """Yield the key, condition, origin and uncertainty factor of each row."""
    node, factors = network.nodes[name], load_factors()
    factor = factors.printed if node.origin in ("Table I", "Table II") else factors.other
    for indices in enumerate_states(len(network.nodes[parent].states) for parent in node.parents):
        states = {parent: network.nodes[parent].states[i] for parent, i in zip(node.parents, indices, strict=True)}
        if key := find_condition(node.origins, states):
            yield key, _format_condition(network, name, key), node.origins[key], _get_factor(node.origins[key])
        else:
            phrases = [format_finding(network.nodes[parent], state) for parent, state in states.items()]
            condition = f"given {format_list(phrases)}" if states else "before any finding"
            yield ", ".join(states.values()) or "prior", condition, node.origin, factor


def _format_condition(network: Network, name: str, condition: str) -> str:
    """Return a `condition` of the node `name` in words."""
    parents = {parent: network.nodes[parent] for parent in network.nodes[name].parents}
    if condition == "default":
        return "in all other patients" if parents else "before any finding"
    labels = {
        state: lowercase_label(format_cause(state)) if parent.kind == "cause" else format_finding(parent, state)
        for parent in parents.values()
        for state in parent.states
    } | {key: lowercase_label(parent.label) for key, parent in parents.items()}
    terms = [" or ".join(labels.get(word, word) for word in term.split("|")) for term in condition.split()]
    return f"given {format_list(terms)}"


def _describe_noisy_max_rows(network: Network, name: str) -> Iterator[tuple[str, str, str, float]]:
    node, factors = network.nodes[name], load_factors()
    reconstructed = node.origin == "reconstructed"
    for i, key in enumerate(node.parents):
        source = node.frequency_from[i] if reconstructed and node.frequency_from else ""
        factor = factors.from_a_study if source and not source.startswith("model estimate") else factors.other
        origin = f"{node.origin} ({source})" if source else node.origin
        yield key, f"caused by {lowercase_label(network.nodes[key].label)}", origin, factor
    if node.leak:
        yield "leak", "with no cause", "assumed" if reconstructed else node.origin, factors.other


def scale_rows(rows: Floats, factors: Floats) -> Floats:
    """Multiply `rows` by `factors` and normalize each row. Zeros remain zero."""
    weights = rows * factors
    normalized: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return normalized


def sample_parameters(network: Network, name: str, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` draws as [draw, row, state], with log odds normally distributed about their stated values."""
    rows, groups = get_rows(network.nodes[name]), list_row_groups(network, name)
    spread = np.log([group.factors for group in groups]) / _Z / np.sqrt(2)
    group_indices = np.empty(len(rows), np.intp)
    for index, group in enumerate(groups):
        group_indices[group.indices] = index
    return scale_rows(rows, np.exp(spread * rng.standard_normal((count, *spread.shape)))[:, group_indices])


def replace_parameters(network: Network, name: str, rows: Floats) -> Network:
    """Return `network` with new `rows` for a temporary `Engine`. Its text and digest are not updated."""
    return replace(network, nodes={**network.nodes, name: replace_rows(network.nodes[name], rows)})


class PolicyParameter(NamedTuple):
    """Policy values that vary together. `value` and `origin` are those of the first of `paths`."""

    name: str
    paths: tuple[str, ...]
    label: str
    origin: str
    value: float
    factor: float


def list_policy_parameters(
    policy: Policy, treatments: tuple[str, ...], tests: tuple[str, ...], patients: list[frozenset[str]]
) -> Iterator[PolicyParameter]:
    """Yield the parameters of `policy` that affect a choice among `treatments` and `tests`.

    `patients` are the sets of diseases to consider.
    """
    overtreatment_paths = [f"treatments.{t}.without_cholecystitis.qalys_lost" for t in treatments if t != "observe"]
    labels = {tuple(overtreatment_paths): "QALYs lost by treating a gallbladder without cholecystitis"}
    for treatment in treatments:
        action = "observing" if treatment == "observe" else lowercase_label(ACTION_LABELS[treatment])
        applicable = {policy.find_condition(treatment, diseases) for diseases in patients}
        for condition in policy.get_outcomes(treatment):
            if condition in applicable and condition.startswith("with_"):
                names = [DISEASES[name].label.lower() for name in condition.removeprefix("with_").split("_and_")]
                path = f"treatments.{treatment}.{condition}.qalys_lost"
                labels[path,] = f"QALYs lost by {action} in {format_list(names)}"
    labels["aversions.complication",] = "Further QALYs lost to a complication"
    labels["aversions.recurrence",] = "Further QALYs lost to a recurrence"
    if tests:
        labels["exchange.dollars_per_qaly",] = "Dollars a QALY"
        labels["exchange.qalys_per_msv",] = "QALYs lost to each mSv"
        labels["exchange.qalys_per_hour",] = "QALYs lost to each hour's delay"
    for test in tests:
        for key, quantity in (("fee_dollars", "fee in dollars"), ("dose_msv", "dose in mSv"), ("delay_hours", "hours")):
            labels[f"examinations.{test}.{key}",] = f"{ACTION_LABELS[test]}, {quantity}"
    fields, factors = msgspec.to_builtins(policy.parameters), load_factors()
    for paths, label in labels.items():
        parameter = reduce(getitem, paths[0].split("."), fields)
        factor = factors.assumed_amount if parameter["source"].startswith("assumed") else factors.sourced_amount
        if parameter["value"]:
            name = paths[0] if len(paths) == 1 else "treatments.*.without_cholecystitis.qalys_lost"
            yield PolicyParameter(name, paths, label, parameter["source"], parameter["value"], factor)


def scale_policy_parameter(policy: Policy, parameter: PolicyParameter, factor: float) -> Policy:
    """Return `policy` with `parameter` scaled by `factor` for a temporary `Diagram`. Its text is not updated."""
    fields = msgspec.to_builtins(policy.parameters)
    for path in parameter.paths:
        entry = reduce(getitem, path.split("."), fields)
        entry["value"] = min(entry["value"] * factor, 1e9)
    return replace(policy, parameters=msgspec.convert(fields, type(policy.parameters)))
