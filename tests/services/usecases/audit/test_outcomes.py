"""Amendments, withdrawals, sources and blinding of outcomes."""

import pytest

from cholewise_model.errors import CholewiseError
from cholewise_services.auth.roles import Actor
from cholewise_services.errors import NotFoundError
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.audit import audit_log, evaluation, outcomes, readers
from cholewise_services.usecases.audit.outcome_import import import_outcomes
from cholewise_store import schema
from tests.services.fieldtest.harness import CHOLECYSTITIS, open_harness

WRONG_PATIENT = outcomes.WithdrawalRequest("Wrong patient")


@pytest.fixture
def harness(tmp_path, migrated_database_url):
    with open_harness(tmp_path, migrated_database_url) as instance:
        yield instance


def test_outranked_amendment_says_so_and_applies_after_a_withdrawal(harness):
    call, encounter_id = harness.service.call, harness.get_encounter_id(harness.admit_patient())
    pathology = call(outcomes.record_outcome, encounter_id, Outcome("pathology", {"cholecystitis": "present"}))
    amendment = Outcome("review", {"cholecystitis": "absent", "gallstones": "present"})
    recorded = call(outcomes.record_outcome, encounter_id, amendment)
    assert (recorded.outranked, call(outcomes.record_outcome, encounter_id, amendment)) == (["cholecystitis"], recorded)
    assert len({call(outcomes.withdraw_outcome, encounter_id, pathology.id, WRONG_PATIENT).id for _ in range(2)}) == 1
    history = call(outcomes.get_outcome_history, encounter_id)
    assert history.current == harness.get_record().outcomes
    assert history.current.diagnoses == {"cholecystitis": False, "gallstones": True}
    assert [entry.withdrawal and entry.withdrawal.reason for entry in history.entries] == [None, "Wrong patient"]
    assert (harness.service.count_rows(schema.outcomes), harness.service.verify_audit_log().broken) == (3, None)


def test_withdrawn_outcome_awaits_again_and_is_not_imported_again(harness):
    call, patient, other = harness.service.call, harness.admit_patient(), harness.admit_patient()
    encounter_id, other_id = map(harness.get_encounter_id, (patient, other))
    table = f"mrn,visit,cholecystitis\n{patient.mrn},{patient.visit},yes".encode()
    call(import_outcomes, table, "review")
    (entry,) = call(outcomes.get_outcome_history, encounter_id).entries
    with pytest.raises(NotFoundError):
        call(outcomes.withdraw_outcome, other_id, entry.id, WRONG_PATIENT)
    with pytest.raises(CholewiseError, match="reason"):
        call(outcomes.withdraw_outcome, encounter_id, entry.id, outcomes.WithdrawalRequest(" "))
    call(outcomes.withdraw_outcome, encounter_id, entry.id, WRONG_PATIENT)
    assert call(import_outcomes, table, "review").amended_since == [2]
    assert [item.id for item in call(evaluation.list_awaiting_outcome).items] == [other_id, encounter_id]
    assert harness.run_evaluation().flow.adjudicated == 0


def test_coded_diagnosis_keeps_its_own_source(harness):
    patient = harness.admit_patient()
    harness.send_messages("1800", patient.build_discharge("1800", CHOLECYSTITIS))
    harness.record_outcome(patient, "pathology", gallstones="present")
    sources = harness.run_evaluation().flow.diagnosis_sources
    assert (sources["cholecystitis"]["feed"], sources["gallstones"]["pathology"]) == (1, 1)


def test_outcome_is_unblinded_only_if_its_author_had_read_the_advice(harness):
    call, service = harness.service.call, harness.service.context
    ids = [harness.get_encounter_id(harness.admit_patient()) for _ in range(4)]
    call(audit_log.get_timeline, ids[0])
    harness.serve_advice(ids[1])
    audit_log.get_timeline(service, Actor("colleague", frozenset({"auditor"})), ids[2])
    call(readers.get_patient_record, ids[3])
    assert [call(outcomes.get_outcome_history, key).has_read_advice for key in ids] == [True, True, False, False]
    for key in ids:
        harness.record_outcome(key, cholecystitis="absent")
    assert [item.is_unblinded for item in call(evaluation.list_comparisons).items] == [False, False, True, True]
    result = harness.run_evaluation()  # the list above was read after the outcomes
    assert result.flow.unblinded_encounter_ids == ids[:2]
    assert result.diagnoses["cholecystitis"].subgroups["blinding"]["blinded"].n == 2
