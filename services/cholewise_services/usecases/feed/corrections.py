"""Decides whether a later message has replaced an observation, and so resolved the problem with it."""

from collections import defaultdict
from collections.abc import Iterable

from cholewise_model.evidence.observations import Observation, Result, Visit
from cholewise_model.evidence.result_versions import get_issue_sort_key, get_send_sort_key, has_own_time
from cholewise_services.ingest import mrn_groups
from cholewise_services.ingest.matching import ObservationRecord
from cholewise_store.repositories import encounters, observations
from cholewise_store.repositories.problem_queue import OpenProblem
from cholewise_store.transaction import Snapshot

_WITHDRAWALS = ("retracted", "cancelled")


class MessageRecords:
    """The observations of some messages, with those of the same patients that could replace them."""

    def __init__(self, snapshot: Snapshot, message_ids: list[int]) -> None:
        own = mrn_groups.decode_records(sorted(observations.list_by_message_ids(snapshot, message_ids)))
        self.by_message = _group_records((record.message_id, record) for record in own)
        unassigned_mrns = list({record.address.mrn for record in own if not record.encounter_id})
        mrns = {row.id: row.mrn for row in encounters.list_by_mrns(snapshot, unassigned_mrns)}
        encounter_ids = list({record.encounter_id for record in own if record.encounter_id} | mrns.keys())
        others = mrn_groups.decode_records(observations.list_by_patients(snapshot, unassigned_mrns, encounter_ids))
        self._by_encounter = _group_records((record.encounter_id, record) for record in others)
        self._by_mrn = _group_records(
            (mrns.get(record.encounter_id or 0, record.address.mrn), record) for record in others
        )

    def find_replacement(self, record: ObservationRecord) -> int | None:
        """Return the id of a later message that replaces `record`."""
        others = self._by_encounter[record.encounter_id] if record.encounter_id else self._by_mrn[record.address.mrn]
        return next((other.message_id for other in others if _replaces_record(other, record)), None)

    def is_resolved(self, problem: OpenProblem) -> bool:
        records = self.by_message[problem.message_id]
        if problem.observation_id:
            affected = [record for record in records if record.id == problem.observation_id]
        else:  # a problem that no single result carries, such as a bad time, lasts until all are replaced
            results = [(record, item) for record in records if isinstance(item := record.observation, Result)]
            affected = [record for record, result in results if result.problem == problem.text]
            affected = affected or [record for record, _ in results]
            affected = affected or [record for record in records if isinstance(record.observation, Visit)]
        return bool(affected) and all(map(self.find_replacement, affected))


def _group_records[K](pairs: Iterable[tuple[K, ObservationRecord]]) -> defaultdict[K, list[ObservationRecord]]:
    groups = defaultdict(list)
    for key, record in pairs:
        groups[key].append(record)
    return groups


def _replaces_record(later: ObservationRecord, earlier: ObservationRecord) -> bool:
    new, old = later.observation, earlier.observation
    if type(new) is not type(old) or new.source != old.source or later.message_id in (None, earlier.message_id):
        return False
    is_withdrawal = isinstance(new, Result) and new.status in _WITHDRAWALS
    if later.quarantine_reason and not (earlier.quarantine_reason and is_withdrawal):
        return False
    is_later = (_get_sort_key(new), later.message_id or 0) > (_get_sort_key(old), earlier.message_id or 0)
    if isinstance(new, Result) and isinstance(old, Result):
        return (
            is_later or bool(earlier.quarantine_reason and not is_withdrawal and new.findings == old.findings)
        ) and (_is_same_result(new, old))
    return is_later and (isinstance(new, Visit) or new.observed_at == old.observed_at)


def _get_sort_key(observation: Observation) -> tuple[str | int, ...]:
    return get_issue_sort_key(observation) if isinstance(observation, Result) else get_send_sort_key(observation)


def _is_same_result(new: Result, old: Result) -> bool:
    if new.status == "finalized" or (new.status in ("preliminary", "unobtainable") and old.status != "preliminary"):
        return False
    if new.key == old.key:
        return True
    if set(new.subjects).isdisjoint(old.subjects):
        return False
    if new.status in ("corrected", *_WITHDRAWALS):
        return new.observed_at == old.observed_at or (new.order == old.order and not has_own_time(new))
    # Two usable results may share a time, so only an unused one counts as sent again under another number.
    return bool(old.problem) and new.observed_at == old.observed_at
