"""Atomic creation of private files. Only `replace_file` overwrites an existing one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

TEMPORARY_PREFIX = ".unfinished-"


@contextmanager
def create_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield a path in a private temporary directory under `directory`, and so on the same file system."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory) as temporary_directory:
        yield Path(temporary_directory, "draft")


def publish_file(temporary_path: Path, target: Path) -> None:
    """Durably link `temporary_path` as `target`. Raise `FileExistsError` if `target` exists, even in a race."""
    temporary_path.chmod(0o600)
    _sync_path(temporary_path)
    target.hardlink_to(temporary_path)
    _sync_path(target.parent)


def write_new_file(target: Path, content: bytes) -> None:
    with create_temporary_path(target.parent) as temporary_path:
        temporary_path.write_bytes(content)
        publish_file(temporary_path, target)


def replace_file(temporary_path: Path, target: Path) -> None:
    """Durably rename `temporary_path` to `target`."""
    temporary_path.chmod(0o600)
    _sync_path(temporary_path)
    temporary_path.replace(target)
    _sync_path(target.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
