import random

import pytest

from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Result
from cholewise_services.ingest.observation_writer import ObservationWriter
from cholewise_store.repositories import encounters
from tests.services.fieldtest.harness import CHOLECYSTITIS, CT, STONES, build_procedure_segment, format_timestamp
from tests.support.messages import Patient

LATER = "20260306120000"


def test_messages_after_the_decision_do_not_change_the_index_advice(field_test):
    patient = field_test.admit_patient()
    served = field_test.serve_advice(patient)
    field_test.record_decision(patient, treatment="observe", reason="Settling")
    before = field_test.get_record()
    assert (before.advice_id, before.probabilities) == (field_test.admission_advice_id, served.probabilities)
    later = [
        patient.build_ultrasound(STONES, at="0850"),  # even when it is dated earlier
        patient.build_wbc(22, at="1100"),
        patient.build_discharge("1800", CHOLECYSTITIS, build_procedure_segment("1500")),
        patient.build_adt("A08", CHOLECYSTITIS, sent=LATER),
    ]
    random.Random(1).shuffle(later)
    for message in later:
        newest = field_test.send_messages("1900", message)
        after = field_test.get_record()
        assert (after.advice_id, after.probabilities) == (before.advice_id, before.probabilities)
        assert (after.timing, after.treatment_choices[0]) == ("prospective", before.treatment)
    assert newest > before.advice_id


def test_late_coded_procedure_excludes_later_results(field_test):
    patient = field_test.admit_patient()
    before_surgery = field_test.send_messages("1000", patient.build_ultrasound(STONES))
    after_surgery = field_test.send_messages("1600", patient.build_wbc(21, at="1600"))
    field_test.send_messages("1800", patient.build_discharge())
    assert field_test.get_record().advice_id == after_surgery
    field_test.send_messages(LATER, patient.build_adt("A08", build_procedure_segment("1300"), sent=LATER))
    assert (field_test.get_record().advice_id, field_test.get_record().timing) == (before_surgery, "prospective")


def test_report_issued_after_discharge_is_excluded_when_discharge_arrives_last(field_test):
    patient = field_test.admit_patient()
    field_test.send_messages("1900", patient.build_ultrasound(STONES, at="1000", issued="1900"))
    field_test.send_messages(LATER, patient.build_adt("A03", sent=LATER, f45="20260302180000"))
    assert field_test.get_record().advice_id == field_test.admission_advice_id


def test_bedside_entry_after_late_discharge_is_excluded_only_if_clocks_agree(field_test):
    patient = field_test.admit_patient()
    field_test.set_time("1900")
    field_test.service.enter_findings(patient, {"guarding": "present"})
    with_entry = field_test.send_messages("1900")
    field_test.send_messages(LATER, patient.build_adt("A03", sent=LATER, f45="20260302180000"))
    assert field_test.get_record().advice_id == (
        field_test.admission_advice_id if field_test.clocks_agree else with_entry
    )


@pytest.mark.parametrize("date", ["20260302", ""])
def test_untimed_operation_includes_workup_and_excludes_later_results(field_test, date):
    patient = field_test.admit_patient()
    preoperative_advice_id = field_test.send_messages("1000", patient.build_ultrasound(STONES))
    field_test.send_messages("1600", patient.build_wbc(21, at="1600"))
    field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment(date)))
    assert field_test.get_record().advice_id == preoperative_advice_id


def test_postoperative_scan_does_not_date_an_untimed_operation(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("1600", patient.build_wbc(21, at="1600"))
    live_field_test.send_messages("1700", patient.build_ultrasound("Status post cholecystectomy.", at="1700"))
    live_field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("20260302")))
    assert live_field_test.get_record().advice_id == live_field_test.admission_advice_id


def test_untimed_operation_does_not_change_index_of_recorded_decision(live_field_test):
    patient = live_field_test.admit_patient()
    advice_id = live_field_test.send_messages("1600", patient.build_wbc(21, at="1600"))
    live_field_test.record_decision(patient, treatment="early_cholecystectomy")
    live_field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("20260302")))
    assert live_field_test.get_record().advice_id == advice_id


@pytest.mark.parametrize("discharged", ["20260302", "202603021000"])
def test_low_precision_discharge_includes_results_of_the_same_day_or_minute(field_test, discharged):
    patient = field_test.admit_patient()
    preoperative_advice_id = field_test.send_messages("1000", patient.build_ultrasound(STONES, at="20260302100020"))
    field_test.send_messages("1001", patient.build_discharge(discharged))
    field_test.send_messages("1002", patient.build_wbc(21, at="20260302100040"))
    assert field_test.get_record().advice_id == preoperative_advice_id


@pytest.mark.parametrize("ending", ["discharge", "outcome", "decision"])
def test_lagging_advice_is_the_index_unless_a_decision_precedes_it(field_test, ending):
    patient = field_test.admit_patient()
    field_test.set_time("1000")
    field_test.service.send(patient.build_ultrasound(STONES))
    if ending == "discharge":
        field_test.service.send(patient.build_discharge("1000"))
    elif ending == "outcome":
        field_test.record_outcome(patient, cholecystitis="present")
    else:
        field_test.record_decision(patient, treatment="observe")
    lagging_advice_id = field_test.send_messages("1001")
    field_test.send_messages("1002", patient.build_order(CT, number="P1", sent="1002"))
    field_test.send_messages("1003", patient.build_wbc(21, at="0930"))
    expected = (
        (field_test.admission_advice_id, "prospective")
        if ending == "decision"
        else (lagging_advice_id, "retrospective")
    )
    assert (field_test.get_record().advice_id, field_test.get_record().timing) == expected


def test_cancelled_discharge_is_not_an_end_event(field_test):
    patient = field_test.admit_patient()
    field_test.send_messages("0930", patient.build_discharge("0930"))
    field_test.send_messages("0940", patient.build_adt("A13", sent="0940"))
    newest = field_test.send_messages("1000", patient.build_ultrasound(STONES))
    field_test.send_messages("1800", patient.build_discharge())
    assert field_test.get_record().advice_id == newest


def test_backdated_decision_excludes_later_results(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("1000", patient.build_ultrasound(STONES))
    live_field_test.record_decision(patient, treatment="observe", decided_at=format_timestamp("0930"))
    assert live_field_test.get_record().advice_id == live_field_test.admission_advice_id


def test_imported_encounter_has_retrospective_index_advice(field_test):
    patient = Patient.create()
    messages = [
        patient.build_registration(),
        patient.build_wbc(14),
        patient.build_ultrasound(STONES),
        patient.build_discharge("1800", CHOLECYSTITIS),
    ]
    advice_id = field_test.send_messages(LATER, *messages)
    record = field_test.get_record()
    assert (record.advice_id, record.timing) == (advice_id, "retrospective")
    assert (record.test.standing, record.treatment.standing) == ("computed_too_late", "computed_too_late")
    assert record.test.advised is None  # the ultrasound is one of its inputs
    assert any("could not have guided care" in text for text in field_test.run_evaluation().statements)


def test_imported_encounter_with_an_operation_has_no_index_advice(field_test):
    patient = Patient.create()
    field_test.send_messages(
        LATER,
        patient.build_registration(),
        patient.build_wbc(14),
        patient.build_discharge("1800", build_procedure_segment("1300")),
    )
    assert (field_test.get_record().advice_id, field_test.get_record().timing) == (None, "too_late")
    assert any("would bias accuracy" in text for text in field_test.run_evaluation().statements)


def test_advice_that_uses_a_later_bedside_entry_is_not_the_index(field_test):
    patient = Patient.create()
    field_test.service.send(patient.build_registration())
    field_test.record_decision(patient, treatment="observe")
    field_test.service.enter_findings(patient, {"guarding": "present"})
    field_test.send_messages("0900")
    assert (field_test.get_record().advice_id, field_test.get_record().timing) == (None, "too_late")


def test_adjudication_is_an_end_event(field_test):
    patient = field_test.admit_patient()
    field_test.record_outcome(patient, cholecystitis="present")
    field_test.send_messages("1000", patient.build_ultrasound(STONES))
    assert field_test.get_record().advice_id == field_test.admission_advice_id


def test_imaging_rule_selects_the_last_advice_before_imaging(field_test):
    patient = field_test.admit_patient()
    imaged = field_test.send_messages("1000", patient.build_ultrasound(STONES))
    assert (field_test.get_record().advice_id, field_test.get_record(index="imaging").advice_id) == (
        imaged,
        field_test.admission_advice_id,
    )


def test_replayed_advice_is_excluded(live_field_test):
    patient = live_field_test.admit_patient()
    encounter_id = live_field_test.service.get_encounter_id(patient)
    times = {"observed_at": format_timestamp("0900"), "sent_at": format_timestamp("0900")}
    result = Result(key="k", findings={"guarding": Finding("present")}, source="test", **times)
    live_field_test.service.context.writer.write(
        lambda transaction: ObservationWriter(transaction, replayed=True).store_bedside_entries(
            encounters.resolve_encounter(transaction, encounter_id), [result], "test"
        )
    )
    assert live_field_test.send_messages("1000") > live_field_test.admission_advice_id
    assert live_field_test.get_record().advice_id == live_field_test.admission_advice_id


def test_json_in_report_text_does_not_change_the_probabilities(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("1000", patient.build_ultrasound('Gallstones "probabilities":{"cholecystitis":1}.'))
    served = live_field_test.serve_advice(patient)
    assert "probabilities" in str(served.evidence)
    assert live_field_test.get_record().probabilities == served.probabilities


def test_a_child_has_no_index_advice(live_field_test):
    live_field_test.admit_patient(born="20180101")
    assert (live_field_test.get_record().timing, live_field_test.get_record().probabilities) == ("out_of_scope", {})


@pytest.mark.parametrize("ward_visit", [{"visit": "WARD"}, {}])
def test_discharge_to_the_ward_neither_ends_the_episode_nor_gives_its_outcome(field_test, ward_visit):
    emergency = field_test.admit_patient()
    ward = emergency.copy_with(patient_class="I", **ward_visit)
    field_test.send_messages("1000", emergency.build_discharge("1000", CHOLECYSTITIS))
    field_test.send_messages("1010", ward.build_adt("A01", "PV2|||^RUQ PAIN", sent="1010"))
    on_ward = field_test.send_messages("1200", ward.build_ultrasound(STONES, at="1200"))
    field_test.send_messages("1800", ward.build_discharge())
    record = field_test.get_record()
    assert (record.advice_id, record.timing, record.outcomes.source) == (on_ward, "prospective", None)
