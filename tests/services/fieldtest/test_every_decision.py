"""Every choice is compared with the advice served before it."""

import random
from collections import Counter

import pytest

from cholewise_services.usecases.audit import audit_log, evaluation
from tests.services.fieldtest.harness import CT, STONES, build_procedure_segment, open_harness


def summarize_links(links):
    return [(link.standing, link.chosen, link.source) for link in links]


def test_override_after_a_followed_decision_counts_in_the_filter_and_the_report(each_field_test):
    patient = each_field_test.admit_patient()
    each_field_test.serve_advice(patient)
    each_field_test.record_decision(patient, test="ultrasound", treatment="observe")
    each_field_test.send_messages("1000", patient.build_ultrasound(STONES))
    assert each_field_test.serve_advice(patient).treatment.action == "early_cholecystectomy"
    each_field_test.record_decision(patient, treatment="observe", reason_code="patient_preference")
    (listed,) = each_field_test.service.call(evaluation.list_comparisons, overrides_only=True).items
    assert [link.standing for link in listed.treatment_choices] == ["followed", "overridden"]
    adherence = each_field_test.run_evaluation().adherence["treatment"]
    assert (adherence.counts["overridden"], adherence.seen.rate.count) == (1, 0)
    assert (adherence.decisions.seen.rate.count, adherence.decisions.seen.rate.n) == (1, 2)
    assert adherence.decisions.reasons == {"patient_preference": 1}


def test_decision_order_and_report_are_one_choice_and_a_repeat_is_another(field_test):
    patient = field_test.admit_patient()
    field_test.serve_advice(patient)
    field_test.record_decision(patient, test="ultrasound")
    field_test.send_messages("0930", patient.build_order(number="1"))
    field_test.send_messages("1000", patient.build_ultrasound(STONES, status="P", order="F1"))
    field_test.serve_advice(patient)
    field_test.send_messages("1300", patient.build_ultrasound(STONES, order="F1", issued="1300"))
    assert summarize_links(field_test.get_record().test_choices) == [("followed", "ultrasound", "clinician")]
    field_test.send_messages("1400", patient.build_order(number="2", sent="1400"))
    field_test.send_messages("1500", patient.build_ultrasound(STONES, at="1500"))
    assert summarize_links(field_test.get_record().test_choices)[1:] == [("overridden", "ultrasound", "feed")]


def test_timeline_marks_each_choice_from_the_feed_once(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.serve_advice(patient)
    live_field_test.record_decision(patient, treatment="observe")
    live_field_test.send_messages("0930", patient.build_order(number="1"), patient.build_order(CT, number="2"))
    live_field_test.send_messages("1000", patient.build_ultrasound(STONES))
    live_field_test.send_messages("1400", patient.build_adt("A08", build_procedure_segment("1300"), sent="1400"))
    live_field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("1300")))
    entries = live_field_test.service.call(audit_log.get_timeline, live_field_test.get_encounter_id(patient)).items
    marks = [entry.detail for entry in entries if entry.kind == "observation" and "followed" in entry.detail]
    assert [(mark["kind"], mark["advised"], mark["followed"]) for mark in marks] == [
        ("order", "ultrasound", True),
        ("order", "ultrasound", False),
        ("procedure", "observe", False),
    ]


def test_surgery_after_an_advised_ercp_is_no_override(tmp_path):
    with open_harness(tmp_path, model="biliary") as harness:
        patient = harness.admit_patient()
        harness.send_messages("1000", patient.build_ultrasound("Gallstones. A stone is seen in the common bile duct."))
        harness.serve_advice(patient)
        harness.send_messages("1100", patient.build_order("43264^ERCP^C4", number="1", sent="1100"))
        harness.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("1500")))
        assert summarize_links(harness.get_record().treatment_choices) == [("followed", "ercp", "feed")]


@pytest.mark.parametrize("source", ["clinician", "feed"])
def test_outcome_on_an_open_encounter_does_not_hide_later_advice_or_choices(field_test, source):
    patient = field_test.admit_patient()
    field_test.record_outcome(patient, cholecystitis="present")
    imaged_id = field_test.send_messages("1000", patient.build_ultrasound(STONES))
    field_test.serve_advice(patient)
    assert (field_test.get_record().treatment.standing, field_test.get_record().served) == ("served_no_decision", True)
    if source == "clinician":
        field_test.record_decision(patient, treatment="early_cholecystectomy")
        assert field_test.get_record().advice_id == imaged_id
    else:
        field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("1300")))
    assert field_test.get_record().treatment.standing == "followed"


def test_adherence_equals_an_independent_count_of_random_decisions(live_field_test):
    rng, expected, overridden_ids = random.Random(5), Counter(), set()
    for _ in range(10):
        patient = live_field_test.admit_patient()
        for index in range(rng.randint(1, 3)):
            advised = live_field_test.serve_advice(patient).treatment.action
            chosen = advised if rng.random() < 0.6 else "drainage"
            live_field_test.record_decision(patient, treatment=chosen, reason=f"Decision {index}")
            expected[chosen == advised] += 1
            overridden_ids |= {live_field_test.get_encounter_id(patient)} if chosen != advised else set()
            live_field_test.send_messages("1000", patient.build_ultrasound(rng.choice([STONES, "No gallstones."])))
    adherence = live_field_test.run_evaluation().adherence["treatment"]
    assert (adherence.decisions.seen.rate.count, adherence.decisions.seen.rate.n) == (expected[True], expected.total())
    listed = live_field_test.service.call(evaluation.list_comparisons, overrides_only=True).items
    assert {item.encounter.id for item in listed} == overridden_ids
    assert 0 < adherence.counts["overridden"] == len(overridden_ids) < 10
