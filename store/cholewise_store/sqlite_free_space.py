"""Zeroes the unused bytes of an SQLite file that is in use: https://sqlite.org/fileformat.html.

`secure_delete` zeroes a deleted row, but not the copies that were left behind when the row moved between pages. No
statement reaches those except VACUUM, which blocks writers throughout, so they are overwritten in the file itself.

A batch holds the write lock and starts once the write-ahead log is fully copied to the file. The file is then the
current state, and no connection can change it. Only bytes that SQLite never interprets are changed, so readers are
unaffected, and so is the file if a batch is interrupted.
"""

import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from cholewise_model.errors import CholewiseError
from cholewise_store.database import Database
from cholewise_store.sqlite_checkpoints import wait_for_checkpoint

BATCH_PAGE_COUNT = 4096
MAX_ATTEMPTS = 40
READER_TIMEOUT_SECONDS = 0.25  # with the write lock held
MIN_PAUSE_SECONDS = 0.01
_MAX_PAGE_COUNT = 2**25  # below it, an overflow page's first byte is 0 or 1, and so is never a b-tree page's type
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}  # by b-tree page type
_TABLE_LEAF = 13
_FILE_HEADER = struct.Struct(">20xB7xII16xI")  # reserved size, page count, first trunk page, auto-vacuum's root page


def zero_free_space(database: Database, connection: sqlite3.Connection) -> bool:
    """Return False if a reader prevented it. `connection` is outside a transaction, and runs the checkpoints."""
    assert database.file
    page_size = _read_pragma(connection, "page_size")
    descriptor = _open_permanently(database.file, database.file.stat().st_ino)
    for _ in range(2):  # a concurrent page split can renumber a page into the range that is already done
        first_page = 2  # page 1 holds only the schema
        while first_page <= _read_pragma(connection, "page_count"):
            pages = range(first_page, first_page + BATCH_PAGE_COUNT)
            if not any(
                _try_zero_pages(database, connection, descriptor, page_size, pages) for _ in range(MAX_ATTEMPTS)
            ):
                return False
            first_page = pages.stop
    return True


@cache
def _open_permanently(file: Path, inode: int) -> int:
    """Return a descriptor that is never closed: closing it would release the locks of this process's connections."""
    return os.open(file, os.O_RDWR)


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


def _try_zero_pages(
    database: Database, connection: sqlite3.Connection, descriptor: int, page_size: int, pages: range
) -> bool:
    with database.acquire_write_lock() as writer:
        started_at = time.monotonic()
        if is_current := wait_for_checkpoint(connection, READER_TIMEOUT_SECONDS):
            for offset, size in list(_iter_unused_ranges(descriptor, page_size, pages)):  # may raise
                if os.pread(descriptor, size, offset).strip(b"\0"):
                    os.pwrite(descriptor, bytes(size), offset)
            # A cached page would be written back with its old bytes. Any commit empties other connections' caches.
            writer.exec_driver_sql("PRAGMA shrink_memory")
            writer.exec_driver_sql(f"PRAGMA user_version={_read_pragma(connection, 'user_version')}")
    pause_seconds = max(MIN_PAUSE_SECONDS, time.monotonic() - started_at)
    os.fsync(descriptor)
    time.sleep(pause_seconds)
    return is_current


def _iter_unused_ranges(descriptor: int, page_size: int, pages: range) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each unused range of `pages`, and of the overflow pages that their cells own."""
    reserved_size, page_count, trunk, auto_vacuum = _FILE_HEADER.unpack(os.pread(descriptor, _FILE_HEADER.size, 0))
    if reserved_size or auto_vacuum or page_count >= _MAX_PAGE_COUNT:
        raise CholewiseError("The file is too large, or has an unusual page format. Add --compact.")

    def read_page(page: int) -> bytes:
        _require_valid(1 < page <= page_count)
        return os.pread(descriptor, page_size, (page - 1) * page_size)

    def get_range(page: int, start: int, end: int = page_size) -> tuple[int, int]:
        _require_valid(start <= end <= page_size)
        return (page - 1) * page_size + start, end - start

    trunks, free_pages = set[int](), set[int]()
    while trunk:
        next_trunk, leaf_count = struct.unpack_from(">II", content := read_page(trunk))
        _require_valid(trunk not in trunks and 8 + 4 * leaf_count <= page_size)
        trunks.add(trunk)
        if trunk in pages:
            yield get_range(trunk, 8 + 4 * leaf_count)
        free_pages.update(filter(pages.__contains__, struct.unpack_from(f">{leaf_count}I", content, 8)))
        trunk = next_trunk
    for page in range(pages.start, min(pages.stop, page_count + 1)):
        if page in free_pages:
            yield get_range(page, 0)
        elif header_size := _HEADER_SIZES.get((content := read_page(page))[0]):
            freeblock, cell_count, content_start = struct.unpack_from(">HHH", content, 1)
            yield get_range(page, header_size + 2 * cell_count, used_start := content_start or 2**16)
            cell_offsets = struct.unpack_from(f">{cell_count}H", content, header_size)
            _require_valid(min(cell_offsets, default=used_start) >= used_start)
            while freeblock:
                _require_valid(used_start <= freeblock <= page_size - 4)
                next_freeblock, size = struct.unpack_from(">HH", content, freeblock)
                yield get_range(page, freeblock + 4, used_start := freeblock + size)
                freeblock = next_freeblock
            for overflow_page, size in _iter_overflows(content, cell_offsets) if content[0] == _TABLE_LEAF else ():
                for _ in range(min(size // (page_size - 4), page_count)):
                    overflow_page = _read_page_number(read_page(overflow_page), 0)
                _require_valid(_read_page_number(read_page(overflow_page), 0) == 0)
                yield get_range(overflow_page, 4 + size % (page_size - 4))


def _require_valid(condition: bool) -> None:
    """Stop at a damaged structure, since its pointers could lead to bytes that are in use."""
    if not condition:
        raise CholewiseError("The database file is damaged, so its free space was not erased. Restore a backup.")


def _iter_overflows(leaf: bytes, cell_offsets: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """Yield the first overflow page and the overflow's size of each cell whose last overflow page is not full."""
    max_local, min_local = len(leaf) - 35, (len(leaf) - 12) * 32 // 255 - 23
    for offset in cell_offsets:
        payload_size, rowid_offset = _read_varint(leaf, offset)
        if payload_size > max_local and min_local + (payload_size - min_local) % (len(leaf) - 4) > max_local:
            yield _read_page_number(leaf, _read_varint(leaf, rowid_offset)[1] + min_local), payload_size - min_local


def _read_page_number(content: bytes, offset: int) -> int:
    return int.from_bytes(content[offset : offset + 4])


def _read_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the value, which is exact if it is under 2**56, and the offset that follows it."""
    value = 0
    for end, byte in enumerate(content[offset : offset + 9], offset + 1):
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, end
    return value, offset + 9
