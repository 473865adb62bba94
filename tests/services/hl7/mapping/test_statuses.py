"""The HL7 status tables, and amendments whose identifiers differ from their original's."""

import itertools
import random
from pathlib import Path

import pytest
from hl7apy.v2_8_2.tables import TABLES

from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_services.hl7 import er7
from cholewise_services.hl7.mapping import statuses
from tests.services.hl7.builders import (
    TEMP,
    US,
    WBC,
    build_case,
    build_message,
    build_obr,
    build_obx,
    build_segment,
    build_text_obx,
    map_raw,
)

STONES, PRESENT = "There are gallstones.", {"us_gallstones": "present"}
CBC = "CBC^Blood count^L"


def build_result(hour, *lines, app="LAB", code=CBC, filler="F1", **fields):
    return build_message(build_obr(code, filler, **fields), *lines, sent=f"20260302{hour:02}00", app=app)


def build_wbc(hour, value, status="F", identifier=WBC, sub_id="", **options):
    return build_result(hour, build_obx(identifier, value, "K/uL", status, f4=sub_id), **options)


def build_report(hour, text, status="F", **options):
    return build_result(hour, build_text_obx(text, status=status), code=US, **options)


def resolve_messages(*messages):
    """Return the values and whether a result is flagged, after asserting that every order of `messages` agrees."""
    case, *others = (build_case(*arrival) for arrival in itertools.permutations(messages))
    assert all(other == case for other in others)
    return {name: finding.value for name, finding in case.findings.items()}, bool(case.unread)


@pytest.mark.parametrize(
    ("number", "table"),
    [
        ("0085", statuses.OBSERVATION_STATUS),
        ("0103", statuses.IS_PRODUCTION),
        ("0119", statuses.ORDER_CONTROL),
        ("0123", statuses.RESULT_STATUS),
        ("0273", statuses.DOCUMENT_AVAILABILITY),
        ("0038", statuses.ORDER_STATUS),
    ],
)
def test_every_value_that_hl7apy_lists_has_a_decision(number, table):
    assert set(TABLES[f"HL7{number}"][1]) <= table.keys()


@pytest.mark.parametrize(("processing_id", "is_used"), [("P", True), ("", True), *((code, False) for code in "DTNV")])
def test_only_production_traffic_is_evidence(processing_id, is_used):
    message = build_message(build_obr(), build_obx(WBC, "9", "K/uL"), header_suffix=f"{processing_id}|2.9")
    assert bool(map_raw(message).observations) == is_used


@pytest.mark.parametrize(
    ("messages", "expected", "is_flagged"),
    [
        ([build_report(9, STONES), build_report(10, "Findings were phoned to the ward.", "B")], PRESENT, False),
        ([build_report(9, STONES), build_report(10, "Findings were phoned.", "B", f25="C")], PRESENT, False),
        ([build_report(9, "No gallstones."), build_report(10, STONES, "B")], PRESENT, False),
        ([build_wbc(9, "18"), build_wbc(10, "Phoned to the ward", "B")], {"wbc": 18}, False),
        ([build_wbc(9, "18"), build_wbc(10, "", "B", f25="C")], {"wbc": 18}, False),
        ([build_wbc(9, "18", "P"), build_wbc(10, "Clotted", "X")], {}, False),
        ([build_wbc(9, "18", "P"), build_wbc(10, "", "X", identifier="WBC")], {}, False),
        ([build_wbc(9, "", "X"), build_wbc(10, "18", "P")], {"wbc": 18}, False),
        ([build_wbc(9, "18"), build_wbc(10, "", "X")], {"wbc": 18}, True),
        ([build_wbc(9, "18", "P"), build_wbc(10, "", "X", filler="F2")], {"wbc": 18}, False),
        ([build_report(9, STONES, "P"), build_report(10, "Study abandoned.", "X")], {}, False),
        ([build_wbc(9, "18"), build_wbc(10, "8", "P", f25="M")], {"wbc": 8}, False),
        ([build_wbc(9, "18", "C"), build_wbc(10, "8", "", f25="M"), build_wbc(11, "9")], {"wbc": 9}, False),
        ([build_report(9, "No gallstones."), build_report(10, STONES, "P", f25="M")], PRESENT, False),
        ([build_report(9, STONES, f25="N")], {}, True),
        ([build_report(9, "Report to follow.", f25="N")], {}, False),
        ([build_wbc(9, "8", f25="N"), build_wbc(10, "18")], {"wbc": 18}, False),
        ([build_wbc(9, "8", f25="Y")], {}, True),
    ],
)
def test_result_statuses(messages, expected, is_flagged):
    assert resolve_messages(*messages) == (expected, is_flagged)


def test_unavailable_document_is_not_a_result_until_it_is_available():
    draft, signed = (
        build_message(
            build_obr(US),
            build_segment("TXA", f2="DI", f12="1", f19=availability),
            build_text_obx(STONES),
            kind="MDM^T02",
            sent=f"20260302{hour}00",
        )
        for hour, availability in ((10, "UN"), (11, "AV"))
    )
    assert resolve_messages(draft) == ({}, True)
    assert build_case(draft).done == ()
    assert resolve_messages(draft, signed) == (PRESENT, False)


@pytest.mark.parametrize("difference", [{"app": "ENGINE"}, {"identifier": "26464-8^WBC^LN"}, {"sub_id": "1"}])
@pytest.mark.parametrize(("value", "status", "expected"), [("", "D", {}), ("18", "W", {}), ("8", "C", {"wbc": 8})])
@pytest.mark.parametrize("collected_at", ["202603020800", ""])
def test_amendment_applies_although_one_identifier_differs(difference, value, status, expected, collected_at):
    amendment = build_wbc(10, value, status, f7=collected_at, **difference)
    assert resolve_messages(build_wbc(9, "18"), amendment) == (expected, False)


@pytest.mark.parametrize(
    ("amendment", "expected", "is_flagged"),
    [
        (build_wbc(10, "8", "C", filler="F2"), {"wbc": 8}, False),
        (build_wbc(10, "8", "C", filler="F2", f7="202603020700"), {"wbc": 18}, True),
        (build_wbc(10, "", "W", filler="F2"), {"wbc": 18}, True),
        (build_wbc(10, "", "D", filler="F2", f7="202603020930"), {"wbc": 18}, False),
        (build_wbc(10, "", "W", identifier="L123^Leuk^L"), {"wbc": 18}, True),
        (build_wbc(10, "", "W", identifier="718-7^Hemoglobin^LN"), {"wbc": 18}, False),
        (build_result(10, f25="X", app="ENGINE"), {}, False),
        (build_result(10, f25="X", filler="F2"), {"wbc": 18}, False),
        (build_result(10, build_obx(WBC, "", status="X"), f25="X", filler="F2"), {"wbc": 18}, False),
    ],
)
def test_uncertain_amendment_is_flagged_and_an_unrelated_one_is_not(amendment, expected, is_flagged):
    assert resolve_messages(build_wbc(9, "18"), amendment) == (expected, is_flagged)


def test_report_is_amended_under_another_order_number_or_sender():
    original = build_report(9, f"{STONES} The gallbladder wall is thickened.")
    assert resolve_messages(original, build_report(10, STONES, "C", filler="F2")) == (PRESENT, False)
    assert resolve_messages(original, build_report(10, "", "W", app="PACS")) == ({}, False)


def test_cancellation_retracts_only_its_own_test_of_the_accession():
    lipase = build_result(9, build_obx("3040-3^Lipase^LN", "900", "U/L"), code="LIP^Lipase^L")
    results = build_wbc(9, "18"), lipase
    assert resolve_messages(*results, build_result(10, f25="X")) == ({"lipase": 900}, False)
    assert resolve_messages(*results, build_result(10, f25="X", code="LIP^Lipase^L")) == ({"wbc": 18}, False)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("12-reflex-cancelled-smear", ("wbc", 18)), ("15-fever-correction-new-order-number", ("temperature", 36.9))],
)
def test_sample_feeds(name, expected):
    raw = (Path(__file__).parent / "messages" / f"{name}.hl7").read_bytes().replace(b"20270109", b"20260109")
    values, is_flagged = resolve_messages(*er7.split_frame(raw).messages)
    assert (expected[0], values[expected[0]], is_flagged) == (*expected, False)


@pytest.mark.parametrize(
    "question",
    ["31208-2^Specimen source^LN", "66746-9^^LN", "FT^Fluid type^L", "SOURCE", "SDES", "7^Specimen Description"],
)
@pytest.mark.parametrize(
    ("specimen", "expected", "is_flagged"),
    [
        ("Ascites", {}, False),
        ("PRT^Peritoneal fluid", {}, False),
        ("Q7", {}, True),
        ("Whole blood", {"wbc": 18}, False),
    ],
)
def test_specimen_named_in_an_obx(question, specimen, expected, is_flagged):
    lines = build_obx(WBC, "18", "K/uL"), build_obx(question, specimen, kind="ST")
    for ordered_lines in (lines, lines[::-1]):
        assert resolve_messages(build_result(9, *ordered_lines, code="CC^Cell count^L")) == (expected, is_flagged)


@pytest.mark.parametrize("minutes_apart", [0, 1])
@pytest.mark.parametrize(
    ("controls", "is_awaited"),
    [
        ("NW RP RQ", False),
        ("NW CA UC", True),
        ("NW DC UD", True),
        ("NW RP UM", True),
        ("NW HD", False),
        ("NW OH XO", False),
        ("NW SC/HD", False),
        ("NW HD UH", True),
        ("NW HD RL", True),
        ("NW CA RL", False),
        ("NW CA RR", False),
        ("NW CA SC", False),
        ("NW XO UX", True),
        ("PR", False),
    ],
)
def test_order_controls(controls, is_awaited, minutes_apart):
    messages = [
        build_message(
            build_segment("ORC", f1=control[:2], f2="P1", f5=control[3:]),
            *([] if index else [build_obr(US, "")]),
            kind="ORM^O01",
            sent=f"2026030209{index * minutes_apart:02}",
        )
        for index, control in enumerate(controls.split())
    ]
    assert {bool(build_case(*arrival).ordered) for arrival in itertools.permutations(messages)} == {is_awaited}


@pytest.mark.parametrize("seed", range(4))
def test_every_status_resolves_identically_in_any_order(seed):
    rng = random.Random(seed)

    def build_random_message():
        status, hour = rng.choice([*statuses.OBSERVATION_STATUS, *"FFFCP"]), rng.randint(9, 11)
        options = {
            "app": rng.choice(["LAB", "LAB", "ENGINE"]),
            "filler": rng.choice(["", "F1", "F1", "F2"]),
            "f7": rng.choice(["", "202603020800", "202603020800", "202603020930-0600", "202703020800"]),
            "f25": rng.choice([*statuses.RESULT_STATUS, *[""] * 15, "X"]),
        }
        if rng.random() < 0.25:
            return build_report(hour, rng.choice([STONES, "No gallstones.", ""]), status, **options)
        if rng.random() < 0.3:
            return build_result(hour, build_obx(TEMP, rng.choice(["37", "39"]), "Cel", status), **options)
        identifier, code = rng.choice([WBC, WBC, "WBC", "L1"]), rng.choice([CBC, CBC, "7^Sepsis set"])
        return build_wbc(hour, rng.choice(["4", "18", ""]), status, identifier, code=code, **options)

    for _ in range(150):
        messages = [build_random_message() for _ in range(rng.randint(2, 7))]
        observations = [observation for raw in messages for _, observation in map_raw(raw).observations]
        incremental = EvidenceResolver()
        for observation in rng.sample(observations, len(observations)):
            incremental.add_observation(observation)
            incremental.build_case({})
        assert incremental.build_case({}) == EvidenceResolver(observations).build_case({}), b"\n".join(messages)
