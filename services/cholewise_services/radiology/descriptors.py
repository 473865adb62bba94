"""Find the word that describes an organ as normal or dilated, also across a list of organs."""

from typing import Literal

from .scope import Certainty, get_certainty
from .tokenizer.terms import MAX_SPAN, compile_pattern, encode_terms, get_term_codes

_ABNORMALITY, _NONDILATED = get_term_codes("ABNORMALITY NONDILATED")
_NORMAL = encode_terms("NORMAL NORMALLY_DISTENDED")

_DESCRIPTOR = "[NORMAL ABNORMALITY DILATED DILATATION NONDILATED DISTENDED NORMALLY_DISTENDED BORDERLINE]"
_MODIFIER = "[UNLISTED DISTAL DEGREE SOME SEEN]"
_PREFIX = f"""(?:(?<![ORGAN BE WAS]) (?<![BE WAS] [NOT DEGREE]) | (?<=HAS [BE WAS]) | (?<=HAS [BE WAS] .))
    ({_DESCRIPTOR} | ENLARGEMENT)
    (?:[UNLISTED DISTAL SIZE STUDY PROBE SEEN PATENT] | (?<=SIZE) AND
       | (?<=[DILATED DISTENDED]) [COMMA AND] (?=[THICKENED WORD])
       | [THICKENED THIN] WALL? | INFLAMED | MM | (?<=[ABNORMALITY SEEN]) IN | (?<=ABNORMALITY) [BE WAS])*"""
_BEFORE = compile_pattern(f"{_PREFIX} $")  # dilated common duct
_BEFORE_LIST = compile_pattern(  # normal liver, spleen and pancreas
    f"""{_PREFIX} (?:(?:ORGAN{{1,2}} UNLISTED? | (?<=COMMA) UNLISTED{{1,2}} ORGAN?)
    [COMMA AND OR]{{1,2}} DISTAL?){{1,9}} $"""
)
_ENDS_LIST_ITEM = compile_pattern("$ | [JOIN BECAUSE MEANS] | [BE WAS]? SEEN")
_LINK = "[VERB COLON NOT NO CURRENT HEDGE OTHERWISE SIZE IN MM ASSESS WHICH THICKENED WALL THIN INFLAMED LESS PATENT]"
_AFTER = compile_pattern(  # the duct measures 9 mm and is dilated; the duct and the pancreas are normal
    f"""(?: (?<!IN .) (?<!IN . .) (?:[COMMA AND OR]{{1,2}} {_MODIFIER}{{0,2}} ORGAN{{1,2}} UNLISTED?){{1,9}}
            (?=[VERB COLON NORMAL NOT] | SEEN? [OTHERWISE IN])
        | (?<![WORD THING IN] .) [AND OR] DUCT (?=DILATATION))?
    (?: (?:{_LINK} | {_MODIFIER})*? ({_DESCRIPTOR} | (?<=ORGAN) ENLARGEMENT)
      | (?:{_LINK} | {_MODIFIER} | [JOIN STONES OBSTRUCTED BECAUSE SLUDGE GAS FILLS])*? ({_DESCRIPTOR})
        (?! [WORD SIZE DEGREE IN THICKENED THIN]* [ORGAN WALL] | (?<=[NORMAL ABNORMALITY]) WORD))"""
)
_LEADS_NEXT_ORGAN = compile_pattern("(?<!ORGAN .) (?<![BE WAS] .) (?<![BE WAS] . .) [UNLISTED DISTAL SIZE]{0,2} ORGAN")

Descriptor = Literal["normal", "dilated"]


def _find_descriptor_index(terms: str, index: int) -> int | None:
    start = max(0, index - 2 * MAX_SPAN)
    if before := _BEFORE.search(terms, start, index):
        return before.start(1)
    if (after := _AFTER.match(terms, index + 1)) and not _LEADS_NEXT_ORGAN.match(terms, after.end()):
        return after.end() - 1
    before = _BEFORE_LIST.search(terms, start, index) if _ENDS_LIST_ITEM.match(terms, index + 1) else None
    return before.start(1) if before else None


def describe_organ(terms: str, index: int) -> tuple[Descriptor, Certainty, str] | None:
    """Return how the organ at `index` is described, the certainty of the description, and the describing term."""
    descriptor_index = _find_descriptor_index(terms, index)
    if descriptor_index is None or (certainty := get_certainty(terms, descriptor_index)) is None:
        return None
    term = terms[descriptor_index]
    if term == _ABNORMALITY:
        return ("normal", "present", term) if certainty == "absent" else None
    if term in _NORMAL:
        return ("normal", certainty, term) if certainty in ("present", "probable") else None
    return "dilated", "absent" if term == _NONDILATED else certainty, term
