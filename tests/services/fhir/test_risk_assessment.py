from xml.etree import ElementTree

import pytest
from fhir.resources.R4B.riskassessment import RiskAssessment

from cholewise_store.schema import servings
from tests.support.card_rules import assert_no_empty_values
from tests.support.messages import Patient

XHTML = "{http://www.w3.org/1999/xhtml}"


def read_risk_assessment(api, patient):
    """Fetch and validate the resource with fhir.resources (R4B has R4's elements), plus the invariants it omits."""
    response = api.request("GET", f"/v1/encounters/{api.service.get_encounter_id(patient)}/risk-assessment")
    assert (response.status_code, response.headers["content-type"]) == (200, "application/fhir+json")
    RiskAssessment.model_validate_json(response.content)
    resource = response.json()
    assert_no_empty_values(resource)  # ele-1
    assert all(0 <= item["probabilityDecimal"] <= 100 for item in resource.get("prediction", ()))  # ras-2
    narrative = ElementTree.fromstring(resource["text"]["div"])
    assert {element.tag for element in narrative.iter()} == {f"{XHTML}div", f"{XHTML}p"}  # txt-1
    assert "".join(narrative.itertext()).strip()  # txt-2
    return resource


def test_predictions_are_probabilities_as_percentages(api):
    patient = api.admit_patient({"rigidity": "present"})
    resource = read_risk_assessment(api, patient)
    assert [(row.channel, row.status) for row in api.select_rows(servings, patient)] == [("fhir", "ready")]
    advice = api.service.get_recommendation(patient)
    assert resource["status"] == "final"
    percentages = [item["probabilityDecimal"] for item in resource["prediction"]]
    assert percentages == pytest.approx([100 * probability for probability in advice.probabilities.values()])
    assert resource["prediction"][1]["outcome"]["coding"] == [{"system": "http://snomed.info/sct", "code": "65275009"}]
    assert "background cause" in resource["prediction"][-1]["rationale"]
    assert "unknown cause" not in resource["text"]["div"]
    assert resource["note"][0]["text"].startswith("Warning: Possible peritonitis")
    assert resource["mitigation"].startswith("Surgical review.")
    assert "Next step: ultrasound." in resource["mitigation"]
    assert resource["meta"]["tag"] == [{"system": "urn:cholewise:urgency", "code": "immediate"}]
    assert len(resource["basis"]) == len(advice.evidence)
    subject = resource["subject"]["identifier"]
    assert (subject["system"], subject["value"]) == ("urn:oid:2.999.1", patient.mrn)
    assert resource["encounter"]["identifier"]["value"] == patient.visit


def test_unavailable_advice_has_reason_and_no_predictions(api, silent_api):
    pending, unenrolled, child = api.admit_patient(), Patient.create(), api.admit_patient(born="20200101")
    api.service.send(pending.build_wbc(12.6), unenrolled.build_registration(complaint="ANKLE INJURY"))
    for service, patient, status, expected_reason in (
        (api, pending, "registered", "pending"),
        (api, unenrolled, "cancelled", "not enrolled"),
        (api, child, "cancelled", "withheld"),
        (silent_api, silent_api.admit_patient(), "cancelled", "silent trial"),
    ):
        resource = read_risk_assessment(service, patient)
        assert resource["status"] == status
        assert expected_reason in resource["note"][0]["text"]
        assert not {"prediction", "basis", "mitigation"} & set(resource)


def test_withheld_advice_of_a_child_keeps_its_warnings(api):
    resource = read_risk_assessment(api, api.admit_patient({"rigidity": "present"}, born="20200101"))
    assert (resource["status"], resource["meta"]["tag"][0]["code"]) == ("preliminary", "immediate")
    assert resource["note"][0]["text"].startswith("Warning: Possible peritonitis")
    assert "prediction" not in resource


def test_resource_is_valid_with_markup_control_characters_and_missing_ids(api):
    patient = api.admit_patient(authority="", visit="", account="A7")
    api.send_and_advise(
        patient.build_ultrasound("Gallstones are present <img src=x> \x07 & <5 mm"),
        patient.build_wbc(12, unit="<i>\x07"),
    )
    resource = read_risk_assessment(api, patient)
    assert any("<img src=x> & <5 mm" in item["display"] for item in resource["basis"])
    assert resource["encounter"]["identifier"]["value"] == "A7"


def test_risk_assessment_requires_clinician_role(api):
    path = "/v1/encounters/999999/risk-assessment"
    assert [api.request("GET", path, token).status_code for token in (None, "auditor", "clinician")] == [401, 403, 404]
