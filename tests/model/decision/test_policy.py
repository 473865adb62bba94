import hashlib

import msgspec
import pytest

from cholewise_model import Advisor, InvalidFileError, assess, load_network, load_policy, parse_policy
from cholewise_model.decision.policy import parse_stored_policy
from cholewise_model.yaml_io import dump_yaml

POLICY = load_policy()
SITE = """
examinations:
  hida: {available: no}
  ct:
    fee_dollars: 450
treatments:
  observe.with_cholecystitis.qalys_lost: {value: 0.3, source: our audit}
aversions:
  # recurrence: 0.1
priors:
  gallstones: 0.3
"""


def test_site_overrides_are_merged_into_defaults():
    parameters = parse_policy(SITE).parameters
    assert not parameters.examinations["hida"].available
    assert (parameters.examinations["ct"].fee_dollars.value, parameters.examinations["ct"].fee_dollars.source) == (
        450,
        "set by the site",
    )
    assert parameters.treatments["observe"]["with_cholecystitis"].qalys_lost.source == "our audit"
    assert parameters.examinations["ct"].dose_msv == POLICY.parameters.examinations["ct"].dose_msv
    assert parse_policy("# nothing yet") == POLICY


def test_stored_policy_does_not_gain_later_actions_or_defaults():
    fields = msgspec.to_builtins(POLICY.adjusted({"exchange.dollars_per_qaly": 1e5}).parameters)
    del fields["treatments"]["drainage"], fields["examinations"]["hida"]  # as if both were added after it was stored
    text = dump_yaml(fields)
    stored = parse_stored_policy(text)
    assert (stored.text, stored.sha256) == (text, hashlib.sha256(text.encode()).hexdigest())
    assert msgspec.to_builtins(stored.parameters) == fields
    diagram = Advisor(load_network(), stored).diagram
    assert (diagram.tests, "drainage" in diagram.treatments) == (("ultrasound", "ct"), False)
    assert "drainage" in parse_policy(text).parameters.treatments


def test_site_policy_round_trips_through_its_stored_text():
    policy = parse_policy(SITE)
    stored = parse_stored_policy(policy.text)
    assert (stored.sha256, stored.parameters) == (policy.sha256, policy.parameters)


def test_recurrence_aversion_lowers_the_treatment_threshold():
    findings = {"age": 50, "us_gallstones": "present", "us_murphy": "present", "us_thick_wall": "absent"}
    default, averse = (
        assess(findings, load_network(), p).treatment for p in (POLICY, POLICY.adjusted({"aversions.recurrence": 1}))
    )
    assert (default.action, averse.action) == ("observe", "early_cholecystectomy")
    assert (default.threshold, averse.threshold) == pytest.approx((0.1 / 0.31, 0.1 / 0.48))


def test_priors_set_each_prevalence_and_keep_odds_ratios():
    priors = {"cholecystitis": 0.1, "gallstones": 0.3, "appendicitis": 0.25}
    advisor = Advisor(load_network(), POLICY.adjusted({"priors": priors}))
    advice = advisor.recommend(advisor.case({}))
    assert {name: advice.probabilities[name] for name in priors} == pytest.approx(priors)
    assert (advice.model.sha256, advice.policy_sha256) == (load_network().sha256, advisor.policy.sha256)
    (a, b), *_, (c, d) = advisor.engine.network.nodes["gallstones"].table
    assert (d / c) / (b / a) == pytest.approx((0.2 / 0.8) / (0.05 / 0.95))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("examinations: {pet: {available: true}}", "no 'pet' in examinations: use ultrasound, hida, ct, mri"),
        ("utilities: {}", "no 'utilities' in its top level"),
        ("examinations.hida: false", "examinations.hida must map names"),
        ("examinations.hida.available: maybe", "true or false"),
        ("examinations.ct.fee_dollars: -1", "fee_dollars must be a number"),
        ("examinations.ct.fee_dollars: nan", "fee_dollars must be a number"),
        ("examinations.ct.fee_dollars: {value: 1, sorce: us}", "unknown field `sorce`"),
        ("aversions.recurrence: 0,2", "decimal point"),
        ("treatments.observe.with_cholecystitis.recurrence: 22", "from 0 to 1,"),
        ("treatments.observe.available: false", "must leave `observe`"),
        ("exchange.dollars_per_qaly: 0", "at least 1"),
        ("priors.gallstones: 30", "from 0 to 1,"),
        ("priors.gallstones: 1", "above 0 and below 1"),
        ("priors.gout: 0.1", "the diseases are gallstones"),
    ],
)
def test_invalid_policy_raises_with_cause(text, message):
    with pytest.raises(InvalidFileError, match=message):
        Advisor(load_network(), parse_policy(text))


@pytest.mark.parametrize("value", [None, True, [1], "x", 10**400, {"value": {}}, {"source": "me"}])
def test_adjusted_rejects_non_numeric_values(value):
    with pytest.raises(InvalidFileError, match="must be a number"):
        POLICY.adjusted({"aversions": {"recurrence": value}})
