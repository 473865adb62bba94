"""Three-valued comparisons of findings with thresholds, in the catalog's terms and never in a network's."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate

from cholewise_model.catalog import FINDINGS
from cholewise_model.catalog.entries import BINARY, Measure
from cholewise_model.evidence.case import Value
from cholewise_model.evidence.values import Evidence, parse_bounds

type Truth = bool | None
"""None means unknown."""

_PRESENT_OVER, _ABSENT_FROM = 0.5, 0.8  # the belief needed to count a finding, and to exclude it
_UNBOUNDED = (-math.inf, math.inf)
_BINARY_TRUTHS = {"present": True, "probable": True, "absent": False}


def evaluate_any(*truths: Truth) -> Truth:
    """Return the three-valued disjunction of `truths`."""
    return True if True in truths else None if None in truths else False


def evaluate_all(*truths: Truth) -> Truth:
    """Return the three-valued conjunction of `truths`."""
    return False if False in truths else None if None in truths else True


def evaluate_count(minimum: int, *truths: Truth) -> Truth:
    """Return whether at least `minimum` of `truths` hold."""
    met_count = truths.count(True)
    return True if met_count >= minimum else None if met_count + truths.count(None) >= minimum else False


def merge_alternatives(*truths: Truth) -> Truth:
    """Combine alternative observations of one fact: a positive one decides, and otherwise a negative one."""
    return True if True in truths else False if False in truths else None


class Readings:
    """One patient's findings. A comparison is None unless every number that the value allows gives the same answer."""

    __slots__ = ("_bounds", "_evidence", "is_present")

    def __init__(self, evidence: Mapping[str, Evidence]) -> None:
        self._evidence = evidence
        bounds: dict[str, tuple[float, float]] = {}
        truths: dict[str, Truth] = {}
        self._bounds = bounds
        self.is_present: Callable[[str], Truth] = truths.get
        for name, finding in evidence.items():
            value = finding.value
            if isinstance(value, str):
                if value in _BINARY_TRUTHS:
                    truths[name] = _BINARY_TRUTHS[value]
                elif value_bounds := _parse_text_bounds(name, value):
                    bounds[name] = value_bounds
            elif not isinstance(value, dict):
                bounds[name] = value, value
            elif (entry := FINDINGS.get(name)) and entry.measure:
                bounds[name] = _get_band_bounds(entry.measure, entry.states, value)
            elif value.keys() <= set(BINARY):
                low, high = _find_state_range(BINARY, value)
                truths[name] = bool(low) if low == high else None

    def get_value(self, name: str) -> Value | None:
        return finding.value if (finding := self._evidence.get(name)) else None

    def get_time(self, name: str) -> str:
        return finding.observed_at if (finding := self._evidence.get(name)) else ""

    def get_bounds(self, name: str) -> tuple[float, float]:
        return self._bounds.get(name, _UNBOUNDED)

    def is_above(self, name: str, limit: float) -> Truth:
        low, high = self._bounds.get(name, _UNBOUNDED)
        return True if low > limit else None if high > limit else False

    def is_at_least(self, name: str, limit: float) -> Truth:
        low, high = self._bounds.get(name, _UNBOUNDED)
        return True if low >= limit else None if high >= limit else False

    def is_below(self, name: str, limit: float) -> Truth:
        low, high = self._bounds.get(name, _UNBOUNDED)
        return True if high < limit else None if low < limit else False

    def is_at_most(self, name: str, limit: float) -> Truth:
        low, high = self._bounds.get(name, _UNBOUNDED)
        return True if high <= limit else None if low <= limit else False

    def scale_upper_limit(self, name: str, factor: float) -> float:
        """Return `factor` times the upper limit of normal of `name`: the sender's, or else the catalog's."""
        finding = self._evidence.get(name)
        return _scale_limit((finding and finding.upper_limit) or FINDINGS[name].upper_limit, factor)

    def scale_lower_limit(self, name: str, factor: float) -> float:
        """Return `factor` times the lower limit of normal of `name`: the sender's, or else the catalog's."""
        finding = self._evidence.get(name)
        return _scale_limit((finding and finding.lower_limit) or FINDINGS[name].lower_limit, factor)

    def exceeds_upper_limit(self, name: str, factor: float = 1) -> Truth:
        return self.is_above(name, self.scale_upper_limit(name, factor)) if name in self._bounds else None


@lru_cache(maxsize=1024)
def _parse_text_bounds(name: str, value: str) -> tuple[float, float] | None:
    """Return the inclusive range of the censored number or band name `value`, or None if `name` is not a number."""
    entry = FINDINGS.get(name)
    if not (entry and entry.measure):
        return None
    return parse_bounds(value) or _get_band_bounds(entry.measure, entry.states, value)


@lru_cache(maxsize=256)
def _scale_limit(limit: float | None, factor: float) -> float:
    if limit is None:
        raise ValueError("The catalog entry needs a default limit of normal.")
    return round(limit * factor * 1e9) / 1e9  # 0.7 * 3.4 must equal 2.38


def _find_state_range(states: tuple[str, ...], value: Value) -> tuple[int, int]:
    """Return the lowest and highest index in `states` that the state or belief `value` allows."""
    belief = value if isinstance(value, dict) else {str(value): 1.0}
    if not belief.keys() <= set(states):  # `unsure`, `equivocal`, or a state that only a network defines
        return 0, len(states) - 1
    remainder = 1 - sum(belief.values()) if len(belief) == len(states) - 1 else 0.0
    probabilities = [belief.get(state, remainder) for state in states]
    low = sum(total > _PRESENT_OVER for total in accumulate(reversed(probabilities[1:])))
    high = sum(total < _ABSENT_FROM - 1e-9 for total in accumulate(probabilities[:-1]))
    return low, high


def _get_band_bounds(measure: Measure, states: tuple[str, ...], value: Value) -> tuple[float, float]:
    """Return the inclusive range of the band name or belief `value`."""
    if not states:
        return _UNBOUNDED
    low, high = _find_state_range(states, value)
    edges = (-math.inf, *measure.edges, math.inf)
    # An inner band excludes its edges, so that `low_fever` (from 38 °C) meets a criterion of over 38 °C.
    includes_lower_edge = low == len(states) - 1 and measure.edge_belongs == "above"
    includes_upper_edge = high == 0 and measure.edge_belongs == "below"
    return (
        edges[low] if includes_lower_edge else math.nextafter(edges[low], math.inf),
        edges[high + 1] if includes_upper_edge else math.nextafter(edges[high + 1], -math.inf),
    )
