"""Reads how long a symptom has lasted from a lower-case complaint."""

import re

from cholewise_services.terminology.negation import SYMPTOM

_NUMBER_WORDS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "ten": 10}
_HOURS = {"min": 1 / 60, "h": 1, "d": 24, "w": 168, "mo": 720, "/24": 1, "/7": 24, "/52": 168}  # `2/7` is two days
_DURATION = (
    rf"(?P<number>\d{{1,3}}(?:\.\d)?|(?:{'|'.join(_NUMBER_WORDS)})(?=[ -]))[ -]?"
    r"(?P<unit>min(?:ute)?s?|h(?:ou)?rs?|h|d(?:ay|y)?s?|w(?:ee)?ks?|w|mo(?:nth)?s?|/24|/7|/52)(?![\w/])"
)
# Only words that continue the description may lie between the symptom and its duration.
_BETWEEN = (
    rf"(?:[ ,/&+(-]+(?:{SYMPTOM}|and|with|w|abd\w*|radiating|rad|to|the|back|right|shoulder|scapula|severe|constant"
    r"|in|dark urine|itch\w*|area|that|which|\d\d?/10)\b){0,8}"
)
_AFTER = re.compile(
    rf"{_BETWEEN}[ ,()-]*(?:(?:[x×*]|for|since|started|starting|began|onset|duration|of|over|the|last|past|about"
    rf"|approx\.?|~|:) ?){{0,4}}{_DURATION}"
    r"(?! (?:after|post|before|prior to (?!arr)|preg|gest|ga\b|old|s/p))"
)
_BEFORE = re.compile(
    rf"(?<![\w/.<>-])(?<!to )(?<!or ){_DURATION} (?:(?:history|hx|h/o|of) )*"
    r"(?:(?:severe|constant|worsening|sharp|colicky|upper|lower|right|left) ){0,3}$"
)
_RECURRENT = re.compile(r"intermittent|on and off|off and on|on/off|recurr|episod|\bwors(?:e|ened)\b[^.;]*\d")


def find_duration(text: str, spans: list[tuple[int, int]]) -> float | None:
    """Return the duration in hours of the symptoms at `spans` of `text`, or None unless exactly one is stated."""
    if _RECURRENT.search(text):  # the duration may not be that of this attack
        return None
    durations = set()
    for start, end in spans:
        before = _BEFORE.search(text[max(0, start - 60) : start])
        if match := _AFTER.match(text[end : end + 120]) or before:
            scale = next(hours for prefix, hours in _HOURS.items() if match["unit"].startswith(prefix))
            durations.add(round((_NUMBER_WORDS.get(match["number"]) or float(match["number"])) * scale, 2))
    hours = float(durations.pop()) if len(durations) == 1 else None
    return hours if hours and hours <= 365 * 24 else None
