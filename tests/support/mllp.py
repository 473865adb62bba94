"""Run an MLLP server on a thread, and connect plain sockets to it."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager

import trustme
import uvloop

from cholewise_services.hl7.mllp import MllpServer


async def echo_frame(frame, peer):
    return [b"ack " + frame[:40]]


def build_rejection(prefix, cause, peer):
    return b"refused " + prefix[:8] + b": " + cause.encode()


@contextmanager
def run_mllp_server(handle=echo_frame, new_loop=uvloop.new_event_loop, **options):
    """Yield the server, with `refusals` (the rejections so far) and `run(coroutine)`, which uses its event loop."""
    loop, refusals, errors = new_loop(), [], []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    server = MllpServer(handle, build_rejection, **{"on_refused": lambda *refusal: refusals.append(refusal), **options})
    server.refusals = refusals
    server.run = lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        server.run(server.start("127.0.0.1", 0)).result()
        yield server
    finally:
        server.run(server.stop()).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert errors == []


def open_socket(port, tls=None):
    plain = socket.create_connection(("127.0.0.1", port), timeout=20)
    return tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain


def read_replies(peer, count=None):
    """Return the next `count` replies, or all replies until the server closes the connection."""
    data = b""
    try:
        while data.count(b"\x1c\r") != count and (part := peer.recv(2**20)):
            data += part
    except ConnectionResetError:
        pass
    return [reply.removeprefix(b"\x0b") for reply in data.split(b"\x1c\r") if reply]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def write_certificates(directory):
    """Write ca.pem, and .pem and .key files for `server`, `client` and `stranger`, which another authority issues."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    for name, issuer in {"server": authority, "client": authority, "stranger": trustme.CA()}.items():
        issued = issuer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")
        issued.private_key_pem.write_to_path(directory / f"{name}.key")
    return directory
