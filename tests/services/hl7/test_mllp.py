import asyncio
import resource
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from ipaddress import ip_network
from pathlib import Path

import hl7.client
import psutil
import pytest
import uvloop
from structlog.testing import capture_logs

from cholewise_services.hl7.framing import encode_frame
from cholewise_services.hl7.mllp import ListenError, MllpLimits, MllpServer
from tests.support.mllp import build_rejection, echo_frame, open_socket, read_replies, run_mllp_server, wait_until

MIB = 2**20


@pytest.fixture(params=[uvloop.new_event_loop, asyncio.SelectorEventLoop], ids=["uvloop", "asyncio"])
def run_server(request):
    return partial(run_mllp_server, new_loop=request.param)


class BlockingHandler:
    """A handler that blocks on every frame until `released` is set."""

    def __init__(self):
        self.frames, self.released = [], threading.Event()

    async def __call__(self, received, peer):
        self.frames.append(received)
        while not self.released.is_set():  # noqa: ASYNC110 (set from the test's thread)
            await asyncio.sleep(0.005)
        return await echo_frame(received, peer)


def is_responsive(port):
    with open_socket(port) as peer:
        peer.sendall(encode_frame(b"hello"))
        return read_replies(peer, 1) == [b"ack hello"]


def test_python_hl7_client_gets_each_reply_in_one_read(run_server):
    with run_server() as server, hl7.client.MLLPClient("127.0.0.1", server.port) as client:
        for number in range(3):
            assert client.send_message(f"MSH|^~\\&|{number}") == encode_frame(b"ack MSH|^~\\&|%d" % number)


def test_pipelined_frames_are_answered_in_order_even_after_a_half_close(run_server):
    async def delay_some_replies(received, peer):
        await asyncio.sleep(0.01 * (received in (b"0", b"70")))
        return [received]

    sent = [b"%d" % number for number in range(500)]
    with run_server(delay_some_replies) as server, open_socket(server.port) as peer:
        peer.sendall(b"\x00\n".join(map(encode_frame, sent)))
        peer.shutdown(socket.SHUT_WR)
        assert read_replies(peer) == sent
        wait_until(lambda: server.connection_count == 0)
        assert (server.buffered_bytes, server.refusals) == (0, [])


def test_a_frame_may_have_no_reply_or_several(run_server):
    async def repeat_frame(received, peer):
        return [received] * int(received)

    with run_server(repeat_frame) as server, open_socket(server.port) as peer:
        peer.sendall(encode_frame(b"0") + encode_frame(b"2"))
        assert read_replies(peer, 2) == [b"2", b"2"]


@pytest.mark.parametrize("synchronous", [True, False])
def test_handler_error_closes_the_connection_and_logs_no_message_content(run_server, synchronous):
    async def raise_error(received, peer):
        raise ValueError(received)

    def handle(received, peer):
        if received == b"good":
            return echo_frame(received, peer)
        if synchronous:
            raise ValueError(received)
        return raise_error(received, peer)

    with capture_logs() as logs, run_server(handle) as server, open_socket(server.port) as peer:
        peer.sendall(encode_frame(b"good") + encode_frame(b"MARKER") + encode_frame(b"good"))
        assert read_replies(peer) == [b"ack good"]
    assert [line["error"] for line in logs if line["event"] == "mllp.handler_failed"] == ["ValueError"]
    assert "MARKER" not in str(logs)


def test_complete_frames_are_handled_after_a_connection_reset(run_server):
    with run_server(handler := BlockingHandler()) as server:
        with open_socket(server.port) as peer:
            peer.sendall(encode_frame(b"1") + encode_frame(b"2") + b"\x0bhalf")
            wait_until(lambda: handler.frames)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        handler.released.set()
        wait_until(lambda: server.connection_count == 0)
        assert (handler.frames, server.buffered_bytes) == ([b"1", b"2"], 0)


def test_oversize_frame_is_rejected_in_order_and_the_connection_stays_open(run_server):
    with run_server(limits=MllpLimits(frame_bytes=100)) as server, open_socket(server.port) as peer:
        peer.sendall(encode_frame(b"1") + b"\x0b" + b"x" * 101)
        assert read_replies(peer, 2) == [
            b"ack 1",
            b"refused xxxxxxxx: the message is too large: the limit is 100 bytes",
        ]
        peer.sendall(b"x" * MIB + b"\x1c\r" + encode_frame(b"2"))
        assert read_replies(peer, 1) == [b"ack 2"]
        assert len(server.refusals) == 1


def test_incomplete_frame_times_out_but_an_idle_connection_does_not(run_server):
    with run_server(limits=MllpLimits(frame_seconds=0.1)) as server, open_socket(server.port) as idle:
        idle.sendall(encode_frame(b"1") + b"noise")
        with open_socket(server.port) as peer, suppress(ConnectionError):
            peer.sendall(b"\x0b")
            wait_until(lambda: peer.sendall(b"x") or server.refusals)
        wait_until(lambda: server.refusals)
        assert "within 0.1 s" in server.refusals[0][1]
        idle.sendall(encode_frame(b"2"))
        assert read_replies(idle, 2) == [b"ack 1", b"ack 2"]


@pytest.mark.parametrize("half_close", [True, False])
def test_unframed_message_is_rejected(run_server, half_close):
    with run_server(limits=MllpLimits(unframed_seconds=0.05)) as server, open_socket(server.port) as peer:
        peer.sendall(b"MSH|^~\\&|LAB\r")
        if half_close:
            peer.shutdown(socket.SHUT_WR)
        (reply,) = read_replies(peer)
    assert reply.startswith(b"refused MSH|^~\\&: the data is not in an MLLP frame")


def test_http_request_gets_400_and_its_body_is_not_handled(run_server):
    with run_server(handler := BlockingHandler()) as server, open_socket(server.port) as peer:
        peer.sendall(b"POST /v1/hl7 HTTP/1.1\r\n\r\n" + encode_frame(b"MSH"))
        assert read_replies(peer)[0].startswith(b"HTTP/1.1 400")
    assert handler.frames == []


@pytest.mark.parametrize(("network", "served"), [("127.0.0.0/8", True), ("192.0.2.0/24", False), ("::1", False)])
def test_only_allow_listed_senders_are_served(run_server, network, served):
    with run_server(allowed=[ip_network(network)]) as server, open_socket(server.port) as peer:
        if served:
            peer.sendall(encode_frame(b"1"))
        assert read_replies(peer, 1) == [b"ack 1"] * served
    assert server.refusals == [("127.0.0.1", "the sender is not on the allow-list")] * (not served)


def test_connection_limit_evicts_only_unused_connections(run_server):
    with run_server(limits=MllpLimits(connections=2)) as server, ExitStack() as stack:
        sender, unused = (stack.enter_context(open_socket(server.port)) for _ in range(2))
        sender.sendall(encode_frame(b"1"))
        assert read_replies(sender, 1) == [b"ack 1"]
        new_connection = stack.enter_context(open_socket(server.port))
        new_connection.sendall(encode_frame(b"2"))
        assert (read_replies(new_connection, 1), read_replies(unused)) == ([b"ack 2"], [])
        assert read_replies(stack.enter_context(open_socket(server.port))) == []
        assert (server.connection_count, len(server.refusals)) == (2, 2)


def test_buffer_limit_closes_the_connection_with_the_most_bytes(run_server):
    limits = MllpLimits(buffered_bytes=1000, exempt_bytes=100)
    with (
        run_server(limits=limits) as server,
        open_socket(server.port) as large_sender,
        open_socket(server.port) as small_sender,
    ):
        large_sender.sendall(b"\x0b" + b"x" * 900)
        wait_until(lambda: server.buffered_bytes == 900)
        small_sender.sendall(encode_frame(b"y" * 200))
        assert (read_replies(small_sender, 1), read_replies(large_sender)) == ([b"ack " + b"y" * 40], [])


@pytest.mark.parametrize("stalled", ["handler", "reader"])
def test_backpressure_limits_buffering_for_a_fast_sender(run_server, stalled):
    async def echo_frame(received, peer):
        return [b"ack " + received]

    handler, burst = BlockingHandler(), encode_frame(b"x" * 10_000) * 100
    with run_server(handler if stalled == "handler" else echo_frame) as server, open_socket(server.port) as peer:
        peer.settimeout(0.3)
        with pytest.raises(TimeoutError):
            [peer.sendall(burst) for _ in range(200)]
        assert server.buffered_bytes < MIB
        handler.released.set()
        assert is_responsive(server.port)


def test_stop_replies_to_received_frames_and_accepts_no_new_ones(run_server):
    with (
        run_server(handler := BlockingHandler()) as server,
        open_socket(server.port) as idle,
        open_socket(server.port) as peer,
    ):
        peer.sendall(encode_frame(b"1") + encode_frame(b"2"))
        wait_until(lambda: handler.frames)
        stopped = server.run(server.stop())
        assert read_replies(idle) == []
        assert not stopped.done()
        peer.sendall(encode_frame(b"3"))
        handler.released.set()
        assert read_replies(peer) == [b"ack 1", b"ack 2"]
        stopped.result()


def test_stop_times_out_on_a_blocked_handler(run_server):
    def hang_forever(received, peer):
        return asyncio.get_running_loop().create_future()

    with run_server(hang_forever, limits=MllpLimits(stop_seconds=0.05)) as server, open_socket(server.port) as peer:
        peer.sendall(encode_frame(b"1"))
        wait_until(lambda: server.buffered_bytes)
        server.run(server.stop()).result()
        assert read_replies(peer) == []


def test_listen_error_names_the_address_in_use(run_server):
    with run_server() as server, pytest.raises(ListenError, match=f"127.0.0.1:{server.port}: Address already in use"):
        server.run(MllpServer(echo_frame, build_rejection).start("127.0.0.1", server.port)).result()


SERVER = """
import resource, sys, structlog
from tests.support.mllp import run_mllp_server
structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))
with run_mllp_server() as server:
    print(server.port, flush=True)
    sys.stdin.read()
"""


@contextmanager
def start_server_process(soft=1024, hard=4096):
    """Yield the port of a server with default limits, and a function that returns its RSS growth in MiB."""
    _, parent_hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(parent_hard_limit, 8192) if parent_hard_limit > 0 else 8192, parent_hard_limit)
    )
    command = [sys.executable, "-c", SERVER.format(soft=soft, hard=hard)]
    root = Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        port, memory = int(child.stdout.readline()), psutil.Process(child.pid).memory_info
        before = memory().rss
        yield port, lambda: (memory().rss - before) / MIB


def test_a_gigabyte_frame_is_rejected_once_in_bounded_memory_while_others_are_served():
    chunk = b"x" * MIB
    with start_server_process() as (port, get_rss_growth), open_socket(port) as peer:
        peer.sendall(b"\x0b")
        for number in range(1024):
            peer.sendall(chunk)
            if number == 17:
                assert b"too large" in read_replies(peer, 1)[0]
            if number % 16 == 15:
                assert is_responsive(port)
                assert get_rss_growth() < 48
        peer.sendall(b"\x1c\r" + encode_frame(b"next"))
        assert read_replies(peer, 1) == [b"ack next"]


def test_many_large_unfinished_frames_take_bounded_memory_while_others_are_served():
    unfinished = b"\x0b" + b"x" * 15 * MIB
    with start_server_process() as (port, get_rss_growth), ExitStack() as stack:
        for _ in range(30):
            with suppress(ConnectionError):
                stack.enter_context(open_socket(port)).sendall(unfinished)
            assert is_responsive(port)
            assert get_rss_growth() < 170


@pytest.mark.parametrize("hard", [4096, 512], ids=["file limit raised", "file limit fixed"])
def test_a_thousand_idle_connections_do_not_block_other_senders(hard):
    with start_server_process(soft=512, hard=hard) as (port, get_rss_growth), ExitStack() as stack:
        idle = []
        for number in range(1000):
            idle.append(stack.enter_context(open_socket(port)))
            if number % 100 == 99:
                assert is_responsive(port)
        assert get_rss_growth() < 16
        survivor = idle[0 if hard > 1000 else -1]
        survivor.sendall(encode_frame(b"awake"))
        assert read_replies(survivor, 1) == [b"ack awake"]
