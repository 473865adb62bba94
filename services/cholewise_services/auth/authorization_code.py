"""The OAuth 2.0 authorization code flow with PKCE, for OpenID Connect sign-in and the SMART on FHIR EHR launch."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec
from cachetools import TTLCache, cached
from msgspec import Struct, field

from cholewise_model.errors import InvalidFileError
from cholewise_services.auth import jwts
from cholewise_services.auth.roles import UnauthenticatedError
from cholewise_services.auth.signing_keys import REFRESH_SECONDS, KeysUnavailableError
from cholewise_services.auth.trust_file import SignInClient, validate_url

if TYPE_CHECKING:
    from authlib.integrations.httpx_client import OAuth2Client

TIMEOUT_SECONDS = 10


class ProviderUnavailableError(Exception):
    """The provider cannot be reached, or its response is unusable. The message holds no URL path or response body."""


def _generate_secret() -> str:
    return secrets.token_urlsafe(32)


class Attempt(Struct, frozen=True):
    """One authorization request. The browser holds it in a cookie until the provider redirects back."""

    client: str  # a key of `Trust.sign_in_clients`
    return_path: str = ""
    state: str = field(default_factory=_generate_secret)
    nonce: str = field(default_factory=_generate_secret)
    code_verifier: str = field(default_factory=_generate_secret)


class Grant(Struct, frozen=True):
    claims: dict[str, Any]  # of the verified ID token
    token: dict[str, Any]  # the token response, which holds the SMART launch context


class _Metadata(Struct, frozen=True):
    authorization_endpoint: str
    token_endpoint: str
    issuer: str | None = None  # SMART's discovery document may omit it
    userinfo_endpoint: str | None = None


def build_authorization_url(client: SignInClient, attempt: Attempt, **parameters: str) -> str:
    """Return the provider's URL at which the browser starts `attempt`."""
    endpoint = _fetch_metadata(client).authorization_endpoint
    with _open_session(client) as session:
        return session.create_authorization_url(
            endpoint, attempt.state, attempt.code_verifier, nonce=attempt.nonce, **parameters
        )[0]


def exchange_code(client: SignInClient, attempt: Attempt, code: str, response_issuer: str | None) -> Grant:
    """Redeem `code` and verify the ID token. `response_issuer` is the redirect's `iss` parameter (RFC 9207)."""
    if response_issuer not in (None, client.provider.issuer):
        raise UnauthenticatedError("The sign-in response came from another issuer.")
    endpoint = _fetch_metadata(client).token_endpoint
    with _open_session(client) as session:
        token = dict(
            session.fetch_token(
                endpoint, grant_type="authorization_code", code=code, code_verifier=attempt.code_verifier
            )
        )
        return Grant(jwts.verify_id_token(client, token.get("id_token"), attempt.nonce), token)


def fetch_user_claims(client: SignInClient, grant: Grant) -> dict[str, Any]:
    """Return the claims of the provider's UserInfo endpoint, or none if it has no such endpoint."""
    endpoint = _fetch_metadata(client).userinfo_endpoint
    claims = fetch_document(client, endpoint, dict[str, Any], grant) if endpoint else {}
    return claims if claims.get("sub") == grant.claims["sub"] else {}


def fetch_document[T](client: SignInClient, url: str, document_type: type[T], grant: Grant | None = None) -> T:
    """Return the JSON document at `url`, requested with the access token of `grant` if there is one."""
    headers = {"Accept": "application/json, application/fhir+json"}
    if grant:
        headers["Authorization"] = f"Bearer {grant.token.get('access_token')}"
    with _open_session(client) as session:
        response = session.request("GET", url, withhold_token=True, headers=headers)
        return msgspec.json.decode(response.raise_for_status().content, type=document_type)


@cached(TTLCache(32, REFRESH_SECONDS), key=lambda client: client.discovery_url, lock=threading.Lock())
def _fetch_metadata(client: SignInClient) -> _Metadata:
    metadata = fetch_document(client, client.discovery_url, _Metadata)
    if metadata.issuer not in (None, client.provider.issuer):
        raise ProviderUnavailableError(f"The discovery document of {client.provider.name} names another issuer.")
    for name in ("authorization_endpoint", "token_endpoint", "userinfo_endpoint"):
        try:
            validate_url(getattr(metadata, name) or client.discovery_url, name)
        except InvalidFileError as error:
            raise ProviderUnavailableError(f"In the discovery document of {client.provider.name}, {error}") from None
    return metadata


@contextmanager
def _open_session(client: SignInClient) -> Iterator[OAuth2Client]:
    """Yield an HTTP session for `client`, and translate its errors."""
    import httpx2  # imported on first use: most deployments never sign in this way
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.httpx_client import OAuth2Client

    name = client.provider.name
    try:
        with OAuth2Client(
            client.client_id,
            client.client_secret,
            scope=client.scopes,
            redirect_uri=client.redirect_url,
            code_challenge_method="S256",
            timeout=TIMEOUT_SECONDS,
        ) as session:
            yield session
    except AuthlibBaseError as error:
        raise UnauthenticatedError(f"{name} refused the sign-in ({str(error.error)[:60]}).") from None
    except httpx2.HTTPStatusError as error:
        raise ProviderUnavailableError(f"{name} answered with HTTP status {error.response.status_code}.") from None
    except (httpx2.HTTPError, KeysUnavailableError, ValueError, msgspec.DecodeError) as error:
        raise ProviderUnavailableError(f"{name} gave no usable response ({type(error).__name__}).") from None
