import asyncio
import socket
import ssl
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import serialization

from cholewise_model.errors import InvalidFileError
from cholewise_services.hl7.client import MllpClient, MllpError
from cholewise_services.hl7.framing import encode_frame
from cholewise_services.hl7.mllp import MllpLimits
from cholewise_services.hl7.tls import create_client_context, create_server_context
from tests.support.mllp import open_socket, read_replies, run_mllp_server, wait_until, write_certificates


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("pki"))


def build_server_tls(pki, mutual=False):
    return create_server_context(pki / "server.pem", pki / "server.key", pki / "ca.pem" if mutual else None)


def build_client_tls(pki, name=None):
    return create_client_context(pki / "ca.pem", name and pki / f"{name}.pem", name and pki / f"{name}.key")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("name", [None, "client"])
def test_small_and_large_messages_round_trip_over_tls_and_mutual_tls(pki, name, version):
    async def echo_frame(received, peer):
        return [received]

    tls = build_client_tls(pki, name)
    tls.maximum_version = version
    with (
        run_mllp_server(echo_frame, tls=build_server_tls(pki, bool(name))) as server,
        MllpClient("127.0.0.1", server.port, tls) as client,
    ):
        for payload in (b"1", b"0123456789" * 300_000, b"2"):
            assert client.send(payload) == payload
    assert server.refusals == []


@pytest.mark.parametrize(("name", "cause"), [(None, "did not return a certificate"), ("stranger", "verify failed")])
def test_mutual_tls_refuses_a_sender_without_the_sites_certificate(pki, name, cause):
    with run_mllp_server(tls=build_server_tls(pki, mutual=True)) as server, pytest.raises(MllpError, match="TLS"):
        MllpClient("127.0.0.1", server.port, build_client_tls(pki, name)).send(b"1")
    ((peer, refusal_cause),) = server.refusals
    assert peer == "127.0.0.1"
    assert cause in refusal_cause


def test_the_client_refuses_a_server_it_cannot_verify(pki):
    untrusted_context = create_server_context(pki / "stranger.pem", pki / "stranger.key")
    with run_mllp_server(tls=untrusted_context) as server, pytest.raises(MllpError, match="certificate verify failed"):
        MllpClient("127.0.0.1", server.port, build_client_tls(pki)).send(b"1")


@pytest.mark.parametrize("server_has_tls", [True, False])
def test_tls_mismatch_is_reported_by_client_and_server(pki, server_has_tls):
    with (
        run_mllp_server(tls=build_server_tls(pki) if server_has_tls else None) as server,
        pytest.raises(MllpError, match="TLS"),
    ):
        MllpClient("127.0.0.1", server.port, None if server_has_tls else build_client_tls(pki)).send(b"MSH|^~\\&|")
    assert "TLS" in server.refusals[0][1]


def test_handshake_timeout_is_a_refusal_but_an_empty_connection_is_not(pki):
    with run_mllp_server(tls=build_server_tls(pki), limits=MllpLimits(handshake_seconds=0.05)) as server:
        open_socket(server.port).close()
        with open_socket(server.port) as peer:
            peer.sendall(b"\x16\x03")
            read_replies(peer)
    assert server.refusals == [("127.0.0.1", "the TLS handshake took more than 0.05 s")]


@pytest.mark.parametrize("layer", ["tcp", "tls"])
def test_a_sender_that_half_closes_under_tls_still_gets_its_acks(pki, layer):
    closed = []

    async def reply_after_close(received, peer):
        await asyncio.to_thread(wait_until, lambda: closed)
        return [received]

    with (
        run_mllp_server(reply_after_close, tls=build_server_tls(pki)) as server,
        open_socket(server.port, build_client_tls(pki)) as peer,
    ):
        peer.sendall(encode_frame(b"1") + encode_frame(b"2"))
        if layer == "tcp":
            socket.socket.shutdown(peer, socket.SHUT_WR)
        else:
            peer.setblocking(False)
            with suppress(ssl.SSLWantReadError):
                peer.unwrap()
            peer.settimeout(20)
        closed.append(True)
        assert read_replies(peer, 2) == [b"1", b"2"]
        wait_until(lambda: server.connection_count == 0)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (("missing.pem", "server.key"), "cannot read the TLS certificate .*missing.pem: No such file"),
        (("server.pem", "client.key"), "key values mismatch"),
        (("server.key", "server.pem"), "PEM form"),
        (("server.pem", "locked.key"), "is encrypted"),
        (("server.pem", "server.key", "server.key"), "holds no certificate"),
    ],
)
def test_invalid_certificate_or_key_raises_with_its_cause(pki, files, cause):
    key = serialization.load_pem_private_key((pki / "server.key").read_bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"passphrase")
    (pki / "locked.key").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    )
    with pytest.raises(InvalidFileError, match=cause):
        create_server_context(*(pki / name for name in files))
