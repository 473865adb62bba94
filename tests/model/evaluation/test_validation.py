from datetime import date
from pathlib import Path

import pytest
from msgspec.structs import replace

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.validation import cross_validate, validate_externally, validate_temporally
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import load_network
from cholewise_model.learning.parameters import learn_from_table
from cholewise_model.tabular.case_table import load_cases, read_cases

NETWORK = load_network()
TABLE = load_cases(Path(__file__).parents[3] / "examples/cases/simulated.csv", NETWORK)


def parse_table(text):
    return read_cases(text.encode(), NETWORK)


@pytest.mark.parametrize("wall", ["present", "probable", "equivocal"])
def test_a_case_is_scored_from_its_findings_and_never_from_another_diagnosis(wall):
    table = parse_table(f"age,us_thick_wall,gallstones,cholecystitis\n41,{wall},present,present\n")
    expected = compile_network(NETWORK).probabilities({"age": 41, "us_thick_wall": wall})["cholecystitis"]
    assert validate_externally(NETWORK, table).diagnoses["cholecystitis"].calibration.predicted == pytest.approx(
        expected
    )


def test_external_validation_detects_the_simulated_miscalibration():
    evaluation = validate_externally(NETWORK, TABLE)
    result = evaluation.diagnoses["cholecystitis"]
    assert evaluation.simulated
    assert result.calibration.intercept.ci[0] > 0.5
    assert set(result.subgroups) == {"age", "sex", "site", "month"}


def test_cross_validated_gain_is_positive_and_below_the_apparent_gain():
    held_out = cross_validate(NETWORK, TABLE, 3, against=NETWORK).diagnoses["cholecystitis"].comparison
    apparent = validate_externally(learn_from_table(NETWORK, TABLE).network, TABLE, against=NETWORK)
    in_sample = apparent.diagnoses["cholecystitis"].comparison
    assert 0 < held_out.log_likelihood_ratio.value < in_sample.log_likelihood_ratio.value
    assert apparent.design == "apparent performance"
    assert "this very table" in apparent.statements[0]


def test_temporal_validation_does_not_train_on_later_outcomes():
    split = date(2026, 4, 1)
    opposite = {"present": "absent", "absent": "present", None: None}
    outcomes = zip(TABLE.dates, TABLE.values["cholecystitis"], strict=True)
    changed = {"cholecystitis": [opposite[value] if day >= split else value for day, value in outcomes]}
    first, second = (
        validate_temporally(NETWORK, table, split) for table in (TABLE, replace(TABLE, values=TABLE.values | changed))
    )
    assert first.cases == sum(day >= split for day in TABLE.dates)
    assert first.diagnoses["gallstones"] == second.diagnoses["gallstones"]
    assert first.diagnoses["cholecystitis"].auc == pytest.approx(1 - second.diagnoses["cholecystitis"].auc)


def test_statements_report_children_and_unused_columns():
    evaluation = validate_externally(NETWORK, parse_table("mrn,age,gallstones\nA1,12,no\nA2,over_37,yes\nA3,,yes\n"))
    assert evaluation.statements[0] == "Columns not used: mrn."
    assert "under 18" in evaluation.statements[1]
    assert set(evaluation.diagnoses["gallstones"].subgroups["age"]) == {"0–17", "over 37", "unknown"}


def test_invalid_validation_design_is_rejected():
    with pytest.raises(CholewiseError, match="both sides"):
        validate_temporally(NETWORK, TABLE, date(2030, 1, 1))
    with pytest.raises(CholewiseError, match="column named date"):
        validate_temporally(NETWORK, parse_table("age\n41\n"), date(2026, 1, 1))
    with pytest.raises(CholewiseError, match="folds"):
        cross_validate(NETWORK, parse_table("age\n41\n"), 2)
