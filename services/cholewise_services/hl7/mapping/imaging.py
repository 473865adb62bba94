"""Maps a radiology report, sent as a result (ORU) or a document (MDM), to one version of a result."""

import re
from hashlib import sha256

from cholewise_model.catalog import Examination
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import UNKNOWN_SUBJECT, Result, Status
from cholewise_model.evidence.result_versions import build_addendum_key
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.orders import ObservationRequest, build_cancellation
from cholewise_services.hl7.mapping.report_text import MIN_FULL_REPORT_LENGTH, ReportText, assemble_report
from cholewise_services.hl7.mapping.results import describe_result
from cholewise_services.hl7.mapping.segment_groups import ABSENT
from cholewise_services.hl7.mapping.statuses import DOCUMENT_AVAILABILITY, RESULT_STATUS, is_appended
from cholewise_services.radiology import ReportTooLongError, is_withdrawn, read_report
from cholewise_services.terminology.mapped_message import UnusableValueError
from cholewise_services.terminology.studies import Study, classify_study, classify_study_name

Findings = dict[str, Finding]
_ON_ANY_STUDY = (
    "reported_cholecystitis",
    "complicated_cholecystitis",
    "gallbladder_absent",
    "pleural_effusion",
    "free_air",
)
_ANY_STUDY_KEYWORD = re.compile(r"cholecyst|effusion|pneumoperit|free (?:\w+ )?(?:air|gas)")
_IMAGING_DOCUMENT = re.compile(r"\b(?:di|rad|us|ct|18748-4|68604-8)\b|radiolog|imaging|ultraso", re.IGNORECASE)
_TITLE = re.compile(r"^[ \t]*(?:exam(?:ination)?|study|procedure)[ \t]*:\s*(.{3,120})", re.IGNORECASE | re.MULTILINE)
_UNSIGNED = ("DI", "DO", "IN", "IP", "PA")  # TXA-17, HL7 table 0271


def find_study(context: MappingContext, request: ObservationRequest) -> Study | None:
    """Infer the study when OBR-4 names none: from the document type, the text's OBX-3, or the report's title."""
    group, txa, service = request.group, request.group.txa, request.service
    if service.ignored or service.names:
        return None
    if service.display and not _IMAGING_DOCUMENT.search(f"{service.display[:200]} {group.obr.get(24)}"):
        return None
    line_indexes = [index for index in group.body[:50] if context.message.lines[index].startswith(("OBX|", "NTE|"))]
    segments = map(context.get_segment, line_indexes)
    text_segments = [obx for obx in segments if obx.fields[0] == "OBX" and obx.get(2) in ("TX", "FT", "ST", "ED")]
    text_code = text_segments[0].get_raw(3) if text_segments else ""
    concepts = [context.resolve_concept(field) for field in (txa.get_raw(2), txa.get_raw(25), text_code) if field]
    # One line of a longer note may be headed "Ultrasound"; a report is headed so throughout.
    if len({obx.get(3).partition("&")[0] for obx in text_segments}) > 1:
        concepts = concepts[:-1]
    if study := next(filter(None, map(classify_study, concepts)), None):
        return study
    type_fields = " ".join((txa.get_raw(2), group.obr.get_raw(4), group.obr.get_raw(24), text_code))
    if not _IMAGING_DOCUMENT.search(type_fields[:1000]):
        return None
    first_lines = assemble_report(context, line_indexes, "").text[:1000].strip()
    title = _TITLE.search(first_lines)
    study_name = title[1] if title else first_lines.partition("\n")[0].partition(".")[0][:120]
    # Without a title, the first sentence may be a finding; it names the study only if it names the modality too.
    full_name = f"{service.display[:100]} {study_name}" if title else study_name
    study = classify_study_name(full_name) or classify_study_name(study_name)
    if not study and first_lines:
        report_unmapped_study(context, request)
    return study or "other"


def report_unmapped_study(context: MappingContext, request: ObservationRequest) -> None:
    document_type = request.group.txa.get_raw(2)
    context.add_unmapped_code(request.service if request.service.code else context.resolve_concept(document_type))


def map_report(
    context: MappingContext, request: ObservationRequest, line_indexes: list[int], coded_findings: set[str]
) -> list[int]:
    """Map the report in `line_indexes`, omitting `coded_findings`. Return the indexes that are not part of it."""
    obr, txa, study = request.group.obr, request.group.txa, request.study
    report = assemble_report(context, line_indexes, request.status, reads_documents=study != "other")
    observed_at = context.get_timestamp((obr, 7), (txa, 4), (txa, 6), (obr, 22), (context.message.header, 7))
    document, parent = _get_document_key(context, txa, 12), _get_document_key(context, txa, 13)
    is_addendum = context.event in ("T05", "T06") if document else report.addendum
    is_addendum |= bool(report.lines) and all(is_appended(context.get_segment(index)) for index in report.lines)
    if document:
        key, request.order_key = document, (parent if is_addendum and parent else document)
    else:
        key = request.build_result_key(context, str(study), context.find_timestamp((obr, 7), (txa, 4)))
    report_key = request.order_key if document else key
    if is_addendum and (not document or document == request.order_key):
        # A retraction may repeat the text, whose hash then identifies the addendum.
        addendum_text = " ".join(context.get_segment(index).get_raw(5) for index in report.lines) or report.text
        key = build_addendum_key(key, sha256(" ".join(addendum_text.split()).encode()).hexdigest()[:16])
    subjects = (study,) if study and study != "other" else (UNKNOWN_SUBJECT,) if document else ()

    def emit_result(key: str, status: Status, findings: Findings, problem: str = "", done: bool = False) -> None:
        result = Result(
            key=key,
            order=request.get_cancellation_scope(context),
            status=status,
            issued_at=context.get_timestamp((obr, 22), (txa, 8)),
            findings=findings,
            study=study if done and study != "other" else None,
            problem=problem,
            panel=request.panel,
            subjects=() if request.status == "X" else subjects,
            unverified=request.status == "M",
            observed_at=observed_at,
            **context.origin,
        )
        context.emit_observation(result)
        if context.notes is not None:
            note = f"{'addendum' if is_addendum else 'report'} text: {describe_result(result)}"
            context.notes.update(dict.fromkeys(report.lines, note))

    if context.event in ("T09", "T10") and parent and parent != document and report.has_content:
        emit_result(parent, "retracted", {})
    status = None if request.group is context.truncated_group else _get_report_status(context, request, report)
    if status == "retracted":
        emit_result(key, status, {})
        # Text that only starts with an addendum may contain the whole report, so the whole report is retracted.
        is_addendum_only = document != request.order_key if document else is_addendum
        if request.order_key and not is_addendum_only and (document or request.status != "X"):
            panel = "" if document else request.panel
            context.emit_observation(build_cancellation(context, request.order_key, observed_at, panel))
    elif status in ("finalized", "unobtainable"):
        emit_result(key, status, {})
    elif status and study and any(map(is_withdrawn, (report.text, *report.documents))):
        _withdraw_report(context, request, report_key, observed_at)
    elif status and study and request.unavailability:
        if _may_state_findings(context, study, report):
            context.add_problem("not_final", problem := f"the {study} report was not used: {request.unavailability}")
            emit_result(key, "preliminary", {}, problem)
    elif status and study:
        try:
            findings = _extract_findings(context, study, report)
        except UnusableValueError as error:
            context.add_problem(error.code, error.text)
            # A link may point to the images rather than the report, so it does not replace the text.
            emit_result(
                f"{key}|link" if report.has_link and not report.attachment else key, status, {}, error.text, done=True
            )
        else:
            findings = {name: finding for name, finding in findings.items() if name not in coded_findings}
            is_pending = RESULT_STATUS.get(request.status) == "pending"  # the text is then a technologist's note
            problem = ""
            if report.has_unread_document and study != "other":
                problem = f"an attachment of the {study} report was not read: {report.attachment}"
                context.add_problem("unread_report", problem)
            if findings or problem or (not is_pending and (study != "other" or status == "corrected")):
                emit_result(key, status, findings, problem, done=True)
            else:
                for index in report.lines:
                    context.add_note(
                        index, f"ignored: {'not yet a report' if is_pending else 'not a gallbladder study'}"
                    )
    used_indexes = set(report.lines)
    return [line_index for line_index in line_indexes if line_index not in used_indexes]


def _withdraw_report(context: MappingContext, request: ObservationRequest, key: str, observed_at: str) -> None:
    """Cancel the report `key` with its addenda, and flag it until a corrected version arrives."""
    is_relevant = request.study != "other"
    problem = f"the {request.study} report was withdrawn: its text says that it is another patient's or is void"
    if is_relevant:
        context.add_problem("withdrawn_report", problem)
    if request.order_key:
        panel = request.panel if request.group.txa is ABSENT else ""
        context.emit_observation(build_cancellation(context, request.order_key, observed_at, panel))
    flag = Result(  # has no order, so that the cancellation does not remove it
        key=key,
        status="corrected" if is_relevant else "retracted",
        issued_at=context.get_timestamp((request.group.obr, 22), (request.group.txa, 8)),
        problem=problem if is_relevant else "",
        observed_at=observed_at,
        **context.origin,
    )
    context.emit_observation(flag)


def _get_document_key(context: MappingContext, txa: Segment, field: int) -> str:
    number = txa.get(field) or txa.get(field, 3)  # some senders give only the universal id
    return number and context.build_key(f"document {number}")


def _get_report_status(context: MappingContext, request: ObservationRequest, report: ReportText) -> Status | None:
    txa, statuses = request.group.txa, report.statuses
    if txa is not ABSENT and (context.event == "T11" or DOCUMENT_AVAILABILITY.get(txa.get(19).upper()) == "retracted"):
        return "retracted"
    completion = txa.get(17).upper()
    if not report.has_content:
        if "retracted" in statuses:
            return "retracted"
        if "unobtainable" in statuses:
            return "unobtainable"
        is_signed = context.event == "T03" and completion in ("AU", "LA")
        return "finalized" if is_signed or "finalized" in statuses else None
    if request.status == "X":
        return "retracted"
    if statuses & {"corrected", "retracted"} or request.status in ("C", "M"):
        return "corrected"
    is_unsigned = "preliminary" in statuses or completion in _UNSIGNED or request.status in ("P", "R")
    return "preliminary" if is_unsigned else "final"


def _may_state_findings(context: MappingContext, study: Study, report: ReportText) -> bool:
    try:
        return bool(_extract_findings(context, study, report))
    except UnusableValueError:
        return True


def _extract_findings(context: MappingContext, study: Study, report: ReportText) -> dict[str, Finding]:
    if study == "other":
        if not _ANY_STUDY_KEYWORD.search(report.text.lower()) or report.error or "\ufffd" in report.text:
            return {}
        findings = _read_report_text("mri", report.text)
        if (free_air := findings.get("free_air")) and free_air.value == "absent":
            del findings["free_air"]  # a radiograph misses free air that CT shows
        return {name: finding for name, finding in findings.items() if name in _ON_ANY_STUDY}
    if report.error:
        raise report.error
    if any("\ufffd" in text for text in (report.text, *report.documents)):
        cause = context.message.decoding_error or "it holds bytes that are not text"
        raise UnusableValueError("charset", f"the {study} report could not be read: {cause}")
    findings = _read_report_text(study, report.text)
    if report.documents:
        findings = _merge_findings([findings, *(_read_report_text(study, text) for text in report.documents)])
    if report.attachment and not findings:
        raise UnusableValueError("unread_report", f"the {study} report was not read: {report.attachment}")
    if report.has_link and not findings and len(report.text) < MIN_FULL_REPORT_LENGTH:
        raise UnusableValueError("unread_report", f"the {study} report came as a link, and links are not followed")
    return findings


def _merge_findings(readings: list[Findings]) -> Findings:
    """Return each finding from the first of `readings` that has it, unless one asserts it and another denies it."""
    merged = {name: finding for findings in reversed(readings) for name, finding in findings.items()}
    return {
        name: finding
        for name, finding in merged.items()
        if len({findings[name].value == "absent" for findings in readings if name in findings}) == 1
    }


def _read_report_text(study: Examination, text: str) -> dict[str, Finding]:
    try:
        return read_report(study, text)
    except ReportTooLongError as error:
        raise UnusableValueError("unread_report", str(error)) from None
