"""The states of a node that an observation allows."""

from cholewise_model.evidence.values import Evidence, parse_bounds
from cholewise_model.inference.network import Node


def list_possible_states(node: Node, item: Evidence) -> list[bool]:
    """Return whether `item` allows each state of `node`, or [] if it has no state. A censored number can span bands."""
    if item.state is not None:
        return [state == item.state for state in node.states]
    if not (node.measure and (bounds := parse_bounds(item.value))):
        return []
    low, high = (node.measure.find_band(bound, item.upper_limit) for bound in bounds)
    return [low <= index <= high for index in range(len(node.states))]
