"""The demo's simulated field test, which runs in a subprocess while the patients are shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cholewise_model.evaluation.formatting import format_metric
from cholewise_model.evaluation.trial import FieldTest
from cholewise_model.inference.network import PAPER_MODEL, load_network
from cholewise_services.cli.bootstrap import get_cli_actor, open_service
from cholewise_services.cli.walkthrough.processes import Subcommand, start_subcommand
from cholewise_services.simulation.hospital import SimulatedClock
from cholewise_services.simulation.plan import SimulationPlan
from cholewise_services.usecases.audit import evaluation
from cholewise_services.usecases.models import model_versions

PLAN = SimulationPlan(encounters=400, miscalibration=1.2, still_open=10)


@contextmanager
def start_simulation(data_directory: Path, *, with_shadow: bool) -> Iterator[Subcommand]:
    """Start `cholewise simulate`. `with_shadow` runs the paper's network too, for the console's model comparison."""
    if with_shadow:
        with open_service(data_directory, None, create=True, clock=SimulatedClock(PLAN)) as service:
            shadow = model_versions.register_model(service, get_cli_actor(), load_network(PAPER_MODEL))
            model_versions.set_shadow_model(service, get_cli_actor(), shadow.id)
    options = [f"--{name.replace('_', '-')}={getattr(PLAN, name)}" for name in PLAN.__struct_fields__]
    with start_subcommand("simulate", data_directory, *options) as command:
        yield command


def evaluate_simulation(data_directory: Path, simulation: Subcommand) -> tuple[FieldTest, str]:
    """Wait for `simulation` to exit, then return its evaluation and the HTML report."""
    # These imports take seconds, so they run while the simulation does.
    import cholewise_model.evaluation.field  # noqa: F401
    from cholewise_model.evaluation.field_report import render_field_test

    simulation.wait_for_exit()
    with open_service(data_directory, None) as service:
        field_test = evaluation.get_evaluation(service, get_cli_actor(), progress=lambda done, total: None)
    return field_test, render_field_test(field_test)


def summarize_results(field_test: FieldTest) -> list[tuple[str, str, str]]:
    """Return rows of metric name, simulated value and estimated value."""
    result, override_rate = field_test.diagnoses["cholecystitis"], f"{PLAN.override_rate:.0%}"
    fit = result.calibration
    rates = {
        kind: format_metric(field_test.adherence[kind].decisions.override_rate, ".0%") for kind in ("test", "treatment")
    }
    return [
        *((f"{kind.title()} advice overridden", override_rate, rate) for kind, rate in rates.items()),
        ("Risk understated, in log odds", f"{PLAN.miscalibration:.2f}", format_metric(fit.intercept if fit else None)),
        ("AUC for cholecystitis", "", format_metric(result.auc, ci=result.auc_ci)),
    ]
