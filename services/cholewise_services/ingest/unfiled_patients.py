"""Finds which unfiled messages concern a patient, from their PID segments alone."""

import threading

from cachetools import LRUCache

from cholewise_services.hl7 import continuation
from cholewise_services.hl7.mapping import identity
from cholewise_services.hl7.mapping.context import MappingContext
from cholewise_services.hl7.mapping.segment_groups import group_segments
from cholewise_services.hl7.message import parse_message
from cholewise_services.ingest import mrn_groups
from cholewise_services.terminology.site_file import Site
from cholewise_store.repositories import inbox
from cholewise_store.repositories.inbox import UnfiledMessage
from cholewise_store.transaction import Snapshot

MAX_EXAMINED_MESSAGES, MAX_EXAMINED_LARGE_MESSAGES = 256, 4  # a longer backlog is assumed to concern everyone
MAX_MRNS = 50  # of one request


class UnfiledPatients:
    """Each message is parsed once, and only if a request arrives while it is unfiled."""

    def __init__(self) -> None:
        self._cache: LRUCache[tuple[int, str], frozenset[str] | None] = LRUCache(2 * MAX_EXAMINED_MESSAGES)
        self._lock = threading.Lock()

    def find_last_id(self, snapshot: Snapshot, site: Site, mrns: set[str]) -> int:
        """Return the id of the last unfiled message that may concern one of `mrns`, or 0 if there is none."""
        queue = inbox.list_queue(snapshot, MAX_EXAMINED_MESSAGES + 1)
        large_count = sum(is_isolated for _, _, is_isolated, _ in queue)
        if len(queue) > MAX_EXAMINED_MESSAGES or large_count > MAX_EXAMINED_LARGE_MESSAGES or len(mrns) > MAX_MRNS:
            return inbox.get_last_id(snapshot)
        mrns_by_id = self._map_mrns(snapshot, site, [row[0] for row in queue])
        if None in mrns_by_id.values():  # a merge can also make any later message concern `mrns`
            return max(mrns_by_id)
        connected = {mrn.lstrip("0") for group in mrn_groups.load_complete_groups(snapshot, mrns) for mrn in group.mrns}
        return max((id for id, named in mrns_by_id.items() if named and named & connected), default=0)

    def _map_mrns(self, snapshot: Snapshot, site: Site, ids: list[int]) -> dict[int, frozenset[str] | None]:
        with self._lock:
            mrns_by_id = {id: self._cache[id, site.sha256] for id in ids if (id, site.sha256) in self._cache}
            if missing_ids := [id for id in ids if id not in mrns_by_id]:
                for row in inbox.list_by_ids(snapshot, missing_ids):
                    mrns_by_id[row.id] = self._cache[row.id, site.sha256] = _read_mrns(row, site)
        return mrns_by_id


def _read_mrns(row: UnfiledMessage, site: Site) -> frozenset[str] | None:
    """Return the MRNs in `row` without leading zeros, or None if it may concern a patient whom its PIDs do not name."""
    try:
        message = parse_message(row.raw, site)
        context, (evn, patients) = MappingContext(message, site, row.received_at), group_segments(message)
        has_identity_event = identity.IDENTITY_EVENTS & {context.event, evn.get(1).upper()}
        if has_identity_event or continuation.is_fragment(message) or any(patient.merges for patient in patients):
            return None
        return frozenset(identity.parse_patient_identifiers(context, patient).mrn.lstrip("0") for patient in patients)
    except Exception:  # the filer reports it
        return None
