import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cholewise_model.clock import format_timestamp
from cholewise_services.hl7.timestamps import parse_timestamp


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("America/New_York", "2026-11-01"),  # repeats an hour
        ("America/New_York", "2026-03-08"),  # skips an hour
        ("Asia/Kathmandu", "2026-01-01"),
        ("Africa/Monrovia", "1970-01-01"),  # 44 minutes and 30 seconds behind UTC
    ],
)
def test_conversion_agrees_with_zoneinfo(zone, start):
    rng, midnight = random.Random(0), datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone))
    for _ in range(200):
        local_time = midnight + timedelta(seconds=rng.uniform(0, 4 * 3600))
        earlier, later = (format_timestamp(local_time.replace(fold=fold)) for fold in (0, 1))
        parsed = parse_timestamp(f"{local_time:%Y%m%d%H%M%S.%f}", zone)
        assert (parsed.utc, parsed.later_utc, parsed.date) == (earlier, later if later > earlier else "", start)


def test_leap_second_is_the_last_second_and_a_higher_one_is_invalid():
    assert parse_timestamp("20161231235960", "UTC").utc == "2016-12-31T23:59:59.000000Z"
    assert parse_timestamp("20161231235961", "UTC") is None
