"""A card's summary: the most urgent acts first, then as much of the rest as fits in one line."""

from typing import NamedTuple

from cholewise_model.formatting import format_percent, lowercase_label
from cholewise_model.guidelines.labels import CARE_LABELS
from cholewise_model.recommendation import CareAction, Recommendation
from cholewise_services.fhir import terms
from cholewise_services.fhir.advice_text import list_leading_causes

MAX_SUMMARY_LENGTH = 139
_PREFIXES = {"immediate": "Immediate", "urgent": "Urgent"}
_FIRST_CARE: tuple[CareAction, ...] = ("resuscitation", "antibiotics", "biliary_drainage", "surgical_review")
# A child has warnings but no care prompts.
_CARE_BY_WARNING: dict[str, CareAction] = {
    "shock": "resuscitation",
    "perforation": "surgical_review",
    "peritonitis": "surgical_review",
}


class _Part(NamedTuple):
    priority: int  # the lowest is the last to be omitted
    text: str
    is_act: bool = False


def format_chart_summary(advice: Recommendation) -> str:
    urgent_acts, planned_acts = _list_urgent_acts(advice), _list_planned_acts(advice)
    other_care = [prompt.action for prompt in advice.care or () if prompt.action not in _FIRST_CARE]
    parts = [_Part(min(index, 2), act, True) for index, act in enumerate(urgent_acts + planned_acts)]
    parts += [_Part(5, lowercase_label(CARE_LABELS[action]), True) for action in other_care]
    return _join_parts(advice, [*parts, *_list_warnings(advice), _Part(4, _format_diagnosis(advice))])


def format_order_summary(advice: Recommendation, headline: str) -> str:
    """Return the summary of a card about a draft order, on which `headline` comments."""
    parts = [_Part(3 if index else 0, act, True) for index, act in enumerate(_list_urgent_acts(advice))]
    return _join_parts(advice, [*parts, *_list_warnings(advice), _Part(2, headline)])


def format_ended_summary(advice: Recommendation) -> str:
    parts = [_Part(0, "This encounter has ended."), *_list_warnings(advice), _Part(4, _format_diagnosis(advice))]
    return _join_parts(advice, parts)


def _list_urgent_acts(advice: Recommendation) -> list[str]:
    warned = {_CARE_BY_WARNING[item.code] for item in advice.warnings or () if item.code in _CARE_BY_WARNING}
    actions = warned.union(prompt.action for prompt in advice.care or ())
    labels = {action: lowercase_label(CARE_LABELS[action]) for action in actions}
    if advice.treatment and advice.treatment.action == "ercp":
        labels["biliary_drainage"] = terms.format_treatment(advice.treatment)
    acts = [labels[action] for action in _FIRST_CARE if action in labels]
    if "surgical_review" in warned:  # perforation and peritonitis: only resuscitation precedes the surgeon
        acts.insert(int("resuscitation" in labels), acts.pop())
    if not acts and (advice.urgency == "immediate" or (advice.urgency == "urgent" and not advice.next_step)):
        return ["assess at the bedside"]
    return acts


def _list_planned_acts(advice: Recommendation) -> list[str]:
    """Return the next step while imaging continues, and afterwards the treatment."""
    step, treatment = advice.next_step, advice.treatment
    if not step or not treatment:
        return []
    if step.action != "no_further_imaging":
        return [terms.format_action(step.action)]
    # "Observe" is about the gallbladder, and would mislead beside an urgent condition. ERCP is an urgent act.
    if treatment.action == "ercp" or (treatment.action == "observe" and advice.urgency in _PREFIXES):
        return [] if _list_urgent_acts(advice) else ["assess at the bedside"]
    return [terms.format_treatment(treatment)]


def _list_warnings(advice: Recommendation) -> list[_Part]:
    pregnancy = (advice.evidence or {}).get("pregnant")
    parts = []
    for index, warning in enumerate(advice.warnings or ()):
        if warning.code != "pregnancy_not_excluded":
            parts.append(_Part(6 if index else 3, terms.HEADLINES[warning.code]))
        elif pregnancy and pregnancy.state == "present":
            parts.append(_Part(1, "The patient is pregnant."))
        else:
            parts.append(_Part(1, terms.HEADLINES[warning.code]))
    return parts


def _format_diagnosis(advice: Recommendation) -> str:
    if causes := list_leading_causes(advice):
        return f"{causes[0]}."
    probability = (advice.probabilities or {}).get("cholecystitis")
    return "" if probability is None else f"Cholecystitis {format_percent(probability)}."


def _join_parts(advice: Recommendation, parts: list[_Part]) -> str:
    """Join `parts` in their order, omitting by priority those that would exceed `MAX_SUMMARY_LENGTH`."""

    def format_parts(included: list[_Part]) -> str:
        acts = ", ".join(part.text for part in parts if part in included and part.is_act)
        lead = [f"{_PREFIXES.get(advice.urgency or '', 'Next')}: {acts}."] if acts else []
        return " ".join(lead + [part.text for part in parts if part in included and not part.is_act and part.text])

    included: list[_Part] = []
    for part in sorted(parts, key=lambda item: item.priority):
        if len(format_parts([*included, part])) <= MAX_SUMMARY_LENGTH:
            included.append(part)
    return format_parts(included)
