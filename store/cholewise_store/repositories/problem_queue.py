"""The analyst's work queue: problems with messages, held results and rejected frames."""

from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, func, select, update

from cholewise_store.schema import advice, encounters, messages, observations, problems
from cholewise_store.transaction import Snapshot, Transaction

Resolution = Literal["corrected", "dismissed"]
HELD, REJECTED = "held", "rejected"
m, o, p = messages.c, observations.c, problems.c
IS_OPEN = p.resolved_at.is_(None)


class OpenProblem(Struct, frozen=True):
    id: int
    at: str
    code: str
    text: str
    message_id: int | None  # null for a rejected frame, which is not stored
    sender: str | None
    control_id: str | None
    peer: str | None  # the network address of a rejected frame
    observation_id: int | None  # of a held result


class ProblemGroup(Struct, frozen=True):
    sender: str
    code: str
    count: int
    first_at: str
    latest: OpenProblem


class Held(Struct, frozen=True):
    id: int
    at: str
    why: str
    kind: str
    mrn: str
    visit: str | None
    flagged_encounter_id: int | None
    message_id: int
    sender: str
    control_id: str
    problem_id: int


PROBLEM_COLUMNS = select(
    p.id, p.created_at, p.code, p.text, p.message_id, func.nullif(p.sender, ""), p.control_id, p.peer, p.observation_id
)


def _fetch_problems(snapshot: Snapshot, query: Select[*tuple[Any, ...]]) -> list[OpenProblem]:
    return [OpenProblem(*row) for row in snapshot.execute(query)]


def list_open(
    snapshot: Snapshot, sender: str | None, code: str | None, cursor: int | None, limit: int
) -> list[OpenProblem]:
    """Return open problems, newest first. Held results are included only if `code` asks for them."""
    query = PROBLEM_COLUMNS.where(IS_OPEN, p.code == code if code else p.code != HELD)
    query = query if sender is None else query.where(p.sender == sender)
    query = query.where(p.id < cursor) if cursor else query
    return _fetch_problems(snapshot, query.order_by(p.id.desc()).limit(limit))


def list_groups(snapshot: Snapshot, limit: int) -> list[ProblemGroup]:
    """Return the open problems by sender and code, the most recent group first."""
    query = select(p.sender, p.code, func.count(), func.min(p.id), func.max(p.id)).where(IS_OPEN, p.sender.is_not(None))
    rows = snapshot.execute(query.group_by(p.sender, p.code).order_by(func.max(p.id).desc()).limit(limit)).all()
    ids = [problem_id for row in rows for problem_id in row[3:]]
    by_id = {problem.id: problem for problem in _fetch_problems(snapshot, PROBLEM_COLUMNS.where(p.id.in_(ids)))}
    return [
        ProblemGroup(sender, code, count, by_id[first].at, by_id[last]) for sender, code, count, first, last in rows
    ]


def list_held(snapshot: Snapshot, cursor: int | None, limit: int, message_ids: list[int] | None = None) -> list[Held]:
    columns = o.id, o.created_at, o.held, o.kind, o.mrn, o.visit, o.encounter_id, p.message_id, p.sender, p.control_id
    query = select(*columns, p.id).join_from(problems, observations, o.id == p.observation_id)
    query = query.where(IS_OPEN, p.observation_id.is_not(None))
    query = query if message_ids is None else query.where(p.message_id.in_(message_ids))
    query = query.where(p.observation_id < cursor) if cursor else query
    return [Held(*row) for row in snapshot.execute(query.order_by(p.observation_id.desc()).limit(limit))]


def list_by_messages(snapshot: Snapshot, message_ids: list[int]) -> list[tuple[int, str, str]]:
    """Return the (message id, code, text) of each problem that still describes its message, resolved or not."""
    query = select(p.message_id, p.code, p.text).where(p.message_id.in_(message_ids), p.code != HELD)
    rows = snapshot.execute(query.where(IS_OPEN | p.resolution.is_not(None)).order_by(p.id))
    return [(message_id, code, text) for message_id, code, text in rows]


def list_open_advice(snapshot: Snapshot, limit: int) -> list[tuple[int, str, str]]:
    """Return the (id, MRN, compressed advice body) of the newest `limit` open encounters that have advice."""
    e = encounters.c
    query = select(e.id, e.mrn, advice.c.body).join_from(encounters, advice, advice.c.id == e.advice_id)
    query = query.where(e.enrolled, e.ended_at.is_(None)).order_by(e.id.desc()).limit(limit)
    return [(encounter_id, mrn, body) for encounter_id, mrn, body in snapshot.execute(query)]


def resolve_problems(transaction: Transaction, ids: list[int], resolution: Resolution) -> int:
    return _resolve_matching(transaction, resolution, p.id.in_(ids))


def dismiss_group(transaction: Transaction, sender: str, code: str, last_id: int) -> int:
    return _resolve_matching(transaction, "dismissed", p.sender == sender, p.code == code, p.id <= last_id)


def find_problem(snapshot: Snapshot, problem_id: int) -> OpenProblem | None:
    return next(iter(_fetch_problems(snapshot, PROBLEM_COLUMNS.where(p.id == problem_id))), None)


def _resolve_matching(transaction: Transaction, resolution: Resolution, *conditions: ColumnElement[bool]) -> int:
    statement = update(problems).where(IS_OPEN, *conditions)
    return transaction.execute(statement.values(resolved_at=transaction.now, resolution=resolution)).rowcount
