"""Translation of database driver errors, whose text can quote patient data."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exc

from cholewise_model.errors import CholewiseError


class StoreError(CholewiseError):
    """The database rejected an operation. The message contains no patient data."""


def get_driver_errors() -> tuple[type[Exception], ...]:
    """Return the base error of each loaded driver. psycopg is not imported here, since SQLite does not need it."""
    psycopg = sys.modules.get("psycopg")
    return sqlite3.Error, exc.DBAPIError, *([psycopg.Error] if psycopg else [])


@contextmanager
def translate_errors(message: str) -> Iterator[None]:
    """Raise a driver error as `StoreError`, with `message` and SQLite's text or PostgreSQL's error class."""
    try:
        yield
    except get_driver_errors() as error:
        cause = getattr(error, "orig", error)
        raise StoreError(f"{message}: {cause if isinstance(cause, sqlite3.Error) else type(cause).__name__}.") from None
