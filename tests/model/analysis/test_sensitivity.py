"""Test the analysis against models with one edited parameter, evaluated by pyAgrum and by a new advisor."""

import math

import msgspec
import numpy as np
import pytest

from cholewise_model import Advisor, InvalidFileError, analyze, load_policy
from cholewise_model.analysis import sensitivity, uncertainty
from cholewise_model.analysis.variants import VariantEngine
from cholewise_model.inference.network import CHALLENGER_MODEL, load_network
from tests.model.oracles import PAPER, REFERENCE, PyAgrumOracle

ADVISOR = Advisor(load_network())
NETWORK = ADVISOR.network
BORDERLINE = {
    "age": 58,
    "sex": "male",
    "wbc": 4.0,
    "temperature": {"low_fever": 0.6},
    "similar_prior_symptoms": "present",
}
BORDERLINE |= {"vomiting": "present", "us_gallstones": "probable", "us_murphy": "present", "us_thick_wall": "absent"}


def analyze_findings(findings, advisor=ADVISOR, seed=0):
    return analyze(advisor, advisor.case(findings), seed)


def get_actions(advisor, findings):
    advice = advisor.recommend(advisor.case(findings))
    return advice.next_step.action, advice.treatment.action


def edit_parameter(name, value):
    """Return the network with parameter `name`, written `node[row].state`, set to `value` and its row renormalized."""
    key, _, rest = name.partition("[")
    label, _, state = rest.partition("].")
    node = NETWORK.nodes[key]
    if node.table:
        sizes = [len(NETWORK.nodes[parent].states) for parent in node.parents]
        parent_states = [
            NETWORK.nodes[p].states.index(s) for p, s in zip(node.parents, label.split(", "), strict=False)
        ]
        field_name, rows, row = (
            "table",
            np.array(node.table),
            np.ravel_multi_index(parent_states, sizes) if parent_states else 0,
        )
    else:
        field_name, rows, row = "noisy_max", np.array(node.noisy_max), node.parents.index(label)
    column = node.states.index(state)
    rows[row] *= (1 - value) / (1 - rows[row, column])
    rows[row, column] = value
    return NETWORK.changed({key: {field_name: rows}})


def query_pyagrum(network, findings):
    peer = PyAgrumOracle(network)
    return peer.compute_posteriors(peer.convert_evidence(findings))


@pytest.mark.parametrize("findings", [PAPER["imaging"], BORDERLINE], ids=["paper", "borderline"])
def test_each_swing_matches_an_edited_model(findings):
    result, advised = analyze_findings(findings).sensitivity, get_actions(ADVISOR, findings)
    widths = [abs(swing.high.cholecystitis - swing.low.cholecystitis) for swing in result.parameters]
    assert widths == sorted(widths, reverse=True)
    for swing in (*result.parameters[:3], *result.parameters[3::12]):
        results = []
        for bound in (swing.low, swing.high):
            network = edit_parameter(swing.name, bound.value)
            assert bound.cholecystitis == pytest.approx(query_pyagrum(network, findings)["cholecystitis"], abs=1e-9)
            results.append(get_actions(Advisor(network), findings))
            assert (bound.next_step, bound.treatment) == results[-1]
        assert swing.flips == (results != [advised] * 2)


def test_utilities_and_candidate_test_accuracy_can_change_the_advice():
    findings = {"age": 41, "sex": "male", "diarrhea": "absent"}  # just below the threshold for an ultrasound
    tipping = analyze_findings(findings).sensitivity.tipping
    assert {"[" in swing.name for swing in tipping} == {True, False}
    for swing in tipping:
        for bound in (swing.low, swing.high):
            if "[" in swing.name:
                advisor = Advisor(edit_parameter(swing.name, bound.value))
            else:
                paths = [swing.name.replace("*", t) for t in ADVISOR.diagram.treatments if t != "observe"]
                advisor = Advisor(load_network(), load_policy().adjusted(dict.fromkeys(paths, bound.value)))
            assert (bound.next_step, bound.treatment) == get_actions(advisor, findings)


def test_perturbed_posteriors_match_pyagrum():
    rng = np.random.default_rng(1)
    known_disease = {"gallstones": {"present": 0.9}, "appendicitis": "absent", "wbc": {"11_15": 0.5, "over_15": 0.3}}
    for findings in (known_disease, *(case["findings"] for case in REFERENCE[::16])):
        variants = VariantEngine(ADVISOR.engine, ADVISOR.recommend(ADVISOR.case(findings)).evidence)
        parameters = {name: uncertainty.sample_parameters(NETWORK, name, 2, rng) for name in variants.names}
        network = NETWORK
        for name, drawn in parameters.items():
            network = uncertainty.replace_parameters(network, name, drawn[1])
        actual = ADVISOR.engine.marginalize_diseases(variants.compute_posteriors(parameters)[1].joint)
        assert actual == pytest.approx(query_pyagrum(network, findings), abs=1e-9)


def test_single_parameter_range_equals_its_uncertainty_factor():
    """With no findings, appendicitis depends on one published parameter, whose uncertainty factor is 1.5."""
    span, odds = analyze_findings({}).sensitivity.ranges["appendicitis"], 0.0754 / 0.9246
    for bound, factor in ((span.low, 1 / 1.5), (span.high, 1.5)):
        assert math.log(bound / (1 - bound)) == pytest.approx(math.log(odds * factor), abs=0.05)


def test_parameter_origin_determines_its_uncertainty_factor():
    swings = {swing.name: swing for swing in analyze_findings(BORDERLINE).sensitivity.parameters}
    for name, origin, factor in (
        ("us_murphy[present].present", "Table II", 1.5),
        ("vomiting[appendicitis].present", "reconstructed (wagner-1996)", 2),
        ("vomiting[cholecystitis].present", "reconstructed (model estimate)", 3),
    ):
        stated, high = swings[name].value, swings[name].high.value
        assert (swings[name].origin, high / (1 - high)) == (origin, pytest.approx(factor * stated / (1 - stated)))
    assert not any(name.startswith("guarding") for name in swings)


@pytest.mark.parametrize(
    "advisor", [ADVISOR, Advisor(load_network(CHALLENGER_MODEL), load_policy().adjusted({"priors.gallstones": 0.3}))]
)
def test_analysis_extends_the_advice_and_is_deterministic(advisor):
    result = analyze_findings(PAPER["laboratory"], advisor)
    fields = msgspec.to_builtins(result)
    del fields["sensitivity"], fields["tree"]
    assert fields == msgspec.to_builtins(advisor.recommend(advisor.case(PAPER["laboratory"])))
    assert all(span.low < result.probabilities[name] < span.high for name, span in result.sensitivity.ranges.items())
    assert sum(result.sensitivity.next_steps.values()) == pytest.approx(1)
    assert (
        result
        == analyze_findings(PAPER["laboratory"], advisor)
        != analyze_findings(PAPER["laboratory"], advisor, seed=1)
    )


def test_no_draw_or_branch_recommends_radiation_in_pregnancy():
    result = analyze_findings(BORDERLINE | {"sex": "female", "pregnant": "present"})
    assert "mri" in result.sensitivity.next_steps
    assert result.sensitivity.next_steps.keys().isdisjoint({"ct", "hida"})
    assert b"HIDA" not in msgspec.json.encode(result.tree)


def test_withheld_advice_is_not_analyzed():
    result = analyze_findings({"age": 12})
    assert result.status == "withheld"
    assert msgspec.to_builtins(result).keys().isdisjoint({"sensitivity", "tree", "probabilities"})


def test_model_over_the_parameter_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(sensitivity, "MAX_PARAMETERS", 50)
    with pytest.raises(InvalidFileError, match="up to 50 parameters"):
        analyze_findings({})
