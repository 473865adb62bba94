"""Every finding, disease, examination and action, declared once in the TOML files of this package.

Each mapping is keyed by name, in file order. No code in the files was checked against a terminology server; the
ICD-10-CM codes were checked against simple-icd-10-cm.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from cholewise_model.catalog.entries import BINARY, Entry, FindingEntry


def read_catalog_file(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def _parse_entries[T: Entry](tables: dict[str, Any], entry_type: type[T], **defaults: object) -> Mapping[str, T]:
    """Convert TOML `tables` to entries. Codes are space-separated, and a bare number for a unit is its scale."""
    for name, fields in tables.items():
        fields |= defaults | {"name": name}
        fields["codes"] = {system: codes.split() for system, codes in fields.get("codes", {}).items()}
        if units := fields.get("units"):
            fields["units"] = {code: {"scale": v} if isinstance(v, int | float) else v for code, v in units.items()}
        if entry_type is FindingEntry and "measure" not in fields:
            fields.setdefault("states", BINARY)
    return {name: msgspec.convert(fields, entry_type) for name, fields in tables.items()}


_observables, _actions = _parse_entries(read_catalog_file("findings"), FindingEntry), read_catalog_file("actions")

FINDINGS: Mapping[str, FindingEntry] = {name: entry for name, entry in _observables.items() if not entry.proxy_for}
QUANTITIES: Mapping[str, FindingEntry] = {name: entry for name, entry in _observables.items() if entry.units}
"""What a feed sends as a number with a unit: numeric findings, and proxies such as hCG for pregnancy."""
DISEASES = _parse_entries(read_catalog_file("diseases"), FindingEntry, kind="disease")
EXAMINATIONS = _parse_entries(_actions["examinations"], Entry)
STEPS: Mapping[str, Entry] = {**EXAMINATIONS, **_parse_entries(_actions["steps"], Entry)}
TREATMENTS = _parse_entries(_actions["treatments"], Entry)
PROCEDURES = _parse_entries(_actions["procedures"], Entry)
ACTIONS: Mapping[str, Entry] = {**STEPS, **TREATMENTS}
CODED_ENTRIES = tuple(
    entry for entries in (_observables, DISEASES, EXAMINATIONS, PROCEDURES) for entry in entries.values() if entry.codes
)

if TYPE_CHECKING:  # a type checker cannot read the files; msgspec validates against the literals
    Disease = str
    Examination = str
    Step = str
    Treatment = str
else:
    Disease, Examination, Step, Treatment = (Literal[*names] for names in (DISEASES, EXAMINATIONS, STEPS, TREATMENTS))
