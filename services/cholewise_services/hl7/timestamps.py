"""Parses HL7 timestamps (DTM) of any precision."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from cholewise_model.clock import add_duration, format_timestamp

# The standard's digits, and the same with ISO 8601's punctuation.
_TIME = re.compile(
    r"(\d{4})(?:-?(\d\d)(?:-?(\d\d)(?:[T ]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.?(\d{1,9}))?)?)?)?)?)?"
    r"(?: ?(Z|[+-]\d\d:?\d\d|(?<=\d{12})[+-]\d\d))?",
    re.ASCII,
)
_OFFSET_ONLY = re.compile(r"(\d{4}|\d{6})([+-]\d{4})", re.ASCII)
_YEARS = range(1850, 2201)
MAX_LENGTH = 40


class Timestamp(Struct, frozen=True):
    utc: str
    date: str  # the local date in `zone`
    zone: str
    date_only: bool = False
    later_utc: str = ""  # the second reading of a time in the hour that the end of daylight saving repeats


@lru_cache(maxsize=256)
def get_time_zone(name: str) -> tzinfo:
    """Return the zone for `name`: an IANA name, or an HL7 offset such as `-0500`."""
    if name in ("UTC", "Z"):
        return UTC
    if name[0] not in "+-":
        return ZoneInfo(name)
    minutes = int(name[1:3]) * 60 + int(name[3:].lstrip(":") or 0)
    return timezone(timedelta(minutes=-minutes if name[0] == "-" else minutes))


@lru_cache(maxsize=1024)
def parse_timestamp(text: str, zone: str) -> Timestamp | None:
    """Parse `text`, using `zone` if it has no offset. Return None if it is invalid."""
    if len(text) < 12 and (offset_match := _OFFSET_ONLY.fullmatch(text)):
        text, zone = offset_match.groups()
    if not (match := _TIME.fullmatch(text)):
        return None
    year, month, day, hour, minute, second, fraction, offset = match.groups("")
    start = _convert_minute(year, month, day, hour, minute, offset or zone)
    if not (start and second):
        return start
    if second > "60":
        return None
    seconds = f"{'59' if second == '60' else second}.{fraction[:6].ljust(6, '0')}"
    later_utc = start.later_utc and _add_seconds(start.later_utc, seconds)
    return Timestamp(_add_seconds(start.utc, seconds), start.date, start.zone, False, later_utc)


@lru_cache(maxsize=4096)  # a feed's times fall in few minutes, and the conversion is most of the cost
def _convert_minute(year: str, month: str, day: str, hour: str, minute: str, zone: str) -> Timestamp | None:
    """Return the start of a minute in `zone`, or None if it is invalid. An empty part has its lowest value."""
    is_end_of_day = hour == "24" and not int(minute or 0)
    time_of_day = 0 if is_end_of_day else int(hour or 0), int(minute or 0)
    try:
        local_time = datetime(int(year), int(month or 1), int(day or 1), *time_of_day, tzinfo=get_time_zone(zone))
    except ValueError:
        return None
    if local_time.year not in _YEARS:
        return None
    if is_end_of_day:
        local_time += timedelta(days=1)
    later = local_time.replace(fold=1) if hour and isinstance(local_time.tzinfo, ZoneInfo) else None
    later_utc = format_timestamp(later) if later and later.timestamp() > local_time.timestamp() else ""
    return Timestamp(format_timestamp(local_time), local_time.date().isoformat(), zone, not hour, later_utc)


def _add_seconds(utc: str, seconds: str) -> str:
    """Return `utc`, the start of a local minute, plus `seconds` in the form `07.250000`."""
    if utc.endswith("00.000000Z"):
        return f"{utc[:17]}{seconds}Z"
    return add_duration(utc, timedelta(seconds=float(seconds)))  # a historical offset that is not whole minutes


def agrees_with_zone(timestamp: Timestamp, zone: str) -> bool:
    """Return whether `zone` had the offset that `timestamp` was sent with, at that time."""
    instant = datetime.fromisoformat(timestamp.utc)
    return len({instant.astimezone(get_time_zone(name)).utcoffset() for name in (timestamp.zone, zone)}) == 1


def parse_birth_date(text: str) -> str | None:
    """Return the date in `text` in ISO format at the precision sent, with no zone conversion, or None if invalid."""
    text = text[:MAX_LENGTH]
    if not (match := _TIME.fullmatch(offset_match[1] if (offset_match := _OFFSET_ONLY.fullmatch(text)) else text)):
        return None
    birth_date = "-".join(filter(None, match.group(1, 2, 3)))
    try:
        return birth_date if date.fromisoformat(f"{birth_date}-01-01"[:10]).year in _YEARS else None
    except ValueError:
        return None
