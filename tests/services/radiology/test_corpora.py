"""Labelled reports give their labels in every text layout."""

import random
import textwrap
from functools import cache

import pytest

from benchmarks.reports import CORPORA, STUDIES, compare_labels, load_corpus
from cholewise_services.radiology import read_report

FILES = sorted(CORPORA.glob("*.jsonl"))
REPORTS = [report for path in FILES for report in load_corpus(path)]
# Errors that the reader still makes.
KNOWN_MISSES = {
    "set-g": {
        ("g-010", "hida"): ("present", "unstated"),
        ("g-045", "us_murphy"): ("absent", "unstated"),
        ("g-068", "gallbladder_absent"): ("present", "unstated"),
        ("g-079", "hida"): ("absent", "unstated"),
        ("g-086", "reported_cholecystitis"): ("unstated", "equivocal"),
        ("g-092", "gallbladder_absent"): ("present", "unstated"),
        ("g-104", "reported_cholecystitis"): ("equivocal", "unstated"),
    }
}
# Wrapped at some narrow widths, these lose or gain a finding, because a short line reads as the end of an entry.
WRAP_SENSITIVE = {"construction-070", "g-019", "g-104"}


@cache
def read_cached_values(modality, text):
    return {name: finding.value for name, finding in read_report(STUDIES[modality], text).items()}


def read_values(report, text):
    return read_cached_values(report["modality"], text)


def find_changed_reports(transform, reports=REPORTS):
    return [
        report["id"]
        for report in reports
        if read_values(report, transform(report["text"])) != read_values(report, report["text"])
    ]


def is_prose(report):
    """Return whether every line ends with a period. In forms and notes, line breaks act as punctuation."""
    return all(line.endswith(".") for line in report["text"].splitlines())


def wrap_text(text, width):
    lines = text.splitlines()
    return "\n".join(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_report_is_read_as_labelled(path):
    reports = load_corpus(path)
    mismatches = {
        (report["id"], name): pair
        for report in reports
        for name, pair in compare_labels(report).items()
        if pair[0] != pair[1]
    }
    assert reports
    assert mismatches == KNOWN_MISSES.get(path.stem, {})


@pytest.mark.parametrize("transform", [str.upper, str.lower])
def test_case_is_ignored_unless_only_a_capital_ends_the_history(transform):
    assert find_changed_reports(transform) == ["hard-605", "hard-606"]


@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \n  "])
def test_whitespace_and_line_endings_are_ignored(line_end):
    rng = random.Random(1)

    def vary_whitespace(text):
        spaced = "".join(rng.choice([" ", "  ", "\t", "\u00a0"]) if c == " " else c for c in text)
        return f"\n {spaced}\n\n".replace("\n", line_end)

    assert find_changed_reports(vary_whitespace) == []


@pytest.mark.parametrize("case", [str, str.upper])
@pytest.mark.parametrize("seed", range(4))
def test_line_wrapping_of_prose_is_ignored(seed, case):
    rng = random.Random(seed)
    prose = list(filter(is_prose, REPORTS))
    assert len(prose) > 400
    assert set(find_changed_reports(lambda text: case(wrap_text(text, rng.randint(32, 90))), prose)) <= WRAP_SENSITIVE


@pytest.mark.parametrize("case", [str, str.upper])
@pytest.mark.parametrize("widths", [(72, 60), (48, 40)])
def test_double_wrapping_never_reverses_a_finding(widths, case):
    for report in filter(is_prose, REPORTS):
        expected, text = (
            read_values(report, report["text"]),
            case(wrap_text(wrap_text(report["text"], widths[0]), widths[1])),
        )
        for name, value in read_values(report, text).items():
            assert {value, expected.get(name)} != {"present", "absent"}, report["id"]


def test_reflowing_never_reverses_a_finding():
    rng = random.Random(2)
    for report in REPORTS:
        expected = read_values(report, report["text"])
        for text in (" ".join(report["text"].split()), wrap_text(report["text"], rng.randint(40, 90)).upper()):
            for name, value in read_values(report, text).items():
                assert {value, expected.get(name)} != {"present", "absent"}, report["id"]


def test_sentences_about_other_organs_are_ignored():
    other_organ_text = "\nThe right kidney holds a 6 mm shadowing stone. The urinary bladder wall is thickened to 7 mm."
    assert find_changed_reports(lambda text: text + other_organ_text, list(filter(is_prose, REPORTS))) == []
