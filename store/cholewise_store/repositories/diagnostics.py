"""Queries that check a database's configuration and contents."""

from sqlalchemy import func, select, text

from cholewise_store.schema import problems, senders
from cholewise_store.transaction import Snapshot


def list_missing_audit_triggers(snapshot: Snapshot) -> list[str]:
    """Return the names of the audit table's append-only triggers that are dropped or disabled."""
    if snapshot.dialect.name == "sqlite":
        query = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'audit'"
        expected = {"audit_no_update", "audit_no_delete", "audit_no_replace"}
    else:
        query = "SELECT tgname FROM pg_trigger WHERE tgrelid = 'audit'::regclass AND tgenabled IN ('O', 'A')"
        expected = {"audit_append_only"}
    return sorted(expected.difference(snapshot.execute(text(query)).scalars()))


def get_postgresql_setting(snapshot: Snapshot, name: str) -> str:
    return str(snapshot.execute(select(func.current_setting(name))).scalar_one())


def count_dead_lettered_messages(snapshot: Snapshot) -> int:
    query = select(func.count()).where(problems.c.code == "parked", problems.c.resolved_at.is_(None))
    return int(snapshot.execute(query).scalar_one())


def has_sender_outside(snapshot: Snapshot, facility: str) -> bool:
    """Return whether any sender is from a facility other than `facility`. The database need not be migrated."""
    query = select(senders.c.sender).where(~senders.c.sender.endswith(f"@{facility}")).limit(1)
    return senders.name in snapshot.list_table_names() and snapshot.execute(query).first() is not None
