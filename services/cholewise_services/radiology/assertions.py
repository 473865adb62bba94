"""Assertions about a finding, and their resolution to one value."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct

from .scope import Certainty
from .statements import Statement
from .tokenizer.headings import Section


class Basis(IntEnum):
    """The directness of an assertion. A higher basis takes precedence, regardless of section."""

    GUESSED = 0  # the organ was not named, or only some kinds of stone were negated
    IMPLIED = 1  # a normal gallbladder; a description; `calculous`
    STATED = 2
    MEASURED = 3
    EXPLAINED = 4  # thickening attributed to contraction; an unreliable sign


class Assertion(Struct, frozen=True):
    value: Certainty
    basis: Basis
    statement: Statement


# Within a section, a positive assertion outranks a negative one, which may cover only one location.
_CERTAINTY_RANK = {"absent": 0, "unassessed": 1, "equivocal": 2, "probable": 3, "present": 4}


def _rank_assertion(assertion: Assertion) -> tuple[int, ...]:
    statement = assertion.statement
    is_amendment = statement.section is Section.ADDENDUM and assertion.basis > Basis.GUESSED
    # An addendum may quote the error before it corrects it, so its last assertion takes precedence.
    correction_order = statement.index if is_amendment and assertion.basis >= Basis.STATED else 0
    return is_amendment, correction_order, assertion.basis, statement.section, _CERTAINTY_RANK[assertion.value]


def _is_contradiction(best: Assertion, other: Assertion) -> bool:
    if {best.value, other.value} != {"present", "absent"} or best.basis is not other.basis:
        return False
    if best.statement.section is not Section.ADDENDUM:
        return True
    # Senders stack addenda above a report in either order, so the text does not show which is the latest.
    is_other_section = other.statement.stacked_section != best.statement.stacked_section
    return is_other_section and other.statement.section is Section.ADDENDUM


def resolve_assertions(assertions: Iterable[Assertion]) -> Assertion | None:
    """Return the highest-ranked assertion, or None if there is none or one of equal basis contradicts it."""
    assertions = list(assertions)
    if len(assertions) < 2:
        return assertions[0] if assertions else None
    best = max(assertions, key=_rank_assertion)
    return None if any(_is_contradiction(best, other) for other in assertions) else best
