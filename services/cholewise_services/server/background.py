"""Error handling for the server's background tasks, and the periodic updates of the problem and advice queues."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import structlog

from cholewise_services.periodic import run_periodically
from cholewise_services.usecases.feed.problem_updates import update_queue
from cholewise_services.usecases.models.requeue import requeue_outdated_encounters
from cholewise_services.usecases.service import Service
from cholewise_store.database import StoreUnavailableError

log = structlog.get_logger()
PROBLEM_UPDATE_SECONDS, PROBLEM_RETRY_SECONDS, JOIN_SECONDS = 2, 60, 2
REQUEUE_SECONDS = 10
Task = Callable[[threading.Event], None]


def log_task_errors(event: str, retry_seconds: float, task: Task) -> Task:
    """Return `task` changed to log an exception as `event` and wait `retry_seconds`. An outage is not logged."""

    def run_task(stop: threading.Event) -> None:
        try:
            task(stop)
        except StoreUnavailableError:
            stop.wait(1)
        except Exception:
            log.exception(event)
            stop.wait(retry_seconds)

    return run_task


def update_problems_periodically(service: Service) -> AbstractContextManager[None]:
    task = log_task_errors("problem_update.failed", PROBLEM_RETRY_SECONDS, partial(update_queue, service))
    return run_periodically("problem-queue", PROBLEM_UPDATE_SECONDS, task, JOIN_SECONDS)


def requeue_periodically(service: Service) -> AbstractContextManager[None]:
    task = log_task_errors("requeue.failed", REQUEUE_SECONDS, partial(requeue_outdated_encounters, service.database))
    return run_periodically("requeue", REQUEUE_SECONDS, task, JOIN_SECONDS)
