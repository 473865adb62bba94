"""The state shared while mapping one message."""

from datetime import datetime
from functools import lru_cache
from typing import TypedDict

from msgspec import Struct
from msgspec.structs import replace

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_model.evidence.observations import Observation, Result, TimeDoubt
from cholewise_model.evidence.time_doubts import MAX_UTC_OFFSET_SECONDS
from cholewise_services.hl7 import timestamps
from cholewise_services.hl7.er7 import Segment
from cholewise_services.hl7.mapping.segment_groups import RequestGroup
from cholewise_services.hl7.message import Message
from cholewise_services.hl7.sender_clocks import UNKNOWN_ZONE, SenderZone
from cholewise_services.terminology.concepts import Concept, resolve_concept
from cholewise_services.terminology.mapped_message import (
    Address,
    MappedMessage,
    Problem,
    UnmappedCode,
    quote_value,
    shorten_key,
)
from cholewise_services.terminology.site_file import Site

MAX_LISTED = 200  # problems, and unmapped codes, of one message
MAX_REPEATS = 100  # of a coded field or an identifier
MAX_CACHED_FIELD_LENGTH = 500  # longer fields are free text and are not cached
_MAX_SKEW_SECONDS = 300  # between two clocks of one hospital
_MAX_LEAD_SECONDS = 3600 + _MAX_SKEW_SECONDS  # a change of daylight saving explains a time that is this far ahead
_MAX_PROMPT_DELAY_SECONDS = 1800  # a time in the repeated hour that was sent within this is not from the hour before


class Identifier(Struct, frozen=True):
    rank: int
    number: str
    authority: str
    type: str


class Origin(TypedDict):
    source: str
    control_id: str
    sent_at: str
    time_doubt: TimeDoubt | None


def resolve_coded_value(field: str, site: Site, application: str, codec: str) -> Concept:
    """Resolve one repetition of a CE or CWE, which holds up to three codes."""
    parts = [*map(Segment("", codec).decode_value, field.split("^", 12)), *[""] * 12]
    codings = [(parts[start], parts[start + 2]) for start in (0, 3, 9)]
    return resolve_concept(codings, parts[1] or parts[4] or parts[8], site, application)


_resolve_cached = lru_cache(maxsize=8192)(resolve_coded_value)


def _is_ahead(timestamp: str, reference: str, max_lead_seconds: int) -> bool:
    return timestamp > reference and compute_elapsed_seconds(reference, timestamp) > max_lead_seconds


class MappingContext:
    def __init__(
        self,
        message: Message,
        site: Site,
        received_at: str,
        notes: dict[int, str] | None = None,
        inferred_zone: SenderZone = UNKNOWN_ZONE,
    ) -> None:
        self.message, self.site, self.codec = message, site, message.header.codec
        self.type, _, self.event = message.kind.partition("^")
        self.mapped = MappedMessage([], [], [], [], [])
        self.notes = notes  # the outcome of each OBX by line index, for `inspect`
        self.address: Address | None = None
        self.identifiers: dict[tuple[str, str], list[Identifier]] = {}  # by field as sent and default authority
        self.no_patient_reason = ""
        self.truncated_group: RequestGroup | None = None  # the request that a missing fragment continues
        self.pdf_texts: dict[bytes, str | Exception] = {}  # the result of each conversion, by content
        self._unmapped_codes: set[UnmappedCode] = set()
        site_zone = site.get_sender_settings(message.application, message.facility).time_zone
        self.zone, self.sent_at = site_zone or inferred_zone.name, received_at
        self.origin: Origin = {
            "source": message.sender,
            "control_id": message.control_id,
            "sent_at": received_at,
            "time_doubt": None if site_zone else inferred_zone.doubt,
        }
        self._is_send_time_comparable = False  # with the message's other times
        if sent := self.parse_timestamp(message.header, 7):
            self.sent_at = self.origin["sent_at"] = sent.utc
            self._is_send_time_comparable = not sent.date_only
            if sent.zone != self.zone:  # MSH-7 has an offset. A named zone that agrees also knows daylight saving.
                self.zone = site_zone if site_zone and timestamps.agrees_with_zone(sent, site_zone) else sent.zone
                self.origin["time_doubt"] = None
        max_lead = _MAX_LEAD_SECONDS + MAX_UTC_OFFSET_SECONDS * (self.origin["time_doubt"] == "unknown_zone")
        self._is_sent_in_future = _is_ahead(self.sent_at, received_at, max_lead)

    def emit_observation(self, observation: Observation) -> None:
        if not self.address:
            self.add_problem("no_patient", self.no_patient_reason)
            return
        if isinstance(observation, Result) and (
            self._is_sent_in_future or observation.observed_at > self.sent_at or observation.issued_at > self.sent_at
        ):
            observation = self._mark_future_time(observation)
        self.mapped.observations.append((self.address, observation))

    def _mark_future_time(self, result: Result) -> Result:
        """Return `result` marked so that a time after its sending or receipt cannot outrank a valid time."""
        max_lead = _MAX_LEAD_SECONDS if self._is_send_time_comparable else _MAX_LEAD_SECONDS + 24 * 3600
        if _is_ahead(result.issued_at, self.sent_at, max_lead):
            result = replace(result, issued_at=self.sent_at)
        if self._is_sent_in_future:
            result, cause = replace(result, future_field="sent_at"), "MSH-7 is later than the receipt of the message"
        elif _is_ahead(result.observed_at, self.sent_at, max_lead):
            result = replace(result, observed_at=self.sent_at, future_field="observed_at")
            cause = "the observation time is later than MSH-7"
        else:
            is_ahead = self._is_send_time_comparable and _is_ahead(result.observed_at, self.sent_at, _MAX_SKEW_SECONDS)
            return replace(result, time_doubt=result.time_doubt or "repeated_hour") if is_ahead else result
        if result.subjects and result.findings:
            self.add_problem("future_time", f"{cause}, so every result with a valid time takes precedence")
        return result

    def add_problem(self, code: str, text: str) -> None:
        if len(self.mapped.problems) < MAX_LISTED and Problem(code, text) not in self.mapped.problems:
            self.mapped.problems.append(Problem(code, text))

    def add_unmapped_code(self, concept: Concept) -> None:
        if concept.code and not concept.ignored and len(self._unmapped_codes) < MAX_LISTED:
            code = concept.to_unmapped_code()
            if code not in self._unmapped_codes:
                self._unmapped_codes.add(code)
                self.mapped.unmapped.append(code)

    def add_note(self, line_index: int, text: str) -> None:
        if self.notes is not None:
            self.notes[line_index] = text

    def get_segment(self, line_index: int) -> Segment:
        return Segment(self.message.lines[line_index], self.codec)

    def resolve_concept(self, field: str) -> Concept:
        resolve = _resolve_cached if len(field) < MAX_CACHED_FIELD_LENGTH else resolve_coded_value
        return resolve(field, self.site, self.message.application, self.codec)

    def resolve_concepts(self, field: str) -> list[Concept]:
        return [self.resolve_concept(value) for value in field.split("~", MAX_REPEATS)[:MAX_REPEATS] if value]

    def parse_timestamp(self, segment: Segment, field: int) -> timestamps.Timestamp | None:
        """Parse `field` of `segment`. Return None if it is empty or invalid, and record a problem if invalid."""
        text = segment.get(field)
        if not text.strip("0"):
            return None
        parsed = timestamps.parse_timestamp(text[: timestamps.MAX_LENGTH], self.zone)
        if not parsed:
            cause = f"{quote_value(text)} is not a time (YYYYMMDDHHMMSS)"
            self.add_problem("bad_time", f"{segment.fields[0]}-{field}: {cause}")
        elif parsed.later_utc:
            return self._resolve_repeated_hour(parsed)
        elif parsed.zone != self.zone and self.origin["time_doubt"] == "unknown_zone":
            self._is_send_time_comparable = False
        return parsed

    def _resolve_repeated_hour(self, timestamp: timestamps.Timestamp) -> timestamps.Timestamp:
        """Return the later reading of `timestamp` unless it follows MSH-7 or, for MSH-7 itself, the receipt."""
        delay = compute_elapsed_seconds(timestamp.later_utc, self.sent_at)
        if delay < -_MAX_SKEW_SECONDS:
            return timestamp
        if delay > _MAX_PROMPT_DELAY_SECONDS:
            self.origin["time_doubt"] = "repeated_hour"
        return replace(timestamp, utc=timestamp.later_utc)

    def get_timestamp(self, *fields: tuple[Segment, int]) -> str:
        """Return the first timestamp in `fields`, else the time at which the message was sent."""
        return self.find_timestamp(*fields) or self.sent_at

    def build_key(self, name: str) -> str:
        """Return `name` qualified by the sender, since two senders may use the same order or document number."""
        return shorten_key(f"{self.message.sender}|{name}")

    def find_timestamp(self, *fields: tuple[Segment, int]) -> str:
        """Return the first timestamp in `fields`, in UTC. A later field's time on the same day refines a bare date."""
        date_only = None
        for segment, field in fields:
            if not (parsed := self.parse_timestamp(segment, field)):
                continue
            if date_only and parsed.date != date_only.date:
                break
            if not parsed.date_only:
                return parsed.utc
            date_only = parsed
        return date_only.utc if date_only else ""

    def to_local_date(self, timestamp: str) -> str:
        return datetime.fromisoformat(timestamp).astimezone(timestamps.get_time_zone(self.zone)).date().isoformat()
