"""Errors as RFC 9457 problem documents or, at the FHIR endpoint, as OperationOutcome resources."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import Struct
from starlette.exceptions import HTTPException

from cholewise_model.errors import CholewiseError, InvalidFindingError
from cholewise_services.api.validation_errors import describe_finding_error
from cholewise_services.auth.roles import ForbiddenError, UnauthenticatedError
from cholewise_services.errors import ConflictError, FilingPendingError, NotFoundError
from cholewise_services.fhir import elements
from cholewise_store.database import StoreUnavailableError

MEDIA_TYPE = "application/problem+json"
PROBE_PATHS = ("/healthz", "/readyz")
_STATUS_BY_ERROR: dict[type[Exception], int] = {
    UnauthenticatedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    StoreUnavailableError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


class ProblemDocument(Struct, frozen=True):
    type: str
    title: str
    status: int
    detail: str


def build_problem_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = detail.encode(errors="replace").decode()
    body = msgspec.json.encode(ProblemDocument("about:blank", HTTPStatus(status).phrase, status, detail))
    return Response(body, status, headers or _HEADERS.get(status), MEDIA_TYPE)


def build_error_response(path: str, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return an error in the format of the interface at `path`."""
    if not f"{path}/".startswith(f"{elements.BASE_PATH}/"):
        return build_problem_response(status, detail, headers)
    status = 400 if status == 422 else status  # FHIR reserves 422 for a resource that breaks a rule
    outcome = elements.build_operation_outcome(status, detail.encode(errors="replace").decode())
    return Response(msgspec.json.encode(outcome), status, headers or _HEADERS.get(status), elements.MEDIA_TYPE)


async def translate_error(request: Request, error: Exception) -> tuple[int, str]:
    """Return the HTTP status and message for `error`. Audit a 401 or 403, and count a 503 as an outage."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        if first_error["loc"][0] == "path":
            return 404, "There is nothing with that id."
        return 422, f"{first_error['loc'][-1]}: {first_error['msg']}."
    if isinstance(error, InvalidFindingError):
        return 422, describe_finding_error(error)
    if isinstance(error, FilingPendingError):
        return 503, str(error)
    status = next((status for error_type, status in _STATUS_BY_ERROR.items() if isinstance(error, error_type)), 422)
    if status in (401, 403):
        await _audit_access_denial(request, error, status)
    if status == 503 and request.scope["path"] not in PROBE_PATHS:
        request.app.state.metrics.record_outage()
    return status, "The database is unavailable. Try again." if status == 503 else str(error)


def format_route(scope: Mapping[str, object]) -> str:
    """Return the method and route template. The URL itself may contain patient identifiers."""
    route = scope.get("route")
    return f"{scope['method']} {getattr(route, 'path', '')}" if route and scope["method"] in _METHODS else "unmatched"


_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}


async def _audit_access_denial(request: Request, error: Exception, status: int) -> None:
    actor = error.actor.name if isinstance(error, ForbiddenError) else "anonymous"
    peer = request.client.host[:45] if request.client else "unknown"
    if pending_write := request.app.state.service.access_denials.record_denial(
        actor, f"{status} {format_route(request.scope)} from {peer}"
    ):
        with suppress(StoreUnavailableError):
            await asyncio.wrap_future(pending_write)


def install_error_handlers(app: FastAPI) -> None:
    async def handle_error(request: Request, error: Exception) -> Response:
        status, detail = await translate_error(request, error)
        return build_error_response(request.scope["path"], status, detail, getattr(error, "headers", None))

    for error_type in (CholewiseError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, handle_error)
