import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cholewise_model import InvalidFileError, compile_network, load_network, parse_network
from cholewise_model.inference.network import Node, build_network

NETWORK = load_network()
SOURCE = Path(__file__).parents[4] / "shared/data/network.json"


@pytest.mark.skipif(not SOURCE.exists(), reason="shared/data/network.json is absent")
def test_packaged_parameters_match_source():
    source = json.loads(SOURCE.read_text())
    assert list(NETWORK.nodes) == list(source)
    for name, fields in source.items():
        assert {key: json.loads(json.dumps(getattr(NETWORK.nodes[name], key))) for key in fields} == fields


def test_changed_network_round_trips_with_new_digest():
    changed = NETWORK.changed({"appendicitis": {"table": np.array([[0.8, 0.2]]), "origin": "audit"}}, version="1.10")
    reparsed = parse_network(changed.text)
    assert (reparsed, reparsed.nodes, reparsed.version) == (changed, changed.nodes, "1.10")
    assert [name for name, node in reparsed.nodes.items() if node != NETWORK.nodes[name]] == ["appendicitis"]
    assert reparsed.sha256 != NETWORK.sha256
    assert compile_network(reparsed).probabilities({})["appendicitis"] == pytest.approx(0.2)


def test_rows_are_matched_by_their_labels_not_their_order():
    rows = "      absent: [0.814, 0.186]\n", "      present: [0.045, 0.955]\n"
    swapped = NETWORK.text.replace("".join(rows), "".join(reversed(rows)))
    assert swapped != NETWORK.text
    assert parse_network(swapped).nodes == NETWORK.nodes


def test_unquoted_state_names_are_not_read_as_numbers():
    assert parse_network(NETWORK.text.replace('"', "")).nodes["wbc"].states == ("0_5", "6_10", "11_15", "over_15")


def test_bom_and_crlf_do_not_change_the_network(tmp_path):
    (tmp_path / "model.yaml").write_bytes(NETWORK.text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_network(tmp_path / "model.yaml") == NETWORK


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.814, 0.186]", "[0.814, 0.181]", "us_gallstones: .* sums to 0.995"),
        ("[0.814, 0.186]", "[1.2, -0.2]", "outside 0 to 1"),
        ("[0.814, 0.186]", "[nan, 0.186]", "outside 0 to 1"),
        ("[0.814, 0.186]", "[0,814, 0,186]", "a probability for each state"),
        ("[0.814, 0.186]", "[most, 0.186]", "us_gallstones: Expected `float`"),
        ("absent: [0.814, 0.186]", "present: [0.814, 0.186]", r"line \d+ is repeated"),
        ("absent: [0.814, 0.186]", "none: [0.814, 0.186]", "needs exactly these rows: absent; present"),
        ("parents: [age, sex]", "parents: [age, gender]", "parent gender is not in the model"),
        ("edges: [38, 39]", "edges: [39, 38]", "edges must rise"),
        ("edges: [38, 39]", "edges: [38]", "one edge between each two states"),
        ("    origin: Table II\n", "", "missing required field `origin`"),
        ("leak:", "leek:", "unknown field `leek`"),
        ("    examination: hida\n", "", "`examination` goes with"),
        ("    label: Sex", "\tlabel: Sex", r"line \d+, '\\tlabel: Sex'"),
        ("label: Sex", "label:\xa0Sex", r"xa0Sex': replace the no-break space"),
        ("nodes:", "nodes: [", "not usable YAML"),
    ],
)
def test_invalid_file_raises_with_cause(old, new, message):
    with pytest.raises(InvalidFileError, match=message):
        parse_network(NETWORK.text.replace(old, new))


def test_cycle_error_names_its_nodes():
    with pytest.raises(InvalidFileError, match=r"cycle: .*hida"):
        NETWORK.changed({"age": {"parents": ["hida"], "table": [[0.5, 0.5], [0.5, 0.5]]}})


ALIAS_EXPANSION = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    "text", [ALIAS_EXPANSION, "a: " + "[" * 500_000, "#" * 2_000_001], ids=["aliases", "depth", "size"]
)
def test_input_over_a_limit_is_rejected(text):
    with pytest.raises(InvalidFileError, match=r"limit of|nesting depth"):
        parse_network(text)


def test_too_many_joint_states_are_rejected():
    disease = Node(label="D", kind="disease", states=("absent", "present"), origin="test", table=((0.5, 0.5),))
    with pytest.raises(InvalidFileError, match="limit of 4096 joint states"):
        build_network("large", "1", {f"d{i}": disease for i in range(13)})


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read"), (b"\xff\xfe", "not UTF-8"), (b"", "is empty"), (b"- 1", "one YAML mapping")],
)
def test_unreadable_file_raises_with_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.yaml").write_bytes(content)
    with pytest.raises(InvalidFileError, match=message):
        load_network(tmp_path / "model.yaml")


def test_network_and_policy_load_without_numpy():
    code = "import sys, cholewise_model as m; m.list_findings(m.load_network()), m.load_policy(), m.Recommendation"
    assert subprocess.run([sys.executable, "-c", f"{code}; sys.exit('numpy' in sys.modules)"]).returncode == 0
