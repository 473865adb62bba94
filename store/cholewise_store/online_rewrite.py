"""Rewrites a PostgreSQL table beside its writers, with the functions of revision 0008's `r0008_online_rewrite.sql`."""

import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Table, cast, exc, func, select
from sqlalchemy.dialects.postgresql import OID
from sqlalchemy.sql.functions import Function

from cholewise_model.errors import CholewiseError
from cholewise_store.database import Database
from cholewise_store.repositories.planner_statistics import PURGED_TABLES

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.05, 5
LONG_READ_MESSAGE = "A long read kept the purged bytes in the files. Run this again when it has ended."
_NO_LOCK_SQL = "SELECT"  # the functions take their own locks
_FEATURE_NOT_SUPPORTED, _RAISE_EXCEPTION, _DEPENDENT_OBJECTS_EXIST = "0A000", "P0001", "2BP01"


class UnsupportedTableError(CholewiseError):
    """The table has an operator's addition, such as a view, that replacing it would drop."""


def rewrite_table(database: Database, table: Table) -> None:
    """Replace `table` with a copy of its live rows. Call `validate_foreign_keys` afterwards."""
    try:
        old_oid = _call_until_granted(database, func.start_rewrite(table.name))
        step = func.nullif(func.advance_rewrite(table.name, cast(old_oid, OID)), "blocked")
        while _call_until_granted(database, step) != "done":
            pass
    except BaseException:
        with suppress(CholewiseError):  # the next purge or migration drops the copy otherwise
            _call_until_granted(database, func.discard_rewrite(table.name), database.timeouts.response_seconds)
        raise


def discard_copy(database: Database, table: Table) -> None:
    """Drop the copy that an interrupted rewrite of `table` left, if there is one."""
    _call_until_granted(database, func.discard_rewrite(table.name))


def validate_foreign_keys(database: Database, table: Table) -> None:
    _call_until_granted(database, func.validate_foreign_keys(table.name))


def drop_all_copies(connection: Connection) -> None:
    """Drop the copies and their triggers, which a change to the tables could break. `connection` is the owner's."""
    names = ", ".join(f"cholewise_copy_of_{table.name}" for table in PURGED_TABLES)
    connection.exec_driver_sql(f"DROP TABLE IF EXISTS {names}")


def _call_until_granted(database: Database, call: Function[Any], timeout_seconds: float | None = None) -> Any:
    """Return the first true result of `call`. The pauses grow, since each attempt can block writers briefly."""
    deadline = time.monotonic() + (timeout_seconds or database.timeouts.statement_seconds)
    pause_seconds = MIN_RETRY_SECONDS
    while True:
        started_at = time.monotonic()
        if result := _call_function(database, call):
            return result
        if time.monotonic() > deadline:
            raise CholewiseError(LONG_READ_MESSAGE)
        time.sleep(max(pause_seconds, min(1, 2 * (time.monotonic() - started_at))))
        pause_seconds = min(MAX_RETRY_SECONDS, 1.5 * pause_seconds)


def _call_function(database: Database, call: Function[Any]) -> Any:
    try:
        with database.acquire_write_lock(_NO_LOCK_SQL) as connection:
            return connection.execute(select(call)).scalar_one()
    except exc.DBAPIError as error:
        sqlstate, cause = getattr(error.orig, "sqlstate", None), str(error.orig).partition("\n")[0]
        if sqlstate in (_FEATURE_NOT_SUPPORTED, _DEPENDENT_OBJECTS_EXIST):
            raise UnsupportedTableError(cause) from None
        if sqlstate == _RAISE_EXCEPTION:
            raise CholewiseError(f"The purged bytes are still in the files: {cause}. Run this again.") from None
        raise
