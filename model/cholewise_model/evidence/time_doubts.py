"""Whether two timestamps may be in the wrong order, because the UTC offset of one of them is uncertain."""

from calendar import SUNDAY
from datetime import datetime

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_model.evidence.observations import Result, TimeDoubt

MAX_UTC_OFFSET_SECONDS = 14 * 3600
_REPEATED_HOUR_SECONDS = 3600
_FUTURE_DATED = "A result is dated in the future, so another was used as the latest."
_UNKNOWN_ZONE = "A sender's time zone is not known, so a result taken as earlier may be the latest."
_REPEATED_HOUR = "A result's time may be wrong by up to an hour, so a result taken as earlier may be the latest."
ORDER_DOUBTS = (_FUTURE_DATED, _UNKNOWN_ZONE, _REPEATED_HOUR)


def may_be_reversed(first: str, first_doubt: TimeDoubt | None, second: str, second_doubt: TimeDoubt | None) -> bool:
    """Return whether the true order of the timestamps `first` and `second` may differ from their stored order.

    Two timestamps that both have an unknown zone are assumed to share it.
    """
    doubts = first_doubt, second_doubt
    if doubts.count("unknown_zone") == 1:
        max_error = MAX_UTC_OFFSET_SECONDS
    elif "repeated_hour" in doubts or (first_doubt and _may_be_repeated(first) and _may_be_repeated(second)):
        max_error = _REPEATED_HOUR_SECONDS
    else:
        return False
    return abs(compute_elapsed_seconds(first, second)) <= max_error


def _may_be_repeated(local_time: str) -> bool:
    """Return whether daylight saving repeats `local_time` in North America, Europe, Australia or New Zealand."""
    time = datetime.fromisoformat(local_time)
    is_change_day = time.day >= 25 if time.month == 10 else time.month in (4, 11) and time.day <= 7
    return is_change_day and time.weekday() == SUNDAY and 1 <= time.hour <= 3


def describe_order_doubt(used: Result, other: Result) -> str:
    """Return why `other` may be later than the result `used` as the latest, or an empty string if it cannot be."""
    if other.future_field and not used.future_field:
        return _FUTURE_DATED
    if not may_be_reversed(used.observed_at, used.time_doubt, other.observed_at, other.time_doubt):
        return ""
    return _UNKNOWN_ZONE if "unknown_zone" in (used.time_doubt, other.time_doubt) else _REPEATED_HOUR
