"""qSOFA, SIRS and organ dysfunction."""

from cholewise_model.evidence.aggregation import NORMAL_GLASGOW_SCORE
from cholewise_model.guidelines.readings import Readings, Truth, evaluate_any, merge_alternatives
from cholewise_model.guidelines.scores import Criteria, build_point_score
from cholewise_model.recommendation import Score


def has_altered_mental_status(readings: Readings) -> Truth:
    low_score = readings.is_below("glasgow_score", NORMAL_GLASGOW_SCORE)
    return merge_alternatives(readings.is_present("altered_mental_status"), low_score)


def has_hypothermia(readings: Readings, limit_celsius: float) -> Truth:
    return readings.is_below("lowest_temperature", limit_celsius) or readings.is_below("temperature", limit_celsius)


def has_sirs_white_count(readings: Readings) -> Truth:
    return evaluate_any(readings.is_above("wbc", 12), readings.is_below("wbc", 4))


def score_qsofa(readings: Readings) -> Score:
    """Sepsis-3 (Singer 2016, JAMA 315:801): positive from two points."""
    criteria = {
        "systolic_100": readings.is_at_most("systolic_bp", 100),
        "breathing_22": readings.is_at_least("respiratory_rate", 22),
        "mental_status": has_altered_mental_status(readings),
    }
    return build_point_score(criteria, high_from=2)


def evaluate_sirs_criteria(readings: Readings) -> tuple[Truth, ...]:
    """Bone 1992 (Chest 101:1644): SIRS is two of these four. The catalog has no PaCO2 or band count."""
    return (
        evaluate_any(readings.is_above("temperature", 38), has_hypothermia(readings, 36)),
        readings.is_above("heart_rate", 90),
        readings.is_above("respiratory_rate", 20),
        has_sirs_white_count(readings),
    )


def evaluate_organ_dysfunction(readings: Readings) -> Criteria:
    """Tokyo 2018, grade III of both cholecystitis and cholangitis: any one of these."""
    return {
        "vasopressors": readings.is_present("vasopressors"),
        "mental_status": has_altered_mental_status(readings),
        "pao2_fio2": readings.is_below("pao2_fio2", 300),
        "oliguria": readings.is_present("oliguria"),
        "creatinine": readings.is_above("creatinine", 2),
        "inr": readings.is_above("inr", 1.5),
        "platelets": readings.is_below("platelets", 100),
    }
