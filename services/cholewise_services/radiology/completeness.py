"""Distinguish a complete report from a cover note or a summary that accompanies one."""

import re

from .tokenizer.headings import Section
from .tokenizer.sections import assign_sections
from .tokenizer.terms import compile_pattern, tokenize

MIN_FINDING_SENTENCES = 3

_DOCUMENT_REFERENCE = re.compile(r"attach|enclos|\bpdf\b|\b(?:full|complete|detailed|formal)\s+report|summary")
_ORGAN_OR_FINDING = compile_pattern("[ORGAN THING WALL]")


def is_complete_report(text: str) -> bool:
    """Return whether `text` has a body of findings, apart from any impression, and refers to no other document."""
    if _DOCUMENT_REFERENCE.search(text.lower()):
        return False
    body = (sentence for section, sentence, *_ in assign_sections(text) if section is Section.FINDINGS)
    return sum(bool(_ORGAN_OR_FINDING.search(tokenize(sentence))) for sentence in body) >= MIN_FINDING_SENTENCES
