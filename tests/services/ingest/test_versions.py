"""Selection of a result's current version, and its interaction with bedside entries."""

import itertools

import pytest

from tests.support.messages import Patient


@pytest.fixture
def patient(service):
    registered = Patient.create()
    service.send(registered.build_registration())
    return registered


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ([("P", 11, "0900"), ("F", 12, "0910")], 12),
        ([("F", 12, "0900"), ("P", 11, "0910")], 12),
        ([("F", 12, "0900"), ("F", 13, "0910")], 13),
        ([("C", 8, "0910"), ("F", 18, "0920")], 8),
        ([("F", 18, "0900"), ("C", 8, "0910"), ("D", "", "0920")], None),
        ([("F", 18, "0900"), ("W", "", "0910"), ("C", 9, "0920")], 9),
        ([("F", 18, "0900"), ("C", '""', "0910")], None),
        ([("F", 18, "0900"), ("C", "clotted", "0910")], None),
        ([("P", 11, "0900"), ("U", "", "0910"), ("P", 14, "0920")], 11),
        ([("F", 12, "0900"), ("I", "", "0910")], 12),
    ],
)
def test_versions_rank_by_status_then_issue_time_not_arrival(service, versions, expected):
    for arrival in itertools.permutations(versions):
        patient = Patient.create()
        results = [
            patient.build_wbc(value, order="A", status=status, issued=issued) for status, value, issued in arrival
        ]
        service.send(patient.build_registration(), *results)
        assert service.get_evidence(patient).get("wbc") == expected


def test_latest_wbc_and_maximum_temperature_are_selected(service, patient):
    service.send(patient.build_wbc(9, at="1100"), patient.build_wbc(18, at="0900"))
    service.send(patient.build_temperature(39.2, at="0830", order="T"), patient.build_temperature(37, at="1200"))
    assert service.get_evidence(patient) == {"temperature": 39.2, "wbc": 9}
    service.send(patient.build_temperature("", at="0830", order="T", status="W", issued="1300"))
    assert service.get_evidence(patient)["temperature"] == 37


def test_corrected_report_replaces_all_earlier_findings(service, patient):
    service.send(patient.build_ultrasound("Gallstones. The gallbladder wall is thickened.", order="A"))
    service.send(patient.build_ultrasound("No gallstones.", order="A", status="C", issued="1100"))
    assert service.get_evidence(patient) == {"us_gallstones": "absent"}


def test_order_is_pending_until_cancelled_or_reported(service, patient):
    def get_next_action():
        return service.get_recommendation(patient).next_step.action

    service.send(patient.build_wbc(16), patient.build_temperature(38.6), patient.build_order(number="A"))
    assert get_next_action() == "await_result"
    service.send(patient.build_order(number="A", control="CA", sent="0940"))
    assert get_next_action() == "ultrasound"
    service.send(patient.build_order(number="B", sent="0950"), patient.build_ultrasound("Gallstones."))
    assert get_next_action() not in ("await_result", "ultrasound")


def test_override_applies_until_result_is_corrected(service, patient):
    service.send(patient.build_ultrasound("Gallstones.", order="A", status="P"))
    service.enter_findings(patient, {"us_gallstones": "absent"})
    service.send(patient.build_ultrasound("Gallstones.", order="A", issued="1030"))
    assert service.get_evidence(patient) == {"us_gallstones": "absent"}
    (conflict,) = service.get_recommendation(patient).explanation.conflicts
    assert (conflict.used.value, conflict.other.value) == ("absent", "present")
    service.send(patient.build_ultrasound("Multiple gallstones.", order="A", status="C", issued="1100"))
    assert service.get_evidence(patient) == {"us_gallstones": "present"}


def test_later_study_supersedes_override_of_earlier_study(service, patient):
    service.send(patient.build_ultrasound("Gallstones."))
    service.enter_findings(patient, {"us_gallstones": "absent"})
    service.send(patient.build_ultrasound("Probable gallstones.", at="1600"))
    assert service.get_evidence(patient) == {"us_gallstones": "probable"}


def test_lower_bedside_temperature_requires_overrule_flag(service, patient):
    service.send(patient.build_temperature(39.5))
    service.enter_findings(patient, {"temperature": 37.1})
    assert service.get_evidence(patient) == {"temperature": 39.5}
    service.enter_findings(patient, {"temperature": 37.5}, overrule=True)
    assert service.get_evidence(patient) == {"temperature": 37.5}


def test_retried_overrule_leaves_the_next_charted_value(service, patient):
    service.send(patient.build_temperature(41), patient.build_temperature(39.2, at="0840"))
    for _ in range(2):
        service.enter_findings(patient, {"temperature": 37}, overrule=True)
        assert service.get_evidence(patient) == {"temperature": 39.2}
    service.send(patient.build_temperature(38.4, at="0850"))
    for _ in range(2):
        service.enter_findings(patient, {"temperature": 37}, overrule=True, observed_at="2026-03-02T08:40:00Z")
        assert service.get_evidence(patient) == {"temperature": 38.4}


def test_later_observation_is_selected_between_feed_and_bedside(service, patient):
    service.send(patient.build_wbc(12, at="0900"))
    service.enter_findings(patient, {"wbc": 6}, observed_at="2026-03-02T08:30:00Z")
    assert service.get_evidence(patient) == {"wbc": 12}
    service.enter_findings(patient, {"wbc": 7}, observed_at="2026-03-02T09:30:00Z")
    assert service.get_evidence(patient) == {"wbc": 7}


def test_null_retracts_bedside_entries_but_not_feed_results(service, patient):
    service.send(patient.build_wbc(12))
    service.enter_findings(patient, {"wbc": 6, "guarding": "present"})
    service.enter_findings(patient, {"guarding": "absent"})
    service.enter_findings(patient, {"wbc": None, "guarding": None})
    assert service.get_evidence(patient) == {"wbc": 12}
    service.enter_findings(patient, {"guarding": "present"})
    assert service.get_evidence(patient) == {"guarding": "present", "wbc": 12}


def test_unsure_retracts_earlier_entry_and_restores_probabilities(service, patient):
    before = service.get_recommendation(patient).probabilities
    service.enter_findings(patient, {"guarding": "present"})
    service.enter_findings(patient, {"guarding": "unsure"})
    assert service.get_recommendation(patient).probabilities == before
