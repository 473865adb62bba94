"""Attribute a term to an anatomic site."""

import re
from enum import Enum

from .tokenizer.terms import MAX_SPAN, TERM, compile_pattern, encode_terms


class AnatomicSite(Enum):
    GALLBLADDER = encode_terms("HERE GALLSTONE CHOLECYSTITIS")
    DUCT = encode_terms("DUCT DUCT_STONE")
    URINARY = encode_terms("URINARY")
    HOLLOW = encode_terms("HOLLOW")
    SOLID = encode_terms("SOLID FOSSA")


SITES_BY_TERM = {term: site for site in AnatomicSite for term in site.value}

_BEFORE = compile_pattern(  # renal calculi; gallbladder or duct stones
    "([HERE ELSEWHERE]) (?:([OR AND COMMA]) ([HERE ELSEWHERE]))? [WORD DEGREE PART THICK SHADOWING LUCENT]{0,2} $"
)
_REST_OF_PHRASE = "(?:[^JOIN IN HERE ELSEWHERE COLON] | [COMMA OR AND] (?=ADJECTIVE* THING))*?"
_AFTER = compile_pattern(  # stones and sludge in the neck; stones in the kidneys and gallbladder; the wall of the colon
    f"""{_REST_OF_PHRASE}
    (?: [IN FILLS] (?:SOME WORD COMMA (?=WORD DUCT))?
        (?:[ADJECTIVE IN OTHERWISE NORMAL THIN THICKENED WALL SIZE CONTRACTED SEEN]
                      | [COMMA AND] (?=[WORD DEGREE THIN THICKENED WALL SIZE CONTRACTED]{{1,4}}
                                       GALLBLADDER (?:$|[JOIN IN])))*
        (?:(?:ELSEWHERE [COMMA AND OR]{{1,2}}){{1,3}} IN? (?=GALLBLADDER (?:$|JOIN)))?
      | (?<=NO STONE) (?=GALLBLADDER $) | (?<=[THICK WALL]) (?![DUCT SOLID URINARY] | . [BE WAS MM COLON NORMAL]))
    ([HERE ELSEWHERE])"""
)
_ORGANS_BEFORE = compile_pattern(  # renal or ureteral stones
    """(?:(?<![DILATED NONDILATED DILATATION NORMAL SIZE IN ORGAN]) (?:ORGAN COMMA)* ORGAN COMMA? [OR AND] DISTAL?)?
    ORGAN [UNLISTED DEGREE PART SHADOWING LUCENT PARTICULAR]{0,2} $"""
)
_ORGANS_AFTER = compile_pattern(  # stones in the gallbladder and the distal common duct
    f"""{_REST_OF_PHRASE} [IN FILLS] (?:SOME WORD COMMA)?
    [ADJECTIVE IN NORMAL THIN THICKENED WALL SIZE CONTRACTED SEEN NUMBER]* ORGAN{{1,2}}
    (?:[COMMA AND OR]{{1,2}} IN? [UNLISTED DISTAL]{{0,2}} ORGAN{{1,2}} (?=$|[JOIN MEANS BECAUSE SEEN]|BE NOT? SEEN))*"""
)
_ORGAN = compile_pattern("[ORGAN GALLSTONE CHOLECYSTITIS PERICHOLECYSTIC PANCREATITIS APPENDICITIS DIVERTICULITIS]")
_LAST_ORGAN = re.compile(f".*({_ORGAN.pattern})")
_SUBJECT = compile_pattern(
    """(?<![NO IN]) (?<!GALLBLADDER [AND OR COMMA]) [HERE ELSEWHERE] (?=WORD? [VERB MM COLON NORMAL] | NO | COMMA WHICH)
    | ^ GALLBLADDER (?=[^STOP VERB]* [AND COMMA] HAS [^BE])
    | GALLBLADDER (?=WHICH | [AND OR COMMA] [DUCT WORD]{1,2} [VERB COLON])"""
)
_LAST = compile_pattern("([HERE ELSEWHERE GALLSTONE CHOLECYSTITIS]) [^HERE ELSEWHERE GALLSTONE CHOLECYSTITIS]* $")
_ANY = compile_pattern("[HERE ELSEWHERE]")
_FIRST = compile_pattern("[HERE ELSEWHERE GALLSTONE MURPHY SLUDGE CHOLECYSTITIS]")


def find_phrase_site(terms: str, index: int) -> AnatomicSite | None:
    """Return the site named in the same phrase as `terms[index]`."""
    if before := _BEFORE.search(terms, max(0, index - 5), index):
        first, joiner, second = before.groups()
        shared = SITES_BY_TERM[first] is AnatomicSite.GALLBLADDER and joiner != TERM["COMMA"]
        return SITES_BY_TERM[first if shared or not second else second]
    after = _AFTER.match(terms, index + 1)
    return SITES_BY_TERM[after[1]] if after else None


def find_phrase_organs(terms: str, index: int) -> str:
    """Return the terms of all organs named in the same phrase as `terms[index]`."""
    phrases = _ORGANS_BEFORE.search(terms, max(0, index - 10), index), _ORGANS_AFTER.match(terms, index + 1)
    return "".join(organ for phrase in phrases if phrase for organ in _ORGAN.findall(phrase[0]))


def find_last_organ(terms: str, end: int) -> str:
    """Return the term of the last organ, or of an organ's disease, before `end`; empty if there is none."""
    last = _LAST_ORGAN.match(terms, max(0, end - 2 * MAX_SPAN), end)
    return last[1] if last else ""


def _find_subject_site(terms: str, index: int) -> AnatomicSite | None:
    organs = _SUBJECT.findall(terms, max(0, index - 2 * MAX_SPAN), index + 1)
    return SITES_BY_TERM[organs[-1]] if organs else None


def find_preceding_site(terms: str, index: int) -> AnatomicSite | None:
    """Return the site of the sentence's subject before `index`, or else the last site named."""
    last = _LAST.search(terms, max(0, index - 2 * MAX_SPAN), index)
    if not last:
        return None
    return _find_subject_site(terms, index) or SITES_BY_TERM[last[1]]


def find_focus_site(terms: str) -> AnatomicSite | None:
    """Return the site that this sentence sets as the context for the following sentences."""
    first = _FIRST.search(terms)
    if not first:
        return None
    if first[0] == TERM["FOSSA"]:  # a finding around the gallbladder keeps it as the context
        return AnatomicSite.GALLBLADDER
    second_site = _ANY.search(terms, first.end())
    return (second_site and _find_subject_site(terms, len(terms))) or SITES_BY_TERM.get(
        first[0], AnatomicSite.GALLBLADDER
    )
