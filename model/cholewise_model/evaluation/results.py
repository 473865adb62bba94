"""Result types of an evaluation. A metric that cannot be estimated is None, never NaN, with a statement of why."""

from msgspec import Struct

from cholewise_model.recommendation import ModelId

Interval = tuple[float, float]
"""Always a 95% confidence interval."""


class Estimate(Struct, frozen=True):
    value: float
    ci: Interval | None = None


class Rate(Struct, frozen=True):
    count: int
    n: int
    estimate: Estimate | None


class Classification(Struct, frozen=True):
    """Metrics when every probability at or above `threshold` is classified as positive."""

    threshold: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    accuracy: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    specificity: Estimate | None
    npv: Estimate | None
    kappa: Estimate | None
    net_benefit: Estimate


class Calibration(Struct, frozen=True):
    observed: Estimate | None
    predicted: float
    intercept: Estimate | None  # with the slope held at 1; above 0, the risks given are too low
    slope: Estimate | None  # below 1, they are too extreme


class Comparison(Struct, frozen=True):
    """The differences in AUC and Brier score from another model, on the `n` cases that both scored."""

    n: int
    other_auc: Estimate | None
    auc_difference: Estimate | None
    z: float | None
    p_value: float | None
    brier_difference: Estimate
    log_likelihood_ratio: Estimate


class Roc(Struct, frozen=True):
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class RiskBand(Struct, frozen=True):
    n: int
    predicted: float
    observed: Estimate


class DecisionPoint(Struct, frozen=True):
    threshold: float
    net_benefit: Estimate
    treat_all: float


class Curves(Struct, frozen=True):
    roc: Roc
    calibration: list[RiskBand]
    decision: list[DecisionPoint]


class Performance(Struct, frozen=True, kw_only=True):
    """The metrics of one diagnosis in one group of cases."""

    n: int  # cases with both a probability and an outcome
    events: int
    missing_outcomes: int
    unscored: int  # cases with an outcome and no probability
    statements: list[str]
    auc: float | None = None
    auc_ci: Interval | None = None
    brier: float | None = None
    brier_ci: Interval | None = None
    log_likelihood_ratio: Estimate | None = None  # against a constant prediction of the observed prevalence
    classification: Classification | None = None
    calibration: Calibration | None = None


class DiagnosisResult(Performance, frozen=True, kw_only=True):
    curves: Curves | None = None
    comparison: Comparison | None = None
    subgroups: dict[str, dict[str, Performance]] = {}  # such as ["sex"]["female"]


class Evaluation(Struct, frozen=True, kw_only=True):
    """The content of a report. A study design with further results subclasses it."""

    design: str
    method: str  # how the cases were chosen and scored, in a sentence or two
    model: ModelId | None
    against: ModelId | None = None
    simulated: bool
    cases: int
    statements: list[str] = []
    diagnoses: dict[str, DiagnosisResult]
