"""`cholewise paper` and `cholewise cohort`."""

from pathlib import Path
from typing import Annotated

import typer

from cholewise_services.cli.options import Model, load_model
from cholewise_services.cli.output import print_json, print_table, show_progress
from cholewise_services.cli.root import MODEL, app

AsJson = Annotated[bool, typer.Option("--json", help="Print the table as JSON.")]
_LEGEND = """
I is informativeness and E(I) expected informativeness; "all" is 49,152.
Independent values follow from the printed parameters. The others were fitted,
directly or indirectly, so their agreement is no validation."""


@app.command("paper", rich_help_panel=MODEL)
def reproduce_paper(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for the figures.")] = Path("paper"),
    dpi: Annotated[int, typer.Option(min=50, max=600, help="The pictures are 11 inches wide.")] = 200,
    as_json: AsJson = False,
) -> None:
    """Recompute the paper's figures, compare them with the published values, and draw the networks."""
    from cholewise_model.analysis import figures, network_diagram
    from cholewise_model.analysis.paper import compare_with_published, reproduce
    from cholewise_model.inference.network import DEFAULT_MODEL, load_network

    out.mkdir(parents=True, exist_ok=True)
    result = reproduce()
    plots = {
        "network.png": network_diagram.draw_network(result.network),
        "network-biliary.png": network_diagram.draw_network(load_network(DEFAULT_MODEL)),
        "figure-2.png": figures.plot_gallstone_tests(result),
        "figure-3.png": figures.plot_cholecystitis_tests(result),
        "figure-4.png": figures.plot_worked_case(result),
    }
    for name, plot in plots.items():
        plot.savefig(out / name, dpi=dpi)
    rows = compare_with_published(result)
    if as_json:
        print_json({"comparisons": rows, "pictures": [str(out / name) for name in plots]})
        return
    print_table(
        ("Paper", "Quantity", "Published", "Computed", "Basis"),
        [(row.where, row.quantity, row.published, row.computed, row.basis) for row in rows],
        "",
    )
    print(_LEGEND)
    print(f"\nWrote {', '.join(plots)} in {out}")


@app.command("cohort", rich_help_panel=MODEL)
def simulate_cohort(
    patients: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="How many to simulate.", show_default="1,000; 10,000 on the paper's"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same cohort.")] = 0,
    exact: Annotated[bool, typer.Option("--exact", help="Weigh every presentation instead. Slow.")] = False,
    model: Model = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A site's utilities and priors.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the advice with simpler imaging strategies, on a simulated cohort."""
    from cholewise_model import Advisor, load_policy
    from cholewise_model.analysis.cohort import simulate

    advisor = Advisor(load_model(model), load_policy(policy))
    patients = patients or (1_000 if advisor.network.intermediates else 10_000)
    with show_progress("Following each presentation", 1) as progress:
        result = simulate(advisor, None if exact else patients, seed, progress)
    if as_json:
        print_json(result)
        return
    description = (
        f"all {result.presentations:,} presentations, exactly" if exact else f"{patients:,} patients, seed {seed}"
    )
    print(f"Simulated cohort: {description}. Figures are per 1,000 patients.\n")
    print_table(
        ("Strategy", "Utility", "Studies", "mSv", "Untreated", "Needless"),
        [
            (
                strategy.name,
                f"{1000 * strategy.utility:.2f}",
                f"{1000 * strategy.examinations:,.0f}",
                f"{1000 * strategy.dose_msv:,.0f}",
                f"{1000 * strategy.untreated:.1f}",
                f"{1000 * strategy.needless:.1f}",
            )
            for strategy in result.strategies
        ],
        "",
    )
    print("\nUtility is expected QALYs, net of examinations. Untreated patients are observed")
    print("with cholecystitis or duct disease; needless treatment is given without any")
    print(f"disease that the policy treats.\n{result.notice}")
