"""JWT verification against the trust file. The header's `jku`, `x5u` and `jwk` are never used."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import jwt
from msgspec import Struct

from cholewise_model.clock import format_timestamp
from cholewise_services.auth.roles import Actor, UnauthenticatedError
from cholewise_services.auth.signing_keys import KeySource
from cholewise_services.auth.trust_file import CdsClient, OidcProvider, SignInClient, Trust

LEEWAY_SECONDS = 60
MAX_LIFETIME_SECONDS = 3600  # of an EHR's JWT, whose `jti` must be retained for as long
NONCE_RETENTION_SECONDS = 600  # beyond expiry, for the leeway and for processes whose clocks differ
MAX_TOKEN_LENGTH = 32_768
MAX_NAME_LENGTH = 200


class Nonce(Struct, frozen=True):
    sha256: str
    retain_until: str


class Bearer(Struct, frozen=True):
    actor: Actor
    nonce: Nonce | None = None  # set only for an EHR's JWT, which is valid for one use


def verify_jwt(trust: Trust, token: str, hook_path: str | None = None) -> Bearer:
    """Return the bearer of `token`, or raise `UnauthenticatedError`. `hook_path` is the CDS Hooks path, if any."""
    with _translate_errors():
        if len(token) > MAX_TOKEN_LENGTH:
            raise UnauthenticatedError(f"The token is longer than {MAX_TOKEN_LENGTH:,} characters.")
        issuer_name = jwt.decode(token, options={"verify_signature": False}).get("iss")
        if not isinstance(issuer_name, str) or issuer_name not in trust.issuers:
            raise UnauthenticatedError("The token's issuer is not in the service's trust file.")
        issuer, keys = trust.issuers[issuer_name]
        if isinstance(issuer, OidcProvider):
            claims = _decode_claims(token, keys, issuer.audience, ["exp"])
            if _is_id_token(issuer, jwt.get_unverified_header(token), claims):
                raise UnauthenticatedError("The token is an ID token. Send an access token.")
            return Bearer(build_oidc_actor(issuer, claims))
        if hook_path is None:
            raise UnauthenticatedError("An EHR's JWT is good only for /cds-services.")
        # The audience comes from the trust file, because the caller or a proxy controls the Host header.
        return _build_ehr_bearer(
            issuer, _decode_claims(token, keys, trust.public_url + hook_path, ["exp", "iat", "jti"])
        )


def verify_id_token(client: SignInClient, token: object, nonce: str) -> dict[str, Any]:
    """Return the claims of the ID token `token` (OpenID Connect Core 3.1.3.7), or raise `UnauthenticatedError`."""
    if not isinstance(token, str):
        raise UnauthenticatedError(f"{client.provider.name} sent no ID token.")
    with _translate_errors():
        claims = _decode_claims(token, client.keys, client.client_id, ["exp", "iat", "sub"])
    if claims.get("iss") != client.provider.issuer:
        raise UnauthenticatedError(f"The ID token's issuer must be {client.provider.issuer}.")
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    if claims.get("azp", audiences[0] if len(audiences) == 1 else None) != client.client_id:
        raise UnauthenticatedError(f"The ID token's authorized party must be {client.client_id}.")
    if claims.get("nonce") != nonce:
        raise UnauthenticatedError("The ID token's nonce is not that of this sign-in.")
    return claims


def _is_id_token(provider: OidcProvider, header: dict[str, Any], claims: dict[str, Any]) -> bool:
    """Return whether a token is an ID token. Providers mark this in different ways, or only by its claims."""
    declared_type = str(claims.get("token_use") or claims.get("typ")).lower()  # Cognito; Keycloak
    if declared_type in ("access", "bearer") or str(header.get("typ")).lower().endswith("at+jwt"):  # RFC 9068
        return False
    is_for_console = provider.console is not None and provider.console.client_id == provider.audience
    has_scope = "scp" in claims or "scope" in claims
    has_id_claim = not claims.keys().isdisjoint(("nonce", "at_hash", "c_hash"))
    return declared_type == "id" or has_id_claim or (is_for_console and not has_scope)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except jwt.PyJWTError as error:
        raise UnauthenticatedError(f"The token is not valid: {str(error)[:200].rstrip('.')}.") from None
    except TypeError, ValueError, OverflowError, RecursionError:  # PyJWT, on a claim of the wrong type
        raise UnauthenticatedError("The token is malformed.") from None


def _decode_claims(token: str, keys: KeySource, audience: str, required: list[str]) -> dict[str, Any]:
    header = jwt.get_unverified_header(token)
    key_id = header.get("kid")
    matching_keys = [key for key in keys(key_id) if key_id in (None, key.id) and header.get("alg") in key.algorithms]
    if len(matching_keys) != 1:
        raise UnauthenticatedError("The token's `kid` and `alg` do not name one of its issuer's public keys.")
    key = jwt.Key.load(matching_keys[0].public, header["alg"])
    try:
        return jwt.decode(token, key, options={"require": required}, audience=audience, leeway=LEEWAY_SECONDS)
    except jwt.InvalidAudienceError:
        raise UnauthenticatedError(f"The token's audience must be {audience}.") from None


def has_identity_claims(provider: OidcProvider, claims: dict[str, Any]) -> bool:
    """Return whether `claims` hold the name and the groups, or say why the groups are missing."""
    has_groups = _get_claim(claims, provider.roles_claim) is not None or _has_group_overage(provider, claims)
    return has_groups and _get_claim(claims, provider.name_claim) is not None


def _has_group_overage(provider: OidcProvider, claims: dict[str, Any]) -> bool:
    """Return whether Microsoft Entra ID omitted the groups because the user has too many."""
    is_marked = _get_claim(claims, "_claim_names.groups") or claims.get("hasgroups")
    return provider.roles_claim == "groups" and "groups" not in claims and bool(is_marked)


def build_oidc_actor(provider: OidcProvider, claims: dict[str, Any]) -> Actor:
    """Return the person whom the verified `claims` name, with the roles of that person's groups."""
    if _has_group_overage(provider, claims):
        raise UnauthenticatedError(
            "The token has a group overage: Microsoft Entra ID omits the groups of a user who has too many. "
            "Send only the groups assigned to the application, or use app roles with `roles_claim: roles`."
        )
    name = _get_claim(claims, provider.name_claim)
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise UnauthenticatedError(f"The token's `{provider.name_claim}` claim does not name a person.")
    groups = _get_claim(claims, provider.roles_claim)
    if not isinstance(groups, list):
        # A single group name may contain spaces, so only OAuth scope lists are split.
        groups = groups.split() if isinstance(groups, str) and provider.roles_claim in ("scope", "scp") else [groups]
    roles = frozenset(role for value in groups if isinstance(value, str) for role in provider.map_roles(value))
    return Actor(f"{provider.name}: {name}", roles)


def _get_claim(claims: dict[str, Any], path: str) -> object:
    """Return the claim at dotted `path`. A claim name may itself contain dots, as in `https://example.org/roles`."""
    if path in claims:
        return claims[path]
    for name, nested_claims in claims.items():
        if isinstance(nested_claims, dict) and path.startswith(f"{name}."):
            return _get_claim(nested_claims, path[len(name) + 1 :])
    return None


def _build_ehr_bearer(client: CdsClient, claims: dict[str, Any]) -> Bearer:
    expires = int(claims["exp"])
    if client.tenant and claims.get("tenant") != client.tenant:
        raise UnauthenticatedError("The token is for another tenant.")
    if expires > time.time() + MAX_LIFETIME_SECONDS + LEEWAY_SECONDS:
        raise UnauthenticatedError(f"An EHR's JWT must expire within {MAX_LIFETIME_SECONDS // 60} minutes.")
    if not claims["jti"]:
        raise UnauthenticatedError("The token's `jti` is empty.")
    digest = sha256(f"{client.issuer}\n{claims['jti']}".encode()).hexdigest()
    retain_until = format_timestamp(datetime.fromtimestamp(expires + NONCE_RETENTION_SECONDS, UTC))
    return Bearer(Actor(client.name, frozenset(["clinician"])), Nonce(digest, retain_until))
