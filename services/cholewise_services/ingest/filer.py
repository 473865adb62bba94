"""The filing task: maps stored messages outside any lock, then assigns their observations in one transaction.

It is idempotent and safe to run concurrently, because only the transaction that dequeues a message files it.
"""

from functools import partial

import structlog
from msgspec import Struct

from cholewise_services.hl7 import continuation
from cholewise_services.hl7.mapping.attachments import may_contain_pdf
from cholewise_services.hl7.message import Message, parse_message
from cholewise_services.hl7.sender_clocks import UNKNOWN_ZONE, FacilityClocks, SenderZone, find_zone
from cholewise_services.ingest import mapping, remapping
from cholewise_services.ingest.message_writer import ReceivedMessage, encode_observations, store_mappings
from cholewise_services.ingest.observation_writer import ACTOR
from cholewise_services.terminology.site_file import Site
from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.locks import LockScope
from cholewise_store.repositories import configuration, inbox, traffic
from cholewise_store.repositories.inbox import UnfiledMessage
from cholewise_store.transaction import Snapshot, Transaction
from cholewise_store.writer import MAX_GROUP_SIZE
from cholewise_workers.task import MAX_ATTEMPTS

log = structlog.get_logger()


class _MappedRow(Struct, frozen=True):
    row: UnfiledMessage
    received: ReceivedMessage[Message]
    zone: SenderZone | None  # the inferred zone that it was mapped with; None if it needs none


class Filer:
    def __init__(self, database: Database, site: Site | None = None) -> None:
        self.site = site or Site("")
        self._database = database
        self._clocks: dict[str, FacilityClocks] = {}  # a cache by facility, checked in each transaction

    def __call__(self, ids: list[int], retry: bool = False) -> None:
        """File those of the messages `ids` that are unfiled, and park each one that raises."""
        # Count before mapping, which may crash this process. First attempts are not counted, to save a commit.
        if retry and self._database.write(partial(_count_attempt, ids=ids)):
            return
        try:
            with self._database.read() as snapshot:
                rows, site = inbox.list_by_ids(snapshot, ids), self.get_active_site(snapshot)
            if rows:
                self._file_isolating_errors(rows, site)
        except StoreUnavailableError:
            if retry:  # an outage is not a failed attempt
                self._database.write(partial(inbox.add_attempts, ids=ids, increment=-1))
            raise

    def file_backlog(self) -> None:
        """File, in this thread, every message that is unfiled now."""
        with self._database.read() as snapshot:
            queue = inbox.list_queue(snapshot, 2**31 - 1)
        batch: list[int] = []
        for index, (message_id, _, is_isolated, _) in enumerate(queue, 1):
            batch.append(message_id)
            if is_isolated or len(batch) == MAX_GROUP_SIZE or index == len(queue):
                self(batch)
                batch = []

    def get_active_site(self, snapshot: Snapshot) -> Site:
        """Return the active site file, reloading it if another process has changed it."""
        site = self.site
        if configuration.get_site_sha256(snapshot) != site.sha256:
            self.site = site = Site(configuration.get_site_text(snapshot))
        return site

    def _file_isolating_errors(self, rows: list[UnfiledMessage], site: Site) -> None:
        try:
            if facilities := {parse_message(row.raw, site).facility for row in rows if may_contain_pdf(row.raw)}:
                with self._database.read() as snapshot:  # or a stale zone would repeat the conversion under a lock
                    self._load_clocks(snapshot, facilities)
            # Messages of a kind have a similar size, and mapping them in a row keeps their code in the CPU's cache.
            batch = [self._map_row(row, site) for row in sorted(rows, key=lambda row: len(row.raw))]
            batch.sort(key=lambda item: item.row.id)
            mrns = {address.mrn for item in batch for address, _ in item.received.mapped.observations}
            scope = LockScope(patient_mrns=mrns)
            for message_id in self._database.write(partial(self._store_batch, batch=batch), scope):
                remapping.remap_unlocked(self._database, message_id, self.site)
        except StoreUnavailableError:
            raise
        except Exception as error:
            if len(rows) > 1:
                self._file_isolating_errors(rows[: len(rows) // 2], site)
                self._file_isolating_errors(rows[len(rows) // 2 :], site)
            else:
                (problem,) = mapping.report_dead_letter(error).problems
                self._database.write(partial(_park_message, message_id=rows[0].id, reason=problem.text))

    def _map_row(self, row: UnfiledMessage, site: Site) -> _MappedRow:
        message = parse_message(row.raw, site)
        zone = self._find_zone(message, row.received_at) if mapping.needs_zone(message, site) else None
        received = mapping.map_parsed_message(message, site, row.received_at, row.actor, zone or UNKNOWN_ZONE)
        return _MappedRow(row, encode_observations(received), zone)

    def _load_clocks(self, snapshot: Snapshot, facilities: set[str]) -> None:
        stored = mapping.load_clocks(snapshot, facilities)
        self._clocks |= {facility: stored.get(facility, {}) for facility in facilities}

    def _find_zone(self, message: Message, received_at: str) -> SenderZone:
        return find_zone(self._clocks.get(message.facility, {}), message, received_at)

    def _store_batch(self, transaction: Transaction, batch: list[_MappedRow]) -> list[int]:
        """File `batch`, and return the ids of earlier messages that must still be mapped again."""
        dequeued_ids = inbox.dequeue_messages(transaction, [item.row.id for item in batch])
        if not (batch := [item for item in batch if item.row.id in dequeued_ids]):
            return []
        site = self.get_active_site(transaction)
        facilities = {
            item.received.message.facility for item in batch if item.zone or item.received.site_sha256 != site.sha256
        }
        self._load_clocks(transaction, facilities)
        batch = [self._refresh_mapping(item, site) for item in batch]
        live_messages = [item.received for item in batch if item.zone and item.row.is_live]
        clock_updates = remapping.compute_clock_updates(transaction, live_messages)
        fragments = [item for item in batch if continuation.is_fragment(item.received.message)]
        if clock_updates or fragments:  # before any position is reserved, since an abort also restarts the successors
            transaction.lock_all_patients()
        transaction.expect_events(1)  # of `record_dequeued`
        store_mappings(transaction, {item.row.id: item.received for item in batch})
        deferred_ids = remapping.apply_clock_updates(transaction, clock_updates, site)
        for item in fragments:
            remapping.join_fragment(transaction, item.row.id, item.received.message, site)
        inbox.record_dequeued(transaction, ACTOR, dequeued_ids)
        return deferred_ids

    def _refresh_mapping(self, item: _MappedRow, site: Site) -> _MappedRow:
        """Return `item`, mapped again if the site file or its sender's inferred zone has changed since."""
        has_current_zone = not item.zone or item.zone == self._find_zone(item.received.message, item.row.received_at)
        return item if item.received.site_sha256 == site.sha256 and has_current_zone else self._map_row(item.row, site)


def _count_attempt(transaction: Transaction, ids: list[int]) -> bool:
    """Count an attempt for each of `ids`. Return whether that parked the only one, which has no attempts left."""
    if is_exhausted := inbox.add_attempts(transaction, ids, 1) > MAX_ATTEMPTS and len(ids) == 1:
        log.error("message.parked", message_id=ids[0])
        reason = f"{MAX_ATTEMPTS} attempts to file the message crashed or timed out. {mapping.DEAD_LETTER_ADVICE}"
        _park_message(transaction, ids[0], reason)
    return is_exhausted


def _park_message(transaction: Transaction, message_id: int, reason: str) -> None:
    if inbox.dequeue_messages(transaction, [message_id]):
        inbox.record_dequeued(transaction, ACTOR, {message_id})
        transaction.append_audit_event(ACTOR, "message.parked", detail=f"message {message_id}")
        traffic.insert_problems(transaction, [(message_id, mapping.DEAD_LETTER_CODE, reason)])
