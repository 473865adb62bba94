"""Uvicorn's HTTP/1.1 protocol with size limits, timeouts and a connection limit.

Uvicorn has no limit on header size, pipelining or request duration. This module subclasses its internals, so
pyproject.toml has an upper bound on its version.
"""

import asyncio
import ssl
from http import HTTPStatus
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cholewise_services.api.problems import MEDIA_TYPE, build_problem_response
from cholewise_services.hl7.tls import TlsSession

MAX_HEAD_BYTES = 32 * 1024  # for the request line and headers, and for the framing between two body chunks
MAX_HEADERS = 100
HEAD_TIMEOUT_SECONDS = 30.0
BODY_TIMEOUT_SECONDS = 300.0  # enough for the largest body at 0.5 Mbit/s
MAX_CONNECTIONS = 2048
MAX_PIPELINED_REQUESTS = 4
_SLICE_BYTES = 4096  # the parser's input size, and so the precision of MAX_HEAD_BYTES


class BoundedProtocol(HttpToolsProtocol):
    _timer: asyncio.TimerHandle | None = None
    _overhead_bytes = 0  # since the end of the headers or the last body chunk
    _in_body = False
    _idle_since = 0.0

    @property
    def has_pending_response(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_since = self.loop.time()
        self._set_timeout(HEAD_TIMEOUT_SECONDS)
        if len(self.connections) > MAX_CONNECTIONS:
            # Evict the longest idle connection, which is this one if all others are busy.
            idle = (
                peer for peer in self.connections if isinstance(peer, BoundedProtocol) and not peer.has_pending_response
            )
            longest_idle = min(idle, key=lambda peer: peer._idle_since)
            self.connections.discard(longest_idle)
            longest_idle.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._set_timeout(None)
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        for start in range(0, len(data), _SLICE_BYTES):
            if self.transport.is_closing():
                return
            if self._timer is None:
                self._set_timeout(HEAD_TIMEOUT_SECONDS)
            chunk = data[start : start + _SLICE_BYTES]
            self._overhead_bytes += len(chunk)
            super().data_received(chunk)
            if self._overhead_bytes > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS:
                self._reject_request(
                    431, f"A request may have {MAX_HEADERS} headers, in {MAX_HEAD_BYTES // 1024} KiB with its URL."
                )

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._timer is None:
            self._set_timeout(HEAD_TIMEOUT_SECONDS)

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADERS or len(self.pipeline) >= MAX_PIPELINED_REQUESTS:
            raise ValueError  # stops the parser, which leads to `send_400_response`
        super().on_headers_complete()
        self._overhead_bytes, self._in_body = 0, True
        self._set_timeout(BODY_TIMEOUT_SECONDS)

    def on_body(self, body: bytes) -> None:
        self._overhead_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body = False
        self._set_timeout(None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_since = self.loop.time()
        if not self.has_pending_response:
            self.cycle.body = bytearray()  # free the part that the route did not read
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        if len(self.headers or ()) <= MAX_HEADERS:
            self._reject_request(400, "The request is not valid HTTP/1.1.")

    def _set_timeout(self, seconds: float | None) -> None:
        """Restart the timer for the awaited part of the request, or cancel it if `seconds` is None."""
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self._handle_timeout) if seconds else None

    def _handle_timeout(self) -> None:
        if self._in_body or self._overhead_bytes:
            self._reject_request(408, "The request took too long to arrive.")
        else:
            self.transport.abort()

    def _reject_request(self, status: int, detail: str) -> None:
        """Send a problem document and close, or abort if it could be mistaken for another request's response."""
        if self.transport.is_closing():
            return
        if self.pipeline or (self.cycle.response_started if self._in_body else self.has_pending_response):
            self.transport.abort()
            return
        body = build_problem_response(status, detail).body
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\ncontent-type: {MEDIA_TYPE}\r\n"
        self.transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        self.transport.close()
        if self._in_body:
            self.cycle.disconnected = True  # prevents a second response from the route


class _TlsTransport:
    """The subset of `asyncio.Transport` that Uvicorn uses, encrypting all writes."""

    def __init__(self, raw_transport: asyncio.Transport, context: ssl.SSLContext) -> None:
        self._raw_transport, self.session = raw_transport, TlsSession(context, raw_transport.write)
        self.abort, self.is_closing = raw_transport.abort, raw_transport.is_closing
        self.get_extra_info = raw_transport.get_extra_info
        self.pause_reading, self.resume_reading = raw_transport.pause_reading, raw_transport.resume_reading

    def write(self, data: bytes) -> None:
        if data and not self._raw_transport.is_closing():
            self.session.write(data)

    def close(self) -> None:
        if not self._raw_transport.is_closing():
            self.session.close()
            self._raw_transport.close()


def create_tls_protocol(context: ssl.SSLContext) -> type[BoundedProtocol]:
    """Return a TLS protocol class. Unlike with asyncio's TLS, the limits also apply during the handshake."""

    class TlsProtocol(BoundedProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            self._raw_transport, encrypted = transport, _TlsTransport(transport, context)
            self._session = encrypted.session
            super().connection_made(cast(asyncio.Transport, encrypted))
            self.scheme = "https"

        def data_received(self, data: bytes | memoryview) -> None:
            try:
                data = self._session.decrypt(data)
            except ssl.SSLError:
                self._raw_transport.close()
                return
            super().data_received(data)
            if self._session.ended:
                self.transport.close()

    return TlsProtocol
