import itertools
import os
import pickle
from functools import partial

import msgspec
import pytest

import cholewise_model
from cholewise_model import (
    Advisor,
    Case,
    Finding,
    InvalidFileError,
    InvalidFindingError,
    Recommendation,
    load_network,
    load_policy,
)
from cholewise_model.catalog import FINDINGS
from cholewise_model.guidelines.version import RULES_VERSION
from tests.model.oracles import PAPER, REFERENCE

ADVISOR = Advisor(load_network())
assess = partial(cholewise_model.assess, network=ADVISOR.network)
SCAN = ("us_gallstones", "us_murphy", "us_thick_wall")
SEPTIC = {"age": 67, "temperature": 38.5, "wbc": 14} | dict.fromkeys(SCAN, "absent")


def test_paper_case_gets_ultrasound_then_surgery():
    before, after = assess(PAPER["laboratory"]), assess(PAPER["imaging"])
    assert before.informativeness[0].test == "ct"
    assert (before.next_step.action, before.next_step.chosen_by) == ("ultrasound", "utility")
    assert (before.treatment.action, before.treatment.provisional) == ("observe", True)
    assert after.next_step.action == "no_further_imaging"
    assert (after.treatment.action, after.treatment.provisional) == ("early_cholecystectomy", False)


def test_rules_hold_for_all_presentations():
    """Pair every 23rd presentation with one of 18 ultrasound and pregnancy contexts, or all if EXHAUSTIVE=1."""
    nodes = {name: node for name, node in ADVISOR.network.nodes.items() if node.kind not in ("disease", "imaging")}
    scans = [{}, *(dict(zip(SCAN, s, strict=True)) for s in itertools.product(("absent", "present"), repeat=3))]
    contexts = [
        ADVISOR.case(scan | pregnancy).findings for scan in scans for pregnancy in ({}, {"pregnant": "present"})
    ]
    presentations = itertools.product(*(map(Finding, node.states) for node in nodes.values()))
    for i, states in enumerate(itertools.islice(presentations, 0, None, 1 if os.environ.get("EXHAUSTIVE") else 23)):
        presentation = dict(zip(nodes, states, strict=True))
        for context in contexts if os.environ.get("EXHAUSTIVE") else [contexts[(i + i // 12) % 18]]:
            advice = ADVISOR.recommend(Case(presentation | context))
            step = advice.next_step.action
            assert step not in ("ct", "hida") or "pregnant" not in context
            if "us_murphy" not in context:
                assert step in ("ultrasound", "examine") or presentation["rigidity"].value == "present"
                assert advice.treatment.action == "observe"
                continue
            assert step != "ultrasound"
            if all(context[name].value == "present" for name in SCAN):
                assert advice.treatment.action == "early_cholecystectomy"
            if states[-2].value != "normal" and states[-1].value in ("11_15", "over_15"):
                assert step != "no_further_imaging" or advice.treatment.action == "early_cholecystectomy"


def test_findings_without_a_node_do_not_change_probabilities():
    names = FINDINGS.keys() - ADVISOR.network.nodes.keys() - {"gallbladder_absent"}
    outside = {name: FINDINGS[name].measure.plausible[1] if FINDINGS[name].measure else "present" for name in names}
    assert assess(PAPER["laboratory"] | outside).probabilities == assess(PAPER["laboratory"]).probabilities


@pytest.mark.parametrize(
    ("missing", "findings", "expected"),
    [
        ("ultrasound", {"ruq_pain": "present"}, "ct"),
        ("ct", SEPTIC, "hida"),
        ("hida", SEPTIC | {"ct_gallstones": "absent"}, "mri"),
        ("mri", SEPTIC | {"pregnant": "present"}, "no_further_imaging"),
    ],
)
def test_unavailable_examination_is_not_advised(missing, findings, expected):
    assert assess(findings).next_step.action == missing
    assert (
        assess(findings, policy=load_policy().adjusted({f"examinations.{missing}.available": False})).next_step.action
        == expected
    )


def test_unavailable_early_surgery_falls_back_to_delayed():
    policy = load_policy().adjusted({"treatments.early_cholecystectomy.available": False})
    assert assess(PAPER["imaging"], policy=policy).treatment.action == "delayed_cholecystectomy"


@pytest.mark.parametrize(
    ("patient", "warned"),
    [
        ({"sex": "female", "age": 54}, True),
        ({"sex": "female", "age": 55}, False),
        ({"sex": "female", "age": "over_37"}, True),
        ({"age": 30}, True),
        ({"sex": "male", "age": 30}, False),
        ({"sex": "female", "age": 30, "pregnant": "absent"}, False),
        ({"sex": "female", "age": 30, "pregnant": "equivocal"}, True),
    ],
)
def test_pregnancy_must_be_excluded_before_radiation(patient, warned):
    assert ("pregnancy_not_excluded" in [warning.code for warning in assess(SEPTIC | patient).warnings]) == warned


@pytest.mark.parametrize(
    ("findings", "real", "reason"),
    [
        ({"age": 17.9}, False, "under 18"),
        ({"sex": "female"}, True, "age is unknown"),
        ({"age": "37_or_under"}, True, "age is unknown"),
        ({"age": 50.0, "shoe_size": 9.0}, True, "no finding named 'shoe_size'"),
    ],
)
def test_withheld_advice_has_warnings_but_no_probabilities_or_actions(findings, real, reason):
    findings = {name: Finding(value) for name, value in (findings | {"rigidity": "present"}).items()}
    advice = ADVISOR.recommend(Case(findings, real=real))
    assert reason in advice.reason
    assert (advice.status, advice.rules_version, advice.urgency) == ("withheld", RULES_VERSION, "immediate")
    assert [warning.code for warning in advice.warnings] == ["peritonitis"]
    assert advice.probabilities is advice.differential is advice.next_step is advice.treatment is None


def test_what_if_accepts_missing_age_and_rejects_unknown_finding():
    assert assess({"age": None}).status == assess({"age": 18}).status == "ready"
    with pytest.raises(InvalidFindingError, match="shoe_size"):
        ADVISOR.recommend(Case({"shoe_size": Finding(9.0)}))


def test_network_without_required_states_is_rejected():
    with pytest.raises(InvalidFileError, match="rules need temperature"):
        Advisor(ADVISOR.network.changed({"temperature": {"states": ["normal", "warm", "hot"]}}))


def test_ready_advice_round_trips_through_json():
    finding = Finding(12.6, text="WBC 12.6", source="LAB", observed_at="2027-01-02T18:00:00.000000Z")
    advice = ADVISOR.recommend(Case({"wbc": finding, "hida": Finding({"present": 0.7})}))
    encoded = msgspec.json.encode(advice)
    decoded = msgspec.json.decode(encoded)
    assert (decoded["status"], decoded["reason"], decoded["model"]["version"]) == ("ready", None, "1")
    assert decoded["evidence"]["wbc"] == {"state": "11_15", **msgspec.to_builtins(finding)}
    assert msgspec.json.decode(encoded, type=Recommendation) == advice
    assert b'"warnings":[]' in msgspec.json.encode(assess({}))


def test_advice_is_independent_of_batching_and_finding_order():
    cases = [ADVISOR.case(reference["findings"]) for reference in REFERENCE]
    reversed_cases = [Case(dict(reversed(case.findings.items()))) for case in reversed(cases)]
    alone = [ADVISOR.recommend(case) for case in cases]
    assert msgspec.json.encode(Advisor(load_network()).recommend_many(reversed_cases)[::-1]) == msgspec.json.encode(
        alone
    )


@pytest.mark.parametrize("model", ["haddawy-1994", "biliary"])
def test_chosen_actions_are_those_of_the_recommendation(model):
    advisor = Advisor(load_network(model))
    for findings in advisor.engine.decode(advisor.engine.sample(40, 1)):
        observable = [name for name in findings if advisor.network.nodes[name].kind in ("bedside", "lab", "imaging")]
        case = advisor.case({name: findings[name] for name in observable[::2]})
        advice = advisor.recommend(case)
        assert advisor.choose_actions(case) == (advice.next_step.action, advice.treatment.action)


def build_policy_without(*tests):
    return load_policy().adjusted({f"examinations.{test}.available": False for test in tests})


def test_sepsis_with_normal_ct_gets_hida_when_ultrasound_is_unavailable():
    findings = {"age": 60, "ruq_pain": "present", "temperature": 39, "wbc": 17, "ct_gallstones": "absent"}
    assert assess(findings, policy=build_policy_without("ultrasound")).next_step.action == "hida"


def test_reason_names_the_unavailable_examination():
    findings = {"age": 58, "wbc": 9.5, "us_gallstones": "present", "us_murphy": "present", "us_thick_wall": "absent"}
    assert "refer for HIDA" in assess(findings, policy=build_policy_without("hida")).next_step.reason
    assert (
        "HIDA" not in assess(findings | {"pregnant": "present"}, policy=build_policy_without("hida")).next_step.reason
    )


def test_treatment_is_provisional_while_a_report_is_unread():
    findings = ADVISOR.case(PAPER["imaging"]).findings
    assert ADVISOR.recommend(Case(findings, done=("ct",))).treatment.provisional


@pytest.mark.parametrize("model", ["biliary", "haddawy-1994"])
def test_cached_advice_equals_uncached_advice(model):
    cached, uncached = Advisor(load_network(model)), Advisor(load_network(model), cache_size=0)
    choices = itertools.product(
        (37.0, 37.2, 39.4, ">37.5"), ("present", "probable", {"present": 0.9}), ((), ("ultrasound",)), ("absent", None)
    )
    for temperature, pain, done, stone in choices:
        case = cached.case({"age": 50, "temperature": temperature, "ruq_pain": pain, "ct_cbd_stone": stone})
        case = msgspec.structs.replace(case, done=done)
        advice = cached.recommend(case)
        advice.probabilities.clear()  # a caller's changes must not reach the cache
        advice.explanation.weights.clear()
        assert cached.recommend(case) == uncached.recommend(case)


def test_an_impossible_or_invalid_case_does_not_affect_its_batch():
    impossible = {"age": Finding(50.0), "gallbladder_absent": Finding("present"), "cholecystitis": Finding("present")}
    findings = [
        {"age": Finding(40.0)},
        impossible,
        {"age": Finding(9.0)},
        {"wbc": Finding(-1.0)},
        {"age": Finding(80.0)},
    ]
    cases = [Case(item, real=True) for item in findings]
    advice = Advisor().recommend_many(cases)
    assert [item.status for item in advice] == ["ready", "withheld", "withheld", "withheld", "ready"]
    assert advice == list(map(Advisor(cache_size=0).recommend, cases))


def test_advisor_can_be_sent_to_another_process():
    case = ADVISOR.case(SEPTIC)
    assert pickle.loads(pickle.dumps(ADVISOR)).recommend(case) == ADVISOR.recommend(case)
