"""The attributes of an encounter, derived from its observations independently of their order."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import msgspec
from msgspec import Struct

from cholewise_model.clock import add_duration, format_timestamp
from cholewise_model.evidence.observations import Enrollment, Observation, Visit
from cholewise_model.evidence.resolver import removes_gallbladder
from cholewise_model.evidence.result_versions import get_send_sort_key
from cholewise_services.terminology.mapped_message import UNKNOWN_SEX, Address, IdentityChange
from cholewise_store.repositories.encounters import Encounter

STATE_VERSION = 1  # a stored state with a lower version is derived again from its observations
OUTPATIENT_DURATION = timedelta(hours=24)  # clinics seldom send a discharge
EXPIRY_HOURS = 73  # three days from the end of the hour of the last message, so a state changes at most hourly
MAX_AGE = 120

Demographics = dict[str, tuple[str, str]]
"""(rank, value) by attribute name."""
type VisitKey = tuple[str, str, str, str]


class EncounterState(Struct, omit_defaults=True, eq=False):
    """One visit. The first visit of an episode also holds the later ones, and stands for the whole encounter."""

    authority: str
    mrn: str
    visit: str  # empty for a visit known only by its account, or by no number
    version: int = 0
    accounts: list[str] = []
    registered_accounts: list[str] = []  # the accounts from ADT messages
    registered: bool = False  # at least one ADT message was applied
    birth_dates: list[str] = []  # from ADT messages, as are `names` and `sexes`
    names: list[str] = []
    sexes: list[str] = []
    first_birth_date: str = ""  # from the first result; used while `birth_dates` is empty
    classes: list[str] = []
    latest: dict[str, tuple[str, str]] = {}  # (rank, value) of the highest-ranked value of each attribute
    earliest: dict[str, str] = {}  # the first time of `admission`, `ward` admission, `event` and `observation`
    cancellations: list[str] = []  # the ranks of the A11 messages
    prior_numbers: list[str] = []  # the visits and accounts that a class change continues
    active_hours: list[tuple[int, int]] = []  # the first and last hour of each run of messages without an expiry
    enrolled_by: list[str] = []
    removal_noted: bool = False
    has_quarantined: bool = False
    later_visits: list[EncounterState] = []

    @property
    def key(self) -> VisitKey:
        return build_visit_key(self.authority, self.mrn, self.visit, self._get_account())

    @property
    def is_unnumbered(self) -> bool:
        return not (self.visit or self.accounts)

    def list_visits(self) -> list[EncounterState]:
        return [self, *self.later_visits]

    def list_numbers(self) -> list[str]:
        """Return every visit and account number of the episode."""
        return [number for state in self.list_visits() for number in (state.visit, *state.accounts) if number]

    def apply_observation(self, address: Address, observation: Observation) -> None:
        """Apply an `observation` from the feed. ADT demographics take precedence over those in other messages."""
        is_visit = isinstance(observation, Visit)
        rank = _compute_rank(observation, is_visit)
        if address.visit or address.account != self.visit:  # otherwise PID-18 contains the visit number
            _insert_unique(self.accounts, address.account)
        _insert_unique(self.classes, address.patient_class)
        for name, value in (
            ("name", address.name),
            ("sex", address.sex if is_visit or address.sex != UNKNOWN_SEX else ""),
            ("birth_date", address.birth_date),
            ("class", address.patient_class),
        ):
            if value:
                self._set_latest(name, rank, value)
        if isinstance(observation, Visit):
            self._apply_visit(rank, address, observation)
        elif not self.first_birth_date:
            self.first_birth_date = address.birth_date
        self._set_earliest("observation", observation.observed_at)
        # A message that names no visit was matched by its observation time, so it must not reopen the visit.
        is_named = address.visit or address.account
        self._add_active_hour(observation.sent_at if is_named else min(observation.sent_at, observation.observed_at))
        self.apply_content(observation)

    def apply_content(self, observation: Observation) -> None:
        """Apply the parts of `observation` that need no identifiers, which is all that a bedside entry has."""
        self.removal_noted = self.removal_noted or removes_gallbladder(observation)
        if isinstance(observation, Enrollment):
            if observation.by == "clinician":
                self._set_latest("enrolled", _compute_rank(observation, True), "yes" if observation.enrolled else "no")
            elif observation.enrolled:
                _insert_unique(self.enrolled_by, observation.by)

    def has_birth_date_conflict(self, birth_date: str) -> bool:
        known_dates = self.birth_dates or [self.first_birth_date]
        if survivor_date := self.get_latest("survivor_birth_date"):
            known_dates = [*known_dates, survivor_date]
        return not any(date.startswith(birth_date) or birth_date.startswith(date) for date in known_dates)

    def has_name_conflict(self, address: Address) -> bool:
        """Return whether `address` has an unregistered name, and also another sex or no birth date to confirm it."""
        if not (address.name and self.names) or address.name in self.names:
            return False
        words, known_names = split_name(address.name), [split_name(name) for name in self.names]
        sexes = {*self.sexes, self.get_latest("survivor_sex")} - {"", UNKNOWN_SEX}
        if sexes and address.sex not in ("", UNKNOWN_SEX, *sexes):
            return words not in known_names
        return not address.birth_date and all(words.isdisjoint(known) for known in known_names)

    def get_start(self) -> str:
        start = self.earliest.get("admission") or self.earliest.get("event") or self.earliest["observation"]
        return min(start, self.earliest["event"]) if self.is_unnumbered else start

    def get_interval(self) -> tuple[str, str | None] | None:
        """Return the (start, end) of the visit without regard to expiry, or None if it is cancelled."""
        if self._get_cancellation_time():
            return None
        start, end = self.get_start(), self._get_discharge_time()
        if not end and self.classes == ["outpatient"]:
            end = add_duration(start, OUTPATIENT_DURATION)
        return start, end or None

    def covers_timestamp(self, timestamp: str) -> bool:
        """Return whether a result observed at `timestamp` with no visit number may belong to this visit."""
        interval = self.get_interval()
        if interval is None or not interval[0] <= timestamp <= (interval[1] or timestamp):
            return False
        if not self.depends_on_activity(timestamp):
            return True
        return any(first <= to_hour(timestamp) < last + EXPIRY_HOURS for first, last in self.active_hours)

    def depends_on_activity(self, timestamp: str) -> bool:
        """Return whether the visit would have expired by `timestamp` if it had no message after its start."""
        return self._can_expire() and to_hour(timestamp) >= to_hour(self.get_start()) + EXPIRY_HOURS

    def get_current_visit(self) -> EncounterState:
        """Return the last visit of the episode that is not cancelled, else the first."""
        return next((state for state in reversed(self.later_visits) if not state._get_cancellation_time()), self)

    def get_latest(self, name: str) -> str:
        return self.latest[name][1] if name in self.latest else ""

    def update_encounter(self, encounter: Encounter) -> None:
        """Write the serialized state, and the columns derived from it, to `encounter`."""
        visits, current, latest = self.list_visits(), self.get_current_visit(), self.latest
        for later in self.later_visits:
            latest = merge_latest(latest, later.latest)
        name, sex, birth_date, choice = (
            latest[key][1] if key in latest else "" for key in ("name", "sex", "birth_date", "enrolled")
        )
        encounter.profile = _encode(self).decode()
        encounter.authority, encounter.mrn, encounter.visit = self.authority, self.mrn, current.visit or None
        encounter.account = current._get_account() or None
        encounter.name, encounter.location = name, current.get_latest("location") or self.get_latest("location") or None
        encounter.sex, encounter.birth_date = sex if sex not in ("", UNKNOWN_SEX) else None, birth_date or None
        admitted_at = self.get_latest("admitted_at")
        if admitted_at and "ward" in self.latest and "emergency" in self.classes:
            admitted_at = self.earliest["admission"]  # the episode began in the emergency department
        encounter.started_at = admitted_at or self.earliest.get("event") or self.earliest["observation"]
        encounter.age = _compute_age(birth_date, self.get_latest("admitted_on") or encounter.started_at[:10])
        cancelled_at, expires_at = current._get_cancellation_time(), None
        if self.active_hours and current._can_expire():
            expires_at = _format_hour(max(state.active_hours[-1][1] for state in visits) + EXPIRY_HOURS)
        is_expired = expires_at is not None and encounter.ended_at == encounter.expires_at == expires_at
        encounter.ended_at = expires_at if is_expired else current._get_discharge_time() or cancelled_at or None
        encounter.expires_at = expires_at
        encounter.enrolled = choice == "yes" if choice else not cancelled_at and _is_enrolled_by_feed(visits)
        encounter.removal_noted = any(state.removal_noted for state in visits)
        encounter.active, encounter.merged_into = True, None

    def _get_account(self) -> str:
        return self.get_latest("account") or (self.accounts[0] if self.accounts else "")

    def _count_ward_cancellations(self) -> int | None:
        """Return the number of A11 messages after an admission from the emergency department, or None without one."""
        if "ward" not in self.latest or "emergency" not in self.classes:
            return None
        return sum(rank > self.latest["ward"][0] for rank in self.cancellations)

    def _get_cancellation_time(self) -> str:
        cancelled_at = self.get_latest("cancelled")
        # The first A11 after an admission cancels only that admission: the emergency visit goes on.
        if cancelled_at and self.latest["cancelled"][0] in self.cancellations:
            return "" if self._count_ward_cancellations() in (0, 1) else cancelled_at
        return cancelled_at

    def _get_discharge_time(self) -> str:
        discharged_at = self.get_latest("discharged_at")
        if discharged_at and "ward" in self.latest and self.get_latest("discharge_class") == "emergency":
            return "" if self.latest["ward"][0] > self.latest["discharged_at"][0] else discharged_at
        return discharged_at

    def _can_expire(self) -> bool:
        if self._get_discharge_time() or self._get_cancellation_time():
            return False
        patient_class = self.get_latest("class")
        is_unclassified = self.is_unnumbered and not patient_class
        return patient_class == "emergency" or is_unclassified or self._count_ward_cancellations() == 1

    def _apply_visit(self, rank: str, address: Address, visit: Visit) -> None:
        self.registered = True
        _insert_unique(self.registered_accounts, address.account)
        _insert_unique(self.birth_dates, address.birth_date)
        _insert_unique(self.names, address.name)
        _insert_unique(self.sexes, address.sex)
        for name in ("admitted_at", "admitted_on", "discharged_at", "location"):
            if (value := getattr(visit, name)) is not None:
                self._set_latest(name, rank, value)
        if visit.discharged_at:
            self._set_latest("discharge_class", rank, address.patient_class)
        if visit.cancelled is not None:
            self._set_latest("cancelled", rank, visit.observed_at if visit.cancelled else "")
        if visit.event == "A11":
            _insert_unique(self.cancellations, rank)
        elif visit.event in ("A01", "A06") and address.patient_class != "emergency":
            self._set_latest("ward", rank, visit.event)
            self._set_earliest("ward", visit.observed_at)
            self._set_latest("class", rank, address.patient_class or "inpatient")
        for number in visit.prior_numbers:
            _insert_unique(self.prior_numbers, number)
        if visit.prior_numbers and address.account in self.accounts:
            self._set_latest("account", rank, address.account)
        self._set_earliest("event", visit.observed_at)
        if visit.admitted_at:
            self._set_earliest("admission", visit.admitted_at)

    def _add_active_hour(self, timestamp: str) -> None:
        first = last = hour = to_hour(timestamp)
        if self.active_hours and self.active_hours[-1][0] <= hour <= self.active_hours[-1][1]:
            return
        distant_runs = []
        for run in self.active_hours:
            if run[0] - EXPIRY_HOURS <= hour <= run[1] + EXPIRY_HOURS:
                first, last = min(first, run[0]), max(last, run[1])
            else:
                distant_runs.append(run)
        self.active_hours = sorted([*distant_runs, (first, last)])

    def _set_latest(self, name: str, rank: str, value: str) -> None:
        if (rank, value) > self.latest.get(name, ("", "")):
            self.latest[name] = rank, value

    def _set_earliest(self, name: str, timestamp: str) -> None:
        if timestamp <= self.earliest.get(name, timestamp):
            self.earliest[name] = timestamp


_encode = msgspec.json.Encoder().encode
decode_state = msgspec.json.Decoder(EncounterState).decode


def build_visit_key(authority: str, mrn: str, visit: str, account: str) -> VisitKey:
    """Return the identity of a visit. `account` is part of it only if `visit` is empty."""
    return authority, mrn, visit, "" if visit else account


def merge_latest(first: Demographics, second: Demographics) -> Demographics:
    """Return the higher-ranked value of each attribute."""
    return first | {name: max(pair, first.get(name, pair)) for name, pair in second.items()}


def rank_survivor_demographics(change: IdentityChange) -> Demographics:
    """Return the attributes that `change` updates, ranked above those of ADT messages sent no later."""
    if not (survivor := change.survivor):
        return {}
    values = {"name": survivor.name, "sex": survivor.sex, "birth_date": survivor.birth_date}
    values |= {"survivor_sex": survivor.sex, "survivor_birth_date": survivor.birth_date}
    return {name: (f"1{change.sent_at}2", value) for name, value in values.items() if value}


def split_name(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.casefold()))


def to_hour(timestamp: str) -> int:
    """Return the whole hours from the Unix epoch to `timestamp`."""
    return _parse_hour(timestamp[:13])


@lru_cache(maxsize=1024)
def _parse_hour(text: str) -> int:
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) // 3600


@lru_cache(maxsize=1024)
def _format_hour(hour: int) -> str:
    return format_timestamp(datetime.fromtimestamp(hour * 3600, UTC))


def _is_enrolled_by_feed(visits: list[EncounterState]) -> bool:
    if all(state.classes == ["outpatient"] for state in visits):
        return any("site" in state.enrolled_by for state in visits)
    return any(state.enrolled_by for state in visits)


def _compute_rank(observation: Observation, authoritative: bool) -> str:
    sent_at, length, control_id = get_send_sort_key(observation)
    # Within one second, a cancellation follows what it cancels whatever their control ids are.
    is_cancellation = isinstance(observation, Visit) and observation.event in ("A11", "A12", "A13")
    return f"{authoritative:d}{sent_at}{is_cancellation:d}{length:03}{control_id}"


def _insert_unique(values: list[str], value: str) -> None:
    if value and value not in values:
        values.append(value)
        values.sort()


def _compute_age(birth_date: str, day: str) -> int | None:
    """Return the completed years on `day`. A partial `birth_date` gives the lowest possible age."""
    if not birth_date:
        return None
    latest_birth_date = birth_date + "0000-12-31"[len(birth_date) :]
    age = int(day[:4]) - int(latest_birth_date[:4]) - (day[4:] < latest_birth_date[4:])
    return age if 0 <= age <= MAX_AGE else None
