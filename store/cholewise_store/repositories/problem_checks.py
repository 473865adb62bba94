"""Compares the problem queue with what was filed in a range of audit positions."""

from itertools import starmap

from sqlalchemy import (
    ColumnElement,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    text,
    union,
    union_all,
    update,
)

from cholewise_store.repositories.observations import is_current_row
from cholewise_store.repositories.problem_queue import HELD, IS_OPEN, PROBLEM_COLUMNS, REJECTED, OpenProblem
from cholewise_store.schema import UNANCHORED, messages, observations, problem_checks, problems
from cholewise_store.statements import PreparedStatement
from cholewise_store.transaction import Snapshot, Transaction

_UNFILED_CODES = (REJECTED, "no_patient", "bad_merge")  # these leave no observation that a correction could replace
m, o, p, new = messages.c, observations.c, problems.c, observations.alias("new").c


def _is_in_range(column: ColumnElement[int]) -> ColumnElement[bool]:
    return (column >= bindparam("start")) & (column < bindparam("stop"))


_POSITION = PreparedStatement(select(func.max(problem_checks.c.position)))
_INSERT_HOLDS = PreparedStatement(
    insert(problems).from_select(
        ["created_at", "message_id", "code", "text", "observation_id"],
        select(o.created_at, o.message_id, literal(HELD), o.held, o.id)
        .where(o.held.is_not(None), _is_in_range(o.id), o.kind != "visit", is_current_row(observations))
        .where(~exists().where(p.observation_id == o.id))
        .order_by(o.id),
    )
)
_LABEL_PROBLEMS = PreparedStatement(
    update(problems)
    .where(IS_OPEN, p.sender.is_(None), p.message_id.is_(None) | (p.message_id + 0 < bindparam("stop")))
    .values(
        sender=func.coalesce(select(m.sender).where(m.id == p.message_id).scalar_subquery(), ""),
        control_id=select(m.control_id).where(m.id == p.message_id).scalar_subquery(),
    )
)
_SUPERSEDED = PreparedStatement(
    union_all(
        select(p.id).where(
            IS_OPEN,
            p.observation_id.is_not(None),
            p.observation_id.in_(select(o.replaces).where(_is_in_range(o.id), o.replaces.is_not(None))),
        ),
        select(p.id).where(
            IS_OPEN,
            or_(*(p.code == code for code in _UNFILED_CODES)),
            p.control_id != "",
            exists().where(
                m.control_id == p.control_id,
                m.sender == p.sender,
                (m.id > p.message_id) | (p.message_id.is_(None) & (m.created_at >= p.created_at)),
            ),
        ),
    )
)
_AFFECTED = PreparedStatement(
    PROBLEM_COLUMNS.where(
        IS_OPEN,
        p.message_id.in_(
            union(
                select(o.message_id).where(o.encounter_id.in_(select(new.encounter_id).where(_is_in_range(new.id)))),
                select(o.message_id).where(
                    text(UNANCHORED), o.held.is_not(None), o.mrn.in_(select(new.mrn).where(_is_in_range(new.id)))
                ),
            )
        ),
    )
)


def get_checked_position(snapshot: Snapshot) -> int:
    return snapshot.fetch(_POSITION)[0][0] or 0


def save_checked_position(transaction: Transaction, position: int) -> None:
    if position > get_checked_position(transaction):  # another thread or process may be further ahead
        transaction.execute(delete(problem_checks))
        transaction.execute(insert(problem_checks).values(position=position))


def add_new_problems(transaction: Transaction, positions: range) -> None:
    """Queue the results held at `positions`, and give the problems up to there their sender and control id."""
    transaction.execute_many(_INSERT_HOLDS, [{"start": positions.start, "stop": positions.stop}])
    transaction.execute_many(_LABEL_PROBLEMS, [{"stop": positions.stop}])


def list_superseded_ids(snapshot: Snapshot, positions: range) -> list[int]:
    """Return the open problems whose held result was refiled at `positions`, or whose message was sent again."""
    return [row[0] for row in snapshot.fetch(_SUPERSEDED, start=positions.start, stop=positions.stop)]


def list_affected(snapshot: Snapshot, positions: range) -> list[OpenProblem]:
    """Return the open problems of the patients that have an observation at `positions`."""
    return list(starmap(OpenProblem, snapshot.fetch(_AFFECTED, start=positions.start, stop=positions.stop)))
