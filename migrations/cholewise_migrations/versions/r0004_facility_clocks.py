"""Add `facility_clocks`, the UTC offsets inferred for senders whose times have none."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "facility_clocks",
        sa.Column("facility", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
