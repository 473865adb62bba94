"""Converts a number and its unit to a finding."""

import re

from cholewise_model.catalog import QUANTITIES
from cholewise_model.errors import InvalidFindingError
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.values import format_censored, resolve_value
from cholewise_services.terminology.mapped_message import UnusableValueError, quote_value
from cholewise_services.terminology.units import MINIMUM_VALUES, WHOLE_NUMBER_UNITS, Unit

_GROUPED = re.compile(r"\+?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_MIN_COUNT = 50  # per µL: below it, the unit is wrong or the fluid is not blood


def convert_measurement(quantity: str, comparator: str, digits: str, unit: Unit, text: str, field: str) -> Finding:
    """Return `digits` as a finding in the catalog's unit or, for a proxy, as a state. `text` is the value as sent.

    Raise `UnusableValueError`, naming `field`, if the value is ambiguous, implausible or censored across several bands.
    """
    entry, number, is_exact = QUANTITIES[quantity], parse_number(digits, unit, field), comparator in ("", "=")
    subject = f"{field} {quote_value(text)}"
    if unit.code == "/uL" and is_exact and number and (number < _MIN_COUNT or (number < 1000 and number % 1)):
        raise UnusableValueError("bad_value", f"{subject} is not a blood count per microliter")
    value = unit.convert_number(number)
    comparator = comparator.replace("≤", "<=").replace("≥", ">=")
    try:
        state, resolved = resolve_value(entry, quantity, value if is_exact else format_censored(comparator, value))
    except InvalidFindingError:
        raise UnusableValueError("impossible_value", f"{subject} is not possible") from None
    if is_exact and value < MINIMUM_VALUES.get(quantity, value):
        raise UnusableValueError("impossible_value", f"{subject} is too low to be a reading in that unit")
    if entry.states and not state:
        raise UnusableValueError("bad_value", f"{subject} spans more than one of the model's bands")
    return Finding(state if state and entry.proxy_for else resolved, text)


def parse_number(digits: str, unit: Unit, field: str) -> float:
    is_grouped = _GROUPED.fullmatch(digits)
    if is_grouped and "." not in digits and unit.code not in WHOLE_NUMBER_UNITS:
        raise UnusableValueError("bad_value", f"{field}: the comma in {quote_value(digits)} is ambiguous")
    try:
        return float(digits.replace(",", "" if is_grouped else "."))
    except ValueError:
        raise UnusableValueError("bad_value", f"{field} {quote_value(digits)} is not a number") from None
