"""Vital signs and laboratory tests: codes, units, look-alikes, reference ranges and cancellations."""

import itertools

import pytest

from cholewise_services.hl7.mapping.inspection import inspect_message
from cholewise_services.terminology.site_file import Site
from tests.services.hl7.builders import (
    DEFAULT_SITE,
    ROOT,
    WBC,
    build_case,
    build_message,
    build_obr,
    build_obx,
    map_raw,
    map_values,
)

BILIRUBIN, LIPASE, PRESSURE = "1975-2^Bilirubin.total^LN", "3040-3^Lipase^LN", "85354-9^Blood pressure^LN"
SHOCK = {"systolic_bp": 78, "diastolic_bp": 44}


def build_result(code, value, unit="", panel="X^Tests^L", **fields):
    return build_message(build_obr(panel), build_obx(code, value, unit, **fields))


@pytest.mark.parametrize(
    ("code", "value", "units", "expected"),
    [
        (BILIRUBIN, "5.2", "mg/dL;MG/DL;mg%;mg/dL^milligram per deciliter^UCUM", {"bilirubin": 5.2}),
        ("TBIL^Bilirubin, total (direct + indirect)^L", "171", "umol/L;µmol/l;μmol/L;mcmol/L", {"bilirubin": 10}),
        ("SGPT^ALT (SGPT)^L", "2", "ukat/L;µkat/l;mckat/L", {"alt": 120}),
        ("LIPASE^Lipase U/L^L", "4,800", "U/L;IU/L;[IU]/L;Units/L;unit/L", {"lipase": 4800}),
        ("CRP^C-reactive protein^L", "12", "mg/L;ug/mL", {"crp": 12}),
        ("CREA^Creatinine^L", "176.8", "umol/L", {"creatinine": 2}),
        ("3094-0^Urea nitrogen^LN", "28", "mg/dL", {"bun": 28}),
        ("UREA^Urea nitrogen^L", "28", "mg/dL", {"bun": 28}),
        ("3091-6^Urea^LN", "60", "mg/dL", {"bun": 28}),
        ("UREA^Urea^L", "10", "mmol/L", {"bun": 28}),
        ("BUN^Urea^L", "10", "mmol/L", {"bun": 28}),
        ("14118-4^Lactate^LN", "36", "mg/dL", {"lactate": 4}),
        ("ALB^Albumin^L", "28", "g/L", {"albumin": 2.8}),
        ("PLT^Platelet count^L", "95", "10*9/L;G/L;K/uL;10^3/uL", {"platelets": 95}),
        ("777-3^Platelets^LN", "95,000", "/uL;/mm3", {"platelets": 95}),
        ("INR^International normalized ratio^L", "1.6", ";{INR};ratio;1;{ratio}", {"inr": 1.6}),
        ("50984-4^PaO2/FiO2 ratio^LN", "40", "kPa", {"pao2_fio2": 300}),
        ("50984-4^Horowitz index^LN", "280", ";mm[Hg]", {"pao2_fio2": 280}),
        ("12227-5^Leukocytes^LN", "126", "10*2/uL;x10^2/uL", {"wbc": 12.6}),
        ("8867-4^Heart rate^LN", "142", ";/min;bpm;{beats}/min;beats per minute;1/min", {"heart_rate": 142}),
        ("8889-8^Heart rate by Pulse oximetry^LN", "88", "/min", {"heart_rate": 88}),
        ("149530^MDC_PULS_OXIM_PULS_RATE^MDC", "88", "264864^MDC_DIM_BEAT_PER_MIN^MDC", {"heart_rate": 88}),
        ("RR^Respirations^L", "24", ";breaths/min;{breaths}/min", {"respiratory_rate": 24}),
        ("SPO2^Pulse oximetry^L", "91", ";%;percent;%^percent^UCUM", {"spo2": 91}),
        ("150344^MDC_TEMP^MDC", "38.6", "268192^MDC_DIM_DEGC^MDC", {"temperature": 38.6}),
        ("8480-6^Systolic^LN", "78", ";mm[Hg];mmHg;mm Hg", {"systolic_bp": 78}),
        ("BP^BP diastolic^L", "44", "mmHg", {"diastolic_bp": 44}),
        *(("1975-2^^LN", value, "mg/dL", {"bilirubin": 4.2}) for value in ("4.2 H", "4.2 (HH)", "4.2*")),
        (PRESSURE, "80/palp", "mmHg", {"systolic_bp": 80}),
        (PRESSURE, "60/0", "mmHg", {"systolic_bp": 60}),
        *((PRESSURE, value, ";mm[Hg]", SHOCK) for value in ("78/44", "^78^/^44", "78 / 44 mmHg", "78/44 (55)")),
        ("8480-6^BP^LN", "78/44", "mmHg", SHOCK),
    ],
)
def test_measurement_is_converted_from_each_unit(code, value, units, expected):
    for unit in units.split(";"):
        raw = build_result(code, value, unit)
        assert (map_values(raw), map_raw(raw).problems) == (pytest.approx(expected, rel=2e-3), []), unit


@pytest.mark.parametrize(
    ("code", "value", "unit"),
    [
        *((code, "12", "") for code in (BILIRUBIN, LIPASE, "CRP", "CREAT", "UREA", "LACTATE", "PLT", "ALB")),
        *((PRESSURE, value, "") for value in ("12/8", "44/78", "78", "78/44/55", "unable", "0/0", "1.2.3/4")),
        ("8867-4^Heart rate^LN", "0", "/min"),
        ("1975-2^Direct bilirubin^LN", "3", "mg/dL"),
        ("BUN^Urea^L", "60", "mg/dL"),
        ("UREA", "negative", "mmol/L"),
        ("ALB", "3.0", "mg/dL"),
        ("PLT", "250", "/uL"),
        ("CREAT", "88", "mg/dL"),
        (LIPASE, "hemolyzed", "U/L"),
        (LIPASE, "40", "mg/dL"),
    ],
)
def test_ambiguous_measurement_is_flagged_and_unused(code, value, unit):
    case = build_case(build_result(code, value, unit))
    assert (case.findings, len(case.unread)) == ({}, 1)


@pytest.mark.parametrize(
    ("code", "unit"),
    [
        ("BILI^Bilirubin, direct^L", "mg/dL"),
        ("BILI^Conjugated bilirubin^L", "mg/dL"),
        ("CREAT^Creatinine clearance^L", "mg/dL"),
        ("CR^Chromium^L", "mg/L"),
        ("BUN^BUN/Creatinine ratio^L", "mg/dL"),
        ("ALB^Microalbumin^L", "g/L"),
        ("LAC^Lactate dehydrogenase^L", "mmol/L"),
        ("AMY^Pancreatic amylase^L", "U/L"),
        ("AST^Antistreptolysin titer^L", "U/L"),
        ("PLT^Mean platelet volume^L", "K/uL"),
        ("HR^Fetal heart rate^L", "/min"),
        ("RR^Set respiratory rate^L", "/min"),
        ("GCS^GCS motor^L", ""),
    ],
)
def test_look_alike_under_a_common_code_is_counted_as_unmapped(code, unit):
    raw = build_result(code, "6", unit)
    assert (map_values(raw), len(map_raw(raw).unmapped)) == ({}, 1)


@pytest.mark.parametrize(
    "segments",
    [
        (build_obr("X^Chemistry"), build_obx("1968-7^Bilirubin.direct^LN", "3", "mg/dL")),
        (build_obr("X^Chemistry"), build_obx("CREAT^Creatinine, urine^L", "30", "mg/dL")),
        (build_obr("X^Urine electrolytes"), build_obx("CREAT^Creatinine^L", "30", "mg/dL")),
        (build_obr("X^Chemistry", f15="UR"), build_obx("2160-0^Creatinine^LN", "30", "mg/dL")),
        (build_obr("X^Drain amylase"), build_obx("AMY^Amylase^L", "9000", "U/L")),
        (build_obr("X^Amylase"), build_obx("1798-8^Amylase^LN", "9000", "U/L"), "SPM|1|||PRT^Peritoneal fluid"),
        (build_obr("X^Pleural fluid"), build_obx("1798-8^Amylase^LN", "9000", "U/L")),
        (build_obr("UA^Urinalysis"), build_obx("BILI^Bilirubin^L", "Negative", kind="ST")),
        (build_obr("X^High flow nasal cannula"), build_obx("TEMP^Temperature^L", "34", "Cel")),
        (build_obr("X^Ventilator"), build_obx("RR^Respiratory rate^L", "24", "/min")),
        (build_obr("X^Venous blood gas"), build_obx("O2SAT^O2 saturation^L", "62", "%")),
    ],
)
def test_other_specimen_or_device_setting_yields_no_finding_or_problem(segments):
    raw = build_message(*segments)
    assert (map_values(raw), map_raw(raw).problems) == ({}, [])


@pytest.mark.parametrize(
    ("panel", "code"),
    [
        ("UE^U\\T\\E", "CREAT"),
        ("X^Urine and serum chemistry", "CREAT^Serum creatinine"),
        ("X^CMP, urine", "2160-0^^LN"),
    ],
)
def test_blood_result_is_used_under_a_mixed_order(panel, code):
    assert map_values(build_result(code, "1.1", "mg/dL", panel)) == {"creatinine": 1.1}


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        ("13-60;13 - 60;13–60;13 to 60;(13-60);[13 - 60];13-60 U/L;13,0-60,0;Adult: 13-60;13..60;^13^-^60", (13, 60)),
        ("<60;< 60;<=60;≤60;<^60;up to 60;less than 60;< OR = 60;-60;<1 ukat/L;<60 IU/L", (None, 60)),
        (">13;>=13;≥ 13", (13, None)),
    ],
)
def test_reference_range_is_read_in_each_spelling(ranges, expected):
    for text in ranges.split(";"):
        finding = build_case(build_result(LIPASE, "200", "U/L", f7=text)).findings["lipase"]
        assert (finding.lower_limit, finding.upper_limit) == expected, text


@pytest.mark.parametrize("unit", ["", "{score}", "points"])
def test_glasgow_score_is_read_with_or_without_a_unit(unit):
    assert map_values(build_result("GCS^Glasgow Coma Scale^L", "13", unit))["glasgow_score"] == 13


def test_comparator_is_kept_and_its_limit_converted():
    assert map_values(build_result(LIPASE, ">^3000", "U/L", kind="SN")) == {"lipase": ">3000"}
    assert map_values(build_result("1988-5^CRP^LN", "< 0.5", "mg/dL", kind="ST")) == {"crp": "<5"}


def test_reference_range_is_converted_with_the_result():
    finding = build_case(build_result(BILIRUBIN, "89", "umol/L", f7="3.42-17.1")).findings["bilirubin"]
    assert (finding.lower_limit, finding.upper_limit) == pytest.approx((0.2, 1))


@pytest.mark.parametrize("text", ["see note", "M: 0.2-1.2 F: 0.1-1.0", "1.2-0.2", "3-21", "0.2-1.2 U/L", "0-0"])
def test_unreadable_reference_range_is_a_problem_and_the_result_is_used(text):
    raw = build_result(BILIRUBIN, "5.2", "mg/dL", f7=text)
    finding = build_case(raw).findings["bilirubin"]
    assert (finding.value, finding.upper_limit, [item.code for item in map_raw(raw).problems]) == (
        5.2,
        None,
        ["bad_range"],
    )


def test_repeated_measurement_has_its_own_findings_and_repeats_its_problem():
    raw, site = build_result(BILIRUBIN, "5.3", "mg/dL", f7="see note"), Site()
    first, second = map_raw(raw, site=site), map_raw(raw, site=site)
    first.observations[0][1].findings.clear()
    assert second.observations[0][1].findings["bilirubin"].value == 5.3
    assert [problem.code for problem in second.problems] == ["bad_range"]


def test_site_file_maps_a_local_pressure_and_a_local_urea():
    site = Site("codes: [{code: F5, means: blood_pressure}, {code: '77', means: urea, unit: mmol/L}]")
    raw = build_message(build_obr(), build_obx("F5^Cuff", "78/44"), build_obx("77^Harnstoff", "10"))
    assert map_values(raw, site=site) == SHOCK | {"bun": 28.01}


PANELS = {
    "24325-3^Hepatic function panel^LN": (build_obx(BILIRUBIN, "5.2", "mg/dL"), {"bilirubin"}),
    "BMP^Basic metabolic panel^L": (build_obx("CREAT", "2.2", "mg/dL"), {"creatinine"}),
    LIPASE: (build_obx(LIPASE, "900", "U/L"), {"lipase"}),
    "CBC^Blood count^L": (build_obx(WBC, "12", "K/uL"), {"wbc"}),
    "85353-1^Vital signs^LN": (build_obx(PRESSURE, "78/44"), set(SHOCK)),
}


@pytest.mark.parametrize("cancelled", PANELS)
def test_cancelled_panel_retracts_only_its_own_results_of_the_accession(cancelled):
    results = build_message(*(segment for code, (obx, _) in PANELS.items() for segment in (build_obr(code), obx)))
    cancellation = build_message(build_obr(cancelled, f25="X"), sent="202603021000")
    expected = {name for code, (_, names) in PANELS.items() if code != cancelled for name in names}
    for messages in itertools.permutations([results, cancellation]):
        case = build_case(*messages)
        assert (set(case.findings), case.unread) == (expected, ())


@pytest.mark.parametrize(
    ("code", "first", "second", "unit"), [(PRESSURE, "78/44", "128/74", ""), (LIPASE, "900", "90", "U/L")]
)
def test_correction_replaces_the_value(code, first, second, unit):
    correction = build_message(build_obr("X^Tests^L"), build_obx(code, second, unit, "C"), sent="202603021000")
    assert map_values(correction, build_result(code, first, unit)) == map_values(build_result(code, second, unit))


def test_examples_are_inspected_with_units_and_limits():
    chemistry, vital_signs = (
        inspect_message((ROOT / "examples/more" / name).read_bytes(), DEFAULT_SITE)
        for name in ("chemistry.hl7", "vital-signs.hl7")
    )
    alt = chemistry.findings["alt"]
    assert (alt.value, alt.unit, alt.upper_limit) == (252, "U/L", 45)
    assert chemistry.findings.keys() == {"bilirubin", "alt", "alp", "lipase", "bun"}
    assert [finding.value for finding in vital_signs.findings.values()] == [72, 15, 98, 18, 97, 118]
    assert not (chemistry.problems + chemistry.unmapped + vital_signs.problems + vital_signs.unmapped)


@pytest.mark.parametrize(
    ("code", "is_flagged"),
    [
        ("4711^Lipase^L", True),
        ("4712^Total bilirubin^L", True),
        ("4713^WBC^L", True),
        ("4714^Direct bilirubin^L", False),
        ("4715^Creatinine, urine^L", False),
        ("4716^Sodium^L", False),
        ("4717^Creatine kinase^L", False),
    ],
)
def test_unknown_local_code_with_the_name_of_a_quantity_is_flagged_and_not_used(code, is_flagged):
    message = build_result(code, "12", "U/L")
    case = build_case(message)
    assert (set(case.findings) - {"age", "sex"}, bool(case.unread)) == (set(), is_flagged)
    assert [item.code for item in map_raw(message).unmapped] == [code[:4]]
