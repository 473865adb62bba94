"""Signed lists of purged messages in the checkpoint directory, from which a restore repeats later purges.

A list is a `Checkpoint` at its last tombstone. Its `note` names each message by a prefix of its audit event's hash,
which holds no patient data and, unlike an id, is never reused after a restore.
"""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import structs

from cholewise_services.checkpoints import signing
from cholewise_services.checkpoints.atomic_files import write_new_file
from cholewise_services.checkpoints.signing import Checkpoint
from cholewise_store.repositories import checkpoints
from cholewise_store.transaction import Snapshot

PREFIX_LENGTH = 24
MAX_MESSAGE_COUNT = 30_000  # in one file, which keeps it under `signing.MAX_FILE_BYTES`
_FILE_NAME = re.compile(r"(\d{12})-([0-9a-f]+)-([0-9a-f]+)\.purge")


def write_new_lists(snapshot: Snapshot, directory: Path, head: Checkpoint, key_file: Path) -> None:
    """List the messages that were purged after the last list with this key, location and audit log."""
    key = signing.read_private_key(key_file)
    source = sha256(f"{signing.format_public_key(key.public_key())} {head.database}".encode()).hexdigest()[:8]
    names = filter(None, (_FILE_NAME.fullmatch(file.name) for file in directory.iterdir()))
    ends = [(int(name[1]), name[2]) for name in names if name[3] == source]
    hashes = checkpoints.map_event_hashes(snapshot, [position for position, _ in ends])
    position = max((end for end, prefix in ends if hashes.get(end, "").startswith(prefix)), default=0)
    while rows := checkpoints.list_purged_messages(snapshot, position, MAX_MESSAGE_COUNT):
        position, note = rows[-1][0], " ".join(event_hash[:PREFIX_LENGTH] for _, event_hash in rows)
        end_hash = checkpoints.map_event_hashes(snapshot, [position])[position]
        unsigned = structs.replace(head, kind="purge", position=position, hash=end_hash, note=note, revoked=())
        content = signing.encode_checkpoint(unsigned.sign_with_key(key))
        with suppress(FileExistsError):
            write_new_file(directory / f"{position:012}-{end_hash[:16]}-{source}.purge", content)


def read_lists(directory: Path, database_ids: set[str], trusted_keys: set[str]) -> tuple[set[str], int]:
    """Return the hash prefixes listed for `database_ids`, and the number of files that are damaged or untrusted."""
    prefixes, ignored_count = set[str](), 0
    for file in directory.glob("*.purge"):
        try:
            purge_list = signing.read_checkpoint(file)
        except ValueError:
            ignored_count += 1
            continue
        if purge_list.database in database_ids:  # a copy that shares the directory may have been purged further
            is_valid = purge_list.kind == "purge" and purge_list.is_trusted(trusted_keys)
            prefixes.update(purge_list.note.split() if is_valid else ())
            ignored_count += not is_valid
    return prefixes, ignored_count


def find_listed_messages(snapshot: Snapshot, prefixes: set[str]) -> list[int]:
    rows = checkpoints.iter_message_event_hashes(snapshot) if prefixes else ()
    return [message_id for message_id, event_hash in rows if event_hash[:PREFIX_LENGTH] in prefixes]
