import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cholewise_store import sqlite, sqlite_checkpoints
from cholewise_store.database import Database

LOG_LIMIT = 64 * 2**10


@pytest.fixture
def database(tmp_path, monkeypatch):
    for module in (sqlite, sqlite_checkpoints):
        monkeypatch.setattr(module, "MAX_LOG_BYTES", LOG_LIMIT)
    monkeypatch.setattr(sqlite_checkpoints, "PAUSE_SECONDS", 0)
    with closing(Database(tmp_path / "test.db")) as opened:
        with opened.acquire_write_lock() as connection:
            connection.exec_driver_sql("CREATE TABLE items (value BLOB)")
        yield opened


def insert_rows(database, row_count, size=8000):
    for _ in range(row_count):
        with database.acquire_write_lock() as connection:
            connection.exec_driver_sql("INSERT INTO items VALUES (randomblob(?))", (size,))


def is_write_locked(file):
    with closing(sqlite3.connect(file, timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def test_log_is_emptied_beside_concurrent_writers(database):
    with closing(Database(database.file)) as other, ThreadPoolExecutor(2) as pool:
        list(pool.map(insert_rows, (database, other), (100, 100)))
    for _ in range(2):  # the first commit may start the last checkpoint, and the second then reuses the log
        database._checkpointer.join()
        insert_rows(database, 1)
    database._checkpointer.join()
    assert database.file.with_name("test.db-wal").stat().st_size < 2 * LOG_LIMIT
    with closing(sqlite3.connect(database.file)) as connection:
        assert connection.execute("SELECT count(*) FROM items").fetchone() == (202,)
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(("has_fix", "expected"), [(False, [True]), (True, [False, False, True])])
def test_checkpoint_runs_without_the_write_lock_only_if_sqlite_has_the_fix(database, monkeypatch, has_fix, expected):
    original, lock_states = sqlite_checkpoints._run_checkpoint, []

    def run_checkpoint(connection):
        lock_states.append(is_write_locked(database.file))
        return original(connection)

    monkeypatch.setattr(sqlite_checkpoints, "HAS_WAL_RESET_FIX", has_fix)
    monkeypatch.setattr(sqlite_checkpoints, "_run_checkpoint", run_checkpoint)
    insert_rows(database, 1, size=5 * 2**20)  # over SQLite's own threshold
    database._checkpointer.join()
    assert lock_states == expected
    assert database.file.stat().st_size > 5 * 2**20


def test_long_read_does_not_block_writers(database):
    with database.read() as snapshot:
        count_sql = "SELECT count(*) FROM items"
        assert snapshot.connection.exec_driver_sql(count_sql).scalar() == 0
        insert_rows(database, 20)
        assert snapshot.connection.exec_driver_sql(count_sql).scalar() == 0
