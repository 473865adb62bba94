"""Deletes patient data, leaving a tombstone for each sealed row so that the audit log still verifies."""

from collections import Counter
from itertools import batched

from sqlalchemy import ColumnElement, Table, bindparam, delete, select, update

from cholewise_store import schema
from cholewise_store.schema import encounters, identity_changes, messages, observations, problems, senders, servings
from cholewise_store.statements import PreparedStatement, in_list
from cholewise_store.transaction import Transaction

_DECREMENT_MESSAGE_COUNT = PreparedStatement(
    update(senders)
    .where(senders.c.sender == bindparam("name"))
    .values(messages=senders.c.messages - bindparam("purged"))
)
_ENCOUNTER_IDS = PreparedStatement(
    select(observations.c.encounter_id).where(
        in_list(observations.c.message_id, "ids"), observations.c.encounter_id > 0
    )
)


def purge_messages(transaction: Transaction, actor: str, message_ids: list[int]) -> None:
    """Delete `message_ids`, which must be all those of their patients, and the encounters that they were filed in."""
    for batch in map(list, batched(message_ids, 2000, strict=False)):
        encounter_ids = sorted({row[0] for row in transaction.fetch(_ENCOUNTER_IDS, ids=batch)})
        purge_records(transaction, actor, batch, encounter_ids)
        transaction.flush_all()


def purge_records(transaction: Transaction, actor: str, message_ids: list[int], encounter_ids: list[int]) -> None:
    """Delete `message_ids` and `encounter_ids` with every row derived from them."""
    transaction.lock_all_patients()

    def delete_rows(table: Table, column: ColumnElement[int], ids: list[int], *extra: ColumnElement[str]) -> list[str]:
        statement = delete(table).where(in_list(column, "ids")).returning(table.c.id, *extra)
        rows = transaction.fetch(PreparedStatement(statement), ids=ids)
        if table.name in schema.SEALED_TABLES:
            for row in sorted(rows):
                transaction.append(schema.tombstones, actor, "record.purged", record_id=row[0])
        return [row[-1] for row in rows]

    for table in (observations, identity_changes, problems):
        delete_rows(table, table.c.message_id, message_ids)
    for table in (schema.inbox, schema.message_visits, schema.message_mrns):
        statement = PreparedStatement(delete(table).where(in_list(table.c.message_id, "ids")))
        transaction.execute_many(statement, [{"ids": message_ids}])
    for table in (observations, servings):
        delete_rows(table, table.c.encounter_id, encounter_ids)
    delete_rows(encounters, encounters.c.id, encounter_ids)
    by_sender = Counter(delete_rows(messages, messages.c.id, message_ids, messages.c.sender))
    counts = [{"name": name, "purged": count} for name, count in by_sender.items()]
    transaction.execute_many(_DECREMENT_MESSAGE_COUNT, counts)
    for encounter_id in encounter_ids:
        transaction.append_audit_event(actor, "encounter.purged", encounter_id)


def delete_problems(transaction: Transaction, ids: list[int]) -> None:
    transaction.execute(delete(problems).where(problems.c.id.in_(ids)))
