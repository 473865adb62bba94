"""Routes for HL7 over HTTP and for feed diagnostics."""

from datetime import datetime
from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct

from cholewise_services.api.routing import JsonRouter
from cholewise_services.api.security import Authenticated
from cholewise_services.api.serialization import Cursor, Id, IdQuery, Limit, Text, read_body
from cholewise_services.hl7.er7 import MAX_MESSAGE_BYTES
from cholewise_services.hl7.mapping.inspection import Inspection
from cholewise_services.usecases.feed import hl7_messages, message_search, problems, replays, site_mappings
from cholewise_services.values import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Page
from cholewise_store.repositories.feed_diagnostics import Parked, Unmapped
from cholewise_store.repositories.problem_queue import OpenProblem, ProblemGroup

router = JsonRouter(prefix="/v1", tags=["analyst"])
ER7 = "x-application/hl7-v2+er7"  # the media type of HL7 over HTTP
_EXAMPLE = (
    "MSH|^~\\&|ADT|GENERAL|CHOLEWISE||20260314091500||ADT^A04|1|P|2.5.1\r"
    "PID|1||100041^^^GENERAL^MR||EXAMPLE^PATIENT||19850101|F\r"
    "PV1|1|E|||||||||||||||||V100041\r"
    "PV2|||^Abdominal pain\r"
)
_ER7_CONTENT = {name: {"schema": {"type": "string"}, "example": _EXAMPLE} for name in ("text/plain", ER7)}
_Time = Annotated[datetime | None, Query(description="Of receipt, inclusive, with an offset.")]


class Inspections(Struct):
    items: list[Inspection]


class ProblemGroups(Struct):
    items: list[ProblemGroup]


class Dismissal(Struct, frozen=True, forbid_unknown_fields=True):
    reason: problems.DismissalReason
    whole_group: bool = False  # also the earlier problems with the same sender and code


class Dismissed(Struct):
    count: int


class UnmappedCodes(Struct):
    items: list[Unmapped]


class ParkedEncounters(Struct):
    items: list[Parked]


@router.define_route(
    "POST /hl7",
    hl7_messages.receive_frame,
    media_type=ER7,
    request_content=_ER7_CONTENT,
    operation_id="receive",
    tags=["ehr"],
)
async def receive_hl7(caller: Authenticated) -> Response:
    """Store a message or batch, then return its ACK. As over MLLP, a rejection is an ACK whose MSA-1 is `AR`."""
    frame, client = await read_body(caller.request, MAX_MESSAGE_BYTES), caller.request.client
    replies = await caller.run_use_case(hl7_messages.receive_frame, frame, client.host[:45] if client else "")
    return Response(b"".join(replies), media_type=ER7)


@router.define_route("GET /messages", message_search.list_processing_results)
def find_messages(
    caller: Authenticated,
    control_id: Text = None,
    visit: Text = None,
    mrn: Text = None,
    sender: Text = None,
    code: Text = None,
    since: _Time = None,
    until: _Time = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> Page[message_search.Fate]:
    """Return what became of each message that matches every filter: its observations, problems and unmapped codes."""
    return caller.run_use_case(
        message_search.list_processing_results,
        control_id=control_id,
        visit=visit,
        mrn=mrn,
        sender=sender,
        code=code,
        since=since,
        until=until,
        cursor=cursor,
        limit=limit,
    )


@router.define_route("GET /messages/{id}/raw", hl7_messages.get_raw_message, media_type=ER7)
def read_message(caller: Authenticated, id: Id) -> Response:
    """Return the bytes of message `id` as they were received."""
    return Response(caller.run_use_case(hl7_messages.get_raw_message, id), media_type=ER7)


@router.define_route(
    "POST /inspect", hl7_messages.inspect_messages, request_content=_ER7_CONTENT, operation_id="inspect"
)
async def inspect_messages(caller: Authenticated, validate: bool = False) -> Inspections:
    """Map each message under the active site file and return the result. Nothing is stored."""
    content = await read_body(caller.request, MAX_MESSAGE_BYTES)
    items = await run_in_threadpool(hl7_messages.inspect_messages, caller.service, caller.actor, content, validate)
    return Inspections(items)


@router.define_route("GET /problems", problems.list_open_problems)
def list_problems(
    caller: Authenticated,
    sender: Text = None,
    code: Text = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
) -> Page[OpenProblem]:
    """Return unusable values, parked messages and rejected frames that are neither resolved nor dismissed."""
    return caller.run_use_case(problems.list_open_problems, cursor, limit, sender, code)


@router.define_route("GET /problems/groups", problems.list_problem_groups)
def list_problem_groups(caller: Authenticated) -> ProblemGroups:
    """Return the count and the latest of the open problems and held results, by sender and code."""
    return ProblemGroups(caller.run_use_case(problems.list_problem_groups))


@router.define_route("POST /problems/{id}/dismissal", problems.dismiss_problem, example={"reason": "not_relevant"})
def dismiss_problem(caller: Authenticated, id: Id, body: Dismissal) -> Dismissed:
    """Close a problem, or a held result by its `problem_id`, with an audit event. No evidence changes."""
    return Dismissed(caller.run_use_case(problems.dismiss_problem, id, body.reason, body.whole_group))


@router.define_route("GET /held", problems.list_quarantined_observations, operation_id="list_held")
def list_quarantined_results(
    caller: Authenticated, cursor: Cursor = None, limit: Limit = DEFAULT_PAGE_SIZE
) -> Page[problems.Held]:
    """Return the results that are quarantined because their patient or encounter is ambiguous."""
    return caller.run_use_case(problems.list_quarantined_observations, cursor, limit)


@router.define_route("GET /unmapped", hl7_messages.list_unmapped_codes, operation_id="list_unmapped")
def list_unmapped_codes(caller: Authenticated, limit: Limit = MAX_PAGE_SIZE) -> UnmappedCodes:
    """Return the unmapped codes, most frequent first."""
    return UnmappedCodes(caller.run_use_case(hl7_messages.list_unmapped_codes, limit))


@router.define_route("GET /parked", problems.list_dead_lettered_encounters, operation_id="list_parked")
def list_dead_lettered_encounters(caller: Authenticated) -> ParkedEncounters:
    """Return the encounters whose advice failed repeatedly. New evidence or a replay retries them."""
    return ParkedEncounters(caller.run_use_case(problems.list_dead_lettered_encounters))


@router.define_route("POST /replay", replays.replay_messages, operation_id="replay")
def replay_messages(caller: Authenticated, message: IdQuery = None) -> replays.Replayed:
    """Remap one stored `message`, or all. The response is sent on completion."""
    return caller.run_use_case(replays.replay_messages, message)


@router.define_route("GET /site", site_mappings.get_active_site)
def read_site_file(caller: Authenticated) -> site_mappings.ActiveSite:
    """Return the active site file, its versions, and how the file that the service was started with differs."""
    return caller.run_use_case(site_mappings.get_active_site)
