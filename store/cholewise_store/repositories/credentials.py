"""Access tokens, console sessions and used JWT nonces. Only hashes of secrets are stored."""

from msgspec import Struct, structs
from sqlalchemy import bindparam, delete, exists, select, update

from cholewise_store import chain
from cholewise_store.schema import revocations, sessions, tokens, used_jwts
from cholewise_store.statements import PreparedStatement
from cholewise_store.transaction import Snapshot, Transaction

SESSION_STARTED, SESSION_ENDED, NONCE_USED = "session.started", "session.ended", "jwt.used"


class Token(Struct, frozen=True):
    id: int
    name: str
    role: str
    created_at: str
    expires_at: str
    revoked: bool

    def get_state(self, now: str) -> str:
        return "revoked" if self.revoked else "expired" if self.expires_at <= now else "valid"


class Session(Struct, frozen=True):
    sha256: str
    token_id: int | None
    created_at: str
    expires_at: str
    actor: str | None  # as JSON, for a session without a token

    def compute_digest(self) -> str:
        """Return the digest that ends the `detail` of the session's audit events. It omits only `expires_at`."""
        return chain.hash_row((self.sha256, self.token_id, self.created_at, self.actor))


c = tokens.c
_TOKENS = select(c.id, c.name, c.role, c.created_at, c.expires_at, exists().where(revocations.c.token_id == c.id))
_TOKEN_BY_HASH = PreparedStatement(_TOKENS.where(c.sha256 == bindparam("sha256")))
_TOKEN_BY_ID = PreparedStatement(_TOKENS.where(c.id == bindparam("token_id")))
_SESSION_BY_HASH = PreparedStatement(select(sessions).where(sessions.c.sha256 == bindparam("sha256")))
_NONCE_BY_HASH = PreparedStatement(select(used_jwts).where(used_jwts.c.sha256 == bindparam("sha256")))
_DELETE_EXPIRED_NONCES = PreparedStatement(delete(used_jwts).where(used_jwts.c.expires_at < bindparam("now")))


def find_token(snapshot: Snapshot, sha256: str) -> Token | None:
    return next((Token(*row) for row in snapshot.fetch(_TOKEN_BY_HASH, sha256=sha256)), None)


def get_token(snapshot: Snapshot, token_id: int) -> Token:
    return Token(*snapshot.fetch(_TOKEN_BY_ID, token_id=token_id)[0])


def list_tokens(snapshot: Snapshot) -> list[Token]:
    return [Token(*row) for row in snapshot.execute(_TOKENS.order_by(c.id))]


def append_token(transaction: Transaction, actor: str, name: str, role: str, sha256: str, expires_at: str) -> None:
    transaction.append(tokens, actor, "token.created", name=name, role=role, sha256=sha256, expires_at=expires_at)


def append_revocation(transaction: Transaction, actor: str, token_id: int) -> None:
    transaction.append(revocations, actor, "token.revoked", token_id=token_id)


def find_session(snapshot: Snapshot, sha256: str) -> Session | None:
    return next((Session(*row) for row in snapshot.fetch(_SESSION_BY_HASH, sha256=sha256)), None)


def insert_session(transaction: Transaction, session: Session) -> None:
    """Insert `session`, and delete the expired ones."""
    transaction.execute(delete(sessions).where(sessions.c.expires_at <= transaction.now))
    transaction.insert(sessions, structs.astuple(session))


def extend_session(transaction: Transaction, sha256: str, expires_at: str) -> None:
    transaction.execute(update(sessions).where(sessions.c.sha256 == sha256).values(expires_at=expires_at))


def delete_session(transaction: Transaction, sha256: str) -> None:
    transaction.execute(delete(sessions).where(sessions.c.sha256 == sha256))


def insert_nonce(transaction: Transaction, sha256: str, expires_at: str) -> bool:
    """Delete expired nonces and insert this one. Return False if it is already stored."""
    transaction.execute_many(_DELETE_EXPIRED_NONCES, [{"now": transaction.now}])
    if is_new := not transaction.fetch(_NONCE_BY_HASH, sha256=sha256):
        transaction.insert(used_jwts, (sha256, expires_at))
        transaction.append_audit_event("service", NONCE_USED, detail=f"{sha256} {expires_at}")
    return is_new
