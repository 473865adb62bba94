"""Recognize the rows of a table that hold no record: rules, comments, totals and footers."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

MAX_FOOTER_CELLS = 4
_HORIZONTAL_RULE = re.compile(r"[-=_*:\s]{3,}")
_TOTAL = re.compile(r"(grand |sub-? ?)?totals?:?|sum:", re.IGNORECASE)
_FOOTER = re.compile(
    r"(report )?(printed|generated|exported|created|prepared|run)( (by|on|at|from)\b|:)"
    r"|page \d|end of report|confidential\b|(source|notes?):|\(?\d+ (rows?|records?)\b",
    re.IGNORECASE,
)


def is_non_data_row(row: Sequence[str], width: int, requested: Collection[int], required: Collection[int]) -> bool:
    """Return whether `row`, whose cells are stripped and not all empty, holds no record.

    `width` is the header's. `requested` has the indices of the columns that are read, and `required` of those that
    identify a record. A row with an identifier is a record, whatever its other columns say.
    """
    index, label = next(cell for cell in enumerate(row) if cell[1])
    filled_count = len(row) - row.count("")
    if label[0] in "-=_*:" and _HORIZONTAL_RULE.fullmatch("".join(row)):
        return True
    if label.startswith(("#", "```")) and filled_count == 1:
        return width > 1 or " " in label or label.startswith("`")
    if len(row) < width and label.startswith("# "):  # a comment that contains the separator
        return True
    if index not in requested and any(row[column] for column in required if column < len(row)):
        return False
    if _TOTAL.fullmatch(label) or (label.casefold() == "sum" and (required or index in requested)):
        return True
    is_sentence = index == 0 and filled_count == 1 and width > 1 and label.count(" ") >= 2
    return is_sentence or (filled_count <= MAX_FOOTER_CELLS and bool(_FOOTER.match(label)))


def has_column_sum(columns: Sequence[Sequence[str]]) -> bool:
    """Return whether the last cell of one of `columns` is over 1 and is the sum of two or more numbers above it."""
    for texts in columns:
        with suppress(ValueError):
            *numbers, last = (float(text.replace(",", ".")) for text in texts if text)
            if texts[-1] and last > 1 and len(numbers) > 1 and math.isclose(sum(numbers), last):
                return True
    return False
