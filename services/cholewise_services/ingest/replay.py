"""Maps stored messages again with the active site file, and appends only the differences."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
from msgspec import Struct

from cholewise_services.ingest import message_writer, mrn_groups
from cholewise_services.ingest.encounter_state import STATE_VERSION, decode_state
from cholewise_services.ingest.mapping import DEAD_LETTER_CODE, map_stored_messages
from cholewise_services.ingest.matching import ObservationRecord
from cholewise_services.ingest.message_writer import ReceivedMessage
from cholewise_services.ingest.observation_writer import ObservationWriter
from cholewise_services.terminology.site_file import Site
from cholewise_store.database import Database
from cholewise_store.repositories import encounters, identities, messages, observations, traffic
from cholewise_store.transaction import Transaction
from cholewise_store.writer import Writer

PAGE_SIZE = 100  # messages per transaction; live traffic waits for at most one page
MAX_PAGE_BYTES = 16 * 1024 * 1024
_encode = msgspec.json.Encoder().encode
type _Page = dict[int, ReceivedMessage]  # by message id


class Replayed(Struct):
    messages: int = 0
    added: int = 0
    withdrawn: int = 0


def replay_stored_messages(
    database: Database,
    writer: Writer,
    site: Site,
    actor: str,
    message_id: int | None = None,
    progress: Callable[[int], None] = lambda messages: None,
) -> Replayed:
    """Replay the message with `message_id`, or if it is None replay all messages and recount the unmapped codes."""
    last_id = writer.write(partial(_start_replay, actor=actor, message_id=message_id))
    total = Replayed()
    for page in _read_pages(database, site, actor, 0 if message_id is None else message_id - 1, last_id):
        added, withdrawn = writer.write(partial(apply_page, page=page, actor=actor, recount=message_id is None))
        total = Replayed(total.messages + len(page), total.added + added, total.withdrawn + withdrawn)
        progress(total.messages)
    detail = _encode(total).decode()
    writer.write(lambda transaction: transaction.append_audit_event(actor, "replay.finished", detail=detail))
    return total


def _start_replay(transaction: Transaction, actor: str, message_id: int | None) -> int:
    """Audit the start of a replay and return the id of the last message to replay."""
    detail = f"message {message_id}" if message_id else "all messages"
    transaction.append_audit_event(actor, "replay.started", detail=detail)
    if message_id is not None:
        return message_id
    traffic.delete_unmapped_codes(transaction)
    return messages.get_latest_id(transaction)


def _read_pages(database: Database, site: Site, actor: str, after_id: int, last_id: int) -> Iterator[_Page]:
    while True:
        with database.read() as snapshot:
            rows = messages.list_raw_messages(snapshot, after_id, last_id, PAGE_SIZE, MAX_PAGE_BYTES)
            page = map_stored_messages(snapshot, rows, site, actor)
        if not rows:
            return
        after_id = rows[-1][0]
        yield page


def apply_page(
    transaction: Transaction, page: _Page, actor: str, recount: bool, replayed: bool = True
) -> tuple[int, int]:
    """Store how `page` differs from the stored observations. Return the added and the withdrawn count."""
    transaction.lock_all_patients()
    # A purge may have run meanwhile, and the filing task will map an unfiled message itself.
    page = {id: page[id] for id in messages.list_filed_ids(transaction, list(page))}
    problems = message_writer.list_problem_rows(page)
    traffic.replace_problems(transaction, list(page), problems)
    message_writer.save_mrns(transaction, page)
    if recount:
        message_writer.count_unmapped_codes(transaction, page)
    failed_ids = {id for id, code, _ in problems if code == DEAD_LETTER_CODE}  # these keep their earlier observations
    page = {id: received for id, received in page.items() if id not in failed_ids}
    unmatched: defaultdict[bytes, list[ObservationRecord]] = defaultdict(list)
    stored = mrn_groups.decode_records(observations.list_by_message_ids(transaction, list(page)))
    for record in stored:
        unmatched[_encode_content(record)].append(record)
    added = []
    for record in (record for id, received in page.items() for record in message_writer.build_records(id, received)):
        if duplicates := unmatched[_encode_content(record)]:
            duplicates.pop()
        else:
            added.append(record)
    withdrawn = [record for records in unmatched.values() for record in records]
    # If the visit key is unchanged (a renamed authority, for example), the encounter keeps its id.
    encounter_ids = {_get_visit_key(old): old.encounter_id for old in withdrawn if not old.quarantine_reason}
    for record in added:
        record.encounter_id = encounter_ids.get(_get_visit_key(record))
    writer = ObservationWriter(transaction, replayed=replayed)
    for record in withdrawn:
        writer.withdraw_observation(record, actor)
    affected_mrns = _update_identity_changes(transaction, page, actor).union(old.address.mrn for old in withdrawn)
    transaction.flush()
    feed_time = max((record.observation.sent_at for record in stored), default="")
    writer.store_observations(added, affected_mrns | _find_outdated_mrns(transaction, stored), feed_time)
    return len(added), len(withdrawn)


def _find_outdated_mrns(transaction: Transaction, records: list[ObservationRecord]) -> set[str]:
    """Return the MRNs of `records` that are quarantined, or that an earlier version of the matching rules assigned."""
    rows = encounters.list_by_ids(transaction, list({record.encounter_id for record in records if record.encounter_id}))
    outdated = {row.mrn for row in rows if decode_state(row.profile).version < STATE_VERSION}
    return outdated.union(record.address.mrn for record in records if record.quarantine_reason)


def _get_visit_key(record: ObservationRecord) -> tuple[object, ...]:
    return record.message_id, record.address.mrn, record.address.visit, record.address.account


def _encode_content(record: ObservationRecord) -> bytes:
    return _encode((record.message_id, record.address, record.observation))


def _update_identity_changes(transaction: Transaction, page: _Page, actor: str) -> set[str]:
    """Make the stored identity changes equal those of `page`, and return the affected medical record numbers."""
    mapped = dict.fromkeys((id, change) for id, received in page.items() for change in received.mapped.identity_changes)
    stored, affected_mrns = set(), set()
    for row in identities.list_by_message_ids(transaction, list(page)):
        _, message_id, old_mrn, new_mrn, body = row
        stored.add(pair := (message_id, mrn_groups.decode_change(body)))
        if pair not in mapped:
            identities.withdraw_change(transaction, actor, row)
            affected_mrns |= {old_mrn, new_mrn}
    for pair in mapped:
        if pair not in stored:
            affected_mrns |= message_writer.append_identity_change(transaction, actor, *pair)
    return affected_mrns
