"""Console pages for interface analysts: the feed, its problems and its messages."""

import re
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Response
from msgspec import Meta, Struct, structs

from cholewise_model.errors import CholewiseError
from cholewise_services.api.serialization import Cursor, Id, Text
from cholewise_services.console.context import (
    TALL_ROW_COUNT,
    PageContext,
    RowId,
    SignedIn,
    create_router,
    parse_fields,
    redirect_to,
)
from cholewise_services.console.saved_searches import load_search, redirect_to_search
from cholewise_services.usecases.clinical import encounter_detail
from cholewise_services.usecases.feed import hl7_messages, message_search, problems, replays, site_mappings, status
from cholewise_services.usecases.feed.problem_updates import has_backlog
from cholewise_services.values import MAX_PAGE_SIZE
from cholewise_store.repositories.problem_queue import HELD, OpenProblem

router = create_router()
MAX_SCANNED_MESSAGES = 3000  # for one page of a search by sender or code
_Term = Annotated[str, Meta(max_length=200)] | None
_QUOTED_UNIT = re.compile(r"OBX-6 \(units\) `(.*)` is not a known unit")
_QUOTED_CODE = re.compile(r"the site file lacks the code `(.*)`$")


class _MessageSearch(Struct, frozen=True):
    mrn: _Term = None
    visit: _Term = None
    control_id: _Term = None
    sender: _Term = None
    code: _Term = None
    since: datetime | None = None
    until: datetime | None = None


class _Dismissal(Struct, frozen=True):
    reason: problems.DismissalReason
    whole_group: bool = False


class _ReplayForm(Struct, frozen=True):
    position: RowId | None = None  # of the audit log when the page was rendered


@router.get("/feed")
def read_feed_status(context: SignedIn) -> Response:
    feed_status = context.run_use_case(status.get_status)
    dead_lettered = context.run_use_case(problems.list_dead_lettered_encounters)
    simulated_ids = encounter_detail.filter_simulated_ids(context.service, [row.encounter_id for row in dead_lettered])
    return context.render_page(
        "feed",
        status=feed_status,
        dead_lettered=dead_lettered,
        simulated_ids=simulated_ids,
        is_late=feed_status.oldest_pending_seconds > status.LATE_SECONDS,
        site=context.run_use_case(site_mappings.get_active_site),
    )


@router.get("/problems")
def list_problem_groups(context: SignedIn) -> Response:
    groups, doubts = context.run_use_case(problems.list_problem_groups), context.run_use_case(problems.list_doubts)
    return context.render_page(
        "problems",
        groups=groups,
        doubts=doubts,
        has_backlog=has_backlog(context.service),
        simulated_ids=encounter_detail.filter_simulated_ids(context.service, [row.encounter_id for row in doubts]),
        **_describe_problems(context, [group.latest for group in groups]),
    )


@router.get("/problems/{id}")
def list_group_problems(context: SignedIn, id: Id, cursor: Cursor = None) -> Response:
    """List the open problems that have the sender and code of problem `id`."""
    example = context.run_use_case(problems.get_problem, id)
    page = context.run_use_case(problems.list_open_problems, cursor, sender=example.sender or "", code=example.code)
    return context.render_page("problem_group", example=example, page=page, **_describe_problems(context, page.items))


def _describe_problems(context: PageContext, rows: list[OpenProblem]) -> dict[str, object]:
    message_ids = [row.message_id for row in rows if row.code == HELD and row.message_id]
    list_held = problems.list_quarantined_observations
    held = context.run_use_case(list_held, None, 20 * MAX_PAGE_SIZE, message_ids).items if message_ids else []
    simulated_ids = encounter_detail.filter_simulated_ids(context.service, [row.flagged_encounter_id for row in held])
    by_problem = {row.problem_id: row for row in held}
    suggestions = {row.id: _suggest_entry(row, by_problem.get(row.id)) for row in rows}
    return {"details": {"held": by_problem, "simulated_ids": simulated_ids, "suggestions": suggestions}}


def _suggest_entry(problem: OpenProblem, held: problems.Held | None) -> dict[str, object] | None:
    """Return the initial fields of the site file entry that could resolve `problem`."""
    for mismatch in held.mismatches if held else ():
        if mismatch.field == "authority":
            return {
                "kind": "authority",
                "sent": mismatch.sent,
                "means": mismatch.registered,
                "message": problem.message_id,
            }
    for kind, pattern in (("unit", _QUOTED_UNIT), ("code", _QUOTED_CODE)):
        if match := pattern.search(problem.text):
            return {"kind": kind, "sent": match[1], "message": problem.message_id}
    return None


@router.post("/problems/{id}")
def dismiss_problem(context: SignedIn, id: Id) -> Response:
    problems.dismiss_problem.check_roles(context.actor)
    form = parse_fields(context.form, _Dismissal)
    context.run_use_case(problems.dismiss_problem, id, form.reason, form.whole_group)
    return redirect_to("/problems" if form.whole_group else f"/problems/{id}")


@router.get("/unmapped")
def list_unmapped_codes(context: SignedIn) -> Response:
    codes = context.run_use_case(hl7_messages.list_unmapped_codes)
    site = context.service.read(context.service.intake.get_active_site)
    mapped = [code for code in codes if site.find_code(code.code, code.system, code.sender.partition("@")[0])]
    return context.render_page("unmapped", codes=codes, mapped=set(mapped))


@router.post("/messages")
def submit_message_search(context: SignedIn) -> Response:
    message_search.list_processing_results.check_roles(context.actor)
    fields = {name: text for name in _MessageSearch.__struct_fields__ if (text := context.form.get(name))}
    _parse_search(fields)
    return redirect_to_search(context, "/messages", fields) if fields else redirect_to("/messages")


@router.get("/messages")
def find_messages(
    context: SignedIn, q: str = "", sender: Text = None, code: Text = None, until: Text = None, cursor: Cursor = None
) -> Response:
    """List messages. Patient numbers arrive only in the encrypted `q`; other pages link with the plain parameters."""
    query = {"q": q, "sender": sender, "code": code, "until": until}
    fields = {name: text for name, text in query.items() if text} | load_search(context)
    search = structs.asdict(_parse_search(fields))
    results = context.run_use_case(
        message_search.list_processing_results,
        **search,
        cursor=cursor,
        limit=TALL_ROW_COUNT,
        max_scanned=MAX_SCANNED_MESSAGES,
    )
    is_expired = fields.keys() == {"q"}  # encrypted in another session
    return context.render_page("messages", results=results, form=fields, query=query, is_expired=is_expired)


def _parse_search(fields: dict[str, str]) -> _MessageSearch:
    """Parse `fields`. A time without an offset is in UTC, and `until` includes the whole of its minute."""
    seconds = {"since": ":00", "until": ":59.999999"}
    times = {name: text + suffix for name, suffix in seconds.items() if len(text := fields.get(name, "")) == 16}
    search = parse_fields(fields | times, _MessageSearch)
    aware = {name: time.replace(tzinfo=time.tzinfo or UTC) for name in seconds if (time := getattr(search, name))}
    return structs.replace(search, **aware)


@router.get("/messages/{id}")
def read_message(context: SignedIn, id: Id) -> Response:
    raw = context.run_use_case(hl7_messages.get_raw_message, id)
    (result,) = context.run_use_case(message_search.list_processing_results, message_id=id).items
    segments = [line.decode(errors="backslashreplace") for line in raw.splitlines()]
    position = context.run_use_case(replays.get_audit_position)
    return context.render_page("message", result=result, segments=segments, position=position)


@router.post("/messages/{id}")
def replay_message(context: SignedIn, id: Id) -> Response:
    return _run_replay(context, id)


@router.post("/replay")
def replay_all_messages(context: SignedIn) -> Response:
    if not context.form.get("sure"):
        raise CholewiseError("Tick the box to confirm that every message is to be mapped again.")
    return _run_replay(context, None)


def _run_replay(context: PageContext, message_id: int | None) -> Response:
    report_id = context.run_use_case(replays.replay_once, message_id, parse_fields(context.form, _ReplayForm).position)
    return redirect_to(f"/replay/{report_id}")


@router.get("/replay/{id}")
def read_replay_report(context: SignedIn, id: Id) -> Response:
    return context.render_page("replayed", replayed=context.run_use_case(replays.get_report, id))
