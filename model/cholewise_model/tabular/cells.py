"""Parse a table column as choices, numbers or dates. An empty cell is None, and an ambiguous one is rejected.

A column is parsed as a whole, since one cell often disambiguates another.
"""

import calendar
import re
import unicodedata
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Literal, get_args

from cholewise_model.tabular.tables import Cells

DateOrder = Literal["day-first", "month-first"]

YES = ("present", "yes", "y", "true", "t", "1", "1.0", "1,0", "positive", "pos", "+")
NO = ("absent", "no", "n", "false", "f", "0", "0.0", "0,0", "negative", "neg")
UNKNOWN = frozenset(
    {"", "?", ".", "na", "n/a", "n.a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "unknown", "unk", "missing"}
    | {"not known", "not done", "not recorded", "not assessed", "not performed", "not available"}
)
PLACEHOLDERS = frozenset({"-", "--", "–", "—", "−", "none"})  # unknown, but possibly absent in a boolean column
MONTHS = [name.lower() for name in calendar.month_name[1:]]

_NUMBER = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?) ?(\D.*)?")
_COMPARATOR = re.compile(r"^([<>]=?|[≤≥]) ?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CLEARLY_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:[ ']\d{3})+(?!\d)|(?:,\d{3})+(?=\.\d)|(?:\.\d{3})+(?=,\d))")
_TIME = re.compile(r"(?:,? |t)\d{1,2}:\d\d[\d:.,]*(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+][\d:]{2,5}))?$")
_DATE = re.compile(r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})")
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:t?\d{4}(?:\d\d)?(?:z|[-+]\d{4})?)?")
_MONTH = re.compile(r"((?:19|20)\d\d)-(\d\d)")
_SERIAL_DATE = re.compile(r"([2-6]\d{4})(?:[.,]\d+)?")


def _normalize_distinct_texts(cells: Cells) -> dict[str, str]:
    """Map each distinct text that is not an unknown marker to its normalized form, in order of appearance."""
    normalized = {
        text: " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
        for text in dict.fromkeys(cells.texts)
    }
    return {text: word for text, word in normalized.items() if word not in UNKNOWN}


def _parse_cells[T](cells: Cells, spellings: dict[str, str], parse_cell: Callable[[str, str], T]) -> list[T | None]:
    values_by_text = {text: parse_cell(text, word) for text, word in spellings.items() if word not in PLACEHOLDERS}
    return [values_by_text.get(text) for text in cells.texts]


def parse_texts(cells: Cells) -> list[str | None]:
    """Return identifiers and labels as written, with Unicode normalized."""
    spellings = _normalize_distinct_texts(cells)
    return _parse_cells(cells, spellings, lambda text, _: unicodedata.normalize("NFC", text).replace("\xa0", " "))


def parse_choices[T](cells: Cells, values_by_text: Mapping[str, T], expected: str) -> list[T | None]:
    """Look up each cell in `values_by_text`, whose keys are lowercase. `expected` describes them in errors."""

    def parse_cell(text: str, word: str) -> T:
        spelling = word if word in values_by_text else word.replace(" ", "_")
        if spelling not in values_by_text:
            cells.reject_cell(text, f"is not understood; write {expected}, or leave the cell empty")
        return values_by_text[spelling]

    return _parse_cells(cells, _normalize_distinct_texts(cells), parse_cell)


def parse_flags[T](cells: Cells, extra_words: Mapping[str, T] | None = None) -> list[bool | T | None]:
    """Return each cell as a boolean, or as its value in `extra_words`."""
    words: dict[str, bool | T] = {**dict.fromkeys(YES, True), **dict.fromkeys(NO, False), **(extra_words or {})}
    values = parse_choices(cells, words, ", ".join(["present or absent (or yes or no)", *(extra_words or {})]))
    spellings = _normalize_distinct_texts(cells)
    dashes = [text for text, word in spellings.items() if word in PLACEHOLDERS]
    if not dashes or (any(value is False for value in values) and "+" not in spellings.values()):
        return values  # absent has another spelling, so a dash means unknown
    if "+" not in spellings.values() or len(dashes) > 1:
        cells.reject_cell(dashes[0], "could mean absent or unknown; write absent, or leave the cell empty")
    return [False if text == dashes[0] else value for text, value in zip(cells.texts, values, strict=True)]


def _drop_grouping(text: str) -> str:
    """Remove the thousands separators of `text` where they cannot be decimal marks, as in `1 200` and `1,234.5`."""
    match = _CLEARLY_GROUPED.match(text)
    return re.sub("[ .,']", "", match[0]) + text[match.end() :] if match else text


def parse_numbers[T](
    cells: Cells, words: Mapping[str, T] | None = None, censor: Callable[[str, float], T] | None = None
) -> list[float | T | None]:
    """Parse numbers with a decimal point or comma and an optional unit. Keys of `words` are also accepted.

    If `censor` is given, so is a number after a comparator, such as `<5`: `censor(comparator, number)` is its value.
    """
    spellings = _normalize_distinct_texts(cells)
    parsed = {
        word: match
        for word in spellings.values()
        if (match := _NUMBER.fullmatch(_drop_grouping(_COMPARATOR.sub("", word) if censor else word).replace("−", "-")))
    }
    ungrouped = "".join(match[1] for match in parsed.values() if not _GROUPED.fullmatch(match[1]))
    decimal_mark = next((mark for mark in ",." if mark in ungrouped), None)
    unit = "".join(f" in {spelling}" for spelling in cells.column.units[:1])

    def parse_cell(text: str, word: str) -> float | T:
        if words and (name := word.replace(" ", "_")) in words:
            return words[name]
        match = parsed.get(word)
        if not match or (match[2] and not cells.column.accepts_unit(match[2])):
            cells.reject_cell(text, f"is not understood; write a number{unit}, or leave the cell empty")
        if _GROUPED.fullmatch(match[1]) and not (decimal_mark and decimal_mark in match[1]):
            cells.reject_cell(
                text, f"could be decimals or thousands; write it{unit} as the rest of the column is written"
            )
        number = float(match[1].replace(",", "."))
        if censor and (comparator := _COMPARATOR.match(word)):
            return censor(comparator[1].replace("≤", "<=").replace("≥", ">="), number)
        return number

    return _parse_cells(cells, spellings, parse_cell)


def parse_dates(cells: Cells, order: DateOrder | None = None) -> list[date | None]:
    """Return each cell's calendar date. If `order` is None, infer it from the column's unambiguous dates."""
    spellings = _normalize_distinct_texts(cells)
    days = {text: _TIME.sub("", word[:60]) for text, word in spellings.items() if word not in PLACEHOLDERS}
    candidates_by_text = {day: _parse_date_candidates(day) for day in set(days.values())}
    for text, day in days.items():
        if not candidates_by_text[day]:
            cells.reject_cell(text, "is not a date; write it as year-month-day, such as 2026-03-25")
    implied_orders = {next(iter(candidates)) for candidates in candidates_by_text.values() if len(candidates) == 1}
    if order is None and len(implied_orders) == 1:
        order = implied_orders.pop()

    def parse_cell(text: str, _: str) -> date:
        candidates = candidates_by_text[days[text]]
        if order in candidates:
            return candidates[order]
        if len(candidates) == 1:
            cells.reject_cell(text, "has day and month the other way round from other dates; write year-month-day")
        if len(set(candidates.values())) > 1:
            cells.reject_cell(
                text, "could be day-first or month-first; write year-month-day, or give the order (--dates)"
            )
        return candidates["day-first"]

    return _parse_cells(cells, spellings, parse_cell)


def _parse_date_candidates(text: str) -> dict[DateOrder, date]:
    """Return the valid day-first and month-first interpretations of `text`."""
    if serial := _SERIAL_DATE.fullmatch(text):  # a spreadsheet's serial day number
        day = date(1899, 12, 30) + timedelta(int(serial[1]))
        return {"day-first": day, "month-first": day}
    if compact := _COMPACT_DATE.fullmatch(text):
        day_first = month_first = compact[1], compact[2], compact[3]
    elif month := _MONTH.fullmatch(text):  # a pseudonymized table gives no day
        day_first = month_first = month[1], month[2], "1"
    elif match := _DATE.fullmatch(text):
        first, mark, second, last = match.groups()
        day_first, month_first = (last, second, first), (last, first, second)
        if first.isdigit() and len(first) == 4:
            day_first = month_first = first, second, last
        elif first.isalpha():
            day_first = month_first
        elif second.isalpha() or mark == ".":  # dotted dates are always day-first
            month_first = day_first
    else:
        return {}
    dates = zip(get_args(DateOrder), (_build_date(*day_first), _build_date(*month_first)), strict=True)
    return {order: day for order, day in dates if day}


def _build_date(year: str, month: str, day: str) -> date | None:
    number = next((str(month_number) for month_number, name in enumerate(MONTHS, 1) if name.startswith(month)), month)
    try:
        parsed = date(int(year) + (2000 if len(year) == 2 else 0), int(number), int(day))
    except ValueError:
        return None
    return parsed if 1900 < parsed.year < 2070 else None
