"""Conditions that select rows of a node's table, such as `cholangitis gallstones` or `renal_colic|other`.

Every space-separated term must hold. A term is a binary parent's name (present) or a state of a parent, and `a|b`
is either. `default` always holds.
"""

from collections.abc import Iterable, Mapping


def find_condition(conditions: Iterable[str], parent_states: Mapping[str, str]) -> str | None:
    """Return the first of `conditions` that holds for `parent_states`, a mapping from parent to state."""

    def is_true(term: str) -> bool:
        return parent_states.get(term) == "present" or term in parent_states.values()

    return next(
        (
            condition
            for condition in conditions
            if condition == "default" or all(any(map(is_true, term.split("|"))) for term in condition.split())
        ),
        None,
    )
