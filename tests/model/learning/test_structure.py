import numpy as np

from cholewise_model.inference.engine import UNKNOWN, compile_network
from cholewise_model.inference.network import build_network, load_network
from cholewise_model.learning.parameters import learn_parameters
from cholewise_model.learning.structure import suggest_arcs

CORE_NODES = "age sex gallstones cholecystitis appendicitis gastroenteritis small_bowel_obstruction unknown_cause"
NETWORK = build_network(
    "small",
    "1",
    {name: load_network().nodes[name] for name in f"{CORE_NODES} vomiting diarrhea us_murphy hida".split()},
)


def get_suggestions(truth, cases):
    states = compile_network(truth).sample(cases, 1)
    states[np.random.default_rng(2).random(states.shape) < 0.2] = UNKNOWN
    return {
        (suggestion.change, suggestion.parent, suggestion.child)
        for suggestion in suggest_arcs(NETWORK, learn_parameters(NETWORK, states).network, states)
    }


def test_search_finds_exactly_the_added_and_the_removed_arc():
    truth = NETWORK.changed(
        {
            "us_murphy": {
                "parents": ("cholecystitis", "sex"),
                "table": [[0.95, 0.05], [0.6, 0.4], [0.4, 0.6], [0.1, 0.9]],
            },
            "hida": {"table": [[0.8, 0.2], [0.8, 0.2]]},
        }
    )
    assert get_suggestions(truth, 4000) == {("add", "sex", "us_murphy"), ("remove", "cholecystitis", "hida")}


def test_small_sample_from_the_model_gives_no_suggestions():
    assert get_suggestions(NETWORK, 600) == set()


def test_search_through_hidden_nodes_finds_only_the_dependence_that_the_model_lacks():
    biliary = load_network("biliary")
    names = "age sex gallbladder_absent cause gallstones cholecystitis choledocholithiasis cholangitis liver_pattern"
    network = build_network(
        "small", "1", {name: biliary.nodes[name] for name in f"{names} bilirubin alt alp vomiting anorexia".split()}
    )
    engine, rng = compile_network(network), np.random.default_rng(2)
    states, columns = engine.sample(1000, 1), engine.node_indices
    copied = rng.random(len(states)) < 0.8
    states[copied, columns["anorexia"]] = states[copied, columns["vomiting"]]
    states[rng.random(states.shape) < 0.2] = UNKNOWN
    states[:, columns["liver_pattern"]] = UNKNOWN
    suggestions = suggest_arcs(network, learn_parameters(network, states).network, states)
    added = [{arc.parent, arc.child} for arc in suggestions if arc.change == "add"]
    assert added == [{"vomiting", "anorexia"}]
