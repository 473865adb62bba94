"""Runs the demo's steps in order and prints their results."""

import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from msgspec import structs
from rich.console import Console
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from cholewise_model.errors import CholewiseError
from cholewise_model.evaluation.formatting import format_flow
from cholewise_model.formatting import format_percent
from cholewise_model.inference.network import DEFAULT_MODEL, PAPER_MODEL, load_network
from cholewise_services.auth.roles import Role
from cholewise_services.cli.advice_view import print_advice
from cholewise_services.cli.bootstrap import open_database, open_service
from cholewise_services.cli.walkthrough import field_test, patient
from cholewise_services.cli.walkthrough.processes import HOST, Subcommand, TemporaryService, start_service
from cholewise_services.fieldtest.records import SIMULATED_AUTHORITY
from cholewise_store.verification import verify_chain

MAX_WIDTH = 100
STEP_PAUSE_SECONDS = 0.8
_ROLE_DESCRIPTIONS: dict[Role, str] = {
    "clinician": "the worklist and each patient's advice",
    "auditor": "overrides, outcomes, the report and the trail",
    "admin": "traffic, problems and model versions",
    "ehr": "POST /v1/hl7; it has no console",
}


class Presenter:
    def __init__(self) -> None:
        self._console = Console(highlight=False, width=min(Console().width, MAX_WIDTH))
        self._section_number = 0

    def run_demo(self, temporary_directory: Path, report: Path | None, http_port: int | None) -> None:
        self._print_line(
            ("Cholewise", "bold cyan"), ": decision support for suspected gallbladder and bile duct disease."
        )
        self._print_line(("Not clinically validated. Every patient here is fictitious.", "dim"))
        patient_directory, field_test_directory = temporary_directory / "ward", temporary_directory / "trial"
        with field_test.start_simulation(field_test_directory, with_shadow=http_port is not None) as simulation:
            self._show_patients(patient_directory)
            self._show_audit_verification(patient_directory)
            self._show_field_test(field_test_directory, simulation, report)
        if http_port is None:
            self._print_line("\nNext: ", ("cholewise demo --serve", "bold"), " opens the console on these patients.")
        else:
            self._serve_console(field_test_directory, http_port)

    def _show_patients(self, data_directory: Path) -> None:
        with start_service(data_directory, model=PAPER_MODEL) as service:
            ports = f"MLLP {service.mllp_port}, HTTP {service.http_port}"
            self._print_line((f"A temporary service is up on {HOST}: {ports}. It runs the 1994 network.", "dim"))
            self._show_patient(service, patient.PAPER_PATIENT, PAPER_MODEL, "cholecystitis")
            self._print_line(("The model was fitted to this case, so matching the paper is no validation.", "dim"))
            with open_service(data_directory, None, model=DEFAULT_MODEL):
                self._print_line(
                    f"\nThe running service now switches to its default network, {DEFAULT_MODEL}. ",
                    "Nobody enters anything for the next patient: it all comes from the feed.",
                )
            self._show_patient(service, patient.CHOLANGITIS_PATIENT, DEFAULT_MODEL, "cholangitis")

    def _show_patient(self, service: TemporaryService, case: patient.DemoPatient, model: str, disease: str) -> None:
        network, probabilities = load_network(model), []
        for step, traffic, advice in patient.run_steps(service, case):
            self._print_heading(step.title)
            self._print_line(step.description)
            for channel, summary in traffic:
                self._print_line((f"  {channel} ", "green"), (summary, "dim"))
            self._console.line()
            print_advice(self._console, structs.replace(advice, changes=None), network, brief=True)
            probabilities.append(format_percent((advice.probabilities or {})[disease]))
            time.sleep(STEP_PAUSE_SECONDS * self._console.is_terminal)
        self._print_line(f"\n{network.nodes[disease].label}: ", (" → ".join(probabilities), "bold cyan"))

    def _show_audit_verification(self, data_directory: Path) -> None:
        self._print_heading("Every message, advice and read was audited")
        with closing(open_database(data_directory, None)) as database, database.read() as snapshot:
            result = verify_chain(snapshot)
        if result.broken:
            raise CholewiseError(f"The demo's trail is broken: {result.broken}.")
        summary = f": {result.events} events, ending in {result.hash[:16]}."
        self._print_line(("The trail is whole", "bold green"), summary)

    def _show_field_test(self, data_directory: Path, simulation: Subcommand, report: Path | None) -> None:
        self._print_heading("A simulated field test")
        self._print_line(
            f"For {field_test.PLAN.months} simulated months, clinicians sometimes override the advice, and "
            "cholecystitis is commoner than the model believes. The evaluation is told neither."
        )
        with self._console.status("Simulating and evaluating"):
            evaluation, page = field_test.evaluate_simulation(data_directory, simulation)
        self._print_line("\n", format_flow(evaluation.flow), "\n")
        columns = "", Column("Planted", justify="right"), Column("Found (95% interval)", style="cyan")
        table = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for row in field_test.summarize_results(evaluation):
            table.add_row(*row)
        self._console.print(table)
        self._print_line(("Simulated data: these figures say nothing about real patients.", "yellow"))
        self._print_line("\nThe full report, with its plots:")
        self._print_link(_save_report(page, report).as_uri())

    def _serve_console(self, data_directory: Path, http_port: int) -> None:
        self._print_heading("The console")
        with start_service(data_directory, http_port) as service, suppress(KeyboardInterrupt):
            for case in (patient.PAPER_PATIENT, patient.CHOLANGITIS_PATIENT):
                list(patient.run_steps(service, case, patient.create_message_rewriter(SIMULATED_AUTHORITY)))
            self._print_line("Sign in with one of the tokens below. The patients above are Paula and Carl Example.")
            self._print_link(f"{service.url}/console/sign-in")
            for role, description in _ROLE_DESCRIPTIONS.items():
                self._print_line("\n", (role, "bold"), (f": {description}", "dim"))
                self._console.print(f"  {service.tokens[role]}", soft_wrap=True)
            self._print_line(f"\nMLLP is on {HOST}:{service.mllp_port}. Ctrl-C stops the demo and deletes its data.")
            service.command.wait_for_exit()

    def _print_heading(self, title: str) -> None:
        self._section_number += 1
        self._console.line()
        self._console.print(Rule(Text(f"{self._section_number}. {title}", "bold"), align="left", style="dim"))
        self._console.line()

    def _print_line(self, *parts: str | tuple[str, str]) -> None:
        self._console.print(Text.assemble(*parts))

    def _print_link(self, url: str) -> None:
        self._console.print(Text.assemble("  ", (url, f"bold underline link {url}")), soft_wrap=True)


def _save_report(page: str, report: Path | None) -> Path:
    if report is None:
        with tempfile.NamedTemporaryFile(prefix="cholewise-report-", suffix=".html", delete=False) as file:
            report = Path(file.name)
    report.write_text(page, encoding="utf-8")
    return report.absolute()
