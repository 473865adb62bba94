"""The advice for the patients of patients.yaml, and for findings spread over days, under both networks."""

from pathlib import Path
from typing import get_args

import pytest
import yaml
from msgspec.structs import replace

from cholewise_model import Advisor, Case, Finding, load_network
from cholewise_model.catalog import EXAMINATIONS, FINDINGS, Step, Treatment

BILIARY, PAPER = Advisor(), Advisor(load_network())
PATIENTS = yaml.safe_load((Path(__file__).parent / "patients.yaml").read_text())
NORMAL_SCAN = dict.fromkeys(("us_gallstones", "us_thick_wall", "us_murphy", "reported_cholecystitis"), "absent")
NEW_SIGNS = {"temperature": 38.8, "murphy_sign": "present"}

both_networks = pytest.mark.parametrize("advisor", [BILIARY, PAPER], ids=["biliary", "paper"])


def build_case(patient):
    findings = {key: value for key, value in patient.items() if key in FINDINGS}
    for state in ("present", "absent"):
        findings |= dict.fromkeys(patient.get(state, "").split(), state)
    status = {key: tuple(patient.get(key, ())) for key in ("done", "ordered", "unread", "treatments_done")}
    return Case(BILIARY.case(findings).findings, real=True, **status)


def build_timed_case(*findings_by_time):
    findings = {"age": Finding(67.0)}
    for day_and_hour, values in findings_by_time:
        observed_at = f"2027-01-{day_and_hour}:00:00.000000Z"
        findings |= {name: Finding(value, observed_at=observed_at) for name, value in values.items()}
    return Case(findings, done=("ultrasound",), real=True)


@both_networks
@pytest.mark.parametrize("name", PATIENTS)
def test_example_patients_get_expected_advice(advisor, name):
    patient = PATIENTS[name]
    advice = advisor.recommend(build_case(patient))
    step = advice.next_step
    expected = patient.get("paper_advice", patient["advice"]) if advisor is PAPER else patient["advice"]
    assert [step.action, advice.treatment.action, *(warning.code for warning in advice.warnings)] == expected.split()
    assert not any(option.barred_by for option in step.options if option.test == step.action)
    assert patient.get("expected_text", "") in f"{step.reason} {advice.treatment.reason} {advice.explanation.summary}"
    assert advice.urgency == patient.get("urgency", advice.urgency)
    assert {prompt.action for prompt in advice.care} >= set(patient.get("care", "").split())
    if advisor is BILIARY and "leading_cause" in patient:
        assert advice.differential[0].cause == patient["leading_cause"]


def test_example_patients_cover_every_action():
    reached = {word for patient in PATIENTS.values() for word in patient["advice"].split()[:2]}
    assert reached == {*get_args(Step), *get_args(Treatment)}


@both_networks
def test_following_advice_terminates_without_repeating_an_examination(advisor):
    def follow_advice(case):
        step = advisor.recommend(case).next_step.action
        if step not in EXAMINATIONS:
            return
        assert step not in (*case.done, *case.ordered)
        assert advisor.recommend(replace(case, ordered=(*case.ordered, step))).next_step.action == "await_result"
        results = [outcome.findings for outcome in advisor.diagram.outcomes.get(step, ())]
        assert not any(result.keys() & case.findings.keys() for result in results)
        for result in results or [{"mri_cbd_stone": "absent"}]:
            findings = case.findings | advisor.case(result).findings
            follow_advice(replace(case, findings=findings, done=(*case.done, step), ordered=()))

    for patient in PATIENTS.values():
        follow_advice(build_case(patient))


@both_networks
def test_new_signs_call_for_a_repeat_ultrasound(advisor):
    case = build_timed_case(("01T10", NORMAL_SCAN), ("05T08", NEW_SIGNS))
    step = advisor.recommend(case).next_step
    assert (step.action, step.chosen_by) == ("ultrasound", "new_signs")
    ordered = advisor.recommend(replace(case, ordered=("ultrasound",))).next_step
    assert (ordered.action, "ultrasound" in ordered.indicated) == ("await_result", True)


@pytest.mark.parametrize(("sign_time", "repeated"), [("02T09", False), ("02T10", True), ("01T08", False)])
def test_a_sign_is_new_from_24_hours_after_the_study(sign_time, repeated):
    advice = BILIARY.recommend(build_timed_case(("01T10", NORMAL_SCAN), (sign_time, NEW_SIGNS)))
    assert (advice.next_step.action == "ultrasound") == repeated


def test_an_outdated_scan_counts_only_for_stones():
    advice = BILIARY.recommend(build_timed_case(("01T10", NORMAL_SCAN), ("05T08", NEW_SIGNS)))
    assert advice.probabilities == BILIARY.engine.probabilities({"age": 67, "us_gallstones": "absent", **NEW_SIGNS})
    assert advice.probabilities["cholecystitis"] > 0.05


@pytest.mark.parametrize("findings", [["reported_cholecystitis"], ["us_thick_wall", "us_murphy"]])
def test_a_diagnostic_scan_is_not_repeated_for_persistent_fever(findings):
    scan = dict.fromkeys(["us_gallstones", *findings], "present")
    advice = BILIARY.recommend(build_timed_case(("01T10", scan), ("03T08", NEW_SIGNS)))
    assert (advice.next_step.action, advice.treatment.action) == ("no_further_imaging", "early_cholecystectomy")


@both_networks
def test_mrcp_stays_indicated_beside_ercp_and_while_on_order(advisor):
    assert "mri" in advisor.recommend(build_case(PATIENTS["A stone in the duct"])).next_step.indicated
    case = build_case(PATIENTS["A dilated duct is no reason for ERCP by itself"] | {"ordered": ["mri"]})
    step = advisor.recommend(case).next_step
    assert (step.action, "mri" in step.indicated) == ("await_result", True)


@both_networks
def test_requests_name_what_would_change_the_advice(advisor):
    def get_step(name):
        return advisor.recommend(build_case(PATIENTS[name])).next_step

    assert {"bilirubin", "lipase"} <= set(get_step("Biliary colic, before imaging").labs)
    assert get_step("Cholangitis in shock").labs[0] == "lactate"
    assert not get_step("A stable patient with normal tests").labs
    assert "unfit_for_surgery" in [question.finding for question in get_step("Textbook cholecystitis").ask]
    questions = get_step("Stones and a thick wall after morphine, in a woman of 40").ask
    assert "pregnant" in [question.finding for question in questions]
