import pytest

from cholewise_model.catalog import FINDINGS
from cholewise_model.errors import InvalidFindingError
from tests.support.messages import Patient

SHOCK = {"systolic_bp": 62, "altered_mental_status": "present", "rigidity": "present"}


def get_recommendation(api, patient):
    return api.request("GET", f"/v1/encounters/{api.service.get_encounter_id(patient)}/recommendation").json()


@pytest.mark.parametrize("born", ["20160612", ""], ids=["child", "unknown age"])
def test_withheld_advice_has_urgency_and_warnings_but_no_probability_or_action(biliary_api, born):
    patient = biliary_api.admit_patient(born=born)
    biliary_api.enter_findings(patient, SHOCK)
    advice = get_recommendation(biliary_api, patient)
    assert (advice["status"], advice["urgency"]) == ("withheld", "immediate")
    assert {"altered_mental_status", "peritonitis"} <= {warning["code"] for warning in advice["warnings"]}
    assert "New warning: peritonitis." in advice["changes"]
    assert advice.keys().isdisjoint({"probabilities", "differential", "next_step", "treatment"})


def test_silent_mode_hides_urgency_and_warnings(silent_api):
    assert get_recommendation(silent_api, silent_api.admit_patient(SHOCK)).keys() == {"status", "reason"}


def test_patient_without_a_gallbladder_gets_duct_advice(biliary_api):
    findings = {"gallbladder_absent": "present", "bilirubin": 5.2, "us_cbd_stone": "present"}
    advice = get_recommendation(biliary_api, biliary_api.admit_patient(findings))
    assert (advice["status"], advice["treatment"]["action"]) == ("ready", "ercp")


@pytest.mark.parametrize("fixture", ["service", "biliary_service"])
def test_every_finding_entered_at_the_bedside_reaches_the_advice(request, fixture):
    service, patient = request.getfixturevalue(fixture), Patient.create()
    service.send(patient.build_registration())
    findings = {
        name: sum(entry.measure.plausible) // 2 if entry.measure else entry.states[0]
        for name, entry in FINDINGS.items()
        if entry.kind != "demographic"
    }
    findings["glasgow_score"] = 15  # a lower score would imply an altered mental status
    service.enter_findings(patient, findings)
    assert service.get_evidence(patient) == findings


@pytest.mark.parametrize(("name", "message"), [("cholangitis", "a diagnosis"), ("cause", "inferred by the model")])
def test_hidden_node_cannot_be_entered_at_the_bedside(biliary_api, name, message):
    with pytest.raises(InvalidFindingError, match=message):
        biliary_api.admit_patient({name: "present"})
