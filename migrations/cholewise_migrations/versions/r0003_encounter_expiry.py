"""Add `encounters.expires_at`. An existing row gets its value from its next message or from a replay."""

from alembic import op
from sqlalchemy import Column, Text, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("encounters", Column("expires_at", Text))
    expiring = text("expires_at IS NOT NULL AND ended_at IS NULL")
    op.create_index(
        "encounters_expiring", "encounters", ["expires_at"], sqlite_where=expiring, postgresql_where=expiring
    )
