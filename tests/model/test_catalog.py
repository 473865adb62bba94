import msgspec
import pytest

from cholewise_model import Advisor, Case, Finding, assess, catalog, list_findings, load_network, load_policy
from cholewise_model.catalog.entries import FindingEntry, Measure
from cholewise_model.evidence import resolver
from cholewise_model.evidence.observations import Overruled, Result
from cholewise_model.inference.network import build_network
from cholewise_model.yaml_io import DATA_DIRECTORY

NETWORK = load_network()
ENZYME = FindingEntry(name="enzyme", label="Enzyme", kind="lab", measure=Measure("U/L", (0, 1e5)))


def resolve_series(name, values_by_hour, newest_hour=0):
    """Return the value that is used for `name`, given one feed result for each hour and a later unrelated result."""
    findings = [(hour, {name: Finding(value)}) for hour, value in values_by_hour.items()] + [(newest_hour, {})]
    results = []
    for index, (hour, finding) in enumerate(findings):
        timestamp = f"2027-01-01T{hour:02}:00:00.000000Z"
        results.append(Result(key=str(index), findings=finding, observed_at=timestamp, sent_at=timestamp, source="LAB"))
    used = resolver.EvidenceResolver(results).build_case({}).findings.get(name)
    return used and used.value


@pytest.mark.parametrize("file_name", ["haddawy-1994.yaml", "meta-analytic-2024.yaml"])
def test_packaged_nodes_agree_with_catalog_entries(file_name):
    fields = ("label", "kind", "examination", "states", "measure")
    for name, node in load_network(DATA_DIRECTORY / file_name).nodes.items():
        entry = catalog.FINDINGS.get(name) or catalog.DISEASES[name]
        assert [getattr(node, field) for field in fields] == [getattr(entry, field) for field in fields]


def test_catalog_references_resolve():
    parameters = load_policy().parameters
    assert parameters.examinations.keys() == catalog.EXAMINATIONS.keys()
    assert parameters.treatments.keys() == catalog.TREATMENTS.keys()
    assert {entry.examination for entry in catalog.FINDINGS.values()} <= {None, *catalog.EXAMINATIONS}
    assert {entry.proxy_for for entry in catalog.QUANTITIES.values()} <= {None, *catalog.FINDINGS}
    assert catalog.FINDINGS.keys().isdisjoint(catalog.DISEASES)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"states": ["low", "high"], "measure": {"unit": "U/L", "plausible": [0, 9]}}, "one edge between"),
        ({"states": ["low", "high"], "measure": {"unit": "U/L", "plausible": [0, 9], "edges": [5]}}, "edge_belongs"),
        ({"aggregate": "max"}, "need a `measure`"),
        ({"loinc": "3040-3"}, "unknown field"),
    ],
)
def test_invalid_entry_raises_with_cause(fields, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert({"name": "enzyme", "label": "Enzyme", "kind": "lab"} | fields, FindingEntry)


def test_network_ignores_catalog_findings_without_a_node_but_rules_read_them():
    omitted = ("wbc", "rigidity", "hida")
    network = build_network("subset", "1", {name: node for name, node in NETWORK.nodes.items() if name not in omitted})
    findings = {"age": 60, "temperature": 39}
    advice = assess(findings | {"wbc": 17, "rigidity": "present", "hida": "absent"}, network)
    assert advice.probabilities == assess(findings, network).probabilities
    assert {"systemic_illness", "peritonitis"} <= {warning.code for warning in advice.warnings}
    assert {finding.name for finding in list_findings(network) if finding.outside} >= set(omitted)


def test_network_reads_a_node_that_is_not_in_the_catalog():
    network = NETWORK.changed({"hiccups": msgspec.structs.replace(NETWORK.nodes["vomiting"], label="Hiccups")})
    expected = assess({"vomiting": "present"}, load_network()).probabilities
    assert assess({"hiccups": "present"}, network).probabilities == pytest.approx(expected)


@pytest.mark.parametrize("value", [900.0, ">3000"])
def test_number_without_bands_is_known_evidence(monkeypatch, value):
    monkeypatch.setitem(catalog.FINDINGS, "enzyme", ENZYME)
    advisor = Advisor()
    advice = advisor.recommend(Case({"enzyme": Finding(value)}))
    assert (advice.evidence["enzyme"].state, advice.evidence["enzyme"].value, advice.warnings) == (None, value, ())
    assert "enzyme" not in advice.explanation.unknown
    assert "enzyme" in advisor.recommend(Case()).explanation.unknown


def test_censored_value_takes_each_networks_own_bands():
    assert assess({"wbc": "<5"}, load_network()).probabilities == assess({"wbc": "0_5"}, load_network()).probabilities
    measure = msgspec.structs.replace(NETWORK.nodes["wbc"].measure, edges=(4, 10, 15))
    network = NETWORK.changed({"wbc": {"measure": measure}})
    advice = assess({"wbc": "<5"}, network)
    low, high = (assess({"wbc": count}, network).probabilities["cholecystitis"] for count in (3, 4.5))
    assert min(low, high) - 1e-12 <= advice.probabilities["cholecystitis"] <= max(low, high) + 1e-12
    assert advice.probabilities != assess({}, network).probabilities


@pytest.mark.parametrize(("overruled_value", "expected"), [("<5", 12.0), ("0_5", 12.0), ("over_15", "<5"), (4.0, "<5")])
def test_bedside_entry_overrules_a_censored_result_by_value_or_by_stored_band(overruled_value, expected):
    fields = {"observed_at": "2027-01-01T09:00:00.000000Z", "sent_at": "2027-01-01T09:00:00.000000Z", "source": "test"}
    feed_result = Result(key="lab", findings={"wbc": Finding("<5")}, **fields)
    overruled = Overruled("lab", overruled_value, "")
    entry = Result(key="entry", findings={"wbc": Finding(12.0)}, bedside=True, overrules=overruled, **fields)
    assert resolver.EvidenceResolver([feed_result, entry]).build_case({}).findings["wbc"].value == expected


def test_rules_compare_censored_values_with_cutoffs():
    assert assess({"age": "<18"}).status == "withheld"
    assert Advisor().recommend(Case({"age": Finding(">89")}, real=True)).status == "ready"
    assert Advisor().recommend(Case({"age": Finding("<30")}, real=True)).status == "withheld"
    assert assess({"temperature": "<35", "wbc": ">15"}).warnings[0].code == "systemic_illness"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([39.5, 37.0], 39.5),
        (["high_fever", 38.5], "high_fever"),  # 0.1.0 stored a censored value as a band name
        ([">41", 39.5], ">41"),
        ([35.0, "<38"], 35.0),
        ([36.0, "unsure"], 36.0),
    ],
)
def test_highest_temperature_is_used(values, expected):
    assert resolve_series("temperature", dict(enumerate(values))) == expected


@pytest.mark.parametrize(("aggregate", "expected"), [("latest", 50.0), ("max", 90.0), ("min", "<10")])
def test_aggregate_selects_the_result(monkeypatch, aggregate, expected):
    monkeypatch.setitem(catalog.FINDINGS, "enzyme", msgspec.structs.replace(ENZYME, aggregate=aggregate))
    assert resolve_series("enzyme", {1: 90.0, 2: "<10", 3: 20.0, 4: 50.0}) == expected


@pytest.mark.parametrize(("newest_hour", "expected"), [(7, 39.5), (8, 37.0), (12, None)])
def test_window_ends_at_the_newest_result(monkeypatch, newest_hour, expected):
    entry = msgspec.structs.replace(catalog.FINDINGS["temperature"], window_hours=6)
    monkeypatch.setitem(catalog.FINDINGS, "temperature", entry)
    assert resolve_series("temperature", {1: 39.5, 5: 37.0}, newest_hour) == expected
