"""Determine the certainty of a term from the scope of negation, hedging and temporal cues."""

from typing import Literal

from .tokenizer.terms import MAX_SPAN, NO_TERMS, TERM, compile_pattern, encode_terms

Certainty = Literal["present", "probable", "equivocal", "absent", "unassessed"]

_CONTEXT_CUES = frozenset(encode_terms("PRIOR HISTORY FOR DISCLAIMER ERROR"))
_CUES = _CONTEXT_CUES | set(
    encode_terms("NO NOT NEGATIVE HEDGE BORDERLINE UNASSESSED STOPPED UNLIKELY VERSUS OR LESION COLON")
)

# A predicate follows the rest of the term's phrase, or a list that the term belongs to.
_REST = """[ADJECTIVE IN HERE ELSEWHERE WALL THICKNESS MM NUMBER DELAYED STUDY CURRENT TRACER FILLS MORE LESS AFTER
    MORPHINE]* (?:(?<=IN) IT)?"""
_ITEM = "[COMMA AND OR]{1,2} [ADJECTIVE THING WALL THICKNESS THICKENING HERE DUCT SIZE]{1,5}"
_ENDS = "(?=$|[COMMA AND OR STOP NO DUCT IN CURRENT SEEN STUDY FOR WHICH AFTER DELAYED POSITIVE])"
_PREDICATE = compile_pattern(
    f"""{_REST} (?P<list> (?:(?:{_ITEM}){{1,5}} {_REST} (?=[BE WAS COLON NOT_EXCLUDED UNASSESSED]))?)
    (?:SEEN (?=[BE WAS HAS COLON] | NEGATIVE))? (?:COMMA? WHICH)? [BE WAS HAS COLON CURRENT]*
    (?:(?<=[BE WAS]) [WORD SOME])?
    (?: (?P<absent> NOT [BE CURRENT]* (?:[SEEN FILLS POSITIVE]|$) | NEGATIVE (?![THING WALL]) | (?<=COLON) NEGATIVE
                  | NO SEEN? (?=$|[COMMA STOP])
                  | (?:(?<=[BE SOME]) (?<!IN SOME) | (?:SEEN WORD?)? MEANS) ADJECTIVE* LESION (?=$|[COMMA STOP]))
      | (?P<unassessed> [UNASSESSED UNLIKELY STOPPED] | (?<=COLON) WORD? $)
      | (?P<equivocal> [POSSIBLE BORDERLINE] (?:{_ENDS} | NEGATIVE) | (?<=MURPHY [BE WAS COLON]) POSSIBLE
                     | NOT_EXCLUDED (?!ADJECTIVE* THING))
      | (?P<probable> PROBABLE {_ENDS})
      | (?P<present> [DEGREE WORD]? POSITIVE (?![THING WALL]) | (?<=COLON) POSITIVE))"""
)
_PREDICATED: dict[str | None, Certainty] = {
    "absent": "absent",
    "unassessed": "unassessed",
    "equivocal": "equivocal",
    "probable": "probable",
    "present": "present",
}
_STARTS_CLAUSE = compile_pattern("COMMA AND")
_IS_A_LIST = compile_pattern("(?<!COMMA) AND [^COMMA]* $ | OR | COMMA [^COMMA]* COMMA AND")  # and not two clauses

_MAX_LIST_SPAN = 4 * MAX_SPAN
_NEGATION_CUE = compile_pattern(
    f"(?:NO | (?<![THING THICK COLON BE WAS]) NEGATIVE | NOT) [^NO NOT NEGATIVE STOP]{{0,{_MAX_LIST_SPAN}}} $"
)
_NO = compile_pattern("NO")
_BRIDGED = compile_pattern("[^STOP]* TO_SUGGEST [^STOP VERB]* $")  # no foci are seen to suggest stones
_NEGATION_TERMINATOR = compile_pattern(  # "no movement of the stone" does not negate the stone
    "[VERB WITH BECAUSE COLON WHICH] | [COMMA AND] [HEDGE MEANS CURRENT] | SEEN [COMMA AND] | ASPECT [^JOIN]* $"
)
_LAST_OF_LIST = compile_pattern("OR [^COMMA AND]* $")
_LIST_GOES_ON = compile_pattern("[^VERB STOP WITH NO NOT SEEN POSITIVE NEGATIVE MM HEDGE]* OR")
_NEW_STATEMENT = compile_pattern(  # no fluid, multiple stones
    """[COMMA AND] [SOME DEGREE MM THICKENED NORMAL THIN POSITIVE MOBILE BORDERLINE DILATED NONDILATED DISTENDED
                    INFLAMED]
    | [COMMA AND] ORGAN [DEGREE HEDGE]? [DILATED DISTENDED INFLAMED] $
    | [THING THICKENING SEEN ELSEWHERE] [SOME MM POSITIVE THICKENED]
    | [FLUID THICKENING MURPHY OBSTRUCTED URINARY ABNORMALITY CHOLECYSTITIS] ADJECTIVE* GALLSTONE"""
)
_AFTER_WITHOUT = compile_pattern("[SHOWED SEEN HAS] [^NO NOT]{1,24} WITHOUT [^NO OR]* [COMMA AND] [^NO OR]* $")
_UNPUNCTUATED_BOUNDARY = compile_pattern(  # no sludge CBD dilated; CBD not dilated thick wall
    """(?: [STONES SLUDGE FLUID MURPHY CHOLECYSTITIS DUCT_STONE THICKENING] SEEN?
         | (?<=NOT) [DILATED DISTENDED THICKENED])
    (?= [ORGAN WALL DILATED THICKENED THIN NORMAL SOME POSITIVE MOBILE PERICHOLECYSTIC]
      | (?<=[DILATED DISTENDED THICKENED SEEN]) THING)
    [^NO NOT NEGATIVE OR STOP TO_SUGGEST]{1,8} $"""
)
_SEPARATED = compile_pattern("[COMMA AND]")
_OWN_VERB = compile_pattern(f"{_REST} [VERB SEEN POSITIVE COLON] | [IN COMMA BE]* MM")

_HEDGE_CUE = compile_pattern(
    """([HEDGE UNASSESSED UNLIKELY]) [BE WAS HAS MEANS WITH SEEN BECAUSE FOR COLON PROBABLE]*
    (?:[^COMMA STOP COLON WITH VERB HEDGE BECAUSE MEANS POSITIVE] | (?<=ADJECTIVE) COMMA (?=ADJECTIVE)
       | (?<=GALLBLADDER) HAS)* $"""
)
_HEDGES: dict[str, Certainty] = {
    TERM["PROBABLE"]: "probable",
    TERM["UNASSESSED"]: "unassessed",
    TERM["UNLIKELY"]: "unassessed",
}
_HEDGE_TERMINATOR = compile_pattern(
    "[STONES FLUID THICK MURPHY] AND? [SOME MM] | [CHOLECYSTITIS THICK MURPHY ELSEWHERE] AND"
)
_IS_SEEN = compile_pattern("[BE WAS] SEEN")
_ALTERNATIVE_BEFORE = compile_pattern(
    """(?:VERSUS | [LESION SLUDGE FOCUS CHRONIC] COMMA? OR) [ADJECTIVE MM GALLBLADDER WALL]* $
    | DIFFERENTIAL [^STOP WITH BECAUSE]* $"""
)
_ALTERNATIVE_AFTER = compile_pattern("[IN HERE]* COMMA? (?:VERSUS | OR ADJECTIVE* [LESION SLUDGE])")

_CLAUSE_BEFORE = compile_pattern("[^STOP COMMA]* $")
_CLAUSE_AFTER = compile_pattern("[^STOP COMMA WITH NO]*")
_GENERIC_REMARK = compile_pattern(
    "DISCLAIMER | FOR [ADJECTIVE HEDGE GALLBLADDER WALL CYSTIC_DUCT]* $"
)  # CT is insensitive for stones
_ONLY_NEW = compile_pattern("NEW [^STOP NO VERB]* $")  # "no new stones" does not exclude old stones
_PAST = compile_pattern("[PRIOR HISTORY]")
_NOW = compile_pattern("CURRENT | BE [SEEN POSITIVE NEGATIVE THICKENED MM] (?! IN? PRIOR) | NO PRIOR SEEN")


def get_clause(terms: str, index: int) -> tuple[str, str]:
    """Return the terms before and after `index` within its clause."""
    before = _CLAUSE_BEFORE.search(terms, max(0, index - MAX_SPAN), index)
    after = _CLAUSE_AFTER.match(terms, index + 1)
    return before[0] if before else "", after[0] if after else ""


def _is_negated(terms: str, index: int) -> bool:
    """Return whether a preceding negation covers `index`. NO covers a list up to a new statement; NOT covers less."""
    if index and terms[index - 1] in NO_TERMS:  # the usual case, for speed
        return True
    cue = _NEGATION_CUE.search(terms, max(0, index - _MAX_LIST_SPAN), index)
    if not cue:
        return False
    start = cue.start() + 1
    if start == index or _BRIDGED.match(terms, start, index):
        return True
    separated = _SEPARATED.search(terms, start, index)
    ends_list = _LAST_OF_LIST.search(terms, start, index)
    if not _NO.match(cue[0]):
        if separated and not (ends_list or _LIST_GOES_ON.match(terms, index + 1)):
            return False
        start += terms[start] in (TERM["BE"], TERM["SEEN"])  # does not appear thickened
    if _NEGATION_TERMINATOR.search(terms, start, index):
        return False
    if ends_list or _LIST_GOES_ON.match(terms, index + 1):
        return True
    return not (_NEW_STATEMENT.search(terms, start, index + 1) or (separated and _OWN_VERB.match(terms, index + 1)))


def _is_scope_ambiguous(terms: str, index: int) -> bool:
    """Return whether `index` follows `showed A without B and`, or `no A` with no punctuation or conjunction."""
    if terms[index - 1] in NO_TERMS:  # the usual case, for speed
        return False
    start = max(0, index - 2 * MAX_SPAN)
    is_ambiguous = _AFTER_WITHOUT.search(terms, start, index) or _UNPUNCTUATED_BOUNDARY.search(terms, start, index + 1)
    return bool(is_ambiguous) and not _LIST_GOES_ON.match(terms, index + 1)


def _get_predicate_certainty(terms: str, index: int) -> Certainty | None:
    predicate = _PREDICATE.match(terms, index + 1)
    if not predicate or (
        predicate["list"] and (_STARTS_CLAUSE.match(predicate["list"]) or not _IS_A_LIST.search(predicate["list"]))
    ):
        return None
    return _PREDICATED[predicate.lastgroup]


def _get_hedge_certainty(terms: str, index: int) -> Certainty:
    start = max(0, index - MAX_SPAN)
    if _ALTERNATIVE_BEFORE.search(terms, start, index) or _ALTERNATIVE_AFTER.match(terms, index + 1):
        return "equivocal"
    hedge = _HEDGE_CUE.search(terms, start, index)
    if hedge and hedge[1] == TERM["UNASSESSED"] and _IS_SEEN.match(terms, index + 1):  # limited study stones are seen
        return "present"
    if hedge and not _HEDGE_TERMINATOR.search(terms, hedge.start(), index):
        return _HEDGES.get(hedge[1], "equivocal")
    return "present"


def get_certainty(terms: str, index: int) -> Certainty | None:
    """Return the certainty of `terms[index]`, or None if the clause is historical or a generic remark."""
    nearby = terms[max(0, index - _MAX_LIST_SPAN) : index + MAX_SPAN]
    if _CUES.isdisjoint(nearby):
        return "present"
    predicated = _get_predicate_certainty(terms, index)
    if not _CONTEXT_CUES.isdisjoint(nearby):
        before, after = get_clause(terms, index)
        if _GENERIC_REMARK.search(before) or TERM["DISCLAIMER"] in after:
            return None
        if TERM["ERROR"] in before + after:
            return "unassessed"
        # A prior finding that is reported as resolved is a finding of this study.
        if predicated != "absent" and _PAST.search(before + after) and not _NOW.search(before + after):
            return None
    if predicated != "present" and _is_negated(terms, index):
        predicated = "unassessed" if _is_scope_ambiguous(terms, index) else "absent"
    if predicated == "absent" and _ONLY_NEW.search(terms, max(0, index - MAX_SPAN), index):
        return None
    return predicated or _get_hedge_certainty(terms, index)
