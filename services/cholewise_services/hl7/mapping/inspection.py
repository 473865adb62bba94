"""Shows how a message would be mapped, with the outcome of each OBX. hl7apy supplies field names and validation."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model import clock
from cholewise_model.catalog import FINDINGS
from cholewise_model.evidence.case import Finding
from cholewise_model.evidence.observations import Observation
from cholewise_model.evidence.resolver import EvidenceResolver
from cholewise_model.evidence.values import resolve_value
from cholewise_services.hl7.continuation import find_chain, get_next_pointer, is_fragment, join_fragments
from cholewise_services.hl7.er7 import Segment, UnreadableError
from cholewise_services.hl7.mapping.mapper import map_message
from cholewise_services.hl7.message import Message, parse_message
from cholewise_services.terminology.mapped_message import Address, IdentityChange, Problem, UnmappedCode
from cholewise_services.terminology.site_file import Site
from cholewise_services.terminology.vocabulary import YES_NO

MAX_VALIDATED_BYTES = 200_000  # hl7apy needs seconds for a message of this size
_MAX_PENDING_FRAGMENTS = 50
_DISPLAYED_FIELDS = {f"OBX-{field}": field for field in (2, 3, 4, 5, 6, 7, 11, 14)}
_MAX_LENGTH = 200  # of a displayed field
# An order has one of these segments, and hl7apy asks for all of them.
_CHOICE = re.compile(r"Missing required child \w+\.(?:RQD|RQ1|RXO|ODS|ODT)$")


class Stated(Struct, frozen=True, omit_defaults=True):
    """A finding: a number and its band, or a reading and its source text."""

    value: float | None = None
    state: str | None = None
    reading: str | None = None
    text: str | None = None
    unit: str | None = None
    lower_limit: float | None = None  # the sender's reference range, in `unit`
    upper_limit: float | None = None


class Line(Struct, frozen=True):
    segment: int  # 1-based; MSH is 1
    fields: dict[str, str]  # such as "OBX-5": "12.6"
    outcome: str


class Subject(Struct, frozen=True):
    address: Address
    findings: dict[str, Stated]
    observations: list[Observation]


class Inspection(Struct, frozen=True, kw_only=True):
    control_id: str = ""
    findings: dict[str, Stated] = {}  # across all patients; `patients` lists them separately
    problems: list[Problem] = []
    readable: bool = True
    kind: str = ""
    sender: str = ""
    patients: list[Subject] = []
    identity_changes: list[IdentityChange] = []
    unmapped: list[UnmappedCode] = []
    lines: list[Line] = []
    departures: list[str] | None = None  # conformance errors, if validation was requested


def inspect_message(raw: bytes, site: Site, validate: bool = False) -> Inspection:
    """Map `raw` without storing it. An unreadable message is reported as a problem, not raised."""
    try:
        message = parse_message(raw, site)
    except UnreadableError as error:
        return Inspection(readable=False, problems=[Problem("unreadable", str(error))])
    return _inspect_parsed_message(message, site, validate)


def inspect_messages[T](
    sources: Iterable[tuple[T, bytes]], site: Site, validate: bool = False
) -> Iterator[tuple[T, Inspection]]:
    """Inspect each message of `sources`, a (label, bytes) pair. Fragments are joined, and yielded once complete."""
    pending: dict[int, tuple[T, Message]] = {}

    def find_pending_chain(index: int) -> list[int]:
        sender = pending[index][1].sender
        return find_chain({key: message for key, (_, message) in pending.items() if message.sender == sender}, index)

    def inspect_chain(chain: list[int]) -> Iterator[tuple[T, Inspection]]:
        fragments = [pending.pop(index) for index in chain]
        whole = join_fragments([message for _, message in fragments])
        for position, (label, message) in enumerate(fragments):
            if whole and position:
                yield label, Inspection(control_id=message.control_id, kind=message.kind, sender=message.sender)
            else:
                yield label, _inspect_parsed_message(whole or message, site, validate)

    for index, (label, raw) in enumerate(sources, 1):
        try:
            message = parse_message(raw, site)
        except UnreadableError:
            yield label, inspect_message(raw, site)
            continue
        if not is_fragment(message):
            yield label, _inspect_parsed_message(message, site, validate)
            continue
        pending[index] = label, message
        chain = find_pending_chain(index)
        if not (pending[chain[0]][1].header.get_raw(14) or get_next_pointer(pending[chain[-1]][1])):
            yield from inspect_chain(chain)
        elif len(pending) > _MAX_PENDING_FRAGMENTS:
            yield from inspect_chain(find_pending_chain(min(pending)))
    while pending:
        yield from inspect_chain(find_pending_chain(min(pending)))


def _inspect_parsed_message(message: Message, site: Site, validate: bool) -> Inspection:
    notes: dict[int, str] = {}
    mapped = map_message(message, site, clock.get_current_timestamp(), notes)
    by_address: dict[Address, list[Observation]] = {address: [] for address in mapped.addresses}
    for address, observation in mapped.observations:
        by_address[address].append(observation)
    patients = [Subject(address, _summarize_findings(group), group) for address, group in by_address.items()]
    observations = [observation for _, observation in mapped.observations]
    return Inspection(
        control_id=message.control_id,
        findings=patients[0].findings if len(patients) == 1 else _summarize_findings(observations),
        problems=mapped.problems,
        kind=message.kind,
        sender=message.sender,
        patients=patients,
        identity_changes=mapped.identity_changes,
        unmapped=mapped.unmapped,
        lines=[
            _summarize_obx(Segment(line, message.header.codec), index, notes.get(index, "not read"))
            for index, line in enumerate(message.lines)
            if line.startswith("OBX")
        ],
        departures=list_conformance_errors(message) if validate else None,
    )


def _summarize_findings(observations: list[Observation]) -> dict[str, Stated]:
    findings = EvidenceResolver(observations).build_case({}).findings
    return {name: _summarize_finding(name, finding) for name, finding in findings.items()}


def _summarize_finding(name: str, finding: Finding) -> Stated:
    value, entry = finding.value, FINDINGS[name]
    if entry.measure:
        state, _ = resolve_value(entry, name, value)
        stated = Stated(value) if isinstance(value, float) else Stated(reading=str(value), text=finding.text)
        limits = {"lower_limit": finding.lower_limit, "upper_limit": finding.upper_limit}
        return replace(stated, state=state, unit=entry.measure.unit, **limits)
    reading = str(value)
    is_certain = reading not in ("probable", "equivocal")
    return Stated(state=reading if is_certain else None, reading=reading if name in YES_NO else None, text=finding.text)


def _summarize_obx(obx: Segment, line_index: int, outcome: str) -> Line:
    fields = {
        name: text if len(text) <= _MAX_LENGTH else text[:_MAX_LENGTH] + "…"
        for name, field in _DISPLAYED_FIELDS.items()
        if (text := obx.get_raw(field))
    }
    return Line(line_index + 1, fields, outcome)


@cache
def get_field_name(field: str) -> str:
    """Return the standard's name for `field`, such as `observation value` for `OBX-5`."""
    from hl7apy import load_reference

    return str(load_reference(field.replace("-", "_"), "Field", "2.5.1")[3]).replace("_", " ").lower()


def list_conformance_errors(message: Message) -> list[str]:
    """Return hl7apy's validation errors for `message`. They do not affect mapping."""
    from tempfile import TemporaryDirectory

    from hl7apy import parser

    if len(message.raw) > MAX_VALIDATED_BYTES:
        return [f"not checked: the message is larger than {MAX_VALIDATED_BYTES:,} bytes"]
    with TemporaryDirectory() as directory:  # hl7apy raises its first error, and lists the rest only in a file
        report = Path(directory) / "report"
        try:
            parser.parse_message("\r".join(message.lines)).validate(report_file=report)
        except Exception as error:  # on odd input hl7apy raises built-in errors as well as its own
            if not report.exists():
                return [f"hl7apy cannot read the message: {error}"[:300]]
        errors = dict.fromkeys(report.read_text().splitlines())
    return [line.removeprefix("Error: ")[:300] for line in errors if not _CHOICE.search(line)]
