"""Let PostgreSQL transactions reserve audit positions, so that they insert their sealed rows concurrently."""

from alembic import op
from sqlalchemy import text

from cholewise_store import locks

revision = "0012"
down_revision = "0011"

# The sequence holds the last reserved position. A backup needs no copy of it, since the chain's head is its minimum.
_SCRIPT = """
CREATE SEQUENCE IF NOT EXISTS {schema}.audit_reservations MINVALUE 0;

-- Returns the position that precedes the reserved ones.
CREATE OR REPLACE FUNCTION reserve_audit_positions(event_count integer) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    start_position bigint;
BEGIN
    PERFORM pg_advisory_xact_lock_shared({write_lock_key});
    BEGIN
        PERFORM pg_advisory_xact_lock({reservation_lock_key});
        SELECT greatest(last_value, (SELECT max(id) FROM {schema}.audit)) INTO start_position
        FROM {schema}.audit_reservations;
        PERFORM setval('{schema}.audit_reservations', start_position + event_count);
        RAISE SQLSTATE 'CW001';  -- releases the lock of this block; `setval` is not rolled back
    EXCEPTION WHEN SQLSTATE 'CW001' THEN
    END;
    PERFORM pg_advisory_xact_lock(-(start_position + event_count));
    RETURN start_position;
END $$;

CREATE OR REPLACE FUNCTION discard_audit_reservations() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock({write_lock_key});  -- so that no reservation is in use
    PERFORM setval('{schema}.audit_reservations', 0);
END $$;
"""


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        schema = connection.execute(text("SELECT quote_ident(current_schema())")).scalar_one()
        keys = {"write_lock_key": locks.WRITE_LOCK_KEY, "reservation_lock_key": locks.RESERVATION_LOCK_KEY}
        connection.exec_driver_sql(_SCRIPT.format(schema=schema, **keys))
