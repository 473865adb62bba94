"""Add `inbox`, the queue of unfiled messages, and move the index of visit numbers to `message_visits`."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _define_message_id(table: str) -> sa.Column[int]:
    key = sa.ForeignKey("messages.id", name=f"{table}_message_id_fk", deferrable=True, initially="DEFERRED")
    id_type = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    return sa.Column("message_id", id_type, key, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "inbox",
        _define_message_id("inbox"),
        sa.Column("received_at", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("live", sa.Boolean, nullable=False),
        sa.Column("isolated", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
    )
    op.create_table("message_visits", _define_message_id("message_visits"), sa.Column("visit", sa.Text, nullable=False))
    op.create_index("message_visits_by_visit", "message_visits", ["visit"])
    op.drop_index("messages_by_visit")
    op.execute("INSERT INTO message_visits SELECT id, visit FROM messages WHERE visit IS NOT NULL")
    if op.get_bind().dialect.name == "postgresql":  # a later revision cannot alter a table with deferred checks
        op.execute("SET CONSTRAINTS message_visits_message_id_fk IMMEDIATE")
        op.execute("SET CONSTRAINTS message_visits_message_id_fk DEFERRED")
