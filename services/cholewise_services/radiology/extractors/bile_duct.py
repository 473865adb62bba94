"""Extract the dilatation, the diameter and the stones of the common bile duct."""

from collections.abc import Iterator

from cholewise_services.radiology.anatomy import find_last_organ, find_phrase_organs
from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.descriptors import describe_organ
from cholewise_services.radiology.scope import Certainty, get_certainty, get_clause
from cholewise_services.radiology.statements import Statement, StatementList
from cholewise_services.radiology.tokenizer.headings import Section
from cholewise_services.radiology.tokenizer.terms import (
    MAX_SPAN,
    TERM,
    compile_pattern,
    decode_millimeters,
    encode_terms,
    get_term_codes,
)

MAX_NORMAL_DUCT_MM = 6
MAX_NORMAL_DUCT_MM_AFTER_CHOLECYSTECTOMY = 8

type Diameter = tuple[float, Statement]  # in mm

_COMMON_DUCT, _UNSPECIFIED_DUCT, _DUCT_STONE = get_term_codes("COMMON_DUCT UNSPECIFIED_DUCT DUCT_STONE")
_BILE_DUCTS = frozenset(encode_terms("COMMON_DUCT BILE_DUCT UNSPECIFIED_DUCT AMPULLA"))
_OTHER_DUCT_OWNERS = frozenset(encode_terms("PANCREAS PANCREATITIS PANCREATIC_DUCT INTRAHEPATIC CYSTIC_DUCT"))

_DUCT = compile_pattern("[COMMON_DUCT BILE_DUCT UNSPECIFIED_DUCT]")
_SIZE_AFTER = compile_pattern(
    """(?:[VERB COLON NOT CURRENT HEDGE WORD DEGREE SOME SIZE THICKNESS IN SEEN NORMAL DILATATION BORDERLINE ASSESS
         WHICH IT COMMA AND WITH BUT NUMBER PATENT CLEAR INCREASED THIN] | COMPARED NUMBER | NO DILATATION)*? (MM)
    (?! [TIMES LONG]
      | [ADJECTIVE FOCUS]* [STONES DUCT_STONE FOCUS LESION SLUDGE ORGAN WALL] (?![BE COLON]? [MM NORMAL]))"""
)
_SIZE_BEFORE = compile_pattern("(?<![STONES LESION WALL]) (MM) [DILATED NONDILATED NORMAL SIZE]{0,2} $")
_NAMES_CONTENT = compile_pattern("WORD? [STONES LESION FOCUS WALL]")  # a 9 mm common duct stone
_LOCATES_CONTENT = compile_pattern("[STONES DUCT_STONE LESION FOCUS] [^JOIN]* IN ADJECTIVE* $")
_OWN_CLAUSE = compile_pattern("COMMA? WHICH")

_STONE = compile_pattern("[STONES DUCT_STONE FILLING_DEFECT CLEAR]")
_CLEAR_DUCT = compile_pattern(
    "(?<=DUCT) CLEAR | (?<=[BE WAS COLON AND COMMA DISTAL]) CLEAR (?![THING HERE SOLID]) | CLEAR DUCT"
)
_CONTAINED = compile_pattern(  # the duct is dilated and contains a stone
    """DUCT [^ORGAN BREAK]* [WITH HAS COLON BECAUSE OBSTRUCTED MEANS HEDGE]
    [ADJECTIVE MM NUMBER SLUDGE AND COMMA HEDGE FOCUS MEANS TIMES]* $"""
)
_SHARED_LABEL = compile_pattern(
    "(?:GALLBLADDER [AND OR COMMA] DUCT | BILE_DUCT) COLON [^DUCT]* $"
)  # may mean gallstones
_AT_DUCT_END = compile_pattern("DISTAL [ADJECTIVE MM]* $")
_IN_DUCT_END = compile_pattern("[BE WAS SEEN WORD PARTICULAR IN]* (?:IN IT | DISTAL)")
_SUBTYPE = compile_pattern("PARTICULAR [ADJECTIVE DUCT]* $")  # no additional stone


def _is_bile_duct(statement: Statement, index: int) -> bool:
    """Return whether the duct at `index` is biliary. A bare `duct` belongs to the organ named before it."""
    if statement.terms[index] != _UNSPECIFIED_DUCT:
        return True
    owners = find_last_organ(statement.terms, index) or statement.topic, *find_phrase_organs(statement.terms, index + 1)
    return _OTHER_DUCT_OWNERS.isdisjoint(owners)


def _iterate_ducts(statements: StatementList) -> Iterator[tuple[Statement, int]]:
    return (mention for mention in statements.list_mentions(_DUCT) if _is_bile_duct(*mention))


def _iterate_diameters(statements: StatementList) -> Iterator[Diameter]:
    for statement, index in _iterate_ducts(statements):
        terms, start = statement.terms, max(0, index - MAX_SPAN)
        if _LOCATES_CONTENT.search(terms, start, index) and not _OWN_CLAUSE.match(terms, index + 1):
            continue
        size = _SIZE_AFTER.match(terms, index + 1)
        if not size and not _NAMES_CONTENT.match(terms, index + 1):
            size = _SIZE_BEFORE.search(terms, start, index)
        if not size or TERM["ERROR"] in "".join(get_clause(terms, size.start(1))):
            continue
        if get_certainty(terms, size.start(1)) and (millimeters := decode_millimeters(size[1])):
            yield millimeters, statement


def find_duct_diameter(statements: StatementList) -> Diameter | None:
    """Return the largest diameter in mm and its statement. The last diameter in an addendum takes precedence."""
    diameters = list(_iterate_diameters(statements))
    amended = [diameter for diameter in diameters if diameter[1].section is Section.ADDENDUM]
    return amended[-1] if amended else max(diameters, key=lambda diameter: diameter[0], default=None)


def extract_duct_dilatation(
    statements: StatementList, diameter: Diameter | None, max_normal_mm: float
) -> Iterator[Assertion]:
    """Yield assertions from descriptors and `diameter`. A descriptor of the common duct itself takes precedence."""
    for statement, index in _iterate_ducts(statements):
        if description := describe_organ(statement.terms, index):
            descriptor, value, term = description
            basis = Basis.STATED if statement.terms[index] == _COMMON_DUCT else Basis.IMPLIED
            if descriptor == "normal":
                value = "absent"
            elif term == TERM["BORDERLINE"] and value == "present":
                value, basis = "equivocal", Basis.GUESSED  # the diameter decides whether a prominent duct is dilated
            yield Assertion(value, basis, statement)
    if diameter:
        yield Assertion("present" if diameter[0] > max_normal_mm else "absent", Basis.IMPLIED, diameter[1])


def _get_attribution_basis(statement: Statement, index: int, value: Certainty) -> Basis | None:
    """Return the basis for attributing the stone at `index` to the bile duct, or None for another site."""
    terms, start = statement.terms, max(0, index - MAX_SPAN)
    if terms[index] == _DUCT_STONE:
        return Basis.STATED
    preceding_organ = find_last_organ(terms, index)
    if organs := find_phrase_organs(terms, index):
        if organs == _UNSPECIFIED_DUCT:
            return Basis.STATED if _OTHER_DUCT_OWNERS.isdisjoint([*terms[start:index], statement.topic]) else None
        return None if _BILE_DUCTS.isdisjoint(organs) else Basis.STATED
    if terms[index] == TERM["GALLSTONE"] or (preceding_organ or statement.topic) not in _BILE_DUCTS:
        return None
    if preceding_organ == _UNSPECIFIED_DUCT and statement.topic in _OTHER_DUCT_OWNERS:
        return None
    is_located = _AT_DUCT_END.search(terms, start, index) or _IN_DUCT_END.match(terms, index + 1)
    if value != "absent" and not is_located and _SHARED_LABEL.search(terms, start, index):
        return None
    is_linked = value == "absent" or (preceding_organ and value != "present") or _CONTAINED.search(terms, start, index)
    return Basis.IMPLIED if is_located or is_linked or terms[index] == TERM["FILLING_DEFECT"] else None


def extract_duct_stones(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about stones and filling defects in the duct. A normal caliber implies nothing."""
    for statement, index in statements.list_mentions(_STONE):
        terms = statement.terms
        if (value := get_certainty(terms, index)) is None:
            continue
        if terms[index] == TERM["CLEAR"]:
            organ = terms[index + 1 : index + 2] if _DUCT.match(terms, index + 1) else find_last_organ(terms, index)
            if value == "present" and organ in _BILE_DUCTS and _CLEAR_DUCT.match(terms, index):
                yield Assertion("absent", Basis.IMPLIED, statement)
        elif (basis := _get_attribution_basis(statement, index, value)) is not None:
            if value == "absent" and _SUBTYPE.search(terms, max(0, index - 5), index):
                basis = Basis.GUESSED
            elif value == "unassessed" or (terms[index] == TERM["FILLING_DEFECT"] and value == "present"):
                basis = Basis.GUESSED  # an interpretation of the filling defect takes precedence
            yield Assertion(value, basis, statement)
