"""Removes the bytes of deleted rows from the database's files, without holding senders for over a second."""

import sqlite3
import time
from contextlib import closing

from sqlalchemy import Table, cast, func, select, text
from sqlalchemy.dialects.postgresql import REGCLASS

from cholewise_model.errors import CholewiseError
from cholewise_store import online_rewrite
from cholewise_store.database import Database
from cholewise_store.online_rewrite import LONG_READ_MESSAGE, UnsupportedTableError
from cholewise_store.repositories.planner_statistics import PURGED_TABLES, refresh_statistics
from cholewise_store.sqlite_free_space import zero_free_space
from cholewise_store.transaction import Snapshot

MAX_AUTO_COMPACT_BYTES = 32 * 2**20  # rebuilding a larger file or table could block senders for over a second
MAX_ATTEMPTS = 40
RETRY_SECONDS = 0.25  # also the longest wait for readers, during which writers are blocked
_HAS_OLDER_SNAPSHOT = text(
    "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL"
    " AND greatest(age(backend_xmin), age(backend_xid)) >= age(CAST(:xid AS xid)))"
    " OR age(xid(pg_snapshot_xmin(pg_current_snapshot()))) >= age(CAST(:xid AS xid))"
)


def erase_deleted_rows(database: Database, *, compact: bool | None = None) -> None:
    """Erase the deleted rows.

    `compact` says whether to rebuild the file or the tables with writers blocked, rather than erase beside them. By
    default, those up to `MAX_AUTO_COMPACT_BYTES` are rebuilt.
    """
    if not database.file:
        refresh_statistics(database)
        _rewrite_tables(database, compact)
        return
    with closing(
        sqlite3.connect(database.file, timeout=database.timeouts.lock_seconds, isolation_level=None)
    ) as connection:
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA wal_autocheckpoint=0")
        if _should_compact(compact, database.file.stat().st_size):
            connection.execute("VACUUM")
        elif not zero_free_space(database, connection):
            raise CholewiseError(LONG_READ_MESSAGE)
        _truncate_write_ahead_log(connection)


def _should_compact(compact: bool | None, size_bytes: int) -> bool:
    return size_bytes <= MAX_AUTO_COMPACT_BYTES if compact is None else compact


def _truncate_write_ahead_log(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA busy_timeout={RETRY_SECONDS * 1000:.0f}")
    for _ in range(MAX_ATTEMPTS):
        if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            return
        time.sleep(RETRY_SECONDS)  # busy_timeout does not apply while another process runs a checkpoint
    raise CholewiseError(LONG_READ_MESSAGE)


def _rewrite_tables(database: Database, compact: bool | None) -> None:
    with database.read() as snapshot:
        tables = [table for table in PURGED_TABLES if _should_compact(compact, _get_size(snapshot, table))]
        xid = snapshot.execute(text("SELECT CAST(xid(pg_current_xact_id()) AS text)")).scalar_one()
    if tables:
        _wait_for_older_snapshots(database, xid)
    refusals = []
    for table in PURGED_TABLES:
        if table in tables:
            online_rewrite.discard_copy(database, table)
            _compact_table(database, table)
        else:
            try:
                online_rewrite.rewrite_table(database, table)
            except UnsupportedTableError as error:
                refusals.append(str(error))
        online_rewrite.validate_foreign_keys(database, table)
    if refusals:
        causes = "; ".join(refusals)
        raise CholewiseError(f"The purged bytes are still in the files: {causes}. At a quiet time, add --compact.")


def _get_size(snapshot: Snapshot, table: Table) -> int:
    return int(snapshot.execute(select(func.pg_total_relation_size(cast(table.name, REGCLASS)))).scalar_one())


def _wait_for_older_snapshots(database: Database, xid: str) -> None:
    """Wait until every snapshot is later than `xid`, since CLUSTER retains the rows that an older one can see."""
    for _ in range(MAX_ATTEMPTS):
        with database.read() as snapshot:
            if not snapshot.execute(_HAS_OLDER_SNAPSHOT.bindparams(xid=xid)).scalar_one():
                return
        time.sleep(RETRY_SECONDS)
    raise CholewiseError(LONG_READ_MESSAGE)


def _compact_table(database: Database, table: Table) -> None:
    for _ in range(MAX_ATTEMPTS):
        started_at = time.monotonic()
        with database.read() as snapshot:
            is_rewritten = snapshot.execute(select(func.compact_table(cast(table.name, REGCLASS)))).scalar_one()
        time.sleep(min(1, time.monotonic() - started_at))  # so that a sender does not wait for two tables
        if is_rewritten:
            return
    raise CholewiseError(LONG_READ_MESSAGE)
