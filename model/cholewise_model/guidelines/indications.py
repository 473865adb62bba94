"""The working diagnoses that both the next step and the treatment follow from."""

from typing import Literal

from msgspec import Struct

from cholewise_model.decision.diagram import Diagram, Solution
from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.guidelines.features import ClinicalFeatures

_LIKELY = 0.5
_MIN_CHOLECYSTITIS_FOR_SIGNS = 0.15  # assumed: below it, ultrasound signs give a surgical review, not surgery
_MIN_DUCT_DISEASE_FOR_CHOLANGITIS = 0.5  # assumed: below it, MRCP comes before ERCP
INTERMEDIATE_DUCT_RISK = 0.1  # ASGE 2019: the probability of a duct stone that calls for a further test
NEGLIGIBLE_RISK = 0.02  # assumed: below it, a disease is not worth a study

ErcpIndication = Literal["cholangitis", "duct_stone", "duct_obstruction", "unexplained_dilation"]


class Indications(Struct, frozen=True, gc=False):
    ercp: ErcpIndication | None
    pancreatitis: bool
    hepatitis: bool
    tumor_suspected: bool  # the duct is obstructed without infection, and without pain or without stones
    above_threshold: bool  # cholecystitis is likely enough for treatment to beat observing
    reactive_wall: bool  # another disease explains the appearance of the gallbladder
    cholecystitis: bool  # imaging and the probability together justify treating it


def find_indications(
    patient: ClinicalFeatures, estimates: Estimates, solution: Solution, diagram: Diagram
) -> Indications:
    # Enzymes also rise in obstruction and perforation, so another disease on CT outweighs them.
    by_enzymes = patient.raised_enzymes and (estimates.pancreatitis is None or estimates.pancreatitis >= _LIKELY)
    by_criteria = patient.assessment.pancreatitis.result == "definite"
    pancreatitis = patient.pancreatitis_seen or ((by_enzymes or by_criteria) and not patient.other_disease_seen)
    # An impacted stone can also raise ALT over 1,000 U/L before the duct dilates.
    stone_possible = patient.stones_seen and (estimates.duct_disease or 0) >= INTERMEDIATE_DUCT_RISK
    hepatitis = (patient.assessment.hepatitis_suspected and not stone_possible) or (
        estimates.alternative == "hepatitis" and estimates.alternative_likely and estimates.alternative_leads
    )
    above_threshold = diagram.threshold is not None and estimates.cholecystitis >= diagram.threshold
    reactive_wall = (
        (hepatitis or pancreatitis or patient.other_disease_seen)
        and not (above_threshold or patient.complicated)
        and not (patient.diagnosed and (patient.stones_seen or not (hepatitis or pancreatitis)))
    )
    by_utility = (
        above_threshold
        and solution.treatments[0].action != "observe"
        and (patient.stones_seen or patient.sign_count >= 2 or patient.unclassified_sign)
    )
    # A network that lacks duct disease does not read most signs either, so its probability cannot overrule them.
    credible = (
        (patient.diagnosed and (patient.stones_seen or patient.biliary_signs or patient.febrile or patient.complicated))
        or estimates.duct_disease is None
        or estimates.cholecystitis >= _MIN_CHOLECYSTITIS_FOR_SIGNS
    )
    cholecystitis = patient.has_gallbladder and not reactive_wall and ((patient.confirmed and credible) or by_utility)
    tumor_suspected = _is_tumor_suspected(patient)
    ercp = None
    # A stent would impair the staging of a tumor, so MRCP comes first.
    if not tumor_suspected or patient.mrcp_answered or not diagram.policy.is_available("mri"):
        ercp = _find_ercp_indication(patient, estimates, hepatitis, pancreatitis, cholecystitis)
    return Indications(ercp, pancreatitis, hepatitis, tumor_suspected, above_threshold, reactive_wall, cholecystitis)


def has_infection_signs(patient: ClinicalFeatures) -> bool:
    scores = patient.assessment
    return patient.febrile or patient.chills or patient.systemic or scores.shock or scores.altered_mental_status


def _is_tumor_suspected(patient: ClinicalFeatures) -> bool:
    if not (patient.duct_dilated and patient.jaundiced) or patient.duct_stone or patient.stones_seen:
        return False
    painless = patient.ruq_pain is False and not patient.biliary_pain
    stones_excluded = patient.has_gallbladder and patient.assessment.imaging.gallstones is False
    return (painless or stones_excluded) and not has_infection_signs(patient)


def _find_ercp_indication(
    patient: ClinicalFeatures, estimates: Estimates, hepatitis: bool, pancreatitis: bool, cholecystitis: bool
) -> ErcpIndication | None:
    """Apply ASGE 2019's high-risk criteria. ERCP always needs a duct stone or a dilated duct on imaging."""
    infected = has_infection_signs(patient)
    # Pancreatitis and cholecystitis raise the white count and CRP themselves, so there cholangitis needs more.
    cholangitis = patient.assessment.cholangitis.result == "definite" and (
        infected or patient.jaundiced or not (pancreatitis or cholecystitis)
    )
    if patient.duct_stone:
        return "cholangitis" if cholangitis else "duct_stone"
    if not patient.duct_dilated or hepatitis:
        return None
    # Tokyo's criteria have a specificity of 0.60 (Sperna Weiland 2021), and a duct of 7 mm is often incidental.
    if estimates.duct_disease is None:
        convincing = patient.jaundiced or infected
    else:
        likely = estimates.duct_disease >= _MIN_DUCT_DISEASE_FOR_CHOLANGITIS
        unexplained_shock = patient.assessment.shock and not (
            pancreatitis or cholecystitis or patient.other_disease_seen
        )
        convincing = (patient.jaundiced, infected, likely).count(True) >= 2 or (unexplained_shock and patient.febrile)
    if cholangitis and convincing:
        return "cholangitis"
    if patient.high_bilirubin:
        return "duct_obstruction"
    if patient.mrcp_answered and not pancreatitis and not patient.normal_liver_tests:  # MRCP misses 15% of stones
        # With gallbladder disease, a cholangiogram at surgery can examine the duct instead.
        explained = patient.stones_seen or cholecystitis or patient.other_disease_seen
        symptomatic = patient.biliary_pain or patient.febrile or patient.chills
        at_risk = (
            patient.cholestatic if estimates.duct_disease is None else estimates.duct_disease >= INTERMEDIATE_DUCT_RISK
        )
        if (
            at_risk
            or patient.jaundiced
            or (symptomatic and not explained and estimates.may_have_duct_disease(NEGLIGIBLE_RISK))
        ):
            return "unexplained_dilation"
    return None
