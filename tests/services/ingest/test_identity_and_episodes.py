"""Demographics, episodes, unmerges and expiry, from messages to advice."""

import itertools
import re
from pathlib import Path

import pytest

from cholewise_services.usecases.clinical import encounters
from cholewise_services.usecases.feed import problems
from tests.support.messages import Patient

FEED_FAULTS = Path(__file__).with_name("feed_faults")


def list_quarantine_reasons(service):
    return [item.why for item in service.call(problems.list_quarantined_observations).items]


def list_warning_codes(service, patient):
    return [warning.code for warning in service.get_recommendation(patient).warnings]


def search_by_mrn(service, patient):
    return service.call(encounters.search_encounters, mrn=patient.mrn).items


@pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])
@pytest.mark.parametrize(
    ("number", "mrn", "visit", "status", "expected"),
    [
        ("04", "PN57", "VN57", "withheld", {"age": 14}),
        ("06", "PN75", "VNN75", "ready", {"wbc": 18}),
        ("07", "PN77", "VNN77", "ready", {"wbc": 18, "us_gallstones": "present"}),
        ("09", "PN78", "VNN78", "ready", {"wbc": 18, "us_gallstones": "present"}),
        ("10", "PN68", "VN68", "ready", {"wbc": 18, "temperature": 39.4}),
        ("11", "PN74", "VN74", "ready", {"wbc": 18}),
        ("14", "PN65", "VN65", "ready", {"sex": "female"}),
        ("18", "PN64", "VN64", "ready", {"sex": None}),
        ("19", "PN54", "VN54", "withheld", {"age": None}),
        ("20", "PN59", "VN59", "ready", {"age": 46}),
        ("26", "OLDX3", "VX3", "ready", {"mrn": "PX3"}),
        ("27", "PX4", "", "ready", {"wbc": 12}),
    ],
)
def test_feed_fault_gives_one_open_encounter_with_expected_values(service, number, mrn, visit, status, expected, step):
    (file,) = FEED_FAULTS.glob(f"{number}-*.hl7")
    service.send(*re.split(rb"(?=MSH\|)", file.read_bytes())[1:][::step])
    patient = Patient(mrn, visit, authority="GH")
    (encounter,), recommendation = search_by_mrn(service, patient), service.get_recommendation(patient)
    values = {name: getattr(encounter, name) for name in ("age", "sex", "mrn")}
    values |= {name: finding.value for name, finding in (recommendation.evidence or {}).items()}
    assert (recommendation.status, encounter.ended_at, list_quarantine_reasons(service)) == (status, None, [])
    assert {name: values.get(name) for name in expected} == expected
    assert number != "14" or any("pregnan" in code for code in list_warning_codes(service, patient))


@pytest.mark.parametrize("event", ["A40", "A47"])
def test_survivor_demographics_replace_the_prior_ones_until_a_later_update(service, event):
    unidentified = Patient.create(born="19750101", sex="M", name="ALPHA^ONE")
    known = unidentified.copy_with(mrn="KNOWN", born="19950505", sex="F", name="EXAMPLE^ANN")
    service.send(unidentified.build_registration(), unidentified.build_temperature(38.5))
    service.send(known.build_identity_change(event, unidentified), known.build_wbc(12, at="1300"))
    assert service.get_evidence(known) == {"temperature": 38.5, "wbc": 12}
    assert [(item.age, item.sex, item.name) for item in search_by_mrn(service, known)] == [
        (30, "female", "EXAMPLE, ANN")
    ]
    service.send(known.copy_with(born="19940505").build_adt("A08", sent="1400"))
    assert search_by_mrn(service, known)[0].age == 31


@pytest.mark.parametrize(("code", "expected"), [('""', None), ("U", None), ("X", None), ("O", None), ("", "male")])
def test_adt_clears_the_sex_but_a_result_does_not(service, code, expected):
    patient = Patient.create(sex="M")
    service.send(patient.build_registration(), patient.copy_with(sex=code).build_wbc(12))
    assert search_by_mrn(service, patient)[0].sex == "male"
    service.send(patient.copy_with(sex=code).build_adt("A08", sent="1000"), patient.build_temperature(38, at="1100"))
    assert search_by_mrn(service, patient)[0].sex == expected


@pytest.mark.parametrize("transfer", ["A06 with MRG", "A06", "A01", "A03 then A01"])
@pytest.mark.parametrize("numbers", [{"visit": "WARD", "account": "C2"}, {"account": "C2"}, {}])
def test_emergency_visit_and_admission_are_one_encounter(service, transfer, numbers):
    emergency = Patient.create(account="C1")
    ward = emergency.copy_with(patient_class="I", **numbers)
    service.send(emergency.build_registration(), emergency.build_wbc(12))
    encounter_id = service.get_encounter_id(emergency)
    service.enter_findings(emergency, {"guarding": "present"})
    if transfer == "A03 then A01":
        service.send(emergency.build_discharge("1150"))
    admission = ward.build_adt(transfer[-3:], sent="1200", f44="20260302120000")
    service.send(ward.build_identity_change("A06", emergency) if "MRG" in transfer else admission)
    service.send(
        emergency.build_ultrasound("Gallstones.", at="1300"),
        ward.copy_with(visit="", account="").build_temperature(38.5, at="1155"),
    )
    expected = {"wbc": 12, "guarding": "present", "us_gallstones": "present", "temperature": 38.5}
    assert service.get_evidence(ward) == service.get_evidence(emergency) == expected
    assert [(item.id, item.visit, item.started_at[11:16], item.ended_at) for item in search_by_mrn(service, ward)] == [
        (encounter_id, ward.visit, "08:00", None)
    ]
    service.send(ward.build_discharge("20260310090000"))
    assert search_by_mrn(service, ward)[0].ended_at.startswith("2026-03-10T09")


@pytest.mark.parametrize(
    ("changes", "admitted_at"),
    [({}, "20260302190000"), ({"born": "19500505"}, "1210"), ({"patient_class": "E"}, "1210")],
    ids=["seven hours later", "other birth date", "second emergency visit"],
)
def test_unrelated_visit_after_a_discharge_stays_separate(service, changes, admitted_at):
    first = Patient.create()
    second = first.copy_with(**{"visit": "SECOND", "patient_class": "I", **changes})
    service.send(first.build_registration(), first.build_wbc(12), first.build_discharge("1200"))
    service.send(second.build_adt("A01", "PV2|||^ABD PAIN", sent=admitted_at))
    assert (service.get_evidence(first), service.get_evidence(second)) == ({"wbc": 12}, {})


@pytest.mark.parametrize("numbers", [{"visit": "WARD"}, {}])
def test_cancelled_admission_returns_to_the_emergency_visit_and_a_second_cancellation_ends_it(each_service, numbers):
    emergency = Patient.create()
    ward = emergency.copy_with(patient_class="I", **numbers)
    each_service.send(emergency.build_registration(), ward.build_adt("A01", sent="1000"), ward.build_wbc(12, at="1010"))
    each_service.send(ward.build_adt("A11", sent="1100"))
    assert [(item.visit, item.ended_at) for item in search_by_mrn(each_service, ward)] == [(emergency.visit, None)]
    assert each_service.get_evidence(emergency) == each_service.get_evidence(ward) == {"wbc": 12}
    each_service.send(emergency.build_adt("A11", sent="1200"))
    assert each_service.get_recommendation(emergency).status == "not_enrolled"


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_zero_padded_mrn_matches_only_with_the_same_name_and_birth_date(service, order, together):
    patient = Patient("4711", "V1")
    padded = patient.copy_with(mrn="0004711")
    messages = [
        patient.build_registration(),
        padded.build_wbc(12),
        padded.copy_with(name="OTHER^PERSON").build_temperature(39),
    ]
    service.send(*(messages[index] for index in order), together=together)
    assert (service.get_evidence(patient), search_by_mrn(service, padded)) == ({"wbc": 12}, [])
    assert "unread_result" in list_warning_codes(service, patient)
    assert ["leading zeros" in reason for reason in list_quarantine_reasons(service)] == [True]


def test_patients_whose_mrns_differ_in_zeros_stay_separate(service):
    first, second = Patient("77", "V1"), Patient("077", "V1", born="19500505", name="OTHER^PERSON")
    service.send(first.build_registration(), second.build_registration(), first.build_wbc(6), second.build_wbc(18))
    assert (service.get_evidence(first), service.get_evidence(second)) == ({"wbc": 6}, {"wbc": 18})


@pytest.mark.parametrize(
    ("changes", "is_used"),
    [
        ({"name": "OTHER^MAN", "sex": "M"}, False),
        ({"name": "OTHER^WOMAN", "born": ""}, False),
        ({"name": "MARRIED^PATIENT"}, True),
        ({"name": "Example^Patient", "sex": "M"}, True),
    ],
)
def test_result_with_another_name_and_sex_is_quarantined(service, changes, is_used):
    patient = Patient.create()
    service.send(patient.copy_with(**changes).build_wbc(22), patient.build_registration())
    assert service.get_evidence(patient) == ({"wbc": 22} if is_used else {})
    assert ("unread_result" in list_warning_codes(service, patient)) != is_used


@pytest.mark.parametrize("survivor_first", [False, True])
def test_unmerge_returns_each_result_and_the_demographics_to_their_patient(each_service, survivor_first):
    retired, survivor = Patient.create(), Patient.create(born="19500505", sex="M", name="OTHER^MAN")
    each_service.send(retired.build_registration(), survivor.build_registration(), survivor.build_wbc(5))
    each_service.enter_findings(retired, {"guarding": "present"})
    encounter_id = each_service.get_encounter_id(retired)
    each_service.send(
        survivor.build_identity_change("A40", retired),
        survivor.copy_with(visit=retired.visit).build_adt("A08", sent="1230"),
        survivor.copy_with(visit=retired.visit).build_wbc(18, at="1300"),
        survivor.copy_with(visit="").build_temperature(39, at="1310"),
        survivor.build_unmerge(retired) if survivor_first else retired.build_unmerge(survivor),
    )
    assert each_service.get_evidence(retired) == {"guarding": "present", "wbc": 18}
    assert each_service.get_evidence(survivor) == {"wbc": 5}
    assert "unread_result" in list_warning_codes(each_service, survivor)
    assert [(item.id, item.age, item.sex) for item in search_by_mrn(each_service, retired)] == [
        (encounter_id, 41, "female")
    ]
    each_service.send(survivor.build_identity_change("A40", retired, "1500"))
    assert len(search_by_mrn(each_service, survivor)) == 2


def test_registrations_without_numbers_open_one_encounter_for_each_visit(service):
    patient = Patient.create(visit="")
    service.send(patient.build_wbc(12), patient.build_registration(), patient.build_discharge())
    service.send(patient.build_registration(at="20260401080000"), patient.build_wbc(5, at="20260401090000"))
    assert [item.ended_at is None for item in search_by_mrn(service, patient)] == [True, False]
    assert list_quarantine_reasons(service) == []


def test_result_with_a_visit_number_joins_a_registration_without_one(service):
    patient = Patient.create()
    service.send(patient.copy_with(visit="").build_registration(), patient.build_wbc(12))
    assert (service.get_evidence(patient), len(search_by_mrn(service, patient))) == ({"wbc": 12}, 1)


def test_emergency_visit_expires_by_the_feed_time_and_reopens_when_named(each_service):
    patient, inpatient = Patient.create(), Patient.create(patient_class="I")
    each_service.send(patient.build_registration(), inpatient.build_registration())
    each_service.send(Patient.create().build_registration(at="20260305075900"))
    assert search_by_mrn(each_service, patient)[0].ended_at is None
    each_service.send(Patient.create().build_registration(at="20260305090000"))
    assert search_by_mrn(each_service, patient)[0].ended_at.startswith("2026-03-05T09:00")
    each_service.enter_findings(patient, {"guarding": "present"})
    each_service.send(patient.copy_with(visit="").build_wbc(22, at="20260601080000"))
    assert [search_by_mrn(each_service, item)[0].ended_at is None for item in (patient, inpatient)] == [False, True]
    each_service.send(patient.build_adt("A08", sent="20260819080000"))
    assert search_by_mrn(each_service, patient)[0].ended_at is None
    assert each_service.get_evidence(patient) == {"guarding": "present"}
    assert len(list_quarantine_reasons(each_service)) == 1


def test_results_without_a_visit_number_keep_an_emergency_visit_open(service):
    patient = Patient.create()
    results = [patient.copy_with(visit="").build_wbc(day, at=f"2026030{day}080000") for day in (8, 6, 4)]
    service.send(patient.build_registration(), *results)
    assert (service.get_evidence(patient), search_by_mrn(service, patient)[0].ended_at) == ({"wbc": 8}, None)


@pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])
def test_result_in_an_unknown_zone_near_an_mrn_change_is_matched_by_visit_or_quarantined(service, step):
    previous_owner = Patient.create()
    renumbered, next_owner = previous_owner.copy_with(mrn="NEW"), previous_owner.copy_with(visit="NEXT")
    messages = [
        previous_owner.build_registration(at="20260302080000-0600"),
        renumbered.build_identity_change("A47", previous_owner, "20260302100000-0600"),
        next_owner.build_registration(at="20260302110000-0600"),
        next_owner.build_wbc(18, at="1500"),  # read as UTC, both precede the change
        next_owner.copy_with(visit="").build_temperature(39, at="1510"),
    ]
    service.send(*messages[::step])
    assert (service.get_evidence(renumbered), service.get_evidence(next_owner)) == ({}, {"wbc": 18})
    assert ["time zone" in reason for reason in list_quarantine_reasons(service)] == [True]


@pytest.mark.parametrize(("born", "status"), [("20120101", "withheld"), ("19840612", "ready")])
@pytest.mark.parametrize("message_count", [2, 3], ids=["unused prior MRN", "registered prior MRN"])
def test_merge_updates_the_demographics_of_the_survivors_own_encounter(service, message_count, born, status):
    for order in itertools.permutations(range(message_count)):
        survivor, prior = Patient.create(), Patient.create()
        merge = survivor.copy_with(born=born, name="CORRECTED^NAME").build_identity_change("A40", prior)
        messages = merge, survivor.build_registration(), prior.build_registration()
        service.send(*(messages[index] for index in order))
        (encounter,) = service.list_encounters(survivor)
        assert encounter.name == "CORRECTED, NAME", order
        assert service.get_recommendation(survivor).status == status, order
