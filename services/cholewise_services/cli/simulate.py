"""`cholewise simulate`."""

import shlex
from contextlib import closing
from typing import Annotated, Any, Literal

import typer

from cholewise_model.errors import CholewiseError
from cholewise_services.cli.options import Json, Storage, StoredModel
from cholewise_services.cli.output import print_json, show_progress
from cholewise_services.cli.root import AUDIT, app
from cholewise_services.simulation.plan import SimulationPlan

DEFAULT = SimulationPlan()


def _define_range(description: str, low: float, high: float) -> Any:
    def check_range(value: float) -> float:
        if not low <= value <= high:  # also rejects NaN, which Typer's own range accepts
            raise typer.BadParameter(f"give a number from {low:g} to {high:g}.")
        return value

    return typer.Option(help=description, callback=check_range, rich_help_panel="What to plant")


@app.command("simulate", rich_help_panel=AUDIT)
def simulate_hospital(
    *,
    encounters: Annotated[int, typer.Option(min=1, max=1_000_000, help="Of abdominal pain.")] = DEFAULT.encounters,
    months: Annotated[int, typer.Option(min=1, max=120, help="They are spread over these, to today.")] = DEFAULT.months,
    seed: Annotated[int, typer.Option(help="The same seed gives the same patients and choices.")] = DEFAULT.seed,
    still_open: Annotated[int, typer.Option(min=0, max=500, help="More, left in the department.")] = DEFAULT.still_open,
    mode: Annotated[Literal["live", "silent"] | None, typer.Option(help="Activate this trial mode.")] = None,
    model: StoredModel = None,
    override_rate: Annotated[float, _define_range("The share of advice overridden.", 0, 1)] = DEFAULT.override_rate,
    miscalibration: Annotated[
        float, _define_range("The true log odds of cholecystitis minus the model's.", -3, 3)
    ] = DEFAULT.miscalibration,
    missing_outcomes: Annotated[float, _define_range("The share with no outcome.", 0, 1)] = DEFAULT.missing_outcomes,
    storage: Storage,
    as_json: Json = False,
) -> None:
    """Run a simulated hospital through a database that holds nothing real, to rehearse a field test."""
    data_dir, database_url = storage.data_dir, storage.database_url
    if not (data_dir or database_url):
        raise CholewiseError("Give a new --data-dir: simulated patients cannot be taken out of a database again.")

    from cholewise_services.cli.bootstrap import open_database
    from cholewise_services.simulation import hospital
    from cholewise_services.simulation.service_driver import require_no_real_messages

    plan = SimulationPlan(encounters, months, seed, override_rate, miscalibration, missing_outcomes, still_open)
    with closing(open_database(data_dir, database_url, create=True)) as database:
        require_no_real_messages(database)  # before the mode can be changed
    clock = hospital.SimulatedClock(plan)
    with (
        storage.open_service(create=True, mode=mode, model=model, clock=clock) as service,
        show_progress("Simulating", encounters + still_open) as set_progress,
    ):
        counts = hospital.run_simulation(service, clock, plan, set_progress)
    if as_json:
        print_json({"simulated": True, "plan": plan, "tally": counts})
        return
    data_dir_option = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir and not database_url else ""
    print(
        f"Simulated {counts.encounters:,} encounters from {clock.start:%Y-%m-%d} to {clock.end:%Y-%m-%d}: "
        f"{counts.messages:,} messages, {counts.decisions:,} decisions and {counts.adjudications:,} adjudications.\n"
        f"Planted: an override rate of {override_rate:.0%} and a calibration intercept of {miscalibration:+.2f} for "
        f"cholecystitis. To find them again:\n  cholewise evaluate{data_dir_option}"
    )
