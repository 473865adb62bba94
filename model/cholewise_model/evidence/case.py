"""The input of an assessment: one patient's findings and examinations."""

from msgspec import Struct

from cholewise_model.catalog import Examination, Treatment

Value = str | float | dict[str, float]
"""A state (`present`), a reading (`probable`, `equivocal`), a number, a censored number (`<5`) or a belief."""


class PreviousResult(Struct, frozen=True, gc=False):
    """The result before the one in use, which shows a trend."""

    value: Value
    observed_at: str


class Finding(Struct, frozen=True, omit_defaults=True):
    value: Value
    text: str = ""  # the source text, such as a report's sentence
    source: str = ""
    observed_at: str = ""
    lower_limit: float | None = None  # the sender's reference range, in the catalog's unit
    upper_limit: float | None = None
    from_complaint: bool = False  # read from a complaint or working diagnosis, which never outranks a bedside entry
    previous: PreviousResult | None = None


class Conflict(Struct, frozen=True):
    """A disagreement between the feed and a bedside entry about one finding."""

    name: str
    used: Finding
    other: Finding


class Case(Struct, frozen=True, omit_defaults=True):
    findings: dict[str, Finding] = {}
    done: tuple[Examination, ...] = ()  # reported, even if the report gave no finding
    ordered: tuple[Examination, ...] = ()  # on order, with no result yet
    unread: tuple[str, ...] = ()  # the reason for each result that could not be used
    conflicts: tuple[Conflict, ...] = ()
    real: bool = False  # an encounter rather than a what-if, so its age must be known
    treatments_done: tuple[Treatment, ...] = ()  # in this encounter
    treatments_ordered: tuple[Treatment, ...] = ()  # on order, and not yet done
