"""One MLLP connection: receives frames and writes their replies in order, with backpressure in both directions."""

import asyncio
import re
import socket
import ssl
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import structlog

from cholewise_services.hl7.ack import UNFRAMED_CAUSE
from cholewise_services.hl7.framing import Framer, OversizeFrame, encode_frame
from cholewise_services.hl7.tls import TlsSession, describe_tls_error

if TYPE_CHECKING:
    from cholewise_services.hl7.mllp import MllpServer

log = structlog.get_logger()

# TCP keepalive stops firewalls from dropping an idle connection, and detects a dead peer within three minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 6}
_HTTP_REQUEST = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /")
_HTTP_REPLY = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port speaks MLLP. Use the HTTP port.\n"
_TLS_HELLO = b"\x16\x03"


def log_exception(event: str, peer: str, error: BaseException) -> None:
    """Log the type and source location of `error`, but not its text, which may quote patient data."""
    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    location = f"{Path(frames[0].filename).name}:{frames[0].lineno}" if frames else None
    log.error(event, peer=peer, error=type(error).__name__, at=location)


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, server: MllpServer) -> None:
        self.peer = ""
        self.buffered_bytes = 0  # in incomplete and queued frames, which closing would free
        self._server, self._limits = server, server.limits
        self._framer = Framer(server.limits.frame_bytes)
        self._tls: TlsSession | None = None
        self._queue: deque[bytes | OversizeFrame] = deque()
        self._queued_bytes = 0
        self._pending_reply: asyncio.Future[list[bytes]] | None = None
        self._in_flight_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_key: tuple[Callable[[], None], int] | None = None
        self._reading_paused = self._writing_paused = self._draining = self._disconnected = False

    @property
    def is_unused(self) -> bool:
        return not self._framer.started_count

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        address = transport.get_extra_info("peername")  # None if the sender has already gone
        self.peer = address[0] if address else ""
        if not address or not self._server.admit_connection(self):
            self.abort()
            return
        with suppress(OSError):
            tcp_socket = transport.get_extra_info("socket")
            tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE.items():
                if hasattr(socket, name):
                    tcp_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        log.debug("mllp.connected", peer=self.peer)

    def data_received(self, data: bytes) -> None:
        if self._draining:
            return
        if self._server.tls:
            self._tls = self._tls or TlsSession(self._server.tls, self._transport.write)
            try:
                data = self._tls.decrypt(data)
            except ssl.SSLError as error:
                self._refuse_connection(f"TLS failed: {describe_tls_error(error)}")
                return
        framer = self._framer
        is_first_frame, abandoned_count = not framer.started_count, framer.abandoned_count
        frames = framer.feed(data)
        if is_first_frame and self._refuse_other_protocols():
            return
        if framer.abandoned_count != abandoned_count:
            self._server.report_refusal(self.peer, "a frame was broken off by the start of another")
        for frame in frames:
            self._queue.append(frame)
            self._queued_bytes += _count_bytes(frame)
        self._update_buffered_bytes()
        if self.buffered_bytes > self._limits.exempt_bytes:
            self._server.shed_load()
        if self._tls and self._tls.ended:
            self.eof_received()
        self._process_queue()

    def eof_received(self) -> bool:
        if not self._draining:
            if self._has_unframed_message():
                self._reject_unframed()
            elif self._framer.buffered_bytes:
                self._server.report_refusal(self.peer, "the sender closed the connection in the middle of a frame")
            self.drain_and_close()
        return True  # stay open for writing: a sender that half-closes still waits for its ACKs

    def pause_writing(self) -> None:
        self._writing_paused = True

    def resume_writing(self) -> None:
        self._writing_paused = False
        asyncio.get_running_loop().call_soon(self._process_queue)

    def connection_lost(self, exc: Exception | None) -> None:
        self._disconnected, self._writing_paused = True, False
        log.debug("mllp.disconnected", peer=self.peer)
        self.drain_and_close()  # complete frames are still stored, although their ACKs cannot be delivered

    def drain_and_close(self) -> None:
        """Stop accepting frames, reply to those already received, then close."""
        self._draining = True
        self._framer.discard_frame()
        self._process_queue()

    def abort(self) -> None:
        """Close immediately. The sender must resend every unacknowledged message."""
        self._transport.abort()
        self._discard_queue()

    def _discard_queue(self) -> None:
        self._queue.clear()
        self._queued_bytes = 0
        self.drain_and_close()

    def _refuse_connection(self, cause: str, reply: bytes = b"") -> None:
        self._server.report_refusal(self.peer, cause)
        self._write_bytes(reply)
        self._discard_queue()

    def _refuse_other_protocols(self) -> bool:
        # Otherwise a web page could POST a frame to this port, and a TLS ClientHello would parse as a partial frame.
        if _HTTP_REQUEST.match(self._framer.preamble):
            self._refuse_connection("HTTP was sent to the MLLP port", _HTTP_REPLY)
        elif self._framer.preamble.startswith(_TLS_HELLO):
            self._refuse_connection("the sender uses TLS, but this port has no certificate")
        return self._draining

    def _process_queue(self) -> None:
        """Start the next queued frame unless one is in flight, then update flow control, closing and the timer."""
        while self._queue and self._pending_reply is None and not self._writing_paused:
            frame = self._queue.popleft()
            self._queued_bytes -= _count_bytes(frame)
            if isinstance(frame, OversizeFrame):
                cause = f"the message is too large: the limit is {self._limits.frame_bytes:,} bytes"
                self._reject_frame(frame.head, cause)
                continue
            try:
                self._pending_reply = asyncio.ensure_future(self._server.handle(frame, self.peer))
            except Exception as error:
                self._handle_error(error)
                return
            self._in_flight_bytes = len(frame)
            self._server.buffered_bytes += self._in_flight_bytes
            self._pending_reply.add_done_callback(self._on_handler_done)
        self._update_buffered_bytes()
        if not self._transport.is_closing():
            self._apply_backpressure()
        if self._draining and self._pending_reply is None and not self._queue:
            self._close_transport()
        self._set_timer()

    def _on_handler_done(self, future: asyncio.Future[list[bytes]]) -> None:
        self._pending_reply = None
        self._server.buffered_bytes -= self._in_flight_bytes
        try:
            self._write_bytes(b"".join(map(encode_frame, future.result())))
        except (Exception, asyncio.CancelledError) as error:
            self._handle_error(error)
        else:
            self._process_queue()

    def _handle_error(self, error: BaseException) -> None:
        log_exception("mllp.handler_failed", self.peer, error)
        self._discard_queue()

    def _reject_frame(self, head: bytes, cause: str) -> None:
        self._server.report_refusal(self.peer, cause)
        try:
            self._write_bytes(encode_frame(self._server.refuse(head, cause, self.peer)))
        except Exception as error:
            self._handle_error(error)

    def _write_bytes(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            (self._tls or self._transport).write(data)

    def _update_buffered_bytes(self) -> None:
        byte_count = self._queued_bytes + self._framer.buffered_bytes
        self._server.buffered_bytes += byte_count - self.buffered_bytes
        self.buffered_bytes = byte_count

    def _apply_backpressure(self) -> None:
        is_full = len(self._queue) >= self._limits.pipelined_frames or self._queued_bytes > self._limits.exempt_bytes
        # Keep reading while draining: closing with unread bytes resets the connection and can drop the last ACKs.
        pause = (is_full or self._writing_paused) and not self._draining
        if pause != self._reading_paused:
            self._reading_paused = pause
            (self._transport.pause_reading if pause else self._transport.resume_reading)()

    def _close_transport(self) -> None:
        if self._disconnected:
            self._server.release_connection(self)
        elif not self._transport.is_closing():
            if self._tls:
                self._tls.close()
            self._transport.close()

    def _has_unframed_message(self) -> bool:
        # Between frames, reject only an unframed message: the sender would take any other rejection for its next ACK.
        unframed_bytes = self._framer.unframed_bytes
        return bool(unframed_bytes) and (self.is_unused or b"MSH" in unframed_bytes)

    def _set_timer(self) -> None:
        """Start the timeout for the pending handshake, frame or close. An idle connection has no timeout."""
        callback, seconds = None, 0.0
        if self._draining:
            if not self._disconnected and self._pending_reply is None:
                callback, seconds = self.abort, self._limits.stop_seconds
        elif self._tls and not self._tls.established:
            callback, seconds = self._on_handshake_timeout, self._limits.handshake_seconds
        elif self._framer.in_frame and not self._reading_paused:
            callback, seconds = self._on_frame_timeout, self._limits.frame_seconds
        elif self._has_unframed_message() and self._pending_reply is None and not self._queue:
            callback, seconds = self._reject_unframed, self._limits.unframed_seconds
        timer_key = (callback, self._framer.started_count) if callback else None
        if timer_key != self._timer_key:
            if self._timer:
                self._timer.cancel()
            self._timer_key = timer_key
            self._timer = asyncio.get_running_loop().call_later(seconds, callback) if callback else None

    def _on_handshake_timeout(self) -> None:
        self._refuse_connection(f"the TLS handshake took more than {self._limits.handshake_seconds:g} s")

    def _on_frame_timeout(self) -> None:
        # Send no AR: the cause may be the network, and senders do not resend a rejected message.
        cause = f"a frame did not end with 0x1C 0x0D within {self._limits.frame_seconds:g} s"
        self._server.report_refusal(self.peer, cause)
        self.drain_and_close()

    def _reject_unframed(self) -> None:
        if self._pending_reply is None and not self._queue:  # otherwise the rejection would precede pending ACKs
            self._reject_frame(self._framer.unframed_bytes, UNFRAMED_CAUSE)
        self.drain_and_close()


def _count_bytes(frame: bytes | OversizeFrame) -> int:
    return len(frame.head if isinstance(frame, OversizeFrame) else frame)
