"""Updates the problem queue from what has been filed, so that filing pays nothing for it.

Each step checks a bounded range of audit positions, and holds the write lock only to store what it found.
"""

import threading
from itertools import batched

from cholewise_services.usecases.feed.corrections import MessageRecords
from cholewise_services.usecases.service import Service
from cholewise_store.repositories import problem_checks, problem_queue
from cholewise_store.transaction import Snapshot

STEP_POSITION_COUNT = 10_000
_CHECK_BATCH_SIZE = 100


def update_queue(service: Service, stop: threading.Event | None = None) -> None:
    """Check everything that was filed since the last update, unless `stop` is set first."""
    unchecked = service.read(_get_unchecked_positions)
    for offset in range(0, len(unchecked), STEP_POSITION_COUNT):
        if stop and stop.is_set():
            return
        _check_positions(service, unchecked[offset : offset + STEP_POSITION_COUNT])


def refresh_queue(service: Service) -> None:
    """Update the queue for a request, if one step does it. A longer backlog is left to the periodic update."""
    if len(unchecked := service.read(_get_unchecked_positions)) <= STEP_POSITION_COUNT:
        _check_positions(service, unchecked)


def has_backlog(service: Service) -> bool:
    return len(service.read(_get_unchecked_positions)) > STEP_POSITION_COUNT


def _get_unchecked_positions(snapshot: Snapshot) -> range:
    return range(problem_checks.get_checked_position(snapshot) + 1, snapshot.get_chain_head()[0] + 1)


def _check_positions(service: Service, positions: range) -> None:
    service.write(problem_checks.add_new_problems, positions)
    resolved_ids = service.read(problem_checks.list_superseded_ids, positions)
    for batch in batched(service.read(problem_checks.list_affected, positions), _CHECK_BATCH_SIZE, strict=False):
        records = service.read(MessageRecords, list({problem.message_id or 0 for problem in batch}))
        resolved_ids += [problem.id for problem in batch if records.is_resolved(problem)]
    for ids in batched(resolved_ids, _CHECK_BATCH_SIZE, strict=False):
        service.write(problem_queue.resolve_problems, list(ids), "corrected")
    if positions:
        service.write(problem_checks.save_checked_position, positions[-1])
