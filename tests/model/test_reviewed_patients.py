"""The urgency, warnings, care and actions for the patients of reviewed_patients.yaml, under the default network."""

from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from cholewise_model import Advisor

ADVISOR = Advisor()
PATIENTS = yaml.safe_load((Path(__file__).parent / "reviewed_patients.yaml").read_text())


def parse_findings(text):
    pairs = (word.partition("=") for word in text.split())
    return {name.lstrip("-"): value or ("absent" if name.startswith("-") else "present") for name, _, value in pairs}


def get_advice(patient):
    case = ADVISOR.case(parse_findings(patient["findings"]))
    return ADVISOR.recommend(replace(case, treatments_done=tuple(patient.get("done", "").split())))


@pytest.mark.parametrize("patient", PATIENTS, ids=lambda patient: patient["name"])
def test_patient_gets_expected_advice(patient):
    advice, expected = get_advice(patient), patient["expected"]
    assert advice.urgency in expected["urgency"].split()
    assert advice.next_step.action in expected["step"].split()
    assert advice.treatment.action in expected["treatment"].split()
    actual = {"care": {item.action for item in advice.care}, "warnings": {item.code for item in advice.warnings}}
    for field, codes in actual.items():
        for code, state in parse_findings(expected.get(field, "")).items():
            assert (code in codes) == (state == "present"), code
    assert expected.get("warnings") != "" or not advice.warnings


@pytest.mark.parametrize("patient", PATIENTS, ids=lambda patient: patient["name"])
def test_drainage_is_prompted_only_with_ercp_for_cholangitis(patient):
    advice = get_advice(patient)
    assert any(item.action == "biliary_drainage" for item in advice.care) == (
        advice.treatment.chosen_by == "cholangitis"
    )


@pytest.mark.parametrize("history", ["", "-ruq_pain"])
@pytest.mark.parametrize("findings", ["epigastric_pain", "vomiting", "temperature=38.6", "flank_pain"])
def test_one_atypical_finding_does_not_end_the_work_up(history, findings):
    advice = get_advice({"findings": f"age=55 sex=male {history} {findings}"})
    assert advice.next_step.action != "no_further_imaging"


@pytest.mark.parametrize("findings", ["ruq_pain", "epigastric_pain gallbladder_absent", "temperature=38.5"])
def test_symptomatic_dilated_duct_is_investigated_after_a_negative_mrcp(findings):
    advice = get_advice({"findings": f"age=55 sex=male {findings} ct_cbd_dilated -mri_cbd_stone"})
    assert (advice.treatment.action, advice.treatment.chosen_by) == ("ercp", "unexplained_dilation")


def test_summary_cites_abnormal_findings_before_normal_ones():
    (patient,) = (patient for patient in PATIENTS if patient["name"] == "duct stone without infection")
    summary = get_advice(patient).explanation.summary
    assert "For it: bile duct stone on ultrasound, bilirubin 3.8 mg/dL" in summary
    assert "lipase" not in summary
