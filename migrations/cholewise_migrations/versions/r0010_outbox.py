"""Add the outbox of advice to send as HL7, and the state of its sender."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "outbox",
        sa.Column("id", _ID, primary_key=True, autoincrement=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("encounter_id", _ID, nullable=False),
        sa.Column("advice_id", _ID),
        sa.Column("is_first", sa.Boolean, nullable=False),
        sa.Column("sent_at", sa.Text),
    )
    unsent = sa.text("sent_at IS NULL")
    op.create_index("outbox_unsent", "outbox", ["id"], sqlite_where=unsent, postgresql_where=unsent)
    op.create_index("outbox_by_encounter", "outbox", ["encounter_id", "id"])
    op.create_index("outbox_by_created_at", "outbox", ["created_at"])
    op.create_table(
        "outbox_state",
        sa.Column("advice_cursor", _ID, primary_key=True, autoincrement=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("lease_until", sa.Text, nullable=False),
    )
