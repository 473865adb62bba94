"""Split a report into sentences and detect section headings."""

import re
from collections.abc import Iterator

from .banners import normalize_banners
from .headings import Section, parse_heading, parse_label_heading
from .lines import (
    ABBREVIATION_SUFFIXES,
    TYPICAL_WRAP_WIDTH,
    ends_with_abbreviation,
    unwrap_lines,
)
from .terms import WORDS, compile_pattern, load_phrases, tokenize

Sentence = tuple[Section | None, str, bool]
"""The section that it starts, if any; its text, empty for a bare heading; and whether it starts a line."""

_MAX_INLINE_HEADING_LENGTH = 24  # characters; a heading in mid-line with no colon is no longer
_SPOKEN, _NOT_BEFORE, _NOT_AFTER = (load_phrases("dictation", name) for name in ("headings", "not_before", "not_after"))
_OPENERS = load_phrases("dictation", "openers")
_SPOKEN_STOP = re.compile(r" (?:period|full stop|(?:new|next) (?:paragraph|line))\b", re.IGNORECASE)
# A question ends a sentence, unless it is a form's and its answer follows, or the mark stands alone before a guess.
_QUESTION_END = re.compile(r"(?<=\S[?!]) (?!(?:yes|no|y|n|none|present|absent|pos\w*|neg\w*)\b(?! \w))", re.IGNORECASE)
_ENDS_A_STATEMENT = compile_pattern(
    """(?: [THING THICK MM NORMAL NEGATIVE POSITIVE THIN SIZE CONTRACTED] | BE NOT? SEEN
         | IN ADJECTIVE* [HERE ELSEWHERE]{1,2}) $"""
)
_ADDENDUM = re.compile(r"\W{0,9}(?:addendum|amendment|correction)\b", re.IGNORECASE)
_LOOSE_HEADING = re.compile(r"(\w{2,20}(?: \w{2,20}){0,2}) ?[-–—] |(impression|conclusion|indication) ", re.IGNORECASE)


def _is_complete_statement(words: list[str]) -> bool:
    return bool(WORDS.get(words[-1]) and _ENDS_A_STATEMENT.search(tokenize(" ".join(words))))


def _punctuate_dictation(dictation: str) -> str:
    """Insert periods and heading colons into unpunctuated `dictation`."""
    words = ["", *_SPOKEN_STOP.sub(".", dictation).split(), ""]
    lowercase_words = [word.lower() for word in words]
    for index in range(1, len(words) - 1):
        before, word, after = lowercase_words[index - 1 : index + 2]
        if word in _SPOKEN and (after in _OPENERS or (before not in _NOT_BEFORE and after not in _NOT_AFTER)):
            words[index] = f". {words[index]}:"
        elif word == "comma":
            words[index] = ","
        elif dictation[-1] != "." and not _OPENERS.isdisjoint((word, f"{word} {after}")):
            words[index] = (
                f". {words[index]}"
                if _is_complete_statement(lowercase_words[max(0, index - 4) : index])
                else words[index]
            )
    return " ".join(words).replace(" . ", ". ").strip()


def _split_line(line: str) -> list[str]:
    if "?" in line or "!" in line:
        line = _QUESTION_END.sub("\n", line)
    if ". " not in line:
        if len(line) <= TYPICAL_WRAP_WIDTH or ":" in line or "," in line:
            return line.split("\n")
        line = "\n".join(map(_punctuate_dictation, line.split("\n")))
    pieces = line.replace(". ", ".\n").split("\n")
    for piece in pieces[:-1]:
        if piece[-4:].lower() in ABBREVIATION_SUFFIXES:
            separated = [piece + (" " if ends_with_abbreviation(piece) else "\n") for piece in pieces[:-1]]
            return "".join([*separated, pieces[-1]]).split("\n")
    return pieces


def _split_at_headings(sentence: str, heading: Section | None, begins_line: bool) -> Iterator[Sentence]:
    """Split `sentence` at embedded headings, which occur when line breaks have been lost."""
    *labels, rest = sentence.split(":")
    pending_labels: list[str] = []
    for index, label in enumerate(labels):
        section, before = parse_label_heading(label.strip())
        if section is None or (section is Section.FINDINGS and before and index == 0):  # Gallbladder findings: normal
            pending_labels.append(label)
            continue
        if pending_labels or before or heading is not None:
            yield heading, ":".join([*pending_labels, f" {before}"]).strip(), begins_line
        heading, pending_labels = section, []
    yield heading, ":".join([*pending_labels, rest]).strip(), begins_line


def split_sentences(text: str) -> list[Sentence]:
    sentences: list[Sentence] = []
    for line in unwrap_lines(normalize_banners(text)):
        begins_line = True
        for sentence in filter(None, _split_line(line)):
            heading = Section.ADDENDUM if sentence[0] in "AaCc*-=#[<_(" and _ADDENDUM.match(sentence) else None
            if ":" in sentence:
                label, _, rest = sentence.partition(":")
                if ":" in rest or heading is not None or not label.isalpha():
                    sentences += _split_at_headings(sentence, heading, begins_line)
                else:  # the usual case, for speed: one word and one colon
                    heading = parse_heading(label)
                    sentences.append((heading, sentence if heading is None else rest.strip(), begins_line))
            elif (begins_line or len(sentence) < _MAX_INLINE_HEADING_LENGTH) and (
                bare_heading := parse_heading(sentence)
            ) is not None:
                sentences.append((bare_heading, "", begins_line))
            else:
                loose_heading = _LOOSE_HEADING.match(sentence) if begins_line else None
                if loose_heading and (section := parse_heading(loose_heading[1] or loose_heading[2])) is not None:
                    heading, sentence = section, sentence[loose_heading.end() :]
                sentences.append((heading, sentence, begins_line))
            begins_line = False
    return sentences
