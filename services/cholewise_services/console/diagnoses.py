"""The diagnoses that pages show for a recommendation, which may come from any network."""

from cholewise_model.catalog.roles import TARGET_DISEASE
from cholewise_model.formatting import omit_background_cause
from cholewise_model.recommendation import CauseProbability, Recommendation


def covers_bile_duct(advice: Recommendation) -> bool:
    """Return whether the network behind `advice` models duct disease, which the paper's does not."""
    return "cholangitis" in (advice.probabilities or {})


def list_diagnoses(advice: Recommendation) -> list[CauseProbability]:
    """Return the differential or, for a gallbladder-only network, cholecystitis and then each other disease."""
    if covers_bile_duct(advice) and advice.differential:
        return list(advice.differential)
    probabilities = omit_background_cause(advice.probabilities or {})
    names = sorted(probabilities, key=lambda name: (name != TARGET_DISEASE, -probabilities[name]))
    return [CauseProbability(name, probabilities[name]) for name in names]
