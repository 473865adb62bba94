"""`cholewise model register`, `list`, `shadow`, `compare`, `promote`, `rollback` and `stage`."""

from typing import Annotated, Literal

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.options import MODEL_HELP, Json, Storage, load_model
from cholewise_services.cli.output import format_short_time, print_json, print_table, show_progress
from cholewise_services.cli.root import model

PANEL = "Versions in the service"
_REFERENCE_HELP = "An id, a name, or NAME:VERSION."
ModelReference = Annotated[str, typer.Argument(metavar="MODEL", help=_REFERENCE_HELP)]
Note = Annotated[str, typer.Option(help="Why, for the version's history.")]


@model.command("register", rich_help_panel=PANEL)
def register_model(
    storage: Storage,
    file: Annotated[str, typer.Argument(help=MODEL_HELP)],
    note: Note = "",
) -> None:
    """Store a version. Nothing uses it until it is put in shadow or promoted."""
    from cholewise_services.usecases.models import model_versions

    network = load_model(file)
    version = storage.run_use_case(model_versions.register_model, network, note)
    print(f"{version.label} is registered as model {version.id}, at the {version.stage} stage.")


@model.command("list", rich_help_panel=PANEL)
def list_versions(
    storage: Storage,
    history: Annotated[bool, typer.Option("--history", help="Show every change of stage.")] = False,
    as_json: Json = False,
) -> None:
    """List the versions, with their use and life-cycle stage."""
    from cholewise_services.usecases.models import model_versions

    versions = storage.run_use_case(model_versions.list_versions)
    if as_json:
        print_json({"items": versions})
    elif history:
        changes = sorted((c.at, v.label, c.stage, c.actor, c.note) for v in versions for c in v.history)
        lines = [(format_short_time(at), *rest) for at, *rest in changes]
        print_table(("When", "Model", "Stage", "By", "Note"), lines, "No stage has been changed.")
    else:
        rows = [
            (v.id, v.label, v.use + ", previous" * v.previous, v.stage, v.registered_at[:10], v.sha256[:12])
            for v in versions
        ]
        print_table(("Id", "Model", "Use", "Stage", "Registered", "SHA-256"), rows, "")


@model.command("shadow", rich_help_panel=PANEL)
def set_shadow_model(
    storage: Storage,
    reference: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=_REFERENCE_HELP)] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Run no version in shadow.")] = False,
) -> None:
    """Compute and store a version's advice beside the active one's, without showing it."""
    if bool(reference) == stop:
        raise CholewiseError("Name a model, or give --stop.")

    from cholewise_services.usecases.models import model_versions

    version = storage.run_use_case(model_versions.set_shadow_model, reference or None)
    print(f"{version.label if version else 'No model'} is running in shadow.")


@model.command("compare", rich_help_panel=PANEL)
def compare_models(
    storage: Storage,
    reference: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help=_REFERENCE_HELP, show_default="the shadow")
    ] = None,
    against: Annotated[str | None, typer.Option(metavar="MODEL", show_default="the active one")] = None,
    as_json: Json = False,
) -> None:
    """Compare two versions on the encounters in which one shadowed the other."""
    from cholewise_services.cli.models_view import print_comparison
    from cholewise_services.usecases.models import model_versions

    with show_progress("Comparing", None):
        comparison = storage.run_use_case(model_versions.compare_versions, reference, against)
    if as_json:
        print_json(comparison)
    else:
        print_comparison(comparison)


@model.command("promote", rich_help_panel=PANEL)
def promote_model(storage: Storage, reference: ModelReference, note: Note = "") -> None:
    """Make a version the active one in every process, and advise open encounters again."""
    from cholewise_services.usecases.models import model_versions

    version = storage.run_use_case(model_versions.promote_model, reference, note)
    print(f"{version.label} is now the active model. `cholewise model rollback` undoes this.")


@model.command("rollback", rich_help_panel=PANEL)
def roll_back_model(storage: Storage, note: Note = "") -> None:
    """Undo the last promotion that has not been undone."""
    from cholewise_services.usecases.models import model_versions

    version = storage.run_use_case(model_versions.roll_back_model, note)
    print(f"{version.label} is the active model again.")


@model.command("stage", rich_help_panel=PANEL)
def set_model_stage(
    storage: Storage,
    reference: ModelReference,
    stage: Literal["draft", "design", "lab_test", "field_test", "implementation", "retired"],
    note: Note = "",
) -> None:
    """Record a version's life-cycle stage."""
    from cholewise_services.usecases.models import model_versions

    version = storage.run_use_case(model_versions.set_stage, reference, stage, note)
    print(f"{version.label} is at the {version.stage} stage.")
