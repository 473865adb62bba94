"""Grouping of result versions, and selection of the current one. Both are independent of arrival order.

Most results have a key that all their versions share. Serial readings and results with no order number are identified
by their time, which a correction may omit or change. Their keys hold a series and a suffix, so that a correction with
another suffix can still be matched to a result in its series.
"""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from cholewise_model.evidence.observations import BaseObservation, Result

UNNUMBERED_PREFIX = "unnumbered "  # begins the `order` of a result that came with no order number
UNMATCHED_CORRECTION = "A correction or retraction does not say which result it is for."
_UNOBTAINABLE = "The sender later reported that a final result could not be obtained."
_STATUS_RANK = {"preliminary": 0, "unobtainable": 0, "final": 1, "corrected": 2, "retracted": 2, "cancelled": 2}
_ORIGINAL = frozenset(("preliminary", "final"))
_ORIGINAL_ADDENDUM = _ORIGINAL | {"corrected"}
_SEPARATOR, _TIMED, _UNTIMED, _ADDED = "\t", "at ", "sent ", "text "
_get_status = attrgetter("status")


def build_timed_key(series: str, collected_at: str) -> str:
    return f"{series}{_SEPARATOR}{_TIMED}{collected_at}"


def build_untimed_key(series: str, message: str) -> str:
    return f"{series}{_SEPARATOR}{_UNTIMED}{message}"


def build_addendum_key(report: str, digest: str) -> str:
    return f"{report}|addenda{_SEPARATOR}{_ADDED}{digest}"


def get_series(key: str) -> str:
    return key.rpartition(_SEPARATOR)[0] or key


def get_order_number(order: str) -> str:
    """Return `order` without its sender."""
    return order.partition("|")[2] or order


def get_send_sort_key(observation: BaseObservation) -> tuple[str, int, str]:
    """Return a sort key by sending time. Control IDs usually increase, so they break ties within one second."""
    return observation.sent_at, len(observation.control_id), observation.control_id


def get_issue_sort_key(result: Result) -> tuple[str, str, int, str]:
    return result.issued_at or result.sent_at, *get_send_sort_key(result)


def is_addendum(result: Result) -> bool:
    """Return whether `result` is an addendum: part of a report, or a separate document under another's order number."""
    is_own_document = not has_order_number(result) or result.bedside or f"{result.key}|".startswith(f"{result.order}|")
    return _has_key_kind(result.key, _ADDED) or not is_own_document


def is_amendment(result: Result) -> bool:
    return result.status in ("corrected", "retracted")


def may_belong_to_other_key(key: str, versions: list[Result]) -> bool:
    """Return whether `versions` may be versions of another result in the series of `key`."""
    return _SEPARATOR in key and (_has_key_kind(key, _UNTIMED) or not has_original(key, versions))


def group_versions(series: Mapping[str, list[Result]]) -> tuple[dict[str, list[Result]], bool]:
    """Merge each unmatched key of `series` into its only candidate. Return the groups and whether any is ambiguous."""
    results: dict[str, list[Result]] = {}
    by_content: dict[bytes, str] = {}  # an untimed result with identical content is a duplicate
    ambiguous = False

    def get_sort_key(key: str) -> tuple[Any, ...]:
        ranks = ((item.sent_at, _STATUS_RANK.get(item.status, 2), get_send_sort_key(item)) for item in series[key])
        return *min(ranks), key

    for key in sorted(series, key=get_sort_key):
        versions, last_key = series[key], next(reversed(results), "")
        untimed, last_untimed = _has_key_kind(key, _UNTIMED), _has_key_kind(last_key, _UNTIMED)
        numbered = any(map(has_order_number, versions))
        if not has_original(key, versions):
            # Without a shared order number or time, the two cannot be matched.
            joins = len(results) == 1 and (untimed or last_untimed or numbered or _has_key_kind(key, _ADDED))
            # A null value for one timestamp has no order, and does not indicate an unmatched correction.
            has_content = untimed or any(version.order or version.findings for version in versions)
            ambiguous |= bool(results) and not joins and has_content
        else:  # a preliminary and its final version; with an order number, the preliminary may come late
            groups = results.get(last_key, []), versions
            first, second = ({version.status for version in group} == {"preliminary"} for group in groups)
            joins = untimed and last_untimed and first != second and (first or numbered)
        target_key = last_key if joins else key
        if untimed and all(version.status in _ORIGINAL and version.findings for version in versions):
            target_key = by_content.setdefault(_encode_findings(versions), target_key)
        results.setdefault(target_key, []).extend(versions)
    return results, ambiguous


def select_current_version(versions: list[Result]) -> Result | None:
    """Return the highest of `versions` by status, issue time and sending time, or None if it is retracted."""
    candidates = [version for version in versions if version.status != "finalized"]
    if not candidates:
        return None
    best = candidates[0]
    if len(candidates) > 1:
        finalizing = [version for version in versions if version.status == "finalized"]
        best = _select_highest_ranked(_filter_last_specimen(candidates), finalizing)
        if best.status in ("final", "corrected") and any(_reports_no_result(version, best) for version in candidates):
            return replace(best, problem=best.problem or _UNOBTAINABLE)
    return None if best.status in ("retracted", "cancelled", "unobtainable") else best


def has_original(key: str, versions: list[Result]) -> bool:
    """Return whether `versions` include one that amends no other."""
    # An addendum is often marked as a correction, of the report and not of another addendum.
    statuses = _ORIGINAL_ADDENDUM if _has_key_kind(key, _ADDED) else _ORIGINAL
    return not statuses.isdisjoint(map(_get_status, versions))


def _reports_no_result(version: Result, final: Result) -> bool:
    """Return whether `version` says, after `final` was issued, that its specimen gave no result."""
    if version.status != "unobtainable" or get_issue_sort_key(version) <= get_issue_sort_key(final):
        return False
    return version.observed_at == final.observed_at or not has_own_time(version)


def _select_highest_ranked(candidates: list[Result], finalizing: list[Result]) -> Result:
    finalized = max(map(get_issue_sort_key, finalizing), default=None)
    corrections = [version for version in candidates if version.status == "corrected"]
    correction = max(corrections, key=get_issue_sort_key, default=None)
    provisional = correction if correction and correction.unverified else None

    def get_rank(version: Result) -> tuple[Any, ...]:
        promoted = finalized and version.status == "preliminary" and get_issue_sort_key(version) <= finalized
        status = _STATUS_RANK["final" if promoted else version.status]
        if provisional and version.status == "final" and get_issue_sort_key(version) > get_issue_sort_key(provisional):
            status = _STATUS_RANK["corrected"]
        issued_at, *sent = get_issue_sort_key(version)
        retracts = version.status in ("retracted", "unobtainable")
        issue_rank = version.future_field != "sent_at", issued_at
        return status, issue_rank, not _is_unread_report(version), sent, retracts, msgspec.json.encode(version)

    best = max(candidates, key=get_rank)
    if _is_unread_report(best) and best.status in _ORIGINAL:
        # A PDF that corrects nothing is most likely a copy of the text. It stays flagged, in case it is not.
        texts = [version for version in candidates if version.status == best.status and not version.problem]
        return replace(max(texts, key=get_rank), problem=best.problem) if texts else best
    if best.status == "corrected" and best.observed_at in (best.issued_at, best.sent_at):
        # A correction that gives no time must not make an old result the latest.
        times = (version.observed_at for version in candidates if version.status in _ORIGINAL)
        original_time = max((time for time in times if time <= best.observed_at), default=best.observed_at)
        return replace(best, observed_at=original_time)
    return best


def _filter_last_specimen(versions: list[Result]) -> list[Result]:
    """Drop `versions` sent before the last specimen was collected: some senders reuse an order number."""
    originals = [item for item in versions if item.status in _ORIGINAL and has_order_number(item) and not item.bedside]
    dated = [version for version in originals if has_own_time(version) and not version.future_field]
    collected_at = max((version.observed_at for version in dated), default="")
    earlier = {item.observed_at for item in originals if item.status == "final" and item.sent_at < collected_at}
    earlier.discard(collected_at)
    return [version for version in versions if version.sent_at >= collected_at and version.observed_at not in earlier]


def _encode_findings(versions: list[Result]) -> bytes:
    return b"".join(sorted({msgspec.json.encode(version.findings) for version in versions}))


def _has_key_kind(key: str, kind: str) -> bool:
    return key.rpartition(_SEPARATOR)[2].startswith(kind)


def has_order_number(result: Result) -> bool:
    return bool(result.order) and not result.order.startswith(UNNUMBERED_PREFIX)


def has_own_time(result: Result) -> bool:
    """Return whether `result` has its own observation time, rather than its issue or message time."""
    return result.observed_at < min(get_issue_sort_key(result)[0], result.sent_at)


def _is_unread_report(result: Result) -> bool:
    return bool(result.study and result.problem and not result.findings)
