"""Extract the secondary signs and the complications of cholecystitis."""

from collections.abc import Iterator

from cholewise_services.radiology.anatomy import SITES_BY_TERM, AnatomicSite, find_last_organ, find_phrase_organs
from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.descriptors import describe_organ
from cholewise_services.radiology.scope import get_certainty
from cholewise_services.radiology.statements import Statement, StatementList
from cholewise_services.radiology.tokenizer.terms import MAX_SPAN, TERM, compile_pattern

_FLUID = compile_pattern("[FREE_FLUID PERICHOLECYSTIC_FLUID]")
_PERICHOLECYSTIC_BEFORE = compile_pattern(  # pericholecystic stranding or fluid; pericholecystic and perihepatic fluid
    """(?:PERICHOLECYSTIC | FOSSA) (?:[UNLISTED INFLAMMATION THICKENING ABSCESS]{0,2} [AND OR])?
      [UNLISTED DEGREE]{0,2} $
    | PERICHOLECYSTIC_EDEMA [AND OR] UNLISTED? $"""
)
_PERICHOLECYSTIC_AFTER = compile_pattern(
    """(?:[AND OR] [FLUID WORD]{1,2})? [FREE_FLUID BE WAS SEEN NOT UNLISTED COLON]*
    (?:IN (?:FOSSA | PERICHOLECYSTIC) | NEAR [UNLISTED PART]{0,2} GALLBLADDER)"""
)
_ADJACENT_BEFORE = compile_pattern(
    "[BESIDE ADJACENT] (?:[UNLISTED INFLAMMATION]{1,2} [AND OR])? [UNLISTED DEGREE]{0,2} $"
)
_ADJACENT_AFTER = compile_pattern("[FREE_FLUID BE WAS SEEN]* BESIDE (?:IT | WALL)")

_GALLBLADDER = compile_pattern("GALLBLADDER")
_CONTRACTED = compile_pattern("CONTRACTED GALLBLADDER | GALLBLADDER [VERB COLON DEGREE]* CONTRACTED")
_NORMAL_SIZE = compile_pattern("GALLBLADDER [VERB COLON]* NORMAL IN? SIZE | NORMAL SIZE GALLBLADDER")

_COMPLICATION = compile_pattern("[COMPLICATED PERFORATED PERFORATION GANGRENE NECROSIS ABSCESS GAS UNCOMPLICATED]")
_QUALIFIES_ORGAN = compile_pattern(
    "(?:[ACUTE CALCULOUS ACALCULOUS CHRONIC UNLISTED GRADE THICKENED] | [AND OR] (?=ACUTE))* ([ORGAN THING])"
)
_OTHER_OWNER = compile_pattern("[PERFORATED PERFORATION NECROSIS] [UNLISTED LESION]")  # ruptured ectopic pregnancy
_WITHIN_LESION = compile_pattern("(?<!NO) LESION [WITH HAS] ADJECTIVE* $")  # a mass with central necrosis
_INTRAMURAL = compile_pattern(
    """INTRAMURAL_GAS | (?<=WALL) GAS | GAS FILLS COMMA? THICKENED? WALL
    | GAS [BE WAS SEEN UNLISTED]* IN [WORD THICKENED GALLBLADDER PART AND]* WALL"""
)
_ADJOINS_GALLBLADDER = compile_pattern(
    "(?<=PERICHOLECYSTIC) . | (?<=PERICHOLECYSTIC . [OR AND]) . | (?<=CHOLECYSTITIS [WITH WITHOUT]) ."
)
_INFLAMED = compile_pattern("[INFLAMMATION INFLAMED]")
_THICK_WALL = compile_pattern("THICK [GALLBLADDER UNLISTED]? WALL | WALL [BE WAS DEGREE]* THICK")


def _is_gallbladder(organ: str) -> bool:
    return SITES_BY_TERM.get(organ) is AnatomicSite.GALLBLADDER or organ in (TERM["PERICHOLECYSTIC"], TERM["FOSSA"])


def _follows_gallbladder(statement: Statement, index: int) -> bool:
    """Return whether the last organ before `index`, or else the context of `statement`, is the gallbladder."""
    organ = find_last_organ(statement.terms, index)
    return _is_gallbladder(organ) if organ else statement.focus is AnatomicSite.GALLBLADDER


def _is_pericholecystic(statement: Statement, index: int) -> bool:
    terms, start = statement.terms, max(0, index - MAX_SPAN)
    if _PERICHOLECYSTIC_BEFORE.search(terms, start, index) or _PERICHOLECYSTIC_AFTER.match(terms, index + 1):
        return True
    is_adjacent = _ADJACENT_BEFORE.search(terms, start, index) or _ADJACENT_AFTER.match(terms, index + 1)
    return bool(is_adjacent) and _follows_gallbladder(statement, index)


def extract_pericholecystic_fluid(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about fluid around the gallbladder. Ascites and `no free fluid` imply nothing."""
    for statement, index in statements.list_mentions(_FLUID):
        is_around = statement.terms[index] == TERM["PERICHOLECYSTIC_FLUID"] or _is_pericholecystic(statement, index)
        if is_around and (value := get_certainty(statement.terms, index)):
            yield Assertion(value, Basis.STATED, statement)


def extract_distension(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about distension. A `well distended`, contracted or normal-sized gallbladder has none."""
    for statement, index in statements.list_mentions(_GALLBLADDER):
        if description := describe_organ(statement.terms, index):
            descriptor, value, term = description
            if term == TERM["NORMALLY_DISTENDED"]:
                yield Assertion("absent", Basis.STATED, statement)
            elif descriptor == "dilated" and term != TERM["BORDERLINE"]:
                yield Assertion(value, Basis.STATED, statement)
    for pattern in (_CONTRACTED, _NORMAL_SIZE):
        for statement, index in statements.list_mentions(pattern):
            if get_certainty(statement.terms, index) == "present":
                yield Assertion("absent", Basis.IMPLIED, statement)


def find_affected_organ(statement: Statement, index: int) -> str:
    """Return the term of the organ or disease that the complication at `index` belongs to, or an empty string."""
    terms = statement.terms
    qualified = _QUALIFIES_ORGAN.match(terms, index + 1)
    if qualified and find_last_organ(qualified[1], 1):
        return qualified[1]
    if organs := find_phrase_organs(terms, index):
        return organs[-1]
    if _OTHER_OWNER.match(terms, index) or _WITHIN_LESION.search(terms, max(0, index - 8), index):
        return ""
    return find_last_organ(terms, index) or statement.topic


def _is_gallbladder_complication(statement: Statement, index: int) -> bool:
    terms, term = statement.terms, statement.terms[index]
    if term == TERM["ABSCESS"]:
        return _is_pericholecystic(statement, index) or bool(_ADJOINS_GALLBLADDER.match(terms, index))
    if term == TERM["GAS"] and not _INTRAMURAL.match(terms, index):
        return False
    if term in (TERM["COMPLICATED"], TERM["UNCOMPLICATED"]):
        qualified = _QUALIFIES_ORGAN.match(terms, index + 1)
        return bool(qualified and qualified[1] in (TERM["CHOLECYSTITIS"], TERM["GALLBLADDER"]))
    organ = find_affected_organ(statement, index)
    return _is_gallbladder(organ) or organ == TERM["ACUTE_CHOLECYSTITIS"]


def extract_complications(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about gangrene, intramural gas, perforation and abscess. Any one of them is sufficient."""
    for statement, index in statements.list_mentions(_COMPLICATION):
        if not _is_gallbladder_complication(statement, index) or not (value := get_certainty(statement.terms, index)):
            continue
        if statement.terms[index] == TERM["UNCOMPLICATED"]:
            if value != "absent":
                yield Assertion("absent", Basis.IMPLIED, statement)
        else:
            yield Assertion(value, Basis.IMPLIED if value in ("absent", "unassessed") else Basis.STATED, statement)


def extract_described_cholecystitis(statements: StatementList, accepts_stranding: bool) -> Iterator[Assertion]:
    """Yield an assertion for each gallbladder that is called inflamed, or thick-walled with inflammation around it."""
    for statement, index in statements.list_mentions(_INFLAMED):
        terms = statement.terms
        if terms[index] == TERM["STRANDING"] and not accepts_stranding:
            continue
        if TERM["GALLBLADDER"] not in terms or not _is_gallbladder(find_affected_organ(statement, index)):
            continue
        wall = _THICK_WALL.search(terms, max(0, index - MAX_SPAN), index + MAX_SPAN)
        is_described = terms[index] == TERM["INFLAMED"] or (wall and get_certainty(terms, wall.start()) == "present")
        if is_described and get_certainty(terms, index) == "present":
            yield Assertion("present", Basis.GUESSED, statement)
