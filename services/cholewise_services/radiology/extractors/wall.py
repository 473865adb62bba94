"""Extract gallbladder wall thickening. Precedence: attribution to contraction, then measurement, then descriptor."""

from collections.abc import Iterator, Sequence

from cholewise_services.radiology.anatomy import AnatomicSite, find_phrase_site, find_preceding_site
from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.scope import get_certainty, get_clause
from cholewise_services.radiology.statements import Statement
from cholewise_services.radiology.tokenizer.terms import MAX_SPAN, TERM, compile_pattern, encode_terms, get_term_codes

_WALL, _GALLBLADDER, _CONTRACTED, _BORDERLINE = get_term_codes("WALL GALLBLADDER CONTRACTED BORDERLINE")
_THIN_OR_NORMAL = encode_terms("THIN NORMAL")
_MM_THICK = compile_pattern("MM_THICK")
_THICK = compile_pattern("THICK")

_LINKS = """BE WAS HAS COLON THICKNESS DEGREE WORD HEDGE CURRENT NOT GALLBLADDER ASSESS SEEN OTHERWISE LESS MORE IN
    COMMA AND WITH PART"""
_SIZE_AFTER = compile_pattern(  # unless the size belongs to what follows it: a thin wall and an 8 mm stone
    f"""[{_LINKS} THICK THIN NORMAL BORDERLINE NUMBER WHICH IT BUT FILLS INCREASED ERROR CONTRACTED]*?
    (?:COMPARED NUMBER IN | SOME NORMAL)? ([MM_NORMAL MM_THICK])
    (?! [ADJECTIVE GALLBLADDER]* [STONES FOCUS LESION DUCT SLUDGE] (?![BE COLON]? [MM NEGATIVE POSITIVE SEEN COLON]))"""
)
_SIZE_BEFORE = compile_pattern(
    "(?<![DUCT STONES LESION]) ([MM_NORMAL MM_THICK]) (?:COMMA? [THICK THIN GALLBLADDER DEGREE WORD]){0,3} $"
)
_SUBJECT_CHANGED = compile_pattern(
    "[THIN NORMAL] WALL? (?! COMMA BE MM) [COMMA AND WITH] [^MM]{1,9} MM_THICK"
)  # and is 9 mm across
_QUALITY_AFTER = compile_pattern(
    f"[{_LINKS} NO OR SIZE]*? ([THICK THIN NORMAL BORDERLINE UNASSESSED]) (?![ELSEWHERE SLUDGE] (?![BE MM COLON]))"
)
_QUALITY_BEFORE = compile_pattern(
    """([THICK THIN NORMAL BORDERLINE])
    (?: [THICKNESS GALLBLADDER WORD DEGREE SEEN BE] | (?<=[THICK SEEN NORMAL]) IN | IN? SIZE [SIZE COMMA]* AND
      | (?<![NORMAL GALLBLADDER]) [COMMA AND] (?=[WORD THICK]) | (?<=THICKENING) [OR AND] FLUID)* $"""
)
_THICK_ORGAN = compile_pattern(  # the gallbladder is oedematous
    f"GALLBLADDER [{_LINKS} SIZE NO CONTRACTED]* (THICK) (?![ELSEWHERE SLUDGE]) | (THICK) GALLBLADDER"
)
_UNDER_OTHER_HEADING = compile_pattern("WORD? [DUCT URINARY] [COLON HAS] [^GALLBLADDER]* $")
_MURAL_LESION = compile_pattern(  # a polyp on the wall measures 5 mm
    "[STONES FOCUS LESION SLUDGE FLUID] [^JOIN]* [IN COMPARED BESIDE] [WORD GALLBLADDER DEGREE PART]* $"
)
_RELATIVE = compile_pattern("COMMA? WHICH BE THICKENED")
_WALLED_THING = compile_pattern(  # a thick-walled collection; a 3 mm mural nodule
    "(?<=[THICKENED THIN]) WALL WORD? [FLUID LESION FOCUS HOLLOW] | (?<=MM) WALL [GALLBLADDER WORD]? [LESION FOCUS]"
)
_ATTRIBUTED_TO_CONTRACTION = compile_pattern(
    """[BECAUSE MEANS HEDGE COMPARED FOR LESION] [^STOP NO NOT]* CONTRACTED
    | [THICK MM_THICK] COMMA? (?:BUT [^STOP NO NOT]* | COMMA) CONTRACTED
    | CONTRACTED [^BREAK]* (?:BECAUSE [^JOIN ELSEWHERE FLUID]* [WALL THICK IT] | SEEN GALLBLADDER? WALL? THICK
                          | BECAUSE IT? $)"""
)
_ATTRIBUTION_NEGATED = compile_pattern("BEYOND | [NO NOT] [BECAUSE WORD]* CONTRACTED")
_FOLLOWS_FROM_IT = compile_pattern(  # It is contracted. The wall is therefore thick.
    "BECAUSE IT? $ | ^ IT? HEDGE? BECAUSE [COMMA IT GALLBLADDER DEGREE SEEN]* [WALL THICK] | BECAUSE DEGREE? THICKENED"
)
_REFERS_BACK = compile_pattern("[IT HEDGE BECAUSE BUT] | WORD [BE HEDGE]")  # This may reflect contraction.


def _is_gallbladder_wall(statement: Statement, index: int) -> bool:
    terms = statement.terms
    if _MURAL_LESION.search(terms, max(0, index - MAX_SPAN), index) and not _RELATIVE.match(terms, index + 1):
        return False
    if terms[index - 1 : index] == _GALLBLADDER:
        return True
    if _WALLED_THING.match(terms, index):
        return False
    if site := find_phrase_site(terms, index):
        return site is AnatomicSite.GALLBLADDER
    # "The duct is 4 mm. The wall is thin." An unqualified wall is the gallbladder's, except after a hollow organ.
    hollow = (find_preceding_site(terms, index) or statement.focus) is AnatomicSite.HOLLOW
    return not (hollow or _UNDER_OTHER_HEADING.match(terms, 0, index))


def _interpret_measurement(statement: Statement, index: int) -> Iterator[Assertion]:
    if TERM["ERROR"] in "".join(get_clause(statement.terms, index)):
        yield Assertion("unassessed", Basis.IMPLIED, statement)
    elif get_certainty(statement.terms, index):
        yield Assertion("present" if _MM_THICK.match(statement.terms, index) else "absent", Basis.MEASURED, statement)


def _interpret_descriptor(statement: Statement, index: int) -> Iterator[Assertion]:
    terms = statement.terms
    if terms[index] == TERM["UNASSESSED"]:
        yield Assertion("unassessed", Basis.IMPLIED, statement)
    elif value := get_certainty(terms, index):
        if terms[index] in _THIN_OR_NORMAL:
            if value in ("present", "probable"):
                yield Assertion("absent", Basis.STATED, statement)
        elif value == "present" and _BORDERLINE in terms[max(0, index - 3) : index + 3]:
            yield Assertion("equivocal", Basis.STATED, statement)
        else:
            yield Assertion(value, Basis.IMPLIED if value == "unassessed" else Basis.STATED, statement)


def _interpret_statement(statement: Statement) -> Iterator[Assertion]:
    terms = statement.terms
    index = terms.find(_WALL)
    if index < 0 and _THICK.search(terms) and (organ := _THICK_ORGAN.search(terms)):
        yield from _interpret_descriptor(statement, max(organ.start(1), organ.start(2)))
    while index >= 0:
        if _is_gallbladder_wall(statement, index):
            start = max(0, index - MAX_SPAN)
            size = _SIZE_AFTER.match(terms, index + 1) or _SIZE_BEFORE.search(terms, start, index)
            if size and not _SUBJECT_CHANGED.search(terms, max(0, index - 1), size.end()):
                yield from _interpret_measurement(statement, size.start(1))
            before, after = _QUALITY_BEFORE.search(terms, start, index), _QUALITY_AFTER.match(terms, index + 1)
            if quality := after if after and (not before or after.end() - index < 4) else before:
                yield from _interpret_descriptor(statement, quality.start(1))
        index = terms.find(_WALL, index + 1)


def extract_wall_thickening(
    statements: Sequence[Statement], normal_statements: Sequence[Statement]
) -> Iterator[Assertion]:
    last_thick = last_contracted = None
    for statement in statements:
        terms, index = statement.terms, statement.index
        for assertion in _interpret_statement(statement):
            yield assertion
            if assertion.value not in ("absent", "unassessed"):
                last_thick = index
        if _CONTRACTED in terms:
            last_contracted = index
            refers_back = (
                _WALL in terms or _THICK.search(terms) or (last_thick == index - 1 and _REFERS_BACK.match(terms))
            )
            attributed = (
                last_thick is not None
                and (last_thick == index or refers_back)
                and _ATTRIBUTED_TO_CONTRACTION.search(terms)
            )
        else:
            attributed = last_thick == index and last_contracted == index - 1 and _FOLLOWS_FROM_IT.search(terms)
        if attributed and not _ATTRIBUTION_NEGATED.search(terms):
            yield Assertion("equivocal", Basis.EXPLAINED, statement)
    for statement in normal_statements:
        if TERM["OTHERWISE"] not in statement.terms or not _THICK.search(statement.terms):
            yield Assertion("absent", Basis.IMPLIED, statement)
