from concurrent.futures import ThreadPoolExecutor
from uuid import UUID, uuid4, uuid5

import pytest

from cholewise_services.usecases.clinical import advice
from cholewise_store.repositories import deliveries
from cholewise_store.schema import decisions, servings
from tests.support.ehr import (
    CT,
    INFLAMED,
    POSITIVE,
    build_acceptance,
    build_order_select,
    build_override,
    build_patient_view,
)
from tests.support.messages import Patient


def list_decisions(api, patient):
    return [(row.kind, row.choice, row.advised) for row in api.select_rows(decisions, patient)]


def test_repeated_feedback_records_one_decision(each_api):
    api, patient = each_api, each_api.admit_patient()
    item = build_acceptance(api.get_card(build_patient_view(patient)))
    uppercase_item = item | {"card": item["card"].upper()}
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: api.send_feedback(item, uppercase_item).status_code, range(4))) == {200}
    assert list_decisions(api, patient) == [("test", "ultrasound", "ultrasound")]


def test_decision_links_to_advice_of_its_card(api):
    patient = api.admit_patient(INFLAMED)
    before = api.get_card(build_patient_view(patient))
    api.send_and_advise(patient.build_ultrasound(POSITIVE))
    api.send_feedback(build_acceptance(api.get_card(build_patient_view(patient))), build_override(before))
    surgery = "early_cholecystectomy"
    assert list_decisions(api, patient) == [("treatment", surgery, surgery), ("test", None, "ultrasound")]
    serving_rows, decision_rows = api.select_rows(servings, patient), api.select_rows(decisions, patient)
    assert [row.advice_id for row in decision_rows] == [row.advice_id for row in reversed(serving_rows)]


def test_accepted_order_removal_records_test_decision(api):
    patient = api.admit_patient(INFLAMED | {"temperature": 37.8})
    api.send_and_advise(patient.build_ultrasound(POSITIVE))
    api.send_feedback(build_acceptance(api.get_card(build_order_select(patient, CT))))
    assert list_decisions(api, patient) == [("test", "no_further_imaging", "no_further_imaging")]


@pytest.mark.parametrize(
    ("override_reason", "expected"),
    [
        (None, (None, None)),
        ({"userComment": "<b>Seen</b>"}, ("other", "<b>Seen</b>")),
        ({"reason": {"code": "not_available", "system": "urn:cholewise:override-reason"}}, ("not_available", None)),
        (
            {"reason": {"code": "7", "system": "urn:x", "display": "Done"}, "userComment": "Noon"},
            ("other", "Done: Noon"),
        ),
    ],
)
def test_override_stores_reason(api, override_reason, expected):
    patient = api.admit_patient()
    api.send_feedback(build_override(api.get_card(build_patient_view(patient)), overrideReason=override_reason))
    assert [(row.reason_code, row.reason) for row in api.select_rows(decisions, patient)] == [expected]


@pytest.mark.parametrize("timestamp", ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"])
def test_out_of_range_feedback_timestamp_is_clamped(api, timestamp):
    patient = api.admit_patient()
    api.send_feedback(build_override(api.get_card(build_patient_view(patient)), outcomeTimestamp=timestamp))
    (serving,), (decision,) = api.select_rows(servings, patient), api.select_rows(decisions, patient)
    assert serving.created_at <= decision.decided_at <= decision.created_at


def test_overridden_card_is_suppressed_until_evidence_changes(each_api):
    api, patient = each_api, each_api.admit_patient()
    api.send_and_advise(patient.build_temperature(37.9))
    api.send_feedback(build_override(api.get_card(build_patient_view(patient))))
    assert api.get_card(build_patient_view(patient)) is None
    api.send_and_advise(patient.build_temperature(37.9, at="0930"))
    assert api.get_card(build_patient_view(patient)) is None
    assert len(api.select_rows(servings, patient)) == 1
    api.send_and_advise(patient.build_wbc(12.6))
    assert api.get_card(build_patient_view(patient))
    assert api.service.verify_audit_log().broken is None


def test_override_suppresses_only_its_own_card(api):
    patient = api.admit_patient()
    api.send_feedback(build_override(api.get_card(build_patient_view(patient))))
    api.send_feedback(build_override(api.get_card(build_order_select(patient, CT))))
    assert api.get_card(build_order_select(patient, CT)) is None
    assert api.get_card(build_order_select(patient, {"text": "HIDA"}))


def test_feedback_resolves_to_surviving_encounter_after_merge(api):
    retired = api.admit_patient()
    card, survivor = api.get_card(build_patient_view(retired)), retired.copy_with(mrn=Patient.create().mrn)
    api.send_and_advise(survivor.build_registration(), survivor.build_identity_change("A40", retired))
    api.send_feedback(build_override(card))
    assert list_decisions(api, survivor) == [("test", None, "ultrasound")]
    assert api.get_card(build_patient_view(survivor)) is None


def test_invalid_feedback_item_is_reported_and_others_are_recorded(api):
    patient = api.admit_patient()
    card = api.get_card(build_patient_view(patient))
    for suggestions in ([], [{"id": str(uuid4())}]):
        assert api.send_feedback(build_acceptance(card) | {"acceptedSuggestions": suggestions}).status_code == 422
    assert list_decisions(api, patient) == []
    response = api.send_feedback(build_override({"uuid": str(uuid4())}), build_acceptance(card))
    assert (response.status_code, response.json()["detail"][:12]) == (404, "feedback[0]:")
    assert len(list_decisions(api, patient)) == 1


def test_feedback_on_a_card_of_the_first_release_resolves(api):
    patient, card_uuid = api.admit_patient(), f"{str(uuid4())[:-1]}2"  # its card about a CT order
    served = api.service.call(advice.serve_advice, api.service.get_encounter_id(patient), "api")
    api.service.context.write(deliveries.append_delivery, "test", served.delivery_key, "cds_hooks", card_uuid)
    card = {"uuid": card_uuid, "suggestions": [{"uuid": str(uuid5(UUID(card_uuid), "suggestion"))}]}
    assert api.send_feedback(build_acceptance(card)).status_code == 200
    assert list_decisions(api, patient) == [("test", "ultrasound", "ultrasound")]


def test_removal_beside_a_replacement_is_no_decision_until_the_replacement_is_accepted(api):
    patient = api.admit_patient()
    card = api.get_card(build_order_select(patient, CT))
    replacement, removal = ({"id": suggestion["uuid"]} for suggestion in card["suggestions"])
    for accepted, expected in (([removal], []), ([removal, replacement], [("test", "ultrasound", "ultrasound")])):
        assert api.send_feedback(build_acceptance(card) | {"acceptedSuggestions": accepted}).status_code == 200
        assert list_decisions(api, patient) == expected


def test_override_reason_in_epic_format_is_stored(api):
    patient = api.admit_patient()
    reason = {"extension": {"com.epic.cdshooks.feedback.overrideReason.reasonDisplay": "Seen"}, "userComment": "Noon"}
    api.send_feedback(build_override(api.get_card(build_patient_view(patient)), overrideReasons=reason))
    assert [row.reason for row in api.select_rows(decisions, patient)] == ["Seen: Noon"]


def test_dismissal_outlasts_monitor_readings_but_not_a_deterioration(biliary_api):
    api, patient = biliary_api, biliary_api.admit_patient({"systolic_bp": 130})
    routine = api.get_card(build_patient_view(patient))
    assert api.get_card(build_patient_view(patient))["source"] == routine["source"]
    api.send_feedback(build_override(routine))
    api.enter_findings(patient, {"systolic_bp": 124})
    assert api.get_card(build_patient_view(patient)) is None
    api.enter_findings(patient, {"systolic_bp": 80})
    assert api.get_card(build_patient_view(patient))["source"]["topic"]["code"] != routine["source"]["topic"]["code"]


def test_card_of_a_child_can_be_dismissed(each_api):
    api, child = each_api, each_api.admit_patient({"rigidity": "present"}, born="20200101")
    call = build_patient_view(child, birthDate="2020")
    assert api.send_feedback(build_override(api.get_card(call))).status_code == 200
    assert api.get_card(call) is None
    assert api.request("GET", "/v1/evaluation/export", "auditor").status_code == 200
