"""Builds a store of 100,000 complete encounters by copying a simulated one, which is faster than simulating them."""

import subprocess
from contextlib import closing
from pathlib import Path

from benchmarks.large_store import multiply_rows
from cholewise_model.evaluation.trial import Selection
from cholewise_services.fieldtest.jobs import run_in_subprocess
from cholewise_services.usecases.feed.problem_updates import update_queue
from cholewise_store.database import Database
from tests.support.deployment import CHOLEWISE
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient

CLOSED_COUNT, OPEN_COUNT, PROBLEM_PATIENT_COUNT, COPY_COUNT = 500, 2, 5, 200
ENCOUNTER_COUNT = (CLOSED_COUNT + OPEN_COUNT) * COPY_COUNT  # simulated and enrolled


def build_store(directory: Path, case_table: Path) -> None:
    """Build the store in `directory`, and its export as `case_table`."""
    options = "--encounters", str(CLOSED_COUNT), "--still-open", str(OPEN_COUNT), "--data-dir", directory
    subprocess.run([CHOLEWISE, "simulate", *options], stdout=subprocess.DEVNULL, check=True)
    _send_problems(directory)
    _write_case_table(directory / "cholewise.db", case_table)
    multiply_rows(directory / "cholewise.db", COPY_COUNT)


def _write_case_table(database_file: Path, case_table: Path) -> None:
    with closing(Database(database_file)) as database:
        header, *rows = b"".join(run_in_subprocess(database, "csv", Selection(simulated=True))).splitlines(True)
    # A row starts with the pseudonyms of its encounter and its patient.
    copies = (b"%d" % copy + row.replace(b",P", b",%dP" % copy, 1) for copy in range(COPY_COUNT) for row in rows)
    case_table.write_bytes(header + b"".join(copies))


def _send_problems(directory: Path) -> None:
    """Give each of some discharged patients a value in an unknown unit and a held result."""
    with open_in_process_service(directory, model=None) as service:
        for number in range(PROBLEM_PATIENT_COUNT):
            patient = Patient(f"SIM09999{number}", f"VSIM09999{number}")
            service.send(patient.build_registration(), patient.build_wbc(14, unit="furlongs"))
            service.send(patient.copy_with(born="19500203").build_temperature(38.6), patient.build_discharge())
        service.compute_pending_advice()
        update_queue(service.context)
        service.context.checkpoints.write_checkpoint()  # as `serve` does, or its first start would scan the copies
