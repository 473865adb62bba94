from xml.etree import ElementTree

import pyagrum
import pytest
from pgmpy.inference import VariableElimination

from cholewise_model import list_findings
from cholewise_model.errors import InvalidFileError
from cholewise_model.inference.engine import compile_network
from cholewise_model.inference.network import load_network
from cholewise_model.learning.exchange import export_network, import_network
from cholewise_model.learning.parameters import learn_parameters
from cholewise_model.pgmpy_form import to_pgmpy

NETWORK = load_network()
FINDINGS = {"age": "over_37", "vomiting": "present", "wbc": "11_15", "temperature": "low_fever", "hida": "present"}
SMALL = """network n {
}
variable Gallstones {
  type discrete [ 2 ] { yes, no };
}
probability ( Gallstones ) {
  table 0.3, 0.7;
}"""


@pytest.fixture(scope="module")
def learned_network():
    return learn_parameters(NETWORK, compile_network(NETWORK).sample(200)).network


@pytest.mark.parametrize("suffix", [".bif", ".xdsl", ".net"])
def test_a_round_trip_and_pyagrum_give_the_same_posteriors(suffix, learned_network, tmp_path):
    export_network(learned_network, file := tmp_path / f"model{suffix}")
    imported = import_network(file, NETWORK)
    expected = compile_network(learned_network).probabilities(FINDINGS)
    assert compile_network(imported).probabilities(FINDINGS | {"wbc": 12.6}) == pytest.approx(expected, abs=1e-6)
    assert imported.nodes["wbc"].origin.startswith(f"imported from model{suffix}")
    if suffix == ".xdsl":
        return  # pyAgrum reads these tables in an order of its own
    peer = pyagrum.LazyPropagation(pyagrum.loadBN(str(file)))
    peer.setEvidence(FINDINGS)
    assert {name: peer.posterior(name)[1] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_round_trip_preserves_origin_and_form_of_unchanged_nodes(tmp_path):
    export_network(NETWORK.changed({"sex": {"table": [[0.5, 0.5]]}}), file := tmp_path / "model.xdsl")
    assert [name for name, node in import_network(file, NETWORK).nodes.items() if node != NETWORK.nodes[name]] == [
        "sex"
    ]


def test_xdsl_follows_genies_rules_for_names_and_for_the_order_of_a_table(tmp_path):
    export_network(NETWORK, file := tmp_path / "model.xdsl")
    root = ElementTree.parse(file)
    stones = root.find("nodes/cpt[@id='gallstones']")
    assert stones.findtext("parents") == "age sex"
    assert [float(p) for p in stones.findtext("probabilities").split()[1::2]] == [0.05, 0.07, 0.13, 0.2]
    assert all(state.get("id")[0].isalpha() for state in root.iter("state"))


def test_agrum_xdsl_is_rejected(tmp_path):
    pyagrum.saveBN(pyagrum.fastBN("a->gallstones<-b"), str(file := tmp_path / "model.xdsl"))
    with pytest.raises(InvalidFileError, match="Save it as BIF"):
        import_network(file, NETWORK)


@pytest.mark.parametrize("suffix", [".bif", ".net"])
def test_import_preserves_posteriors_for_any_state_order(suffix, tmp_path):
    pyagrum.initRandom(1)
    foreign = pyagrum.fastBN("Smoker{yes|no}->LungCancer{yes|no}->Xray{clear|hazy|mass}<-Smoker")
    pyagrum.saveBN(foreign, str(file := tmp_path / f"lung{suffix}"))
    with pytest.raises(InvalidFileError, match="which of these nodes are diseases"):
        import_network(file, NETWORK)
    engine = compile_network(import_network(file, NETWORK, ["LungCancer"]))
    peer = pyagrum.LazyPropagation(foreign)
    peer.setEvidence({"Smoker": "no", "Xray": "mass"})
    actual = engine.probabilities({"smoker": "absent", "xray": "mass"})
    assert actual == pytest.approx({"lung_cancer": peer.posterior("LungCancer")[0]}, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "text", "expected_error"),
    [
        ("m.txt", SMALL, "must end in"),
        ("m.bif", "", "is empty"),
        ("m.net", SMALL, "cannot be read"),
        ("m.bif", SMALL.replace("0.7", "0.695"), "sums to 0.995"),
        ("m.bif", SMALL.replace("yes, no", "few, many"), "name them absent, present"),
        ("m.bif", SMALL + "\nvariable Other {\n type discrete [ 2 ] { a, b };\n}", "cannot be read"),
        ("m.net", "node a {}\n" * 101, "limit of 100 nodes"),
        (
            "m.xdsl",
            '<smile id="n"><nodes><cpt id="gallstones"><state id="no"/><state id="yes"/>'
            '<probabilities>0.5 0.5</probabilities></cpt><noisymax id="pain"/></nodes></smile>',
            "convert noisy-MAX",
        ),
    ],
)
def test_invalid_or_unsupported_file_is_rejected(name, text, expected_error, tmp_path):
    (file := tmp_path / name).write_text(text)
    with pytest.raises(InvalidFileError, match=expected_error):
        import_network(file, NETWORK)


@pytest.mark.parametrize("suffix", [".bif", ".xdsl", ".net"])
def test_biliary_round_trip_preserves_every_node_without_a_template(suffix, tmp_path):
    network = load_network("biliary")
    export_network(network.changed({"sex": {"table": [[0.5, 0.5]]}}), file := tmp_path / f"model{suffix}")
    imported = import_network(file)
    assert [name for name, node in network.nodes.items() if node != imported.nodes[name]] == ["sex"]
    if suffix != ".xdsl":
        findings = {"sex": "male", "age": "65_or_over", "jaundice": "present", "alt": "over_150", "wbc": "over_15"}
        peer = pyagrum.LazyPropagation(pyagrum.loadBN(str(file)))
        peer.setEvidence(findings)
        expected = compile_network(network).probabilities(findings)
        assert {name: peer.posterior(name)[1] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("suffix", [".bif", ".net"])
def test_non_breaking_spaces_are_read_as_spaces(suffix, tmp_path):
    path = tmp_path / f"paper{suffix}"
    export_network(load_network(), path)
    path.write_text(path.read_text().replace(" ", "\N{NO-BREAK SPACE}"))
    assert import_network(path).nodes == load_network().nodes


def test_papers_network_is_its_own_default_template(tmp_path):
    export_network(NETWORK, file := tmp_path / "model.xdsl")
    assert import_network(file).nodes == NETWORK.nodes


@pytest.mark.parametrize("name", ["haddawy-1994", "biliary"])
def test_pgmpy_infers_the_same_posteriors_from_the_pgmpy_form(name):
    engine = compile_network(load_network(name))
    model, observable = to_pgmpy(engine.network), [finding.name for finding in list_findings(engine.network)]
    assert model.check_model()
    for index, case in enumerate(engine.decode(engine.sample(2, seed=1))):
        findings = {key: case[key] for key in observable[index::3] if key in case}
        expected = VariableElimination(model).query(
            ["cholecystitis"], findings, elimination_order="MinFill", show_progress=False
        )
        assert engine.probabilities(findings)["cholecystitis"] == pytest.approx(expected.values[1], abs=1e-9)
