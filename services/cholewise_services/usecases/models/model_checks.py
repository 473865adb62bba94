"""Checks that a network can advise on every case that the feed and bedside entries can produce."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from cholewise_model import catalog
from cholewise_model.advisor import Advisor
from cholewise_model.decision.policy import Policy
from cholewise_model.errors import CholewiseError
from cholewise_model.evidence.case import Case, Finding
from cholewise_model.evidence.values import resolve_value
from cholewise_model.inference.engine import expand_table
from cholewise_model.inference.network import Network, Node

RANDOM_CASE_COUNT = 200
_ADULT_AGES = (30.0, 60.0, 80.0)
_UNOBSERVED_KINDS = ("disease", "cause", "intermediate")


@lru_cache(maxsize=8)  # a network is usually validated for shadow, then for promotion
def validate_network(network: Network, policy: Policy) -> None:
    """Raise unless `network` reads a subset of the catalog's findings, as declared, and solves every test case."""
    nodes = {name: node for name, node in network.nodes.items() if node.kind not in _UNOBSERVED_KINDS}
    try:
        for name, node in nodes.items():
            _validate_node(name, node)
        _solve_cases(Advisor(network, policy), nodes)
    except CholewiseError as error:
        raise CholewiseError(f"{network.name} version {network.version} cannot advise here. {error}") from None


def _validate_node(name: str, node: Node) -> None:
    if (entry := catalog.FINDINGS.get(name)) is None:
        raise CholewiseError(f"{name} is not a finding in the catalog, so no encounter can record it.")
    if name == "age":  # its bands may differ, if the catalog's state names stay readable as open ranges
        for state in entry.states:
            resolve_value(node, name, state)
    elif entry.states and node.states != entry.states:
        raise CholewiseError(f"The states of {name} must be {', '.join(entry.states)}, in that order.")
    if (node.kind, node.examination) != (entry.kind, entry.examination):
        examination = f", from {entry.examination}" if entry.examination else ""
        raise CholewiseError(f"{name} must be of kind {entry.kind}{examination}.")
    if expected := entry.measure:
        (low, high), actual = expected.plausible, node.measure
        if not actual or actual.unit != expected.unit or actual.plausible[0] > low or actual.plausible[1] < high:
            raise CholewiseError(f"{name} must take any number from {low:g} to {high:g} in {expected.unit}.")


def _solve_cases(advisor: Advisor, nodes: Mapping[str, Node]) -> None:
    """Raise if zeros in the network's tables make a case impossible, which would leave a patient without advice."""
    for findings in _generate_cases(advisor.network, nodes):
        try:
            advisor.solve(Case({name: Finding(value) for name, value in findings.items()}))
        except CholewiseError as error:
            description = ", ".join(f"{name}={value}" for name, value in findings.items())
            raise CholewiseError(f"It fails on {description}: {error}") from None


def _generate_cases(network: Network, nodes: Mapping[str, Node]) -> Iterator[dict[str, str | float]]:
    """Yield every pair of values of the findings that can exclude a joint state, then seeded complete cases."""
    values: dict[str, Sequence[str | float]] = {name: node.states for name, node in nodes.items()}
    values["age"] = _ADULT_AGES
    core = network.core
    excluding = [name for name in nodes if name in core or not expand_table(network, name).all()]
    for pair in itertools.combinations(excluding, min(2, len(excluding))):
        for combination in itertools.product(*(values[name] for name in pair)):
            yield dict(zip(pair, combination, strict=True))
    rng = random.Random(0)
    for _ in range(RANDOM_CASE_COUNT):
        yield {name: rng.choice(options) for name, options in values.items()}
