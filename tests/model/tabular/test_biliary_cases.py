"""Case tables for the `biliary` network: every finding, censored numbers and a column of primary causes."""

import pytest

from cholewise_model import InvalidFileError, catalog, compile_network, load_network
from cholewise_model.evaluation.validation import cross_validate, validate_externally
from cholewise_model.tabular.case_table import read_cases

NETWORK = load_network("biliary")


def parse_table(text, network=NETWORK):
    return read_cases(text.encode(), network)


@pytest.mark.parametrize("use_labels", [False, True])
def test_every_finding_and_disease_of_the_catalog_is_a_heading(use_labels):
    entries = [*catalog.FINDINGS.values(), *catalog.DISEASES.values()]
    headings = [entry.label if use_labels and entry.name in NETWORK.nodes else entry.name for entry in entries]
    cells = [str(entry.measure.plausible[1]) if entry.measure else entry.states[1] for entry in entries]
    table = parse_table("\t".join(headings) + "\n" + "\t".join(cells))
    assert table.values.keys() == NETWORK.nodes.keys() - {"cause", *NETWORK.intermediates}
    assert set(table.unused) == {entry.name for entry in entries} - NETWORK.nodes.keys()


@pytest.mark.parametrize(
    ("cell", "expected"), [(">150", ">150"), ("≥ 150 U/L", ">=150"), ("<5", "<5"), ("<= 40,5", "<=40.5")]
)
def test_a_censored_number_is_scored_as_in_an_assessment(cell, expected):
    table = parse_table(f"age;alt;diagnosis\n41;{cell};hepatitis\n")
    assert table.values["alt"] == [expected]
    predicted = validate_externally(NETWORK, table).diagnoses["hepatitis"].calibration.predicted
    assert predicted == pytest.approx(compile_network(NETWORK).probabilities({"age": 41, "alt": expected})["hepatitis"])


def test_a_diagnosis_settles_only_the_diseases_that_it_implies_or_excludes():
    values = parse_table(
        "Final diagnosis,choledocholithiasis\nAcute cholecystitis,\ncholangitis,yes\nPancreatitis,\nrenal colic,\n,no\n"
    ).values
    assert values["cause"] == ["cholecystitis", "cholangitis", None, "renal_colic", None]
    assert values["cholecystitis"] == ["present", None, None, "absent", None]
    assert values["choledocholithiasis"] == [None, "present", None, "absent", "absent"]
    assert values["pancreatitis"] == ["absent", "absent", "present", "absent", None]


def test_the_papers_network_takes_a_diagnosis_too():
    network = load_network()
    table = parse_table("hida,diagnosis\nyes,cholecystitis\nno,appendicitis\n", network)
    assert validate_externally(network, table).diagnoses["cholecystitis"].auc == 1


def test_an_unknown_diagnosis_is_rejected_unless_other_columns_give_the_diseases():
    with pytest.raises(InvalidFileError, match=r"row 3, diagnosis: 'flu' is not understood; write one of nonspecific"):
        parse_table("age,diagnosis\n41,other\n52,flu\n")
    assert parse_table("cholecystitis,diagnosis\nno,flu\n").unused == ["diagnosis"]


def test_a_hidden_node_is_never_read_from_a_column():
    assert parse_table("age,inflammation\n41,febrile\n").unused == ["inflammation"]


def test_cross_validation_that_keeps_the_priors_does_not_learn_the_prevalence():
    table = parse_table("age,diagnosis\n" + "41,hepatitis\n41,appendicitis\n" * 10)
    predicted = cross_validate(NETWORK, table, 2, keep_priors=True).diagnoses["hepatitis"].calibration.predicted
    assert predicted == pytest.approx(compile_network(NETWORK).probabilities({"age": 41})["hepatitis"])
