import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cholewise_model.errors import CholewiseError
from cholewise_store import sqlite_free_space
from cholewise_store.database import Database
from cholewise_store.erasure import erase_deleted_rows


def insert_rows(database, keys, rng, prefix):
    with database.acquire_write_lock() as connection:
        rows = [(key, f"{prefix}{key:08}" * rng.choice([1, 5, 20, 700])) for key in keys]
        connection.exec_driver_sql("INSERT INTO items VALUES (?, ?)", rows)


@pytest.fixture
def database(tmp_path):
    """Yield a database with stale copies of deleted rows, as a connection without `secure_delete` leaves them."""
    with closing(Database(tmp_path / "test.db")) as opened:
        with opened.acquire_write_lock() as connection:
            connection.exec_driver_sql("CREATE TABLE items (key INTEGER PRIMARY KEY, value TEXT)")
            connection.exec_driver_sql("CREATE INDEX items_by_value ON items (substr(value, 1, 12))")
        rng = random.Random(1)
        keys = rng.sample(range(10**6), 2000)
        for start in range(0, len(keys), 100):
            insert_rows(opened, keys[start : start + 100], rng, "GONE" if start % 200 else "KEPT")
        with opened.acquire_write_lock() as connection:
            connection.exec_driver_sql("DELETE FROM items WHERE value LIKE 'GONE%'")
        with closing(sqlite3.connect(opened.file)) as connection:
            connection.executescript(
                "PRAGMA secure_delete=OFF;"
                "CREATE TABLE dropped AS SELECT replace(value, 'KEPT', 'GONE') AS value FROM items;"
                "DROP TABLE dropped;"  # the next rows reuse its pages, and have overflows of many lengths
                "INSERT INTO items SELECT -key, hex(zeroblob(2000 + key % 4000)) FROM items WHERE key > 800000;"
                "PRAGMA wal_checkpoint(TRUNCATE)"
            )
        yield opened


def test_free_space_is_zeroed_beside_a_writer_and_no_row_changes(database, monkeypatch):
    def list_rows():
        with database.read() as snapshot:
            return snapshot.connection.exec_driver_sql("SELECT * FROM items WHERE key < 1000000").all()

    def write_until_stopped():
        rng, row_count = random.Random(2), 0
        while not stop.wait(0.002):
            insert_rows(other, range(10**6 + row_count, 10**6 + row_count + 2), rng, "LIVE")
            row_count += 2
        return row_count

    monkeypatch.setattr(sqlite_free_space, "BATCH_PAGE_COUNT", 100)
    expected_rows, stop = list_rows(), threading.Event()
    with closing(Database(database.file)) as other, ThreadPoolExecutor() as pool:
        written = pool.submit(write_until_stopped)
        try:
            erase_deleted_rows(database, compact=False)
        finally:
            stop.set()
    with database.read() as snapshot:
        assert snapshot.connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        row_count = snapshot.connection.exec_driver_sql("SELECT count(*) FROM items").scalar()
    assert (list_rows(), row_count) == (expected_rows, len(expected_rows) + written.result())
    database.close()
    assert database.file.read_bytes().count(b"GONE") == 0


def test_nothing_is_zeroed_while_a_reader_needs_an_older_state(database, monkeypatch):
    monkeypatch.setattr(sqlite_free_space, "MAX_ATTEMPTS", 1)
    with database.read() as snapshot:
        execute = snapshot.connection.exec_driver_sql
        assert execute("SELECT count(*) FROM items").scalar()
        with database.acquire_write_lock() as connection:
            connection.exec_driver_sql("DELETE FROM items")
        with pytest.raises(CholewiseError, match="A long read"):
            erase_deleted_rows(database, compact=False)
        assert execute("SELECT count(*) FROM items WHERE value LIKE 'KEPT%'").scalar() == 1000


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
def test_random_histories_keep_every_row_and_lose_every_deleted_one(tmp_path, page_size):
    rng, file = random.Random(page_size), tmp_path / "test.db"
    with closing(sqlite3.connect(file, isolation_level=None)) as connection, closing(Database(file)) as database:
        connection.executescript(
            f"PRAGMA page_size={page_size}; PRAGMA journal_mode=WAL; PRAGMA secure_delete=OFF; PRAGMA synchronous=OFF;"
            "CREATE TABLE items (key INTEGER PRIMARY KEY, value BLOB); CREATE TABLE empty (value);"
            "CREATE INDEX items_by_value ON items (substr(value, 1, 20))"
        )
        expected_rows = {}
        for round_index in range(3):
            for _ in range(200):
                # Sizes around each overflow threshold, of bytes that resemble page types, with varints of each length.
                size = max(0, rng.choice([0, 0, 0, 1, 2, 3]) * (page_size - 4) + rng.randint(-60, 90))
                key, is_kept = rng.choice([-1, 1]) * rng.getrandbits(rng.randint(20, 63)), rng.random() < 0.5
                value = ((b"\2\5\n\r" if is_kept else b"GONE") * size)[:size]
                connection.execute("INSERT INTO items VALUES (?, ?)", (key, value))
                expected_rows[key] = value
            deleted_keys = [key for key, value in expected_rows.items() if b"GONE" in value]
            connection.executemany("DELETE FROM items WHERE key = ?", [(key,) for key in deleted_keys])
            expected_rows = {key: value for key, value in expected_rows.items() if key not in deleted_keys}
            if round_index:  # the first round's free pages are reused first
                erase_deleted_rows(database, compact=False)
                assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                assert dict(connection.execute("SELECT * FROM items")) == expected_rows
    assert file.read_bytes().count(b"GONE") == 0


@pytest.mark.parametrize("damage", ["freelist cycle", "content start", "overflow pointer"])
def test_damaged_file_is_refused_and_not_damaged_further(tmp_path, damage):
    file = tmp_path / "test.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE items (value); CREATE TABLE dropped (value);"
            "INSERT INTO items VALUES (randomblob(4070)); DROP TABLE dropped"
        )
    content = bytearray(file.read_bytes())  # page 2 is the leaf, and page 3 the freelist's trunk
    offset, value = {
        "freelist cycle": (2 * 4096, b"\0\0\0\3"),
        "content start": (4096 + 5, b"\x10\0"),
        "overflow pointer": (2 * 4096 - 4, b"\0\0\0\2"),
    }[damage]
    content[offset : offset + len(value)] = value
    file.write_bytes(content)
    with closing(Database(file)) as database, pytest.raises(CholewiseError, match="damaged"):
        erase_deleted_rows(database, compact=False)
    assert file.read_bytes() == content
