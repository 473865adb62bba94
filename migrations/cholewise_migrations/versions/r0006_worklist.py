"""Add `encounters.priority` and `search_text`. An open encounter gets its priority from its next advice."""

from alembic import op
from sqlalchemy import Column, Integer, Text, text

from cholewise_store.search_text import normalize_search_text

revision = "0006"
down_revision = "0005"
_BATCH_SIZE = 5000


def upgrade() -> None:
    op.add_column("encounters", Column("priority", Integer, nullable=False, server_default="1"))
    op.add_column("encounters", Column("search_text", Text, nullable=False, server_default=""))
    connection, last_id = op.get_bind(), 0
    select = text("SELECT id, name, mrn, visit, account FROM encounters WHERE id > :id ORDER BY id LIMIT :limit")
    while rows := connection.execute(select, {"id": last_id, "limit": _BATCH_SIZE}).all():
        values = [{"id": row[0], "text": normalize_search_text(*row[1:])} for row in rows]
        connection.execute(text("UPDATE encounters SET search_text = :text WHERE id = :id"), values)
        last_id = rows[-1][0]
    is_open = text("ended_at IS NULL")
    columns = ["enrolled", "ended_at", "priority", "started_at", "id", "location", "search_text"]
    op.create_index("encounters_worklist", "encounters", columns, sqlite_where=is_open, postgresql_where=is_open)
    op.create_index("encounters_searched", "encounters", ["started_at", "id", "active", "search_text"])
