"""The recommendation structs shared by the service, the library and the command line."""

from math import floor
from typing import Literal

from msgspec import Struct

from cholewise_model.catalog import Examination, Step, Treatment
from cholewise_model.evidence.case import Conflict
from cholewise_model.evidence.values import Evidence

Status = Literal["ready", "pending", "not_enrolled", "withheld"]
Urgency = Literal["routine", "urgent", "immediate"]
WarningCode = Literal[  # in display order
    "shock",
    "altered_mental_status",
    "perforation",
    "peritonitis",
    "preeclampsia",
    "organ_dysfunction",
    "cholangitis",
    "systemic_illness",
    "abnormal_vital_signs",
    "liver_injury",
    "other_diagnosis_likely",
    "pregnancy_not_excluded",
    "discordant_imaging",
    "unread_result",
]
CareAction = Literal[  # in display order
    "resuscitation",
    "exclude_aneurysm",
    "antibiotics",
    "surgical_review",
    "biliary_drainage",
    "critical_care_review",
    "fluids",
    "ecg",
    "pregnancy_test",
    "obstetric_review",
    "inr",
]
ScoreName = Literal[
    "tokyo_cholecystitis", "tokyo_cholangitis", "asge_duct_stone", "atlanta_pancreatitis", "bisap", "qsofa"
]
ScoreResult = Literal["definite", "suspected", "not_met", "high", "intermediate", "low", "undetermined"]


def round_metric(number: float) -> float:
    """Round `number` to four decimal places, which shortens stored advice. Several times faster than `round`."""
    return floor(number * 1e4 + 0.5) / 1e4


class ModelId(Struct, frozen=True, gc=False):
    name: str
    version: str
    sha256: str


class Informativeness(Struct, frozen=True, gc=False):
    """The paper's two measures of how far an examination would move the probability of a disease."""

    test: Examination
    disease: str
    p_positive: float
    if_positive: float
    if_negative: float
    informativeness: float
    expected_informativeness: float


class Alert(Struct, frozen=True, gc=False):
    code: WarningCode
    text: str


class CauseProbability(Struct, frozen=True, gc=False):
    """The probability that `cause` is the primary cause of the illness."""

    cause: str
    probability: float


class Score(Struct, frozen=True, omit_defaults=True, gc=False):
    """The result of one set of published criteria. `guidelines.labels` has the label of each criterion key."""

    result: ScoreResult
    grade: int | None  # 1 to 3, and only for a diagnosis that is suspected or definite
    met: tuple[str, ...]
    unknown: tuple[str, ...]
    not_met: tuple[str, ...] = ()
    points: int | None = None  # of BISAP and qSOFA
    at_least: bool = False  # an unknown criterion could raise `grade`, `points` or the ASGE stratum
    applicable: bool = True  # false if the entry condition is not met; `result` is then `undetermined`


class CarePrompt(Struct, frozen=True, gc=False):
    """Care that should not wait for the work-up. It never names a drug or a dose."""

    action: CareAction
    reason: str


class PossibleResult(Struct, frozen=True, gc=False):
    result: str
    chance: float
    cholecystitis: float  # its probability after this result


class ExaminationValue(Struct, frozen=True, omit_defaults=True, gc=False):
    test: Examination
    net_value: float  # QALYs gained by starting with it, after cost, radiation and delay
    results: tuple[PossibleResult, ...] = ()
    barred_by: str | None = None  # the rule that forbids it now


class Question(Struct, frozen=True, gc=False):
    """An unrecorded finding, with the lowest and highest probability of cholecystitis that its answer could give."""

    finding: str
    low: float
    high: float


class NextStep(Struct, frozen=True, gc=False):
    action: Step
    reason: str
    chosen_by: str = "utility"  # or the name of a guideline rule
    options: tuple[ExaminationValue, ...] = ()  # highest net value first
    ask: tuple[Question, ...] = ()  # largest expected change first
    labs: tuple[str, ...] = ()  # the laboratory findings still worth drawing, best first
    indicated: tuple[Examination, ...] = ()  # those that a guideline calls for or accepts now, even if on order


class Prognosis(Struct, frozen=True, gc=False):
    action: Treatment
    qalys_lost: float
    complications: float
    recurrence: float


class TreatmentAdvice(Struct, frozen=True, gc=False):
    action: Treatment
    provisional: bool
    reason: str
    chosen_by: str = "utility"
    threshold: float | None = None  # the probability of cholecystitis above which intervening beats observing
    options: tuple[Prognosis, ...] = ()  # smallest expected loss first


class Explanation(Struct, frozen=True, gc=False):
    summary: str
    weights: dict[str, float] = {}  # likelihood ratios for cholecystitis given the other findings, strongest first
    unknown: tuple[str, ...] = ()
    conflicts: tuple[Conflict, ...] = ()


class Recommendation(Struct, frozen=True, omit_defaults=True, gc=False):
    """Only a `ready` recommendation has probabilities or actions; the others have a `reason`.

    A `withheld` one may still have `urgency`, `warnings`, `scores` and `care`, which need no network.
    """

    status: Status
    reason: str | None
    model: ModelId | None = None
    policy_sha256: str | None = None
    rules_version: int | None = None  # of the guideline rules; stored advice without one had version 1
    evidence: dict[str, Evidence] | None = None
    urgency: Urgency | None = None
    urgency_reason: str | None = None
    probabilities: dict[str, float] | None = None
    differential: tuple[CauseProbability, ...] | None = None  # most probable first; sums to 1
    informativeness: tuple[Informativeness, ...] | None = None
    warnings: tuple[Alert, ...] | None = None
    scores: dict[ScoreName, Score] | None = None
    care: tuple[CarePrompt, ...] | None = None
    next_step: NextStep | None = None
    treatment: TreatmentAdvice | None = None
    explanation: Explanation | None = None
    changes: tuple[str, ...] | None = None  # since the previous advice; filled in when it is served
