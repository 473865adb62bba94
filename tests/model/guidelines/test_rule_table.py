"""An independent statement of the documented rules and warnings, checked on seeded random patients."""

import random

from cholewise_model import Advisor, Case, load_network

ADVISOR = Advisor(load_network())
EXAMINATION_FINDINGS = {
    "ultrasound": ("us_gallstones", "us_murphy", "us_thick_wall"),
    "ct": ("ct_gallstones",),
    "hida": ("hida",),
}
SIGNS = [name for name, node in ADVISOR.network.nodes.items() if node.kind == "bedside" and not node.measure]
ALTERNATIVE_DIAGNOSES = ("appendicitis", "gastroenteritis", "small_bowel_obstruction")


def generate_patients(count):
    rng = random.Random(4)
    for _ in range(count):
        findings = {
            "age": rng.choice([18, 30, 54, 55, 80]),
            "sex": rng.choice(["female", "male"]),
            "temperature": rng.choice([36.5, 37.99, 38, 39.5]),
            "wbc": rng.choice([2, 5, 8, 10, 10.1, 20]),
        }
        findings |= {name: rng.choice(["present", "absent", None]) for name in (*SIGNS, "ruq_pain", "murphy_sign")}
        for name in ("pregnant", "unfit_for_surgery", "reported_cholecystitis"):
            findings[name] = rng.choice(["present", "absent", *[None] * 5])
        for test, frequency in (("ultrasound", 0.7), ("ct", 0.15), ("hida", 0.15)):
            if rng.random() < frequency:
                findings |= {
                    name: rng.choice(["present", "absent", "absent", "equivocal"])
                    for name in EXAMINATION_FINDINGS[test]
                }
        ordered = tuple(test for test in EXAMINATION_FINDINGS if rng.random() < 0.05)
        yield {name: value for name, value in findings.items() if value is not None}, ordered


def test_every_rule_and_warning_holds():
    for findings, ordered in generate_patients(2000):
        advice = ADVISOR.recommend(Case(ADVISOR.case(findings).findings, ordered=ordered, real=True))
        step, treatment, probabilities = advice.next_step.action, advice.treatment.action, advice.probabilities
        present = {name for name, value in findings.items() if value == "present"}
        done = {test for test, parts in EXAMINATION_FINDINGS.items() if parts[0] in findings}
        pending, warned = set(ordered) - done, {warning.code for warning in advice.warnings}
        alternative, unlikely = (
            max(probabilities[name] for name in ALTERNATIVE_DIAGNOSES),
            probabilities["cholecystitis"] < advice.treatment.threshold,
        )
        fever, positive = findings["temperature"] >= 38, present & {"hida", "reported_cholecystitis"}
        stones, surgery = present & {"us_gallstones", "ct_gallstones"}, "unfit_for_surgery" not in present

        assert step not in {*done, *ordered}
        if "ultrasound" not in done:
            assert step not in ("ct", "hida", "mri") or "rigidity" in present
            if present & {"ruq_pain", "murphy_sign"} and "ultrasound" not in ordered and not (positive and stones):
                assert step == "ultrasound"
        if not done and "reported_cholecystitis" not in present:
            assert treatment == "observe"
        if stones and step == "ct":
            assert advice.next_step.chosen_by in ("unexplained_sepsis", "acute_abdomen")
        if "pregnant" in present:
            assert step not in ("ct", "hida")
        if (
            fever
            and findings["wbc"] > 10
            and done == {"ultrasound"}
            and not (pending or positive or "rigidity" in present)
        ):
            if present.isdisjoint(EXAMINATION_FINDINGS["ultrasound"]):
                assert step == (
                    "mri" if "pregnant" in present else "ct" if alternative > probabilities["cholecystitis"] else "hida"
                )
            elif present.isdisjoint({"us_murphy", "us_thick_wall"}):
                assert step in ("ct", "hida", "mri")
        if positive:
            assert treatment == ("early_cholecystectomy" if surgery else "drainage")
        elif stones and "ruq_pain" in present and unlikely and present.isdisjoint({"us_murphy", "us_thick_wall"}):
            is_colic = surgery and not fever and "rigidity" not in present
            assert treatment == ("delayed_cholecystectomy" if is_colic else "observe")
        assert treatment != "drainage" if surgery else treatment in ("drainage", "observe")

        assert advice.treatment.provisional == (
            step != "no_further_imaging" or (alternative > probabilities["cholecystitis"] and not positive)
        )
        assert ("systemic_illness" in warned) == (fever and not 5 < findings["wbc"] <= 10)
        assert ("peritonitis" in warned) == ("rigidity" in present)
        assert "other_diagnosis_likely" not in warned or alternative > 0.5
        possible = findings["sex"] == "female" and findings["age"] < 55 and findings.get("pregnant") != "absent"
        irradiated = not {step, *pending}.isdisjoint({"ct", "hida"})
        assert ("pregnancy_not_excluded" in warned) == (irradiated and (possible or "pregnant" in present))
