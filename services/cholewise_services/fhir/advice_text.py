"""A recommendation as plain text, for a card's detail and for a RiskAssessment."""

from typing import NamedTuple

from cholewise_model.formatting import format_cause, format_list, format_percent, lowercase_label
from cholewise_model.guidelines.labels import CARE_LABELS, SCORE_LABELS, format_score
from cholewise_model.recommendation import Recommendation
from cholewise_services.fhir import terms

_LISTED_CAUSE_COUNT = 3
_LISTED_LAB_COUNT = 4


class Paragraph(NamedTuple):
    heading: str
    body: str

    def format_text(self) -> str:
        return terms.collapse_whitespace(f"{self.heading} {self.body}")


def needs_attention(advice: Recommendation) -> bool:
    """Return whether `advice` has a warning or is not routine. Withheld advice can be either."""
    return bool(advice.warnings) or advice.urgency in ("urgent", "immediate")


def describe_alerts(advice: Recommendation) -> list[Paragraph]:
    """Return the warnings, then the urgency."""
    paragraphs = [Paragraph("Warning:", warning.text) for warning in advice.warnings or ()]
    if advice.urgency and advice.urgency_reason:
        paragraphs.append(Paragraph("Urgency:", advice.urgency_reason))
    return paragraphs


def describe_plan(advice: Recommendation) -> list[Paragraph]:
    """Return the care prompts, the next step, the laboratory tests to draw and the treatment."""
    paragraphs = [Paragraph(f"{CARE_LABELS[prompt.action]}.", prompt.reason) for prompt in advice.care or ()]
    if step := advice.next_step:
        paragraphs.append(Paragraph(f"Next step: {terms.format_action(step.action)}.", step.reason))
        if labs := [lowercase_label(terms.get_label(name)) for name in list_labs(advice)]:
            paragraphs.append(Paragraph("Blood tests:", f"{format_list(labs)}."))
    if treatment := advice.treatment:
        paragraphs.append(Paragraph(f"Treatment: {terms.format_treatment(treatment)}.", treatment.reason))
    return paragraphs


def describe_grounds(advice: Recommendation) -> list[Paragraph]:
    """Return the leading causes, the scores that are met or raised, and the explanation or the reason for none."""
    paragraphs = []
    if causes := list_leading_causes(advice):
        paragraphs.append(Paragraph("Differential:", f"{', '.join(causes)}."))
    paragraphs += [
        Paragraph(f"{SCORE_LABELS[name]}:", f"{format_score(name, score)}.")
        for name, score in (advice.scores or {}).items()
        if score.result in ("definite", "suspected", "high", "intermediate")
    ]
    if advice.explanation:
        paragraphs.append(Paragraph("Why:", advice.explanation.summary))
    else:
        paragraphs.append(Paragraph(f"No advice ({advice.status.replace('_', ' ')}):", advice.reason or ""))
    return paragraphs


def list_labs(advice: Recommendation) -> tuple[str, ...]:
    return advice.next_step.labs[:_LISTED_LAB_COUNT] if advice.next_step else ()


def list_leading_causes(advice: Recommendation) -> list[str]:
    """Return the likeliest causes, as in `Cholangitis 91%`.

    The list is empty under a network without duct disease, which assigns that probability to unrelated causes.
    """
    if "cholangitis" not in (advice.probabilities or {}):
        return []
    leading = (advice.differential or ())[:_LISTED_CAUSE_COUNT]
    return [f"{format_cause(entry.cause)} {format_percent(entry.probability)}" for entry in leading]


def format_disclaimer(advice: Recommendation) -> str:
    model = f"Model {advice.model.name}, version {advice.model.version}. " if advice.model else ""
    return f"{model}{'It' if model else 'Cholewise'} has not been clinically validated."
