"""The diagram of `biliary`, against a brute-force search over pyAgrum's joint posterior."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

from cholewise_model import Advisor, assess, load_policy
from cholewise_model.decision.policy import parse_stored_policy
from cholewise_model.yaml_io import dump_yaml, parse_mapping
from tests.model.oracles import PyAgrumOracle, expand_table, gum

ADVISOR = Advisor()
NETWORK, POLICY = ADVISOR.network, ADVISOR.policy
ORACLE = PyAgrumOracle(NETWORK)
DISEASES = ("gallstones", "cholecystitis", "choledocholithiasis", "cholangitis")
HIDDEN = ("cause", *DISEASES, "gallbladder_appearance", "duct_caliber")
STUDIES = {  # the findings of a duct stone, a dilated duct, gallbladder stones and inflammation
    "ultrasound": (
        "us_cbd_stone",
        "us_cbd_dilated us_cbd_diameter",
        "us_gallstones",
        "us_thick_wall us_murphy us_distension us_pericholecystic_fluid",
    ),
    "ct": ("ct_cbd_stone", "ct_cbd_dilated", "ct_gallstones", "ct_cholecystitis ct_pericholecystic_fluid"),
    "mri": ("mri_cbd_stone", "mri_cbd_dilated", "mri_gallstones", ""),
    "hida": ("", "", "", "hida"),
}
CASES = [
    {"age": 45, "sex": "female", "ruq_pain": "present", "wbc": 12},
    {"age": 70, "bilirubin": 3, "temperature": 38.4},
    {"age": 58, "wbc": 11.5, "us_gallstones": "present", "us_thick_wall": "present", "us_murphy": "absent"},
    {"age": 58, "alt": 300, "us_gallstones": "absent", "us_cbd_dilated": "present"},
    {"age": 58, "lipase": 900, "ct_gallstones": "absent", "ct_cholecystitis": "absent"},
]


def compute_hidden_posterior(findings):
    """Return the possible states of HIDDEN as a column for each node, and their probabilities."""
    engine = gum.VariableElimination(ORACLE.net)
    engine.setEvidence(ORACLE.convert_evidence(findings))
    engine.addJointTarget(set(HIDDEN))
    tensor = engine.jointPosterior(set(HIDDEN))
    joint = np.array(tensor.tolist())
    indices = joint.nonzero()
    return dict(zip(reversed(tensor.names), indices, strict=True)), joint[indices]


def compute_group_likelihoods(test, states):
    roles = [names.split() for names in STUDIES[test]]
    tables = {}
    for name in itertools.chain(*roles):
        parents = NETWORK.nodes[name].parents
        sizes = [len(NETWORK.nodes[parent].states) for parent in parents]
        tables[name] = expand_table(NETWORK, name)[np.ravel_multi_index([states[p] for p in parents], sizes)].T
    groups = defaultdict(float)
    for indices in itertools.product(*(range(len(table)) for table in tables.values())):
        result = dict(zip(tables, indices, strict=True))
        duct_stone, dilated, stones, signs = (sum(result[name] > 0 for name in names) for names in roles)
        key = "duct stone" if duct_stone else "dilated" if dilated else (stones, min(signs, 2))
        groups[key] += np.prod([tables[name][index] for name, index in result.items()], axis=0)
    return groups


def compute_best_utility(findings):
    states, probabilities = compute_hidden_posterior(findings)
    patients = []
    for row, cause in enumerate(NETWORK.nodes["cause"].states[index] for index in states["cause"]):
        named = {name for name in DISEASES if states[name][row]}
        patients.append(named | ({cause} - set(DISEASES)) | ({"pancreatitis"} if "pancreatitis" in cause else set()))
    losses = {t: np.array([POLICY.compute_loss(t, p) for p in patients]) for t in POLICY.parameters.treatments}
    remaining = {test for test, roles in STUDIES.items() if findings.keys().isdisjoint(" ".join(roles).split())}
    groups = {test: compute_group_likelihoods(test, states) for test in remaining}

    def compute_loss(mass, remaining, depth, may_treat, stones, duct):
        permitted = [t for t in losses if t == "observe" or (duct if t == "ercp" else may_treat)]
        options = [mass @ losses[treatment] for treatment in permitted]
        for test in remaining if depth else ():
            if (test != "ultrasound" and "ultrasound" in remaining and not duct) or (test == "ct" and stones):
                continue
            loss = mass.sum() * POLICY.compute_cost(test)
            for key, likelihood in groups[test].items():
                seen = stones or key[0] == 1, duct or isinstance(key, str)
                loss += compute_loss(mass * likelihood, remaining - {test}, depth - 1, True, *seen)
            options.append(loss)
        return min(options)

    stones = findings.get("us_gallstones") == "present"
    return -compute_loss(probabilities, remaining, 2, stones, stones, "us_cbd_dilated" in findings)


@pytest.mark.parametrize("findings", CASES)
def test_expected_utility_equals_brute_force(findings):
    case = ADVISOR.case(findings)
    utility = ADVISOR.solve(case).utility
    assert utility == pytest.approx(compute_best_utility(findings), abs=1e-9)
    assert ADVISOR.tree(case).utility == pytest.approx(utility, abs=1e-12)


def test_differential_equals_the_posterior_of_the_cause():
    for findings in CASES:
        expected = ADVISOR.engine.marginalize_node(ADVISOR.engine.compute_posterior(findings), "cause")
        actual = {entry.cause: entry.probability for entry in assess(findings).differential}
        assert actual == pytest.approx(expected, abs=1e-4)


def test_informativeness_equals_the_full_ranking():
    ranked = {(row.test, row.disease): row.if_positive for row in ADVISOR.ranking.assess(CASES[1])[1]}
    rows = assess(CASES[1]).informativeness
    assert len(rows) >= 8
    assert [row.if_positive for row in rows] == pytest.approx([ranked[row.test, row.disease] for row in rows], abs=6e-5)


def test_policy_stored_before_ercp_existed_still_advises_it():
    fields = parse_mapping(load_policy().text, "policy")
    keys = ("available", "with_cholecystitis", "without_cholecystitis")
    treatments = fields["treatments"].items()
    fields["treatments"] = {name: {key: rows[key] for key in keys} for name, rows in treatments if name != "ercp"}
    treatment = assess({"us_cbd_stone": "present"}, policy=parse_stored_policy(dump_yaml(fields))).treatment
    assert (treatment.action, "not available" in treatment.reason) == ("ercp", False)


def test_unavailable_ercp_or_mrcp_is_a_referral():
    policy = load_policy().adjusted({"treatments.ercp.available": False, "examinations.mri.available": False})
    treatment = assess({"us_cbd_stone": "present"}, policy=policy).treatment
    assert (treatment.action, "discuss referral" in treatment.reason) == ("ercp", True)
    assert "MRCP is not available here" in assess({"us_cbd_dilated": "present"}, policy=policy).next_step.reason
