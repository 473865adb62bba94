"""Queue the open encounters that a configuration change left out of its own transaction, to keep that short."""

import threading
import time
from functools import partial
from itertools import batched

from cholewise_store.database import Database
from cholewise_store.repositories import configuration, encounters


def requeue_outdated_encounters(database: Database, stop: threading.Event) -> None:
    """Queue them in batches, with pauses for senders. It keeps no state, so the next call completes a failed one."""
    with database.read() as snapshot:
        configuration_id = configuration.get_active_configuration(snapshot).id
        ids = encounters.list_outdated_ids(snapshot, configuration_id)
    for batch in batched(ids, encounters.REQUEUE_BATCH_SIZE, strict=False):
        started_at = time.monotonic()
        database.write(partial(encounters.requeue_outdated, configuration_id=configuration_id, ids=list(batch)))
        if stop.wait(time.monotonic() - started_at):
            return
