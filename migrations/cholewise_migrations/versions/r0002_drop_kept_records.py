"""Drop `kept_records`, a cache of field test records that is neither audited nor read."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.drop_table("kept_records")
