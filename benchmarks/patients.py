"""Generates simulated patients with abdominal pain, each with a work-up of five HL7 messages."""

import random
import textwrap
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from cholewise_services.hl7.mapping.demographics import UNIX_EPOCH_DATES

MESSAGES_PER_PATIENT = 5
START = datetime(2026, 1, 5, 8, tzinfo=UTC)

# Registration's reason for the visit, PV2-3.
_COMPLAINTS = (
    "R10.11^Right upper quadrant pain^I10",
    "R10.13^Epigastric pain^I10",
    "R10.9^Unspecified abdominal pain^I10",
    "21522001^Abdominal pain^SCT",
    "^ABD PAIN",
)
# LOINC code, name, unit, usual range and decimal places.
_VITALS = (
    ("8867-4", "Heart rate", "/min", 60, 100, 0),
    ("9279-1", "Respiratory rate", "/min", 12, 20, 0),
    ("8480-6", "Systolic blood pressure", "mm[Hg]", 100, 140, 0),
    ("59408-5", "Oxygen saturation by pulse oximetry", "%", 95, 99, 0),
)
_BLOOD_COUNT = (
    ("789-8", "Erythrocytes", "10*6/uL", 4.0, 5.6, 2),
    ("718-7", "Hemoglobin", "g/dL", 12, 17, 1),
    ("4544-3", "Hematocrit", "%", 36, 50, 1),
    ("787-2", "MCV", "fL", 80, 100, 1),
    ("785-6", "MCH", "pg", 27, 33, 1),
    ("786-4", "MCHC", "g/dL", 32, 36, 1),
    ("788-0", "Erythrocyte distribution width", "%", 11.5, 14.5, 1),
    ("777-3", "Platelets", "10*3/uL", 150, 400, 0),
    ("770-8", "Neutrophils/100 leukocytes", "%", 45, 70, 1),
    ("736-9", "Lymphocytes/100 leukocytes", "%", 20, 40, 1),
    ("5905-5", "Monocytes/100 leukocytes", "%", 2, 8, 1),
    ("713-8", "Eosinophils/100 leukocytes", "%", 1, 4, 1),
    ("706-2", "Basophils/100 leukocytes", "%", 0.2, 1, 1),
)
_CHEMISTRY = (
    ("2951-2", "Sodium", "mmol/L", 136, 145, 0),
    ("2823-3", "Potassium", "mmol/L", 3.5, 5.1, 1),
    ("2075-0", "Chloride", "mmol/L", 98, 107, 0),
    ("2028-9", "Carbon dioxide", "mmol/L", 22, 29, 0),
    ("3094-0", "Urea nitrogen", "mg/dL", 7, 20, 0),
    ("2160-0", "Creatinine", "mg/dL", 0.6, 1.2, 2),
    ("2345-7", "Glucose", "mg/dL", 70, 110, 0),
    ("17861-6", "Calcium", "mg/dL", 8.6, 10.2, 1),
    ("2885-2", "Protein", "g/dL", 6.4, 8.3, 1),
    ("1751-7", "Albumin", "g/dL", 3.5, 5.2, 1),
    ("6768-6", "Alkaline phosphatase", "U/L", 40, 129, 0),
    ("1742-6", "Alanine aminotransferase", "U/L", 7, 45, 0),
    ("1920-8", "Aspartate aminotransferase", "U/L", 10, 40, 0),
)
# Ways to say that each finding is absent, then present.
_FINDING_SENTENCES = {
    "us_gallstones": (
        ("No gallstones are seen.", "The lumen is free of stones and sludge.", "There is no cholelithiasis."),
        (
            "A mobile {stone} mm gallstone casts a clean acoustic shadow.",
            "Multiple shadowing gallstones are present, the largest {stone} mm.",
            "There is a {stone} mm calculus in the gallbladder neck.",
        ),
    ),
    "us_thick_wall": (
        ("The gallbladder wall measures {thin} mm.", "No gallbladder wall thickening.", "The wall is not thickened."),
        ("The gallbladder wall is thickened to {thick} mm.", "There is diffuse wall thickening, up to {thick} mm."),
    ),
    "us_murphy": (
        ("The sonographic Murphy sign is negative.", "No sonographic Murphy sign was elicited."),
        ("The sonographic Murphy sign is positive.", "A positive sonographic Murphy sign was elicited."),
    ),
}
_REPORT = """\
EXAM: Ultrasound of the abdomen, complete
INDICATION: {age}-year-old with {hours} hours of {complaint}. Evaluate for gallstones or cholecystitis.
COMPARISON: {comparison}
TECHNIQUE: Gray-scale and color Doppler images of the abdomen were obtained in the supine and left decubitus positions.
FINDINGS:
Liver: The liver spans {liver:.1f} cm. {texture} No focal lesion is seen. The main portal vein is patent, with flow \
toward the liver.
Gallbladder: The gallbladder is {length:.1f} cm long. {gallbladder} {fluid}
Bile ducts: The common bile duct measures {duct:.1f} mm. There is no intrahepatic ductal dilatation.
Pancreas: {pancreas}
Spleen: The spleen is {spleen:.1f} cm long and uniform in echotexture.
Kidneys: The right kidney measures {right:.1f} cm and the left {left:.1f} cm. {kidneys}
Vessels: The aorta is {aorta:.1f} cm across at its widest. The visualized inferior vena cava is patent.
Other: No ascites.
IMPRESSION:
1. {impression}
2. No biliary dilatation."""
_INCIDENTAL_TEXT = {
    "complaint": ("right upper quadrant pain", "epigastric pain and nausea", "abdominal pain after a meal"),
    "comparison": ("None.", "No earlier study is available.", "Abdominal radiograph of the same day."),
    "texture": ("Its echotexture is normal.", "It is diffusely echogenic, in keeping with steatosis."),
    "pancreas": ("The head and body are normal; bowel gas hides the tail.", "Unremarkable where seen."),
    "kidneys": (
        "No hydronephrosis or shadowing renal calculus.",
        "A small nonobstructing stone lies in the lower pole of the left kidney. No hydronephrosis.",
        "There is a simple cortical cyst on the right. Neither collecting system is dilated.",
    ),
}
_SIZES = {
    "liver": (13, 18),
    "length": (6, 10),
    "duct": (2.5, 6),
    "spleen": (8.5, 12),
    "right": (9.5, 12),
    "left": (9.5, 12),
    "aorta": (1.5, 2.3),
}


class Patient(Struct, frozen=True):
    mrn: str
    visit: str
    messages: tuple[bytes, ...]
    """Registration, vitals, blood count, chemistry and ultrasound report, in that order."""
    findings: dict[str, float | str]
    """Some findings of each of those messages, in the model's names and units."""


def generate_patients(count: int, seed: int = 0, prefix: str = "", start: datetime = START) -> list[Patient]:
    """Return `count` patients, deterministically for `seed`. Different values of `prefix` share no identifiers."""
    rng = random.Random(seed)
    return [
        _generate_patient(rng, f"{prefix}{number:07d}", start + timedelta(seconds=number)) for number in range(count)
    ]


def _generate_patient(rng: random.Random, key: str, arrived: datetime) -> Patient:
    stones = rng.random() < 0.4
    inflamed = rng.random() < (0.45 if stones else 0.02)
    signs = {
        "us_gallstones": stones,
        "us_thick_wall": rng.random() < (0.8 if inflamed else 0.08),
        "us_murphy": rng.random() < (0.8 if inflamed else 0.08),
    }
    age, sex = rng.randint(18, 90), rng.choice(("female", "female", "male"))
    temperature = round(rng.triangular(36.1, 39.9, 38.2 if inflamed else 36.8), 1)
    wbc = round(rng.triangular(3.5, 22, 14 if inflamed else 7), 1)
    bilirubin = round(rng.triangular(0.2, 4.5 if stones else 1.4, 0.7), 1)
    lipase = round(rng.triangular(15, 900 if stones and rng.random() < 0.15 else 70, 35))
    born = arrived - timedelta(days=age * 365.25 + rng.randint(5, 355))
    if f"{born:%Y-%m-%d}" in UNIX_EPOCH_DATES:  # it would be read as a placeholder, and the advice withheld
        born -= timedelta(days=2)
    mrn, visit = f"M{key}", f"V{key}"
    patient_segments = [
        f"PID|1||{mrn}^^^EXAMPLE^MR||SIMULATED^PATIENT{key}||{born:%Y%m%d}|{sex[0].upper()}|||"
        f"{rng.randint(1, 999)} Example Street^^Exampleton||||||S|A{key}",
        f"PV1|1|E|ED^{rng.randint(1, 40)}^1|E||||||EMR|||||||||{visit}{'|' * 25}{_format_timestamp(arrived)}",
    ]

    def build_result(step: int, sender: str, study: str, section: str, lines: list[str]) -> bytes:
        taken = _format_timestamp(arrived + timedelta(minutes=20 * step))
        reported = _format_timestamp(arrived + timedelta(minutes=20 * step + 10))
        order = f"OBR|1|P{key}-{step}|F{key}-{step}|{study}|||{taken}{'|' * 15}{reported}||{section}|F"
        rows = [f"OBX|{number}|{line}|||F|||{taken}" for number, line in enumerate(lines, 1)]
        return _build_message(sender, reported, "ORU^R01^ORU_R01", f"{key}-{step}", [*patient_segments, order, *rows])

    def sample_panel(panel: tuple[tuple[str, str, str, float, float, int], ...]) -> list[str]:
        return [
            _format_numeric_obx(
                code, name, round(rng.triangular(low * 0.9, high * 1.01), decimal_places or None), unit, low, high
            )
            for code, name, unit, low, high, decimal_places in panel
        ]

    registration = [f"EVN|A04|{_format_timestamp(arrived)}", *patient_segments, f"PV2|||{rng.choice(_COMPLAINTS)}"]
    vitals = [_format_numeric_obx("8310-5", "Body temperature", temperature, "Cel", 36.1, 37.5), *sample_panel(_VITALS)]
    count = [_format_numeric_obx("6690-2", "Leukocytes", wbc, "10*3/uL", 4.5, 11), *sample_panel(_BLOOD_COUNT)]
    chemistry = [
        _format_numeric_obx("1975-2", "Bilirubin, total", bilirubin, "mg/dL", 0.2, 1.2),
        _format_numeric_obx("3040-3", "Lipase", lipase, "U/L", 13, 60),
        *sample_panel(_CHEMISTRY),
    ]
    report = [f"TX|18748-4^Diagnostic imaging study^LN||{line}|||" for line in _generate_report(rng, age, signs)]
    messages = (
        _build_message("ADT", _format_timestamp(arrived), "ADT^A04^ADT_A01", f"{key}-0", registration),
        build_result(1, "NURSING", "85353-1^Vital signs panel^LN", "NRS", vitals),
        build_result(2, "LAB", "57021-8^CBC with auto differential^LN", "HM", count),
        build_result(3, "LAB", "24323-8^Comprehensive metabolic panel^LN", "CH", chemistry),
        build_result(4, "RIS", "24558-9^US Abdomen^LN", "RUS", report),
    )
    states = {name: "present" if present else "absent" for name, present in signs.items()}
    values = {"temperature": temperature, "wbc": wbc, "bilirubin": bilirubin, "lipase": lipase}
    return Patient(mrn, visit, messages, {"age": age, "sex": sex, **values, **states})


def _generate_report(rng: random.Random, age: int, signs: dict[str, bool]) -> list[str]:
    """Return an ultrasound report's lines: one per paragraph, or hard-wrapped at 80 columns, with equal probability."""
    sizes = {"stone": rng.randint(4, 28), "thin": rng.randint(15, 26) / 10, "thick": rng.randint(42, 90) / 10}
    if all(signs.values()):
        impression = "Cholelithiasis with acute cholecystitis."
    elif signs["us_gallstones"]:
        impression = rng.choice(("Cholelithiasis.", "Gallstones, as described above."))
    else:
        impression = rng.choice(("No gallstones.", "No cholelithiasis."))
    text = _REPORT.format(
        age=age,
        hours=rng.randint(3, 72),
        gallbladder=" ".join(
            rng.choice(_FINDING_SENTENCES[name][present]).format(**sizes) for name, present in signs.items()
        ),
        fluid="Trace pericholecystic fluid." if all(signs.values()) else "No pericholecystic fluid.",
        impression=impression,
        **{name: rng.choice(choices) for name, choices in _INCIDENTAL_TEXT.items()},
        **{name: rng.uniform(*bounds) for name, bounds in _SIZES.items()},
    )
    width = rng.choice((80, 1000))
    return [line for paragraph in text.split("\n") for line in textwrap.wrap(paragraph, width, break_on_hyphens=False)]


def _format_numeric_obx(code: str, name: str, value: float, unit: str, low: float, high: float) -> str:
    flag = "L" if value < low else "H" if value > high else "N"
    return f"NM|{code}^{name}^LN||{value}|{unit}^^UCUM|{low}-{high}|{flag}"


def _format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp:%Y%m%d%H%M%S%z}"


def _build_message(sender: str, sent: str, kind: str, control_id: str, segments: list[str]) -> bytes:
    header = f"MSH|^~\\&|{sender}|EXAMPLE|CHOLEWISE|EXAMPLE|{sent}||{kind}|{control_id}|P|2.5.1"
    return "\r".join([header, *segments, ""]).encode()
