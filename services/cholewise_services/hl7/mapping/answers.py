"""Maps coded findings: an OBX that answers a yes/no question, or whose value names the finding."""

import re

from cholewise_model.catalog import FINDINGS, QUANTITIES
from cholewise_model.evidence.case import Finding
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.complaints import (
    ENROLLING,
    MAX_SOURCE_LENGTH,
    Mentions,
    build_bedside_findings,
    collect_mentions,
)
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.measurements import parse_measurements
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.mapped_message import UnusableValueError, quote_value
from cholewise_services.terminology.studies import Study
from cholewise_services.terminology.vocabulary import ANSWERS, ASSERTION_TYPES, YES_NO

TEXT_TYPES = frozenset(("TX", "FT", "ST", ""))
_ASSERTION_DISPLAY = re.compile(
    r"\b(?:(chief complaint|presenting complaint|reason for visit)|symptoms?|signs?|findings?|impression)\b"
)
_NOT_CURRENT = re.compile(
    r"famil|histor|prior|previous|past|deni|absent|negative|\bno\b|allerg|reaction|adverse|vital|rule|warning|onset|associated"
)
# A disease reported by an examination is that examination's finding. Elsewhere it is only a diagnosis.
_STUDY_FINDINGS: dict[tuple[str, Study | None], str] = {
    ("gallstones", "ultrasound"): "us_gallstones",
    ("gallstones", "ct"): "ct_gallstones",
    ("gallstones", "mri"): "mri_gallstones",
    ("choledocholithiasis", "ultrasound"): "us_cbd_stone",
    ("choledocholithiasis", "ct"): "ct_cbd_stone",
    ("choledocholithiasis", "mri"): "mri_cbd_stone",
    ("pancreatitis", "ct"): "ct_pancreatitis",
    ("appendicitis", "ct"): "ct_appendicitis",
    ("small_bowel_obstruction", "ct"): "ct_bowel_obstruction",
    ("diverticulitis", "ct"): "ct_diverticulitis",
}


def get_assertion_type(concept: Concept) -> str:
    """Return `complaint`, `finding` or `history` if `concept` is a generic code whose OBX-5 names the finding."""
    if concept.names or concept.ignored:
        return next((concept_name for concept_name in concept.names if concept_name in ASSERTION_TYPES), "")
    name = concept.display[:200].lower()
    match = _ASSERTION_DISPLAY.search(name)
    return "" if not match or _NOT_CURRENT.search(name) else "complaint" if match[1] else "finding"


def parse_answer(context: MappingContext, obx: Segment, concept: Concept) -> str:
    """Return the reading in OBX-5 for the question `concept`, or `unstated`. Raise `UnusableValueError` if invalid."""
    raw_value = obx.get_raw(5)
    repetitions = [repetition.split("^") for repetition in raw_value[:500].split("~")]
    # Components 1, 2, 4 and 5 are the codes and their labels.
    words = [obx.decode_value(part).upper().rstrip(".") for parts in repetitions for part in parts[0:2] + parts[3:5]]
    readings = {reading for word in words if (reading := context.site.answers.get(word) or ANSWERS.get(word))}
    if not readings and concept.names == (answer := context.resolve_concept(raw_value)).names and not answer.common:
        return "present"  # the finding's own code as the answer
    if not readings and concept.names == ("pregnant",) and "PREGNANT" in words:
        return "present"
    if len(readings) != 1:
        cause = "contradicts itself" if readings else "is not a yes or a no; add it to `answers` in the site file"
        value = quote_value(obx.decode_value(raw_value))
        raise UnusableValueError("bad_value", f"OBX-5 (observation value) {value} {cause}")
    return readings.pop()


def parse_obx_value(
    context: MappingContext, study: Study | None, obx: Segment, concept: Concept, quantity: str, assertion_type: str
) -> tuple[dict[str, Finding], Mentions]:
    """Return the findings in OBX-5 and the concepts that it mentions. Raise `UnusableValueError` if it is invalid."""
    if assertion_type == "complaint":
        text = obx.get_text(5) if obx.get(2).upper() in TEXT_TYPES and "^" not in obx.get_raw(5) else ""
        mentions = collect_mentions(context, context.resolve_concepts(obx.get_raw(5)), text)
        return _build_findings(mentions, None) | build_bedside_findings(mentions), mentions
    if assertion_type:
        mentions = _parse_assertions(context, obx, assertion_type)
        return _build_findings(mentions, study), mentions
    proxy_for = quantity and QUANTITIES[quantity].proxy_for
    if quantity and not (proxy_for in YES_NO and obx.get(5).upper() in ANSWERS):
        return parse_measurements(context, obx, concept, quantity), {}
    reading = parse_answer(context, obx, concept)
    names = (proxy_for,) if proxy_for else concept.names
    if concept.common and study == "ultrasound" and concept.code.upper() in ("MURPHY", "MURPHYS"):
        names = ("us_murphy",)  # the sonographer's own sign
    # "No" to a code for two things together, such as stones with cholecystitis, negates neither of them.
    if reading == "unstated" or (reading == "absent" and len(names) > 1):
        return {}, {}
    source_text = f"{concept.display or concept.code}: {obx.get(5, 2) or obx.get(5)}"
    mentions = dict.fromkeys(names, Finding(reading, source_text[:MAX_SOURCE_LENGTH]))
    return _build_findings(mentions, study), mentions


def _parse_assertions(context: MappingContext, obx: Segment, assertion_type: str) -> Mentions:
    """Return the concepts that are coded in OBX-5 of a `finding` or `history` observation."""
    mentions = {}
    for value in context.resolve_concepts(obx.get_raw(5)):
        if not value.names and value.system:
            context.add_unmapped_code(value)
        mention = Finding("present", (value.display or value.code)[:MAX_SOURCE_LENGTH])
        for concept_name in value.names:
            if assertion_type == "finding":
                mentions[concept_name] = mention
            elif concept_name in ("gallbladder_absent", "cholecystectomy"):
                mentions["gallbladder_absent"] = mention
    return mentions


def _build_findings(mentions: Mentions, study: Study | None) -> dict[str, Finding]:
    findings = {}
    for concept_name, mention in mentions.items():
        is_reported = concept_name == "cholecystitis" and study
        name = "reported_cholecystitis" if is_reported else _STUDY_FINDINGS.get((concept_name, study), concept_name)
        if name in YES_NO:
            findings[name] = mention
    return findings


def is_question(concept: Concept) -> bool:
    return any(concept_name in YES_NO or concept_name in ENROLLING for concept_name in concept.names)


def infer_study(findings: dict[str, Finding], study: Study | None) -> Study | None:
    """Return the examination that produces `findings`, if any."""
    examination = next(filter(None, (FINDINGS[name].examination for name in findings)), None)
    return examination or (study if "reported_cholecystitis" in findings else None)
