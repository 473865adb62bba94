"""Infers a sender's UTC offset from the difference between MSH-7 and the time of live receipt."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.evidence.observations import TimeDoubt
from cholewise_services.hl7 import timestamps
from cholewise_services.hl7.message import Message

MIN_SAMPLE_COUNT = 3
MAX_SKEW_SECONDS = 200  # between a live MSH-7 and its receipt, apart from the offset
MAX_SPREAD_SECONDS = 75  # of that skew within one run; MSH-7 may omit seconds
STABLE_SECONDS = 600  # a queue also makes MSH-7 look earlier, so a lower offset must persist for this long
DRAIN_SECONDS = 60  # the same, for a run that begins while a queue is draining
_MAX_DRAIN_STEP_SECONDS = 900
_MAX_PERIODS = 100
_HOUR_SECONDS = 3600
_FRACTIONAL_OFFSETS = (-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825)
_OFFSETS = frozenset((*range(-720, 841, 60), *_FRACTIONAL_OFFSETS))  # in minutes, as in the tz database


class SenderZone(Struct, frozen=True):
    """The zone for a message's times that have no offset."""

    name: str
    doubt: TimeDoubt | None = None


UNKNOWN_ZONE = SenderZone("UTC", "unknown_zone")


class Period(Struct, frozen=True):
    """An offset in force from `start`, in Unix time. The first period also covers all earlier times."""

    start: float
    offset_minutes: int


class _Run(Struct, frozen=True):
    """Live receipts that agree on an offset other than the current one."""

    period: Period
    first_difference: float
    min_duration: float
    sample_count: int = 1


class SenderClock(Struct, frozen=True, omit_defaults=True):
    periods: tuple[Period, ...] = ()
    is_stable: bool = False  # the last period has had matching receipts for `STABLE_SECONDS`
    run: _Run | None = None
    previous: tuple[float, float] | None = None  # the time and difference of the last receipt that did not match


type FacilityClocks = Mapping[str, SenderClock]  # by sending application


def parse_local_time(message: Message) -> float | None:
    """Return MSH-7 read as UTC, in Unix time. Return None if it has an offset, has no minutes or is invalid."""
    text = message.header.get(7)[: timestamps.MAX_LENGTH]
    parsed = timestamps.parse_timestamp(text, "UTC") if len(text) >= 12 else None
    return _to_unix_time(parsed.utc) if parsed and parsed.zone == "UTC" else None


def has_offset(message: Message) -> bool:
    parsed = timestamps.parse_timestamp(message.header.get(7)[: timestamps.MAX_LENGTH], "UTC")
    return parsed is not None and parsed.zone != "UTC"


def add_receipt(clock: SenderClock, local_time: float, received_at: str) -> SenderClock:
    """Return `clock` after the live receipt at `received_at` of a message whose MSH-7 is `local_time`."""
    now = _to_unix_time(received_at)
    difference = local_time - now
    offset, current = _match_offset(difference), clock.periods[-1] if clock.periods else None
    if current and offset == current.offset_minutes:
        return SenderClock(clock.periods, clock.is_stable or now - current.start >= STABLE_SECONDS)
    if offset is None:
        return replace(clock, previous=(now, difference)) if abs(difference) < 15 * _HOUR_SECONDS else clock
    run = clock.run
    if run and run.period.offset_minutes == offset and abs(difference - run.first_difference) <= MAX_SPREAD_SECONDS:
        run = replace(run, sample_count=run.sample_count + 1)
    elif current and offset < current.offset_minutes:
        run = _Run(Period(now, offset), difference, STABLE_SECONDS)
    else:
        run = _Run(Period(now, offset), difference, DRAIN_SECONDS if _is_draining(clock, now, difference) else 0)
    if run.sample_count < MIN_SAMPLE_COUNT or abs(now - run.period.start) < run.min_duration:
        return replace(clock, run=run, previous=(now, difference))
    # A higher offset shows that an unstable one came from a queue.
    was_queue = current and not clock.is_stable and offset > current.offset_minutes
    periods = (*(clock.periods[:-1] if was_queue else clock.periods), run.period)
    return SenderClock(periods[-_MAX_PERIODS:], now - run.period.start >= STABLE_SECONDS)


def find_zone(clocks: FacilityClocks, message: Message, received_at: str) -> SenderZone:
    """Return the zone of `message`: its sender's, or that of another sender of its facility if its receipt agrees."""
    if not clocks:
        return UNKNOWN_ZONE
    now, local_time = _to_unix_time(received_at), parse_local_time(message)
    live_offset = None if local_time is None else _match_offset(local_time - now)
    if (clock := clocks.get(message.application)) and clock.periods:
        offset = _select_period(clock.periods, local_time, now).offset_minutes
        may_have_changed = live_offset in (offset - 60, offset + 60)  # daylight saving, before a run confirms it
        return SenderZone(format_offset(offset), "repeated_hour" if may_have_changed else None)
    peer_offsets = (period.offset_minutes for peer in clocks.values() for period in peer.periods)
    if live_offset is not None and live_offset in peer_offsets:
        return SenderZone(format_offset(live_offset))
    return UNKNOWN_ZONE


def format_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"


def _select_period(periods: tuple[Period, ...], local_time: float | None, now: float) -> Period:
    """Return the period that contains `local_time`. In an hour that two contain, the receipt at `now` decides."""
    for period in reversed(periods):
        sent_time = now if local_time is None else local_time - period.offset_minutes * 60
        elapsed = sent_time - period.start
        if elapsed > _HOUR_SECONDS or (elapsed >= -MAX_SKEW_SECONDS and sent_time <= now + MAX_SKEW_SECONDS):
            return period
    return periods[0]


def _is_draining(clock: SenderClock, now: float, difference: float) -> bool:
    """Return whether a message came just before this one and had waited slightly longer."""
    if not clock.previous:
        return False
    previous_time, previous_difference = clock.previous
    return now - previous_time < DRAIN_SECONDS and 0 < difference - previous_difference < _MAX_DRAIN_STEP_SECONDS


def _match_offset(difference: float) -> int | None:
    minutes = round(difference / 900) * 15
    return minutes if minutes in _OFFSETS and abs(difference - minutes * 60) <= MAX_SKEW_SECONDS else None


def _to_unix_time(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
