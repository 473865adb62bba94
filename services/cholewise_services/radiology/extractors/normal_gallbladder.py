"""Find statements that the gallbladder is normal, which exclude stones and wall thickening. Normal size does not."""

from collections.abc import Iterator, Sequence

from cholewise_services.radiology.anatomy import AnatomicSite
from cholewise_services.radiology.scope import get_certainty
from cholewise_services.radiology.statements import Statement
from cholewise_services.radiology.tokenizer.terms import TERM, compile_pattern, get_term_codes

_GALLBLADDER, _NORMAL, _ABNORMALITY = get_term_codes("GALLBLADDER NORMAL ABNORMALITY")

_ORGANS = "[HERE ELSEWHERE COMMA AND OR WORD SEEN]*"
_WHOLLY = "NORMAL (?! [IN COMMA]? [SIZE WALL THICKNESS FILLS TRACER] | ELSEWHERE)"
_CALLED_NORMAL = compile_pattern(
    f"""GALLBLADDER {_ORGANS} (?:(?<![COMMA AND]) | (?<=AND GALLBLADDER COMMA) (?=BE)) [BE WAS COLON HAS CURRENT]*
        (?:[SEEN SIZE] [AND COMMA] BE?)? OTHERWISE? BE? [SOME IN]? STUDY? {_WHOLLY}
    | (?:(?<![^JOIN COLON OTHERWISE SOME HAS SHOWED]) | (?=NORMAL COLON)) NORMAL [STUDY PROBE COLON]*
        (?:COMMA? THIN WALL)? {_ORGANS} GALLBLADDER (?=$|[JOIN NO STUDY COLON BE SEEN IN])
    | ^ NORMAL BE? SEEN? IN {_ORGANS} GALLBLADDER (?!WALL)
    | [GALLBLADDER IT] [^STOP ELSEWHERE]* (?:BUT BE?)? OTHERWISE BE? {_WHOLLY}"""
)
_OTHER_SUBJECT = compile_pattern("GALLBLADDER (?:[WORD SEEN] .* ELSEWHERE | COMMA ELSEWHERE NORMAL | PART [BE NORMAL])")
_NOTHING_ABNORMAL = compile_pattern(
    f"""GALLBLADDER {_ORGANS} [BE WAS COLON HAS WITH]* NO [PROBE STUDY PARTICULAR]? ABNORMALITY
    | NO [PROBE STUDY PARTICULAR]? (?:GALLBLADDER (?:OR [DUCT WORD SOLID])? ABNORMALITY
                                    | ABNORMALITY BE? SEEN? IN? {_ORGANS} GALLBLADDER (?!WALL))"""
)
_OF_THE_FOCUS = compile_pattern("IT? BE? OTHERWISE BE? NORMAL $ | IT BE NORMAL $")
_UNDER_A_HEADING = compile_pattern("BE? NORMAL (?:$|[COMMA WITH NO])")


def _asserts_normal(statement: Statement, under_heading: bool) -> bool:
    terms = statement.terms
    if _GALLBLADDER not in terms:
        rule = _UNDER_A_HEADING if under_heading else _OF_THE_FOCUS
        return statement.focus is AnatomicSite.GALLBLADDER and bool(rule.match(terms))
    match = _CALLED_NORMAL.search(terms)
    if not match or _OTHER_SUBJECT.match(match[0]):
        return False
    return get_certainty(terms, terms.index(_NORMAL, match.start())) in ("present", "probable")


def find_normal_statements(statements: Sequence[Statement]) -> Iterator[Statement]:
    previous = ""
    for statement in statements:
        if (
            _NORMAL in statement.terms and _asserts_normal(statement, previous.rstrip(TERM["COLON"]) == _GALLBLADDER)
        ) or (_ABNORMALITY in statement.terms and _NOTHING_ABNORMAL.search(statement.terms)):
            yield statement
        previous = statement.terms
