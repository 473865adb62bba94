"""Online backup, and restore into an empty database.

A backup of either backend is one SQLite file, so it needs no client tools and restores into either backend.
"""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import structlog
from msgspec import structs

import cholewise_migrations
from cholewise_model.errors import CholewiseError
from cholewise_services.checkpoints import purge_lists, signing
from cholewise_services.checkpoints.atomic_files import create_temporary_path, publish_file
from cholewise_services.checkpoints.signing import Checkpoint
from cholewise_services.checkpoints.storage import CheckpointMismatchError, CheckpointSet, CheckpointStore
from cholewise_services.usecases.audit.verification import Verdict, verify_snapshot
from cholewise_store import backup, erasure
from cholewise_store.database import Database, StoreUnavailableError
from cholewise_store.errors import translate_errors
from cholewise_store.repositories import credentials, purge
from cholewise_store.repositories.checkpoints import find_first_event_hash
from cholewise_store.transaction import Transaction

log = structlog.get_logger()


def create_backup(checkpoints: CheckpointStore, actor: str, file: Path) -> Verdict:
    """Copy the database to `file` and return the copy's verification result. A broken log is copied as evidence."""
    database = checkpoints.database
    exists_error = CholewiseError(f"{file} exists already, and a backup never overwrites. Choose a new name.")
    if file.exists() or file.is_symlink():
        raise exists_error
    if not file.parent.is_dir():
        raise CholewiseError(f"There is no directory {file.parent}.")
    with create_temporary_path(file.parent) as copy_path, translate_errors(f"Cannot write {file}"):
        mismatch = _record_backup(checkpoints, actor)
        with closing(Database(copy_path)) as copy:
            _copy_database(database, copy, copy_path)
            cholewise_migrations.require_current_schema(copy)
            result = _verify_copy(checkpoints, copy)[0]
        backup.disable_write_ahead_log(copy_path)
        try:
            publish_file(copy_path, file)
        except FileExistsError:
            raise exists_error from None
    return structs.replace(result, broken=result.broken or mismatch)


def restore_backup(
    checkpoints: CheckpointStore, actor: str, file: Path, accept: str | None = None, *, keep_tokens: bool = False
) -> str:
    """Restore `file` and return the audit note. Raise if it fails verification, unless `accept` gives a reason.

    Later purges and revocations are repeated. If some revocations may be unknown, every token is revoked, unless
    `keep_tokens`.
    """
    database = checkpoints.database
    _require_empty_database(database)
    file.open("rb").close()
    checkpoints.create_key_and_directory()
    signing.read_private_key(checkpoints.key_file)  # fail on an invalid key before anything is restored
    with create_temporary_path((database.file or checkpoints.key_file).parent) as copy_path:
        with translate_errors(f"Cannot restore {file}"), closing(Database(copy_path, database.clock)) as copy:
            backup.copy_file(file, copy_path)
            with copy.read() as snapshot:
                if "audit" not in snapshot.list_table_names():
                    raise CholewiseError(f"{file} is not a Cholewise backup.")
            cholewise_migrations.upgrade_schema(copy)
            with closing(Database(copy_path.with_name("template"))) as template:
                cholewise_migrations.upgrade_schema(template)
                backup.replace_triggers(copy, template)  # the file's own triggers may have been tampered with
            result, existing, later = _verify_copy(checkpoints, copy)
            note = _describe_restore(result, later, accept)
            while later and copy.write(partial(_reserve_lost_ids, actor=actor, end=later.position)):
                pass
            note += _repeat_purges(copy, actor, checkpoints.directory, existing)
            is_complete = bool(existing.head and checkpoints.head_file.is_original(existing.head))
            revoked_ids = existing.revoked_token_ids
            note += copy.write(
                lambda transaction: _revoke_tokens(transaction, actor, revoked_ids, keep_tokens or is_complete)
            )
            copy.write(lambda transaction: _record_restore(transaction, actor, note))
            if not database.file:
                _load_into_postgresql(copy, database)
        if database.file:
            backup.disable_write_ahead_log(copy_path)
            _require_empty_database(database)
            publish_file(copy_path, database.file)
    checkpoints.write_checkpoint("restart", note)
    return note


def _record_backup(checkpoints: CheckpointStore, actor: str) -> str | None:
    """Audit and sign the backup, and return any checkpoint mismatch. If the data disk is full, only log a warning."""
    try:
        cholewise_migrations.require_current_schema(checkpoints.database)
        checkpoints.database.write(lambda transaction: transaction.append_audit_event(actor, "backup.taken"))
    except StoreUnavailableError as error:
        log.warning("backup.not_audited", actor=actor, why=str(error))
    try:
        checkpoints.write_checkpoint("backup")
    except CheckpointMismatchError as error:  # such as a truncation, which the copy alone does not reveal
        return str(error)
    except (StoreUnavailableError, OSError) as error:
        log.warning("backup.not_signed", why=str(error))
    return None


def _copy_database(database: Database, copy: Database, copy_path: Path) -> None:
    if database.file:
        database.close()  # on a full disk, the copy may need the only connection
        backup.copy_file(database.file, copy_path)
        # The copy's read-only connection cannot delete the write-ahead log, which would block a later restore.
        with suppress(StoreUnavailableError), database.read() as snapshot:
            snapshot.get_chain_head()
        return
    cholewise_migrations.upgrade_schema(copy)
    with database.read() as snapshot, copy.acquire_write_lock() as connection:
        backup.copy_rows(snapshot, connection)


def _load_into_postgresql(copy: Database, database: Database) -> None:
    """Create and fill the tables in one transaction, so that a failure leaves `database` empty."""
    with copy.read() as snapshot, database.acquire_write_lock() as connection:
        backup.require_no_tables(connection)
        cholewise_migrations.apply_revisions(connection)
        backup.copy_rows(snapshot, connection)


def _verify_copy(checkpoints: CheckpointStore, copy: Database) -> tuple[Verdict, CheckpointSet, Checkpoint | None]:
    """Return the verification result of `copy`, its checkpoints, and the last of the same log beyond its end."""
    with checkpoints.open_snapshot(copy) as (snapshot, existing):
        length, origin = snapshot.get_chain_head()[0], find_first_event_hash(snapshot)
        later = (entry for entry in existing.constraints[::-1] if entry.origin == origin and entry.position > length)
        last = next(filter(Checkpoint.has_valid_signature, later), None)
        result = verify_snapshot(snapshot, existing, up_to=length)
    is_foreign_head = existing.head and existing.head.origin != origin  # it lists another log's revocations
    return result, structs.replace(existing, head=None) if is_foreign_head else existing, last


def _describe_restore(result: Verdict, later: Checkpoint | None, accept: str | None) -> str:
    if result.broken:
        if not accept:
            raise CholewiseError(
                f"The backup does not verify: {result.broken}. If it was damaged, use another. If the checkpoints "
                "are of a database that it is meant to replace, or it is the best you have, add --accept REASON."
            )
        return f"restored from a backup that does not verify ({result.broken}), accepted because: {accept}"
    lost = f"; at least {later.position - result.events:,} later events are not in it" if later else ""
    if not (later or result.covered):
        lost = "; without its checkpoints, the number of later events that were lost is unknown"
    return (
        f"restored from a backup of {result.events:,} events, of which checkpoints vouch for {result.covered:,}{lost}"
    )


def _reserve_lost_ids(transaction: Transaction, actor: str, end: int) -> bool:
    """Fill some lost positions up to `end`, so that their ids are not reused. Return whether more remain."""
    for _ in range(min(end - transaction.position, 20_000)):
        transaction.append_audit_event(actor, "event.lost")
    return transaction.position < end


def _repeat_purges(copy: Database, actor: str, directory: Path, existing: CheckpointSet) -> str:
    """Purge the messages that the lists in `directory` name, and return the addition to the audit note."""
    database_ids = {entry.database for entry in existing.constraints}
    prefixes, ignored_count = purge_lists.read_lists(directory, database_ids, existing.trusted_keys)
    note = f"; purge lists ignored as damaged or signed by an untrusted key: {ignored_count:,}" if ignored_count else ""
    with copy.read() as snapshot:
        message_ids = purge_lists.find_listed_messages(snapshot, prefixes)
    if not message_ids:
        return note
    copy.write(lambda transaction: purge.purge_messages(transaction, actor, message_ids))
    erasure.erase_deleted_rows(copy, compact=True)
    return f"{note}; messages purged again: {len(message_ids):,}"


def _revoke_tokens(transaction: Transaction, actor: str, revoked_ids: set[int], keep_others: bool) -> str:
    """Revoke `revoked_ids` and, unless `keep_others`, every valid token. Return the addition to the audit note."""
    other_count = 0
    for token in credentials.list_tokens(transaction):
        is_listed = token.id in revoked_ids
        if not token.revoked and (is_listed or (not keep_others and token.get_state(transaction.now) == "valid")):
            credentials.append_revocation(transaction, actor, token.id)
            other_count += not is_listed
    return f"; tokens revoked because later revocations are unknown here: {other_count:,}" if other_count else ""


def _record_restore(transaction: Transaction, actor: str, note: str) -> None:
    backup.delete_sessions(transaction)  # some may have ended since the backup
    transaction.skip_encounter_ids(actor)
    transaction.append_audit_event(actor, "backup.restored", detail=note)


def _require_empty_database(database: Database) -> None:
    if not database.file:
        with database.read() as snapshot:
            backup.require_no_tables(snapshot.connection)
        return
    for suffix in ("", "-wal", "-journal"):  # SQLite would apply an old log to the restored file
        if (path := Path(f"{database.file}{suffix}")).exists():
            raise CholewiseError(
                f"{path} exists, and a restore never overwrites. Stop the service and move {database.file.name}* "
                "aside, or choose another --data-dir."
            )
