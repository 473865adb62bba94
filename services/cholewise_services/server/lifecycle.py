"""The server process: the HTTP and MLLP listeners, the relay and graceful shutdown."""

import asyncio
import math
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path

import structlog
import uvicorn
from msgspec import Struct
from starlette.types import ASGIApp
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from cholewise_model.errors import CholewiseError
from cholewise_services.console.rendering import compile_templates
from cholewise_services.hl7.mllp import MllpServer
from cholewise_services.hl7.tls import create_server_context
from cholewise_services.server.app import create_app
from cholewise_services.server.http_protocol import BoundedProtocol, create_tls_protocol
from cholewise_services.server.metrics import Metrics
from cholewise_services.server.middleware import TrustedProxyMiddleware
from cholewise_services.startup_gc import resume_collection
from cholewise_services.usecases import read_barrier
from cholewise_services.usecases.service import Service
from cholewise_store.database import StoreUnavailableError
from cholewise_workers.relay import Dispatcher, Relay

log = structlog.get_logger()
OPEN_FILE_LIMIT = 8192
SWITCH_INTERVAL_SECONDS = 0.0005  # the writer waits this long for the GIL after each statement, if a page is rendering
SHUTDOWN_TIMEOUT_SECONDS = 10
SHUTDOWN_FILING_SECONDS = 2
EXIT_TIMEOUT_SECONDS = 20  # from the signal to the end of the process


class Listener(Struct, frozen=True):
    host: str
    port: int
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    networks: tuple[IPv4Network | IPv6Network, ...] = ()  # MLLP's allow-list, or HTTP's trusted proxies

    def require_protection(self, protocol: str, options: str) -> None:
        if (self.key or self.client_ca) and not self.cert:
            raise CholewiseError(f"{protocol} was given a key or a client authority, but no certificate of its own.")
        if not (self.cert or self.networks or is_loopback(self.host)):
            raise CholewiseError(f"{protocol} on {self.host} would be open to the network in the clear. Set {options}.")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:  # `run_server` handles signals for both listeners
        yield


async def run_server(
    service: Service,
    http: Listener,
    mllp: Listener,
    dispatcher: Dispatcher,
    trust_file: Path | None,
    on_ready: Callable[[int, int], None],
) -> None:
    """Serve until SIGINT or SIGTERM. Call `on_ready` with the HTTP and MLLP ports once both are listening."""
    metrics = Metrics(service.database)
    service.access_denials.on_denial = metrics.access_denials.inc
    relay = Relay(service.database, dispatcher, service.writer.committed, metrics.advice.observe)
    metrics.relay_up = lambda: not relay.failing
    stop = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, _begin_shutdown, stop)
    _raise_open_file_limit()
    mllp_server = _create_mllp_server(service, mllp, metrics)
    http_server = _create_http_server(service, http, create_app(service, metrics, trust_file))
    service.intake.has_workers = True
    resume_collection()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    relay.start()
    try:
        with _bind_socket(http) as http_socket:
            await mllp_server.start(mllp.host, mllp.port)
            http_task = asyncio.create_task(http_server.serve([http_socket]))
            http_task.add_done_callback(lambda _: stop.set())
            with suppress(StoreUnavailableError):  # after startup, a database outage is not fatal
                on_ready(http_socket.getsockname()[1], mllp_server.port)
            threading.Thread(target=compile_templates, args=[service.stopping], name="templates", daemon=True).start()
            await stop.wait()
            log.info("service.stopping")
            service.stopping.set()
            http_server.should_exit = True
            await asyncio.gather(mllp_server.stop(), http_task)
            with suppress(StoreUnavailableError, TimeoutError):  # whatever remains is filed after the next start
                await asyncio.wait_for(read_barrier.wait_for_filing(service, math.inf), SHUTDOWN_FILING_SECONDS)
    finally:
        await asyncio.to_thread(relay.stop)


def _begin_shutdown(stop: asyncio.Event) -> None:
    """Set `stop`, and end the process after `EXIT_TIMEOUT_SECONDS`. Whatever was acknowledged is committed."""

    def exit_process() -> None:
        try:
            log.error("service.stop_timed_out", seconds=EXIT_TIMEOUT_SECONDS)
        finally:
            os._exit(1)

    timer = threading.Timer(EXIT_TIMEOUT_SECONDS, exit_process)
    timer.daemon = True
    timer.start()
    stop.set()


def _create_mllp_server(service: Service, listener: Listener, metrics: Metrics) -> MllpServer:
    async def handle_frame(frame: bytes, peer: str) -> list[bytes]:
        started = time.perf_counter()
        try:
            replies = await service.intake.receive_frame(frame, "mllp", peer)
        except StoreUnavailableError:
            metrics.record_outage()
            raise
        metrics.ack.observe(time.perf_counter() - started)
        return replies

    def record_denial(peer: str, cause: str) -> None:
        service.access_denials.record_denial("anonymous", f"MLLP from {peer}: {cause}")

    return MllpServer(
        handle_frame,
        lambda head, cause, peer: service.intake.reject_frame(head, cause, "mllp", peer),
        tls=create_server_context(listener.cert, listener.key, listener.client_ca) if listener.cert else None,
        allowed=listener.networks,
        on_refused=record_denial,
    )


def _create_http_server(service: Service, listener: Listener, app: ASGIApp) -> uvicorn.Server:
    if listener.networks:
        app = ProxyHeadersMiddleware(app, [str(network) for network in listener.networks])  # type: ignore[arg-type,assignment]
        if not listener.cert:
            app = TrustedProxyMiddleware(app, listener.networks, service.access_denials)
    tls_context = create_server_context(listener.cert, listener.key) if listener.cert else None
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        ws="none",
        http=create_tls_protocol(tls_context) if tls_context else BoundedProtocol,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    config.load()
    return _HttpServer(config)


def _bind_socket(listener: Listener) -> socket.socket:
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        return socket.create_server((listener.host, listener.port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the address is not known"
        raise CholewiseError(f"cannot listen for HTTP on {listener.host}:{listener.port}: {reason}") from None


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    target = OPEN_FILE_LIMIT if hard == resource.RLIM_INFINITY else min(OPEN_FILE_LIMIT, hard)
    if soft != resource.RLIM_INFINITY and soft < target:
        resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard))
