"""Sign-in through an OpenID Connect provider, and the SMART on FHIR EHR launch."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
from fastapi import HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from cholewise_services.auth import authorization_code
from cholewise_services.auth.authorization_code import Attempt, ProviderUnavailableError
from cholewise_services.auth.roles import ForbiddenError, UnauthenticatedError
from cholewise_services.auth.trust_file import CALLBACK_PATH, LAUNCH_PATH, OidcProvider, SignInClient, Trust
from cholewise_services.console.authentication import redirect_after_sign_in
from cholewise_services.console.context import ANONYMOUS, ROOT, create_router, get_context, get_cookie, set_cookie
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.access import sessions, single_sign_on

router = create_router("")
ATTEMPT_TIMEOUT_SECONDS = 600
_Parameter = Annotated[str, Query(max_length=8192)]


@router.get(ROOT + "/sign-in/{name}")
def start_sign_in(request: Request, name: str, then: str = "") -> Response:
    client = request.app.state.trust.sign_in_clients.get(name)
    if not client or not isinstance(client.provider, OidcProvider):
        raise NotFoundError("The trust file has no such sign-in provider.")
    return _redirect_to_provider(request, client, Attempt(name, then[:200]))


@router.get(LAUNCH_PATH)
def start_launch(request: Request, iss: _Parameter = "", launch: _Parameter = "") -> Response:
    """Start a SMART launch. `iss` only selects an entry of the trust file, so no other server is ever contacted."""
    key = iss.rstrip("/")
    client = request.app.state.trust.sign_in_clients.get(key)
    if not client or isinstance(client.provider, OidcProvider) or not launch:
        raise ForbiddenError(ANONYMOUS, "A launch needs `launch`, and an `iss` listed in the trust file.")
    return _redirect_to_provider(request, client, Attempt(key), launch=launch, aud=client.provider.fhir_url)


@router.get(CALLBACK_PATH)
def finish_sign_in(
    request: Request, state: _Parameter = "", code: _Parameter = "", iss: str | None = None, error: str = ""
) -> Response:
    context = get_context(request)
    trust: Trust = request.app.state.trust
    with _translate_errors():
        attempt = _read_attempt(request, state)
        if error or not code or attempt.client not in trust.sign_in_clients:
            raise UnauthenticatedError("The provider did not grant the sign-in.")
        client = trust.sign_in_clients[attempt.client]
        if not isinstance(client.provider, OidcProvider):
            # A failed launch must not leave the previous chart's patient open in this browser.
            sessions.end_launch_session(context.service, context.secret)
        grant = authorization_code.exchange_code(client, attempt, code, iss)
        actor = single_sign_on.identify_actor(context.service, client, grant)
    secret = sessions.start_session(context.service, actor, replaced_secret=context.secret)
    path = f"{ROOT}/encounters/{actor.encounter_id}" if actor.encounter_id else attempt.return_path
    response = redirect_after_sign_in(request, secret, path)
    return set_cookie(request, response, _get_cookie_suffix(state), "", max_age=0)


def _redirect_to_provider(request: Request, client: SignInClient, attempt: Attempt, **parameters: str) -> Response:
    with _translate_errors():
        response = RedirectResponse(authorization_code.build_authorization_url(client, attempt, **parameters), 303)
    value = urlsafe_b64encode(msgspec.json.encode(attempt)).decode()
    return set_cookie(request, response, _get_cookie_suffix(attempt.state), value, max_age=ATTEMPT_TIMEOUT_SECONDS)


def _get_cookie_suffix(state: str) -> str:
    """Return a cookie name suffix for the attempt with `state`, so that attempts in several tabs stay apart."""
    return f"-attempt-{state[:12]}"


def _read_attempt(request: Request, state: str) -> Attempt:
    try:
        attempt = msgspec.json.decode(urlsafe_b64decode(get_cookie(request, _get_cookie_suffix(state))), type=Attempt)
    except ValueError, msgspec.DecodeError:
        attempt = None
    if not attempt or attempt.state != state:
        raise UnauthenticatedError("The sign-in's `state` has expired or belongs to another browser. Start again.")
    return attempt


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Show a failed sign-in as an error page, since an UnauthenticatedError would redirect and hide its cause."""
    try:
        yield
    except UnauthenticatedError as error:
        raise ForbiddenError(ANONYMOUS, str(error)) from None
    except ProviderUnavailableError as error:
        raise HTTPException(502, str(error)) from None
