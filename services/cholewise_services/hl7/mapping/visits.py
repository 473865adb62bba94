"""Maps ADT events, the reason for the visit, diagnoses and procedures."""

from cholewise_model.evidence.observations import Result, Visit
from cholewise_services.hl7.er7 import NULL, Segment
from cholewise_services.hl7.mapping import coding, complaints, identity
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.segment_groups import PatientGroup
from cholewise_services.hl7.timestamps import Timestamp
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.mapped_message import MAX_ID_LENGTH

_CANCELLED = {"A01": False, "A04": False, "A05": False, "A11": True, "A23": True, "A38": True}
_UNDOING = ("A11", "A12", "A13", "A23", "A38")  # EVN-6 of these is the time of the event that they undo
_NOT_DISCHARGING = ("A01", "A04", "A05", "A14", "A16", "A25")  # PV1-45 of these is only an expected time


def get_event_time(context: MappingContext, evn: Segment, event: str) -> str:
    occurred = [] if event in _UNDOING else [(evn, 6)]
    return context.get_timestamp(*occurred, (evn, 2), (context.message.header, 7))


def map_visit(context: MappingContext, patient: PatientGroup, event: str, observed_at: str) -> None:
    pv1 = patient.pv1
    admitted = context.parse_timestamp(pv1, 44)
    if not admitted and event in ("A01", "A04"):
        admitted = Timestamp(observed_at, context.to_local_date(observed_at), context.zone)
    discharged: str | None = None
    if event == "A13" or (pv1.get_raw(45) == NULL and event != "A03"):
        discharged = ""
    elif event == "A03":
        discharged = context.find_timestamp((pv1, 45), (context.message.header, 7)) if pv1.get(45) else ""
        discharged = discharged or observed_at
    elif pv1.get_raw(45) and event not in _NOT_DISCHARGING:
        discharged = context.find_timestamp((pv1, 45)) or None
    raw_location = pv1.get_raw(3)
    components = raw_location.split("^", 3)[:3]
    location = " ".join(filter(None, (pv1.decode_value(part.partition("&")[0]) for part in components)))
    visit = Visit(
        event=event,
        admitted_at=admitted.utc if admitted else None,
        admitted_on=admitted.date if admitted else None,
        discharged_at=discharged,
        cancelled=_CANCELLED.get(event),
        location=location[:MAX_ID_LENGTH] or ("" if raw_location == NULL else None),
        prior_numbers=identity.list_prior_numbers(context, patient) if event in ("A06", "A07") else (),
        observed_at=observed_at,
        **context.origin,
    )
    context.emit_observation(visit)


def map_reasons(context: MappingContext, patient: PatientGroup, event: str, observed_at: str) -> None:
    """Map PV2-3 and DG1. A final diagnosis is an outcome: it neither enrolls nor counts as evidence."""
    final_diagnoses: list[Concept] = []
    working_mentions: complaints.Mentions = {}
    has_working_diagnosis = False
    is_discharged = event == "A03" or context.type in ("BAR", "DFT") or (event == "A08" and bool(patient.pv1.get(45)))
    for dg1 in patient.diagnoses:
        concept = coding.resolve_coded_field(context, dg1)
        diagnosis_type = dg1.get(6).upper()
        is_working = diagnosis_type in ("A", "W", "ADMITTING", "WORKING")
        is_final = diagnosis_type in ("F", "FINAL", "D", "DD", "DISCHARGE") or (is_discharged and not is_working)
        has_working_diagnosis = has_working_diagnosis or not is_final
        if dg1.get(21).upper() == "D":  # deleted
            continue
        if is_final:
            final_diagnoses.append(concept)
        else:
            working_mentions |= complaints.collect_mentions(context, [concept], dg1.get_text(4))
    complaint = complaints.collect_field_mentions(context, patient.pv2, 3) if patient.pv2.get_raw(3) else {}
    complaints.emit_enrollment(context, working_mentions | complaint, observed_at)
    sources = ("PV2-3", complaint, bool(patient.pv2.get_raw(3))), ("DG1", working_mentions, has_working_diagnosis)
    for field, mentions, is_present in sources:
        findings = complaints.build_bedside_findings(mentions)
        if findings or (is_present and event == "A08"):  # an update that omits a finding retracts it
            # Use the admission time: every update repeats the reason, which must not supersede a later bedside entry.
            admitted_at = context.find_timestamp((patient.pv1, 44)) or observed_at
            key = context.build_key(field)
            context.emit_observation(
                Result(key=key, findings=findings, issued_at=context.sent_at, observed_at=admitted_at, **context.origin)
            )
    if final_diagnoses and context.type in ("ADT", "BAR"):  # an order or a charge lists only some diagnoses
        coding.map_outcome(context, final_diagnoses, observed_at)
