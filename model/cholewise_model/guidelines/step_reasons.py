"""The reasons given for a next step that the influence diagram chose."""

from cholewise_model.catalog import Examination
from cholewise_model.formatting import ACTION_LABELS, format_cause, format_list, format_percent, lowercase_label
from cholewise_model.guidelines.step_context import IRRADIATING, StepContext


def format_examinations(tests: tuple[Examination, ...]) -> str:
    return format_list([lowercase_label(ACTION_LABELS[test]) for test in tests])


def format_risk(context: StepContext) -> str:
    return f"With cholecystitis at {format_percent(context.estimates.cholecystitis)}"


def explain_examination(context: StepContext, test: Examination) -> str:
    patient, clause = context.patient, format_risk(context)
    if context.estimates.duct_disease is not None and test == "ultrasound" and not context.indications.above_threshold:
        return "Biliary disease is likely enough for ultrasound to repay its cost and delay."
    if (duct := context.estimates.duct_disease) and (test == "mri" or duct > context.estimates.cholecystitis):
        clause = f"With duct disease at {format_percent(duct)}"
    elif patient.confirmed:
        return f"{clause}, the result could help the surgeon decide. Do not put off the surgical review for it."
    elif context.indications.above_threshold and not patient.supported:
        return f"{clause}, imaging must confirm it before the gallbladder is treated."
    burden = "cost, delay and radiation" if test in IRRADIATING else "cost and delay"
    return f"{clause}, the result could change the treatment enough to repay the {burden}."


def explain_no_imaging(context: StepContext) -> str:
    patient, estimates, treated = context.patient, context.estimates, context.indications.cholecystitis
    studies: tuple[Examination, ...] = ("ultrasound",) if patient.pregnancy.pregnant else ("ultrasound", "hida")
    unavailable = tuple(t for t in studies if not context.policy.is_available(t) and t not in patient.done)
    if treated and patient.confirmed:
        return "Imaging indicates cholecystitis, so any further study is for the surgeon to choose."
    if patient.ercp_done and not treated:
        return "ERCP has treated the duct. Image again if fever, pain or jaundice persists."
    if not patient.has_gallbladder:
        reason = "No study of the bile duct is likely enough to change the treatment."
    elif unavailable and all(option.barred_by or option.test == "mri" for option in context.solution.examinations):
        study = format_examinations(unavailable[:1])
        reason = f"No useful gallbladder study is available here. If doubt remains, refer for {study}."
    elif any(option.barred_by is None for option in context.solution.examinations):
        reason = f"{format_risk(context)}, no gallbladder study is likely enough to change the treatment."
    else:
        reason = "No useful gallbladder study remains."
    if patient.inconclusive and not treated:
        reason += " An equivocal ultrasound finding excludes nothing: ask radiology if the pain persists."
    if (patient.febrile or patient.systemic or patient.rigid) and not treated and not patient.other_disease_seen:
        reason += " The illness still needs an explanation, which may take other imaging."
    if estimates.alternative_likely and estimates.alternative_leads:
        reason += f" Work up other causes, {lowercase_label(format_cause(estimates.alternative))} first."
    return reason
