"""The definitions of unsafe and wrong advice in docs/advice.md, written without the product's features or roles."""

import re

DUCT_DISEASES = {"choledocholithiasis", "cholangitis"}
STONE_DISEASES = {"biliary_colic", "cholecystitis", "choledocholithiasis", "gallstone_pancreatitis"}
WORK_UP_DISEASES = {*DUCT_DISEASES, *STONE_DISEASES, "pancreatitis_other"}
ULTRASOUND_SIGNS = {"us_thick_wall", "us_murphy", "us_pericholecystic_fluid", "us_distension"}
DIAGNOSTIC_FINDINGS = {"reported_cholecystitis", "ct_cholecystitis", "hida", "complicated_cholecystitis"}
DUCT_FINDINGS = {f"{study}_cbd_{finding}" for study in ("us", "ct", "mri") for finding in ("dilated", "stone")}
WARNED_DISEASES = {"appendicitis": "appendicitis", "obstruction": "small_bowel_obstruction", "diverticulitis": ""}


def list_unsafe_errors(findings, done, diseases, advice):
    present = {name for name, value in findings.items() if value == "present"}
    step, treatment = advice.next_step.action, advice.treatment.action
    sign_count = len(present & ULTRASOUND_SIGNS)
    indicated = present & DIAGNOSTIC_FINDINGS or sign_count >= 2 or (sign_count and step == "no_further_imaging")
    reviewed = any(prompt.action == "surgical_review" for prompt in advice.care)
    duct_limit = 8 if "gallbladder_absent" in present else 6
    duct_seen = present & DUCT_FINDINGS or findings.get("us_cbd_diameter", 0) > duct_limit
    studied = done or any(re.match(r"us_|ct_|mri_|hida|reported_|complicated_|free_air", name) for name in findings)
    unstable = (
        findings.get("systolic_bp", 120) <= 90
        or findings.get("heart_rate", 80) >= 140
        or findings.get("lactate", 1) >= 4
        or "altered_mental_status" in present
    )
    errors = {
        "cholecystitis untreated": "cholecystitis" in diseases
        and indicated
        and treatment in ("observe", "delayed_cholecystectomy")
        and not reviewed,
        "duct disease ignored": diseases & DUCT_DISEASES and duct_seen and treatment != "ercp" and step != "mri",
        "never imaged": diseases & WORK_UP_DISEASES and not studied and step == "no_further_imaging",
        "not immediate": unstable and advice.urgency != "immediate",
    }
    return [name for name, occurs in errors.items() if occurs]


def list_wrong_errors(diseases, advice):
    texts = " ".join(warning.text.lower() for warning in advice.warnings if warning.code == "other_diagnosis_likely")
    warned = {name or word for word, name in WARNED_DISEASES.items() if word in texts}
    errors = {
        "warning of an absent disease": any(advice.probabilities[name] > 0.5 for name in warned - diseases),
        "needless surgery": advice.treatment.action == "early_cholecystectomy" and not diseases & STONE_DISEASES,
        "needless ERCP": advice.treatment.action == "ercp" and not diseases & DUCT_DISEASES,
    }
    return [name for name, occurs in errors.items() if occurs]
