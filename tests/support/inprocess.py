"""Call the use cases on a real database, without processes or sockets."""

from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from sqlalchemy import func, select

from cholewise_migrations import upgrade_schema
from cholewise_model.inference.network import PAPER_MODEL
from cholewise_services.cli.bootstrap import get_cli_actor, open_service
from cholewise_services.usecases.clinical import advice, bedside, encounters
from cholewise_store.database import Database
from cholewise_store.repositories import encounters as stored
from cholewise_store.verification import verify_chain
from cholewise_workers.calculator import AdviceCalculator
from cholewise_workers.task import run_advice_task


class InProcessService:
    def __init__(self, service, database_url=None):
        self.database_url = database_url
        self.context, self.database, self.actor = service, service.database, get_cli_actor()
        self.calculator = AdviceCalculator(service.database)

    def call(self, use_case, *arguments, **options):
        return use_case(self.context, self.actor, *arguments, **options)

    def send(self, *messages, together=False):
        """Ingest `messages`, in one commit if `together`, and return each processing result."""
        groups = [messages] if together else [[message] for message in messages]
        return [result for group in groups for _, result in self.context.intake.import_messages(group, "test")]

    def compute_pending_advice(self):
        with self.database.read() as snapshot:
            ids = [row[0] for row in stored.list_pending(snapshot, 1_000_000)]
        run_advice_task(ids, False, self.calculator, self.database)

    def list_encounters(self, patient):
        page = self.call(encounters.search_encounters, mrn=patient.mrn, visit=patient.visit or patient.account or None)
        return [item for item in page.items if item.authority == patient.authority]

    def get_encounter_id(self, patient):
        (encounter,) = self.list_encounters(patient)
        return encounter.id

    def get_recommendation(self, patient):
        self.compute_pending_advice()
        return self.call(advice.serve_advice, self.get_encounter_id(patient), "api").recommendation

    def get_evidence(self, patient):
        """Return the value of each finding except age and sex."""
        recommendation = self.get_recommendation(patient)
        assert recommendation.status == "ready", recommendation.reason
        return {name: item.value for name, item in recommendation.evidence.items() if name not in ("age", "sex")}

    def enter_findings(self, patient, findings, **fields):
        entry = msgspec.convert({"findings": findings, **fields}, bedside.BedsideFindings)
        self.call(bedside.record_findings, self.get_encounter_id(patient), entry)

    def count_rows(self, table):
        with self.database.read() as snapshot:
            return snapshot.execute(select(func.count()).select_from(table)).scalar_one()

    def verify_audit_log(self):
        with self.database.read() as snapshot:
            return verify_chain(snapshot)


@cache
def _read_migrated_database():
    """Return the bytes of an empty, migrated SQLite file. Copying them is quicker than migrating for each test."""
    with TemporaryDirectory() as directory:
        with closing(Database(path := Path(directory, "cholewise.db"))) as database:
            upgrade_schema(database)
        return path.read_bytes()


@contextmanager
def open_in_process_service(directory, database_url=None, *, model=PAPER_MODEL, **settings):
    """Yield a service. A new database gets `model`: by default the paper's, whose figures never change."""
    if not database_url and not (path := Path(directory, "cholewise.db")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(_read_migrated_database())
    with open_service(directory, database_url, create=True, initial_model=model, **settings) as service:
        yield InProcessService(service, database_url)
