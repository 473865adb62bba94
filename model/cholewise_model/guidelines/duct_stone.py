"""ASGE 2019: the risk of a bile duct stone (Buxbaum 2019, Gastrointest Endosc 89:1075)."""

from cholewise_model.guidelines.cholangitis import has_jaundice, has_raised_liver_enzymes
from cholewise_model.guidelines.imaging import Imaging, has_marked_transaminases
from cholewise_model.guidelines.readings import Readings, Truth, evaluate_all, evaluate_any
from cholewise_model.guidelines.scores import NOT_APPLICABLE, build_score
from cholewise_model.recommendation import Score


def is_hepatitis_suspected(readings: Readings, imaging: Imaging) -> bool:
    """Return whether ALT or AST is over 1,000 U/L with no duct finding. Duct stones reach that in 8% of patients."""
    return has_marked_transaminases(readings) and not imaging.duct_dilated and not imaging.duct_stone


def score_duct_stone(readings: Readings, imaging: Imaging, cholangitis: Score) -> Score:
    """High calls for ERCP, intermediate for MRCP, endoscopic ultrasound or a cholangiogram, and low for neither."""
    obstruction, jaundice = evaluate_any(imaging.duct_dilated, imaging.duct_stone), has_jaundice(readings)
    if not (imaging.gallstones or obstruction or (jaundice and not is_hepatitis_suspected(readings, imaging))):
        return NOT_APPLICABLE
    definite_cholangitis: Truth = None
    if cholangitis.result == "definite":
        definite_cholangitis = True
    elif cholangitis.result == "not_met" or obstruction is False:
        definite_cholangitis = False
    high = {
        "duct_stone": imaging.duct_stone,
        "cholangitis": definite_cholangitis,
        "bilirubin_4_dilated": evaluate_all(readings.is_above("bilirubin", 4), imaging.duct_dilated),
    }
    raised_bilirubin = jaundice or readings.exceeds_upper_limit("bilirubin")
    intermediate = {
        "liver_tests": evaluate_any(raised_bilirubin, has_raised_liver_enzymes(readings, 1)),
        "age_55": readings.is_above("age", 55),
        "duct_dilated": imaging.duct_dilated,
    }
    criteria = high | intermediate
    if is_high := evaluate_any(*high.values()):
        return build_score("high", criteria)
    if any(intermediate.values()):
        return build_score("intermediate", criteria, at_least=is_high is None)
    return build_score("undetermined" if None in criteria.values() else "low", criteria)
