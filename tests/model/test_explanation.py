from functools import partial

import pytest
from msgspec.structs import replace

import cholewise_model
from cholewise_model import Advisor, Case, Finding, Recommendation, load_network, load_policy
from cholewise_model.catalog import FINDINGS
from cholewise_model.changes import changes
from cholewise_model.evidence.case import Conflict
from cholewise_model.formatting import format_finding, format_percent
from tests.model.oracles import PAPER, REFERENCE

ADVISOR = Advisor(load_network())
assess = partial(cholewise_model.assess, network=ADVISOR.network)


def compute_probability(findings):
    return ADVISOR.engine.probabilities(findings)["cholecystitis"]


def compute_odds(findings):
    return compute_probability(findings) / (1 - compute_probability(findings))


def test_weight_equals_odds_ratio_with_and_without_finding():
    for findings in (case["findings"] for case in REFERENCE):
        weights = ADVISOR.recommend(ADVISOR.case(findings)).explanation.weights
        expected = {
            name: compute_odds(findings) / compute_odds({k: v for k, v in findings.items() if k != name})
            for name in findings
        }
        assert weights == pytest.approx(expected, abs=5.1e-4)
        strengths = [max(weight, 1 / weight) for weight in weights.values()]
        assert strengths == sorted(strengths, reverse=True)


def test_weights_are_finite_for_an_observed_disease():
    assert assess({"cholecystitis": "present", "vomiting": "present"}).explanation.weights["cholecystitis"] == 1000


def test_questions_are_ranked_by_expected_probability_change():
    known = {"age": 41, "sex": "female", "vomiting": "present", "guarding": "unsure", "ruq_pain": "present"}
    posterior, expected_changes, ranges = ADVISOR.engine.compute_posterior(known), {}, {}
    for name, node in ADVISOR.network.nodes.items():
        if node.kind == "bedside" and name not in known:
            after = [compute_probability(known | {name: state}) for state in node.states]
            expected_changes[name] = (
                ADVISOR.engine.likelihood[name] @ posterior.joint @ [abs(p - compute_probability(known)) for p in after]
            )
            ranges[name] = pytest.approx((min(after), max(after)), abs=5e-5)
    expected = [(name, ranges[name]) for name in sorted(expected_changes, key=expected_changes.get, reverse=True)[:3]]
    assert [(q.finding, (q.low, q.high)) for q in assess(known).next_step.ask[:3]] == expected


def test_summary_lists_supporting_and_opposing_findings():
    assert assess(PAPER["imaging"]).explanation.summary == (
        "The probability of cholecystitis is 81%. For it: sonographic Murphy sign, thick wall on ultrasound "
        "(70% likely) and stones on ultrasound. Against it: no similar prior symptoms and no vomiting."
    )


def test_summary_describes_the_leading_diagnosis():
    findings = {"age": 76, "temperature": 39.3, "bilirubin": 7.8, "us_cbd_dilated": "present"}
    summary = cholewise_model.assess(findings).explanation.summary
    assert summary.startswith("The likeliest cause is cholangitis, at ")
    assert "dilated bile duct on ultrasound" in summary.split("For it:")[1]
    assert cholewise_model.assess({"age": 30}).explanation.summary.startswith("No named disease leads.")


def test_weights_pass_through_intermediate_nodes():
    advisor = Advisor()
    findings = {"age": 60, "sex": "male", "wbc": 14, "temperature": 38.5, "alt": 200, "murphy_sign": "present"}

    def compute_biliary_odds(omitted):
        kept = {name: value for name, value in findings.items() if name != omitted}
        probability = advisor.engine.probabilities(kept)["cholecystitis"]
        return probability / (1 - probability)

    expected = {name: compute_biliary_odds(None) / compute_biliary_odds(name) for name in findings}
    assert advisor.recommend(advisor.case(findings)).explanation.weights == pytest.approx(expected, abs=5.1e-4)


def test_low_probability_summary_warns_against_discharge():
    assert "does not make discharge safe" in assess({"age": 30, "hida": "absent"}).explanation.summary
    assert (format_percent(0), format_percent(0.004), format_percent(0.125), format_percent(1)) == (
        "<1%",
        "<1%",
        "13%",
        ">99%",
    )


def test_unrecorded_and_unsure_findings_are_listed_as_unknown():
    unknown = assess(PAPER["laboratory"] | {"guarding": "unsure", "pregnant": "absent"}).explanation.unknown
    assert unknown[:3] == ("guarding", "rectal_tenderness", "ruq_pain")
    assert {"murphy_sign", "unfit_for_surgery", "lipase"} < set(unknown)
    assert {"pregnant", "hida", *PAPER["laboratory"]} & set(unknown) == {"guarding"}


def test_conflict_reports_both_findings():
    conflict = Conflict("vomiting", Finding("present", source="bedside"), Finding("absent", source="triage"))
    explanation = ADVISOR.recommend(Case({"vomiting": conflict.used}, conflicts=(conflict,))).explanation
    assert explanation.conflicts == (conflict,)
    assert "disagree on vomiting" in explanation.summary


def test_unread_results_produce_one_truncated_warning():
    (warning,) = ADVISOR.recommend(Case(unread=("no unit.", "no unit.", "a PDF", "b", "c", "d"))).warnings
    assert warning.text.endswith("no unit; a PDF; b; and 2 more.")


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("WBC: OBX-6 (units) is empty; give this code a `unit` in the site file", "WBC"),
        ("Lab: Lipase: the site file lacks the code 'LIP'", "Lab: Lipase"),
        ("BP: OBX-5 (observation value) '80/120': the systolic pressure must be the higher", "BP"),
        ("DSC says that another message continues this one", "part of a message could not be read"),
        ("Amylase: the specimen 'drain' is not known as blood", "Amylase: the specimen 'drain' is not known as blood"),
    ],
)
def test_unread_result_warning_omits_interface_detail(reason, expected):
    (warning,) = ADVISOR.recommend(Case(unread=(reason,))).warnings
    assert warning.text == f"This advice leaves out a result, so read it yourself: {expected}."


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vomiting", "no vomiting"),
        ("gallbladder_absent", "gallbladder not removed"),
        ("pregnant", "not pregnant"),
        ("unfit_for_surgery", "fit for surgery"),
    ],
)
def test_absent_finding_is_negated_grammatically(name, expected):
    assert format_finding(FINDINGS[name], "absent") == expected


def test_changes_name_the_actions_probabilities_and_findings():
    assert changes(assess(PAPER["laboratory"]), assess(PAPER["imaging"]))[:4] == [
        "The next step changed from “Ultrasound” to “No further gallbladder imaging”.",
        "The treatment changed from “Observe” to “Early cholecystectomy”.",
        "Gallstones rose from 23% to 89%.",
        "Cholecystitis rose from 8% to 81%.",
    ]


def test_changes_report_a_new_rules_version():
    advice = assess({})
    unversioned, first, second = (replace(advice, rules_version=version) for version in (None, 1, 2))
    assert changes(unversioned, first) == []
    assert changes(unversioned, second) == ["The guideline rules have changed."]


def test_changes_omit_the_background_cause():
    before, after = assess(PAPER["laboratory"]), assess(PAPER["imaging"])
    assert before.probabilities["unknown_cause"] - after.probabilities["unknown_cause"] > 0.05
    assert "unknown cause" not in " ".join(changes(before, after))


def test_changes_name_corrections_retractions_and_a_new_policy():
    before = assess({"wbc": 12.6, "temperature": 38.6, "vomiting": "present"})
    after = assess(
        {"wbc": 6.2, "temperature": 38.6, "ruq_pain": "absent"},
        policy=load_policy().adjusted({"aversions.recurrence": 0.1}),
    )
    assert set(changes(before, after)) >= {
        "Warning lifted: systemic illness.",
        "White count changed from 12.6 ×10³/µL to 6.2 ×10³/µL.",
        "No longer recorded: vomiting.",
        "New: no right upper quadrant pain.",
        "The site's policy has changed.",
    }
    assert changes(after, after) == []
    assert changes(Recommendation("withheld", "age"), after) == ["Advice is now available."]
