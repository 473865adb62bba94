"""Extract the findings that any modality can report: acute cholecystitis and prior cholecystectomy."""

import re
from collections.abc import Iterator, Sequence

from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.scope import get_certainty, get_clause
from cholewise_services.radiology.statements import Statement, StatementList
from cholewise_services.radiology.tokenizer.headings import Section
from cholewise_services.radiology.tokenizer.terms import TERM, compile_pattern, encode_terms

_CHOLECYSTITIS = compile_pattern("[CHOLECYSTITIS ACUTE_CHOLECYSTITIS]")
_QUALIFIERS = compile_pattern("[ACUTE CHRONIC CALCULOUS ACALCULOUS OR VERSUS AND WORD]{0,5} $")
_ACUTE = compile_pattern("[ACUTE ACUTE_CHOLECYSTITIS]")
_IS_CHRONIC = compile_pattern("[COMMA BE WHICH HEDGE]{0,3} CHRONIC (?![^STOP]{0,2} ACUTE)")
_EITHER = compile_pattern("[ACUTE CHRONIC] [OR VERSUS] [ACUTE CHRONIC]")
_SEVERE_FORM = compile_pattern("[COMPLICATED PERFORATED]")


def extract_acute_diagnosis(statements: StatementList, diagnosis: re.Pattern[str]) -> Iterator[Assertion]:
    """Yield assertions of the acute form of `diagnosis`. An unqualified diagnosis counts as acute."""
    for statement, index in statements.list_mentions(diagnosis):
        terms = statement.terms
        match = _QUALIFIERS.search(terms, max(0, index - 5), index)
        qualifiers = match[0] if match else ""
        is_chronic = TERM["CHRONIC"] in qualifiers or _IS_CHRONIC.match(terms, index + 1)
        if is_chronic and not _ACUTE.search(qualifiers + terms[index]):
            continue
        value = get_certainty(terms, index)
        if value in ("present", "probable") and _EITHER.search(qualifiers):
            value = "equivocal"
        if value and not (value == "absent" and _SEVERE_FORM.search(qualifiers)):  # "no gangrenous cholecystitis"
            yield Assertion(value, Basis.STATED, statement)


def extract_cholecystitis(statements: StatementList) -> Iterator[Assertion]:
    return extract_acute_diagnosis(statements, _CHOLECYSTITIS)


_ANY_SIGN = frozenset(encode_terms("CHOLECYSTECTOMY REMOVED CLIPS NEGATIVE"))
_REMOVED = compile_pattern(
    """GALLBLADDER (?:AND ELSEWHERE BE | [^STOP THING ELSEWHERE]*) REMOVED | REMOVED GALLBLADDER
    | GALLBLADDER BE? NOT SEEN [^BREAK]* CLIPS (?=[^STOP]* FOSSA)"""
)
_MISSING = compile_pattern("GALLBLADDER [BE COLON]? NEGATIVE | NEGATIVE GALLBLADDER")
_DUCT = compile_pattern("DUCT")
_OPERATION = compile_pattern("CHOLECYSTECTOMY")
_IN_THE_PAST = compile_pattern(
    """[AFTER PRIOR HISTORY SHOWED] [WORD PATENT PLANNED SOME]{0,2} CHOLECYSTECTOMY
    | CHOLECYSTECTOMY (?:CLIPS | IN? NUMBER | .{1,3} PRIOR)"""
)
_OFFERED_AS_CAUSE = compile_pattern(
    "[BECAUSE MEANS] [PRIOR AFTER]{1,2} $ | PROBABLE [BECAUSE MEANS]? UNLISTED{1,3} AFTER $"
)  # a wide duct, probably from prior cholecystectomy
_UNCERTAIN_PREFIX = compile_pattern("[NO NOT HEDGE OR] [HISTORY PRIOR KNOWN AFTER WORD MEANS BECAUSE]* $")
_NOT_DONE = compile_pattern("[PLANNED STOPPED]")
_PLANNED_OPERATION = compile_pattern("[PLANNED STOPPED FOR HEDGE]")
_GALLBLADDER_DESCRIBED = compile_pattern(
    """(?<!NO) GALLSTONE | IN GALLBLADDER
    | GALLBLADDER (?:WALL | HAS | [BE COLON] [DEGREE SIZE CONTRACTED NORMAL THIN THICK])"""
)


def _classify_cholecystectomy(terms: str, index: int) -> Basis | None:
    """Return the basis on which the operation at `index` is reported as performed, or None if it is not."""
    before, after = get_clause(terms, index)
    if _OFFERED_AS_CAUSE.search(before) and _DUCT.search(terms):
        return Basis.IMPLIED
    if _UNCERTAIN_PREFIX.search(before) or get_certainty(terms, index) not in ("present", None):
        return None
    if _IN_THE_PAST.search(terms, max(0, index - 3), index + 5) and not _NOT_DONE.search(before):
        return Basis.STATED
    return None if _PLANNED_OPERATION.search(before + after) else Basis.IMPLIED


def find_cholecystectomy(statements: Sequence[Statement]) -> Statement | None:
    """Return the statement, in any section, that reports a removed gallbladder.

    A bare mention of the operation counts unless the findings describe a gallbladder.

    """
    implied = None
    for statement in statements:
        terms = statement.terms
        if _ANY_SIGN.isdisjoint(terms):
            continue
        if _MISSING.fullmatch(terms) and "absent" in statement.text.lower():  # and not "Gallbladder: negative"
            return statement
        for match in _REMOVED.finditer(terms):
            index = match.end() - 1
            before = get_clause(terms, index)[0]
            if get_certainty(terms, index) in ("present", None) and not (
                _UNCERTAIN_PREFIX.search(before) or _PLANNED_OPERATION.search(before)
            ):
                return statement
        for match in _OPERATION.finditer(terms):
            basis = _classify_cholecystectomy(terms, match.start())
            if basis is Basis.STATED:
                return statement
            if basis is Basis.IMPLIED:
                implied = implied or statement
    described = (
        statement for statement in statements if statement.section >= Section.FINDINGS and statement is not implied
    )
    return (
        None if implied and any(_GALLBLADDER_DESCRIBED.search(statement.terms) for statement in described) else implied
    )
