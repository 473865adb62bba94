"""Input and result types of a field test. This module does not import NumPy."""

from datetime import date
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from cholewise_model.evaluation.results import Estimate, Evaluation, Rate
from cholewise_model.evaluation.safety_results import Safety, SafetyFacts
from cholewise_model.recommendation import ModelId

IndexRule = Literal["decision", "imaging"]
AdherenceStatus = Literal["followed", "overridden", "served_no_decision", "never_served", "computed_too_late"]
ADHERENCE_STATUSES: tuple[AdherenceStatus, ...] = get_args(AdherenceStatus)
SERVED_STATUSES: tuple[AdherenceStatus, ...] = ("followed", "overridden")
Timing = Literal["prospective", "retrospective", "too_late", "out_of_scope", "not_computed"]
"""Only the first two have an index advice. A retrospective one was computed late, but from earlier evidence alone."""
OutcomeSource = Literal["feed", "billing_code", "review", "pathology"]
OUTCOME_SOURCES: tuple[OutcomeSource, ...] = get_args(OutcomeSource)  # weakest first


class Selection(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The filters and options of an evaluation."""

    index: IndexRule = "decision"
    since: date | None = None  # days of admission in `time_zone`, both included
    until: date | None = None
    site: str | None = None
    mode: Literal["live", "silent"] | None = None
    model: str | None = None  # NAME or NAME:VERSION
    simulated: bool | None = None  # None selects real encounters if any exist
    adjudicated_only: bool = False
    threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    time_zone: str | None = None  # an IANA name; None is the site file's zone or, without one, UTC


class Link(Struct, frozen=True, gc=False):
    """One choice, compared with the advice for it."""

    standing: AdherenceStatus
    advised: str | None = None  # what was served or, if nothing was, what would have been
    chosen: str | None = None  # plain `cholecystectomy` from the feed, which cannot tell early from delayed
    agrees: bool | None = None
    advice_id: int | None = None
    source: Literal["clinician", "feed"] | None = None
    reason_code: str | None = None
    reason: str | None = None  # free text


class Outcomes(Struct, frozen=True, gc=False):
    """An encounter's outcomes. Omitted items are unknown."""

    diagnoses: dict[str, bool] = {}
    complications: bool | None = None
    recurrence: bool | None = None
    source: OutcomeSource | None = None  # the strongest source with an entry
    sources: dict[str, OutcomeSource] = {}  # the source of each item

    def get_items(self) -> dict[str, bool]:
        """Return the known diagnoses, `complications` and `recurrence`."""
        course = ("complications", self.complications), ("recurrence", self.recurrence)
        return self.diagnoses | {name: value for name, value in course if value is not None}


class EncounterRecord(Struct, frozen=True, gc=False):
    encounter_id: int
    site: str
    simulated: bool
    started_at: str  # in the selection's time zone
    age: int | None
    sex: str | None
    model: ModelId | None  # of the index advice or, without one, of the first advice
    mode: str | None
    timing: Timing
    advice_id: int | None  # the index advice
    probabilities: dict[str, float]
    served: bool
    test: Link  # this and `treatment` summarize the choices: an override takes precedence
    treatment: Link
    outcomes: Outcomes
    mrcp: Link | None = None  # summarizes the test choices for which MRI was the advice
    test_choices: tuple[Link, ...] = ()
    treatment_choices: tuple[Link, ...] = ()
    is_unblinded: bool = False  # the author of an outcome had read the advice
    safety: SafetyFacts = SafetyFacts()


class Flow(Struct, frozen=True):
    """Counts of enrolled encounters. The steps are not nested, since a silent trial serves no advice."""

    enrolled: int
    advised: int  # with an index advice
    served: int
    decided: int
    adjudicated: int
    provisional: int  # with only the feed's diagnoses
    no_outcome: int
    timing: dict[Timing, int]
    outcome_sources: dict[OutcomeSource, int]  # encounters, by their strongest source
    diagnosis_sources: dict[str, dict[OutcomeSource, int]]  # by disease, then by the source that decided it
    unblinded_encounter_ids: list[int]  # the author of an outcome had read the advice


class Agreement(Struct, frozen=True):
    rate: Rate
    kappa: Estimate | None
    table: dict[str, dict[str, int]]  # by what was advised, then by what was chosen


class AdherenceGroup(Struct, frozen=True, kw_only=True):
    counts: dict[AdherenceStatus, int]
    seen: Agreement  # its rate is adherence: followed / (followed + overridden)
    unseen: Agreement  # the baseline: agreement with advice that was never served
    override_rate: Estimate | None


class GroupOutcomes(Struct, frozen=True):
    encounters: int
    cholecystitis: Rate
    complications: Rate
    recurrence: Rate


class DecisionAdherence(AdherenceGroup, frozen=True, kw_only=True):
    """Adherence with each choice counted once."""

    reasons: dict[str, int]


class Adherence(AdherenceGroup, frozen=True, kw_only=True):
    """Adherence with each encounter counted once. It is `overridden` if any of its choices is."""

    decisions: DecisionAdherence
    reasons: dict[str, int]
    outcomes: dict[AdherenceStatus, GroupOutcomes]
    subgroups: dict[str, dict[str, AdherenceGroup]]


class Period(Struct, frozen=True):
    label: str
    encounters: int
    predicted: float | None  # the mean risk of cholecystitis, among those with an outcome
    observed: Rate


class Drift(Struct, frozen=True):
    periods: list[Period]
    trends: dict[str, Estimate | None]  # change per month


class FieldTest(Evaluation, frozen=True, kw_only=True):
    """The results of a field test. `model` is null if several models are pooled."""

    selection: Selection
    time_zone: str  # of every day and month
    first_day: str | None
    last_day: str | None
    models: list[ModelId]
    modes: list[str]
    flow: Flow
    adherence: dict[str, Adherence]  # `test`, `treatment` and, if it was ever advised before a choice, `mrcp`
    drift: Drift
    safety: Safety


def format_model_label(model: ModelId | None) -> str:
    return f"{model.name}:{model.version}" if model else ""
