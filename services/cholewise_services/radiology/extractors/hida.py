"""Extract cystic duct obstruction from cholescintigraphy. Only the final state of gallbladder filling counts."""

import re
from collections.abc import Iterator, Sequence

from cholewise_services.radiology.assertions import Assertion, Basis, resolve_assertions
from cholewise_services.radiology.scope import Certainty, get_certainty, get_clause
from cholewise_services.radiology.statements import Statement, StatementList
from cholewise_services.radiology.tokenizer.headings import Section
from cholewise_services.radiology.tokenizer.terms import MAX_SPAN, TERM, compile_pattern

from .diagnosis import extract_cholecystitis

_DUCT_STATE = compile_pattern(
    """CYSTIC_DUCT (?:[OR AND] [DUCT WORD]{1,2})? [BE WAS COLON NOT HEDGE CURRENT WORD DEGREE]* ([OBSTRUCTED PATENT])
    | ([OBSTRUCTED PATENT]) [IN WORD]* (?:DUCT [AND OR])? CYSTIC_DUCT"""
)
_IF_PATENT: dict[Certainty, Certainty] = {"present": "absent", "probable": "absent", "absent": "present"}

_GALLBLADDER = compile_pattern("GALLBLADDER")
_WHEN = "[IN NUMBER DELAYED AFTER MORPHINE STUDY]*"
_NEGATED_PROPERTY = compile_pattern("(?<=NO) GALLBLADDER [WORD THING ABNORMALITY WALL EJECTION]")  # no ... dyskinesia
_EMPTYING = compile_pattern(  # a gallbladder that fails to empty has filled
    """GALLBLADDER [VERB WORD NO NOT DEGREE CURRENT HEDGE]* [EMPTYING CONTRACTED] (?![OR AND] FILLS)
    | (?:(?<=EMPTYING) | (?<=NO CONTRACTED)) GALLBLADDER"""
)
_EMPTYING_ASSESSED = compile_pattern("^ (?! .* [UNASSESSED STOPPED PLANNED PRIOR]) (?=.* GALLBLADDER) .* EMPTYING")
_TIMED = compile_pattern(f"{_WHEN} COLON [NUMBER DELAYED POSITIVE SEEN] {_WHEN} $")  # Gallbladder: 15 min
_NONE_SEEN = compile_pattern(  # no gallbladder is seen; it remains invisible
    """(?<=[NO NOT]) GALLBLADDER [COMMA OR DUCT HOLLOW]* [BE WAS] [SEEN FILLS]
    | GALLBLADDER [BE WAS CURRENT]{1,2} DISCLAIMER"""
)
_EVENT_AFTER = compile_pattern(
    """[VERB COLON WORD CURRENT NOT HEDGE DEGREE]* [FILLS SEEN TRACER UNFILLED]
    | [COMMA AND OR DUCT HOLLOW]* [BE WAS] NOT? SEEN
    | (?<!IN GALLBLADDER) (?:COMMA [DUCT HOLLOW]{1,2})? COMMA? AND [DUCT HOLLOW]{1,2} NOT? FILLS"""
)
_EVENT_BEFORE = compile_pattern(
    """(?:[TRACER FILLS EXCRETION UNFILLED SEEN] | (?<=[STUDY DELAYED]) [HAS SHOWED])
    [^STOP TRACER FILLS EXCRETION UNFILLED]* $"""
)
_AMBIGUOUS_NEGATION = compile_pattern(
    "[FILLS TRACER] [BE WAS]? NOT WORD"
)  # filling did not ensue; or, was not impaired
_FILLING_EXCLUDED = compile_pattern(  # but not in the gallbladder; but the gallbladder is not
    f"""(?<=[NO NOT] .) | (?<=[NO NOT NEGATIVE] IN .)
    | {_WHEN} (?:[BE WAS COLON CURRENT]* [NOT NEGATIVE] | COLON CURRENT? NO)"""
)
_ELLIPSIS = compile_pattern(  # Not seen at an hour. It fills after morphine.
    """(?: IT [VERB WORD CURRENT NOT NO DEGREE]* [FILLS SEEN TRACER] | FILLS | (?<=BUT) [WORD DEGREE HAS BE]* TRACER
         | BUT [BE WAS] SEEN? (?=[NUMBER AFTER IN DELAYED CURRENT])
         | (?<![^COMMA STOP COLON]) [WAS BE CURRENT]? SEEN) (?! [IN WORD DEGREE]* ELSEWHERE)"""
)
_AN_ORGAN = compile_pattern("[ELSEWHERE GALLBLADDER]")

_EJECTS = compile_pattern(
    """EJECTION [^STOP UNASSESSED NOT]* [PERCENT NORMAL] | [NORMAL PERCENT DEGREE] GALLBLADDER? EJECTION
    | EJECTION [BE WAS COLON]? DEGREE
    | GALLBLADDER CONTRACTED [NUMBER AFTER]"""
)
_NORMAL_SCAN = compile_pattern(
    "(?:^ NUMBER? | (?<=[SOME COLON])) [NORMAL NEGATIVE] (?:$ | [WORD DUCT]* STUDY) | STUDY [BE WAS COLON]? NORMAL $"
)
_POSITIVE_SCAN = compile_pattern("POSITIVE WORD? STUDY | STUDY [BE COLON]? POSITIVE")
_NO_BILE_FLOW = compile_pattern(
    """NO [WORD DUCT TRACER]* EXCRETION (?! IN [HOLLOW GALLBLADDER])
    | NO [TRACER FILLS] [BE WAS SEEN IN FILLS GALLBLADDER COMMA OR WORD]* DUCT
    | NO DUCT [COMMA OR GALLBLADDER HOLLOW]* [TRACER FILLS]
    | UNFILLED [GALLBLADDER COMMA AND OR]* DUCT (?![BE WAS TRACER])
    | DUCT [COMMA AND OR GALLBLADDER HOLLOW]* [BE WAS] NOT SEEN"""
)
_DUCT_UNASSESSED = compile_pattern("CYSTIC_DUCT [^STOP COMMA]* UNASSESSED | UNASSESSED [^STOP COMMA]* CYSTIC_DUCT")
_EXTENDED_PROTOCOL = compile_pattern("[DELAYED MORPHINE]")
_TERMINATED_EARLY = compile_pattern("STOPPED | NO [DELAYED MORPHINE] | DELAYED STUDY [^STOP]* PLANNED")
_EMPTY_FOR_HOURS = compile_pattern("GALLBLADDER [^JOIN STOPPED PLANNED]* IN DELAYED")
_ONLY_CHRONIC = compile_pattern("CHRONIC CHOLECYSTITIS")  # implies filling, which was then not parsed
_NEVER_FILLS = compile_pattern("GALLBLADDER BE? NOT [FILLS SEEN] IN? DELAYED STUDY? $ | CURRENT NOT [FILLS SEEN] $")
_UNDECIDED = compile_pattern("POSSIBLE")


def _extract_duct_patency(statements: Sequence[Statement]) -> Iterator[Assertion]:
    for statement in statements:
        for match in _DUCT_STATE.finditer(statement.terms):
            index = max(match.start(1), match.start(2))
            if value := get_certainty(statement.terms, index):
                patent = statement.terms[index] == TERM["PATENT"]
                yield Assertion(_IF_PATENT.get(value, value) if patent else value, Basis.STATED, statement)


def _get_filling_certainty(terms: str, index: int) -> Certainty | None:
    """Return the certainty that tracer reached the gallbladder mentioned at `index`."""
    if _NEGATED_PROPERTY.match(terms, index) or _EMPTYING.match(terms, index):
        return None
    if _TIMED.match(terms, index + 1):
        return "present"
    if _NONE_SEEN.match(terms, index):
        return "absent"
    if after := _EVENT_AFTER.match(terms, index + 1):
        event = after.end() - 1
    elif before := _EVENT_BEFORE.search(terms, max(0, index - MAX_SPAN), index):
        event = before.start()
    else:
        return "absent" if _FILLING_EXCLUDED.match(terms, index + 1) else None
    value = None if _AMBIGUOUS_NEGATION.match(terms, event) else get_certainty(terms, event)
    if value and TERM["UNFILLED"] in (terms[event], terms[index - 1 : index]):
        return None if value == "absent" else "absent"
    if value == "present" and not after:
        return "absent" if _FILLING_EXCLUDED.match(terms, index + 1) else get_certainty(terms, index)
    return value


def _extract_filling(statements: Sequence[Statement]) -> Iterator[tuple[Certainty, Statement]]:
    expects_filling = False
    for statement in statements:
        terms, rest = statement.terms, 0
        for match in _GALLBLADDER.finditer(terms):
            rest = match.end() + 2
            value = _get_filling_certainty(terms, match.start())
            expects_filling = value in ("absent", None)
            if value:
                yield value, statement
        for match in _ELLIPSIS.finditer(terms, rest) if expects_filling else ():
            index = match.end() - 1
            if not _AN_ORGAN.search(get_clause(terms, index)[0]) and (value := get_certainty(terms, index)):
                yield value, statement


def _find_first_match(statements: Sequence[Statement], rule: re.Pattern[str]) -> Statement | None:
    return next((statement for statement in statements if rule.search(statement.terms)), None)


def _interpret_nonfilling(
    statements: Sequence[Statement], nonfilling: Statement, conclusion: Assertion | None
) -> Assertion | None:
    """Return `present` after morphine or delayed images; otherwise use the certainty of `conclusion`."""
    terminated_early = _find_first_match(statements, _TERMINATED_EARLY) and not _EMPTY_FOR_HOURS.search(
        nonfilling.terms
    )
    complete = not (terminated_early or _find_first_match(statements, _DUCT_UNASSESSED))
    if conclusion.value in ("absent", "unassessed") if conclusion else _find_first_match(statements, _ONLY_CHRONIC):
        return None
    if not (complete and _find_first_match(statements, _EXTENDED_PROTOCOL)):
        if conclusion:
            return conclusion
        if undecided := _find_first_match(
            [statement for statement in statements if statement.section >= Section.IMPRESSION], _UNDECIDED
        ):
            return Assertion("equivocal", Basis.IMPLIED, undecided)
    return Assertion("present", Basis.STATED, nonfilling) if complete else None


def _interpret_study(statements: StatementList) -> Assertion | None:
    duct = resolve_assertions(_extract_duct_patency(statements))
    if duct and duct.value == "absent":
        return duct
    conclusion = duct or resolve_assertions(extract_cholecystitis(statements))
    filling = dict(_extract_filling(statements))
    doubtful = filling.get("probable") or filling.get("equivocal")
    if not doubtful and (filled := filling.get("present") or _find_first_match(statements, _EJECTS)):
        nonfilling = filling.get("absent")
        negated_later = nonfilling and nonfilling.index > filled.index and _NEVER_FILLS.search(nonfilling.terms)
        contradicted = negated_later or (conclusion and conclusion.value in ("present", "probable"))
        return None if contradicted else Assertion("absent", Basis.STATED, filled)
    if duct and duct.value == "present":
        return duct
    if _find_first_match(statements, _NO_BILE_FLOW):
        return None
    if doubtful:
        return conclusion or Assertion("equivocal", Basis.IMPLIED, doubtful)
    if "absent" in filling:
        return _interpret_nonfilling(statements, filling["absent"], conclusion)
    if normal := _find_first_match(statements, _NORMAL_SCAN):
        return Assertion("absent", Basis.IMPLIED, normal)
    emptying = _find_first_match(statements, _EMPTYING_ASSESSED)
    if emptying and (not conclusion or conclusion.value == "absent"):
        return Assertion("absent", Basis.IMPLIED, emptying)
    positive = _find_first_match(statements, _POSITIVE_SCAN)
    return duct or (Assertion("present", Basis.IMPLIED, positive) if positive else None)


def extract_cystic_duct_obstruction(statements: StatementList) -> Assertion | None:
    """Return the assertion about cystic duct obstruction. An addendum that states one takes precedence."""
    addendum = StatementList(statement for statement in statements if statement.section is Section.ADDENDUM)
    return (_interpret_study(addendum) if addendum else None) or _interpret_study(statements)
