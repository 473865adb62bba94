"""The field test on the default network: its diseases, MRCP and ERCP."""

import csv
import io

import pytest

from cholewise_model.evaluation.field_report import render_field_test
from cholewise_services.usecases.audit import evaluation
from cholewise_services.usecases.audit.outcome_import import import_outcomes
from tests.services.fieldtest.harness import CT, open_harness
from tests.support.messages import expand_timestamp

DILATED = "Gallstones. The gallbladder wall is not thickened. The common bile duct is dilated."
DUCT_STONE = f"{DILATED} A stone is seen in the common bile duct."
ERCP, MRCP = "43264^ERCP with stone removal^C4", "74181^MRCP^C4"


@pytest.fixture
def harness(tmp_path):
    with open_harness(tmp_path, model="biliary") as instance:
        yield instance


def admit_imaged_patient(harness, report):
    patient = harness.admit_patient()
    harness.send_messages("1000", patient.build_ultrasound(report))
    harness.serve_advice(patient)
    return patient


def test_mrcp_advice_is_scored_although_an_ultrasound_came_first(harness):
    for study in (MRCP, CT):
        patient = harness.admit_patient()
        harness.serve_advice(patient)
        harness.send_messages("1000", patient.build_ultrasound(DILATED))
        harness.serve_advice(patient)
        harness.send_messages("1030", patient.build_order(study, number=patient.mrn, sent="1030"))
    result = harness.run_evaluation()
    assert result.adherence["test"].decisions.seen.table["ultrasound"]["ultrasound"] == 2
    assert result.adherence["mrcp"].seen.table["mri"] == {"ct": 1, "mri": 1}
    assert "MRCP" in render_field_test(result)


@pytest.mark.parametrize("evidence", ["order", "procedure"])
def test_ercp_follows_the_advice_and_fixes_the_index_advice(harness, evidence):
    patient = admit_imaged_patient(harness, DUCT_STONE)
    index_id = harness.get_record().advice_id
    procedure = patient.build_adt("A08", f"PR1|1||{ERCP}||{expand_timestamp('1100')}", sent="1100")
    order = patient.build_order(ERCP, number="1", sent="1100")
    harness.send_messages("1100", order if evidence == "order" else procedure)
    harness.send_messages("1500", patient.build_wbc(7, at="1500"))
    record = harness.get_record()
    assert (record.treatment.standing, record.treatment.chosen, record.advice_id) == ("followed", "ercp", index_id)


def test_retracted_ercp_report_is_no_choice(harness):
    patient = admit_imaged_patient(harness, DUCT_STONE)
    report = {"kind": "TX", "at": "1100", "order": "E1", "study": ERCP}
    harness.send_messages("1100", patient.build_result("18748-4^Report^LN", "Stone extracted.", **report))
    assert harness.get_record().treatment.chosen == "ercp"
    harness.send_messages("1200", patient.build_result("18748-4^Report^LN", "", status="W", issued="1200", **report))
    assert harness.get_record().treatment.standing == "served_no_decision"


def test_cancelled_ercp_order_is_no_choice(harness):
    patient = admit_imaged_patient(harness, DUCT_STONE)
    harness.send_messages("1100", patient.build_order(ERCP, number="1", sent="1100"))
    harness.send_messages("1110", patient.build_order(ERCP, number="1", control="CA", sent="1110"))
    assert harness.get_record().treatment.standing == "served_no_decision"


def test_coded_and_imported_outcomes_are_evaluated_and_exported_for_each_disease(harness):
    coded, reviewed = admit_imaged_patient(harness, DUCT_STONE), admit_imaged_patient(harness, "No gallstones.")
    harness.send_messages("1800", coded.build_discharge("1800", "DG1|1||K80.33^Duct stone, cholangitis^I10|||F"))
    table = f"visit,mrn,Bile duct stone,Acute cholangitis,pancreatitis\n{reviewed.visit},{reviewed.mrn},no,no,yes\n"
    assert harness.service.call(import_outcomes, table.encode(), "review").unused_columns == []
    diagnoses = harness.run_evaluation().diagnoses
    names = "choledocholithiasis", "cholangitis", "pancreatitis"
    assert [(diagnoses[name].n, diagnoses[name].events) for name in names] == [(2, 1)] * 3
    assert diagnoses["choledocholithiasis"].auc == 1
    assert sorted(row["cholangitis"] for row in export_rows(harness)) == ["absent", "present"]


def export_rows(harness):
    chunks = harness.service.call(evaluation.export_records, progress=lambda *_: None)
    return list(csv.DictReader(io.StringIO(b"".join(chunks).decode())))


def test_export_under_the_papers_network_has_the_other_outcomes_and_rescaled_enzymes(field_test):
    patient = field_test.admit_patient()
    lipase = patient.build_result("3040-3^Lipase^LN", 600, "U/L", at="0910").replace(b"U/L|", b"U/L|23-300", 1)
    field_test.send_messages("0910", lipase)
    field_test.record_outcome(patient, pancreatitis="absent")
    (row,) = export_rows(field_test)
    assert (row["pancreatitis"], row["predicted_pancreatitis"], row["lipase"]) == ("absent", "", "120.0")
