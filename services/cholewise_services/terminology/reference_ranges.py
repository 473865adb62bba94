"""Parses a sender's reference range, such as `0.2-1.2` or `<40 U/L`, into limits in the catalog's unit."""

import re
from functools import lru_cache

from cholewise_model.catalog import QUANTITIES
from cholewise_services.terminology.mapped_message import UnusableValueError
from cholewise_services.terminology.measurements import parse_number
from cholewise_services.terminology.site_file import Site
from cholewise_services.terminology.units import UNITS, Unit

Limits = tuple[float | None, float | None]

_NUMBER = r"(\d+(?:[.,]\d+)*|\.\d+)"
_LABEL = r"(?:(?:adults?|normal|ref\w*|range)\.?:? ?)*"
_OR_EQUAL = r"(?: ?(?:or )?(?:=|equal to))?"
_FORMS = tuple(
    re.compile(rf"{_LABEL}{form} ?(\D.*|10[*^e].*)?")
    for form in (
        rf"{_NUMBER} ?(?:-+|to|~|\.\.+|:) ?<?=? ?{_NUMBER}(?![\d.,])",
        rf"()(?:=?<|≤|-|less than|below|under|up to|upto|max\.?){_OR_EQUAL} ?{_NUMBER}(?![\d.,])",
        rf"(?:=?>|≥|greater than|more than|above|over|min\.?){_OR_EQUAL} ?{_NUMBER}(?![\d.,])()",
    )
)
_DASHES = str.maketrans("–—−‐‑", "-----")
# A limit further than this factor from the catalog's default is in another unit than the result.
_MAX_FACTOR_BELOW, _MAX_FACTOR_ABOVE = 8, 10


@lru_cache(maxsize=1024)
def parse_reference_range(text: str, quantity: str, unit: Unit, site: Site) -> Limits | None:
    """Return the lower and upper limit in `text`, or None if it is unreadable. `unit` applies unless it has its own."""
    words = re.sub(r"[][()]|(?<!10)\^|\^(?![2-9]/)", " ", text.lower().translate(_DASHES))
    match = next(filter(None, (form.fullmatch(" ".join(words.split())) for form in _FORMS)), None)
    own_unit = match and (UNITS.get((quantity, site.find_unit_key(match[3]) or "")) if match[3] else unit)
    if not (match and own_unit):
        return None
    try:
        lower, upper = (
            own_unit.convert_number(parse_number(digits, own_unit, "")) if digits else None
            for digits in match.group(1, 2)
        )
    except UnusableValueError:
        return None
    entry = QUANTITIES[quantity]
    is_ordered = upper is None or upper > (lower or 0)
    is_plausible = all(
        default / _MAX_FACTOR_BELOW <= limit <= default * _MAX_FACTOR_ABOVE
        for limit, default in ((lower, entry.lower_limit), (upper, entry.upper_limit))
        if limit is not None and default
    )
    return (lower, upper) if is_ordered and is_plausible else None
