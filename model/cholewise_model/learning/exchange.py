"""Import and export BIF, XDSL (GeNIe) and Hugin NET files with pgmpy.

These formats hold only nodes, states and full tables. Labels, units, kinds and origins come from a template network.
"""

import hashlib
import re
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from msgspec.structs import replace
from pgmpy.readwrite import BIFReader, BIFWriter, NETReader, NETWriter, XDSLReader, XDSLWriter

from cholewise_model import yaml_io
from cholewise_model.catalog.entries import BINARY
from cholewise_model.errors import InvalidFileError
from cholewise_model.inference.engine import Floats, expand_table
from cholewise_model.inference.network import (
    MAX_JOINT_STATES,
    MAX_NODES,
    MAX_STATES,
    PACKAGED_MODELS,
    Network,
    Node,
    build_network,
    load_network,
)
from cholewise_model.pgmpy_form import to_pgmpy
from cholewise_model.tabular import cells

WRITERS = {".bif": BIFWriter, ".xdsl": XDSLWriter, ".net": NETWriter}
ROW_SUM_TOLERANCE = 1e-3  # for rows that another tool has rounded
_DECLARATION = re.compile(r"^[ \t]*(?:variable|(?:discrete )?node|decision|utility)\s", re.MULTILINE)
_PRESENCE = {**dict.fromkeys(cells.YES, "present"), **dict.fromkeys(cells.NO, "absent")}


class _BifReader(BIFReader):  # type: ignore[misc]
    """Builds pgmpy's grammars once in a process. They list every Unicode letter, which takes about 2 s."""

    get_variable_grammar = staticmethod(cache(partial(BIFReader.get_variable_grammar, None)))
    get_probability_grammar = staticmethod(cache(partial(BIFReader.get_probability_grammar, None)))


class _NetReader(NETReader):  # type: ignore[misc]
    def get_states(self) -> dict[str, list[str]]:
        """Scan the file once. pgmpy scans it once for each node, which takes quadratic time."""
        matches = (match.statenames for match, *_ in self.state_expr.scan_string(self.network))
        return {name: [state.replace('"', "") for state in next(matches)] for name in self.variable_names}


def _get_format(path: Path) -> str:
    if path.suffix.lower() not in WRITERS:
        raise InvalidFileError(f"{path}: the name must end in {', '.join(WRITERS)}, which gives the format.")
    return path.suffix.lower()


def export_network(network: Network, path: Path) -> None:
    model = to_pgmpy(network)
    model.name = _to_snake_case(network.name)
    writer = WRITERS[_get_format(path)](model)
    if isinstance(writer, XDSLWriter):
        for state in writer.root.iter("state"):
            state.set("id", re.sub(r"^(?=\d)", "s_", state.get("id")))  # GeNIe's identifiers start with a letter
    try:
        writer.write(str(path))
    except OSError as error:
        raise InvalidFileError(f"Cannot write {path}: {error.strerror}.") from None


def find_closest_model(names: Collection[str]) -> Network:
    """Return the packaged model whose node names differ least from `names`; of two, the earlier packaged one."""
    return min(map(load_network, PACKAGED_MODELS), key=lambda network: len(network.nodes.keys() ^ set(names)))


def import_network(path: Path, like: Network | None = None, diseases: Collection[str] = ()) -> Network:
    """Read `path`, copying node metadata by name from `like`, or else from the closest packaged model.

    New nodes are bedside findings unless they are in `diseases`.
    """
    suffix, text = _get_format(path), yaml_io.read_text(path)
    tables = {_to_snake_case(cpd.variable): cpd for cpd in _parse_cpds(path, suffix, text)}
    like = like or find_closest_model(tables)
    if unknown := set(map(_to_snake_case, diseases)) - tables.keys():
        raise InvalidFileError(f"{path} has no node named {', '.join(sorted(unknown))}.")
    source = f"{path.name} (SHA-256 {hashlib.sha256(text.encode()).hexdigest()[:12]})"
    file_states = {
        name: _normalize_states(cpd.state_names[cpd.variable], like.nodes.get(name)) for name, cpd in tables.items()
    }
    templates = {
        name: like.nodes.get(name) or _create_node(name, file_states[name], name in map(_to_snake_case, diseases))
        for name in tables
    }
    if not any(node.kind == "disease" for node in templates.values()):
        raise InvalidFileError(f"{path}: say which of these nodes are diseases (--disease): {', '.join(tables)}.")
    for name, node in templates.items():
        if sorted(file_states[name]) != sorted(node.states):
            raise InvalidFileError(
                f"{path}: {name} has the states {', '.join(file_states[name])}; name them {', '.join(node.states)}."
            )
    nodes = {}
    for name in dict.fromkeys([*(known for known in like.nodes if known in tables), *tables]):
        family = [_to_snake_case(variable) for variable in tables[name].variables]
        parents = templates[name].parents if set(family[1:]) == set(templates[name].parents) else tuple(family[1:])
        state_order = [[file_states[member].index(state) for state in templates[member].states] for member in family]
        values = tables[name].values[np.ix_(*state_order)]
        table = _normalize_table(name, values.transpose([family.index(member) for member in (*parents, name)]))
        same_parents = name in like.nodes and parents == templates[name].parents
        if same_parents and abs(table - expand_table(like, name)).max() < 1e-7:
            nodes[name] = templates[name]  # unchanged, so it retains its origin and noisy-MAX form
            continue
        node = replace(templates[name], origin=f"imported from {source}", origins={}, frequency=(), frequency_from=())
        nodes[name] = replace(node, parents=parents, table=tuple(map(tuple, table.tolist())), noisy_max=(), leak=())
    return build_network(path.stem, "1", nodes, f"Imported from {source}. Not clinically validated.")


def _parse_cpds(path: Path, suffix: str, text: str) -> list[Any]:
    """Return pgmpy's CPDs. Its readers skip unknown syntax, so normalize `text` first and count the nodes after."""
    try:
        if suffix == ".xdsl":
            root = ElementTree.fromstring(text)
            declared = len(root.findall("nodes/*"))
            if any("agrum" in writer.get("app", "").lower() for writer in root.iter("genie")):
                raise InvalidFileError(f"{path}: aGrUM orders XDSL tables differently from GeNIe. Save it as BIF.")
            for element in root.iter():
                element.text = " ".join((element.text or "").split())
            normalized, reader = ElementTree.tostring(root, encoding="unicode"), XDSLReader
        else:
            uncommented = re.sub(r'("[^"\n]*")|%.*', r"\1", text) if suffix == ".net" else text
            normalized = "".join(" ".join(line.split()) + "\n" for line in uncommented.splitlines())
            declared = len(_DECLARATION.findall(normalized))
            reader = _BifReader if suffix == ".bif" else _NetReader
        if declared > MAX_NODES:
            raise InvalidFileError(f"{path} has more than the limit of {MAX_NODES} nodes.")
        parser = reader(string=normalized)
        if any(table.size > MAX_JOINT_STATES * MAX_STATES for table in getattr(parser, "variable_cpds", {}).values()):
            raise InvalidFileError(f"{path} has a table of more than the limit of {MAX_JOINT_STATES} rows.")
        tables: list[Any] = parser.get_model().get_cpds()
    except InvalidFileError:
        raise
    except Exception:  # pgmpy's readers raise arbitrary exception types on invalid input
        tables = []
    if not tables or len({_to_snake_case(cpd.variable) for cpd in tables}) < max(declared, len(tables)):
        raise InvalidFileError(
            f"{path} cannot be read as {suffix[1:].upper()}. Every node must be a chance node with a name of its own "
            "and a full table: convert noisy-MAX and deterministic nodes first."
        )
    return tables


def _to_snake_case(text: str) -> str:
    """Convert `RuqPain` or `RUQ pain` to `ruq_pain`."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()).strip("_")


def _normalize_states(file_states: list[str], template: Node | None) -> list[str]:
    states = [re.sub(r"^s_(?=\d)", "", _to_snake_case(state)) for state in file_states]
    as_presence = [_PRESENCE.get(state, state) for state in states]
    return as_presence if sorted(as_presence) == [*BINARY] and (not template or template.states == BINARY) else states


def _create_node(name: str, states: list[str], is_disease: bool) -> Node:
    label = name.replace("_", " ").capitalize()
    ordered = BINARY if is_disease or sorted(states) == [*BINARY] else tuple(states)
    return Node(label=label, kind="disease" if is_disease else "bedside", states=ordered, origin="")


def _normalize_table(name: str, values: Floats) -> Floats:
    table = values.reshape(-1, values.shape[-1])
    sums = table.sum(axis=1, keepdims=True)
    if not (abs(sums - 1) <= ROW_SUM_TOLERANCE).all():
        raise InvalidFileError(f"A row of {name} sums to {sums.flat[abs(sums - 1).argmax()]:.6g}, not 1.")
    normalized: Floats = (table / sums).round(14)
    return normalized
