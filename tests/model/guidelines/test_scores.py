"""The published criteria: both sides of each threshold, entry conditions, and the forms that a value can take."""

import pytest

from cholewise_model.evidence.values import Evidence
from cholewise_model.guidelines.labels import CRITERION_LABELS, format_score
from tests.support.findings import NORMAL, build_assessment

CHOLECYSTITIS = NORMAL | {"present": "ruq_pain us_gallstones us_thick_wall", "crp": 50}
CHOLANGITIS = NORMAL | {"present": "us_cbd_dilated", "crp": 50, "alp": 400}
PANCREATITIS = NORMAL | {"present": "epigastric_pain", "lipase": 900}
STONES = NORMAL | {"present": "us_gallstones"}
ORGAN_THRESHOLDS = [
    ("glasgow_score", 15, 14), ("pao2_fio2", 300, 299), ("creatinine", 2.0, 2.01), ("inr", 1.5, 1.51),
    ("platelets", 100, 99), ("vasopressors", "absent", "present"), ("oliguria", "absent", "present"),
]  # fmt: skip
INFLAMMATION_THRESHOLDS = [("temperature", 38.0, 38.1), ("wbc", 10, 10.1), ("crp", 9.9, 10)]


def get_pair(score, field, patient, name, *values):
    return [getattr(getattr(build_assessment(**patient | {name: value}), score), field) for value in values]


@pytest.mark.parametrize("threshold", INFLAMMATION_THRESHOLDS)
def test_cholecystitis_needs_a_systemic_sign(threshold):
    assert get_pair("cholecystitis", "result", CHOLECYSTITIS | {"crp": 3}, *threshold) == ["not_met", "definite"]


@pytest.mark.parametrize(
    "threshold",
    [
        ("wbc", 18, 18.1),
        ("symptom_hours", 72, 73),
        ("ruq_mass", "absent", "present"),
        ("complicated_cholecystitis", "absent", "present"),
    ],
)
def test_cholecystitis_grade_two(threshold):
    assert get_pair("cholecystitis", "grade", CHOLECYSTITIS, *threshold) == [1, 2]


@pytest.mark.parametrize("threshold", ORGAN_THRESHOLDS)
def test_tokyo_grade_three(threshold):
    assert get_pair("cholecystitis", "grade", CHOLECYSTITIS, *threshold) == [1, 3]
    assert get_pair("cholangitis", "grade", CHOLANGITIS, *threshold) == [1, 3]


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ({"present": "us_gallstones"}, None),
        ({"present": "us_gallstones us_distension"}, None),
        ({"present": "us_thick_wall"}, None),
        ({"present": "us_gallstones us_murphy"}, True),
        ({"present": "us_thick_wall us_pericholecystic_fluid", "absent": "us_gallstones"}, True),
        ({"present": "us_thick_wall us_pericholecystic_fluid", "alt": 2400}, None),
        ({"present": "us_gallstones us_thick_wall", "absent": "hida"}, False),
        ({"present": "us_gallstones", "absent": "us_thick_wall"}, False),
        ({"reported_cholecystitis": "probable", "absent": "us_thick_wall"}, True),
        ({"reported_cholecystitis": "equivocal"}, None),
        ({"present": "ct_cholecystitis gallbladder_absent"}, False),
    ],
)
def test_characteristic_imaging(findings, expected):
    assert build_assessment(**findings).imaging.cholecystitis is expected


@pytest.mark.parametrize("threshold", [*INFLAMMATION_THRESHOLDS, ("wbc", 4, 3.9), ("chills", "absent", "present")])
def test_cholangitis_needs_inflammation(threshold):
    assert get_pair("cholangitis", "result", CHOLANGITIS | {"crp": 3}, *threshold) == ["not_met", "definite"]


@pytest.mark.parametrize(
    "threshold", [("bilirubin", 1.9, 2), ("alp", 180, 181), ("ggt", 127.5, 128), ("ast", 60, 61), ("alt", 60, 61)]
)
def test_cholangitis_cholestasis(threshold):
    assert get_pair("cholangitis", "result", CHOLANGITIS | {"alp": 70}, *threshold) == ["suspected", "definite"]
    assert get_pair("cholangitis", "result", NORMAL | {"crp": 50}, *threshold) == ["not_met", "suspected"]


@pytest.mark.parametrize(
    "threshold",
    [
        ("wbc", 12, 12.1),
        ("wbc", 4, 3.9),
        ("temperature", 38.9, 39),
        ("age", 74, 75),
        ("bilirubin", 4.9, 5),
        ("albumin", 2.38, 2.37),
    ],
)
def test_cholangitis_grade_two_needs_two_criteria(threshold):
    other = {"bilirubin": 6} if threshold[0] == "age" else {"age": 80}
    assert get_pair("cholangitis", "grade", CHOLANGITIS | other, *threshold) == [1, 2]


@pytest.mark.parametrize(
    "threshold",
    [
        ("age", 55, 56),
        ("bilirubin", 1.2, 1.3),
        ("alt", 40, 41),
        ("ast", 40, 41),
        ("alp", 120, 121),
        ("ggt", 85, 86),
        ("us_cbd_diameter", 6, 6.1),
    ],
)
def test_duct_stone_intermediate(threshold):
    assert get_pair("duct_stone", "result", STONES, *threshold) == ["low", "intermediate"]


@pytest.mark.parametrize(
    ("findings", "threshold"),
    [
        ({"us_cbd_diameter": 9}, ("bilirubin", 4, 4.1)),
        ({"bilirubin": 5}, ("us_cbd_diameter", 6, 6.1)),
        ({"bilirubin": 5, "gallbladder_absent": "present"}, ("us_cbd_diameter", 8, 8.1)),
        ({"age": 60}, ("ct_cbd_stone", "absent", "present")),
        ({"bilirubin": 3, "temperature": 39}, ("ct_cbd_dilated", "absent", "present")),  # suspected, then definite
    ],
)
def test_duct_stone_high(findings, threshold):
    assert get_pair("duct_stone", "result", STONES | findings, *threshold) == ["intermediate", "high"]


@pytest.mark.parametrize(("mri_day", "expected"), [("1", True), ("2", True), ("3", False)])
def test_only_a_later_mrcp_excludes_a_duct_stone(mri_day, expected):
    stone, mri = Evidence("present", "present", observed_at="2"), Evidence("absent", "absent", observed_at=mri_day)
    assert build_assessment(us_cbd_stone=stone, mri_cbd_stone=mri).imaging.duct_stone is expected


@pytest.mark.parametrize(
    "threshold", [("lipase", 179, 180), ("amylase", 329, 330), ("ct_pancreatitis", "absent", "present")]
)
def test_pancreatitis_needs_two_criteria(threshold):
    assert get_pair("pancreatitis", "result", PANCREATITIS | {"lipase": 30}, *threshold) == ["not_met", "definite"]


@pytest.mark.parametrize(
    "threshold",
    [
        ("systolic_bp", 90, 89),
        ("creatinine", 1.89, 1.9),
        ("pao2_fio2", 301, 300),
        ("pancreatic_necrosis", "absent", "present"),
    ],
)
def test_pancreatitis_grade(threshold):
    assert get_pair("pancreatitis", "grade", PANCREATITIS, *threshold) == [1, 2]


@pytest.mark.parametrize(
    "threshold",
    [("bun", 25, 26), ("age", 60, 61), ("glasgow_score", 15, 14), ("pleural_effusion", "absent", "present")],
)
def test_bisap_points(threshold):
    assert get_pair("bisap", "points", PANCREATITIS, *threshold) == [0, 1]


@pytest.mark.parametrize(
    "threshold",
    [
        ("temperature", 38, 38.1),
        ("temperature", 36, 35.9),
        ("lowest_temperature", 36, 35.9),
        ("heart_rate", 90, 91),
        ("respiratory_rate", 20, 21),
        ("wbc", 12, 12.1),
        ("wbc", 4, 3.9),
    ],
)
def test_sirs_completes_a_high_bisap(threshold):
    other = {"heart_rate": 100} if threshold[0] == "wbc" else {"wbc": 15}
    assert get_pair("bisap", "result", PANCREATITIS | {"age": 70, "bun": 40} | other, *threshold) == ["low", "high"]


@pytest.mark.parametrize(
    "threshold", [("systolic_bp", 101, 100), ("respiratory_rate", 21, 22), ("glasgow_score", 15, 14)]
)
def test_qsofa(threshold):
    other = {"respiratory_rate": 25} if threshold[0] == "systolic_bp" else {"systolic_bp": 95}
    assert get_pair("qsofa", "result", NORMAL | other, *threshold) == ["low", "high"]


def test_sent_reference_range_replaces_the_default():
    lipases = (Evidence(None, value, upper_limit=160) for value in (479.0, 480.0))
    assert get_pair("pancreatitis", "result", PANCREATITIS, "lipase", *lipases) == ["not_met", "definite"]
    albumins = (Evidence(None, value, lower_limit=4) for value in (2.8, 2.79))
    assert get_pair("cholangitis", "grade", CHOLANGITIS | {"age": 80}, "albumin", *albumins) == [1, 2]


def test_entry_conditions():
    normal = build_assessment(**NORMAL | {"age": 80, "alt": 90, "creatinine": 4})
    assert (normal.duct_stone.applicable, normal.bisap.applicable) == (False, False)
    assert [score.grade for score in normal.scores.values()] == [None] * 6
    assert not build_assessment(**NORMAL | {"alt": 2500, "bilirubin": 7, "temperature": 38.4}).duct_stone.applicable
    assert not build_assessment(**CHOLECYSTITIS | {"gallbladder_absent": "present"}).cholecystitis.applicable
    assert build_assessment(**CHOLECYSTITIS | {"age": 17}).scores == {}


@pytest.mark.parametrize(
    ("name", "value", "key", "expected"),
    [
        ("temperature", "low_fever", "fever", "met"),
        ("temperature", "low_fever", "fever_39", "not_met"),
        ("temperature", "high_fever", "fever_39", "met"),
        ("temperature", "normal", "fever", "not_met"),
        ("temperature", "unsure", "fever", "unknown"),
        ("temperature", {"high_fever": 0.7}, "fever_39", "met"),
        ("temperature", {"low_fever": 0.4, "high_fever": 0.4}, "fever", "met"),
        ("temperature", {"normal": 0.6}, "fever", "unknown"),
        ("wbc", "over_15", "wbc_4_12", "met"),
        ("wbc", "11_15", "wbc_4_10", "met"),
        ("wbc", "11_15", "wbc_4_12", "unknown"),
        ("wbc", "6_10", "wbc_4_10", "not_met"),
        ("wbc", "0_5", "wbc_4_10", "unknown"),
        ("wbc", "<4", "wbc_4_10", "met"),
        ("wbc", "<=4", "wbc_4_10", "unknown"),
        ("bilirubin", ">3", "jaundice", "met"),
        ("bilirubin", ">3", "bilirubin_5", "unknown"),
        ("bilirubin", Evidence("raised", "raised"), "jaundice", "unknown"),  # a network's own state
        ("age", "over_37", "age_75", "unknown"),
        ("age", "37_or_under", "age_75", "not_met"),
        ("chills", "probable", "chills", "met"),
        ("chills", {"absent": 0.3}, "chills", "met"),
        ("chills", {"present": 0.5}, "chills", "unknown"),
        ("chills", {"present": 0.21}, "chills", "unknown"),
        ("chills", {"present": 0.2}, "chills", "not_met"),
    ],
)
def test_value_forms(name, value, key, expected):
    assert key in getattr(build_assessment(**CHOLANGITIS | {name: value}).cholangitis, expected)


def test_grade_is_a_minimum_while_a_higher_criterion_is_unknown():
    scores = [build_assessment(**CHOLECYSTITIS | {"inr": inr}).cholecystitis for inr in (1.0, None, 2.0)]
    assert [format_score("tokyo_cholecystitis", score) for score in scores] == [
        "Definite, grade I",
        "Definite, at least grade I",
        "Definite, grade III",
    ]


def test_every_criterion_has_a_label():
    scores = build_assessment(**CHOLECYSTITIS | {"bilirubin": 6, "lipase": 900}).scores.values()
    assert {key for score in scores for key in score.met + score.not_met + score.unknown} == set(CRITERION_LABELS)
