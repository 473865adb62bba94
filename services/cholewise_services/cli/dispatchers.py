"""Connects the filing and advice tasks to the embedded runner or to Celery."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cholewise_services.cli.environment import configure_process
from cholewise_services.cli.options import validate_broker_url
from cholewise_services.ingest.filer import Filer
from cholewise_services.startup_gc import resume_collection
from cholewise_workers.embedded import EmbeddedRunner
from cholewise_workers.failover import FailoverDispatcher
from cholewise_workers.relay import Dispatcher
from cholewise_workers.worker import TaskFactories

FILING_FACTORY: TaskFactories = {"filing": Filer}


def load_advice_factory() -> TaskFactories:
    from cholewise_workers.calculator import create_advice_task

    return {"advice": create_advice_task}


@contextmanager
def open_dispatcher(location: str | Path, broker_url: str | None) -> Iterator[tuple[Dispatcher, Callable[[], None]]]:
    """Yield a dispatcher, and a function to call once the database is migrated.

    Without a broker this forks, so call it before opening the database or importing the HTTP stack.
    """
    if broker_url:
        from cholewise_workers.celery_app import Publisher

        def create_standby() -> Dispatcher:
            return EmbeddedRunner(location, FILING_FACTORY, _set_up_child)

        with closing(FailoverDispatcher(Publisher(validate_broker_url(broker_url)), create_standby)) as dispatcher:
            yield dispatcher, lambda: None
    else:
        can_fork = sys.platform == "linux" and threading.active_count() == 1  # macOS's libraries do not survive a fork
        with closing(EmbeddedRunner(location, FILING_FACTORY, _set_up_child, fork=can_fork)) as runner:
            runner.add_tasks(load_advice_factory())  # after the first fork, since filing needs no NumPy
            yield runner, runner.prepare_tasks


def _set_up_child() -> None:
    configure_process()
    resume_collection()
