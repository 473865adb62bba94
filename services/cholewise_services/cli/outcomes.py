"""`cholewise outcomes import`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cholewise_services.cli.options import Json, Storage
from cholewise_services.cli.output import print_json, sanitize_text
from cholewise_services.cli.root import AUDIT, add_group

outcomes = add_group("outcomes", "Record how encounters turned out.", AUDIT)


@outcomes.command("import")
def import_table(
    storage: Storage,
    file: Annotated[Path, typer.Argument(help="CSV or xlsx, with the columns visit, mrn, source and the outcomes.")],
    source: Annotated[
        Literal["pathology", "review", "billing_code"] | None, typer.Option(help="For the rows that give none.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Record every outcome in a table, or none if any row is invalid. Importing twice adds nothing."""
    from cholewise_model.tabular.tables import format_row_numbers
    from cholewise_services.usecases.audit.outcome_import import MAX_BYTES, import_outcomes

    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    result = storage.run_use_case(import_outcomes, content, source)
    if as_json:
        print_json(result)
        return
    typer.echo(
        f"Rows recorded: {result.recorded:,}. Already recorded: {result.already_recorded:,}. "
        f"With no outcome: {result.without_outcome:,}."
    )
    if result.amended_since:
        rows = format_row_numbers(result.amended_since)
        typer.echo(f"Rows amended since they were recorded: {rows}. The amendments stand; to undo one, add a note.")
    if result.skipped_rows:
        typer.echo(f"Rows skipped, as they hold no record: {format_row_numbers(result.skipped_rows)}.")
    if result.outranked_rows:
        rows = format_row_numbers(result.outranked_rows)
        typer.echo(
            f"Rows that a stronger source contradicts, and overrides: {rows}. Withdraw its entry if it is wrong."
        )
    if result.unused_columns:
        typer.echo(sanitize_text(f"Columns not used: {', '.join(result.unused_columns)}."))
