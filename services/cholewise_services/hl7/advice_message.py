"""Advice as an HL7 v2.5.1 ORU^R01. docs/outbound.md specifies the message."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from cholewise_model.formatting import format_cause, format_code, format_list, format_percent
from cholewise_model.recommendation import Recommendation
from cholewise_services.hl7.er7 import escape
from cholewise_services.hl7.mapping.mapper import OUTBOUND_CODING_SYSTEM
from cholewise_store.repositories.encounters import Encounter

_OBSERVATIONS = {
    "URGENCY": "Urgency",
    "WARNINGS": "Warnings",
    "CARE": "Care not to wait with",
    "NEXT_STEP": "Next step",
    "TREATMENT": "Treatment to discuss",
    "DIAGNOSIS": "Most probable cause",
}
_WITHDRAWAL = "The earlier advice for this visit is withdrawn. Do not rely on it."
_DISCLAIMER = "Decision support from Cholewise. It is not clinically validated, and does not replace clinical judgment."
_DIFFERENTIAL_LENGTH = 3
# Many receivers accept only ASCII, so UTF-8 is declared only for a name or identifier that needs it.
_TO_ASCII = str.maketrans(
    {"°": "", "×": "x", "µ": "u", "³": "^3", "≥": ">=", "≤": "<=", "–": "-", "—": "-", "’": "'", "“": '"', "”": '"'}
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def build_advice_message(
    control_id: str, created_at: str, encounter: Encounter, advice: Recommendation | None, *, is_first: bool
) -> bytes:
    """Return the message for `advice`, or the withdrawal of the earlier advice if it is None.

    Every version of an encounter's report has the same order number and OBX segments, so each replaces the last whole.
    """
    time, status = datetime.fromisoformat(created_at).strftime("%Y%m%d%H%M%S%z"), "F" if is_first else "C"
    family_name, _, given_name = encounter.name.partition(", ")
    authority = _escape_text(encounter.authority)
    segments = [
        _build_segment(
            "PID",
            {
                1: "1",
                3: f"{_escape_text(encounter.mrn)}^^^{authority}^MR",
                5: f"{_escape_text(family_name)}^{_escape_text(given_name)}".rstrip("^") or '""',
                7: (encounter.birth_date or "").replace("-", ""),
                8: {"female": "F", "male": "M"}.get(encounter.sex or "", ""),
                18: _escape_text(encounter.account or ""),
            },
        ),
        _build_segment("PV1", {1: "1", 2: "U", 19: _escape_text(encounter.visit or "")}),
        _build_segment(
            "OBR",
            {1: "1", 3: f"CW{encounter.id}^CHOLEWISE", 4: _format_code("ADVICE", "Biliary work-up advice")}
            | {7: time, 22: time, 25: status},
        ),
    ]
    values = _collect_values(advice) if advice else {}
    flag = {"immediate": "AA", "urgent": "A"}.get(advice.urgency or "", "") if advice else ""
    for code, name in _OBSERVATIONS.items():
        value = "~".join(_format_code(*item) for item in values.get(code) or [("none", "None")]) if advice else '""'
        fields = {2: "CWE", 3: _format_code(code, name), 5: value, 8: flag if code == "URGENCY" else ""}
        segments.append(_build_segment("OBX", {1: str(len(segments) - 2), **fields, 11: status if advice else "D"}))
    lines = _iter_text_lines(advice, is_first) if advice else [_WITHDRAWAL]
    text = "\\.br\\".join(_escape_text(line.translate(_TO_ASCII)) for line in lines)
    fields = {1: str(len(segments) - 2), 2: "FT", 3: _format_code("TEXT", "Advice"), 5: text, 11: status}
    body = "\r".join([*segments, _build_segment("OBX", fields), ""])
    charset = "" if body.isascii() else "||||||UNICODE UTF-8"
    header = f"MSH|^~\\&|CHOLEWISE|{authority}||{authority}|{time}||ORU^R01^ORU_R01|{control_id}|P|2.5.1{charset}"
    return f"{header}\r{body}".encode(errors="replace")


def _collect_values(advice: Recommendation) -> dict[str, list[tuple[str, str]]]:
    """Return the codes and labels of each coded observation."""

    def label_codes(codes: Iterable[str]) -> list[tuple[str, str]]:
        return [(code, format_code(code)) for code in dict.fromkeys(codes)]

    return {
        "URGENCY": label_codes([advice.urgency] if advice.urgency else []),
        "WARNINGS": label_codes(warning.code for warning in advice.warnings or ()),
        "CARE": label_codes(prompt.action for prompt in advice.care or ()),
        "NEXT_STEP": label_codes([advice.next_step.action] if advice.next_step else []),
        "TREATMENT": label_codes([advice.treatment.action] if advice.treatment else []),
        "DIAGNOSIS": [(item.cause, format_cause(item.cause)) for item in (advice.differential or ())[:1]],
    }


def _iter_text_lines(advice: Recommendation, is_first: bool) -> Iterator[str]:
    if advice.urgency:
        yield f"{advice.urgency.upper()}. {advice.urgency_reason or ''}".strip()
    yield from (f"Warning: {warning.text}" for warning in advice.warnings or ())
    yield from (f"Care: {prompt.reason}" for prompt in advice.care or ())
    if advice.reason:
        yield advice.reason
    if step := advice.next_step:
        yield f"Next step: {format_code(step.action)}. {step.reason}"
    if treatment := advice.treatment:
        yield f"Treatment{', for now' * treatment.provisional}: {format_code(treatment.action)}. {treatment.reason}"
    if causes := (advice.differential or ())[:_DIFFERENTIAL_LENGTH]:
        listed = format_list([f"{format_cause(item.cause)} {format_percent(item.probability)}" for item in causes])
        yield f"Most probable causes at the time of this advice: {listed}."
    if not is_first:
        yield "This replaces the earlier advice for this visit."
    yield _DISCLAIMER


def _escape_text(text: str) -> str:
    return escape(_CONTROL.sub(" ", text))


def _format_code(code: str, label: str) -> str:
    return f"{_escape_text(code)}^{_escape_text(label)}^{OUTBOUND_CODING_SYSTEM}"


def _build_segment(name: str, fields: dict[int, str]) -> str:
    return "|".join([name, *(fields.get(number, "") for number in range(1, max(fields) + 1))]).rstrip("|")
