"""Console sessions, stored in the database so that every process accepts them."""

import secrets
from contextlib import suppress
from datetime import timedelta

import msgspec

from cholewise_model.clock import add_duration
from cholewise_services.auth.roles import Actor, ForbiddenError, UnauthenticatedError
from cholewise_services.usecases.access import tokens
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_store.repositories import credentials
from cholewise_store.transaction import Transaction

CONSOLE_ROLES = ("clinician", "auditor", "admin")
IDLE_TIMEOUT = timedelta(minutes=20)
MAX_LIFETIME = timedelta(hours=12)
_RENEWAL_INTERVAL = timedelta(minutes=1)  # so that most requests write nothing


def generate_secret() -> str:
    return secrets.token_urlsafe(32)


def sign_in(service: Service, token_secret: str, replaced_secret: str) -> str:
    """Start a session for the holder of `token_secret`, and return the session's secret."""
    token = service.read(tokens.require_token, token_secret)
    actor = tokens.get_actor(token, service.database.clock())
    if actor.roles.isdisjoint(CONSOLE_ROLES):
        raise ForbiddenError(actor, "That token is for a system. The console needs a person's own token.")
    return start_session(service, actor, replaced_secret, token.id)


@run_in_transaction
def start_session(transaction: Transaction, actor: Actor, replaced_secret: str, token_id: int | None = None) -> str:
    """End the session with `replaced_secret`, if there is one, and return the secret of a new one for `actor`."""
    secret, expires_at = generate_secret(), add_duration(transaction.now, IDLE_TIMEOUT)
    encoded_actor = None if token_id else msgspec.json.encode(actor).decode()
    session = credentials.Session(tokens.hash_secret(secret), token_id, transaction.now, expires_at, encoded_actor)
    _end_session(transaction, actor, replaced_secret)
    credentials.insert_session(transaction, session)
    detail = f"token {token_id}" if token_id else f"single sign-on as {' '.join(sorted(actor.roles))}"
    detail += f"; session {session.compute_digest()}"
    transaction.append_audit_event(actor.name, credentials.SESSION_STARTED, actor.encounter_id, detail)
    return secret


def end_launch_session(service: Service, secret: str) -> None:
    """End the session with `secret` if an EHR launched it."""
    with suppress(UnauthenticatedError):
        if (actor := authenticate_session(service, secret, active=False)).encounter_id:
            sign_out(service, actor, secret)


def authenticate_session(service: Service, secret: str, *, active: bool = True) -> Actor:
    """Return the session's actor. Pass `active=False` for background polling, which must not extend the session."""
    now = service.database.clock()
    with service.database.read() as snapshot:
        session = credentials.find_session(snapshot, tokens.hash_secret(secret))
        if not session or min(session.expires_at, add_duration(session.created_at, MAX_LIFETIME)) <= now:
            raise UnauthenticatedError("Your session has ended. Sign in again.")
        if session.token_id:
            actor = tokens.get_actor(credentials.get_token(snapshot, session.token_id), now)
        else:
            actor = msgspec.json.decode(session.actor or "", type=Actor)
    expires_at = min(add_duration(now, IDLE_TIMEOUT), add_duration(session.created_at, MAX_LIFETIME))
    if active and expires_at >= add_duration(session.expires_at, _RENEWAL_INTERVAL):
        service.write(credentials.extend_session, session.sha256, expires_at)
    return actor


@run_in_transaction
def sign_out(transaction: Transaction, actor: Actor, secret: str) -> None:
    _end_session(transaction, actor, secret)


def _end_session(transaction: Transaction, actor: Actor, secret: str) -> None:
    if session := credentials.find_session(transaction, tokens.hash_secret(secret)):
        credentials.delete_session(transaction, session.sha256)
        detail = f"session {session.compute_digest()}"
        transaction.append_audit_event(actor.name, credentials.SESSION_ENDED, detail=detail)
