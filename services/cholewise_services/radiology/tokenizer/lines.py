"""Join soft-wrapped lines while keeping the line breaks that end a form entry."""

import re
from collections.abc import Iterator

from .headings import Section, parse_heading, parse_label_heading
from .terms import compile_pattern, load_phrases, tokenize

_NEVER_LAST, _NEVER_FIRST, _FORM_ANSWERS = (
    load_phrases("lines", name) for name in ("never_last", "never_first", "answers")
)
_ABBREVIATIONS = {f"{word}." for word in load_phrases("lines", "abbreviations")}
_SIGNS = ("pos.", "neg.")
ABBREVIATION_SUFFIXES = {text[-4:] for word in (*_ABBREVIATIONS, *_SIGNS) for text in (word, f" {word}")}
_MIN_WRAP_WIDTH, TYPICAL_WRAP_WIDTH, _WRAP_TOLERANCE = 16, 48, 16  # columns

BULLET = re.compile(r"[-*•·–>]+ |[☐☑+−•](?![vV][eE]\b|[.,])")
_LABEL = re.compile(r"\(?\d\d?[.)] |[\w'’/&()<> -]{1,45}(?:[:=|](?!\d\d)|(?<! )\?| [-–] \S+$)")
_QUALIFIER = "|".join(sorted(load_phrases("lines", "qualifiers")))
_OPEN_NEGATION = re.compile(rf"\b(?:no|without|of|or)(?: (?:{_QUALIFIER}),?){{1,5}}$", re.IGNORECASE)
_QUALIFIER_RUN = re.compile(rf"(?:{_QUALIFIER}),?\n(?:(?:{_QUALIFIER}),? ?){{1,4}}$", re.IGNORECASE)
_VERB_AND_NO = re.compile(r"\b(?:is|are|was|were|shows|contains) no$", re.IGNORECASE)
_DASHED_SIZE = re.compile(r"[-–] [\d.]{1,5} ?[mc]m(?:[.,]|$)", re.IGNORECASE)  # an answer, not a bullet
_LABEL_REMAINDER = re.compile(  # `(Y/N): N`, `mm): no`, `present? No`
    r"""(?:\((?!\d\d?\))[^()]{1,24}|[^()]{1,24}(?<!\d))\)\ ?[:=?]
    | (?:present|seen|thickened|dilated|distended|dilat(?:at)?ion)\ ?[:=?]\ ?(?:yes|no|y|n|none|present|absent|$)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SIGN_WORDS = ("no", "positive", "negative")
_DESCRIBES = compile_pattern("[GALLBLADDER SOLID] WALL? [BE HAS NORMAL]")
_OWN_CAPITAL = re.compile(r"[A-Z][A-Z\d]|Murph|Hartman|Doppler|Tc")
_MID_SENTENCE = re.compile(r"(?!there |the )[a-z][^:=|?–-]*$")
_BOX = re.compile(r"\[\s{0,4}[xX✓✔]?\s{0,4}]|\((?:\s{1,4}|[xX])\)|[☒✓✔]")
_LEADER = re.compile(r"(?<=[\w)])\s{0,4}[._]{3,80}\s{0,4}(?=[\w+])")
_MINUS = re.compile(r"-(?<![^\s,;]-)(?=[a-zA-Z])(?![vV][eE]\b)")
_UNSPACED_PERIOD = re.compile(r"\.(?<=[a-zA-Z]{2}\.)(?=[a-zA-Z]{2})|\.[\"”)](?=\s)")


def _normalize_marks(text: str) -> str:
    """Normalize checkboxes, dot leaders and periods, and distinguish the minus in `-stones` from a bullet."""
    if "[" in text or "(" in text or not text.isascii():
        text = _BOX.sub(lambda box: "☐" if box[0][0] in "[(" and not box[0][1:-1].strip() else "☑", text)
    if "..." in text or "___" in text:
        text = _LEADER.sub(": ", text)
    text = _UNSPACED_PERIOD.sub(lambda stop: f"{stop[0][1:]}. ", text)
    signed = "+" in text
    return _MINUS.sub(lambda m: "−" if signed or text[m.start() - 1 : m.start()] not in "\r\n" else "-", text)


def ends_with_abbreviation(text: str) -> bool:
    """Return whether the final period of `text` marks an abbreviation: true in `Neg. Murphy`, false in `Murphy neg.`"""
    before, _, word = text[-16:].lower().rpartition(" ")
    return word in _ABBREVIATIONS or (word in _SIGNS and f",{before}".endswith((",", ".", " with", " and")))


def _has_split_label(line: str, next_line: str) -> bool:
    """Return whether a form's label or a heading starts on `line` and ends on `next_line`."""
    if _LABEL_REMAINDER.match(next_line):
        return True
    label, colon, _ = next_line.partition(":")
    if not colon or parse_heading(label) is not None:
        return False
    section, before_heading = parse_label_heading(f"{line} {label}")
    return line[-1] == "," or (section is not None and len(before_heading) < len(line))


def _requires_continuation(previous_line: str, line: str, next_line: str) -> bool:
    """Return whether grammar requires `line` to continue on `next_line`."""
    if line.lower() in _SIGN_WORDS:
        if previous_line.partition(" ")[0].lower() in _SIGN_WORDS and " " in previous_line:
            return not _LABEL.match(next_line)  # `previous_line` has its own sign, so `line` is not its answer
        line = f"{previous_line} {line}"
    if next_line.lower().strip("-– .") in _FORM_ANSWERS or next_line in ("+", "-") or _DASHED_SIZE.match(next_line):
        return True
    last = line.rpartition(" ")[2].lower()
    if last[-1] == ":":
        is_continued = not _LABEL.match(next_line)
    else:
        if _has_split_label(line, next_line):
            return True
        is_continued = last in _NEVER_LAST or (last == "no" and _VERB_AND_NO.search(line[-12:]) is not None)
        is_continued = is_continued or next_line.partition(" ")[0].lower().rstrip(":.,?") in _NEVER_FIRST
    return is_continued and not BULLET.match(next_line) and parse_heading(next_line.partition(":")[0]) is None


def _ends_history_section(line: str, next_line: str) -> bool:
    if parse_label_heading(line.partition(":")[0])[0] not in (Section.BACKGROUND, Section.DIAGNOSIS):
        return False
    return next_line.lower().startswith(("the ", "there ")) or bool(_DESCRIBES.match(tokenize(next_line)))


def _is_soft_wrapped(line: str, next_line: str, max_width: int, capitalised: bool, in_prose: bool) -> bool:
    """Return whether the layout indicates that `line` continues. `in_prose` means that a period follows later."""
    if BULLET.match(next_line):
        return False
    last, labelled = line.rpartition(" ")[2].lower(), _LABEL.match(next_line)
    if labelled and parse_heading(f"{last} {next_line.partition(':')[0]}") is None:
        return False
    first = next_line.partition(" ")[0]
    required_width = len(line) + 1 + len(first)
    is_full = required_width > max(
        _MIN_WRAP_WIDTH, min(TYPICAL_WRAP_WIDTH, max_width * 3 // 4), len(next_line) - _WRAP_TOLERANCE
    )
    if labelled:
        return is_full
    if last[-1] == "," or (in_prose and (last in ("no", "?") or (last[-1] in "-/(" and len(last) > 1))):
        return True
    if parse_heading(line) is not None or (parse_heading(next_line) is not None and next_line[-1] != "."):
        return False
    if in_prose and _OPEN_NEGATION.search(line, max(0, len(line) - TYPICAL_WRAP_WIDTH)):
        return True
    if first[0].isupper() and not (_OWN_CAPITAL.match(first) or next_line.isupper() or line.istitle()):
        return False
    if ":" in line and _ends_history_section(line, next_line):
        return False
    if in_prose:
        return is_full or ". " in line[3:] or (capitalised and first[0].islower())
    return is_full and required_width > min(TYPICAL_WRAP_WIDTH, max_width)


def _is_overflow(previous_line: str, line: str, max_width: int) -> bool:
    """Return whether `line` is the remainder of `previous_line` after a second, narrower wrapping."""
    if not previous_line or parse_heading(line) is not None or _LABEL.match(line) or BULLET.match(line):
        return False
    return len(previous_line) + 1 + len(line.partition(" ")[0]) > max_width


def _iterate_reversed_lines(lines: list[str]) -> Iterator[str]:
    """Yield the lines and their separators in reverse, because a later period distinguishes prose from a list."""
    max_width = max(map(len, lines), default=0)
    capitalised = not all(map(str.islower, filter(None, lines)))
    double_spaced = len(lines) > 3 and not any(lines[1::2])
    next_line, gap, in_prose = "", False, False
    for line, previous_line in zip(reversed(lines), reversed(["", *lines[:-1]]), strict=False):
        if not line:
            gap = not double_spaced
            continue
        if next_line:
            if line[-1] == ".":
                wrapped = line[-4:].lower() in ABBREVIATION_SUFFIXES and ends_with_abbreviation(line)
            elif (
                in_prose
                and capitalised
                and not gap
                and len(line) > TYPICAL_WRAP_WIDTH
                and _MID_SENTENCE.match(next_line)
            ):
                wrapped = True  # the usual case, for speed
            else:
                wrapped = _requires_continuation(previous_line, line, next_line) or (
                    not gap and _is_soft_wrapped(line, next_line, max_width, capitalised, in_prose)
                )
                if not (wrapped or gap) and in_prose and _is_overflow(previous_line, line, max_width):
                    wrapped = _is_soft_wrapped(f"{previous_line} {line}", next_line, max_width, capitalised, in_prose)
                if not (wrapped or gap) and in_prose and not _LABEL.match(next_line):  # adjectives before their noun
                    wrapped = bool(_QUALIFIER_RUN.search(f"{previous_line[-16:]}\n{line[:80]}"))
            in_prose = in_prose and wrapped
            yield " " if wrapped else "\n"
        yield line
        next_line, gap, in_prose = line, False, in_prose or line[-1] == "." or ". " in line


def unwrap_lines(text: str) -> list[str]:
    text = _normalize_marks(text).strip()
    if "  " in text or "\t" in text or "\x1f" in text or not text.isascii():
        lines = [" ".join(line.split()) for line in text.splitlines()]
    else:
        lines = list(map(str.strip, text.splitlines()))
    return "".join(reversed(list(_iterate_reversed_lines(lines)))).splitlines()
