"""Group commit: one thread writes for the whole process, and concurrent requests share a transaction."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.locks import LockScope
from cholewise_store.transaction import Transaction

type BatchHandler[A, R] = Callable[[Transaction, list[A]], list[R]]
"""Receives all of its items in a group at once, and returns one result for each."""
MAX_GROUP_SIZE = 256
LINGER_SECONDS = 0.002


class _Request(NamedTuple):
    handler: BatchHandler[Any, Any]
    item: Any
    future: Future[Any] | asyncio.Future[Any]
    sender: str | None  # set if the handler needs only this sender's lock


_Completion = tuple[Future[Any] | asyncio.Future[Any], Any]  # a result, or the exception to raise


class Writer:
    """The process's writer thread. A handler must have no effect outside its transaction, because a failed group is
    retried one request at a time. Futures resolve after the commit; cancelling one does not cancel the write.
    """

    def __init__(self, database: Database) -> None:
        self.committed = threading.Event()  # set after every commit and cleared by the waiter
        self.failing = False  # whether the last attempt found the database unavailable
        self._database = database
        self._queue: list[_Request] = []
        self._changed = threading.Condition(threading.Lock())
        self._wake_at = 1
        self._closed = False
        self._thread = threading.Thread(target=self._run_commit_loop, name="writer", daemon=True)
        self._thread.start()

    def write[R](self, job: Callable[[Transaction], R]) -> R:
        return self.submit(_run_jobs, job).result()

    def submit[A, R](self, handler: BatchHandler[A, R], item: A) -> Future[R]:
        return self.submit_all(handler, [item])[0]

    def submit_all[A, R](
        self, handler: BatchHandler[A, R], items: list[A], get_sender: Callable[[A], str | None] = lambda item: None
    ) -> list[Future[R]]:
        """Queue `items`. An item for which `get_sender` returns a name starts with that sender's lock alone."""
        futures: list[Future[R]] = [Future() for _ in items]
        for future in futures:
            future.set_running_or_notify_cancel()
        pairs = zip(items, futures, strict=True)
        self._enqueue_requests([_Request(handler, item, future, get_sender(item)) for item, future in pairs])
        return futures

    def submit_from_loop[A, R](self, handler: BatchHandler[A, R], item: A, sender: str) -> asyncio.Future[R]:
        """Like `submit_all`, but return an asyncio future. The loop is woken once a group, not once an item."""
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._enqueue_requests([_Request(handler, item, future, sender)])
        return future

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _enqueue_requests(self, requests: list[_Request]) -> None:
        with self._changed:
            if self._closed:
                raise StoreUnavailableError("The service is shutting down.")
            self._queue += requests
            if len(self._queue) >= self._wake_at:
                self._changed.notify()

    def _run_commit_loop(self) -> None:
        expected_count = 1
        while group := self._collect_group(expected_count):
            for index, part in enumerate(self._split_group(group)):
                completions = self._commit_group(part)
                if index == 0:
                    # Wait briefly for acknowledged senders to send again. With three or fewer senders, do not wait.
                    expected_count = sum(request.handler is not _run_jobs for request in group + self._queue)
                    expected_count = min(expected_count, MAX_GROUP_SIZE) if expected_count > 3 else 1
                _dispatch_completions(completions)
                self.committed.set()

    def _split_group(self, group: list[_Request]) -> list[list[_Request]]:
        """Separate the requests that need PostgreSQL's write lock from their start. SQLite has one lock for all."""
        if self._database.file:
            return [group]
        parts = [r for r in group if r.sender is not None], [r for r in group if r.sender is None]
        return [part for part in parts if part]

    def _collect_group(self, expected_count: int) -> list[_Request]:
        with self._changed:
            self._wake_at = expected_count
            self._changed.wait_for(lambda: len(self._queue) >= expected_count or self._closed, LINGER_SECONDS)
            self._wake_at = 1
            self._changed.wait_for(lambda: self._queue or self._closed)
            group, self._queue = self._queue[:MAX_GROUP_SIZE], self._queue[MAX_GROUP_SIZE:]
        return group

    def _commit_group(self, group: list[_Request]) -> list[_Completion]:
        senders = {request.sender for request in group if request.sender is not None}
        scope = LockScope(senders=senders) if senders else None
        try:
            completions = self._database.write(lambda transaction: _run_handlers(transaction, group), scope)
        except Exception as error:
            self.failing = isinstance(error, StoreUnavailableError)
            if self.failing or len(group) == 1:
                return [(request.future, error) for request in group]
            return [completion for request in group for completion in self._commit_group([request])]
        self.failing = False
        return completions


def _run_handlers(transaction: Transaction, group: list[_Request]) -> list[_Completion]:
    by_handler: defaultdict[BatchHandler[Any, Any], list[_Request]] = defaultdict(list)
    for request in group:
        by_handler[request.handler].append(request)
    completions: list[_Completion] = []
    for handler, requests in by_handler.items():
        transaction.flush()  # the previous handler's rows; the last one's are written with the audit events
        results = handler(transaction, [request.item for request in requests])
        completions += zip([request.future for request in requests], results, strict=True)
    return completions


def _run_jobs[R](transaction: Transaction, jobs: list[Callable[[Transaction], R]]) -> list[R]:
    results = []
    for job in jobs:
        transaction.flush()
        results.append(job(transaction))
    return results


def _dispatch_completions(completions: list[_Completion]) -> None:
    by_loop: defaultdict[asyncio.AbstractEventLoop | None, list[_Completion]] = defaultdict(list)
    for completion in completions:
        by_loop[completion[0].get_loop() if isinstance(completion[0], asyncio.Future) else None].append(completion)
    _resolve_futures(by_loop.pop(None, []))
    for loop, loop_completions in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            assert loop
            loop.call_soon_threadsafe(_resolve_futures, loop_completions)


def _resolve_futures(completions: list[_Completion]) -> None:
    for future, outcome in completions:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
