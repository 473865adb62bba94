"""Audit log modifications that need full database rights but no access to the checkpoints."""

from sqlalchemy import delete, insert, select

from cholewise_services.usecases.audit.verification import verify_snapshot
from cholewise_store import chain
from cholewise_store.schema import audit


def disable_audit_triggers(database):
    with database.acquire_write_lock() as connection:
        for verb in ("update", "delete", "replace") if database.file else ():
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS audit_no_{verb}")
        if not database.file:
            connection.exec_driver_sql("ALTER TABLE audit DISABLE TRIGGER audit_append_only")


def append_events(database, event_count=1):
    database.write(
        lambda transaction: [transaction.append_audit_event("test", "test.event") for _ in range(event_count)]
    )


def truncate_audit_log(database, event_count=1):
    disable_audit_triggers(database)
    with database.acquire_write_lock() as connection:
        last = max(connection.execute(select(audit.c.id)).scalars())
        connection.execute(delete(audit).where(audit.c.id > last - event_count))


def rewrite_audit_log(database):
    """Change the actor of every event and recompute the hash chain."""
    disable_audit_triggers(database)
    with database.acquire_write_lock() as connection:
        events, previous = connection.execute(select(audit).order_by(audit.c.id)).all(), chain.GENESIS_HASH
        connection.execute(delete(audit))
        for event in events:
            forged = (*event[:2], "someone else", *event[3:-1])
            previous = chain.hash_event(previous, forged)
            connection.execute(insert(audit).values((*forged, previous)))


def verify_with_checkpoints(checkpoints):
    with checkpoints.open_snapshot() as (snapshot, checkpoint_set):
        return verify_snapshot(snapshot, checkpoint_set)
