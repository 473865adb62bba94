"""Lists the findings that an ordered test or panel reports."""

import re
from collections.abc import Iterable

from cholewise_model.catalog import QUANTITIES
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.vocabulary import find_common_names, load_table

_table = load_table("panels")
_FILLERS, _QUALIFIERS = frozenset(_table["fillers"].split()), frozenset(_table["qualifiers"].split())
_FINDINGS: dict[str, list[str]] = {
    **{word: [] for word in _table["other_tests"].split()},
    **{word: findings.split() for words, findings in _table["panels"].items() for word in words.split()},
}


def find_panel_findings(service: Concept) -> frozenset[str] | None:
    """Return the findings that `service` reports, or None if it is unknown and may report any."""
    if service.names:
        return _resolve_proxies(service.names)
    words = set(re.findall(r"[A-Z]+", (service.display or service.code)[:200].upper())) - _FILLERS
    known = {word: _FINDINGS.get(word, find_common_names(word) or None) for word in words - _QUALIFIERS}
    is_known_name = bool(words) and None not in known.values()
    if (
        is_known_name
        and not words.isdisjoint(_QUALIFIERS)
        and not re.search(r"\b(?:with|w|and)\b", service.display, re.I)
    ):
        return frozenset()
    if (by_code := _FINDINGS.get(service.code.upper())) is not None:
        return frozenset(by_code)
    if is_known_name:
        return _resolve_proxies(name for names in known.values() for name in names or ())
    return frozenset() if service.ignored and not service.local else None


def _resolve_proxies(names: Iterable[str]) -> frozenset[str]:
    return frozenset((name in QUANTITIES and QUANTITIES[name].proxy_for) or name for name in names)
