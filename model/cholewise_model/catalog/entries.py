"""The types of catalog entries. docs/extending.md describes the files that they are read from."""

import math
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Literal

from msgspec import Struct

BINARY = ("absent", "present")
Kind = Literal["demographic", "disease", "cause", "intermediate", "bedside", "lab", "imaging"]


class Measure(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The unit and range of a numeric finding, and the edges of its bands if it has any."""

    unit: str
    plausible: tuple[float, float]
    edges: tuple[float, ...] = ()
    edge_belongs: Literal["below", "above"] | None = None  # the band that takes a number equal to an edge
    upper_limit: float | None = None  # if set, the edges scale by a result's upper limit of normal over this one

    def find_band(self, number: float, upper_limit: float | None = None) -> int:
        """Return the index of the band that contains `number`, given the upper limit of normal `upper_limit`."""
        if upper_limit and self.upper_limit:
            number = number * self.upper_limit / upper_limit
        return (bisect_right if self.edge_belongs == "above" else bisect_left)(self.edges, number)

    def find_error(self, state_count: int) -> str | None:
        """Return why the edges cannot divide the range into `state_count` bands, or None if they can."""
        points = (self.plausible[0], *self.edges, self.plausible[1])
        if len(self.edges) != max(state_count - 1, 0):
            return "it needs one edge between each two states"
        if not all(a < b for a, b in pairwise(points)) or not all(map(math.isfinite, points)):
            return "its edges must rise, inside the plausible range"
        return "`edge_belongs` must be below or above" if self.edges and not self.edge_belongs else None


class UnitConversion(Struct, frozen=True, forbid_unknown_fields=True):
    """A unit that senders use. The value in the catalog's unit is `(number + offset) * scale`."""

    scale: float
    offset: float = 0.0


class Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An examination, action or procedure, and the base of the other entries."""

    name: str
    label: str
    codes: dict[str, tuple[str, ...]] = {}  # by coding system; the first of each system is the one to send
    aliases: tuple[str, ...] = ()  # other column headings in a case table


class FindingEntry(Entry, frozen=True, kw_only=True):
    """A finding or a disease."""

    kind: Kind
    examination: str | None = None
    states: tuple[str, ...] = ()  # the normal state first; empty for a number without bands
    measure: Measure | None = None
    units: dict[str, UnitConversion] = {}  # by UCUM code
    unit_aliases: tuple[str, ...] = ()  # spellings of the catalog's unit in a case table
    group: str | None = None  # the heading on the bedside form
    aggregate: Literal["latest", "max", "min"] = "latest"  # which of an encounter's results is used
    aggregate_hours: float | None = None  # `max` and `min` look back this far from the finding's own newest result
    window_hours: float | None = None  # results older than this, at the encounter's newest result, are not used
    lower_limit: float | None = None  # of normal, for a result sent without a reference range
    upper_limit: float | None = None
    trend: bool = False  # the case also holds the previous result
    derived_from: str | None = None  # the finding whose results supply this one, which then has no form field
    proxy_for: str | None = None  # the finding whose value is this measurement's state

    def __post_init__(self) -> None:
        if self.measure and (error := self.measure.find_error(len(self.states))):
            raise ValueError(f"{self.name}: {error}")
        if not self.measure and (self.units or self.aggregate != "latest"):
            raise ValueError(f"{self.name}: `units` and `aggregate` need a `measure`")
