"""Pagination, timestamps and other values shared by the use cases."""

from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import sha256
from operator import attrgetter
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cholewise_model.clock import format_timestamp
from cholewise_model.errors import CholewiseError

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 50, 500
CLOCK_SKEW = timedelta(minutes=10)
RETRY_WINDOW = timedelta(minutes=2)  # within which a user's identical request is taken for a retry

Note = Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*$")]
Timestamp = Annotated[datetime, Meta(tz=True)]


class Page[T](Struct, frozen=True):
    items: list[T]
    next: str | None  # pass it as `cursor` for the next page


def build_page[T](items: list[T], limit: int, get_cursor: Callable[[T], int] = attrgetter("id")) -> Page[T]:
    """Return the first `limit` of up to `limit + 1` items, with the last one's cursor if more remain."""
    return Page(items[:limit], str(get_cursor(items[limit - 1])) if len(items) > limit else None)


def validate_timestamp(timestamp: datetime | None, now: str, field_name: str) -> str:
    """Return `timestamp` as UTC text, or `now` if it is None. Raise if it is before 1900 or in the future."""
    if timestamp is None:
        return now
    if timestamp.year < 1900 or timestamp > datetime.fromisoformat(now) + CLOCK_SKEW:
        raise CholewiseError(f"{field_name} must be after 1900 and not in the future.")
    return format_timestamp(timestamp)


def compute_fingerprint(value: object) -> str:
    """Return a short hash of `value`, which a page sends back to detect a change."""
    return sha256(msgspec.json.encode(value)).hexdigest()[:16]
