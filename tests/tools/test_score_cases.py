import pytest
from sklearn.metrics import roc_auc_score

from cholewise_model import load_network
from tests.support.deployment import ROOT, SHARED
from tools import score_cases
from tools.score_cases import PublishedCase

NETWORK = load_network("biliary")
CASES_FILE = SHARED / "data/cases/development.jsonl"
CASES = [
    PublishedCase(45, "female", {"ruq_pain": "present", "ct_cholecystitis": "present"}, "cholecystitis"),
    PublishedCase(30, "male", {"rlq_pain": "present", "wbc": 14.0}, "appendicitis"),
    PublishedCase(60, "male", {"ct_cholecystitis": "present"}, "other", ["cholecystitis"]),
    PublishedCase(70, "male", {"ruq_pain": "present", "lipase": 3000.0}, "gallstone_pancreatitis"),
]


def test_scores_count_further_diagnoses_and_hide_imaging_before_it():
    for stage, expected_count in (("before imaging", 3), ("after imaging", 4)):
        correct_count, aucs = score_cases.score_cases([NETWORK] * 4, CASES, stage)
        risks = [score_cases.predict_case(NETWORK, case, stage)[1]["cholecystitis"] for case in CASES]
        assert correct_count == expected_count
        assert aucs.keys() == {"cholecystitis", "pancreatitis"}
        assert aucs["cholecystitis"].value == pytest.approx(roc_auc_score([1, 0, 1, 0], risks))


def test_each_case_is_scored_by_a_network_that_did_not_learn_from_it(monkeypatch):
    monkeypatch.setattr(score_cases, "learn_likelihoods", lambda _, training_cases: training_cases)
    for case, training_cases in zip(CASES, score_cases.learn_fold_networks(NETWORK, CASES, 2), strict=True):
        assert len(training_cases) == 2
        assert case not in training_cases


@pytest.mark.skipif(not CASES_FILE.exists(), reason="the published cases are not in the repository")
def test_the_model_card_gives_the_measured_accuracy():
    cases, card = score_cases.read_cases(CASES_FILE), (ROOT / "docs/model-card.md").read_text("utf-8")
    assert score_cases.format_table([NETWORK] * len(cases), cases) in card
    for row in score_cases.format_table(score_cases.learn_fold_networks(NETWORK, cases), cases).splitlines():
        assert "| all |" not in row or row in card
