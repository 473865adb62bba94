import numpy as np
import pytest
import yaml

from cholewise_model import compile_network, load_network
from tools.build_biliary import MODEL_FILE, PARAMETERS_FILE, build_model_text, fit_row

PARAMETERS = yaml.safe_load(PARAMETERS_FILE.read_text("utf-8"))
NETWORK = load_network("biliary")
FREQUENCIES = [target for node in PARAMETERS["nodes"].values() for target in node.get("frequencies", ())]


def test_the_script_rebuilds_the_packaged_model():
    assert build_model_text() == MODEL_FILE.read_text("utf-8")


def test_every_origin_names_a_listed_source_or_says_assumed():
    for name, node in NETWORK.nodes.items():
        for clause in node.origin.split("; "):
            sources = clause.split(" (")[0].removeprefix("estimated from ").removeprefix("fitted to ").split(" and ")
            assert set(sources) <= {*PARAMETERS["sources"], "assumed", "definition"}, name


def test_fit_row_moves_the_estimate_to_an_attainable_frequency():
    likelihoods = np.array([[0.1, 0.9]])
    row = fit_row(np.array([0.8, 0.2]), likelihoods, np.array([0.6]))
    assert row.sum() == pytest.approx(1)
    assert likelihoods @ row == pytest.approx([0.6], abs=0.06)


@pytest.mark.parametrize("target", FREQUENCIES, ids=lambda target: f"{target['finding']} in {target['given']}")
def test_the_network_is_near_each_published_frequency(target):
    engine, (cause, *diseases) = compile_network(NETWORK), target["given"].split()
    findings = {"cause": cause, "choledocholithiasis": "present" if diseases else "absent"}
    posterior = engine.compute_posterior(
        {"cause": cause} if cause in ("choledocholithiasis", "cholangitis") else findings
    )
    states = NETWORK.nodes[target["finding"]].states
    abnormal = engine.likelihood[target["finding"]][states.index(target.get("from", states[1])) :].sum(axis=0)
    assert abnormal @ posterior.joint == pytest.approx(target["value"], abs=0.15)
