"""Evidence built from keyword arguments, with no network."""

from cholewise_model.catalog import FINDINGS
from cholewise_model.evidence.values import Evidence, resolve_value
from cholewise_model.guidelines.assessment import assess_findings


def build_evidence(present="", absent="", **values):
    """`present` and `absent` are space-separated names. A value may be an `Evidence`, and None omits the finding."""
    values = dict.fromkeys(absent.split(), "absent") | dict.fromkeys(present.split(), "present") | values
    return {
        name: value if isinstance(value, Evidence) else Evidence(*resolve_value(FINDINGS[name], name, value))
        for name, value in values.items()
        if value is not None
    }


def build_assessment(**findings):
    return assess_findings(build_evidence(**findings))


NORMAL = {
    "age": 45, "sex": "male", "temperature": 36.8, "heart_rate": 72, "systolic_bp": 124, "diastolic_bp": 78,
    "respiratory_rate": 14, "spo2": 98, "symptom_hours": 10, "wbc": 7, "crp": 3, "bilirubin": 0.6, "alt": 20, "ast": 20,
    "alp": 70, "ggt": 30, "lipase": 30, "amylase": 50, "albumin": 4.2, "inr": 1.0, "platelets": 250, "creatinine": 0.9,
    "bun": 14, "lactate": 1.0, "pao2_fio2": 450,
    "absent": """ruq_pain epigastric_pain murphy_sign ruq_mass chills altered_mental_status vasopressors oliguria
        us_gallstones us_thick_wall us_cbd_dilated us_cbd_stone complicated_cholecystitis ct_pancreatitis
        pancreatic_necrosis pleural_effusion""",
}  # fmt: skip
"""An adult for whom every criterion is known and none is met."""
