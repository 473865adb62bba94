"""Dispatches the ids of unfiled messages and pending encounters to the workers, and retries those that remain.

The database is the durable queue, so losing a task, a worker or the broker loses no work.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple, Protocol

import structlog

from cholewise_model.clock import compute_elapsed_seconds
from cholewise_store.database import Database
from cholewise_store.repositories import encounters, inbox
from cholewise_workers.worker import TaskName

log = structlog.get_logger()

BATCH_SIZE = 128
MAX_IN_FLIGHT = 4 * BATCH_SIZE  # for each queue; any further backlog waits in the database
RETRY_SECONDS: dict[TaskName, float] = {"filing": 2, "advice": 4}  # reads wait for an unfiled message
ISOLATION_ATTEMPTS = 2  # after this many, an item gets its own task, so that a worker crash affects no others
LINGER_SECONDS = 0.1  # for each task in flight, before a batch that is not full follows them
MIN_POLL_SECONDS = 0.008  # between reads of a queue, so that consecutive messages share a task and its commit
MAX_PAUSE_SECONDS = 0.03  # a partial batch of messages is followed by a pause as long as its task, up to this
BUSY_POLL_SECONDS = 0.05  # the longest wait while a task is in flight
IDLE_POLL_SECONDS = 0.25  # detects work queued by other processes
FAILURE_PAUSE_SECONDS = 1


class WorkersBusyError(Exception):
    """The dispatcher's queue is full."""


class Dispatcher(Protocol):
    def dispatch(self, name: TaskName, ids: list[int], retry: bool) -> None:
        """Start the task `name` on `ids`. It may return before the task ends. Each name has one calling thread."""

    def close(self) -> None: ...


class _Item(NamedTuple):
    """An entry of a queue. Once dispatched, it is in flight until it leaves the queue or its `version` changes."""

    id: int
    version: int
    attempts: int
    since: str
    is_isolated: bool = False


class _Schedule:
    """Decides which items of one queue are due, in which batches, and when to read the queue again."""

    def __init__(self, name: TaskName, dispatcher: Dispatcher, stopping: threading.Event) -> None:
        self.name, self._dispatcher, self._stopping = name, dispatcher, stopping
        self._in_flight: dict[int, tuple[_Item, float]] = {}  # with the time of dispatch

    def pop_finished(self, queue: list[_Item]) -> list[_Item]:
        versions = {item.id: item.version for item in queue}
        finished = [id for id, (item, _) in self._in_flight.items() if versions.get(id) != item.version]
        return [self._in_flight.pop(id)[0] for id in finished]

    def dispatch_due(self, queue: list[_Item]) -> int:
        """Dispatch the items that are new or overdue, and return their count."""
        overdue_at = time.monotonic() - RETRY_SECONDS[self.name]
        task_times = {dispatched_at for _, dispatched_at in self._in_flight.values() if dispatched_at > overdue_at}
        # Small tasks that queue behind a busy worker would only add their overhead to the wait of later items.
        is_lingering = time.monotonic() < max(task_times, default=0) + LINGER_SECONDS * len(task_times)
        due: dict[tuple[int, bool], list[_Item]] = {}  # by batch size and whether it is a retry
        for item in queue:
            entry = self._in_flight.get(item.id)
            if not entry or entry[1] <= overdue_at:
                size = 1 if item.is_isolated or item.attempts >= ISOLATION_ATTEMPTS else BATCH_SIZE
                due.setdefault((size, bool(entry or item.attempts)), []).append(item)
        batches = [
            (items[start].since, items[start : start + size], retry)
            for (size, retry), items in due.items()
            for start in range(0, len(items), size)
            if retry or not is_lingering or start + size <= len(items)
        ]
        with suppress(WorkersBusyError):
            for _, batch, retry in sorted(batches, key=itemgetter(0)):  # oldest first, so that retries are not starved
                if not self._stopping.is_set():
                    self._dispatcher.dispatch(self.name, [item.id for item in batch], retry)
                    dispatched_at = time.monotonic()
                    self._in_flight.update((item.id, (item, dispatched_at)) for item in batch)
        return sum(map(len, due.values()))

    def wait_for_change(self, wakeup: threading.Event) -> None:
        """Wait for `wakeup` if idle. Nothing signals the end of a task, so the wait for one grows with its age."""
        if self._in_flight:
            age_seconds = time.monotonic() - max(dispatched_at for _, dispatched_at in self._in_flight.values())
            # An embedded task has ended when it has just been dispatched. Otherwise the workers have a further one.
            has_queued_task = len(self._in_flight) > BATCH_SIZE and age_seconds > MIN_POLL_SECONDS / 2
            self._stopping.wait(BUSY_POLL_SECONDS if has_queued_task else min(age_seconds / 4, BUSY_POLL_SECONDS))
        else:
            wakeup.wait(IDLE_POLL_SECONDS)


class Relay:
    """A dispatch thread for each queue. `committed` wakes them; `on_advised` gets each encounter's wait in seconds."""

    def __init__(
        self,
        database: Database,
        dispatcher: Dispatcher,
        committed: threading.Event,
        on_advised: Callable[[float], None],
    ) -> None:
        self._database, self._on_advised = database, on_advised
        self._committed, self._filed, self._stopping = committed, threading.Event(), threading.Event()
        self._failing_tasks: set[TaskName] = set()
        self._messages = _Schedule("filing", dispatcher, self._stopping)
        self._encounters = _Schedule("advice", dispatcher, self._stopping)
        self._threads = [
            threading.Thread(target=self._run_dispatch_loop, args=arguments, name="relay", daemon=True)
            for arguments in (
                (self._messages, self.dispatch_messages, self._committed),
                (self._encounters, self.dispatch_encounters, self._filed),
            )
        ]

    @property
    def failing(self) -> bool:
        return bool(self._failing_tasks)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        for event in (self._stopping, self._committed, self._filed):
            event.set()
        for thread in self._threads:
            thread.join(5)

    def dispatch_messages(self) -> int:
        """Dispatch the unfiled messages that are due, and return their count."""
        with self._database.read() as snapshot:
            rows = inbox.list_queue(snapshot, MAX_IN_FLIGHT)
        queue = [_Item(id, 0, attempts, since, is_isolated) for id, attempts, is_isolated, since in rows]
        if self._messages.pop_finished(queue) or not queue:  # a commit without a message may be a bedside entry
            self._filed.set()
        if due_count := self._messages.dispatch_due(queue):
            self._filed.set()  # an embedded task has ended by now
        return due_count

    def dispatch_encounters(self) -> int:
        """Dispatch the pending encounters that are due, and return their count."""
        with self._database.read() as snapshot:
            queue = [_Item(*row) for row in encounters.list_pending(snapshot, MAX_IN_FLIGHT)]
        now = self._database.clock()
        for item in self._encounters.pop_finished(queue):
            self._on_advised(compute_elapsed_seconds(item.since, now))
        return self._encounters.dispatch_due(queue)

    def _run_dispatch_loop(self, schedule: _Schedule, dispatch: Callable[[], int], wakeup: threading.Event) -> None:
        while not self._stopping.is_set():
            wakeup.clear()
            started_at = time.monotonic()
            try:
                due_count = dispatch()
            except Exception as error:
                if schedule.name not in self._failing_tasks:
                    log.warning("relay.failing", task=schedule.name, error=type(error).__name__)
                self._failing_tasks.add(schedule.name)
                self._stopping.wait(FAILURE_PAUSE_SECONDS)
                continue
            if schedule.name in self._failing_tasks:
                log.info("relay.recovered", task=schedule.name)
                self._failing_tasks.remove(schedule.name)
            ended_at = time.monotonic()
            # Without a pause, tasks of one or two items would take the cores and the write lock from the ACKs.
            should_pause = schedule is self._messages and due_count < BATCH_SIZE
            pause_seconds = min(ended_at - started_at, MAX_PAUSE_SECONDS) if should_pause else 0
            schedule.wait_for_change(wakeup)
            self._stopping.wait(max(started_at + MIN_POLL_SECONDS, ended_at + pause_seconds) - time.monotonic())
