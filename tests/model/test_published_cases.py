"""Score the advice on published, model-abstracted cases, before and after imaging."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from cholewise_model import Advisor, assess
from cholewise_model.catalog import FINDINGS
from tests.model.advice_errors import list_unsafe_errors, list_wrong_errors

CASES_FILE = Path(__file__).parents[3] / "shared/data/cases/development.jsonl"
MAX_WRONG_SHARE = 0.05

pytestmark = pytest.mark.skipif(not CASES_FILE.exists(), reason="the published cases are not in this checkout")


def iter_advice(advisor, record):
    """Yield the findings, the examinations done and the advice: before imaging, after it, and through `assess`."""
    findings = {"age": record["age"], "sex": record["sex"], **record["findings"]}
    before = {name: value for name, value in findings.items() if FINDINGS[name].kind != "imaging"}
    done = tuple(record["imaging_done"])
    yield before, (), assess(before)
    yield findings, done, advisor.recommend(replace(advisor.case(findings), done=done))
    yield findings, (), assess(findings)


def test_no_advice_is_unsafe_and_little_is_wrong():
    advisor, unsafe, wrong = Advisor(), {}, {}
    records = [json.loads(line) for line in CASES_FILE.read_text("utf-8").splitlines()]
    for record in records:
        diseases = {record["diagnosis"], *record["also"]}
        for findings, done, advice in iter_advice(advisor, record):
            if errors := list_unsafe_errors(findings, done, diseases, advice):
                unsafe[record["id"]] = errors
            if errors := list_wrong_errors(diseases, advice):
                wrong[record["id"]] = errors
    assert len(records) > 100
    assert unsafe == {}
    assert len(wrong) <= MAX_WRONG_SHARE * len(records), wrong
