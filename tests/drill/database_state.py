"""The contents of a database, in a form that is independent of ids and timing."""

from collections import Counter
from hashlib import sha256
from typing import NamedTuple

import msgspec
from sqlalchemy import select

from cholewise_store.compressed_values import decompress_message, decompress_text
from cholewise_store.schema import advice, encounters, messages, observations
from tests.support.inprocess import open_in_process_service


class DatabaseState(NamedTuple):
    messages: Counter
    observations: Counter
    repeated_advice: int  # the number of rows with the same inputs as the previous row
    final_advice: dict  # compressed, by visit; None if the encounter is pending or dead-lettered
    wbc_values: dict


def hash_values(*values):
    return sha256(repr(values).encode()).digest()


def read_database_state(database):
    o, e, a = observations.c, encounters.c, advice.c
    observation_query = select(messages.c.control_id, e.visit, o.held, o.kind, o.body).select_from(
        observations.join(messages).outerjoin(encounters)
    )
    final_query = select(e.visit, e.revision == e.advised_revision, a.body).outerjoin(advice, a.id == e.advice_id)
    final_query = final_query.where(e.active)
    history_query = select(a.encounter_id, a.inputs).order_by(a.encounter_id, a.revision)
    with database.read() as snapshot:

        def iter_rows(query):
            return map(tuple, snapshot.execute(query.execution_options(yield_per=500)))

        repeated, previous_row = 0, None
        for row in iter_rows(history_query):
            repeated, previous_row = repeated + (row == previous_row), row
        final_advice, wbc_values = {}, {}
        for visit, is_current, body in iter_rows(final_query):
            final_advice[visit] = body if is_current else None
            wbc_values[visit] = (
                msgspec.json.decode(decompress_text(body or "{}")).get("evidence", {}).get("wbc", {}).get("value")
            )
        stored = Counter(hash_values(decompress_message(raw)) for (raw,) in iter_rows(select(messages.c.raw)))
        return DatabaseState(
            stored,
            Counter(hash_values(*row) for row in iter_rows(observation_query)),
            repeated,
            final_advice,
            wbc_values,
        )


def run_without_faults(directory, sent):
    """Store each of `sent` once in one process, compute the advice at the end, and return the database state."""
    with open_in_process_service(directory) as service:
        service.send(*dict.fromkeys(sent), together=True)
        service.compute_pending_advice()
        return read_database_state(service.database)
