"""Tokyo Guidelines 2018 for acute cholecystitis (Yokoe 2018, J Hepatobiliary Pancreat Sci 25:41)."""

from cholewise_model.guidelines.imaging import Imaging
from cholewise_model.guidelines.readings import Readings, evaluate_all, evaluate_any
from cholewise_model.guidelines.scores import NOT_APPLICABLE, Criteria, build_score, build_tokyo_score
from cholewise_model.recommendation import Score


def score_cholecystitis(readings: Readings, imaging: Imaging, organ_dysfunction: Criteria) -> Score:
    """Suspected is a local and a systemic sign; definite adds characteristic imaging."""
    is_present = readings.is_present
    if is_present("gallbladder_absent"):
        return NOT_APPLICABLE
    local = {
        "murphy_sign": is_present("us_murphy") or is_present("murphy_sign"),
        "ruq_pain": is_present("ruq_mass") or is_present("ruq_pain"),
    }
    # The guideline gives no numbers for these, so they are those of its cholangitis table.
    systemic = {
        "fever": readings.is_above("temperature", 38),
        "wbc_10": readings.is_above("wbc", 10),
        "crp": readings.is_at_least("crp", 10),
    }
    criteria = {**local, **systemic, "gallbladder_imaging": imaging.cholecystitis}
    suspected = evaluate_all(evaluate_any(*local.values()), evaluate_any(*systemic.values()))
    if not suspected:
        return build_score("undetermined" if suspected is None else "not_met", criteria)
    moderate = {
        "wbc_18": readings.is_above("wbc", 18),
        "ruq_mass": is_present("ruq_mass"),
        "duration_72": readings.is_above("symptom_hours", 72),
        "complicated": imaging.complicated,
    }
    return build_tokyo_score(
        imaging.cholecystitis,
        {**criteria, **moderate, **organ_dysfunction},
        moderate=evaluate_any(*moderate.values()),
        severe=evaluate_any(*organ_dysfunction.values()),
    )
