"""Display text for probabilities, findings and actions."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from cholewise_model.catalog import ACTIONS, DISEASES
from cholewise_model.evidence.case import Value
from cholewise_model.evidence.values import Definition

ACTION_LABELS = {name: action.label for name, action in ACTIONS.items()}
ALWAYS_UNMODELED_DISEASES = "infarction, aneurysm or ectopic pregnancy"
UNMODELED_DISEASES = f"cholangitis, pancreatitis, {ALWAYS_UNMODELED_DISEASES}"  # by a gallbladder-only network
BACKGROUND_CAUSE = "unknown_cause"
_CAUSE_LABELS = {
    **{name: disease.label for name, disease in DISEASES.items()},
    "choledocholithiasis": "Uncomplicated duct stone",  # as a cause, it excludes cholangitis and pancreatitis
    "nonspecific": "Nonspecific pain",
    "other": "Another disease",
    "pancreatitis_other": "Pancreatitis without stones",
}
_PERCENTS = ("<1%", *(f"{percent}%" for percent in range(1, 100)), ">99%")
# The labels that are not noun phrases, and so cannot follow "no".
_NEGATED_LABELS = {
    "gallbladder removed": "gallbladder not removed",
    "pregnant": "not pregnant",
    "unfit for surgery": "fit for surgery",
    "radiologist reports cholecystitis": "radiologist does not report cholecystitis",
}


def format_percent(probability: float) -> str:
    """Format `probability` as an integer percentage, using `<1%` and `>99%` at the extremes."""
    return _PERCENTS[int(probability * 100 + 0.5)]


def omit_background_cause(probabilities: Mapping[str, float]) -> dict[str, float]:
    """Return `probabilities` without the background cause, which is usually high and would look like a diagnosis."""
    return {name: probability for name, probability in probabilities.items() if name != BACKGROUND_CAUSE}


def format_code(code: str | None) -> str:
    """Return the label of an action, or any other `code` as capitalized words."""
    return ACTION_LABELS.get(code or "") or (code or "").replace("_", " ").capitalize()


def format_cause(cause: str) -> str:
    """Return the label of an entry of the differential."""
    return _CAUSE_LABELS.get(cause) or format_code(cause)


def format_list(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


@lru_cache(maxsize=512)
def lowercase_label(label: str) -> str:
    """Lowercase the first letter of `label`, unless it starts with an abbreviation or a proper name."""
    return (
        label
        if label[:2].isupper() or label.startswith(("Murphy", "Glasgow", "PaO2"))
        else label[:1].lower() + label[1:]
    )


def format_value(definition: Definition, value: Value) -> str:
    """Format `value` for display, as in `38.6 °C`, `probable` or `present (20%)`."""
    if isinstance(value, dict):
        return ", ".join(f"{format_value(definition, state)} ({value[state]:.0%})" for state in value)
    if definition.measure and isinstance(value, str) and value.startswith(("<", ">")):
        return f"{value} {definition.measure.unit}"
    if isinstance(value, str):
        return re.sub(r"(?<=\d)_(?=\d)", "–", value).replace("_", " ") if "_" in value else value
    value = round(value, 2) or value  # a unit conversion leaves many decimal places
    return f"{value:g} {definition.measure.unit}" if definition.measure else f"{value:g}"


def _negate_label(label: str) -> str:
    if label.startswith("positive "):
        return label.replace("positive ", "negative ", 1)
    return _NEGATED_LABELS.get(label, f"no {label}")


def format_finding(definition: Definition, value: Value) -> str:
    """Format a finding for use in a sentence, as in `guarding`, `no vomiting` or `white count 12.6 ×10³/µL`."""
    label = lowercase_label(definition.label)
    if value == "present":
        return label
    if value == "absent":
        return _negate_label(label)
    if value == "probable":
        return f"{label} (probable)" if label in _NEGATED_LABELS else f"probable {label}"
    if isinstance(value, dict) and list(value) == ["present"]:
        return f"{label} ({value['present']:.0%} likely)"
    text = format_value(definition, value)
    if definition.kind == "demographic" and isinstance(value, str) and not definition.measure:
        return f"{text} {label}"
    return f"{label} {text}" if definition.measure else f"{label} ({text})"
