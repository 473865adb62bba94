"""Looks up units by quantity and spelling, since one unit may serve several quantities with different scales."""

import re
import unicodedata

from msgspec import Struct

from cholewise_model.catalog import QUANTITIES
from cholewise_model.catalog.entries import UnitConversion
from cholewise_services.terminology.vocabulary import load_table

DIMENSIONLESS = "1"
_SPELLING_RULES = (
    (r"^\s*\{[^{}]*\}\s*$", DIMENSIONLESS),  # UCUM: an annotation alone is the unit 1
    (r"\{[^{}]*\}|\bcells?\b|\s", ""),
    (r"(?:μ|micro|mc)(?=mol|kat|g/)", "u"),
    (r"minutes?$", "min"),
    (r"^[x×*]", ""),
    (r"^10(?:\*\*?|[\^~+x]|e\+?|exp)?\(?([23469])\)?(?!\d)", r"10*\1"),
    (r"per(?=[mucl])(?!cent)", "/"),
    (r"(?:[μu]l|mcl|microl(?:iter|itre)?|cu\.?mm|cmm|mm[*^]?3)(?=$|-1)", "ul"),
    (r"lit(?:er|re)$", "l"),
    (r"^(?:degrees?|deg\.?|[°o])(?=cel|cent|fahr)", ""),
    (r"^(?:degrees?|deg\.?)_?(?=[cf]$)", "deg"),
)
_table = load_table("units")
WHOLE_NUMBER_UNITS = frozenset(_table["whole_number_units"])
MINIMUM_VALUES: dict[str, float] = _table["minimum_values"]


class Unit(Struct, frozen=True):
    code: str  # UCUM
    conversion: UnitConversion

    def convert_number(self, number: float) -> float:
        """Return `number` in the catalog's unit."""
        # Rounding makes 100.4 °F exactly 38 °C, and adding 0.0 normalizes -0.0.
        return round((number + self.conversion.offset) * self.conversion.scale, 10) + 0.0


def normalize_unit(text: str) -> str:
    """Return the lookup key for the unit `text`: `x10E3/µL` and `10^3 cells/mm³` both give `10*3/ul`."""
    key = unicodedata.normalize("NFKC", text[:80]).casefold()
    for pattern, replacement in _SPELLING_RULES:
        key = re.sub(pattern, replacement, key)
    return key


def _index_units() -> dict[tuple[str, str], Unit]:
    index = {}
    for quantity, entry in QUANTITIES.items():
        for code, conversion in entry.units.items():
            index[quantity, normalize_unit(code)] = unit = Unit(code, conversion)
            for synonym in _table["synonyms"].get(code, "").split():
                index.setdefault((quantity, synonym), unit)
    return index


UNITS = _index_units()
UNIT_KEYS = frozenset(key for _, key in UNITS)


_IMPLIED_UNITS = {
    quantity: (UNITS[quantity, normalize_unit(entry["unit"])], entry["minimum"])
    for quantity, entry in _table["implied"].items()
}


def find_implied_unit(quantity: str, digits: str) -> Unit | None:
    """Return the only unit in which the number `digits` can be a `quantity`, or None if it needs a unit."""
    unit, minimum = _IMPLIED_UNITS.get(quantity, (None, 0))
    whole_part = re.match(r"\d+", digits)
    return unit if (int(whole_part[0]) if whole_part else 0) >= minimum else None
