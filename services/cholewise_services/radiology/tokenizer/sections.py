"""Assign each sentence to a section, with or without headings."""

import re

from .headings import Section
from .sentences import split_sentences
from .terms import compile_pattern, get_trigger_words, split_words, tokenize

SectionedSentence = tuple[Section, str, bool, bool]
"""The section, the sentence, whether the sentence starts the section, and whether it starts a line."""

_MAX_PREAMBLE_SENTENCES = 4  # sentences
_HISTORY_WORDS = get_trigger_words("PAIN SYMPTOM HISTORY KNOWN") | {b"patient", b"pt"}
_HISTORY_STATEMENT = compile_pattern(  # 54F with pain and known gallstones
    """[^NO PROBE VERB]* [PAIN SYMPTOM] | [^VERB]* HISTORY | [^VERB HERE]* HAS SHOWED [^HERE]* PAIN
    | KNOWN [^VERB CURRENT]* $ | (?:NUMBER WORD | WORD)? WITH [^VERB]* $"""
)
_FINDING_CUE = compile_pattern("""[GALLBLADDER WALL PROBE TRACER SEEN] | [STUDY ULTRASOUND CT] [COLON HAS]
    | [NO POSITIVE NEGATIVE MM MOBILE SHADOWING] STONES | STONES [HEDGE MEANS BECAUSE POSITIVE] | HAS BE SOME""")
_SUSPICION_WORD = re.compile(  # referrers and radiologists both use these; `probable` and `suspicious for` are findings
    r"\b(?:suspect|susp\b|suspicion|concern\b|query|question\b|presum|poss)|\?", re.IGNORECASE
)
_DIAGNOSIS = """[ACUTE CHRONIC CALCULOUS ACALCULOUS COMMON_DUCT BILE_DUCT BOWEL URETER]{0,2} [STONES CHOLECYSTITIS
    ACUTE_CHOLECYSTITIS DUCT_STONE PANCREATITIS APPENDICITIS DIVERTICULITIS OBSTRUCTED BOWEL_OBSTRUCTION SYMPTOM]"""
_SUSPECTED_DIAGNOSIS = compile_pattern(  # US abdomen for suspected gallstones; cholecystitis suspected
    f"""(?:[WORD HERE]* [STUDY ULTRASOUND CT MRI HIDA] [WORD HERE]* [FOR DASH COMMA])?
    (?: [HEDGE QUERY] FOR? {_DIAGNOSIS} (?:[COMMA AND OR VERSUS HEDGE QUERY]{{1,2}} {_DIAGNOSIS})* QUERY?
      | {_DIAGNOSIS} PROBABLE) $"""
)
_TITLE = compile_pattern("[WORD ORGAN]* [STUDY ULTRASOUND CT MRI HIDA] [WORD ORGAN STUDY UNASSESSED AND DASH]* $")

_LIKE_HISTORY = compile_pattern(
    """[PAIN HISTORY KNOWN QUERY REQUEST EXCLUDE BEDSIDE PRIOR PRELIMINARY PLANNED FOR] | MURPHY .* STUDY
    | ^ [STONES CHOLECYSTITIS ACUTE WORD SYMPTOM COMMA AND HEDGE]* $"""
)
_LIKE_A_FINDING = compile_pattern(
    """[HERE ELSEWHERE WALL] [^JOIN]* [BE HAS MM NORMAL COLON FILLS SEEN THICKENED SIZE CONTRACTED]
    | [NORMAL SIZE CONTRACTED THIN] WALL? [HERE ELSEWHERE] | BE NOT? SEEN
    | ^ (HAS BE)? NO STONES | [STONES TRACER] [^JOIN]* IN HERE | PROBE MURPHY"""
)
_PLAINLY_A_FINDING = compile_pattern("^ [HERE ELSEWHERE] [BE HAS COLON] | ^ SOME [^STOP]* IN HERE")


def _begins_findings(sentence: str, begins_line: bool) -> bool:
    """Return whether `sentence` starts findings that follow the history without a heading."""
    terms = tokenize(sentence)
    if _PLAINLY_A_FINDING.match(terms):
        return True
    return not _LIKE_HISTORY.search(terms) and (begins_line or bool(_LIKE_A_FINDING.search(terms)))


def _mark_leading_history(sentences: list[SectionedSentence]) -> None:
    """Assign leading history sentences that have no heading to BACKGROUND, up to the first finding."""
    leading = sentences[:_MAX_PREAMBLE_SENTENCES]
    candidates = [index for index, item in enumerate(leading) if not _HISTORY_WORDS.isdisjoint(split_words(item[1]))]
    for index, (_, sentence, starts_section, begins_line) in enumerate(leading if candidates else ()):
        if starts_section and index:
            return
        terms = tokenize(sentence)
        if _FINDING_CUE.search(terms):
            return
        if index in candidates and _HISTORY_STATEMENT.match(terms):
            sentences[index] = Section.BACKGROUND, sentence, starts_section, begins_line


def _mark_leading_suspicion(sentences: list[SectionedSentence]) -> None:
    """Assign a bare `Suspected gallstones` to BACKGROUND if only a title or history precedes it."""
    for index, (section, sentence, starts_section, begins_line) in enumerate(sentences[:_MAX_PREAMBLE_SENTENCES]):
        if starts_section and index:
            return
        if section is Section.BACKGROUND:
            continue
        terms = tokenize(sentence)
        if _SUSPECTED_DIAGNOSIS.match(terms) and _SUSPICION_WORD.search(sentence):
            sentences[index] = Section.BACKGROUND, sentence, starts_section, begins_line
        elif not _TITLE.match(terms):
            return


def assign_sections(text: str) -> list[SectionedSentence]:
    findings, background, addendum = Section.FINDINGS, Section.BACKGROUND, Section.ADDENDUM  # enum look-ups are slow
    parts = split_sentences(text)
    headed = [n for n, part in enumerate(parts) if part[0] is findings]
    first_findings, last_findings = (headed[0], headed[-1]) if headed else (len(parts), -1)
    section, starts_section, amending = findings, True, False
    sentences: list[SectionedSentence] = []
    for index, (heading, sentence, begins_line) in enumerate(parts):
        if heading is not None:
            if heading < 0:
                if heading is Section.FINAL:
                    heading = addendum if index > first_findings else findings
                else:
                    heads_report = not sentences and any(
                        part[2] for part in parts[index + 1 : index + _MAX_PREAMBLE_SENTENCES]
                    )
                    heading = background if heads_report or index < last_findings else Section.IMPRESSION
            # An addendum's own headings stay within it, unless it stands above the report that it amends.
            resumes = heading <= findings and index <= last_findings
            amending = heading is addendum or (amending and not resumes)
            section, starts_section = addendum if amending and heading >= findings else heading, True
        if sentence:
            unheaded = section is background and not starts_section and index > last_findings
            if unheaded and _begins_findings(sentence, begins_line):
                section = addendum if amending else findings
            sentences.append((section, sentence, starts_section, begins_line))
            starts_section = False
    if parts and parts[0][0] is None:
        _mark_leading_history(sentences)
        _mark_leading_suspicion(sentences)
    return sentences
