"""Matches observations to encounters, without I/O.

`assignment.assign_all_observations` defines the result. `EncounterMatcher.assign_observation` is its single step,
which is also used alone for a new observation that cannot change the assignment of earlier ones.
"""

from collections.abc import Iterable

from msgspec import Struct

from cholewise_model.evidence.observations import Observation, Visit
from cholewise_services.ingest.encounter_state import STATE_VERSION, Demographics, EncounterState, merge_latest
from cholewise_services.ingest.episodes import find_covering_visits
from cholewise_services.ingest.identity import SendOrder
from cholewise_services.terminology.mapped_message import Address

OTHER_AUTHORITY = "A result with this encounter's numbers came under another assigning authority."
OTHER_BIRTH_DATE = "A result with this encounter's numbers came with a different birth date."
OTHER_NAME = "A result with this encounter's numbers came with another name, and another sex or no birth date."
NO_ENCOUNTER = "It names no visit, and none of the patient's encounters covers its time."
SEVERAL_ENCOUNTERS = "It names no visit, and more than one of the patient's encounters could be meant."


class ObservationRecord(Struct, eq=False):
    """An observation as it was sent and, once stored, its row id and assignment."""

    message_id: int | None
    address: Address
    observation: Observation
    site_sha256: str | None
    actor: str = ""
    id: int | None = None
    encounter_id: int | None = None
    quarantine_reason: str | None = None
    received_at: str = ""  # set only when its message is first filed
    columns: tuple[str, str] | None = None  # the stored forms of `address` and `observation`, if already computed

    @property
    def send_order(self) -> SendOrder:
        return self.observation.sent_at, self.message_id or 0


class Assignment(Struct, frozen=True):
    state: EncounterState | None
    quarantine_reason: str | None = None  # if set, the encounter of `state` only gets a warning


Assignments = dict[ObservationRecord, Assignment]


class EncounterMatcher:
    def __init__(self, states: Iterable[EncounterState] = ()) -> None:
        self.states: list[EncounterState] = []
        self._by_mrn: dict[str, list[EncounterState]] = {}
        self._by_visit: dict[tuple[str, str], list[EncounterState]] = {}
        self.needs_reassignment = False
        """Whether a new observation may have changed the assignment of any earlier one."""
        self.needs_unanchored_reassignment = False
        """The same, for earlier observations that are quarantined or have no visit number."""
        for state in states:
            self._index_state(state)

    def assign_observation(
        self,
        address: Address,
        observation: Observation,
        demographics: Demographics,
        quarantine_reason: str | None = None,
    ) -> Assignment:
        """Assign `observation`. `demographics` come from the identity changes that led to `address`."""
        assignment = self._choose_assignment(address, observation, may_open=not quarantine_reason)
        if quarantine_reason:
            assignment = Assignment(assignment.state, quarantine_reason)
        if state := assignment.state:
            if assignment.quarantine_reason:
                state.has_quarantined = True
                # Without a registered birth date, the earliest-sent result sets it, and that may be this one.
                self.needs_reassignment |= assignment.quarantine_reason == OTHER_BIRTH_DATE and not state.birth_dates
            else:
                self._update_state(state, address, observation)
                if demographics and (latest := merge_latest(state.latest, demographics)) != state.latest:
                    state.latest, self.needs_reassignment = latest, True
        return assignment

    def _update_state(self, state: EncounterState, address: Address, observation: Observation) -> None:
        if not state.earliest:
            state.apply_observation(address, observation)
            self.needs_unanchored_reassignment = True
            siblings = self._by_mrn[state.mrn]
            self.needs_reassignment |= any(_has_swapped_identifiers(state, other) for other in siblings)
            return
        identity = _get_identity_key(state) if isinstance(observation, Visit) else None  # only an ADT changes it
        coverage = None if self.needs_unanchored_reassignment else _get_coverage_key(state)
        state.apply_observation(address, observation)
        if identity and identity != _get_identity_key(state):
            self.needs_reassignment = True
        if coverage and (coverage != _get_coverage_key(state) or _changes_discharge_status(observation)):
            self.needs_unanchored_reassignment = True

    def _choose_assignment(self, address: Address, observation: Observation, *, may_open: bool) -> Assignment:
        candidates = self._find_candidates(address, observation)
        local = [state for state in candidates if state.authority == address.authority]
        if not local:
            foreign = next((state for state in candidates if state.registered), None)
            if foreign and not isinstance(observation, Visit):
                return Assignment(foreign, OTHER_AUTHORITY)
            if not (may_open and (address.visit or address.account or is_registration(observation))):
                return Assignment(None, NO_ENCOUNTER)
            self.needs_reassignment |= bool(candidates)
            state = EncounterState(address.authority, address.mrn, address.visit, STATE_VERSION)
            return Assignment(self._index_state(state))
        if len(local) > 1 and (address.visit or address.account):  # visits that share an account
            local = self._find_covering_visits(local, observation.observed_at)
        if len(local) != 1:
            return Assignment(None, SEVERAL_ENCOUNTERS)
        if not isinstance(observation, Visit) and local[0].has_birth_date_conflict(address.birth_date):
            return Assignment(local[0], OTHER_BIRTH_DATE)
        if not isinstance(observation, Visit) and local[0].has_name_conflict(address):
            return Assignment(local[0], OTHER_NAME)
        return Assignment(local[0])

    def _find_candidates(self, address: Address, observation: Observation) -> list[EncounterState]:
        """Return the states that match the numbers in `address`, under any authority.

        Senders put the one number that they know in either field, so the visit and account fields are
        interchangeable.
        """
        states = self._by_mrn.get(address.mrn, [])
        if address.visit:
            exact_matches = self._by_visit.get((address.mrn, address.visit), [])
            if exact_matches or isinstance(observation, Visit):
                return exact_matches
            return [state for state in states if state.visit and address.visit in state.registered_accounts]
        if address.account:
            exact_matches = [state for state in states if address.account in state.accounts]
            return exact_matches or self._by_visit.get((address.mrn, address.account), [])
        covering = self._find_covering_visits(states, observation.observed_at)
        if isinstance(observation, Visit) and (unnumbered := [state for state in states if state.is_unnumbered]):
            self.needs_reassignment = True  # such visits are delimited by their ADT messages, in send order
            if observation.event == "A13" and not covering:
                return unnumbered[-1:]
        return covering

    def _find_covering_visits(self, states: list[EncounterState], timestamp: str) -> list[EncounterState]:
        # Records sent later may have kept a visit from expiring, and only a full assignment takes them in order.
        self.needs_reassignment |= any(
            state.depends_on_activity(timestamp) and state.covers_timestamp(timestamp) for state in states
        )
        return find_covering_visits(states, timestamp)

    def _index_state(self, state: EncounterState) -> EncounterState:
        self.states.append(state)
        self._by_mrn.setdefault(state.mrn, []).append(state)
        self._by_visit.setdefault((state.mrn, state.visit), []).append(state)
        return state


def _has_swapped_identifiers(state: EncounterState, other: EncounterState) -> bool:
    return state is not other and (state.visit in other.registered_accounts or other.visit in state.registered_accounts)


def is_registration(observation: Observation) -> bool:
    return isinstance(observation, Visit) and observation.event in ("A01", "A04")


def _changes_discharge_status(observation: Observation) -> bool:
    return isinstance(observation, Visit) and (observation.discharged_at, observation.cancelled) != (None, None)


def _get_identity_key(state: EncounterState) -> tuple[object, ...]:
    return state.registered, *state.birth_dates, *state.registered_accounts, *state.names, *state.sexes


def _get_coverage_key(state: EncounterState) -> tuple[object, ...]:
    return state.get_interval(), state.first_birth_date, state.get_latest("class"), *state.active_hours, *state.accounts
