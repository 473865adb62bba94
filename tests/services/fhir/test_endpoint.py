"""The endpoint at /fhir. Every response is validated by fhir.resources, whose R4B has R4's elements."""

from datetime import UTC, datetime, timedelta

import pytest
from fhir.resources.R4B import get_fhir_model_class
from fhirpy import SyncFHIRClient
from fhirpy.base.exceptions import BaseFHIRError, ResourceNotFound

from cholewise_store.schema import audit, servings
from tests.support.card_rules import assert_no_empty_values
from tests.support.ehr import PUBLIC_URL
from tests.support.messages import Patient

SYSTEM = "urn:oid:2.999.1"


def request_resource(api, path, token="clinician", status=200, method="GET", **options):
    response = api.request(method, f"/fhir/{path}", token, **options)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/fhir+json"), response.text
    resource = response.json()
    assert (resource["resourceType"] == "OperationOutcome") == (status >= 400)
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert_no_empty_values(resource)
    return resource


def search_resources(api, resource_type, parameters, token="clinician"):
    bundle = request_resource(api, resource_type, token, params=parameters)
    return [entry["resource"] for entry in bundle.get("entry", ())]


def list_visits(api, identifier):
    resources = search_resources(api, "RiskAssessment", {"patient.identifier": identifier})
    return [resource["encounter"]["identifier"]["value"] for resource in resources]


def test_independent_client_reads_searches_and_pages_over_a_socket(embedded, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    first = Patient.create()
    second = first.copy_with(visit=f"{first.visit}B")
    embedded.send(first.build_registration(), first.build_discharge(), second.build_registration("20260402080000"))
    embedded.wait_until_idle()
    clinician, auditor = (
        SyncFHIRClient(f"{embedded.url}/fhir", f"Bearer {embedded.tokens[role]}") for role in ("clinician", "auditor")
    )
    assert clinician.execute("metadata", method="get")["fhirVersion"] == "4.0.1"
    search = clinician.resources("RiskAssessment").search(patient__identifier=f"GENERAL|{first.mrn}")
    assessments = search.limit(1).fetch_all()
    assert [item.get_by_path("encounter.identifier.value") for item in assessments] == [second.visit, first.visit]
    assert search.count() == 2
    assert clinician.reference("RiskAssessment", assessments[0].id).to_resource() == assessments[0]
    events = auditor.resources("AuditEvent").search(subtype="advice.served").limit(2).fetch_all()
    assert [event.get_by_path("agent.0.name") for event in events] == ["test clinician"] * 3
    with pytest.raises(ResourceNotFound):
        clinician.reference("RiskAssessment", "encounter-999999").to_resource()
    with pytest.raises(BaseFHIRError):
        clinician.resources("AuditEvent").fetch()


def test_metadata_needs_no_token(api):
    statement = request_resource(api, "metadata", None)
    assert statement["implementation"]["url"] == f"{PUBLIC_URL}/fhir"
    assert [resource["type"] for resource in statement["rest"][0]["resource"]] == ["RiskAssessment", "AuditEvent"]


def test_every_form_of_search_and_read_is_a_serving(each_api):
    api, patient = each_api, each_api.admit_patient()
    identifier = f"{SYSTEM}|{patient.mrn}"
    (resource,) = search_resources(api, "RiskAssessment", {"subject:identifier": identifier})
    bundle = request_resource(api, "RiskAssessment/_search", method="POST", data={"patient.identifier": identifier})
    assert (bundle["total"], bundle["entry"][0]["resource"]) == (1, resource)
    assert bundle["entry"][0]["fullUrl"] == f"{PUBLIC_URL}/fhir/RiskAssessment/{resource['id']}"
    assert request_resource(api, f"RiskAssessment/{resource['id']}") == resource
    assert [(row.channel, row.status) for row in api.select_rows(servings, patient)] == [("fhir", "ready")] * 3


def test_identifier_never_matches_another_authority(api):
    ours = api.admit_patient()
    for resource_type, role in (("RiskAssessment", "clinician"), ("AuditEvent", "auditor")):
        for identifier in (ours.mrn, f"|{ours.mrn}"):
            outcome = request_resource(api, resource_type, role, 400, params={"patient.identifier": identifier})
            assert "system|value" in outcome["issue"][0]["diagnostics"]
    other = api.admit_patient(mrn=ours.mrn, authority="OTHER")
    for system, expected in ((SYSTEM, [ours.visit]), ("OTHER", [other.visit]), ("urn:oid:2.999.7", [])):
        assert list_visits(api, f"{system}|{ours.mrn}") == expected


def test_retired_number_finds_the_survivor_and_separators_can_be_escaped(api):
    retired = api.admit_patient()
    survivor = retired.copy_with(mrn=f"{retired.mrn},1")
    api.send_and_advise(survivor.build_registration(), survivor.build_identity_change("A40", retired))
    assert list_visits(api, f"{SYSTEM}|{retired.mrn}") == [retired.visit]
    assert list_visits(api, rf"{SYSTEM}|{retired.mrn}\,1") == [retired.visit]


def test_stale_advice_is_never_served(api):
    patient = api.admit_patient()
    encounter_id = api.service.get_encounter_id(patient)
    advice_id = api.request("GET", f"/v1/encounters/{encounter_id}/risk-assessment").json()["id"]
    assert request_resource(api, f"RiskAssessment/{advice_id}")["status"] == "final"
    api.service.send(patient.build_wbc(19))
    (pending,) = search_resources(api, "RiskAssessment", {"patient.identifier": f"{SYSTEM}|{patient.mrn}"})
    assert (pending["status"], "prediction" in pending) == ("registered", False)
    request_resource(api, f"RiskAssessment/{advice_id}", status=410)
    api.service.compute_pending_advice()
    request_resource(api, f"RiskAssessment/{advice_id}", status=410)
    assert request_resource(api, f"RiskAssessment/{pending['id']}")["status"] == "final"


def test_silent_mode_shows_no_advice(silent_api):
    patient = silent_api.admit_patient({"rigidity": "present"})
    (resource,) = search_resources(silent_api, "RiskAssessment", {"patient.identifier": f"{SYSTEM}|{patient.mrn}"})
    assert request_resource(silent_api, f"RiskAssessment/{resource['id']}") == resource
    assert (resource["status"], {"meta", "prediction", "mitigation"} & set(resource)) == ("cancelled", set())
    assert "rigidity" not in str(resource).lower()
    computed = next(row for row in silent_api.select_rows(audit, patient) if row.action == "advice.computed")
    request_resource(silent_api, f"RiskAssessment/advice-{computed.id}", status=410)


def test_audit_events_are_filtered_and_paged(each_api):
    api, patient = each_api, each_api.admit_patient()
    (assessment,) = search_resources(api, "RiskAssessment", {"patient.identifier": f"{SYSTEM}|{patient.mrn}"})
    rows = api.select_rows(audit, patient)
    by_patient = {"patient.identifier": f"{SYSTEM}|{patient.mrn}"}
    path, events = f"AuditEvent?entity=RiskAssessment/{assessment['id']}&_count=2", []
    while path:
        bundle = request_resource(api, path, "auditor")
        events += [entry["resource"] for entry in bundle["entry"]]
        path = next((link["url"].partition("/fhir/")[2] for link in bundle["link"] if link["relation"] == "next"), None)
    assert [event["id"] for event in events] == [str(row.id) for row in reversed(rows)]
    assert search_resources(api, "AuditEvent", by_patient, "auditor") == events
    assert request_resource(api, f"AuditEvent/{events[0]['id']}", "auditor") == events[0]
    served = by_patient | {"subtype": "advice.served", "agent-name": "test clinician"}
    (event,) = search_resources(api, "AuditEvent", served, "auditor")
    yesterday = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%dT%H:%M}"
    for date, count in (
        (event["recorded"][:10], 1),
        (f"le{event['recorded']}", 1),
        (f"gt{event['recorded']}", 0),
        (f"lt{yesterday}+02:00", 0),
    ):
        assert len(search_resources(api, "AuditEvent", served | {"date": date}, "auditor")) == count
    assert search_resources(api, "AuditEvent", {"patient.identifier": f"{SYSTEM}|unknown"}, "auditor") == []
    assert search_resources(api, "AuditEvent", {}, "auditor")[0]["subtype"][0]["code"] == "audit.read"


@pytest.mark.parametrize(
    ("path", "token", "status"),
    [
        ("RiskAssessment?patient.identifier=GENERAL|1", None, 401),
        ("RiskAssessment?patient.identifier=GENERAL|1", "auditor", 403),
        ("AuditEvent", "clinician", 403),
        ("RiskAssessment", "clinician", 400),
        ("RiskAssessment?patient=Patient/1", "clinician", 400),
        ("RiskAssessment?patient.identifier=GENERAL|", "clinician", 400),
        ("RiskAssessment?patient.identifier=1,2", "clinician", 400),
        ("RiskAssessment?patient.identifier=%00", "clinician", 400),
        ("RiskAssessment?patient.identifier=GENERAL|1&_count=-1", "clinician", 400),
        ("RiskAssessment?patient.identifier=GENERAL|1&_format=xml", "clinician", 406),
        ("RiskAssessment/advice-999999999", "clinician", 404),
        ("RiskAssessment/x", "clinician", 404),
        ("AuditEvent?date=2026-13-01", "auditor", 400),
        ("AuditEvent?entity=7", "auditor", 400),
        ("AuditEvent/999999999", "auditor", 404),
        ("AuditEvent/x", "auditor", 404),
        ("Patient/1", "clinician", 404),
    ],
)
def test_errors_are_operation_outcomes(api, path, token, status):
    request_resource(api, path, token, status)


def test_writes_and_other_search_bodies_are_rejected(api):
    request_resource(api, "RiskAssessment/encounter-1", status=405, method="DELETE")
    request_resource(api, "RiskAssessment/_search", status=415, method="POST", json={"patient.identifier": "1"})
    request_resource(api, "RiskAssessment/_search", status=413, method="POST", data={"_format": "x" * 20_000})
