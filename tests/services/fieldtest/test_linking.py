from cholewise_services.usecases.audit import evaluation
from cholewise_services.usecases.clinical import choices
from tests.services.fieldtest.harness import CHOLECYSTITIS, CT, STONES, build_procedure_segment, open_harness
from tests.support.messages import Patient


def summarize_link(link):
    return link.standing, link.advised, link.chosen


def test_an_order_after_served_advice_follows_or_overrides_it(field_test):
    followed, overridden = field_test.admit_patient(), field_test.admit_patient()
    assert {field_test.serve_advice(patient).next_step.action for patient in (followed, overridden)} == {"ultrasound"}
    field_test.send_messages("0930", followed.build_order(number="1"), overridden.build_order(CT, number="2"))
    second, first = field_test.list_records()
    assert summarize_link(first.test) == ("followed", "ultrasound", "ultrasound")
    assert summarize_link(second.test) == ("overridden", "ultrasound", "ct")
    assert (second.test.source, first.treatment.standing) == ("feed", "served_no_decision")


def test_feed_clock_skew_does_not_move_the_order_before_the_advice(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.set_time("0933")
    live_field_test.serve_advice(patient)
    live_field_test.send_messages("0934", patient.build_order(number="1", sent="0930"))
    assert live_field_test.get_record().test.standing == "followed"


def test_a_reason_given_after_the_order_belongs_to_the_same_choice(field_test):
    patient = field_test.admit_patient()
    field_test.serve_advice(patient)
    field_test.send_messages("0930", patient.build_order(CT, number="1"))
    field_test.record_decision(patient, test="ct", reason_code="other_diagnosis")
    assert (field_test.get_record().test.standing, field_test.get_record().test.reason_code) == (
        "overridden",
        "other_diagnosis",
    )


def test_cancelled_and_post_discharge_orders_are_not_choices(field_test):
    patient = field_test.admit_patient()
    field_test.serve_advice(patient)
    field_test.send_messages("0930", patient.build_order(CT, number="1"))
    field_test.send_messages("0935", patient.build_order(CT, number="1", control="CA", sent="0935"))
    field_test.send_messages("1900", patient.build_order(number="2", sent="1900"), patient.build_discharge())
    assert summarize_link(field_test.get_record().test) == ("served_no_decision", "ultrasound", None)


def test_report_without_an_order_counts_as_a_test_choice(field_test):
    patient = field_test.admit_patient()
    field_test.serve_advice(patient)
    field_test.send_messages("1000", patient.build_ultrasound(STONES))
    assert summarize_link(field_test.get_record().test) == ("followed", "ultrasound", "ultrasound")


def test_advice_served_after_the_choice_was_not_followed(field_test):
    patient = field_test.admit_patient()
    field_test.send_messages("0930", patient.build_order(number="1"))
    field_test.serve_advice(patient)
    assert (*summarize_link(field_test.get_record().test), field_test.get_record().test.agrees) == (
        "never_served",
        "ultrasound",
        "ultrasound",
        True,
    )


def test_choice_after_served_advice_takes_precedence_over_an_earlier_choice(field_test):
    patient = field_test.admit_patient()
    field_test.send_messages("1000", patient.build_ultrasound(STONES))
    advised = field_test.serve_advice(patient).next_step.action
    field_test.record_decision(patient, test="mri", reason_code="specialist_advice")
    assert summarize_link(field_test.get_record().test) == ("overridden", advised, "mri")


def test_a_coded_cholecystectomy_follows_advice_for_either_timing(field_test):
    patient = field_test.admit_patient()
    field_test.send_messages("1000", patient.build_ultrasound(STONES))
    advised = field_test.serve_advice(patient).treatment.action
    field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("1300")))
    assert summarize_link(field_test.get_record().treatment) == ("followed", advised, "cholecystectomy")


def test_advice_served_after_the_operation_is_not_linked_to_it(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("1000", patient.build_ultrasound(STONES))
    live_field_test.set_time("1500")
    live_field_test.serve_advice(patient)
    live_field_test.send_messages("1800", patient.build_discharge("1800", build_procedure_segment("1300")))
    assert (live_field_test.get_record().treatment.standing, live_field_test.get_record().served) == (
        "never_served",
        False,
    )


def test_dismissed_card_is_an_override_and_takes_its_choice_from_the_feed(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.serve_advice(patient)
    service, encounter_id = live_field_test.service, live_field_test.service.get_encounter_id(patient)
    dismissed = choices.Choice(reason_code="not_available")
    service.context.writer.write(
        lambda transaction: choices.append_decision(
            transaction,
            service.actor,
            encounter_id,
            "test",
            dismissed,
            choices.find_last_delivery(transaction, encounter_id, transaction.now),
            "card",
        )
    )
    assert summarize_link(live_field_test.get_record().test) == ("overridden", "ultrasound", None)
    live_field_test.send_messages("0930", patient.build_order(CT, number="1"))
    assert (live_field_test.get_record().test.chosen, live_field_test.get_record().test.reason_code) == (
        "ct",
        "not_available",
    )


def test_silent_trial_reports_baseline_agreement_and_no_adherence(tmp_path):
    with open_harness(tmp_path, mode="silent") as field_test:
        patient = field_test.admit_patient()
        assert field_test.serve_advice(patient).status == "withheld"
        field_test.send_messages("0930", patient.build_order(CT, number="1"))
        result = field_test.run_evaluation()
    test = result.adherence["test"]
    assert (result.design, result.flow.served, test.counts["never_served"]) == ("silent_trial", 0, 1)
    assert (test.seen.rate.n, test.unseen.rate.count, test.unseen.rate.n) == (0, 0, 1)


def test_quarantined_result_is_not_a_choice(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("1000", patient.copy_with(born="19500101").build_ultrasound(STONES))
    assert live_field_test.get_record().test.chosen is None


def test_outcome_items_merge_by_source_strength_then_recency(live_field_test):
    patient = live_field_test.admit_patient()
    assert live_field_test.get_record().outcomes.diagnoses == {}
    live_field_test.send_messages("1800", patient.build_discharge("1800", CHOLECYSTITIS))
    assert (
        live_field_test.get_record().outcomes.source,
        live_field_test.get_record().outcomes.diagnoses["cholecystitis"],
    ) == ("feed", True)
    assert live_field_test.get_record(adjudicated_only=True).outcomes.diagnoses == {}
    live_field_test.record_outcome(patient, "pathology", cholecystitis="absent")
    live_field_test.record_outcome(patient, "review", True, cholecystitis="present", gallstones="absent")
    live_field_test.record_outcome(patient, "review", gallstones="present")
    live_field_test.record_outcome(patient, "billing_code", False, gallstones="absent")
    outcomes = live_field_test.get_record(adjudicated_only=True).outcomes
    assert outcomes.diagnoses == {"cholecystitis": False, "gallstones": True}
    assert (outcomes.complications, outcomes.recurrence, outcomes.source) == (True, None, "pathology")


def test_merged_encounters_count_once_and_combine_their_rows(each_field_test):
    field_test, service = each_field_test, each_field_test.service
    survivor = field_test.admit_patient()
    retired = field_test.admit_patient(mrn=survivor.mrn)
    field_test.serve_advice(retired)
    field_test.record_decision(retired, test="ct", reason_code="other")
    field_test.record_outcome(retired, cholecystitis="present")
    field_test.send_messages("1200", survivor.build_identity_change("A42", retired))
    record = field_test.get_record()
    assert (record.test.standing, record.outcomes.diagnoses) == ("overridden", {"cholecystitis": True})
    (listed,) = service.call(evaluation.list_comparisons, overrides_only=True).items
    assert listed.encounter.id == record.encounter_id == service.get_encounter_id(survivor)
    assert service.call(evaluation.list_awaiting_outcome).items == []


def test_pagination_returns_each_encounter_exactly_once(each_field_test, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_SEARCHED_ENCOUNTERS", 3)
    field_test, ids = each_field_test, []
    field_test.send_messages("0800", Patient.create().build_registration(complaint="ANKLE SPRAIN"))
    for number in range(8):
        patient = field_test.admit_patient()
        field_test.serve_advice(patient)
        field_test.record_decision(patient, test="ct" if number in (0, 5, 6, 7) else "ultrasound", reason="Because")
        ids.insert(0, field_test.service.get_encounter_id(patient))
    field_test.record_outcome(patient, cholecystitis="absent")

    def collect_ids(use_case, **options):
        page = field_test.service.call(use_case, limit=2, **options)
        items = page.items
        while page.next:
            page = field_test.service.call(use_case, limit=2, cursor=int(page.next), **options)
            items += page.items
        return [getattr(item, "encounter", item).id for item in items]

    assert collect_ids(evaluation.list_comparisons) == ids
    assert collect_ids(evaluation.list_comparisons, overrides_only=True) == [*ids[:3], ids[-1]]
    assert collect_ids(evaluation.list_awaiting_outcome) == ids[1:]


def test_an_order_is_not_a_choice_once_its_encounter_becomes_ambiguous(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("0930", patient.copy_with(visit="").build_order(number="1"))
    assert live_field_test.get_record().test.chosen == "ultrasound"
    live_field_test.service.send(patient.copy_with(visit="another").build_registration(complaint="COUGH"))
    assert live_field_test.get_record().test.chosen is None
