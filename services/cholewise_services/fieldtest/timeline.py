"""Order the advice, evidence and decisions of one encounter.

Feed timestamps and service timestamps come from different clocks: a discharge may arrive days late, and an encounter
may be imported years later. So advice precedes an event only if it was stored first, uses no result dated later and,
if the two clocks agree, has the earlier timestamp.
"""

import sys
from collections.abc import Sequence
from datetime import timedelta
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from cholewise_model.clock import MAX_TIMESTAMP, add_duration, compute_elapsed_seconds
from cholewise_model.evidence.observations import Diagnosis, Order, Procedure, Visit
from cholewise_model.evidence.orders import list_active_orders
from cholewise_model.evidence.resolver import removes_gallbladder
from cholewise_model.evidence.result_versions import get_send_sort_key
from cholewise_services.values import CLOCK_SKEW
from cholewise_store.repositories.encounter_history import AdviceRow, DecisionRow, DeliveryRow, EncounterHistory

MAX_POSITION = sys.maxsize
MIN_TIME_TO_SURGERY = timedelta(hours=2)  # from admission or a scan to the end of an operation
_DAY, _WHOLE_MINUTE = timedelta(days=1), ":00.000000Z"
_get_content = attrgetter("findings", "study", "status")


class DecisionEvent(Struct, frozen=True, gc=False):
    """A test or treatment choice, a discharge or an adjudication."""

    position: int
    at: str
    choice: str | None = None
    decision: DecisionRow | None = None  # set if a clinician recorded it; `at` is then on the service's clock
    order_numbers: tuple[str, ...] = ()
    is_done: bool = False  # a report, a procedure or a discharge; not an order or a decision
    is_correction: bool = False


class Cutoff(Struct, frozen=True, gc=False):
    """The last position and time at which advice cannot depend on anything that followed `events`."""

    position: int  # exclusive
    at: str  # inclusive, on the service's clock
    events: Sequence[DecisionEvent]

    @property
    def is_unbounded(self) -> bool:
        return self.position == MAX_POSITION

    def is_after(self, row: AdviceRow | DeliveryRow) -> bool:
        return row.id < self.position and row.created_at <= self.at


class EncounterTimeline:
    def __init__(self, history: EncounterHistory) -> None:
        self.history, self._results = history, history.results
        self.advice = [row for row in history.advice if not row.replayed]
        self.diagnosis: Diagnosis | None = None
        self.treatments = _list_recorded_events(history, "treatment")
        self.procedure_times: list[str] = []  # of those sent with a time of day
        self._cancelled_orders = {result.order for _, _, result in self._results if result.status == "cancelled"}
        self._orders: list[tuple[int, Order]] = []
        self._removal_position = discharge_position = MAX_POSITION
        for position, observation in _drop_transfer_discharges(history):
            if isinstance(observation, Order):
                self._orders.append((position, observation))
            elif isinstance(observation, Visit):
                discharge_position = min(discharge_position, position) if observation.discharged_at else MAX_POSITION
            elif isinstance(observation, Diagnosis):
                self.diagnosis = max(observation, self.diagnosis or observation, key=get_send_sort_key)
            elif not observation.report_key or self._is_current_report(observation.report_key):
                self._add_procedure(position, observation)
        self.treatments += self._list_order_events("treatment")
        self.treatments.sort(key=attrgetter("position"))
        self.discharges: list[DecisionEvent] = []  # at most one
        if history.ended_at:
            is_date_only = history.ended_at <= history.started_at  # a date without a time is parsed as midnight
            ended_at = add_duration(history.ended_at, _DAY) if is_date_only else history.ended_at
            self.discharges.append(DecisionEvent(discharge_position, ended_at, is_done=True))
        self.end_events = self.treatments + self.discharges
        self._reports = self._list_reports()
        self.clocks_agree = _is_within_clock_skew(history.created_at, history.started_at) or any(
            _is_within_clock_skew(stored_at, result.issued_at or result.observed_at)
            for _, stored_at, result in self._results
        )

    def compute_cutoff(self, events: Sequence[DecisionEvent]) -> Cutoff:
        # A recorded decision is on the service's clock, so it needs no comparison with feed timestamps.
        position, feed_time = MAX_POSITION, MAX_TIMESTAMP
        decision_position, decision_time = MAX_POSITION, MAX_TIMESTAMP
        for event in events:
            if event.decision:
                decision_position, decision_time = min(decision_position, event.position), min(decision_time, event.at)
            else:
                position, feed_time = min(position, event.position), min(feed_time, event.at)
        service_time = self._to_service_clock(feed_time)
        evidence_position = self._find_first_later_evidence(position, feed_time, service_time)
        return Cutoff(min(position, decision_position, evidence_position), min(decision_time, service_time), events)

    def find_adjudication(self) -> DecisionEvent | None:
        """Return the first outcome, unless a treatment decision was recorded: that shows when care ended."""
        if not self.history.outcomes or any(event.decision for event in self.treatments):
            return None
        return DecisionEvent(self.history.outcomes[0].id, MAX_TIMESTAMP)

    def find_served_advice(self, cutoff: Cutoff) -> AdviceRow | None:
        """Return the advice last served before `cutoff`, even if a replay computed it."""
        for serving in reversed(self.history.servings):
            if cutoff.is_after(serving):
                return next((row for row in self.history.advice if row.id == serving.advice_id), None)
        return None

    def find_last_advice(self, advice: Sequence[AdviceRow], cutoff: Cutoff) -> tuple[AdviceRow | None, bool]:
        """Return the last advice before `cutoff` and True, or else the last that uses no later evidence and False."""
        for candidate in reversed(advice):
            if cutoff.is_after(candidate):
                return candidate, True
        leak_position = self._find_leak_position(cutoff)
        return next((candidate for candidate in reversed(advice) if candidate.id < leak_position), None), False

    def find_lagging_advice(self, advice: Sequence[AdviceRow], in_time: AdviceRow, cutoff: Cutoff) -> AdviceRow:
        """Return the advice on the last results if it was pending at a discharge or outcome, or else `in_time`.

        Otherwise accuracy would depend on a race when a backlog is delivered. Recorded decisions get no such tolerance.
        """
        if advice[-1] is in_time:
            return in_time
        arrivals = [stored_at for position, stored_at, _ in self._results if position < cutoff.position]
        arrivals += [stored_at for position, stored_at in self.history.bedside_entries if position < cutoff.position]
        if not arrivals:
            return in_time
        decision_cutoff = self.compute_cutoff([event for event in cutoff.events if event.decision])
        later_orders = (position for position, _ in self._orders if position > cutoff.position)
        position = min(self._find_leak_position(cutoff), decision_cutoff.position, *later_orders)
        deadline = min(add_duration(max(arrivals), CLOCK_SKEW), decision_cutoff.at)
        for candidate in reversed(advice):
            if in_time.id < candidate.id < position and candidate.created_at <= deadline:
                return candidate if candidate.configuration_id == in_time.configuration_id else in_time
        return in_time

    def list_test_events(self) -> list[DecisionEvent]:
        """Return the test decisions, and the orders and reports up to a procedure or the discharge, by position."""
        end_time = min((event.at for event in self.end_events if event.is_done), default=MAX_TIMESTAMP)
        from_feed = [event for event in self._reports + self._list_order_events("study") if event.at <= end_time]
        return sorted(_list_recorded_events(self.history, "test") + from_feed, key=attrgetter("position", "at"))

    def list_imaging_times(self) -> list[str]:
        return [event.at for event in self._reports]

    def _is_current_report(self, key: str) -> bool:
        """Return whether the latest version of the result with `key` is neither retracted nor cancelled."""
        versions = [result for _, _, result in reversed(self._results) if result.key == key]
        latest = max(versions, key=attrgetter("issued_at"), default=None)
        return latest is not None and latest.status != "retracted" and latest.order not in self._cancelled_orders

    def _add_procedure(self, position: int, procedure: Procedure) -> None:
        timestamp, history = procedure.observed_at, self.history
        if timestamp <= history.started_at:  # a date without a time is parsed as midnight
            timestamp = min(add_duration(timestamp, _DAY), self._estimate_operation_time(position))
        elif timestamp == history.ended_at:  # a procedure without a date has the timestamp of its message
            timestamp = min(timestamp, self._estimate_operation_time(position))
        else:
            self.procedure_times.append(timestamp)
        choice: str | None = procedure.treatment
        if removes_gallbladder(procedure):
            choice, self._removal_position = "cholecystectomy", min(self._removal_position, position)
        self.treatments.append(DecisionEvent(position, timestamp, choice, is_done=True))

    def _estimate_operation_time(self, position: int) -> str:
        """Return the earliest plausible end of an operation that was sent without a time of day."""
        if any(event.decision and event.position < position for event in self.treatments):
            return MAX_TIMESTAMP  # the recorded decision has already ended the encounter
        scan_times = (result.observed_at for _, _, result in self._results if result.shows_gallbladder())
        return add_duration(min(scan_times, default=self.history.started_at), MIN_TIME_TO_SURGERY)

    def _to_service_clock(self, feed_time: str) -> str:
        """Return `feed_time` plus `CLOCK_SKEW`, or `MAX_TIMESTAMP` if the two clocks are not comparable."""
        return add_duration(feed_time, CLOCK_SKEW) if self.clocks_agree else MAX_TIMESTAMP

    def _find_leak_position(self, cutoff: Cutoff) -> int:
        """Return the first position at which advice may use evidence from after `cutoff`."""
        position = min((event.position for event in cutoff.events), default=MAX_POSITION)
        feed_time = min((event.at for event in cutoff.events), default=MAX_TIMESTAMP)
        return min(self._find_first_later_evidence(position, feed_time, cutoff.at), self._removal_position)

    def _find_first_later_evidence(self, event_position: int, feed_time: str, service_time: str) -> int:
        """Return the position of the first new result or bedside entry after the given position or either time."""
        if feed_time.endswith(_WHOLE_MINUTE):  # its seconds were probably never sent
            feed_time = feed_time.removesuffix(_WHOLE_MINUTE) + ":59.999999Z"
        entry_position = MAX_POSITION
        for position, stored_at in self.history.bedside_entries:
            if position > event_position or stored_at > service_time:
                entry_position = position
                break
        for index, (position, stored_at, result) in enumerate(self._results):
            # The chief complaint has no order, and every ADT update reissues it.
            issued_at = (result.order and result.issued_at) or result.observed_at
            is_later = issued_at > feed_time or (self.clocks_agree and stored_at > service_time)
            if (is_later or position > event_position) and not self._is_repeated_result(index):
                return min(position, entry_position)
        return entry_position

    def _is_repeated_result(self, index: int) -> bool:
        result = self._results[index][2]
        for _, _, previous in reversed(self._results[:index]):
            if previous.key == result.key:
                return _get_content(previous) == _get_content(result)
        return False

    def _list_reports(self) -> list[DecisionEvent]:
        retracted = {result.key for _, _, result in self._results if result.status == "retracted"}
        return [
            DecisionEvent(
                position,
                result.observed_at,
                result.study,
                order_numbers=(result.order or result.key,),
                is_done=True,
                is_correction=result.status not in ("preliminary", "final"),
            )
            for position, _, result in self._results
            if result.study and not (result.key in retracted or result.order in self._cancelled_orders)
        ]

    def _list_order_events(self, field_name: Literal["study", "treatment"]) -> list[DecisionEvent]:
        """Return a choice for each order that has a `field_name` and was not cancelled."""
        if not any(getattr(order, field_name) for _, order in self._orders):
            return []
        orders = [
            order for order in list_active_orders(order for _, order in self._orders) if getattr(order, field_name)
        ]
        arrivals = {number: position for position, order in reversed(self._orders) for number in order.numbers}
        return [
            DecisionEvent(
                min(map(arrivals.__getitem__, order.numbers)),
                order.observed_at,
                getattr(order, field_name),
                order_numbers=order.numbers,
            )
            for order in orders
            if self._cancelled_orders.isdisjoint(order.numbers)
        ]


def _drop_transfer_discharges(history: EncounterHistory) -> list[tuple[int, Order | Procedure | Diagnosis | Visit]]:
    """Return the observations other than admissions, and without a discharge to the ward or its diagnoses."""
    visits = [item for _, item in history.other_observations if isinstance(item, Visit)]
    is_transferred = any(visit.discharged_at is None and visit.observed_at > history.started_at for visit in visits)
    transfers = {
        (visit.source, visit.control_id)
        for visit in visits
        if visit.discharged_at is None or (is_transferred and visit.discharged_at not in ("", history.ended_at))
    }
    return [
        (position, item)
        for position, item in history.other_observations
        if not (isinstance(item, Visit | Diagnosis) and (item.source, item.control_id) in transfers)
    ]


def _list_recorded_events(history: EncounterHistory, kind: str) -> list[DecisionEvent]:
    return [DecisionEvent(row.id, row.decided_at, row.choice, row) for row in history.decisions if row.kind == kind]


def _is_within_clock_skew(service_time: str, feed_time: str) -> bool:
    return abs(compute_elapsed_seconds(feed_time, service_time)) <= CLOCK_SKEW.total_seconds()
