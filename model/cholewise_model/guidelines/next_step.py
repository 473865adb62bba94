"""The next step: the choice of `step_rules`, adjusted for pregnancy and for studies on order."""

from cholewise_model.catalog import EXAMINATIONS, Examination, Step
from cholewise_model.formatting import ACTION_LABELS, lowercase_label
from cholewise_model.guidelines.step_context import IRRADIATING, STOP, Choice, StepContext
from cholewise_model.guidelines.step_reasons import format_examinations
from cholewise_model.guidelines.step_rules import choose_indicated_step
from cholewise_model.recommendation import ExaminationValue, NextStep


def choose_next_step(context: StepContext) -> NextStep:
    patient = context.patient
    choice = choose_indicated_step(context)
    if patient.pregnancy.pregnant and choice.action in IRRADIATING:
        choice = _replace_irradiating_step(context, choice)
    indicated = _list_indicated(context, choice.action)
    # Any result may change what comes next, so only a first-line study is worth ordering beside another.
    first_line = choice.chosen_by in ("biliary_signs", "new_signs", "dilated_duct")
    if patient.pending and (choice.action in patient.pending or not first_line):
        reason = f"On order: {format_examinations(patient.pending)}. Advice will follow the result."
        choice = Choice("await_result", reason, "on_order")

    sentences = [choice.reason]
    if patient.done_without_findings:
        studies = format_examinations(patient.done_without_findings)
        sentences.insert(0, f"The {studies} gave the model no finding: read the report and enter what it shows.")
    if patient.pregnancy.pregnant and (ordered := tuple(t for t in patient.pending if t in IRRADIATING)):
        studies = format_examinations(ordered)
        sentences.insert(
            0, f"The patient is pregnant: review the order for {studies} with radiology before it is done."
        )
    if "mri" in indicated and not context.indications.ercp and not context.policy.is_available("mri"):
        sentences.append("MRCP is not available here: refer for it, or for endoscopic ultrasound.")
    options = tuple([_mark_option(context, option, choice.action) for option in context.solution.examinations])
    return NextStep(choice.action, " ".join(sentences), choice.chosen_by, options, indicated=indicated)


def _replace_irradiating_step(context: StepContext, choice: Choice) -> Choice:
    if test := context.find_test("ultrasound", "mri"):
        replacement = f"{lowercase_label(ACTION_LABELS[test])} replaces the {ACTION_LABELS[choice.action]}"
        return Choice(test, f"Imaging is needed, and in pregnancy {replacement}.", "pregnancy")
    reason = "MRI is done" if "mri" in context.patient.done else "MRI is not available here"
    advice = "Doubt remains: discuss it with a radiologist, a surgeon and an obstetrician."
    return Choice(STOP, f"{reason}, and CT and HIDA are avoided in pregnancy. {advice}", "pregnancy")


def _mark_option(context: StepContext, option: ExaminationValue, step: Step) -> ExaminationValue:
    """Return `option` with the rule that bars it. Only a permitted examination lists its results."""
    rule = None if option.test == step else context.get_bar(option.test) or option.barred_by
    if rule == option.barred_by:
        return option
    return ExaminationValue(option.test, option.net_value, () if rule else option.results, rule)


def _list_indicated(context: StepContext, step: Step) -> tuple[Examination, ...]:
    """Return the examinations that a guideline calls for or accepts now, whether or not they are on order."""
    patient, indications, scores = context.patient, context.indications, context.patient.assessment
    duct_risk = scores.duct_stone.result in ("high", "intermediate") or patient.cholestatic
    acutely_ill = patient.systemic or patient.rigid or scores.shock or scores.altered_mental_status
    doubtful = indications.above_threshold or patient.sign_count > 0 or (patient.biliary_signs and patient.febrile)
    accepted = {
        "ultrasound": bool(context.describe_first_line_indication()) or patient.confirmed or patient.duct_stone,
        "mri": duct_risk or patient.duct_dilated or patient.duct_stone or indications.pancreatitis,
        "ct": acutely_ill or patient.complicated or indications.pancreatitis or context.expects_ct_diagnosis(),
        "hida": doubtful and "ultrasound" in patient.done and not (patient.established or indications.ercp),
    }
    return tuple(test for test in EXAMINATIONS if test == step or (accepted.get(test) and test not in patient.done))
