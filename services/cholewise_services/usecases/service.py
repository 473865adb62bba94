"""The dependencies that every use case receives."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Concatenate

from cholewise_model.advisor import Advisor
from cholewise_services.checkpoints.storage import CheckpointStore
from cholewise_services.ingest.intake import Intake
from cholewise_services.ingest.unfiled_patients import UnfiledPatients
from cholewise_services.usecases.access_denials import AccessDenialLog
from cholewise_store.database import Database
from cholewise_store.repositories import configuration
from cholewise_store.transaction import Snapshot, Transaction
from cholewise_store.writer import Writer
from cholewise_workers.advisors import AdvisorCache


@dataclass
class SiteSource:
    """The site file that this process was started with, which each replay reads again."""

    path: Path
    sha256: str  # of its content when it was last read


@dataclass(frozen=True)
class Service:
    database: Database
    writer: Writer
    intake: Intake
    access_denials: AccessDenialLog
    data_dir: Path
    checkpoints: CheckpointStore
    site_source: SiteSource | None = None
    advisors: AdvisorCache = field(default_factory=AdvisorCache)
    unfiled_patients: UnfiledPatients = field(default_factory=UnfiledPatients)
    stopping: threading.Event = field(default_factory=threading.Event)
    replay_lock: threading.Lock = field(default_factory=threading.Lock)

    def read[**P, R](self, query: Callable[Concatenate[Snapshot, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Return the result of `query` on a new snapshot."""
        with self.database.read() as snapshot:
            return query(snapshot, *args, **kwargs)

    def write[**P, R](self, job: Callable[Concatenate[Transaction, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run `job` under the write lock, and return its result after the commit."""
        context = copy_context()  # for the read barrier, since `job` runs on the writer's thread
        return self.writer.write(lambda transaction: context.run(job, transaction, *args, **kwargs))

    def get_advisor(self, snapshot: Snapshot) -> Advisor:
        return self.advisors.get_advisor(snapshot, configuration.get_active_configuration(snapshot))

    def record_audit_event(
        self, actor: str, action: str, encounter_id: int | None = None, detail: str | None = None
    ) -> None:
        """Block until the event is committed. Call this before returning the data that was read."""
        self.write(Transaction.append_audit_event, actor, action, encounter_id, detail)


def run_in_transaction[**P, R](job: Callable[Concatenate[Transaction, P], R]) -> Callable[Concatenate[Service, P], R]:
    """Turn a function of a transaction into a function of the service that commits it."""
    return wraps(job)(lambda service, /, *args, **kwargs: service.write(job, *args, **kwargs))
