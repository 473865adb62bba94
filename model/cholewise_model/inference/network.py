"""The diagnostic network and its file format. Imports no NumPy."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from cholewise_model import yaml_io
from cholewise_model.catalog import FINDINGS, Examination
from cholewise_model.catalog.entries import Kind, Measure
from cholewise_model.errors import InvalidFileError

PAPER_MODEL = "haddawy-1994"
DEFAULT_MODEL = "biliary"
CHALLENGER_MODEL = "meta-analytic-2024"
PACKAGED_MODELS = (DEFAULT_MODEL, PAPER_MODEL, CHALLENGER_MODEL)
MAX_NODES = 100
MAX_STATES = 16
MAX_JOINT_STATES = 4096  # of the core nodes, not counting those that the tables rule out

Rows = tuple[tuple[float, ...], ...]


class Node(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    label: str
    kind: Kind
    examination: Examination | None = None
    states: tuple[str, ...]  # the normal state first
    measure: Measure | None = None
    parents: tuple[str, ...] = ()
    origin: str
    origins: dict[str, str] = {}  # of the rows of `table`, by condition (conditions.py); by state for kind `cause`
    table: Rows = ()  # a row for each combination of the parents' states, last parent fastest
    noisy_max: Rows = ()  # or a row for each parent: what that cause alone produces
    leak: tuple[float, ...] = ()  # what is produced with no cause present
    frequency: Rows = ()  # a row for each parent: what `noisy_max` was fitted to
    frequency_from: tuple[str, ...] = ()


class _NetworkFile(Struct, forbid_unknown_fields=True):
    name: str
    version: str
    nodes: dict[str, dict[str, Any]]
    description: str = ""


@dataclass(frozen=True)
class Network:
    """Two networks are equal when their files are. `nodes` is in file order."""

    name: str
    version: str
    sha256: str
    description: str = field(compare=False, repr=False)
    text: str = field(compare=False, repr=False)
    nodes: Mapping[str, Node] = field(compare=False, repr=False)

    @property
    def diseases(self) -> tuple[str, ...]:
        return tuple(name for name, node in self.nodes.items() if node.kind == "disease")

    @property
    def cause(self) -> str | None:
        """The node whose states are the primary causes of the illness, if there is one."""
        return next((name for name, node in self.nodes.items() if node.kind == "cause"), None)

    @property
    def intermediates(self) -> tuple[str, ...]:
        """The nodes that join correlated findings. Inference sums each out for every joint state of the core."""
        return tuple(name for name, node in self.nodes.items() if node.kind == "intermediate")

    @property
    def core(self) -> tuple[str, ...]:
        """The nodes that inference enumerates; given these, only an intermediate node joins two findings."""
        parents = {parent for node in self.nodes.values() for parent in node.parents}
        return tuple(
            name
            for name, node in self.nodes.items()
            if node.kind in ("disease", "cause") or (name in parents and node.kind != "intermediate")
        )

    def get_intermediate(self, name: str) -> str | None:
        """Return the intermediate node that is the parent of the node `name`, if it has one."""
        return next((parent for parent in self.nodes[name].parents if self.nodes[parent].kind == "intermediate"), None)

    def changed(
        self,
        nodes: Mapping[str, Node | Mapping[str, Any]] | None = None,
        *,
        name: str | None = None,
        version: str | None = None,
        description: str | None = None,
    ) -> Network:
        """Return a validated copy with its own text and digest. `nodes` holds complete nodes or changed fields:

        network.changed({"appendicitis": {"table": [[0.8, 0.2]], "origin": "local audit"}}, version="2")
        """
        merged = dict(self.nodes)
        for key, node in (nodes or {}).items():
            if not isinstance(node, Node):
                fields = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in node.items()}
                if "table" in fields:
                    fields.setdefault("origins", {})
                node = msgspec.structs.replace(merged[key], **fields)
            merged[key] = node
        new_description = self.description if description is None else description
        return build_network(name or self.name, version or self.version, merged, new_description)


def build_network(name: str, version: str, nodes: Mapping[str, Node], description: str = "") -> Network:
    """Return a validated network whose `text` is its YAML file."""
    states = {key: node.states for key, node in nodes.items()}
    node_fields = {}
    for key, node in nodes.items():
        fields = node_fields[key] = msgspec.to_builtins(node, enc_hook=float)
        for field_name, labels in _build_row_labels(key, node.parents, states, bool(node.table)).items():
            if len(fields.get(field_name, ())) == len(labels):
                fields[field_name] = dict(zip(labels, fields[field_name], strict=True))
    return parse_network(
        yaml_io.dump_yaml({"name": name, "version": version, "description": description, "nodes": node_fields})
    )


def load_network(path: Path | str | None = None) -> Network:
    """Load the packaged model named `path`, or else the file at `path`. None gives the paper's network."""
    name = str(path or PAPER_MODEL)
    return _load_packaged_network(name) if name in PACKAGED_MODELS else parse_network(yaml_io.read_text(Path(name)))


def get_packaged_path(name: str) -> Path:
    return yaml_io.DATA_DIRECTORY / f"{name}.yaml"


@cache
def _load_packaged_network(name: str) -> Network:
    return parse_network(yaml_io.read_text(get_packaged_path(name)))


def parse_network(text: str) -> Network:
    file = yaml_io.convert_value(yaml_io.parse_mapping(text, "model file"), _NetworkFile, "The model file")
    if len(file.nodes) > MAX_NODES:
        raise InvalidFileError(f"The model has more than the limit of {MAX_NODES} nodes.")
    states = {key: _parse_names(key, fields, "states") for key, fields in file.nodes.items()}
    nodes = {key: _parse_node(key, fields, states) for key, fields in file.nodes.items()}
    digest = hashlib.sha256(text.encode()).hexdigest()
    network = Network(file.name, file.version, digest, file.description, text, nodes)
    try:
        TopologicalSorter({key: node.parents for key, node in nodes.items()}).prepare()
    except CycleError as error:
        raise InvalidFileError(f"The model has a cycle: {' → '.join(error.args[1])}.") from None
    if not network.diseases:
        raise InvalidFileError("The model has no node of kind `disease`.")
    if sum(node.kind == "cause" for node in nodes.values()) > 1:
        raise InvalidFileError("The model has more than one node of kind `cause`.")
    hidden = {*network.core, *network.intermediates}
    for key, node in nodes.items():
        if intermediate := network.get_intermediate(key):
            is_leaf = len(node.parents) == 1 and key not in hidden
            _require_condition(is_leaf, key, f"a child of {intermediate} must be a finding with no other arc")
    list_joint_states(network)
    return network


def list_joint_states(network: Network) -> list[tuple[int, ...]]:
    """Return the joint states of `network.core` as state indices, in lexicographic order.

    If there are more than MAX_JOINT_STATES, omit those with a zero prior, and raise if too many remain.
    """
    nodes, core = network.nodes, network.core
    if math.prod(len(nodes[name].states) for name in core) <= MAX_JOINT_STATES:
        return list(itertools.product(*(range(len(nodes[name].states)) for name in core)))
    order = list(TopologicalSorter({name: nodes[name].parents for name in core}).static_order())
    assignments: list[tuple[int, ...]] = [()]
    for name in order:
        node, extended = nodes[name], list[tuple[int, ...]]()
        parents = [(order.index(parent), len(nodes[parent].states)) for parent in node.parents]
        for assignment in assignments:
            row_index = 0
            for column, size in parents:
                row_index = row_index * size + assignment[column]
            row = node.table[row_index] if node.table else [1.0] * len(node.states)
            extended += [(*assignment, state) for state, probability in enumerate(row) if probability]
        if len(assignments := extended) > MAX_JOINT_STATES:
            raise InvalidFileError(
                f"The model's diseases and nodes with children have more than the limit of {MAX_JOINT_STATES} "
                "joint states."
            )
    columns = [order.index(name) for name in core]
    return sorted(tuple([assignment[column] for column in columns]) for assignment in assignments)


def _require_condition(condition: object, key: str, problem: str) -> None:
    if not condition:
        raise InvalidFileError(f"Model node {key}: {problem}.")


def _parse_names(key: str, fields: Mapping[str, Any], field_name: str) -> tuple[str, ...]:
    names = yaml_io.convert_value(fields.get(field_name, ()), tuple[str, ...], f"Model node {key}, {field_name}")
    _require_condition(len(set(names)) == len(names), key, f"`{field_name}` repeats a name")
    _require_condition(
        field_name != "states" or 2 <= len(names) <= MAX_STATES, key, f"it needs from 2 to {MAX_STATES} states"
    )
    return names


def _build_row_labels(
    key: str, parents: tuple[str, ...], states: Mapping[str, tuple[str, ...]], has_table: bool
) -> dict[str, list[str]]:
    """Return the ordered row labels of each tabular field of the node `key`."""
    for parent in parents:
        _require_condition(parent in states, key, f"its parent {parent} is not in the model")
    labels = {field_name: list(parents) for field_name in ("noisy_max", "frequency", "frequency_from") if parents}
    if has_table:
        size = math.prod(len(states[parent]) for parent in parents)
        _require_condition(
            size <= MAX_JOINT_STATES, key, f"its parents have more than the limit of {MAX_JOINT_STATES} joint states"
        )
        labels["table"] = [", ".join(row) or "prior" for row in itertools.product(*(states[p] for p in parents))]
    return labels


def _parse_node(key: str, fields: Mapping[str, Any], states: Mapping[str, tuple[str, ...]]) -> Node:
    for name in (key, *states[key]):
        _require_condition(re.fullmatch(r"[a-z0-9_]{1,64}", name), key, f"write {name!r} in a-z, 0-9 and underscores")
    positional_fields = dict(fields)
    for field_name, labels in _build_row_labels(
        key, _parse_names(key, fields, "parents"), states, "table" in fields
    ).items():
        rows = fields.get(field_name)
        if isinstance(rows, dict):
            _require_condition(
                set(rows) == set(labels), key, f"`{field_name}` needs exactly these rows: {'; '.join(labels[:32])}"
            )
            positional_fields[field_name] = [rows[label] for label in labels]
        elif isinstance(rows, list):
            _require_condition(
                len(rows) == len(labels), key, f"`{field_name}` needs {len(labels)} rows, not {len(rows)}"
            )
    node = yaml_io.convert_value(positional_fields, Node, f"Model node {key}")
    _validate_node(key, node, states)
    return node


def _validate_node(key: str, node: Node, states: Mapping[str, tuple[str, ...]]) -> None:
    _require_condition(bool(node.table) != bool(node.noisy_max), key, "give either `table` or `noisy_max`")
    _require_condition(node.noisy_max or not node.leak, key, "`leak` belongs with `noisy_max`")
    if node.noisy_max:
        binary = node.parents and all(len(states[parent]) == 2 for parent in node.parents)
        _require_condition(binary, key, "`noisy_max` needs parents of two states each")
    for row in (*node.table, *node.noisy_max, *([node.leak] if node.leak else ())):
        _require_condition(
            len(row) == len(node.states), key, f"the row {list(row[:20])} needs a probability for each state"
        )
        _require_condition(all(0 <= p <= 1 for p in row), key, f"the row {list(row)} holds a number outside 0 to 1")
        _require_condition(abs(sum(row) - 1) <= 1e-6, key, f"the row {list(row)} sums to {sum(row):.7g}, not 1")
    _require_condition(
        node.kind != "disease" or node.states == ("absent", "present"), key, "states must be [absent, present]"
    )
    _require_condition(node.kind == "imaging" or not node.examination, key, "`examination` goes with kind `imaging`")
    has_examination = node.kind != "imaging" or node.examination or (key in FINDINGS and not FINDINGS[key].examination)
    _require_condition(has_examination, key, "`examination` goes with kind `imaging`")
    if node.measure and (error := node.measure.find_error(len(node.states))):
        raise InvalidFileError(f"Model node {key}: {error}.")
