import csv
import io
import re

import msgspec
import pytest
from msgspec import structs

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.field_report import render_field_test
from cholewise_model.evaluation.trial import Selection
from cholewise_model.evaluation.validation import validate_externally
from cholewise_model.inference.network import load_network
from cholewise_model.tabular.case_table import read_cases
from cholewise_services.auth.roles import Actor, ForbiddenError
from cholewise_services.fieldtest import jobs, records
from cholewise_services.usecases.audit import audit_log, evaluation
from cholewise_store.repositories import configuration
from tests.services.fieldtest.harness import STONES


def export_csv(field_test, **selection):
    return b"".join(
        field_test.service.call(evaluation.export_records, Selection(**selection), progress=lambda *_: None)
    )


def test_statements_report_missing_encounters_outcomes_and_events(live_field_test):
    def get_statements():
        result = live_field_test.run_evaluation()
        assert not re.search(r"\bnan\b", render_field_test(result), re.IGNORECASE)
        # NaN would not survive the round trip
        assert msgspec.json.decode(msgspec.json.encode(result), type=type(result)) == result
        return " ".join(result.statements + result.diagnoses["cholecystitis"].statements)

    assert "no enrolled encounter" in get_statements()
    patient = live_field_test.admit_patient()
    assert "No outcome is known" in get_statements()
    live_field_test.record_outcome(patient, cholecystitis="absent")
    assert "no events" in get_statements()


def test_simulated_encounters_are_labelled_and_never_pooled_with_real_ones(live_field_test):
    live_field_test.admit_patient(authority="SIMULATED")
    assert (live_field_test.run_evaluation().simulated, live_field_test.run_evaluation(simulated=False).cases) == (
        True,
        0,
    )
    live_field_test.admit_patient()
    real, simulated = live_field_test.run_evaluation(), live_field_test.run_evaluation(simulated=True)
    assert (real.cases, real.simulated, simulated.cases, simulated.simulated) == (1, False, 1, True)
    assert "Simulated encounters are left out (1)" in real.statements[0]
    assert read_cases(export_csv(live_field_test, simulated=True), load_network()).simulated
    assert [item.simulated for item in live_field_test.service.call(evaluation.list_comparisons).items] == [False, True]


def test_pooling_adds_a_statement_and_excludes_shadow_advice(live_field_test):
    first = live_field_test.admit_patient()
    live_field_test.send_messages("1800", first.build_discharge())

    def activate_challenger(transaction):
        previous = configuration.get_active_configuration(transaction)
        model_id = configuration.register_model(transaction, "test", load_network("meta-analytic-2024"))
        requested = structs.replace(previous, model_id=model_id, shadow_model_id=previous.model_id, mode="silent")
        configuration.activate_configuration(
            transaction, "test", requested, configuration.get_policy_text(transaction, previous.id)
        )

    live_field_test.service.context.writer.write(activate_challenger)
    live_field_test.admit_patient()
    pooled = live_field_test.run_evaluation()
    assert pooled.model is None
    assert [text[:29] for text in pooled.statements[:2]] == [
        "The overall figures pool 2 mo",
        "The overall figures pool sile",
    ]
    assert list(pooled.adherence["test"].subgroups["model_version"]) == ["haddawy-1994:1", "meta-analytic-2024:1"]
    assert (
        live_field_test.get_record(mode="silent").advice_id
        == live_field_test.get_record(model="meta-analytic-2024").advice_id
        == live_field_test.admission_advice_id
    )
    assert live_field_test.run_evaluation(model="haddawy-1994:1").modes == ["live"]
    with pytest.raises(CholewiseError, match="Choose from haddawy-1994:1"):
        live_field_test.service.call(evaluation.get_evaluation, Selection(model="hadawy"))


def test_period_is_inclusive_and_site_is_case_insensitive(each_field_test):
    each_field_test.admit_patient()
    selections = [{"since": "2026-03-02", "until": "2026-03-02"}, {"since": "2026-03-03"}, {"until": "2026-03-01"}]
    selections += [{"site": "general"}, {"site": "other"}]
    result = [
        jobs.evaluate_store(each_field_test.service.database, msgspec.convert(item, Selection)).cases
        for item in selections
    ]
    assert result == [1, 0, 0, 1, 0]


def test_an_encounter_that_is_merged_during_an_evaluation_counts_once(each_field_test, monkeypatch):
    older = each_field_test.admit_patient()
    newer = each_field_test.admit_patient(mrn=older.mrn)
    each_field_test.record_outcome(newer, cholecystitis="present")
    merges = [older.build_identity_change("A42", newer)]

    def merge_once(*_):
        if merges:
            each_field_test.send_messages("1200", merges.pop())

    monkeypatch.setattr(records, "BATCH_SIZE", 1)
    during = jobs.evaluate_store(each_field_test.service.database, Selection(), merge_once).flow
    after = each_field_test.run_evaluation().flow
    assert (during.enrolled, during.adjudicated, after.enrolled, after.adjudicated) == (2, 1, 1, 1)


def test_export_has_no_identifiers_or_spreadsheet_formulas(live_field_test):
    patient = live_field_test.admit_patient(
        mrn="MRN7731", visit="VISIT7731", born="19300612", authority="=1+1;@SUM(A1)"
    )
    live_field_test.send_messages("1000", patient.build_ultrasound(STONES))
    live_field_test.serve_advice(patient)
    live_field_test.record_decision(patient, treatment="observe", reason="Mrs Example declined")
    content = export_csv(live_field_test).decode()
    for secret in ("N7731", "T7731", "example", "1930-", "2026-03-02", "thickened"):
        assert secret.lower() not in content.lower()
    (row,) = csv.DictReader(io.StringIO(content))
    assert not any(piece[:1] in tuple("=+-@") for cell in row.values() for piece in re.split(r"[;\t]", cell))
    assert (row["age"], row["date"], row["treatment_reason_code"]) == ("90", "2026-03", "other")
    (second_row,) = csv.DictReader(io.StringIO(export_csv(live_field_test).decode()))
    assert row["encounter"] != second_row["encounter"]
    assert row["patient"] != second_row["patient"]


def test_evaluating_the_export_gives_the_same_metrics(live_field_test):
    for number in range(6):
        patient = live_field_test.admit_patient(sex="FM"[number % 2])
        live_field_test.send_messages("1000", patient.build_ultrasound(STONES if number % 3 else "No gallstones."))
        live_field_test.record_outcome(patient, cholecystitis="present" if number in (0, 1, 2) else "absent")
        live_field_test.send_messages("1100", patient.build_wbc(4, at="1100"))
    from_store = live_field_test.run_evaluation().diagnoses["cholecystitis"]
    from_table = validate_externally(load_network(), read_cases(export_csv(live_field_test), load_network())).diagnoses[
        "cholecystitis"
    ]
    assert (from_table.n, from_table.auc, from_table.brier) == (6, from_store.auc, pytest.approx(from_store.brier))


def test_evaluation_requires_auditor_role_and_is_audited(live_field_test):
    for name in ("get_evaluation", "get_report", "export_records", "list_comparisons", "list_awaiting_outcome"):
        with pytest.raises(ForbiddenError):
            getattr(evaluation, name)(
                live_field_test.service.context, Actor("doctor", frozenset({"clinician", "admin"}))
            )
    export_csv(live_field_test, mode="live")
    (event,) = live_field_test.service.call(audit_log.list_events, action="evaluation.exported").items
    assert event.detail == '{"mode":"live"}'


def test_export_writes_a_censored_number_as_its_state(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.send_messages("1000", patient.build_wbc(">15", at="1000"))
    (row,) = csv.DictReader(io.StringIO(export_csv(live_field_test).decode()))
    assert row["wbc"] == "over_15"
