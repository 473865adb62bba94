"""Search terms as an encrypted URL parameter.

A search posts its form and is redirected to a URL with the encrypted terms. Back and Reload then work, while
histories and access logs hold only ciphertext that is useless without the session's secret.
"""

import hmac
from base64 import urlsafe_b64encode

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from fastapi import Response

from cholewise_services.console.context import PageContext, redirect_to


def redirect_to_search(context: PageContext, path: str, fields: dict[str, str]) -> Response:
    return redirect_to(path, q=_create_cipher(context).encrypt(msgspec.json.encode(fields)).decode())


def load_search(context: PageContext) -> dict[str, str]:
    """Return the fields in the request's `q`, or none if it is absent, invalid or from another session."""
    token = context.request.query_params.get("q", "")
    try:
        return msgspec.json.decode(_create_cipher(context).decrypt(token.encode()), type=dict[str, str])
    except InvalidToken:
        return {}


def _create_cipher(context: PageContext) -> Fernet:
    return Fernet(urlsafe_b64encode(hmac.digest(context.secret.encode(), b"search", "sha256")))
