"""Maps the coded diagnoses (DG1) and procedures (PR1) of a visit."""

from cholewise_model.catalog import PROCEDURES
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Diagnosis, Procedure, Result
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.segment_groups import PatientGroup
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.outcomes import resolve_diseases


def resolve_coded_field(context: MappingContext, segment: Segment) -> Concept:
    """Resolve field 3 of a DG1 or PR1, taking the coding system from field 2 as older HL7 versions send it."""
    field = segment.get_raw(3).partition("~")[0]
    parts = field.split("^", 3)
    if len(parts) < 3 or not parts[2]:
        # With no coding system, a diagnosis code that starts with a letter is ICD-10.
        default_system = "I10" if segment.fields[0] == "DG1" and field[:1].isalpha() else ""
        system = segment.get_raw(2).partition("^")[0] or default_system
        field = "^".join([parts[0], "".join(parts[1:2]), system, *parts[3:]])
    return context.resolve_concept(field)


def map_outcome(context: MappingContext, concepts: list[Concept], observed_at: str) -> None:
    for concept in concepts:
        if not concept.names:
            context.add_unmapped_code(concept)
    if diseases := resolve_diseases(concepts):
        codes = tuple(dict.fromkeys(concept.code for concept in concepts))
        context.emit_observation(Diagnosis(diseases=diseases, codes=codes, observed_at=observed_at, **context.origin))


def map_procedures(context: MappingContext, patient: PatientGroup, observed_at: str) -> None:
    admitted = context.parse_timestamp(patient.pv1, 44)
    for pr1 in patient.procedures:
        concept = resolve_coded_field(context, pr1)
        if not concept.names:
            context.add_unmapped_code(concept)
        name = next((name for name in concept.names if name in PROCEDURES), None)
        if pr1.get(20).upper() == "D" or not name:
            continue
        is_cholecystectomy = name == "cholecystectomy"
        performed = context.parse_timestamp(pr1, 5)
        performed_at = performed.utc if performed else observed_at
        if performed and admitted and performed.date < admitted.date:  # before this encounter: history, not a treatment
            if is_cholecystectomy:
                findings = {"gallbladder_absent": Finding("present", (concept.display or concept.code)[:300])}
                key = context.build_key("PR1")
                context.emit_observation(Result(key=key, findings=findings, observed_at=performed_at, **context.origin))
            continue
        treatment = "early_cholecystectomy" if is_cholecystectomy else name
        procedure = Procedure(treatment=treatment, code=concept.code, observed_at=performed_at, **context.origin)
        context.emit_observation(procedure)
