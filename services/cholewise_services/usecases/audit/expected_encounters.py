"""Computes the rows that the `encounters` table must hold, given the sealed records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import groupby

import msgspec
from msgspec import Struct

from cholewise_model.guidelines.version import RULES_VERSION
from cholewise_services.ingest import derivation, mrn_groups
from cholewise_services.ingest.encounter_state import EncounterState
from cholewise_store.repositories import (
    configuration,
    derived_rows,
    encounters,
    identities,
    observations,
)
from cholewise_store.repositories.derived_rows import EncounterSource, LatestAdvice, StateEvent
from cholewise_store.repositories.encounters import Encounter
from cholewise_store.search_text import normalize_search_text
from cholewise_store.transaction import Snapshot
from cholewise_workers.calculator import compute_input_digest
from cholewise_workers.cases import CaseLoader

BATCH_OBSERVATION_COUNT = 2000  # a group of connected patients is never split
_ACTIVITY_ACTIONS = ("encounter.merged", "encounter.emptied", "encounter.reopened")
_STATE_ACTIONS = [*_ACTIVITY_ACTIONS, "encounter.expired", "encounter.parked"]
_COUNTERS = ("revision", "advised_revision", "generation", "attempts")


class SourceGroup(Struct, frozen=True):
    """The encounters of the patients that identity changes or zero padding ever connected."""

    sources: list[EncounterSource]
    linked_mrns: set[str]  # those that the identity changes name


class _Urgency(Struct):
    urgency: str | None = None


class Difference(Struct, frozen=True):
    encounter_id: int
    stored: Encounter | None
    expected: Encounter | None
    columns: tuple[str, ...] = ()


def iter_batches(snapshot: Snapshot) -> Iterator[list[SourceGroup]]:
    """Yield every group once. Apart from one batch, only the patients that have identity changes are in memory."""
    batch, size = [], 0
    for group in _iter_groups(snapshot):
        batch.append(group)
        if (size := size + sum(source.observation_count for source in group.sources)) >= BATCH_OBSERVATION_COUNT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _iter_groups(snapshot: Snapshot) -> Iterator[SourceGroup]:
    linked: dict[str, SourceGroup] = {}  # by MRN without leading zeros
    for link in derived_rows.iter_mrn_links(snapshot):
        pair = [linked.setdefault(mrn.lstrip("0"), SourceGroup([], {mrn})) for mrn in link]
        smaller, group = sorted(pair, key=lambda group: len(group.linked_mrns))
        if smaller is not group:
            linked.update((mrn.lstrip("0"), group) for mrn in smaller.linked_mrns)
            group.linked_mrns.update(smaller.linked_mrns)
        group.linked_mrns.update(link)
    for digits, sources in groupby(derived_rows.iter_sources(snapshot), lambda source: source.mrn.lstrip("0")):
        if digits in linked:
            linked[digits].sources.extend(sources)
        else:
            yield SourceGroup(list(sources), set())
    yield from (group for group in {id(group): group for group in linked.values()}.values() if group.sources)


class EncounterComparer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._upgrade_position = configuration.find_upgrade_position(snapshot) or snapshot.get_chain_head()[0] + 1
        active = configuration.find_active_configuration(snapshot)
        has_current_rules = active and configuration.get_rules_version(snapshot, active.id) == RULES_VERSION
        self._configuration_id = active.id if active and has_current_rules else None

    def compare_groups(self, groups: list[SourceGroup]) -> list[Difference]:
        snapshot, ids = self._snapshot, [source.id for group in groups for source in group.sources]
        rows = {row.id: row for row in encounters.list_by_ids(snapshot, ids)}
        stored = {id: state for id, row in rows.items() if (state := derivation.try_decode_state(row.profile))}
        states = self._derive_states(groups, stored)
        advice = derived_rows.map_latest_advice(snapshot, ids)
        events: defaultdict[int, list[StateEvent]] = defaultdict(list)
        for event in derived_rows.list_state_events(snapshot, ids, _STATE_ACTIONS):
            events[event.encounter_id].append(event)
        expected = {}
        for group in groups:
            digits = {mrn.lstrip("0") for mrn in (*group.linked_mrns, group.sources[0].mrn)}
            for source in group.sources:
                row = copy(rows.get(source.id)) or Encounter(source.id, "")
                row.created_at = source.created_at
                if source.id in states:
                    _apply_active_state(row, states[source.id], events[row.id])
                else:
                    state = stored.get(row.id)
                    _apply_inactive_state(row, state if state and state.mrn.lstrip("0") in digits else None, source.mrn)
                    _apply_merge(row, events[row.id])
                self._apply_progress(row, advice.get(row.id), events[row.id])
                expected[row.id] = row
        self._requeue_outdated([row for row in expected.values() if row.id in rows], advice)
        return _list_differences([(id, rows.get(id), row) for id, row in expected.items()])

    def compare_unsourced(self) -> list[Difference]:
        """Compare the rows that no observation names. One that a sealed row references can only be blanked."""
        triples = []
        for row in encounters.list_by_ids(self._snapshot, derived_rows.list_unsourced_ids(self._snapshot)):
            blank = Encounter(row.id, row.created_at)
            _apply_inactive_state(blank, None, "")
            triples.append((row.id, row, blank if derived_rows.is_referenced(self._snapshot, row.id) else None))
        return _list_differences(triples)

    def _derive_states(self, groups: list[SourceGroup], stored: dict[int, EncounterState]) -> dict[int, EncounterState]:
        snapshot = self._snapshot
        index_by_id = {source.id: index for index, group in enumerate(groups) for source in group.sources}
        index_by_mrn = {
            mrn: index
            for index, group in enumerate(groups)
            for mrn in group.linked_mrns.union(source.mrn for source in group.sources)
        }
        records, changes = defaultdict(list), defaultdict(list)
        rows = observations.list_by_patients(snapshot, list(index_by_mrn), list(index_by_id))
        for record in mrn_groups.decode_records(sorted(rows)):
            index = index_by_id[record.encounter_id] if record.encounter_id else index_by_mrn[record.address.mrn]
            records[index].append(record)
        linked_mrns = set().union(*(group.linked_mrns for group in groups))
        for _, message_id, old_mrn, _, body in identities.list_changes_from(snapshot, linked_mrns):
            if old_mrn in index_by_mrn:  # otherwise it was stored after the groups were listed
                changes[index_by_mrn[old_mrn]].append((message_id, mrn_groups.decode_change(body)))
        states: dict[int, EncounterState] = {}
        for index, group in enumerate(groups):
            old_ids = (source.id for source in group.sources if source.id < self._upgrade_position)
            version_0_ids = {id for id in old_ids if id in stored and stored[id].version == 0}
            states |= derivation.derive_states(records[index], changes[index], stored, version_0_ids)
        return states

    @cached_property
    def _has_replay(self) -> bool:
        return derived_rows.has_event(self._snapshot, "replay.started")

    def _apply_progress(self, row: Encounter, advice: LatestAdvice | None, events: list[StateEvent]) -> None:
        """Set the work queue's columns. A counter is not derivable, so it is kept if it is consistent."""
        for name in _COUNTERS:
            if not isinstance(getattr(row, name), int) or getattr(row, name) < 0:
                setattr(row, name, 0)
        row.advice_id = advice.id if advice else None
        row.advised_digest = compute_input_digest(advice.configuration_id, advice.inputs.encode()) if advice else None
        row.priority = encounters.PRIORITIES[
            msgspec.json.decode(advice.body, type=_Urgency).urgency if advice else None
        ]
        row.advised_revision = max(advice.revision, min(row.advised_revision, row.revision)) if advice else 0
        row.revision = max(row.revision, row.advised_revision, 1)
        row.replayed = bool(row.replayed) and self._has_replay
        is_behind = row.enrolled and row.revision > row.advised_revision
        if not (is_behind and any(item.action == "encounter.parked" and item.detail == row.parked for item in events)):
            row.parked = None
        row.pending_since = (row.pending_since or row.created_at) if is_behind and not row.parked else None

    def _requeue_outdated(self, rows: list[Encounter], advice: dict[int, LatestAdvice]) -> None:
        """Queue each open encounter in `rows` whose advice is marked as current but was computed from other inputs."""
        rows = [row for row in rows if row.enrolled and not row.ended_at and row.revision == row.advised_revision]
        if not self._configuration_id:
            return
        # Advice under an earlier configuration is never served, and the service queues its encounter by itself.
        if not (rows := [row for row in rows if not row.needs_requeue(self._configuration_id)]):
            return
        for row, case in zip(rows, CaseLoader().load_cases(self._snapshot, rows), strict=True):
            if msgspec.json.decode(advice[row.id].inputs) != msgspec.json.decode(msgspec.json.encode(case)):
                row.increment_revision(row.created_at)


def _apply_active_state(row: Encounter, state: EncounterState, events: list[StateEvent]) -> None:
    """Write `state` to `row`. The visit may stay open after `expires_at`, since only a later message ends it."""
    was_ended, row.ended_at, row.expires_at = bool(row.ended_at), None, None
    _apply_state(row, state)
    expired_at = max((event.created_at for event in events if event.action == "encounter.expired"), default="")
    if was_ended and row.expires_at and row.expires_at <= expired_at:
        row.ended_at = row.expires_at


def _apply_inactive_state(row: Encounter, state: EncounterState | None, mrn: str) -> None:
    """Write the last `state` of a row that has lost its observations, or a blank one with `mrn` if it is invalid."""
    if state:
        with suppress(LookupError, ValueError, OverflowError):
            _apply_state(row, state)
            row.active = row.enrolled = False
            return
    _apply_inactive_state(row, EncounterState("", mrn, "", earliest={"observation": row.created_at}), mrn)


def _apply_state(row: Encounter, state: EncounterState) -> None:
    """Write `state` to `row`, keeping a stored profile that differs only in the order of its keys."""
    profile = row.profile
    state.update_encounter(row)
    row.search_text = normalize_search_text(row.name, row.mrn, row.visit, row.account)
    if profile != row.profile:
        with suppress(msgspec.DecodeError, TypeError, RecursionError):
            if msgspec.json.decode(profile) == msgspec.json.decode(row.profile):
                row.profile = profile


def _apply_merge(row: Encounter, events: list[StateEvent]) -> None:
    last = next((event for event in reversed(events) if event.action in _ACTIVITY_ACTIONS), None)
    row.merged_into = int(last.detail.removeprefix("into encounter ")) if last and last.detail else None


def _list_differences(triples: Iterable[tuple[int, Encounter | None, Encounter | None]]) -> list[Difference]:
    """Return a difference for each (id, stored row, expected row) whose rows are not equal."""
    names = Encounter.__struct_fields__
    return [
        Difference(
            id, stored, expected, tuple(n for n in names if getattr(stored, n, None) != getattr(expected, n, None))
        )
        for id, stored, expected in triples
        if stored != expected
    ]
