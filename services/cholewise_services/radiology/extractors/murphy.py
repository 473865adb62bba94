"""Extract the sonographic Murphy sign. A negative sign that is reported as unreliable is unassessed."""

from collections.abc import Iterator, Sequence

from cholewise_services.radiology.anatomy import AnatomicSite, find_phrase_site, find_preceding_site
from cholewise_services.radiology.assertions import Assertion, Basis
from cholewise_services.radiology.scope import get_certainty, get_clause
from cholewise_services.radiology.statements import Statement
from cholewise_services.radiology.tokenizer.terms import MAX_SPAN, TERM, compile_pattern, get_term_codes

_MURPHY, _NONTENDER, _PAIN, _PROBE, _UNASSESSED = get_term_codes("MURPHY NONTENDER PAIN PROBE UNASSESSED")

_MENTION = compile_pattern("[MURPHY TENDER NONTENDER PAIN]")
_ONLY_NAMED = compile_pattern("[PROBE WORD]* MURPHY [PROBE WORD COLON BE WAS]*")  # a form left blank
_UNBOUND_NEGATION = compile_pattern(
    "(?!MURPHY BE? SEEN) [^STOP COMMA WITH NO]* (?:[NOT NEGATIVE PLANNED] | [BE WAS COLON] NO)"
)
_UNRELIABLE = compile_pattern("[^ELSEWHERE WALL STONES STUDY]* UNASSESSED")
_ANALGESIA_GIVEN = compile_pattern(
    "(?<![NO NOT]) (?<![NO NOT] .) [ANALGESIA MORPHINE] (?! .? [NOT STOPPED NO NEGATIVE] (?!PROBE* MURPHY))"
)
_RETRACTION = compile_pattern(
    "[IT MURPHY ANALGESIA MORPHINE] [^BREAK]* UNASSESSED | UNASSESSED [^BREAK]* [IT ANALGESIA MORPHINE]"
)
_ANOTHER_SUBJECT = compile_pattern("[HERE ELSEWHERE WALL STONES]")


def _is_sonographic_sign(statement: Statement, index: int, clause: str, nearby: str) -> bool:
    term = statement.terms[index]
    if TERM["BEDSIDE"] in clause and _PROBE not in clause:
        return False
    if term == _MURPHY:
        return not _ONLY_NAMED.fullmatch(statement.terms)
    if TERM["DIFFUSE"] in clause or find_phrase_site(statement.terms, index) not in (None, AnatomicSite.GALLBLADDER):
        return False
    elsewhere = (find_preceding_site(statement.terms, index) or statement.focus) in (
        AnatomicSite.HOLLOW,
        AnatomicSite.URINARY,
    )
    if elsewhere and TERM["GALLBLADDER"] not in nearby:
        return False
    over_gallbladder = TERM["GALLBLADDER"] in nearby or statement.focus is AnatomicSite.GALLBLADDER
    return over_gallbladder and _PROBE in nearby if term == _PAIN else over_gallbladder or _PROBE in clause


def _is_uncertain(terms: str, index: int, after: str, nearby: str) -> bool:
    """Return whether an unparsed negation or uncertainty cue follows the mention at `index`."""
    return bool(_UNBOUND_NEGATION.match(terms, index)) or (_UNASSESSED in nearby and TERM["SEEN"] not in after)


def _interpret_mention(statement: Statement, index: int) -> Assertion | None:
    terms, term = statement.terms, statement.terms[index]
    before, after = get_clause(terms, index)
    nearby = terms[max(0, index - MAX_SPAN) : index + MAX_SPAN]
    if (
        not _is_sonographic_sign(statement, index, before + after, nearby)
        or (value := get_certainty(terms, index)) is None
    ):
        return None
    if term == _NONTENDER:
        value = "absent"
    if value != "present":
        if _UNRELIABLE.match(terms, index) or (value == "absent" and _ANALGESIA_GIVEN.search(nearby)):
            value = "unassessed"
    elif term == _MURPHY and TERM["POSITIVE"] not in before + after and _is_uncertain(terms, index, after, nearby):
        value = "unassessed"
    return Assertion(value, Basis.STATED if term == _MURPHY else Basis.IMPLIED, statement)


def extract_murphy_sign(statements: Sequence[Statement]) -> Iterator[Assertion]:
    last_negative_index = None
    for statement in statements:
        terms = statement.terms
        if (
            last_negative_index == statement.index - 1
            and _RETRACTION.search(terms)
            and not _ANOTHER_SUBJECT.search(terms)
        ):
            yield Assertion("unassessed", Basis.EXPLAINED, statement)
        for match in _MENTION.finditer(terms):
            if assertion := _interpret_mention(statement, match.start()):
                yield assertion
                if assertion.value == "absent":
                    last_negative_index = statement.index
