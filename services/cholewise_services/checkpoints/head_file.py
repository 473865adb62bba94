"""The head file: the latest checkpoint, signed again and stored beside the key instead of in the checkpoint directory.

Every checkpoint stays valid, so the directory alone cannot show that its newest files were deleted. The head file
shows it, and whoever can change that file can also replace the key.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import structs

from cholewise_services.checkpoints import signing
from cholewise_services.checkpoints.atomic_files import create_temporary_path, replace_file
from cholewise_services.checkpoints.signing import Checkpoint
from cholewise_store.database import Database


class HeadFile:
    def __init__(self, key_file: Path, data_dir: Path, database: Database) -> None:
        # Relative to the key, which several databases may share, so that the name survives a move of both.
        location = os.path.relpath(database.file, key_file.parent) if database.file else database.server_url
        name = ".head-" + sha256(os.fsencode(f"{key_file.name} {location}")).hexdigest()[:16]
        self._key_file = key_file
        self._paths = key_file.with_name(name), data_dir / name  # the second, if the key is on a read-only volume

    def read_checkpoint(self) -> Checkpoint | None:
        heads = filter(None, map(_read_head, self._paths))
        return max(heads, key=lambda head: (head.generation, head.position), default=None)

    def is_original(self, head: Checkpoint) -> bool:
        """Return whether `head` is in the file that it was written to. A copy may be older than the original."""
        return any(_read_head(path) == head and head.note == _describe_inode(path) for path in self._paths)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        head = self.read_checkpoint()
        if head and (head.generation, head.hash) == (checkpoint.generation, checkpoint.hash) and self.is_original(head):
            return
        for path in self._paths:
            with suppress(OSError), create_temporary_path(path.parent) as temporary_path:
                temporary_path.touch()
                head = structs.replace(checkpoint, kind="head", note=_describe_inode(temporary_path))
                head = head.sign_with_key(signing.read_private_key(self._key_file))
                temporary_path.write_bytes(signing.encode_checkpoint(head))
                replace_file(temporary_path, path)
                return


def _read_head(path: Path) -> Checkpoint | None:
    with suppress(OSError, ValueError):
        if (head := signing.read_checkpoint(path)).kind == "head" and head.has_valid_signature():
            return head
    return None


def _describe_inode(path: Path) -> str:
    return f"inode {path.stat().st_ino}"
