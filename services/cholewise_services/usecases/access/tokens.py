"""Access tokens, one per person. A token is random, so storing an unsalted hash is sufficient."""

import secrets
from datetime import timedelta
from hashlib import sha256
from typing import cast

from cholewise_model.clock import add_duration
from cholewise_model.errors import CholewiseError
from cholewise_services.auth.jwts import Nonce
from cholewise_services.auth.roles import Actor, Role, UnauthenticatedError, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_store.repositories import credentials
from cholewise_store.repositories.credentials import Token
from cholewise_store.transaction import Snapshot, Transaction

PREFIX = "cw_"


def hash_secret(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def require_token(snapshot: Snapshot, secret: str) -> Token:
    if token := credentials.find_token(snapshot, hash_secret(secret)):
        return token
    raise UnauthenticatedError("The token is not known. Create one with `cholewise token create`.")


def get_actor(token: Token, now: str) -> Actor:
    """Return the actor that `token` identifies. Raise if it is revoked or expired at `now`."""
    if (state := token.get_state(now)) != "valid":
        raise UnauthenticatedError(f"The token is {state}.")
    return Actor(token.name, frozenset([cast(Role, token.role)]))


def authenticate_token(service: Service, secret: str) -> Actor:
    return get_actor(service.read(require_token, secret), service.database.clock())


def consume_nonce(service: Service, nonce: Nonce) -> None:
    """Raise if an EHR's JWT has been used before. The write lock makes the check atomic across processes."""
    if not service.write(credentials.insert_nonce, nonce.sha256, nonce.retain_until):
        raise UnauthenticatedError("The token's `jti` has been used before. Sign a new JWT for each call.")


@require_roles("admin")
def create_token(service: Service, actor: Actor, name: str, role: Role, days: float) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 100):
        raise CholewiseError("A token's name is 1 to 100 printable characters that say whose it is.")
    secret = PREFIX + secrets.token_urlsafe(32)
    expires_at = add_duration(service.database.clock(), timedelta(days=days))
    service.write(credentials.append_token, actor.name, name.strip(), role, hash_secret(secret), expires_at)
    return secret


@require_roles("admin")
@run_in_transaction
def revoke_tokens(transaction: Transaction, actor: Actor, id_or_name: str) -> list[Token]:
    """Revoke the token whose id is `id_or_name`, or else every token with that name."""
    unrevoked = [token for token in credentials.list_tokens(transaction) if not token.revoked]
    matches = [token for token in unrevoked if str(token.id) == id_or_name]
    matches = matches or [token for token in unrevoked if token.name == id_or_name]
    if not matches:
        raise NotFoundError(f"No unrevoked token has the id or name {id_or_name}. See `cholewise token list`.")
    for token in matches:
        credentials.append_revocation(transaction, actor.name, token.id)
    return matches
