"""Copies a database that is in use, and prepares a copy for restoring."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, delete, func, inspect, select

from cholewise_model.errors import CholewiseError
from cholewise_store.database import Database
from cholewise_store.schema import metadata, problems, sessions
from cholewise_store.transaction import Snapshot, Transaction


def copy_file(source: Path, target: Path) -> None:
    """Copy `source` with SQLite's online backup in one step, which reads one snapshot and does not block writers."""
    try:
        _copy_snapshot(source, target, "ro", "NORMAL")
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
            raise
        # The disk has no space for the log's index, so no process has the database open. This mode needs no index file.
        _copy_snapshot(source, target, "rw", "EXCLUSIVE")


def _copy_snapshot(source: Path, target: Path, access_mode: str, locking_mode: str) -> None:
    with (
        closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode={access_mode}", uri=True)) as source_connection,
        closing(sqlite3.connect(target)) as target_connection,
    ):
        source_connection.execute(f"PRAGMA locking_mode={locking_mode}")
        source_connection.execute("PRAGMA schema_version")  # raises on a lock, which `backup` would wait for forever
        source_connection.backup(target_connection)


def disable_write_ahead_log(file: Path) -> None:
    """Merge the write-ahead log into `file`, so that it can be moved alone and read from a read-only disk."""
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA journal_mode=DELETE")


def copy_rows(source: Snapshot, target: Connection) -> None:
    """Copy every row from `source` into the empty tables of `target`. Either may be SQLite or PostgreSQL."""
    postgresql = target.dialect.name == "postgresql"
    if postgresql:  # otherwise the server would keep every row's foreign keys in memory until the commit
        target.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")
        target.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    transaction = Transaction(target, "")
    for table in metadata.sorted_tables:
        page_size = 50 if "raw" in table.c else 2000
        rows: Any
        with source.execute(select(table).order_by(*table.primary_key).execution_options(yield_per=page_size)) as rows:
            for partition in rows.partitions(page_size):
                for row in partition:
                    transaction.insert(table, tuple(row))
                transaction.flush()
    if postgresql:
        sequence = func.pg_get_serial_sequence(problems.name, "id")
        target.execute(select(func.setval(sequence, func.max(problems.c.id))))


def require_no_tables(connection: Connection) -> None:
    if {*metadata.tables, "alembic_version"}.intersection(inspect(connection).get_table_names()):
        raise CholewiseError("The database has tables already, and a restore never overwrites. Create an empty one.")


def replace_triggers(target: Database, template: Database) -> None:
    """Replace every trigger of the SQLite database `target` with those of `template`."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
    with template.read() as snapshot, target.acquire_write_lock() as connection:
        for name, _ in connection.exec_driver_sql(query).all():
            connection.exec_driver_sql(f"DROP TRIGGER {connection.dialect.identifier_preparer.quote_identifier(name)}")
        for _, sql in snapshot.connection.exec_driver_sql(query).all():
            connection.exec_driver_sql(sql)


def delete_sessions(transaction: Transaction) -> None:
    transaction.execute(delete(sessions))
