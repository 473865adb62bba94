"""An issuer's public keys, configured inline or refreshed from a URL."""

import threading
import time
from collections.abc import Callable
from typing import Any

import jwt
import structlog
from msgspec import Struct

log = structlog.get_logger()
FETCH_TIMEOUT_SECONDS = 5
RETRY_SECONDS = 30  # minimum between fetches, so that tokens with unknown key ids cannot flood the issuer
REFRESH_SECONDS = 600
MAX_KEY_AGE_SECONDS = 6 * 3600  # tolerates an issuer outage, without trusting a withdrawn key indefinitely
MIN_RSA_BITS = 2048
_ALGORITHMS = {
    ("RSA", None): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("OKP", "Ed25519"): ("EdDSA",),
}


class KeysUnavailableError(Exception):
    """The issuer's keys cannot be fetched, so its tokens can be neither accepted nor rejected."""


class SigningKey(Struct, frozen=True):
    id: str | None
    algorithms: tuple[str, ...]  # determined by the key, never by the token
    public: Any


KeySource = Callable[[str | None], list[SigningKey]]
"""Returns an issuer's keys, given the requested key id."""


def parse_signing_keys(jwks: object) -> list[SigningKey]:
    """Return the usable keys of `jwks`, ignoring others (RFC 7517 section 5). Raise `ValueError` if there are none."""
    entries = jwks.get("keys") if isinstance(jwks, dict) else None
    if not isinstance(entries, list) or not all(isinstance(jwk, dict) for jwk in entries):
        raise ValueError('it is not a JWK Set, such as {"keys": [{"kty": "RSA", ...}]}')
    if any("d" in jwk or "k" in jwk for jwk in entries):
        raise ValueError("it holds a private or shared key; give public keys only")
    if keys := [key for jwk in entries if (key := _parse_key(jwk))]:
        return keys
    raise ValueError(f"it holds no usable signing key: RSA of {MIN_RSA_BITS} bits or more, EC or Ed25519")


def _parse_key(jwk: dict[str, Any]) -> SigningKey | None:
    try:
        algorithms = tuple(name for name in _ALGORITHMS[jwk["kty"], jwk.get("crv")] if jwk.get("alg", name) == name)
        public = jwt.PyJWK(jwk, algorithms[0]).key
    except LookupError, TypeError, ValueError, jwt.PyJWTError:
        return None
    is_weak = jwk["kty"] == "RSA" and public.key_size < MIN_RSA_BITS
    return None if is_weak or jwk.get("use", "sig") != "sig" else SigningKey(jwk.get("kid"), algorithms, public)


class RemoteKeySource:
    """Fetches keys on first use, after `REFRESH_SECONDS`, and when a token has an unknown key id."""

    def __init__(self, url: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=FETCH_TIMEOUT_SECONDS)
        self._clock, self._lock = clock, threading.Lock()
        self._keys: list[SigningKey] = []
        self._fetched_at = self._attempted_at = float("-inf")

    def __call__(self, key_id: str | None) -> list[SigningKey]:
        age = self._clock() - self._fetched_at
        is_cached = age < MAX_KEY_AGE_SECONDS and any(key_id in (None, key.id) for key in self._keys)
        # A caller whose key is cached does not wait for another thread's fetch.
        if (not is_cached or age > REFRESH_SECONDS) and self._lock.acquire(blocking=not is_cached):
            try:
                self._refresh_keys()
            finally:
                self._lock.release()
        if self._clock() - self._fetched_at >= MAX_KEY_AGE_SECONDS:
            raise KeysUnavailableError
        return self._keys

    def _refresh_keys(self) -> None:
        if self._clock() - self._attempted_at < RETRY_SECONDS:
            return
        self._attempted_at = self._clock()
        try:
            self._keys, self._fetched_at = parse_signing_keys(self._client.fetch_data()), self._attempted_at
        except (jwt.PyJWTError, OSError, ValueError) as error:
            log.warning("keys.unavailable", url=self._client.uri, cause=type(error.__cause__ or error).__name__)
