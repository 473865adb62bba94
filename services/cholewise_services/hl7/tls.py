"""TLS for MLLP: contexts from PEM files, and the server side of a session."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from cholewise_model.errors import InvalidFileError

FilePath = Path | str
_RECORD_BYTES = 16384


def create_server_context(cert: FilePath, key: FilePath | None, client_ca: FilePath | None = None) -> ssl.SSLContext:
    """Return a server context. With `client_ca`, require a client certificate signed by that authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    _load_certificate(context, cert, key)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        _load_authority(context, client_ca)
    return context


def create_client_context(
    ca: FilePath | None = None, cert: FilePath | None = None, key: FilePath | None = None
) -> ssl.SSLContext:
    """Return a client context that trusts `ca`, or the system's authorities if `ca` is None."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca:
        _load_authority(context, ca)
    else:
        context.load_default_certs()
    if cert:
        _load_certificate(context, cert, key)
    elif key:
        raise InvalidFileError(f"the TLS key {key} was given without its certificate")
    return context


def describe_tls_error(error: ssl.SSLError) -> str:
    """Return OpenSSL's reason for `error`. It comes from a fixed list, so it is safe to log."""
    reason = (getattr(error, "reason", None) or type(error).__name__).lower().replace("_", " ")
    return f"{reason}: {error.verify_message}" if isinstance(error, ssl.SSLCertVerificationError) else reason


def _check_readable(path: Path | str, role: str) -> Path | str:
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise InvalidFileError(f"cannot read the TLS {role} {path}: {error.strerror}") from None
    return path


def _load_certificate(context: ssl.SSLContext, cert: Path | str, key: Path | str | None) -> None:
    key = key or cert

    def reject_passphrase() -> NoReturn:  # OpenSSL would otherwise prompt on the terminal
        raise InvalidFileError(f"the TLS key {key} is encrypted; remove its passphrase with `openssl pkey`")

    try:
        context.load_cert_chain(_check_readable(cert, "certificate"), _check_readable(key, "key"), reject_passphrase)
    except ssl.SSLError as error:
        raise InvalidFileError(
            f"cannot use {cert} as a TLS certificate with the key in {key}: "
            + (
                describe_tls_error(error)
                if error.reason
                else "they must be a certificate and a private key in PEM form"
            )
        ) from None


def _load_authority(context: ssl.SSLContext, ca: Path | str) -> None:
    try:
        context.load_verify_locations(_check_readable(ca, "certificate authority"))
    except ssl.SSLError:
        raise InvalidFileError(f"the TLS certificate authority {ca} holds no certificate in PEM form") from None


class TlsSession:
    """TLS over a plain transport.

    asyncio's own TLS would do the handshake before the allow-list could be checked, hide who failed it, and close on a
    sender that half-closes before its ACKs are written.
    """

    def __init__(self, context: ssl.SSLContext, send: Callable[[bytes], None]) -> None:
        self._incoming, self._outgoing, self._send = ssl.MemoryBIO(), ssl.MemoryBIO(), send
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self.established = False
        self.ended = False  # the peer has sent close_notify

    def decrypt(self, data: bytes | memoryview) -> bytes:
        """Return the plaintext that `data` completes. On `ssl.SSLError`, send the alert to the peer and re-raise."""
        plaintext: list[bytes] = []
        try:
            # A record at a time, because OpenSSL's buffer never shrinks.
            for start in range(0, len(data), _RECORD_BYTES):
                self._incoming.write(data[start : start + _RECORD_BYTES])
                with suppress(ssl.SSLWantReadError):
                    if not self.established:
                        self._session.do_handshake()
                        self.established = True
                    while part := self._session.read(_RECORD_BYTES):
                        plaintext.append(part)
                    self.ended = True
                    break
        finally:
            self._flush_outgoing()
        return b"".join(plaintext)

    def write(self, data: bytes) -> None:
        self._session.write(data)
        self._flush_outgoing()

    def close(self) -> None:
        with suppress(ssl.SSLError):  # raised because the peer's close_notify is not awaited
            self._session.unwrap()
        self._flush_outgoing()

    def _flush_outgoing(self) -> None:
        if self._outgoing.pending:
            self._send(self._outgoing.read())
