"""Tests whether the process can write, for readiness and metrics."""

import threading
import time
from concurrent.futures import Future

from cholewise_store.database import StoreUnavailableError
from cholewise_store.transaction import Transaction
from cholewise_store.writer import Writer

PROBE_TIMEOUT_SECONDS = 2


class WriteProbe:
    """Sends an empty job through the writer's queue, connection and lock. Concurrent callers share one job."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._lock = writer, threading.Lock()
        self._job: Future[None] | None = None
        self._deadline = 0.0

    def require_writable(self) -> None:
        """Raise `StoreUnavailableError` unless the job commits within `PROBE_TIMEOUT_SECONDS` of its submission."""
        with self._lock:
            if self._job is None or self._job.done():
                self._job = self._writer.submit(self._run_probes, None)
                self._deadline = time.monotonic() + PROBE_TIMEOUT_SECONDS
            job, deadline = self._job, self._deadline
        try:
            job.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise StoreUnavailableError("The database is unavailable: a write is stuck.") from None

    def _run_probes(self, transaction: Transaction, probes: list[None]) -> list[None]:
        if self._writer.failing:  # a full disk commits an empty transaction, so test a real write
            transaction.append_audit_event("service", "service.recovered")
        return probes
