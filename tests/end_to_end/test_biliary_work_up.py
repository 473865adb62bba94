"""Presentations that release 0.1.0 advised wrongly, sent as HL7 and read through the API, the console and a card."""

from dataclasses import dataclass

import pytest

from cholewise_model.formatting import ACTION_LABELS
from cholewise_model.guidelines.labels import CARE_LABELS
from cholewise_services.fhir.terms import escape_markdown
from tests.services.console.client import ConsoleClient, extract_text
from tests.support.api_client import open_api
from tests.support.ehr import MRCP, ULTRASOUND, build_order_sign, build_patient_view
from tests.support.messages import Patient

MEASUREMENTS = {
    "temperature": ("8310-5^Body temperature^LN", "Cel"),
    "pressure": ("85354-9^Blood pressure^LN", "mm[Hg]"),
    "pulse": ("8867-4^Heart rate^LN", "/min"),
    "glasgow": ("9269-2^Glasgow coma score total^LN", "{score}"),
    "wbc": ("6690-2^Leukocytes^LN", "10*3/uL"),
    "bilirubin": ("1975-2^Total bilirubin^LN", "mg/dL"),
    "lipase": ("3040-3^Lipase^LN", "U/L"),
    "lactate": ("2524-7^Lactate^LN", "mmol/L"),
    "creatinine": ("2160-0^Creatinine^LN", "mg/dL"),
}
STUDIES = {"ultrasound": "24532-4^US abdomen RUQ^LN", "ct": "36813-4^CT abdomen and pelvis with contrast^LN"}
SIGNS = {"guarding": "249545003^Guarding^SCT", "rigidity": "72300008^Rigidity^SCT", "murphy": "MURPHY^Murphy sign^L"}
DAY_2, DAY_5 = "20260303080000", "20260306120000"
INDICATORS = {"routine": "info", "urgent": "warning", "immediate": "critical"}


@dataclass(frozen=True)
class Scenario:
    age: int
    complaint: str
    results: dict  # by time, then by name
    urgency: str
    lead: str  # how the card's summary starts
    cause: str | None = None
    step: str | None = None
    treatment: str | None = None
    care: str = ""
    warnings: str = ""
    cholecystitis_grade: int | None = None


SCENARIOS = {
    "duct stone": Scenario(
        52,
        "RUQ pain x2d, n/v",
        {
            "0900": {"bilirubin": 5.2, "temperature": 36.9, "wbc": 8},
            "1000": {"ultrasound": "Multiple gallstones. There is a 7 mm stone in the distal common bile duct."},
        },
        "urgent",
        "Urgent: ERCP",
        cause="choledocholithiasis",
        treatment="ercp",
    ),
    "cholangitis in shock": Scenario(
        71,
        "ABD PAIN, FEVER",
        {
            "0900": {"temperature": 39.3, "pressure": "78/44", "bilirubin": 7.8},
            "1000": {"ultrasound": "The common bile duct is dilated, measuring 14 mm."},
        },
        "immediate",
        "Immediate: resuscitate, start antibiotics, ERCP",
        cause="cholangitis",
        treatment="ercp",
        care="resuscitation antibiotics",
        warnings="shock cholangitis",
    ),
    "mild biliary pancreatitis": Scenario(
        48,
        "Epigastric pain radiating to back",
        {
            "0900": {"lipase": 4800},
            "1000": {"ultrasound": "Cholelithiasis without wall thickening. The common bile duct measures 4 mm."},
        },
        "urgent",
        "Urgent: surgical review, early cholecystectomy",
        cause="gallstone_pancreatitis",
        treatment="early_cholecystectomy",
        care="fluids",
    ),
    "biliary pancreatitis with organ failure": Scenario(
        48,
        "Epigastric pain radiating to back",
        {
            "0900": {"lipase": 4800, "creatinine": 2.8},
            "1000": {"ultrasound": "Cholelithiasis without wall thickening. The common bile duct measures 4 mm."},
        },
        "urgent",
        "Urgent: ",
        cause="gallstone_pancreatitis",
        treatment="delayed_cholecystectomy",
        care="critical_care_review",
    ),
    "cholecystitis before imaging": Scenario(
        45,
        "RUQ pain, vomiting",
        {"0900": {"temperature": 38.5, "wbc": 16, "murphy": "Positive", "guarding": "Present"}},
        "urgent",
        "Urgent: surgical review, ultrasound",
        cause="cholecystitis",
        step="ultrasound",
    ),
    "reported cholecystitis": Scenario(
        58,
        "ABD PAIN",
        {"1000": {"ultrasound": "IMPRESSION: Findings are consistent with acute cholecystitis."}},
        "urgent",
        "Urgent: surgical review",
        cause="cholecystitis",
        step="no_further_imaging",
        treatment="early_cholecystectomy",
    ),
    "acalculous cholecystitis": Scenario(
        67,
        "ABD PAIN, CONFUSED",
        {
            "0900": {"temperature": 38.9},
            "1000": {
                "ultrasound": "The gallbladder wall is thickened to 6 mm with pericholecystic fluid. No gallstones."
            },
        },
        "immediate",
        "Immediate: start antibiotics, surgical review",
        cause="cholecystitis",
        warnings="altered_mental_status",
    ),
    "perforation": Scenario(
        63,
        "ABD PAIN",
        {"1000": {"ct": "Perforation of the gallbladder fundus with an adjacent 4 cm abscess."}},
        "immediate",
        "Immediate: surgical review",
        cause="cholecystitis",
        step="no_further_imaging",
        warnings="perforation",
    ),
    "gangrene in an afebrile older patient": Scenario(
        85,
        "RUQ pain",
        {
            "0900": {"temperature": 36.8, "wbc": 19.6, "lactate": 3.4, "creatinine": 2.2},
            "1000": {"ultrasound": "Gallstones and a thick, irregular wall, consistent with gangrenous cholecystitis."},
        },
        "immediate",
        "Immediate: surgical review",
        step="no_further_imaging",
        cholecystitis_grade=3,
    ),
    "hypothermia after a normal temperature": Scenario(
        60,
        "ABD PAIN",
        {"0830": {"temperature": 36.4}, "1100": {"temperature": 34.8, "wbc": 24}},
        "urgent",
        "Urgent: ",
        warnings="systemic_illness",
    ),
    "fever that ended four days ago": Scenario(
        60,
        "ABD PAIN",
        {
            "0830": {"temperature": 38.9, "wbc": 15},
            DAY_2: {"temperature": 37.0},
            "20260305080000": {"temperature": 36.9},
            DAY_5: {"temperature": 36.8},
        },
        "routine",
        "Next: ",
    ),
    "new signs after a normal scan": Scenario(
        60,
        "ABD PAIN",
        {
            "0830": {"temperature": 36.8},
            "1000": {"ultrasound": "Normal gallbladder. No gallstones, wall thickening or sonographic Murphy sign."},
            DAY_5: {"temperature": 38.7, "murphy": "Positive"},
        },
        "urgent",
        "Urgent: ultrasound",
        step="ultrasound",
    ),
    "no gallbladder": Scenario(
        62,
        "ABD PAIN, s/p cholecystectomy",
        {"0900": {"temperature": 39.6, "wbc": 22, "rigidity": "Present"}},
        "immediate",
        "Immediate: surgical review",
        warnings="peritonitis systemic_illness",
    ),
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("biliary"), model="biliary") as client:
        yield client


@pytest.fixture(scope="module")
def console_client(api):
    return ConsoleClient(api.service, "clinician", "console clinician")


def build_result(patient, name, value, time):
    if name in STUDIES:
        return patient.build_result("18748-4^Report^LN", value, kind="TX", at=time, study=STUDIES[name])
    code, unit = MEASUREMENTS.get(name) or (SIGNS[name], "")
    return patient.build_result(code, value, unit, at=time, kind="ST" if isinstance(value, str) else "NM")


@pytest.mark.parametrize("name", SCENARIOS)
def test_advice_is_right_in_the_api_the_console_and_a_card(api, console_client, name):
    scenario = SCENARIOS[name]
    patient = Patient.create(born=f"{2026 - scenario.age}0101", sex="M", patient_class="I")
    api.send_and_advise(patient.build_registration(complaint=scenario.complaint))
    for time, results in scenario.results.items():
        api.send_and_advise(*(build_result(patient, *item, time) for item in results.items()))
    path = f"/encounters/{api.service.get_encounter_id(patient)}"

    advice = api.request("GET", f"/v1{path}/recommendation").json()
    card = api.get_card(build_patient_view(patient, encounter=True, birthDate=patient.born[:4]))
    actual = {
        "urgency": advice["urgency"],
        "cause": advice["differential"][0]["cause"],
        "step": advice["next_step"]["action"],
        "treatment": advice["treatment"]["action"],
        "cholecystitis_grade": advice["scores"]["tokyo_cholecystitis"]["grade"],
    }
    assert actual == {field: getattr(scenario, field) or value for field, value in actual.items()}
    codes = {warning["code"] for warning in advice["warnings"]}
    assert set(scenario.warnings.split()) <= codes
    assert not codes & {"unread_result", "discordant_imaging", "other_diagnosis_likely"}
    assert scenario.urgency != "routine" or not codes
    assert set(scenario.care.split()) <= {prompt["action"] for prompt in advice["care"]}
    assert ("gallbladder_absent" in advice["evidence"]) == (name == "no gallbladder")

    texts = [warning["text"] for warning in advice["warnings"]] + [
        CARE_LABELS[item["action"]] for item in advice["care"]
    ]
    texts += [advice["urgency_reason"], advice["next_step"]["reason"], advice["treatment"]["reason"]]
    assert card["indicator"] == INDICATORS[scenario.urgency]
    assert card["summary"].startswith(scenario.lead)
    assert [text for text in texts if escape_markdown(text) not in card["detail"]] == []
    if advised_order := MRCP if scenario.treatment == "ercp" else ULTRASOUND if scenario.step == "ultrasound" else None:
        call = build_order_sign(patient, advised_order)
        del call["prefetch"]["patient"]["birthDate"]
        assert [item.get("suggestions") for item in api.list_cards(call)] == [None] * (scenario.urgency == "immediate")

    page = extract_text(console_client.get(path))
    assert [text for text in (*texts, ACTION_LABELS[actual["treatment"]]) if text not in page] == []


@pytest.mark.parametrize(
    "segment",
    ["PV2|||^JAUNDICE", *(f"DG1|1||{code}^^I10|||A" for code in ("R17", "K83.09", "K80.50", "K85.10"))],
)
def test_biliary_registration_is_enrolled(api, console_client, segment):
    patient = Patient.create()
    api.send_and_advise(patient.build_adt("A04", segment, sent="0800"))
    path = f"/encounters/{api.service.get_encounter_id(patient)}"
    advice = api.request("GET", f"/v1{path}/recommendation").json()
    assert advice["status"] == "ready"
    assert escape_markdown(advice["next_step"]["reason"]) in api.get_card(build_patient_view(patient))["detail"]
    assert advice["next_step"]["reason"] in extract_text(console_client.get(path))
