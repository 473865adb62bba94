"""The rules that choose the treatment. Where two are due, the first is the action and the reason names the second."""

from cholewise_model.catalog import Step, Treatment
from cholewise_model.decision.diagram import Diagram, Solution
from cholewise_model.formatting import ACTION_LABELS, format_percent, lowercase_label
from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.guidelines.features import ClinicalFeatures
from cholewise_model.guidelines.indications import ErcpIndication, Indications
from cholewise_model.guidelines.step_context import UTILITY
from cholewise_model.recommendation import TreatmentAdvice

type _Choice = tuple[Treatment, str, str]  # the action, the reason and the rule

_ERCP_REASONS: dict[ErcpIndication, str] = {
    "cholangitis": "Cholangitis meets the Tokyo criteria: arrange ERCP.",
    "duct_stone": "Imaging shows a stone in the bile duct: remove it by ERCP.",
    "duct_obstruction": "Bilirubin over 4 mg/dL with a dilated duct is high risk by ASGE 2019: arrange ERCP. If there "
    "is no pain or no stone, image the pancreas for a tumor first.",
    "unexplained_dilation": "MRCP has not explained the dilated duct, and it misses small stones: arrange endoscopic "
    "ultrasound, and ERCP only if that shows a cause.",
}


def choose_treatment(
    patient: ClinicalFeatures,
    estimates: Estimates,
    indications: Indications,
    solution: Solution,
    diagram: Diagram,
    step: Step,
) -> TreatmentAdvice:
    rule: str
    if indications.ercp:
        action, reason, rule = "ercp", _explain_ercp(patient, indications, indications.ercp), indications.ercp
    elif indications.pancreatitis and not (indications.cholecystitis and patient.complicated):
        action, reason, rule = _treat_pancreatitis(patient, indications)
    elif indications.cholecystitis:
        action, reason, rule = _treat_cholecystitis(patient, estimates, solution, diagram)
    elif patient.ercp_done:
        action, reason, rule = _treat_after_ercp(patient)
    else:
        action, reason, rule = _treat_without_acute_disease(patient, estimates, indications, step)

    if action == "observe":
        if patient.systemic or patient.rigid or patient.assessment.shock:
            reason += " This is about biliary procedures only: the patient needs prompt care for the illness itself."
    else:
        if step == "mri" and action != "ercp" and (patient.duct_dilated or patient.abnormal_liver_tests):
            reason += " A duct stone, if one is found, is removed before or during surgery."
        if not diagram.policy.is_available(action):
            reason += " It is not available here, so discuss referral."
        if patient.pregnancy.pregnant:
            reason += " Involve an obstetrician."
    doubtful = estimates.alternative_leads and not (indications.ercp or indications.pancreatitis or patient.diagnosed)
    provisional = step != "no_further_imaging" or doubtful or bool(patient.done_without_findings)
    return TreatmentAdvice(action, provisional, reason, rule, diagram.threshold, solution.treatments)


def _is_severe_pancreatitis(patient: ClinicalFeatures) -> bool:
    scores = patient.assessment
    return patient.necrosis or scores.shock or bool(scores.organ_dysfunction) or (scores.pancreatitis.grade or 1) > 1


def _explain_ercp(patient: ClinicalFeatures, indications: Indications, indication: ErcpIndication) -> str:
    sentences = [_ERCP_REASONS[indication]]
    if patient.complicated or patient.assessment.perforation:
        sentences.insert(0, "A surgeon must see the patient first, and decide the order of treatment.")
    if indication == "cholangitis":
        sentences.append(patient.assessment.drainage_timing)
    elif indications.pancreatitis:
        sentences.append("Without cholangitis it is not an emergency.")
    if patient.ercp_ordered:
        sentences.append("It is on order.")
    if indications.cholecystitis and patient.unfit:
        sentences.append("Gallbladder drainage follows, since the patient is unfit for surgery.")
    elif patient.has_gallbladder and not patient.unfit:
        timing = "in the same admission"
        if indications.pancreatitis and _is_severe_pancreatitis(patient):
            timing = "once the pancreatitis has settled"
        elif patient.assessment.shock or patient.assessment.organ_dysfunction:
            timing = "once the patient has recovered"
        has_cause = patient.stones_seen or patient.duct_stone or indications.cholecystitis
        sentences.append(f"Cholecystectomy follows {timing}{'' if has_cause else ', if stones are the cause'}.")
    if patient.pregnancy.pregnant:
        sentences.append("ERCP uses ionizing radiation: in pregnancy, keep fluoroscopy to a minimum.")
    return " ".join(filter(None, sentences))


def _treat_after_ercp(patient: ClinicalFeatures) -> _Choice:
    scores, rule = patient.assessment, "after_ercp"
    if not patient.has_gallbladder or patient.unfit or not (patient.stones_seen or scores.imaging.duct_stone):
        return "observe", "ERCP is done. If fever or jaundice persists, ask the endoscopist to review the duct.", rule
    if scores.shock or scores.organ_dysfunction:
        return "delayed_cholecystectomy", "ERCP is done: remove the gallbladder once the patient has recovered.", rule
    timing = "in this admission, once the infection has settled" if patient.febrile else "in this admission"
    return "early_cholecystectomy", f"ERCP is done: to prevent a relapse, remove the gallbladder {timing}.", rule


def _treat_pancreatitis(patient: ClinicalFeatures, indications: Indications) -> _Choice:
    no_ercp = "No urgent ERCP without cholangitis or an obstructed duct."
    is_severe, rule = _is_severe_pancreatitis(patient), "biliary_pancreatitis"
    if not patient.has_gallbladder or not (patient.stones_seen or indications.cholecystitis):
        return "observe", f"Pancreatitis needs supportive care, and no stone has been seen. {no_ercp}", "pancreatitis"
    if indications.cholecystitis and patient.confirmed and (patient.unfit or is_severe):
        reason = "Cholecystitis comes with pancreatitis in a patient too ill or unfit for surgery now"
        return "drainage", f"{reason}: ask a surgeon to review for drainage. {no_ercp}", rule
    if patient.unfit:
        reason = "The patient is unfit for surgery: ask whether sphincterotomy should prevent another attack."
        return "observe", f"Gallstone pancreatitis needs supportive care. {reason}", "unfit_for_surgery"
    if is_severe:
        reason = "With organ failure or necrosis, surgery for gallstone pancreatitis waits about 6 weeks."
        return "delayed_cholecystectomy", f"{reason} {no_ercp}", rule
    reason = "If the pancreatitis stays mild, remove the gallbladder in this admission."
    return "early_cholecystectomy", f"{reason} {no_ercp}", rule


def _treat_cholecystitis(
    patient: ClinicalFeatures, estimates: Estimates, solution: Solution, diagram: Diagram
) -> _Choice:
    action = diagram.target_treatment
    label, scores = lowercase_label(ACTION_LABELS[action]), patient.assessment
    if patient.unfit:
        reason = "Treatment is indicated, but the patient is unfit for surgery: ask a surgeon to review for drainage."
        return "drainage", reason, "unfit_for_surgery"
    if patient.complicated:
        reason = "Gangrene, gas, perforation or an abscess needs source control: ask a surgeon now about surgery"
        return "early_cholecystectomy", f"{reason}, or drainage if the risk is too high.", "complication"
    if (scores.organ_dysfunction or scores.shock) and patient.poor_surgical_risk:  # Tokyo 2018, Okamoto: grade III
        reason = "The patient is too ill for early surgery (Tokyo 2018): resuscitate, and drain the gallbladder."
        return "drainage", f"{reason} Cholecystectomy follows after recovery.", "grade_3"
    if scores.organ_dysfunction or scores.shock:
        reason = f"Resuscitate first. A surgeon may choose {label} if circulation and kidneys recover quickly"
        return action, f"{reason} and the patient is otherwise fit; if not, drain the gallbladder.", "grade_3"
    percent, threshold = format_percent(estimates.cholecystitis), diagram.threshold or 0
    if estimates.cholecystitis >= threshold and solution.treatments[0].action != "observe":
        comparison = f"is above the {format_percent(threshold)} at which treatment beats observing"
        return action, f"Discuss {label} with a surgeon: cholecystitis, at {percent}, {comparison}.", UTILITY
    return action, f"Ask a surgeon to review for {label}: imaging indicates cholecystitis.", "positive_imaging"


def _treat_without_acute_disease(
    patient: ClinicalFeatures, estimates: Estimates, indications: Indications, step: Step
) -> _Choice:
    percent = format_percent(estimates.cholecystitis)
    if patient.duct_dilated and step in ("mri", "await_result"):
        return "observe", "Whether the duct needs ERCP depends on the result of MRCP.", "dilated_duct"
    if not patient.has_gallbladder:
        return "observe", "The gallbladder is absent, and imaging has shown no reason for ERCP.", "no_gallbladder"
    if not patient.imaged or indications.above_threshold:
        reason = "No biliary procedure is advised until imaging shows disease."
        if step == "no_further_imaging" and not patient.done and not indications.above_threshold:
            reason = "Nothing so far calls for a biliary procedure."
        if indications.above_threshold:
            reason += f" With cholecystitis at {percent} already, tell a surgeon now."
        return "observe", reason, "imaging_first"
    if indications.reactive_wall and (patient.sign_count or patient.confirmed):
        reason = "Another disease probably explains the appearance of the gallbladder: treat that disease first."
        return "observe", reason, "reactive_wall"
    if patient.other_disease_seen:
        return "observe", "CT shows another disease, and nothing calls for a biliary procedure.", "other_diagnosis"
    if patient.diagnosed:
        reason = "Imaging indicates cholecystitis, but no stone, fever or local sign is recorded: a surgeon should"
        return "observe", f"{reason} examine the patient before the gallbladder is treated.", "imaging_only"
    if patient.stones_seen and patient.biliary_pain and not indications.hepatitis:
        return _treat_colic(patient, step)
    reason = f"At {percent}, cholecystitis is too unlikely for treatment of the gallbladder to beat observing."
    if patient.stones_seen and patient.ruq_pain is None:
        reason += " Stones with right upper quadrant pain would merit elective referral."
    return "observe", reason, UTILITY


def _treat_colic(patient: ClinicalFeatures, step: Step) -> _Choice:
    if patient.febrile or patient.systemic or patient.rigid or patient.assessment.shock:
        reason = "This is more than colic: exclude cholangitis, pancreatitis and perforation now."
        return "observe", f"{reason} Plan surgery for the stones once the illness is explained.", "more_than_colic"
    if patient.cholestatic and (patient.jaundiced or not patient.mrcp_answered):
        reason = "This is more than colic: explain the abnormal liver tests first, then plan surgery for the stones."
        return "observe", reason, "more_than_colic"
    if patient.unfit:
        reason = "The patient is unfit for elective surgery, and stones without cholecystitis are not drained."
        return "observe", reason, "unfit_for_surgery"
    reason = "Stones with upper abdominal pain may be biliary colic: discuss elective referral to a surgeon."
    if patient.cholestatic:
        reason = (
            "MRCP shows no duct stone, so one has probably passed: refer for surgery soon, and repeat the liver tests."
        )
    if step == "hida":
        reason += " Cholecystitis is not excluded yet, and would call for early surgery."
    return "delayed_cholecystectomy", reason, "biliary_colic"
