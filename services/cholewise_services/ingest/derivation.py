"""Derives the state of stored encounters from their sealed observations and identity changes, without I/O."""

from collections import defaultdict
from contextlib import suppress

import msgspec

from cholewise_model.evidence.observations import Visit
from cholewise_services.ingest.assignment import assign_all_observations
from cholewise_services.ingest.encounter_state import EncounterState, decode_state
from cholewise_services.ingest.identity import IdentityResolver, is_visit_move
from cholewise_services.ingest.matching import ObservationRecord
from cholewise_services.terminology.mapped_message import Address, IdentityChange

type Changes = list[tuple[int, IdentityChange]]
_VERSION_0_FIELDS = ("accounts", "registered_accounts", "registered", "birth_dates", "first_birth_date", "classes")
_VERSION_0_ATTRIBUTES = frozenset(
    ("name", "sex", "birth_date", "admitted_at", "admitted_on", "discharged_at", "location", "cancelled", "enrolled")
)


def try_decode_state(profile: str) -> EncounterState | None:
    with suppress(msgspec.DecodeError, TypeError, RecursionError):
        return decode_state(profile)
    return None


def derive_states(
    records: list[ObservationRecord], changes: Changes, stored: dict[int, EncounterState], version_0_ids: set[int]
) -> dict[int, EncounterState]:
    """Return the state of each encounter that has an observation from the feed, by its id.

    `records` and `changes` must be complete for their patients. The `stored` states only choose among the values that
    different orders of arrival produce. The encounters in `version_0_ids` follow the rules of release 0.1.0.
    """
    applied: defaultdict[int, list[ObservationRecord]] = defaultdict(list)
    for record in records:
        if record.message_id and record.encounter_id and not record.quarantine_reason:
            applied[record.encounter_id].append(record)
    current = [record for record in records if record.message_id and record.encounter_id not in version_0_ids]
    assignments, states = assign_all_observations(current, changes), {}
    resolver = IdentityResolver(changes if version_0_ids else ())
    has_move = any(is_visit_move(change) for _, change in changes)
    sent = [record.address for record in records] + [item for _, change in changes for item in (change.old, change.new)]
    for encounter_id, own_records in applied.items():
        own_records.sort(key=_get_precedence, reverse=True)
        if encounter_id in version_0_ids:
            related = sent if has_move or not own_records[0].address.visit else []
            states[encounter_id] = _derive_version_0_state(own_records, resolver, stored[encounter_id], related)
        elif state := next(filter(None, (assignments[record].state for record in own_records)), None):
            states[encounter_id] = state
        if encounter_id in states and encounter_id in stored:
            _adopt_first_birth_dates(states[encounter_id], stored[encounter_id], own_records)
    for record in records:
        if record.message_id is None and record.encounter_id in states:
            states[record.encounter_id].apply_content(record.observation)
    return states


def _get_precedence(record: ObservationRecord) -> tuple[bool, bool]:
    return bool(record.address.visit), isinstance(record.observation, Visit)


def _adopt_first_birth_dates(state: EncounterState, stored: EncounterState, records: list[ObservationRecord]) -> None:
    """Copy each `first_birth_date`, which depends on the order of arrival, from `stored` if one of `records` has it."""
    sent_dates = {record.address.birth_date for record in records} - {""}
    for visit, stored_visit in zip(state.list_visits(), stored.list_visits(), strict=False):
        if visit.first_birth_date and stored_visit.first_birth_date in sent_dates:
            visit.first_birth_date = stored_visit.first_birth_date


def _derive_version_0_state(
    records: list[ObservationRecord], resolver: IdentityResolver, stored: EncounterState, related: list[Address]
) -> EncounterState:
    """Apply `records` as they are assigned, and keep only the attributes that release 0.1.0 stored.

    That release's matcher completed missing numbers and carried them through visit moves. Its choice is not sealed,
    so the `stored` identifiers are accepted if they occur in `records` or in the `related` identifiers.
    """
    addresses = [resolver.resolve_identifiers(record.address, record.send_order) for record in records]
    known, key = addresses + related, (addresses[0].authority, addresses[0].mrn, addresses[0].visit)
    is_known_patient = any((item.authority, item.mrn) == stored.key[:2] for item in related)
    if is_known_patient and any(stored.visit in (item.visit, item.account) for item in known):
        key = stored.key[:3]
    full = EncounterState(*key)
    for address, record in zip(addresses, records, strict=True):
        full.apply_observation(address, record.observation)
    state = EncounterState(
        *key,
        **{name: getattr(full, name) for name in (*_VERSION_0_FIELDS, "enrolled_by", "removal_noted")},
        latest={name: pair for name, pair in full.latest.items() if name in _VERSION_0_ATTRIBUTES},
        earliest={name: time for name, time in full.earliest.items() if name != "ward"},
    )
    is_completed = related or not all(address.visit for address in addresses)
    if is_completed and {item.account for item in known}.issuperset(stored.accounts + stored.registered_accounts):
        state.accounts, state.registered_accounts = stored.accounts, stored.registered_accounts
    return state
