"""The findings that a rule or a score needs next, whatever the network expects of them."""

from msgspec import Struct

from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.guidelines.features import ClinicalFeatures
from cholewise_model.guidelines.rules import Plan

_WORK_UP_FROM = 0.05  # assumed: the probability of biliary or pancreatic disease that calls for blood tests


class Requests(Struct, frozen=True, gc=False):
    """Names of findings in order of importance, recorded or not."""

    bedside: list[str]
    urgent_labs: list[str]
    diagnostic_labs: list[str]
    grading_labs: list[str]


def list_requests(patient: ClinicalFeatures, estimates: Estimates, plan: Plan, is_routine: bool) -> Requests:
    requests, indications, step = Requests([], [], [], []), plan.indications, plan.next_step.action
    if not is_routine:  # these decide the urgency, qSOFA and grade III
        requests.bedside.extend(("systolic_bp", "altered_mental_status"))
        requests.grading_labs.extend(("lactate", "creatinine", "platelets", "inr"))
    if patient.assessment.shock or patient.systemic or patient.rigid:
        requests.urgent_labs.append("lactate")
    if patient.pregnancy.possible and plan.irradiating_action:
        requests.bedside.append("pregnant")
    if "ultrasound" not in patient.done and not patient.biliary_signs and step != "ultrasound":
        requests.bedside.extend(("ruq_pain", "murphy_sign"))
    elif patient.stones_seen and plan.treatment.action == "observe":
        requests.bedside.append("ruq_pain")
    if plan.treatment.action == "early_cholecystectomy":
        requests.bedside.append("unfit_for_surgery")
    if patient.cholestatic or patient.duct_dilated or patient.duct_stone or indications.cholecystitis:
        requests.bedside.append("temperature")  # Tokyo's inflammation criterion
    if indications.cholecystitis:
        requests.bedside.append("symptom_hours")  # grade II
    if not is_routine:
        requests.bedside.extend(("heart_rate", "respiratory_rate"))

    suspected = estimates.work_up >= _WORK_UP_FROM or patient.biliary_signs or patient.cholestatic or patient.supported
    if suspected or indications.pancreatitis or step == "examine":
        requests.diagnostic_labs.extend(("bilirubin", "lipase", "alt", "alp", "wbc"))
    if indications.pancreatitis:
        requests.grading_labs.append("bun")  # BISAP
    if indications.ercp:
        requests.grading_labs.extend(("inr", "platelets"))  # before a sphincterotomy
    if indications.ercp == "cholangitis":
        requests.grading_labs.append("albumin")  # grade II
    return requests
