"""Urgency, warnings and care prompts, and the properties that hold for any findings."""

import csv
import random
from typing import get_args

import pytest

from cholewise_model import assess, load_network
from cholewise_model.guidelines.labels import CARE_LABELS
from cholewise_model.guidelines.triage import list_milder_evidence, triage_patient
from cholewise_model.recommendation import CareAction, CauseProbability, Urgency
from tests.support.deployment import SHARED
from tests.support.findings import NORMAL, build_assessment, build_evidence

URGENCIES = get_args(Urgency)
TRIAGE_VISITS = SHARED / "data/cases/ktas_abdominal_pain.csv"
PATIENTS = {  # the findings, then the urgency, warnings and care prompts
    "stable": (NORMAL, "routine", "", ""),
    "biliary colic": (NORMAL | {"present": "ruq_pain us_gallstones"}, "routine", "", ""),
    "chronic kidney disease and anticoagulation": (NORMAL | {"creatinine": 5, "inr": 2.6}, "routine", "", ""),
    "duct stone": (NORMAL | {"present": "us_cbd_stone", "bilirubin": 5.2}, "urgent", "", ""),
    "cholangitis in shock": (
        {"age": 74, "temperature": 39.3, "systolic_bp": 78, "bilirubin": 7.8, "present": "us_cbd_dilated"},
        "immediate",
        "shock cholangitis",
        "resuscitation exclude_aneurysm antibiotics biliary_drainage critical_care_review",
    ),
    "suspected cholangitis": (NORMAL | {"temperature": 38.6, "bilirubin": 3}, "urgent", "", "antibiotics"),
    "mild gallstone pancreatitis": (
        NORMAL | {"lipase": 4800, "alt": 300, "wbc": 12, "present": "epigastric_pain us_gallstones"},
        "urgent",
        "",
        "surgical_review fluids",
    ),
    "pancreatitis with renal failure": (
        NORMAL | {"age": 66, "lipase": 4800, "creatinine": 3, "present": "epigastric_pain"},
        "urgent",
        "organ_dysfunction",
        "critical_care_review fluids ecg",
    ),
    "acalculous cholecystitis": (
        {"age": 67, "temperature": 38.9, "present": "altered_mental_status us_thick_wall us_pericholecystic_fluid"},
        "immediate",
        "altered_mental_status organ_dysfunction",
        "antibiotics surgical_review critical_care_review",
    ),
    "gangrene": (
        {"age": 85, "wbc": 19.6, "lactate": 3.4, "creatinine": 2.2, "present": "ruq_pain complicated_cholecystitis"},
        "immediate",
        "perforation organ_dysfunction",
        "antibiotics surgical_review critical_care_review",
    ),
    "hypothermia": (NORMAL | {"lowest_temperature": 34.8, "wbc": 24}, "urgent", "systemic_illness", ""),
    "no gallbladder": (
        {"age": 60, "temperature": 39.6, "wbc": 22, "present": "gallbladder_absent rigidity"},
        "immediate",
        "peritonitis systemic_illness",
        "antibiotics surgical_review",
    ),
    "hepatitis": (
        NORMAL | {"sex": "female", "alt": 2400, "inr": None, "present": "us_thick_wall"},
        "routine",
        "liver_injury",
        "pregnancy_test inr",
    ),
    "appendicitis in pregnancy": (
        NORMAL | {"sex": "female", "present": "pregnant ct_appendicitis"},
        "urgent",
        "other_diagnosis_likely",
        "surgical_review obstetric_review",
    ),
    "toddler with normal vital signs": (
        {"age": 2, "heart_rate": 145, "systolic_bp": 88, "respiratory_rate": 32, "temperature": 38.2, "wbc": 13},
        "routine",
        "",
        "",
    ),
    "child with peritonitis": ({"age": 9, "present": "rigidity"}, "immediate", "peritonitis", ""),
}


def triage_findings(findings, *arguments):
    return triage_patient(build_assessment(**findings), *arguments)


@pytest.mark.parametrize("name", PATIENTS)
def test_example_patients(name):
    findings, urgency, warnings, care = PATIENTS[name]
    triage = triage_findings(findings)
    assert triage.urgency == urgency
    assert [warning.code for warning in triage.warnings] == warnings.split()
    assert [prompt.action for prompt in triage.care] == care.split()


def test_every_care_action_has_an_example_and_a_label():
    reached = {action for *_, care in PATIENTS.values() for action in care.split()}
    assert reached == set(get_args(CareAction)) == set(CARE_LABELS)


@pytest.mark.parametrize(
    ("findings", "name", "normal", "abnormal", "expected"),
    [
        ({}, "systolic_bp", 91, 90, "immediate"),
        ({}, "heart_rate", 139, 140, "immediate"),
        ({}, "lactate", 3.9, 4, "immediate"),
        ({}, "glasgow_score", 15, 14, "immediate"),
        ({}, "spo2", 90, 89, "immediate"),
        ({}, "free_air", "absent", "present", "immediate"),
        ({"sex": "female", "pregnant": "present"}, "systolic_bp", 159, 160, "immediate"),
        ({"sex": "female", "pregnant": "present"}, "diastolic_bp", 109, 110, "immediate"),
        ({"sex": "female", "pregnant": "present", "alt": 81}, "platelets", 100, 99, "immediate"),
        ({"sex": "female", "pregnant": "present", "platelets": 99}, "alt", 80, 81, "immediate"),
        ({"age": 4}, "systolic_bp", 78, 77, "immediate"),
        ({"age": 16}, "systolic_bp", 90, 89, "immediate"),
        ({"heart_rate": 150}, "age", 17, 18, "immediate"),
        ({}, "heart_rate", 41, 40, "urgent"),
        ({}, "respiratory_rate", 29, 30, "urgent"),
        ({}, "respiratory_rate", 9, 8, "urgent"),
        ({"systolic_bp": 100}, "respiratory_rate", 21, 22, "urgent"),
        ({"wbc": 14}, "temperature", 37.9, 38, "urgent"),
        ({"wbc": 14}, "temperature", 36, 35.9, "urgent"),
        ({"temperature": 38.5}, "wbc", 10, 10.1, "urgent"),
        ({"temperature": 38.5}, "wbc", 5.1, 5, "urgent"),
        ({"temperature": 38.5, "age": 6}, "wbc", 20, 20.1, "urgent"),
        ({"wbc": 14, "heart_rate": 100}, "respiratory_rate", 20, 21, "urgent"),
        ({"inr": 1.5}, "alt", 1000, 1001, "urgent"),
        ({"alt": 2000}, "inr", 1.49, 1.5, "urgent"),
    ],
)
def test_urgency_thresholds(findings, name, normal, abnormal, expected):
    below, above = (triage_findings(NORMAL | findings | {name: value}) for value in (normal, abnormal))
    assert (below.urgency, above.urgency) == ("routine", expected)
    assert above.warnings


@pytest.mark.parametrize(
    ("findings", "name", "without", "with_it", "expected"),
    [
        ({"present": "epigastric_pain"}, "age", 49, 50, "ecg"),
        ({"systolic_bp": 80}, "age", 49, 50, "exclude_aneurysm"),
        ({"sex": "female"}, "age", 55, 54, "pregnancy_test"),
        ({"sex": "female"}, "pregnant", "absent", "equivocal", "pregnancy_test"),
        ({"inr": None}, "alt", 1000, 1001, "inr"),
    ],
)
def test_care_thresholds(findings, name, without, with_it, expected):
    triages = (triage_findings(NORMAL | findings | {name: value}) for value in (without, with_it))
    assert [expected in [prompt.action for prompt in triage.care] for triage in triages] == [False, True]


@pytest.mark.parametrize(
    ("findings", "expected"),
    [({}, "no response"), ({"age": 80, "wbc": 15}, "48 hours"), ({"systolic_bp": 80}, "as soon as possible")],
)
def test_care_gives_the_time_for_drainage(findings, expected):
    care = triage_findings(NORMAL | {"crp": 80, "bilirubin": 3, "us_cbd_diameter": 11} | findings).care
    assert expected in {prompt.action: prompt.reason for prompt in care}["biliary_drainage"]


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ({"cholecystitis": 0.4, "nonspecific": 0.35, "other": 0.25}, "urgent"),
        ({"nonspecific": 0.4, "cholangitis": 0.3, "appendicitis": 0.3}, "urgent"),
        ({"biliary_colic": 0.6, "cholecystitis": 0.4}, "routine"),
        ({"gastroenteritis": 1.0}, "routine"),
    ],
)
def test_differential_raises_urgency_without_a_warning(probabilities, expected):
    triage = triage_findings(NORMAL, [CauseProbability(*item) for item in probabilities.items()], probabilities)
    assert (triage.urgency, triage.warnings) == (expected, ())


def test_urgency_holds_if_milder_vital_signs_would_give_it():
    milder = list_milder_evidence(build_evidence(temperature=39.5), load_network().nodes)
    assert [evidence["temperature"].state for evidence in milder] == ["normal", "low_fever"]
    routine, urgent = ([CauseProbability(cause, 1.0)] for cause in ("gastroenteritis", "cholecystitis"))
    assert triage_findings(NORMAL, routine, {}, [routine, urgent]).urgency == "urgent"


def test_other_diagnosis_warning_needs_a_typical_finding():
    triages = (triage_findings({"present": site}, (), {"appendicitis": 0.86}) for site in ("ruq_pain", "rlq_pain"))
    assert [[warning.code for warning in triage.warnings] for triage in triages] == [[], ["other_diagnosis_likely"]]


SEQUENCES = {  # each from normal to worst
    "temperature": [37, 38, 38.1, 39], "lowest_temperature": [36.5, 35.9, 33], "heart_rate": [70, 91, 130, 140, 180],
    "systolic_bp": [130, 100, 90, 89, 60], "respiratory_rate": [14, 21, 22, 30], "spo2": [98, 89],
    "glasgow_score": [15, 14, 6], "lactate": [1, 4], "wbc": [7, 11, 13, 19], "crp": [2, 90], "creatinine": [1, 1.9, 3],
    "bilirubin": [0.5, 1.5, 2, 4.5, 6], "inr": [1, 2], "platelets": [200, 60], "bun": [10, 40], "lipase": [20, 900],
    "alp": [70, 400], "albumin": [4, 2], "pao2_fio2": [450, 200],
}  # fmt: skip
BINARY_NAMES = [*NORMAL["absent"].split(), "us_murphy", "us_pericholecystic_fluid", "rigidity", "hida"]


def generate_patients(count):
    generator = random.Random(12)
    for _ in range(count):
        findings = {
            name: values[0] if generator.random() < 0.8 else generator.choice(values)
            for name, values in SEQUENCES.items()
        }
        findings |= {name: "present" if generator.random() < 0.15 else "absent" for name in BINARY_NAMES}
        findings |= {"age": generator.choice([30, 58, 80]), "alt": generator.choice([20, 200, 2000])}
        yield findings, {name: value for name, value in findings.items() if generator.random() < 0.7}


def test_worse_measurement_never_lowers_urgency_grade_or_points():
    for _, findings in generate_patients(100):
        for name, values in SEQUENCES.items():
            assessments = [build_assessment(**findings | {name: value}) for value in values]
            ranks = [
                [URGENCIES.index(triage_patient(a).urgency), *(s.grade or s.points or 0 for s in a.scores.values())]
                for a in assessments
            ]
            assert all(list(column) == sorted(column) for column in zip(*ranks, strict=True)), (name, findings)


@pytest.mark.parametrize("model", ["biliary", "haddawy-1994"])
def test_worse_vital_sign_never_lowers_urgency_through_the_differential(model):
    network, generator = load_network(model), random.Random(1)
    names = [
        "ruq_pain",
        "epigastric_pain",
        "rlq_pain",
        "vomiting",
        "diarrhea",
        "obstipation",
        "guarding",
        "jaundice",
        "us_gallstones",
    ]
    for _ in range(40):
        findings = {name: generator.choice(["present", "absent", None, None]) for name in names} | {"age": 50}
        for name, values in (("temperature", (37, 38.2, 39.5)), ("heart_rate", (70, 105, 125))):
            ranks = [URGENCIES.index(assess(findings | {name: value}, network).urgency) for value in values]
            assert ranks == sorted(ranks), (name, findings)


def test_unknown_is_never_read_as_normal():
    """A negative result or a final grade must still hold when the omitted findings are supplied."""
    for complete, partial in generate_patients(1500):
        # One study or test may exclude what its alternative shows, so the alternatives stay as they are.
        alternatives = """glasgow_score altered_mental_status lowest_temperature vasopressors us_murphy ruq_mass
            ruq_pain pancreatic_necrosis"""
        partial |= {name: complete[name] for name in alternatives.split()}
        full_scores = build_assessment(**complete).scores
        for name, score in build_assessment(**partial).scores.items():
            full = full_scores[name]
            if score.result in ("not_met", "low"):
                assert full.result == score.result or not full.applicable, (name, partial, complete)
            if score.grade and not score.at_least:
                assert full.grade == score.grade, (name, partial, complete)


def test_no_findings_give_no_negative_result():
    scores = build_assessment().scores.values()
    assert {(score.result, score.met, score.not_met) for score in scores} == {("undetermined", (), ())}


@pytest.mark.skipif(not TRIAGE_VISITS.exists(), reason="needs the triage visits in ../shared")
def test_real_triage_visits_are_immediate_only_for_a_red_flag():
    numbers = ("age", "temperature", "heart_rate", "systolic_bp", "diastolic_bp", "respiratory_rate")
    states = ("sex", "altered_mental_status", "ruq_pain", "epigastric_pain", "rlq_pain")
    immediate_count = 0
    rows = list(csv.DictReader(TRIAGE_VISITS.read_text("utf-8").splitlines()))
    for row in rows:
        triage = triage_findings({name: row[name] or None for name in numbers + states})
        unstable = float(row["systolic_bp"] or 120) <= 90 or float(row["heart_rate"] or 70) >= 140
        assert (triage.urgency == "immediate") == (unstable or row["altered_mental_status"] == "present")
        immediate_count += triage.urgency == "immediate"
    assert 0 < immediate_count / len(rows) < 0.05
