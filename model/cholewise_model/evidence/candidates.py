"""The choice among the current feed results and bedside entries for one finding."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.catalog import FINDINGS
from cholewise_model.evidence.aggregation import (
    find_window_start,
    get_comparison_key,
    get_magnitude_rank,
    has_stated_time,
    is_test_result,
)
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Overruled, Result
from cholewise_model.evidence.result_versions import get_issue_sort_key, is_addendum
from cholewise_model.evidence.time_doubts import describe_order_doubt
from cholewise_model.evidence.values import parse_bounds

_EARLIEST = (False, "")  # the first item of a rank: below every observation time


class RankedFinding(Struct, frozen=True, order=True, gc=False):
    rank: tuple[Any, ...]  # ends in the result's key, so no two are equal
    finding: Finding
    result: Result


class Candidates(Struct, frozen=True, gc=False):
    history: list[RankedFinding]  # all but the overruled
    unexpired: list[RankedFinding]  # those of `history` in the finding's window, highest rank first
    unexpired_feed: list[RankedFinding]  # the feed's in the window, overruled or not

    def select_entries(self) -> tuple[RankedFinding | None, RankedFinding | None]:
        """Return the entry to use, and the other source's if both the feed and the bedside have one."""
        bedside = feed = None
        for entry in self.unexpired:
            if entry.result.bedside:
                bedside = bedside or entry
            else:
                feed = feed or entry
        if bedside is None or (feed and feed > bedside and not feed.finding.from_complaint):
            return feed, bedside
        return bedside, max(self.unexpired_feed, default=None)


def collect_candidates(
    name: str, feed: Mapping[str, RankedFinding], entered: Collection[RankedFinding], window_end: str
) -> Candidates:
    """Apply the overrulings among the bedside entries `entered`, and then the window of the finding `name`."""
    if not entered:
        history = list(feed.values())
        start = find_window_start(name, [entry.result for entry in history], window_end)
        unexpired = [entry for entry in history if entry.result.observed_at >= start]
        return Candidates(history, sorted(unexpired, reverse=True), unexpired)
    by_key = dict(feed)
    history = []
    for entry in sorted(entered, key=lambda entry: get_issue_sort_key(entry.result)):
        if not (overrules := entry.result.overrules):
            history.append(entry)
        elif (target := feed.get(overrules.key)) and _is_unchanged(name, target, overrules):
            # Inherit the overruled result's time, so that a later study still outranks the entry.
            magnitude = get_magnitude_rank(name, entry.finding.value)
            by_key[overrules.key] = replace(entry, rank=(*magnitude, *target.rank[len(magnitude) :]))
    history += by_key.values()
    results = [entry.result for entry in history]
    start = find_window_start(name, filter(has_stated_time, results), window_end)
    bedside_start = find_window_start(name, results, window_end)
    unexpired = [
        item for item in history if item.result.observed_at >= (bedside_start if item.result.bedside else start)
    ]
    unexpired_feed = [entry for entry in feed.values() if entry.result.observed_at >= start]
    if len(history) > len(feed) and is_test_result(name):
        unexpired = [
            replace(item, rank=(_EARLIEST, *item.rank[1:])) if _is_verbal_read(name, item, unexpired_feed) else item
            for item in unexpired
        ]
    return Candidates(history, sorted(unexpired, reverse=True), unexpired_feed)


def _is_verbal_read(name: str, entry: RankedFinding, feed: list[RankedFinding]) -> bool:
    """Return whether `entry` was entered ahead of one of the `feed` results, which therefore outranks it.

    An entry without a stated time would have overruled any result that preceded it. A study is timed before its verbal
    read, so its issue time is compared.
    """
    result = entry.result
    if not result.bedside or result.overrules or not feed:
        return False
    issued_at = max(get_issue_sort_key(item.result)[0] for item in feed)
    return not has_stated_time(result) or (FINDINGS[name].kind == "imaging" and issued_at >= result.observed_at)


def list_order_doubts(name: str, used: RankedFinding, entries: Iterable[RankedFinding]) -> Iterator[str]:
    """Yield why each of `entries` that disagrees with `used` may be the later result."""
    for entry in entries:
        if (
            not entry.result.overrules
            and not (used.result.order and entry.result.order == used.result.order and is_addendum(used.result))
            and (doubt := describe_order_doubt(used.result, entry.result))
            and get_comparison_key(name, entry.finding.value) != get_comparison_key(name, used.finding.value)
        ):
            yield doubt


def build_overruled(entry: RankedFinding) -> Overruled:
    correction_time = get_issue_sort_key(entry.result)[0] if entry.result.status == "corrected" else ""
    return Overruled(entry.result.key, entry.finding.value, correction_time)


def _is_unchanged(name: str, entry: RankedFinding, overruled: Overruled) -> bool:
    """Return whether `entry` is still the result that was `overruled`."""
    current = build_overruled(entry)
    if overruled.value != current.value and isinstance(current.value, str) and parse_bounds(current.value):
        # 0.1.0 stored a censored value as its band's name, and replaying the message replaces that.
        return overruled == replace(current, value=get_comparison_key(name, current.value) or "")
    return overruled == current
