"""The checkpoint directory: reading, writing and pruning signed checkpoints.

Each checkpoint is one atomically created file, so processes can share a directory without a lock. A checkpoint signed
by any key can fail a verification. Only one signed by a trusted key counts as coverage or starts a generation.

The first signature is recorded in the audit log and beside the key, so that deleting the directory is detected.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from operator import attrgetter
from pathlib import Path

import structlog
from msgspec import Struct

from cholewise_model.errors import CholewiseError
from cholewise_services.checkpoints import purge_lists, signing
from cholewise_services.checkpoints.atomic_files import write_new_file
from cholewise_services.checkpoints.head_file import HeadFile
from cholewise_services.checkpoints.signing import Checkpoint, CheckpointKind
from cholewise_store.database import Database
from cholewise_store.repositories import configuration, derived_rows
from cholewise_store.repositories.checkpoints import find_first_event_hash, list_revoked_token_ids, map_event_hashes
from cholewise_store.transaction import Snapshot

log = structlog.get_logger()
RETAINED_ROUTINE_COUNT = 8
RETAINED_BACKUP_COUNT = 60
_SIGNING_STARTED = "checkpoints.started"
_get_position = attrgetter("position")


class CheckpointMismatchError(CholewiseError):
    """The audit log contradicts a checkpoint."""


class CheckpointSet(Struct, frozen=True):
    """The checkpoints of one database."""

    applicable: list[Checkpoint]  # those of the current generation, by position
    restarts: list[Checkpoint]
    trusted_keys: set[str]
    unreadable_file_count: int
    was_signed: bool  # the log was signed before; evaluated only if no trusted checkpoint names its location
    head: Checkpoint | None  # from the head file, unless its generation has ended; it never counts as coverage
    revoked_token_ids: set[int]  # listed by a checkpoint of any generation

    @property
    def constraints(self) -> list[Checkpoint]:
        """The checkpoints that the audit log must match, by position."""
        return sorted([*self.applicable, self.head], key=_get_position) if self.head else self.applicable

    @property
    def latest(self) -> Checkpoint | None:
        """The checkpoint with the highest position among those validly signed by a trusted key."""
        return next((entry for entry in reversed(self.applicable) if entry.is_trusted(self.trusted_keys)), None)

    def find_mismatch(self, snapshot: Snapshot, up_to: int | None = None) -> str | None:
        """Describe the first checkpoint, up to position `up_to`, that is altered or differs from its stored hash.

        Without `up_to`, a log that was signed must also have a trusted checkpoint.
        """
        if (
            up_to is None
            and self.was_signed
            and not self.latest
            and not self._find_difference(snapshot, self.applicable)
        ):
            cause = "none is signed by a trusted key" if self.applicable else "they are missing"
            return f"checkpoints of this trail were signed, but {cause}, so a rollback cannot be ruled out"
        return self._find_difference(snapshot, [e for e in self.constraints if up_to is None or e.position <= up_to])

    def _find_difference(self, snapshot: Snapshot, checkpoints: list[Checkpoint]) -> str | None:
        stored_hashes = map_event_hashes(snapshot, [entry.position for entry in checkpoints])
        for checkpoint in checkpoints:
            position = checkpoint.position
            if not checkpoint.has_valid_signature():
                return f"the checkpoint {format_file_name(checkpoint)} was altered"
            if position not in stored_hashes:
                missing = min(position, snapshot.get_chain_head()[0] + 1)
                return f"audit event {missing} is missing: a checkpoint saw {self.constraints[-1].position} events"
            if stored_hashes[position] != checkpoint.hash:
                return f"audit event {position} differs from its checkpoint: the chain was rewritten at or before it"
        return None


class CheckpointStore:
    def __init__(
        self,
        database: Database,
        data_dir: Path,
        directory: Path | None = None,
        key_file: Path | None = None,
        public_keys: Path | None = None,
    ) -> None:
        self.database, self.public_keys = database, public_keys
        self.directory = (directory or data_dir / "checkpoints").expanduser()
        self.key_file = (key_file or data_dir / "checkpoint.key").expanduser()
        # A relative path stays valid when a data directory is moved or copied with its checkpoints.
        file = database.file
        self.database_id = os.path.relpath(file.resolve(), self.directory.resolve()) if file else database.server_url
        self.head_file = HeadFile(self.key_file, data_dir, database)
        self._last: Checkpoint | None = None  # still applies in this process if the directory is emptied
        self._is_signing_recorded = False

    @contextmanager
    def open_snapshot(self, copy: Database | None = None) -> Iterator[tuple[Snapshot, CheckpointSet]]:
        """Yield a snapshot of the database, or of its `copy`, and the checkpoints that apply to it."""
        head = self.head_file.read_checkpoint()  # before the snapshot, like the others, so that none is newer than it
        loaded, unreadable_count = self._load_checkpoints()
        keys, was_signed = self._load_trusted_keys(), False
        if not any(entry.database == self.database_id and entry.is_trusted(keys) for entry in loaded):
            with (copy or self.database).read() as snapshot:
                was_signed = self._get_marker_path(snapshot).exists() or _has_signing_record(snapshot)
            # Another process may have just signed for the first time.
            (loaded, unreadable_count), keys = self._load_checkpoints(), self._load_trusted_keys()
        with (copy or self.database).read() as snapshot:
            matching = [entry for entry in loaded if entry.database == self.database_id]
            matching = matching or _match_moved_database(snapshot, loaded)
            trusted = [entry for entry in matching if entry.is_trusted(keys)]
            generation = max((entry.generation for entry in trusted or matching), default=0)
            applicable = sorted((entry for entry in matching if entry.generation >= generation), key=_get_position)
            restarts = sorted((entry for entry in matching if entry.kind == "restart"), key=attrgetter("generation"))
            revoked = {token_id for entry in filter(None, (*matching, head)) for token_id in entry.revoked}
            head = head if head and head.generation >= generation else None
            yield snapshot, CheckpointSet(applicable, restarts, keys, unreadable_count, was_signed, head, revoked)

    def write_checkpoint(self, kind: CheckpointKind = "routine", note: str = "") -> Checkpoint | None:
        """Sign the chain head and return the checkpoint, or None if `kind` is routine and the head is already signed.

        Raise `CheckpointMismatchError` if the log contradicts a checkpoint, unless `kind` is restart.
        """
        checkpoint = self._sign_head(kind, note)
        if self._is_signing_recorded:
            return checkpoint
        # Recorded after the signature, so that a crash between the two does not look like a deleted directory.
        with self.database.read() as snapshot:
            marker_path, has_record = self._get_marker_path(snapshot), _has_signing_record(snapshot)
        with suppress(OSError):  # it exists, or the key is on a read-only volume
            write_new_file(marker_path, b"")
        if not has_record:
            self.database.write(lambda transaction: transaction.append_audit_event("service", _SIGNING_STARTED))
            superseded, checkpoint = checkpoint, self._sign_head("routine", "")
            if superseded and checkpoint and kind == "routine":
                self._delete_checkpoint(superseded)
        self._is_signing_recorded = True
        return checkpoint

    def try_write_checkpoint(self) -> None:
        """Sign the chain head if this process has a key. A failure is only logged, since a service signs it later."""
        try:
            if self.key_file.exists():
                self.write_checkpoint()
        except (CheckpointMismatchError, OSError) as error:
            log.warning("checkpoint.failed", why=str(error))

    def _get_marker_path(self, snapshot: Snapshot) -> Path:
        """Return the file whose existence says that the log was signed, even if it is rolled back to before that."""
        origin = sha256(str(find_first_event_hash(snapshot)).encode()).hexdigest()[:16]
        return self.key_file.with_name(f".signed-{origin}")

    def _sign_head(self, kind: CheckpointKind, note: str) -> Checkpoint | None:
        self.create_key_and_directory()
        with self.open_snapshot() as (snapshot, existing):
            if kind != "restart" and (mismatch := existing.find_mismatch(snapshot)):
                raise CheckpointMismatchError(mismatch)
            (position, head_hash), origin = snapshot.get_chain_head(), find_first_event_hash(snapshot) or ""
            revoked = tuple(list_revoked_token_ids(snapshot))
        if not position:
            raise CheckpointMismatchError("the trail is empty")
        latest = existing.latest
        if kind == "routine" and latest and (latest.position, latest.database) == (position, self.database_id):
            self._save_checkpoint(latest)
            return None
        generation = max((entry.generation for entry in existing.constraints), default=0) + (kind == "restart")
        now = self.database.clock()
        unsigned = Checkpoint(self.database_id, origin, generation, kind, position, head_hash, now, note, revoked)
        checkpoint = unsigned.sign_with_key(signing.read_private_key(self.key_file))
        self._save_checkpoint(checkpoint)
        candidates = [entry for entry in (*existing.applicable, checkpoint) if entry.database == self.database_id]
        for prunable in select_prunable(candidates):
            self._delete_checkpoint(prunable)
        return checkpoint

    def _delete_checkpoint(self, checkpoint: Checkpoint) -> None:
        with suppress(OSError):  # another process deleted it, or the directory is append-only
            (self.directory / format_file_name(checkpoint)).unlink()

    def start_generation(self, actor: str, reason: str) -> None:
        """Accept the audit log as it is. `reason` is recorded in the log and reported by every later verification."""
        with self.open_snapshot() as (snapshot, existing):
            note = f"{reason} ({existing.find_mismatch(snapshot) or 'no checkpoint objected'})"
        self.create_key_and_directory()
        action = "checkpoints.restarted"
        self.database.write(lambda transaction: transaction.append_audit_event(actor, action, detail=note))
        self.write_checkpoint("restart", note)

    def create_key_and_directory(self) -> None:
        signing.create_key(self.key_file)
        self.directory.mkdir(0o700, parents=True, exist_ok=True)

    def _save_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._last = checkpoint
        if not (file := self.directory / format_file_name(checkpoint)).exists():
            with suppress(FileExistsError):
                write_new_file(file, signing.encode_checkpoint(checkpoint))
        with self.database.read() as snapshot:
            purge_lists.write_new_lists(snapshot, self.directory, checkpoint, self.key_file)
        self.head_file.write_checkpoint(checkpoint)

    def _load_checkpoints(self) -> tuple[list[Checkpoint], int]:
        """Return the checkpoints in the directory and the number of files that could not be decoded."""
        checkpoints, unreadable_count = {self._last} if self._last else set(), 0
        # `glob` would treat an unreadable directory as empty; `iterdir` raises.
        for file in self.directory.iterdir() if self.directory.exists() else ():
            if file.suffix == ".json":
                try:
                    checkpoints.add(signing.read_checkpoint(file))
                except FileNotFoundError:  # pruned since the listing
                    continue
                except ValueError:
                    unreadable_count += 1
        return list(checkpoints), unreadable_count

    def _load_trusted_keys(self) -> set[str]:
        keys = signing.read_public_keys(self.public_keys) if self.public_keys else set()
        if os.access(self.key_file, os.R_OK):
            keys.add(signing.format_public_key(signing.read_private_key(self.key_file).public_key()))
        elif not keys and (public_key_file := signing.get_public_key_path(self.key_file)).exists():
            keys = signing.read_public_keys(public_key_file)
        return keys


def _has_signing_record(snapshot: Snapshot) -> bool:
    # Release 0.1.0 recorded no such event. Its stores have advice only if `serve` ran, which signs when it starts.
    if configuration.is_from_first_release(snapshot) and derived_rows.has_advice(snapshot):
        return True
    return derived_rows.has_event(snapshot, _SIGNING_STARTED)


def format_file_name(checkpoint: Checkpoint) -> str:
    prefix, suffix = (sha256(text.encode()).hexdigest()[:8] for text in (checkpoint.database, checkpoint.signature))
    return f"{prefix}-{checkpoint.generation}-{checkpoint.position:012}-{checkpoint.kind}-{suffix}.json"


def select_prunable(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Return the checkpoints to delete, retaining the newest and one per doubling of the distance from the head.

    The newest covers every earlier event. Older ones only narrow down where a rewrite began.
    """
    ordered = sorted(checkpoints, key=_get_position)
    prunable = [entry for entry in ordered if entry.kind == "backup"][:-RETAINED_BACKUP_COUNT]
    buckets = set()
    for checkpoint in [entry for entry in ordered if entry.kind == "routine"][:-RETAINED_ROUTINE_COUNT]:
        bucket = checkpoint.key, (ordered[-1].position - checkpoint.position).bit_length()
        if bucket in buckets:
            prunable.append(checkpoint)
        buckets.add(bucket)
    return prunable


def _match_moved_database(snapshot: Snapshot, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Return the checkpoints of the location that shares the snapshot's first event and best matches its hashes."""
    origin = find_first_event_hash(snapshot)
    related = [entry for entry in checkpoints if entry.origin == origin]
    hashes = map_event_hashes(snapshot, [entry.position for entry in related])
    scores = [(hashes.get(entry.position) == entry.hash, entry.position, entry.database) for entry in related]
    database_id = max(scores)[-1] if scores else None
    return [entry for entry in related if entry.database == database_id]
