"""Corrections with no order number, with a missing or changed timestamp, or under a reused order number."""

import itertools
import random

import pytest

from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_model.evidence.result_versions import UNMATCHED_CORRECTION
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
    map_values,
)

STONES, NONE = "There are gallstones.", "No gallstones."
MURPHY, THICK = "Positive sonographic Murphy sign.", "The gallbladder wall is thickened."
PDF = "^AP^PDF^Base64^JVBERi0="


def build_result(*lines, sent, taken="", filler="F1", code="CBC^Blood count^L", **fields):
    """Build a result message. `sent` and `taken` are hours of the day."""
    time = f"20260302{taken:02}00" if taken else ""
    return build_message(build_obr(code, filler, f7=time, **fields), *lines, sent=f"20260302{sent:02}30")


def build_wbc(value, status="F", **options):
    return build_result(build_obx(WBC, value, "K/uL", status), **options)


def build_temperature(value, status="F", **options):
    return build_result(build_obx(TEMP, value, "Cel", status), **options)


def build_report(*lines, taken=8, **options):
    return build_result(*lines, code=US, taken=taken, **options)


def map_in_every_order(*messages):
    """Assert that every permutation of `messages` yields the same findings, and return them."""
    outcomes = [map_values(*arrival) for arrival in itertools.permutations(messages)]
    assert outcomes == outcomes[:1] * len(outcomes)
    return outcomes[0]


@pytest.mark.parametrize(
    ("build", "name", "original_value", "corrected_value"),
    [(build_wbc, "wbc", 18, 8), (build_temperature, "temperature", 39.5, 37)],
)
@pytest.mark.parametrize(
    ("filler", "original_hour", "corrected_hour"),
    [("", "", ""), ("", 8, ""), ("", "", 8), ("F1", "", ""), ("F1", 8, ""), ("F1", 8, 7)],
)
def test_correction_applies_when_its_timestamp_is_missing_or_changed(
    build, name, original_value, corrected_value, filler, original_hour, corrected_hour
):
    original = build(str(original_value), sent=9, taken=original_hour, filler=filler)
    options = {"sent": 10, "taken": corrected_hour, "filler": filler}
    assert map_in_every_order(original, build(str(corrected_value), "C", **options)) == {name: corrected_value}
    assert map_in_every_order(original, build("", "D", **options)) == {}


@pytest.mark.parametrize("filler", ["", "F1"])
def test_untimed_temperatures_are_serial_but_a_final_replaces_its_preliminary(filler):
    lower = build_temperature("37", sent=10, filler=filler)
    assert map_in_every_order(build_temperature("39.5", sent=9, filler=filler), lower) == {"temperature": 39.5}
    assert map_in_every_order(build_temperature("39.5", "P", sent=9, filler=filler), lower) == {"temperature": 37}


def test_late_untimed_preliminary_is_superseded_by_its_final():
    assert map_in_every_order(build_temperature("37", sent=9), build_temperature("39.5", "P", sent=10)) == {
        "temperature": 37
    }


@pytest.mark.parametrize("filler", ["", "F1"])
def test_resent_untimed_original_does_not_undo_its_correction(filler):
    first, again, replayed = (build_temperature("39.5", sent=hour, filler=filler) for hour in (8, 9, 11))
    assert map_in_every_order(first, again, build_temperature("37", "C", sent=10, filler=filler), replayed) == {
        "temperature": 37
    }


def test_addendum_with_the_same_timestamp_sorts_after_its_report():
    addendum = build_report(build_text_obx(STONES, "&ADT"), sent=9).replace(b"|ID1|", b"|ID0|")
    assert map_in_every_order(build_report(build_text_obx(NONE), sent=9), addendum) == {"us_gallstones": "present"}
    first, added = (
        build_message(
            build_obr(US),
            build_segment("TXA", f2="DI", f12=number, f13=parent),
            build_text_obx(report_text),
            kind=f"MDM^{event}",
        )
        for event, number, parent, report_text in (("T02", "9", "", NONE), ("T06", "1", "9", STONES))
    )
    assert map_in_every_order(first, added) == {"us_gallstones": "present"}


def test_ambiguous_correction_replaces_no_reading_and_is_flagged():
    messages = (
        build_temperature("39.5", sent=8, taken=8),
        build_temperature("38", sent=9, taken=9),
        build_temperature("37", "C", sent=10),
    )
    assert map_in_every_order(*messages) == {"temperature": 39.5}
    assert build_case(*messages).unread == (UNMATCHED_CORRECTION,)


@pytest.mark.parametrize(("value", "status", "unread"), [("37", "C", 1), ("", "D", 1), ('""', "F", 0)])
def test_with_no_order_number_a_correction_at_another_time_is_flagged_but_a_null_is_not(value, status, unread):
    messages = (
        build_temperature("39.5", sent=8, taken=8, filler=""),
        build_temperature(value, status, sent=9, taken=9, filler=""),
    )
    assert map_in_every_order(*messages) == {"temperature": 39.5}
    assert len(build_case(*messages).unread) == unread


@pytest.mark.parametrize(
    "other", [build_temperature('""', sent=9, taken=9), build_temperature("37", "C", sent=9, taken=9, filler="F2")]
)
def test_null_or_correction_of_another_reading_keeps_the_temperature(other):
    assert map_in_every_order(build_temperature("39.5", sent=8, taken=8), other) == {"temperature": 39.5}


def test_an_untimed_correction_does_not_make_an_old_count_the_latest():
    newer = build_wbc("16", sent=10, taken=10, filler="F2")
    assert map_in_every_order(build_wbc("12", sent=8, taken=8), newer, build_wbc("8", "C", sent=11)) == {"wbc": 16}


@pytest.mark.parametrize(
    "earlier",
    [
        build_wbc("8", "C", sent=9, taken=8),
        build_wbc("8", "C", sent=13, taken=8),
        build_result(sent=9, taken=8, f25="X"),
    ],
)
def test_a_new_specimen_under_an_old_order_number_is_a_new_result(earlier):
    assert map_in_every_order(build_wbc("12", sent=8, taken=8), earlier, build_wbc("16", sent=12, taken=12)) == {
        "wbc": 16
    }


@pytest.mark.parametrize(
    ("cancelled_code", "is_flagged"),
    [("7^Troponin^L", False), ("7^Liver function panel", False), ("7^Sepsis set", True)],
)
def test_cancelling_another_test_of_the_accession_keeps_the_wbc(cancelled_code, is_flagged):
    messages = build_wbc("12", sent=8, taken=8), build_result(sent=9, code=cancelled_code, f25="X")
    assert map_in_every_order(*messages) == {"wbc": 12}
    assert bool(build_case(*messages).unread) == is_flagged


def test_cancellation_without_an_order_number_matches_by_test_and_time():
    counts = build_wbc("12", sent=8, taken=8, filler=""), build_wbc("16", sent=9, taken=9, filler="")
    assert map_in_every_order(*counts, build_result(sent=10, taken=9, filler="", f25="X")) == {"wbc": 12}
    assert (
        map_in_every_order(
            build_report(build_text_obx(STONES), sent=9, filler=""), build_report(sent=10, filler="", f25="X")
        )
        == {}
    )


def test_correction_replaces_a_report_without_order_number_or_time():
    options = {"filler": "", "taken": ""}
    first, second = (
        build_report(build_text_obx(f"{STONES} {THICK}"), sent=9, **options),
        build_report(build_text_obx(NONE, status="C"), sent=10, **options),
    )
    assert map_in_every_order(first, second) == {"us_gallstones": "absent"}


def test_retracting_an_addendum_keeps_the_report():
    sent = build_report(build_text_obx(STONES), sent=9), build_report(build_text_obx(MURPHY, "&ADT", "C"), sent=10)
    assert map_in_every_order(*sent, build_report(build_text_obx("", "&ADT", "D"), sent=12)) == {
        "us_gallstones": "present"
    }
    both = *sent, build_report(build_text_obx(THICK, "&ADT", "C"), sent=11)
    assert set(map_in_every_order(*both)) == {"us_gallstones", "us_murphy", "us_thick_wall"}
    assert set(map_in_every_order(*both, build_report(build_text_obx(MURPHY, "&ADT", "D"), sent=12))) == {
        "us_gallstones",
        "us_thick_wall",
    }


@pytest.mark.parametrize(
    ("text_status", "pdf_status", "keeps_text"), [("F", "F", True), ("P", "F", False), ("F", "C", False)]
)
def test_a_pdf_replaces_the_text_only_with_a_higher_status_and_is_flagged_either_way(
    text_status, pdf_status, keeps_text
):
    messages = (
        build_report(build_text_obx(STONES, status=text_status), sent=9),
        build_report(build_obx("R", PDF, "", pdf_status, "ED"), sent=10),
    )
    assert map_in_every_order(*messages) == ({"us_gallstones": "present"} if keeps_text else {})
    assert build_case(*messages).unread


def test_a_document_numbered_only_by_its_universal_id_can_be_cancelled():
    txa = build_segment("TXA", f2="DI", f12="^^4711")
    sent = build_message(build_obr(US), txa, build_text_obx(STONES), kind="MDM^T02")
    assert map_values(sent) == {"us_gallstones": "present"}
    assert map_in_every_order(sent, build_message(txa, kind="MDM^T11", sent="202603021000")) == {}


@pytest.mark.parametrize("seed", range(4))
def test_incremental_resolution_in_any_order_equals_batch_resolution(seed):
    rng = random.Random(seed)

    def build_random_message():
        build, value = rng.choice(
            [(build_wbc, rng.choice(["4", "12", '""'])), (build_temperature, rng.choice(["37", "39.5", '""']))]
        )
        options = {"sent": rng.randint(8, 12), "taken": rng.choice(["", 8, 9, 11]), "filler": rng.choice(["", "F1"])}
        return build(value, rng.choice("PFFFCDU"), f25=rng.choice(["", "", "", "", "X"]), **options)

    for _ in range(100):
        observations = [
            observation
            for _ in range(rng.randint(2, 7))
            for _, observation in map_raw(build_random_message()).observations
        ]
        incremental = EvidenceResolver()
        for observation in rng.sample(observations, len(observations)):
            incremental.add_observation(observation)
            incremental.build_case({})
        assert incremental.build_case({}) == EvidenceResolver(observations).build_case({})
