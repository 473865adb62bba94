"""The address under which clients reach the service."""

from fastapi import Request


def get_public_url(request: Request) -> str:
    """Return the trust file's `public_url`, or else the address that was called."""
    return str(request.app.state.trust.public_url or request.base_url).rstrip("/")
