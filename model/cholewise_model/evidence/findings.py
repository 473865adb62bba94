"""Lookup of findings under a network: its own node if it has one, otherwise the catalog's entry."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Literal, Protocol

from msgspec import Struct

from cholewise_model.catalog import DISEASES, FINDINGS, Examination
from cholewise_model.catalog.entries import BINARY, FindingEntry
from cholewise_model.errors import InvalidFindingError
from cholewise_model.evidence.values import Definition, Evidence, quote_value, resolve_value


class HasNodes(Protocol):
    """The part of a network that this package depends on."""

    @property
    def nodes(self) -> Mapping[str, Definition]: ...


class FindingInfo(Struct, frozen=True):
    """The description of a finding that a form needs."""

    name: str
    label: str
    kind: Literal["demographic", "bedside", "lab", "imaging"]
    states: tuple[str, ...] = BINARY
    unit: str | None = None
    plausible: tuple[float, float] | None = None
    examination: Examination | None = None
    outside: bool = False  # the network has no node for it, so it never changes a probability


def get_definitions(network: HasNodes) -> dict[str, Definition]:
    """Return the nodes of `network`, then the catalog's other findings."""
    return {**network.nodes, **{name: entry for name, entry in FINDINGS.items() if name not in network.nodes}}


def list_findings(network: HasNodes) -> tuple[FindingInfo, ...]:
    """Return every observable finding: those of `network`, then the catalog's others."""
    return tuple(
        FindingInfo(
            name,
            definition.label,
            definition.kind,
            definition.states,
            definition.measure.unit if definition.measure else None,
            definition.measure.plausible if definition.measure else None,
            definition.examination,
            name not in network.nodes,
        )
        for name, definition in get_definitions(network).items()
        if definition.kind not in ("disease", "cause", "intermediate")
    )


def get_definition(network: HasNodes, name: str) -> Definition:
    """Return the node or catalog entry for `name`. Raise InvalidFindingError if there is neither."""
    if definition := network.nodes.get(name) or FINDINGS.get(name):
        return definition
    names = [finding.name for finding in list_findings(network)]
    matches = get_close_matches(str(name)[:64].lower(), names, n=1)
    hint = f"Did you mean {matches[0]}?" if matches else f"The findings are {', '.join(names)}."
    raise InvalidFindingError(f"There is no finding named {quote_value(name)}. {hint}")


def get_display_definition(network: HasNodes, name: str) -> Definition:
    """Return a definition for any `name`, since stored advice may name a node of another network."""
    definition = network.nodes.get(name) or FINDINGS.get(name) or DISEASES.get(name)
    return definition or FindingEntry(name=name, label=name.replace("_", " ").capitalize(), kind="bedside")


def resolve_finding(network: HasNodes, name: str, value: object) -> Evidence:
    """Validate `value` for the finding `name`, and return it in its canonical spelling with its state."""
    return Evidence(*resolve_value(network.nodes.get(name) or get_definition(network, name), name, value))
