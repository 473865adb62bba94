"""Maps complaints, working diagnoses and reasons for study, coded or as short free text."""

from msgspec.structs import replace

from cholewise_model.catalog import FINDINGS
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Enrollment
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.terminology.complaints import MAX_TEXT_LENGTH, parse_complaint
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.vocabulary import DISEASES, YES_NO

Mentions = dict[str, Finding]
"""Concept names, each with its value and source text."""

MAX_SOURCE_LENGTH = 300
_SYMPTOMS = ("abdominal_pain", "ruq_pain", "epigastric_pain", "rlq_pain", "llq_pain", "jaundice")
ENROLLING = frozenset((*DISEASES, *_SYMPTOMS)) - {"hepatitis", "renal_colic"}  # both are common without abdominal pain
_BEDSIDE = frozenset(name for name in YES_NO if FINDINGS[name].kind == "bedside") | {"symptom_hours"}


def collect_mentions(context: MappingContext, concepts: list[Concept], text: str = "") -> Mentions:
    """Return the mentions in `concepts` and `text`. A code outranks words, and an unlisted code is counted."""
    mentions = _parse_text(context, text)
    for concept in concepts:
        if concept.local and concept.ignored:
            continue
        display = concept.display or concept.code
        in_words = _parse_text(context, display)
        if concept.display and not concept.names and concept.code != concept.display:
            in_words = _parse_text(context, concept.code) | in_words
        coded = {name: Finding("present", display[:MAX_SOURCE_LENGTH]) for name in concept.names}
        coded.pop("symptom_hours", None)  # a code gives no number
        mentions = in_words | mentions | coded
        if concept.system and not concept.names:  # without a coding system it is free text, which may name the patient
            context.add_unmapped_code(replace(concept, display=""))
    return mentions


def _parse_text(context: MappingContext, text: str) -> Mentions:
    if len(text) > MAX_TEXT_LENGTH:
        context.add_problem("long_complaint", f"A complaint is not read past {MAX_TEXT_LENGTH:,} characters")
    values = parse_complaint(text, context.site.enrollment.phrases) if text else ()
    return {name: Finding(value, text[:MAX_SOURCE_LENGTH]) for name, value in values}


def collect_field_mentions(context: MappingContext, segment: Segment, field: int) -> Mentions:
    return collect_mentions(context, context.resolve_concepts(segment.get_raw(field)))


def build_bedside_findings(mentions: Mentions) -> dict[str, Finding]:
    return {name: replace(finding, from_complaint=True) for name, finding in mentions.items() if name in _BEDSIDE}


def emit_enrollment(context: MappingContext, mentions: Mentions, observed_at: str) -> bool:
    asserted = (name for name, mention in mentions.items() if mention.value in ("present", "probable"))
    if name := next((name for name in asserted if name in ENROLLING), None):
        reason = mentions[name].text
        context.emit_observation(Enrollment(by="complaint", reason=reason, observed_at=observed_at, **context.origin))
    return name is not None
