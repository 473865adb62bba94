"""Feed statistics for the interface analyst: message counts by sender, unmapped codes, and problems."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, delete, func, insert, select, update

from cholewise_store.repositories.problem_queue import HELD, REJECTED
from cholewise_store.schema import message_mrns, problems, senders, unmapped_codes
from cholewise_store.statements import PreparedStatement, prepare_upsert
from cholewise_store.transaction import Transaction

SILENCE_FACTOR = 5  # a sender is silent after this many of its usual gaps
MIN_SILENCE_SECONDS = 15 * 60
RATE_WINDOW_SECONDS = 14 * 24 * 3600


def _select_greater(first: Any, second: Any) -> ColumnElement[Any]:
    return case((first > second, first), else_=second)


def _select_lesser(first: Any, second: Any) -> ColumnElement[Any]:
    return case((first < second, first), else_=second)


def _compute_rate_update(new: Any) -> dict[str, ColumnElement[Any]]:
    old = senders.c
    gap = _select_greater(func.coalesce(new.last_epoch - old.last_epoch, 0.0), 0.0)
    threshold = _select_greater(old.usual_gap_seconds * SILENCE_FACTOR, float(MIN_SILENCE_SECONDS))
    # Once a whole week is known, an outage counts only up to the threshold, or it would mask the next one.
    counted_gap = case((old.observed_seconds < RATE_WINDOW_SECONDS / 2, gap), else_=_select_lesser(gap, threshold))
    span = old.observed_seconds + gap
    usual_gap = (old.usual_gap_seconds * old.observed_seconds + counted_gap * gap) / _select_greater(span, 1.0)
    return {"usual_gap_seconds": usual_gap, "observed_seconds": _select_lesser(span, float(RATE_WINDOW_SECONDS))}


_UPSERT_SENDER = prepare_upsert(
    senders, replace=("last_at", "last_epoch"), add=("messages",), compute=_compute_rate_update
)
_UPSERT_UNMAPPED_CODE = prepare_upsert(
    unmapped_codes,
    replace=(),
    add=("count",),
    compute=lambda new: {"last_at": _select_greater(new.last_at, unmapped_codes.c.last_at)},
)
_UPSERT_MRN = prepare_upsert(message_mrns, replace=("mrn",))
_INSERT_REJECTION = PreparedStatement(
    insert(problems)
    .inline()
    .values({name: bindparam(name) for name in ("created_at", "code", "text", "sender", "control_id", "peer")})
)
_INSERT_PROBLEM = PreparedStatement(
    insert(problems).inline().values({name: bindparam(name) for name in ("created_at", "message_id", "code", "text")})
)

ProblemRow = tuple[int, str, str]
"""(message_id, code, text)."""


def increment_message_counts(transaction: Transaction, by_sender: dict[str, int]) -> None:
    """Add the counts `by_sender`, and update each sender's usual gap between messages.

    That is the mean of its recent gaps, each weighted by its length: so nights count, and bursts do not.
    """
    epoch = datetime.fromisoformat(transaction.now).timestamp()
    shared = {"last_at": transaction.now, "last_epoch": epoch, "usual_gap_seconds": 0.0, "observed_seconds": 0.0}
    transaction.execute_many(
        _UPSERT_SENDER, [shared | {"sender": name, "messages": n} for name, n in by_sender.items()]
    )


def increment_unmapped_counts(transaction: Transaction, occurrences: Iterable[tuple[str, str, str, str, str]]) -> None:
    """Count `occurrences` of (sender, coding system, code, name, time of receipt)."""
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}
    for sender, system, code, name, received_at in occurrences:
        if row := rows.get((sender, system, code)):
            row["count"], row["last_at"] = row["count"] + 1, max(row["last_at"], received_at)
        else:
            key = {"sender": sender, "system": system, "code": code}
            rows[sender, system, code] = key | {"name": name, "count": 1, "last_at": received_at}
    transaction.execute_under_write_lock(_UPSERT_UNMAPPED_CODE, list(rows.values()))


def save_message_mrns(transaction: Transaction, mrn_by_message_id: dict[int, str]) -> None:
    transaction.execute_many(_UPSERT_MRN, [{"message_id": id, "mrn": mrn} for id, mrn in mrn_by_message_id.items()])


def insert_rejections(transaction: Transaction, rejections: Iterable[tuple[str, str, str, str]]) -> None:
    """Store `rejections` of (cause, sender, control id, network address) as problems."""
    shared = {"created_at": transaction.now, "code": REJECTED}
    rows = [shared | dict(zip(("text", "sender", "control_id", "peer"), row, strict=True)) for row in rejections]
    transaction.execute_many(_INSERT_REJECTION, rows)


def insert_problems(transaction: Transaction, rows: Iterable[ProblemRow]) -> None:
    parameters = [
        {"created_at": transaction.now, "message_id": message_id, "code": code, "text": text}
        for message_id, code, text in rows
    ]
    transaction.execute_many(_INSERT_PROBLEM, parameters)


def replace_problems(transaction: Transaction, message_ids: list[int], rows: Iterable[ProblemRow]) -> None:
    """Make `rows` the open problems of `message_ids`: resolve the stored ones that it lacks and insert the new ones.

    A problem that was corrected or dismissed stays closed.
    """
    c, current = problems.c, dict.fromkeys(rows)
    query = select(c.id, c.message_id, c.code, c.text).where(c.message_id.in_(message_ids), c.code != HELD)
    query = query.where(c.resolved_at.is_(None) | c.resolution.is_not(None))
    stored = {row[0]: tuple(row[1:]) for row in transaction.execute(query)}
    for problem_id in [problem_id for problem_id, row in stored.items() if row not in current]:
        transaction.execute(
            update(problems).where(c.id == problem_id).values(resolved_at=transaction.now, resolution=None)
        )
    stored_rows = set(stored.values())
    insert_problems(transaction, (row for row in current if row not in stored_rows))


def delete_unmapped_codes(transaction: Transaction) -> None:
    transaction.execute(delete(unmapped_codes))
