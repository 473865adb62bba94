"""`cholewise audit verify`, `audit rebuild` and `audit checkpoint`."""

from typing import Annotated

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.options import CheckpointStorage, Json, Storage, define_reason_option
from cholewise_services.cli.output import print_json, sanitize_text, show_progress
from cholewise_services.cli.root import audit


@audit.command("verify")
def verify_audit_log(storage: CheckpointStorage, as_json: Json = False) -> None:
    """Check the hash chain, every stored record and the checkpoints. Exit 1 and name the first that is broken."""
    from cholewise_services.usecases.audit.verification import verify_snapshot

    if storage.checkpoint_dir and not storage.checkpoint_dir.expanduser().is_dir():
        raise CholewiseError(f"There is no checkpoint directory {storage.checkpoint_dir}.")
    with (
        storage.open_checkpoints() as checkpoints,
        checkpoints.open_snapshot() as (snapshot, checkpoint_set),
        show_progress("Verifying", snapshot.get_chain_head()[0]) as set_progress,
    ):
        result = verify_snapshot(snapshot, checkpoint_set, set_progress)
    if as_json:
        print_json(result)
    else:
        valid_message = f"The trail is whole: {result.events:,} events, ending in {result.hash}."
        summary = f"The trail is broken: {result.broken}." if result.broken else valid_message
        for line in (summary, *map(str, result.patients), *result.notes):
            print(sanitize_text(line))
    if result.broken:
        raise typer.Exit(1)


@audit.command("rebuild")
def rebuild_tables(storage: Storage) -> None:
    """Derive the encounters table again from the sealed records, and repair the rows that differ. Audited."""
    from cholewise_services.usecases.audit import derived_tables

    with show_progress("Rebuilding", None):
        result = storage.run_use_case(derived_tables.rebuild_tables)
    print(f"Encounters rebuilt: {', '.join(map(str, result.encounter_ids)) or 'none'}.")
    if result.other_row_count:
        print(f"Other rows repaired: {result.other_row_count:,}.")


@audit.command("checkpoint")
def write_checkpoint(
    storage: CheckpointStorage,
    accept: Annotated[
        str | None, define_reason_option("Sign despite missing or contradicting checkpoints. Audited.")
    ] = None,
) -> None:
    """Sign the end of the trail now. A running service does this by itself."""
    from cholewise_services.checkpoints.storage import CheckpointMismatchError
    from cholewise_services.cli.bootstrap import get_cli_actor

    with storage.open_checkpoints() as checkpoints:
        if accept is not None:
            checkpoints.start_generation(get_cli_actor().name, accept)
        try:
            written = checkpoints.write_checkpoint()
        except CheckpointMismatchError as error:
            raise CholewiseError(
                f"Nothing was signed, because {error}. Find out why. "
                "If the database was rolled back, or the checkpoints are lost, add --accept REASON to record that."
            ) from None
        with checkpoints.open_snapshot() as (_, checkpoint_set):
            latest = written or checkpoint_set.latest
    assert latest
    print(f"A checkpoint in {checkpoints.directory} covers {latest.position:,} events, ending in {latest.hash}.")
