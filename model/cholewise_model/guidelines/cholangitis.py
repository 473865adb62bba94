"""Tokyo Guidelines 2018 for acute cholangitis (Kiriyama 2018, J Hepatobiliary Pancreat Sci 25:17)."""

from cholewise_model.guidelines.imaging import Imaging
from cholewise_model.guidelines.readings import (
    Readings,
    Truth,
    evaluate_all,
    evaluate_any,
    evaluate_count,
    merge_alternatives,
)
from cholewise_model.guidelines.scores import Criteria, build_score, build_tokyo_score
from cholewise_model.guidelines.sepsis import has_sirs_white_count
from cholewise_model.recommendation import Score

# Miura 2018 (J Hepatobiliary Pancreat Sci 25:31) gives the order; ASGE 2021 (Gastrointest Endosc 94:207) the hours.
_DRAINAGE_TIMINGS = {
    1: "Drain the bile duct if antibiotics bring no response (Tokyo 2018), within 48 hours (ASGE 2021).",
    2: "Drain the bile duct early (Tokyo 2018), and within 48 hours at the latest (ASGE 2021).",
    3: "Support breathing and circulation, and drain the bile duct as soon as possible (Tokyo 2018).",
}


def has_jaundice(readings: Readings) -> Truth:
    """Return whether bilirubin is 2 mg/dL or more. Without a result, visible jaundice shows that it is."""
    measured = readings.is_at_least("bilirubin", 2)
    return (readings.is_present("jaundice") or None) if measured is None else measured


def has_raised_liver_enzymes(readings: Readings, factor: float) -> Truth:
    """Return whether an enzyme is over `factor` times its upper limit. A normal panel needs ALP, and ALT or AST."""
    exceeds = readings.exceeds_upper_limit
    transaminases = merge_alternatives(exceeds("alt", factor), exceeds("ast", factor))
    return exceeds("ggt", factor) or evaluate_any(transaminases, exceeds("alp", factor))


def score_cholangitis(readings: Readings, imaging: Imaging, organ_dysfunction: Criteria) -> Score:
    """Suspected is inflammation with either cholestasis or imaging; definite is all three."""
    inflammation = {
        "fever": readings.is_above("temperature", 38),
        "chills": readings.is_present("chills"),
        "wbc_4_10": evaluate_any(readings.is_above("wbc", 10), readings.is_below("wbc", 4)),
        "crp": readings.is_at_least("crp", 10),
    }
    jaundice, enzymes = has_jaundice(readings), has_raised_liver_enzymes(readings, 1.5)
    criteria = {
        **inflammation,
        "jaundice": jaundice,
        "liver_enzymes": enzymes,
        "duct_dilated": imaging.duct_dilated,
        "duct_stone": imaging.duct_stone,
    }
    cholestasis, obstruction = evaluate_any(jaundice, enzymes), evaluate_any(imaging.duct_dilated, imaging.duct_stone)
    suspected = evaluate_all(evaluate_any(*inflammation.values()), evaluate_any(cholestasis, obstruction))
    if not suspected:
        return build_score("undetermined" if suspected is None else "not_met", criteria)
    moderate = {
        "wbc_4_12": has_sirs_white_count(readings),
        "fever_39": readings.is_at_least("temperature", 39),
        "age_75": readings.is_at_least("age", 75),
        "bilirubin_5": readings.is_at_least("bilirubin", 5),
        "albumin": readings.is_below("albumin", readings.scale_lower_limit("albumin", 0.7)),
    }
    return build_tokyo_score(
        cholestasis and obstruction,
        {**criteria, **moderate, **organ_dysfunction},
        moderate=evaluate_count(2, *moderate.values()),
        severe=evaluate_any(*organ_dysfunction.values()),
    )


def get_drainage_timing(cholangitis: Score, shock: bool) -> str:
    """Return when to drain definite cholangitis, else "". Shock is timed as grade III even before vasopressors."""
    if cholangitis.result != "definite" or cholangitis.grade is None:
        return ""
    return _DRAINAGE_TIMINGS[3 if shock else cholangitis.grade]
