"""Encode a sentence as a string with one character per term, so that grammar rules are short regular expressions."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import product
from math import ceil
from string import ascii_letters
from typing import Any

VOCABULARY: dict[str, Any] = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))

MAX_NORMAL_WALL_MM = 3
_MAX_WALL_MM = 25  # a larger value is an organ dimension
_MAX_ENCODED_MM = 50  # a larger value is encoded as DIMENSION, without its number
_MIN_DELAYED_HOURS = 2  # images from this time on count as delayed

_PUNCTUATION = {",": "COMMA", ")": "CLOSE", ";": "BREAK", "|": "BAR", ":": "COLON", "=": "COLON", "?": "QUERY"}
_PUNCTUATION |= dict.fromkeys("-–—(", "DASH") | {"%": "PERCENT", "☐": "UNTICKED", "☑": "TICKED", "−": "MINUS"}
_DERIVED = ["WORD", "UNLISTED", "NUMBER", "DIMENSION", "UNIT"]
_NAMES = dict.fromkeys([*VOCABULARY["terms"], *_PUNCTUATION.values(), *_DERIVED])
# One-byte characters, which are the quickest to match, and none that means something in a pattern.
_CHARACTERS = iter([*map(chr, [*range(0x80, 0x100), *range(0x0E, 0x1C), *range(0x01, 0x09)]), *ascii_letters])
TERM = {name: next(_CHARACTERS) for name in _NAMES} | {"SILENT": ""}

# A measurement is one code per 0.1 mm, so that its value survives rewriting.
_ZERO_MM = 0x100
_MM_CODES = "".join(map(chr, range(_ZERO_MM, _ZERO_MM + _MAX_ENCODED_MM * 10 + 1)))
_SETS = TERM | {
    "MM_NORMAL": _MM_CODES[: MAX_NORMAL_WALL_MM * 10 + 1],
    "MM_THICK": _MM_CODES[MAX_NORMAL_WALL_MM * 10 + 1 : _MAX_WALL_MM * 10 + 1],
    "MM_ORGAN": _MM_CODES[_MAX_WALL_MM * 10 + 1 :] + TERM["DIMENSION"],
}
for _name, _members in VOCABULARY["groups"].items():
    _SETS[_name] = TERM.get(_name, "") + "".join(_SETS[member] for member in _members.split())

MAX_SPAN = 24
"""The maximum number of terms that `*` matches. This bound keeps matching linear in the text length."""


def encode_terms(names: str) -> str:
    """Return the character codes of the terms and groups in `names`."""
    return "".join(_SETS[name] for name in names.split())


NO_TERMS = tuple(encode_terms("NO"))  # `NO` and its subtypes


def get_term_codes(names: str) -> tuple[str, ...]:
    """Return the code of each term in `names`, without the codes of its subtypes."""
    return tuple(TERM[name] for name in names.split())


def decode_millimeters(code: str) -> float | None:
    """Return the value of a measurement term, or None if `code` carries no value."""
    return (ord(code) - _ZERO_MM) / 10 if ord(code) >= _ZERO_MM else None


@cache
def _format_character_set(names: str) -> str:
    """Return the codes of `names` for use in a character class, with measurements as ranges, which compile faster."""
    codes = encode_terms(names)
    for name in ("MM_NORMAL", "MM_THICK", "MM_ORGAN"):
        measurements = _SETS[name].removesuffix(TERM["DIMENSION"])
        codes = codes.replace(measurements, f"{measurements[0]}-{measurements[-1]}")
    return codes


def compile_pattern(source: str) -> re.Pattern[str]:
    """Compile a regular expression whose letters are the names of terms: `NO [^STOP]* STONE`."""

    def expand_placeholder(match: re.Match[str]) -> str:
        if match["set"]:
            return f"[{match['negated']}{_format_character_set(match['set'])}]"
        if match["name"]:
            members = _format_character_set(match["name"])
            return members if len(members) == 1 else f"[{members}]"
        return f"{{0,{MAX_SPAN}}}" if match[0] == "*" else ""

    return re.compile(
        re.sub(r"\[(?P<negated>\^?)(?P<set>[^]]+)]|(?P<name>[A-Z_]{2,})|\*|\s+", expand_placeholder, source)
    )


def expand_listing(listing: str) -> Iterator[str]:
    """Yield each phrase of a vocabulary `listing`, expanding `a|b` alternatives."""
    for entry in listing.split(","):
        yield from map(" ".join, product(*(word.split("|") for word in entry.split())))


def load_phrases(table: str, name: str) -> frozenset[str]:
    return frozenset(expand_listing(VOCABULARY[table][name]))


_SIGNS = re.escape("".join(_PUNCTUATION) + "+/&<>≤±×")
_TOKEN = re.compile(  # consuming the space saves a failed attempt between words
    rf" ?+([a-zø]+|\d{{1,9}}(?:\.\d{{1,9}}|,\d(?!\d))?|\.\d{{1,9}}|(?!(?<=[a-z\d])-[a-z\d])[{_SIGNS}])"
)
_IMAGE_REFERENCE = re.compile(  # (white arrow), (Fig. 2), (series 3, image 41)
    r"\((?:[a-z ]{0,20}(?:arrow|asteri|star\b|caliper)[\w ]{0,12}|(?:fig|image|series)[\w .,#:/-]{0,30})?\)"
)


def _generate_typos(word: str) -> Iterator[str]:
    for i in range(1, len(word)):
        yield word[:i] + word[i + 1 :]
        yield word[:i] + word[i] + word[i:]
        yield word[: i - 1] + word[i] + word[i - 1] + word[i + 1 :]


def _build_lexicon() -> tuple[dict[str, str], dict[str, str]]:
    """Return the term codes of single words and of multi-word phrases."""
    words = {sign: TERM[name] for sign, name in _PUNCTUATION.items()}
    phrases: dict[str, str] = {}
    for name, listing in VOCABULARY["terms"].items():
        for entry in expand_listing(listing):
            tokens = _TOKEN.findall(entry)
            (words if len(tokens) == 1 else phrases)[" ".join(tokens)] = TERM[name]
    for word in expand_listing(VOCABULARY["often_mistyped"]):
        for typo in _generate_typos(word):
            words.setdefault(typo, words.get(word, TERM["UNLISTED"]))
    return words | dict.fromkeys(_UNITS, TERM["UNIT"]), phrases


PhraseTrie = dict[str, tuple[str | None, "PhraseTrie"]]
"""Maps a word to the term of the phrase that it completes, if any, and the trie of its continuations."""


def _build_trie(phrases: dict[str, str]) -> PhraseTrie:
    root: PhraseTrie = {}
    for phrase, term in phrases.items():
        *leading, last = phrase.split()
        branch = root
        for word in leading:
            branch = branch.setdefault(word, (None, {}))[1]
        branch[last] = term, branch[last][1] if last in branch else {}
    return root


_UNITS = {word: unit for unit, listing in VOCABULARY["units"].items() for word in expand_listing(listing)}
_COMPARATORS = {
    word: TERM[name.upper()] for name in VOCABULARY["comparators"] for word in load_phrases("comparators", name)
}
_NUMBERS: dict[str, int] = VOCABULARY["numbers"]
WORDS, _PHRASES = _build_lexicon()
_TRIE = _build_trie(WORDS | _PHRASES)
_UNLISTED: tuple[None, PhraseTrie] = None, {}
_WORD, _NUMBER, _UNIT = get_term_codes("UNLISTED NUMBER UNIT")


_LETTERS = bytes(ord(chr(code).lower()) if chr(code).isalpha() and code < 128 else ord(" ") for code in range(256))


def split_words(sentence: str) -> list[bytes]:
    """Return the lowercase ASCII words of `sentence`, as a fast prefilter for `tokenize`."""
    return sentence.encode("ascii", "replace").translate(_LETTERS).split()


def get_trigger_words(names: str) -> frozenset[bytes]:
    """Return words such that any sentence with one of the terms in `names` contains at least one."""
    term_codes = set(encode_terms(names))
    words = {word for word, term in WORDS.items() if term in term_codes}
    for phrase, term in _PHRASES.items():
        if term in term_codes and words.isdisjoint(parts := phrase.split()):
            words.add(max(parts, key=lambda part: (part not in WORDS, len(part))))
    return frozenset(map(str.encode, words))


def _parse_number(tokens: list[str], index: int) -> float | None:
    token = tokens[index] if 0 <= index < len(tokens) - 1 else "?"
    return float(token.replace(",", ".")) if token[-1].isdigit() else _NUMBERS.get(token)


def _encode_quantity(tokens: list[str], index: int, terms: list[str]) -> str:
    """Return the term for the unit at `index`, and remove its number from `terms`."""
    unit = _UNITS[tokens[index]]
    value = _parse_number(tokens, index - 1)
    if value is None:
        is_label = tokens[index + 1 : index + 3] == [")", ":"]  # Wall (mm): 4
        value = _parse_number(tokens, index + 3) if is_label else None
        if value is None:
            return _WORD
    elif terms:
        terms.pop()
        if index > 1 and tokens[index - 2] == "point":
            whole = _parse_number(tokens, index - 3)
            value = (whole or 0) + value / 10
            del terms[-1 if whole is None else -2 :]
    if unit in ("hours", "minutes"):
        return TERM["DELAYED"] if value >= _MIN_DELAYED_HOURS * (1 if unit == "hours" else 60) else _NUMBER
    mm = round(value * 10, 6) if unit == "cm" else value
    before = _COMPARATORS.get(tokens[index - 2] if index > 1 else "") or "".join(terms[-1:])
    if before == TERM["TIMES"] or mm > _MAX_ENCODED_MM:
        return TERM["DIMENSION"]
    if before == TERM["LESS"]:
        return TERM["THIN"] if mm <= MAX_NORMAL_WALL_MM else _WORD
    if before == TERM["MORE"]:
        return TERM["THICKENING"] if mm >= MAX_NORMAL_WALL_MM else _WORD
    return _MM_CODES[ceil(round(mm * 10, 6))]


def tokenize(sentence: str) -> str:
    """Return the term codes of `sentence`, matching the longest vocabulary phrase at each position."""
    text = sentence.lower().replace("'", "").replace("’", "")
    tokens = _TOKEN.findall(_IMAGE_REFERENCE.sub(" ", text) if "(" in text else text)
    terms: list[str] = []
    resume = 0
    tokens.append("")  # in no phrase, so none runs past the end
    for index, token in enumerate(tokens[:-1]):
        if index < resume:
            continue
        term, branch = _TRIE.get(token, _UNLISTED)
        if branch:
            end = index + 1
            while tokens[end] in branch:
                longer, branch = branch[tokens[end]]
                end += 1
                if longer is not None:
                    term, resume = longer, end
        if term is None:
            if token.endswith("ly") and not token.endswith("aly"):  # an adverb, and not splenomegaly
                continue
            term = _NUMBER if token[-1].isdigit() else _WORD
        elif term == _UNIT:
            term = _encode_quantity(tokens, index, terms)
        terms.append(term)
    return "".join(terms)
