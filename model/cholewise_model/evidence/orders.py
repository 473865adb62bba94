"""The state of each order for an examination, independent of the arrival order of its messages."""

from collections.abc import Iterable

from msgspec.structs import replace

from cholewise_model.evidence.observations import Order
from cholewise_model.evidence.result_versions import get_send_sort_key


def list_active_orders(orders: Iterable[Order]) -> list[Order]:
    """Return each order that is neither cancelled nor on hold, as its first message with all its numbers."""
    groups: dict[str, list[Order]] = {}
    for index, order in enumerate(orders):
        group = [order]
        for number in order.numbers:
            if (other := groups.get(number)) is not None and other is not group:
                smaller, group = sorted((group, other), key=len)
                group += smaller
                groups.update((n, group) for member in smaller for n in member.numbers)
        groups.update(dict.fromkeys(order.numbers or (f" {index}",), group))
    active_orders = []
    for group in {id(group): group for group in groups.values()}.values():
        group.sort(key=_get_sort_key)
        if _is_active(group):
            study = next((order.study for order in reversed(group) if order.study), None)
            numbers = tuple(sorted({number for order in group for number in order.numbers}))
            treatment = next((order.treatment for order in reversed(group) if order.treatment), None)
            first = replace(group[0], cancelled=False, action="place")
            active_orders.append(replace(first, study=study, treatment=treatment, numbers=numbers))
    return active_orders


def _get_sort_key(order: Order) -> tuple[object, ...]:
    """Within one second, a cancellation or hold follows its order, and its reversal follows that."""
    phase = 2 if order.action in ("reinstate", "release") else int(order.cancelled or order.action == "hold")
    return order.sent_at, phase, get_send_sort_key(order), order.study or "", order.action, order.cancelled


def _is_active(messages: list[Order]) -> bool:
    is_cancelled = is_on_hold = False
    for order in messages:
        if order.cancelled or order.action in ("place", "reinstate", "resume"):
            is_cancelled = order.cancelled
        if order.action in ("hold", "release", "resume"):
            is_on_hold = order.action == "hold"
    return not (is_cancelled or is_on_hold)
