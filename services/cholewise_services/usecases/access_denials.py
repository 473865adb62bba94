"""Audit events for denied access, rate-limited so that a flood of requests cannot fill the disk."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from cholewise_store.database import StoreUnavailableError
from cholewise_store.transaction import Transaction
from cholewise_store.writer import Writer

MAX_EVENTS_PER_MINUTE = 600


class AccessDenialLog:
    def __init__(self, writer: Writer) -> None:
        self.on_denial: Callable[[], None] = lambda: None
        self._writer, self._lock = writer, threading.Lock()
        self._minute, self._denial_count, self._skipped_count = 0, 0, 0

    def record_denial(self, actor: str, detail: str) -> Future[None] | None:
        """Submit an audit event. Past `MAX_EVENTS_PER_MINUTE`, only count it; the next event reports the count."""
        self.on_denial()
        with self._lock:
            minute = int(time.monotonic() // 60)
            self._denial_count, self._minute = (self._denial_count + 1 if minute == self._minute else 1), minute
            if self._denial_count > MAX_EVENTS_PER_MINUTE:
                self._skipped_count += 1
                return None
            skipped_count, self._skipped_count = self._skipped_count, 0
        detail += f" (after {skipped_count} more)" if skipped_count else ""
        with suppress(StoreUnavailableError):
            return self._writer.submit(_write_denials, (actor, detail))
        return None


def _write_denials(transaction: Transaction, denials: list[tuple[str, str]]) -> list[None]:
    for actor, detail in denials:
        transaction.append_audit_event(actor, "access.refused", detail=detail)
    return [None] * len(denials)
