"""Report sections and the headings that start them."""

from enum import IntEnum

from .terms import VOCABULARY, load_phrases


class Section(IntEnum):
    """A report section, in ascending order of precedence."""

    FINAL = -2  # amends a preliminary report above it, and is otherwise a title
    DIAGNOSIS = -1  # the referrer's if it stands above the findings, and otherwise the impression
    ADVICE = 0
    BACKGROUND = 1
    FINDINGS = 2
    IMPRESSION = 3
    ADDENDUM = 4


_HEADINGS = {
    heading: Section[name.upper()] for name in VOCABULARY["headings"] for heading in load_phrases("headings", name)
}
_LAST_WORDS = {heading.rpartition(" ")[2] for heading in _HEADINGS}
_MAX_HEADING_WORDS = max(heading.count(" ") for heading in _HEADINGS) + 1
_DECORATION = " *#=_-–—[]<>.:"


def parse_heading(text: str) -> Section | None:
    """Return the section that `text` names in full, or None."""
    return _HEADINGS.get(text.strip(_DECORATION).lower())


def parse_label_heading(label: str) -> tuple[Section | None, str]:
    """Return the section named at the end of `label`, the text before a colon, and the text preceding the heading."""
    if label.rpartition(" ")[2].strip(_DECORATION).lower() in _LAST_WORDS:
        words = label.rsplit(" ", _MAX_HEADING_WORDS)
        for index in range(len(words)):
            if (section := parse_heading(" ".join(words[index:]))) is not None:
                return section, " ".join(words[:index])
    if "/" in label or "(" in label:  # FINDINGS/IMPRESSION, INDICATION(S)
        return parse_heading(label.partition("(")[0].rpartition("/")[2]), ""
    return None, ""
