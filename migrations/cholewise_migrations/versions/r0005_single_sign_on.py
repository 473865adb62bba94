"""Allow a console session that starts from a single sign-on, and so has an actor instead of a token."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    with op.batch_alter_table("sessions") as table:
        table.alter_column("token_id", nullable=True)
        table.add_column(sa.Column("actor", sa.Text))
