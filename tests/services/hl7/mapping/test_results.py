import base64
import itertools

import pytest

from cholewise_services.terminology.site_file import Site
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

THOUSANDS_PER_UL = "10*3/uL"


SPELLINGS = r"""10*3/uL K/uL k/UL x10E3/uL 10*9/L x10\S\9/L 10^9/L 10^3/uL^^UCUM giga.l-1 ×10³/µL 10**3/mm3 K/cumm G/L
/nL 10X3/uL x10~9/L E9/L X1^10*9/L^L thou/mcL 10^9/L^10^9/L"""


@pytest.mark.parametrize("unit", SPELLINGS.split())
def test_every_spelling_of_thousands_per_microliter_is_read(unit):
    assert map_values(build_message(build_obr(), build_obx(WBC, "12.6", unit))) == {"wbc": 12.6}


@pytest.mark.parametrize(
    ("code", "value", "unit", "expected"),
    [
        (WBC, "012.6", THOUSANDS_PER_UL, 12.6),
        (WBC, "12,6", THOUSANDS_PER_UL, 12.6),
        (WBC, "^12.6", THOUSANDS_PER_UL, 12.6),
        (WBC, "12.6 K/uL", "", 12.6),
        (WBC, "12,600", "/uL", 12.6),
        (WBC, "105600", "{cells}/uL", 105.6),
        (WBC, "7350,00", "/mm3", 7.35),
        (WBC, ">^30", THOUSANDS_PER_UL, ">30"),
        (WBC, ">15", THOUSANDS_PER_UL, ">15"),
        (WBC, "≥20,000", "/uL", ">=20"),
        (TEMP, ">104", "[degF]", ">40"),
        (WBC, "<0.5", THOUSANDS_PER_UL, "<0.5"),
        ("409^Leucos^L^6690-2^^LN", "8", THOUSANDS_PER_UL, 8),
        ("WCC^White cells^L", "8", THOUSANDS_PER_UL, 8),
        ("1022541000000102^Total white cell count^SCT", "8", "^10*9/L", 8),
        (TEMP, "100.4", "[degF]", 38),
        (TEMP, "102.2", "°F", 39),
        (TEMP, "37.99", "^degrees Celsius", 37.99),
        ("150364^MDC_TEMP_BODY^MDC", "38.6", "268192^MDC_DIM_DEGC^MDC", 38.6),
        ("19080-1^hCG^LN", "1,250", "mIU/mL", "present"),
        ("19080-1^hCG^LN", "<2", "m[IU]/mL", "absent"),
    ],
)
def test_numbers_are_converted_exactly(code, value, unit, expected):
    assert list(map_values(build_message(build_obr(), build_obx(code, value, unit))).values()) == [expected]


@pytest.mark.parametrize(
    ("code", "value", "unit"),
    [
        (WBC, value, THOUSANDS_PER_UL)
        for value in ("12,600", "12600", "-1", ">8", ">=15", "^10^-^20", "clotted", "nan", "8~9", "1.2.3")
    ]
    + [(WBC, "12.6", unit) for unit in ("", "mg", "%", "/uL", "Cel", "10*6/uL", "10^6/uL", "K/uL^/uL")]
    + [(WBC, "12.600", "/uL"), (TEMP, "101", "Cel"), (TEMP, "38.6", "[degF]"), (TEMP, "38.6", "")],
)
def test_invalid_or_ambiguous_value_is_a_problem_and_yields_no_finding(code, value, unit):
    raw = build_message(build_obr(), build_obx(code, value, unit))
    assert not map_values(raw)
    assert build_case(raw).unread == tuple(problem.text for problem in map_raw(raw).problems) != ()


@pytest.mark.parametrize(
    "segments",
    [
        (build_obr("UA^Urinalysis^L"), build_obx("WBC^WBC^L", "2500", "/uL")),
        (build_obr("X^CSF cell count^L"), build_obx(WBC, "2500", "/uL")),
        (build_obr("X^Cell count^L"), build_obx("WBC^WBC^L", "2500", "/uL"), "SPM|1|||CSF"),
        (build_obr("X^Cell count^L", f15="UR"), build_obx("WBC^WBC^L", "2500", "/uL")),
        (build_obr("X^PD effluent count^L"), build_obx("WBC^WBC^L", "2500", "/uL")),
        (build_obr(), build_obx("WBC^WBC^L", "12", "/HPF")),
        (build_obr(), build_obx("WBC^WBC^L^5821-4^^LN", "12", THOUSANDS_PER_UL)),
        (build_obr(WBC), build_obx("770-8^Neutrophils/100 leukocytes^LN", "78", "%")),
        (build_obr(), build_obx("TEMP^Room temperature^L", "22", "Cel")),
        (build_obr(), "SPM|1|||BLD", build_obx("TEMP^Temperature^L", "22", "Cel")),
        (build_obr(), build_obx("81265-1^Highest temperature^LN", "39", "Cel")),
        (build_obr(), build_obx("10157-6^Family history^LN", "422400008^Vomiting^SCT", kind="CWE")),
        *((build_obr(), build_obx(WBC, "12", THOUSANDS_PER_UL, status)) for status in "XINO"),
    ],
)
def test_other_specimens_and_pending_results_yield_no_finding_or_problem(segments):
    assert not map_values(build_message(*segments))
    assert not map_raw(build_message(*segments)).problems


def build_wbc(value, status, minute, **fields):
    return build_message(
        build_obr(f22=f"2026030209{minute:02}", **fields), build_obx(WBC, value, THOUSANDS_PER_UL, status)
    )


def build_report(*lines, minute=0, code=US, **fields):
    return build_message(build_obr(code, f22=f"2026030209{minute:02}", **fields), *lines, app="RIS")


def build_document(event, number, report_text="", parent="", minute=0):
    txa = build_segment("TXA", f2="DI", f4="202603020800", f12=number, f13=parent, f17="AU")
    lines = [build_text_obx(f"EXAM: US ABDOMEN~{report_text}")] if report_text else []
    return build_message(txa, *lines, kind=f"MDM^{event}", sent=f"2026030209{minute:02}")


def build_temperature(value, time, status="F"):
    return build_message(build_obr(), build_obx(TEMP, value, "Cel", status, f14=f"20260302{time}"))


STONES, NONE, MURPHY = "There are gallstones.", "No gallstones.", "Positive sonographic Murphy sign."


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([build_wbc("8", "P", 5), build_wbc("12", "F", 1)], {"wbc": 12}),
        ([build_wbc("8", "F", 5), build_wbc("12", "C", 1), build_wbc("13", "A", 2)], {"wbc": 13}),
        ([build_wbc("8", "P", 1), build_wbc("", "U", 2), build_wbc("9", "P", 3)], {"wbc": 8}),
        ([build_wbc("8", "F", 1), build_wbc("8", "D", 2)], {}),
        ([build_wbc("8", "F", 1), build_wbc('""', "F", 2)], {}),
        ([build_wbc("8", "F", 1), build_wbc("clotted", "C", 2)], {}),
        ([build_wbc('""', "I", 1), build_wbc("8", "F", 2)], {"wbc": 8}),
        ([build_wbc("8", "F", 1), build_message(build_obr(f25="X"))], {}),
        ([build_wbc("8", "F", 1), build_message(build_obr(f25="X", f7="202603020700"), app="RIS")], {"wbc": 8}),
        ([build_wbc("8", "F", 1), build_message(build_obr("BMP^Metabolic panel^L", f25="X"))], {"wbc": 8}),
        ([build_temperature("39.1", "0800"), build_temperature("37", "0830")], {"temperature": 39.1}),
        (
            [
                build_temperature("39.1", "0800"),
                build_temperature("37", "0830"),
                build_temperature("37.1", "0800", "C"),
            ],
            {"temperature": 37.1},
        ),
        (
            [
                build_report(build_text_obx(STONES), build_text_obx(MURPHY)),
                build_report(build_text_obx(NONE, status="C"), minute=1),
            ],
            {"us_gallstones": "absent"},
        ),
        (
            [
                build_report(build_text_obx(STONES), build_text_obx(MURPHY)),
                build_report(build_text_obx(NONE, "&ADT", "C"), minute=1),
            ],
            {"us_gallstones": "absent", "us_murphy": "present"},
        ),
        (
            [build_report(build_text_obx(STONES)), build_report(build_obx("D^Dose", "12", "mGy"), minute=1)],
            {"us_gallstones": "present"},
        ),
        (
            [build_report(build_text_obx(STONES)), build_report(build_obx("L^Images", "x", kind="RP"), minute=1)],
            {"us_gallstones": "present"},
        ),
        (
            [
                build_report(build_text_obx('""', status="P"), build_text_obx(STONES, status="P")),
                build_report(build_text_obx(NONE)),
            ],
            {"us_gallstones": "absent"},
        ),
        ([build_report(build_text_obx(STONES)), build_report(build_text_obx('""'), minute=1)], {}),
        (
            [
                build_report(build_text_obx(STONES)),
                build_report(build_text_obx(MURPHY, "&ADT"), minute=1),
                build_report(build_text_obx("", status="W"), minute=2),
            ],
            {},
        ),
        (
            [build_document("T02", "1", f"{STONES} {MURPHY}"), build_document("T10", "2", NONE, "1", 1)],
            {"us_gallstones": "absent"},
        ),
        (
            [build_document("T02", "1", STONES), build_document("T06", "2", MURPHY, "1", 1)],
            {"us_gallstones": "present", "us_murphy": "present"},
        ),
        (
            [
                build_document("T02", "1", STONES),
                build_document("T06", "2", MURPHY, "1", 1),
                build_document("T11", "1", minute=2),
            ],
            {},
        ),
    ],
)
def test_result_versions_resolve_identically_in_any_order_and_with_resends(messages, expected):
    for arrival in itertools.permutations([*messages, messages[0]]):
        assert map_values(*arrival) == expected


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("422400008^Vomiting^SCT", "Y^Yes^HL70136", {"vomiting": "present"}),
        ("R19.7^Diarrhea^I10", "2667000^Absent^SCT", {"diarrhea": "absent"}),
        ("422400008^Vomiting^SCT", "UNK^Unknown^NULLFL", {}),
        ("422400008^Vomiting^SCT", "Y^No", {}),
        ("75325-1^Symptom^LN", "R63.0^^I10~249545003^^SCT", {"anorexia": "present", "guarding": "present"}),
        ("us_thick_wall^^L", "probable", {"us_thick_wall": "probable"}),
        ("murphy_sign^^L", "POS", {"murphy_sign": "present"}),
        ("2106-3^Pregnancy test^LN", "Negative", {"pregnant": "absent"}),
        ("82810-3^Pregnancy status^LN", "77386006^Pregnant^SCT", {"pregnant": "present"}),
        ("11348-0^History^LN", "428882003^^SCT~422400008^^SCT", {"gallbladder_absent": "present"}),
        ("235919008^Gallstones^SCT", "Y", {}),
    ],
)
def test_coded_finding_is_mapped_from_an_answer_or_a_value(code, value, expected):
    assert map_values(build_message(build_obr(), build_obx(code, value, kind="CWE"))) == expected


@pytest.mark.parametrize(
    "lines",
    [
        [build_text_obx("The gallbladder contains no"), build_text_obx("gallstones.")],
        [build_text_obx("Liver normal.~No gallstones.")],
        [build_text_obx(r"FINDINGS:\.br\Liver & spleen normal.\.br\No gallstones.")],
        [build_text_obx("Liver normal.\nNo gallstones.")],
        ["NTE|1||No gallstones."],
        [build_text_obx("See note"), "NTE|1||No gallstones."],
        ["NTE|1||Known gallstones.", build_text_obx(NONE)],
        [build_text_obx("Gallstones.", "18785-6^Reason for study^LN"), build_text_obx(NONE, "&IMP")],
        [build_text_obx(NONE, "&ADT"), build_text_obx(STONES)],
        [build_obx("R^Report", f"^TEXT^^Base64^{base64.b64encode(NONE.encode()).decode()}", kind="ED")],
        [build_text_obx(NONE), build_obx("R^Report", "^AP^PDF^Base64^JVBERi0=", kind="ED")],
        [build_obx("235919008^Gallstones^SCT", "N", kind="CWE")],
    ],
)
def test_report_text_is_read_from_every_segment_layout(lines):
    assert map_values(build_report(*lines)) == {"us_gallstones": "absent"}


@pytest.mark.parametrize(
    "line",
    [
        build_obx("R", "^AP^PDF^Base64^JVBERi0=", kind="ED"),
        build_text_obx(r"{\rtf1 gallstones"),
        build_text_obx("stones " * 50_000),
    ],
)
def test_unreadable_report_is_flagged_as_unread(line):
    assert not map_values(build_report(line))
    assert build_case(build_report(line)).unread


@pytest.mark.parametrize(
    ("names", "done"),
    [
        ("US RUQ;Ultrasound gallbladder;U/S ABD LTD;USABD;US abdomen and pelvis;US liver", ("ultrasound",)),
        ("CT ABD/PELVIS W CONTRAST;CT A/P;CT chest abdomen pelvis", ("ct",)),
        ("NM HEPATOBILIARY;HIDA scan;Hepatobiliary imaging", ("hida",)),
        ("MRCP;MRI abdomen;MR cholangiopancreatography", ("mri",)),
        ("US liver and kidneys", ("ultrasound",)),
        ("US abdominal aorta complete;CT cervical spine AP", ()),
        ("US kidneys;US pelvis transabdominal;US venous leg;CT head;XR abdomen;US abdominal aorta", ()),
        ("US abdomen limited appendix;US guided liver biopsy;Surgical pathology gallbladder", ()),
    ],
)
def test_only_gallbladder_studies_are_recorded_as_done(names, done):
    for name in names.split(";"):
        case = build_case(build_report(build_text_obx(NONE), code=f"X^{name}"))
        assert case.done == done, name
        assert done or not case.findings


def test_a_stated_cholecystitis_counts_on_any_study():
    raw = build_report(build_text_obx("IMPRESSION: Gallstones. Acute cholecystitis."), code="X^CT chest")
    assert map_values(raw) == {"reported_cholecystitis": "present"}


def test_order_is_pending_until_cancelled_or_reported():
    order = build_message("ORC|NW|P1", build_obr(US, "", f2="P1"), kind="ORM^O01", app="EHR", sent="202603020700")
    assert build_case(order).ordered == ("ultrasound",)
    assert not build_case(order, build_message("ORC|CA|P1", kind="ORM^O01", app="EHR")).ordered
    assert not build_case(order, build_report(f2="P1", f25="X")).ordered
    assert not build_case(order, build_report(build_text_obx(NONE), f2="P1")).ordered


def test_an_unmapped_code_is_listed_until_the_site_file_maps_it():
    raw = build_message(build_obr(), build_obx("0123^Leuk^LAB", "9"), build_obx("718-7^Hemoglobin^LN", "13", "g/dL"))
    assert [code.code for code in map_raw(raw).unmapped] == ["0123"]
    assert map_values(raw, site=Site("codes: [{code: 0123, means: wbc, unit: 10*9/L}]")) == {"wbc": 9}


def test_test_traffic_is_evidence_only_if_the_site_file_enables_it():
    raw = build_message(build_obr(), build_obx(WBC, "9", THOUSANDS_PER_UL), header_suffix="T|2.5")
    assert not map_values(raw)
    assert map_values(raw, site=Site("test_traffic: use")) == {"wbc": 9}


def test_test_traffic_is_a_problem_only_if_it_carries_a_finding():
    with_finding, without_finding = (
        build_message(build_obr(), build_obx(code, "9", THOUSANDS_PER_UL), header_suffix="T|2.5")
        for code in (WBC, "718-7")
    )
    assert [[problem.code for problem in map_raw(raw).problems] for raw in (with_finding, without_finding)] == [
        ["test_traffic"],
        [],
    ]


def test_study_without_a_body_site_is_classified_by_title_or_listed_as_unmapped():
    assert build_case(
        build_report(build_text_obx("EXAM: Right upper quadrant"), build_text_obx(NONE), code="X^Ultrasound")
    ).done == ("ultrasound",)
    assert [code.code for code in map_raw(build_report(build_text_obx(NONE), code="X^Ultrasound")).unmapped] == ["X"]


def test_text_on_an_incomplete_study_is_not_a_report():
    assert not build_case(build_report(build_text_obx("Patient in the department."), f25="I")).done


def test_finding_under_the_coding_system_of_outbound_advice_is_mapped():
    code = "us_thick_wall^^99CHOLEWISE"
    raw = build_message(build_obr(code), build_obx(code, "probable", kind="CWE"))
    assert map_values(raw) == {"us_thick_wall": "probable"}
