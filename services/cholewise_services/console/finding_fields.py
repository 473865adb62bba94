"""Conversion between findings and form fields."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from cholewise_model.catalog import FINDINGS
from cholewise_model.catalog.entries import FindingEntry, Measure
from cholewise_model.errors import CholewiseError, InvalidFindingError
from cholewise_model.evidence.case import Case, Value
from cholewise_model.evidence.values import quote_value, resolve_value
from cholewise_model.formatting import format_list, lowercase_label
from cholewise_services.usecases.clinical.bedside import BedsideFindings

_FINDING_PREFIX, _INITIAL_PREFIX, _OVERRULE_PREFIX = "finding.", "was.", "wrong."
_DEG_F = FINDINGS["temperature"].units["[degF]"]
_THOUSANDS = re.compile(r"[<>= ]*([1-9]\d{0,2}(?:,\d{3}){1,3})(?:\.\d+)?", re.ASCII)
_GROUPS_BY_KIND = {"lab": "Laboratory", "imaging": "Imaging"}


def group_findings() -> dict[str, list[FindingEntry]]:
    """Return the findings that can be entered, other than age and sex, by heading and in catalog order."""
    groups: dict[str, list[FindingEntry]] = {}
    for entry in FINDINGS.values():
        if entry.kind != "demographic" and not entry.derived_from:
            groups.setdefault(_GROUPS_BY_KIND.get(entry.kind) or entry.group or "Other", []).append(entry)
    return groups


def format_field(value: Value) -> str:
    """Return `value` as form field text. The round trip is lossless, so an uncertain finding stays uncertain."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")


def format_fields(case: Case, prefix: str = "") -> dict[str, str]:
    return {prefix + name: format_field(finding.value) for name, finding in case.findings.items()}


def parse_present_probability(field: str) -> float | None:
    """Return the probability of `present` if `field` holds an uncertain finding, else None."""
    value = _parse_belief(field)
    return value.get("present") if isinstance(value, dict) else None


def select_fields(form: Mapping[str, str], prefix: str = _FINDING_PREFIX) -> dict[str, str]:
    return {name.removeprefix(prefix): text for name, text in form.items() if name.startswith(prefix)}


def parse_findings(form: Mapping[str, str]) -> dict[str, object]:
    """Return the findings in `form`, in the catalog's units. An empty field is unknown, never absent."""
    is_fahrenheit = form.get("degrees") == "F"
    return {name: parse_field(name, text, is_fahrenheit) for name, text in select_fields(form).items() if text}


def parse_field(name: str, text: str, is_fahrenheit: bool = False) -> object:
    """Return the value of the finding `name` that `text` states. An error names the finding's label and unit."""
    entry = FINDINGS.get(name)
    if not entry or not entry.measure or text.startswith("{"):
        return _parse_belief(text)
    (low, high), unit = entry.measure.plausible, entry.measure.unit
    value: Value = _normalize_number(entry.label, entry.measure, text)
    if is_fahrenheit and name == "temperature":
        low, high, unit = low / _DEG_F.scale - _DEG_F.offset, high / _DEG_F.scale - _DEG_F.offset, "°F"
        try:
            value = round((float(str(value)) + _DEG_F.offset) * _DEG_F.scale, 2)
        except ValueError:
            value = ""
    try:
        return resolve_value(entry, name, value)[1]
    except InvalidFindingError:
        limits = f"from {low:.6g} to {high:.6g} {unit}".strip()
        raise InvalidFindingError(f"{entry.label} cannot be {quote_value(text)}. Enter a number {limits}.") from None


def build_entries(form: Mapping[str, str]) -> list[BedsideFindings]:
    """Return entries for the changed fields only, so that a save never repeats or undoes another user's entry."""
    initial, submitted = select_fields(form, _INITIAL_PREFIX), select_fields(form)
    changed = {name: value for name, value in parse_findings(form).items() if submitted[name] != initial.get(name, "")}
    overruled_names = [name for name in select_fields(form, _OVERRULE_PREFIX) if name in FINDINGS]
    if labels := [lowercase_label(FINDINGS[name].label) for name in overruled_names if name not in changed]:
        raise CholewiseError(f"Enter the right {format_list(labels)} to use instead of the charted value.")
    overrides = {name: changed.pop(name) for name in overruled_names}
    return [entry for entry in (BedsideFindings(overrides, overrule=True), BedsideFindings(changed)) if entry.findings]


def _normalize_number(label: str, measure: Measure, text: str) -> str:
    """Return `text` with a decimal point. A comma separates thousands only if that gives a plausible value."""
    if not (match := _THOUSANDS.fullmatch(text)) or int(match[1].replace(",", "")) > measure.plausible[1]:
        return text.replace(",", ".")
    if measure.unit.startswith("×10³"):  # 4,000 may be a count per µL or in thousands
        raise InvalidFindingError(
            f"{label}: {quote_value(text)} is ambiguous. Enter it in {measure.unit}, with no comma."
        )
    return text.replace(",", "")


def _parse_belief(text: str) -> object:
    if text.startswith("{"):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=dict[str, float])
    return text
