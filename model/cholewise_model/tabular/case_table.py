"""Read a table of cases: a column per finding and known diagnosis, with an optional date and site."""

import hashlib
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from cholewise_model.catalog import DISEASES, FINDINGS
from cholewise_model.catalog.entries import BINARY
from cholewise_model.errors import InvalidFileError, InvalidFindingError
from cholewise_model.evidence.findings import resolve_finding
from cholewise_model.evidence.values import NO_EVIDENCE, format_censored, get_belief
from cholewise_model.inference.bands import list_possible_states
from cholewise_model.inference.engine import UNKNOWN, States
from cholewise_model.inference.network import DEFAULT_MODEL, Network, Node, load_network
from cholewise_model.tabular import cells, diagnoses, tables
from cholewise_model.tabular.tables import Cells, Column

Cell = str | float | None
DateOrder = cells.DateOrder | Literal["unread"] | None  # "unread" skips the dates, for callers that do not need them

STATE_SPELLINGS = {"male": ("m", "man"), "female": ("f", "woman")}
CONTEXT_COLUMNS = (
    Column("date", ("visit date", "encounter date", "admission date")),
    Column("site", ("hospital", "facility")),
    Column("simulated"),
)


class CaseTable(Struct, frozen=True):
    values: dict[str, list[Cell]]  # by finding or diagnosis: a state, a reading, a number or a censored number
    rows: list[int]  # each case's row number in the file
    dates: list[date | None] | None
    sites: list[str | None] | None
    simulated: bool  # true if any row is simulated
    unused: list[str]  # headings that no model reads
    sha256: str
    skipped: list[int] = []  # the numbers of rows that hold no case, such as totals

    @property
    def statements(self) -> list[str]:
        unused = [f"Columns not used: {', '.join(self.unused)}."] if self.unused else []
        skipped = f"Rows skipped, as they hold no case: {tables.format_row_numbers(self.skipped)}."
        return [*unused, skipped] if self.skipped else unused

    def encode_states(self, network: Network) -> States:
        """Return the cases as a state matrix of `network`. Uncertain findings are `UNKNOWN`."""
        matrix = np.full((len(self.rows), len(network.nodes)), UNKNOWN, np.int8)
        for column, (name, node) in enumerate(network.nodes.items()):
            if name in self.values:
                resolved = {value: resolve_finding(network, name, value) for value in set(self.values[name]) - {None}}
                indices = {
                    value: node.states.index(item.state)
                    for value, item in resolved.items()
                    if item.state and not get_belief(item)
                }
                matrix[:, column] = [indices.get(value, UNKNOWN) for value in self.values[name]]
        return matrix

    def encode_censored(self, network: Network) -> States:
        """Return a bit for each state that a censored number spans, in the shape of a state matrix; otherwise 0."""
        matrix = np.zeros((len(self.rows), len(network.nodes)), np.int32)
        for column, (name, node) in enumerate(network.nodes.items()):
            masks: dict[Cell, int] = {}
            for value in set(self.values.get(name, ())):
                if node.measure and isinstance(value, str):
                    possible = list_possible_states(node, resolve_finding(network, name, value))
                    masks[value] = sum(1 << i for i, allowed in enumerate(possible) if allowed and sum(possible) > 1)
            if masks:
                matrix[:, column] = [masks.get(value, 0) for value in self.values[name]]
        return matrix

    def find_probable_cases(self) -> list[int]:
        """Return the indices of cases with a `probable` finding, which a state matrix cannot represent."""
        columns = [values for values in self.values.values() if "probable" in values]
        return sorted({case for values in columns for case, value in enumerate(values) if value == "probable"})


def load_cases(path: Path, *networks: Network, date_order: DateOrder = None) -> CaseTable:
    try:
        with path.open("rb") as file:
            return read_cases(file.read(tables.MAX_BYTES + 1), *networks, date_order=date_order)
    except OSError as error:
        raise InvalidFileError(f"Cannot read {path}: {error.strerror}.") from None
    except InvalidFileError as error:
        raise InvalidFileError(f"{path}: {error}.") from None


def read_cases(content: bytes, *networks: Network, date_order: DateOrder = None) -> CaseTable:
    """Parse the columns of `content` that are nodes of any of `networks`."""
    nodes = {
        name: node
        for network in reversed(networks)
        for name, node in network.nodes.items()
        if node.kind not in ("cause", "intermediate")
    }
    # Declaring the catalog's other entries keeps `murphy_sign` from being rejected as a misspelling of a node.
    unread = [name for name in (*FINDINGS, *DISEASES) if name not in nodes]
    columns = [Column(name, ignored=True) for name in unread] + [_build_column(*item) for item in nodes.items()]
    table = tables.read_table(content, [*CONTEXT_COLUMNS, diagnoses.COLUMN, *columns])
    file_columns = table.columns
    values = {name: _parse_values(file_columns[name], node) for name, node in nodes.items() if name in file_columns}
    if (column := file_columns.get(diagnoses.COLUMN.name)) and not _add_diagnoses(values, column, networks):
        unread.append(diagnoses.COLUMN.name)
    if not values:
        raise InvalidFileError(f"no column is a finding or a diagnosis; name columns from: {', '.join(nodes)}")
    for network in networks:
        for name in network.nodes:
            if name in values and name in file_columns:
                _validate_values(file_columns[name], values[name], network)
    return CaseTable(
        values,
        table.rows,
        dates=cells.parse_dates(file_columns["date"], date_order)
        if "date" in file_columns and date_order != "unread"
        else None,
        sites=_parse_sites(file_columns["site"]) if "site" in file_columns else None,
        simulated="simulated" in file_columns and any(cells.parse_flags(file_columns["simulated"])),
        unused=[*table.unused, *(name for name in unread if name in file_columns)],
        sha256=hashlib.sha256(content).hexdigest(),
        skipped=table.skipped,
    )


def _add_diagnoses(values: dict[str, list[Cell]], column: Cells, networks: Sequence[Network]) -> bool:
    """Add the primary causes in `column` to `values`, with the diseases that they imply. Return whether it was used.

    Beside columns of diseases, a `column` that names anything else is free text, and is left unused.
    """
    network = next((network for network in networks if network.cause), None) or load_network(DEFAULT_MODEL)
    try:
        causes = diagnoses.parse_causes(column, network)
    except InvalidFileError:
        if any(name in values for network in networks for name in network.diseases):
            return False
        raise
    for name, implied in diagnoses.infer_states(causes, network).items():
        stated = values.get(name) or implied
        values[name] = [state or default for state, default in zip(stated, implied, strict=True)]
    return True


def _build_column(name: str, node: Node) -> Column:
    """Return the column for `node`, with the catalog's spellings of its heading and of its unit."""
    entry = FINDINGS.get(name) or DISEASES.get(name)
    units = [node.measure.unit] if node.measure else []
    for finding in FINDINGS.values():
        units += finding.unit_aliases if finding.measure and finding.measure.unit in units[:1] else ()
    return Column(name, (*((entry.label, *entry.aliases) if entry else ()), node.label), tuple(units))


def _parse_values(column: Cells, node: Node) -> list[Cell]:
    readings = {} if node.kind == "disease" else {word: word for word in NO_EVIDENCE}
    if node.states == BINARY and not node.measure:
        flags = cells.parse_flags(column, readings and {"probable": "probable", **readings})
        return [BINARY[flag] if isinstance(flag, bool) else flag for flag in flags]
    words = readings | {
        spelling: state
        for state in node.states
        for spelling in (state, state.replace("_", "-"), state.replace("_", "–"), *STATE_SPELLINGS.get(state, ()))
    }
    if node.measure:
        return cells.parse_numbers(column, words, format_censored)
    return [*cells.parse_choices(column, words, " or ".join(node.states))]


def _validate_values(column: Cells, values: Sequence[Cell], network: Network) -> None:
    for value in dict.fromkeys(values):
        try:
            if value is not None:
                resolve_finding(network, column.column.name, value)
        except InvalidFindingError as error:
            column.reject_cell(column.texts[values.index(value)], f"cannot be used, as {str(error).rstrip('.')}")


def _parse_sites(column: Cells) -> list[str | None]:
    """Return the site names, normalizing variants in case and spacing to their first spelling."""
    names = cells.parse_texts(column)
    first_spellings: dict[str, str] = {}
    spelling = {name: first_spellings.setdefault(tables.fold_text(name), name) for name in dict.fromkeys(names) if name}
    return [spelling[name] if name else None for name in names]
