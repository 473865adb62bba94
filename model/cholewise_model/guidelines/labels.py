"""Display text and citations for scores, their criteria and care prompts. Stored advice holds only the keys."""

from cholewise_model.recommendation import CareAction, Score, ScoreName

SCORE_LABELS: dict[ScoreName, str] = {
    "tokyo_cholecystitis": "Cholecystitis (Tokyo 2018)",
    "tokyo_cholangitis": "Cholangitis (Tokyo 2018)",
    "asge_duct_stone": "Duct stone risk (ASGE 2019)",
    "atlanta_pancreatitis": "Pancreatitis (revised Atlanta)",
    "bisap": "BISAP",
    "qsofa": "qSOFA",
}
SCORE_CITATIONS: dict[ScoreName, str] = {
    "tokyo_cholecystitis": "Yokoe et al., J Hepatobiliary Pancreat Sci 2018;25:41",
    "tokyo_cholangitis": "Kiriyama et al., J Hepatobiliary Pancreat Sci 2018;25:17",
    "asge_duct_stone": "Buxbaum et al., Gastrointest Endosc 2019;89:1075",
    "atlanta_pancreatitis": "Banks et al., Gut 2013;62:102",
    "bisap": "Wu et al., Gut 2008;57:1698",
    "qsofa": "Singer et al., JAMA 2016;315:801",
}
CRITERION_LABELS = {
    "murphy_sign": "Murphy sign",
    "ruq_pain": "Right upper quadrant pain, tenderness or mass",
    "fever": "Temperature over 38 °C",
    "chills": "Shaking chills",
    "wbc_10": "White count over 10",
    "wbc_4_10": "White count under 4 or over 10",
    "crp": "CRP of 10 mg/L or more",
    "gallbladder_imaging": "Imaging characteristic of cholecystitis",
    "jaundice": "Jaundice (bilirubin of 2 mg/dL or more)",
    "liver_enzymes": "ALP, GGT, AST or ALT over 1.5 times the upper limit",
    "duct_dilated": "Dilated bile duct",
    "duct_stone": "Bile duct stone on imaging",
    # Tokyo grade II
    "wbc_18": "White count over 18",
    "ruq_mass": "Tender right upper quadrant mass",
    "duration_72": "Symptoms for over 72 hours",
    "complicated": "Gangrene, gas, perforation or abscess",
    "wbc_4_12": "White count under 4 or over 12",
    "fever_39": "Temperature of 39 °C or more",
    "age_75": "Age 75 or more",
    "bilirubin_5": "Bilirubin of 5 mg/dL or more",
    "albumin": "Albumin under 0.7 times the lower limit",
    # Tokyo grade III
    "vasopressors": "Vasopressor support",
    "mental_status": "Altered mental status",
    "pao2_fio2": "Oxygenation (PaO2/FiO2) under 300",
    "oliguria": "Oliguria",
    "creatinine": "Creatinine over 2 mg/dL",
    "inr": "INR over 1.5",
    "platelets": "Platelets under 100",
    # ASGE
    "cholangitis": "Definite cholangitis",
    "bilirubin_4_dilated": "Bilirubin over 4 mg/dL with a dilated duct",
    "liver_tests": "Abnormal liver tests",
    "age_55": "Age over 55",
    # Atlanta
    "upper_abdominal_pain": "Upper abdominal pain",
    "pancreatic_enzymes": "Lipase or amylase at 3 times the upper limit or more",
    "pancreas_imaging": "Imaging characteristic of pancreatitis",
    "necrosis": "Pancreatic necrosis",
    "marshall_pressure": "Systolic pressure under 90 or vasopressor support",
    "marshall_creatinine": "Creatinine of 1.9 mg/dL or more",
    "marshall_pao2_fio2": "Oxygenation (PaO2/FiO2) of 300 or less",
    # BISAP and qSOFA
    "bun": "Urea nitrogen over 25 mg/dL",
    "sirs": "Two or more SIRS criteria",
    "age_60": "Age over 60",
    "pleural_effusion": "Pleural effusion",
    "systolic_100": "Systolic pressure of 100 or less",
    "breathing_22": "Respiratory rate of 22 or more",
}
CARE_LABELS: dict[CareAction, str] = {
    "resuscitation": "Resuscitate",
    "exclude_aneurysm": "Exclude an aortic aneurysm",
    "antibiotics": "Start antibiotics",
    "surgical_review": "Surgical review",
    "biliary_drainage": "Arrange bile duct drainage",
    "critical_care_review": "Critical care review",
    "fluids": "Intravenous fluids",
    "ecg": "ECG",
    "pregnancy_test": "Pregnancy test",
    "obstetric_review": "Obstetric review",
    "inr": "Check the INR",
}
_TOKYO_GRADES = ("grade I", "grade II", "grade III")
_ATLANTA_GRADES = ("mild", "moderately severe", "severe")


def format_grade(score: Score, grade_names: tuple[str, ...] = _TOKYO_GRADES) -> str:
    """Return the grade of `score`, as in `at least grade II`, or "" if it has none."""
    return f"{'at least ' if score.at_least else ''}{grade_names[score.grade - 1]}" if score.grade else ""


def format_score(name: ScoreName, score: Score) -> str:
    """Return the result of `score` in words, as in `Definite, at least grade II` or `High, 2 points`."""
    if not score.applicable:
        return "Does not apply"
    result, qualifier = score.result.replace("_", " "), "at least " if score.at_least else ""
    if score.grade:
        result += f", {format_grade(score, _ATLANTA_GRADES if name == 'atlanta_pancreatitis' else _TOKYO_GRADES)}"
    elif score.points or (score.points == 0 and not score.at_least):
        result += f", {qualifier}{score.points} point{'' if score.points == 1 else 's'}"
    elif score.points is None:
        result = qualifier + result
    return result[0].upper() + result[1:]
