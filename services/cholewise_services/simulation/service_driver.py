"""Calls the real intake, advice task and use cases for batches of simulated patients."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

from cholewise_model.errors import CholewiseError
from cholewise_services.fieldtest.records import SIMULATED_AUTHORITY
from cholewise_services.simulation.patients import SimulatedPatient
from cholewise_services.simulation.plan import SimulationCounts
from cholewise_services.usecases.service import Service
from cholewise_store.database import Database
from cholewise_store.repositories import diagnostics, encounters
from cholewise_store.transaction import Transaction
from cholewise_store.writer import MAX_GROUP_SIZE, Writer
from cholewise_workers.calculator import AdviceCalculator
from cholewise_workers.task import run_advice_task


class _SharedTransactionWriter(Writer):
    """Runs use cases' writes in an open transaction, so that they share one commit."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def write[R](self, job: Callable[[Transaction], R]) -> R:
        result = job(self._transaction)
        self._transaction.flush()
        return result


def require_no_real_messages(database: Database) -> None:
    """Raise if `database` holds a real message: it is append-only, so simulated patients could not be removed."""
    with database.read() as snapshot:
        if diagnostics.has_sender_outside(snapshot, SIMULATED_AUTHORITY):
            raise CholewiseError("This database holds real messages. Simulate into a new --data-dir.")


class ServiceDriver:
    def __init__(self, service: Service) -> None:
        self.counts = SimulationCounts()
        self._service, self._calculator = service, AdviceCalculator(service.database)

    def send_messages(self, messages: Iterable[bytes]) -> None:
        for _, result in self._service.intake.import_messages(messages, "simulated feed"):
            if result not in ("stored", "resent"):
                raise CholewiseError(f"A simulated message was rejected: {result}")
            self.counts.messages += result == "stored"

    def resolve_encounter_ids(self, patients: Sequence[SimulatedPatient]) -> None:
        with self._service.database.read() as snapshot:
            rows = encounters.list_by_mrns(snapshot, [patient.mrn for patient in patients])
        encounters_by_mrn = {row.mrn: row for row in rows}
        for patient in patients:
            if not (encounter := encounters_by_mrn.get(patient.mrn)) or encounter.authority != SIMULATED_AUTHORITY:
                raise CholewiseError("This database's site file hides or renames simulated patients. Use a new one.")
            patient.encounter_id = encounter.id

    def compute_advice(self, patients: Sequence[SimulatedPatient]) -> None:
        for ids in batched((patient.encounter_id for patient in patients), MAX_GROUP_SIZE, strict=False):
            run_advice_task(list(ids), False, self._calculator, self._service.database)

    def run_per_patient(
        self, patients: Sequence[SimulatedPatient], action: Callable[[Service, SimulatedPatient], None]
    ) -> None:
        """Call `action` for each of `patients`, with one commit per batch."""

        def run_batch(transaction: Transaction, batch: Sequence[SimulatedPatient]) -> None:
            service = replace(self._service, writer=_SharedTransactionWriter(transaction))
            for patient in batch:
                action(service, patient)

        for batch in batched(patients, MAX_GROUP_SIZE, strict=False):
            self._service.database.write(partial(run_batch, batch=batch))
