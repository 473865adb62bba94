"""Assigns all observations of a group of patients from scratch: a pure function of the stored records."""

from msgspec import structs

from cholewise_model.evidence.observations import Visit
from cholewise_model.evidence.result_versions import get_send_sort_key
from cholewise_services.ingest.encounter_state import EncounterState, split_name
from cholewise_services.ingest.episodes import group_episodes
from cholewise_services.ingest.identity import IdentityResolver, Resolution, UndoneMerge, is_visit_move
from cholewise_services.ingest.matching import (
    Assignment,
    Assignments,
    EncounterMatcher,
    ObservationRecord,
    is_registration,
)
from cholewise_services.terminology.mapped_message import Address, IdentityChange

OTHER_PADDING = "A result came with other leading zeros in its record number, and no matching name and birth date."
UNDONE_MERGE = "A result that names no visit was sent while this patient was wrongly merged with another."
DOUBTFUL_ORDER = "A result may predate a change of record number or follow it, because a time zone is not known."
type _Addresses = dict[ObservationRecord, Address]
type _Reasons = dict[ObservationRecord, str]  # why each record is quarantined, whichever encounter it matches


def assign_all_observations(records: list[ObservationRecord], changes: list[tuple[int, IdentityChange]]) -> Assignments:
    """Assign `records` from scratch, after the identity `changes`, independently of their order of arrival."""
    addresses = {record: record.address for record in records}
    resolver = IdentityResolver(changes)
    reasons = _unify_zero_padding(addresses)
    for merge in resolver.undone_merges:
        reasons |= _undo_merge(addresses, merge)
    if any(is_visit_move(change) for _, change in changes):
        # A record matched to a visit without its number must move with it, or it would stay with the wrong patient.
        unmoved = IdentityResolver(pair for pair in changes if not is_visit_move(pair[1]))
        earlier = {record: addresses[record] for record in records if resolver.has_move_after(record.send_order)}
        for record, assignment in _assign_with_resolver(earlier, unmoved, reasons).items():
            if assignment.state and not assignment.quarantine_reason:
                complete, order = _complete_identifiers(earlier[record], assignment.state), record.send_order
                if resolver.resolve_identifiers(complete, order) != unmoved.resolve_identifiers(complete, order):
                    addresses[record] = complete
    return _join_episodes(_assign_with_resolver(addresses, resolver, reasons))


def _assign_with_resolver(addresses: _Addresses, resolver: IdentityResolver, reasons: _Reasons) -> Assignments:
    resolutions = {record: resolver.resolve_patient(sent, record.send_order) for record, sent in addresses.items()}
    reasons = reasons | _resolve_doubtful_orders(addresses, resolver, resolutions)
    resolved = {record: resolution.address for record, resolution in resolutions.items()}

    def get_sort_key(record: ObservationRecord) -> tuple[object, ...]:
        """Return a key that sorts more specific identifiers first, then registrations before results."""
        address, observation = resolved[record], record.observation
        ambiguity = 0 if address.visit else 1 if address.account else 2
        return ambiguity, not isinstance(observation, Visit), get_send_sort_key(observation), address.birth_date

    def assign_records() -> Assignments:
        matcher, records = EncounterMatcher(), sorted(resolved, key=get_sort_key)
        return {
            record: matcher.assign_observation(
                resolved[record], record.observation, resolutions[record].demographics, reasons.get(record)
            )
            for record in records
        }

    # An ADT message without a visit number sorts too late to register its birth date, so add the number and repeat.
    first_pass = assign_records()
    completed = {
        record: structs.replace(resolved[record], visit=match.state.visit)
        for record, match in first_pass.items()
        if isinstance(record.observation, Visit) and not resolved[record].visit and match.state and match.state.visit
    }
    resolved |= completed
    return assign_records() if completed else first_pass


def _resolve_doubtful_orders(
    addresses: _Addresses, resolver: IdentityResolver, resolutions: dict[ObservationRecord, Resolution]
) -> _Reasons:
    """Update `resolutions` for records that may belong to either of two patients, if only one has their visit."""

    def list_visit_keys(address: Address) -> list[tuple[str, str, str]]:
        return [(address.authority, address.mrn, number) for number in (address.visit, address.account) if number]

    visits = [resolutions[record].address for record in addresses if isinstance(record.observation, Visit)]
    registered = {key for address in visits for key in list_visit_keys(address)}
    reasons: _Reasons = {}
    for record, address in addresses.items():
        if isinstance(record.observation, Visit):
            continue
        if other := resolver.find_other_patient(address, record.observation, record.send_order):
            candidates = resolutions[record], other
            matches = [item for item in candidates if not registered.isdisjoint(list_visit_keys(item.address))]
            if len(matches) == 1:
                resolutions[record] = matches[0]
            else:
                reasons[record] = DOUBTFUL_ORDER
    return reasons


def _complete_identifiers(address: Address, state: EncounterState) -> Address:
    account = state.accounts[0] if len(state.accounts) == 1 else ""
    account = address.account if address.account in state.accounts else account
    return structs.replace(address, visit=state.visit or address.visit, account=account)


def _join_episodes(assignments: Assignments) -> Assignments:
    """Return `assignments` with each visit replaced by the first visit of its episode."""
    first_visits: dict[EncounterState | None, EncounterState] = {}
    for episode in group_episodes(dict.fromkeys(match.state for match in assignments.values() if match.state)):
        episode[0].later_visits = episode[1:]
        first_visits |= dict.fromkeys(episode, episode[0])
    return {
        record: Assignment(first_visits.get(match.state), match.quarantine_reason)
        for record, match in assignments.items()
    }


def _unify_zero_padding(addresses: _Addresses) -> _Reasons:
    """Give each record in `addresses` the MRN as its visit was registered, if the two differ only in leading zeros."""
    mrns = {address.mrn for address in addresses.values()}
    if len({mrn.lstrip("0") for mrn in mrns}) == len(mrns):
        return {}
    reasons: _Reasons = {}
    by_visit: dict[tuple[str, str, str], list[Address]] = {}

    def get_sort_key(record: ObservationRecord) -> tuple[object, ...]:
        return not is_registration(record.observation), not isinstance(record.observation, Visit), record.send_order

    for record in sorted(addresses, key=get_sort_key):
        address = addresses[record]
        keys = [(address.authority, address.mrn.lstrip("0"), n) for n in (address.visit, address.account) if n]
        known = next((by_visit[key] for key in keys if key in by_visit), [])
        if known and known[0].mrn != address.mrn:
            identity = address.birth_date, split_name(address.name)
            if not (all(identity) and any(identity == (other.birth_date, split_name(other.name)) for other in known)):
                if isinstance(record.observation, Visit) or (address.mrn, *keys[0][1:]) in by_visit:
                    by_visit[address.mrn, *keys[0][1:]] = []  # another patient is registered under this spelling
                    continue
                reasons[record] = OTHER_PADDING
            addresses[record] = structs.replace(address, mrn=known[0].mrn)
        elif isinstance(record.observation, Visit) or not known:
            for key in keys:
                by_visit.setdefault(key, []).append(address)
    return reasons


def _undo_merge(addresses: _Addresses, merge: UndoneMerge) -> _Reasons:
    """Return to the retired patient the records in `addresses` that were sent under the survivor for its visits."""
    numbers: dict[Address, set[str]] = {}  # by patient, from before the merge
    for record, address in addresses.items():
        if record.send_order < merge.merged_at:
            numbers.setdefault(Address(address.authority, address.mrn), set()).update((address.visit, address.account))
    own_numbers = numbers.get(merge.retired, set()).difference(*(numbers.get(item, ()) for item in merge.survivors))
    reasons: _Reasons = {}
    for record, address in addresses.items():
        is_survivor = Address(address.authority, address.mrn) in merge.survivors
        if is_survivor and merge.merged_at <= record.send_order <= merge.undone_at:
            number = address.visit or address.account
            if number and number in own_numbers:  # its demographics are the survivor's, so they are dropped
                kept = {"visit": address.visit, "account": address.account, "patient_class": address.patient_class}
                addresses[record] = structs.replace(merge.retired, **kept)
            elif not (number or isinstance(record.observation, Visit)) and merge.retired in numbers:
                reasons[record] = UNDONE_MERGE
    return reasons
