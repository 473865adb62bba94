"""Sensitivity analysis, the decision tree, the cohort and the drawing on the `biliary` network."""

import numpy as np
import pytest

from cholewise_model import Advisor, InvalidFileError, analyze, load_network
from cholewise_model.analysis import uncertainty
from cholewise_model.analysis.cause_diagram import group_findings
from cholewise_model.analysis.cohort import reveal_findings, simulate
from cholewise_model.analysis.network_diagram import draw_network
from cholewise_model.analysis.variants import VariantEngine
from tests.model.oracles import PyAgrumOracle, gum

NETWORK = load_network("biliary")
ADVISOR = Advisor(NETWORK)
FINDINGS = {"age": 72, "sex": "male", "ruq_pain": "probable", "temperature": 39.2, "bilirubin": 4.5, "alt": ">200"}
FINDINGS |= {"us_gallstones": "present", "us_cbd_dilated": "probable", "wbc": {"over_15": 0.6}}


@pytest.fixture(scope="module")
def analysis():
    return analyze(ADVISOR, ADVISOR.case(FINDINGS))


def infer_with_pyagrum(network):
    oracle = PyAgrumOracle(network)
    inference = gum.LazyPropagation(oracle.net)
    inference.setEvidence(oracle.convert_evidence(FINDINGS) | {"alt": [0, 0, 1, 1, 1]})
    return {name: inference.posterior(name).tolist() for name in ("cause", *network.intermediates)}


def test_analysis_is_about_the_leading_diagnosis(analysis):
    result, leading = analysis.sensitivity, analysis.differential[0]
    assert result.diagnosis == leading.cause == "cholangitis"
    assert result.diagnosis_range.low < leading.probability < result.diagnosis_range.high
    widths = [abs(swing.high.probability - swing.low.probability) for swing in result.parameters]
    assert widths == sorted(widths, reverse=True)
    assert analysis.tree


def test_each_parameter_has_the_origin_of_its_own_row(analysis):
    swings = {swing.name: swing for swing in analysis.sensitivity.parameters}
    for name, origin in {
        "cause[all].cholangitis": "estimated from moon-2019",
        "cause[all].hepatitis": "assumed",
        "gallstones[cholecystitis].present": "gallaher-2022",
        "gallstones[cholangitis].present": "assumed",
        "inflammation[cholangitis].febrile": "fitted to mohan-2021",
    }.items():
        assert swings[name].origin == origin
    assert swings["gallstones[cholecystitis].present"].high.value == pytest.approx(18 / 19)  # twice the odds of 0.9
    assert swings["gallstones[cholangitis].present"].label == "Gallstones, given cholangitis"


@pytest.mark.parametrize(
    ("name", "key", "state", "selects_row"),
    [
        ("cause", "all", "cholangitis", lambda _: True),
        ("liver_pattern", "cholangitis", "cholestatic", lambda index: index >= 28),
        ("alt", "cholestatic", "over_150", lambda index: index == 3),
    ],
)
def test_a_swing_matches_pyagrum_and_a_new_advisor_on_an_edited_model(analysis, name, key, state, selects_row):
    (swing,) = (swing for swing in analysis.sensitivity.parameters if swing.name == f"{name}[{key}].{state}")
    table = np.array(NETWORK.nodes[name].table)
    table[[*map(selects_row, range(len(table)))], NETWORK.nodes[name].states.index(state)] *= 3
    edited = NETWORK.changed({name: {"table": table / table.sum(axis=1, keepdims=True)}})
    expected = infer_with_pyagrum(edited)["cause"][NETWORK.nodes["cause"].states.index("cholangitis")]
    assert swing.high.probability == pytest.approx(expected, abs=1e-9)
    advice = Advisor(edited).recommend(ADVISOR.case(FINDINGS))
    assert (swing.high.next_step, swing.high.treatment) == (advice.next_step.action, advice.treatment.action)


def test_drawn_posteriors_match_pyagrum_in_the_cause_and_every_intermediate_node():
    variants = VariantEngine(ADVISOR.engine, ADVISOR.get_network_evidence(ADVISOR.case(FINDINGS)))
    rng, network = np.random.default_rng(1), NETWORK
    parameters = {name: uncertainty.sample_parameters(NETWORK, name, 2, rng) for name in variants.names}
    for name, drawn in parameters.items():
        network = uncertainty.replace_parameters(network, name, drawn[1])
    posterior, expected = variants.compute_posteriors(parameters)[1], infer_with_pyagrum(network)
    for name in ("cause", *NETWORK.intermediates):
        actual = list(ADVISOR.engine.marginalize_node(posterior, name).values())
        assert actual == pytest.approx(expected[name], abs=1e-9)


def test_cohort_metrics_match_following_the_advice_for_each_sampled_patient():
    engine, policy, results = ADVISOR.engine, ADVISOR.policy, []
    for truth in engine.decode(engine.sample(40, 1)):
        done = ()
        advice = ADVISOR.recommend(case := reveal_findings(engine, truth, done))
        assert not any(NETWORK.nodes[name].kind == "imaging" for name in case.findings)
        while advice.next_step.action in policy.parameters.examinations:
            done += (advice.next_step.action,)
            advice = ADVISOR.recommend(reveal_findings(engine, truth, done))
        loss = next(option for option in advice.treatment.options if option.action == advice.treatment.action)
        results.append((-loss.qalys_lost - sum(map(policy.compute_cost, done)), len(done)))
    strategies = {strategy.name: strategy for strategy in simulate(ADVISOR, 40, 1).strategies}
    advised = strategies["Cholewise"]
    assert (advised.utility, advised.examinations) == pytest.approx(np.mean(results, axis=0), abs=1e-4)
    assert [strategies[name].examinations for name in ("Ultrasound for all", "No imaging")] == pytest.approx([1, 0])


def test_an_exact_cohort_is_refused():
    with pytest.raises(InvalidFileError, match="Sample them"):
        simulate(ADVISOR)


def test_the_drawing_names_every_node_that_the_cause_does_not_define():
    assert group_findings(NETWORK)["pancreatic_enzymes"] == ["lipase", "amylase"]
    text = " ".join(" ".join(item.get_text() for item in draw_network(NETWORK).axes[0].texts).lower().split())
    for name, node in NETWORK.nodes.items():
        assert node.label.lower() in text or (node.kind == "disease" and node.parents == ("cause",)), name
