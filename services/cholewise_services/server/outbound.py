"""The threads that queue changed advice and send it over MLLP. Neither is on the path of an inbound ACK."""

import secrets
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import structlog
from msgspec import Struct

from cholewise_model.errors import CholewiseError
from cholewise_services.hl7.client import MllpClient, MllpError
from cholewise_services.hl7.delivery import MessageSender
from cholewise_services.hl7.tls import create_client_context
from cholewise_services.periodic import run_periodically
from cholewise_services.server.background import log_task_errors
from cholewise_services.server.lifecycle import is_loopback
from cholewise_services.usecases.feed import outbound
from cholewise_services.usecases.service import Service
from cholewise_store.database import StoreUnavailableError
from cholewise_store.repositories import encounters, outbox
from cholewise_store.repositories.outbox import OutboxEntry

log = structlog.get_logger()
POLL_SECONDS = 0.2
WITHDRAWAL_POLL_SECONDS = 3
MAX_RETRY_SECONDS = 15
SHUTDOWN_TIMEOUT_SECONDS = 2


class Receiver(Struct, frozen=True):
    host: str
    port: int
    tls: ssl.SSLContext | None = None


def parse_receiver(address: str, ca: Path | None, cert: Path | None, key: Path | None, *, cleartext: bool) -> Receiver:
    """Return the receiver at `address`. It uses TLS if a file is given or, unless `cleartext`, beyond loopback."""
    parts = urlsplit(f"//{address}")
    with suppress(ValueError):
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            uses_tls = ca or cert or key or not (cleartext or is_loopback(parts.hostname))
            return Receiver(parts.hostname, parts.port, create_client_context(ca, cert, key) if uses_tls else None)
    raise CholewiseError("--outbound-mllp takes HOST:PORT, such as engine.hospital.example:2576.")


class _Backoff:
    def __init__(self) -> None:
        self._delay, self._retry_at = POLL_SECONDS, 0.0

    def is_waiting(self) -> bool:
        return time.monotonic() < self._retry_at

    def record_failure(self) -> None:
        self._retry_at, self._delay = time.monotonic() + self._delay, min(2 * self._delay, MAX_RETRY_SECONDS)


class OutboxSender:
    """Sends each patient's entries in order. One that is rejected delays only that patient's later entries."""

    def __init__(self, service: Service, receiver: Receiver) -> None:
        self._service, self._holder = service, secrets.token_hex(8)
        self._client = MllpClient(receiver.host, receiver.port, receiver.tls)
        self._sender = MessageSender(self._client)
        self._connection_backoff = _Backoff()
        self._entry_backoffs: dict[int, _Backoff] = {}
        self._withdrawals_due_at = 0.0

    def queue_advice(self, stop: threading.Event) -> None:
        """Queue changed advice, and keep the lease while there is something to send."""
        if find_withdrawals := time.monotonic() >= self._withdrawals_due_at:
            self._withdrawals_due_at = time.monotonic() + WITHDRAWAL_POLL_SECONDS
        has_more = True
        while has_more and not stop.is_set():
            has_more = outbound.queue_changed_advice(self._service, find_withdrawals=find_withdrawals)
            if self._service.read(outbound.needs_lease, self._holder, self._service.database.clock()):
                self._service.write(outbound.renew_lease, self._holder)

    def send_entries(self, stop: threading.Event) -> None:
        if self._connection_backoff.is_waiting():
            return
        blocked_mrns: set[str] = set()
        for entry, mrn in self._iter_unsent():
            if mrn in blocked_mrns or (
                entry.id in self._entry_backoffs and self._entry_backoffs[entry.id].is_waiting()
            ):
                blocked_mrns.add(mrn)
                continue
            with self._service.database.read() as snapshot:
                if stop.is_set() or not outbound.may_send(snapshot, self._holder, self._service.database.clock()):
                    return
                rendered = outbound.render_entry(snapshot, entry)
            try:
                is_accepted = not rendered or self._send_message(entry, rendered[0])
            except MllpError as error:
                log.warning("outbound.unreachable", why=str(error))  # holds no patient data
                self._connection_backoff.record_failure()
                return
            if is_accepted:
                self._service.write(outbound.record_delivery, entry, rendered and rendered[1])
                self._entry_backoffs.pop(entry.id, None)
            else:
                self._entry_backoffs.setdefault(entry.id, _Backoff()).record_failure()
                blocked_mrns.add(mrn)

    def close(self) -> None:
        """Release the lease, so that the next process need not wait for it."""
        self._client.close()
        with suppress(StoreUnavailableError):
            self._service.write(outbound.renew_lease, self._holder, timedelta())

    def _send_message(self, entry: OutboxEntry, message: bytes) -> bool:
        receipt = self._sender.send_message(message)
        self._connection_backoff = _Backoff()
        if not receipt.accepted:
            log.warning("outbound.rejected", control_id=f"CW{entry.id}", verdict=receipt.verdict)
            self._client.close()  # a late reply must not be taken for the next message's
        return receipt.accepted

    def _iter_unsent(self) -> Iterator[tuple[OutboxEntry, str]]:
        """Yield the unsent entries in order, each with its patient's MRN."""
        last_id = 0
        while True:
            with self._service.database.read() as snapshot:
                entries = outbox.list_unsent(snapshot, last_id, outbound.BATCH_SIZE)
                rows = encounters.list_by_ids(snapshot, [entry.encounter_id for entry in entries]) if entries else []
            mrns = {row.id: row.mrn for row in rows}
            yield from ((entry, mrns.get(entry.encounter_id, "")) for entry in entries)
            if len(entries) < outbound.BATCH_SIZE:
                return
            last_id = entries[-1].id


@contextmanager
def send_advice_continuously(service: Service, receiver: Receiver) -> Iterator[None]:
    service.write(outbound.start_outbox)
    sender = OutboxSender(service, receiver)
    log_errors = partial(log_task_errors, "outbound.failed", MAX_RETRY_SECONDS)
    try:
        with (
            run_periodically("outbox-queue", POLL_SECONDS, log_errors(sender.queue_advice)),
            run_periodically("outbox-send", POLL_SECONDS, log_errors(sender.send_entries), SHUTDOWN_TIMEOUT_SECONDS),
        ):
            yield
    finally:
        sender.close()
