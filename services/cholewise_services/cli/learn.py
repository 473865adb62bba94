"""`cholewise model learn`, `suggest`, `export` and `import`."""

from pathlib import Path
from typing import Annotated

import typer

from cholewise_model.errors import CholewiseError, InvalidFileError
from cholewise_services.cli.options import Json, Model, define_model, load_model
from cholewise_services.cli.output import build_metrics_table, print_json, print_text
from cholewise_services.cli.root import model as model_group

PANEL = "Learn and exchange"
KEEP_PRIORS_HELP = "Learn only the findings: for cases that were selected by diagnosis."

Cases = Annotated[Path, typer.Option(metavar="FILE", help="A table of cases, CSV or xlsx.")]
NewModel = Annotated[Path, typer.Option(metavar="FILE", help="Where to write the new model, as YAML.")]


def require_distinct_output(output: Path | None, *inputs: Path | str | None) -> None:
    if output and any(path and Path(path).resolve() == output.resolve() for path in inputs):
        raise CholewiseError(f"{output} is also an input. Write the result to another file.")


def write_text_file(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise InvalidFileError(f"Cannot write {path}: {error.strerror}.") from None


@model_group.command("learn", rich_help_panel=PANEL)
def learn_model(
    cases: Cases,
    out: NewModel,
    model: Model = None,
    prior_cases: Annotated[
        float | None, typer.Option(help="How many cases each row of the current model is worth.", show_default="20")
    ] = None,
    version: Annotated[str | None, typer.Option(help="The new version.", show_default="the next")] = None,
    keep_priors: Annotated[bool, typer.Option("--keep-priors", help=KEEP_PRIORS_HELP)] = False,
) -> None:
    """Learn a new version of a model from a table of cases, which may have empty cells."""
    from rich.console import Console

    from cholewise_model.inference.engine import compile_network
    from cholewise_model.learning.parameters import PRIOR_CASES, describe_fit, learn_from_table
    from cholewise_model.tabular.case_table import load_cases

    require_distinct_output(out, cases, model)
    network = load_model(model)
    table = load_cases(cases, network, date_order="unread")
    weight = PRIOR_CASES if prior_cases is None else prior_cases
    fit = learn_from_table(network, table, prior_cases=weight, version=version, keep_priors=keep_priors)
    write_text_file(out, fit.network.text)
    before, after = (compile_network(version_network).probabilities({}) for version_network in (network, fit.network))
    rows = [(network.nodes[name].label, f"{before[name]:.1%}", f"{after[name]:.1%}") for name in before]
    rows.append(("Log-likelihood a case", f"{fit.log_likelihood_before:.3f}", f"{fit.log_likelihood_after:.3f}"))
    source = f"{fit.used:,} {'simulated cases' if table.simulated else 'cases'}"
    print_text(f"Wrote {out}: {fit.network.name}, version {fit.network.version}, from {source}.", "bold")
    Console().print(build_metrics_table(["Prior", "Before", "After"], rows))
    for statement in describe_fit(fit, table):
        print_text(statement, "yellow")
    print_text("A model always fits its own cases. Judge it with `cholewise evaluate --folds 5`.", "dim")


@model_group.command("suggest", rich_help_panel=PANEL)
def suggest_structure(cases: Cases, model: Model = None, as_json: Json = False) -> None:
    """List arcs that a table of cases suggests adding or removing, for an expert to judge."""
    from rich.console import Console

    from cholewise_model.learning.parameters import describe_fit, learn_from_table
    from cholewise_model.learning.structure import suggest_arcs
    from cholewise_model.tabular.case_table import load_cases

    network = load_model(model)
    table = load_cases(cases, network, date_order="unread")
    fit = learn_from_table(network, table)
    suggestions, statements = suggest_arcs(network, fit.network, table.encode_states(network)), describe_fit(fit, table)
    if as_json:
        print_json({"simulated": table.simulated, "suggestions": suggestions, "statements": statements})
        return
    source = f"{fit.used:,} {'simulated cases' if table.simulated else 'cases'}"
    print_text(f"Changes to the arcs suggested by {source}: {len(suggestions) or 'none'}", "bold")
    if suggestions:
        rows = [(f"{s.change} {s.parent} → {s.child}", f"{s.gain:,.1f}", f"{s.recorded:,}") for s in suggestions]
        Console().print(build_metrics_table(["Suggestion", "BIC gain", "Cases with both"], rows))
        statements.append(
            "An arc to add shows association, not cause or direction. An arc to remove is one that the model "
            "expected these cases to show, and they do not. The model is unchanged."
        )
    for statement in statements:
        print_text(statement, "yellow")


@model_group.command("export", rich_help_panel=PANEL)
def export_model(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A name ending in .bif, .xdsl or .net.")],
    model: Model = None,
) -> None:
    """Write a model as BIF, XDSL (GeNIe) or Hugin NET."""
    from cholewise_model.learning.exchange import export_network

    require_distinct_output(out, model)
    network = load_model(model)
    export_network(network, out)
    note = ", with noisy-MAX as full tables" if any(node.noisy_max for node in network.nodes.values()) else ""
    typer.echo(f"Wrote {out}: {len(network.nodes)} nodes{note}.")


@model_group.command("import", rich_help_panel=PANEL)
def import_model(
    file: Annotated[Path, typer.Argument(help="A .bif, .xdsl or .net file.")],
    out: NewModel,
    like: Annotated[
        str | None,
        define_model("The model whose labels, units and origins the nodes take.", show_default="the closest packaged"),
    ] = None,
    disease: Annotated[list[str] | None, typer.Option(metavar="NODE", help="A new node that is a disease.")] = None,
) -> None:
    """Turn a BIF, XDSL (GeNIe) or Hugin NET file into a model."""
    from cholewise_model.learning.exchange import find_closest_model, import_network

    require_distinct_output(out, file, like)
    template = load_model(like) if like else None
    network = import_network(file, template, disease or ())
    reference = template or find_closest_model(network.nodes)
    write_text_file(out, network.text)
    typer.echo(f"Wrote {out}: {len(network.nodes)} nodes.")
    for label, names in (
        ("Changed", [name for name, node in network.nodes.items() if reference.nodes.get(name, node) != node]),
        ("New", [f"{name} ({node.kind})" for name, node in network.nodes.items() if name not in reference.nodes]),
        ("Gone", [name for name in reference.nodes if name not in network.nodes]),
    ):
        typer.echo(f"{label} since {reference.name}: {', '.join(names) or 'none'}.")
