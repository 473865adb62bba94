"""A change of layout may lose a finding but never reverses it, and a history without a heading is not a finding."""

import random

import pytest

from tests.services.radiology.test_corpora import REPORTS, read_cached_values, wrap_text

LABELS = {
    "gallstones": "us_gallstones",
    "gallbladder wall thickening": "us_thick_wall",
    "sonographic Murphy sign": "us_murphy",
    "pericholecystic fluid": "us_pericholecystic_fluid",
    "CBD dilatation": "us_cbd_dilated",
    "choledocholithiasis": "us_cbd_stone",
    "sludge": None,
}
ENTRY_FORMATS = [  # present, absent
    ("{}: yes", "{}: no"),
    ("{}: seen", "{}: none"),
    ("{} (Y/N): Y", "{} (Y/N): N"),
    ("{}? Yes", "{}? No"),
    ("{} - yes", "{} - no"),
    ("{} yes", "{} no"),
    ("{} present", "{} absent"),
    ("{} seen", "{} not seen"),
    ("{} positive", "{} negative"),
    ("{} +", "{} -"),
    ("{}", "no {}"),
    ("{} present", "no {}"),
    ("positive {}", "negative {}"),
    ("- {}", "- no {}"),
    ("[x] {}", "[ ] {}"),
]
POLARITY = {"present": 1, "probable": 1, "absent": -1}


def list_reversals(expected, modality, text):
    values = read_cached_values(modality, text)
    return [name for name in values if POLARITY.get(values[name], 0) * POLARITY.get(expected.get(name), 0) < 0]


@pytest.mark.parametrize("formats", ENTRY_FORMATS, ids=" / ".join)
def test_joining_wrapping_or_case_folding_never_reverses_a_form_entry(formats):
    rng = random.Random(1)
    for _ in range(40):
        entries = {label: rng.randrange(2) for label in rng.sample(list(LABELS), rng.randint(2, 5))}
        expected = {LABELS[label]: ("present", "absent")[index] for label, index in entries.items()}
        lines = [formats[index].format(label) for label, index in entries.items()]
        text = "\n".join(line[0].upper() + line[1:] for line in lines)
        for layout in (text, " ".join(lines), wrap_text(text, rng.randint(20, 30))):
            mutated = rng.choice([str, str.upper, str.lower])(layout)
            assert not list_reversals(expected, "US", mutated), mutated


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_narrow_wrapping_never_reverses_a_finding(case):
    rng = random.Random(case.__name__)
    for report in REPORTS:
        mutated = case(wrap_text(report["text"], rng.randint(20, 30)))
        expected = read_cached_values(report["modality"], report["text"])
        assert not list_reversals(expected, report["modality"], mutated), mutated


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Gallstones no Wall thickening yes", {"us_gallstones": "absent", "us_thick_wall": "present"}),
        ("No gallstones Wall thickening", {"us_gallstones": "absent"}),
        ("Gallstones no sludge no polyps", {}),
        ("gallstones no wall thickening + hydronephrosis", {}),
        ("no mobile gallstones seen murphy negative", {"us_gallstones": "absent", "us_murphy": "absent"}),
        ("Polyps no Gallstones yes Wall thickening no", {"us_gallstones": "present", "us_thick_wall": "absent"}),
        ("Are gallstones\npresent? No.", {"us_gallstones": "absent"}),
        ("Wall thickening (>3\nmm): No", {"us_thick_wall": "absent"}),
    ],
)
def test_form_without_its_line_breaks_gives_only_its_unambiguous_entries(text, expected):
    assert read_cached_values("US", text) == expected


@pytest.mark.parametrize(
    "history",
    [
        "Suspected gallstones.",
        "Suspicion of acute cholecystitis or gallstones.",
        "Concern for choledocholithiasis.",
        "Possible gallstones.",
        "Gallstones suspected.",
        "RUQ pain. Suspected CBD stone.",
        "US ABDOMEN\nSuspected gallstones.",
        "Ultrasound for suspected cholecystitis.",
    ],
)
def test_leading_suspicion_is_not_a_finding(history):
    assert read_cached_values("US", history) == {}
    assert read_cached_values("US", f"{history} The wall is thin.") == {"us_thick_wall": "absent"}


@pytest.mark.parametrize("before", ["IMPRESSION:", "The liver is normal."])
def test_suspicion_after_a_heading_or_a_finding_is_a_finding(before):
    assert read_cached_values("US", f"{before} Suspected gallstones.") == {"us_gallstones": "probable"}


NOTE_LINES = [  # finding, present, absent
    ("us_gallstones", "Multiple gallstones", "No gallstones"),
    ("us_gallstones", "Mobile stones seen", "No shadowing stones seen"),
    ("us_thick_wall", "Wall 5 mm", "Wall 2 mm"),
    ("us_thick_wall", "Thick wall", "Thin wall"),
    ("us_thick_wall", "Wall thickened", "No wall thickening"),
    ("us_murphy", "Murphy positive", "Murphy negative"),
    ("us_murphy", "Positive Murphy sign", "Negative Murphy sign"),
    ("us_pericholecystic_fluid", "Pericholecystic fluid", "No pericholecystic fluid"),
    ("us_cbd_dilated", "CBD dilated", "CBD not dilated"),
    ("us_cbd_dilated", "Dilated CBD", "No biliary dilatation"),
    ("us_distension", "Gallbladder distended", "Gallbladder not distended"),
    ("sludge", "Sludge", "No sludge"),
    ("other", "Liver normal", "No ascites"),
]


def test_joining_wrapping_or_case_folding_never_reverses_a_line_of_a_note():
    rng = random.Random(1)
    for _ in range(1000):
        entries = {name: (lines, rng.randrange(2)) for name, *lines in rng.sample(NOTE_LINES, rng.randint(2, 4))}
        expected = {name: ("present", "absent")[index] for name, (_, index) in entries.items()}
        text = "\n".join(lines[index] for lines, index in entries.values())
        for layout in (" ".join(text.split()), wrap_text(text, rng.randint(20, 30))):
            mutated = rng.choice([str, str.upper, str.lower])(layout)
            assert not list_reversals(expected, "US", mutated), mutated
