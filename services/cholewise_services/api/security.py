"""Authentication of API callers by Cholewise token, OIDC token or, for CDS Hooks, an EHR's JWT."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from cholewise_services.auth import jwts
from cholewise_services.auth.jwts import Bearer
from cholewise_services.auth.roles import Actor, UnauthenticatedError, UseCase
from cholewise_services.auth.signing_keys import RETRY_SECONDS, KeysUnavailableError
from cholewise_services.usecases import read_barrier
from cholewise_services.usecases.access import tokens
from cholewise_services.usecases.clinical import hooks
from cholewise_services.usecases.service import Service

_scheme = HTTPBearer(auto_error=False, description="From `cholewise token create`, or a JWT of a trusted issuer.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_scheme)]


@dataclass
class Caller:
    """An HTTP request and the actor that made it."""

    request: Request
    actor: Actor

    @property
    def service(self) -> Service:
        service: Service = self.request.app.state.service
        return service

    def run_use_case[**P, R](
        self, use_case: Callable[Concatenate[Service, Actor, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return use_case(self.service, self.actor, *args, **kwargs)


def authenticate_caller(request: Request, credentials: Credentials) -> Caller:
    actor = _authenticate_bearer(request, credentials, None).actor
    read_barrier.require_filing()
    return Caller(request, actor)


Authenticated = Annotated[Caller, Depends(authenticate_caller)]


def authenticate_hook_caller(request: Request, credentials: Credentials) -> Bearer:
    """Return a clinician, or a trusted EHR acting for one, and consume the JWT's nonce."""
    bearer = _authenticate_bearer(request, credentials, request.scope["path"])
    if bearer.nonce:
        tokens.consume_nonce(request.app.state.service, bearer.nonce)
    hooks.handle_hook_call.check_roles(bearer.actor)
    return bearer


def require_permission(use_case: UseCase[..., Any]) -> Any:
    """Return a dependency that rejects a caller whose role does not permit `use_case`, before the body is read."""

    async def authorize_caller(caller: Authenticated) -> None:
        use_case.check_roles(caller.actor)

    return Depends(authorize_caller)


def _authenticate_bearer(request: Request, credentials: Credentials, hook_path: str | None) -> Bearer:
    if credentials is None:
        raise UnauthenticatedError("Send `Authorization: Bearer TOKEN`. `cholewise token create` makes a token.")
    token = credentials.credentials
    if "." not in token:
        return Bearer(tokens.authenticate_token(request.app.state.service, token))
    try:
        return jwts.verify_jwt(request.app.state.trust, token, hook_path)
    except KeysUnavailableError:
        detail = "The keys of the token's issuer cannot be fetched. Try again."
        raise HTTPException(503, detail, {"Retry-After": str(RETRY_SECONDS)}) from None
