"""The MLLP listener: the allow-list, the connection limit and the memory limit across senders."""

import asyncio
import os
import resource
import ssl
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address

import msgspec
import structlog

from cholewise_model.errors import CholewiseError
from cholewise_services.hl7.connection import Connection, log_exception
from cholewise_services.hl7.er7 import MAX_MESSAGE_BYTES

log = structlog.get_logger()

_RESERVED_DESCRIPTORS = 256  # descriptors left for the database, HTTP and logs


class ListenError(CholewiseError):
    """The listen address is in use or is not local."""


class MllpLimits(msgspec.Struct, frozen=True, kw_only=True):
    frame_bytes: int = MAX_MESSAGE_BYTES  # a longer frame is rejected
    frame_seconds: float = 300  # from a frame's first byte to its last; enough for the largest frame at 0.5 Mbit/s
    handshake_seconds: float = 10  # from the first byte of a TLS handshake to its last
    unframed_seconds: float = 2  # delay before unframed bytes are rejected, in case a frame follows them
    connections: int = 2048  # at this limit a new connection evicts the oldest unused one, or else is refused
    buffered_bytes: int = 128 * 2**20  # unacknowledged, across connections; above it, the one with the most is closed
    exempt_bytes: int = 64 * 2**10  # a connection that buffers no more than this is never closed to free memory
    pipelined_frames: int = 64  # reading pauses while this many frames, or more than `exempt_bytes`, are queued
    stop_seconds: float = 10  # timeout for a closing connection to write its last replies


class MllpServer:
    """Replies to each connection's frames one at a time, in order.

    `handle` and `refuse` take the peer's address last.
    `handle` returns the replies to a frame; if it raises, the connection closes without a reply so that the sender
    retries. It may return a future, which avoids a task. `refuse` builds a rejection from a frame's first bytes and
    a cause. `on_refused` receives the peer address and the cause, which never contains received data.
    """

    def __init__(
        self,
        handle: Callable[[bytes, str], Awaitable[list[bytes]]],
        refuse: Callable[[bytes, str, str], bytes],
        *,
        limits: MllpLimits = MllpLimits(),  # noqa: B008 (frozen)
        tls: ssl.SSLContext | None = None,
        allowed: Sequence[IPv4Network | IPv6Network] = (),
        on_refused: Callable[[str, str], None] | None = None,
    ) -> None:
        self.handle, self.refuse, self.limits, self.tls = handle, refuse, limits, tls
        self.port = 0
        self.buffered_bytes = 0  # received and not yet acknowledged
        self._allowed, self._on_refused = tuple(allowed), on_refused
        self._connections: dict[Connection, None] = {}  # oldest first
        self._capacity = 0
        self._listener: asyncio.Server | None = None
        self._all_closed = asyncio.Event()

    @property
    def connection_count(self) -> int:
        return len(self._connections)

    async def start(self, host: str, port: int) -> None:
        self._capacity = _raise_file_limit(self.limits.connections)
        try:
            self._listener = await asyncio.get_running_loop().create_server(
                lambda: Connection(self), host, port, backlog=self.limits.connections
            )
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise ListenError(f"cannot listen for MLLP on {host}:{port}: {reason}") from None
        self.port = self._listener.sockets[0].getsockname()[1]
        log.info("mllp.listening", host=host, port=self.port, tls=bool(self.tls), max_connections=self._capacity)

    async def stop(self) -> None:
        """Stop accepting connections, reply to the frames already received, and close every connection."""
        if self._listener is None:
            return
        self._listener.close()
        self._listener = None
        self._all_closed.clear()
        for connection in list(self._connections):
            connection.drain_and_close()
        try:
            if self._connections:
                await asyncio.wait_for(self._all_closed.wait(), self.limits.stop_seconds)
        except TimeoutError:
            log.warning("mllp.stop_timed_out", connections=len(self._connections))
            for connection in list(self._connections):
                connection.abort()
            await asyncio.sleep(0)  # the sockets close in the next event loop iteration

    def admit_connection(self, connection: Connection) -> bool:
        if self._listener is None:
            return False
        if self._allowed and not any(ip_address(connection.peer) in network for network in self._allowed):
            self.report_refusal(connection.peer, "the sender is not on the allow-list")
            return False
        if len(self._connections) >= self._capacity:
            unused = next((other for other in self._connections if other.is_unused), None)
            self.report_refusal((unused or connection).peer, f"the limit of {self._capacity} connections was reached")
            if unused is None:
                return False
            unused.abort()
            self.release_connection(unused)
        self._connections[connection] = None
        return True

    def release_connection(self, connection: Connection) -> None:
        self._connections.pop(connection, None)
        if not self._connections:
            self._all_closed.set()

    def shed_load(self) -> None:
        """Disconnect the connections that buffer the most bytes until the total is within `limits.buffered_bytes`."""
        while self.buffered_bytes > self.limits.buffered_bytes and self._connections:
            largest = max(self._connections, key=lambda connection: connection.buffered_bytes)
            if largest.buffered_bytes <= self.limits.exempt_bytes:
                return
            self.report_refusal(largest.peer, f"senders hold more than {self.limits.buffered_bytes:,} unanswered bytes")
            largest.abort()

    def report_refusal(self, peer: str, cause: str) -> None:
        log.warning("mllp.refused", peer=peer, cause=cause)
        try:
            if self._on_refused:
                self._on_refused(peer, cause)
        except Exception as error:
            log_exception("mllp.on_refused_failed", peer, error)


def _raise_file_limit(connection_count: int) -> int:
    """Raise RLIMIT_NOFILE to fit `connection_count` and return the number of connections that it allows."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    required = connection_count + _RESERVED_DESCRIPTORS
    if soft_limit == resource.RLIM_INFINITY or soft_limit >= required:
        return connection_count
    soft_limit = required if hard_limit == resource.RLIM_INFINITY else min(required, hard_limit)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    return min(connection_count, max(soft_limit - _RESERVED_DESCRIPTORS, soft_limit // 2))
