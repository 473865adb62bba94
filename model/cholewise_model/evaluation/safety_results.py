"""Input and result types of a field test's safety figures. This module does not import NumPy."""

from msgspec import Struct

from cholewise_model.evaluation.results import Rate

RETURN_WINDOW_HOURS = {"72_hours": 72, "30_days": 30 * 24}
CRITERIA_DISEASES = {
    "tokyo_cholecystitis": "cholecystitis",
    "tokyo_cholangitis": "cholangitis",
    "asge_duct_stone": "choledocholithiasis",
}


class SafetyFacts(Struct, frozen=True, gc=False, kw_only=True):
    """What the safety figures count about one encounter. None is unknown, or did not happen."""

    is_low_risk: bool = False  # it had advice for no further imaging and no treatment
    follow_up_hours: float | None = None  # from its departure to the feed's latest admission; None until it ends
    return_hours: float | None = None  # from its departure to the patient's next visit
    return_diagnoses: tuple[dict[str, bool], ...] = ()  # of each return visit; read only after low-risk advice
    imaging_minutes: float | None = None  # from arrival, as are the next two
    decision_minutes: float | None = None
    procedure_minutes: float | None = None
    served_warnings: tuple[str, ...] = ()  # distinct codes
    index_warnings: tuple[str, ...] = ()
    card_count: int = 0
    scores: dict[str, str] = {}  # the index advice's result for each of `CRITERIA_DISEASES`


class ReturnVisits(Struct, frozen=True):
    """Encounters that have ended, and those among them whose patient came back within the window."""

    rate: Rate
    after_low_risk_advice: Rate
    incomplete: int  # no return so far, but the feed has not reached the end of the window


class LowRiskAdvice(Struct, frozen=True):
    encounters: int
    without_outcome: int
    biliary_disease: Rate  # at that visit, or at a return visit within 30 days
    found_on_return: int
    diseases: dict[str, int]
    encounter_ids: list[int]  # of those with biliary disease


class Duration(Struct, frozen=True):
    """Quantiles, in minutes from arrival, over the `n` encounters in which the event has a known time."""

    n: int
    lower_quartile: float | None = None
    median: float | None = None
    upper_quartile: float | None = None
    percentile_90: float | None = None


class AlertCount(Struct, frozen=True):
    count: int
    per_100_encounters: float | None


class AlertBurden(Struct, frozen=True):
    """A warning code counts once in an encounter, however often it is repeated."""

    total: AlertCount
    encounters: Rate  # with at least one
    codes: dict[str, AlertCount]


class Alerts(Struct, frozen=True):
    served: AlertBurden
    index_advice: AlertBurden  # whether served or not, so that a silent trial predicts the burden
    cards: AlertCount  # CDS Hooks cards with advice


class Accuracy(Struct, frozen=True):
    sensitivity: Rate
    specificity: Rate


class CriteriaComparison(Struct, frozen=True):
    """Published criteria and the model, on the `n` encounters with an outcome, a probability and a decided score."""

    score: str
    positive_results: list[str]
    disease: str
    n: int
    undetermined: int  # left out, because the score is undetermined, not applicable or not stored
    undetermined_events: int
    criteria: Accuracy
    model: Accuracy  # at the selection's threshold
    only_model_right: int
    only_criteria_right: int
    p_value: float | None  # McNemar's exact test


class Safety(Struct, frozen=True):
    low_risk_advice: LowRiskAdvice
    return_visits: dict[str, ReturnVisits]
    minutes_from_arrival: dict[str, Duration]  # to `imaging`, `treatment_decision` and `procedure`
    alerts: Alerts
    criteria: list[CriteriaComparison]
