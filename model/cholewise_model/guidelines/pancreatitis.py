"""Acute pancreatitis: the revised Atlanta classification (Banks 2013, Gut 62:102) and BISAP (Wu 2008, Gut 57:1698)."""

from cholewise_model.guidelines.readings import Readings, evaluate_any, evaluate_count
from cholewise_model.guidelines.scores import NOT_APPLICABLE, build_point_score, build_score
from cholewise_model.guidelines.sepsis import evaluate_sirs_criteria, has_altered_mental_status
from cholewise_model.recommendation import Score

ORGAN_FAILURES = ("marshall_pressure", "marshall_creatinine", "marshall_pao2_fio2")


def score_pancreatitis(readings: Readings) -> Score:
    """Definite is two of pain, enzymes and imaging. Grade 1 is mild, and 2 is moderately severe.

    Severe disease is organ failure for over 48 hours, which one set of findings cannot show: it reads "at least 2".
    """
    is_present = readings.is_present
    lipase, amylase = (
        readings.is_at_least(name, readings.scale_upper_limit(name, 3)) for name in ("lipase", "amylase")
    )
    necrosis = is_present("pancreatic_necrosis")
    criteria = {
        "upper_abdominal_pain": is_present("ruq_pain") or is_present("epigastric_pain"),
        "pancreatic_enzymes": amylase or lipase,  # a normal amylase excludes nothing: it falls first
        "pancreas_imaging": necrosis or is_present("ct_pancreatitis"),
    }
    definite = evaluate_count(2, *criteria.values())
    if not definite:
        return build_score("undetermined" if definite is None else "not_met", criteria)
    # Two points on the modified Marshall score. The response to fluids is not recorded, so any hypotension counts.
    failures = (
        is_present("vasopressors") or readings.is_below("systolic_bp", 90),
        readings.is_at_least("creatinine", 1.9),
        readings.is_at_most("pao2_fio2", 300),
    )
    criteria |= {"necrosis": necrosis, **dict(zip(ORGAN_FAILURES, failures, strict=True))}
    organ_failure = evaluate_any(*failures)
    moderate = evaluate_any(organ_failure, necrosis)
    return build_score("definite", criteria, 2 if moderate else 1, moderate is None or organ_failure is not False)


def is_pancreatitis_indicated(pancreatitis: Score) -> bool:
    """Return whether enzymes or imaging show pancreatitis, and the other criteria have not excluded it."""
    met = pancreatitis.met
    return pancreatitis.result != "not_met" and ("pancreatic_enzymes" in met or "pancreas_imaging" in met)


def score_bisap(readings: Readings, pancreatitis: Score) -> Score:
    """The risk of death in pancreatitis, which is high from three points."""
    if not is_pancreatitis_indicated(pancreatitis):
        return NOT_APPLICABLE
    criteria = {
        "bun": readings.is_above("bun", 25),
        "mental_status": has_altered_mental_status(readings),
        "sirs": evaluate_count(2, *evaluate_sirs_criteria(readings)),
        "age_60": readings.is_above("age", 60),
        "pleural_effusion": readings.is_present("pleural_effusion"),
    }
    return build_point_score(criteria, high_from=3)
