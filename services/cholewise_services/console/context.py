"""The request context of console pages: session, CSRF validation, form parsing and error pages."""

import hmac
import re
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

import msgspec
import structlog
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from cholewise_model.errors import CholewiseError
from cholewise_services.api.problems import format_route, translate_error
from cholewise_services.api.security import Caller
from cholewise_services.api.serialization import MAX_ID, read_body
from cholewise_services.auth.roles import Actor, ForbiddenError, UnauthenticatedError
from cholewise_services.console.form_errors import describe_validation_error
from cholewise_services.console.rendering import templates
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases import read_barrier
from cholewise_services.usecases.access import sessions

log = structlog.get_logger()
RowId = Annotated[int, msgspec.Meta(ge=1, le=MAX_ID)]
ROOT = "/console"
RETURN_COOKIE = "-return"  # the page requested before sign-in, for the redirect that follows it
MAX_FORM_BYTES = 64 * 1024
TALL_ROW_COUNT = 25  # the page size of a table whose rows have several lines
ANONYMOUS = Actor("anonymous", frozenset())
CONSOLE_CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


@dataclass
class PageContext(Caller):
    """A console request with its session and submitted form."""

    secret: str  # the cookie value: the session secret or, for the sign-in form, a random CSRF key
    form: dict[str, str] = field(default_factory=dict)

    @property
    def csrf_token(self) -> str:
        return hmac.new(self.secret.encode(), b"csrf", "sha256").hexdigest()

    def render_page(self, template: str, status: int = 200, /, **context: object) -> Response:
        shared = {"actor": self.actor, "csrf": self.csrf_token, "path": self.request.url.path}
        html = templates.get_template(f"{template}.html").render(shared | context)
        return HTMLResponse(html, status, {"content-security-policy": CONSOLE_CSP})

    @property
    def expected_patient_hash(self) -> str | None:
        """The hash of the patient for whom the form was rendered."""
        return self.form.get("patient")

    async def read_form(self) -> None:
        content = await read_body(self.request, MAX_FORM_BYTES)
        self.form = {name: value.strip() for name, value in parse_qsl(content.decode(errors="replace"), True)}
        self._validate_form()

    async def read_upload(self, limit: int) -> bytes:
        """Return the form's single file. It stays in memory, so that no patient data reaches a temporary directory."""

        async def stream_body() -> AsyncGenerator[bytes]:
            yield await read_body(self.request, limit + MAX_FORM_BYTES)

        parser = MultiPartParser(self.request.headers, stream_body(), max_files=1, max_fields=10)
        parser.spool_max_size = limit + MAX_FORM_BYTES
        try:
            parts = await parser.parse()
        except MultiPartException, KeyError, ValueError:
            raise CholewiseError("The upload could not be read. Choose the file again.") from None
        self.form = {name: part for name, part in parts.items() if isinstance(part, str)}
        content = b"".join([await part.read() for part in parts.values() if not isinstance(part, str)])
        await parts.close()
        self._validate_form()
        return content

    def _validate_form(self) -> None:
        is_cross_site = self.request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        token = self.form.pop("csrf", "")
        if is_cross_site or not self.secret or not hmac.compare_digest(token.encode(), self.csrf_token.encode()):
            raise ForbiddenError(self.actor, "This form has expired or came from another site. Reload the page.")
        if any("\0" in value for value in self.form.values()):
            raise CholewiseError("The form holds a character that cannot be stored.")


def parse_fields[T: msgspec.Struct](fields: Mapping[str, object], struct_type: type[T]) -> T:
    """Convert `fields` to `struct_type`, ignoring unknown and empty fields."""
    try:
        values = {name: fields[name] for name in struct_type.__struct_fields__ if fields.get(name)}
        return msgspec.convert(values, struct_type, strict=False)
    except msgspec.ValidationError as error:
        raise CholewiseError(describe_validation_error(error, struct_type)) from None


def get_context(request: Request) -> PageContext:
    if not hasattr(request.state, "context"):
        request.state.context = PageContext(request, ANONYMOUS, get_cookie(request))
    context: PageContext = request.state.context
    return context


async def authenticate_session(request: Request) -> PageContext:
    context, active = get_context(request), request.headers.get("x-console") != "unattended"
    context.actor = await run_in_threadpool(
        sessions.authenticate_session, context.service, context.secret, active=active
    )
    read_barrier.require_filing()
    if encounter_id := context.actor.encounter_id:
        pattern = rf"{ROOT}(/|/session|/sign-out|/encounters/{encounter_id}(/.*)?)?"
        if not re.fullmatch(pattern, request.url.path):
            message = "This session was opened from one patient's chart. Open Cholewise from this patient's chart."
            raise ForbiddenError(context.actor, message)
    return context


async def _require_session(request: Request) -> PageContext:
    context = await authenticate_session(request)
    if request.method == "POST":
        await context.read_form()
    return context


SignedIn = Annotated[PageContext, Depends(_require_session)]


def _get_cookie_name(request: Request, suffix: str) -> str:
    return f"{'__Host-' if request.url.scheme == 'https' else ''}cholewise{suffix}"  # blocks sibling domains' cookies


def get_cookie(request: Request, suffix: str = "") -> str:
    """Return the console's cookie whose name ends in `suffix`, or an empty string. The session's has no suffix."""
    return request.cookies.get(_get_cookie_name(request, suffix), "")


def set_cookie(request: Request, response: Response, suffix: str, value: str, max_age: int | None = None) -> Response:
    """Set the console's cookie whose name ends in `suffix`. SameSite=Lax allows links from an EHR or a provider."""
    secure = request.url.scheme == "https"
    path = "/" if secure else ROOT
    name = _get_cookie_name(request, suffix)
    response.set_cookie(name, value, max_age, path=path, secure=secure, httponly=True, samesite="lax")
    return response


def redirect_to(path: str, **query: object) -> Response:
    return RedirectResponse(f"{ROOT}{path}?{urlencode(query)}" if query else ROOT + path, 303)


async def _render_error(request: Request, error: Exception) -> Response:
    context = get_context(request)
    if isinstance(error, UnauthenticatedError) and "x-console" not in request.headers:
        return redirect_to("/sign-in", then=request.url.path) if request.method == "GET" else redirect_to("/sign-in")
    is_inaccessible = isinstance(error, ForbiddenError | NotFoundError)
    if is_inaccessible and request.method == "GET" and get_cookie(request, RETURN_COOKIE) == request.url.path:
        # The page was the previous user's, or the result of a form.
        return set_cookie(request, redirect_to(""), RETURN_COOKIE, "", max_age=0)
    headers: Mapping[str, str] = getattr(error, "headers", None) or {}
    if isinstance(error, CholewiseError | HTTPException | RequestValidationError):
        status, text = await translate_error(request, error)
    else:
        log.exception("http.failed", route=format_route(request.scope))
        status, text = 500, "The page failed. The service's log has the stack trace."
    title = _TITLES.get(status) or HTTPStatus(status).phrase
    response = context.render_page("problem", status, title=title, text=text)
    response.headers.update(headers)
    return response


_TITLES = {403: "Not allowed", 404: "Not found", 409: "Nothing was changed", 422: "That could not be used"}


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        call_endpoint = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await call_endpoint(request)
            except ClientDisconnect:
                raise
            except Exception as error:
                return await _render_error(request, error)

        return handle_request


def create_router(prefix: str = ROOT) -> APIRouter:
    return APIRouter(prefix=prefix, route_class=_PageRoute)
