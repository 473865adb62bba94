import random

import pytest

from benchmarks.reports import PATHOLOGICAL, STUDIES, TYPICAL
from cholewise_model.catalog import FINDINGS
from cholewise_model.errors import CholewiseError
from cholewise_model.evidence.case import Finding
from cholewise_services.radiology import MAX_REPORT_LENGTH, MAX_SENTENCE_LENGTH, ReportTooLongError, read_report
from cholewise_services.radiology.tokenizer.terms import TERM, VOCABULARY, expand_listing, tokenize

ANY_STUDY_FINDINGS = {"reported_cholecystitis", "complicated_cholecystitis", "gallbladder_absent"}
ANY_STUDY_FINDINGS |= {"pleural_effusion", "free_air", "pancreatic_necrosis"}
FINDINGS_BY_STUDY = {
    study: {name for name, entry in FINDINGS.items() if entry.examination == study} for study in STUDIES.values()
}


def test_each_finding_includes_its_unwrapped_sentence():
    assert read_report("ultrasound", TYPICAL) == {
        "us_gallstones": Finding(
            "present", "Cholelithiasis with wall thickening, consistent with acute cholecystitis."
        ),
        "us_thick_wall": Finding("present", "The wall measures 5 mm."),
        "us_murphy": Finding("present", "The sonographic Murphy sign is positive."),
        "us_pericholecystic_fluid": Finding("present", "Trace pericholecystic fluid."),
        "us_distension": Finding(
            "present", "Gallbladder: Distended, with several mobile shadowing gallstones, the largest 14 mm."
        ),
        "us_cbd_dilated": Finding("absent", "No biliary dilation."),
        "us_cbd_diameter": Finding(4.0, "The common duct measures 4 mm."),
        "reported_cholecystitis": Finding(
            "present", "Cholelithiasis with wall thickening, consistent with acute cholecystitis."
        ),
    }


def test_long_sentence_is_truncated_with_an_ellipsis():
    text = read_report("ct", "Gallstones are seen " + "and so on " * 200)["ct_gallstones"].text
    assert len(text) == MAX_SENTENCE_LENGTH
    assert text.startswith("Gallstones are seen")
    assert text.endswith("…")


@pytest.mark.parametrize("study", FINDINGS_BY_STUDY)
def test_removed_gallbladder_suppresses_the_gallbladder_findings(study):
    text = "HISTORY: Prior cholecystectomy.\nFINDINGS: No gallstones. No acute cholecystitis."
    assert read_report(study, text) == {"gallbladder_absent": Finding("present", "Prior cholecystectomy.")}


def test_contradiction_between_findings_and_impression_omits_the_finding():
    assert read_report("ct", "FINDINGS: No gallstones.\nIMPRESSION: Gallstones.") == {}
    assert read_report("hida", "The gallbladder fills at 20 minutes.\nIMPRESSION: Cystic duct obstruction.") == {}


@pytest.mark.parametrize("text", ["", " \r\n", "...", ":", "FINDINGS:", "See scanned document.", "Murphy sign:"])
def test_text_without_findings_returns_an_empty_result(text):
    assert read_report("ultrasound", text) == {}


def test_oversized_report_is_rejected_without_quoting_its_text():
    at_limit = "Gallstones.".ljust(MAX_REPORT_LENGTH)
    assert read_report("ct", at_limit)["ct_gallstones"].value == "present"
    with pytest.raises(ReportTooLongError, match="100,000") as error:
        read_report("ct", at_limit + " ")
    assert isinstance(error.value, CholewiseError)
    assert "Gallstones" not in str(error.value)


def test_each_vocabulary_phrase_maps_to_one_term():
    listings = VOCABULARY["terms"].items()
    assert [
        (name, phrase) for name, text in listings for phrase in expand_listing(text) if tokenize(phrase) != TERM[name]
    ] == []


def assert_well_formed(study, text):
    findings = read_report(study, text)
    assert findings.keys() <= FINDINGS_BY_STUDY[study] | ANY_STUDY_FINDINGS
    for name, finding in findings.items():
        if name == "us_cbd_diameter":
            assert 0 < finding.value <= FINDINGS[name].measure.plausible[1]
        else:
            assert finding.value in ("present", "probable", "equivocal", "absent")
        assert 0 < len(finding.text) <= MAX_SENTENCE_LENGTH


def test_random_token_sequences_give_well_formed_results():
    rng = random.Random(3)
    kinds = [
        list(expand_listing(text)) for table in ("terms", "headings", "units") for text in VOCABULARY[table].values()
    ]
    marks = [
        *".,:;?!()[]|-+/\n\r\x00\x1c\x85\u2028\ud800İ²٣☐☒",
        "[x]",
        "***",
        "[ ]",
        "....",
        "3",
        "0.4",
        "9" * 400,
        ". ",
        "\n\n",
    ]
    for _ in range(6000):
        pieces = [rng.choice(marks if rng.random() < 0.35 else rng.choice(kinds)) for _ in range(rng.randint(1, 40))]
        assert_well_formed(rng.choice(list(FINDINGS_BY_STUDY)), rng.choice([" ", " ", ""]).join(pieces))


@pytest.mark.parametrize("name", PATHOLOGICAL)
def test_repetitive_text_at_the_length_limit_gives_well_formed_results(name):
    for study in STUDIES.values():
        assert_well_formed(study, (PATHOLOGICAL[name] * MAX_REPORT_LENGTH)[:MAX_REPORT_LENGTH])
