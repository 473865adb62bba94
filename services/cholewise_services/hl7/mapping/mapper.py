"""Maps a message to observations. The result depends only on the arguments, so that a replay repeats it."""

from msgspec.structs import replace

from cholewise_model.evidence.observations import Enrollment, Result
from cholewise_services.hl7.continuation import get_next_pointer
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping import coding, demographics, identity, imaging, orders, visits
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.results import map_results, map_unknown_retraction
from cholewise_services.hl7.mapping.segment_groups import ABSENT, PatientGroup, group_segments
from cholewise_services.hl7.mapping.statuses import IS_PRODUCTION
from cholewise_services.hl7.message import Message
from cholewise_services.hl7.sender_clocks import UNKNOWN_ZONE, SenderZone
from cholewise_services.terminology.mapped_message import MappedMessage, Problem, UnusableValueError
from cholewise_services.terminology.site_file import Site

_REPORTING = frozenset(("ORU", "OUL", "ORF", "MDM"))
OUTBOUND_CODING_SYSTEM = "99CHOLEWISE"
_ADVICE_SERVICE = ("ADVICE", OUTBOUND_CODING_SYSTEM)  # senders use this coding system too, for coded findings
_MAPPED_TYPES = frozenset(("ADT", "BAR", "DFT", *_REPORTING, *orders.ORDER_TYPES))


def map_message(
    message: Message, site: Site, received_at: str, notes: dict[int, str] | None = None, zone: SenderZone = UNKNOWN_ZONE
) -> MappedMessage:
    """Map `message`, reporting unusable values as problems instead of raising. `received_at` replaces a missing MSH-7.

    If `notes` is given, fill it with the outcome of each OBX, keyed by its index in `message.lines`.
    `zone` is used for times with no offset, unless MSH-7 or the site file gives one.
    """
    if (pointer := get_next_pointer(message)) and message.lines[-2] == "ADD" and len(message.lines) > 3:
        message = replace(message, lines=[*message.lines[:-3], message.lines[-1]])  # omit the unfinished segment
    context = MappingContext(message, site, received_at, notes, zone)
    if message.decoding_error:
        context.add_problem("charset", message.decoding_error)
    is_mapped_type = context.type in _MAPPED_TYPES
    evn, patients = group_segments(message)
    for patient in patients:
        try:
            context.address = identity.parse_patient_identifiers(context, patient)
            context.mapped.addresses.append(context.address)
        except UnusableValueError as error:
            context.address, context.no_patient_reason = None, f"nothing can be filed, because {error.text}"
            if is_mapped_type and (patient.pid is not ABSENT or context.type == "ADT"):
                context.add_problem("no_patient", context.no_patient_reason)
        if is_mapped_type:
            context.truncated_group = patient.requests[-1] if pointer and patient is patients[-1] else None
            _map_patient(context, evn, patient)
    if pointer and is_mapped_type:
        _flag_missing_fragment(context, pointer)
    if not IS_PRODUCTION.get(processing_id := message.header.get(11).upper(), True) and not site.use_test_traffic:
        return _exclude_test_traffic(context, processing_id)
    return context.mapped


def map_continuation(fragment: Message, whole: MappedMessage) -> MappedMessage:
    """Return the mapping of a later `fragment` of `whole`: an empty result that gives a purge its patient."""
    if not whole.observations:
        return MappedMessage(addresses=whole.addresses)
    address, last = whole.observations[-1]
    marker = Result(
        key=f"fragment {fragment.fingerprint}",
        observed_at=last.observed_at,
        source=last.source,
        control_id=fragment.control_id,
        sent_at=last.sent_at,
        time_doubt=last.time_doubt,
    )
    return MappedMessage([(address, marker)], addresses=whole.addresses)


def _flag_missing_fragment(context: MappingContext, pointer: str) -> None:
    problem = "DSC says that another message continues this one, and that message has not arrived"
    context.add_problem("missing_fragment", problem)
    if context.type in _REPORTING:
        key = context.build_key(f"DSC {context.message.control_id} {pointer}")
        context.emit_observation(Result(key=key, problem=problem, observed_at=context.sent_at, **context.origin))


def _exclude_test_traffic(context: MappingContext, processing_id: str) -> MappedMessage:
    """Drop the observations of a test message. Report a problem only if it carried a finding or an enrollment."""
    text = f"MSH-11 is {processing_id}: not evidence unless the site file says `test_traffic: use`"
    has_evidence = any(
        isinstance(observation, Enrollment) or (isinstance(observation, Result) and observation.findings)
        for _, observation in context.mapped.observations
    )
    if context.notes is not None:
        context.notes.update(dict.fromkeys(context.notes, f"ignored: {text}"))
    problems = [Problem("test_traffic", text)] if has_evidence or context.notes is not None else []
    return MappedMessage(problems=problems, addresses=context.mapped.addresses)


def _remove_own_advice(context: MappingContext, patient: PatientGroup) -> bool:
    """Remove the requests of `patient` that are this service's outbound advice. Return whether nothing else remains."""
    code, system = _ADVICE_SERVICE
    own = [group for group in patient.requests if group.obr.get(4) == code and group.obr.get(4, 3) == system]
    for group in own:
        patient.requests.remove(group)
        for line_index in group.body:
            context.add_note(line_index, "ignored: advice that Cholewise sent")
    return bool(own) and len(patient.requests) == 1 and not patient.requests[0].body


def _map_patient(context: MappingContext, evn: Segment, patient: PatientGroup) -> None:
    if context.type in _REPORTING and _remove_own_advice(context, patient):
        return
    event, observed_at = "", context.sent_at
    if context.type == "ADT":
        event = (context.event or evn.get(1).upper())[:20]
        if context.address and event in identity.IDENTITY_EVENTS:
            identity.map_identity_changes(context, patient, context.address, event)
        if event in identity.IDENTITY_EVENTS:
            return
        observed_at = visits.get_event_time(context, evn, event)
        visits.map_visit(context, patient, event, observed_at)
    if patient.diagnoses or patient.pv2 is not ABSENT:
        visits.map_reasons(context, patient, event, observed_at)
    demographics.map_birth_sex(context, patient, observed_at)
    if patient.procedures:
        coding.map_procedures(context, patient, observed_at)
    groups = patient.requests if patient.requests[0].body else patient.requests[1:]
    requests = [orders.ObservationRequest(context, group) for group in groups]
    active_tests: set[tuple[str, str]] = set()
    if any(request.status == "X" for request in requests):
        active_tests = {(item.get_cancellation_scope(context), item.panel) for item in requests if item.status != "X"}
    for request in requests:
        _map_request(context, request, active_tests)
    if context.site.enrollment.everyone and context.address:
        context.emit_observation(Enrollment(by="site", observed_at=observed_at, **context.origin))


def _map_request(
    context: MappingContext, request: orders.ObservationRequest, active_tests: set[tuple[str, str]]
) -> None:
    group, is_result_message = request.group, context.type in _REPORTING
    if is_result_message and not request.study:
        request.study = imaging.find_study(context, request)
    if group.obr.get_raw(31):
        orders.map_reason(context, request)
    if request.status == "X":
        orders.cancel_results(context, request, active_tests)
    remaining_indexes, coded_findings = map_results(context, request)
    if is_result_message and (request.study or group.txa is not ABSENT):
        remaining_indexes = imaging.map_report(context, request, remaining_indexes, coded_findings)
    if group.obr is not ABSENT or group.orc is not ABSENT or group.txa is not ABSENT:
        orders.map_order(context, request, is_result_message)
    for line_index in remaining_indexes:
        if context.message.lines[line_index].startswith("OBX"):
            obx = context.get_segment(line_index)
            context.add_unmapped_code(context.resolve_concept(obx.get_raw(3)))
            context.add_note(line_index, "unmapped: no built-in or site code matches OBX-3")
            map_unknown_retraction(context, request, obx)
            if is_result_message and not request.study and obx.get(2) in ("TX", "FT", "ED"):  # it may be a report
                imaging.report_unmapped_study(context, request)
