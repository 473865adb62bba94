"""Sentences that describe the difference between two recommendations."""

from collections.abc import Iterator
from functools import partial

from cholewise_model.evidence.findings import get_display_definition
from cholewise_model.formatting import (
    ACTION_LABELS,
    format_finding,
    format_percent,
    format_value,
    lowercase_label,
    omit_background_cause,
)
from cholewise_model.inference.network import Network, load_network
from cholewise_model.recommendation import Recommendation

_MIN_REPORTED_CHANGE = 0.05  # other diseases are mentioned only when they move this far


def changes(before: Recommendation, after: Recommendation, network: Network | None = None) -> list[str]:
    """Describe changed urgency, actions, warnings, probabilities and findings. `network` supplies labels and units."""
    if before.status != after.status:
        sentence = "Advice is now available." if after.status == "ready" else "The earlier advice no longer stands."
        return [sentence, *_describe_urgency(before, after)]
    return list(_describe_differences(before, after, network or load_network()))


def _describe_urgency(before: Recommendation, after: Recommendation) -> Iterator[str]:
    if before.urgency and after.urgency and before.urgency != after.urgency:
        yield f"The urgency changed from {before.urgency} to {after.urgency}."


def _describe_differences(before: Recommendation, after: Recommendation, network: Network) -> Iterator[str]:
    get_node = partial(get_display_definition, network)
    for field_label, old, new in (
        ("next step", before.next_step, after.next_step),
        ("treatment", before.treatment, after.treatment),
    ):
        if old and new and old.action != new.action:
            yield f"The {field_label} changed from “{ACTION_LABELS[old.action]}” to “{ACTION_LABELS[new.action]}”."

    yield from _describe_urgency(before, after)
    old_codes, new_codes = ([warning.code for warning in advice.warnings or ()] for advice in (before, after))
    yield from (f"New warning: {code.replace('_', ' ')}." for code in new_codes if code not in old_codes)
    yield from (f"Warning lifted: {code.replace('_', ' ')}." for code in old_codes if code not in new_codes)

    for name, new_probability in omit_background_cause(after.probabilities or {}).items():
        old_probability = (before.probabilities or {}).get(name, new_probability)
        old_text, new_text = format_percent(old_probability), format_percent(new_probability)
        change = new_probability - old_probability
        if old_text != new_text and (name == "cholecystitis" or abs(change) >= _MIN_REPORTED_CHANGE):
            yield f"{get_node(name).label} {'rose' if change > 0 else 'fell'} from {old_text} to {new_text}."

    old_evidence, new_evidence = before.evidence or {}, after.evidence or {}
    if added := [
        format_finding(get_node(name), item.value) for name, item in new_evidence.items() if name not in old_evidence
    ]:
        yield f"New: {'; '.join(added)}."
    for name, item in old_evidence.items():
        if name not in new_evidence:
            yield f"No longer recorded: {lowercase_label(get_node(name).label)}."
        elif new_evidence[name].value != item.value:
            values = (format_value(get_node(name), value) for value in (item.value, new_evidence[name].value))
            yield f"{get_node(name).label} changed from {' to '.join(values)}."

    if before.model != after.model:
        yield "The model has changed."
    if before.policy_sha256 != after.policy_sha256:
        yield "The site's policy has changed."
    if (before.rules_version or 1) != (after.rules_version or 1):
        yield "The guideline rules have changed."
