"""Format metrics as text, for the terminal and the HTML report."""

from cholewise_model.evaluation.results import Estimate, Interval, Rate
from cholewise_model.evaluation.safety_results import AlertCount, CriteriaComparison
from cholewise_model.evaluation.trial import Flow, Selection

NOT_ESTIMABLE = "–"
TREND_LABELS = {
    "predicted_risk": "Predicted risk of cholecystitis",
    "calibration_gap": "Observed less predicted cholecystitis",
    "test_adherence": "Adherence to test advice",
    "treatment_adherence": "Adherence to treatment advice",
}
MAX_LISTED_IDS = 100
_SCORE_LABELS = {
    "tokyo_cholecystitis": "Tokyo cholecystitis",
    "tokyo_cholangitis": "Tokyo cholangitis",
    "asge_duct_stone": "ASGE duct stone",
}
_TITLES = {"ct": "CT", "hida": "HIDA", "mri": "MRI", "mrcp": "MRCP", "served_no_decision": "Served, no decision"}


def format_metric(value: Estimate | float | None, spec: str = ".2f", ci: Interval | None = None) -> str:
    """Format `value` as `0.81 (0.75 to 0.87)`, with each number in the format `spec`."""
    if value is None:
        return NOT_ESTIMABLE
    if isinstance(value, Estimate):
        return format_metric(value.value, spec, value.ci)
    spec = "z" + spec  # never "−0.00"
    return (f"{value:{spec}}" + (f" ({ci[0]:{spec}} to {ci[1]:{spec}})" if ci else "")).replace("-", "−")


def format_p_value(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else format_metric(value, ".3f")


def format_title(name: str) -> str:
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def format_rate(rate: Rate) -> str:
    """Format `rate` as `12 of 40, 30.0% (18.1% to 45.4%)`."""
    return f"{rate.count:,} of {rate.n:,}, {format_metric(rate.estimate, '.1%')}" if rate.n else NOT_ESTIMABLE


def format_minutes(minutes: float | None) -> str:
    """Format `minutes` as `45 min` or, from two hours, as `2.5 h`."""
    if minutes is None:
        return NOT_ESTIMABLE
    return f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:,.1f} h"


def format_alert_count(alerts: AlertCount | None) -> str:
    """Format `alerts` as `12.5 (5)`: the number per 100 encounters, then the count."""
    return f"{alerts.per_100_encounters or 0:.1f} ({alerts.count:,})" if alerts else "0.0 (0)"


def format_criteria(comparison: CriteriaComparison) -> str:
    return f"{_SCORE_LABELS[comparison.score]}: {' or '.join(comparison.positive_results)}"


def format_ids(ids: list[int]) -> str:
    more = f" and {len(ids) - MAX_LISTED_IDS:,} more, which the JSON output lists" if len(ids) > MAX_LISTED_IDS else ""
    return ", ".join(map(str, ids[:MAX_LISTED_IDS])) + more


def get_flow_counts(flow: Flow) -> dict[str, int]:
    """Return the counts of `flow` by label. They are not nested: served advice need not be index advice."""
    return {
        "enrolled": flow.enrolled,
        "with index advice": flow.advised,
        "served any advice": flow.served,
        "decided": flow.decided,
        "adjudicated": flow.adjudicated,
    }


def format_flow(flow: Flow) -> str:
    """Format `flow` as `Of 40 enrolled: 38 with index advice, 39 served any advice, …`."""
    enrolled, *steps = (f"{count:,} {label}" for label, count in get_flow_counts(flow).items())
    return f"Of {enrolled}: {', '.join(steps)}."


def format_filters(selection: Selection) -> str:
    """Describe the filters of `selection`. Return an empty string if it has none."""
    filters = {name: getattr(selection, name) for name in ("since", "until", "site", "mode", "model")}
    words = [f"{name} {value}" for name, value in filters.items() if value]
    return ", ".join(words + ["adjudicated outcomes only"] * selection.adjudicated_only)
