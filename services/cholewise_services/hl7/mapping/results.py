"""Maps the OBX segments of one request to result versions."""

from functools import lru_cache

from msgspec.structs import replace

from cholewise_model.catalog import FINDINGS, QUANTITIES
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import UNKNOWN_SUBJECT, Result, Status
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping import answers
from cholewise_services.hl7.mapping.complaints import emit_enrollment
from cholewise_services.hl7.mapping.context import MAX_CACHED_FIELD_LENGTH, MappingContext
from cholewise_services.hl7.mapping.observation_codes import ObservationCode, resolve_observation_codes
from cholewise_services.hl7.mapping.orders import ObservationRequest
from cholewise_services.hl7.mapping.specimens import is_blood, join_specimens
from cholewise_services.hl7.mapping.statuses import is_appended, parse_status
from cholewise_services.terminology.concepts import Concept
from cholewise_services.terminology.mapped_message import UnusableValueError, quote_value
from cholewise_services.terminology.specimens import describe_mismatch
from cholewise_services.terminology.vocabulary import ANSWERS

_WITHOUT_VALUE = ("retracted", "finalized", "unobtainable")
_describe_mismatch_cached = lru_cache(maxsize=4096)(describe_mismatch)


def map_results(context: MappingContext, request: ObservationRequest) -> tuple[list[int], set[str]]:
    """Emit measurements and coded findings. Return the indexes of the unmapped lines and the names of the findings."""
    remaining_indexes: list[int] = []
    results: dict[str, list[Result]] = {}
    body = request.group.body
    coded_lines = list(zip(body, resolve_observation_codes(context, body), strict=True))
    if specimens := [context.get_segment(line_index) for line_index, code in coded_lines if code.names_specimen]:
        request.named_specimen = join_specimens(specimens)
    for line_index, code in coded_lines:
        if code.concept.ignored:
            context.add_note(line_index, "ignored: a code that says nothing to the model")
        elif not (code.is_relevant and _map_obx(context, request, line_index, code, results)):
            remaining_indexes.append(line_index)
    finding_names: set[str] = set()
    for versions in results.values():
        for result in versions if len(versions) == 1 else _split_by_timestamp(context, versions):
            context.emit_observation(result)
            finding_names.update(result.findings)
    return remaining_indexes, finding_names


def map_unknown_retraction(context: MappingContext, request: ObservationRequest, obx: Segment) -> None:
    """Emit the retraction in an unmapped `obx`, since it may be for a result of its order sent under another code."""
    if request.order_key and obx.get(11).upper() in ("D", "W") and request.status != "X":
        retraction = Result(
            key=request.build_result_key(context, "unmapped", ""),
            order=request.order_key,
            status="retracted",
            subjects=(UNKNOWN_SUBJECT,),
            issued_at=request.get_issue_time(context),
            observed_at=context.get_timestamp((obx, 14), (request.group.obr, 7)),
            **context.origin,
        )
        context.emit_observation(retraction)


def _map_obx(
    context: MappingContext,
    request: ObservationRequest,
    index: int,
    code: ObservationCode,
    results: dict[str, list[Result]],
) -> bool:
    """Add the result of the OBX at `index` to `results`. Return False if the OBX remains unmapped."""
    concept, quantity, assertion_type = code.concept, code.quantity, code.assertion_type
    if concept.by_name:
        context.add_unmapped_code(concept)
    obx = context.get_segment(index)
    named_specimen = ""
    if quantity:
        if QUANTITIES[quantity].kind == "lab" and not QUANTITIES[quantity].proxy_for:
            named_specimen = request.named_specimen
        panel, specimen = request.service_text, f"{named_specimen} {request.specimen}"[:300]
        describe = _describe_mismatch_cached if len(concept.display) < MAX_CACHED_FIELD_LENGTH else describe_mismatch
        if mismatch := describe(concept, quantity, obx.get_raw(6)[:100], panel, specimen):
            context.add_note(index, f"ignored: {mismatch}")
            return True
    elif (request.study or context.type == "MDM") and _is_report_text(context, obx, concept, assertion_type):
        return False
    findings: dict[str, Finding] = {}
    mentions: dict[str, Finding] = {}
    problem = ""
    status: Status | None = "final"
    try:
        status = parse_status(obx, request.status)
        is_empty = not obx.get_raw(5).strip("^~ ")
        if status is None or (is_empty and status in ("preliminary", "final")):
            context.add_note(index, "no result yet, or none to come")
            return True
        if concept.by_name and status in _WITHOUT_VALUE:
            return False  # a name alone is too weak to retract a result
        if status not in _WITHOUT_VALUE:
            if concept.by_name:
                raise UnusableValueError("unmapped_code", f"the site file lacks the code {quote_value(concept.code)}")
            if request.unavailability:
                status = "preliminary"
                raise UnusableValueError("not_final", request.unavailability)
            if named_specimen and not is_blood(named_specimen):
                raise UnusableValueError(
                    "bad_value", f"the specimen {quote_value(named_specimen)} is not known as blood"
                )
            if context.message.decoding_error and "\ufffd" in obx.get_raw(5) + obx.get_raw(6) and not assertion_type:
                raise UnusableValueError("charset", context.message.decoding_error)
            findings, mentions = answers.parse_obx_value(context, request.study, obx, concept, quantity, assertion_type)
    except UnusableValueError as error:
        if is_appended(obx):
            context.add_note(index, "a comment appended to the result, which is unchanged")
            return True
        problem = f"{(concept.display or concept.code)[:80]}: {error.text}"
        context.add_problem(error.code, problem)
    taken_at, observed_at = request.get_observation_times(context, obx)
    enrolled = mentions and not request.study and emit_enrollment(context, mentions, observed_at)
    # Keep an empty version only if it may replace a version with findings.
    is_blank = not (findings or problem) and status in ("preliminary", "final")
    if is_blank and not (request.order_key and concept.names and not is_appended(obx)):
        context.add_note(index, "enrolls the encounter" if enrolled else "says nothing to the model")
        return bool(enrolled or concept.names)
    serial = bool(quantity) and QUANTITIES[quantity].kind == "bedside"  # vital signs repeat under one order
    taken_at = taken_at if serial or not request.order_key else ""
    # A monitor with a detached probe sends a null for that time, which must not retract another reading.
    is_implicit = status == "retracted" and obx.get(11).upper() not in ("D", "W", "C")
    is_missed_reading = taken_at and (is_implicit or status == "unobtainable")
    study = None if quantity else answers.infer_study(findings, request.study)
    result = Result(
        key=request.build_result_key(context, f"{concept.code.upper()}|{obx.get_raw(4).strip()}", taken_at, serial),
        order="" if is_missed_reading else request.get_cancellation_scope(context),
        status=status or "final",
        issued_at=request.get_issue_time(context),
        findings=findings,
        study=None if study == "other" else study,
        problem=problem,
        panel=request.panel,
        subjects=() if is_implicit else _list_subjects(concept, findings, assertion_type),
        unverified=request.status == "M",
        observed_at=observed_at,
        **context.origin,
    )
    results.setdefault(result.key, []).append(result)
    if context.notes is not None:
        context.add_note(index, describe_result(result) + ("; enrolls the encounter" if enrolled else ""))
    return True


def _list_subjects(concept: Concept, findings: dict[str, Finding], assertion_type: str) -> tuple[str, ...]:
    """Return the finding names that identify a result: those of `concept`, or of `findings` for an assertion."""
    if assertion_type:  # the code is generic, so only the value names the finding
        return tuple(sorted(findings)) or (UNKNOWN_SUBJECT,)
    return concept.names


def _is_report_text(context: MappingContext, obx: Segment, concept: Concept, assertion_type: str) -> bool:
    """Return whether `obx`, in a report, is narrative text rather than a code or a yes/no answer."""
    if obx.get(2).upper() not in (*answers.TEXT_TYPES, "ED", "RP"):
        return False
    word = obx.get(5).upper().rstrip(".")
    if assertion_type:
        return assertion_type != "complaint"
    return not (word in ANSWERS or word in context.site.answers or (not word and concept.names != ("hida",)))


def _split_by_timestamp(context: MappingContext, results: list[Result]) -> list[Result]:
    """Separate `results` that share OBX-3 and OBX-4 by timestamp. The standard forbids this, but senders do it."""
    by_time: dict[str, list[Result]] = {}
    for result in results:
        by_time.setdefault(result.observed_at, []).append(result)
    if len(by_time) == 1:
        return [_combine_results(context, results)]
    # The earliest keeps the unsuffixed key, so that it replaces a version that was sent alone.
    return [
        replace(_combine_results(context, simultaneous), key=simultaneous[0].key + (timestamp if index else ""))
        for index, (timestamp, simultaneous) in enumerate(sorted(by_time.items()))
    ]


def _combine_results(context: MappingContext, results: list[Result]) -> Result:
    active = [result for result in results if result.status not in _WITHOUT_VALUE]
    if not active:
        return results[0]
    rank = ("preliminary", "final", "corrected").index
    active.sort(key=lambda result: rank(result.status))
    findings: dict[str, Finding] = {}
    statuses: dict[str, Status] = {}
    problem = next((result.problem for result in active if result.problem), "")
    for result in active:
        for name, finding in result.findings.items():
            previous = findings.get(name)
            if previous and statuses[name] == result.status and previous.value != finding.value:
                aggregate = FINDINGS[name].aggregate
                if aggregate != "latest" and isinstance(previous.value, float) and isinstance(finding.value, float):
                    finding = previous if (previous.value > finding.value) == (aggregate == "max") else finding
                else:
                    problem = f"{name} is given twice with different values, and OBX-4 does not tell them apart"
                    context.add_problem("conflicting_values", problem)
            findings[name], statuses[name] = finding, result.status
    status = "corrected" if any(result.status == "retracted" for result in results) else active[-1].status
    study = next(filter(None, (result.study for result in active)), None)
    return replace(active[0], status=status, findings={} if problem else findings, study=study, problem=problem)


def describe_result(result: Result) -> str:
    if result.problem:
        return f"cannot be used: {result.problem}"
    if result.status == "unobtainable":
        return "no result can be obtained; retracts a preliminary one"
    if result.status in ("retracted", "cancelled", "finalized"):
        return "makes the preliminary result final" if result.status == "finalized" else "retracts the result"
    values = [
        f"{name} = {finding.value:g}" if isinstance(finding.value, float) else f"{name} = {finding.value}"
        for name, finding in result.findings.items()
    ]
    return f"{', '.join(values) or 'no finding'} ({result.status})"
