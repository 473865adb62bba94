"""Decisions of simulated clinicians, which depend on the advice and the record but never on the true diagnosis."""

from collections.abc import Iterable
from random import Random

from cholewise_model import catalog
from cholewise_model.recommendation import Recommendation
from cholewise_services.fieldtest.vocabulary import follows_advice
from cholewise_services.simulation.data import DATA
from cholewise_services.simulation.patients import SimulatedPatient
from cholewise_services.usecases.clinical.choices import Choice, Test

STOP: Test = "no_further_imaging"


def choose_actions(
    patient: SimulatedPatient, advice: Recommendation | None, override_rate: float, rng: Random
) -> Choice:
    """Return the next test or, if there is none, the treatment. Each departs from `advice` at `override_rate`."""
    if not (advice and advice.next_step and advice.treatment):
        return _choose_without_advice(patient)
    step = advice.next_step.action
    test = STOP if follows_advice(STOP, step) else step
    if overridden := rng.random() < override_rate:
        test = _choose_alternative([name for name in catalog.STEPS if name not in patient.tests], test, rng)
    treatment = advice.treatment.action if test == STOP else None
    if treatment and rng.random() < override_rate:
        treatments = ("ercp", "observe") if patient.has_condition("gallbladder_absent") else catalog.TREATMENTS
        treatment, overridden = _choose_alternative(treatments, treatment, rng), True
    return Choice(test, treatment, rng.choice(DATA.override_reasons) if overridden else None)


def _choose_alternative(actions: Iterable[str], advised: str, rng: Random) -> str:
    """Return one of `actions` other than `advised`, weighted by `override_weights`, or `advised` if there is none."""
    weights = {name: weight for name in actions if name != advised and (weight := DATA.override_weights.get(name))}
    return rng.choices(list(weights), list(weights.values()))[0] if weights else advised


def _choose_without_advice(patient: SimulatedPatient) -> Choice:
    if not patient.tests:
        needs_imaging = "present" in map(patient.bedside.get, ("ruq_pain", "guarding", "jaundice"))
        return Choice("ultrasound") if needs_imaging else Choice(STOP, "observe")
    if patient.has_condition("us_cbd_stone") or ("mri" in patient.tests and patient.has_condition("mri_cbd_stone")):
        return Choice(STOP, "ercp")
    if patient.has_condition("us_cbd_dilated") and "mri" not in patient.tests:
        return Choice("mri")
    if patient.has_condition("gallbladder_absent") or not patient.has_condition("us_gallstones"):
        return Choice(STOP, "observe")
    inflamed = patient.has_condition("us_thick_wall") or patient.has_condition("us_murphy")
    return Choice(STOP, "early_cholecystectomy" if inflamed else "delayed_cholecystectomy")
