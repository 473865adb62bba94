"""Back-pressure: delays storing messages, and so their ACKs, while too many are unfiled."""

import asyncio
import time
from typing import Literal

from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.repositories import inbox

MAX_UNFILED_MESSAGES = 5_000
MAX_RESERVATION = 250  # messages that a process accepts before it counts the backlog again
TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.02


def probe_backlog(database: Database, timeout_seconds: float) -> Literal["open", "draining", "stalled"]:
    """Return `open` below the limit, and otherwise whether the backlog admits a message within `timeout_seconds`."""
    deadline, previous_id = time.monotonic() + timeout_seconds, None
    while True:
        with database.read() as snapshot:
            unfiled_count, last_id = inbox.get_backlog(snapshot)[0], inbox.get_last_id(snapshot)
        if unfiled_count < MAX_UNFILED_MESSAGES or last_id > (previous_id or last_id):
            return "draining" if previous_id else "open"
        if time.monotonic() > deadline:
            return "stalled"
        previous_id = last_id
        time.sleep(POLL_SECONDS)


class BacklogLimiter:
    def __init__(self, database: Database) -> None:
        self._database, self._capacity, self._lock = database, 0, asyncio.Lock()

    async def reserve_capacity(self, message_count: int) -> None:
        """Wait until the backlog is below its limit. Raise `StoreUnavailableError` after `TIMEOUT_SECONDS`."""
        if self._capacity <= 0:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS), self._lock:
                    await self._wait_for_capacity()
            except TimeoutError:
                raise StoreUnavailableError("The backlog of unfiled messages is full or cannot be read.") from None
        self._capacity -= message_count

    async def _wait_for_capacity(self) -> None:
        while self._capacity <= 0:
            self._capacity = min(MAX_RESERVATION, MAX_UNFILED_MESSAGES - await asyncio.to_thread(self._count_unfiled))
            if self._capacity <= 0:
                await asyncio.sleep(POLL_SECONDS)

    def _count_unfiled(self) -> int:
        with self._database.read() as snapshot:
            return inbox.get_backlog(snapshot)[0]
