"""Encounter matching: a card is never returned for the wrong patient."""

import pytest

from tests.support.ehr import CT, build_identifier, build_order_select, build_patient_view
from tests.support.messages import Patient


def get_matched_encounter_id(api, call):
    """Return the encounter id in the card's link, or None if there is no card."""
    card = api.get_card(call)
    return card and int(card["links"][0]["url"].rpartition("/")[2])


@pytest.mark.parametrize(
    ("authority", "identifier_fields", "matches"),
    [
        (None, {"system": "urn:oid:2.999.1"}, True),
        ("ELSEWHERE", {"system": "urn:oid:2.999.1"}, True),
        ("general-lab", {"system": "urn:unlisted"}, True),
        ("GENERAL", {"type_code": "MR"}, True),
        ("ELSEWHERE", {}, False),
        (None, {"system": "urn:unlisted"}, False),
        (None, {}, False),
        ("GENERAL", {"type_code": "AN"}, False),
        ("GENERAL", {"use": "old"}, False),
    ],
)
def test_identifier_matches_only_as_current_mrn_of_same_authority(api, authority, identifier_fields, matches):
    patient = api.admit_patient()
    numbers = [
        build_identifier("000-00-0000", "SSA", "SS"),
        build_identifier(patient.mrn, authority, **identifier_fields),
    ]
    assert bool(api.get_card(build_patient_view(patient, identifier=numbers))) is matches


def test_same_mrn_under_two_authorities_matches_different_patients(api):
    general_patient = api.admit_patient()
    clinic_patient = api.admit_patient(mrn=general_patient.mrn, visit=general_patient.visit, authority="CLINIC")
    assert [
        get_matched_encounter_id(api, build_patient_view(patient)) for patient in (general_patient, clinic_patient)
    ] == [api.service.get_encounter_id(patient) for patient in (general_patient, clinic_patient)]
    assert (
        api.get_card(
            build_patient_view(
                general_patient,
                identifier=[build_identifier(general_patient.mrn), build_identifier(general_patient.mrn, "CLINIC")],
            )
        )
        is None
    )


def test_two_unmerged_mrns_return_no_card(api):
    patient, other = api.admit_patient(), api.admit_patient()
    assert (
        api.get_card(
            build_patient_view(
                patient, encounter=True, identifier=[build_identifier(patient.mrn), build_identifier(other.mrn)]
            )
        )
        is None
    )


@pytest.mark.parametrize(
    ("born", "matches"), [("1984", True), ("1984-06", True), ("1984-06-13", False), ("1985", False)]
)
def test_conflicting_birth_date_returns_no_card(api, born, matches):
    assert bool(api.get_card(build_patient_view(api.admit_patient(), encounter=True, birthDate=born))) is matches


def test_request_without_encounter_requires_exactly_one_open_encounter(api):
    first = api.admit_patient()
    second = first.copy_with(visit=f"{first.visit}b")
    api.send_and_advise(second.build_registration(complaint="ANKLE INJURY"))
    assert api.get_card(build_patient_view(first)) is None
    assert get_matched_encounter_id(api, build_patient_view(first, encounter=True)) == api.service.get_encounter_id(
        first
    )
    api.send_and_advise(
        second.build_discharge(),
        first.copy_with(visit="old-clinic", patient_class="O").build_registration(complaint="CHECK-UP"),
    )
    assert get_matched_encounter_id(api, build_patient_view(first)) == api.service.get_encounter_id(first)
    api.send_and_advise(first.build_discharge())
    assert api.get_card(build_patient_view(first)) is None


def test_prefetched_encounter_must_belong_to_patient(api):
    patient, other_patient = api.admit_patient(), api.admit_patient()
    for numbers in (
        [build_identifier(other_patient.visit)],
        [build_identifier("unknown")],
        [build_identifier(patient.visit, "CLINIC")],
        [],
    ):
        assert api.get_card(build_patient_view(patient, encounter=numbers)) is None
    assert api.get_card(
        build_patient_view(patient, encounter=[build_identifier(patient.visit, None, system="urn:unlisted")])
    )


def test_encounter_id_without_its_prefetched_resource_returns_no_card(api):
    patient = api.admit_patient()
    call = build_patient_view(patient, encounter=True)
    del call["prefetch"]["encounter"]
    assert api.get_card(call) is None
    for missing in (None, {"resourceType": "OperationOutcome"}):
        call["prefetch"]["encounter"] = missing
        assert api.get_card(call) is None
    assert get_matched_encounter_id(api, build_patient_view(patient)) == api.service.get_encounter_id(patient)


def test_account_matches_unless_shared_or_visit_numbers_differ(api):
    patient = api.admit_patient(account="A1")
    account = build_identifier("A1", type_code="AN")
    assert api.get_card(build_patient_view(patient, encounter=[account]))
    assert (
        api.get_card(build_patient_view(patient, encounter=[account, build_identifier("newer", type_code="VN")]))
        is None
    )
    api.send_and_advise(patient.copy_with(visit="second").build_registration())
    assert api.get_card(build_patient_view(patient, encounter=[account])) is None
    assert get_matched_encounter_id(
        api, build_patient_view(patient, encounter=[account, build_identifier(patient.visit)])
    ) == api.service.get_encounter_id(patient)


def test_resources_that_contradict_context_are_rejected(api):
    calls = [build_order_select(api.admit_patient(), CT) for _ in range(4)]
    calls[0]["context"]["patientId"] = "p2"
    calls[1]["context"]["encounterId"] = "e2"
    calls[2]["prefetch"]["encounter"]["subject"]["reference"] = "Patient/xp1"
    calls[3]["context"]["draftOrders"]["entry"][0]["resource"]["subject"]["reference"] = "Patient/p2"
    assert [api.call_hook(call).status_code for call in calls] == [422] * 4


def test_subject_accepts_absolute_or_versioned_reference(api):
    call = build_patient_view(api.admit_patient(), encounter=True)
    call["prefetch"]["encounter"]["subject"]["reference"] = "https://ehr.hospital.example/r4/Patient/p1/_history/2"
    assert api.get_card(call)


def test_retired_mrn_and_visit_number_match_surviving_encounter(each_api):
    api, retired = each_api, each_api.admit_patient()
    merged = retired.copy_with(mrn=Patient.create().mrn)
    survivor = merged.copy_with(visit=Patient.create().visit)
    api.send_and_advise(
        merged.build_identity_change("A40", retired), survivor.build_identity_change("A42", merged, "1300")
    )
    both = [build_identifier(retired.mrn, use="old"), build_identifier(survivor.mrn)]
    calls = [
        build_patient_view(retired),
        build_patient_view(retired, encounter=True),
        build_patient_view(survivor, encounter=True, identifier=both),
    ]
    assert [get_matched_encounter_id(api, call) for call in calls] == [api.service.get_encounter_id(survivor)] * 3


@pytest.mark.parametrize("event", ["A45", "A47"])
def test_moved_visit_does_not_match_previous_mrn(api, event):
    original = api.admit_patient()
    corrected = original.copy_with(mrn=Patient.create().mrn)
    api.send_and_advise(corrected.build_identity_change(event, original))
    assert (api.get_card(build_patient_view(original)), api.get_card(build_patient_view(original, encounter=True))) == (
        None,
        None,
    )
    assert get_matched_encounter_id(api, build_patient_view(corrected, encounter=True)) == api.service.get_encounter_id(
        corrected
    )
