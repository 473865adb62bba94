"""Urgency, warnings and care prompts. The differential can add to what the findings show, and never removes from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product

from msgspec import Struct

from cholewise_model.evidence.values import Definition, Evidence
from cholewise_model.formatting import format_list
from cholewise_model.guidelines.assessment import Assessment
from cholewise_model.guidelines.care import list_care_prompts
from cholewise_model.guidelines.labels import format_grade
from cholewise_model.guidelines.pancreatitis import is_pancreatitis_indicated
from cholewise_model.guidelines.red_flags import RedFlag, find_red_flags
from cholewise_model.guidelines.scores import is_diagnosed
from cholewise_model.recommendation import Alert, CarePrompt, CauseProbability, Urgency


class Triage(Struct, frozen=True, gc=False):
    urgency: Urgency
    reason: str
    warnings: tuple[Alert, ...]
    care: tuple[CarePrompt, ...]


class _SurgicalCause(Struct, frozen=True, gc=False):
    label: str
    ct_finding: str
    typical_finding: str


_SURGICAL_CAUSES = {
    "appendicitis": _SurgicalCause("appendicitis", "ct_appendicitis", "rlq_pain"),
    "small_bowel_obstruction": _SurgicalCause("bowel obstruction", "ct_bowel_obstruction", "obstipation"),
    "diverticulitis": _SurgicalCause("diverticulitis", "ct_diverticulitis", "llq_pain"),
}
_URGENT_CAUSE_LABELS = {
    "cholecystitis": "cholecystitis",
    "cholangitis": "cholangitis",
    "choledocholithiasis": "bile duct stone",
    "gallstone_pancreatitis": "gallstone pancreatitis",
    "pancreatitis_other": "pancreatitis",
    **{name: cause.label for name, cause in _SURGICAL_CAUSES.items()},
}
_ROUTINE_REASON = "No recorded finding meets a criterion for urgent care."
_CHILD_REASON = "A child's pulse, breathing and scores are not assessed here: use pediatric triage."


def triage_patient(
    assessment: Assessment,
    differential: Sequence[CauseProbability] = (),
    probabilities: Mapping[str, float] | None = None,
    milder_differentials: Iterable[Sequence[CauseProbability]] = (),
) -> Triage:
    """Return the triage of `assessment`, given a network's `differential` and disease `probabilities`, if any.

    `milder_differentials` are those of `list_milder_evidence`, and are read only if nothing else is urgent.
    """
    flags = list(find_red_flags(assessment))
    surgical_cause = _find_surgical_cause(assessment, probabilities or {})
    if finding := surgical_cause or (assessment.has_infected_ureter and "a ureteral stone with signs of infection"):
        advice = "work it up, because this advice covers biliary disease only."
        flags.append(RedFlag("other_diagnosis_likely", "urgent", finding, advice))
    diagnoses = [] if assessment.child else _list_urgent_diagnoses(assessment)
    urgency: Urgency
    if grounds := [flag.finding for flag in flags if flag.urgency == "immediate"]:
        urgency, grounds = "immediate", grounds + diagnoses
    elif grounds := diagnoses + [f.finding for f in flags if f.urgency == "urgent" and f.code != "cholangitis"]:
        urgency = "urgent"
    else:
        grounds = next(filter(None, map(_list_urgent_causes, chain([differential], milder_differentials))), [])
        urgency = "urgent" if grounds else "routine"
    if grounds:
        has_nested_list = any(" and " in ground for ground in grounds)
        listed = "; ".join(grounds) if has_nested_list else format_list(grounds)
        reason = f"{urgency.capitalize()} because of {listed}."
    else:
        reason = _CHILD_REASON if assessment.child else _explain_routine(assessment)
    care = () if assessment.child else list_care_prompts(assessment, urgency, surgical_cause)
    return Triage(urgency, reason, tuple([flag.build_alert() for flag in flags]), care)


def list_milder_evidence(
    evidence: Mapping[str, Evidence], nodes: Mapping[str, Definition]
) -> Iterator[dict[str, Evidence]]:
    """Yield `evidence` with each combination of lower bands for its vital signs among `nodes`.

    A higher fever or pulse can move the lead to a routine cause, and that must not lower the urgency.
    """
    bands = {
        name: nodes[name].states[: nodes[name].states.index(state) + 1]
        for name in ("temperature", "heart_rate", "respiratory_rate")
        if name in nodes and name in evidence and (state := evidence[name].state)
    }
    for states in list(product(*bands.values()))[:-1]:  # the last is `evidence` itself
        yield {**evidence, **{name: Evidence(state, state) for name, state in zip(bands, states, strict=True)}}


def _list_urgent_diagnoses(assessment: Assessment) -> list[str]:
    """Return the diagnoses that make the patient urgent. A weak suspicion is listed only if it is the only one."""
    cholangitis, cholecystitis, imaging = assessment.cholangitis, assessment.cholecystitis, assessment.imaging
    diagnoses = []
    if cholangitis.result == "definite":
        diagnoses.append(f"cholangitis (Tokyo {format_grade(cholangitis)})")
    elif assessment.cholangitis_needs_treatment:
        diagnoses.append("suspected cholangitis (Tokyo criteria)")
    if cholecystitis.result == "definite":
        diagnoses.append(f"cholecystitis (Tokyo {format_grade(cholecystitis)})")
    elif imaging.cholecystitis and not assessment.readings.is_present("free_air"):
        diagnoses.append("cholecystitis on imaging")
    if imaging.duct_stone:
        diagnoses.append("a bile duct stone treated by ERCP" if assessment.ercp_done else "a stone in the bile duct")
    elif assessment.duct_stone.result == "high" and cholangitis.result != "definite":
        diagnoses.append("jaundice with a dilated bile duct")
    if is_pancreatitis_indicated(assessment.pancreatitis):
        diagnoses.append(
            "pancreatitis" if is_diagnosed(assessment.pancreatitis) else "tests that indicate pancreatitis"
        )
    if diagnoses or assessment.preeclampsia:
        return diagnoses
    if cholecystitis.result == "suspected" and not assessment.hepatitis_suspected:
        return ["suspected cholecystitis (Tokyo criteria)"]
    if cholangitis.result == "suspected" and not (assessment.has_isolated_bilirubin or imaging.other_source):
        return ["inflammation with abnormal liver tests"]
    return []


def _list_urgent_causes(differential: Sequence[CauseProbability]) -> list[str]:
    """Return the grounds for urgency if an urgent cause leads `differential`, or such causes together are likely."""
    urgent = [entry for entry in differential if entry.cause in _URGENT_CAUSE_LABELS]
    if urgent and urgent[0] is differential[0]:
        return [f"possible {_URGENT_CAUSE_LABELS[urgent[0].cause]}"]
    if sum([entry.probability for entry in urgent]) > 0.5:
        return ["the combined risk of acute biliary, pancreatic or bowel disease"]
    return []


def _find_surgical_cause(assessment: Assessment, probabilities: Mapping[str, float]) -> str | None:
    """Return a phrase for a surgical disease outside the biliary tract, if a finding supports one.

    A probability alone gives no warning: a network that lacks the true disease is confident of the nearest one.
    """
    is_present = assessment.readings.is_present
    for cause in _SURGICAL_CAUSES.values():
        if is_present(cause.ct_finding):
            return f"{cause.label} on CT"
    for name, cause in _SURGICAL_CAUSES.items():
        likely = probabilities.get(name, 0) > assessment.cutoffs.other_diagnosis_over.value
        if likely and is_present(cause.typical_finding) and is_present(cause.ct_finding) is None:
            return f"possible {cause.label}"
    return None


def _explain_routine(assessment: Assessment) -> str:
    vital_signs = {"temperature": "temperature", "heart_rate": "pulse", "systolic_bp": "blood pressure"}
    missing = [label for name, label in vital_signs.items() if assessment.readings.get_value(name) in (None, "unsure")]
    return f"{_ROUTINE_REASON} Not known: {format_list(missing)}." if missing else _ROUTINE_REASON
