"""Sign-in, sign-out, static assets and the console's fallback route."""

import re

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from cholewise_services.api.problems import translate_error
from cholewise_services.auth.roles import ForbiddenError, UnauthenticatedError
from cholewise_services.auth.trust_file import OidcProvider
from cholewise_services.console.context import (
    ANONYMOUS,
    RETURN_COOKIE,
    ROOT,
    PageContext,
    SignedIn,
    create_router,
    get_cookie,
    redirect_to,
    set_cookie,
)
from cholewise_services.console.rendering import ASSETS, MENU
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.access import sessions

router = create_router("")
_CONSOLE_PATH = re.compile(rf"{ROOT}((?:/[a-z0-9-]+)+)")
_SIGN_IN_COOKIE = "-sign-in"
_RETURN_SECONDS = 10
_NOT_FOUND_MESSAGE = "There is no page at this address."


@router.get("/")
async def redirect_to_console() -> Response:
    return redirect_to("")


@router.get(ROOT)
@router.get(ROOT + "/")
async def redirect_to_home(context: SignedIn) -> Response:
    if context.actor.encounter_id:
        return redirect_to(f"/encounters/{context.actor.encounter_id}")
    return redirect_to("/" + next(page for role, menu in MENU.items() if role in context.actor.roles for page in menu))


@router.get(ROOT + "/sign-in")
async def render_sign_in_page(request: Request, then: str = "") -> Response:
    return _render_sign_in_form(_get_sign_in_context(request), then)


@router.post(ROOT + "/sign-in")
async def sign_in(request: Request) -> Response:
    context = _get_sign_in_context(request)
    try:
        await context.read_form()
        token = context.form.get("token", "")
        secret = await run_in_threadpool(sessions.sign_in, context.service, token, get_cookie(request))
    except (UnauthenticatedError, ForbiddenError) as error:
        return _render_sign_in_form(context, context.form.get("then", ""), *await translate_error(request, error))
    return redirect_after_sign_in(request, secret, context.form.get("then", ""))


def redirect_after_sign_in(request: Request, secret: str, path: str) -> Response:
    """Set the session cookie to `secret`, and redirect to `path` if it is a console page."""
    path_match = _CONSOLE_PATH.fullmatch(path)
    response = set_cookie(request, redirect_to(path_match[1] if path_match else ""), "", secret)
    return set_cookie(request, response, RETURN_COOKIE, path, _RETURN_SECONDS) if path_match else response


def _get_sign_in_context(request: Request) -> PageContext:
    """Return a context whose CSRF key is independent of the session, so that a sign-in form in another tab works."""
    return PageContext(request, ANONYMOUS, get_cookie(request, _SIGN_IN_COOKIE))


def _render_sign_in_form(context: PageContext, then: str, status: int = 200, problem: str = "") -> Response:
    context.secret = context.secret or sessions.generate_secret()
    clients = context.request.app.state.trust.sign_in_clients
    page = context.render_page(
        "sign_in",
        status,
        then=then,
        problem=problem,
        idle_minutes=sessions.IDLE_TIMEOUT.seconds // 60,
        providers=[name for name, client in clients.items() if isinstance(client.provider, OidcProvider)],
    )
    return set_cookie(context.request, page, _SIGN_IN_COOKIE, context.secret)


@router.post(ROOT + "/sign-out")
def sign_out(context: SignedIn) -> Response:
    context.run_use_case(sessions.sign_out, context.secret)
    return set_cookie(context.request, redirect_to("/sign-in"), "", "", max_age=0)


@router.get(ROOT + "/session")
async def check_session(context: SignedIn) -> Response:
    """Return 204 while the session is valid. Open pages poll this and redirect to sign-in when it ends."""
    return Response(status_code=204)


@router.get(ROOT + "/static/{name}")
async def read_asset(name: str) -> Response:
    if name not in ASSETS:
        raise NotFoundError(_NOT_FOUND_MESSAGE)
    content, media_type = ASSETS[name]
    return Response(content, headers={"cache-control": "max-age=31536000, immutable"}, media_type=media_type)


@router.api_route(ROOT + "/{rest:path}", methods=["GET", "POST"])
async def reject_unknown_path(context: SignedIn) -> Response:
    raise NotFoundError(_NOT_FOUND_MESSAGE)
