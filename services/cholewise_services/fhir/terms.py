"""Codes and text formatting shared by cards and FHIR resources."""

import re
import tomllib
from pathlib import Path

from cholewise_model.catalog import DISEASES, EXAMINATIONS
from cholewise_model.evidence.findings import get_display_definition
from cholewise_model.evidence.values import Evidence
from cholewise_model.formatting import ACTION_LABELS, format_value, lowercase_label
from cholewise_model.inference.network import load_network
from cholewise_model.recommendation import TreatmentAdvice
from cholewise_services.terminology.site_file import OrderCode

_tables: dict[str, dict[str, str]] = tomllib.loads((Path(__file__).parent / "data/codes.toml").read_text("utf-8"))
V2_SYSTEMS, HEADLINES, OVERRIDE_REASONS = _tables["systems"], _tables["headlines"], _tables["override_reasons"]
DISEASE_CODES = {name: entry.codes["snomed"][0] for name, entry in DISEASES.items() if "snomed" in entry.codes}
LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
ORDERS = {  # used where the site file gives no code
    **{
        name: OrderCode(entry.codes["loinc"][0], LOINC)
        for name, entry in EXAMINATIONS.items()
        if "loinc" in entry.codes
    },
    **{name: OrderCode(*token.split("|")[::-1]) for name, token in _tables["orders"].items()},
}
IDENTIFIER_TYPES = "http://terminology.hl7.org/CodeSystem/v2-0203"
REASON_SYSTEM = "urn:cholewise:override-reason"
TOPIC_SYSTEM = "urn:cholewise:card-topic"

_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+")
_MARKUP = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {mark: f"\\{mark}" for mark in "\\`*_[]~|#$"})
_AUTOLINK = re.compile(r"(?=://|@)|(?<=www)(?=\.)|(?<=//)", re.IGNORECASE)


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace and control characters, which FHIR strings and XHTML forbid, with a space."""
    return _UNPRINTABLE.sub(" ", text).strip()


def escape_markdown(text: str) -> str:
    """Escape `text` for inline Markdown. A word joiner is inserted in URLs and addresses to prevent GFM autolinks."""
    return _AUTOLINK.sub("\u2060", collapse_whitespace(text).translate(_MARKUP))


def get_label(name: str) -> str:
    return get_display_definition(load_network(), name).label


def format_finding(name: str, evidence: Evidence) -> str:
    """Format a finding as `White count: 12.6 ×10³/µL`, with the report's sentence if there is one."""
    node = get_display_definition(load_network(), name)
    quoted = f" (“{evidence.text}”)" if evidence.text and not node.measure else ""
    return collapse_whitespace(f"{node.label}: {format_value(node, evidence.value)}{quoted}")


def get_action_label(action: str) -> str:
    return _tables["labels"].get(action) or ACTION_LABELS[action]


def format_action(action: str) -> str:
    return lowercase_label(get_action_label(action))


def format_treatment(treatment: TreatmentAdvice) -> str:
    return format_action(treatment.action) + " (provisional)" * treatment.provisional
