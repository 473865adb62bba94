"""Resource limits: under a memory cap, one client's input cannot block other clients."""

import asyncio
import json
import resource
import socket
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest
import uvicorn
import uvloop

from cholewise_services.api.serialization import MAX_JSON_BYTES
from cholewise_services.hl7.er7 import MAX_MESSAGE_BYTES, MAX_SEGMENTS
from cholewise_services.hl7.framing import END, encode_frame
from cholewise_services.hl7.tls import create_server_context
from cholewise_services.server import http_protocol
from cholewise_services.server.middleware import MAX_BUFFERED_BYTES
from cholewise_services.values import MAX_PAGE_SIZE
from tests.support.deployment import Deployment, wait_until
from tests.support.messages import Patient
from tests.support.mllp import open_socket, read_replies, write_certificates

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is set with prlimit")
MIB = 2**20
HEADROOM = 384 * MIB  # above the idle service's data segment
FILLER = b"x" * MIB
HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture(scope="module")
def capped_deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("capped")) as deployment:
        process = psutil.Process(deployment.processes["serve"].pid)
        cap = process.memory_info().data + HEADROOM
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        yield deployment


@pytest.fixture(autouse=True, scope="module")
def raised_file_limit():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def assert_service_responds(deployment):
    """Assert that MLLP and HTTP requests succeed over new connections."""
    patient = Patient.create()
    deployment.send(patient.build_registration())
    with open_socket(deployment.http_port) as peer:
        message = patient.build_wbc(9.5)
        peer.sendall(build_post_head(deployment, "/v1/hl7", "ehr", len(message), "Connection: close") + message)
        assert b"MSA|AA|" in read_until_eof(peer)
    assert deployment.get_recommendation(deployment.get_encounter_id(patient))["evidence"]["wbc"]["value"] == 9.5
    assert "MemoryError" not in deployment.log.read_text()


def build_post_head(deployment, path, role, length, *headers):
    size = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    lines = [f"POST {path} HTTP/1.1", "Host: x", f"Authorization: Bearer {deployment.tokens[role]}", size, *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def read_until_eof(peer):
    data = b""
    with suppress(ConnectionResetError):
        while part := peer.recv(MIB):
            data += part
    return data


def parse_problem_status(response):
    head, _, body = response.partition(b"\r\n\r\n")
    assert b"application/problem+json" in head, response
    return json.loads(body)["status"]


def send_until_closed(peer, chunk, max_chunks=256):
    """Send `chunk` up to `max_chunks` times, and return whether the server closed the connection."""
    try:
        for _ in range(max_chunks):
            peer.sendall(chunk)
    except ConnectionError:
        return True
    return False


def test_1_gb_frame_is_rejected_and_connection_stays_open(capped_deployment):
    with open_socket(capped_deployment.mllp_port) as peer:
        peer.sendall(b"\x0b" + Patient.create().build_registration())
        for _ in range(2):
            assert not send_until_closed(peer, FILLER, 512)
            assert_service_responds(capped_deployment)
        peer.sendall(END + encode_frame(Patient.create().build_registration()))
        rejection, acceptance = read_replies(peer, 2)
    assert (b"MSA|AR|" in rejection, b"too large" in rejection, b"MSA|AA|" in acceptance) == (True, True, True)


def test_unterminated_frames_exceeding_memory_cap_do_not_block_other_clients(capped_deployment):
    with ExitStack() as stack:
        for _ in range(HEADROOM // (15 * MIB) + 8):
            peer = stack.enter_context(open_socket(capped_deployment.mllp_port))
            peer.sendall(b"\x0bMSH|")
            send_until_closed(peer, FILLER, 15)
        assert_service_responds(capped_deployment)


def test_message_over_segment_limit_is_rejected(capped_deployment):
    with open_socket(capped_deployment.mllp_port) as peer:
        peer.sendall(encode_frame(Patient.create().build_registration() + b"NTE|1\r" * MAX_SEGMENTS))
        (reply,) = read_replies(peer, 1)
    assert (b"MSA|AR|" in reply, f"{MAX_SEGMENTS:,}".encode() in reply) == (True, True)


def test_1000_idle_connections_per_port_do_not_block_other_clients(capped_deployment):
    with ExitStack() as stack:
        idle = [
            stack.enter_context(open_socket(port))
            for port in (capped_deployment.mllp_port, capped_deployment.http_port) * 1000
        ]
        assert_service_responds(capped_deployment)
        idle[0].sendall(encode_frame(Patient.create().build_registration()))
        assert b"MSA|AA|" in read_replies(idle[0], 1)[0]


def test_http_connection_limit_evicts_longest_idle_connection(capped_deployment):
    with ExitStack() as stack:
        idle = [
            stack.enter_context(open_socket(capped_deployment.http_port))
            for _ in range(http_protocol.MAX_CONNECTIONS + 50)
        ]
        assert_service_responds(capped_deployment)
        assert read_until_eof(idle[0]) == b""
        idle[-1].sendall(HEALTH_REQUEST)
        assert idle[-1].recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(
    ("path", "role", "limit"), [("/v1/hl7", "ehr", MAX_MESSAGE_BYTES), ("/v1/assess", "clinician", MAX_JSON_BYTES)]
)
def test_oversized_body_is_rejected_with_or_without_content_length(capped_deployment, path, role, limit):
    with open_socket(capped_deployment.http_port) as peer:
        peer.sendall(build_post_head(capped_deployment, path, role, limit + 1))
        assert parse_problem_status(read_until_eof(peer)) == 413
    with open_socket(capped_deployment.http_port) as peer:
        peer.sendall(build_post_head(capped_deployment, path, role, None))
        assert send_until_closed(peer, b"100000\r\n" + FILLER + b"\r\n")
        assert parse_problem_status(read_until_eof(peer)) == 413


def test_body_at_size_limit_is_accepted(capped_deployment):
    body = b'{"findings": {}}'.ljust(MAX_JSON_BYTES)
    assert capped_deployment.request("clinician", "POST", "/v1/assess", content=body).status_code == 200


def test_limit_above_max_page_size_is_rejected(capped_deployment):
    assert "items" in capped_deployment.get("auditor", "/v1/audit", limit=MAX_PAGE_SIZE)
    assert capped_deployment.request("auditor", "GET", f"/v1/audit?limit={MAX_PAGE_SIZE + 1}").status_code == 422


@pytest.mark.parametrize(
    ("start", "chunk"),
    [
        (b"GET /", FILLER),
        (b"GET / HTTP/1.1\r\nX: ", FILLER),
        (b"GET / HTTP/1.1\r\n", b"a:b\r\n" * 200_000),
        (b"GET / HTTP/1.1\r\n" + b"a:b\r\n" * 101 + b"\r\n", FILLER),
    ],
    ids=["a URL", "a header", "headers", "one header too many"],
)
def test_oversized_request_head_is_rejected(capped_deployment, start, chunk):
    with open_socket(capped_deployment.http_port) as peer:
        peer.sendall(start)
        assert send_until_closed(peer, chunk)
        assert parse_problem_status(read_until_eof(peer)) == 431


def test_24_kb_header_is_accepted(capped_deployment):
    assert capped_deployment.request(None, "GET", "/healthz", {"Cookie": "x" * 24_000}).status_code == 200


def test_unbounded_trailers_and_pipelining_close_connection(capped_deployment):
    for start, chunk in (
        (build_post_head(capped_deployment, "/v1/hl7", "ehr", None) + b"0\r\nX: ", FILLER),
        (b"", HEALTH_REQUEST * 30_000),
    ):
        with open_socket(capped_deployment.http_port) as peer:
            peer.sendall(start)
            assert send_until_closed(peer, chunk)
    with open_socket(capped_deployment.http_port) as peer:
        peer.sendall(HEALTH_REQUEST * 2 + HEALTH_REQUEST.replace(b"Host", b"Connection: close\r\nHost"))
        assert read_until_eof(peer).count(b"HTTP/1.1 200") == 3


def test_non_http_input_returns_problem_document(capped_deployment):
    with open_socket(capped_deployment.http_port) as peer:
        peer.sendall(encode_frame(Patient.create().build_registration()))
        assert parse_problem_status(read_until_eof(peer)) == 400


def test_buffer_budget_rejects_large_bodies_but_not_small_ones(capped_deployment):
    with ExitStack() as stack:
        statuses = []
        for _ in range(count := HEADROOM // (15 * MIB) + 8):
            peer = stack.enter_context(open_socket(capped_deployment.http_port))
            peer.sendall(build_post_head(capped_deployment, "/v1/hl7", "ehr", MAX_MESSAGE_BYTES))
            if send_until_closed(peer, FILLER, 15):
                statuses.append(parse_problem_status(read_until_eof(peer)))
        assert set(statuses) == {503}
        assert count - len(statuses) >= MAX_BUFFERED_BYTES // (15 * MIB)
        assert_service_responds(capped_deployment)
    large = Patient.create().build_adt("A08", "ZZZ|" + "x" * 8 * MIB, sent="0900")
    wait_until(lambda: is_message_accepted(capped_deployment, large), what="the buffer budget to be released")


def is_message_accepted(deployment, message):
    with open_socket(deployment.http_port) as peer:
        send_until_closed(
            peer, build_post_head(deployment, "/v1/hl7", "ehr", len(message), "Connection: close") + message, 1
        )
        return b"MSA|AA|" in read_until_eof(peer)


@contextmanager
def run_short_timeout_server(monkeypatch, protocol_class=http_protocol.BoundedProtocol):
    """Run `protocol_class` with 0.2 s timeouts, and an application whose `/slow` route takes 0.5 s."""

    async def app(scope, receive, send):
        while scope["path"] != "/early" and (await receive()).get("more_body"):
            pass
        if scope["path"] == "/slow":
            await asyncio.sleep(0.5)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    monkeypatch.setattr(http_protocol, "HEAD_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(http_protocol, "BODY_TIMEOUT_SECONDS", 0.2)
    config = uvicorn.Config(app, http=protocol_class, lifespan="off", log_config=None, ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=lambda: uvloop.run(server.serve([listening])))
        port = listening.getsockname()[1]
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


def test_incomplete_request_times_out_but_slow_response_does_not(monkeypatch):
    unfinished = b" HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n"
    cases = {
        (b"", b""): b"",
        (b"GET / HTTP/1.1\r\nX: ", b"x"): b"408",
        (b"POST /" + unfinished, b"x"): b"408",
        (b"POST /early" + unfinished, b"x"): b"204",
        (HEALTH_REQUEST, b"\r\n"): b"204",
        (b"GET /slow HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", b""): b"204",
    }
    with run_short_timeout_server(monkeypatch) as port, ExitStack() as stack:
        peers = {case: stack.enter_context(open_socket(port)) for case in cases}
        for (start, _), peer in peers.items():
            peer.sendall(start)
        slow_peers = {peer: chunk for (_, chunk), peer in peers.items() if chunk}

        def are_all_closed():
            for peer in [peer for peer, chunk in slow_peers.items() if send_until_closed(peer, chunk, 1)]:
                del slow_peers[peer]
            return not slow_peers

        wait_until(are_all_closed, 10)
        assert {case: read_until_eof(peer)[9:12] for case, peer in peers.items()} == cases


def test_incomplete_tls_handshake_times_out(monkeypatch, tmp_path):
    context = create_server_context(write_certificates(tmp_path) / "server.pem", tmp_path / "server.key")
    with (
        run_short_timeout_server(monkeypatch, http_protocol.create_tls_protocol(context)) as port,
        open_socket(port) as peer,
    ):
        peer.sendall(b"\x16\x03\x01\x02\x00")
        assert read_until_eof(peer) == b""
