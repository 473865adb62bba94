"""Benchmarks how long each stage holds PostgreSQL's global write lock, per message."""

import asyncio
import statistics
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any

from benchmarks.harness import create_temporary_directory, generate_new_patients, print_result
from benchmarks.patients import MESSAGES_PER_PATIENT
from cholewise_model.clock import get_current_timestamp
from tests.support.inprocess import open_in_process_service
from tests.support.servers import Postgres

GROUP_SIZE, PATIENT_COUNT = 16, 160


class _LockTimer:
    """Times the lock from the outside: a transaction last reads the clock when its exclusive part begins."""

    def __init__(self) -> None:
        self.stage, self.seconds, self._locked_at = "", Counter[str](), 0.0

    def read_clock(self) -> str:
        self._locked_at = time.perf_counter()
        return get_current_timestamp()

    def time_write(self, write: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result = write(*arguments, **options)
        self.seconds.update({self.stage: time.perf_counter() - self._locked_at})
        return result


def _measure_round(service: Any, timer: _LockTimer, runner: asyncio.Runner) -> dict[str, float]:
    """Store in groups of 16, and file and advise after each 16 work-ups. Return the µs per message by stage."""
    timer.seconds.clear()
    for patients in batched(generate_new_patients(PATIENT_COUNT), GROUP_SIZE, strict=True):
        timer.stage = "storing"
        for group in zip(*(patient.messages for patient in patients), strict=True):
            runner.run(service.context.intake.receive_frame(b"".join(group), "bench"))  # one frame, so one commit
        timer.stage = "filing"
        service.context.intake.filer.file_backlog()
        timer.stage = "advice"
        service.compute_pending_advice()
    return {stage: seconds * 1e6 / PATIENT_COUNT / MESSAGES_PER_PATIENT for stage, seconds in timer.seconds.items()}


def measure_lock_time(rounds: int) -> None:
    timer = _LockTimer()
    with Postgres(local=True) as postgres, create_temporary_directory() as directory, asyncio.Runner() as runner:
        url = postgres.create_database()
        with open_in_process_service(directory, url, model="biliary", clock=timer.read_clock) as service:
            service.database.write = partial(timer.time_write, service.database.write)
            service.context.intake.has_workers = True
            results = [_measure_round(service, timer, runner) for _ in range(rounds)]
    medians = {stage: statistics.median(result[stage] for result in results) for stage in results[0]}
    for stage, microseconds in (medians | {"in all": sum(medians.values())}).items():
        print_result(f"Global lock held, {stage}", f"{microseconds:,.0f} µs a message")
