"""Looks up ICD-10 and ICD-10-CM codes in their hierarchy, in which a code is a prefix of its descendants."""

from cholewise_services.terminology.vocabulary import CODES, load_table

_table = load_table("icd10")
_SUBCATEGORIES = {entry[:3]: entry[3:] for entry in _table["categories"].split()}
_NAMES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_table["pregnant"].split(), ("pregnant",)),
    **dict.fromkeys(_table["no_longer_pregnant"].split(), ("ignore",)),
    **CODES["icd10"],
}
_ANCESTORS = frozenset(code[:end] for code in _NAMES for end in range(3, len(code)))


def list_lineage(code: str) -> list[str]:
    """Return `code` and its ancestors up to its category, nearest first, without their dots."""
    code = code.upper().replace(".", "")
    return [code[:end] for end in range(len(code), 2, -1)]


def find_icd10_names(code: str) -> tuple[str, ...] | None:
    """Return the concept names of the nearest listed ancestor of `code`, or None if it has none."""
    return next(filter(None, map(_NAMES.get, list_lineage(code))), None)


def is_other_diagnosis(code: str) -> bool:
    """Return whether the unlisted `code` exists, to its fourth character, and has no listed descendant."""
    code = code.upper().replace(".", "")
    subcategories = _SUBCATEGORIES.get(code[:3])
    return subcategories is not None and code[3:4] in f"{subcategories}X" and code not in _ANCESTORS
