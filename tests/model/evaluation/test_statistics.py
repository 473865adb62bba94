import math
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn import metrics

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.decisions import compute_decision_curve
from cholewise_model.evaluation.discrimination import compare_paired_auc, compute_delong
from cholewise_model.evaluation.intervals import estimate_wilson
from cholewise_model.evaluation.performance import evaluate_diagnoses, label_age_bands
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import load_network

PUBLIC = Path(__file__).parents[4] / "shared/data/evaluation"
requires_public_data = pytest.mark.skipif(
    not PUBLIC.exists(), reason="the public data sets are not beside the repository"
)


def evaluate_risks(risks, outcomes, against=None, **options):
    others = None if against is None else {"d": against}
    return evaluate_diagnoses({"d": risks}, {"d": outcomes}, against=others, **options)["d"]


def sample_cohort(n=3000, seed=0, intercept=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1.5, 1.5, n).round(1)  # with ties, as a network gives
    return expit(log_odds), rng.random(n) < expit(intercept + slope * log_odds)


def collect_floats(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in collect_floats(item)]
    return [value] if isinstance(value, float) else []


@requires_public_data
@pytest.mark.parametrize(
    ("marker", "area", "variance"),
    [
        ("ndka", 0.611957994579946, 0.0031908105493913),
        ("s100b", 0.7313685637, 0.00266868245717244),
        ("wfns", 0.8236788618, 0.00146991470882363),
    ],
)
def test_delong_matches_proc(marker, area, variance):
    data = pd.read_csv(PUBLIC / "aSAH.csv")
    actual = compute_delong(data[marker].to_numpy(float), (data.outcome == "Poor").to_numpy())
    assert actual == pytest.approx((area, variance), rel=1e-9)


@requires_public_data
def test_paired_auc_matches_proc():
    data = pd.read_csv(PUBLIC / "aSAH.csv")
    _, z, p = compare_paired_auc(data.wfns.to_numpy(float), data.s100b.to_numpy(), (data.outcome == "Poor").to_numpy())
    assert (z, p) == pytest.approx((2.20898359144091, 0.0271757822291882), rel=1e-10)


@requires_public_data
def test_net_benefit_matches_dcurves():
    data = pd.read_csv(PUBLIC / "dcurves_df_binary.csv")
    expected = pd.read_csv(PUBLIC / "dcurves_r_dca_famhistory.csv").pivot_table("net_benefit", "threshold", "variable")
    # a threshold of 0 is invalid here, and R classifies a risk of 0 as negative
    expected = expected[expected.index > 0]
    curve = compute_decision_curve(data.famhistory.to_numpy(float), data.cancer.to_numpy(), expected.index)
    assert [point.net_benefit.value for point in curve] == pytest.approx(expected.famhistory.tolist(), abs=1e-12)
    assert [point.treat_all for point in curve] == pytest.approx(expected["all"].tolist(), abs=1e-12)


@requires_public_data
def test_regensburg_cohort_has_auc_077_and_underestimated_risks():
    data = pd.read_csv(PUBLIC / "regensburg_782.csv").dropna(subset="Diagnosis")
    states = {"yes": "present", "no": "absent", "local": "present", "generalized": "present"}
    findings = pd.DataFrame(
        {
            "anorexia": data.Loss_of_Appetite.map(states),
            "vomiting": data.Nausea.map(states),
            "diarrhea": data.Stool.dropna().map(lambda stool: "present" if "diarrhea" in stool else "absent"),
            "guarding": data.Peritonitis.map(states),
            "rebound_tenderness": data.Contralateral_Rebound_Tenderness.map(states),
            "temperature": data.Body_Temperature,
            "wbc": data.WBC_Count,
        }
    )
    engine = compile_network(load_network())
    risks = [engine.probabilities(row.dropna().to_dict())["appendicitis"] for _, row in findings.iterrows()]
    result = evaluate_risks(risks, data.Diagnosis == "appendicitis")
    assert (result.n, round(result.auc, 2)) == (780, 0.77)
    assert result.calibration.intercept.ci[0] > 1


def test_delong_equals_its_definition_over_all_pairs():
    risks, events = sample_cohort(200)
    wins = (np.sign(risks[events, None] - risks[~events]) + 1) / 2
    variance = wins.mean(1).var(ddof=1) / events.sum() + wins.mean(0).var(ddof=1) / (~events).sum()
    assert compute_delong(risks, events) == pytest.approx((wins.mean(), variance))


def test_metrics_match_scikit_learn_scipy_and_statsmodels():
    risks, events = sample_cohort(intercept=0.4, slope=0.7)
    other = risks[::-1]
    result, predicted = evaluate_risks(risks, events, other, threshold=0.3), risks >= 0.3
    classification = result.classification
    assert result.auc == pytest.approx(metrics.roc_auc_score(events, risks))
    assert result.brier == pytest.approx(metrics.brier_score_loss(events, risks))
    for estimate, expected in [
        (classification.accuracy, metrics.accuracy_score(events, predicted)),
        (classification.precision, metrics.precision_score(events, predicted)),
        (classification.recall, metrics.recall_score(events, predicted)),
        (classification.specificity, metrics.recall_score(~events, ~predicted)),
        (classification.npv, metrics.precision_score(~events, ~predicted)),
        (classification.kappa, metrics.cohen_kappa_score(events, predicted)),
    ]:
        assert estimate.ci[0] < estimate.value == pytest.approx(expected)
    assert classification.recall.ci == pytest.approx(
        binomtest(classification.true_positives, result.events).proportion_ci(0.95, "wilson")
    )
    model_loss, null, others = (
        metrics.log_loss(events, p, normalize=False) for p in (risks, np.full(len(risks), events.mean()), other)
    )
    assert result.log_likelihood_ratio.value == pytest.approx(null - model_loss)
    assert result.comparison.log_likelihood_ratio.value == pytest.approx(others - model_loss)
    shift = sm.GLM(events * 1.0, np.ones(len(risks)), sm.families.Binomial(), offset=logit(risks)).fit()
    line = sm.GLM(events * 1.0, sm.add_constant(logit(risks)), sm.families.Binomial()).fit()
    assert result.calibration.intercept.ci == pytest.approx(shift.conf_int()[0], abs=1e-5)
    assert result.calibration.slope.ci == pytest.approx(line.conf_int()[1], abs=1e-5)


def test_intervals_have_95_percent_coverage():
    def get_intervals(result):
        return result.auc_ci, result.brier_ci, result.classification.net_benefit.ci, result.calibration.slope.ci

    truth = np.mean(get_intervals(evaluate_risks(*sample_cohort(200_000, 1000, slope=0.7))), axis=1)
    actual = np.array([get_intervals(evaluate_risks(*sample_cohort(600, seed, slope=0.7))) for seed in range(200)])
    assert ((actual[..., 0] <= truth) & (truth <= actual[..., 1])).mean(axis=0) == pytest.approx([0.95] * 4, abs=0.045)


@pytest.mark.parametrize(("count", "n"), [(0, 1), (1, 1), (0, 30), (1, 30), (29, 30), (30, 30)])
def test_wilson_interval_matches_scipy_at_the_extremes(count, n):
    assert estimate_wilson(count, n).ci == pytest.approx(binomtest(count, n).proportion_ci(method="wilson"))


def test_a_missing_outcome_is_not_a_negative():
    risks, events = sample_cohort()
    padded = evaluate_risks([*risks, 0.9, 0.9, None], [*events, None, math.nan, 1])
    assert (padded.missing_outcomes, padded.unscored) == (2, 1)
    assert msgspec.structs.replace(padded, missing_outcomes=0, unscored=0) == evaluate_risks(risks, events)


@pytest.mark.parametrize(
    ("risks", "outcomes", "expected_text", "area"),
    [
        ([], [], "No outcome is known", None),
        ([0.2, 0.4], [None, None], "No outcome is known", None),
        ([None], [1], "has a probability", None),
        ([0.2, 0.4], [0, 0], "no events", None),
        ([0.2, 0.4], [1, 1], "Every case with an outcome", None),
        ([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1], "separate the outcomes perfectly", 1),
        ([0.1, 0.5, 0.5, 0.9], [0, 0, 1, 1], "overlap too little", 0.875),
        ([0.3] * 4, [0, 1, 0, 1], "same probability", 0.5),
        ([0.1, 0.6, 0.5, 0.9], [0, 0, 1, 1], "Too few events", 0.75),
    ],
)
def test_inestimable_metrics_have_a_statement(risks, outcomes, expected_text, area):
    result = evaluate_risks(risks, outcomes)
    assert expected_text in " ".join(result.statements)
    assert result.auc == area


def test_perfect_separation_gives_an_exact_binomial_bound():
    assert evaluate_risks([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1]).auc_ci == pytest.approx((0.025**0.5, 1))


RISK = st.sampled_from([0.0, 1.0, 0.5, 1e-300, 1e-9, 0.5 + 1e-12, None]) | st.floats(0, 1)


@settings(max_examples=250, derandomize=True, deadline=None)
@given(st.lists(st.tuples(RISK, st.sampled_from([0, 1, None]), RISK), max_size=12))
def test_metrics_are_finite_for_any_cases(cases):
    result = evaluate_risks(*([case[part] for case in cases] for part in range(3)))
    assert all(map(math.isfinite, collect_floats(msgspec.to_builtins(result))))


def test_subgroups_are_evaluated_independently_and_include_unlabelled_cases():
    risks, events = sample_cohort()
    sex = np.array(["f", "m", None] * 1000)
    groups = evaluate_risks(risks, events, subgroups={"sex": sex}).subgroups["sex"]
    assert {label: group.n for label, group in groups.items()} == {"f": 1000, "m": 1000, "unknown": 1000}
    assert groups["m"].calibration == evaluate_risks(risks[1::3], events[1::3]).calibration
    assert label_age_bands([17.9, 18, 37.9, 38, 65, None]).tolist() == [
        "0–17",
        "18–37",
        "18–37",
        "38–64",
        "65 and over",
        "",
    ]


def test_downsampled_roc_curve_is_small_and_preserves_its_area():
    rng = np.random.default_rng(0)
    risks = rng.random(50_000) ** 4
    result = evaluate_risks(risks, rng.random(50_000) < risks)
    roc = result.curves.roc
    assert len(msgspec.json.encode(result)) < 15_000
    assert metrics.auc(roc.false_positive_rate, roc.true_positive_rate) == pytest.approx(result.auc, abs=1e-3)


def test_percentage_threshold_is_rejected():
    with pytest.raises(CholewiseError, match="between 0 and 1"):
        evaluate_risks([0.1], [1], threshold=30)
