"""`cholewise backup`, `restore`, `purge` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli import options
from cholewise_services.cli.options import BrokerUrl, CheckpointStorage, Json, TlsFiles
from cholewise_services.cli.output import print_json, sanitize_text, show_progress
from cholewise_services.cli.root import RUN, app


@app.command("backup", rich_help_panel=RUN)
def back_up_database(
    storage: CheckpointStorage,
    file: Annotated[Path, typer.Argument(help="A new file. It will hold patient data, unencrypted.")],
) -> None:
    """Copy the database to one file, while it is in use, and verify the copy."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.operations.backup import create_backup

    with (
        storage.open_checkpoints(check_schema=False) as checkpoints,  # on a full disk, only the copy can be checked
        show_progress("Copying and verifying", None),
    ):
        result = create_backup(checkpoints, get_cli_actor().name, file)
    if result.broken:
        for patient in result.patients:
            print(sanitize_text(str(patient)))
        raise CholewiseError(f"{file} was written, but the trail is broken: {result.broken}. Keep earlier backups.")
    print(f"Wrote and verified {file}: {result.events:,} events, ending in {result.hash}.")


@app.command("restore", rich_help_panel=RUN)
def restore_database(
    storage: CheckpointStorage,
    file: Annotated[Path, typer.Argument(help="From `cholewise backup`, of either kind of database.")],
    accept: Annotated[
        str | None, options.define_reason_option("Restore it even if it does not verify. Audited.")
    ] = None,
    keep_tokens: Annotated[
        bool, typer.Option("--keep-tokens", help="On a new host: no token was revoked after the last checkpoint here.")
    ] = False,
) -> None:
    """Verify a backup and restore it where there is no database yet."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.operations import backup

    with (
        storage.open_checkpoints(allow_empty=True) as checkpoints,
        show_progress("Verifying and restoring", None),
    ):
        note = backup.restore_backup(checkpoints, get_cli_actor().name, file, accept, keep_tokens=keep_tokens)
    print(f"The database is {sanitize_text(note)}.")
    print("Have senders resend what came after the backup. Check `cholewise token list`.")


@app.command("purge", rich_help_panel=RUN)
def purge_patients(
    storage: CheckpointStorage,
    older_than: Annotated[int, typer.Option(metavar="DAYS", min=0, max=36500, help="With no activity for this long.")],
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without this, only say what would go.")] = False,
    compact: Annotated[
        bool | None,
        typer.Option(
            help="Rebuild the file or tables afterwards. Senders wait meanwhile.", show_default="up to 32 MiB"
        ),
    ] = None,
) -> None:
    """Delete old patients who were never enrolled. The audit trail still verifies."""
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.operations.purge import PurgePlan
    from cholewise_store.erasure import erase_deleted_rows

    with storage.open_checkpoints() as checkpoints:
        database = checkpoints.database
        with database.read() as snapshot:
            event_count = snapshot.get_chain_head()[0]
        with show_progress("Surveying", event_count) as set_progress:
            plan = PurgePlan(database, older_than, set_progress)
        for reason, patient_count in (+plan.retained_counts).most_common():
            print(f"Patients kept ({reason}): {patient_count:,}.")
        if not yes:
            print(f"Would purge, as idle since {plan.cutoff[:19]}Z, {plan.purgeable_counts}. To do so, add --yes.")
            return
        with show_progress("Purging", plan.purgeable_counts.messages) as set_progress:
            print(f"Purged {plan.delete_records(get_cli_actor().name, set_progress)}.", flush=True)
        checkpoints.try_write_checkpoint()  # so that a restore repeats this purge
        with show_progress("Erasing", None):
            erase_deleted_rows(database, compact=compact)


@app.command("doctor", rich_help_panel=RUN)
def run_doctor(
    storage: CheckpointStorage,
    tls: TlsFiles,
    silent_hours: Annotated[float, typer.Option(min=0, help="Warn of a sender that is quiet for longer.")] = 6,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for a warning too.")] = False,
    as_json: Json = False,
    broker_url: BrokerUrl = None,
) -> None:
    """Check a deployment, given the settings of `serve`, and say what to do. Changes nothing. Exit 1 on a failure."""
    from cholewise_services.cli.environment import resolve_data_directory
    from cholewise_services.operations.doctor import Deployment, check_deployment

    deployment = Deployment(
        resolve_data_directory(storage.data_dir),
        options.validate_broker_url(broker_url) if broker_url else None,
        certificates=tuple(filter(None, (tls.http_cert, tls.mllp_cert, tls.mllp_client_ca))),
        keys=tuple(filter(None, (tls.http_key or tls.http_cert, tls.mllp_key or tls.mllp_cert))),
        silent_hours=silent_hours,
    )
    results = check_deployment(storage.open_checkpoints, deployment)
    if as_json:
        print_json(results)
    for result in () if as_json else results:
        print(f"{result.level:<8} {result.check:<13} {sanitize_text(result.text)}")
        if result.remedy:
            print(f"{'':<22} → {sanitize_text(result.remedy)}")
    if any(result.level == "failure" or (strict and result.level == "warning") for result in results):
        raise typer.Exit(1)
