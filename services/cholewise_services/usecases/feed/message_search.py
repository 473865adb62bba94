"""Find stored messages, and say what became of each."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from functools import lru_cache, partial

from msgspec import Struct, structs

from cholewise_model.clock import format_timestamp
from cholewise_model.errors import CholewiseError
from cholewise_model.evidence.case import Value
from cholewise_model.evidence.observations import Enrollment, Observation, Order, Result, Visit
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.attachments import may_contain_pdf
from cholewise_services.hl7.message import parse_message
from cholewise_services.ingest import mrn_groups
from cholewise_services.ingest.mapping import map_parsed_message
from cholewise_services.terminology.mapped_message import Address, IdentityChange, Problem, UnmappedCode
from cholewise_services.terminology.site_file import Site
from cholewise_services.usecases.clinical.encounters import audit_reads
from cholewise_services.usecases.feed.corrections import MessageRecords
from cholewise_services.usecases.service import Service
from cholewise_services.values import DEFAULT_PAGE_SIZE, Page, build_page
from cholewise_store.repositories import feed_diagnostics, identities, message_search, messages, problem_queue
from cholewise_store.repositories.message_search import Criteria, MessageHeader
from cholewise_store.transaction import Snapshot

MAX_REMAPPED_BYTES = 64 * 1024  # a larger message is too slow to map again for its unmapped codes
_CODED_FIELDS = {"OBX": (3, 5), "OBR": (4, 31), "DG1": (3,), "PR1": (3,), "PV2": (3,), "TXA": (2,)}
_NUMERIC_TYPES = ("NM", "SN")
_EVENTS = {
    "A01": "admission",
    "A02": "transfer",
    "A03": "discharge",
    "A04": "registration",
    "A06": "change to inpatient",
    "A07": "change to outpatient",
    "A08": "patient update",
    "A11": "cancelled admission",
    "A13": "cancelled discharge",
}


class Filed(Struct, frozen=True):
    encounter_id: int | None
    held: str | None
    address: Address
    observation: Observation
    replaced_by: int | None = None  # the id of a message with a later version of this result

    def format_summary(self) -> str:
        outcome = f"held. {self.held}" if self.held else f"encounter {self.encounter_id}"
        replacement = f" (replaced by message {self.replaced_by})" if self.replaced_by else ""
        return f"{describe_observation(self.observation)}: {outcome}{replacement}"


class Fate(MessageHeader, Struct, frozen=True):
    observations: list[Filed] = []
    identity_changes: list[IdentityChange] = []
    problems: list[Problem] = []
    unmapped: list[UnmappedCode] = []  # under the active site file
    filed: bool = True  # false between the acknowledgement and the filing

    def format_summary(self) -> list[str]:
        """Return one line per observation, identity change and problem, and one for the unmapped codes."""
        lines = [filed.format_summary() for filed in self.observations]
        lines += [
            f"{change.event}: {_format_identifiers(change.old)} is now {_format_identifiers(change.new)}"
            for change in self.identity_changes
        ]
        lines += [f"problem: {problem.text}" for problem in self.problems]
        lines += [f"unmapped: {', '.join(item.code for item in self.unmapped)}"] if self.unmapped else []
        return (lines or ["stored; nothing in it is evidence"]) if self.filed else ["stored; waiting to be filed"]


def describe_observation(observation: Observation) -> str:
    match observation:
        case Result():
            findings = ", ".join(
                f"{name} {_round_number(finding.value)}" for name, finding in observation.findings.items()
            )
            subject = findings or observation.study or ", ".join(observation.subjects) or "result"
            return f"{subject} ({'not used' if observation.problem else observation.status})"
        case Visit():
            return _EVENTS.get(observation.event, f"visit update {observation.event}")
        case Order():
            ordered = observation.study or observation.treatment
            return f"{'cancelled ' * observation.cancelled}order{f' for {ordered}' if ordered else ''}"
        case Enrollment():
            return f"enrollment by {observation.by}"
    return type(observation).__name__.lower()


def _round_number(value: Value) -> Value:
    """Return `value` without the many decimal places that a unit conversion leaves."""
    return (round(value, 3) or value) if isinstance(value, float) else value


def _format_identifiers(address: Address) -> str:
    return " / ".join(filter(None, (address.mrn, address.visit, address.account)))


@require_roles("admin")
def list_processing_results(
    service: Service,
    actor: Actor,
    *,
    message_id: int | None = None,
    control_id: str | None = None,
    visit: str | None = None,
    mrn: str | None = None,
    sender: str | None = None,
    code: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    cursor: int | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
    max_scanned: int | None = None,
) -> Page[Fate]:
    """Return the messages that match every given filter, newest first.

    `visit` and `mrn` also match messages that were assigned to them under other numbers. `sender` is
    APPLICATION@FACILITY or either part. A search by `sender` or `code` alone reads at most `max_scanned` messages, so
    a short page may have a next one.
    """
    with service.database.read() as snapshot:
        site = service.intake.get_active_site(snapshot)
        mrns = _list_equivalent_mrns(snapshot, mrn) if mrn else None
        criteria = Criteria(message_id, control_id, visit, mrns, None, _format_time(since), _format_time(until))
        if sender:
            criteria = _filter_by_sender(snapshot, criteria, sender)
        has_code = partial(contains_code, code=code, site=site) if code else None
        headers = find_messages(snapshot, criteria, has_code, cursor, limit, max_scanned)
        page = Page(_load_results(snapshot, headers.items, site), headers.next)
    encounter_ids = [filed.encounter_id for result in page.items for filed in result.observations]
    audit_reads(service, actor, "messages.read", encounter_ids)
    return page


def find_messages(
    snapshot: Snapshot,
    criteria: Criteria,
    matches_content: Callable[[bytes], bool] | None,
    cursor: int | None,
    limit: int,
    max_scanned: int | None,
) -> Page[MessageHeader]:
    if criteria.senders == []:
        return Page([], None)
    id_range = message_search.find_id_range(snapshot, criteria.since, criteria.until)
    scanned = id_range = range(id_range.start, min(cursor or id_range.stop, id_range.stop))
    if max_scanned and (matches_content or criteria.senders) and not criteria.is_indexed:
        scanned = message_search.limit_id_range(snapshot, id_range, max_scanned)
    headers = []
    with closing(message_search.iter_messages(snapshot, criteria, scanned, with_raw=bool(matches_content))) as rows:
        for header, raw in rows:
            if not matches_content or matches_content(raw):
                headers.append(header)
            if len(headers) > limit:
                return build_page(headers, limit)
    return Page(headers, str(scanned.start) if scanned.start > id_range.start else None)


def contains_code(raw: bytes, code: str, site: Site) -> bool:
    """Return whether a coded field of the message `raw` has `code`, in any letter case."""
    code = code.upper()
    if not may_contain_text(raw, code):
        return False
    message = parse_message(raw, site)
    for line in message.lines:
        segment = Segment(line, message.header.codec)
        for field in _CODED_FIELDS.get(line[:3], ()):
            if field == 5 and segment.get(2) in _NUMERIC_TYPES:
                continue
            for value in segment.get_raw(field).split("~"):
                parts = [segment.decode_value(part).upper() for part in value.split("^", 12)]
                codes = [part for part in parts[0:1] + parts[3:4] + parts[9:10] if part] or parts[1:2]
                if any(code in (candidate, candidate.partition("&")[0]) for candidate in codes):
                    return True
    return False


def may_contain_text(raw: bytes, text: str) -> bool:
    """Return False only if `raw` cannot hold `text`, whatever its character set and escapes."""
    return _get_longest_plain_run(text) in raw.upper()


@lru_cache(16)
def _get_longest_plain_run(text: str) -> bytes:
    plain_runs = "".join(char if char.isascii() and char not in "|^~\\&" else "\0" for char in text).split("\0")
    return max(plain_runs, key=len).upper().encode()


def _format_time(timestamp: datetime | None) -> str | None:
    if timestamp and not (timestamp.tzinfo and 1900 <= timestamp.year <= 3000):
        raise CholewiseError("Give each time with its offset and a year from 1900, such as 2026-03-14T09:15:00Z.")
    return format_timestamp(timestamp) if timestamp else None


def _list_equivalent_mrns(snapshot: Snapshot, mrn: str) -> list[str]:
    """Return `mrn` and the numbers that merges have given to the same patient."""

    def list_current_mrns(number: str) -> set[str]:
        return {survivor for _, survivor in mrn_groups.list_survivors(snapshot, number, None)} or {number}

    current, retired = list_current_mrns(mrn), {row[2] for row in identities.list_connected_changes(snapshot, {mrn})}
    return list({mrn, *current, *(number for number in retired if list_current_mrns(number) & current)})


def _filter_by_sender(snapshot: Snapshot, criteria: Criteria, name: str) -> Criteria:
    """Return `criteria` for the senders called `name`, ending at their last message."""
    times = message_search.list_sender_times(snapshot)
    senders = [sender for sender in times if name.upper() in (sender.upper(), *sender.upper().split("@"))]
    last_at = max((times[sender] for sender in senders), default=None)
    return structs.replace(criteria, senders=senders, until=min(filter(None, (criteria.until, last_at)), default=None))


def _load_results(snapshot: Snapshot, headers: list[MessageHeader], site: Site) -> list[Fate]:
    ids = [header.id for header in headers]
    filed_ids, records = set(messages.list_filed_ids(snapshot, ids)), MessageRecords(snapshot, ids)
    results = {header.id: Fate(**structs.asdict(header), filed=header.id in filed_ids) for header in headers}
    for message_id, result in results.items():
        for record in records.by_message[message_id]:
            replaced_by = records.find_replacement(record) if isinstance(record.observation, Result) else None
            assignment = record.encounter_id, record.quarantine_reason
            result.observations.append(Filed(*assignment, record.address, record.observation, replaced_by))
    for _, message_id, _, _, body in identities.list_by_message_ids(snapshot, ids):
        results[message_id].identity_changes.append(mrn_groups.decode_change(body))
    for message_id, code, text in problem_queue.list_by_messages(snapshot, ids):
        results[message_id].problems.append(Problem(code, text))
    for message_id, received_at, raw in feed_diagnostics.list_small_messages(snapshot, ids, MAX_REMAPPED_BYTES):
        result = results[message_id]
        if not may_contain_pdf(raw):
            result.unmapped.extend(map_parsed_message(parse_message(raw, site), site, received_at, "").mapped.unmapped)
    return list(results.values())
