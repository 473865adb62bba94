"""Each kind of unsafe advice is impossible on seeded random findings, whichever diseases the patient has."""

import random

import pytest
from msgspec.structs import replace

from cholewise_model import Advisor, load_network
from cholewise_model.catalog import EXAMINATIONS, FINDINGS
from tests.model.advice_errors import DUCT_FINDINGS, WORK_UP_DISEASES, list_unsafe_errors

NUMBERS = {
    "temperature": (35, 37, 37, 38.5, 39.5),
    "wbc": (3, 8, 8, 13, 20),
    "heart_rate": (70, 95, 110, 140),
    "systolic_bp": (90, 100, 120, 130),
    "lactate": (1, 1.5, 3, 4),
    "bilirubin": (0.5, 0.9, 2.5, 6),
    "alt": (20, 30, 200, 1500),
    "alp": (70, 90, 400),
    "lipase": (30, 50, 900),
    "creatinine": (0.8, 1, 2.5),
    "us_cbd_diameter": (4, 6, 7, 12),
}
BINARY_FINDINGS = [name for name, entry in FINDINGS.items() if entry.states == ("absent", "present")]


def generate_patients(count):
    rng = random.Random(12)
    for _ in range(count):
        density = rng.choice([0.1, 0.3, 0.6])
        done = tuple(test for test in EXAMINATIONS if rng.random() < (0.6 if test == "ultrasound" else 0.2))
        candidates = {name: rng.choice(values) for name, values in NUMBERS.items()}
        candidates |= {name: rng.choice(["present", "absent", "absent"]) for name in BINARY_FINDINGS}
        findings = {"age": rng.choice([25, 50, 80]), "sex": rng.choice(["female", "male"])}
        for name, value in candidates.items():
            entry = FINDINGS[name]
            possible = entry.kind != "imaging" or entry.examination in done or (done and not entry.examination)
            if possible and rng.random() < density:
                findings[name] = value
        yield findings, done


@pytest.mark.parametrize("model", ["biliary", "haddawy-1994"])
def test_random_patients_get_no_unsafe_advice(model):
    advisor = Advisor(load_network(model))
    for findings, done in generate_patients(1200):
        advice = advisor.recommend(replace(advisor.case(findings), done=done))
        step, treatment = advice.next_step, advice.treatment.action
        present = {name for name, value in findings.items() if value == "present"}
        duct_stone = any(name.endswith("cbd_stone") for name in present)
        excused = set()
        if findings.get("mri_cbd_stone") == "absent" and not duct_stone:  # MRCP has excluded a stone
            excused.add("duct disease ignored")
        if findings.get("ruq_pain") == "absent" and advice.probabilities["cholecystitis"] < 0.05:
            excused.add("never imaged")
        assert set(list_unsafe_errors(findings, done, WORK_UP_DISEASES, advice)) <= excused, findings

        assert treatment == "ercp" or not duct_stone
        assert treatment != "ercp" or present & DUCT_FINDINGS or findings["us_cbd_diameter"] > 6
        assert treatment == "observe" or done
        if "gallbladder_absent" in present:
            assert treatment in ("observe", "ercp")
            assert step.action != "hida"
        if "pregnant" in present:
            assert step.action not in ("ct", "hida")
            assert treatment != "ercp" or "pregnancy_not_excluded" in [warning.code for warning in advice.warnings]
        assert step.action in step.indicated or step.action not in EXAMINATIONS

        probabilities = [entry.probability for entry in advice.differential]
        assert sum(probabilities) == pytest.approx(1, abs=1e-12)
        assert probabilities == sorted(probabilities, reverse=True)
        assert len(step.ask) <= 5
        assert all(FINDINGS[item.finding].kind == "bedside" and item.finding not in findings for item in step.ask)
        assert all(FINDINGS[name].kind == "lab" and name not in findings for name in step.labs)
