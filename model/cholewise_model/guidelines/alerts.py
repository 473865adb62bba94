"""The warnings and prompts that depend on the plan. Those that depend on the patient alone are in `triage`."""

import re
from collections.abc import Sequence
from typing import get_args

from cholewise_model.formatting import ACTION_LABELS, format_percent
from cholewise_model.guidelines.estimates import Estimates
from cholewise_model.guidelines.features import ClinicalFeatures, PregnancyStatus
from cholewise_model.guidelines.rules import Plan
from cholewise_model.recommendation import Alert, CareAction, CarePrompt

_MAX_LISTED_UNREAD = 3
# An HL7 field or segment, or a remedy. The stored reason is also the interface analyst's, and cannot be rewritten.
_INTERFACE_TERM = re.compile(r"\b(?:MSH|OBR|OBX|ORC|SPM|TXA)-\d|\bDSC says|\bsite file\b")
_CARE_ORDER = {action: index for index, action in enumerate(get_args(CareAction))}


def build_plan_alerts(patient: ClinicalFeatures, estimates: Estimates, plan: Plan) -> list[Alert]:
    alerts, indications = [], plan.indications
    if plan.irradiating_action and (alert := build_radiation_alert(patient.pregnancy, plan.irradiating_action)):
        alerts.append(alert)
    percent = format_percent(estimates.cholecystitis)
    if patient.refuted and patient.diagnosed:
        alerts.append(Alert("discordant_imaging", "The studies disagree on cholecystitis. Review them with radiology."))
    elif patient.refuted and indications.above_threshold:
        text = f"A study reads against cholecystitis, but the model gives it {percent}. Review it with radiology."
        alerts.append(Alert("discordant_imaging", text))
    elif indications.cholecystitis and not indications.above_threshold and not patient.diagnosed:
        text = f"Imaging indicates cholecystitis, but the model gives it {percent}. Review it with radiology."
        alerts.append(Alert("discordant_imaging", text))
    return alerts


def _omit_interface_detail(reason: str) -> str:
    """Return `reason`, or only the subject of a `subject: cause` whose cause is in the terms of the HL7 interface."""
    if match := _INTERFACE_TERM.search(reason):
        return reason[: match.start()].rpartition(": ")[0] or "part of a message could not be read"
    return reason.rstrip(".")


def build_unread_alerts(unread: Sequence[str]) -> list[Alert]:
    """Return one warning for the reasons `unread`, or none if there is no reason."""
    if not unread:
        return []
    reasons = list(dict.fromkeys(map(_omit_interface_detail, unread)))
    suffix = f"; and {len(reasons) - _MAX_LISTED_UNREAD} more" if len(reasons) > _MAX_LISTED_UNREAD else ""
    text = f"This advice leaves out a result, so read it yourself: {'; '.join(reasons[:_MAX_LISTED_UNREAD])}{suffix}."
    return [Alert("unread_result", text)]


def build_radiation_alert(pregnancy: PregnancyStatus, action: str) -> Alert | None:
    """Return the pregnancy warning for the irradiating `action`, or None if pregnancy is excluded."""
    if pregnancy.pregnant:
        text = f"The patient is recorded as pregnant, and the {ACTION_LABELS[action]} uses ionizing radiation."
    elif pregnancy.possible:
        text = f"Exclude pregnancy before the {ACTION_LABELS[action]}, which uses ionizing radiation."
    else:
        return None
    return Alert("pregnancy_not_excluded", text)


def add_surgical_review(care: tuple[CarePrompt, ...], patient: ClinicalFeatures, plan: Plan) -> tuple[CarePrompt, ...]:
    """Return `care` with a surgical review if surgery is advised, or imaging leaves cholecystitis possible."""
    if any(prompt.action == "surgical_review" for prompt in care):
        return care
    step = plan.next_step.action
    if plan.treatment.action in ("early_cholecystectomy", "drainage"):
        reason = "The gallbladder needs treatment in this admission."
    elif patient.diagnosed or patient.sign_count >= 2:
        reason = "Imaging suggests cholecystitis, whatever its probability."
    elif patient.sign_count and step in ("no_further_imaging", "await_result", "examine"):
        reason = "Imaging shows one sign of cholecystitis. Ask a surgeon before it is dismissed."
        if plan.indications.reactive_wall:
            reason = "The gallbladder sign is probably reactive: ask a surgeon only if pain or fever persists."
    elif plan.indications.above_threshold and patient.has_gallbladder and patient.biliary_signs and patient.systemic:
        reason = "Cholecystitis is likely and the patient is systemically ill: tell a surgeon while imaging is done."
    else:
        return care
    return tuple(sorted((*care, CarePrompt("surgical_review", reason)), key=lambda item: _CARE_ORDER[item.action]))
