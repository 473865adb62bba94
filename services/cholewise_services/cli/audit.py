"""`cholewise audit replay` and `audit readers`."""

import textwrap
from typing import Annotated

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.options import Json, Storage
from cholewise_services.cli.output import format_short_time, print_json, print_table, show_fraction_progress
from cholewise_services.cli.root import audit

MAX_ID = 2**53
MAX_DIFFERENCES_SHOWN = 20
EncounterId = Annotated[int | None, typer.Option(metavar="ID", min=1, max=MAX_ID, help="An encounter's id.")]


@audit.command("replay")
def replay_advice(
    storage: Storage,
    advice_id: Annotated[int | None, typer.Argument(min=1, max=MAX_ID, help="As on the timeline.")] = None,
    encounter: EncounterId = None,
    all_advice: Annotated[bool, typer.Option("--all", help="All stored advice.")] = False,
    as_json: Json = False,
) -> None:
    """Compute stored advice again from its stored inputs, model and policy. Exit 1 if any differs."""
    if bool(advice_id or encounter) == all_advice:
        raise CholewiseError("Give an advice id, --encounter ID or --all.")

    from cholewise_services.usecases.audit.recompute import recompute_advice

    with show_fraction_progress("Recomputing") as progress:
        report = storage.run_use_case(recompute_advice, advice_id=advice_id, encounter_id=encounter, progress=progress)
    if as_json:
        print_json(report)
    elif report.different:
        rows = [
            (row.advice_id, row.encounter_id, row.where, _truncate_value(row.stored), _truncate_value(row.recomputed))
            for row in report.differences[:MAX_DIFFERENCES_SHOWN]
        ]
        print_table(("Advice", "Encounter", "First difference", "Stored", "Recomputed"), rows, "")
        print(
            f"Different: {report.different:,} of {report.checked:,}. If `cholewise audit verify` passes, the records "
            "are as they were stored, and this release computes differently from the one that stored them."
        )
    elif report.earlier_rules:
        print(
            f"No differences in {report.checked:,}. For {report.earlier_rules:,}, only the probabilities were "
            "recomputed, because earlier guideline rules chose their actions."
        )
    elif report.checked:
        print(
            f"The same figures and actions in all {report.checked:,}: {report.identical:,} identical, "
            f"{report.within_rounding:,} within rounding, {report.reworded:,} worded differently."
        )
    else:
        print("There is no advice to recompute.")
    if report.different:
        raise typer.Exit(1)


@audit.command("readers")
def list_readers(
    storage: Storage,
    mrn: Annotated[str | None, typer.Option(help="A medical record number: all of that patient's encounters.")] = None,
    authority: Annotated[str | None, typer.Option(help="Who assigned it, if several did.")] = None,
    encounter: EncounterId = None,
    as_json: Json = False,
) -> None:
    """List who has seen a patient's record, merged encounters included."""
    from cholewise_services.usecases.audit import readers as use_cases

    result = storage.run_use_case(use_cases.list_readers, mrn=mrn, authority=authority, encounter_id=encounter)
    if as_json:
        print_json(result)
        return
    rows = []
    for reader in result.items:
        actions = "\n".join(f"{action} ×{count:,}" for action, count in reader.actions.items())
        rows.append(
            (reader.actor, f"{format_short_time(reader.first_at)}\n{format_short_time(reader.last_at)}", actions)
        )
    print(f"Encounters: {', '.join(map(str, result.encounter_ids))}")
    print_table(("Who", "First and last", "What"), rows, "Nobody has seen this record.")


def _truncate_value(value: object) -> str:
    return textwrap.shorten(str(value), 60)
