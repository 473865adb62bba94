"""Recognizes results that have a quantity's code but measure another substance, specimen or subject."""

import re
from functools import cache

from cholewise_model.catalog import QUANTITIES
from cholewise_services.terminology.vocabulary import find_common_names, load_table

_table = load_table("names")
_QUALIFIERS = re.compile(r"^(?:(?:total|serum|plasma|poc)\W+)+")


@cache
def _compile_patterns(quantity: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns for the names of `quantity` and of its look-alikes. Compiled on use, for a fast start."""
    shared = _table["look_alikes"][QUANTITIES[quantity].kind].replace("\n", "")
    own = _table["look_alikes"].get(quantity)
    return re.compile(_table["quantities"][quantity]), re.compile(f"{shared}|{own}" if own else shared)


def normalize_name(text: str) -> str:
    return text[:300].lower().replace("_", " ").strip()


def is_look_alike(quantity: str, display: str) -> bool:
    """Return whether `display` names a measurement that resembles `quantity`, such as direct bilirubin."""
    return quantity in _table["quantities"] and bool(_compile_patterns(quantity)[1].search(normalize_name(display)))


def fits_name(concept_name: str, display: str) -> bool:
    """Return whether `display` is consistent with a common local code of `concept_name`."""
    if not display or concept_name not in _table["quantities"] or concept_name in find_common_names(display):
        return True
    is_named = _compile_patterns(concept_name)[0].search(normalize_name(display))
    return bool(is_named) and not is_look_alike(concept_name, display)


def find_named_quantity(display: str) -> str:
    """Return the quantity whose name starts `display`, ignoring a leading `total` or `serum`, or an empty string."""
    name = _QUALIFIERS.sub("", normalize_name(display))
    candidates = (
        *find_common_names(display),
        *(q for q in _table["quantities"] if _compile_patterns(q)[0].match(name)),
    )
    return next((q for q in candidates if q in QUANTITIES and not is_look_alike(q, display)), "")
