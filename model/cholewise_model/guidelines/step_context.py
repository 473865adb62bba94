"""What the rules for the next step read, and which examinations they permit."""

from msgspec import Struct

from cholewise_model.catalog import Examination, Step
from cholewise_model.catalog.roles import ACTION_ROLES, DISEASE_ROLES
from cholewise_model.decision.diagram import Solution
from cholewise_model.decision.policy import Policy
from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.guidelines.features import ClinicalFeatures
from cholewise_model.guidelines.indications import (
    Indications,
)

UTILITY = "utility"
STOP = "no_further_imaging"
IRRADIATING = ACTION_ROLES["irradiating"]
_RADIATION_FROM = 0.25  # assumed: the probability of cholecystitis that justifies CT or HIDA for it


class Choice(Struct, frozen=True, gc=False):
    action: Step
    reason: str
    chosen_by: str


class StepContext(Struct, frozen=True, gc=False):
    patient: ClinicalFeatures
    estimates: Estimates
    indications: Indications
    solution: Solution
    policy: Policy

    def find_test(self, *tests: Examination) -> Examination | None:
        """Return the first of `tests` that is available, possible and not done."""
        patient = self.patient
        impossible = () if patient.has_gallbladder else ACTION_ROLES["gallbladder"]
        usable = (t for t in tests if t not in patient.done and t not in impossible and self.policy.is_available(t))
        return next(usable, None)

    def get_bar(self, test: Examination) -> str | None:
        """Return the name of the rule that keeps the diagram from choosing `test`, or None."""
        patient = self.patient
        if test in patient.pending:
            return "on_order"
        if patient.pregnancy.pregnant and test in IRRADIATING:
            return "pregnancy"
        return self.get_clinical_bar(test)

    def get_clinical_bar(self, test: Examination) -> str | None:
        patient = self.patient
        if test == "mri" and self.estimates.duct_disease is not None:
            if patient.assessment.shock or patient.assessment.altered_mental_status:
                return "unstable"
            has_duct_sign = patient.abnormal_liver_tests or patient.duct_dilated or patient.duct_stone
            return None if has_duct_sign and not self.indications.hepatitis else "no_duct_sign"
        if patient.established and (test in IRRADIATING or patient.stones_seen):
            return "positive_imaging"
        if patient.ercp_done and patient.stones_seen:  # cholecystectomy follows whatever a study shows
            return "after_ercp"
        if patient.other_disease_seen and not self.indications.above_threshold:
            return "other_diagnosis"
        # Where the diagram also values stones, CT and HIDA could win for a small gain that no surgeon would seek.
        unlikely = self.estimates.duct_disease is not None and self.estimates.cholecystitis < _RADIATION_FROM
        return "low_risk" if test in IRRADIATING and unlikely else None

    def describe_first_line_indication(self) -> str:
        patient = self.patient
        if patient.biliary_signs:
            return "Right upper quadrant pain or a Murphy sign"
        if self.indications.pancreatitis:
            return "Pancreatitis, which stones often cause,"
        incidental = patient.other_disease_seen and not patient.jaundiced
        return "Jaundice or an abnormal liver test" if patient.cholestatic and not incidental else ""

    def expects_ct_diagnosis(self) -> bool:
        estimates = self.estimates
        return estimates.alternative_leads and estimates.alternative in DISEASE_ROLES["seen_on_ct"]
