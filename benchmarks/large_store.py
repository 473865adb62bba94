"""Enlarges an SQLite store by copying its rows, which is much faster than sending more messages."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

_TABLES = (
    *("audit", "messages", "message_visits", "problems", "encounters"),
    *("observations", "advice", "servings", "decisions", "outcomes"),
)
_ID_COLUMNS = ("id", "encounter_id", "advice_id", "message_id", "replaces", "merged_into", "observation_id")
_NUMBER_COLUMNS = ("mrn", "visit", "profile", "search_text")
_UNIQUE_TEXT_COLUMNS = ("fingerprint", "control_id")


def multiply_rows(database: Path, copy_count: int) -> None:
    """Make `copy_count` copies of each patient, whose numbers must contain `SIM0`. Audit hashes become invalid."""
    template = Path(shutil.copy(database, database.with_name("template.db")))
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        execute = connection.execute
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        execute("ATTACH ? AS template", [str(template)])
        (id_count,) = execute("SELECT max(id) FROM audit").fetchone()
        for table in _TABLES:
            names = [row[1] for row in execute(f"PRAGMA table_info({table})")]
            for copy in range(1, copy_count):
                columns = ", ".join(_build_copy_expression(name, copy, id_count) for name in names)
                execute(f"INSERT INTO main.{table} SELECT {columns} FROM template.{table}")
        execute("UPDATE main.problem_checks SET position = (SELECT max(id) FROM main.audit)")  # as `serve` keeps it
        execute("PRAGMA main.journal_mode=WAL")
    template.unlink()
    os.sync()  # or the first measurement would wait for gigabytes to reach the disk


def _build_copy_expression(column: str, copy: int, id_count: int) -> str:
    """Return the SQL for `column` that gives each `copy` its own ids and patient numbers."""
    if column in _ID_COLUMNS:
        return f"{column} + {copy * id_count}"
    if column in _NUMBER_COLUMNS:
        prefix = "sim" if column == "search_text" else "SIM"
        return f"replace({column}, '{prefix}0', '{prefix}{copy:03}0')"
    return f"'~{copy:03}' || {column}" if column in _UNIQUE_TEXT_COLUMNS else column
