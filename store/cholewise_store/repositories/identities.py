"""Stored identity changes: merges, moves and identifier changes."""

from sqlalchemy import bindparam, select, union

from cholewise_store.repositories.observations import is_current_row
from cholewise_store.schema import encounters, identity_changes
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Snapshot, Transaction

c = identity_changes.c
_CURRENT = select(c.id, c.message_id, c.old_mrn, c.new_mrn, c.body).where(is_current_row(identity_changes))
_BY_MRNS = PreparedStatement(
    union(_CURRENT.where(in_list(c.old_mrn, "mrns")), _CURRENT.where(in_list(c.new_mrn, "mrns")))
)
_BY_OLD_MRNS = PreparedStatement(_CURRENT.where(in_list(c.old_mrn, "mrns")))
_BY_NEW_MRN = PreparedStatement(_CURRENT.where(c.new_mrn == bindparam("mrn")))
_USED_MRNS = PreparedStatement(
    union(*(select(column).where(in_list(column, "mrns")) for column in (encounters.c.mrn, c.old_mrn)))
)
_BY_MESSAGE_IDS = PreparedStatement(_CURRENT.where(in_list(c.message_id, "ids")))

IdentityChangeRow = tuple[int, int, str, str, str]
"""(id, message_id, old_mrn, new_mrn, body)."""


def list_connected_changes(snapshot: Snapshot, mrns: set[str]) -> list[IdentityChangeRow]:
    """Return every change that is transitively connected to `mrns`, oldest first."""
    return _collect_changes(snapshot, _BY_MRNS, mrns)


def list_changes_from(snapshot: Snapshot, mrns: set[str]) -> list[IdentityChangeRow]:
    """Return the changes that lead from `mrns` to their successors, transitively, oldest first."""
    return _collect_changes(snapshot, _BY_OLD_MRNS, mrns)


def list_changes_into(snapshot: Snapshot, mrn: str) -> list[IdentityChangeRow]:
    return snapshot.fetch(_BY_NEW_MRN, mrn=mrn)


def find_used_mrns(snapshot: Snapshot, mrns: list[str]) -> set[str]:
    """Return those of `mrns` that have an encounter or were replaced by an identity change."""
    return {mrn for (mrn,) in snapshot.fetch(_USED_MRNS, mrns=mrns)}


def _collect_changes(snapshot: Snapshot, statement: PreparedStatement, mrns: set[str]) -> list[IdentityChangeRow]:
    changes: set[IdentityChangeRow] = set()
    visited, frontier = set(mrns), mrns
    while frontier:
        rows = snapshot.fetch(statement, mrns=list(frontier))
        changes.update(rows)
        frontier = {mrn for row in rows for mrn in row[2:4]} - visited
        visited |= frontier
    return sorted(changes)


def list_by_message_ids(snapshot: Snapshot, message_ids: list[int]) -> list[IdentityChangeRow]:
    return snapshot.fetch(_BY_MESSAGE_IDS, ids=message_ids)


def append_change(transaction: Transaction, actor: str, message_id: int, old_mrn: str, new_mrn: str, body: str) -> None:
    transaction.lock_all_patients()
    transaction.append_values(identity_changes, actor, "identity.changed", (message_id, None, old_mrn, new_mrn, body))


def withdraw_change(transaction: Transaction, actor: str, row: IdentityChangeRow) -> None:
    change_id, message_id, old_mrn, new_mrn, _ = row
    values = message_id, change_id, old_mrn, new_mrn, None
    transaction.append_values(identity_changes, actor, "identity.withdrawn", values)
