"""The rules that choose the next step. The first that applies wins, and the influence diagram decides the rest."""

from cholewise_model.catalog import Examination
from cholewise_model.formatting import format_cause, lowercase_label
from cholewise_model.guidelines.indications import (
    INTERMEDIATE_DUCT_RISK,
    NEGLIGIBLE_RISK,
    has_infection_signs,
)
from cholewise_model.guidelines.step_context import STOP, UTILITY, Choice, StepContext
from cholewise_model.guidelines.step_reasons import explain_examination, explain_no_imaging, format_risk

_ULTRASOUND_FROM = 0.05  # assumed: the probability of biliary or pancreatic disease that calls for ultrasound
_ERCP_DUE_REASON = "Imaging already shows duct disease that needs ERCP."
_ERCP_DUE_REASONS = {
    "cholangitis": f"{_ERCP_DUE_REASON} Do not delay it.",
    "unexplained_dilation": "MRCP is done, and the next study of the duct is endoscopic ultrasound.",
}


def choose_indicated_step(context: StepContext) -> Choice:
    return (
        _apply_intervention_rules(context)
        or _apply_first_line_rules(context)
        or _apply_diagnosis_rules(context)
        or _apply_sepsis_rule(context)
        or _apply_alternative_rule(context)
        or _apply_diagram(context)
        or _apply_exclusion_rules(context)
        or Choice(STOP, explain_no_imaging(context), UTILITY)
    )


def _apply_intervention_rules(context: StepContext) -> Choice | None:
    patient = context.patient
    if context.indications.ercp:
        return Choice(STOP, _ERCP_DUE_REASONS.get(context.indications.ercp, _ERCP_DUE_REASON), "ercp_due")
    if patient.duct_dilated and not patient.mrcp_answered and context.policy.is_available("mri"):
        reason = "The bile duct is dilated: MRCP or endoscopic ultrasound should look for a stone or a stricture."
        if context.indications.tumor_suspected:
            reason = "Jaundice with a dilated duct and no stone may be a tumor: image the pancreas and the duct by"
            reason += " MRI with MRCP, or by pancreatic CT, before any ERCP."
        elif patient.normal_liver_tests and not patient.biliary_pain:
            reason += " With normal liver tests it is often incidental, and this can wait for a clinic visit."
        if "mri" in patient.done:
            reason = "The bile duct is dilated, and the MRI has not answered whether it holds a stone."
            reason += " Have it read for that, and add MRCP only if it cannot tell."
        if patient.assessment.perforation or patient.complicated or patient.assessment.shock:
            reason += " It must not delay resuscitation or surgery."
        return Choice("mri", reason, "dilated_duct")
    if patient.complicated or patient.assessment.perforation:
        reason = "Imaging shows a complication that needs a surgeon now. Any further study is the surgeon's choice."
        return Choice(STOP, reason, "complication")
    return None


def _apply_first_line_rules(context: StepContext) -> Choice | None:
    patient = context.patient
    if patient.ultrasound_outdated and context.find_test("ultrasound"):
        return Choice("ultrasound", "New signs have appeared since the last ultrasound: repeat it.", "new_signs")
    answered = patient.stones_seen and (patient.diagnosed or patient.pancreatitis_seen)
    if (indication := context.describe_first_line_indication()) and not answered:
        if context.find_test("ultrasound"):
            reason = f"{indication} calls for ultrasound, whatever the probability."
            return Choice("ultrasound", reason, "biliary_signs")
        if not patient.done and not patient.imaged and (test := context.find_test("ct", "hida", "mri")):
            reason = f"{indication} calls for imaging, and ultrasound is not available here."
            return Choice(test, reason, "biliary_signs")
    if patient.unexamined:
        request = "Record the symptoms, signs, vital signs and blood tests."
        return Choice("examine", f"The probabilities rest on age and sex at most. {request}", "nothing_known")
    if context.estimates.duct_disease is not None and not patient.done and not patient.imaged:
        if patient.assessment.shock and not patient.rigid and context.find_test("ultrasound"):
            reason = "In shock, use bedside ultrasound during resuscitation: aorta, free fluid and gallbladder."
            return Choice("ultrasound", reason, "shock")
        if patient.vital_signs_only and not has_infection_signs(patient):
            request = "Record where the pain is, the signs and the blood tests."
            return Choice("examine", f"Only vital signs are known. {request}", "nothing_known")
    if patient.confirmed and not patient.stones_seen and context.find_test("ultrasound"):
        reason = "Imaging indicates cholecystitis. Ultrasound can look for stones, but must not delay the surgeon."
        return Choice("ultrasound", reason, "positive_imaging")
    return None


def _apply_diagnosis_rules(context: StepContext) -> Choice | None:
    patient, indications, scores = context.patient, context.indications, context.patient.assessment
    if not patient.done and not patient.imaged:
        return None
    acalculous = indications.cholecystitis and not patient.stones_seen
    min_risk = NEGLIGIBLE_RISK if patient.jaundiced else INTERMEDIATE_DUCT_RISK
    at_risk = (patient.stones_seen and (patient.biliary_pain or indications.pancreatitis or patient.confirmed)) or (
        context.estimates.may_have_duct_disease(NEGLIGIBLE_RISK if patient.stones_seen else min_risk)
    )
    if patient.cholestatic and at_risk and not (indications.hepatitis or patient.other_disease_seen or acalculous):
        if not scores.shock and not scores.altered_mental_status:
            if context.find_test("mri"):
                reason = "Jaundice or an abnormal liver test raises the risk of a duct stone: exclude it by MRCP"
                return Choice("mri", f"{reason} or endoscopic ultrasound before any ERCP.", "duct_stone_risk")
        elif not indications.cholecystitis and not indications.pancreatitis and context.find_test("ct"):
            reason = "The patient is too ill to wait for MRCP: CT can show an obstructed duct or another source."
            return Choice("ct", reason, "duct_stone_risk")
    if indications.pancreatitis and not indications.cholecystitis and not patient.rigid:
        reason = "Pancreatitis needs no more imaging now. CT is for doubt, or for no improvement in 48 to 72 hours."
        return Choice(STOP, reason, "pancreatitis")
    return None


def _apply_sepsis_rule(context: StepContext) -> Choice | None:
    patient, estimates, indications = context.patient, context.estimates, context.indications
    scanned = "ultrasound" in patient.done or (not context.policy.is_available("ultrasound") and bool(patient.done))
    if not (scanned or patient.rigid) or patient.confirmed or patient.other_disease_seen:
        return None
    treated_source = patient.ercp_done and patient.assessment.cholangitis.result == "definite"
    if treated_source and not patient.rigid:
        return None
    # Stones alone do not explain sepsis, however high the bedside findings have put the probability.
    if indications.cholecystitis and (patient.sign_count or context.solution.test):
        return None
    if (patient.rigid or patient.assessment.shock) and context.find_test("ct"):
        reason = "Nothing has explained the rigid abdomen or the shock: CT should look for the cause."
        return Choice("ct", reason, "acute_abdomen")
    # Once CT is done, HIDA adds nothing for a patient who probably has another disease and has no biliary signs.
    negligible = estimates.duct_disease is not None and estimates.cholecystitis < NEGLIGIBLE_RISK
    negligible = negligible and patient.ruq_pain is False and not patient.biliary_signs
    non_biliary = "ct" in patient.done and (negligible or (estimates.alternative_likely and not patient.biliary_signs))
    if not (patient.septic and scanned) or non_biliary:
        return None
    functional: Examination = "hida" if context.policy.is_available("hida") else "mri"
    other_leads = max(estimates.alternative_probability, estimates.duct_disease or 0) > estimates.cholecystitis
    if (
        test := context.find_test("ct", functional)
        if other_leads or negligible
        else context.find_test(functional, "ct")
    ):
        goal = "look for another cause" if test == "ct" else "cholecystitis can be missed, with or without stones"
        reason = f"Imaging has not explained the abnormal temperature and white count: {goal}."
        return Choice(test, reason, "unexplained_sepsis")
    return None


def _apply_diagram(context: StepContext) -> Choice | None:
    patient, indications = context.patient, context.indications
    for option in context.solution.examinations:
        if option.net_value > 0 and not option.barred_by and not context.get_clinical_bar(option.test):
            return Choice(option.test, explain_examination(context, option.test), UTILITY)
    unconfirmed = not patient.confirmed and not (indications.cholecystitis and patient.sign_count)
    unconfirmed = unconfirmed and not (patient.ercp_done and patient.stones_seen)
    if indications.above_threshold and unconfirmed and (test := context.find_test("ultrasound", "hida")):
        return Choice(test, f"{format_risk(context)}, imaging must confirm or exclude it.", "unconfirmed")
    return None


def _apply_alternative_rule(context: StepContext) -> Choice | None:
    patient, estimates = context.patient, context.estimates
    # A network that lacks duct disease attributes too much to its few alternatives for them to justify a CT.
    reliable = estimates.duct_disease is not None and estimates.alternative_likely and not patient.confirmed
    if reliable and context.expects_ct_diagnosis() and context.find_test("ct"):
        label = lowercase_label(format_cause(estimates.alternative))
        return Choice("ct", f"The findings point to {label}, which CT can confirm.", "other_diagnosis")
    return None


def _apply_exclusion_rules(context: StepContext) -> Choice | None:
    """Keep the work-up open while a disease that imaging would find has not been made unlikely."""
    patient, estimates = context.patient, context.estimates
    if patient.done or patient.imaged:
        explained = patient.confirmed or patient.other_disease_seen or patient.ercp_done
        unexplained = patient.febrile and patient.biliary_pain and not explained
        if unexplained and patient.stones_seen and patient.assessment.readings.get_value("bilirubin") is None:
            return Choice("examine", "Fever with stones may be cholangitis: check the liver tests.", "not_excluded")
        return None
    if estimates.work_up >= _ULTRASOUND_FROM and context.find_test("ultrasound"):
        reason = "Biliary or pancreatic disease is likely enough to call for ultrasound."
        return Choice("ultrasound", reason, "not_excluded")
    acutely_ill = patient.septic or patient.assessment.shock
    if acutely_ill and patient.ruq_pain is None and not patient.screened and context.find_test("ultrasound"):
        return Choice("ultrasound", "A biliary source of this illness has not been excluded.", "not_excluded")
    if patient.ruq_pain is None:
        reason = "Check for right upper quadrant pain and a Murphy sign: either would call for ultrasound."
        return Choice("examine", reason, "not_excluded")
    if not patient.screened and (patient.epigastric_pain or estimates.work_up >= NEGLIGIBLE_RISK):
        reason = "Check bilirubin and lipase before deciding against imaging."
        return Choice("examine", reason, "not_excluded")
    if estimates.duct_disease is None:  # the network cannot weigh the diseases that the rules below look for
        return None
    if patient.epigastric_pain or patient.abnormal_liver_tests:
        reason = "Biliary disease is unlikely but not excluded: re-examine, with ultrasound if the pain persists."
        return Choice("examine", reason, "not_excluded")
    if patient.febrile and not estimates.alternative_likely:
        return Choice("examine", "Look for the source of the fever, with ultrasound if none is found.", "not_excluded")
    if not patient.screened and (patient.febrile or not estimates.alternative_likely):
        return Choice("examine", "Check bilirubin and lipase before deciding against imaging.", "not_excluded")
    return None
