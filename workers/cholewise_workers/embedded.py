"""Runs the tasks without a broker, each in a child process whose crash loses nothing."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from weakref import WeakSet

import structlog

from cholewise_store.database import StoreUnavailableError
from cholewise_workers.worker import TASK_TIMEOUT_SECONDS, TaskFactories, TaskName, Worker

log = structlog.get_logger()
NICENESS = 10  # so that ACKs and requests get a core first during a burst
STOP_CHECK_COUNT = 4  # during one task
STARTUP_TIMEOUT_FACTOR = 4  # a child's first task includes its start-up, which a restart would only repeat

# A forked child must close its copies of these, or no child would detect the parent's exit.
_parent_pipes: WeakSet[Connection] = WeakSet()


class EmbeddedRunner:
    """A dispatcher with a child process for each task, so that filing never waits for advice.

    Each child first calls `set_up`, and opens the database only on `prepare_tasks` or its first task. With `fork`, the
    children share this process's imports instead of repeating them; it must have no other thread and no database
    connection yet. A child's replacement is always a new interpreter.
    """

    def __init__(
        self, location: str | Path, factories: TaskFactories, set_up: Callable[[], None], *, fork: bool = False
    ) -> None:
        self._location, self._set_up, self._fork = location, set_up, fork
        self._children: dict[TaskName, _ChildWorker] = {}
        self.add_tasks(factories)

    def add_tasks(self, factories: TaskFactories) -> None:
        for name, factory in factories.items():
            self._children[name] = _ChildWorker(self._location, {name: factory}, self._set_up, self._fork)

    def prepare_tasks(self) -> None:
        """Make each child create its task now, rather than on the first dispatch. The database must be migrated."""
        for child in self._children.values():
            child.prepare_task()

    def dispatch(self, name: TaskName, ids: list[int], retry: bool) -> None:
        self._children[name].run_task(name, ids, retry)

    def close(self) -> None:
        for child in self._children.values():
            child.close()


class _ChildWorker:
    def __init__(self, location: str | Path, factories: TaskFactories, set_up: Callable[[], None], fork: bool) -> None:
        self._arguments = location, factories, set_up
        self._child, self._pipe = self._start_child(fork)

    def prepare_task(self) -> None:
        with suppress(OSError):  # the child has exited, and the next task restarts it
            self._pipe.send(None)

    def run_task(self, name: TaskName, ids: list[int], retry: bool) -> None:
        if not self._child.is_alive():  # the child exited while idle, so restart it without using up an attempt
            self._restart_child()
        try:
            self._pipe.send((name, ids, retry))
            self._wait_for_reply()
            is_available = self._pipe.recv()
        except EOFError, OSError:
            if not self._pipe.closed:
                self._restart_child()
            return  # `ids` stay queued, and the relay retries them
        if not is_available:
            raise StoreUnavailableError("The worker cannot reach the database.")

    def close(self) -> None:
        self._pipe.close()
        self._child.kill()  # the database rolls back an open transaction
        self._child.join()

    def _start_child(self, fork: bool) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("fork") if fork else multiprocessing.get_context("spawn")
        parent_pipe, child_pipe = context.Pipe()
        _parent_pipes.add(parent_pipe)
        child = context.Process(target=_run_child, args=(child_pipe, *self._arguments), daemon=True)
        child.start()
        child_pipe.close()
        self._is_starting = True
        return child, parent_pipe

    def _restart_child(self) -> None:
        self.close()
        log.error("worker.lost", exit_code=self._child.exitcode)
        self._child, self._pipe = self._start_child(fork=False)
        self.prepare_task()

    def _wait_for_reply(self) -> None:
        """Raise `TimeoutError` after `TASK_TIMEOUT_SECONDS`, or sooner if a signal has stopped the child."""
        for _ in range(STOP_CHECK_COUNT * (STARTUP_TIMEOUT_FACTOR if self._is_starting else 1)):
            if self._pipe.poll(TASK_TIMEOUT_SECONDS / STOP_CHECK_COUNT):
                self._is_starting = False
                return
            if os.waitid(os.P_PID, self._child.pid or 0, os.WSTOPPED | os.WNOHANG):
                break
        raise TimeoutError


def _run_child(pipe: Connection, location: str | Path, factories: TaskFactories, set_up: Callable[[], None]) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole process group; the parent stops the child
        signal.signal(signal_number, signal.SIG_IGN)
    for parent_pipe in _parent_pipes:
        parent_pipe.close()
    set_up()
    worker = None
    with suppress(EOFError, ConnectionError):  # the parent has exited
        while True:
            task = pipe.recv()
            if worker is None:
                worker = Worker(location, factories)
                os.nice(NICENESS)
            if task:
                pipe.send(worker.run_task(*task))
