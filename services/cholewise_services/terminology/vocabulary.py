"""Indexes the built-in codes and answers: those of the model's catalog, and those in `data/`."""

import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

from cholewise_model import catalog
from cholewise_model.catalog.entries import BINARY


def load_table(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text("utf-8"))


def _index_codes() -> dict[str, dict[str, tuple[str, ...]]]:
    """Return the concept names by coding system and code. ICD-10 codes are indexed without their dot."""
    entries = catalog.CODED_ENTRIES
    code_lists = [(system, entry.name, codes) for entry in entries for system, codes in entry.codes.items()]
    for system, table in load_table("codes").items():
        code_lists += [(system, name, codes.split()) for name, codes in table.items()]
    index: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for system, name, codes in code_lists:
        for code in codes:
            key = code.replace(".", "") if system == "icd10" else code.upper()
            index[system][key] = (*index[system].get(key, ()), name)
    return index


YES_NO = frozenset(name for name, finding in catalog.FINDINGS.items() if finding.states == BINARY)
DISEASES = tuple(name for name, disease in catalog.DISEASES.items() if disease.codes)
ASSERTION_TYPES = ("complaint", "finding", "history")  # generic codes whose value names the finding
CLINICAL_NAMES = frozenset((*YES_NO, *catalog.QUANTITIES, *DISEASES, "abdominal_pain"))  # valid as codes themselves
CONCEPT_NAMES = CLINICAL_NAMES | {*catalog.EXAMINATIONS, *catalog.PROCEDURES, *ASSERTION_TYPES, "ignore"}

CODES = _index_codes()
ANSWERS: dict[str, str] = {word: reading for reading, words in load_table("answers").items() for word in words}


def find_common_names(code: str) -> tuple[str, ...]:
    """Return the concept names of `code` if it is a common local code or a concept's own name."""
    name = re.sub(r"[ .-]+", "_", code.lower())
    return (name,) if name in CLINICAL_NAMES else CODES["common"].get(name.upper(), ())


IRRELEVANT = frozenset(code for codes in load_table("irrelevant").values() for code in codes.split())
