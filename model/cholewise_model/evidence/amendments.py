"""Matches a correction or retraction to its original when their sender, code, sub-ID or order number differs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from cholewise_model.evidence.observations import UNKNOWN_SUBJECT, Result
from cholewise_model.evidence.result_versions import (
    get_issue_sort_key,
    get_order_number,
    has_order_number,
    has_own_time,
    is_addendum,
)

_MAX_CANDIDATES = 100  # examined for one amendment, so that matching is linear in the number of results


def find_amended_keys(amendments: Iterable[Result], current: Mapping[str, Result]) -> tuple[set[str], list[Result]]:
    """Return the keys in `current` that `amendments` replace, and the amendments with no single original."""
    index: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)  # by subject, and time or order number
    for _, result in sorted(current.items()):
        if not (result.bedside or is_addendum(result)):
            for subject in _list_subjects(result):
                index[subject, result.observed_at].append(result)
                index[subject, get_order_number(result.order)].append(result)
    amended_keys: set[str] = set()
    unmatched = []
    for amendment in sorted(amendments, key=lambda item: (get_issue_sort_key(item), item.key)):
        subject = amendment.subjects[0]
        candidates = index[subject, amendment.observed_at]
        if not candidates or all(result.key == amendment.key for result in islice(candidates, 2)):
            candidates = index[subject, get_order_number(amendment.order)]
        keys = [
            result.key
            for result in islice(candidates, _MAX_CANDIDATES)
            if result.key not in amended_keys and _is_original(result, amendment)
        ]
        if len(keys) == 1 and len(candidates) <= _MAX_CANDIDATES:
            amended_keys.update(keys)
        elif amendment.status != "unobtainable":  # most tests that fail never had a preliminary result
            unmatched.append(amendment)
    return amended_keys, unmatched


def may_amend(amendment: Result, result: Result) -> bool:
    """Return whether the unmatched `amendment` may have been meant for `result`."""
    if not _is_issued_before(result, amendment):
        return False
    if amendment.subjects == (UNKNOWN_SUBJECT,):
        return _shares_order_number(amendment, result)
    if amendment.subjects[0] not in _list_subjects(result):
        return False
    if amendment.status == "corrected":
        return any(amendment.findings.get(name, item).value != item.value for name, item in result.findings.items())
    is_same_time = amendment.observed_at == result.observed_at or not has_own_time(amendment)
    return is_same_time or _shares_order_number(amendment, result)


def _is_original(result: Result, amendment: Result) -> bool:
    if not _is_issued_before(result, amendment) or (
        amendment.status == "unobtainable" and result.status != "preliminary"
    ):
        return False
    is_same_time = amendment.observed_at == result.observed_at
    if _shares_order_number(amendment, result):
        return is_same_time or not has_own_time(amendment)
    # A retraction under another order number may be that of a duplicate order.
    is_numbered = has_order_number(amendment) and has_order_number(result)
    return is_same_time and (amendment.status == "corrected" or (amendment.status == "retracted" and not is_numbered))


def _is_issued_before(result: Result, amendment: Result) -> bool:
    """Return whether `result` came in another message, issued no later than `amendment`."""
    if (result.source, result.control_id, result.sent_at) == (
        amendment.source,
        amendment.control_id,
        amendment.sent_at,
    ):
        return False
    compared_length = 4 if result.status == "corrected" else 1  # an original precedes an amendment of the same second
    return get_issue_sort_key(result)[:compared_length] <= get_issue_sort_key(amendment)[:compared_length]


def _shares_order_number(first: Result, second: Result) -> bool:
    return has_order_number(first) and get_order_number(first.order) == get_order_number(second.order)


def _list_subjects(result: Result) -> Iterable[str]:
    """Return the subjects of `result`. A result stored by release 0.1.0 has none, so its content gives them."""
    return result.subjects or ((result.study,) if result.study else result.findings)
