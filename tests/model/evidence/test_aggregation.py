"""Evidence over time: windows, extremes, trends and derived findings."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from cholewise_model.clock import format_timestamp
from cholewise_model.evidence.case import Finding, PreviousResult
from cholewise_model.evidence.observations import Result
from cholewise_model.evidence.resolver import EvidenceResolver


def format_hour(hour):
    return format_timestamp(datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=hour))


def build_result(hour, bedside=False, overrules=None, **values):
    return Result(
        key=f"{hour} {bedside} {values}",
        findings={name: Finding(value) for name, value in values.items()},
        observed_at=format_hour(hour),
        sent_at=format_hour(hour),
        source="test",
        bedside=bedside,
        overrules=overrules,
    )


def resolve_findings(*results):
    return EvidenceResolver(results).build_case({}).findings


def resolve_values(*results):
    return {name: finding.value for name, finding in resolve_findings(*results).items()}


@pytest.mark.parametrize(
    ("name", "value", "hours"),
    [("temperature", 39.5, 24), ("systolic_bp", 80, 24), ("lactate", 5, 24), ("wbc", 19, 72), ("lipase", 900, 168)],
)
def test_expired_result_is_unknown(name, value, hours):
    result = build_result(0, **{name: value})
    assert resolve_values(result, build_result(hours)) == {name: value}
    assert resolve_values(result, build_result(hours + 0.01)) == {}


def test_highest_and_lowest_temperature_count_for_one_day():
    results = [build_result(0, temperature=39.1), build_result(5, temperature=34.8), build_result(9, temperature=36.9)]
    assert resolve_values(*results) == {"temperature": 39.1, "lowest_temperature": 34.8}
    assert resolve_values(*results, build_result(100, temperature=36.7)) == {"temperature": 36.7}


@pytest.mark.parametrize(("hour", "expected"), [(4, (78, 145)), (4.01, (120, 80))])
def test_worst_vital_sign_counts_for_four_hours_of_later_readings(hour, expected):
    values = resolve_values(
        build_result(0, systolic_bp=78, heart_rate=145), build_result(hour, systolic_bp=120, heart_rate=80)
    )
    assert (values["systolic_bp"], values["heart_rate"]) == expected


def test_latest_lactate_and_peak_lipase_are_used():
    values = resolve_values(build_result(0, lactate=4.5, lipase=2000), build_result(20, lactate=1.4, lipase=100))
    assert values == {"lactate": 1.4, "lipase": 2000}


def test_trend_is_the_previous_result_in_any_arrival_order():
    results = [build_result(0, bilirubin=1.0), build_result(10, bilirubin=2.0), build_result(100, bilirubin=5.0)]
    for seed in range(5):
        bilirubin = resolve_findings(*random.Random(seed).sample(results, 3))["bilirubin"]
        assert (bilirubin.value, bilirubin.previous) == (5.0, PreviousResult(2.0, format_hour(10)))


def test_bedside_entry_expires_the_feed_only_with_a_stated_time():
    feed, entry = build_result(0, wbc=12.6), build_result(100, bedside=True, murphy_sign="present")
    assert resolve_values(feed, entry) == {"wbc": 12.6, "murphy_sign": "present"}
    findings = resolve_findings(feed, replace(entry, sent_at=format_hour(101)))
    assert {name: finding.observed_at for name, finding in findings.items()} == {"murphy_sign": format_hour(100)}


def test_untimed_bedside_temperature_expires_bedside_entries_only():
    entry = build_result(100, bedside=True, temperature=36.9)
    assert resolve_values(build_result(0, temperature=39.0), entry) == {"temperature": 39.0}
    assert resolve_values(build_result(0, bedside=True, temperature=39.0), entry) == {"temperature": 36.9}


def test_future_date_expires_nothing():
    mistyped = replace(build_result(9000, crp=5), sent_at=format_hour(1))
    assert resolve_values(build_result(0, temperature=39.5), mistyped) == {"temperature": 39.5, "crp": 5}


def test_overruled_result_is_neither_an_extreme_nor_a_trend():
    feed = [build_result(0, temperature=38.2, wbc=9), build_result(1, temperature=41.0), build_result(2, wbc=90)]
    resolver = EvidenceResolver(feed)
    for name, value in (("temperature", 38.4), ("wbc", 9.5)):
        resolver.add_observation(build_result(3, True, resolver.find_result_to_overrule(name), **{name: value}))
    findings = resolver.build_case({}).findings
    assert (findings["temperature"].value, findings["wbc"].value, findings["wbc"].previous.value) == (38.4, 9.5, 9)


def test_bedside_entry_outlasts_the_result_that_it_overrules():
    resolver = EvidenceResolver([build_result(0, wbc=19)])
    resolver.add_observation(build_result(70, True, resolver.find_result_to_overrule("wbc"), wbc=8))
    resolver.add_observation(build_result(80))
    assert resolver.build_case({}).findings["wbc"].value == 8


@pytest.mark.parametrize(("score", "expected"), [(15, None), (14, "present"), ("<9", "present")])
def test_glasgow_score_implies_altered_mental_status(score, expected):
    assert resolve_values(build_result(0, glasgow_score=score)).get("altered_mental_status") == expected
