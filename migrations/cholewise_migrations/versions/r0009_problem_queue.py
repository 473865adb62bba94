"""Make problems a work queue, index messages by MRN and withdrawn outcomes, and record each sender's rate."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"
Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for name in ("resolution", "sender", "control_id", "peer"):
        op.add_column("problems", sa.Column(name, sa.Text))
    op.add_column("problems", sa.Column("observation_id", Id))
    for name, columns, condition in (
        ("problems_open", ["sender", "code", "id"], sa.text("resolved_at IS NULL")),
        ("problems_held", ["observation_id"], sa.text("observation_id IS NOT NULL")),
    ):
        op.create_index(name, "problems", columns, sqlite_where=condition, postgresql_where=condition)
    condition = sa.text("substr(body, 3, 9) = 'withdraws'")
    op.create_index(
        "outcomes_withdrawn", "outcomes", ["encounter_id"], sqlite_where=condition, postgresql_where=condition
    )
    op.create_table("problem_checks", sa.Column("position", Id, primary_key=True, autoincrement=False))
    key = sa.ForeignKey("messages.id", name="message_mrns_message_id_fk", deferrable=True, initially="DEFERRED")
    op.create_table(
        "message_mrns",
        sa.Column("message_id", Id, key, primary_key=True, autoincrement=False),
        sa.Column("mrn", sa.Text, nullable=False),
    )
    op.create_index("message_mrns_by_mrn", "message_mrns", ["mrn"])
    op.add_column("senders", sa.Column("last_epoch", sa.Double))
    for name in ("usual_gap_seconds", "observed_seconds"):
        op.add_column("senders", sa.Column(name, sa.Double, nullable=False, server_default="0"))
