"""Detect a notice that a report belongs to another patient or must be disregarded as a whole."""

import re

_REPORT = r"(?:report|dictation|study|exam|examination|result|results|images|interpretation)"
_NOTICE = re.compile(
    rf"""\b(?:
        (?:wrong|incorrect) \W{{1,4}} (?:patient|pt|chart|mrn|accession)\b
        (?! \W{{1,4}} (?:position|weight|history|age|prep))
      | {_REPORT} [^.]{{0,60}} \b(?:belongs?|belonged|pertains?|refers?|intended|meant|dictated|is|are|was|were)
        \s (?:to|for|on|of) \s (?:another|a\ different) \s patient
      | not \s belong \s to \s this \s patient
      | (?:disregard|ignore) \s (?:this|the\ entire|the\ whole) \s (?:entire\s)? {_REPORT}
      | (?:this|the\ entire) \s {_REPORT} \s (?:is|was|has\ been|should\ be|must\ be) \s
        (?:disregarded|ignored|withdrawn|retracted|void(?:ed)?|\w{{4,10}}ed\ in\ error)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# These notices also introduce a correction, so they withdraw the report only if no new findings follow.
_SUPERSEDING_NOTICE = re.compile(
    rf"\b(?:disregard|ignore)(?:(?: it)?(?=\.|$)| (?:the )?(?:above|previous|prior|original|preceding) {_REPORT})",
    re.IGNORECASE,
)
_FINDING_OR_ORIGINAL = re.compile(r"(original report)|gall|chole|murphy|duct|findings:|impression:")
# Every notice contains one of these. Substring tests are several times faster than a pattern with alternatives.
_KEYWORDS = (
    "wrong", "incorrect", "belong", "another", "different", "disregard", "ignore", "withdrawn", "retracted", "void",
    "error",
)  # fmt: skip
# A confidentiality footer, or a remark about the comparison study, does not withdraw this report.
_EXEMPTION = re.compile(r"\b(?:if|comparison)\b[^.]*$", re.IGNORECASE)


def _is_replaced(text: str, notice: re.Match[str]) -> bool:
    following = _FINDING_OR_ORIGINAL.search(text, notice.end(), notice.end() + 1000)
    return bool(following and not following[1])


def is_withdrawn(text: str) -> bool:
    """Return whether `text` says that the report is another patient's, or is to be disregarded entirely."""
    text = text.lower()
    if not any(map(text.__contains__, _KEYWORDS)):
        return False
    text = " ".join(text.split())
    superseding = (notice for notice in _SUPERSEDING_NOTICE.finditer(text) if not _is_replaced(text, notice))
    starts = (notice.start() for notice in (*_NOTICE.finditer(text), *superseding))
    return any(not _EXEMPTION.search(text, max(0, start - 120), start) for start in starts)
