"""A result is never assigned to the wrong patient, and never dropped silently."""

import itertools

import pytest

from cholewise_services.usecases.clinical import advice
from cholewise_services.usecases.clinical import encounters as finding
from cholewise_services.usecases.feed import problems
from tests.support.messages import Patient, expand_timestamp


def list_quarantined(service):
    return [
        (item.flagged_encounter_id, item.why) for item in service.call(problems.list_quarantined_observations).items
    ]


def get_warning_codes(service, patient):
    return [warning.code for warning in service.get_recommendation(patient).warnings]


def clear_visit_identifiers(patient):
    return patient.copy_with(visit="", account="")


def test_equal_visit_numbers_under_other_authority_or_mrn_stay_separate(each_service):
    local = Patient.create()
    foreign, other = local.copy_with(authority="COUNTY"), local.copy_with(mrn="OTHER")
    each_service.send(
        local.build_registration(),
        foreign.build_registration(),
        other.build_registration(),
        local.build_wbc(12),
        foreign.build_wbc(4),
    )
    assert [each_service.get_evidence(item) for item in (local, foreign, other)] == [{"wbc": 12}, {"wbc": 4}, {}]


@pytest.mark.parametrize("result_first", [False, True])
@pytest.mark.parametrize(
    ("change", "expected_reason"), [({"authority": "LAB"}, "authority"), ({"born": "19500101"}, "birth date")]
)
def test_mismatched_result_is_quarantined_with_a_warning(each_service, change, expected_reason, result_first):
    patient = Patient.create()
    messages = [patient.build_registration(), patient.copy_with(**change).build_wbc(22, order="A")]
    each_service.send(*(reversed(messages) if result_first else messages))
    assert each_service.get_evidence(patient) == {}
    assert "unread_result" in get_warning_codes(each_service, patient)
    ((flagged, reason),) = list_quarantined(each_service)
    assert (flagged, expected_reason in reason) == (each_service.get_encounter_id(patient), True)
    assert len(each_service.call(finding.search_encounters, mrn=patient.mrn).items) == 1


def test_warning_clears_after_resend_with_correct_identifiers(service):
    patient = Patient.create()
    service.send(
        patient.build_registration(),
        patient.copy_with(born="19500101").build_wbc(22, order="A"),
        patient.build_wbc(22, order="A"),
    )
    assert service.get_evidence(patient) == {"wbc": 22}
    assert "unread_result" not in get_warning_codes(service, patient)


@pytest.mark.parametrize(("status", "value"), [("C", 8), ("D", "")])
def test_quarantined_correction_warns_until_resent_with_correct_identifiers(service, status, value):
    patient = Patient.create()
    amendment = {"order": "A", "status": status, "issued": "1000"}
    service.send(
        patient.build_registration(),
        patient.build_wbc(22, order="A"),
        patient.copy_with(born="19500101").build_wbc(value, **amendment),
    )
    assert "unread_result" in get_warning_codes(service, patient)
    service.send(patient.build_wbc(value, **amendment))
    assert "unread_result" not in get_warning_codes(service, patient)


def test_birth_date_correction_keeps_earlier_results_and_releases_quarantined_ones(service):
    estimated = Patient.create(born="19750101")
    corrected = estimated.copy_with(born="19950505")
    service.send(
        estimated.build_registration(),
        estimated.build_temperature(38.5),
        corrected.build_wbc(12),
        corrected.build_adt("A08", sent="1000"),
    )
    assert service.get_evidence(corrected) == {"temperature": 38.5, "wbc": 12}
    assert service.get_recommendation(corrected).evidence["age"].value == 30


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_result_without_visit_number_matches_by_account_or_time(service, order):
    patient = Patient.create(account="ACC")
    messages = [
        patient.build_registration(),
        patient.copy_with(visit="").build_wbc(12),
        clear_visit_identifiers(patient).build_temperature(38.2),
    ]
    service.send(*(messages[n] for n in order))
    assert service.get_evidence(patient) == {"temperature": 38.2, "wbc": 12}
    assert len(service.call(finding.search_encounters, mrn=patient.mrn).items) == 1
    assert list_quarantined(service) == []


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_swapped_visit_and_account_numbers_match_and_move_with_the_visit(service, order):
    patient = Patient.create(account="ACC")
    lab, monitor = patient.copy_with(visit="", account=patient.visit), patient.copy_with(visit="ACC", account="")
    messages = [patient.build_registration(), lab.build_wbc(12), monitor.build_temperature(38.2)]
    service.send(*(messages[n] for n in order))
    assert service.get_evidence(patient) == {"temperature": 38.2, "wbc": 12}
    assert len(service.call(finding.search_encounters, mrn=patient.mrn).items) == 1
    correct_patient = patient.copy_with(mrn=f"R{patient.mrn}")
    service.send(correct_patient.build_identity_change("A44" if order[0] else "A45", patient))
    assert service.get_evidence(correct_patient) == {"temperature": 38.2, "wbc": 12}
    assert not service.call(finding.search_encounters, mrn=patient.mrn).items


def test_cancellation_in_same_second_applies_last_regardless_of_control_id(service):
    patient = Patient.create()
    cancellations = patient.build_adt("A13", sent="1200"), patient.build_order(number="A", control="CA")
    service.send(
        patient.build_registration(), *cancellations, patient.build_discharge("1200"), patient.build_order(number="A")
    )
    assert service.list_encounters(patient)[0].ended_at is None
    assert service.get_recommendation(patient).next_step.action != "await_result"


def test_result_without_identifiers_requires_exactly_one_covering_encounter(each_service):
    first = Patient.create()
    second, lab = first.copy_with(visit="SECOND"), clear_visit_identifiers(first)
    each_service.send(
        first.build_registration(),
        second.build_registration(at="1400"),
        lab.build_wbc(7, at="0700"),
        lab.build_wbc(16, at="1500"),
    )
    assert each_service.get_evidence(first) == each_service.get_evidence(second) == {}
    assert len(list_quarantined(each_service)) == 2
    each_service.send(first.build_discharge("1200"))
    assert (each_service.get_evidence(first), each_service.get_evidence(second)) == ({}, {"wbc": 16})
    each_service.send(first.build_adt("A13", sent="1210"))
    assert each_service.get_evidence(second) == {}


def test_undischarged_outpatient_visit_does_not_match_later_results(service):
    emergency = Patient.create()
    clinic = emergency.copy_with(visit="CLINIC", patient_class="O")
    service.send(
        clinic.build_registration(at="20260101090000"),
        emergency.build_registration(),
        clear_visit_identifiers(emergency).build_wbc(12),
    )
    assert service.get_evidence(emergency) == {"wbc": 12}


def test_outpatient_is_enrolled_on_admission_and_unenrolled_on_cancellation(service):
    patient = Patient.create(patient_class="O")
    service.send(patient.build_registration())
    assert service.get_recommendation(patient).status == "not_enrolled"
    service.send(patient.copy_with(patient_class="I").build_adt("A06", sent="0900"))
    assert service.get_recommendation(patient).status == "ready"
    service.send(patient.build_adt("A11", sent="0910"))
    assert service.get_recommendation(patient).status == "not_enrolled"


@pytest.mark.parametrize("event", ["A18", "A34", "A40"])
def test_patient_merge_keeps_encounter_id_and_aliases_old_mrn(each_service, event):
    old = Patient.create()
    new = old.copy_with(mrn="SURVIVOR")
    each_service.send(old.build_registration(), old.build_wbc(12))
    before = each_service.get_encounter_id(old)
    each_service.enter_findings(old, {"guarding": "present"})
    each_service.send(new.build_identity_change(event, old), old.build_temperature(39, at="1300"))
    assert each_service.get_encounter_id(new) == each_service.get_encounter_id(old) == before
    assert each_service.get_evidence(new) == {"guarding": "present", "temperature": 39, "wbc": 12}


def test_visit_merge_moves_observations_and_resolves_old_id_to_survivor(each_service):
    old = Patient.create(account="A1")
    new = old.copy_with(visit="SURVIVOR", account="A2")
    each_service.send(
        old.build_registration(),
        new.build_registration(),
        old.copy_with(visit="").build_wbc(12),
        new.build_temperature(38.1),
    )
    retired, survivor = each_service.get_encounter_id(old), each_service.get_encounter_id(new)
    each_service.enter_findings(old, {"guarding": "present"})
    each_service.send(new.build_identity_change("A42", old))
    assert each_service.get_evidence(new) == {"guarding": "present", "temperature": 38.1, "wbc": 12}
    assert each_service.call(advice.serve_advice, retired, "api").encounter.id == survivor
    assert each_service.verify_audit_log().broken is None


def test_account_merge_joins_encounters_without_visit_numbers(service):
    old = Patient.create(visit="", account="A1")
    new = old.copy_with(account="A2")
    service.send(
        old.build_registration(),
        new.build_registration(),
        old.build_wbc(12),
        new.build_identity_change("A41", old),
        old.build_temperature(38, at="1300"),
    )
    assert service.get_evidence(new) == {"temperature": 38, "wbc": 12}


@pytest.mark.parametrize(
    ("event", "change"),
    [("A47", {"mrn": "NEW"}), ("A50", {"visit": "NEW"}), ("A45", {"mrn": "NEW"}), ("A44", {"mrn": "NEW"})],
)
def test_move_or_identifier_change_moves_results_and_frees_old_identifier(service, event, change):
    old = Patient.create(account="A1")
    new, other_patient = old.copy_with(**change), old.copy_with(born="19600101", account="A9")
    service.send(
        old.build_registration(),
        old.copy_with(visit="").build_wbc(12),
        clear_visit_identifiers(old).build_temperature(38.4),
    )
    before = service.get_encounter_id(old)
    service.enter_findings(old, {"guarding": "present"})
    service.send(
        new.build_identity_change(event, old),
        other_patient.build_registration(at="1300"),
        other_patient.build_wbc(4, at="1400"),
    )
    service.send(old.copy_with(visit="").build_ultrasound("Gallstones.", at="1100"))  # sent before the change, and late
    assert service.get_encounter_id(new) == before
    assert service.get_evidence(new) == {
        "guarding": "present",
        "temperature": 38.4,
        "wbc": 12,
        "us_gallstones": "present",
    }
    assert service.get_evidence(other_patient) == {"wbc": 4}


def test_visit_move_does_not_affect_other_visits(service):
    unmoved = Patient.create()
    moved = unmoved.copy_with(visit="MOVES")
    service.send(unmoved.build_registration(), moved.build_registration(), unmoved.build_wbc(6), moved.build_wbc(18))
    service.send(moved.copy_with(mrn="RIGHTFUL").build_identity_change("A45", moved))
    assert (service.get_evidence(unmoved), service.get_evidence(moved.copy_with(mrn="RIGHTFUL"))) == (
        {"wbc": 6},
        {"wbc": 18},
    )


def test_self_reversed_and_chained_merges_resolve_to_one_patient(service):
    a = Patient.create()
    b, c, d = (a.copy_with(mrn=mrn) for mrn in "BCD")
    service.send(
        a.build_registration(),
        a.build_identity_change("A40", a),
        b.build_identity_change("A40", a, "1200"),
        a.build_identity_change("A40", b, "1210"),
    )
    service.send(b.build_wbc(12, at="1300"))
    assert service.get_evidence(a) == {"wbc": 12}
    service.send(
        c.build_identity_change("A40", a, "1400"),
        a.build_identity_change("A40", d, "1410"),
        d.build_temperature(38, at="1500"),
    )
    assert service.get_evidence(c) == {"temperature": 38, "wbc": 12}


def test_message_with_several_patients_assigns_each_result(service):
    first, second = Patient.create(), Patient.create()
    both = first.build_wbc(12) + second.build_wbc(4).partition(b"\r")[2]
    service.send(first.build_registration(), second.build_registration(), both)
    assert (service.get_evidence(first), service.get_evidence(second)) == ({"wbc": 12}, {"wbc": 4})


def test_gallbladder_removal_applies_to_later_visits_until_retracted(each_service):
    first = Patient.create()
    later, earlier = first.copy_with(visit="LATER"), first.copy_with(visit="EARLIER")
    each_service.send(
        first.build_registration(),
        later.build_registration(at="20260601080000"),
        earlier.build_registration(at="20260101080000"),
    )
    assert each_service.get_recommendation(later).status == "ready"
    each_service.send(first.build_ultrasound("The gallbladder is surgically absent.", order="A"))
    assert [each_service.get_evidence(item) for item in (earlier, later)] == [{}, {"gallbladder_absent": "present"}]
    each_service.send(first.build_ultrasound("", order="A", status="W", issued="1100"))
    assert each_service.get_evidence(later) == {}


@pytest.mark.parametrize(("born", "age"), [("19880302", 38), ("19880303", 37), ("1988", 37), ("", None)])
def test_age_is_in_completed_years_at_admission(service, born, age):
    patient = Patient.create(born=born)
    service.send(patient.build_adt("A04", "PV2|||^ABD PAIN", sent="0800", f44=expand_timestamp("2350") + "-0600"))
    assert service.list_encounters(patient)[0].age == age
    assert service.get_recommendation(patient).status == ("ready" if age else "withheld")
