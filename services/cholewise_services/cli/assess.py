"""`cholewise assess`: one assessment, with no server."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from cholewise_model.errors import InvalidFindingError
from cholewise_services.cli.options import Model
from cholewise_services.cli.output import print_json
from cholewise_services.cli.root import MODEL, app

_EXAMPLE = "cholewise assess age=41 sex=female ruq_pain=present temperature=38.6 wbc=12.6 us_thick_wall=present:0.7"


@app.command("assess", rich_help_panel=MODEL, epilog=f"Example: {_EXAMPLE}")
def assess_patient(
    findings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=VALUE]...",
            help="A state, a number, probable, unsure, or STATE:PROBABILITY. Findings left out are unknown.",
            show_default=False,
        ),
    ] = None,
    model: Model = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A site's utilities, availability and priors.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the recommendation as JSON.")] = False,
    tree: Annotated[bool, typer.Option("--tree", help="Unfold the decision tree as well.")] = False,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Add ranges, and the figures that the advice depends on most.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For --sensitivity: the same seed gives the same ranges.")] = 0,
    done: Annotated[
        list[str] | None, typer.Option(metavar="TEST", help="An examination that is done, whatever it showed.")
    ] = None,
    ordered: Annotated[list[str] | None, typer.Option(metavar="TEST", help="An examination that is on order.")] = None,
    list_names: Annotated[bool, typer.Option("--list", help="List the findings and their values instead.")] = False,
) -> None:
    """Assess one patient, with no server and nothing stored."""
    from cholewise_model import Advisor, Analysis, analyze, list_findings, load_policy
    from cholewise_model.inference.network import DEFAULT_MODEL, load_network

    network = load_network(model or DEFAULT_MODEL)
    if list_names:
        document: object = list_findings(network)
    else:
        advisor = Advisor(network, load_policy(policy))
        case = structs.replace(
            advisor.case(_parse_findings(findings or [])),
            done=_parse_examinations(done),
            ordered=_parse_examinations(ordered),
        )
        advice = analyze(advisor, case, seed) if sensitivity else Analysis(**structs.asdict(advisor.recommend(case)))
        decision_tree = advisor.tree(case) if tree and advice.status == "ready" else None
        document = structs.replace(advice, tree=decision_tree)
    if as_json:
        print_json(document)
        return

    from rich.console import Console

    from cholewise_services.cli import advice_view, sensitivity_view

    console = Console()
    if list_names:
        advice_view.print_findings(console, list_findings(network))
        return
    advice_view.print_advice(console, advice, network)
    sensitivity_view.print_sensitivity(console, advice, network)
    if decision_tree:
        advice_view.print_tree(console, decision_tree)


def _parse_examinations(requested: list[str] | None) -> tuple[str, ...]:
    from cholewise_model.catalog import EXAMINATIONS

    names = {name.lower() for name in requested or ()}
    if not names.issubset(EXAMINATIONS):
        raise InvalidFindingError(f"An examination is one of {', '.join(EXAMINATIONS)}.")
    return tuple(name for name in EXAMINATIONS if name in names)


def _parse_findings(arguments: list[str]) -> dict[str, object]:
    findings: dict[str, object] = {}
    for argument in arguments:
        name, _, value = (part.strip() for part in argument.partition("="))
        name = name.lower().replace("-", "_")
        if not name or not value:
            raise InvalidFindingError(
                f"Write {argument[:60]!r} as NAME=VALUE, such as wbc=12.6. --list shows the names."
            )
        if name in findings:
            raise InvalidFindingError(f"{name[:60]} is given twice.")
        findings[name] = _parse_distribution(name, value) if ":" in value else value
    return findings


def _parse_distribution(name: str, text: str) -> dict[str, float]:
    """Parse `present:0.7`, `low_fever:0.6,high_fever:0.4`, or the same as a JSON object."""
    pairs = [part.partition(":") for part in text.strip("{}").split(",")]
    try:
        distribution = {state.strip(" \"'").lower(): float(probability) for state, _, probability in pairs}
    except ValueError:
        distribution = {}
    if len(distribution) != len(pairs):
        raise InvalidFindingError(f"Write an uncertain {name[:60]} as STATE:PROBABILITY, such as present:0.7.")
    return distribution
