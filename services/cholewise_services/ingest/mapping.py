"""Maps a message with what the store knows about its sender: the inferred time zone, and the message's fragments."""

from functools import lru_cache

import msgspec
import structlog

from cholewise_services.hl7 import continuation, sender_clocks
from cholewise_services.hl7.mapping.mapper import map_continuation, map_message
from cholewise_services.hl7.message import Message, parse_message
from cholewise_services.hl7.sender_clocks import UNKNOWN_ZONE, FacilityClocks, SenderClock, SenderZone
from cholewise_services.ingest.message_writer import ReceivedMessage
from cholewise_services.terminology.mapped_message import MappedMessage, Problem
from cholewise_services.terminology.site_file import Site
from cholewise_store.repositories import facility_clocks, messages
from cholewise_store.transaction import Snapshot

log = structlog.get_logger()
DEAD_LETTER_CODE = "parked"
DEAD_LETTER_ADVICE = "It is stored; replay it once the fault is fixed."
MAX_FRAGMENT_DISTANCE = 50  # the sender's messages that are searched on each side of a fragment
MAX_FRAGMENT_SEARCH_BYTES = 32 * 1024 * 1024


def map_parsed_message(
    message: Message, site: Site, received_at: str, actor: str, zone: SenderZone = UNKNOWN_ZONE
) -> ReceivedMessage[Message]:
    """Map `message`, or return a dead letter if mapping raises."""
    try:
        mapped = map_message(message, site, received_at, zone=zone)
    except Exception as error:
        mapped = report_dead_letter(error)
    return ReceivedMessage(message, mapped, site.sha256, received_at, actor)


def map_stored_messages(
    snapshot: Snapshot, rows: list[tuple[int, str, bytes]], site: Site, actor: str
) -> dict[int, ReceivedMessage]:
    """Map `rows` of (id, received_at, raw). The first fragment of a continued message gets all its observations."""
    parsed = {message_id: parse_message(raw, site) for message_id, _, raw in rows}
    clocks = load_clocks(snapshot, {message.facility for message in parsed.values() if needs_zone(message, site)})
    page: dict[int, ReceivedMessage] = {}
    for message_id, received_at, _ in rows:
        message = parsed[message_id]
        chain = load_fragments(snapshot, message_id, message, site) if continuation.is_fragment(message) else {}
        whole = (len(chain) > 1 and continuation.join_fragments(list(chain.values()))) or message
        zone = sender_clocks.find_zone(clocks.get(message.facility, {}), whole, received_at)
        received = map_parsed_message(whole, site, received_at, actor, zone)
        is_continuation = whole is not message and next(iter(chain)) != message_id
        mapped = map_continuation(message, received.mapped) if is_continuation else received.mapped
        page[message_id] = msgspec.structs.replace(received, message=message, mapped=mapped)
    return page


def load_fragments(snapshot: Snapshot, message_id: int, message: Message, site: Site) -> dict[int, Message]:
    """Return the stored fragments that belong with `message`, and itself, by id from first to last."""
    limits = MAX_FRAGMENT_DISTANCE, MAX_FRAGMENT_SEARCH_BYTES
    rows = messages.list_adjacent_messages(snapshot, message.sender, message_id, *limits)
    nearby = {other_id: parse_message(raw, site) for other_id, _, raw in rows} | {message_id: message}
    return {other_id: nearby[other_id] for other_id in continuation.find_chain(nearby, message_id)}


def needs_zone(message: Message, site: Site) -> bool:
    """Return whether neither the site file nor MSH-7 gives the time zone of `message`."""
    has_site_zone = site.get_sender_settings(message.application, message.facility).time_zone
    return not (has_site_zone or sender_clocks.has_offset(message))


def load_clocks(snapshot: Snapshot, facilities: set[str]) -> dict[str, FacilityClocks]:
    bodies = facility_clocks.map_bodies(snapshot, sorted(facilities)) if facilities else {}
    return {facility: _decode_clocks(body) for facility, body in bodies.items()}


@lru_cache(maxsize=64)
def _decode_clocks(body: str) -> FacilityClocks:
    return msgspec.json.decode(body, type=dict[str, SenderClock])


def report_dead_letter(error: BaseException) -> MappedMessage:
    """Log `error` and return a mapping that has only a problem, so that the message is still stored and listed."""
    log.error("message.parked", exc_info=error)
    text = f"Handling the message raised {type(error).__name__}. {DEAD_LETTER_ADVICE}"
    return MappedMessage(problems=[Problem(DEAD_LETTER_CODE, text)])
