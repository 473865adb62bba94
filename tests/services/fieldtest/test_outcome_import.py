import io

import openpyxl
import pytest

from cholewise_model.errors import InvalidFileError
from cholewise_services.usecases.audit import outcome_import
from cholewise_services.usecases.audit.outcome_import import import_outcomes
from cholewise_store import schema
from cholewise_store.database import StoreUnavailableError

HEADER = "visit,mrn,source,cholecystitis,complications"


def import_rows(field_test, *rows, header=HEADER, source=None):
    return field_test.service.call(import_outcomes, "\n".join([header, *rows]).encode(), source)


def format_row(patient, outcome_cells="review,present,no"):
    return f"{patient.visit},{patient.mrn},{outcome_cells}"


def test_import_is_idempotent(each_field_test):
    patients = [each_field_test.admit_patient() for _ in range(3)]
    rows = [
        format_row(patients[0]),
        format_row(patients[1], "Billing code,no,"),
        format_row(patients[2], ",,"),
        format_row(patients[0]),
    ]
    first, second = import_rows(each_field_test, *rows), import_rows(each_field_test, *rows)
    assert (first.recorded, first.already_recorded, first.without_outcome) == (2, 1, 1)
    assert (second.recorded, second.already_recorded, each_field_test.service.count_rows(schema.outcomes)) == (0, 3, 2)
    outcomes = [
        (record.outcomes.diagnoses.get("cholecystitis"), record.outcomes.complications)
        for record in each_field_test.list_records()
    ]
    assert outcomes == [(None, None), (False, None), (True, False)]


def test_notes_are_compared_after_unicode_normalization(live_field_test):
    line, header = format_row(live_field_test.admit_patient()), HEADER + ",note"
    assert [
        import_rows(live_field_test, f"{line},Caf{end}", header=header).recorded for end in ("\xe9", "e\u0301")
    ] == [1, 0]


def test_an_old_file_does_not_undo_an_amendment(live_field_test):
    patient = live_field_test.admit_patient()
    import_rows(live_field_test, format_row(patient))
    live_field_test.record_outcome(patient, cholecystitis="absent")
    assert import_rows(live_field_test, format_row(patient)).amended_since == [2]
    assert live_field_test.get_record().outcomes.diagnoses == {"cholecystitis": False}


def test_invalid_rows_abort_the_import_and_are_reported_by_number(each_field_test):
    patient, other = each_field_test.admit_patient(), each_field_test.admit_patient()
    rows = [
        format_row(patient),
        format_row(patient.copy_with(mrn=other.mrn)),
        format_row(other, ",present,"),
        format_row(patient, "review,absent,"),
        "1,\0,review,y,",
    ]
    with pytest.raises(InvalidFileError) as raised:
        import_rows(each_field_test, *rows)
    lines = str(raised.value).splitlines()
    expected = [
        "Nothing",
        "row 3: no encounter",
        "row 4: there is an outcome but no source",
        "row 5: chol",
        "row 6: no",
    ]
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected
    assert each_field_test.service.count_rows(schema.outcomes) == 0


def test_ambiguous_identifiers_require_an_authority(live_field_test):
    patient = live_field_test.admit_patient()
    live_field_test.admit_patient(mrn=patient.mrn, visit=patient.visit, authority="RIVERSIDE")
    with pytest.raises(InvalidFileError, match=r"row 2: 2 encounters .* give the authority"):
        import_rows(live_field_test, format_row(patient))
    import_rows(live_field_test, format_row(patient) + ",RIVERSIDE", header=HEADER + ",authority")
    assert {record.site: record.outcomes.source for record in live_field_test.list_records()} == {
        "GENERAL": None,
        "RIVERSIDE": "review",
    }


def test_a_workbook_with_numbers_for_identifiers_is_read(live_field_test):
    live_field_test.admit_patient(mrn="1234", visit="5678")
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for cells in (["Outcomes"], ["Visit number", "MRN", "Acute cholecystitis", "Surgeon"], [5678, 1234, True, "X"]):
        workbook.active.append(cells)
    workbook.save(content)
    assert live_field_test.service.call(import_outcomes, content.getvalue(), "pathology").unused_columns == ["Surgeon"]
    assert (live_field_test.get_record().outcomes.source, live_field_test.get_record().outcomes.diagnoses) == (
        "pathology",
        {"cholecystitis": True},
    )


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("visit,source,cholecystitis", "1,review,yes", "no 'mrn' column"),
        ("visit,mrn,cholecystitis", "1,2,yes", "no source column"),
        ("visit,mrn,source", "1,2,review", "no column holds an outcome"),
        (HEADER, "1,2,review,maybe,", "row 2, cholecystitis: 'maybe'"),
        (HEADER, "1,2,hearsay,yes,", "row 2, source: 'hearsay'"),
        (HEADER, "1,1.00041E+05,review,yes,", "a spreadsheet has formatted a number"),
        (HEADER + ",note", "1,2,review,yes,," + "x" * 2001, "row 2: the note"),
    ],
)
def test_invalid_table_error_names_the_cause(live_field_test, header, cells, cause):
    with pytest.raises(InvalidFileError, match=cause):
        import_rows(live_field_test, cells, header=header)


def test_interrupted_import_is_finished_by_importing_again(each_field_test, monkeypatch):
    rows, store_outcomes = (
        [format_row(each_field_test.admit_patient()) for _ in range(3)],
        outcome_import._store_outcomes,
    )

    def fail_on_last_batch(transaction, actor, matched):
        if len(matched) == 1:
            raise StoreUnavailableError("The database is unavailable.")
        return store_outcomes(transaction, actor, matched)

    monkeypatch.setattr(outcome_import, "BATCH_ROW_COUNT", 2)
    with monkeypatch.context() as patch:
        patch.setattr(outcome_import, "_store_outcomes", fail_on_last_batch)
        with pytest.raises(StoreUnavailableError, match="stopped after 2 of 3 rows; import the same file again"):
            import_rows(each_field_test, *rows)
    result = import_rows(each_field_test, *rows)
    assert (result.recorded, result.already_recorded, each_field_test.service.count_rows(schema.outcomes)) == (1, 2, 3)


def test_every_row_is_stored_or_counted(live_field_test):
    patients = [live_field_test.admit_patient() for _ in range(5)]
    names = ["Sum", "Total", "# 12", "Printed by"]
    rows = [f"{name},{format_row(patient)}" for name, patient in zip(names, patients, strict=False)]
    rows += [f"Lee,{format_row(patients[4], ',,')}", "", "# a comment", "Sum,,,,4,0", "Printed by J Smith, 2 March"]
    result = import_rows(live_field_test, *rows, header="name," + HEADER)
    assert (result.recorded, result.without_outcome, result.skipped_rows) == (4, 1, [8, 9, 10])


@pytest.mark.parametrize("mrn", ['="0001011"', '"=""0001011"""', "1011", "'0001011", "1011.0"])
def test_mrn_is_matched_as_spreadsheets_save_it(live_field_test, mrn):
    live_field_test.admit_patient(mrn="0001011", visit="007")
    assert import_rows(live_field_test, f"7,{mrn},review,yes,").recorded == 1


def test_workbook_number_format_selects_the_padded_mrn(live_field_test):
    padded = live_field_test.admit_patient(mrn="0001011", visit="7")
    live_field_test.admit_patient(mrn="1011", visit="7", name="OTHER^PERSON", born="19500101")
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for cells in (["Bed", "Visit", "MRN", "Cholecystitis", "Note"], ["#4", 7, 1011, True], ["Printed by J Smith"]):
        workbook.active.append(cells)
    workbook.active["C2"].number_format = "0000000"
    workbook.save(content)
    assert live_field_test.service.call(import_outcomes, content.getvalue(), "review").skipped_rows == [3]
    adjudicated = [record.encounter_id for record in live_field_test.list_records() if record.outcomes.source]
    assert adjudicated == [live_field_test.get_encounter_id(padded)]


def test_account_and_visit_columns_must_not_disagree(live_field_test):
    patient = live_field_test.admit_patient(mrn="1", visit="V1", account="A1")
    live_field_test.admit_patient(mrn=patient.mrn, visit="V2", account="A2")
    header = "Account," + HEADER
    rows = "A1,V1,1,review,yes,", "A2,,1,review,no,", "NEVER-SENT,V1,1,pathology,no,"
    result = import_rows(live_field_test, *rows, header=header)
    assert (result.recorded, result.outranked_rows) == (3, [2])
    for numbers in ("A2,V1", "A1,V9"):
        with pytest.raises(InvalidFileError, match="row 2: no encounter"):
            import_rows(live_field_test, f"{numbers},1,review,yes,", header=header)
