"""Replace decorated headings, such as `*** ADDENDUM #1 ***`, with plain ones."""

import re

from .headings import parse_heading

_RULE = r"[*#=~+_<>-]"
_BANNER = re.compile(
    rf"""(?<!{_RULE}) {_RULE}{{2,200}}+ [^\S\r\n]{{0,8}} (?P<decorated> [A-Za-z] [^\r\n*=~+_<>]{{2,80}}?)
        [^\S\r\n]{{0,8}} (?: {_RULE}{{2,200}}+ | (?=[\r\n]))
    | (?<![^\r\n]) [^\S\r\n]{{0,8}} (?P<plain> (?:end|begin|start|addend|original) [^\r\n]{{4,40}}) (?=[\r\n])""",
    re.IGNORECASE | re.VERBOSE,
)
_RULE_PAIRS = [character * 2 for character in "*#=~+_<>-"]
_WRAPPED_TITLE = re.compile(  # the line break in `--- Original / Report ---`
    rf"\b(original|initial|previous|prior|final|end|of)\s{{1,8}}(?=(?:report|dictation|addendum)\s{{0,8}}{_RULE}{{2}})",
    re.IGNORECASE,
)
_DATE = r"(?:\W{1,3}(?:dated\ |on\ )?[\d\W]{1,24}(?:[ap]m)?)?\W{0,3}"
_ADDENDUM = r"(?:report\ )?(?:addendum|amendment|addended\ report)"
_ADDENDUM_END = re.compile(rf"end\ (?:of\ )?{_ADDENDUM}{_DATE}|{_ADDENDUM}\ ends?\W{{0,3}}", re.IGNORECASE)
_ADDENDUM_START = re.compile(
    rf"(?:(?:begin|start)\ (?:of\ )?)?{_ADDENDUM}(?:\ begins|\ starts?)?{_DATE}", re.IGNORECASE
)
_ORIGINAL = re.compile(
    rf"(?:original|initial|previous|prior|final)(?:\ final)?\ (?:report|dictation)(?:\ follows|\ below)?{_DATE}",
    re.IGNORECASE,
)


def normalize_banners(text: str) -> str:
    """Return `text` with each banner that names a section replaced by that heading on a line of its own."""
    if "addend" not in text.lower() and not any(pair[0] in text and pair in text for pair in _RULE_PAIRS):
        return text
    starts_with_addendum = "addend" in text.lstrip().lstrip("*#=~+_<>-")[:24].lower()

    def replace_banner(banner: re.Match[str]) -> str:
        title = " ".join((banner["decorated"] or banner["plain"]).split())
        if _ADDENDUM_START.fullmatch(title):
            return "\nADDENDUM:\n"
        if _ADDENDUM_END.fullmatch(title) or (
            _ORIGINAL.fullmatch(title) and (starts_with_addendum or title[0] in "Oo")
        ):
            return "\nORIGINAL REPORT:\n"
        return f"\n{title.rstrip(':')}:\n" if banner["decorated"] and parse_heading(title) is not None else banner[0]

    return _BANNER.sub(replace_banner, _WRAPPED_TITLE.sub(r"\1 ", text))
