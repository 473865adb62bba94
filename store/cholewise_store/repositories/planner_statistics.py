"""PostgreSQL's planner statistics, which hold samples of column values and so outlast a purge."""

from sqlalchemy import cast, func, select
from sqlalchemy.dialects.postgresql import REGCLASS

from cholewise_store import schema
from cholewise_store.database import Database

PURGED_TABLES = (
    schema.messages,
    schema.observations,
    schema.identity_changes,
    schema.encounters,
    schema.problems,
    schema.message_visits,
    schema.message_mrns,
)


def refresh_statistics(database: Database) -> None:
    """Sample each purged table again, without the write lock. One transaction for each table prevents a deadlock."""
    for table in PURGED_TABLES:
        with database.read() as snapshot:
            snapshot.execute(select(func.refresh_statistics(cast(table.name, REGCLASS))))
