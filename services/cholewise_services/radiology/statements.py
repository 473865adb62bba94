"""Select the relevant sentences of a report and annotate each with its section and anatomic context."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

from msgspec import Struct

from cholewise_model.catalog import Examination

from .anatomy import SITES_BY_TERM, AnatomicSite, find_focus_site, find_last_organ
from .forms import separate_form_entries
from .normalizer import is_other_modality, normalize_terms
from .tokenizer.headings import Section
from .tokenizer.lines import BULLET
from .tokenizer.sections import assign_sections
from .tokenizer.terms import (
    TERM,
    WORDS,
    compile_pattern,
    get_trigger_words,
    split_words,
    tokenize,
)


class Statement(Struct, frozen=True):
    text: str
    terms: str
    section: Section
    focus: AnatomicSite | None  # the site of the preceding sentences in this section
    topic: str  # the term of the last organ in the preceding statements of this section, or empty
    stacked_section: int  # numbers the sections of a report that starts with an addendum; otherwise 0
    index: int  # among all sentences of the report


class StatementList(list[Statement]):
    """Statements whose terms are also joined, so that one scan finds the mentions in all of them."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        super().__init__(statements)
        self._terms = "\n".join([statement.terms for statement in self])
        self._offsets = [0, *accumulate([len(statement.terms) + 1 for statement in self])]

    def list_mentions(self, pattern: re.Pattern[str]) -> list[tuple[Statement, int]]:
        """Return the statement and the index of the last matched term, for each match of `pattern`.

        `pattern` must match at least one term, and have no anchor or negated set, which ignores a statement's bounds.
        """
        mentions, end = [], 0
        while match := pattern.search(self._terms, end):  # quicker than `finditer`, since most patterns have no match
            end = match.end()
            position = bisect(self._offsets, end - 1) - 1
            mentions.append((self[position], end - 1 - self._offsets[position]))
        return mentions


_SURGERY = get_trigger_words("CHOLECYSTECTOMY REMOVED")
_ALWAYS = {b"none"} | get_trigger_words(
    """CHOLECYSTECTOMY REMOVED GALLBLADDER CYSTIC_DUCT STONES CHOLECYSTITIS ACUTE_CHOLECYSTITIS CALCULOUS ACALCULOUS
    DUCT PANCREAS DUCT_STONE PERICHOLECYSTIC PERICHOLECYSTIC_FLUID PLEURAL_EFFUSION FREE_AIR
    PERFORATION PERFORATED GANGRENE"""
)
_SONOGRAPHIC = get_trigger_words(
    "WALL WALL_THICKENING MURPHY TENDER NONTENDER SHADOWING SLUDGE PART ANALGESIA CONTRACTED"
)
_CROSS_SECTIONAL = get_trigger_words(
    """PANCREATITIS NECROSIS APPENDIX APPENDICITIS DIVERTICULITIS BOWEL BOWEL_OBSTRUCTION OBSTRUCTED URETER
    URETERAL_STONE URINARY_TRACT URINARY_STONE WALL"""
) | {b"filling"}
_TRIGGER_WORDS = {
    "ultrasound": _ALWAYS | _SONOGRAPHIC,
    "ct": _ALWAYS | _CROSS_SECTIONAL,
    "mri": _ALWAYS | _CROSS_SECTIONAL,
    "hida": None,
}
_AMBIGUOUS_WORDS = get_trigger_words("STONE SHADOWING") | {b"none"}  # equally common in sentences about the kidneys
# These words make a sentence relevant while the focus is the gallbladder.
_CONTEXT_TRIGGER_WORDS = get_trigger_words(
    """NORMAL CLEAR UNASSESSED HIDES HIDDEN_BY CANNOT ASSESS MORPHINE PAIN THIN THICK UNIT FREE_FLUID
    DISTENDED DILATED GAS INFLAMMATION"""
)
_ORGAN_WORDS = {word.encode(): SITES_BY_TERM[term] for word, term in WORDS.items() if term in SITES_BY_TERM}
_ORGAN_WORDS |= dict.fromkeys((b"dilatation", b"dilation"), AnatomicSite.DUCT)  # when no other organ comes first

_SHORT_LABEL = re.compile(r"([\w ]{2,24}):(?! ?none)", re.IGNORECASE)
_ASKS = re.compile(r"\?|^query", re.IGNORECASE)
_REQUEST = compile_pattern(  # as the first sentence: US ABDOMEN - ?GALLSTONES
    "(?:[WORD HERE]* STUDY [WORD HERE]* [COLON COMMA])? POSSIBLE [ACUTE STONES CHOLECYSTITIS]* $"
)
_LIST_NEGATION = compile_pattern("WORD? (?:(?:HAS BE)? NO | NOT SEEN | NEGATIVE WORD?) COLON")
_ELLIPTICAL = compile_pattern(
    """(?:WORD COLON)? (?:HAS BE NEGATIVE SEEN? | NEGATIVE [BE WAS]? SEEN) CURRENT? $
    | CURRENT? IT CURRENT? BE [CURRENT NOT DEGREE]* [MM_NORMAL MM_THICK THIN THICKENED]"""
)
_ABOUT_THE_WALL = compile_pattern("[^THING VERB WITH]* WALL [^THING ELSEWHERE]* $")
_STONES = compile_pattern("STONES")


def _find_first_site(words: list[bytes]) -> AnatomicSite | None:
    for word in words:
        if word in _ORGAN_WORDS:
            return _ORGAN_WORDS[word]
    return None


@lru_cache(maxsize=1024)  # labels come from report templates
def _is_other_study_label(label: str, study: Examination) -> bool:
    """Return whether `label` starts with another modality: `MRCP` in an ultrasound report."""
    return is_other_modality(tokenize(label)[:1], study)


def _resolve_ellipsis(terms: str, previous: str) -> str:
    """Return `terms` with the omitted noun of `There are none` or `It measures 2 mm` taken from `previous`."""
    previous_terms = tokenize(previous)
    if TERM["IT"] in terms:
        return terms.replace(TERM["IT"], TERM["WALL"], 1) if _ABOUT_THE_WALL.match(previous_terms) else terms
    stones = _STONES.search(previous_terms)
    return TERM["NO"] + stones[0] if stones else terms


def parse_statements(study: Examination, text: str) -> Iterator[Statement]:
    """Yield a statement for each sentence with a trigger word. Other sentences only update the focus site."""
    trigger_words = _TRIGGER_WORDS[study]
    gallbladder, urinary = AnatomicSite.GALLBLADDER, AnatomicSite.URINARY  # enum look-ups are slow
    background, addendum = Section.BACKGROUND, Section.ADDENDUM
    focus: AnatomicSite | None = None
    skipped: list[list[bytes]] = []  # sentences not yet applied to `focus`
    negation = topic = ""
    is_other_study, stacked_section = False, 0
    sentences = assign_sections(text)
    for index, (section, sentence, starts_section, begins_line) in enumerate(sentences):
        stacked_section += starts_section and sentences[0][0] is addendum
        if starts_section and not (section is addendum and focus is gallbladder):
            focus, skipped, topic = None, [], ""
        if ":" in sentence:
            label = _SHORT_LABEL.match(sentence)
            is_other_study = label is not None and _is_other_study_label(label[1], study)
        elif begins_line or starts_section:
            is_other_study = False
        elif is_other_study:
            continue
        words = split_words(sentence)
        if section <= background:
            if section is background and not _SURGERY.isdisjoint(words):
                yield Statement(sentence, normalize_terms(tokenize(sentence), study), section, None, "", 0, index)
            continue
        if sentence[-1] == ":" and _LIST_NEGATION.fullmatch(tokenize(sentence)):  # No evidence of:
            negation = TERM["NO"]
            continue
        if negation and not BULLET.match(sentence):
            negation = ""
        triggers = trigger_words and trigger_words.intersection(words)
        if trigger_words and not triggers:
            if topic and not _ORGAN_WORDS.keys().isdisjoint(words):
                topic = ""
            if focus is not gallbladder:
                skipped.append(words)
                continue
            organ = _find_first_site(words)
            if organ or _CONTEXT_TRIGGER_WORDS.isdisjoint(words):
                focus = organ or focus
                continue
        elif skipped:
            focus, skipped = next(filter(None, map(_find_first_site, reversed(skipped))), focus), []
        if triggers is not None and triggers <= _AMBIGUOUS_WORDS and (_find_first_site(words) or focus) is urinary:
            focus, topic = urinary, ""
            continue
        terms = negation + normalize_terms(separate_form_entries(tokenize(sentence)), study)
        if index and _ELLIPTICAL.match(terms):
            terms = _resolve_ellipsis(terms, sentences[index - 1][1])
        if words and (index or not (_ASKS.search(sentence) and _REQUEST.match(terms))):
            yield Statement(sentence, terms, section, focus, topic, stacked_section, index)
            topic = find_last_organ(terms, len(terms)) or topic
            focus = find_focus_site(terms) or focus
