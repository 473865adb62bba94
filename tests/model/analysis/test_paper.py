from pathlib import Path

import pytest

from cholewise_model.analysis.paper import compare_with_published, reproduce
from tests.model.oracles import REFERENCE

TABLE_II = {  # sensitivity and false-positive rate
    ("ultrasound", "gallstones"): (0.955, 0.186),
    ("ct", "gallstones"): (0.79, 0.003),
    ("hida", "cholecystitis"): (0.923, 0.161),
    ("ultrasound", "cholecystitis"): (1 - 0.281 * 0.547, 1 - 0.876 * 0.884),
}


@pytest.fixture(scope="module")
def reproduction():
    return reproduce()


@pytest.mark.parametrize("pair", TABLE_II)
def test_curves_satisfy_bayes_rule(reproduction, pair):
    curve, (sensitivity, false_positive_rate) = reproduction.curves[pair], TABLE_II[pair]
    p = curve.pretest
    assert len(p) == 49_152
    assert abs(curve.if_positive - p * sensitivity / (p * sensitivity + (1 - p) * false_positive_rate)).max() < 1e-9
    assert (
        abs(
            curve.if_negative - p * (1 - sensitivity) / (p * (1 - sensitivity) + (1 - p) * (1 - false_positive_rate))
        ).max()
        < 1e-9
    )
    assert abs(curve.expected - 2 * p * (1 - p) * (sensitivity - false_positive_rate)).max() < 1e-9


def test_worked_case_matches_the_reference_probabilities(reproduction):
    for probabilities, reference in zip(reproduction.stages.values(), REFERENCE, strict=False):
        assert probabilities == pytest.approx(reference["probabilities"], abs=1e-9)


def test_computed_values_agree_with_the_published_ones(reproduction):
    for row in compare_with_published(reproduction):
        if row.published in ("all", "49,152"):
            assert row.computed == "49,152"
        else:
            tolerance = 0.01 if row.published.startswith("about") else 0.005
            assert float(row.computed) == pytest.approx(float(row.published.removeprefix("about ")), abs=tolerance)
        assert (row.basis == "independent") == (row.where != "Fig. 4")


def test_documented_table_matches_the_computed_values(reproduction):
    page = (Path(__file__).parents[3] / "docs" / "paper.md").read_text(encoding="utf-8")
    for row in compare_with_published(reproduction):
        assert f"| {row.where} | {row.quantity} | {row.published} | {row.computed} | {row.basis} |" in page
