import numpy as np
import pytest

from cholewise_model import Advisor, load_network, load_policy
from cholewise_model.decision.tree import build_chance_node, build_decision_node, build_outcome_node
from cholewise_model.inference.network import Node
from tests.model.oracles import PAPER, REFERENCE, PyAgrumOracle, compute_expected_utility

ADVISOR = Advisor(load_network())
ORACLE = PyAgrumOracle(load_network())
AMBIGUOUS = PAPER["laboratory"] | {"us_gallstones": "absent", "us_murphy": "present", "us_thick_wall": "present"}
CASES = [
    PAPER["history"],
    PAPER["laboratory"],
    PAPER["imaging"],
    AMBIGUOUS,
    {"cholecystitis": {"present": 0.7}, "us_thick_wall": "absent"},
    {"ct_gallstones": "present"},
    {"hida": "present"},
]


@pytest.mark.parametrize("findings", CASES)
def test_expected_utility_equals_pyagrums(findings):
    expected = compute_expected_utility(ORACLE, ADVISOR.policy, findings)
    assert ADVISOR.solve(ADVISOR.case(findings)).utility == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_expected_utility_equals_pyagrums_under_any_policy(seed):
    rng = np.random.default_rng(seed)
    changes = {f"examinations.{test}.fee_dollars": rng.uniform(0, 200) for test in ("ultrasound", "hida", "ct")}
    changes |= {f"aversions.{event}": rng.uniform(0, 0.5) for event in ("complication", "recurrence")}
    changes["treatments.early_cholecystectomy.with_cholecystitis.qalys_lost"] = rng.uniform(0, 0.2)
    changes[f"examinations.{('mri', 'ultrasound', 'hida', 'ct')[seed % 4]}.available"] = False
    advisor = Advisor(load_network(), load_policy().adjusted(changes))
    for findings in (PAPER["laboratory"], AMBIGUOUS):
        expected = compute_expected_utility(ORACLE, advisor.policy, findings)
        assert advisor.solve(advisor.case(findings)).utility == pytest.approx(expected, abs=1e-9)


def test_net_value_equals_utility_gain_of_first_examination():
    solution = ADVISOR.solve(ADVISOR.case(PAPER["laboratory"]))
    untested = -0.21 * ADVISOR.engine.probabilities(PAPER["laboratory"])["cholecystitis"]
    assert [(o.test, o.barred_by) for o in solution.examinations] == [
        ("ultrasound", None),
        ("hida", "ultrasound_first"),
        ("ct", "ultrasound_first"),
    ]
    for option in solution.examinations:
        forced = compute_expected_utility(ORACLE, ADVISOR.policy, PAPER["laboratory"], first=option.test)
        assert option.net_value == pytest.approx(forced - untested, abs=1e-6)


def test_post_test_probabilities_match_inference():
    scan = ADVISOR.solve(ADVISOR.case(PAPER["laboratory"])).examinations[0]
    assert sum(result.chance for result in scan.results) == pytest.approx(1, abs=5e-4)
    for result, possible in zip(scan.results, ADVISOR.diagram.outcomes["ultrasound"], strict=True):
        after = ADVISOR.engine.probabilities(PAPER["laboratory"] | possible.findings)
        assert result.cholecystitis == pytest.approx(after["cholecystitis"], abs=5e-5)
    assert (scan.results[0].result, scan.results[-1].result) == ("negative", "stones, Murphy sign, thick wall")


def test_tree_utility_equals_diagram_utility():
    for reference in REFERENCE:
        case = ADVISOR.case(reference["findings"])
        assert ADVISOR.tree(case).utility == pytest.approx(ADVISOR.solve(case).utility, abs=1e-12)


def test_mri_node_adds_mri_to_the_diagram():
    mri = Node(
        label="Positive MRI",
        kind="imaging",
        examination="mri",
        states=("absent", "present"),
        parents=("cholecystitis",),
        origin="test",
        table=((0.93, 0.07), (0.09, 0.91)),
    )
    advisor = Advisor(load_network().changed({"mri": mri}))
    assert advisor.solve(advisor.case(AMBIGUOUS)).test == "mri"
    case = advisor.case(PAPER["laboratory"])
    assert advisor.tree(case).utility == pytest.approx(advisor.solve(case).utility, abs=1e-12)


def test_textbook_tree_has_expected_utilities():
    bring = build_chance_node("bring", [(0.25, build_outcome_node("rain", 50)), (0.75, build_outcome_node("dry", 25))])
    leave = build_chance_node("leave", [(0.75, build_outcome_node("rain", 0)), (0.25, build_outcome_node("dry", 100))])
    root = build_decision_node("umbrella", [leave, bring])
    assert [(option.label, option.utility) for option in root.branches] == [("bring", 31.25), ("leave", 25)]
    assert root.utility == 31.25


def test_treatment_changes_at_the_threshold():
    threshold = ADVISOR.diagram.threshold
    cases = (ADVISOR.case({"cholecystitis": {"present": p}}) for p in (threshold - 1e-6, threshold + 1e-6))
    assert [ADVISOR.solve(case).treatments[0].action for case in cases] == ["observe", "early_cholecystectomy"]
    assert round(threshold, 2) == 0.32
