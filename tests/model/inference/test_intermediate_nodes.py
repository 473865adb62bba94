"""Inference on the `biliary` network, whose intermediate nodes are summed out, against pyAgrum."""

import numpy as np
import pytest

from cholewise_model import InvalidFileError, compile_network, list_findings, load_network
from cholewise_model.evidence.findings import resolve_finding
from cholewise_model.evidence.values import Evidence, resolve_value
from cholewise_model.inference.merged_states import MergedStates
from cholewise_model.inference.prediction import Predictor, compute_without_each
from cholewise_model.inference.priors import apply_priors
from cholewise_model.ranking import MEASURES, Ranking
from tests.model.oracles import PyAgrumOracle, gum

NETWORK = load_network("biliary")
ENGINE = compile_network(NETWORK)
ORACLE = PyAgrumOracle(NETWORK)
OBSERVABLE = {finding.name for finding in list_findings(NETWORK)}
CHOLECYSTITIS = ENGINE.likelihood["cholecystitis"]


def sample_cases(count, seed, share=0.4):
    rng = np.random.default_rng(seed)
    return [
        {name: state for name, state in case.items() if name in OBSERVABLE and rng.random() < share}
        for case in ENGINE.decode(ENGINE.sample(count, seed))
    ]


def infer_with_pyagrum(findings):
    inference = gum.LazyPropagation(ORACLE.net)
    inference.setEvidence(ORACLE.convert_evidence(findings))
    return inference


def test_posteriors_equal_pyagrum_for_certain_and_uncertain_findings():
    for index, findings in enumerate(sample_cases(60, seed=1)):
        if index % 3 == 0:
            findings |= {"us_thick_wall": "probable", "ruq_pain": {"present": 0.3}, "wbc": {"over_15": 0.6}}
        expected, posterior = infer_with_pyagrum(findings), ENGINE.compute_posterior(findings)
        for name, probability in ENGINE.marginalize_diseases(posterior.joint).items():
            assert probability == pytest.approx(expected.posterior(name)[1], abs=1e-9)
        for name in ("cause", *NETWORK.intermediates):
            actual = list(ENGINE.marginalize_node(posterior, name).values())
            assert actual == pytest.approx(expected.posterior(name).tolist(), abs=1e-9)


def test_predictions_of_unrecorded_findings_equal_pyagrum():
    predictor = Predictor(ENGINE, OBSERVABLE & set(NETWORK.nodes))
    for findings in sample_cases(8, seed=2):
        expected = infer_with_pyagrum(findings)
        predicted = predictor.predict_states(ENGINE.compute_posterior(findings), CHOLECYSTITIS).sum(axis=1)
        for name in predictor.slices.keys() - findings:
            assert predicted[predictor.slices[name]] == pytest.approx(expected.posterior(name).tolist(), abs=1e-9)


def test_leaving_each_finding_out_equals_inference_without_it():
    merged = MergedStates(ENGINE)
    for findings in sample_cases(8, seed=3):
        findings["guarding"] = "probable"
        observed = ENGINE.select_states({n: resolve_finding(NETWORK, n, v) for n, v in findings.items()})
        names, factors = observed.names, ENGINE.build_factors(observed)
        masses = compute_without_each(merged, names, factors, CHOLECYSTITIS, merged.combine_factors(factors))
        for omitted, (absent, present) in zip([*names, None], masses, strict=True):
            expected = ENGINE.probabilities({name: value for name, value in findings.items() if name != omitted})
            assert present / (absent + present) == pytest.approx(expected["cholecystitis"], abs=1e-9)


def test_arrays_equal_single_cases():
    cases, ranking = sample_cases(30, seed=4, share=0.15), Ranking(ENGINE)
    probabilities, measures = ranking.assess_many(ENGINE.encode(cases))
    for index, findings in enumerate(cases):
        expected, ranked = ranking.assess(findings)
        assert probabilities[index] == pytest.approx(list(expected.values()), abs=1e-9)
        for row in ranked:
            actual = [measures[name][index, ranking.pairs.index((row.test, row.disease))] for name in MEASURES]
            assert actual == pytest.approx([getattr(row, name) for name in MEASURES], abs=1e-9)


def test_a_negative_examination_accounts_for_what_another_showed():
    findings = {"ruq_pain": "present", "ct_cholecystitis": "present"}
    negative = dict.fromkeys(("us_thick_wall", "us_pericholecystic_fluid", "us_distension", "us_murphy"), "absent")
    (row,) = (r for r in Ranking(ENGINE).assess(findings)[1] if (r.test, r.disease) == ("ultrasound", "cholecystitis"))
    assert row.if_negative == pytest.approx(infer_with_pyagrum(findings | negative).posterior("cholecystitis")[1])


def test_samples_keep_the_correlation_within_an_intermediate_node():
    states = ENGINE.sample(40_000, seed=5)
    both = (states[:, ENGINE.names.index("guarding")] & states[:, ENGINE.names.index("rebound_tenderness")]).mean()
    expected = infer_with_pyagrum({"guarding": "present", "rebound_tenderness": "present"}).evidenceProbability()
    assert both == pytest.approx(expected, abs=0.006)


def test_a_band_of_the_paper_that_spans_two_bands_counts_as_either():
    inference = gum.LazyPropagation(ORACLE.net)
    inference.setEvidence({"age": [0, 1, 1]})
    assert ENGINE.probabilities({"age": "over_37"})["cholangitis"] == pytest.approx(
        inference.posterior("cholangitis")[1]
    )


@pytest.mark.parametrize(("upper_limit", "state"), [(None, "over_180"), (160, "raised"), (393, "normal")])
def test_enzyme_bands_scale_with_the_upper_limit_sent(upper_limit, state):
    assert Evidence(*resolve_value(NETWORK.nodes["lipase"], "lipase", 300, upper_limit)).state == state


@pytest.mark.parametrize(
    "priors",
    [{"appendicitis": 0.2}, {"gallstones": 0.3}, {"cholecystitis": 0.1, "gallstones": 0.3, "pancreatitis": 0.02}],
)
def test_priors_move_the_primary_cause(priors):
    probabilities = compile_network(apply_priors(NETWORK, priors)).probabilities({})
    assert {name: probabilities[name] for name in priors} == pytest.approx(priors, abs=1e-6)


def test_priors_of_exclusive_causes_cannot_exceed_one():
    with pytest.raises(InvalidFileError, match="cannot hold together"):
        apply_priors(NETWORK, {"appendicitis": 0.6, "gastroenteritis": 0.6})


def test_a_child_of_an_intermediate_node_cannot_have_another_parent():
    with pytest.raises(InvalidFileError, match="guarding: a child of peritonism"):
        NETWORK.changed({"guarding": {"parents": ("peritonism", "sex"), "table": [[0.5, 0.5]] * 6}})
