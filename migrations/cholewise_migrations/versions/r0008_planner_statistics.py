"""Add PostgreSQL functions with which a role that does not own a table can replace its statistics and rewrite it."""

from pathlib import Path

from alembic import op
from sqlalchemy import text

from cholewise_store import locks

revision = "0008"
down_revision = "0007"

# ANALYZE keeps the old statistics of an empty table. Restating a column's type deletes them without a rewrite.
_FUNCTION = """
CREATE OR REPLACE FUNCTION refresh_statistics(target regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_rows boolean;
    column_name name;
    type_name regtype;
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class WHERE oid = target AND relkind = 'r' AND pg_get_userbyid(relowner) = current_user
    ) OR NOT has_table_privilege(session_user, target, 'DELETE') THEN
        RAISE insufficient_privilege;
    END IF;
    EXECUTE 'ANALYZE ' || target;
    EXECUTE 'SELECT EXISTS (SELECT FROM ' || target || ')' INTO has_rows;
    FOR column_name, type_name IN
        SELECT attname, atttypid FROM pg_attribute
        WHERE attrelid = target AND NOT has_rows AND atttypid IN ('text'::regtype, 'bytea'::regtype)
    LOOP
        EXECUTE 'ALTER TABLE ' || target || ' ALTER ' || quote_ident(column_name) || ' TYPE ' || type_name;
    END LOOP;
END $$
"""
# Unlike VACUUM FULL, CLUSTER can run in a function. Writers queue behind it while it waits for its lock.
_COMPACT_FUNCTION = """
CREATE OR REPLACE FUNCTION compact_table(target regclass) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '250ms' AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class WHERE oid = target AND relkind = 'r' AND pg_get_userbyid(relowner) = current_user
    ) OR NOT has_table_privilege(session_user, target, 'DELETE') THEN
        RAISE insufficient_privilege;
    END IF;
    EXECUTE 'CLUSTER ' || target || ' USING ' || (
        SELECT quote_ident(relname) FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = target AND indisprimary
    );
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$
"""
_PURGED_TABLES = ("messages", "observations", "identity_changes", "encounters", "problems")


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "postgresql":
        return
    connection.exec_driver_sql(_FUNCTION)
    connection.exec_driver_sql(_COMPACT_FUNCTION)
    script = Path(__file__).with_name("r0008_online_rewrite.sql").read_text()
    for name, value in {
        "schema": connection.execute(text("SELECT quote_ident(current_schema())")).scalar_one(),
        "rewrite_lock_key": locks.REWRITE_LOCK_KEY,
        "write_lock_key": locks.WRITE_LOCK_KEY,
        "all_senders_lock_key": locks.ALL_SENDERS_LOCK_KEY,
        "all_patients_lock_key": locks.ALL_PATIENTS_LOCK_KEY,
    }.items():
        script = script.replace(f"@{name}@", str(value))
    connection.exec_driver_sql(script.replace("%", "%%"))
    if connection.execute(text("SELECT EXISTS (SELECT FROM tombstones)")).scalar():  # purged by an earlier release
        for name in _PURGED_TABLES:
            connection.execute(text("SELECT refresh_statistics(CAST(:name AS regclass))"), {"name": name})
