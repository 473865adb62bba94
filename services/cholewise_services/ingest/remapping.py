"""Maps stored messages again when a new message changes their meaning: by revealing a time zone or continuing them."""

from collections.abc import Mapping
from functools import partial

import msgspec
from msgspec import Struct

from cholewise_services.hl7 import sender_clocks
from cholewise_services.hl7.mapping.attachments import may_contain_pdf
from cholewise_services.hl7.message import Message, parse_message
from cholewise_services.hl7.sender_clocks import FacilityClocks, SenderClock
from cholewise_services.ingest import mapping
from cholewise_services.ingest.message_writer import ReceivedMessage
from cholewise_services.ingest.observation_writer import ACTOR
from cholewise_services.ingest.replay import apply_page
from cholewise_services.terminology.site_file import Site
from cholewise_store.database import Database
from cholewise_store.repositories import facility_clocks, messages
from cholewise_store.transaction import Snapshot, Transaction

MAX_REMAPPED_MESSAGES = 500  # of a facility when an offset is inferred; `replay` corrects older ones
MAX_REMAPPED_BYTES = 16 * 1024 * 1024
MAX_REMAPPED_PDFS = 5
MAX_APPLICATIONS = 200  # of one facility


class ClockUpdate(Struct):
    """The new clocks of one facility, and the audit detail of each offset that they add."""

    clocks: FacilityClocks
    new_offsets: list[str] = []


def compute_clock_updates(snapshot: Snapshot, live_messages: list[ReceivedMessage[Message]]) -> dict[str, ClockUpdate]:
    """Return an update for each facility whose stored clocks `live_messages` change."""
    stored = mapping.load_clocks(snapshot, {received.message.facility for received in live_messages})
    updates: dict[str, ClockUpdate] = {}
    for received in live_messages:
        message = received.message
        if (local_time := sender_clocks.parse_local_time(message)) is None:
            continue
        update = updates.get(message.facility) or ClockUpdate(stored.get(message.facility, {}))
        clock = update.clocks.get(message.application, SenderClock())
        updated = sender_clocks.add_receipt(clock, local_time, received.received_at)
        if updated != clock and (message.application in update.clocks or len(update.clocks) < MAX_APPLICATIONS):
            update.clocks = {**update.clocks, message.application: updated}
            updates[message.facility] = update
            if updated.periods != clock.periods:
                offset = sender_clocks.format_offset(updated.periods[-1].offset_minutes)
                update.new_offsets.append(f"{message.sender}: {offset}")
    return updates


def apply_clock_updates(transaction: Transaction, updates: Mapping[str, ClockUpdate], site: Site) -> list[int]:
    """Store `updates`, and apply each new offset to recent messages. `transaction` must have locked all patients.

    Return the ids of those with a PDF, which is too slow to convert under a lock. Pass them to `remap_unlocked`.
    """
    deferred_ids: list[int] = []
    for facility, update in updates.items():
        for detail in update.new_offsets:
            transaction.append_audit_event(ACTOR, "time_zone.inferred", detail=detail)
        facility_clocks.save_body(transaction, facility, msgspec.json.encode(update.clocks).decode())
        if update.new_offsets:
            transaction.flush()
            rows = messages.list_latest_by_facility(transaction, facility, MAX_REMAPPED_MESSAGES, MAX_REMAPPED_BYTES)
            rows = [row for row in rows if mapping.needs_zone(parse_message(row[2], site), site)]
            deferred_ids += [row[0] for row in rows if may_contain_pdf(row[2])][:MAX_REMAPPED_PDFS]
            _remap_messages(transaction, [row for row in rows if not may_contain_pdf(row[2])], site)
    return deferred_ids


def remap_unlocked(database: Database, message_id: int, site: Site) -> None:
    """Map the message `message_id` again outside any lock, and store the differences."""
    with database.read() as snapshot:
        page = mapping.map_stored_messages(snapshot, messages.list_by_ids(snapshot, [message_id]), site, ACTOR)
    database.write(partial(apply_page, page=page, actor=ACTOR, recount=False, replayed=False))


def join_fragment(transaction: Transaction, message_id: int, fragment: Message, site: Site) -> None:
    """Map the stored `fragment` again with the other fragments of its message, if there are any."""
    transaction.lock_all_patients()
    transaction.flush()
    chain = mapping.load_fragments(transaction, message_id, fragment, site)
    if len(chain) > 1:
        _remap_messages(transaction, messages.list_by_ids(transaction, list(chain)), site)


def _remap_messages(transaction: Transaction, rows: list[tuple[int, str, bytes]], site: Site) -> None:
    page = mapping.map_stored_messages(transaction, rows, site, ACTOR)
    apply_page(transaction, page, ACTOR, recount=False, replayed=False)
    transaction.flush()
