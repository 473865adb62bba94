"""Runs encounter scenarios in time order on a simulated clock."""

import heapq
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from random import Random

from cholewise_model.clock import format_timestamp
from cholewise_model.inference.engine import Engine
from cholewise_services.simulation import patients, scenario
from cholewise_services.simulation.plan import SimulationCounts, SimulationPlan
from cholewise_services.simulation.scenario import EncounterScenario
from cholewise_services.simulation.service_driver import ServiceDriver, require_no_real_messages
from cholewise_services.usecases.service import Service

ARRIVALS_PER_MONTH = 3  # patients arrive in groups, so that each step runs as one batch
DAYS_PER_MONTH = 30
OPEN_ARRIVAL_WINDOW = timedelta(hours=4)


class SimulatedClock:
    """A settable clock for `open_service`, which starts `plan.months` before `end`."""

    def __init__(self, plan: SimulationPlan, end: datetime | None = None) -> None:
        self.end = (end or datetime.now(UTC)).replace(microsecond=0)
        self.start = self.end - timedelta(days=plan.months * DAYS_PER_MONTH)
        self.set_time(self.start)

    def set_time(self, timestamp: datetime) -> None:
        self._timestamp = format_timestamp(timestamp)

    def __call__(self) -> str:
        return self._timestamp


def run_simulation(
    service: Service, clock: SimulatedClock, plan: SimulationPlan, progress: Callable[[float], None] = lambda _: None
) -> SimulationCounts:
    """Simulate `plan` against `service`, calling `progress` with the number of encounters started."""
    driver, rng = ServiceDriver(service), Random(plan.seed)
    require_no_real_messages(service.database)
    with service.database.read() as snapshot:
        engine, position = service.get_advisor(snapshot).engine, snapshot.get_chain_head()[0]
    numbers = count(2 * position, 2)  # above any patient number of an earlier simulation

    def run_group(arrival_time: datetime, size: int, true_states: Iterator[dict[str, str]]) -> Iterator[datetime]:
        yield arrival_time  # before sampling, so that only current patients are in memory
        cases = islice(true_states, size)
        group = [patients.create_patient(next(numbers), case, engine.network, arrival_time, rng) for case in cases]
        yield from EncounterScenario(driver, plan, group, arrival_time, rng).run_steps()

    # `merge` resumes a scenario only after yielding the time of its next step.
    for timestamp in heapq.merge(*(run_group(*arrival) for arrival in _schedule_arrivals(plan, clock, engine, rng))):
        if timestamp > clock.end:
            break
        clock.set_time(timestamp)
        progress(driver.counts.encounters)
    clock.set_time(clock.end)
    return driver.counts


def _schedule_arrivals(
    plan: SimulationPlan, clock: SimulatedClock, engine: Engine, rng: Random
) -> Iterator[tuple[datetime, int, Iterator[dict[str, str]]]]:
    true_states = patients.sample_true_states(engine, plan.miscalibration, rng)
    group_count = min(plan.encounters, plan.months * ARRIVALS_PER_MONTH)
    period = clock.end - scenario.MAX_ENCOUNTER_DURATION - clock.start
    for index in range(group_count):
        arrival_time = clock.start + period * (index + rng.random()) / group_count
        yield arrival_time.replace(microsecond=0), len(range(index, plan.encounters, group_count)), true_states
    open_states = patients.sample_open_states(engine, rng)  # no outcomes, so no evaluation bias
    for index in range(plan.still_open):
        yield (clock.end - OPEN_ARRIVAL_WINDOW * (1 - index / plan.still_open)).replace(microsecond=0), 1, open_states
