import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cholewise_model import InvalidFindingError, assess, catalog, list_findings, load_network
from cholewise_model.evidence.findings import resolve_finding

NETWORK = load_network()
BANDS = {
    "age": {0: "37_or_under", 37: "37_or_under", 37.9: "37_or_under", 38: "over_37"},
    "temperature": {37.99: "normal", 38: "low_fever", 38.99: "low_fever", 39: "high_fever"},
    "wbc": {0: "0_5", 5: "0_5", 5.1: "6_10", 10: "6_10", 10.4: "11_15", 15: "11_15", 15.1: "over_15", 105.6: "over_15"},
}


@pytest.mark.parametrize("name", BANDS)
def test_numbers_at_edges_get_expected_bands(name):
    assert {number: resolve_finding(NETWORK, name, number).state for number in BANDS[name]} == BANDS[name]


@pytest.mark.parametrize(
    ("name", "raw_value", "state", "value"),
    [
        ("vomiting", " Present ", "present", "present"),
        ("wbc", "0_5", "0_5", "0_5"),
        ("wbc", "12.6", "11_15", 12.6),
        ("wbc", "<= 5.0", "0_5", "<=5"),
        ("wbc", ">15", "over_15", ">15"),
        ("wbc", ">=15", None, ">=15"),
        ("temperature", "<38", "normal", "<38"),
        ("temperature", "<=38", None, "<=38"),
        ("us_thick_wall", "probable", "present", "probable"),
        ("hida", "equivocal", None, "equivocal"),
        ("ruq_pain", "unsure", None, "unsure"),
        ("guarding", {"present": 0.2}, "absent", {"present": 0.2}),
        ("temperature", {"high_fever": 0.4}, None, {"high_fever": 0.4}),
    ],
)
def test_each_value_form_resolves_to_its_state(name, raw_value, state, value):
    evidence = resolve_finding(NETWORK, name, raw_value)
    assert (evidence.state, evidence.value) == (state, value)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("vomitting", "present", "Did you mean vomiting"),
        ("zzz", "present", "The findings are age, sex"),
        ("temperature", 101.3, "in °C, from 20 to 46"),
        ("temperature", "38,6", "decimal point"),
        ("wbc", 12600, "from 0 to 1000"),
        ("wbc", "1_0", "cannot be"),
        ("wbc", ">12600", "from 0 to 1000"),
        ("wbc", "<0", "outside its plausible range"),
        ("vomiting", "<5", "Give absent, present"),
        ("wbc", float("nan"), "cannot be nan"),
        ("wbc", "probable", "cannot be"),
        ("age", -1, "from 0 to 125"),
        ("age", True, "cannot be True"),
        pytest.param("age", 10**5000, "so large a number", id="huge"),
        ("vomiting", 1, "Give absent, present"),
        ("vomiting", {}, "gives probabilities"),
        ("vomiting", {"yes": 0.7}, "gives probabilities"),
        ("vomiting", {"present": 70}, "gives probabilities"),
        ("vomiting", {"present": True}, "gives probabilities"),
        ("vomiting", {"present": 0.7, "absent": 0.7}, "sum to 1.4"),
        ("vomiting", {"present": 0.2, "absent": 0.2}, "sum to 0.4"),
    ],
)
def test_invalid_finding_raises_with_cause(name, value, message):
    with pytest.raises(InvalidFindingError, match=message):
        resolve_finding(NETWORK, name, value)


def test_list_findings_includes_all_findings_and_no_disease():
    listed = {finding.name: finding for finding in list_findings(NETWORK)}
    assert listed.keys() == catalog.FINDINGS.keys()
    assert not listed.keys() & set(NETWORK.diseases)
    assert (listed["wbc"].kind, listed["wbc"].unit, listed["hida"].examination) == ("lab", "×10³/µL", "hida")
    assert sum(not finding.outside for finding in listed.values()) == 2 + 12 + 5


WORDS = st.sampled_from(
    ["present", "absent", "probable", "unsure", "female", "low_fever", "over_37", "0_5", "<5", ">=38"]
)
NUMBERS = st.floats() | st.floats(0, 1) | st.integers(0, 60)
VALUES = WORDS | NUMBERS | st.none() | st.text(max_size=3) | st.dictionaries(WORDS, NUMBERS, max_size=2)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from([*NETWORK.nodes, "pregnant", "ruq_pain"]), VALUES, max_size=3))
def test_any_input_gives_probabilities_or_a_clear_error(findings):
    try:
        advice = assess(findings)
    except InvalidFindingError:
        return
    assert advice.status == "withheld" or all(0 <= p <= 1 for p in advice.probabilities.values())
