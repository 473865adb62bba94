"""The encounter page's advice, bedside entries and decisions."""

import re

import pytest

from cholewise_services.console.finding_fields import parse_field
from cholewise_services.usecases.clinical import bedside, choices
from cholewise_store import schema
from tests.services.console.client import ConsoleClient, admit_patient, extract_text, get_hidden_fields, select_rows
from tests.support.deployment import ROOT

POSITIVE = "Gallstones are present. The gallbladder wall is thickened. Positive sonographic Murphy sign."


def save_findings(client, path, form=None, **findings):
    """Post `findings` with `form`, or with the hidden fields of a freshly loaded page."""
    fields = {f"finding.{name}": value for name, value in findings.items()}
    return client.post(f"{path}/findings", (form or get_hidden_fields(client.get(path))) | fields)


def correct_entry(client, path, entry, **fields):
    form = {"entry": entry.id, "finding": entry.finding, "version_count": len(entry.versions)}
    return client.post(f"{path}/corrections", form | fields)


def list_entries(service, patient, finding):
    entries = service.call(bedside.list_entries, service.get_encounter_id(patient))
    return [entry for entry in entries if entry.finding == finding]


def test_cholangitis_page_leads_with_urgency_and_shows_criteria(biliary_service):
    biliary_service.send(*(path.read_bytes() for path in sorted((ROOT / "examples/cholangitis").iterdir())))
    biliary_service.compute_pending_advice()
    client = ConsoleClient(biliary_service, "clinician")
    page = client.get(re.search(r'href="/console(/encounters/\d+)"', client.home.text)[1])
    text = extract_text(page)
    parts = [
        "Immediate",
        "Do now",
        "Start antibiotics",
        "Treatment ERCP",
        "Differential Cholangitis",
        "Reasons",
        "Bedside",
    ]
    assert sorted(parts, key=text.index) == parts
    assert re.search(
        r"Cholangitis \(Tokyo 2018\) Definite.* Met .*Dilated bile duct.* Unknown .*Source: Kiriyama", text
    )
    assert "cannot see cholangitis" not in text
    assert 1 <= page.text.partition('id="group-1"')[0].count('class="field"') <= 5


@pytest.mark.parametrize(("born", "findings"), [("20160101", {}), ("19600101", {"gallbladder_absent": "present"})])
def test_child_and_patient_without_gallbladder_get_urgency_and_warnings(service, born, findings):
    patient, path = admit_patient(service, born=born)
    service.enter_findings(patient, {"rigidity": "present", **findings})
    service.compute_pending_advice()
    assert re.search("Immediate .* Warnings Peritonitis", extract_text(ConsoleClient(service, "clinician").get(path)))


def test_result_series_omits_retracted_result(service):
    patient, path = admit_patient(service)
    service.send(patient.build_wbc(16, at="1000"), patient.build_wbc(30, at="1100", order="L2"))
    service.send(patient.build_wbc(30, at="1100", order="L2", status="W", issued="1110"))
    text = extract_text(ConsoleClient(service, "clinician").get(path))
    assert "↑ Rising 12.6 2026-03-02 09:00 UTC 16 2026-03-02 10:00 UTC Bedside" in text


def test_correcting_one_entry_keeps_a_colleagues(each_service):
    patient, path = admit_patient(each_service)
    first, second = ConsoleClient(each_service, "clinician", "Dr A"), ConsoleClient(each_service, "clinician", "Dr B")
    save_findings(second, path, temperature="39,2")
    save_findings(first, path, temperature="41.0")
    _, mistyped = list_entries(each_service, patient, "temperature")
    pages = [correct_entry(first, path, mistyped, value="37") for _ in range(2)]
    assert each_service.get_evidence(patient)["temperature"] == 39.2
    assert re.search(r"Entered as 41 °C by Dr A, \S+ \S+ UTC Corrected to 37 °C by Dr A", extract_text(pages[1]))
    true_entry, corrected = list_entries(each_service, patient, "temperature")
    assert [version.value for version in corrected.versions] == [41, 37]

    stale = correct_entry(second, path, mistyped, remove="true")
    assert (stale.status_code, "Dr A has changed this entry to 37 °C" in extract_text(stale)) == (409, True)
    assert [correct_entry(second, path, true_entry, remove="true").status_code for _ in range(2)] == [200, 200]
    assert each_service.get_evidence(patient) == {"ruq_pain": "present", "temperature": 38.6, "wbc": 12.6}


def test_corrected_entry_does_not_outrank_a_later_one(service):
    patient, _ = admit_patient(service)
    for value in ("unsure", "present"):
        service.enter_findings(patient, {"rigidity": value})
    earlier, _ = list_entries(service, patient, "rigidity")
    service.call(
        bedside.correct_entry, service.get_encounter_id(patient), bedside.EntryCorrection(earlier.id, "absent")
    )
    assert service.get_evidence(patient)["rigidity"] == "present"


def test_each_overruling_replaces_the_charted_value_in_use_once(service):
    patient, path = admit_patient(service)
    service.send(patient.build_temperature(40, at="0840"))
    client = ConsoleClient(service, "clinician")
    for expected in (38.6, 37):
        form = get_hidden_fields(client.get(path)) | {"wrong.temperature": "on"}
        assert [save_findings(client, path, form, temperature="37").status_code for _ in range(2)] == [200, 200]
        assert service.get_evidence(patient)["temperature"] == expected


def test_stale_form_cannot_replace_a_colleagues_finding(service):
    patient, path = admit_patient(service)
    first, second = ConsoleClient(service, "clinician", "Dr A"), ConsoleClient(service, "clinician", "Dr B")
    stale_form = get_hidden_fields(first.get(path))
    save_findings(second, path, rigidity="present")
    response = save_findings(first, path, stale_form, rigidity="absent", guarding="present")
    assert (response.status_code, "now present (bedside: Dr B)" in extract_text(response)) == (409, True)
    assert "guarding" not in service.get_evidence(patient)
    save_findings(first, path, stale_form, rigidity="", guarding="present")
    assert service.get_evidence(patient).items() >= {"rigidity": "present", "guarding": "present"}.items()


@pytest.mark.parametrize("fields", [{}, {"observed_at": "2026-03-02T10:20:00Z"}])
def test_formal_report_outranks_earlier_verbal_read_and_can_be_overruled(service, fields):
    patient, _ = admit_patient(service)
    service.enter_findings(patient, {"us_gallstones": "absent"}, **fields)
    service.send(patient.build_ultrasound(POSITIVE, at="1000", issued="1100"))
    advice = service.get_recommendation(patient)
    assert advice.evidence["us_gallstones"].value == "present"
    assert [conflict.other.value for conflict in advice.explanation.conflicts] == ["absent"]
    service.enter_findings(patient, {"us_gallstones": "absent"})
    assert service.get_evidence(patient)["us_gallstones"] == "absent"


def test_repeated_writes_are_stored_once(each_service):
    _, path = admit_patient(each_service)
    client = ConsoleClient(each_service, "clinician")
    form = get_hidden_fields(client.get(path))
    for target, fields, table, expected_count in (
        (f"{path}/decisions", {"test": "ct", "reason": "Why"}, schema.decisions, 1),
        (
            f"{path}/findings",
            {"finding.guarding": "present", "finding.temperature": "37", "finding.alt": "9"},
            schema.observations,
            3,
        ),
        (f"{path}/enrollment", {"enrolled": "false"}, schema.observations, 1),
        ("/lab-test/frail", {"percent": 50, "test": "ct", "treatment": "observe"}, schema.estimates, 1),
    ):
        row_count = each_service.count_rows(table)
        assert [client.post(target, form | fields).status_code for _ in range(2)] == [200, 200]
        assert each_service.count_rows(table) == row_count + expected_count, target


def test_api_retry_returns_the_original_decision_but_a_change_of_mind_is_stored(service):
    patient, _ = admit_patient(service)
    service.get_recommendation(patient)
    encounter_id = service.get_encounter_id(patient)
    ids = [
        service.call(choices.record_decisions, encounter_id, choices.Choice(test, reason="Why"))[0].id
        for test in ("ct", "ct", "hida", "ct")
    ]
    assert ids[0] == ids[1]
    assert select_rows(service, schema.decisions, "choice") == [("ct",), ("hida",), ("ct",)]


def test_second_physicians_decision_is_shown_beside_the_first(service):
    _, path = admit_patient(service)
    for name, test in (("Dr A", "ultrasound"), ("Dr B", "ct")):
        client = ConsoleClient(service, "clinician", name)
        page = client.get(path)
        assert "Accept: Ultrasound" in page.text
        page = client.post(f"{path}/decisions", get_hidden_fields(page), test=test, reason_code="other")
    assert re.search("Accepted: Ultrasound.*Dr A.*Chosen: CT.*Dr B", extract_text(page))
    assert "Ultrasound Chosen: CT ✓ Chosen" in extract_text(client.get("/worklist"))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("temperature", "38,6", 38.6), ("lipase", "4,800", 4800), ("wbc", "12,600", 12.6), ("crp", "<0,5", "<0.5")],
)
def test_number_with_comma_is_read(name, text, expected):
    assert parse_field(name, text) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"finding.wbc": "12600"}, "White count cannot be '12600'. Enter a number from 0 to 1000 ×10³/µL."),
        (
            {"finding.temperature": "38", "degrees": "F"},
            "Temperature cannot be '38'. Enter a number from 68 to 114.8 °F.",
        ),
        ({"finding.platelets": "4,000"}, "Platelets: '4,000' is ambiguous."),
    ],
)
def test_error_names_label_and_unit(service, fields, expected):
    assert expected in extract_text(ConsoleClient(service, "clinician").post("/what-if", fields))


def test_vignette_compares_the_most_likely_cause(biliary_service):
    answer = {"percent": 5, "test": "mri", "treatment": "ercp", "cause": "hepatitis"}
    page = ConsoleClient(biliary_service, "clinician").post("/lab-test/fever-and-jaundice", answer)
    assert "Most likely cause Hepatitis Cholangitis" in extract_text(page)


def test_api_lists_and_corrects_bedside_entries(api):
    patient = api.admit_patient({"temperature": 41})
    path = f"/v1/encounters/{api.service.get_encounter_id(patient)}"
    entry = api.request("GET", f"{path}/observations").json()["items"][-1]
    other_path = f"/v1/encounters/{api.service.get_encounter_id(api.admit_patient())}"
    body = {"entry": entry["id"], "value": 37}
    assert [api.request("POST", f"{item}/corrections", json=body).status_code for item in (other_path, path)] == [
        404,
        200,
    ]
    assert api.service.get_evidence(patient)["temperature"] == 37
    api.enter_findings(patient, {"temperature": None})
    versions = api.request("GET", f"{path}/observations").json()["items"][-1]["versions"]
    assert [version["value"] for version in versions] == [41, 37, None]
