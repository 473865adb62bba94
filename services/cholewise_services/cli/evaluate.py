"""`cholewise evaluate`."""

import os
from dataclasses import dataclass, fields
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.learn import KEEP_PRIORS_HELP, require_distinct_output, write_text_file
from cholewise_services.cli.options import Json, Storage, load_model
from cholewise_services.cli.output import print_json, show_fraction_progress
from cholewise_services.cli.root import AUDIT, app

if TYPE_CHECKING:
    from cholewise_model.evaluation.results import Evaluation
    from cholewise_model.evaluation.trial import FieldTest, Selection

_DATE_OPTION: dict[str, Any] = {"formats": ["%Y-%m-%d"], "metavar": "DATE"}
_store_option = partial(typer.Option, rich_help_panel="The stored field test")
_table_option = partial(typer.Option, rich_help_panel="A table of cases")


@dataclass
class FieldTestOptions:
    export: Annotated[Path | None, _store_option(help="Also write a pseudonymized CSV table.", metavar="FILE")] = None
    index: Annotated[
        Literal["decision", "imaging"] | None,
        _store_option(help="Score the last advice before this.", show_default="decision"),
    ] = None
    since: Annotated[datetime | None, _store_option(help="Admitted on or after this day.", **_DATE_OPTION)] = None
    until: Annotated[datetime | None, _store_option(help="Admitted on or before this day.", **_DATE_OPTION)] = None
    time_zone: Annotated[
        str | None, _store_option(help="The IANA zone of those days.", show_default="the site file's, or UTC")
    ] = None
    site: Annotated[str | None, _store_option(help="Only this assigning authority.")] = None
    mode: Annotated[Literal["live", "silent"] | None, _store_option(help="Only advice computed in this mode.")] = None
    simulated: Annotated[
        bool | None,
        _store_option("--simulated/--real", help="Which encounters to take.", show_default="real, if there are any"),
    ] = None
    adjudicated_only: Annotated[bool, _store_option("--adjudicated-only", help="Ignore the feed's diagnoses.")] = False


@dataclass
class CaseTableOptions:
    cases: Annotated[Path | None, _table_option(help="Evaluate on this table, CSV or xlsx.", metavar="FILE")] = None
    against: Annotated[str | None, _table_option(help="A model to compare with, case by case.", metavar="MODEL")] = None
    folds: Annotated[int | None, _table_option(help="Cross-validate learning in K folds.", metavar="K")] = None
    split_at: Annotated[
        datetime | None, _table_option(help="Learn before this date and score the rest.", **_DATE_OPTION)
    ] = None
    keep_priors: Annotated[bool, _table_option("--keep-priors", help=KEEP_PRIORS_HELP)] = False
    dates: Annotated[
        Literal["day-first", "month-first"] | None, _table_option(help="How to read 01/02/2026, if it is ambiguous.")
    ] = None


@app.command("evaluate", rich_help_panel=AUDIT)
def run_evaluation(
    field_test: FieldTestOptions,
    case_table: CaseTableOptions,
    storage: Storage,
    as_json: Json = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with plots.")] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="Only advice from this model (NAME or NAME:VERSION). "
            "With --cases, a model file or packaged name; the default is CHOLEWISE_MODEL, or else biliary."
        ),
    ] = None,
    threshold: Annotated[float, typer.Option(help="The probability from which a call is positive.")] = 0.5,
) -> None:
    """Evaluate the stored field test, or a model on a table of cases."""
    if case_table.cases:
        _reject_options(field_test, "is for the stored field test, not for --cases")
        model = model or os.environ.get("CHOLEWISE_MODEL")  # not the option's `envvar`: it is no filter of a field test
        require_distinct_output(html, case_table.cases, model, case_table.against)
        evaluation = _evaluate_case_table(case_table.cases, case_table, model, threshold)
    else:
        from cholewise_model.evaluation.trial import Selection

        _reject_options(case_table, "needs --cases")
        selection = Selection(
            index=field_test.index or "decision",
            since=field_test.since.date() if field_test.since else None,
            until=field_test.until.date() if field_test.until else None,
            site=field_test.site,
            mode=field_test.mode,
            model=model,
            simulated=field_test.simulated,
            adjudicated_only=field_test.adjudicated_only,
            threshold=threshold,
            time_zone=field_test.time_zone,
        )
        evaluation = _evaluate_field_test(storage, selection, html, field_test.export)
    _output_evaluation(evaluation, as_json, html)
    for path in filter(None, (html, field_test.export)):
        typer.echo(f"Wrote {path}.", err=True)


def _reject_options(options: FieldTestOptions | CaseTableOptions, reason: str) -> None:
    """Raise, naming the flag and `reason`, if any of `options` differs from its default."""
    for field in fields(options):
        if getattr(options, field.name) != field.default:
            raise CholewiseError(f"--{field.name.replace('_', '-')} {reason}.")


def _evaluate_case_table(cases: Path, options: CaseTableOptions, model: str | None, threshold: float) -> Evaluation:
    from cholewise_model.tabular.case_table import load_cases

    folds, split_at = options.folds, options.split_at
    if folds is not None and split_at:
        raise CholewiseError("Give --folds or --split-at, not both.")
    if options.keep_priors and folds is None and not split_at:
        raise CholewiseError("--keep-priors needs --folds or --split-at.")
    network, baseline = load_model(model), load_model(options.against) if options.against else None
    table = load_cases(cases, network, *([baseline] if baseline else []), date_order=options.dates)

    from cholewise_model.evaluation import validation  # slow to import, so an error in the table is reported first

    if folds is not None:
        return validation.cross_validate(
            network, table, folds, against=baseline, threshold=threshold, keep_priors=options.keep_priors
        )
    if split_at:
        return validation.validate_temporally(
            network, table, split_at.date(), against=baseline, threshold=threshold, keep_priors=options.keep_priors
        )
    return validation.validate_externally(network, table, against=baseline, threshold=threshold)


def _evaluate_field_test(storage: Storage, selection: Selection, html: Path | None, export: Path | None) -> FieldTest:
    from cholewise_services.cli.bootstrap import get_cli_actor
    from cholewise_services.usecases.audit import evaluation

    with storage.open_service() as service:
        require_distinct_output(html, service.database.file, export)
        require_distinct_output(export, service.database.file)
        if export:
            with show_fraction_progress("Exporting") as progress:
                chunks = evaluation.export_records(service, get_cli_actor(), selection, progress=progress)
                with export.open("wb") as file:
                    file.writelines(chunks)
        with show_fraction_progress("Evaluating") as progress:
            return evaluation.get_evaluation(service, get_cli_actor(), selection, progress=progress)


def _output_evaluation(evaluation: Evaluation, as_json: bool, html: Path | None) -> None:
    from rich.console import Console

    from cholewise_model.evaluation.trial import FieldTest
    from cholewise_services.cli.evaluation_view import render_evaluation

    if html:
        from cholewise_model.evaluation.field_report import render_field_test
        from cholewise_model.evaluation.report import render_report

        page = render_field_test(evaluation) if isinstance(evaluation, FieldTest) else render_report(evaluation)
        write_text_file(html, page)
    if as_json:
        print_json(evaluation)
    else:
        Console().print(render_evaluation(evaluation))
