"""ASGI middleware: proxy allow-list, body memory budget, security headers, request logging and error redaction."""

import re
import time
from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address

import structlog
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cholewise_services.api.problems import PROBE_PATHS, build_error_response, format_route
from cholewise_services.server.metrics import Metrics
from cholewise_services.usecases import read_barrier
from cholewise_services.usecases.access_denials import AccessDenialLog
from cholewise_services.usecases.service import Service

log = structlog.get_logger()
MAX_BUFFERED_BYTES = 64 * 2**20  # total for the bodies of all requests in progress
SMALL_BODY_BYTES = 64 * 2**10  # a body up to this size is exempt from MAX_BUFFERED_BYTES
_PATHS_WITHOUT_BARRIER = (*PROBE_PATHS, "/metrics", "/v1/status", "/v1/hl7", "/console/static/")
_HOOK_PATH = re.compile(r"/cds-services/[^/]+")  # its handler applies the barrier, since the body names the patient
_ENCOUNTER_PATH = re.compile(r"/(?:v1|console)/encounters/([0-9]{1,18})(?:/.*)?")
_PATHS_WITH_PENDING_ANSWER = re.compile(r"/v1/encounters/\d+/(recommendation|analysis|risk-assessment)")
_SECURITY_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
}


class RequestMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, received_bytes = time.perf_counter(), 0, 0

        async def receive_within_budget() -> Message:
            nonlocal received_bytes
            message = await receive()
            size = len(message.get("body", b""))
            received_bytes += size
            self._buffered_bytes += size
            if self._buffered_bytes > MAX_BUFFERED_BYTES and received_bytes > SMALL_BODY_BYTES:
                # released immediately, so that the other uploads are not rejected too
                self._buffered_bytes -= received_bytes
                received_bytes = 0
                headers = {"Retry-After": "5", "Connection": "close"}
                raise HTTPException(503, "Too many large bodies are arriving at once. Try again.", headers)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
                if scope["scheme"] == "https":
                    headers["strict-transport-security"] = "max-age=31536000"
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            await self._app(scope, receive_within_budget, send_with_headers)
        except ClientDisconnect:
            return None
        except Exception:
            log.exception("http.failed", route=format_route(scope))
            if not status:
                detail = "The request failed. The service's log has the stack trace."
                response = build_error_response(scope["path"], 500, detail)
                await response(scope, receive, send_with_headers)
        finally:
            self._buffered_bytes -= received_bytes
        seconds, route = time.perf_counter() - started, format_route(scope)
        self._metrics.http.labels(route, status).observe(seconds)
        if scope["path"] not in PROBE_PATHS:
            log.info("http.request", route=route, status=status, ms=round(seconds * 1000, 1))
        return None


class ReadBarrierMiddleware:
    """Delays a request briefly, until the messages that were acknowledged before it are filed."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] != "http" or path.startswith(_PATHS_WITHOUT_BARRIER) or _HOOK_PATH.fullmatch(path):
            return await self._app(scope, receive, send)
        has_pending_answer, match = bool(_PATHS_WITH_PENDING_ANSWER.fullmatch(path)), _ENCOUNTER_PATH.fullmatch(path)
        find_mrns = partial(read_barrier.find_encounter_mrns, encounter_id=int(match[1])) if match else None
        async with read_barrier.begin_request(self._service, find_mrns, has_pending_answer=has_pending_answer):
            return await self._app(scope, receive, send)


class TrustedProxyMiddleware:
    """Accepts requests only from loopback and from `proxies`, which terminate TLS for the service."""

    def __init__(self, app: ASGIApp, proxies: Sequence[IPv4Network | IPv6Network], denials: AccessDenialLog) -> None:
        self._app, self._proxies, self._denials = app, proxies, denials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = ip_address(scope["client"][0])
        if peer.is_loopback or scope["path"] in PROBE_PATHS or any(peer in network for network in self._proxies):
            await self._app(scope, receive, send)
        else:
            self._denials.record_denial("anonymous", f"403 from {peer}, which is not a trusted proxy")
            response = build_error_response(scope["path"], 403, "Requests must come through a trusted proxy.")
            await response(scope, receive, send)
