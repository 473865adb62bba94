"""Makes a request see every message that was acknowledged before it began, or else answer that it is pending.

A request about one patient waits only for the messages that may concern that patient. Any other waits for all.
"""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from cholewise_services.errors import FilingPendingError
from cholewise_services.usecases.service import Service
from cholewise_store.database import StoreUnavailableError
from cholewise_store.repositories import encounters, inbox
from cholewise_store.transaction import Snapshot

type MrnFinder = Callable[[Snapshot], set[str]]
"""Returns the MRNs of the patient that a request is about. An empty set stands for every patient."""
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.003, 0.05
SHORT_TIMEOUT_SECONDS, TIMEOUT_SECONDS = 0.25, 8  # with a `pending` answer, and without one
_required_id = ContextVar("required_id", default=sys.maxsize)
"""The id up to which the current request needs messages to be filed; 0 once they are known to be."""
_error: ContextVar[Exception | None] = ContextVar("error", default=None)


def find_encounter_mrns(snapshot: Snapshot, encounter_id: int) -> set[str]:
    return {encounter.mrn} if (encounter := encounters.resolve_encounter(snapshot, encounter_id)) else set()


async def wait_for_filing(service: Service, timeout_seconds: float, find_mrns: MrnFinder | None = None) -> int:
    """Wait for the relevant messages that are unfiled now. Return 0, or on timeout the id of the last of them."""

    def find_last_id(snapshot: Snapshot) -> int:
        if (last_id := inbox.get_last_id(snapshot)) and find_mrns and (mrns := find_mrns(snapshot)):
            return service.unfiled_patients.find_last_id(snapshot, service.intake.get_active_site(snapshot), mrns)
        return last_id

    started, last_id = time.monotonic(), await asyncio.to_thread(service.read, find_last_id)
    while last_id and (elapsed := time.monotonic() - started) < timeout_seconds:
        await asyncio.sleep(min(MAX_POLL_SECONDS, max(MIN_POLL_SECONDS, elapsed / 4)))
        if not await asyncio.to_thread(service.read, inbox.has_unfiled, last_id):
            return 0
    return last_id


@asynccontextmanager
async def begin_request(
    service: Service, find_mrns: MrnFinder | None, *, has_pending_answer: bool
) -> AsyncIterator[None]:
    """Wait for filing. On timeout advice is `pending`, and without `has_pending_answer`, `require_filing` raises."""
    error: Exception | None = None
    timeout_seconds = SHORT_TIMEOUT_SECONDS if has_pending_answer else TIMEOUT_SECONDS
    try:
        if (required_id := await wait_for_filing(service, timeout_seconds, find_mrns)) and not has_pending_answer:
            error = FilingPendingError("The answer is pending, because messages are still being filed. Try again.")
    except StoreUnavailableError as outage:
        required_id, error = sys.maxsize, outage
    with _required_id.set(required_id), _error.set(error):
        yield


def require_filing() -> None:
    """Raise if the current request may lack an acknowledged message and has no way to answer `pending`."""
    if error := _error.get():
        raise error


def is_filing_pending(snapshot: Snapshot) -> bool:
    """Return whether `snapshot` lacks a message acknowledged before the request or, outside a request, any message."""
    required_id = _required_id.get()
    return bool(required_id) and inbox.has_unfiled(snapshot, required_id)
