"""Immutable observations about an encounter, from the feed or the bedside.

A correction is a new version with the same key; `result_versions` selects the current one. Times are `clock` text.
"""

from typing import Literal

from msgspec import Struct

from cholewise_model.catalog import Examination, Treatment
from cholewise_model.evidence.case import Finding, Value

TimeDoubt = Literal["unknown_zone", "repeated_hour"]
"""Why a message's times may be wrong: they were read as UTC for lack of a zone, or they may be off by an hour."""
UNKNOWN_SUBJECT = "unknown"  # of a retraction whose code is not mapped


class BaseObservation(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    observed_at: str  # when it was true of the patient
    source: str  # the sending application and facility, or the clinician
    control_id: str = ""  # MSH-10; empty at the bedside
    sent_at: str  # MSH-7, or the time of entry
    time_doubt: TimeDoubt | None = None


Status = Literal["preliminary", "final", "corrected", "retracted", "finalized", "cancelled", "unobtainable"]
"""`finalized` makes the preliminary version final without repeating it, and `unobtainable` retracts only that version.
`cancelled` retracts all results of a test.
"""
OrderAction = Literal["place", "reinstate", "hold", "release", "resume", "report"]
"""`reinstate` reverses a cancellation, `release` a hold, and `resume` both. `report` changes neither."""


class Overruled(Struct, frozen=True):
    """The feed result that a bedside entry overrules, with its value at the time of entry."""

    key: str
    value: Value
    correction: str  # the issue time of the result if it was a correction, otherwise empty


class Result(BaseObservation, frozen=True, kw_only=True):
    """One version of one result: a measurement, a symptom, or a whole report with all of its findings."""

    key: str  # shared by the versions of this result; an addendum has its own
    order: str = ""  # shared by the results of one order or document, and by the order itself
    status: Status = "final"
    issued_at: str = ""  # OBR-22
    findings: dict[str, Finding] = {}
    study: Examination | None = None  # the examination that this result shows to be done
    problem: str = ""  # why this version cannot be used; it still replaces the versions below it
    bedside: bool = False
    overrules: Overruled | None = None
    panel: str = ""  # the ordered test (OBR-4), since one order number may cover several
    subjects: tuple[str, ...] = ()  # the finding or study that this version is about; for a cancellation, all of them
    unverified: bool = False  # a correction that is not final, so a later final version replaces it
    future_field: Literal["observed_at", "sent_at"] | None = None  # the time that was sent as a future one


class Order(BaseObservation, frozen=True, kw_only=True):
    """An order for an examination or a treatment, or a change of its state."""

    numbers: tuple[str, ...]  # placer and filler numbers; orders that share one are the same order
    study: Examination | None = None  # a cancellation may give only the number
    cancelled: bool = False
    action: OrderAction = "place"
    treatment: Treatment | None = None  # instead of `study`


class Procedure(BaseObservation, frozen=True, kw_only=True):
    """A treatment carried out during this encounter. Coders cannot tell early from delayed."""

    treatment: Treatment
    code: str
    report_key: str = ""  # the result that reports it, if any; retracting that result undoes the procedure


class Diagnosis(BaseObservation, frozen=True, kw_only=True):
    """A message's final diagnoses: a provisional outcome, never evidence. The latest message is current."""

    diseases: dict[str, bool]
    codes: tuple[str, ...]


class Enrollment(BaseObservation, frozen=True, kw_only=True):
    """An enrollment by `complaint` (not for outpatients), by `site` (anyone) or by `clinician`, who overrides both."""

    by: Literal["complaint", "site", "clinician"]
    enrolled: bool = True
    reason: str = ""


class Visit(BaseObservation, frozen=True, kw_only=True):
    """The encounter fields of one ADT message. None means unstated; an empty `discharged_at` cancels the discharge."""

    event: str
    admitted_at: str | None = None
    admitted_on: str | None = None  # the local date, which decides a birthday
    discharged_at: str | None = None
    cancelled: bool | None = None
    location: str | None = None
    prior_numbers: tuple[str, ...] = ()  # the visit and account that a change of patient class continues


Observation = Result | Order | Procedure | Diagnosis | Enrollment | Visit
