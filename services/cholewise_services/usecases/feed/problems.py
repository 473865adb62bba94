"""The problem queue. Reading it first clears whatever the feed has just resolved."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct, structs

from cholewise_model.evidence.result_versions import UNMATCHED_CORRECTION
from cholewise_model.evidence.time_doubts import ORDER_DOUBTS
from cholewise_services.auth.roles import Actor, require_roles
from cholewise_services.errors import NotFoundError
from cholewise_services.ingest import mrn_groups
from cholewise_services.usecases.clinical.encounters import audit_reads
from cholewise_services.usecases.feed.problem_updates import refresh_queue
from cholewise_services.usecases.service import Service, run_in_transaction
from cholewise_services.values import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Page, build_page
from cholewise_store.compressed_values import decompress_text
from cholewise_store.repositories import encounters, feed_diagnostics, observations, problem_queue
from cholewise_store.repositories.feed_diagnostics import Parked
from cholewise_store.repositories.problem_queue import OpenProblem, ProblemGroup
from cholewise_store.transaction import Snapshot, Transaction

DismissalReason = Literal["reported_to_sender", "not_relevant", "test_traffic"]
"""A fixed choice, because the audit trail holds no free text that could name a patient."""

_MAX_SCANNED_ENCOUNTERS = 1000  # stored advice is compressed, so SQL cannot search it
_DOUBTS = (UNMATCHED_CORRECTION, *ORDER_DOUBTS)
_COMPARED_FIELDS = ("authority", "mrn", "birth_date", "name", "sex")


class Mismatch(Struct, frozen=True):
    field: str
    sent: str
    registered: str


class Held(problem_queue.Held, frozen=True):
    mismatches: list[Mismatch]  # with the flagged encounter; empty if there is none


class Doubt(Struct, frozen=True):
    """Something about an open encounter's messages of which its clinicians are being warned."""

    encounter_id: int
    mrn: str
    text: str


@require_roles("admin")
def list_open_problems(
    service: Service,
    actor: Actor,
    cursor: int | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
    sender: str | None = None,
    code: str | None = None,
) -> Page[OpenProblem]:
    refresh_queue(service)
    problems = service.read(problem_queue.list_open, sender, code, cursor, limit + 1)
    service.record_audit_event(actor.name, "problems.read")
    return build_page(problems, limit)


@require_roles("admin")
def list_problem_groups(service: Service, actor: Actor) -> list[ProblemGroup]:
    refresh_queue(service)
    groups = service.read(problem_queue.list_groups, MAX_PAGE_SIZE)
    service.record_audit_event(actor.name, "problems.read")
    return groups


@require_roles("admin")
def list_quarantined_observations(
    service: Service,
    actor: Actor,
    cursor: int | None = None,
    limit: int = DEFAULT_PAGE_SIZE,
    message_ids: list[int] | None = None,
) -> Page[Held]:
    """Return the held results that are neither resolved nor dismissed: of `message_ids`, if given."""
    if message_ids is None:  # otherwise the caller has just read them from the queue
        refresh_queue(service)
    page = build_page(service.read(_load_held, cursor, limit + 1, message_ids), limit)
    audit_reads(service, actor, "held.read", [observation.flagged_encounter_id for observation in page.items])
    return page


def _load_held(snapshot: Snapshot, cursor: int | None, limit: int, message_ids: list[int] | None) -> list[Held]:
    rows = problem_queue.list_held(snapshot, cursor, limit, message_ids)
    stored = observations.list_by_message_ids(snapshot, [row.message_id for row in rows])
    addresses = {record.id: record.address for record in mrn_groups.decode_records(stored)}
    flagged = encounters.list_by_ids(snapshot, [row.flagged_encounter_id for row in rows if row.flagged_encounter_id])
    by_id = {encounter.id: encounter for encounter in flagged}

    def list_mismatches(row: problem_queue.Held) -> list[Mismatch]:
        address, encounter = addresses.get(row.id), by_id.get(row.flagged_encounter_id or 0)
        if not (address and encounter):
            return []
        pairs = [Mismatch(name, getattr(address, name), getattr(encounter, name) or "") for name in _COMPARED_FIELDS]
        return [pair for pair in pairs if pair.sent and pair.sent != pair.registered]

    return [Held(**structs.asdict(row), mismatches=list_mismatches(row)) for row in rows]


@require_roles("admin")
def list_doubts(service: Service, actor: Actor) -> list[Doubt]:
    rows = service.read(problem_queue.list_open_advice, _MAX_SCANNED_ENCOUNTERS)
    doubts = [Doubt(encounter_id, mrn, text) for encounter_id, mrn, body in rows for text in _find_doubts(body)]
    if doubts:
        audit_reads(service, actor, "held.read", [doubt.encounter_id for doubt in doubts])
    return doubts


@lru_cache(2 * _MAX_SCANNED_ENCOUNTERS)
def _find_doubts(compressed_advice: str) -> tuple[str, ...]:
    body = decompress_text(compressed_advice)
    return tuple(text for text in _DOUBTS if text in body)


@require_roles("admin")
def list_dead_lettered_encounters(service: Service, actor: Actor) -> list[Parked]:
    return service.read(feed_diagnostics.list_dead_lettered, MAX_PAGE_SIZE)


@require_roles("admin")
@run_in_transaction
def dismiss_problem(
    transaction: Transaction, actor: Actor, problem_id: int, reason: DismissalReason, whole_group: bool = False
) -> int:
    """Dismiss a problem, with the earlier ones of its sender and code if `whole_group`. Return how many were open.

    The evidence is unchanged: a held result stays unused, and its clinicians keep their warning.
    """
    problem = _require_problem(transaction, problem_id)
    if whole_group:
        count = problem_queue.dismiss_group(transaction, problem.sender or "", problem.code, problem_id)
        subject = f"{count} up to problem {problem_id}"
    else:
        count = problem_queue.resolve_problems(transaction, [problem_id], "dismissed")
        subject = f"problem {problem_id}" + (f" of message {problem.message_id}" if problem.message_id else "")
    if count:
        transaction.append_audit_event(actor.name, "problem.dismissed", detail=f"{subject} ({problem.code}): {reason}")
    return count


@require_roles("admin")
def get_problem(service: Service, actor: Actor, problem_id: int) -> OpenProblem:
    return service.read(_require_problem, problem_id)


def _require_problem(snapshot: Snapshot, problem_id: int) -> OpenProblem:
    if problem := problem_queue.find_problem(snapshot, problem_id):
        return problem
    raise NotFoundError(f"There is no problem {problem_id}.")
