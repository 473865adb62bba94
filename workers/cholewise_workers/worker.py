"""The tasks of one worker process, which the Celery worker and the embedded children both run."""

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

import structlog

from cholewise_store.database import Database, StoreUnavailableError

log = structlog.get_logger()
TASK_TIMEOUT_SECONDS = 20
GC_THRESHOLD = 50_000  # allocations; a batch's objects are then freed before a collection traverses them

type TaskName = Literal["filing", "advice"]
type TaskFactories = Mapping[TaskName, Callable[[Database], Callable[[list[int], bool], None]]]
"""Each creates a task, which takes the ids of messages or encounters and whether this is a retry. It is picklable."""


class Worker:
    def __init__(self, location: str | Path, factories: TaskFactories) -> None:
        database = Database(location)
        self._tasks = {name: create_task(database) for name, create_task in factories.items()}
        gc.freeze()  # a full collection would otherwise traverse every imported module
        gc.set_threshold(GC_THRESHOLD)

    def run_task(self, name: TaskName, ids: list[int], retry: bool) -> bool:
        """Run the task, and return False if the database is unavailable. Whatever fails stays queued for a retry."""
        try:
            self._tasks[name](ids, retry)
        except StoreUnavailableError:
            log.warning(f"{name}.postponed", count=len(ids))
            return False
        except Exception:  # Celery would log the exception's text
            log.exception(f"{name}.task_failed", count=len(ids))
        return True
