"""Index the few audit events whose existence is queried at start-up."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    is_marker = sa.text("action IN ('checkpoints.started', 'mode.recorded', 'replay.started')")
    op.create_index("audit_markers", "audit", ["action"], sqlite_where=is_marker, postgresql_where=is_marker)
