"""Which results the cancellation of a test retracts. Several tests may share one accession number."""

from collections import defaultdict
from collections.abc import Iterable

from cholewise_model.evidence.observations import Order, Result
from cholewise_model.evidence.result_versions import (
    get_issue_sort_key,
    get_order_number,
    has_order_number,
    has_own_time,
)

UNMATCHED_CANCELLATION = "A test was cancelled under the order number of a result that is still used."


class CancellationIndex:
    def __init__(self) -> None:
        self._latest: defaultdict[str, dict[tuple[str, str], Result]] = defaultdict(dict)  # by number, order and panel

    def add_cancellation(self, cancellation: Result) -> None:
        by_scope, scope = self._latest[get_order_number(cancellation.order)], (cancellation.order, cancellation.panel)
        previous = by_scope.get(scope, cancellation)
        by_scope[scope] = max(cancellation, previous, key=lambda item: (get_issue_sort_key(item), item.observed_at))

    def list_order_numbers(self) -> Iterable[str]:
        return self._latest.keys()

    def is_retracted(self, result: Result) -> bool:
        return bool(self._latest) and any(
            _applies_to(cancellation, result) and not _is_valid_after(result, cancellation)
            for cancellation in self._list_cancellations(result.order)
        )

    def is_cancelled(self, order: Order) -> bool:
        return any(
            cancellation.order == number and cancellation.panel in ("", order.study or cancellation.panel)
            for number in order.numbers
            for cancellation in self._list_cancellations(number)
        )

    def has_unmatched_cancellation(self, number: str, versions: list[Result], current: list[Result]) -> bool:
        """Return whether a cancellation of order `number` matches none of `versions`, but may mean `current`."""
        return any(
            not any(_applies_to(cancellation, version) for version in versions)
            and any(
                _may_report(cancellation, result) and not _is_valid_after(result, cancellation) for result in current
            )
            for cancellation in self._latest[number].values()
        )

    def _list_cancellations(self, order: str) -> Iterable[Result]:
        return self._latest.get(get_order_number(order), {}).values()


def _applies_to(cancellation: Result, result: Result) -> bool:
    if cancellation.order != result.order:  # another sender, whose order numbers may be its own
        is_same_specimen = cancellation.observed_at == result.observed_at or not has_own_time(cancellation)
        return bool(result.panel) and cancellation.panel == result.panel and is_same_specimen
    return cancellation.panel in ("", result.panel) or (not result.panel and _may_report(cancellation, result))


def _may_report(cancellation: Result, result: Result) -> bool:
    """Return whether the cancelled test is unknown, or is known to report the finding or study of `result`."""
    return not cancellation.subjects or any(name in cancellation.subjects for name in (result.study, *result.findings))


def _is_valid_after(result: Result, cancellation: Result) -> bool:
    """Return whether `result` is valid after `cancellation`: a later bedside entry, correction or new specimen."""
    if result.future_field == "sent_at" and not cancellation.future_field:
        return False
    if get_issue_sort_key(result) <= get_issue_sort_key(cancellation):
        return False
    if result.bedside or result.status == "corrected":
        return True
    is_later = result.observed_at > cancellation.sent_at and not result.future_field
    return is_later and (has_own_time(result) or not has_order_number(result))
