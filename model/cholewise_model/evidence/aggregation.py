"""The catalog's rules for choosing among an encounter's results for one finding."""

import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import lru_cache

from msgspec.structs import replace

from cholewise_model.catalog import FINDINGS
from cholewise_model.clock import add_duration
from cholewise_model.evidence.case import Finding, PreviousResult, Value
from cholewise_model.evidence.observations import Result
from cholewise_model.evidence.values import parse_bounds, resolve_value

NORMAL_GLASGOW_SCORE = 15  # Sepsis-3 counts any lower score as altered mental status
_LOW_TEMPERATURE_CELSIUS = 36
_DERIVED_NAMES = {entry.derived_from: name for name, entry in FINDINGS.items() if entry.derived_from}


def uses_latest_result(name: str) -> bool:
    """Return whether the latest result of the finding `name` is used, rather than the highest or lowest."""
    return name not in FINDINGS or FINDINGS[name].aggregate == "latest"


def is_test_result(name: str) -> bool:
    """Return whether the finding `name` is imaging, or a laboratory test whose latest result is used."""
    return name in FINDINGS and FINDINGS[name].kind in ("imaging", "lab") and uses_latest_result(name)


def get_comparison_key(name: str, value: Value) -> Value | None:
    """Return the catalog state of `value`, or `value` itself if the finding has no states. Equal keys agree."""
    entry = FINDINGS.get(name)
    return resolve_value(entry, name, value)[0] if entry and entry.states else value


def get_magnitude_rank(name: str, value: Value) -> tuple[float, ...]:
    """Return a sort key that is highest for the result to use; empty if only its time matters."""
    if uses_latest_result(name):
        return ()
    entry = FINDINGS[name]
    sign = 1 if entry.aggregate == "max" else -1
    if entry.measure and (bounds := parse_bounds(value)):
        number = bounds[0] if sign > 0 else bounds[1]
        return sign * entry.measure.find_band(number), sign * number
    state = get_comparison_key(name, value)
    return sign * entry.states.index(state) if state in entry.states else -math.inf, -math.inf


def find_window_end(results: Iterable[Result]) -> str:
    """Return the time of the newest of an encounter's `results`, at which every window ends."""
    return max(map(_get_time, filter(has_stated_time, results)), default="")


def has_stated_time(result: Result) -> bool:
    """Return False for a bedside entry whose time is only the wall clock's, which must not expire the feed."""
    return not (result.bedside and result.observed_at == result.sent_at)


def find_window_start(name: str, results: Iterable[Result], window_end: str) -> str:
    """Return the earliest observation time that counts for the finding `name`, which has `results`."""
    entry = FINDINGS.get(name)
    if not (entry and entry.window_hours):
        return ""
    newest = max(["", *[_get_time(result) for result in results if not result.overrules]])
    start = _subtract_hours(max(newest, window_end), entry.window_hours)
    return max(start, _subtract_hours(newest, entry.aggregate_hours)) if entry.aggregate_hours else start


def add_trend(name: str, used: Finding, history: Iterable[Finding]) -> Finding:
    """Return `used` with the result before it in `history`, if the catalog gives the finding `name` a trend."""
    if name not in FINDINGS or not FINDINGS[name].trend:
        return used
    earlier = (
        (finding.observed_at, bounds, str(finding.value), finding)
        for finding in history
        if finding.observed_at < used.observed_at and (bounds := parse_bounds(finding.value))
    )
    if previous := max(earlier, key=lambda candidate: candidate[:-1], default=None):
        return replace(used, previous=PreviousResult(previous[-1].value, previous[0]))
    return used


def derive_findings(name: str, used: Finding, unexpired: Iterable[Finding]) -> dict[str, Finding]:
    """Return the findings that the `unexpired` results of `name` supply, if `used` hides a low one."""
    if (derived_name := _DERIVED_NAMES.get(name)) is None:
        return {}
    numbers = [
        finding
        for finding in unexpired
        if (bounds := parse_bounds(finding.value)) and bounds[0] < _LOW_TEMPERATURE_CELSIUS
    ]
    extreme = max(numbers, key=lambda finding: get_magnitude_rank(derived_name, finding.value), default=used)
    return {} if extreme.value == used.value else {derived_name: extreme}


def infer_mental_status(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    """Return altered mental status if the Glasgow score implies it and no later result says otherwise."""
    score, status = findings.get("glasgow_score"), findings.get("altered_mental_status")
    if not score or not (bounds := parse_bounds(score.value)) or bounds[1] >= NORMAL_GLASGOW_SCORE:
        return {}
    if status and (status.value == "present" or status.observed_at > score.observed_at):
        return {}
    text = f"Glasgow Coma Scale under {NORMAL_GLASGOW_SCORE}"
    return {"altered_mental_status": Finding("present", text, score.source, score.observed_at)}


def _get_time(result: Result) -> str:
    """Return the time at which `result` can end a window. A mistyped future date must not expire other results."""
    return "" if result.future_field else min(result.observed_at, result.sent_at)


@lru_cache(maxsize=64)
def _subtract_hours(timestamp: str, hours: float) -> str:
    return timestamp and add_duration(timestamp, timedelta(hours=-hours))
