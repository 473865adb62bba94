"""Extract stones in the gallbladder or cystic duct."""

from collections.abc import Iterator, Sequence

from cholewise_services.radiology.anatomy import AnatomicSite, find_phrase_site, find_preceding_site
from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.scope import get_certainty
from cholewise_services.radiology.statements import Statement, StatementList
from cholewise_services.radiology.tokenizer.headings import Section
from cholewise_services.radiology.tokenizer.terms import MAX_SPAN, TERM, compile_pattern, get_term_codes

_GALLSTONE, _STONE, _CALCULOUS, _ACALCULOUS, _CLEAR = get_term_codes("GALLSTONE STONE CALCULOUS ACALCULOUS CLEAR")

_URINARY = compile_pattern("URINARY")
_MENTION = compile_pattern("[STONES CALCULOUS ACALCULOUS CLEAR SHADOWING]")
_MIGRATED = compile_pattern(
    "(?<=NO DUCT .) | [^JOIN HERE]* [IN PARTICULAR] (?:[ADJECTIVE NUMBER] | (?<=WORD) AND)* [DUCT HOLLOW]"
)  # a gallstone in the ileum
_GALLBLADDER_FOLLOWS = compile_pattern(  # apart from one stone, the gallbladder is normal
    """(?:(?<=[SOME DEGREE MM BUT] STONE) | [BE SEEN]* IN IT) COMMA GALLBLADDER [BE HAS]
    | WORD GALLBLADDER (?:$|JOIN)"""
)
_STONE_SUBTYPE = compile_pattern("[PARTICULAR PART] [ADJECTIVE GALLBLADDER]* $")  # no obstructing stone
_SINGLE_LOCATION = compile_pattern(  # no stone in the cystic duct; no stone is impacted
    "(?<=CYSTIC_DUCT .) | [BE SEEN PARTICULAR WORD]* IN GALLBLADDER? CYSTIC_DUCT | [BE SEEN]* PARTICULAR"
)
_ONE_PART = compile_pattern("[BE SEEN]* (?:IN GALLBLADDER? PART | DIFFUSE)")  # no stone in the neck
_INCIDENTAL_MENTION = compile_pattern(  # pancreatitis, perhaps due to stones; CT does not exclude stones
    "(?:[LUCENT BECAUSE] | (?<![IN CURRENT]) STUDY NOT_EXCLUDED) ADJECTIVE* $"
)
_CLEAR_LUMEN = compile_pattern(
    """(?:^ | (?<=[BE WAS COLON CURRENT AND COMMA PART GALLBLADDER SIZE WITH HAS])) CLEAR
    (?![FLUID LESION ELSEWHERE FOCUS])
    | CLEAR [HERE SLUDGE]"""
)


def _find_site(statement: Statement, index: int) -> AnatomicSite | None:
    if statement.terms[index + 1 : index + 2] == TERM["GALLBLADDER"]:
        return AnatomicSite.GALLBLADDER
    return find_phrase_site(statement.terms, index) or find_preceding_site(statement.terms, index) or statement.focus


def _get_attribution_basis(statement: Statement, index: int, ultrasound: bool) -> Basis | None:
    """Return the basis for attributing the stone at `index` to the gallbladder, or None for another site."""
    terms = statement.terms
    if terms[index] == _GALLSTONE:
        return None if _MIGRATED.match(terms, index + 1) else Basis.STATED
    site = find_phrase_site(terms, index) or find_preceding_site(terms, index)
    if site is None and _GALLBLADDER_FOLLOWS.match(terms, index + 1):
        return Basis.STATED
    if site is None and statement.focus in (None, AnatomicSite.SOLID):
        return Basis.GUESSED if ultrasound and not _URINARY.search(terms, index, index + MAX_SPAN) else None
    return Basis.STATED if (site or statement.focus) is AnatomicSite.GALLBLADDER else None


def _interpret_named_stone(statement: Statement, index: int, ultrasound: bool) -> Assertion | None:
    terms, start = statement.terms, max(0, index - 5)
    basis = _get_attribution_basis(statement, index, ultrasound)
    if basis is None or (value := get_certainty(terms, index)) is None:
        return None
    if value == "absent":
        if _SINGLE_LOCATION.match(terms, index + 1):
            return None
        in_one_part = _ONE_PART.match(terms, index + 1) and statement.section is not Section.ADDENDUM
        if in_one_part or _STONE_SUBTYPE.search(terms, start, index):
            basis = Basis.GUESSED
    elif value == "unassessed":
        basis = min(basis, Basis.IMPLIED)
    elif value != "present" and _INCIDENTAL_MENTION.search(terms, start, index):
        basis = Basis.GUESSED
    return Assertion(value, basis, statement)


def _interpret_shadowing_focus(statement: Statement, index: int) -> Assertion | None:
    """Return an assertion for echogenic foci. Mobile shadowing foci imply stones."""
    terms, start = statement.terms, max(0, index - MAX_SPAN)
    focus = terms.find(TERM["FOCUS"], start, index + MAX_SPAN)
    if focus < 0 or _find_site(statement, focus) not in (AnatomicSite.GALLBLADDER, None):
        return None
    if get_certainty(terms, focus) == "absent":
        return Assertion("absent", Basis.GUESSED, statement)
    moves = terms.find(TERM["MOBILE"], start, index + MAX_SPAN)
    if moves >= 0 and get_certainty(terms, moves) == get_certainty(terms, index) == "present":
        return Assertion("present", Basis.IMPLIED, statement)
    return None


def _interpret_mention(statement: Statement, index: int, ultrasound: bool) -> Assertion | None:
    terms, term = statement.terms, statement.terms[index]
    if term in (_STONE, _GALLSTONE):
        return _interpret_named_stone(statement, index, ultrasound)
    if term in (_CALCULOUS, _ACALCULOUS):
        diagnosed = get_certainty(terms, index) in ("present", "probable", "equivocal")
        return Assertion("present" if term == _CALCULOUS else "absent", Basis.IMPLIED, statement) if diagnosed else None
    if term == _CLEAR:
        clear = _CLEAR_LUMEN.match(terms, index) and _find_site(statement, index) is AnatomicSite.GALLBLADDER
        return (
            Assertion("absent", Basis.IMPLIED, statement)
            if clear and get_certainty(terms, index) == "present"
            else None
        )
    return _interpret_shadowing_focus(statement, index) if ultrasound else None


def extract_gallstones(
    statements: StatementList, normal_statements: Sequence[Statement], ultrasound: bool
) -> Iterator[Assertion]:
    for statement, index in statements.list_mentions(_MENTION):
        if assertion := _interpret_mention(statement, index, ultrasound):
            yield assertion
    for statement in normal_statements:
        # "Otherwise normal" must not negate a stone that the sentence mentions in an unparsed form.
        if TERM["OTHERWISE"] not in statement.terms or not _MENTION.search(statement.terms):
            yield Assertion("absent", Basis.IMPLIED, statement)
