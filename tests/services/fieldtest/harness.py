"""An in-process service with a settable clock, which either agrees with the feed's timestamps or is a year ahead."""

from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

import cholewise_migrations
from cholewise_model.evaluation.trial import Selection
from cholewise_services.fieldtest import jobs
from cholewise_services.fieldtest.records import read_record_batches, resolve_scope
from cholewise_services.fieldtest.vocabulary import Outcome
from cholewise_services.usecases.audit import outcomes
from cholewise_services.usecases.clinical import advice, choices
from cholewise_store.database import Database
from tests.support.inprocess import open_in_process_service
from tests.support.messages import Patient, expand_timestamp

STONES = "Gallstones. The gallbladder wall is thickened. Positive sonographic Murphy sign."
CT = "79103-8^CT abdomen with contrast^LN"
CHOLECYSTITIS = "DG1|1||K81.0^Acute cholecystitis^I10|||F"


def build_procedure_segment(at):
    return f"PR1|1||0FT44ZZ^Laparoscopic cholecystectomy^I10P||{expand_timestamp(at)}"


def format_timestamp(time):
    digits = expand_timestamp(time)
    return f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}T{digits[8:10]}:{digits[10:12]}:00.000000Z"


class FieldTestHarness:
    def __init__(self, clocks_agree):
        self.clocks_agree, self.now, self.service = (
            clocks_agree,
            format_timestamp("0700" if clocks_agree else "20270302070000"),
            None,
        )

    def set_time(self, time):
        if self.clocks_agree:
            self.now = format_timestamp(time)

    def send_messages(self, time, *messages):
        """Send `messages` at `time`, compute the pending advice, and return the id of the newest advice."""
        self.set_time(time)
        self.service.send(*messages, together=True)
        self.service.compute_pending_advice()
        with self.service.database.read() as snapshot:
            return snapshot.connection.exec_driver_sql("SELECT max(id) FROM advice WHERE shadow = 0").scalar()

    def admit_patient(self, **changes):
        """Admit a febrile patient with a high white count, for whom the advice is an ultrasound."""
        patient = Patient.create(**changes)
        self.send_messages("0800", patient.build_registration(complaint="RUQ PAIN"))
        self.admission_advice_id = self.send_messages("0900", patient.build_temperature(38.6), patient.build_wbc(14.2))
        return patient

    def get_encounter_id(self, patient):
        return patient if isinstance(patient, int) else self.service.get_encounter_id(patient)

    def serve_advice(self, patient):
        return self.service.call(advice.serve_advice, self.get_encounter_id(patient), "api").recommendation

    def record_decision(self, patient, **choice):
        self.service.call(
            choices.record_decisions, self.get_encounter_id(patient), msgspec.convert(choice, choices.Choice)
        )

    def record_outcome(self, patient, source="review", complications=None, **diagnoses):
        outcome = Outcome(source, diagnoses, complications)
        self.service.call(outcomes.record_outcome, self.get_encounter_id(patient), outcome)

    def list_records(self, **selection):
        with self.service.database.read() as snapshot:
            scope = resolve_scope(snapshot, Selection(**selection))
            return [record for batch in read_record_batches(snapshot, scope) for record, _, _ in batch]

    def get_record(self, **selection):
        (record,) = self.list_records(**selection)
        return record

    def run_evaluation(self, **selection):
        return jobs.evaluate_store(self.service.database, Selection(**selection))


@cache
def _build_empty_store():
    """Return the bytes of an empty SQLite store. Migrating one takes longer than most of these tests."""
    with TemporaryDirectory() as directory:
        with closing(Database(file := Path(directory, "empty.db"))) as database:
            cholewise_migrations.upgrade_schema(database)
        return file.read_bytes()


@contextmanager
def open_harness(directory, database_url=None, *, clocks_agree=True, **settings):
    harness = FieldTestHarness(clocks_agree)
    if not database_url:
        (directory / "cholewise.db").write_bytes(_build_empty_store())
    with open_in_process_service(directory, database_url, clock=lambda: harness.now, **settings) as harness.service:
        yield harness
