"""Prompts for care that should not wait, and for what the model cannot see. None names a drug or a dose."""

from cholewise_model.catalog import FINDINGS
from cholewise_model.guidelines.assessment import Assessment
from cholewise_model.guidelines.features import get_pregnancy_status
from cholewise_model.guidelines.imaging import has_marked_transaminases
from cholewise_model.guidelines.pancreatitis import is_pancreatitis_indicated
from cholewise_model.guidelines.red_flags import has_severe_biliary_infection
from cholewise_model.recommendation import CareAction, CarePrompt, Urgency

_VASCULAR_RISK_YEARS = 50  # assumed
_CT_FINDINGS = tuple(name for name, entry in FINDINGS.items() if entry.examination == "ct")  # CT shows an aneurysm


def list_care_prompts(assessment: Assessment, urgency: Urgency, surgical_cause: str | None) -> tuple[CarePrompt, ...]:
    """Return an adult's prompts in display order. `surgical_cause` describes a likely surgical disease."""
    readings = assessment.readings
    may_be_older = readings.is_at_least("age", _VASCULAR_RISK_YEARS) is not False
    tachycardia = readings.is_at_least("heart_rate", 140)
    reasons: dict[CareAction, str | None] = {}
    if assessment.shock or tachycardia or readings.is_below("spo2", 90):
        reasons["resuscitation"] = "The patient is unstable: support breathing and circulation, and monitor closely."
    if assessment.hypotension and may_be_older and not any(map(readings.is_present, _CT_FINDINGS)):
        reasons["exclude_aneurysm"] = "Abdominal pain with hypotension: exclude a ruptured aortic aneurysm."
    reasons["antibiotics"] = _find_antibiotics_reason(assessment, urgency)
    reasons["surgical_review"] = _find_surgical_review_reason(assessment, surgical_cause)
    reasons["biliary_drainage"] = assessment.drainage_timing
    if assessment.shock or has_severe_biliary_infection(assessment):
        reasons["critical_care_review"] = "Shock or organ dysfunction may need organ support."
    elif assessment.pancreatitis.grade == 2 or assessment.bisap.result == "high":
        reasons["critical_care_review"] = "Pancreatitis with organ failure, necrosis or a BISAP of 3 or more."
    if is_pancreatitis_indicated(assessment.pancreatitis):
        reasons["fluids"] = "Pancreatitis needs early intravenous fluids and pain relief."
    if readings.is_present("epigastric_pain") and may_be_older:
        reasons["ecg"] = "Epigastric pain in an older patient can be a myocardial infarction: record an ECG."
    elif tachycardia or readings.is_at_most("heart_rate", 40):
        reasons["ecg"] = "The pulse may be an arrhythmia: record an ECG."
    if (pregnant := readings.is_present("pregnant")) is None:
        childbearing_age = readings.is_below("age", assessment.cutoffs.childbearing_under_years.value) is not False
        if childbearing_age and readings.get_value("sex") != "male":
            reasons["pregnancy_test"] = "No pregnancy test is recorded, and an ectopic pregnancy must not be missed."
    elif pregnant:
        reason = "Pain in pregnancy: consider ectopic pregnancy, pre-eclampsia and HELLP syndrome."
        if assessment.preeclampsia:
            reason = "Severe pre-eclampsia or HELLP syndrome is possible: call an obstetrician now."
        reasons["obstetric_review"] = reason
    if has_marked_transaminases(readings) and readings.is_at_least("inr", 1.5) is None:
        reasons["inr"] = "ALT or AST is over 1,000 U/L: check the INR for acute liver failure."
    return tuple([CarePrompt(action, reason) for action, reason in reasons.items() if reason])


def _find_antibiotics_reason(assessment: Assessment, urgency: Urgency) -> str | None:
    septic = assessment.systemic_illness or assessment.readings.is_at_least("temperature", 38)
    if assessment.cholangitis.result == "definite":
        return "Cholangitis: take blood cultures and start antibiotics now."
    if assessment.perforation:
        return "Gangrene, abscess or perforation: start antibiotics now."
    if septic and urgency == "immediate":
        return "Possible sepsis in a critically ill patient: take blood cultures and start antibiotics now."
    if assessment.has_infected_ureter:
        return "Fever with a ureteral stone: take blood and urine cultures and start antibiotics now."
    if assessment.cholecystitis.result == "definite" or (assessment.imaging.cholecystitis and septic):
        return "Cholecystitis: start antibiotics on diagnosis (Tokyo 2018)."
    if assessment.cholangitis_needs_treatment:
        return "Suspected cholangitis: take blood cultures and start antibiotics while the bile duct is assessed."
    return None


def _find_surgical_review_reason(assessment: Assessment, surgical_cause: str | None) -> str | None:
    imaging = assessment.imaging
    if assessment.perforation or assessment.peritonitis:
        return "Gangrene, perforation or peritonitis needs a surgeon now, before any further study."
    if imaging.cholecystitis:
        return "Imaging indicates cholecystitis: ask a surgeon to review without waiting for another study."
    if surgical_cause:
        return f"{surgical_cause[0].upper()}{surgical_cause[1:]}: ask a surgeon to review."
    if assessment.has_infected_ureter:
        return "An infected, obstructed kidney needs drainage: call a urologist now."
    if _may_have_ruptured_ectopic(assessment):
        return "Hypotension may be a ruptured ectopic pregnancy: call a gynecologist or surgeon while it is excluded."
    if imaging.gallstones and is_pancreatitis_indicated(assessment.pancreatitis):
        return "Pancreatitis with gallstones: a surgeon should plan the cholecystectomy before discharge."
    if imaging.gallbladder_sign_count >= 2:
        return "Several gallbladder signs are abnormal, though they may have another cause: ask a surgeon to review."
    if imaging.gallbladder_sign_count and not assessment.hepatitis_suspected:
        return "One gallbladder sign is abnormal, so cholecystitis is not excluded: ask a surgeon if the pain persists."
    return None


def _may_have_ruptured_ectopic(assessment: Assessment) -> bool:
    readings = assessment.readings
    if not assessment.hypotension or readings.is_at_least("temperature", 38) or readings.get_value("sex") != "female":
        return False
    explained = assessment.cholangitis.result == "definite" or is_pancreatitis_indicated(assessment.pancreatitis)
    return get_pregnancy_status(readings, assessment.cutoffs).possible and not explained
