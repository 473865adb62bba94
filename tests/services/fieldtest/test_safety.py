"""The safety figures and the period, against counts made from what each test sends."""

import random
import statistics
from collections import Counter
from datetime import date

import pytest
from statsmodels.stats.contingency_tables import mcnemar

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.field_report import render_field_test
from cholewise_model.evaluation.trial import Selection
from cholewise_services.usecases.audit import evaluation
from tests.services.fieldtest.harness import CHOLECYSTITIS, STONES, build_procedure_segment, open_harness
from tests.support.messages import Patient

NORMAL = "Normal gallbladder. No gallstones. No wall thickening. Negative sonographic Murphy sign."


def get_counts(rate):
    return rate.count, rate.n


def test_period_and_days_are_in_the_selected_zone(each_field_test):
    each_field_test.send_messages("0800", Patient.create().build_registration("20260301030000"))
    day, zone = date(2026, 2, 28), "America/Chicago"
    local = each_field_test.run_evaluation(since=day, until=day, time_zone=zone)
    assert (local.cases, local.first_day, local.drift.periods[0].label) == (1, "2026-02-28", "2026-02")
    assert f"are in {zone}" in render_field_test(local)
    default = each_field_test.run_evaluation(since=day, until=day)
    assert (default.cases, default.time_zone) == (0, "UTC")
    assert each_field_test.run_evaluation(since=date.min, until=date.max, time_zone=zone).cases == 1
    with pytest.raises(CholewiseError, match="not an IANA name"):
        each_field_test.service.call(evaluation.get_evaluation, Selection(time_zone="Central"))


def test_site_file_gives_the_default_zone(tmp_path):
    (site_file := tmp_path / "site.yaml").write_text("time_zone: Asia/Tokyo")
    with open_harness(tmp_path, site_file=site_file) as harness:
        assert harness.service.call(evaluation.get_evaluation, progress=lambda *_: None).time_zone == "Asia/Tokyo"


def test_returns_are_later_unplanned_visits_of_the_same_patient(each_field_test):
    each_field_test.now = "2026-06-01T00:00:00.000000Z"
    send = each_field_test.service.send
    returns = {
        "20260305180000": {},  # exactly 72 hours after the discharge
        "20260305180100": {},
        "20260402000000": {},  # after 30 days
        "20260303120000": {"patient_class": "O"},
        "20260303130000": {"authority": "RIVERSIDE"},
    }
    for timestamp, changes in returns.items():
        patient = Patient.create()
        later = patient.copy_with(visit="LATER" + patient.visit, **changes)
        send(patient.build_registration(), patient.build_discharge(), later.build_registration(timestamp, "COUGH"))
    undischarged, merged, recent = Patient.create(), Patient.create(), Patient.create()
    send(undischarged.build_registration(), merged.build_registration(), merged.build_discharge())
    send(undischarged.copy_with(visit="AGAIN").build_registration("20260304080000", "COUGH"))
    survivor = Patient.create()
    send(survivor.build_registration("20260310080000", "COUGH"), survivor.build_identity_change("A40", merged))
    send(recent.build_registration("20260328080000"), recent.build_discharge("20260328180000"))
    visits = each_field_test.run_evaluation().safety.return_visits
    assert {name: (*get_counts(item.rate), item.incomplete) for name, item in visits.items()} == {
        "72_hours": (2, 8, 0),
        "30_days": (4, 8, 1),
    }


def test_low_risk_advice_is_missed_disease_only_with_a_biliary_outcome(live_field_test):
    def admit_low_risk_patient(**diagnoses):
        patient = Patient.create()
        results = patient.build_temperature(36.8), patient.build_wbc(7), patient.build_ultrasound(NORMAL)
        live_field_test.send_messages("1000", patient.build_registration(), *results)
        advice = live_field_test.serve_advice(patient)
        assert (advice.next_step.action, advice.treatment.action) == ("no_further_imaging", "observe")
        live_field_test.send_messages("1800", patient.build_discharge())
        if diagnoses:
            live_field_test.record_outcome(patient, **diagnoses)
        return patient

    missed = admit_low_risk_patient(choledocholithiasis="present")
    returning = admit_low_risk_patient(cholecystitis="absent")
    admit_low_risk_patient(cholecystitis="absent", gallstones="present")
    admit_low_risk_patient()
    live_field_test.record_outcome(live_field_test.admit_patient(), cholecystitis="present")  # advised an ultrasound
    later = returning.copy_with(visit="AGAIN")
    live_field_test.send_messages(
        "20260304180000",
        later.build_registration("20260304080000"),
        later.build_discharge("20260304180000", CHOLECYSTITIS),
    )
    result = live_field_test.run_evaluation(until=date(2026, 3, 2))
    low_risk = result.safety.low_risk_advice
    assert (low_risk.encounters, low_risk.without_outcome, *get_counts(low_risk.biliary_disease)) == (4, 1, 2, 3)
    assert (low_risk.found_on_return, low_risk.diseases) == (1, {"choledocholithiasis": 1, "cholecystitis": 1})
    assert low_risk.encounter_ids == [live_field_test.get_encounter_id(patient) for patient in (missed, returning)]
    assert get_counts(result.safety.return_visits["72_hours"].after_low_risk_advice) == (1, 4)
    assert "Found only at a return visit: 1" in render_field_test(result)


def test_times_run_from_arrival_and_omit_a_procedure_without_a_time(live_field_test):
    for scanned, operated in (("0930", "1400"), ("1000", "1600"), ("1300", "20260302")):
        patient = live_field_test.admit_patient()
        live_field_test.send_messages(scanned, patient.build_ultrasound(STONES, at=scanned))
        live_field_test.record_decision(patient, treatment="early_cholecystectomy")
        live_field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment(operated)))
    live_field_test.admit_patient()
    minutes = live_field_test.run_evaluation().safety.minutes_from_arrival
    imaging = minutes["imaging"]
    assert [imaging.lower_quartile, imaging.median, imaging.upper_quartile] == statistics.quantiles(
        [90, 120, 300], method="inclusive"
    )
    assert {name: (item.n, item.median) for name, item in minutes.items()} == {
        "imaging": (3, 120),
        "treatment_decision": (3, 120),
        "procedure": (2, 420),
    }


def test_alerts_and_criteria_equal_counts_over_the_served_advice(tmp_path):
    rng, warnings, table, undetermined = random.Random(2), Counter(), Counter(), 0
    with open_harness(tmp_path, model="biliary") as harness:
        for _ in range(20):
            patient, truth = Patient.create(), rng.random() < 0.5
            harness.send_messages("0800", patient.build_registration(complaint="RUQ PAIN"))
            harness.send_messages(
                "0900", patient.build_temperature(rng.choice([37, 39])), patient.build_wbc(rng.choice([7, 14]))
            )
            first = harness.serve_advice(patient)
            harness.send_messages("1000", patient.build_ultrasound(rng.choice([STONES, NORMAL])))
            last = harness.serve_advice(patient)
            harness.record_outcome(patient, cholecystitis="present" if truth else "absent")
            warnings.update({alert.code for alert in (*first.warnings, *last.warnings)})
            if (result := last.scores["tokyo_cholecystitis"].result) == "undetermined":
                undetermined += 1
            else:
                table[truth, result in ("suspected", "definite"), last.probabilities["cholecystitis"] >= 0.5] += 1
        safety = harness.run_evaluation().safety
    assert {code: item.count for code, item in safety.alerts.served.codes.items()} == warnings
    assert safety.alerts.served.total.per_100_encounters == 5 * warnings.total() > 0

    def count_cases(condition):
        return sum(count for key, count in table.items() if condition(*key))

    tokyo = safety.criteria[0]
    assert (tokyo.n, tokyo.undetermined) == (table.total(), undetermined)
    assert tokyo.criteria.sensitivity.count == count_cases(lambda truth, criteria, _: truth and criteria)
    assert tokyo.model.specificity.count == count_cases(lambda truth, _, model: not truth and not model)
    assert tokyo.model.sensitivity.n == tokyo.criteria.sensitivity.n == count_cases(lambda truth, *_: truth)
    only_model = count_cases(lambda truth, criteria, model: model == truth != criteria)
    only_criteria = count_cases(lambda truth, criteria, model: criteria == truth != model)
    assert (tokyo.only_model_right, tokyo.only_criteria_right) == (only_model, only_criteria)
    assert tokyo.p_value == pytest.approx(mcnemar([[0, only_model], [only_criteria, 0]]).pvalue)
