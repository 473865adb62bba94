"""Guideline rules, which override the influence diagram under every network.

They are model-written from the ACR criteria for right upper quadrant pain, the Tokyo Guidelines 2018, ASGE 2019 and
WSES 2020. No clinician has reviewed them. The rules that constrain the look-ahead are in `decision.diagram.Stage`.
"""

from msgspec import Struct

from cholewise_model.catalog.roles import ACTION_ROLES
from cholewise_model.decision.diagram import Diagram, Solution
from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.guidelines.features import ClinicalFeatures
from cholewise_model.guidelines.indications import Indications, find_indications
from cholewise_model.guidelines.next_step import choose_next_step
from cholewise_model.guidelines.step_context import StepContext
from cholewise_model.guidelines.treatment_rules import choose_treatment
from cholewise_model.recommendation import NextStep, TreatmentAdvice


class Plan(Struct, frozen=True, gc=False):
    indications: Indications
    next_step: NextStep  # without `ask` and `labs`
    treatment: TreatmentAdvice
    irradiating_action: str | None  # the first action, advised or on order, that uses ionizing radiation


def choose_plan(patient: ClinicalFeatures, estimates: Estimates, solution: Solution, diagram: Diagram) -> Plan:
    """Return the next step and the treatment, given the `solution` of `diagram`."""
    indications = find_indications(patient, estimates, solution, diagram)
    next_step = choose_next_step(StepContext(patient, estimates, indications, solution, diagram.policy))
    treatment = choose_treatment(patient, estimates, indications, solution, diagram, next_step.action)
    planned = (next_step.action, *patient.pending, treatment.action)
    irradiating_action = next((action for action in planned if action in ACTION_ROLES["irradiating"]), None)
    return Plan(indications, next_step, treatment, irradiating_action)
