"""The contract of CDS Hooks 2.0: discovery, calls and cards."""

import copy
import re
import threading
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cholewise_model.catalog import EXAMINATIONS, TREATMENTS
from cholewise_model.recommendation import WarningCode
from cholewise_services.api import cds_hooks
from cholewise_services.cds_hooks.identifiers import get_card_topic
from cholewise_services.fhir import terms
from cholewise_services.terminology.vocabulary import CODES
from cholewise_services.usecases.clinical.choices import ReasonCode
from cholewise_store.schema import audit, servings
from tests.support.card_rules import assert_no_empty_values
from tests.support.ehr import (
    CT,
    INFLAMED,
    POSITIVE,
    SELECT,
    SIGN,
    ULTRASOUND,
    VIEW,
    build_acceptance,
    build_order_select,
    build_override,
    build_patient_view,
)
from tests.support.messages import Patient

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def list_actions(card):
    return [
        (item["type"], item.get("resourceId")) for entry in card.get("suggestions", ()) for item in entry["actions"]
    ]


def test_discovery_lists_every_hook_with_prefetch_templates(api):
    discovery = api.request("GET", "/cds-services").json()
    assert_no_empty_values(discovery)
    paths = {item["hook"]: f"/cds-services/{item['id']}" for item in discovery["services"]}
    assert paths == {"patient-view": VIEW, "order-select": SELECT, "order-sign": SIGN}
    for service in discovery["services"]:
        assert set(service) == {"hook", "id", "title", "description", "prefetch", "usageRequirements"}
        assert service["prefetch"] == {
            "patient": "Patient/{{context.patientId}}",
            "encounter": "Encounter/{{context.encounterId}}",
        }


def test_card_has_advice_draft_order_and_link_and_is_recorded_as_served(each_api):
    patient = each_api.admit_patient()
    card = each_api.get_card(build_patient_view(patient, encounter=True))
    (serving,) = each_api.select_rows(servings, patient)
    assert (serving.card, serving.channel, serving.actor) == (card["uuid"], "cds_hooks", "test clinician")
    probability = each_api.service.get_recommendation(patient).probabilities["cholecystitis"]
    assert card["summary"] == f"Next: ultrasound, pregnancy test. Cholecystitis {probability:.0%}."
    assert card["indicator"] == "info"
    order = card["suggestions"][0]["actions"][0]["resource"]
    assert (order["subject"], order["encounter"]) == ({"reference": "Patient/p1"}, {"reference": "Encounter/e1"})
    assert order["code"]["coding"] == ULTRASOUND["coding"]
    assert card["links"][0]["url"].endswith(f"/cholewise/console/encounters/{serving.encounter_id}")


def test_card_lists_warnings_first_and_limits_summary_length(api):
    patient = api.admit_patient({"rigidity": "present", "guarding": "present", "temperature": 39.4, "wbc": 19})
    api.send_and_advise(patient.build_wbc(12, unit="furlongs"))
    card, warnings = api.get_card(build_patient_view(patient)), api.service.get_recommendation(patient).warnings
    assert len(warnings) >= 3
    assert card["indicator"] == "critical"
    assert card["summary"].startswith("Immediate: surgical review, start antibiotics, ultrasound")
    assert "Possible peritonitis." in card["summary"]
    assert card["detail"].split("\n\n")[: len(warnings)] == [
        f"**Warning:** {terms.escape_markdown(warning.text)}" for warning in warnings
    ]


def test_every_warning_and_reason_has_label_and_codes_round_trip():
    assert set(terms.HEADLINES) == set(get_args(WarningCode))
    assert set(terms.OVERRIDE_REASONS) == set(get_args(ReasonCode))
    assert terms.ORDERS.keys() == {*EXAMINATIONS, *TREATMENTS} - {"observe"}
    for action, order in terms.ORDERS.items():
        (name,) = CODES[{"LN": "loinc", "SCT": "snomed", "CPT": "cpt"}[terms.V2_SYSTEMS[order.system]]][order.code]
        assert action.endswith(name)
    assert all(CODES["snomed"][code] == (disease,) for disease, code in terms.DISEASE_CODES.items())


def test_card_uuids_stored_by_the_first_release_keep_their_topic():
    topics = [get_card_topic(f"7c9e6679-7425-40de-944b-e07fc1f90ae{digit}") for digit in range(5)]
    assert topics == ["chart", "ultrasound", "ct", "hida", "mri"]


def test_report_markup_is_escaped(api):
    patient = api.admit_patient()
    api.send_and_advise(patient.build_ultrasound("Gallstones are present <img src=x> ![a](b) [c](d) `e` *f*"))
    html = GFM.render(api.get_card(build_patient_view(patient))["detail"])
    assert "&lt;img src=x&gt; ![a](b) [c](d) `e` *f*" in html
    assert set(re.findall(r"<(\w+)", html)) == {"p", "strong", "ul", "li"}


@settings(derandomize=True, max_examples=100, database=None)
@given(
    st.lists(st.sampled_from([*"\\`*_[]()<>&#!|~$:;@.-= \n\ra1", "&amp;", "www.", "http://", "\n\n# "])).map("".join)
)
def test_escaped_markdown_renders_as_original_text(text):
    escaped = terms.escape_markdown(f"a {text}")
    (token,) = GFM.parse(escaped)[1].children
    assert (token.type, token.content.replace("\u2060", "")) == ("text", " ".join(f"a {text}".split()))
    assert not re.search(r"www\.|\w://|\w@", escaped)


def test_no_card_is_served_without_advice(api, silent_api):
    other_complaint, child = Patient.create(), api.admit_patient(born="20200101")
    api.send_and_advise(other_complaint.build_registration(complaint="ANKLE INJURY"))
    in_trial = silent_api.admit_patient({"rigidity": "present"})
    for service, patient in ((api, other_complaint), (api, child), (silent_api, in_trial)):
        assert service.get_card(build_patient_view(patient, birthDate=patient.born[:4])) is None
        assert service.select_rows(servings, patient) == []
    assert silent_api.get_card(build_order_select(in_trial, CT)) is None
    assert [row.detail for row in silent_api.select_rows(audit, in_trial) if row.action == "card.withheld"] == [
        "withheld"
    ] * 2


def test_hook_withholds_stale_advice_and_waits_for_update(api, monkeypatch):
    patient = api.admit_patient(INFLAMED)
    api.service.send(patient.build_ultrasound(POSITIVE))
    assert api.get_card(build_patient_view(patient)) is None
    assert api.select_rows(servings, patient) == []
    monkeypatch.setattr(cds_hooks, "WAIT_SECONDS", 30)
    worker = threading.Timer(0.1, api.service.compute_pending_advice)
    worker.start()
    assert "**Treatment: early cholecystectomy.**" in api.get_card(build_patient_view(patient))["detail"]
    worker.join()


def test_ended_encounter_has_no_suggestions(api):
    patient = api.admit_patient()
    api.send_and_advise(patient.build_discharge())
    card = api.get_card(build_patient_view(patient, encounter=True))
    assert "has ended" in card["summary"]
    assert "suggestions" not in card
    assert api.get_card(build_order_select(patient, CT)) is None


@pytest.mark.parametrize(
    "code",
    [ULTRASOUND, {"text": "CT head"}, {"text": "Lipase"}, {}, {"coding": [{"system": "urn:x", "code": "IMG1204"}]}],
)
def test_order_select_returns_no_card_for_advised_or_unrelated_order(api, code):
    patient = api.admit_patient()
    assert api.get_card(build_order_select(patient, code, CT)) is None
    assert api.select_rows(servings, patient) == []


@pytest.mark.parametrize(
    "code",
    [CT, {"text": "CT abdomen & pelvis"}, {"coding": [{"system": "urn:x", "code": "9|^", "display": "HIDA scan"}]}],
)
def test_order_select_offers_to_replace_a_study_that_is_not_advised(api, code):
    patient = api.admit_patient()
    assert list_actions(api.get_card(build_order_select(patient, code))) == [
        ("create", None),
        ("delete", "ServiceRequest/o0"),
    ]
    assert list_actions(api.get_card(build_order_select(patient, code, ULTRASOUND))) == [
        ("delete", "ServiceRequest/o0")
    ]


def test_order_select_never_offers_to_remove_a_study_from_a_patient_with_a_warning(api):
    patient = api.admit_patient({"rigidity": "present"})
    assert "suggestions" not in api.get_card(build_order_select(patient, CT))
    assert list_actions(api.get_card(build_order_select(patient, {"text": "HIDA"}))) == [("create", None)]


def test_order_select_warns_about_advised_study(api):
    patient = api.admit_patient()
    api.send_and_advise(patient.build_ultrasound("Multiple gallstones. Positive sonographic Murphy sign."))
    card = api.get_card(build_order_select(patient, {"text": "HIDA"}))
    assert card["summary"].endswith("Exclude pregnancy first. Read this before ordering HIDA scan.")
    api.enter_findings(patient, {"pregnant": "absent"})
    assert api.get_card(build_order_select(patient, {"text": "HIDA"})) is None


@pytest.mark.parametrize(
    ("patient_fields", "findings", "expects_warning"),
    [
        ({}, {}, True),
        ({}, {"ruq_pain": None}, True),
        ({}, {"pregnant": "unsure"}, True),
        ({}, {"pregnant": "absent"}, False),
        ({}, {"age": 55}, False),
        ({"sex": "M"}, {}, False),
    ],
)
def test_order_select_warns_about_pregnancy_before_radiation(api, patient_fields, findings, expects_warning):
    patient = api.admit_patient(findings, **patient_fields)
    for code, irradiates in ((CT, True), ({"text": "HIDA"}, True), ({"text": "MRI abdomen"}, False)):
        card = api.get_card(build_order_select(patient, code))
        assert bool(card and "Exclude pregnancy first." in card["summary"]) is (expects_warning and irradiates)


def test_order_select_reports_pregnancy_and_existing_order(api):
    patient = api.admit_patient({"pregnant": "present"})
    assert api.get_card(build_order_select(patient, CT))["summary"].startswith("The patient is pregnant.")
    api.send_and_advise(patient.build_order(number="P1"))
    assert "already on order" in api.get_card(build_order_select(patient, ULTRASOUND))["summary"]


@pytest.mark.parametrize("prefetch", [None, {}, {"patient": {"resourceType": "OperationOutcome"}}])
def test_missing_patient_prefetch_returns_412(api, prefetch):
    assert api.call_hook(build_patient_view(Patient.create()) | {"prefetch": prefetch}).status_code == 412


def test_null_prefetch_is_treated_as_missing_resource(api):
    call = build_patient_view(api.admit_patient())
    call["prefetch"]["encounter"] = None
    assert api.get_card(call)
    call["prefetch"]["patient"] = None
    assert api.get_card(call) is None


@pytest.mark.parametrize("field", ["hook", "hookInstance", "context"])
def test_error_names_missing_required_field(api, field):
    call = {name: value for name, value in build_patient_view(Patient.create()).items() if name != field}
    response = api.request("POST", VIEW, json=call)
    assert response.status_code == 422
    assert f"`{field}`" in response.json()["detail"]


def test_invalid_hook_service_or_body_returns_problem_document(api):
    call = build_patient_view(Patient.create())
    for status, path, body in (
        (422, SELECT, {"json": call}),
        (404, "/cds-services/other", {"json": call}),
        (404, "/cds-services/other/feedback", {"json": {"feedback": [build_override({"uuid": "x"})]}}),
        (400, VIEW, {"content": b"\xff{"}),
        (400, VIEW, {"content": b'{"x":' + b"[" * 100_000}),
        (413, VIEW, {"content": b" " * 3_000_000}),
    ):
        response = api.request("POST", path, **body)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")


def _generate_mutations(document, key_path=()):
    """Yield copies of `document` with each value in turn replaced by each invalid value."""
    node = document
    for key in key_path:
        node = node[key]
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        for invalid_value in (None, "", "\x00é\n", [], {}):
            changed = parent = copy.deepcopy(document)
            for step in key_path:
                parent = parent[step]
            parent[key] = invalid_value
            yield changed
        yield from _generate_mutations(document, (*key_path, key))


def test_malformed_requests_cause_no_server_error(postgres_api):
    api, patient = postgres_api, postgres_api.admit_patient()
    reason = {"reason": {"code": "x", "system": "y"}, "userComment": "z"}
    feedback = {"feedback": [build_acceptance(api.get_card(build_patient_view(patient))) | {"overrideReason": reason}]}
    for path, document in ((SELECT, build_order_select(patient, CT)), (f"{VIEW}/feedback", feedback)):
        statuses = {api.request("POST", path, json=item).status_code for item in _generate_mutations(document)}
        assert statuses - {412} == {200, 422}


def test_cors_allows_only_listed_origins_on_hook_routes(api):
    def is_origin_allowed(path, origin):
        preflight_headers = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        return (
            "access-control-allow-origin"
            in api.request("OPTIONS", path, None, {"Origin": origin, **preflight_headers}).headers
        )

    assert is_origin_allowed(VIEW, "https://ehr.hospital.example")
    assert not is_origin_allowed(VIEW, "https://other.example")
    assert not is_origin_allowed("/v1/assess", "https://ehr.hospital.example")
