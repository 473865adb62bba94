"""Findings in triage complaints, and coded diagnoses and procedures. The readings are model-labelled."""

import pytest

from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Diagnosis, Enrollment, Result
from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_services.terminology.complaints import MAX_TEXT_LENGTH
from tests.services.hl7.builders import (
    build_case,
    build_message,
    build_obr,
    build_obx,
    build_text_obx,
    list_observations,
    map_raw,
    map_values,
)


def build_registration(complaint):
    return build_message(f"PV2|||^{complaint}", kind="ADT^A04")


def parse_expected(text):
    """Convert `vomiting -chills 48` to findings: present, absent and the duration in hours."""
    return dict(
        ("symptom_hours", float(word))
        if word[0].isdigit()
        else (word.lstrip("-"), "absent" if word[0] == "-" else "present")
        for word in text.split()
    )


COMPLAINTS = {
    "RUQ pain x2d, n/v": "ruq_pain 48 vomiting",
    "abd pain, 20 wks preg": "pregnant",
    "G2P1 at 28w, RUQ pain": "pregnant ruq_pain",
    "right sided upper abdominal pain": "ruq_pain",
    "RUQ PAIN, N/V/D X 3 DAYS": "ruq_pain vomiting diarrhea 72",
    "epigastric pain radiating to back for 6 hours, vomiting x3": "epigastric_pain 6 vomiting",
    "2 day history of RLQ pain, nausea": "rlq_pain 48",
    "RUQ/epigastric pain 2/7, N+V": "ruq_pain epigastric_pain 48 vomiting",
    "RUQ pain 7/10, denies n/v": "ruq_pain -vomiting",
    "abd pain x2d, vomiting x1d": "48 vomiting",
    "abd pain, nausea without vomiting": "-vomiting",
    "abd pain, nausea, no vomiting or diarrhea": "-vomiting -diarrhea",
    "abd pain; denies fever, chills, jaundice": "-chills -jaundice",
    "abd pain, no f/c/n/v": "-chills -vomiting",
    "abd pain, denies RUQ pain": "-ruq_pain",
    "no fever, vomiting x3, abd pain": "vomiting",
    "yellow eyes x 1 week, fever and rigors": "jaundice 168 chills",
    "jaundice, confused": "jaundice altered_mental_status",
    "LLQ pain started 90 min ago, NBNB emesis": "llq_pain 1.5 vomiting",
    "RUQ pain, 20 weeks pregnant": "ruq_pain pregnant",
    "RUQ pain 2 hours after eating": "ruq_pain",
    "RUQ pain on and off x 3 months": "ruq_pain",
    "RUQ pain x 2-3 days": "ruq_pain",
    "RUQ pain, no BM x 3 days": "ruq_pain",
    "Abd pain (RUQ) x3d, +nausea, -vomiting": "ruq_pain 72 -vomiting",
    "abd pain, LMP 3 weeks ago": "",
    "abd pain, nausea, feels like vomiting": "",
    "abd pain, no vomiting since noon": "",
    "abd pain, denies vomiting blood": "",
    "abd pain, no fever, vomiting": "",
    "abd pain, ?jaundice": "",
    "abd pain, hx of jaundice": "",
    "abd pain, wife has diarrhea": "",
    "abd pain, confused at baseline": "",
}


@pytest.mark.parametrize(("complaint", "expected"), COMPLAINTS.items())
def test_complaint_yields_only_what_it_states_with_its_source_text(complaint, expected):
    in_obx = build_message(build_text_obx(complaint, "8661-1^Chief complaint^LN"), kind="ADT^A04")
    for raw in (build_registration(complaint), in_obx):
        assert map_values(raw) == parse_expected(expected)
        assert {finding.text for finding in build_case(raw).findings.values()} <= {complaint}
        assert list_observations(raw, Enrollment)


def test_complaint_over_the_limit_is_cut_at_a_sentence_and_listed_as_a_problem():
    raw = build_registration("RUQ pain.".ljust(MAX_TEXT_LENGTH - len("Vomiting"), ".") + "Vomiting denied.")
    assert map_values(raw) == {"ruq_pain": "present"}
    assert [problem.code for problem in map_raw(raw).problems] == ["long_complaint"]


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        ("R17^^I10|^Jaundiced|18165001^^SCT|K83.09^^I10|K80.50^^I10|K85.10^^I10|K83.1^^I10|K82.A2^^I10", True),
        ("^r/o cholangitis|^CBD stone|^gallstone pancreatitis|^choledocholithiasis|76581006^^SCT", True),
        ("^no jaundice|^h/o pancreatitis|^neonatal jaundice|^flank pain|N20.1^^I10|B19.20^^I10|^vomiting", False),
    ],
)
def test_jaundice_and_biliary_and_pancreatic_reasons_enroll(reasons, expected):
    for reason in reasons.split("|"):
        assert bool(list_observations(build_message(f"PV2|||{reason}", kind="ADT^A04"), Enrollment)) == expected, reason


def test_later_complaint_does_not_override_a_bedside_entry():
    timestamp = "2026-03-01T00:00:00.000000Z"
    findings = {"vomiting": Finding("absent")}
    entry = Result(key="entry", findings=findings, bedside=True, observed_at=timestamp, sent_at=timestamp, source="MD")
    case = EvidenceResolver([entry, *list_observations(build_registration("abd pain, n/v"), Result)]).build_case({})
    assert (case.findings["vomiting"].value, len(case.conflicts)) == ("absent", 1)


@pytest.mark.parametrize(
    ("codes", "present", "undetermined"),
    [
        ("K80.40", "cholecystitis choledocholithiasis", "cholangitis"),
        ("K8060", "gallstones cholecystitis choledocholithiasis", "cholangitis"),
        ("K80.64", "gallstones choledocholithiasis", "cholangitis"),
        ("K80.33 J18.9", "choledocholithiasis cholangitis", ""),
        ("K80.20", "gallstones biliary_colic", ""),
        ("K80.20 K35.80", "gallstones appendicitis", ""),
        ("K85.10", "pancreatitis", "gallstones choledocholithiasis"),
        ("K81.1 K83.01", "", ""),
        ("K57.32", "diverticulitis", ""),
    ],
)
def test_final_diagnoses_give_each_disease_or_leave_it_undetermined(codes, present, undetermined):
    def map_diseases(text):
        segments = (f"DG1|1||{code}^^I10|||F" for code in text.split())
        return list_observations(build_message(*segments, kind="ADT^A03"), Diagnosis)[0].diseases

    diseases = map_diseases(codes)
    assert {name for name in diseases if diseases[name]} == set(present.split())
    assert map_diseases("R10.9").keys() - diseases.keys() == set(undetermined.split())


@pytest.mark.parametrize("code", ["K80", "K80.9", "K99.1"])
def test_incomplete_or_nonexistent_diagnosis_excludes_no_disease(code):
    assert not list_observations(build_message(f"DG1|1||{code}^^I10|||F", kind="ADT^A03"), Diagnosis)


@pytest.mark.parametrize(
    "segment",
    [
        "DG1|1||J18.9^^I10|||W",
        "DG1|1||J18.9^^I10|||F",
        "DG1|1||233604007^^SCT|||A",
        "PV2|||CP^Chest pain^L",
        "PR1|1||0DTJ4ZZ^^I10P",
        build_obx("75325-1^Symptom^LN", "R05.9^^I10", kind="CWE"),
    ],
)
def test_unlisted_code_is_counted(segment):
    assert len(map_raw(build_message(segment, kind="ADT^A08")).unmapped) == 1


def test_free_text_is_never_listed_as_a_code():
    assert not map_raw(build_message("PV2|||Fell at the home of ANN", kind="ADT^A04")).unmapped


def test_chronic_constipation_is_not_obstipation():
    assert not map_values(build_message(build_obx("75325-1^Symptom^LN", "236069009^^SCT", kind="CWE")))


@pytest.mark.parametrize("service", ["30815-5^^LN", "43264^^C4", "X^ERCP with sphincterotomy", "X^FL ERCP"])
def test_ercp_is_ordered_until_cancelled_or_performed(service):
    order = build_message("ORC|NW|P1", build_obr(service, "", f2="P1"), kind="ORM^O01", sent="202603020700")
    assert (build_case(order).treatments_ordered, build_case(order).ordered) == (("ercp",), ())
    assert not build_case(order, build_message("ORC|CA|P1", kind="ORM^O01")).treatments_ordered
    report = build_message(build_obr(service, f2="P1", f25="F"), build_text_obx("Stone extracted."))
    for performed in (report, build_message("PR1|1||0FC98ZZ^^I10P||20260302", kind="ADT^A08")):
        case = build_case(order, performed)
        assert (case.treatments_ordered, case.treatments_done) == ((), ("ercp",))


@pytest.mark.parametrize(
    ("request_status", "text", "status"),
    [("X", "", "X"), ("C", "Stone extracted.", "W"), ("", "", "D"), ("C", "Wrong patient, please disregard.", "C")],
)
def test_retracting_an_ercp_report_undoes_the_procedure(request_status, text, status):
    report = build_message(build_obr("43264^^C4", f25="F"), build_text_obx("Stone extracted."))
    segments = build_obr("43264^^C4", f25=request_status), build_text_obx(text, status=status)
    retraction = build_message(*segments, sent="202603021000")
    for messages in ((report, retraction), (retraction, report)):
        case = build_case(*messages)
        assert (case.treatments_done, case.treatments_ordered) == ((), ())


def test_mrcp_is_ordered_by_its_loinc_code():
    assert build_case(build_message("ORC|NW|P1", build_obr("58740-2^^LN"), kind="ORM^O01")).ordered == ("mri",)
