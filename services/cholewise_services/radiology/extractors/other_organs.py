"""Extract findings outside the biliary tract: pancreas, appendix, bowel, ureter, peritoneum and pleura."""

import re
from collections.abc import Iterator

from cholewise_services.radiology.anatomy import find_last_organ, find_phrase_organs
from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.descriptors import describe_organ
from cholewise_services.radiology.scope import get_certainty
from cholewise_services.radiology.statements import StatementList
from cholewise_services.radiology.tokenizer.terms import TERM, compile_pattern, encode_terms

from .diagnosis import extract_acute_diagnosis
from .inflammation import find_affected_organ

_PANCREAS, _PANCREATITIS, _APPENDIX, _APPENDICITIS, _DIVERTICULITIS, _PLEURAL_EFFUSION, _FREE_AIR = map(
    compile_pattern,
    ("PANCREAS", "PANCREATITIS", "APPENDIX", "APPENDICITIS", "DIVERTICULITIS", "PLEURAL_EFFUSION", "FREE_AIR"),
)
_INFLAMED = compile_pattern("INFLAMED")
_NECROSIS = compile_pattern("NECROSIS | [COMPLICATED UNCOMPLICATED] (?=[ACUTE THICKENED]{0,2} PANCREATITIS)")
_OBSTRUCTION = compile_pattern("[OBSTRUCTED BOWEL_OBSTRUCTION GALLSTONE_ILEUS]")
_OTHER_KIND = compile_pattern("(?<=UNLISTED) (?<!BOWEL .)")  # biliary obstruction, arterial occlusion
_PERFORATION = compile_pattern("[PERFORATION PERFORATED]")
_URINARY_STONE = compile_pattern("[STONE URETERAL_STONE URINARY_STONE]")
_PANCREATIC = frozenset(encode_terms("PANCREAS PANCREATITIS"))
_GASTROINTESTINAL = frozenset(encode_terms("BOWEL APPENDIX VISCUS APPENDICITIS DIVERTICULITIS"))


def _extract_mentions(statements: StatementList, pattern: re.Pattern[str]) -> Iterator[Assertion]:
    for statement, index in statements.list_mentions(pattern):
        if value := get_certainty(statement.terms, index):
            yield Assertion(value, Basis.STATED, statement)


def _extract_organ_inflammation(
    statements: StatementList, diagnosis: re.Pattern[str], organ: re.Pattern[str]
) -> Iterator[Assertion]:
    """Yield the assertions of `diagnosis`. An inflamed `organ` implies it, and a normal `organ` excludes it."""
    yield from extract_acute_diagnosis(statements, diagnosis)
    for statement, index in statements.list_mentions(organ):
        if (description := describe_organ(statement.terms, index)) and description[0] == "normal":
            yield Assertion("absent", Basis.IMPLIED, statement)
    for statement, index in statements.list_mentions(_INFLAMED):
        if organ.match(find_affected_organ(statement, index)) and (value := get_certainty(statement.terms, index)):
            yield Assertion(value, Basis.IMPLIED, statement)


def extract_pancreatitis(statements: StatementList) -> Iterator[Assertion]:
    return _extract_organ_inflammation(statements, _PANCREATITIS, _PANCREAS)


def extract_appendicitis(statements: StatementList) -> Iterator[Assertion]:
    return _extract_organ_inflammation(statements, _APPENDICITIS, _APPENDIX)


def extract_diverticulitis(statements: StatementList) -> Iterator[Assertion]:
    return extract_acute_diagnosis(statements, _DIVERTICULITIS)


def extract_pleural_effusion(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about pleural effusion. An effusion on one side outweighs its absence on the other."""
    return map(_demote_negative, _extract_mentions(statements, _PLEURAL_EFFUSION))


def _demote_negative(assertion: Assertion) -> Assertion:
    is_negative = assertion.value in ("absent", "unassessed")
    return Assertion(assertion.value, Basis.IMPLIED, assertion.statement) if is_negative else assertion


def extract_pancreatic_necrosis(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about pancreatic necrosis, which interstitial or uncomplicated pancreatitis excludes."""
    for statement, index in statements.list_mentions(_NECROSIS):
        if find_affected_organ(statement, index) in _PANCREATIC and (value := get_certainty(statement.terms, index)):
            if statement.terms[index] != TERM["UNCOMPLICATED"]:
                yield Assertion(value, Basis.STATED, statement)
            elif value != "absent":
                yield Assertion("absent", Basis.IMPLIED, statement)


def extract_bowel_obstruction(statements: StatementList) -> Iterator[Assertion]:
    for statement, index in statements.list_mentions(_OBSTRUCTION):
        terms = statement.terms
        is_bowel = terms[index] != TERM["OBSTRUCTED"] or (
            find_affected_organ(statement, index) == TERM["BOWEL"] and not _OTHER_KIND.match(terms, index)
        )
        value = get_certainty(terms, index)
        if is_bowel and value and not (value == "absent" and terms[index] == TERM["GALLSTONE_ILEUS"]):
            yield _demote_negative(Assertion(value, Basis.STATED, statement))  # "no large bowel obstruction"


def extract_free_air(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about pneumoperitoneum or a perforated viscus. Either outweighs the absence of the other."""
    yield from map(_demote_negative, _extract_mentions(statements, _FREE_AIR))
    for statement, index in statements.list_mentions(_PERFORATION):
        value = get_certainty(statement.terms, index)
        if value in ("present", "probable", "equivocal") and find_affected_organ(statement, index) in _GASTROINTESTINAL:
            yield Assertion(value, Basis.STATED, statement)


def extract_ureteral_stones(statements: StatementList) -> Iterator[Assertion]:
    """Yield assertions about ureteral stones. `No urinary tract stones` excludes them; renal stones imply nothing."""
    for statement, index in statements.list_mentions(_URINARY_STONE):
        terms = statement.terms
        if not (value := get_certainty(terms, index)):
            continue
        organs = (
            (find_phrase_organs(terms, index) or find_last_organ(terms, index)) if terms[index] == TERM["STONE"] else ""
        )
        is_whole_tract = terms[index] == TERM["URINARY_STONE"] or TERM["URINARY_TRACT"] in organs
        if terms[index] == TERM["URETERAL_STONE"] or TERM["URETER"] in organs or (is_whole_tract and value == "absent"):
            yield _demote_negative(Assertion(value, Basis.STATED, statement))  # "no left ureteral stone"
