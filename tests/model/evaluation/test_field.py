import numpy as np
import pytest
from msgspec import structs
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from cholewise_model.evaluation.drift import estimate_trend
from cholewise_model.evaluation.field import evaluate_field_test
from cholewise_model.evaluation.field_report import render_field_test
from cholewise_model.evaluation.formatting import format_flow
from cholewise_model.evaluation.trial import EncounterRecord, Link, Outcomes, Selection
from cholewise_model.recommendation import ModelId

TESTS = ["ultrasound", "ct", "hida"]


def generate_records(seed, *, decay=0.0, size=3000, site="GENERAL"):
    """Yield a year of calibrated records, with adherence that starts at 90% and falls by `decay` per month."""
    rng = np.random.default_rng(seed)
    for number in range(size):
        day, risk, advised = int(rng.integers(365)), float(rng.beta(1, 6)), int(rng.integers(3))
        agrees = bool(rng.random() < 0.9 - decay * day / 30.4375)
        chosen = TESTS[advised if agrees else advised - 1]
        test = Link("followed" if agrees else "overridden", TESTS[advised], chosen, agrees, 1, "feed")
        outcomes = Outcomes({"cholecystitis": bool(rng.random() < risk)}, source="review")
        yield EncounterRecord(
            *(
                number,
                site,
                True,
                str(np.datetime64("2026-01-01") + np.timedelta64(day, "D")),
                20 + number % 70,
                "female",
            ),
            *(ModelId("m", "1", "0"), "live", "prospective", 1, {"cholecystitis": risk}, True),
            *(test, Link("served_no_decision"), outcomes if number % 5 else Outcomes()),
        )


def test_adherence_and_kappa_match_scipy_and_scikit_learn():
    records = list(generate_records(1))
    result = evaluate_field_test(records, Selection())
    test, followed = result.adherence["test"], sum(record.test.agrees for record in records)
    assert test.seen.rate.estimate.ci == pytest.approx(binomtest(followed, 3000).proportion_ci(method="wilson"))
    pairs = [(record.test.advised, record.test.chosen) for record in records]
    assert test.seen.kappa.value == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))
    assert test.reasons == {"not_given": 3000 - followed}
    assert list(test.subgroups) == ["age", "sex", "site", "month", "mode", "model_version"]
    for groups in test.subgroups.values():
        assert sum(group.seen.rate.count for group in groups.values()) == followed
    assert (result.flow.adjudicated, result.flow.no_outcome, result.diagnoses["cholecystitis"].n) == (2400, 600, 2400)
    assert sum(group.cholecystitis.n for group in test.outcomes.values()) == 2400
    assert not any("drift" in text for text in result.statements)


def test_trend_interval_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    months = rng.uniform(0, 12, 500)
    intervals = [estimate_trend(months, 1.0 * (rng.random(500) < 0.9 - 0.02 * months)).ci for _ in range(500)]
    assert np.mean([low < -0.02 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.03)


def test_simulated_drift_is_reported():
    result = evaluate_field_test(list(generate_records(2, decay=0.02)), Selection())
    assert result.drift.trends["test_adherence"].value == pytest.approx(-0.02, abs=0.006)  # three standard errors
    assert result.drift.trends["treatment_adherence"] is None
    assert any("adherence to test advice fell" in text for text in result.statements)


def test_report_has_every_plot_is_self_contained_and_escapes_site_names():
    page = render_field_test(
        evaluate_field_test(list(generate_records(3, size=300, site="<script>x</script>")), Selection())
    )
    for plot in ("ROC curve", "Calibration of", "Decision curve", "Adherence over time", "Observed and predicted"):
        assert f'aria-label="{plot}' in page
    assert "Simulated data." in page
    assert not any(text in page for text in ("<script", "http:", "https:", "src="))


def test_flow_counts_served_and_index_advice_separately():
    (record,) = generate_records(4, size=1)
    late = structs.replace(record, timing="too_late", advice_id=None, probabilities={})
    result = evaluate_field_test([late], Selection())
    assert (result.flow.advised, result.flow.served) == (0, 1)
    assert (
        format_flow(result.flow) == "Of 1 enrolled: 0 with index advice, 1 served any advice, 1 decided, 0 adjudicated."
    )
    page = render_field_test(result)
    assert "<b>0</b> With index advice" in page
    assert "<b>1</b> Served any advice" in page
