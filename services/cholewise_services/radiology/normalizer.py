"""Rewrite a sentence's terms to a canonical form, using the rules in `rewrite_rules.toml`."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files

from msgspec import Struct

from cholewise_model.catalog import Examination

from .tokenizer.terms import TERM, compile_pattern, encode_terms


class RewriteRule(Struct, frozen=True):
    name: str
    triggers: frozenset[str]
    pattern: re.Pattern[str]
    replacement: str
    example: list[str]


def _load_rules() -> list[RewriteRule]:
    document = tomllib.loads(files(__package__).joinpath("rewrite_rules.toml").read_text(encoding="utf-8"))
    rules = []
    for name, rule in document["rules"].items():
        pattern = compile_pattern(re.sub(r"\{([a-z_]+)}", lambda macro: document["macros"][macro[1]], rule["pattern"]))
        replacement = "".join(TERM.get(part, part) for part in rule["replacement"].split())
        rules.append(
            RewriteRule(name, frozenset(encode_terms(rule["triggers"])), pattern, replacement, rule["example"])
        )
    return rules


RULES = _load_rules()
_RULES_BY_TRIGGER = {
    term: indexes
    for term in TERM.values()
    if (indexes := [index for index, rule in enumerate(RULES) if term in rule.triggers])
}
_RULES_BY_TRIGGER[TERM["PRELIMINARY"]] += _RULES_BY_TRIGGER[TERM["PRIOR"]]  # a rule rewrites PRELIMINARY to PRIOR
_TRIGGERS = frozenset(_RULES_BY_TRIGGER)

_MODALITY_TERMS = {"ultrasound": "ULTRASOUND", "ct": "CT", "hida": "HIDA", "mri": "MRI"}
_ANY_MODALITY = frozenset(encode_terms(" ".join(_MODALITY_TERMS.values())))
# Another modality's name refers to a prior study: "the ultrasound" in a CT report.
_MODALITIES = {
    study: {ord(TERM[name]): TERM["STUDY" if name == modality else "PRIOR"] for name in _MODALITY_TERMS.values()}
    for study, modality in _MODALITY_TERMS.items()
}


def is_other_modality(term: str, study: Examination) -> bool:
    return term in _ANY_MODALITY and term != TERM[_MODALITY_TERMS[study]]


@lru_cache(maxsize=2048)
def _list_rule_indexes(triggers: frozenset[str]) -> tuple[int, ...]:
    return tuple(sorted({index for term in triggers for index in _RULES_BY_TRIGGER[term]}))


def normalize_terms(terms: str, study: Examination) -> str:
    """Return `terms` with modality names resolved relative to `study` and every triggered rule applied."""
    if not _ANY_MODALITY.isdisjoint(terms):
        terms = terms.translate(_MODALITIES[study])
    for index in _list_rule_indexes(_TRIGGERS.intersection(terms)):
        rule = RULES[index]
        if rule.pattern.search(terms):  # much faster than a `sub` without a match
            terms = rule.pattern.sub(rule.replacement, terms)
    return terms
