"""Timestamps as fixed-width UTC text, which sorts and hashes identically in every database."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], str]
MAX_TIMESTAMP = "~"  # sorts after every timestamp


def format_timestamp(timestamp: datetime) -> str:
    """Format the timezone-aware `timestamp` as `2027-01-02T18:00:00.000000Z`."""
    return timestamp.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def get_current_timestamp() -> str:
    return format_timestamp(datetime.now(UTC))


def compute_elapsed_seconds(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def add_duration(timestamp: str, duration: timedelta) -> str:
    """Return `timestamp` plus `duration`, or `MAX_TIMESTAMP` from the year 9999 on, where the sum could overflow."""
    return format_timestamp(datetime.fromisoformat(timestamp) + duration) if timestamp < "9999" else MAX_TIMESTAMP
