import pytest

from cholewise_model.errors import InvalidFileError
from cholewise_services.terminology.site_file import Site, load_site
from tests.services.hl7.builders import ROOT


@pytest.mark.parametrize("code", ["NO", "0123", "1e3", "1.10", "12:30", "null", "2026-01-01"])
def test_code_is_parsed_as_a_literal_string(code):
    assert Site(f"codes:\n- code: {code}\n  means: wbc").find_code(code, "", "").means == "wbc"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timezone: UTC", "timezone"),
        ("time_zone: UTC\ntime_zone: UTC", "line 2"),
        ("time_zone: Mars/Olympus", "Mars/Olympus"),
        ("codes: [{code: A, means: wcb}]", "wbc"),
        ("codes: [{code: A, means: wbc}, {code: a, means: temperature}]", "two different"),
        ("codes: [{code: A, means: wbc, unit: Cel}]", "not a unit of wbc"),
        ("units: {x: furlongs}", "furlongs"),
        ("authorities: {A: [C], B: [C]}", "two different"),
        *((f"senders: [{{charset: {name}}}]", name) for name in ("utf-16", "utf-7", "unicode_escape", "hex", "nope")),
        ("enrollment: {everyone: maybe}", "everyone"),
        ("test_traffic: Ignore.", "did you mean `ignore`"),
        ("senders: [{ack: both}]", "not one of enhanced, single"),
        ("answers: {POS: yes}", "not one of absent, equivocal, present, probable"),
        ('ignore: ["A\\0"]', "line 1 holds a NUL"),
    ],
)
def test_invalid_site_file_raises_with_its_cause(text, cause):
    with pytest.raises(InvalidFileError, match=cause):
        Site(text)


def test_example_loads_and_the_most_specific_sender_entry_applies():
    assert load_site(ROOT / "examples" / "site.yaml").resolve_authority("general-lab") == "GENERAL"
    site = Site("senders: [{charset: cp850, ack: Enhanced}, {application: lab, charset: cp1252}]")
    assert (site.get_sender_settings("LAB", "X").charset, site.get_sender_settings("LAB", "X").ack) == (
        "cp1252",
        "enhanced",
    )
