import pytest

from cholewise_model.inference.network import load_network
from tools.build_challenger import build_challenger

BASE, CHALLENGER = load_network(), load_network("meta-analytic-2024")


def compute_accuracy(*signs):
    """Return the sensitivity and specificity of a test that is positive if any of `signs` is present."""
    specificity = missed = 1
    for sign in signs:
        (negative_if_well, _), (negative_if_ill, _) = CHALLENGER.nodes[sign].table
        specificity, missed = specificity * negative_if_well, missed * negative_if_ill
    return 1 - missed, specificity


def test_packaged_challenger_matches_the_build_script():
    assert CHALLENGER.nodes == build_challenger().nodes, "run python tools/build_challenger.py"


def test_only_the_test_accuracies_differ_and_each_names_its_source():
    changed = {name: node for name, node in CHALLENGER.nodes.items() if node != BASE.nodes[name]}
    assert set(changed) == {"us_gallstones", "us_murphy", "us_thick_wall", "hida"}
    assert all("meta-analysis" in node.origin for node in changed.values())
    assert changed["us_murphy"].origin.startswith("Derived, not measured")


def test_challenger_has_the_published_accuracies():
    assert compute_accuracy("us_gallstones") == pytest.approx((0.84, 0.99))
    assert compute_accuracy("hida") == pytest.approx((0.91, 0.63))
    assert compute_accuracy("us_murphy", "us_thick_wall") == pytest.approx((0.69, 0.79), abs=1e-4)
