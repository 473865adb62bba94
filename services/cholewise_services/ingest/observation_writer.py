"""Stores observations with their assignments, and updates the encounter rows to match."""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

from cholewise_model.evidence.observations import Observation, Visit
from cholewise_services.ingest import assignment, mrn_groups
from cholewise_services.ingest.encounter_state import (
    STATE_VERSION,
    EncounterState,
    VisitKey,
    build_visit_key,
    decode_state,
)
from cholewise_services.ingest.episodes import group_episodes
from cholewise_services.ingest.identity import IdentityResolver
from cholewise_services.ingest.matching import Assignment, Assignments, EncounterMatcher, ObservationRecord
from cholewise_services.ingest.mrn_groups import MrnGroup
from cholewise_services.terminology.mapped_message import UNMERGE_EVENT, Address
from cholewise_store.repositories import encounters, identities, observations
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.transaction import Transaction

ACTOR = "filing"


class _IncrementalPlan(NamedTuple):
    """The assignments of a group's new records, computed without reading its stored observations."""

    group: MrnGroup
    rows: dict[EncounterState, Encounter]  # by the first visit of each episode
    assignments: list[Assignment]
    requires_anchored: bool  # valid only if the group has no unanchored stored observation
    lacks_match: bool  # a record opens a visit or is quarantined, so another spelling of its MRN may match

    def count_events(self) -> int:
        """Return the number of observations to store and of encounters to open."""
        return len(self.assignments) + len({match.state for match in self.assignments} - {None, *self.rows})


def _plan_incremental_update(group: MrnGroup) -> _IncrementalPlan | None:
    """Return a plan for `group`, or None if a new record could change the assignment of another record."""
    rows = {decode_state(encounter.profile): encounter for encounter in group.encounters if encounter.active}
    if any(state.version < STATE_VERSION for state in rows):
        return None
    first_visits = {visit: state for state in rows for visit in state.list_visits()}
    matcher, resolver, records = EncounterMatcher(first_visits), IdentityResolver(group.changes), group.new_records
    assignments = []
    for record in records:
        address, demographics = resolver.resolve_patient(record.address, record.send_order)
        assignments.append(matcher.assign_observation(address, record.observation, demographics))
    is_moved = group.changes and any(
        resolver.has_move_after(record.send_order)
        or isinstance(record.observation, Visit)
        or resolver.find_other_patient(record.address, record.observation, record.send_order)
        for record in records
    )
    opens_visit = len(first_visits) < len(matcher.states)
    if matcher.needs_reassignment or is_moved:
        return None
    if len(rows) < len(group.encounters) and opens_visit:
        return None  # the new state may belong to an inactive encounter that must be reopened
    if matcher.needs_unanchored_reassignment and any(
        match.quarantine_reason or not record.address.visit for record, match in zip(records, assignments, strict=True)
    ):
        return None
    if len(matcher.states) > 1:
        stored_episodes = {visit: state.list_visits() for visit, state in first_visits.items()}
        if any(episode != stored_episodes.get(episode[0], episode[:1]) for episode in group_episodes(matcher.states)):
            return None
        assignments = [
            Assignment(first_visits[match.state], match.quarantine_reason) if match.state in first_visits else match
            for match in assignments
        ]
    lacks_match = opens_visit or any(match.quarantine_reason for match in assignments)
    return _IncrementalPlan(group, rows, assignments, matcher.needs_unanchored_reassignment, lacks_match)


class ObservationWriter:
    """Writes one batch of observations. If `replayed` is set, the resulting advice is marked as replayed."""

    def __init__(self, transaction: Transaction, *, replayed: bool = False) -> None:
        self._transaction, self._replayed = transaction, replayed
        self._opened: dict[int, Encounter] = {}
        self._changed: dict[int, tuple[Encounter, Encounter]] = {}  # (old row, new row) by id
        self._withdrawn: set[int | None] = set()
        self._receipt_times: dict[int | None, str] = {}  # of each encounter's first new record

    def store_observations(
        self, records: list[ObservationRecord], affected_mrns: set[str], feed_time: str = ""
    ) -> None:
        """Store `records`, and reassign `affected_mrns`, whose identity changes or observations have just changed.

        Visits expire as of `feed_time`, or of the last of `records` if that was sent later.
        """
        groups = mrn_groups.load_groups(self._transaction, records, set())
        plans = [_plan_incremental_update(group) for group in groups]
        affected_mrns = affected_mrns | self._find_invalidated_mrns(groups, [plan for plan in plans if plan])
        affected_mrns.update(group.mrns[0] for group, plan in zip(groups, plans, strict=True) if not plan)
        complete_groups = mrn_groups.load_complete_groups(self._transaction, affected_mrns) if affected_mrns else []
        complete_by_mrn = {mrn: group for group in complete_groups for mrn in group.mrns}
        feed_time = max([feed_time, *(record.observation.sent_at for record in records)])
        loaded_ids = {encounter.id for group in (*groups, *complete_groups) for encounter in group.encounters}
        expired = encounters.list_expired(self._transaction, min(feed_time, self._transaction.now))
        mrns = [mrn for group in (*groups, *complete_groups) for mrn in group.mrns]
        self._transaction.lock_patients([*mrns, *(encounter.mrn for encounter in expired)])
        if not (complete_groups or expired):
            self._transaction.expect_events(sum(plan.count_events() for plan in plans if plan))
        for group, plan in zip(groups, plans, strict=True):
            if plan and group.mrns[0] not in complete_by_mrn:
                self._apply_plan(plan)
                self._finish_group(group, feed_time)
            else:
                complete_by_mrn[group.mrns[0]].new_records += group.new_records
        for group in complete_groups:
            self._finish_group(group, max(feed_time, self._reassign_group(group)))
        for encounter in expired:
            if encounter.id not in loaded_ids:
                self._expire_encounter(encounter)
        self._save_encounters()

    def store_bedside_entries(self, encounter: Encounter, entries: Iterable[Observation], actor: str) -> None:
        """Store a clinician's `entries`, which stay with `encounter` through merges and moves."""
        self._transaction.lock_patients([encounter.mrn])
        self._mark_changed(encounter)
        state = decode_state(encounter.profile)
        address = Address(encounter.authority, encounter.mrn, encounter.visit or "", encounter.account or "")
        for entry in entries:
            state.apply_content(entry)
            self._append_observation(ObservationRecord(None, address, entry, None, actor), encounter.id, None)
        state.update_encounter(encounter)
        same_mrn = encounters.list_by_mrns(self._transaction, [encounter.mrn])
        self._propagate_gallbladder_removal([encounter, *(other for other in same_mrn if other.id != encounter.id)])
        self._save_encounters()

    def withdraw_observation(self, record: ObservationRecord, actor: str) -> None:
        """Withdraw a stored `record`. The caller must then pass its MRN to `store_observations` as affected."""
        identifiers = observations.encode_column(record.address)
        self._append_row(record, actor, "observation.withdrawn", record.encounter_id, None, identifiers, None)
        self._withdrawn.add(record.encounter_id)

    def _find_invalidated_mrns(self, groups: list[MrnGroup], plans: list[_IncrementalPlan]) -> set[str]:
        """Return the MRNs whose stored records, which `plans` did not read, may be assigned differently now."""
        unmatched = {mrn for plan in plans if plan.lacks_match for mrn in plan.group.mrns}
        variants = mrn_groups.find_padding_variants(self._transaction, unmatched)
        # Two spellings of one number may also both be new in this batch.
        counts = Counter(mrn.lstrip("0") for mrn in variants.union(*(group.mrns for group in groups)))
        invalidated = {mrn for mrn in unmatched if counts[mrn.lstrip("0")] > 1}
        if unchecked := {mrn for plan in plans if plan.requires_anchored for mrn in plan.group.mrns}:
            changes = identities.list_connected_changes(self._transaction, unchecked)
            invalidated |= unmatched.intersection(row[3] for row in changes)  # a merge sets a new visit's demographics
            unchecked.update(mrn for row in changes for mrn in row[2:4])
            invalidated |= observations.find_unanchored_mrns(self._transaction, list(unchecked))
        return invalidated

    def _finish_group(self, group: MrnGroup, feed_time: str) -> None:
        self._propagate_gallbladder_removal(group.encounters)
        active = [encounter for encounter in group.encounters if encounter.active]
        # A message dated in the future must not end visits.
        feed_time = min(max([feed_time, *(encounter.started_at for encounter in active)]), self._transaction.now)
        for encounter in active:
            if encounter.expires_at and not encounter.ended_at and encounter.expires_at <= feed_time:
                self._expire_encounter(encounter)

    def _expire_encounter(self, encounter: Encounter) -> None:
        self._mark_changed(encounter).ended_at = encounter.expires_at
        self._transaction.append_audit_event(ACTOR, "encounter.expired", encounter.id)

    def _apply_plan(self, plan: _IncrementalPlan) -> None:
        group, rows, assignments, *_ = plan
        for state in dict.fromkeys(match.state for match in assignments):
            if state is not None:
                rows[state] = self._mark_changed(rows.get(state) or self._open_encounter(group))
                state.update_encounter(rows[state])
        for record, match in zip(group.new_records, assignments, strict=True):
            self._append_observation(record, rows[match.state].id if match.state else None, match.quarantine_reason)

    def _reassign_group(self, group: MrnGroup) -> str:
        """Assign all records of `group` from scratch, and return the time at which the last was sent."""
        rows = observations.list_by_patients(self._transaction, group.mrns, [row.id for row in group.encounters])
        stored = mrn_groups.decode_records(rows)
        feed_records = [record for record in stored if record.message_id] + group.new_records
        assignments = assignment.assign_all_observations(feed_records, group.changes)
        successors = _find_successors(group.encounters, assignments)
        has_unmerge = any(change.event == UNMERGE_EVENT for _, change in group.changes)
        by_key = _index_by_key(assignments) if has_unmerge else {}
        for record in stored:
            if record.message_id is None and record.encounter_id in successors:
                # After an unmerge, a bedside entry returns to the patient for whom it was entered.
                sent = record.address
                key = build_visit_key(sent.authority, sent.mrn, sent.visit, sent.account)
                state = by_key.get(key, successors[record.encounter_id])
                assignments[record] = Assignment(state)
                state.apply_content(record.observation)
        states = [match.state for match in assignments.values() if match.state]
        owners = self._reconcile_encounters(group, successors, states)
        by_id = {encounter.id: encounter for encounter in group.encounters}
        source_ids = self._withdrawn & by_id.keys()  # encounters that lose an observation
        for record, match in sorted(assignments.items(), key=lambda pair: (pair[0].id is None, pair[0].id)):
            target_id, reason = owners[match.state].id if match.state else None, match.quarantine_reason
            if record.id is None or (record.encounter_id, record.quarantine_reason) != (target_id, reason):
                self._append_observation(record, target_id, reason)
                source_ids.add(record.encounter_id)
                if target_id:
                    self._mark_changed(by_id[target_id])
        for encounter in group.encounters:
            if encounter.id in source_ids:
                self._mark_changed(encounter).generation += 1
        return max((record.observation.sent_at for record in feed_records), default="")

    def _reconcile_encounters(
        self, group: MrnGroup, successors: dict[int, EncounterState], states: list[EncounterState]
    ) -> dict[EncounterState, Encounter]:
        """Return a row for each of `states`, reusing existing ids, and deactivate the remaining rows."""
        owners: dict[EncounterState, Encounter] = {}
        old_rows = list(group.encounters)

        def get_precedence(row: Encounter) -> tuple[bool, bool, int]:
            return not row.active, row.id not in successors or _get_encounter_key(row) != successors[row.id].key, row.id

        for encounter in sorted(old_rows, key=get_precedence):
            if encounter.id in successors:
                owners.setdefault(successors[encounter.id], encounter)
        for state in dict.fromkeys(states):
            if state not in owners:
                owners[state] = self._open_encounter(group)
                state.update_encounter(self._mark_changed(owners[state]))
        for encounter in old_rows:
            successor, new = successors.get(encounter.id) or successors.get(encounter.merged_into or 0), copy(encounter)
            if successor and owners[successor] is encounter:
                successor.update_encounter(new)
            else:
                new.active, new.enrolled = False, False
                new.merged_into = owners[successor].id if successor else encounter.merged_into
            if new != encounter:
                self._audit_identity_change(self._mark_changed(encounter), new)
                for name in new.__struct_fields__:
                    setattr(encounter, name, getattr(new, name))
        return owners

    def _audit_identity_change(self, old: Encounter, new: Encounter) -> None:
        if new.merged_into and new.merged_into != old.merged_into:
            self._transaction.append_audit_event(ACTOR, "encounter.merged", old.id, f"into encounter {new.merged_into}")
        elif new.active != old.active:
            action = "encounter.reopened" if new.active else "encounter.emptied"
            self._transaction.append_audit_event(ACTOR, action, old.id)
        elif _get_encounter_key(new) != _get_encounter_key(old):
            self._transaction.append_audit_event(ACTOR, "encounter.renumbered", old.id)

    def _propagate_gallbladder_removal(self, rows: list[Encounter]) -> None:
        """Mark as changed each later visit of a changed encounter in `rows` that records a gallbladder removal."""
        changed = [self._changed[row.id] for row in rows if row.id in self._changed]
        for earlier in [state for pair in changed for state in pair if state.removal_noted]:
            for later in rows:
                if later.enrolled and later.is_later_visit_than(earlier):
                    self._mark_changed(later)

    def _open_encounter(self, group: MrnGroup) -> Encounter:
        encounter_id = self._transaction.allocate_encounter_id(ACTOR)
        encounter = Encounter(encounter_id, self._transaction.now)
        self._opened[encounter.id] = encounter
        group.encounters.append(encounter)
        return encounter

    def _mark_changed(self, encounter: Encounter) -> Encounter:
        """Save a copy of `encounter` and return the original. Call this before modifying it."""
        if encounter.id not in self._changed:
            self._changed[encounter.id] = copy(encounter), encounter
        return encounter

    def _append_observation(self, record: ObservationRecord, encounter_id: int | None, reason: str | None) -> None:
        action = "observation.refiled" if record.id else "observation.held" if reason else "observation.recorded"
        self._receipt_times.setdefault(encounter_id, record.received_at)
        encode = observations.encode_column
        identifiers, body = record.columns or (encode(record.address), encode(record.observation))
        self._append_row(record, record.actor or ACTOR, action, encounter_id, reason, identifiers, body)

    def _append_row(
        self,
        record: ObservationRecord,
        actor: str,
        action: str,
        target: int | None,
        reason: str | None,
        identifiers: str,
        body: str | None,
    ) -> None:
        observations.append_observation(
            self._transaction,
            actor,
            action,
            message_id=record.message_id,
            encounter_id=target,
            quarantine_reason=reason,
            replaces=record.id,
            mrn=record.address.mrn,
            visit=record.address.visit or None,
            site_sha256=record.site_sha256,
            kind=str(record.observation.__struct_config__.tag),
            identifiers=identifiers,
            body=body,
            received_at=record.received_at,
        )

    def _save_encounters(self) -> None:
        for _, encounter in self._changed.values():
            changed_at = self._receipt_times.get(encounter.id) or self._transaction.now
            encounter.increment_revision(changed_at, replayed=self._replayed)
        for encounter in self._opened.values():
            encounter.created_at = self._receipt_times.get(encounter.id) or self._transaction.now
            encounters.insert_encounter(self._transaction, encounter)
        updates = [pair for encounter_id, pair in self._changed.items() if encounter_id not in self._opened]
        encounters.save_changes(self._transaction, updates)


def _get_encounter_key(encounter: Encounter) -> VisitKey:
    return build_visit_key(encounter.authority, encounter.mrn, encounter.visit or "", encounter.account or "")


def _index_by_key(assignments: Assignments) -> dict[VisitKey, EncounterState]:
    """Return each encounter's state by the key of each of its visits that has a number."""
    states = dict.fromkeys(match.state for match in assignments.values() if match.state)
    return {visit.key: state for state in states for visit in state.list_visits() if not visit.is_unnumbered}


def _find_successors(rows: list[Encounter], assignments: Assignments) -> dict[int, EncounterState]:
    """Map each encounter id to its new state: that of its first registration, else the one with the same key."""
    by_key = _index_by_key(assignments)
    unnumbered_ids = {row.id for row in rows if not (row.visit or row.account)}
    successors = {row.id: by_key[_get_encounter_key(row)] for row in rows if _get_encounter_key(row) in by_key}

    def get_priority(record: ObservationRecord) -> tuple[bool, bool, int]:
        return bool(record.address.visit), isinstance(record.observation, Visit), -(record.id or 0)

    for record in sorted(assignments, key=get_priority):
        match = assignments[record]
        quarantined = record.quarantine_reason or match.quarantine_reason
        identifies_row = record.address.visit or record.address.account or record.encounter_id in unnumbered_ids
        if identifies_row and record.encounter_id and match.state and not quarantined:
            successors[record.encounter_id] = match.state
    return successors
