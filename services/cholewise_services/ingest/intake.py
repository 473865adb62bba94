"""The HL7 entry point: commits each raw message with its audit event, and only then acknowledges it."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from cholewise_services.hl7 import ack, er7
from cholewise_services.hl7.er7 import UnreadableError
from cholewise_services.hl7.mapping.attachments import may_contain_pdf
from cholewise_services.hl7.message import Message, get_designator, parse_message
from cholewise_services.ingest.backlog import BacklogLimiter
from cholewise_services.ingest.filer import Filer
from cholewise_services.terminology.mapped_message import shorten_key
from cholewise_services.terminology.site_file import Site
from cholewise_store.compressed_values import compress_message
from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.repositories import inbox, messages, traffic
from cholewise_store.transaction import Snapshot, Transaction
from cholewise_store.writer import MAX_GROUP_SIZE, Writer

LARGE_FRAME_BYTES = 64 * 1024  # a larger frame is parsed in a thread, and a larger message is filed in its own task
MAX_IMPORT_GROUP_BYTES = 32 * 1024 * 1024


class _Receipt(Struct, frozen=True):
    message: Message
    compressed: bytes
    site_sha256: str  # of the site file that decoded it
    received_at: str
    actor: str
    is_live: bool  # sent alone in a frame; a batch or an import says nothing about the sender's clock


type _ParseResult = _Receipt | UnreadableError


class Intake:
    def __init__(self, database: Database, writer: Writer, site: Site) -> None:
        self.filer = Filer(database, site)
        self.has_workers = False
        """Whether a relay hands stored messages to workers. Otherwise they are filed before the ACK."""
        self.last_stored = -math.inf
        """The `time.monotonic` value when a frame last added a message. A resend, which needs no space, adds none."""
        self._writer, self._clock, self._limiter = writer, database.clock, BacklogLimiter(database)

    @property
    def site(self) -> Site:
        """The site file that was last seen to be active."""
        return self.filer.site

    async def receive_frame(self, frame: bytes, actor: str, peer: str = "") -> list[bytes]:
        """Store `frame` and return its replies. Raise `StoreUnavailableError` if it could not be committed."""
        if len(frame) < LARGE_FRAME_BYTES:
            envelope, results = self._parse_frame(frame, actor)
        else:
            envelope, results = await asyncio.to_thread(self._parse_frame, frame, actor)
        receipts = [result for result in results if isinstance(result, _Receipt)]
        await self._limiter.reserve_capacity(len(receipts))
        commits = [self._writer.submit_from_loop(self._store_batch, r, r.message.sender) for r in receipts]
        if commits and (await commits[0] if len(commits) == 1 else any(await asyncio.gather(*commits))):
            self.last_stored = time.monotonic()
        if not self.has_workers:
            await asyncio.to_thread(self.filer.file_backlog)
        acks = []
        for raw, result in zip(envelope.messages, results, strict=True):
            if isinstance(result, _Receipt):
                acks += ack.build_acceptances(result.message, self.site)
            else:
                acks.append(self.reject_frame(raw, str(result), actor, peer))
        return ack.build_replies(envelope, acks)

    def reject_frame(self, head: bytes, cause: str, actor: str, peer: str = "") -> bytes:
        """Return the rejection of the frame that starts with `head`, and queue `cause` for the problem list."""
        with suppress(StoreUnavailableError):
            self._writer.submit(_store_rejections, (actor, (cause, *_read_origin(head), peer)))
        return ack.build_rejection(head, cause)

    def import_messages(self, raw_messages: Iterable[bytes], actor: str) -> Iterator[tuple[int, str]]:
        """Store and file each message. Yield its size and result: `stored`, `resent`, or the cause of its rejection."""
        source = iter(raw_messages)
        while group := list(_take_within_size(islice(source, MAX_GROUP_SIZE), MAX_IMPORT_GROUP_BYTES)):
            results = [self._parse_message(raw, actor, is_live=False) for raw in group]
            receipts = [result for result in results if isinstance(result, _Receipt)]
            commits = self._writer.submit_all(self._store_batch, receipts, lambda receipt: receipt.message.sender)
            outcomes = iter(["stored" if commit.result() else "resent" for commit in commits])
            self.filer.file_backlog()
            for raw, result in zip(group, results, strict=True):
                yield len(raw), next(outcomes) if isinstance(result, _Receipt) else str(result)

    def get_active_site(self, snapshot: Snapshot) -> Site:
        return self.filer.get_active_site(snapshot)

    def _parse_frame(self, frame: bytes, actor: str) -> tuple[er7.Envelope, list[_ParseResult]]:
        envelope = er7.split_frame(frame)
        is_live = len(envelope.messages) == 1 and not (envelope.file_header or envelope.batch_header)
        return envelope, [self._parse_message(raw, actor, is_live) for raw in envelope.messages]

    def _parse_message(self, raw: bytes, actor: str, is_live: bool) -> _ParseResult:
        site = self.site
        try:
            return _Receipt(parse_message(raw, site), compress_message(raw), site.sha256, self._clock(), actor, is_live)
        except UnreadableError as error:
            return error

    def _store_batch(self, transaction: Transaction, batch: list[_Receipt]) -> list[bool]:
        """Store and queue `batch`, and return whether each message was new. A resend changes nothing."""
        site = self.get_active_site(transaction)
        parsed = [r.message if r.site_sha256 == site.sha256 else parse_message(r.message.raw, site) for r in batch]
        # Control ids increase, so with this prefix the index grows at its end. A bare hash dirties a page each time.
        keys = [f"{message.control_id[:40]} {message.fingerprint}" for message in parsed]
        stored_keys = messages.find_stored_fingerprints(transaction, keys)
        transaction.expect_events(len(set(keys) - stored_keys))
        is_new, sender_counts = [], Counter[str]()
        for key, message, receipt in zip(keys, parsed, batch, strict=True):
            is_new.append(key not in stored_keys)
            if is_new[-1]:
                stored_keys.add(key)
                sender_counts[message.sender] += 1
                _append_message(transaction, message, receipt, key, site)
        traffic.increment_message_counts(transaction, sender_counts)
        return is_new


def _append_message(transaction: Transaction, message: Message, receipt: _Receipt, key: str, site: Site) -> None:
    message_id = messages.append_message(
        transaction,
        receipt.actor,
        received_at=receipt.received_at,
        sender=message.sender,
        control_id=message.control_id,
        kind=message.kind,
        fingerprint=key,
        site_sha256=site.sha256,
        compressed=receipt.compressed,
        is_live=receipt.is_live,
    )
    is_slow = len(message.raw) > LARGE_FRAME_BYTES or may_contain_pdf(message.raw)
    inbox.enqueue_message(transaction, message_id, receipt.received_at, receipt.actor, receipt.is_live, is_slow)


def _take_within_size(raw_messages: Iterator[bytes], max_bytes: int) -> Iterator[bytes]:
    for raw in raw_messages:
        yield raw
        if (max_bytes := max_bytes - len(raw)) <= 0:
            return


def _read_origin(head: bytes) -> tuple[str, str]:
    """Return the sender and the control id of a rejected frame, each empty if its header does not give it."""
    try:
        header = er7.Segment(er7.split_segments(er7.extract_header(head).decode(errors="replace"))[0])
    except UnreadableError:
        return "", ""
    application, facility = (shorten_key(get_designator(header, field)) for field in (3, 4))
    return f"{application}@{facility}" if application or facility else "", shorten_key(header.get(10))


def _store_rejections(transaction: Transaction, rejections: list[tuple[str, tuple[str, str, str, str]]]) -> list[None]:
    for actor, count in Counter(actor for actor, _ in rejections).items():
        transaction.append_audit_event(actor, "message.rejected", detail=f"{count} rejected")
    traffic.insert_rejections(transaction, (row for _, row in rejections))
    return [None] * len(rejections)
