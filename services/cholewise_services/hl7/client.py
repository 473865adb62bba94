"""A blocking MLLP client."""

import socket
import ssl
import time
from collections import deque
from typing import Self

from cholewise_model.errors import CholewiseError
from cholewise_services.hl7.framing import END, Framer, OversizeFrame, encode_frame
from cholewise_services.hl7.tls import describe_tls_error


class MllpError(CholewiseError):
    """A message could not be sent or got no reply. The receiver may or may not have stored it."""


class MllpClient:
    """Sends one message at a time and waits for its reply. It connects on first use, and again after a failure."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None = None, *, timeout: float = 30) -> None:
        self._host, self._port, self._tls, self._timeout = host, port, tls, timeout
        self._address = f"{host}:{port}"
        self._socket: socket.socket | None = None
        self._framer = Framer()
        self._replies: deque[bytes | OversizeFrame] = deque()

    def __enter__(self) -> Self:
        self._ensure_connected()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._framer, self._replies = None, Framer(), deque()

    def send(self, payload: bytes) -> bytes:
        """Send `payload` in one frame and return the next reply."""
        if END in payload:
            raise MllpError("the message holds the bytes 0x1C 0x0D, which would end its frame early")
        return self._send_and_receive(encode_frame(payload))

    def receive(self) -> bytes:
        """Return the next reply, for a receiver that sends more than one per message."""
        return self._send_and_receive(b"")

    def _ensure_connected(self) -> socket.socket:
        if self._socket is None:
            try:
                sock = socket.create_connection((self._host, self._port), self._timeout)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._socket = self._tls.wrap_socket(sock, server_hostname=self._host) if self._tls else sock
            except ConnectionRefusedError:
                raise MllpError(f"nothing is listening on {self._address}; is `cholewise serve` running?") from None
            except (OSError, UnicodeError) as error:  # a malformed host name is a UnicodeError
                raise MllpError(f"cannot connect to {self._address}: {self._describe_error(error)}") from None
        return self._socket

    def _send_and_receive(self, data: bytes) -> bytes:
        connection = self._ensure_connected()
        try:
            connection.settimeout(self._timeout)
            connection.sendall(data)
            return self._read_reply(connection)
        except OSError as error:
            self.close()  # a late reply must not be matched to the next message
            raise MllpError(f"no ACK from {self._address}: {self._describe_error(error)}") from None

    def _read_reply(self, connection: socket.socket) -> bytes:
        deadline = time.monotonic() + self._timeout
        while not self._replies:
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            connection.settimeout(remaining_seconds)
            if not (data := connection.recv(65536)):
                raise ConnectionResetError
            self._replies.extend(self._framer.feed(data))
            if self._framer.unframed_bytes.startswith(b"HTTP/"):
                raise OSError("this is an HTTP port; give the MLLP port")
        reply = self._replies.popleft()
        if isinstance(reply, OversizeFrame):
            raise OSError("the reply is too large")
        return reply

    def _describe_error(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer within {self._timeout:g} s"
        if isinstance(error, ConnectionError | ssl.SSLEOFError):
            hint = "not use TLS, want a client certificate" if self._tls else "require TLS"
            return f"it closed the connection (it may {hint}, not allow this address, or be unable to store messages)"
        if isinstance(error, ssl.SSLError):
            return f"TLS failed: {describe_tls_error(error)}"
        return getattr(error, "strerror", None) or str(error)
