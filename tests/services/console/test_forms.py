"""Stale forms, malformed values and markup injection."""

import random
import re
from html import unescape

import pytest
from msgspec import structs

from cholewise_model.catalog import FINDINGS
from cholewise_model.catalog.entries import FindingEntry, Measure
from cholewise_services.console import analyst, auditor, clinician, model_versions, practice
from cholewise_services.fhir import terms
from cholewise_services.usecases.audit import evaluation
from cholewise_store import schema
from tests.services.console.client import (
    ConsoleClient,
    admit_patient,
    extract_text,
    get_hidden_field,
    get_hidden_fields,
    select_rows,
)
from tests.support.messages import Patient

MARKUP = "\"'><x-injected>"
EDGE_CASE_VALUES = [
    "",
    "-1",
    "0",
    "nan",
    "inf",
    "1e999",
    "9" * 30,
    "{",
    "{}",
    '{"present":2}',
    '{"x":1}',
    "null",
    "é\u202e",
    MARKUP,
]
EDGE_CASE_VALUES += ["0001-01-01", "9999-12-31", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "x" * 3000]


def test_charted_temperature_is_overruled_only_on_explicit_request(service):
    patient, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")
    page = client.get(encounter_path)
    assert "Replace the charted 38.6 °C" in extract_text(page)
    client.post(f"{encounter_path}/findings", get_hidden_fields(page) | {"finding.temperature": "36.9"})
    assert service.get_evidence(patient)["temperature"] == 38.6
    form = get_hidden_fields(client.get(encounter_path)) | {"wrong.temperature": "on", "finding.temperature": ""}
    assert client.post(f"{encounter_path}/findings", form).status_code == 422
    client.post(f"{encounter_path}/findings", form | {"finding.temperature": "98.6", "degrees": "F"})
    assert service.get_evidence(patient)["temperature"] == 37
    timeline = ConsoleClient(service, "auditor").get(f"/choices/{service.get_encounter_id(patient)}")
    assert "overruling the feed’s 38.6" in extract_text(timeline)
    client.post(
        f"{encounter_path}/corrections",
        entry=get_hidden_field(client.get(encounter_path), "entry"),
        finding="temperature",
        version_count=1,
        remove="true",
    )
    assert service.get_evidence(patient)["temperature"] == 38.6


def test_entry_cannot_overrule_result_received_after_page_load(service):
    patient, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")
    stale_form = get_hidden_fields(client.get(encounter_path))
    service.send(
        patient.build_temperature(40, at="0930"),
        patient.build_wbc(20, at="0930"),
        patient.build_ultrasound("Gallstones."),
    )
    corrections = [
        {"wrong.temperature": "on", "finding.temperature": "37"},
        {"finding.wbc": "9"},
        {"finding.us_gallstones": "absent"},
    ]
    assert [
        client.post(f"{encounter_path}/findings", stale_form | correction).status_code for correction in corrections
    ] == [409] * 3
    assert client.post(f"{encounter_path}/findings", stale_form | {"finding.temperature": "37"}).status_code == 200
    current_form = get_hidden_fields(client.get(encounter_path))
    assert [
        client.post(f"{encounter_path}/findings", current_form | correction).status_code for correction in corrections
    ] == [200] * 3


def test_rejected_save_stores_no_finding(service):
    patient, encounter_path = admit_patient(service)
    service.enter_findings(patient, {"temperature": 39.5})
    form = {"wrong.temperature": "on", "finding.temperature": "40", "finding.guarding": "much"}
    assert ConsoleClient(service, "clinician").post(f"{encounter_path}/findings", form).status_code == 422
    assert service.get_evidence(patient)["temperature"] == 39.5


def test_new_catalog_findings_appear_on_the_forms_and_are_stored(service, monkeypatch):
    lab = FindingEntry(name="new_lab", label="New lab", kind="lab", measure=Measure("U/L", (0, 1e5)))
    vital_sign = structs.replace(lab, name="new_vital", label="New vital", kind="bedside", group="New", aggregate="min")
    for entry in (lab, vital_sign):
        monkeypatch.setitem(FINDINGS, entry.name, entry)
    _, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")
    for path in (encounter_path, "/what-if"):
        text = extract_text(client.get(path))
        assert "New lab U/L" in text
        assert "New New vital U/L" in text
    page = client.post(f"{encounter_path}/findings", {"finding.new_lab": "900", "finding.new_vital": "80"})
    assert "New lab Now 900 U/L" in extract_text(page)
    assert "New vital Lowest so far 80 U/L" in extract_text(page)


def test_age_can_be_entered_when_registration_lacks_it(service):
    (patient, encounter_path), (_, registered) = admit_patient(service, born=""), admit_patient(service)
    client = ConsoleClient(service, "clinician")
    assert ['name="finding.age"' in client.get(path).text for path in (encounter_path, registered)] == [True, False]
    client.post(f"{encounter_path}/findings", {"finding.age": "70"})
    assert service.get_recommendation(patient).evidence["age"].value == 70


@pytest.mark.parametrize("event", ["A45", "A47"])
def test_form_is_rejected_after_visit_moves_to_another_patient(service, event):
    patient, encounter_path = admit_patient(service)
    outcome = f"/outcomes/{service.get_encounter_id(patient)}"
    clinician_client, auditor_client = ConsoleClient(service, "clinician"), ConsoleClient(service, "auditor")
    page = clinician_client.get(encounter_path)
    assert page.text.count(f'action="/console{encounter_path}/') == page.text.count('name="patient"')
    posts = [
        (clinician_client, f"{encounter_path}/findings", get_hidden_fields(page) | {"finding.guarding": "present"}),
        (clinician_client, f"{encounter_path}/decisions", get_hidden_fields(page) | {"test": "ultrasound"}),
        (clinician_client, f"{encounter_path}/enrollment", get_hidden_fields(page) | {"enrolled": "false"}),
        (
            auditor_client,
            outcome,
            get_hidden_fields(auditor_client.get(outcome)) | {"source": "review", "recurrence": "true"},
        ),
    ]
    service.send(patient.copy_with(mrn=Patient.create().mrn).build_identity_change(event, patient))
    assert [client.post(path, form).status_code for client, path, form in posts] == [409] * 4
    current_hash = get_hidden_field(clinician_client.get(encounter_path), "patient")
    assert [client.post(path, form, patient=current_hash).status_code for client, path, form in posts] == [200] * 4


def send_before_next_write(service, monkeypatch, message):
    writer = service.context.writer

    def send_then_write(job):
        del writer.write
        service.send(message)
        return writer.write(job)

    monkeypatch.setitem(vars(writer), "write", send_then_write)


@pytest.mark.parametrize(
    ("role", "path", "action", "fields"),
    [
        ("clinician", "/encounters/{}", "/findings", {"finding.guarding": "present"}),
        ("clinician", "/encounters/{}", "/decisions", {"test": "ultrasound"}),
        ("clinician", "/encounters/{}", "/enrollment", {"enrolled": "false"}),
        ("auditor", "/outcomes/{}", "", {"source": "review", "recurrence": "true"}),
    ],
)
def test_form_is_rejected_if_visit_moves_just_before_write(service, monkeypatch, role, path, action, fields):
    patient, _ = admit_patient(service)
    client, encounter_path = ConsoleClient(service, role), path.format(service.get_encounter_id(patient))
    form = get_hidden_fields(client.get(encounter_path)) | fields
    send_before_next_write(
        service, monkeypatch, patient.copy_with(mrn=Patient.create().mrn).build_identity_change("A45", patient)
    )
    response = client.post(encounter_path + action, form)
    assert (response.status_code, "another record number" in extract_text(response)) == (409, True)


def test_result_received_just_before_write_is_not_overruled(service, monkeypatch):
    patient, encounter_path = admit_patient(service)
    client = ConsoleClient(service, "clinician")
    form = get_hidden_fields(client.get(encounter_path)) | {"finding.wbc": "9"}
    send_before_next_write(service, monkeypatch, patient.build_wbc(20, at="0930"))
    assert client.post(f"{encounter_path}/findings", form).status_code == 409
    assert service.get_evidence(patient)["wbc"] == 20


def test_console_and_cards_offer_same_override_reasons(service):
    _, encounter_path = admit_patient(service)
    html = unescape(ConsoleClient(service, "clinician").get(encounter_path).text)
    offered = re.findall(r'<option value="([a-z_]+)">(.*?)<', re.search(r'name="reason_code".*', html)[0])
    assert dict(offered) == terms.OVERRIDE_REASONS


def test_stored_markup_is_escaped_on_every_page(service):
    patient, encounter_path = admit_patient(service, **dict.fromkeys(("mrn", "visit", "name", "authority"), MARKUP))
    report = patient.build_ultrasound(f"Gallstones are present {MARKUP}.")
    service.send(report, patient.build_wbc(MARKUP), patient.build_result(f"{MARKUP}^{MARKUP}^L", 3, at="0940"))
    service.compute_pending_advice()
    clinician_client, auditor_client, admin_client = (
        ConsoleClient(service, role, MARKUP + role) for role in ("clinician", "auditor", "admin")
    )
    encounter_id, (message,) = service.get_encounter_id(patient), select_rows(service, schema.messages, "id")[-1]
    clinician_client.post(
        f"{encounter_path}/decisions",
        advice=get_hidden_field(clinician_client.get(encounter_path), "advice"),
        test="ct",
        reason=MARKUP,
    )
    auditor_client.post(f"/outcomes/{encounter_id}", source="review", recurrence="true", note=MARKUP)
    pages = [clinician_client.get(path) for path in ("/worklist", encounter_path, f"{encounter_path}/what-if")]
    pages += [
        auditor_client.get(path)
        for path in ("/choices", f"/choices/{encounter_id}", f"/choices/{encounter_id}/readers", "/trail")
    ]
    pages += [auditor_client.post("/search", number=MARKUP), auditor_client.get(f"/outcomes/{encounter_id}")]
    pages += [admin_client.get(path) for path in ("/problems", "/unmapped", "/messages", f"/messages/{message}")]
    for page in pages:
        main_html = page.text.partition("<main")[2]
        assert (page.status_code, "&lt;x-injected" in main_html, "<x-injected" in page.text) == (200, True, False), (
            page.url
        )


def test_edge_case_form_values_cause_no_server_error(service):
    patient, _ = admit_patient(service)
    valid_fields = {"test": "ultrasound", "source": "review", "recurrence": "true", "percent": "50", "number": "1"}
    findings = [f"finding.{name}" for name in ("age", "sex", "temperature", "wbc", "guarding", "cholecystitis", "x")]
    fields = {
        "findings": [*findings, "degrees", "wrong.x", "wrong.wbc", "seen.wbc", "patient"],
        "corrections": ["entry", "finding", "value", "version_count", "remove"],
        "what-if": [*findings, "degrees", "aversions.recurrence", "aversions.x", "aversions."],
        "decisions": ["advice", "test", "treatment", "reason", "reason_code", "decided_at"],
        "export": list(evaluation.Selection.__struct_fields__),
    }
    other_fields = [
        "enrolled",
        "reason",
        "note",
        "source",
        "diagnosis.x",
        "percent",
        "model",
        "cursor",
        "visit",
        "number",
    ]
    rng = random.Random(1)
    for role, modules in (
        ("clinician", [clinician, practice]),
        ("auditor", [auditor]),
        ("admin", [analyst, model_versions]),
    ):
        client = ConsoleClient(service, role)
        for route in (route for module in modules for route in module.router.routes if "POST" in route.methods):
            path = route.path.removeprefix("/console").format(
                id=service.get_encounter_id(patient), key="frail", entry=1
            )
            for name in fields.get(path.rpartition("/")[2], other_fields):
                if path in ("/trail", "/evaluation/report"):  # the first reads no field; the second reads the export's
                    continue
                for value in rng.sample(EDGE_CASE_VALUES, 1):
                    page = client.post(path, valid_fields | {name: value})
                    assert page.status_code < 500, (path, name, value)
                    assert "<x-injected" not in page.text
