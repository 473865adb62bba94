"""What the rules read from a network's probabilities. That of a disease which the network lacks is None."""

from collections.abc import Mapping

from msgspec import Struct

from cholewise_model.catalog.roles import DISEASE_ROLES, TARGET_DISEASE
from cholewise_model.decision.policy import Cutoffs

_NOT_ALTERNATIVES = frozenset(DISEASE_ROLES["work_up"] + DISEASE_ROLES["no_diagnosis"])


class Estimates(Struct, frozen=True, gc=False):
    cholecystitis: float
    pancreatitis: float | None
    duct_disease: float | None
    work_up: float  # an upper bound on the probability of any biliary or pancreatic disease
    alternative: str  # the likeliest named disease outside the work-up
    alternative_probability: float
    alternative_leads: bool
    alternative_likely: bool

    def may_have_duct_disease(self, min_probability: float) -> bool:
        """Return whether duct disease reaches `min_probability`, or the network cannot say."""
        return self.duct_disease is None or self.duct_disease >= min_probability


def summarize_probabilities(probabilities: Mapping[str, float], cutoffs: Cutoffs) -> Estimates:
    """Return the estimates for `probabilities`. `cutoffs` says when an alternative is likely."""
    work_up = [probabilities[name] for name in DISEASE_ROLES["work_up"] if name in probabilities]
    duct = [probabilities[name] for name in DISEASE_ROLES["duct"] if name in probabilities]
    alternatives = [(value, name) for name, value in probabilities.items() if name not in _NOT_ALTERNATIVES]
    probability, alternative = max(alternatives, default=(0.0, ""))
    return Estimates(
        cholecystitis=probabilities[TARGET_DISEASE],
        pancreatitis=probabilities.get("pancreatitis"),
        duct_disease=max(duct, default=None),
        work_up=min(1.0, sum(work_up)),
        alternative=alternative,
        alternative_probability=probability,
        alternative_leads=probability > max(work_up),
        alternative_likely=probability > cutoffs.other_diagnosis_over.value,
    )
