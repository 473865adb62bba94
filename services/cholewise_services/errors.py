"""Errors that the API and the console map to HTTP statuses."""

from cholewise_model.errors import CholewiseError


class NotFoundError(CholewiseError):
    pass


class ConflictError(CholewiseError):
    """The request is valid, but conflicts with the current state."""


class FilingPendingError(CholewiseError):
    """Messages that were acknowledged before the request are still unfiled, and may change its result."""
