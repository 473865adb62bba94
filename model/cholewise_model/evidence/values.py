"""Validation of one finding's value against its definition."""

import math
import re
from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from cholewise_model.catalog import FINDINGS
from cholewise_model.catalog.entries import BINARY, Kind, Measure
from cholewise_model.errors import InvalidFindingError
from cholewise_model.evidence.case import PreviousResult, Value

PROBABLE = 0.7  # the paper's "probable (P = .70)"
NO_EVIDENCE = ("equivocal", "unsure")
_NUMBER = re.compile(r"([<>]=?)? ?([-+]?(?:\d{1,12}(?:\.\d{0,20})?|\.\d{1,20}))", re.ASCII)


class Definition(Protocol):
    """The fields that a catalog entry and a network node share."""

    @property
    def label(self) -> str: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def examination(self) -> str | None: ...
    @property
    def states(self) -> tuple[str, ...]: ...
    @property
    def measure(self) -> Measure | None: ...


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    """A validated finding. `state` is null unless one state is more likely than not; a number may have no states."""

    state: str | None
    value: Value
    source: str = ""
    text: str = ""
    observed_at: str = ""
    lower_limit: float | None = None  # the sender's reference range, in the catalog's unit
    upper_limit: float | None = None
    previous: PreviousResult | None = None


def resolve_value(
    definition: Definition, name: str, value: object, upper_limit: float | None = None
) -> tuple[str | None, Value]:
    """Return the state of `value` and its canonical spelling. Raise InvalidFindingError if it is invalid."""
    states, measure = definition.states, definition.measure
    if isinstance(value, str):
        word = value if value in states else value.strip().lower()
        if word in states:
            return word, word
        if word in NO_EVIDENCE:
            return None, word
        if word == "probable" and states == BINARY:
            return "present", word
        if measure and (match := _NUMBER.fullmatch(_convert_outer_band(name, word))):
            value = float(match[2])
            if match[1]:
                _validate_range(name, measure, value)
                return _resolve_censored(name, measure, states, format_censored(match[1], value), upper_limit)
    if measure and isinstance(value, (float, int)) and not isinstance(value, bool):
        _validate_range(name, measure, value)
        return states[measure.find_band(value, upper_limit)] if states else None, float(value)
    if isinstance(value, dict) and states:
        belief = _validate_belief(name, states, value)
        unstated = [state for state in states if state not in belief]
        distribution = {**belief, unstated[0]: 1 - sum(belief.values())} if len(unstated) == 1 else belief
        return next((state for state, probability in distribution.items() if probability > 0.5), None), belief
    number = [f"a number in {measure.unit} (with a decimal point)"] if measure else []
    choices = [*number, *states, *(["probable"] if states == BINARY else [])]
    raise InvalidFindingError(f"{name} cannot be {quote_value(value)}. Give {', '.join(choices)} or unsure.")


def format_censored(comparator: str, limit: float) -> str:
    """Return the value of a result such as `<5`. `comparator` is one of `<`, `<=`, `>` and `>=`."""
    return comparator + f"{limit:.10f}".rstrip("0").rstrip(".")


def parse_bounds(value: Value) -> tuple[float, float] | None:
    """Return the inclusive range of a canonical number or censored value, or None for any other value."""
    if not isinstance(value, str):
        return None if isinstance(value, dict) else (value, value)
    if value[:1] not in ("<", ">"):
        return None
    limit, open_end = float(value.lstrip("<=>")), -math.inf if value[0] == "<" else math.inf
    bound = limit if "=" in value else math.nextafter(limit, open_end)
    return min(bound, open_end), max(bound, open_end)


def get_belief(evidence: Evidence) -> Mapping[str, float] | None:
    """Return the stated probabilities of an uncertain observation, or None for a certain one."""
    value = evidence.value
    return {"present": PROBABLE} if value == "probable" else value if isinstance(value, dict) else None


def quote_value(value: object) -> str:
    """Return `repr(value)`, truncated for an error message."""
    if isinstance(value, int) and abs(value) > 1e40:  # repr raises for very long integers
        return "so large a number"
    text = repr(value)
    return text if len(text) <= 60 else text[:59] + "…"


def _convert_outer_band(name: str, word: str) -> str:
    """Return `word` as a censored number if it is the catalog's lowest or highest band of `name`, else unchanged."""
    entry = FINDINGS.get(name)
    if not (entry and entry.measure and word in (*entry.states[:1], *entry.states[-1:])):
        return word
    below, above = ("<", ">=") if entry.measure.edge_belongs == "above" else ("<=", ">")
    return f"{below}{entry.measure.edges[0]}" if word == entry.states[0] else f"{above}{entry.measure.edges[-1]}"


def _resolve_censored(
    name: str, measure: Measure, states: tuple[str, ...], value: str, upper_limit: float | None
) -> tuple[str | None, str]:
    low, high = parse_bounds(value) or measure.plausible
    if high < measure.plausible[0] or low > measure.plausible[1]:
        raise InvalidFindingError(f"{name} cannot be {value}: that is outside its plausible range.")
    band = measure.find_band(low, upper_limit)
    return states[band] if states and band == measure.find_band(high, upper_limit) else None, value


def _validate_range(name: str, measure: Measure, number: float) -> None:
    low, high = measure.plausible
    if not low <= number <= high:  # also true of NaN
        raise InvalidFindingError(
            f"{name} cannot be {quote_value(number)}: give it in {measure.unit}, from {low:g} to {high:g}."
        )


def _validate_belief(name: str, states: tuple[str, ...], stated: dict[object, object]) -> dict[str, float]:
    belief = {}
    for state in states:
        probability = stated.get(state)
        if isinstance(probability, (float, int)) and not isinstance(probability, bool) and 0 <= probability <= 1:
            belief[state] = float(probability)
    if not belief or len(belief) != len(stated):
        raise InvalidFindingError(
            f"An uncertain {name} gives probabilities from 0 to 1 to its states ({', '.join(states)}), "
            f'such as {{"{states[-1]}": 0.7}}.'
        )
    total = sum(belief.values())
    if total > 1 + 1e-6 or (len(belief) == len(states) and total < 1 - 1e-6):
        raise InvalidFindingError(f"The probabilities given for {name} sum to {total:.6g}, not 1.")
    return belief
