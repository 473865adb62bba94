"""Cards under the biliary network: urgency, order codes, signing and the SMART link."""

import random

import pytest
from msgspec import json

from cholewise_model.advisor import assess
from cholewise_model.errors import InvalidFileError
from cholewise_model.guidelines.features import PregnancyStatus
from cholewise_services.auth.trust_file import load_trust
from cholewise_services.cds_hooks.cards import CardBuilder, ConsoleUrls
from cholewise_services.cds_hooks.orders import OrderFactory
from cholewise_services.cds_hooks.requests import DraftOrder
from cholewise_services.terminology.site_file import EPIC_PREFERENCE_LIST, Site
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.schema import servings
from tests.support.card_rules import assert_valid_card
from tests.support.ehr import (
    CT,
    EHR,
    MRCP,
    PUBLIC_URL,
    ULTRASOUND,
    build_order_select,
    build_order_sign,
    build_patient_view,
    write_trust_file,
)

DUCT_STONE = {"us_gallstones": "present", "us_cbd_stone": "present", "bilirubin": 5.2}
DILATED_DUCT = {"us_gallstones": "present", "us_cbd_dilated": "present", "bilirubin": 1.0}
FINDING_VALUES = {
    **dict.fromkeys(
        ["ruq_pain", "epigastric_pain", "rlq_pain", "us_gallstones", "us_thick_wall", "us_cbd_dilated", "us_cbd_stone"],
        ("present", "absent"),
    ),
    **dict.fromkeys(
        ["rigidity", "pregnant", "gallbladder_absent", "complicated_cholecystitis", "altered_mental_status"],
        ("present", "absent", "absent", "absent"),
    ),
    "temperature": (35, 37, 39.5),
    "systolic_bp": (80, 120, 130),
    "wbc": (7, 20),
    "bilirubin": (0.5, 6),
    "lipase": (30, 3000),
}


def list_descriptions(card):
    return [suggestion["actions"][0]["description"] for suggestion in card.get("suggestions", ())]


def test_seeded_cards_are_valid_lead_with_the_urgent_act_and_keep_indicated_studies():
    rng, removal_count = random.Random(1), 0
    drafts = [DraftOrder(f"ServiceRequest/{name}", name, True) for name in ("ultrasound", "ct", "hida", "mri", "ercp")]
    for _ in range(150):
        findings = {name: rng.choice(values) for name, values in FINDING_VALUES.items() if rng.random() < 0.5}
        advice = assess({"age": rng.choice((30, 80)), "sex": "female", **findings})
        context = Encounter(1, ""), advice, PregnancyStatus(False, True), OrderFactory("p1", None, {})
        chart, *order_cards = (
            json.decode(json.encode(card))
            for selected in ([], drafts)
            for card in CardBuilder(*context, selected, ConsoleUrls(PUBLIC_URL, None)).build_cards()
        )
        care = [prompt.action for prompt in advice.care]
        for card in (chart, *order_cards):
            assert_valid_card(card)
            assert (card["indicator"] == "critical") == (advice.urgency == "immediate")
            assert card["summary"].startswith("Immediate: ") == (advice.urgency == "immediate")
            assert card["summary"].startswith("Immediate: resuscitate") == ("resuscitation" in care)
            removed = {item["actions"][0].get("resourceId") for item in card.get("suggestions", ())} - {None}
            assert not removed & {f"ServiceRequest/{name}" for name in (*advice.next_step.indicated, "ercp")}
            removal_count += len(removed)
        assert ("ERCP" in chart["summary"]) == (advice.treatment.action == "ercp")
        assert ("antibiotics" in chart["summary"]) == ("antibiotics" in care)
        assert sum("pregnan" in card["summary"] for card in order_cards) >= 3  # CT, HIDA and ERCP
    assert removal_count


def test_routine_patient_gets_an_info_card_and_no_card_for_an_advised_order(biliary_api):
    patient = biliary_api.admit_patient({"temperature": 36.8, "wbc": 7, "bilirubin": 0.6, "lipase": 30}, sex="M")
    card = biliary_api.get_card(build_patient_view(patient))
    assert (card["indicator"], card["suggestions"][0]["isRecommended"]) == ("info", True)
    assert card["summary"].startswith("Next: ultrasound.")
    assert biliary_api.list_cards(build_order_sign(patient, ULTRASOUND)) == []
    assert biliary_api.get_card(build_order_sign(patient, CT))["indicator"] == "info"


def test_order_sign_returns_and_records_a_card_for_each_departing_order(biliary_api):
    patient = biliary_api.admit_patient(sex="M")
    cards = biliary_api.list_cards(build_order_sign(patient, MRCP, ULTRASOUND, CT, {"text": "ERCP"}))
    assert [list_descriptions(card) for card in cards] == [["Remove the CT order"], [], ["Remove the MRI/MRCP order"]]
    assert [row.card for row in biliary_api.select_rows(servings, patient)] == [card["uuid"] for card in cards]


def test_duct_stone_gets_ercp_and_keeps_its_mrcp(biliary_api):
    patient = biliary_api.admit_patient(DUCT_STONE, sex="M")
    card = biliary_api.get_card(build_patient_view(patient))
    assert (card["indicator"], list_descriptions(card)[0]) == ("warning", "Order ERCP")
    assert biliary_api.list_cards(build_order_sign(patient, MRCP, {"text": "ERCP"})) == []


def test_ercp_without_a_proven_stone_is_offered_mrcp(biliary_api):
    card = biliary_api.get_card(build_order_select(biliary_api.admit_patient(DILATED_DUCT, sex="M"), {"text": "ERCP"}))
    assert "MRI/MRCP is advised rather than ERCP." in card["summary"]
    assert list_descriptions(card) == ["Order MRI/MRCP"]


def test_child_gets_warnings_but_no_probability_or_order(biliary_api, silent_api):
    child = biliary_api.admit_patient({"systolic_bp": 60}, born="20200101")
    card = biliary_api.get_card(build_patient_view(child, birthDate="2020"))
    assert (card["indicator"], card["summary"]) == ("critical", "Immediate: resuscitate. Possible shock.")
    assert ("suggestions" in card, "%" in card["detail"]) == (False, False)
    in_trial = silent_api.admit_patient({"systolic_bp": 60}, born="20200101")
    assert silent_api.get_card(build_patient_view(in_trial, birthDate="2020")) is None


def test_orders_are_drafted_and_recognized_under_the_codes_of_the_site_file(biliary_api):
    card = biliary_api.get_card(build_patient_view(biliary_api.admit_patient({"rigidity": "present"})))
    codings = [item["actions"][0]["resource"]["code"]["coding"] for item in card["suggestions"]]
    assert codings == [ULTRASOUND["coding"], [{"system": "urn:oid:2.999.2", "code": "CONSULT-SURGERY"}]]
    hida = {"coding": [{"system": EPIC_PREFERENCE_LIST, "code": "NM_HEPATOBILIARY"}]}
    card = biliary_api.get_card(build_order_select(biliary_api.admit_patient(), hida))
    assert list_descriptions(card) == ["Order ultrasound", "Remove the HIDA scan order"]
    order = OrderFactory("p1", None, Site("orders: {Ultrasound: 0123}").orders).build_order("ultrasound")
    assert order.resource["code"]["coding"] == [{"system": EPIC_PREFERENCE_LIST, "code": "0123"}]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [("ultrasond: A", "did you mean `ultrasound`"), ("ct: {code: A, system: EAP}", "not a URI"), ("ct: {}", "code")],
)
def test_invalid_order_code_is_named(entry, expected):
    with pytest.raises(InvalidFileError, match=expected):
        Site(f"orders: {{{entry}}}")


def test_link_is_a_smart_launch_if_an_ehr_may_launch_the_console(api, tmp_path, monkeypatch):
    server = {"name": "Chart", "issuer": EHR.issuer, "jwks": EHR.jwks, "fhir_url": EHR.issuer, "client_id": "app"}
    trust = load_trust(write_trust_file(tmp_path, cds_clients=[], smart_launch=[server]))
    monkeypatch.setattr(api.client.app.state, "trust", trust)
    (link,) = api.get_card(build_patient_view(api.admit_patient()))["links"]
    assert (link["type"], link["url"]) == ("smart", f"{PUBLIC_URL}/console/launch")
