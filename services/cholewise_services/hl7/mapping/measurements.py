"""Parses the number in OBX-5, the unit in OBX-6 and the reference range in OBX-7."""

import re
from functools import lru_cache

from msgspec.structs import replace

from cholewise_model.catalog import QUANTITIES
from cholewise_model.evidence.case import Finding
from cholewise_services.hl7.er7 import Segment, unescape
from cholewise_services.hl7.mapping.context import MAX_CACHED_FIELD_LENGTH, MappingContext
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.look_alikes import is_look_alike
from cholewise_services.terminology.mapped_message import UnusableValueError, quote_value
from cholewise_services.terminology.measurements import convert_measurement
from cholewise_services.terminology.reference_ranges import parse_reference_range
from cholewise_services.terminology.site_file import Site
from cholewise_services.terminology.units import DIMENSIONLESS, UNITS, Unit, find_implied_unit

_VALUE = re.compile(r"([<>]=?|=|≤|≥)?[ ^]*([+-]?[0-9.,]{1,24}(?:[eE][+-]?[0-9]{1,2}(?![0-9]))?)[ ^]*(.*)", re.DOTALL)
# `78/44`, the SN `^78^/^44`, `80/palp`, or `78/44 (55) mmHg` with the mean pressure.
_PRESSURES = re.compile(
    r"(?:=\^)?([0-9.]{1,6})[ ^]*/[ ^]*(?:([0-9.]{1,6})|p(?:alp\w*)?|d(?:opp\w*)?|-+)(?: ?\([0-9]+\))?[ ^]*(.*)",
    re.IGNORECASE,
)
_ABNORMAL_FLAG = re.compile(r"(?<=[0-9]) ?(?:\((?:HH?|LL?)\)|(?<= )(?:HH?|LL?)|\*)$")  # as in `4.2 H`
_NITROGEN = re.compile(r"\bbun\b|nitrogen|urea[ -]n\b", re.IGNORECASE)
_VALUE_FIELD = "OBX-5 (observation value)"


def parse_measurements(context: MappingContext, obx: Segment, concept: Concept, quantity: str) -> dict[str, Finding]:
    """Return the findings in `obx`. Raise `UnusableValueError` if its value or unit is invalid or ambiguous."""
    value, unit, limits = obx.get_raw(5), obx.get_raw(6)[:200], obx.get_raw(7)[:200]
    parse = _parse_cached if len(value) + len(concept.display) < MAX_CACHED_FIELD_LENGTH else _parse_fields
    findings, range_problem = parse(value, unit, limits, concept, quantity, obx.codec, context.site)
    if range_problem:
        context.add_problem("bad_range", range_problem)
    return findings.copy()


def _parse_fields(
    value: str, unit_field: str, range_field: str, concept: Concept, quantity: str, codec: str, site: Site
) -> tuple[dict[str, Finding], str]:
    """Return the findings in OBX-5 `value`, and the problem with `range_field`, if any."""
    decode = Segment("", codec).decode_value
    value = decode(value).strip("^ ")
    if quantity in ("blood_pressure", "systolic_bp") and (pressures := _PRESSURES.fullmatch(value)):
        _refine_quantity(concept, "blood_pressure")  # raises for a look-alike, such as a pulmonary pressure
        return _convert_pressures(pressures, unit_field, concept, codec, site), ""
    quantity = _refine_quantity(concept, quantity)
    is_lab = quantity in QUANTITIES and QUANTITIES[quantity].kind == "lab"
    match = _VALUE.fullmatch(_ABNORMAL_FLAG.sub("", value) if is_lab and not value[-1:].isdigit() else value)
    if not match or (match[3] and not _find_units(match[3][:200], codec, site)):
        raise UnusableValueError("bad_value", f"{_VALUE_FIELD} {quote_value(value)} is not a single number")
    if quantity == "blood_pressure":
        raise UnusableValueError("bad_value", f"{_VALUE_FIELD} {quote_value(value)} is not a systolic/diastolic pair")
    comparator, digits, suffix = match.groups("")
    unit, spelling = _resolve_unit(unit_field, digits, suffix, concept, quantity, codec, site)
    if quantity == "bun" and concept.common and unit.code == "mg/dL" and _names_only_urea(concept):
        raise UnusableValueError("bad_value", "OBX-3 names both urea and urea nitrogen, which differ in mg/dL")
    text = f"{comparator}{digits} {spelling}".rstrip()
    finding = convert_measurement(quantity, comparator, digits, unit, text, _VALUE_FIELD)
    range_problem = ""
    if is_lab and quantity != "hcg":  # a monitor sends its alarm limits in OBX-7
        finding, range_problem = _add_limits(finding, decode(range_field), quantity, unit, site)
    return {QUANTITIES[quantity].proxy_for or quantity: finding}, range_problem


_parse_cached = lru_cache(maxsize=8192)(_parse_fields)  # most results have two or three digits, so they repeat


def _refine_quantity(concept: Concept, quantity: str) -> str:
    """Return `quantity`, or the variant that the display name states. Raise `UnusableValueError` if they conflict."""
    if not concept.local and is_look_alike(quantity, concept.display):
        raise UnusableValueError("bad_code", f"OBX-3 has the code of {quantity}, but the name of another measurement")
    if quantity == "urea" and concept.common and _NITROGEN.search(concept.display):
        return "bun"
    display = concept.display.lower()
    if quantity == "blood_pressure" and ("sys" in display) != ("dia" in display):
        return "systolic_bp" if "sys" in display else "diastolic_bp"
    return quantity


def _names_only_urea(concept: Concept) -> bool:
    return "urea" in concept.display.lower() and not _NITROGEN.search(concept.display)


def _convert_pressures(
    pressures: re.Match[str], unit_field: str, concept: Concept, codec: str, site: Site
) -> dict[str, Finding]:
    systolic, diastolic, suffix = pressures.groups("")
    subject = f"{_VALUE_FIELD} {quote_value(pressures[0])}"
    if suffix and not _find_units(suffix[:200], codec, site):
        raise UnusableValueError("bad_value", f"{subject} is not a systolic/diastolic pair")
    unit, spelling = _resolve_unit(unit_field, systolic, suffix, concept, "systolic_bp", codec, site)
    text = f"{systolic}/{diastolic or '-'} {spelling}".rstrip()
    findings = {"systolic_bp": convert_measurement("systolic_bp", "", systolic, unit, text, _VALUE_FIELD)}
    if diastolic.strip("0."):  # a pressure taken by palpation has none
        findings["diastolic_bp"] = convert_measurement("diastolic_bp", "", diastolic, unit, text, _VALUE_FIELD)
        if float(diastolic) >= float(systolic):
            raise UnusableValueError("impossible_value", f"{subject}: the systolic pressure must be the higher")
    return findings


def _add_limits(finding: Finding, text: str, quantity: str, unit: Unit, site: Site) -> tuple[Finding, str]:
    """Return `finding` with the limits in OBX-7 `text`, and a problem if a criterion depends on an unreadable range."""
    if not text.strip('"- ^'):
        return finding, ""
    if limits := parse_reference_range(text, quantity, unit, site):
        return replace(finding, lower_limit=limits[0], upper_limit=limits[1]), ""
    entry = QUANTITIES[quantity]
    if not (entry.lower_limit or entry.upper_limit):
        return finding, ""
    cause = "is not one range in the result's unit, so the default limit is used"
    return finding, f"{entry.label}: OBX-7 (reference range) {quote_value(text)} {cause}"


def _resolve_unit(
    field: str, digits: str, suffix: str, concept: Concept, quantity: str, codec: str, site: Site
) -> tuple[Unit, str]:
    """Return the unit and its spelling: as sent, else from the site file's code entry, else the only possible one."""
    if sent := _parse_unit(field.strip('^" '), suffix[:200], quantity, codec, site):
        return sent
    if concept.unit:
        return UNITS[quantity, concept.unit], concept.unit
    if unit := find_implied_unit(quantity, digits):
        return unit, ""
    raise UnusableValueError("missing_unit", "OBX-6 (units) is empty; give this code a `unit` in the site file")


@lru_cache(maxsize=1024)
def _parse_unit(field: str, suffix: str, quantity: str, codec: str, site: Site) -> tuple[Unit, str] | None:
    """Return the unit in OBX-6 `field` and the value's `suffix` with its spelling, or None if they name none."""
    matches = _find_units(field, codec, site)
    if field and not matches:
        cause = "is not a known unit; add it to `units` in the site file"
        raise UnusableValueError("unknown_unit", f"OBX-6 (units) {quote_value(unescape(field, codec))} {cause}")
    matches = tuple(match for match in _find_units(suffix, codec, site) + matches if match[0] != DIMENSIONLESS)
    if not matches:
        return None
    units = [UNITS.get((quantity, key)) for key, _ in matches]
    is_ambiguous = len({unit and unit.conversion for unit in units}) > 1
    if is_ambiguous or not units[0]:
        cause = "names two different units" if is_ambiguous else f"is not a unit of {quantity}"
        raise UnusableValueError("unknown_unit", f"OBX-6 (units) {quote_value(f'{field} {suffix}'.strip())} {cause}")
    return units[0], matches[0][1]


@lru_cache(maxsize=512)
def _find_units(field: str, codec: str, site: Site) -> tuple[tuple[str, str], ...]:
    """Return the key and spelling of each unit in `field`. An unescaped `10^9/L` spans two components."""
    components = [unescape(component, codec).strip() for component in field.split("^")]
    matches = []
    start = 0
    while start < len(components):
        for width in (3, 2, 1):
            span = components[start : start + width]
            if all(span) and (key := site.find_unit_key("^".join(span))):
                matches.append((key, "^".join(span)))
                break
        start += width
    return tuple(matches)
